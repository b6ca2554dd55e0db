//! What Azure's error codes mean. The status alone is never enough, and some codes need the
//! message too.

use std::{fmt, time::Duration};

use diskmoor_core::{Error, ErrorKind};
use diskmoor_engine::Charge;
use diskmoor_io::http::Reply;

use crate::wire::{ErrorBody, ErrorDetail};

/// A request that did not succeed.
#[derive(Debug)]
pub(crate) enum Failure {
    /// Azure answered with an error of its own.
    Refused(Box<Refusal>),
    /// No answer came, or one that is not Azure's, such as a proxy's page.
    Other(Error),
}

/// An answer outside 2xx, or the error inside a finished operation.
#[derive(Debug, Default)]
pub(crate) struct Refusal {
    /// `None` inside an operation.
    pub(crate) status: Option<u16>,
    pub(crate) detail: ErrorDetail,
    pub(crate) request_id: Option<String>,
    pub(crate) retry_after: Option<Duration>,
}

impl Failure {
    /// What a reply outside 2xx says.
    pub(crate) fn of(reply: &Reply) -> Self {
        let request_id = reply.header("x-ms-request-id").map(str::to_owned);
        match reply.json() {
            Ok(ErrorBody { error: detail }) if detail.code.is_some() => {
                let (status, retry_after) = (Some(reply.status.as_u16()), reply.retry_after());
                Self::Refused(Box::new(Refusal { status, detail, request_id, retry_after }))
            }
            _ => Self::Other(
                request_id.into_iter().fold(reply.status_error(), Error::with_request_id),
            ),
        }
    }
}

impl Refusal {
    fn code(&self) -> &str {
        self.detail.code.as_deref().unwrap_or_default()
    }

    fn target(&self) -> &str {
        self.detail.target.as_deref().unwrap_or_default()
    }

    fn says(&self, words: &str) -> bool {
        self.detail.message.as_ref().is_some_and(|text| text.to_lowercase().contains(words))
    }

    /// For the GET of one resource by its full `id`: whether Azure says that it does not exist.
    pub(crate) fn proves_absence(&self, id: &str) -> bool {
        match (self.status, self.code()) {
            (Some(404), "ResourceNotFound") => !self.names_another_than(id),
            (Some(404), "ParentResourceNotFound" | "ResourceGroupNotFound") => true,
            // Gateways use this word too, but not Compute's sentences.
            (Some(404), "NotFound") => self.says("entity") || self.says("virtual machine"),
            (Some(400), "InvalidParameter") => self.names_inactive_member(),
            _ => false,
        }
    }

    /// Whether the message quotes a resource that is neither `id` nor its scale set.
    fn names_another_than(&self, id: &str) -> bool {
        let message = self.detail.message.as_deref().unwrap_or_default().to_lowercase();
        let id = format!("{}/", id.to_lowercase());
        let mut quoted = message.split('\'').filter(|part| part.starts_with("microsoft.compute/"));
        quoted.any(|resource| !id.contains(&format!("/{resource}/")))
    }

    /// Goes by the message, as the upstream driver does, since the target can be missing.
    fn names_inactive_member(&self) -> bool {
        self.says("not an active virtual machine scale set vm")
    }

