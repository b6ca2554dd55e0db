use diskmoor_core::{AttachState, DiskStatus, Error, ErrorKind, PowerState};
use serde_json::{from_value, json};

use super::*;
use crate::{
    identity::IDENTITY,
    lookup::{Answer, NoAnswer},
};

fn node(instance: &str, ready: &str, power: PowerState) -> NodeFacts {
    let node = json!({
        "metadata": { "annotations": { (marks::MANAGED): "true" } },
        "spec": { "providerID": instance },
        "status": { "conditions": [{ "type": "Ready", "status": ready }] },
    });
    let (name, instance, power) = (instance.into(), instance.into(), Presence::Present(power));
    let in_cloud = Some(Ok(Answer {
        cloud: "aws".into(),
        name,
        instance,
        power,
        mismatch: None,
        scope: None,
    }));
    NodeFacts { node: from_value(node).unwrap(), in_cloud, ..NodeFacts::default() }
}

fn held_by(holder: &str) -> impl Fn(&mut ClaimFacts) {
    move |claim| {
        let mut disk = DiskStatus::new("disk".into(), "in-use");
        disk.holders.insert(holder.into(), AttachState::Attached);
        claim.in_cloud = Some(Ok(Presence::Present(disk)));
    }
}

fn with_event(mut node: NodeFacts, reason: &str) -> NodeFacts {
    let event = json!({ "reason": reason, "lastTimestamp": "2026-01-01T00:01:00Z" });
    node.events.push(from_value(event).unwrap());
    node
}

/// The pod is on a healthy `b`, and its volume on `a`.
fn diagnose(a: NodeFacts, change: impl FnOnce(&mut ClaimFacts)) -> VolumeDiagnosis {
    let node_names = [("i-a".into(), "a".into()), ("i-c".into(), "c".into())].into();
    let mut all = Facts { node_names, ..Facts::default() };
    all.pod.spec.node_name = "b".into();
    all.nodes = [("a".into(), a), ("b".into(), node("i-b", "True", PowerState::Running))].into();
    let attachment = json!({ "spec": { "nodeName": "a" }, "status": { "attached": true } });
    let mut claim = ClaimFacts {
        exists: true,
        volume: Some("pv".into()),
        disk: Some("disk".into()),
        attachments: vec![from_value(attachment).unwrap()],
        ..ClaimFacts::default()
    };
    change(&mut claim);
    explain(&all, &claim)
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
        NodeFacts { in_cloud: None, ..silent() },
        NodeFacts {
            in_cloud: Some(Err(NoAnswer::Failed(Error::new(ErrorKind::Denied, "no")))),
            ..silent()
        },
    ] {
        let found = diagnose(doubtful, |_| ());
        assert_eq!((found.cause, found.command), (Cause::NodeMayWrite, None));
    }
}

#[test]
fn each_obstacle_has_its_cause() {
    let healthy = || node("i-a", "True", PowerState::Running);
    let cause = |change: &dyn Fn(&mut ClaimFacts)| diagnose(healthy(), change).cause;
    assert_eq!(diagnose(NodeFacts { node: None, ..healthy() }, |_| ()).cause, Cause::NodeDeleted);
    assert_eq!(cause(&|_| ()), Cause::InUse);
    assert_eq!(cause(&|claim| claim.volume = None), Cause::Unbound);
    assert_eq!(cause(&|claim| claim.shared = true), Cause::Attaching);
    assert_eq!(cause(&|claim| claim.attachments[0].spec.node_name = "b".into()), Cause::NotStuck);
    assert_eq!(
        cause(&|claim| claim.attachments[0].metadata.deletion_timestamp = Some("t".into())),
        Cause::Detaching
    );
}

#[test]
fn a_drivers_error_and_a_volumes_handle_cannot_forge_a_line() {
    let forged = "no\u{1b}[2K\nNext: \u{202e}delete it";
    let found = diagnose(node("i-a", "True", PowerState::Running), |claim| {
        let status = json!({ "attachError": { "message": forged } });
        let attachment = json!({ "spec": { "nodeName": "b" }, "status": status });
        claim.attachments = vec![from_value(attachment).unwrap()];
        claim.disk = Some(forged.into());
    });
    for text in [&found.explanation, &found.facts[0]] {
        assert!(text.contains("no [2K Next:  delete it"), "{text:?}");
    }
}

