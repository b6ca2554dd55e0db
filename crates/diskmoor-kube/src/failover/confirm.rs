//! Confirms with the cloud that each Node's instance exists and runs, before any outage.
//!
//! Every replica does this, so that a standby knows as much as the leader. Questions that start
//! together become list calls in the provider, and each answer is taken in as it arrives.

use std::{collections::HashSet, convert::Infallible, time::Duration};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};

use super::{
    cache::{Cache, Entry, Watch},
    controller::Controller,
    evidence::Trust,
};
use crate::{
    lookup::{self, Effort, NoAnswer},
    machine_ids::MachineIds,
};

const TICK: Duration = Duration::from_millis(200);
/// Every Node is asked about this often, in one round.
const ROUND: Duration = Duration::from_secs(120);
/// Between rounds one Node is asked about this often, so that a login that stops working, or
/// starts to, is noticed in seconds. If that Node's outcome changes, a round begins at once.
const SAMPLE: Duration = Duration::from_secs(15);

pub(super) async fn run(controller: &Controller) -> Infallible {
    let provider = &*controller.provider;
    let mut timer = Timer::new(Instant::now());
    let (mut questions, mut asking) = (FuturesUnordered::new(), HashSet::new());
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            Some((name, calls_for_a_round)) = questions.next() => {
                asking.remove(&name);
                if calls_for_a_round {
                    timer.next_round = Instant::now();
                }
            }
            _ = ticks.tick() => {
                let due = timer.due(&controller.cache(), &asking, Instant::now());
                let scope = lookup::scope(provider).shared();
                for question in due {
                    asking.insert(question.node.clone());
                    questions.push(question.ask(controller, scope.clone()));
                }
            }
        }
    }
}

struct Question {
    node: String,
    ids: MachineIds,
    is_sample: bool,
}

impl Question {
    /// Gives the Node's name, and whether the outcome calls for a round.
    async fn ask(
        self,
        controller: &Controller,
        scope: impl Future<Output = Option<diskmoor_core::Scope>>,
    ) -> (String, bool) {
        let (asked_at, known) = (Instant::now(), controller.cache().identity(&self.node));
        let asking = timeout(
            ROUND,
            lookup::ask(&*controller.provider, &self.ids, known.as_ref(), Effort::Bulk),
        );
        let mut outcome = asking.await.unwrap_or_else(|_| Err(NoAnswer::timed_out()));
        if let Ok(answer) = &mut outcome {
            answer.scope =
                lookup::scope_for(&*controller.provider, &answer.instance, known.as_ref(), scope)
                    .await;
        }
        let mut cache = controller.cache();
        let before = cache.nodes.get(&self.node).map(is_visible);
        cache.saw_answer(&self.node, &self.ids, outcome, asked_at, Instant::now());
        let has_changed = before != cache.nodes.get(&self.node).map(is_visible);
        (self.node, self.is_sample && has_changed)
    }
}

/// Whether the cloud last answered about the Node, from an account that has its instance.
fn is_visible(Entry { evidence, view, .. }: &Entry) -> bool {
    matches!(evidence.latest(), Some(Ok(_))) && evidence.trust(&view.ids) != Trust::NeverSeen
}

struct Timer {
    next_round: Instant,
    next_sample: Instant,
}

impl Timer {
    fn new(now: Instant) -> Self {
        Self { next_round: now + ROUND, next_sample: now + SAMPLE }
    }

    /// The questions to ask now. `asking` has the Nodes whose last question is still open.
    fn due(&mut self, cache: &Cache, asking: &HashSet<String>, now: Instant) -> Vec<Question> {
        if !cache.is_up(Watch::Nodes) {
            return Vec::new();
        }
        let (is_round, is_sampling) = (now >= self.next_round, now >= self.next_sample);
        if is_round {
            self.next_round = now + ROUND;
        }
        if is_round || is_sampling {
            self.next_sample = now + SAMPLE;
        }
        let idle = cache.nodes.iter().filter(|(name, entry)| {
            entry.view.is_managed() && !entry.deleted && !asking.contains(*name)
        });
        let has_instance = |(_, it): &(_, &Entry)| {
            !matches!(it.evidence.latest(), Some(Err(NoAnswer::NoInstance(_))))
        };
        let sample = (is_sampling && !is_round)
            .then(|| idle.clone().filter(has_instance).min_by_key(|(_, it)| it.evidence.asked_at()))
            .flatten()
            .map(|(name, _)| name);
        let questions = idle.filter_map(|(name, entry)| {
            let is_sample = sample == Some(name);
            let is_due = is_round
                || is_sample
                || entry.evidence.needs_answer()
                || (is_sampling && is_due_for_retry(entry, now));
            is_due.then(|| Question { node: name.clone(), ids: entry.view.ids.clone(), is_sample })
        });
        questions.collect()
    }
}

/// A failure that may pass is tried again with the next sample, and then ever less often.
fn is_due_for_retry(Entry { evidence, .. }: &Entry, now: Instant) -> bool {
    let pause = SAMPLE * (evidence.failures().min(8).saturating_sub(1));
    matches!(evidence.latest(), Some(Err(NoAnswer::Failed(error))) if error.is_retryable())
        && evidence.asked_at().is_some_and(|asked| now - asked >= pause)
}
