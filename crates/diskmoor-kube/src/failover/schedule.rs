//! Which Nodes get a pass, and when. A Node never has two at once.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use metrics::gauge;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::{
    controller::Controller,
    decide::LeaseState,
    pass::{self, History},
    telemetry::Outages,
};

const TICK: Duration = Duration::from_millis(200);

/// A Node that needs attention.
struct Scheduled {
    due: Instant,
    /// `None` while its pass runs.
    history: Option<History>,
    /// What the last pass found, kept here so that the gauge holds while the next one runs.
    over_limit: bool,
}

pub(super) async fn run(controller: &Controller) -> Infallible {
    let mut scheduled = HashMap::new();
    let mut outages = Outages::default();
    let mut passes = FuturesUnordered::new();
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            _ = ticks.tick() => {
                let leads = controller.election.leads();
                outages.report(&controller.cache(), leads, Instant::now());
                for (name, mut history) in take_due(controller, &mut scheduled) {
                    passes.push(async move {
                        let pause = pass::run(controller, &name, &mut history).await;
                        let (due, over_limit) = (Instant::now() + pause, history.over_limit);
                        (name, Scheduled { due, history: Some(history), over_limit })
                    });
                }
            }
            Some((name, next)) = passes.next() => {
                scheduled.insert(name, next);
            }
        }
    }
}

/// Brings `scheduled` and the gauges up to date, and takes the Nodes that are due, oldest first.
fn take_due(
    controller: &Controller,
    scheduled: &mut HashMap<String, Scheduled>,
) -> Vec<(String, History)> {
    let (mut cache, now, leads) = (controller.cache(), Instant::now(), controller.election.leads());
    cache.last_outage = controller.election.last_outage();
    if controller.options.fence_after.is_some() {
        cache.count_majority(now);
    }
    let [mut selected, mut stalled, mut out, mut over_limit, mut fenced] = [0_u32; 5];
    let mut due = Vec::new();
    for (name, entry) in &cache.nodes {
        let counts = entry.view.selected && !entry.deleted;
        selected += u32::from(counts);
        out += u32::from(counts && entry.view.out);
        fenced += u32::from(entry.is_fenced());
        if cache.needs_attention(name, entry, now) {
            stalled += u32::from(counts && cache.lease_state(name, now) == LeaseState::Stalled);
            let next = scheduled.entry(name.clone()).or_insert_with(|| Scheduled {
                due: now,
                history: Some(History::default()),
                over_limit: false,
            });
            over_limit += u32::from(leads && next.over_limit);
            if next.history.is_some() && (next.due <= now || entry.changed) {
                due.push((next.due, name.clone()));
            }
        }
    }
    scheduled.retain(|name, next| {
        next.history.is_none()
            || cache.nodes.get(name).is_some_and(|entry| cache.needs_attention(name, entry, now))
    });
    let counts = [
        ("selected", selected),
        ("stalled", stalled),
        ("out", out),
        ("over_limit", over_limit),
        ("fenced", fenced),
    ];
    for (state, count) in counts {
        gauge!("diskmoor_failover_nodes", "state" => state).set(count);
    }
    gauge!("diskmoor_failover_leader").set(u8::from(leads));
    gauge!("diskmoor_failover_watching").set(u8::from(cache.is_current()));

    if !cache.is_current() {
        return Vec::new();
    }
    if !leads {
        // A standby remembers a deleted Node for as long as a leader would have work to do on it.
        for (_, name) in &due {
            let deleted = cache.nodes.get(name).is_some_and(|entry| entry.deleted);
            if deleted && cache.attachments_on(name).held == 0 {
                cache.forget(name);
            }
        }
        return Vec::new();
    }
    due.sort_unstable();
    let start = |(_, name): (Instant, String)| {
        cache.nodes.get_mut(&name)?.changed = false;
        let history = scheduled.get_mut(&name)?.history.take()?;
        Some((name, history))
    };
    due.into_iter().filter_map(start).collect()
}
