//! From the facts about one claim to its cause and the next safe step.

use diskmoor_core::Presence;

use super::{
    Cause, VolumeDiagnosis,
    inquiry::{ClaimFacts, Inquiry, NodeFacts},
};
use crate::{
    marks::{self, Mark, Skip},
    wire::{Attachment, Node, Pod},
};

const ASK_THE_DRIVER: &str = "Check that the driver's controller runs on a live Node, and read its log. Do not remove the VolumeAttachment's finalizer: the disk would stay attached in the cloud.";

struct Verdict {
    cause: Cause,
    explanation: String,
    advice: String,
    command: Option<String>,
}

fn verdict(cause: Cause, explanation: impl Into<String>, advice: impl Into<String>) -> Verdict {
    Verdict { cause, explanation: explanation.into(), advice: advice.into(), command: None }
}

impl Verdict {
    fn run(self, command: String) -> Self {
        Self { command: Some(command), ..self }
    }
}

pub(super) fn explain(inquiry: &Inquiry, claim: &ClaimFacts) -> VolumeDiagnosis {
    let Verdict { cause, explanation, advice, command } = judge(inquiry, claim);
    let facts = facts(inquiry, claim);
    VolumeDiagnosis { claim: claim.name.clone(), cause, explanation, facts, advice, command }
}

fn judge(inquiry: &Inquiry, claim: &ClaimFacts) -> Verdict {
    let (pod, home) = (&inquiry.pod.metadata, &inquiry.pod.spec.node_name);
    if !claim.exists {
        return verdict(
            Cause::Unbound,
            "The claim does not exist.",
            "Create it, or correct the pod.",
        );
    }
    if claim.volume.is_none() {
        return verdict(
            Cause::Unbound,
            "The claim is not bound to a volume that exists.",
            "Read the claim's Events.",
        )
        .run(format!("kubectl describe pvc -n {} {}", pod.namespace, claim.name));
    }
    if claim.disk.is_none() && claim.attachments.is_empty() {
        return verdict(
            Cause::NotStuck,
            "This volume is not a disk that gets attached.",
            "If it does not mount, read the pod's Events.",
        );
    }
    let (own, others): (Vec<_>, Vec<_>) =
        claim.attachments.iter().partition(|found| found.spec.node_name == *home);
    if let Some(other) = others.first().filter(|_| !claim.shared) {
        let name = &other.spec.node_name;
        if other.metadata.is_terminating() {
            return detaching(other);
        }
        if let Some(holder) = inquiry.nodes.get(name) {
            return node_trouble(name, holder, claim)
                .unwrap_or_else(|| in_use(name, holder, claim));
        }
    }
    let Some(node) = inquiry.nodes.get(home) else {
        return verdict(
            Cause::Unscheduled,
            "The pod has no Node yet, so nothing is attached for it.",
            "Read the scheduler's Events.",
        )
        .run(format!("kubectl describe pod -n {} {}", pod.namespace, pod.name));
    };
    let own = own.first().copied();
    node_trouble(home, node, claim)
        .or_else(|| cloud_trouble(node, claim, own))
        .unwrap_or_else(|| progress(home, own))
}

fn users<'a>(node: &'a NodeFacts, claim: &'a ClaimFacts) -> impl Iterator<Item = &'a Pod> {
    node.pods.iter().filter(|pod| pod.claims().any(|name| name == claim.name))
}

fn in_use(name: &str, holder: &NodeFacts, claim: &ClaimFacts) -> Verdict {
    match users(holder, claim).find(|pod| !pod.metadata.is_terminating()) {
        Some(pod) => verdict(
            Cause::InUse,
            format!(
                "Pod {} has the volume on Node {name}, which is healthy, and only one Node can have it.",
                pod.metadata.name
            ),
            "Stop that pod in the ordinary way, or run both pods on one Node.",
        ),
        None => verdict(
            Cause::InUse,
            format!("Node {name} is healthy, and has not yet reported the volume as unmounted."),
            "Wait. If it lasts, read that kubelet's log. Do not force anything: the machine can still write.",
        ),
    }
}

