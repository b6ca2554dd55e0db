//! The words of the Events about fencing.

use diskmoor_core::{Error, ErrorKind};

use super::{
    marks::{OPT_OUT, RECORD},
    rules::{Action, Hold},
};

/// What an Event says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    Requested,
    Did(Action),
    /// What `--enforce` would have done.
    Would(Action),
    Held(Hold),
    Cancelled {
        why: &'static str,
        maybe_sent: bool,
    },
    Failed(Action, String),
}

impl Notice {
    /// The reasons that only fencing gives.
    pub(crate) const REASONS: [&str; 12] = [
        "FenceRequested",
        "Fenced",
        "FenceCancelled",
        "FenceFailed",
        "FenceReleased",
        "WouldFence",
        "FenceSkipped",
        "FenceLacksMajority",
        "FenceLimitReached",
        "Restarted",
        "RestartFailed",
        "RestartSkipped",
    ];

    pub(super) fn failed(action: Action, error: &Error) -> Self {
        let outlook = match error.kind() {
            _ if action != Action::PowerOff => "",
            _ if error.may_have_happened() => {
                ". The machine may still write, so the Node keeps its volumes until the cloud confirms the stop"
            }
            ErrorKind::Denied => ". Grant the permission to power instances off",
            ErrorKind::Conflict if !error.is_retryable() => {
                ". If local disks are the cause, --fence-discard-local-data accepts their loss"
            }
            _ => "",
        };
        Self::Failed(action, format!("{error}{outlook}"))
    }

    pub(crate) fn is_good_news(&self) -> bool {
        matches!(self, Self::Did(Action::PowerOn | Action::Release))
    }

    /// The Event's reason, and the start of its message.
    pub(crate) fn words(&self) -> (&'static str, String) {
        let (reason, text) = match self {
            Self::Requested => ("FenceRequested", "Powering the Node's machine off, as it hangs"),
            Self::Did(Action::PowerOff) => ("Fenced", "The cloud confirms the power-off"),
            Self::Did(Action::PowerOn) => {
                ("Restarted", "Powered the machine on again, as its volumes have left")
            }
            Self::Did(Action::Release) => {
                ("FenceReleased", "The Node has returned, and no longer counts as fenced")
            }
            Self::Would(Action::PowerOff) => (
                "WouldFence",
                "Only reporting: if the limits allow, --enforce would power the Node's machine off",
            ),
            Self::Would(_) => {
                ("WouldCleanUp", "Only reporting: --enforce would finish an earlier fence")
            }
            Self::Held(hold) => return held(*hold),
            Self::Cancelled { why, maybe_sent } => {
                let sent = match maybe_sent {
                    true => "A stop that was already sent runs its course",
                    false => "Nothing was sent",
                };
                return ("FenceCancelled", format!("Gave up the power-off, as {why}. {sent}"));
            }
            Self::Failed(Action::PowerOff, error) => {
                return ("FenceFailed", format!("The power-off failed: {error}"));
            }
            Self::Failed(_, error) => {
                return ("RestartFailed", format!("The power-on failed: {error}"));
            }
        };
        (reason, text.to_owned())
    }
}

fn held(hold: Hold) -> (&'static str, String) {
    let skipped = |why: &str| ("FenceSkipped", format!("Not powered off, as {why}"));
    let over = |flag: &str| {
        let cure = "Bring back or delete the Nodes that hold the places, or raise it";
        ("FenceLimitReached", format!("Not powered off, as {flag} is reached. {cure}"))
    };
    match hold {
        Hold::OptedOut => skipped(&format!("it has the annotation {OPT_OUT}")),
        Hold::ControlPlane => skipped("a control-plane Node needs --fence-control-plane"),
        Hold::Unreadable => skipped(&format!("this release cannot read its annotation {RECORD}")),
        Hold::SharesInstance => {
            skipped("another Node names the same instance. Delete the Node that is out of date")
        }
        Hold::NotHolding => skipped("the cloud shows none of the Node's volumes on its instance"),
        Hold::CannotReadVolumes => {
            skipped("the cloud does not say whether its instance holds the Node's volumes")
        }
        Hold::NoRoomOut => over("--max-nodes-out"),
        Hold::NoRoomToFence => over("--max-nodes-fenced"),
        Hold::NoMajority => (
            "FenceLacksMajority",
            "Not powered off, as half or more of the other Nodes are silent too, so the fault may be the network's".to_owned(),
        ),
        Hold::RestartedLately => (
            "RestartSkipped",
            "Left off for now, as this Node or one of its volumes has had a restart within the hour. Look for a pod that hangs its host".to_owned(),
        ),
    }
}
