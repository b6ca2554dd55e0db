//! Runs the script on one cloud, and collects what happened.

use std::time::Duration;

use anyhow::{Context, Result};
use diskmoor::Tuning;
use diskmoor_sim::{Simulator, unstable::Timing};
use fastrand::Rng;
use tokio::time::{Instant, timeout};

use super::{
    call::{Ended, now},
    faults,
    fleet::Fleet,
    history::History,
    operator,
    script::Script,
};
use crate::{
    protocol::Order,
    rig::{Quotas, Worker},
};

/// Short, since each stalled request costs this much.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) calls: usize,
    pub(super) at_once: usize,
    pub(super) instances: usize,
}

pub(super) struct Run {
    pub(super) history: History,
    pub(super) calls: Vec<Ended>,
    pub(super) requests: u64,
    pub(super) faulty_requests: u64,
    pub(super) took: Duration,
}

pub(super) async fn run(cloud: diskmoor::Cloud, size: Size, seed: u64) -> Result<Run> {
    let sim = Simulator::builder(cloud.as_str().parse()?).seed(seed).start().await?;
    sim.with(|stage| {
        let time = Duration::from_millis(20)..=Duration::from_millis(300);
        stage.world.timing = Timing { attach: time.clone(), detach: time };
        stage.log.counts_only = true;
    });
    let mut rng = Rng::with_seed(seed);
    let fleet = Fleet::create(&sim, size.instances, &mut rng);
    let connect = || Worker::connect(&sim, Quotas::Off, Some(REQUEST_TIMEOUT));
    let mut clients = [connect().await?, connect().await?];

    let began = Instant::now();
    let mut bystanders = fleet.bystanders.clone();
    let script = Script::new(&fleet, rng.fork());
    let half_time = || operator::at_half_time(&sim, &fleet.instances);
    let calls = tokio::select! {
        biased;
        never = faults::keep_up(&sim) => match never {},
        never = operator::meddle(&sim, &fleet.instances, rng, &mut bystanders) => match never {},
        calls = play(&mut clients, script, size, half_time) => calls?,
    };
    let (requests, faulty_requests) = (sim.counts().total(), sim.with(|it| it.faults.fired()));
    let took = began.elapsed();

    // What abandoned calls still do belongs in the record too.
    sim.clear_faults();
    for client in &mut clients {
        client.order(Order::ShutDown(Tuning::default().timeout)).await?;
    }
    sim.until(|stage| stage.world.unfinished().next().is_none()).await;
    let (instant, time) = same_moment();
    let mut record = sim.with(|stage| std::mem::take(&mut stage.world.record));
    let events = std::mem::take(&mut record.events).into_iter();
    let events = events.map(|(at, event)| (time.saturating_sub(instant - at), event)).collect();
    let mut history = History::new(sim.cloud(), &fleet.bystanders, events);
    history.bystanders.extend(bystanders);
    history.endangered = [record.forced, record.marked_for_deletion, record.boot_detached]
        .into_iter()
        .flatten()
        .chain(fleet.disks.into_iter().map(|it| it.id).filter(|id| record.deleted.contains(id)))
        .collect();
    Ok(Run { history, calls, requests, faulty_requests, took })
}

/// Starts the script's next call whenever one ends.
async fn play(
    clients: &mut [Worker; 2],
    mut script: Script<'_>,
    size: Size,
    half_time: impl Fn(),
) -> Result<Vec<Ended>> {
    let (mut started, mut calls) = (0, Vec::new());
    while calls.len() < size.calls {
        while started < size.calls.min(calls.len() + size.at_once) {
            if started == size.calls / 2 {
                half_time();
            }
            let call = script.next_call();
            clients[call.client].tell(&Order::Begin(call)).await?;
            started += 1;
        }
        let [first, second] = clients;
        let next = async {
            tokio::select! {
                ended = first.hear() => ended,
                ended = second.hear() => ended,
            }
        };
        let next = timeout(2 * Tuning::default().timeout, next).await;
        calls.push(next.context("a call outlived its deadline")??);
    }
    Ok(calls)
}

/// One moment on the record's clock and on the calls'. Of several tries, the one with least in between.
fn same_moment() -> (Instant, Duration) {
    let sample = || (Instant::now(), now(), Instant::now());
    let tries = std::iter::repeat_with(sample).take(100);
    let best = tries.min_by_key(|(before, _, after)| *after - *before);
    let (instant, time, _) = best.unwrap_or_else(sample);
    (instant, time)
}
