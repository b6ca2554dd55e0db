//! Which credentials the environment chooses, and loading them into Google's library.
//!
//! The library's own search knows neither `CLOUDSDK_CONFIG` nor gcloud's properties, and reads a
//! file of any size.

use std::path::{Path, PathBuf};

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_io::{
    config::{ConfigFile, check_file_size},
    secrets::{BearerToken, FileReads},
};
use google_cloud_auth::credentials::{
    Credentials, external_account, external_account_authorized_user, impersonated, mds,
    service_account::{self, AccessSpecifier},
    user_account,
};
use serde_json::Value;

use crate::config::gcloud::{Gcloud, PUBLIC_UNIVERSE, Setting};

const SCOPES: [&str; 1] = ["https://www.googleapis.com/auth/cloud-platform"];
const IMPERSONATE: &str = "auth/impersonate_service_account";

/// What the environment says to log in with.
pub(crate) enum Choice {
    Token(BearerToken),
    Library(Identity),
}

/// Credentials for Google's library. They are looked for again at each load.
pub(crate) struct Identity {
    /// A file that a setting names, and that setting's name.
    named: Option<(PathBuf, String)>,
    /// Otherwise the first of these that exists is used, and then the metadata server.
    usual: Vec<PathBuf>,
    /// The service account to act as, after any delegates, with commas between them.
    impersonate: Option<String>,
    quota_project: Option<String>,
}

/// Credentials that are ready to give tokens.
pub(crate) struct Loaded {
    pub(crate) credentials: Credentials,
    /// `None` if they come from the metadata server.
    pub(crate) file: Option<String>,
}

enum Named {
    Token(BearerToken),
    File(PathBuf),
}

impl Choice {
    /// A variable that chooses the credentials outranks the configuration's choice. A saved
    /// impersonation still applies to a login that gcloud's own variables name, as in gcloud.
    pub(crate) async fn of(gcloud: &Gcloud, files: FileReads) -> Result<Self> {
        let (named, impersonate) = match by_variable(gcloud)? {
            Some((file @ Named::File(_), name)) if name.starts_with("CLOUDSDK_") => {
                (Some((file, name)), gcloud.get(IMPERSONATE))
            }
            Some(named) => (Some(named), gcloud.variable(IMPERSONATE)),
            None => (by_property(|property| gcloud.saved(property)), gcloud.get(IMPERSONATE)),
        };
        let named = match (named, &impersonate) {
            (Some((Named::Token(_), name)), Some(impersonate)) => {
                let complaint = format!("cannot be combined with the token of {name}: unset one");
                return Err(impersonate.error(complaint));
            }
            (Some((Named::Token(mut token), name)), None) => {
                token.validate(files).await.map_err(|error| error.with_context(name))?;
                return Ok(Self::Token(token));
            }
            (Some((Named::File(path), name)), _) => Some((path, name)),
            (None, _) => None,
        };
        let default =
            gcloud.folder.as_ref().map(|it| it.join("application_default_credentials.json"));
        let login = gcloud.saved("core/account").and_then(|account| login_file(gcloud, &account));
        Ok(Self::Library(Identity {
            named,
            usual: default.into_iter().chain(login).collect(),
            impersonate: impersonate.map(|setting| setting.value),
            quota_project: gcloud.env.get("GOOGLE_CLOUD_QUOTA_PROJECT"),
        }))
    }
}

/// In gcloud's order, and then the variable of Google's libraries.
fn by_variable(gcloud: &Gcloud) -> Result<Option<(Named, String)>> {
    if let Some(token) = gcloud.variable("auth/access_token") {
        return Ok(Some((Named::Token(BearerToken::text(token.value)), token.name)));
    }
    if let Some(named) = by_property(|property| gcloud.variable(property)) {
        return Ok(Some(named));
    }
    if let Some(account) = gcloud.variable("core/account") {
        let file = login_file(gcloud, &account).filter(|path| path.is_file()).ok_or_else(|| {
            account.error("names an account that has no saved login: run `gcloud auth login`")
        })?;
        return Ok(Some((Named::File(file), account.name)));
    }
    let name = "GOOGLE_APPLICATION_CREDENTIALS";
    Ok(gcloud.env.path(name).map(|path| (Named::File(path), name.to_owned())))
}

fn by_property(get: impl Fn(&str) -> Option<Setting>) -> Option<(Named, String)> {
    match get("auth/access_token_file") {
        Some(file) => Some((Named::Token(BearerToken::file(file.value)), file.name)),
        None => {
            get("auth/credential_file_override").map(|it| (Named::File(it.value.into()), it.name))
        }
    }
}

/// Where `gcloud auth login` saves an account's credentials for other programs.
fn login_file(gcloud: &Gcloud, account: &Setting) -> Option<PathBuf> {
    Some(gcloud.folder.as_ref()?.join("legacy_credentials").join(&account.value).join("adc.json"))
}

