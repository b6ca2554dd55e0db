//! One look at one Node: read the facts, decide, and take at most one step.

use std::time::Duration;

use diskmoor_core::{ErrorKind, InstanceId, Result};
use tokio::time::{Instant, timeout};

use super::{
    Shared,
    act::Subject,
    decide::{Action, Facts, Hold, NodeView, Power, Pulse, Step, decide},
    pods::{self, Terminating},
    report::Notice,
};
use crate::{
    marks::{self, Mark},
    wire::{self, Lease, Node, Pod},
};

const CLOUD_LIMIT: Duration = Duration::from_secs(30);
/// Less than a tick of the schedule, so as not to miss the next one.
const SOON: Duration = Duration::from_millis(100);
/// For this long after the taint shows, pods are looked at [`SOON`].
const EVICTION_TIME: Duration = Duration::from_secs(20);
const USUAL: Duration = Duration::from_secs(2);
const SLOWEST: Duration = Duration::from_secs(30);

/// What one pass leaves for the next. Losing it costs a moment, or repeats an Event.
#[derive(Debug, Default)]
pub(super) struct Memo {
    told: Vec<Notice>,
    terminating: Terminating,
    out_since: Option<Instant>,
    back_since: Option<Instant>,
    /// Since when the Lease has counted as moving while the old machine was off.
    replaced_since: Option<Instant>,
}

/// Gives the time until the next pass.
pub(super) async fn run(shared: &Shared, name: &str, memo: &mut Memo) -> Duration {
    match look(shared, name, memo).await {
        Ok(pause) => pause,
        Err(error) if error.kind() == ErrorKind::Conflict => {
            tracing::debug!(node = name, %error, "something changed under us");
            SOON
        }
        Err(error) => {
            tracing::warn!(node = name, %error, "a step failed, and will be tried again");
            metrics::counter!("diskmoor_failover_errors_total", "in" => "step").increment(1);
            slow_pace(shared, name, memo)
        }
    }
}

/// The longer a Node has been silent, or back and still tainted, the less often it is looked at.
fn slow_pace(shared: &Shared, name: &str, memo: &Memo) -> Duration {
    let unchanged = match memo.back_since {
        Some(since) => since.elapsed(),
        None => shared.roster().silence(name, Instant::now()),
    };
    (unchanged / 10).clamp(USUAL, SLOWEST)
}

