//! The fencing part of a pass: read the facts, decide, and take at most one step.

use std::{slice::from_ref, time::Duration};

use diskmoor_core::{DiskId, ErrorKind, InstanceId, Result};
use futures::future::join_all;
use tokio::time::{Instant, timeout};

use super::{
    Notice,
    act::Fence,
    marks::Stored,
    rules::{Action, Facts, Step, decide},
};
use crate::{
    failover::{
        decide::{LeaseState, Power},
        events,
        pass::{CLOUD_LIMIT, CheckHolders, Pass},
        view::NodeView,
    },
    lookup::{Answer, NoAnswer},
    wire::Node,
};

/// The pause after a stop or a start has failed.
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// What one pass leaves for the next.
#[derive(Debug, Default)]
pub(crate) struct History {
    not_before: Option<Instant>,
    /// The last step failed, so its repeat is not announced.
    has_failed: bool,
}

/// The cloud's answers in this pass.
#[derive(Default)]
struct Answers {
    outcome: Option<Result<Answer, NoAnswer>>,
    holds_a_volume: Option<bool>,
}

impl Answers {
    fn answer(&self) -> Option<&Answer> {
        self.outcome.as_ref()?.as_ref().ok()
    }
}

impl Pass<'_> {
    /// Gives the time until the next pass, if fencing needs one by then.
    pub(in crate::failover) async fn fence(
        &mut self,
        node: &Node,
        view: &NodeView,
    ) -> Result<Option<Duration>> {
        let Self { controller, name, .. } = *self;
        if controller.options.fence_after.is_none() && !view.fence.is_fenced() {
            return Ok(None);
        }
        let mut answers = Answers::default();
        let (mut step, mut lease) = self.decide_on_fence(view, &answers);
        if step == Step::AskCloud {
            answers = self.ask_about_volumes(view, lease).await?;
            (step, lease) = self.decide_on_fence(view, &answers);
        }
        self.history.fence.has_failed &= lease != LeaseState::Moving;
        let evidence = self.evidence(lease, answers.outcome.as_ref());
        let notice = match step {
            Step::Wait | Step::AskCloud => return Ok(None),
            Step::WaitFor(time) => return Ok(Some(time)),
            Step::Hold(hold) => Notice::Held(hold),
            Step::Act(action) if !controller.options.enforce => Notice::Would(action),
            Step::Act(action) => {
                let is_repeat = self.history.fence.has_failed;
                let fence = Fence { controller, name, node, view, is_repeat, evidence: &evidence };
                let failure = fence.act(action, answers.answer()).await?;
                self.history.fence.has_failed = failure.is_some();
                let Some(failure) = failure else {
                    return Ok(Some(Duration::ZERO));
                };
                self.history.fence.not_before = Some(Instant::now() + RETRY_AFTER);
                failure
            }
        };
        self.tell_once(Some(&view.uid), events::Notice::Fence(notice), &evidence);
        Ok(None)
    }

    /// Decides, and reserves a place under the same lock, so that two Nodes never get one place.
    fn decide_on_fence(&self, view: &NodeView, answers: &Answers) -> (Step, LeaseState) {
        let (name, options) = (self.name, &self.controller.options);
        let (mut cache, now) = (self.controller.cache(), Instant::now());
        let lease = cache.lease_state(name, now);
        let is_resting = self.history.fence.not_before.is_some_and(|time| now < time);
        let entry = cache.nodes.get(name).filter(|it| it.view.ids == view.ids && !is_resting);
        let record = view.fence.record.get();
        let step = entry.map_or(Step::Wait, |entry| {
            let facts = Facts {
                node: view,
                lease,
                hung_for: cache.hung_for(name, now),
                majority_for: cache.majority_for(now),
                is_outlived: cache.is_outlived(name),
                has_room_out: cache.place_for(name, options.max_nodes_out).is_some(),
                has_room_to_fence: cache.has_room_to_fence(name, options.max_nodes_fenced),
                attachments: cache.attachments_on(name).attachments,
                back_for: self.history.back_since.map_or(Duration::ZERO, |since| now - since),
                restarted_lately: view.fence.restart == Stored::Unreadable
                    || record.is_some_and(|it| cache.restarted_lately(name, &it.volumes, now)),
                trust: entry.evidence.trust(&view.ids),
                shares_instance: lease == LeaseState::Stalled && cache.shares_instance(name),
                outlives_instance: entry.evidence.outlives_instance(),
                power: answers.outcome.as_ref().map_or(Power::NotAsked, Power::of),
                is_recorded_instance: (record.zip(answers.answer()))
                    .is_some_and(|(record, answer)| record.instance == answer.instance.as_str()),
                holds_a_volume: answers.holds_a_volume,
            };
            decide(&facts, options)
        });
        // With a record on the Node, a reservation stays until the watch shows that record.
        if !view.fence.is_fenced() {
            cache.reserve_fence(name, step == Step::Act(Action::PowerOff) && options.enforce);
        }
        (step, lease)
    }

    /// Reads the machine's power and, for a silent Node, whether it holds a volume: one of the
    /// Node's, or once those have left the Node, one of those that it had.
    async fn ask_about_volumes(&self, view: &NodeView, lease: LeaseState) -> Result<Answers> {
        let handles = match view.fence.record.get() {
            _ if lease != LeaseState::Stalled => &[][..],
            Some(record) if view.volume_handles.is_empty() => &record.volumes,
            _ => &view.volume_handles,
        };
        let check = if handles.is_empty() { CheckHolders::Never } else { CheckHolders::Always };
        let outcome = self.ask_cloud(view, check).await?;
        let holds_a_volume = match &outcome {
            Ok(answer) => self.holds_any(&answer.instance, handles).await,
            Err(_) => None,
        };
        Ok(Answers { outcome: Some(outcome), holds_a_volume })
    }

    /// Each volume gets a question of its own, since another driver's handle fails the question.
    async fn holds_any(&self, instance: &InstanceId, handles: &[String]) -> Option<bool> {
        let holds = async |handle| {
            let disk = DiskId::new(handle);
            let asking = self.controller.provider.disks_are_attached(instance, from_ref(&disk));
            match timeout(CLOUD_LIMIT, asking).await.ok()? {
                Ok(held) => held.get(&disk).copied(),
                Err(error)
                    if error.kind() == ErrorKind::InvalidInput && !error.is_setup_fault() =>
                {
                    Some(false)
                }
                Err(error) => {
                    tracing::warn!(node = self.name, %error, "cannot read the instance's volumes");
                    None
                }
            }
        };
        let answers = join_all(handles.iter().map(holds)).await;
        let holds_one = answers.contains(&Some(true));
        (holds_one || !answers.contains(&None)).then_some(holds_one)
    }
}
