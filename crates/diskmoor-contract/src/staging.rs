//! What a case asks a rig to stage, and what a rig reports.

/// A state to put an instance in. It stays there until the next one is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// It runs.
    Running,
    /// It is booting.
    Starting,
    /// It is going down.
    Stopping,
    /// It is off.
    Stopped,
    /// Its memory is saved, and it can resume with its mounts: suspended or hibernated.
    Suspended,
    /// It is frozen in memory.
    Paused,
    /// The cloud shows that it has lost touch with the host.
    HostLost,
    /// The cloud shows that it is restarting the instance on another host.
    Restarting,
}

/// Something about a running instance that matters to a power-off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quirk {
    /// Its guest ignores a request to shut down.
    HungGuest,
    /// Its host no longer answers the cloud, whether or not the cloud shows that.
    LostHost,
    /// It has a local disk that a stop would erase.
    LocalDisk,
    /// The cloud refuses to stop it, as under stop protection or a lock.
    Unstoppable,
}

/// A misbehaviour of the back end, which lasts until
/// [`clear_faults`](crate::Rig::clear_faults) unless it says otherwise.
///
/// A *write* is a request that attaches, detaches or otherwise changes an instance or a disk.
/// Faults that name *every request* may spare logins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Once: the tokens and sessions issued so far stop working. A new login succeeds.
    ExpireLogins,
    /// Every request is refused for lack of a permission.
    Deny,
    /// Every write is refused for lack of a permission.
    DenyWrites,
    /// Every request is throttled. A `Retry-After` is at most a second.
    Throttle,
    /// Every write is throttled. A `Retry-After` is at most a second.
    ThrottleWrites,
    /// Every request gets the cloud's own internal error, and has no effect.
    Outage,
    /// No request is answered, and none has an effect.
    Silence,
    /// Every request gets a proxy's 404 page.
    ProxyNotFound,
    /// Every request gets status 200 and a proxy's page, and has no effect.
    ProxyWelcome,
    /// Lists come in pages of at most two items.
    SmallPages,
    /// Lists come in pages of at most two items, and every page after the first fails.
    FailLaterPages,
    /// Writes wait, counted but not yet looked at, and are handled when the fault is cleared.
    StallWrites,
    /// Once: the next write is carried out, but its connection closes with no reply.
    LoseNextReply,
    /// Writes are accepted, and then fail and leave things as they were.
    FailOperations,
    /// Reads lag behind each change, as far as this cloud's can. Skip it if they never do.
    StaleReads,
    /// Every request is redirected to another origin: see [`Traffic::leaks`].
    RedirectElsewhere,
    /// The URL at which to poll an operation names another origin.
    PollElsewhere,
    /// Lists come in pages of at most two items, and the next-page link names another origin.
    PageElsewhere,
}

/// An unusual way to configure a provider. Building it must still succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Setup {
    /// Its credentials are wrong. They count among [`secrets`](crate::Rig::secrets).
    WrongCredentials,
    /// It is pinned to another account, project or region than the one that the instances are in.
    /// Skip it if the provider cannot notice that from the IDs or from its login.
    WrongScope,
    /// Its endpoint speaks TLS, and it is given the private CA.
    TrustedTls,
    /// Its endpoint speaks TLS, and it is not given the private CA.
    UntrustedTls,
    /// As `UntrustedTls`, with verification turned off.
    UnverifiedTls,
    /// Its URL says `https`, but the endpoint speaks only plain HTTP.
    TlsToPlainPort,
}

/// What providers have sent to the back end so far. Start from `default()` to build one.
///
/// Requests are counted when they arrive, refused ones included. The rig's own are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// All requests, logins included.
    pub requests: u64,
    /// Those that would change an instance or a disk. A login or a poll is no write.
    pub writes: u64,
    /// Forced detaches.
    pub forced: u64,
    /// Requests that could delete or overwrite a disk.
    pub destructive: u64,
    /// Requests that carried a secret to another origin.
    pub leaks: u64,
}

/// The back end's own record of one attachment. Start from `default()`, and fill in what it knows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The place that the disk takes on the instance: a device name, a LUN, a controller and unit.
    pub slot: Option<String>,
    /// A path at which a Linux guest would find the disk.
    pub device_path: Option<String>,
    /// Whether writes are refused.
    pub read_only: Option<bool>,
    /// Whether the disk is marked for deletion with the instance.
    pub deleted_with_instance: Option<bool>,
}
