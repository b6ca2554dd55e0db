//! What a cloud's wire protocol must provide.

use std::any::Any;
use std::fmt::{self, Debug};
use std::time::Duration;

use crate::host::message::{Request, Response};
use crate::model::{DiskSpec, Failure, InstanceSpec, Link, OperationId, Until, World};

/// One cloud's wire protocol over the shared [`World`].
///
/// Every method runs with the world locked, so none may block, and each should cost O(log n) in
/// the size of the world plus the size of its answer. State that only this cloud has goes in the
/// front's own fields, or in the `attrs` of the world and of its instances, disks, links and
/// operations, where a test can reach it too.
///
/// For each request the host calls [`classify`](Self::classify), logs it and applies any injected
/// fault, taking the cloud's own body from [`reject`](Self::reject). Otherwise it calls
/// [`handle`](Self::handle), in which a front must:
///
/// 1. Check credentials against `world.auth`: `secret()` is the password or key that logs in now,
///    `issue_token()` makes a token and `accepts(token)` checks one.
/// 2. Charge `world.quotas.take(..)` for each bucket that the cloud publishes, and mark a refusal
///    with [`Response::throttled`]. Quotas that are switched off always grant.
/// 3. Refuse what the real service refuses. The model refuses nothing by itself, so that it can
///    record what a lenient cloud lets happen; [`World::check_attach`] has the common rules.
/// 4. Make every change through [`World::begin`], so that it takes time and can be held, hung or
///    failed. Pass on `force` and `delete_with_instance`, and call [`World::delete_disk`] for a
///    request that destroys a disk: the invariants are checked from those.
/// 5. Cut lists at [`World::page_size`], and build next-page and poll links on
///    [`Request::link_origin`], all other links on [`Request::origin`].
/// 6. If the cloud's reads can lag, read through [`World::seen_instance`] and
///    [`World::seen_disk`].
/// 7. Answer a long poll, or a write that waits its turn, with [`Reply::wait`].
pub trait Front: Any + Debug + Send {
    /// Inserts an instance, with its boot disk attached, and returns its ID.
    ///
    /// An ID in the model is the usual spelling that a client would pass to a provider. Derive it
    /// from [`World::next_serial`], never from chance, so that every run has the same IDs.
    fn create_instance(&mut self, world: &mut World, spec: &InstanceSpec) -> String;

    /// Inserts a disk and returns its ID, by the same rules.
    fn create_disk(&mut self, world: &mut World, spec: &DiskSpec) -> String;

    /// The link that another client would make between the two, in a free slot. The caller puts it
    /// in the world.
    fn new_link(&mut self, world: &mut World, instance: &str, disk: &str) -> Link;

    /// What points a client at this simulator.
    fn client_config(&self, world: &mut World, endpoint: &Endpoint) -> ClientConfig;

    /// Another name by which requests and answers refer to the instance or disk `id`.
    fn alias(&self, _world: &World, _id: &str) -> Option<String> {
        None
    }

    /// Says what kind of request this is, however malformed it may be.
    fn classify(&self, request: &Request) -> Call;

    /// Acts on a request and answers it.
    fn handle(&mut self, world: &mut World, request: &Request) -> Reply;

    /// The cloud's own answer for an injected fault. The host adds any `Retry-After`.
    fn reject(&self, request: &Request, rejection: Rejection) -> Response;

    /// Called when a [queued](crate::model::NewOperation::queued) operation's turn has come, before
    /// its links change. An error fails the operation, for clouds that refuse after accepting.
    fn operation_starting(&mut self, _world: &mut World, _id: OperationId) -> Result<(), Failure> {
        Ok(())
    }

    /// Called after any operation has succeeded or failed, before the next request is served.
    fn operation_finished(&mut self, _world: &mut World, _id: OperationId) {}
}

/// Where a simulator listens.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// Scheme, address and port, with no slash at the end.
    pub origin: String,
    /// The certificate authority to trust, when it serves TLS.
    pub ca_pem: Option<String>,
}

/// What points a client at a simulator.
#[derive(Clone, Debug, Default)]
pub struct ClientConfig {
    /// Environment variables and their values.
    pub env: Vec<(String, String)>,
    /// Files that the client needs.
    pub files: Vec<ConfigFile>,
}

impl ClientConfig {
    /// Adds a variable.
    #[must_use]
    pub fn var(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.push((name.to_owned(), value.into()));
        self
    }

    /// Adds a file, whose path goes in `variable` once it is written.
    #[must_use]
    pub fn file(mut self, variable: &str, name: &str, text: impl Into<String>) -> Self {
        let (variable, name) = (variable.to_owned(), name.to_owned());
        self.files.push(ConfigFile { variable, name, text: text.into() });
        self
    }
}

/// A file that a client needs.
#[derive(Clone, Debug)]
pub struct ConfigFile {
    /// The environment variable that holds its path.
    pub variable: String,
    /// Its name, such as `azure.json`.
    pub name: String,
    /// Its content.
    pub text: String,
}

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Class {
    /// Logging in or out, and discovery.
    Login,
    /// Anything else that changes no instance or disk.
    Read,
    /// Asking after an operation or a task.
    Poll,
    /// Anything that can change an instance or a disk.
    Write,
}

/// A front's description of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// What it is for.
    pub class: Class,
    /// The cloud's name for the call, such as `AttachVolume`.
    pub name: &'static str,
    /// Whether it asks for a page after the first.
    pub later_page: bool,
}

impl Call {
    /// A call that is not for a later page.
    pub fn new(class: Class, name: &'static str) -> Self {
        Self { class, name, later_page: false }
    }

    /// Sets whether it asks for a page after the first.
    #[must_use]
    pub fn later_page(self, later_page: bool) -> Self {
        Self { later_page, ..self }
    }
}

/// The injected faults that each cloud words in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// Too many requests.
    Throttled,
    /// The caller lacks a permission.
    Denied,
    /// The credentials are wrong, on a login, or the token is, on any other call.
    Unauthenticated,
    /// A passing failure of the service.
    ServerError,
}

type Resume = Box<dyn FnOnce(&mut dyn Front, &mut World, &Request) -> Reply + Send>;

/// A front's answer. A [`Response`] becomes one with `.into()`.
pub enum Reply {
    /// Answer at once.
    Now(Response),
    /// See [`Reply::wait`].
    Later(Until, Duration, Resume),
}

impl Reply {
    /// Unlocks the world, and calls `then` when `until` holds or `limit` has passed, even if the
    /// client has hung up. `F` is the front's own type.
    pub fn wait<F: Front>(
        until: Until,
        limit: Duration,
        then: impl FnOnce(&mut F, &mut World, &Request) -> Reply + Send + 'static,
    ) -> Self {
        let resume: Resume =
            Box::new(|front, world, request| match (front as &mut dyn Any).downcast_mut() {
                Some(front) => then(front, world, request),
                None => Response::text(500, "a reply was resumed on another front").into(),
            });
        Self::Later(until, limit, resume)
    }
}

impl From<Response> for Reply {
    fn from(response: Response) -> Self {
        Self::Now(response)
    }
}

impl Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Now(response) => response.fmt(f),
            Self::Later(until, ..) => until.fmt(f),
        }
    }
}
