//! vSphere's faults, and what each means. They are told apart by type, since text is localised.

use std::{error::Error as _, fmt};

use diskmoor_core::{Error, ErrorKind};
use diskmoor_io::text::excerpt;

pub(crate) const NOT_AUTHENTICATED: &str = "NotAuthenticated";
pub(crate) const INVALID_LOGIN: &str = "InvalidLogin";
const PASSWORD_EXPIRED: &str = "PasswordExpired";
pub(crate) const NO_PERMISSION: &str = "NoPermission";
pub(crate) const OBJECT_NOT_FOUND: &str = "ManagedObjectNotFound";
pub(crate) const METHOD_NOT_FOUND: &str = "MethodNotFound";
pub(crate) const FILE_NOT_FOUND: &str = "FileNotFound";
pub(crate) const FILE_LOCKED: &str = "FileLocked";
pub(crate) const NOT_FOUND: &str = "NotFound";

/// A fault, from an HTTP 500, a task or a property that could not be read.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) kind: String,
    pub(crate) text: String,
    pub(crate) privilege: Option<String>,
    pub(crate) file: Option<String>,
}

impl Fault {
    pub(crate) fn error(&self) -> Error {
        use ErrorKind::*;
        let (kind, retryable, message) = match self.kind.as_str() {
            NOT_AUTHENTICATED => (Unauthenticated, true, "the vCenter session has ended"),
            INVALID_LOGIN | PASSWORD_EXPIRED => {
                (Unauthenticated, false, "vCenter refused the login")
            }
            NO_PERMISSION | "NoPermissionOnHost" | "SecurityError" | "RestrictedVersion" => {
                (Denied, false, "vCenter denied the request")
            }
            OBJECT_NOT_FOUND => (Unavailable, true, "an object has left vCenter's inventory"),
            "ConcurrentAccess" | "TaskInProgress" | "VAppTaskInProgress" => {
                (Conflict, true, "something else is changing the VM")
            }
            FILE_LOCKED | "ResourceInUse" => (Conflict, false, "the disk is in use"),
            // Trying again does harm: adding a locked disk can freeze the VM for a minute.
            "GenericVmConfigFault" => (Other, false, "the host could not change the VM"),
            "InvalidDeviceSpec"
            | "InvalidController"
            | "InvalidDeviceBacking"
            | "InvalidDeviceOperation" => (Conflict, false, "vCenter refused the device"),
            FILE_NOT_FOUND | NOT_FOUND => (DiskNotFound, false, "vCenter did not find the disk"),
            "InvalidDatastore" | "InvalidDatastorePath" => {
                (InvalidInput, false, "vCenter refused the datastore path")
            }
            "TooManyDevices" | "MissingController" => {
                (LimitReached, false, "the VM has no room for the device")
            }
            "InvalidState" | "InvalidPowerState" | "MethodDisabled" => {
                (Conflict, false, "the VM's state does not allow the change")
            }
            "HostNotConnected"
            | "HostNotReachable"
            | "HostCommunication"
            | "InvalidHostState"
            | "InvalidHostConnectionState" => (Unavailable, true, "vCenter has lost the host"),
            "InaccessibleDatastore" | "CannotAccessFile" => {
                (Unavailable, true, "the datastore cannot be reached")
            }
            "SystemError" | "DatabaseError" | "RequestCanceled" | "Timedout" => {
                (Unavailable, true, "vCenter failed")
            }
            METHOD_NOT_FOUND
            | "NotSupported"
            | "NotImplemented"
            | "DeviceUnsupportedForVmVersion" => {
                (Unsupported, false, "this vCenter or VM cannot do that")
            }
            _ => (Other, false, "vCenter reported a fault"),
        };
        let message = match &self.privilege {
            Some(privilege) if kind == Denied => format!("{message}, for lack of {privilege}"),
            _ => message.to_owned(),
        };
        // A host that vCenter lost touch with may have finished the work by itself.
        let uncertain = kind == Unavailable && self.kind != OBJECT_NOT_FOUND;
        let mut error = Error::new(kind, message)
            .with_retryable(retryable)
            .with_may_have_happened(uncertain)
            .with_cloud_code(&self.kind);
        if !self.text.is_empty() {
            error = error.with_cloud_message(&self.text);
        }
        match &self.file {
            Some(file) => error.with_source(FaultedFile(file.clone())),
            None => error,
        }
    }
}

#[derive(Debug)]
struct FaultedFile(String);

impl fmt::Display for FaultedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the file is {}", excerpt(&self.0))
    }
}

impl std::error::Error for FaultedFile {}

/// Whether vCenter itself has refused the password.
pub(crate) fn is_login_fault(code: &str) -> bool {
    [INVALID_LOGIN, PASSWORD_EXPIRED].contains(&code)
}

/// Whether vCenter itself answered with this type of fault.
pub(crate) fn is_fault(error: &Error, kind: &str) -> bool {
    error.cloud_code() == Some(kind)
}

/// Whether the request relied on a session or an object that is no more.
pub(crate) fn is_stale(error: &Error) -> bool {
    is_fault(error, NOT_AUTHENTICATED) || is_fault(error, OBJECT_NOT_FOUND)
}

/// The file that a fault is about, as the server spells it.
pub(crate) fn faulted_file(error: &Error) -> Option<&str> {
    error.source()?.downcast_ref::<FaultedFile>().map(|file| file.0.as_str())
}

/// Whether `file` does not exist. The fault may spell its folder in another way, or name only the
/// folder; one that names another disk file is about something else, such as a missing parent.
pub(crate) fn proves_no_file(error: &Error, file: &str) -> bool {
    let name = |path: &str| path.rsplit(['/', ']']).next().unwrap_or_default().trim().to_owned();
    let is_another = |named: &str| named.ends_with(".vmdk") && name(named) != name(file);
    is_fault(error, FILE_NOT_FOUND) && !faulted_file(error).is_some_and(is_another)
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

pub(crate) fn conflict(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Conflict, message)
}

pub(crate) fn unavailable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

pub(crate) fn unreadable(cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Other, format!("cannot understand vCenter's answer: {cause}"))
        .with_may_have_happened(true)
}