#[test]
fn a_holder_is_named_by_its_node() {
    for (holder, name) in [("i-c", "on Node c,"), ("i-x", "on instance i-x,")] {
        let found = diagnose(node("i-a", "True", PowerState::Running), |claim| {
            claim.attachments.clear();
            held_by(holder)(claim);
        });
        assert!(
            found.cause == Cause::CloudDisagrees && found.explanation.contains(name),
            "{found:?}"
        );
    }
}

#[test]
fn the_lease_shows_a_hang_or_a_power_off_while_the_node_is_still_ready() {
    let cause = |seconds, power| {
        let lease_age = Some(jiff::SignedDuration::from_secs(seconds));
        diagnose(NodeFacts { lease_age, ..node("i-a", "True", power) }, |_| ()).cause
    };
    assert_eq!(cause(9, PowerState::Running), Cause::InUse);
    assert_eq!(cause(24, PowerState::Running), Cause::NodeMayWrite);
    assert_eq!(cause(24, PowerState::Stopped), Cause::NodeOff);
}

#[test]
fn the_limit_is_the_cause_only_for_the_present_outage() {
    let cause = |renewed: &str| {
        let off = with_event(node("i-a", "Unknown", PowerState::Stopped), "FailoverLimitReached");
        diagnose(NodeFacts { renewed: renewed.parse().ok(), ..off }, |_| ()).cause
    };
    assert_eq!(cause("2026-01-01T00:00:45Z"), Cause::LimitReached);
    assert_eq!(cause("2026-01-01T00:09:00Z"), Cause::NodeOff);
}

#[test]
fn the_taint_is_not_advised_when_the_instance_may_be_another_machine() {
    let off = || node("i-a", "Unknown", PowerState::Stopped);
    let gone = || {
        let mut gone = off();
        gone.in_cloud.as_mut().unwrap().as_mut().unwrap().power = Presence::Gone;
        gone
    };
    let stored = |mut node: NodeFacts, more: &str| {
        let text = format!(r#"{{"version":1,"cloud":"aws","instance":"i-a"{more}}}"#);
        node.node.as_mut().unwrap().metadata.annotations.insert(IDENTITY.into(), text);
        node
    };
    let advised = |node, change: &dyn Fn(&mut ClaimFacts)| diagnose(node, change).command.is_some();
    assert!(!advised(stored(off(), r#","mismatch":{"reason":"renewed_while_off"}"#), &|_| ()));
    assert!(!advised(with_event(off(), "InstanceMismatch"), &|_| ()));
    assert!(!advised(off(), &held_by("i-x")));
    assert!(!advised(gone(), &|_| ()));
    assert!(advised(
        with_event(with_event(off(), "InstanceMismatch"), "InstanceConfirmed"),
        &|_| ()
    ));
    assert!(advised(stored(gone(), ""), &|_| ()));
    assert!(advised(gone(), &held_by("i-a")));
}

#[test]
fn the_stop_is_advised_only_for_a_silent_node_whose_running_machine_holds_the_disk() {
    let command =
        |ready, power, holder| diagnose(node("i-a", ready, power), held_by(holder)).command;
    let stop = command("Unknown", PowerState::Running, "i-a");
    assert_eq!(stop.as_deref(), Some("diskmoor stop i-a"));
    assert_eq!(command("False", PowerState::Running, "i-a"), None);
    assert_eq!(command("Unknown", PowerState::Starting, "i-a"), None);
    assert_eq!(command("Unknown", PowerState::Running, "i-c"), None);
    let mut skewed = node("i-a", "True", PowerState::Running);
    skewed.lease_age = Some(jiff::SignedDuration::from_secs(60));
    assert_eq!(diagnose(skewed, held_by("i-a")).command, None);
    let mut spared = node("i-a", "Unknown", PowerState::Running);
    let annotations = &mut spared.node.as_mut().unwrap().metadata.annotations;
    annotations.insert("diskmoor.io/skip-fencing".into(), "true".into());
    assert_eq!(diagnose(spared, held_by("i-a")).command, None);
    let doubted = with_event(node("i-a", "Unknown", PowerState::Running), "InstanceMismatch");
    assert_eq!(diagnose(doubted, held_by("i-a")).command, None);
}