    fn says_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|words| self.says(words))
    }

    /// For the action: whether the role, the region or the cloud lacks it, whatever the disks.
    pub(crate) fn rules_out_action(&self) -> bool {
        let is_switched_off =
            self.says_any(&["not enabled", "not supported", "not available", "not registered"]);
        let names_the_action = self.says_any(&[
            "attachdetach",
            "attach detach",
            "attach/detach",
            "attach and detach",
            "feature",
        ]);
        match (self.status, self.code()) {
            (Some(403), "AuthorizationFailed") | (Some(405 | 501), _) => true,
            (_, "NoRegisteredProviderFound" | "InvalidResourceType" | "UnsupportedAction") => true,
            (Some(400 | 403 | 404 | 409), _) => is_switched_off && names_the_action,
            _ => false,
        }
    }

    pub(crate) fn is_stale_etag(&self) -> bool {
        self.status == Some(412)
    }

    fn is_disk_limit(&self) -> bool {
        self.code() == "OperationNotAllowed"
            && (self.target() == "dataDisks" || self.says("maximum number of data disks"))
    }

    /// How many data disks the VM's size allows, if this says so.
    pub(crate) fn disk_limit(&self) -> Option<usize> {
        let text = self.detail.message.as_ref().filter(|_| self.is_disk_limit())?;
        let (_, rest) = text.split_once("this size is ")?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }

    /// The one of a request's `charges` that a throttle names, if it is not the first.
    pub(crate) fn wider_bucket<'a>(&self, charges: &'a [Charge]) -> Option<&'a Charge> {
        let names_subscription = |detail: &ErrorDetail| {
            detail.target.as_ref().is_some_and(|policy| policy.ends_with("SubscriptionMaximum"))
        };
        let from_last = if self.code().ends_with("RequestsThrottled") {
            0
        } else if self.detail.details.iter().flatten().any(names_subscription) {
            1
        } else {
            return None;
        };
        charges.iter().skip(1).nth_back(from_last)
    }

    /// The kind, our words for it, and whether trying again can help.
    fn meaning(&self) -> (ErrorKind, &'static str, bool) {
        use ErrorKind::*;
        let is_too_many = |detail: &ErrorDetail| detail.code.as_deref() == Some("TooManyRequests");
        let mut details = self.detail.details.iter().flatten().chain([&self.detail]);
        if self.status == Some(429) || details.any(is_too_many) || self.says("too many requests") {
            return (Throttled, "Azure asks for fewer requests", true);
        }
        match self.code() {
            "OperationNotAllowed" if self.is_disk_limit() => {
                (LimitReached, "the VM has no room for another disk", false)
            }
            "OperationNotAllowed" if self.says("deletion") || self.says("being deleted") => {
                (Conflict, "the VM is being deleted", true)
            }
            "OperationNotAllowed" if self.says("another operation") || self.says("in progress") => {
                (Conflict, "another operation is running on the VM", true)
            }
            "OperationNotAllowed" if self.says("ephemeral") && self.says("not supported") => {
                (Unsupported, "Azure cannot do that to a VM with an ephemeral OS disk", false)
            }
            "OperationNotAllowed" if self.says("quota") => {
                (LimitReached, "a quota is used up", false)
            }
            "OperationNotAllowed" | "PropertyChangeNotAllowed" => {
                (Conflict, "Azure refused the change", false)
            }
            "InvalidParameter" if self.target().ends_with("lun") || self.says(" at lun ") => {
                (Conflict, "the LUN was taken meanwhile", true)
            }
            "InvalidParameter" if self.names_inactive_member() => {
                (Conflict, "the scale set member is being deleted", true)
            }
            // Compute also uses this code for rules that only a person can satisfy.
            "Conflict"
                if self.detail.message.is_some()
                    && !self.says_any(&["concurrent", "in progress", "try again", "retry"]) =>
            {
                (Conflict, "Azure refused the change", false)
            }
            "AnotherOperationInProgress" | "ReferencedResourceNotProvisioned" => {
                (Conflict, "another operation is running on the VM or its network", true)
            }
            "ResourceGroupBeingDeleted" => (Conflict, "the resource group is being deleted", true),
            "PreconditionFailed" | "Conflict" | "DetachUnattachedDisk" => {
                (Conflict, "the VM changed meanwhile", true)
            }
            "OperationPreempted"
            | "DataDisksForceDetached"
            | "CanceledAndSupersededDueToAnotherOperation" => {
                (Conflict, "a later write overtook this one", true)
            }
            "AttachDiskWhileBeingDetached" => {
                (Conflict, "a detach on the VM has not finished", true)
            }
            // If another VM does hold the disk, the read that follows says so. Shared disks draw
            // this answer for no reason.
            "ConflictingUserInput" => (Conflict, "Azure takes the disk to be in use", true),
            "SubscriptionNotFound" | "InvalidSubscriptionId" => {
                (InvalidInput, "these credentials see no such subscription in this cloud", false)
            }
            "ResourceGroupNotFound" => (InvalidInput, "there is no such resource group", false),
            "InvalidParameter" | "BadRequest" => (InvalidInput, "Azure refused the request", false),
            "ScopeLocked" => (Denied, "a resource lock forbids the change", false),
            "ReadOnlyDisabledSubscription" | "DisabledSubscription" => {
                (Denied, "the subscription is disabled", false)
            }
            "AuthorizationFailed" | "LinkedAuthorizationFailed" | "RequestDisallowedByPolicy" => {
                (Denied, "Azure denied the request", false)
            }
            "KeyVaultAccessForbidden" | "KeyVaultKeyNotEnabled" => {
                (Denied, "Azure cannot use a disk's encryption key", false)
            }
            "VMAgentStatusCommunicationError"
            | "VMExtensionProvisioningError"
            | "VMExtensionProvisioningTimeout" => {
                (Conflict, "the VM's guest agent or one of its extensions has failed", false)
            }
            code if code.contains("Allocation") => {
                (Unavailable, "Azure has no capacity for the VM", true)
            }
            "NetworkingInternalOperationError"
            | "DiskServiceInternalError"
            | "KeyVaultInternalError"
            | "ServiceUnavailable"
            | "InternalExecutionError"
            | "InternalOperationError"
            | "InternalError"
            | "InternalServerError"
            | "InternalDiskManagementError"
            | "RetryableError" => (Unavailable, "Azure failed", true),
            _ => match self.status {
                None => (Other, "the operation failed", false),
                Some(401) => (Unauthenticated, "Azure did not accept the token", false),
                Some(403) => (Denied, "Azure denied the request", false),
                Some(408 | 504) => (Timeout, "the request timed out on its way", true),
                Some(409) => (Conflict, "Azure refused the change", false),
                Some(500..) => (Unavailable, "Azure failed", true),
                Some(_) => (Other, "the request was refused", false),
            },
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let (kind, words, retryable) = refusal.meaning();
        let Refusal { status, detail, request_id, retry_after } = refusal;
        // An operation that failed may have done part of its work, and leaves the list changed.
        let may_have_happened = matches!(status, None | Some(408 | 500..));
        let mut error = Self::new(kind, words)
            .with_retryable(retryable)
            .with_setup_fault(matches!(
                detail.code.as_deref(),
                Some("SubscriptionNotFound" | "ResourceGroupNotFound")
            ))
            .with_may_have_happened(may_have_happened);
        if let Some(code) = detail.code {
            error = error.with_cloud_code(code);
        }
        if let Some(text) = detail.message {
            error = error.with_cloud_message(text);
        }
        if let Some(id) = request_id {
            error = error.with_request_id(id);
        }
        if let Some(delay) = retry_after {
            error = error.with_retry_after(delay);
        }
        error
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(refusal) => (*refusal).into(),
            Failure::Other(error) => error,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refusal) => f.write_str(refusal.meaning().1),
            Self::Other(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Failure {}

/// An answer that cannot be what was asked for.
pub(crate) fn unreadable(reason: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Other, format!("cannot understand Azure's answer: {reason}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{id::VmPath, quota};

    fn answer(status: u16, error: serde_json::Value) -> Refusal {
        let detail = serde_json::from_value(error).unwrap();
        Refusal { status: Some(status), detail, ..Refusal::default() }
    }

    fn refusal(status: u16, code: &str, message: &str, target: &str) -> Refusal {
        answer(status, json!({"code": code, "message": message, "target": target}))
    }

    const MEMBER: &str = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/\
        virtualMachineScaleSets/pool/virtualMachines/12";

    #[test]
    fn a_404_about_another_resource_proves_nothing() {
        for (resource, proves) in [
            ("virtualMachineScaleSets/Pool/virtualMachines/12", true),
            ("virtualMachineScaleSets/pool", true),
            ("virtualMachineScaleSets/pool/virtualMachines/1", false),
            ("disks/pool", false),
        ] {
            let message = format!("The Resource 'Microsoft.Compute/{resource}' was not found.");
            let (code, message) = (Some("ResourceNotFound".to_owned()), Some(message));
            let detail = ErrorDetail { code, message, ..ErrorDetail::default() };
            let refusal = Refusal { status: Some(404), detail, ..Refusal::default() };
            assert_eq!(refusal.proves_absence(MEMBER), proves, "{resource}");
        }
    }

    #[test]
    fn only_azures_own_word_about_the_resource_proves_absence() {
        let inactive = "The provided instanceId 7 is not an active Virtual Machine Scale Set VM";
        for absent in [
            refusal(404, "ResourceNotFound", "", ""),
            refusal(404, "ParentResourceNotFound", "", ""),
            refusal(404, "NotFound", "The entity was not found in this Azure location.", ""),
            refusal(400, "InvalidParameter", inactive, "instanceIds"),
        ] {
            assert!(absent.proves_absence(MEMBER), "{absent:?}");
        }
        for unproven in [
            refusal(404, "SubscriptionNotFound", "", ""),
            refusal(404, "NotFound", "no route", ""),
            refusal(403, "ResourceNotFound", "", ""),
            refusal(400, "InvalidParameter", "instanceId must be a number.", "instanceId"),
        ] {
            assert!(!unproven.proves_absence(MEMBER), "{unproven:?}");
        }
    }

    #[test]
    fn operation_not_allowed_is_told_apart_by_its_message() {
        let meaning = |status, message, target| {
            let error = Error::from(refusal(status, "OperationNotAllowed", message, target));
            (error.kind(), error.is_retryable())
        };
        assert_eq!(meaning(409, "", "dataDisks"), (ErrorKind::LimitReached, false));
        assert_eq!(meaning(409, "Another operation is running", ""), (ErrorKind::Conflict, true));
        assert_eq!(meaning(409, "Policy forbids it", ""), (ErrorKind::Conflict, false));
        assert_eq!(meaning(429, "", ""), (ErrorKind::Throttled, true));
    }

    #[test]
    fn a_code_has_one_meaning_in_a_refusal_and_inside_an_operation() {
        use ErrorKind::*;
        let inactive = "The provided instanceId 7 is not an active Virtual Machine Scale Set VM";
        for (code, message, kind, is_retryable) in [
            (
                "Conflict",
                "The request failed due to conflict with a concurrent request.",
                Conflict,
                true,
            ),
            (
                "Conflict",
                "Disk resizing is allowed only when the VM is deallocated.",
                Conflict,
                false,
            ),
            ("OperationNotAllowed", "The VM is generalized.", Conflict, false),
            ("OperationNotAllowed", "It results in exceeding approved quota.", LimitReached, false),
            ("OperationNotAllowed", "Too many requests have been received.", Throttled, true),
            ("TooManyRequests", "", Throttled, true),
            ("InvalidParameter", inactive, Conflict, true),
            ("ReferencedResourceNotProvisioned", "", Conflict, true),
            ("ResourceGroupBeingDeleted", "", Conflict, true),
            ("ScopeLocked", "", Denied, false),
            ("ReadOnlyDisabledSubscription", "", Denied, false),
            ("LinkedAuthorizationFailed", "", Denied, false),
            ("KeyVaultAccessForbidden", "", Denied, false),
            ("VMExtensionProvisioningError", "", Conflict, false),
            ("ZonalAllocationFailed", "", Unavailable, true),
            ("NetworkingInternalOperationError", "", Unavailable, true),
        ] {
            for status in [Some(409), None] {
                let error = Error::from(Refusal { status, ..refusal(0, code, message, "") });
                assert_eq!((error.kind(), error.is_retryable()), (kind, is_retryable), "{error}");
            }
        }
    }

    #[test]
    fn a_refusal_that_concerns_a_disk_does_not_rule_out_the_action() {
        let caching = "Caching is not supported for shared disks.";
        assert!(!refusal(400, "BadRequest", caching, "").rules_out_action());
        assert!(!refusal(403, "LinkedAuthorizationFailed", "", "").rules_out_action());
        let off = "The AttachDetachDataDisks API is not enabled for this subscription.";
        assert!(refusal(409, "OperationNotAllowed", off, "").rules_out_action());
    }

    #[test]
    fn a_throttle_is_blamed_on_the_bucket_that_it_names() {
        let id = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/v";
        let charges = quota::get_vm(&VmPath::parse(id).unwrap());
        let compute = |policy: &str| {
            let details = json!([{"code": "TooManyRequests", "target": policy}]);
            answer(429, json!({"code": "OperationNotAllowed", "details": details}))
                .wider_bucket(&charges)
        };
        assert_eq!(compute("LowCostGetResource"), None);
        assert_eq!(compute("LowCostGetSubscriptionMaximum"), Some(&charges[1]));
        let resource_manager = refusal(429, "SubscriptionRequestsThrottled", "", "");
        assert_eq!(resource_manager.wider_bucket(&charges), Some(&charges[2]));
    }
}
