//! From the facts about one claim to its cause and the next safe step.

use diskmoor_core::{Presence, plain_line};

use super::{
    Cause, VolumeDiagnosis,
    facts::{ClaimFacts, Facts, NodeFacts},
};
use crate::{
    identity::Mismatch,
    marks::{self, Skip, TaintState},
    wire::{Attachment, Pod},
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

pub(super) fn explain(all: &Facts, claim: &ClaimFacts) -> VolumeDiagnosis {
    let Verdict { cause, explanation, advice, command } = judge(all, claim);
    // These quote drivers, Events and the cloud, none of which may start a line of its own.
    VolumeDiagnosis {
        claim: plain_line(claim.name.clone()),
        cause,
        explanation: plain_line(explanation),
        facts: facts(all, claim).into_iter().map(plain_line).collect(),
        advice: plain_line(advice),
        command: command.map(plain_line),
    }
}

fn judge(all: &Facts, claim: &ClaimFacts) -> Verdict {
    let (pod, home) = (&all.pod.metadata, &all.pod.spec.node_name);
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
    if all.is_unused {
        return unused(all, claim);
    }
    let (own, others): (Vec<_>, Vec<_>) =
        claim.attachments.iter().partition(|found| found.spec.node_name == *home);
    if let Some(other) = others.first().filter(|_| !claim.shared) {
        let name = &other.spec.node_name;
        if other.metadata.is_terminating() {
            return detaching(other);
        }
        if let Some(holder) = all.nodes.get(name) {
            return node_trouble(all, name, holder, claim)
                .unwrap_or_else(|| in_use(name, holder, claim));
        }
    }
    let Some(node) = all.nodes.get(home) else {
        return verdict(
            Cause::Unscheduled,
            "The pod has no Node yet, so nothing is attached for it.",
            "Read the scheduler's Events.",
        )
        .run(format!("kubectl describe pod -n {} {}", pod.namespace, pod.name));
    };
    let own = own.first().copied();
    node_trouble(all, home, node, claim)
        .or_else(|| cloud_trouble(all, Some(node), claim, own))
        .unwrap_or_else(|| progress(home, own))
}

/// How a volume stands that no pod uses.
fn unused(all: &Facts, claim: &ClaimFacts) -> Verdict {
    let trouble = |attachment: &Attachment| {
        let name = &attachment.spec.node_name;
        let node = all.nodes.get(name)?;
        node_trouble(all, name, node, claim)
            .or_else(|| attachment.metadata.is_terminating().then(|| detaching(attachment)))
            .or_else(|| cloud_trouble(all, Some(node), claim, Some(attachment)))
    };
    let trouble = match &claim.attachments[..] {
        [] => cloud_trouble(all, None, claim, None),
        attachments => attachments.iter().find_map(trouble),
    };
    trouble.unwrap_or_else(|| {
        verdict(Cause::NotStuck, "No pod uses the volume.", "Nothing needs doing.")
    })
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
fn node_trouble(all: &Facts, name: &str, facts: &NodeFacts, claim: &ClaimFacts) -> Option<Verdict> {
    let doubt = all.doubt(facts, claim).filter(|_| facts.is_off());
    let is_off = facts.is_off() && doubt.is_none();
    let (state, machine) = (facts.state(), facts.machine());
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
    if marks::is_out(node) && (is_off || matches!(TaintState::of(node), TaintState::Ours(_))) {
        return Some(failing_over(name, facts, claim, is_off && facts.is_silent()));
    }
    Some(match (facts.is_silent(), facts.is_off(), doubt) {
        // A healthy Node's volume is where it should be, whatever the cloud says of the wrong machine.
        (false, false, _) | (false, _, Some(_)) if node.is_ready() => return None,
        (_, _, Some(doubt)) => verdict(
            Cause::NodeMayWrite,
            format!(
                "Node {name} {state}, and {machine}. That may be another machine, as {doubt}. So the Node may still write to the volume."
            ),
            format!(
                "Check the credentials' account, and find the Node's real machine. Until that is off, do not taint the Node or force-delete its pods. {}.",
                Mismatch::CURE
            ),
        ),
        (false, true, None) => verdict(
            Cause::NodeMayWrite,
            format!(
                "The kubelet of Node {name} reported lately, yet {machine}. Either it stopped moments ago, or the Node names the wrong instance."
            ),
            "Ask again in a minute, and check the Node's providerID if this has not changed.",
        ),
        (_, false, None) => node_may_write(all, name, facts, claim),
        (true, true, None) => node_off(name, facts, skip)
            .run(format!("kubectl taint node {name} {}", marks::taint_argument())),
    })
}

/// The stop is named only for a silent Node whose own machine the cloud shows holding the disk.
fn node_may_write(all: &Facts, name: &str, facts: &NodeFacts, claim: &ClaimFacts) -> Verdict {
    let (state, machine) = (facts.state(), facts.machine());
    let explanation =
        format!("Node {name} {state}, and {machine}, so it may still write to the volume.");
    let Some(instance) = facts.instance() else {
        let advice = "Mend what keeps the cloud from answering about that machine, such as the credentials or a pin, and ask again. Until it is known to be off, do not taint it or force-delete its pods.";
        return verdict(Cause::NodeMayWrite, explanation, advice);
    };
    let holds_it = claim.status().is_some_and(|disk| disk.holders.contains_key(instance));
    // The Lease's age rests on this machine's clock, so only Kubernetes' own verdict counts here.
    let may_stop = |node| !marks::kubelet_reports(node) && !crate::failover::is_spared(node);
    let is_hung = facts.node.as_ref().is_some_and(may_stop)
        && facts.is_running()
        && all.doubt(facts, claim).is_none();
    let command = shlex::try_join(["diskmoor", "stop", instance.as_str()]).ok();
    let advice = "Repair the machine, or power it off and ask again. Until it is off, do not taint it or force-delete its pods.";
    Verdict {
        command: command.filter(|_| is_hung && holds_it),
        ..verdict(Cause::NodeMayWrite, explanation, advice)
    }
}

fn node_off(name: &str, facts: &NodeFacts, skip: Option<Skip>) -> Verdict {
    let state = format!("Node {name} {}, and {}.", facts.state(), facts.machine());
    if facts.is_over_limit() {
        return verdict(
            Cause::LimitReached,
            format!(
                "{state} `diskmoor failover` leaves it in service, as --max-nodes-out is reached."
            ),
            "Delete Nodes that are out for good, or raise the limit. Or take this one out of service yourself, and remove the taint once it is back.",
        );
    }
    let automatic = match skip {
        Some(skip) => format!("`diskmoor failover` skips it, as {}", skip.explain()),
        None => "`diskmoor failover --enforce` does both for you".to_owned(),
    };
    verdict(
        Cause::NodeOff,
        format!("{state} Kubernetes waits for an unmount that will never be reported."),
        format!("Take the Node out of service, and remove the taint once it is back. {automatic}."),
    )
}

fn failing_over(name: &str, facts: &NodeFacts, claim: &ClaimFacts, is_off: bool) -> Verdict {
    let state = format!("Node {name} is out of service, and {}.", facts.machine());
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
    all: &Facts,
    home: Option<&NodeFacts>,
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
    if let Some(home) = home
        && disk.holders.contains_key(home.instance()?)
    {
        return None;
    }
    if let Some(holder) = disk.holders.keys().next().filter(|_| !claim.shared) {
        let explanation = format!(
            "The cloud shows the disk on {}, and no VolumeAttachment does, so Kubernetes will never detach it.",
            all.name_of(holder)
        );
        let advice = "Look at that holder. This command names the detach that is safe, if one is.";
        let command = shlex::try_join(["diskmoor", "disk", disk.id.as_str()]).ok();
        return Some(Verdict { command, ..verdict(Cause::CloudDisagrees, explanation, advice) });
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

fn facts(all: &Facts, claim: &ClaimFacts) -> Vec<String> {
    let mut facts = Vec::new();
    if let (Some(volume), Some(disk)) = (&claim.volume, &claim.disk) {
        facts.push(match (claim.cloud, &claim.in_cloud) {
            (None, None) => format!(
                "Volume {volume} has the handle {disk} of another driver, so the cloud has no say about it"
            ),
            _ => format!("Volume {volume} is disk {disk}"),
        });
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
    for (name, node) in &all.nodes {
        facts.push(format!("Node {name} {}, and {}", node.state(), node.machine()));
        facts.extend(node.instance().map(|it| format!("Node {name} names the instance {it}")));
        facts.extend(node.events.last().map(|event| {
            format!("The failover controller last said of Node {name}: {}", event.message)
        }));
        if !node.unread.is_empty() {
            facts.push(format!("For Node {name}, you may not read {}", node.unread.join(" or ")));
        }
    }
    facts.extend(claim.in_cloud.as_ref().map(|answer| match answer {
        Ok(Presence::Present(disk)) => {
            let holders: Vec<_> = disk
                .holders
                .iter()
                .map(|(holder, state)| format!("{} ({state})", all.name_of(holder)))
                .collect();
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
mod tests;
