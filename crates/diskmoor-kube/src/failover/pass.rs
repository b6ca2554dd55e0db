//! One pass over one Node: read the facts, decide, and take at most one step.

use std::{collections::HashSet, time::Duration};

use diskmoor_core::{DiskId, Error, ErrorKind, Presence, Result};
use tokio::time::{Instant, timeout};

use super::{
    act::Target,
    cache::Group,
    controller::Controller,
    decide::{Facts, Hold, LeaseState, Power, Step, Workload},
    events::{Notice, REPEAT_AFTER},
    fence,
    pods::{self, Evictions},
    view::NodeView,
};
use crate::{
    identity::Mismatch,
    lookup::{self, Answer, Effort, NoAnswer, SIDE_QUESTION_LIMIT},
    marks::TaintState,
    wire::{self, Lease, Node, Pod},
};

pub(super) const CLOUD_LIMIT: Duration = Duration::from_secs(30);
/// Less than a tick of the schedule, so that the next tick is not missed.
const SOON: Duration = Duration::from_millis(100);
/// For this long after the taint shows, the pods are read again [`SOON`].
const EVICTION_TIME: Duration = Duration::from_secs(20);
const USUAL: Duration = Duration::from_secs(2);
const SLOWEST: Duration = Duration::from_secs(30);

/// What one pass leaves for the next. If it is lost, a wait starts again or an Event is repeated.
#[derive(Debug, Default)]
pub(super) struct History {
    told: Vec<(Notice, Instant)>,
    /// The UIDs of the pods that have had their own Event.
    told_pods: HashSet<String>,
    /// Only the limit keeps the Node in service.
    pub(super) over_limit: bool,
    evictions: Evictions,
    out_since: Option<Instant>,
    pub(super) back_since: Option<Instant>,
    pub(super) fence: fence::History,
}

/// When a question about power also asks who holds the Node's volumes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CheckHolders {
    Never,
    IfOff,
    Always,
}

/// A step, and the facts behind it that its Event and its write need.
struct Decision {
    step: Step,
    lease: LeaseState,
    place: Option<Group>,
}

/// Gives the time until the next pass.
pub(super) async fn run(controller: &Controller, name: &str, history: &mut History) -> Duration {
    let mut pass = Pass { controller, name, history };
    match pass.run().await {
        Ok(pause) => pause,
        Err(error) if error.kind() == ErrorKind::Conflict => {
            tracing::debug!(node = name, %error, "the Node or a pod changed during the step");
            SOON
        }
        Err(error) => {
            tracing::warn!(node = name, %error, "a step failed, and will be tried again");
            metrics::counter!("diskmoor_failover_errors_total", "in" => "step").increment(1);
            pass.slow_pace()
        }
    }
}

pub(super) struct Pass<'a> {
    pub(super) controller: &'a Controller,
    pub(super) name: &'a str,
    pub(super) history: &'a mut History,
}

