//! Which Nodes the controller can protect, and why not the rest. Nothing here does I/O.

use std::{collections::BTreeMap, time::Duration};

use diskmoor_core::ErrorKind;
use tokio::time::Instant;

use super::{
    cache::{Cache, Entry, Watch},
    evidence::Trust,
};
use crate::{
    identity::Mismatch,
    lookup::{self, NoAnswer},
    machine_ids::INSTANCE_ANNOTATION,
    marks::Skip,
};

/// A new Node gets this long to have its Lease, its IDs and an answer from the cloud.
pub(super) const GRACE: Duration = Duration::from_secs(20);
/// How many Nodes are named for each reason.
const NAMED: usize = 5;

/// Why a Node would not be taken out if its machine stopped now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    LoginRefused,
    CloudDenied,
    WrongScope,
    CloudFailed,
    InstanceNotFound,
    InstanceMismatch,
    NoInstance,
    NoLease,
    Skipped,
}

impl Reason {
    pub(super) const ALL: [Self; 9] = [
        Self::LoginRefused,
        Self::CloudDenied,
        Self::WrongScope,
        Self::CloudFailed,
        Self::InstanceNotFound,
        Self::InstanceMismatch,
        Self::NoInstance,
        Self::NoLease,
        Self::Skipped,
    ];

    /// The value of the metric's label.
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::LoginRefused => "login_refused",
            Self::CloudDenied => "cloud_denied",
            Self::WrongScope => "wrong_scope",
            Self::CloudFailed => "cloud_failed",
            Self::InstanceNotFound => "instance_not_found",
            Self::InstanceMismatch => "instance_mismatch",
            Self::NoInstance => "no_instance",
            Self::NoLease => "no_lease",
            Self::Skipped => "skipped",
        }
    }

    pub(super) fn cure(self) -> String {
        match self {
            Self::LoginRefused => "Give the controller credentials that the cloud accepts".into(),
            Self::CloudDenied => "Allow these credentials to read instances".into(),
            Self::WrongScope => {
                "Check the account and region in the cloud's variables or config file, and --pin-account and --pin-region".into()
            }
            Self::CloudFailed => "Check that the controller can reach the cloud's API".into(),
            Self::InstanceNotFound => {
                format!("Check the credentials' account and region. {}", Mismatch::CURE)
            }
            Self::InstanceMismatch => Mismatch::CURE.into(),
            Self::NoInstance => format!(
                "If the Node runs in this cloud, set its annotation {INSTANCE_ANNOTATION} to its instance's ID, or install the cloud's CSI driver on it. If no Node does, correct --provider"
            ),
            Self::NoLease => "Check that its kubelet may write a Lease in kube-node-lease".into(),
            Self::Skipped => "Nothing needs doing if that is intended".into(),
        }
    }
}

/// Whether a Node is protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Protected,
    /// The Node is too new to judge.
    Pending,
    Unprotected(Reason),
}

pub(super) fn standing(cache: &Cache, name: &str, entry: &Entry, now: Instant) -> Standing {
    let Entry { view, evidence, .. } = entry;
    let is_new = now - entry.first_seen < GRACE;
    let reason = match (view.skip, evidence.latest(), evidence.trust(&view.ids)) {
        (Some(_), ..) => Reason::Skipped,
        (_, Some(Err(NoAnswer::NoInstance(_))), _)
            if is_new && view.ids.cloud_hints().count() == 0 =>
        {
            return Standing::Pending;
        }
        (_, Some(Err(NoAnswer::NoInstance(_))), _) => Reason::NoInstance,
        (_, Some(Err(NoAnswer::Failed(error))), _) => match error.kind() {
            ErrorKind::Unauthenticated => Reason::LoginRefused,
            ErrorKind::Denied => Reason::CloudDenied,
            ErrorKind::InvalidInput => Reason::WrongScope,
            ErrorKind::Unsupported => Reason::NoInstance,
            _ => Reason::CloudFailed,
        },
        (_, None, _) if evidence.age_of_ids(now) < GRACE => return Standing::Pending,
        (_, None, _) => Reason::CloudFailed,
        (.., Trust::NeverSeen) => Reason::InstanceNotFound,
        (.., Trust::Mismatch(_)) => Reason::InstanceMismatch,
        _ if cache.has_lease(name) || !view.ready || !cache.is_up(Watch::Leases) => {
            return Standing::Protected;
        }
        _ if is_new => return Standing::Pending,
        _ => Reason::NoLease,
    };
    Standing::Unprotected(reason)
}

/// The evidence for a Node's `reason`, as a clause.
fn detail(cloud: &str, entry: &Entry, reason: Reason) -> String {
    let Entry { view, evidence, .. } = entry;
    match (reason, evidence.trust(&view.ids), evidence.latest()) {
        (Reason::Skipped, ..) => view.skip.map(Skip::explain).unwrap_or_default(),
        (Reason::NoLease, ..) => "it has no Lease".to_owned(),
        (Reason::InstanceMismatch, Trust::Mismatch(mismatch), _) => mismatch.explain(),
        (Reason::InstanceNotFound, _, Some(outcome)) => {
            let said = lookup::describe(cloud, outcome);
            format!("{said}, and these credentials have never shown it")
        }
        (_, _, Some(outcome)) => lookup::describe(cloud, outcome),
        (_, _, None) => format!("{cloud} has not answered yet"),
    }
}

/// The Nodes that are unprotected for one reason.
#[derive(Debug, Default)]
pub(super) struct Gap {
    pub(super) count: usize,
    /// The first few.
    pub(super) nodes: Vec<String>,
    /// The evidence about the first.
    pub(super) detail: String,
}

/// The standing of all selected Nodes.
#[derive(Debug, Default)]
pub(super) struct Coverage {
    pub(super) selected: usize,
    pub(super) protected: usize,
    pub(super) pending: usize,
    pub(super) gaps: BTreeMap<Reason, Gap>,
}

impl Coverage {
    pub(super) fn of(cache: &Cache, cloud: &str, now: Instant) -> Self {
        let mut coverage = Self::default();
        for (name, entry) in cache.nodes.iter().filter(|(_, it)| it.view.selected && !it.deleted) {
            coverage.selected += 1;
            match standing(cache, name, entry, now) {
                Standing::Protected => coverage.protected += 1,
                Standing::Pending => coverage.pending += 1,
                Standing::Unprotected(reason) => {
                    let first = || Gap { detail: detail(cloud, entry, reason), ..Gap::default() };
                    let gap = coverage.gaps.entry(reason).or_insert_with(first);
                    gap.count += 1;
                    gap.nodes.extend((gap.count <= NAMED).then(|| name.clone()));
                }
            }
        }
        coverage
    }
}