/// Applies a setting that every builder of the library has a method for, and builds.
macro_rules! build {
    ($builder:expr, $quota_project:expr) => {
        $quota_project.iter().fold($builder, |it, id| it.with_quota_project_id(id)).build()
    };
}

impl Identity {
    fn path(&self) -> Option<&Path> {
        let named = self.named.as_ref().map(|(path, _)| path);
        named.or_else(|| self.usual.iter().find(|path| path.exists())).map(PathBuf::as_path)
    }

    /// The universe domain in the credentials file. A bad file is reported by [`load`](Self::load),
    /// and a pipe is left for it.
    pub(crate) fn universe(&self) -> Option<Setting> {
        let file = ConfigFile::read(self.path().filter(|path| path.is_file())?).ok()?;
        let value = universe_of(&file.json().ok()?)?.to_owned();
        Some(Setting { name: format!("universe_domain in {}", file.name()), value })
    }

    /// Loading already starts to fetch a token.
    pub(crate) fn load(&self, universe: &str) -> Result<Loaded> {
        let refused = |error: Error| {
            let error = Error::new(ErrorKind::Unauthenticated, error.message());
            match &self.named {
                Some((_, setting)) => error.with_context(setting),
                None => error,
            }
        };
        let unusable = |_| Error::new(ErrorKind::Unauthenticated, "Google's library cannot start");
        let file = self.path().map(ConfigFile::read).transpose().map_err(refused)?;
        let json: Option<Value> =
            file.as_ref().map(ConfigFile::json).transpose().map_err(refused)?;
        // A service account's key signs its own tokens, so only the other logins need a CA.
        let is_key = json.as_ref().is_some_and(|json| json["type"] == "service_account");
        if !is_key || self.impersonate.is_some() {
            check_system_roots()?;
        }
        let mut credentials = match file.as_ref().zip(json) {
            Some((file, json)) => self.of_file(file, json, universe).map_err(refused)?,
            None => {
                let builder = mds::Builder::default().with_scopes(SCOPES);
                build!(builder.with_universe_domain(universe), self.quota_project)
                    .map_err(unusable)?
            }
        };
        if let Some(accounts) = &self.impersonate {
            let mut accounts = accounts.split(',').map(str::trim);
            let builder = impersonated::Builder::from_source_credentials(credentials)
                .with_target_principal(accounts.next_back().unwrap_or_default())
                .with_delegates(accounts.map(|it| format!("projects/-/serviceAccounts/{it}")))
                .with_scopes(SCOPES);
            credentials = build!(builder, self.quota_project).map_err(unusable)?;
        }
        Ok(Loaded { credentials, file: file.map(|file| file.name().to_owned()) })
    }

    fn of_file(&self, file: &ConfigFile, json: Value, universe: &str) -> Result<Credentials> {
        if universe_of(&json).unwrap_or(PUBLIC_UNIVERSE) != universe {
            return Err(file.error(format_args!(
                "it is not for the universe domain in use, {universe}: set \
                 GOOGLE_CLOUD_UNIVERSE_DOMAIN to its universe_domain"
            )));
        }
        for holder in [&json, &json["source_credentials"]] {
            holder["credential_source"]["file"].as_str().map(check_file_size).transpose()?;
        }
        let quota = &self.quota_project;
        let built = match json["type"].as_str().unwrap_or_default().to_owned().as_str() {
            "authorized_user" => {
                build!(user_account::Builder::new(json).with_scopes(SCOPES), quota)
            }
            "service_account" => {
                let access = AccessSpecifier::from_scopes(SCOPES);
                build!(service_account::Builder::new(json).with_access_specifier(access), quota)
            }
            "impersonated_service_account" => {
                build!(impersonated::Builder::new(json).with_scopes(SCOPES), quota)
            }
            "external_account" => {
                build!(external_account::Builder::new(json).with_scopes(SCOPES), quota)
            }
            "external_account_authorized_user" => {
                build!(external_account_authorized_user::Builder::new(json), quota)
            }
            _ => return Err(file.error("its `type` is missing, or is not supported")),
        };
        // The library's own words can quote a value from the file.
        built.map_err(|error| match error.is_unknown_type() || error.is_not_supported() {
            true => file.error("it holds credentials of a type that is not supported"),
            false => file.error("it lacks a field that its type needs, or has a wrong one"),
        })
    }
}

/// Google's library panics if it has to make an HTTP client on a system with no CA, even for the
/// metadata server, which uses no TLS.
fn check_system_roots() -> Result<()> {
    let text = "the system has no CA certificates, and Google's library cannot log in without them: \
                install ca-certificates, name a bundle in SSL_CERT_FILE, or give a token file";
    match diskmoor_io::tls::has_system_roots()? {
        true => Ok(()),
        false => Err(Error::new(ErrorKind::Unauthenticated, text)),
    }
}

fn universe_of(json: &Value) -> Option<&str> {
    let domains = [json, &json["source_credentials"]].map(|it| it["universe_domain"].as_str());
    domains.into_iter().flatten().find(|domain| !domain.is_empty())
}