impl Pass<'_> {
    async fn run(&mut self) -> Result<Duration> {
        let Self { controller, name, .. } = *self;
        let mut permit = controller.readers.acquire().await.ok();
        let node: Option<Node> = controller.cluster.get(wire::NODES, name).await?;
        let Some(view) = self.view(node.as_ref()) else { return Ok(USUAL) };

        let is_out = node.is_some() && matches!(view.taint, TaintState::Ours(_));
        let needs_pods = match &node {
            Some(_) => view.taint.record().is_some(),
            None => view.is_managed() && controller.cache().attachments_on(name).held > 0,
        };
        let pods = if needs_pods { controller.cluster.pods_on(name).await? } else { Vec::new() };
        let deletable = match node.as_ref().filter(|_| is_out) {
            Some(node) => self.history.evictions.deletable(node, &pods, Instant::now()),
            None => {
                self.history.evictions = Evictions::default();
                Vec::new()
            }
        };
        let workload = Workload { deletable: deletable.len(), ..pods::workload(&pods) };
        let out_since = self.history.out_since.unwrap_or_else(Instant::now);
        self.history.out_since = is_out.then_some(out_since);
        if is_out && controller.options.enforce {
            self.tell_pods(&pods);
        }

        let mut decision = self.decide(&view, node.is_none(), workload, Power::NotAsked);
        let mut outcome = None;
        if decision.step == Step::AskCloud {
            // A watch can lag without breaking, so the Lease is read directly before it counts.
            if decision.lease == LeaseState::Stalled
                && let Some(lease) =
                    controller.cluster.get::<Lease>(wire::NODE_LEASES, name).await?
                && !controller.cache().agrees_with(&lease)
            {
                return Ok(USUAL);
            }
            drop(permit.take());
            let check = if is_out { CheckHolders::Never } else { CheckHolders::IfOff };
            let power = Power::of(outcome.insert(self.ask_cloud(&view, check).await?));
            decision = self.decide(&view, node.is_none(), workload, power);
        }
        if decision.step != Step::Hold(Hold::CloudFailed) {
            self.history.over_limit = decision.step == Step::Hold(Hold::LimitReached);
        }
        let back_since = self.history.back_since.unwrap_or_else(Instant::now);
        self.history.back_since = (decision.lease == LeaseState::Moving).then_some(back_since);

        let identity = controller.cache().identity(name);
        let target = Target {
            controller,
            name,
            node: node.as_ref(),
            view: &view,
            identity,
            evidence: self.evidence(decision.lease, outcome.as_ref()),
            instance: outcome.and_then(Result::ok).map(|answer| answer.name),
            place: decision.place,
        };
        let is_waiting = decision.step == Step::Wait;
        match decision.step {
            Step::Act(action) if controller.options.enforce => {
                target.act(action, &deletable).await?;
                return Ok(Duration::ZERO);
            }
            Step::Act(action) => self.tell(&target, Notice::Would(action)),
            // The `record` loop warns of these, for every Node that still exists.
            Step::Hold(hold) if hold.is_about_identity() && node.is_some() => {}
            Step::Hold(hold) => self.tell(&target, Notice::Held(hold)),
            Step::Forget => controller.cache().forget(name),
            Step::Wait | Step::AskCloud => {}
        }
        let keeps_volumes = |pod: &&Pod| pods::stays(pod) && pod.claims().next().is_some();
        for pod in pods.iter().filter(keeps_volumes).filter(|_| is_out) {
            self.tell(&target, Notice::Tolerates(pod.metadata.full_name()));
        }

        drop(permit);
        let fence_is_due_in = match &node {
            Some(node) => self.fence(node, &view).await?,
            None => None,
        };

        let is_evicting = is_out && workload.leaving > 0 && out_since.elapsed() < EVICTION_TIME;
        let pause = if is_waiting && is_evicting && controller.options.delete_pods {
            SOON
        } else if node.is_some() && view.is_bare_stand_in() && !view.terminating {
            USUAL
        } else {
            self.slow_pace()
        };
        Ok(fence_is_due_in.map_or(pause, |due| due.min(pause)))
    }

    /// The Node as just read, or as last seen if it is deleted. It is `None` while the watch is
    /// behind the read, since the evidence in the cache may then be about another machine.
    fn view(&self, node: Option<&Node>) -> Option<NodeView> {
        let cache = self.controller.cache();
        let cached = cache.nodes.get(self.name)?;
        let Some(node) = node else { return cached.deleted.then(|| cached.view.clone()) };
        let (view, cached) = (self.controller.view_of(node), &cached.view);
        (view.uid == cached.uid && view.ids == cached.ids && view.stored == cached.stored)
            .then_some(view)
    }

    /// Decides, and reserves a place under the same lock, so that two Nodes never get one place.
    fn decide(&self, view: &NodeView, deleted: bool, pods: Workload, power: Power) -> Decision {
        let Self { controller, name, .. } = *self;
        let (mut cache, now) = (controller.cache(), Instant::now());
        let lease = cache.lease_state(name, now);
        let Some(entry) = cache.nodes.get(name).filter(|it| it.view.ids == view.ids) else {
            return Decision { step: Step::Wait, lease, place: None };
        };
        let Workload { attachments, held, .. } = cache.attachments_on(name);
        let place = cache.place_for(name, controller.options.max_nodes_out);
        let since = |moment: Option<Instant>| moment.map_or(Duration::ZERO, |then| now - then);
        let facts = Facts {
            node: view,
            deleted,
            lease,
            power,
            trust: entry.evidence.trust(&view.ids),
            outlives_instance: entry.evidence.outlives_instance(),
            workload: Workload { attachments, held, ..pods },
            has_room: place.is_some(),
            back_for: since(self.history.back_since),
            stand_ins: entry.stand_ins.count,
            since_stand_in: since(entry.stand_ins.changed),
        };
        let step = (controller.decide)(&facts, &controller.options);
        match step {
            Step::Act(action) if action.takes_out() => {
                cache.reserve(name, place.filter(|_| controller.options.enforce));
            }
            Step::AskCloud => {}
            // Our taint is on the Node, and the watch has yet to show it.
            _ if !deleted && view.out => {}
            _ => cache.reserve(name, None),
        }
        Decision { step, lease, place }
    }

    /// Asks about the Node's machine, and adds the answer to the evidence. It is a conflict if the
    /// evidence has moved on meanwhile, since a step must rest on one answer.
    pub(super) async fn ask_cloud(
        &self,
        view: &NodeView,
        check: CheckHolders,
    ) -> Result<Result<Answer, NoAnswer>> {
        let (provider, asked_at) = (&*self.controller.provider, Instant::now());
        let known = self.controller.cache().identity(self.name);
        let asking =
            timeout(CLOUD_LIMIT, lookup::ask(provider, &view.ids, known.as_ref(), Effort::Full));
        let mut outcome = asking.await.unwrap_or_else(|_| Err(NoAnswer::timed_out()));
        if let Ok(answer) = &mut outcome {
            // An instance that is seen for the first time must be stored with its account.
            let is_new = known.as_ref().is_none_or(|known| !known.is_of(&answer.instance));
            if answer.power.is_gone() || is_new {
                answer.scope = lookup::scope_for(
                    provider,
                    &answer.instance,
                    known.as_ref(),
                    lookup::scope(provider),
                )
                .await;
            }
            let is_off = answer.power.is_stopped_or_gone();
            let checks = check == CheckHolders::Always || (check == CheckHolders::IfOff && is_off);
            if checks && answer.mismatch.is_none() {
                answer.mismatch = self.other_holder(view, answer).await;
            }
        }
        let label = outcome.as_ref().map_or_else(|_| "error".to_owned(), |it| it.power.to_string());
        metrics::counter!("diskmoor_failover_cloud_checks_total", "answer" => label).increment(1);
        let mut cache = self.controller.cache();
        if !cache.saw_answer(self.name, &view.ids, outcome.clone(), asked_at, Instant::now()) {
            return Err(Error::new(ErrorKind::Conflict, "the cloud's answer is out of date"));
        }
        Ok(outcome)
    }

    /// Catches a machine that took the Node over since the last round and left no sign on it: the
    /// cloud shows one of the Node's volumes on an instance that no Node names. A volume that the
    /// cloud cannot read, such as another driver's, is no evidence either way.
    async fn other_holder(&self, view: &NodeView, answer: &Answer) -> Option<Mismatch> {
        let disks: Vec<_> = view.volume_handles.iter().map(DiskId::new).collect();
        let reading = self.controller.provider.inspect_disks(&disks);
        let found = timeout(SIDE_QUESTION_LIMIT, reading).await.ok()?;
        let cache = self.controller.cache();
        let exclusive = found.into_values().filter_map(|disk| match disk {
            Ok(Presence::Present(disk)) if !disk.shareable && disk.holders.len() == 1 => {
                disk.holders.into_keys().next()
            }
            _ => None,
        });
        let is_named = |holder: &_| {
            let mut known = cache.nodes.values().filter_map(|entry| entry.evidence.identity());
            *holder == answer.instance || known.any(|identity| identity.is_of(holder))
        };
        let other = exclusive.into_iter().find(|holder| !is_named(holder))?;
        Some(Mismatch::DiskHolder { other: other.to_string() })
    }

    pub(super) fn evidence(
        &self,
        lease: LeaseState,
        outcome: Option<&Result<Answer, NoAnswer>>,
    ) -> String {
        let lease = match lease {
            LeaseState::Stalled => {
                let silence = self.controller.cache().silence(self.name, Instant::now());
                format!("has not changed for {} s", silence.as_secs())
            }
            LeaseState::Moving => "is being renewed".to_owned(),
            LeaseState::Unknown => "has not been watched for long".to_owned(),
        };
        match outcome {
            Some(outcome) => {
                let cloud = lookup::describe(self.controller.provider.name(), outcome);
                format!("The Node's Lease {lease}, and {cloud}.")
            }
            None => format!("The Node's Lease {lease}."),
        }
    }

    fn tell(&mut self, target: &Target<'_>, notice: Notice) {
        self.tell_once(target.node.map(|node| &*node.metadata.uid), notice, &target.evidence);
    }

    /// Writes an Event, unless the same one was written lately.
    pub(super) fn tell_once(&mut self, uid: Option<&str>, notice: Notice, evidence: &str) {
        let told = &mut self.history.told;
        told.retain(|(_, at)| at.elapsed() < REPEAT_AFTER);
        if told.iter().all(|(earlier, _)| *earlier != notice) {
            self.controller.tell(self.name, uid, &notice, evidence);
            told.push((notice, Instant::now()));
        }
    }

    /// Gives each pod that has a claim one Event, whether we or Kubernetes go on to delete it.
    fn tell_pods(&mut self, pods: &[Pod]) {
        for pod in pods.iter().filter(|pod| pod.claims().next().is_some()) {
            if self.history.told_pods.insert(pod.metadata.uid.clone()) {
                self.controller.tell_pod(self.name, pod);
            }
        }
    }

    /// The longer a Node has been silent, or back and still tainted, the longer the pause.
    fn slow_pace(&self) -> Duration {
        let unchanged = match self.history.back_since {
            Some(since) => since.elapsed(),
            None => self.controller.cache().silence(self.name, Instant::now()),
        };
        (unchanged / 10).clamp(USUAL, SLOWEST)
    }
}