async fn look(shared: &Shared, name: &str, memo: &mut Memo) -> Result<Duration> {
    let node: Option<Node> = shared.cluster.get(wire::NODES, name).await?;
    let remembered = shared
        .roster()
        .nodes
        .get(name)
        .and_then(|entry| Some((entry.view.clone(), entry.deleted.clone()?)));
    let (view, labels) = match (&node, remembered) {
        (Some(node), _) => {
            (NodeView::new(node, &shared.options, shared.election.lease()), Default::default())
        }
        (None, Some(remembered)) => remembered,
        // The watch will show the deletion.
        (None, None) => return Ok(USUAL),
    };

    let is_ours = node.is_some() && matches!(view.mark, Mark::Ours(_));
    let pods = if is_ours { shared.cluster.pods_on(name).await? } else { Vec::new() };
    let deletable = match &node {
        Some(node) => memo.terminating.deletable(node, &pods, Instant::now()),
        None => Vec::new(),
    };
    let stays = |pod: &&Pod| marks::tolerates(pod) && !pod.metadata.is_terminating();
    let leaving = pods.iter().filter(|pod| !stays(pod) && !pods::is_finished(pod)).count();
    memo.out_since = is_ours.then(|| memo.out_since.unwrap_or_else(Instant::now));

    let next_step = |power| {
        let mut roster = shared.roster();
        let mut load = roster.attachments_on(name);
        load.terminating = pods.iter().filter(|pod| pod.metadata.is_terminating()).count();
        (load.leaving, load.deletable) = (leaving, deletable.len());
        let pulse = roster.pulse(name, Instant::now());
        let has_room = roster.has_room(name, shared.options.max_nodes_out);
        let facts = Facts { node: &view, deleted: node.is_none(), pulse, power, load, has_room };
        let step = decide(facts, &shared.options);
        // Under the lock that `has_room` was read with, so that two Nodes never get one place.
        match step {
            Step::Act(action) if action.takes_out() => {
                roster.set_admitted(name, shared.options.enforce)
            }
            Step::AskCloud => {}
            _ if node.is_some() && view.out => {}
            _ => roster.set_admitted(name, false),
        }
        (step, pulse)
    };

    let (mut step, mut pulse) = next_step(Power::NotAsked);
    let (mut power, mut answer) = (Power::NotAsked, String::new());
    if step == Step::AskCloud {
        // A watch can lag or hang without breaking, so its silence is checked with a plain read.
        if pulse == Pulse::Stalled
            && let Some(lease) = shared.cluster.get::<Lease>(wire::NODE_LEASES, name).await?
            && !shared.roster().agrees_with(&lease)
        {
            return Ok(USUAL);
        }
        (power, answer) = ask_cloud(shared, &view.provider_id).await;
        (step, pulse) = next_step(power);
    }

    // A Lease counts as moving for a while after its machine stops. Only a renewal made since then
    // shows another machine.
    memo.replaced_since = (step == Step::Act(Action::HandOver))
        .then(|| memo.replaced_since.unwrap_or_else(Instant::now));
    if memo.replaced_since.is_some_and(|since| !shared.roster().renewed_after(name, since + USUAL))
    {
        return Ok(USUAL);
    }

    memo.back_since =
        (pulse == Pulse::Beating).then(|| memo.back_since.unwrap_or_else(Instant::now));

    let lease = match pulse {
        Pulse::Stalled => format!(
            "has not changed for {} s",
            shared.roster().silence(name, Instant::now()).as_secs()
        ),
        Pulse::Beating => "is being renewed".to_owned(),
        Pulse::Unsure => "has not been watched for long".to_owned(),
    };
    let evidence = format!("The Node's Lease {lease}{answer}.");
    let subject = Subject { shared, name, node: node.as_ref(), view: &view, labels, evidence };
    let mut notices = Vec::new();
    match step {
        Step::Act(action) if shared.options.enforce => {
            subject.act(action, &deletable).await?;
            return Ok(Duration::ZERO);
        }
        Step::Act(action) => notices.push(Notice::Would(action)),
        Step::Hold(Hold::NotOff) => notices.push(Notice::NotOff(power)),
        Step::Hold(hold) => notices.push(Notice::Held(hold)),
        Step::Forget => shared.roster().forget(name),
        Step::Wait | Step::AskCloud => {}
    }
    let keeping_volumes = pods.iter().filter(stays).filter(|pod| pod.claims().next().is_some());
    notices.extend(keeping_volumes.map(|pod| Notice::Tolerates(pod.metadata.full_name())));
    for notice in notices {
        if !memo.told.contains(&notice) {
            subject.tell(&notice);
            memo.told.push(notice);
        }
    }

    let just_out = memo.out_since.is_some_and(|since| since.elapsed() < EVICTION_TIME);
    let hurry = step == Step::Wait && shared.options.delete_pods && leaving > 0 && just_out;
    Ok(if hurry { SOON } else { slow_pace(shared, name, memo) })
}

/// The answer, and the same as the end of a sentence.
async fn ask_cloud(shared: &Shared, instance: &str) -> (Power, String) {
    let (cloud, instance) = (shared.provider.name(), InstanceId::new(instance));
    let answer = match timeout(CLOUD_LIMIT, shared.provider.power_state(&instance)).await {
        Ok(answer) => answer.map_err(|error| error.to_string()),
        Err(_) => Err("no answer in time".to_owned()),
    };
    let label = answer.as_ref().map_or_else(|_| "error".to_owned(), ToString::to_string);
    metrics::counter!("diskmoor_failover_cloud_checks_total", "answer" => label).increment(1);
    match answer {
        Ok(power) => (Power::Is(power), format!(", and {cloud} says that {instance} is {power}")),
        Err(error) => {
            (Power::Failed, format!(", and asking {cloud} about {instance} failed: {error}"))
        }
    }
}