/// What is wrong with a Node that has the volume or should get it.
fn node_trouble(name: &str, facts: &NodeFacts, claim: &ClaimFacts) -> Option<Verdict> {
    let is_off = matches!(&facts.power, Some(Ok(power)) if power.is_stopped_or_gone());
    let machine = machine(facts);
    let Some(node) = &facts.node else {
        let advice = if is_off {
            "Wait. `diskmoor failover --enforce` cuts this short for a Node whose deletion it saw."
        } else {
            "Make sure that the machine is off before that time is up, since it could still write."
        };
        let explanation = format!(
            "Node {name} was deleted, and {machine}. Kubernetes detaches its volumes six minutes after its pods are gone, unless forced detach is turned off."
        );
        return Some(verdict(Cause::NodeDeleted, explanation, advice));
    };
    let skip = Skip::of(node);
    if skip == Some(Skip::AttachesItself) {
        let why = Skip::AttachesItself.explain();
        return Some(verdict(
            Cause::NodeAttachesItself,
            format!(
                "Kubernetes' attach controller and `diskmoor failover` both skip Node {name}, as {why}."
            ),
            "Read that kubelet's log, or start it with enableControllerAttachDetach set to true.",
        ));
    }
    if marks::is_out(node) && (is_off || matches!(Mark::of(node), Mark::Ours(_))) {
        return Some(failing_over(name, facts, claim, is_off && !marks::kubelet_reports(node)));
    }
    Some(match (marks::kubelet_reports(node), is_off) {
        (_, false) if node.is_ready() => return None,
        (true, true) => verdict(
            Cause::NodeMayWrite,
            format!(
                "The kubelet of Node {name} reported lately, yet {machine}. Either it stopped within the last minute, or these credentials see another account."
            ),
            "Ask again in a minute, and check the account if this has not changed.",
        ),
        (_, false) => verdict(
            Cause::NodeMayWrite,
            format!(
                "Node {name} is not Ready, and {machine}, so it may still write to the volume."
            ),
            "Repair the machine, or power it off and ask again. Until it is off, do not taint it or force-delete its pods.",
        ),
        (false, true) => {
            let automatic = match skip {
                Some(skip) => format!("`diskmoor failover` skips it, as {}", skip.explain()),
                None => "`diskmoor failover --enforce` does both for you".to_owned(),
            };
            verdict(
                Cause::NodeOff,
                format!("Node {name} is not Ready, and {machine}. Kubernetes waits for an unmount that will never be reported."),
                format!("Be sure that these credentials see the Node's account. Then take it out of service, and remove the taint once it is back. {automatic}."),
            )
            .run(format!("kubectl taint node {name} {}", marks::taint_argument()))
        }
    })
}

fn failing_over(name: &str, facts: &NodeFacts, claim: &ClaimFacts, is_off: bool) -> Verdict {
    let state = format!("Node {name} is out of service, and {}.", machine(facts));
    let Some(pod) =
        users(facts, claim).find(|pod| marks::tolerates(pod) && !pod.metadata.is_terminating())
    else {
        return verdict(
            Cause::FailingOver,
            state,
            "Wait: Kubernetes removes its pods within about a minute, and then detaches.",
        );
    };
    let pod = &pod.metadata;
    let explanation =
        format!("{state} Pod {} tolerates the taint, so it keeps the volume there.", pod.name);
    let command = is_off
        .then(|| format!("kubectl delete pod -n {} {} --wait=false", pod.namespace, pod.name));
    Verdict {
        command,
        ..verdict(Cause::FailingOver, explanation, "Delete that pod while the machine is off.")
    }
}

