//! Logging in to Keystone, once for all callers, and again when the token ages or is refused.

mod catalog;
mod token;

use std::{sync::Arc, time::Duration};

use diskmoor_core::{Error, ErrorKind, Result, Scope};
use diskmoor_engine::Calls;
use diskmoor_io::secrets::{FileReads, Source, sensitive_header};
use osauth::Session;
use tokio::{sync::Mutex, time::Instant};
use url::Url;

pub(crate) use catalog::Wanted;
use token::{Details, Issued, Project, Token};

use crate::{
    Credentials,
    error::{self, invalid},
    service::Service,
    transport::Transport,
};

/// A token is replaced when this much of its life is over. Nova goes on using ours after it has
/// answered, so it must not be sent one that is about to expire.
const RENEW_AT: f64 = 0.75;

/// The outcome of one login.
#[derive(Debug)]
pub(crate) struct Login {
    pub(crate) session: Session,
    pub(crate) scope: Scope,
    began: Instant,
    lifetime: Duration,
}

/// Hands out logins.
#[derive(Debug)]
pub(crate) struct Keystone {
    pub(crate) transport: Transport,
    pub(crate) files: FileReads,
    pub(crate) calls: Calls,
    pub(crate) tokens_url: Url,
    pub(crate) credentials: Source<Credentials>,
    pub(crate) wanted: Wanted,
    /// The ID or name that the project must have.
    pub(crate) pinned_project: Option<String>,
    pub(crate) state: Mutex<State>,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    current: Option<Arc<Login>>,
    /// Shared with those who were waiting, since repeated bad logins can lock the account.
    failure: Option<(Instant, Error)>,
    /// The scope of the first login. Under any other, every known server would look deleted.
    scope: Option<Scope>,
}

impl Keystone {
    /// A login that is fit for use. Its error never says that a change may have happened.
    pub(crate) async fn login(&self) -> Result<Arc<Login>> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        let younger_than = |share: f64| {
            let young = |login: &Arc<Login>| login.began.elapsed() < login.lifetime.mul_f64(share);
            state.current.clone().filter(young)
        };
        if let Some(login) = younger_than(RENEW_AT) {
            return Ok(login);
        }
        let still_valid = younger_than(1.0);
        let error = match &state.failure {
            Some((failed, error)) if *failed > asked => error.clone(),
            _ => match self.log_in(state.scope.as_ref()).await {
                Ok(login) => {
                    state.scope = Some(login.scope.clone());
                    return Ok(Arc::clone(state.current.insert(Arc::new(login))));
                }
                Err(error) => {
                    let error = error
                        .with_context("cannot log in to Keystone")
                        .with_may_have_happened(false);
                    state.failure = Some((Instant::now(), error.clone()));
                    error
                }
            },
        };
        still_valid.ok_or(error)
    }

    /// Forgets a login whose token was refused, unless someone has replaced it already.
    pub(crate) async fn discard(&self, refused: &Arc<Login>) {
        self.state.lock().await.current.take_if(|current| Arc::ptr_eq(current, refused));
    }

    async fn log_in(&self, earlier: Option<&Scope>) -> Result<Login> {
        let body = self.credentials.get(self.files).await?.login_body()?;
        let began = Instant::now();
        let exchange = async {
            let reply = self
                .transport
                .send(self.transport.http.post(self.tokens_url.clone()).json(&body))
                .await?;
            match reply.status.is_success() {
                true => Ok(reply),
                false => Err(error::login_refusal(&reply, &body)),
            }
        };
        let reply = self.calls.write("log_in", &[], exchange).await?;
        let details = reply.json::<Issued>()?.token;
        let Some(value) = reply.header("x-subject-token").filter(|value| !value.is_empty()) else {
            return Err(Error::new(ErrorKind::Other, "the answer has no X-Subject-Token header"));
        };
        let scope = self.scope_of(&details)?;
        if let Some(earlier) = earlier.filter(|earlier| **earlier != scope) {
            let [was, now] = [earlier, &scope].map(describe);
            return Err(invalid(format!("the credentials were for {was}, and are now for {now}")));
        }
        let url = |service| {
            let project = scope.account.as_deref().unwrap_or_default();
            details.catalog.url(service, &self.wanted, scope.region.as_deref(), project)
        };
        let not_found =
            |error: Error| osauth::Error::new(osauth::ErrorKind::EndpointNotFound, error.message());
        let token = Token {
            value: sensitive_header(value)?,
            nova: url(Service::Nova)?,
            cinder: url(Service::Cinder).map_err(not_found),
        };
        let session = Session::new_with_client(self.transport.http.clone(), token)
            .await
            .map_err(error::from_osauth)?;
        tracing::debug!(scope = describe(&scope), "logged in to Keystone");
        Ok(Login { session, scope, began, lifetime: details.lifetime() })
    }

    fn scope_of(&self, details: &Details) -> Result<Scope> {
        let Some(Project { id, name }) = &details.project else {
            return Err(invalid(
                "the token is for no project: set OS_PROJECT_NAME, project_name or tenant-name",
            ));
        };
        if let Some(pin) = &self.pinned_project
            && !pin.eq_ignore_ascii_case(id)
            && Some(pin) != name.as_ref()
        {
            return Err(invalid(format!(
                "the credentials are for project {id}, not the pinned project {pin}"
            )));
        }
        let mut scope = Scope::default();
        scope.account = Some(id.clone());
        scope.region = details.catalog.region(&self.wanted)?;
        Ok(scope)
    }
}

fn describe(scope: &Scope) -> String {
    let project = scope.account.as_deref().unwrap_or_default();
    match &scope.region {
        Some(region) => format!("project {project} in {region}"),
        None => format!("project {project}"),
    }
}
