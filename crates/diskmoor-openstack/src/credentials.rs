//! Who logs in, and to which project.

use diskmoor_core::Result;
use serde_json::{Value, json};

use crate::{
    config::{Key, Settings},
    error::invalid,
};

/// What Keystone is shown at a login. `Debug` shows no value.
///
/// ```
/// use diskmoor_openstack::Credentials;
///
/// let person = Credentials::password("ada", "s3cret").user_domain("staff").project("databases");
/// let program = Credentials::application("4c1f0e9d2b7a4d3e", "s3cret");
/// assert!(!format!("{person:?} {program:?}").contains("s3cret"));
/// ```
#[derive(Clone, Debug)]
pub struct Credentials(pub(crate) Settings);

impl Credentials {
    /// A user's name and password. Name a project too, unless the user has a default one.
    pub fn password(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self(Settings::default()).with(Key::UserName, user).with(Key::Password, password)
    }

    /// An application credential, which carries its own project.
    pub fn application(id: impl Into<String>, secret: impl Into<String>) -> Self {
        Self(Settings::default()).with(Key::ApplicationId, id).with(Key::ApplicationSecret, secret)
    }

    /// The name of the user's domain. Without it, the default domain is meant.
    #[must_use]
    pub fn user_domain(self, name: impl Into<String>) -> Self {
        self.with(Key::UserDomainName, name)
    }

    /// The project, by name.
    #[must_use]
    pub fn project(self, name: impl Into<String>) -> Self {
        self.with(Key::ProjectName, name)
    }

    /// The project, by ID. This wins over a name.
    #[must_use]
    pub fn project_id(self, id: impl Into<String>) -> Self {
        self.with(Key::ProjectId, id)
    }

    /// The name of the project's domain. Without it, the user's domain is meant.
    #[must_use]
    pub fn project_domain(self, name: impl Into<String>) -> Self {
        self.with(Key::ProjectDomainName, name)
    }

    fn with(mut self, key: Key, value: impl Into<String>) -> Self {
        self.0.set(key, &value.into());
        self
    }

    /// The body of a login request. It holds the secret.
    pub(crate) fn login_body(&self) -> Result<Value> {
        let method = self.method()?;
        let (proof, scope) = match method {
            "application_credential" => (self.application_proof()?, None),
            "token" => (json!({ "id": self.required(Key::Token, "a token")? }), self.scope()),
            _ => {
                let mut user = self.user()?;
                user["password"] = self.required(Key::Password, "a password")?.into();
                (json!({ "user": user }), self.scope())
            }
        };
        let mut auth = json!({ "identity": { "methods": [method], method: proof } });
        if let Some(scope) = scope {
            auth["scope"] = scope;
        }
        Ok(json!({ "auth": auth }))
    }

    fn method(&self) -> Result<&'static str> {
        let has = |key| self.0.get(key).is_some();
        let named = self.0.get(Key::AuthType).map(str::to_lowercase);
        match named.as_deref().map(|name| name.trim_start_matches("v3")) {
            Some("password") => Ok("password"),
            Some("token") => Ok("token"),
            Some("applicationcredential" | "application_credential") => {
                Ok("application_credential")
            }
            Some(_) => Err(invalid(format!(
                "auth_type {:?} is not supported: use password, v3applicationcredential or token",
                named.unwrap_or_default()
            ))),
            None if has(Key::ApplicationId)
                || has(Key::ApplicationName)
                || has(Key::ApplicationSecret) =>
            {
                Ok("application_credential")
            }
            None if has(Key::Token) && !has(Key::Password) => Ok("token"),
            None => Ok("password"),
        }
    }

    fn application_proof(&self) -> Result<Value> {
        let secret =
            self.required(Key::ApplicationSecret, "the application credential's secret")?;
        if let Some(id) = self.0.get(Key::ApplicationId) {
            return Ok(json!({ "id": id, "secret": secret }));
        }
        let name =
            self.required(Key::ApplicationName, "the application credential's ID or name")?;
        Ok(json!({ "name": name, "user": self.user()?, "secret": secret }))
    }

    fn user(&self) -> Result<Value> {
        if let Some(id) = self.0.get(Key::UserId) {
            return Ok(json!({ "id": id }));
        }
        let name = self.required(Key::UserName, "a user name or an application credential")?;
        Ok(json!({ "name": name, "domain": self.domain(Key::UserDomainId, Key::UserDomainName) }))
    }

    fn scope(&self) -> Option<Value> {
        if let Some(trust) = self.0.get(Key::TrustId) {
            return Some(json!({ "OS-TRUST:trust": { "id": trust } }));
        }
        let mut project = self.id_or_name(Key::ProjectId, Key::ProjectName)?;
        if project.get("name").is_some() {
            project["domain"] = self.domain(Key::ProjectDomainId, Key::ProjectDomainName);
        }
        Some(json!({ "project": project }))
    }

    fn domain(&self, id: Key, name: Key) -> Value {
        [(id, name), (Key::DomainId, Key::DomainName), (Key::UserDomainId, Key::UserDomainName)]
            .into_iter()
            .find_map(|(id, name)| self.id_or_name(id, name))
            .unwrap_or_else(|| json!({ "id": "default" }))
    }

    fn id_or_name(&self, id: Key, name: Key) -> Option<Value> {
        let by_id = self.0.get(id).map(|id| json!({ "id": id }));
        by_id.or_else(|| self.0.get(name).map(|name| json!({ "name": name })))
    }

    fn required(&self, key: Key, what: &str) -> Result<&str> {
        self.0
            .get(key)
            .ok_or_else(|| invalid(format!("the credentials lack {what} ({})", key.spellings())))
    }
}