fn cloud_trouble(
    home: &NodeFacts,
    claim: &ClaimFacts,
    own: Option<&Attachment>,
) -> Option<Verdict> {
    let Some(Ok(disk)) = &claim.in_cloud else { return None };
    let Presence::Present(disk) = disk else {
        return Some(verdict(
            Cause::DiskGone,
            "The cloud has no such disk.",
            "Check that these credentials see the right account. If so, the disk was deleted: restore it from a snapshot.",
        ));
    };
    let instance = home.resolved.as_ref()?;
    if disk.holders.contains_key(instance) {
        return None;
    }
    if let Some(holder) = disk.holders.keys().next().filter(|_| !claim.shared) {
        let explanation = format!(
            "The cloud shows the disk on {holder}, and no VolumeAttachment does, so Kubernetes will never detach it."
        );
        let advice = "Look at that holder. This command names the detach that is safe, if one is.";
        let quoted = disk.id.as_str().replace('\'', r"'\''");
        return Some(
            verdict(Cause::CloudDisagrees, explanation, advice)
                .run(format!("diskmoor disk '{quoted}'")),
        );
    }
    own.filter(|own| own.status.attached && !own.metadata.is_terminating()).map(|_| {
        verdict(
            Cause::CloudDisagrees,
            "Kubernetes has the volume as attached, and the cloud does not: it was detached behind the driver's back.",
            "Some drivers attach it again within a minute. Otherwise stop the pod until its VolumeAttachment has gone.",
        )
    })
}

fn progress(home: &str, own: Option<&Attachment>) -> Verdict {
    let Some(own) = own else {
        return verdict(
            Cause::Attaching,
            format!("Kubernetes has not asked for the volume on Node {home}."),
            "If the pod has not finished, check that kube-controller-manager runs and the driver is installed on that Node.",
        );
    };
    let driver = &own.spec.attacher;
    match &own.status.attach_error {
        _ if own.metadata.is_terminating() => detaching(own),
        _ if own.status.attached => verdict(
            Cause::NotStuck,
            format!("The volume is attached to Node {home}."),
            "If it does not mount, read the pod's Events.",
        ),
        Some(error) => verdict(
            Cause::Attaching,
            format!("{driver} failed to attach it to Node {home}: {}", error.message),
            "Remove that cause. The driver tries again within five minutes.",
        ),
        None => verdict(
            Cause::Attaching,
            format!("{driver} has not finished attaching it to Node {home}."),
            ASK_THE_DRIVER,
        ),
    }
}

fn detaching(attachment: &Attachment) -> Verdict {
    let (driver, node) = (&attachment.spec.attacher, &attachment.spec.node_name);
    let explanation = match &attachment.status.detach_error {
        Some(error) => format!("{driver} failed to detach it from Node {node}: {}", error.message),
        None => format!("{driver} has not finished detaching it from Node {node}."),
    };
    verdict(Cause::Detaching, explanation, ASK_THE_DRIVER)
}

fn machine(node: &NodeFacts) -> String {
    match (&node.instance, &node.power) {
        (Some(instance), Some(Ok(power))) => format!("the cloud says that {instance} is {power}"),
        (Some(instance), Some(Err(error))) => {
            format!("the power of {instance} is not known ({error})")
        }
        (Some(instance), None) => format!("the cloud was not asked about {instance}"),
        (None, _) => "nothing names its instance".to_owned(),
    }
}

fn facts(inquiry: &Inquiry, claim: &ClaimFacts) -> Vec<String> {
    let mut facts = Vec::new();
    if let (Some(volume), Some(disk)) = (&claim.volume, &claim.disk) {
        facts.push(format!("Volume {volume} is disk {disk}"));
    }
    for Attachment { metadata, spec, status } in &claim.attachments {
        let state = match status.attached {
            _ if metadata.is_terminating() => "detaching",
            true => "attached",
            false => "attaching",
        };
        facts.push(format!(
            "VolumeAttachment {}: {state} on Node {}",
            metadata.name, spec.node_name
        ));
    }
    for (name, node) in &inquiry.nodes {
        let state = match node.node.as_ref().map(Node::is_ready) {
            Some(true) => "Ready",
            Some(false) => "not Ready",
            None => "deleted",
        };
        facts.push(format!("Node {name} is {state}, and {}", machine(node)));
    }
    facts.extend(claim.in_cloud.as_ref().map(|answer| match answer {
        Ok(Presence::Present(disk)) => {
            let holders: Vec<_> =
                disk.holders.iter().map(|(holder, state)| format!("{holder} ({state})")).collect();
            let holders =
                if holders.is_empty() { "no instance".to_owned() } else { holders.join(", ") };
            format!("The cloud shows the disk as {}, on {holders}", disk.cloud_state)
        }
        Ok(Presence::Gone) => "The cloud says that the disk does not exist".to_owned(),
        Err(error) => format!("The cloud's view of the disk is not known ({error})"),
    }));
    facts
}

