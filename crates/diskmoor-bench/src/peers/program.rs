//! One running CSI program, and the simulator that it talks to.

use std::{
    fs::{self, File},
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Error, Result, bail, ensure};
use diskmoor::Cloud;
use diskmoor_sim::{Simulator, unstable::Phase};
use futures::future::try_join_all;
use tempfile::TempDir;
use tokio::{process::Child, time::sleep};
use tonic::transport::{Channel, Endpoint};

use super::{
    cost::Cost,
    launch::{self, Side},
};
use crate::{
    csi_client::{self, PUBLISH},
    protocol::Pair,
    usage,
};

const START_LIMIT: Duration = Duration::from_secs(60);
/// The attacher repeats a failed call after a second, and doubles that each time.
const PAUSES: [u64; 6] = [1, 2, 4, 8, 16, 32];

pub(super) struct Program {
    sim: Simulator,
    channel: Channel,
    child: Child,
    folder: TempDir,
}

impl Program {
    pub(super) async fn start(cloud: Cloud, side: Side, drivers: &Path) -> Result<Self> {
        let builder = Simulator::builder(cloud.as_str().parse()?).counts_only(true);
        let (sim, folder) = (builder.tls(true).start().await?, tempfile::tempdir()?);
        sim.with(|stage| stage.world.quotas.enabled = true);
        let socket = format!("unix://{}", folder.path().join("csi.sock").display());
        let mut command = launch::command(side, &sim, folder.path(), drivers, &socket).await?;
        let log = File::create(folder.path().join("log"))?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).kill_on_drop(true);
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {:?}", command.as_std().get_program()))?;
        let endpoint = Endpoint::from_shared(socket)?;
        let mut program = Self { sim, channel: endpoint.connect_lazy(), child, folder };
        let began = Instant::now();
        while endpoint.connect().await.is_err() {
            if program.child.try_wait()?.is_some() || began.elapsed() > START_LIMIT {
                return Err(program.explain(Error::msg("the program did not start")));
            }
            sleep(Duration::from_millis(100)).await;
        }
        Ok(program)
    }

    /// Adds the end of the program's log to `error`.
    pub(super) fn explain(&self, error: Error) -> Error {
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        error.context(format!(
            "its log ends:\n{}",
            lines[lines.len().saturating_sub(15)..].join("\n")
        ))
    }

    /// New instances and `disks_each` new disks for each, with the instances taking turns.
    pub(super) fn add_pairs(&self, instances: usize, disks_each: usize) -> Vec<Pair> {
        crate::rig::add_pairs(&self.sim, instances, disks_each)
    }

    /// Makes the call for all `pairs` at once, each taking the cloud its one of `times`. Every
    /// success is checked against the simulator's record as soon as it is reported.
    pub(super) async fn call_all(
        &self,
        method: &'static str,
        pairs: &[Pair],
        times: &[f64],
    ) -> Result<Cost> {
        let disks = pairs.iter().map(|(_, disk)| disk.clone());
        let times = disks.zip(times.iter().copied().map(Duration::from_secs_f64)).collect();
        self.sim.with(|stage| stage.world.disk_times = times);
        let (before, began) = (self.sim.counts(), Instant::now());
        let repeats = try_join_all(pairs.iter().map(|pair| self.call(method, pair))).await?;
        let (seconds, after) = (began.elapsed().as_secs_f64(), self.sim.counts());
        Ok(Cost {
            seconds,
            requests: (after.total() - before.total()) as f64,
            writes: (after.writes - before.writes) as f64,
            throttled: (after.throttled - before.throttled) as f64,
            repeats: repeats.into_iter().sum::<usize>() as f64,
        })
    }

    /// Gives the number of repeats that the call needed.
    async fn call(&self, method: &'static str, (instance, disk): &Pair) -> Result<usize> {
        let node = match self.sim.cloud() {
            diskmoor_sim::Cloud::Azure => instance.rsplit('/').next().unwrap_or(instance),
            _ => instance,
        };
        let mut repeats = 0;
        while let Err(error) =
            csi_client::call(self.channel.clone(), method, (node.to_owned(), disk.clone())).await
        {
            let Some(pause) = PAUSES.get(repeats) else { bail!("{method} kept failing: {error}") };
            sleep(Duration::from_secs(*pause)).await;
            repeats += 1;
        }
        let phase = self.sim.with(|stage| stage.world.link(instance, disk).map(|link| link.phase));
        let wanted = (method == PUBLISH).then_some(Phase::Attached);
        ensure!(phase == wanted, "{method} of {disk} succeeded, but the cloud has it as {phase:?}");
        Ok(repeats)
    }

    /// Its CPU seconds and its peak megabytes so far.
    pub(super) fn usage(&self) -> Result<(f64, f64)> {
        let process = self.child.id().context("the program has ended")?;
        Ok((usage::cpu_seconds_of(process)?, usage::megabytes(process, "VmHWM")?))
    }
}
