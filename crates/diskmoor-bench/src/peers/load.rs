//! The calls that both sides get.

use std::{ops::Range, time::Duration};

use anyhow::Result;
use diskmoor::Cloud;
use tokio::time::sleep;

use super::{
    cost::{BurstCost, Cost},
    program::Program,
};
use crate::{
    csi_client::{PUBLISH, UNPUBLISH},
    upstream,
};

/// Between two bursts, for the quotas to fill again.
const REST: Duration = Duration::from_secs(12);

fn draw(random: &mut fastrand::Rng, range: &Range<f64>) -> f64 {
    range.start + (range.end - range.start) * random.f64()
}

/// One call at a time. Each pair of times is a publish and an unpublish. Ten instances take
/// turns, so that none meets a quota of its own.
pub(super) struct Lone {
    /// These come first, and are not measured.
    to_learn_from: Vec<[f64; 2]>,
    measured: Vec<[f64; 2]>,
}

impl Lone {
    /// The share of the run numbered `run`. All `runs` together cover `seconds` evenly.
    pub(super) fn new(seconds: Range<f64>, run: u64, runs: u64, is_quick: bool) -> Self {
        if is_quick {
            return Self { to_learn_from: Vec::new(), measured: vec![[0.2; 2]] };
        }
        let mut random = fastrand::Rng::with_seed(run);
        let to_learn_from =
            (0..10).map(|_| [(); 2].map(|()| draw(&mut random, &seconds))).collect();
        let mut shuffled = |offset: f64| {
            let share = |n: u64| ((n * runs + run) as f64 + offset) / (10 * runs) as f64;
            let time = |n| seconds.start + (seconds.end - seconds.start) * share(n);
            let mut times: Vec<_> = (0..10).map(time).collect();
            random.shuffle(&mut times);
            times
        };
        let measured = shuffled(0.25).into_iter().zip(shuffled(0.75)).map(Into::into).collect();
        Self { to_learn_from, measured }
    }

    pub(super) async fn run(&self, program: &Program) -> Result<Cost> {
        let mut costs = Vec::new();
        let pairs = program.add_pairs(10, 2);
        for (times, pair) in self.to_learn_from.iter().chain(&self.measured).zip(pairs.chunks(1)) {
            for (method, time) in [PUBLISH, UNPUBLISH].into_iter().zip(times) {
                let cost = program.call_all(method, pair, &[*time]).await?;
                costs.push(Cost { seconds: cost.seconds - time, ..cost });
            }
        }
        Ok(Cost::mean(costs.split_off(2 * self.to_learn_from.len())))
    }

    pub(super) fn ebs_model(&self) -> Cost {
        Cost::mean(self.measured.iter().flatten().map(|time| {
            let cost = upstream::attach(Cloud::Aws, *time);
            Cost { seconds: cost.added_seconds, requests: cost.requests, ..Cost::default() }
        }))
    }
}

/// Publishes all at once, and then unpublishes all at once.
pub(super) struct Burst {
    instances: usize,
    disks_each: usize,
    /// Each disk's attach time, and each disk's detach time.
    times: [Vec<f64>; 2],
}

impl Burst {
    pub(super) fn new(instances: usize, disks_each: usize, seed: u64, is_quick: bool) -> Self {
        let (instances, seconds) = if is_quick { (1, 0.1..0.3) } else { (instances, 1.0..10.0) };
        let mut random = fastrand::Rng::with_seed(seed);
        let times = |()| (0..instances * disks_each).map(|_| draw(&mut random, &seconds)).collect();
        Self { instances, disks_each, times: [(); 2].map(times) }
    }

    pub(super) async fn run(&self, program: &Program) -> Result<BurstCost> {
        let (first, pairs) =
            (program.add_pairs(1, 1), program.add_pairs(self.instances, self.disks_each));
        // The first call also logs in.
        program.call_all(PUBLISH, &first, &[0.2]).await?;
        sleep(REST).await;
        let publish = program.call_all(PUBLISH, &pairs, &self.times[0]).await?;
        sleep(REST).await;
        let unpublish = program.call_all(UNPUBLISH, &pairs, &self.times[1]).await?;
        let (cpu_seconds, peak_megabytes) = program.usage()?;
        Ok(BurstCost { publish, unpublish, cpu_seconds, peak_megabytes })
    }

    pub(super) fn ebs_model(&self) -> BurstCost {
        let [publish, unpublish] = self.times.each_ref().map(|times| {
            let (seconds, requests) = upstream::ebs_burst(times);
            Cost { seconds, requests, writes: times.len() as f64, ..Cost::default() }
        });
        BurstCost { publish, unpublish, ..BurstCost::default() }
    }
}