#[cfg(test)]
mod tests {
    use diskmoor_core::{AttachState, DiskStatus, Error, ErrorKind, PowerState};
    use serde_json::{from_value, json};

    use super::*;

    fn node(instance: &str, ready: &str, power: PowerState) -> NodeFacts {
        let node = json!({
            "metadata": { "annotations": { (marks::MANAGED): "true" } },
            "spec": { "providerID": instance },
            "status": { "conditions": [{ "type": "Ready", "status": ready }] },
        });
        NodeFacts {
            node: from_value(node).unwrap(),
            pods: Vec::new(),
            instance: Some(instance.into()),
            resolved: Some(instance.into()),
            power: Some(Ok(Presence::Present(power))),
        }
    }

    /// The pod is on a healthy `b`, and its volume on `a`.
    fn diagnose(a: NodeFacts, change: impl FnOnce(&mut ClaimFacts)) -> VolumeDiagnosis {
        let mut inquiry = Inquiry { pod: Pod::default(), claims: Vec::new(), nodes: [].into() };
        inquiry.pod.spec.node_name = "b".into();
        inquiry.nodes =
            [("a".into(), a), ("b".into(), node("i-b", "True", PowerState::Running))].into();
        let attachment = json!({ "spec": { "nodeName": "a" }, "status": { "attached": true } });
        let mut claim = ClaimFacts {
            exists: true,
            volume: Some("pv".into()),
            disk: Some("disk".into()),
            attachments: vec![from_value(attachment).unwrap()],
            ..ClaimFacts::default()
        };
        change(&mut claim);
        explain(&inquiry, &claim)
    }

    #[test]
    fn the_taint_is_advised_only_for_a_silent_node_that_is_off() {
        let off = diagnose(node("i-a", "Unknown", PowerState::Stopped), |_| ());
        assert_eq!(
            off.command.as_deref(),
            Some("kubectl taint node a node.kubernetes.io/out-of-service=nodeshutdown:NoExecute")
        );
        let silent = || node("i-a", "Unknown", PowerState::Running);
        for doubtful in [
            silent(),
            node("i-a", "Unknown", PowerState::Suspended),
            node("i-a", "True", PowerState::Stopped),
            node("i-a", "False", PowerState::Stopped),
            NodeFacts { power: None, ..silent() },
            NodeFacts { power: Some(Err(Error::new(ErrorKind::Denied, "no"))), ..silent() },
        ] {
            let found = diagnose(doubtful, |_| ());
            assert_eq!((found.cause, found.command), (Cause::NodeMayWrite, None));
        }
    }

    #[test]
    fn each_obstacle_has_its_cause() {
        let healthy = || node("i-a", "True", PowerState::Running);
        let cause = |change: &dyn Fn(&mut ClaimFacts)| diagnose(healthy(), change).cause;
        assert_eq!(
            diagnose(NodeFacts { node: None, ..healthy() }, |_| ()).cause,
            Cause::NodeDeleted
        );
        assert_eq!(cause(&|_| ()), Cause::InUse);
        assert_eq!(cause(&|claim| claim.volume = None), Cause::Unbound);
        assert_eq!(cause(&|claim| claim.shared = true), Cause::Attaching);
        assert_eq!(
            cause(&|claim| claim.attachments[0].spec.node_name = "b".into()),
            Cause::NotStuck
        );
        assert_eq!(
            cause(&|claim| claim.attachments[0].metadata.deletion_timestamp = Some("t".into())),
            Cause::Detaching
        );
        let held_by_a_stranger = |claim: &mut ClaimFacts| {
            let mut disk = DiskStatus::new("disk".into(), "in-use");
            disk.holders.insert("i-x".into(), AttachState::Attached);
            (claim.attachments, claim.in_cloud) = (Vec::new(), Some(Ok(Presence::Present(disk))));
        };
        assert_eq!(cause(&held_by_a_stranger), Cause::CloudDisagrees);
    }
}
