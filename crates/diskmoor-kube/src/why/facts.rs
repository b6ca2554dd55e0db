//! What an inquiry has read, and what follows from it about each Node.

use std::collections::BTreeMap;

use diskmoor_core::{DiskId, DiskStatus, InstanceId, PowerState, Presence, Result};
use jiff::{SignedDuration, Timestamp};

use crate::{
    identity::{Identity, Mismatch},
    lookup::{Answer, NoAnswer},
    machine_ids::MachineIds,
    marks,
    reasons::{CONFIRMED, LIMIT_REACHED, MISMATCH, NOT_FOUND},
    wire::{Attachment, Event, Node, Pod},
};

/// Two missed renewals, which leaves room for a clock that is a few seconds off.
const STALLED_AFTER: SignedDuration = SignedDuration::from_secs(20);

#[derive(Debug, Default)]
pub(super) struct Facts {
    pub(super) pod: Pod,
    /// The inquiry is about a volume that no pod uses, and `pod` has only a namespace.
    pub(super) is_unused: bool,
    pub(super) claims: Vec<ClaimFacts>,
    /// The pod's Node, and each that has one of its volumes.
    pub(super) nodes: BTreeMap<String, NodeFacts>,
    /// The Node that names each instance.
    pub(super) node_names: BTreeMap<InstanceId, String>,
}

#[derive(Debug, Default)]
pub(super) struct ClaimFacts {
    pub(super) name: String,
    pub(super) exists: bool,
    pub(super) volume: Option<String>,
    /// `None` for a volume that is never attached, such as NFS.
    pub(super) disk: Option<DiskId>,
    /// The cloud whose own driver has the volume.
    pub(super) cloud: Option<&'static str>,
    /// Its access modes allow several Nodes.
    pub(super) shared: bool,
    pub(super) attachments: Vec<Attachment>,
    /// `None` if the cloud was not asked, or has no say about this volume.
    pub(super) in_cloud: Option<Result<Presence<DiskStatus>>>,
}

#[derive(Debug, Default)]
pub(super) struct NodeFacts {
    /// `None` if it is deleted.
    pub(super) node: Option<Node>,
    pub(super) ids: MachineIds,
    /// Its pods in the namespace of the pod asked about.
    pub(super) pods: Vec<Pod>,
    /// When its Lease was last renewed, by the node's clock.
    pub(super) renewed: Option<Timestamp>,
    pub(super) lease_age: Option<SignedDuration>,
    /// The failover controller's Events on it, oldest first.
    pub(super) events: Vec<Event>,
    /// What Kubernetes did not let the user read.
    pub(super) unread: Vec<&'static str>,
    /// `None` if the cloud was not asked.
    pub(super) in_cloud: Option<Result<Answer, NoAnswer>>,
}

impl Facts {
    /// A disk's holder, by its Node's name if it has one.
    pub(super) fn name_of(&self, holder: &InstanceId) -> String {
        match self.node_names.get(holder) {
            Some(name) => format!("Node {name}"),
            None => format!("instance {holder}"),
        }
    }

    /// Why the cloud's "stopped" or "gone" may be about another machine than this Node's. These are
    /// the failover controller's own reasons.
    pub(super) fn doubt(&self, node: &NodeFacts, claim: &ClaimFacts) -> Option<String> {
        let answer = node.answer()?;
        let stored = node.stored().filter(|identity| identity.is_of(&answer.instance));
        let stranger = claim.status().filter(|disk| !disk.shareable && disk.holders.len() == 1);
        let stranger = stranger.and_then(|disk| disk.holders.keys().next());
        let stranger = stranger.filter(|holder| !self.node_names.contains_key(holder));
        let mismatch = (answer.mismatch.clone())
            .or_else(|| stored.as_ref()?.mismatch_with(node.ids.fingerprint()))
            .or_else(|| Some(Mismatch::DiskHolder { other: stranger?.to_string() }));
        if let Some(mismatch) = mismatch {
            return Some(mismatch.explain());
        }
        // A controller that only reports stores nothing, so its Events are all there is.
        let mut verdicts = node.events.iter().map(|event| &*event.reason);
        let verdict = verdicts.rfind(|reason| [MISMATCH, NOT_FOUND, CONFIRMED].contains(reason));
        if stored.is_none() && verdict == Some(MISMATCH) {
            return Some("the failover controller has warned that it is another machine".into());
        }
        // A disk that these credentials can see shows that they are for the right account.
        let is_seen = stored
            .is_some_and(|identity| identity.was_seen_in(&answer.cloud, answer.scope.as_ref()))
            || (claim.status().is_some() && verdict != Some(NOT_FOUND));
        (answer.power.is_gone() && !is_seen)
            .then(|| "these credentials are not known ever to have shown that instance".to_owned())
    }
}

impl ClaimFacts {
    /// The disk, if the cloud shows it.
    pub(super) fn status(&self) -> Option<&DiskStatus> {
        self.in_cloud.as_ref()?.as_ref().ok()?.as_ref().present()
    }
}

impl NodeFacts {
    fn answer(&self) -> Option<&Answer> {
        self.in_cloud.as_ref()?.as_ref().ok()
    }

    /// What the failover controller has stored about its instance.
    pub(super) fn stored(&self) -> Option<Identity> {
        Identity::of(self.node.as_ref()?).ok()?
    }

    /// The canonical ID of its instance.
    pub(super) fn instance(&self) -> Option<&InstanceId> {
        Some(&self.answer()?.instance)
    }

    pub(super) fn is_off(&self) -> bool {
        self.answer().is_some_and(|answer| answer.power.is_stopped_or_gone())
    }

    pub(super) fn is_running(&self) -> bool {
        self.answer().is_some_and(|answer| answer.power == Presence::Present(PowerState::Running))
    }

    /// Whether its kubelet has fallen silent. The Lease shows that long before the Ready condition.
    pub(super) fn is_silent(&self) -> bool {
        !self.node.as_ref().is_some_and(marks::kubelet_reports)
            || self.lease_age.is_some_and(|age| age >= STALLED_AFTER)
            || (self.renewed.is_some() && self.is_over_limit())
    }

    /// Whether the controller has refused it for the limit since its kubelet last renewed.
    pub(super) fn is_over_limit(&self) -> bool {
        let is_current = |event: &Event| {
            let at = event.last_timestamp.as_ref().and_then(|at| at.parse::<Timestamp>().ok());
            at > self.renewed
        };
        self.events.iter().any(|event| event.reason == LIMIT_REACHED && is_current(event))
    }

    /// How the Node stands in Kubernetes, to follow its name.
    pub(super) fn state(&self) -> String {
        match (self.node.as_ref().map(Node::is_ready), self.lease_age) {
            (None, _) => "is deleted".to_owned(),
            (Some(false), _) => "is not Ready".to_owned(),
            (Some(true), Some(age)) if self.is_silent() => {
                format!("has not renewed its Lease for {} s", age.as_secs())
            }
            (Some(true), _) => "is Ready".to_owned(),
        }
    }

    /// What the cloud says of its machine, as a clause.
    pub(super) fn machine(&self) -> String {
        match &self.in_cloud {
            Some(Ok(answer)) => format!("the cloud says that its machine is {}", answer.power),
            Some(Err(NoAnswer::Failed(error))) => {
                format!("its machine's power is not known ({error})")
            }
            Some(Err(NoAnswer::NoInstance(why))) => format!("its machine is not known ({why})"),
            None => "the cloud was not asked about its machine".to_owned(),
        }
    }
}
