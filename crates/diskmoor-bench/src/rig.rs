//! A simulated cloud, and a worker whose provider talks to it.

use std::{collections::BTreeMap, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use diskmoor::Cloud;
use diskmoor_sim::{
    Simulator,
    unstable::{Attrs, DiskSpec, InstanceSpec, Timing},
};
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use crate::protocol::{Done, Order, Pair};

pub(crate) struct Worker {
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    _child: Child,
    _files: Option<TempDir>,
}

impl Worker {
    /// It sees only `environment`, so none of the user's credentials or proxies.
    pub(crate) fn start(environment: &BTreeMap<String, String>) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .arg("--worker")
            .env_clear()
            .envs(environment)
            .env("AWS_EC2_METADATA_DISABLED", "true");
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        Ok(Self { input, output: BufReader::new(output).lines(), _child: child, _files: None })
    }

    /// A worker whose provider talks to `sim`.
    pub(crate) async fn connect(
        sim: &Simulator,
        quotas: Quotas,
        request_timeout: Option<Duration>,
    ) -> Result<Self> {
        let files = tempfile::tempdir()?;
        let environment = sim.environment(files.path())?;
        let token_file = environment.iter().find(|(name, _)| name.ends_with("ACCESS_TOKEN_FILE"));
        let connect = Order::Connect {
            cloud: sim.cloud().to_string(),
            endpoint: sim.endpoint().to_owned(),
            token_file: token_file.map(|(_, path)| path.clone()),
            pacing: quotas == Quotas::On,
            request_timeout,
        };
        let mut worker = Self { _files: Some(files), ..Self::start(&environment)? };
        worker.order(connect).await?;
        Ok(worker)
    }

    pub(crate) async fn tell(&mut self, order: &Order) -> Result<()> {
        Ok(self.input.write_all((serde_json::to_string(order)? + "\n").as_bytes()).await?)
    }

    /// The next answer. Dropping this loses none.
    pub(crate) async fn hear<T: DeserializeOwned>(&mut self) -> Result<T> {
        let line = self.output.next_line().await?.context("the worker failed")?;
        Ok(serde_json::from_str(&line)?)
    }

    /// Failed calls are in the answer.
    pub(crate) async fn attempt(&mut self, order: Order) -> Result<Done> {
        self.tell(&order).await?;
        self.hear().await
    }

    /// A failed call is an error.
    pub(crate) async fn order(&mut self, order: Order) -> Result<Done> {
        let done = self.attempt(order).await?;
        ensure!(done.errors.is_empty(), "{} calls failed: {}", done.errors.len(), done.errors[0]);
        Ok(done)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quotas {
    /// The simulator enforces the cloud's published quotas, and the provider paces itself.
    On,
    Off,
}

/// New instances, and `disks_each` free disks for each.
pub(crate) fn add_pairs(sim: &Simulator, instances: usize, disks_each: usize) -> Vec<Pair> {
    let instances: Vec<_> = (0..instances).map(|_| sim.add_instance()).collect();
    let each_in_turn = instances.iter().cycle().take(instances.len() * disks_each);
    each_in_turn.map(|instance| (instance.clone(), sim.add_disk())).collect()
}

pub(crate) struct Rig {
    pub(crate) sim: Simulator,
    pub(crate) worker: Worker,
    /// What the worker held before any work.
    pub(crate) idle_megabytes: f64,
}

impl Rig {
    pub(crate) async fn start(cloud: Cloud, quotas: Quotas) -> Result<Self> {
        let sim = Simulator::builder(cloud.as_str().parse()?).counts_only(true).start().await?;
        sim.with(|stage| stage.world.quotas.enabled = quotas == Quotas::On);
        let mut worker = Worker::connect(&sim, quotas, None).await?;
        let idle_megabytes = worker.order(Order::Report).await?.peak_megabytes;
        Ok(Self { sim, worker, idle_megabytes })
    }

    pub(crate) fn set_timing(&self, attach: std::ops::RangeInclusive<Duration>) {
        self.sim.with(|stage| stage.world.timing = Timing { detach: attach.clone(), attach });
    }

    pub(crate) fn add_pairs(&self, instances: usize, disks_each: usize) -> Vec<Pair> {
        add_pairs(&self.sim, instances, disks_each)
    }

    /// New instances, each with `disks_each` disks attached. On Azure they fill scale sets of 100.
    pub(crate) fn add_fleet(&self, instances: usize, disks_each: usize) -> Vec<String> {
        let mut spec = InstanceSpec::default();
        if self.sim.cloud() == diskmoor_sim::Cloud::Azure {
            spec.attrs = Attrs::default().with("kind", "uniform");
            self.sim.with(|stage| stage.world.page_limit = Some(50));
        }
        let add = |stage: &mut diskmoor_sim::unstable::Stage| {
            let instance = stage.add_instance(&spec);
            for _ in 0..disks_each {
                let disk = stage.add_disk(&DiskSpec::default());
                stage.attach_now(&instance, &disk);
            }
            instance
        };
        (0..instances).map(|_| self.sim.with(|stage| stage.seed(add))).collect()
    }

    /// An instance that the provider has met. It has a data disk, so that it needs no controller.
    pub(crate) async fn add_known_instance(&mut self) -> Result<String> {
        let instance = self.sim.add_instance();
        self.sim.attach(&instance, &self.sim.add_disk())?;
        self.worker.order(Order::Meet(vec![instance.clone()])).await?;
        Ok(instance)
    }

    /// Every request so far.
    pub(crate) fn requests(&self) -> u64 {
        let counts = self.sim.counts();
        counts.logins + counts.reads + counts.polls + counts.writes
    }
}
