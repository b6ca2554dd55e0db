//! Which Nodes get a pass, and when. A Node never has two at once.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use metrics::gauge;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::{
    Shared,
    decide::Pulse,
    pass::{self, Memo},
};

const TICK: Duration = Duration::from_millis(200);
const PASSES_AT_ONCE: usize = 32;

/// A Node that needs attention. `memo` is away while its pass runs.
struct Case {
    due: Instant,
    memo: Option<Memo>,
}

pub(super) async fn run(shared: &Shared) -> Infallible {
    let mut cases = HashMap::new();
    let mut passes = FuturesUnordered::new();
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some((name, case)) = passes.next() => {
                cases.insert(name, case);
            }
            _ = ticks.tick() => {
                for (name, mut memo) in take_due(shared, &mut cases, PASSES_AT_ONCE - passes.len()) {
                    passes.push(async move {
                        let pause = pass::run(shared, &name, &mut memo).await;
                        (name, Case { due: Instant::now() + pause, memo: Some(memo) })
                    });
                }
            }
        }
    }
}

/// Brings `cases` and the gauges up to date, and takes up to `room` of the longest due.
fn take_due(
    shared: &Shared,
    cases: &mut HashMap<String, Case>,
    room: usize,
) -> Vec<(String, Memo)> {
    let (mut roster, now, leads) = (shared.roster(), Instant::now(), shared.election.leads());
    roster.last_outage = shared.election.last_outage();
    let [mut selected, mut stalled, mut out] = [0_u32; 3];
    let mut due = Vec::new();
    for (name, entry) in &roster.nodes {
        let counts = entry.view.selected && entry.deleted.is_none();
        selected += u32::from(counts);
        out += u32::from(counts && entry.view.out);
        if roster.needs_attention(name, entry, now) {
            stalled += u32::from(counts && roster.pulse(name, now) == Pulse::Stalled);
            let case = cases
                .entry(name.clone())
                .or_insert_with(|| Case { due: now, memo: Some(Memo::default()) });
            if case.memo.is_some() && (case.due <= now || entry.changed) {
                due.push((case.due, name.clone()));
            }
        }
    }
    cases.retain(|name, case| {
        case.memo.is_none()
            || roster.nodes.get(name).is_some_and(|entry| roster.needs_attention(name, entry, now))
    });
    for (state, count) in [("selected", selected), ("stalled", stalled), ("out", out)] {
        gauge!("diskmoor_failover_nodes", "state" => state).set(count);
    }
    gauge!("diskmoor_failover_leader").set(u8::from(leads));
    gauge!("diskmoor_failover_watching").set(u8::from(roster.is_current()));

    if !roster.is_current() {
        return Vec::new();
    }
    if !leads {
        // A standby remembers a deleted Node for as long as a leader would have work to do on it.
        for (_, name) in &due {
            let deleted = roster.nodes.get(name).is_some_and(|entry| entry.deleted.is_some());
            if deleted && roster.attachments_on(name).held == 0 {
                roster.forget(name);
            }
        }
        return Vec::new();
    }
    due.sort_unstable();
    let start = |(_, name): (Instant, String)| {
        roster.nodes.get_mut(&name)?.changed = false;
        let memo = cases.get_mut(&name)?.memo.take()?;
        Some((name, memo))
    };
    due.into_iter().take(room).filter_map(start).collect()
}
