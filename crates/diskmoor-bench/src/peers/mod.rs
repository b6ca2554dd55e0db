//! `cargo xtask bench peers`: `diskmoor csi` beside the real upstream CSI drivers.
//!
//! Each program gets a simulator of its own, with the same instances, disks, operation times and
//! gRPC calls. The EBS driver's Go module does not build, so on AWS a model stands in for it.

mod chart;
mod cost;
mod launch;
mod load;
mod program;

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use diskmoor::Cloud;
use futures::future::try_join_all;
use tokio::time::sleep;

use self::{
    chart::Point,
    cost::{BurstCost, Cost},
    launch::Side,
    load::{Burst, Lone},
    program::Program,
};
use crate::report::{self, Row, Rows};

const CLOUDS: [Cloud; 4] = [Cloud::Aws, Cloud::Gce, Cloud::Azure, Cloud::OpenStack];
const STEADY: &str = "Lone operations of 4 to 5 s";
const SPREAD: &str = "Lone operations of 1 to 10 s";
const PUBLISHES: &str = "200 publishes";
const UNPUBLISHES: &str = "200 unpublishes";
/// The runs of one work begin this far apart. Runs overlap, but they mostly wait.
const STAGGER: Duration = Duration::from_secs(2);

/// Compares `diskmoor csi` with the upstream CSI drivers, on the simulator
#[derive(Debug, clap::Parser)]
#[command(override_usage = "cargo xtask bench peers [OPTIONS]")]
pub(crate) struct Args {
    /// Only this cloud: gce, azure, openstack, or aws against a model. Repeat it for several
    #[arg(long)]
    cloud: Vec<Cloud>,
    /// Tiny sizes and no verdicts, to show that every program starts and works
    #[arg(long)]
    quick: bool,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Also draw time against requests, as SVG
    #[arg(long, value_name = "FILE", conflicts_with = "quick")]
    chart: Option<PathBuf>,
    /// The folder of the upstream drivers
    #[arg(long, hide = true)]
    drivers: PathBuf,
}

pub(crate) async fn main(args: Args) -> Result<()> {
    let clouds = if args.cloud.is_empty() { &CLOUDS[..] } else { &args.cloud };
    for cloud in clouds {
        ensure!(
            CLOUDS.contains(cloud),
            "{cloud}'s upstream driver is not run here; `cargo xtask bench lone` has a model of it"
        );
    }
    check_only_loopback()?;
    let unwritable = |file: &Path| format!("cannot write {}", file.display());
    if let Some(file) = &args.chart {
        // Before the long run, and without emptying the last chart.
        File::options().create(true).append(true).open(file).with_context(|| unwritable(file))?;
    }
    eprintln!("measuring, for about {}", if args.quick { "a minute" } else { "8 minutes" });
    let compare = async |(place, cloud): (usize, &Cloud)| {
        let bench = Bench { args: &args, cloud: *cloud, place: u32::try_from(place)? };
        bench.run().await.with_context(|| format!("on {cloud}"))
    };
    let results = try_join_all(clouds.iter().enumerate().map(compare)).await?;
    let (rows, points): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    let drawn = args.chart.as_ref().map(|file| {
        std::fs::write(file, chart::draw(&points.concat())).with_context(|| unwritable(file))
    });
    let verdict = report::conclude(rows.into_iter().flatten().collect(), args.quick, args.json);
    drawn.unwrap_or(Ok(())).and(verdict)
}

/// The drivers look for a metadata service, which they must not be able to reach.
fn check_only_loopback() -> Result<()> {
    let ipv4 = std::fs::read_to_string("/proc/self/net/route").context("this needs Linux")?;
    // A kernel without IPv6 has no such file.
    let ipv6 = std::fs::read_to_string("/proc/self/net/ipv6_route").unwrap_or_default();
    let mut interfaces = (ipv4.lines().skip(1).filter_map(|line| line.split_whitespace().next()))
        .chain(ipv6.lines().filter_map(|line| line.split_whitespace().last()));
    ensure!(
        interfaces.all(|name| name == "lo"),
        "this runs only in a network namespace with nothing but loopback: use `cargo xtask bench peers`"
    );
    Ok(())
}

/// All the comparisons on one cloud.
struct Bench<'a> {
    args: &'a Args,
    cloud: Cloud,
    /// Its place among the clouds.
    place: u32,
}

/// One figure of both sides.
#[derive(Clone, Copy)]
struct Both<T> {
    ours: T,
    upstream: T,
}

impl<T: Copy> Both<T> {
    fn map<U>(self, part: impl Fn(T) -> U) -> Both<U> {
        Both { ours: part(self.ours), upstream: part(self.upstream) }
    }
}

impl Bench<'_> {
    async fn run(&self) -> Result<(Vec<Row>, Vec<Point>)> {
        let (steady, spread, bursts, eight) = tokio::try_join!(
            self.lone(4.0, 5.0),
            self.lone(1.0, 10.0),
            self.bursts(40, 5),
            async {
                Ok(if self.cloud == Cloud::Aws { Some(self.bursts(1, 8).await?) } else { None })
            },
        )?;
        let mut rows = self.lone_rows(steady, spread);
        let (publishes, unpublishes) = (bursts.map(|it| it.publish), bursts.map(|it| it.unpublish));
        rows.extend(self.burst_rows(PUBLISHES, publishes));
        rows.extend(self.burst_rows(UNPUBLISHES, unpublishes));
        if let Some(eight) = eight {
            let (work, requests) =
                ("Eight disks to one instance", eight.map(|it| it.publish.requests));
            rows.extend(self.row(work, "requests", requests, |_| Some(45.0)));
        }
        rows.extend(self.usage_rows(bursts));
        let works = [
            (STEADY, steady),
            (SPREAD, spread),
            (PUBLISHES, publishes),
            (UNPUBLISHES, unpublishes),
        ];
        let point = |(work, costs)| Point { work, cloud: self.cloud, costs };
        Ok((rows, works.map(point).to_vec()))
    }

    async fn lone(&self, least: f64, most: f64) -> Result<Both<Cost>> {
        let runs = if self.args.quick { 1 } else { 3 };
        let loads: Vec<_> =
            (0..runs).map(|run| Lone::new(least..most, run, runs, self.args.quick)).collect();
        let ours = self.each(Side::Ours, &loads, Lone::run);
        let upstream = async {
            match self.cloud {
                Cloud::Aws => Ok(loads.iter().map(Lone::ebs_model).collect()),
                _ => self.each(Side::Upstream, &loads, Lone::run).await,
            }
        };
        let (ours, upstream) = tokio::try_join!(ours, upstream)?;
        Ok(Both { ours: Cost::mean(ours), upstream: Cost::mean(upstream) })
    }

    async fn bursts(&self, instances: usize, disks_each: usize) -> Result<Both<BurstCost>> {
        let seeds = if self.args.quick { 1..=1 } else { 1..=5 };
        let loads: Vec<_> =
            seeds.map(|seed| Burst::new(instances, disks_each, seed, self.args.quick)).collect();
        let ours = self.each(Side::Ours, &loads, Burst::run);
        let upstream = async {
            match self.cloud {
                Cloud::Aws => Ok(loads.iter().map(Burst::ebs_model).collect()),
                _ => self.each(Side::Upstream, &loads, Burst::run).await,
            }
        };
        let (ours, upstream) = tokio::try_join!(ours, upstream)?;
        Ok(Both { ours: BurstCost::mean(&ours), upstream: BurstCost::mean(&upstream) })
    }

    /// Gives each load a new program and a new simulator.
    async fn each<L, T>(
        &self,
        side: Side,
        loads: &[L],
        run: impl AsyncFn(&L, &Program) -> Result<T>,
    ) -> Result<Vec<T>> {
        let one = async |(number, load): (usize, &L)| {
            let turn = 2 * (CLOUDS.len() * number) + usize::from(side == Side::Upstream);
            sleep(STAGGER * (u32::try_from(turn)? + 2 * self.place)).await;
            let program = Program::start(self.cloud, side, &self.args.drivers).await?;
            run(load, &program).await.map_err(|error| program.explain(error))
        };
        try_join_all(loads.iter().enumerate().map(one)).await
    }

    fn lone_rows(&self, steady: Both<Cost>, spread: Both<Cost>) -> Vec<Row> {
        let cloud = self.cloud;
        let steady_seconds = |upstream: f64| match cloud {
            Cloud::Gce => upstream + 0.05,
            Cloud::OpenStack => upstream * 0.3,
            _ => upstream * 0.15,
        };
        // For scattered times, the targets are version 0.1.0's figures over upstream's.
        let spread_seconds = |upstream: f64| match cloud {
            Cloud::Aws => upstream * 0.27 / 2.65,
            Cloud::Azure => upstream * 0.28 / 3.45,
            Cloud::OpenStack => upstream * 0.21 / 0.95,
            _ => upstream + 0.05,
        };
        let spread_requests = match cloud {
            Cloud::Aws => 17.4 / 5.7,
            Cloud::Azure => 15.7 / 6.1,
            Cloud::OpenStack => 21.3 / 9.4,
            _ => 0.9,
        };
        let (seconds, requests) = (|cost: Cost| cost.seconds, |cost: Cost| cost.requests);
        let rows = [
            self.row(STEADY, "seconds added", steady.map(seconds), |it| Some(steady_seconds(it))),
            self.row(STEADY, "requests", steady.map(requests), |it| Some(it * 1.1)),
            self.row(SPREAD, "seconds added", spread.map(seconds), |it| Some(spread_seconds(it))),
            self.row(SPREAD, "requests", spread.map(requests), |it| Some(it * spread_requests)),
        ];
        rows.into_iter().flatten().collect()
    }

    fn burst_rows(&self, work: &'static str, costs: Both<Cost>) -> Vec<Row> {
        let most_writes = (self.cloud == Cloud::Azure).then_some(44.0);
        let rows = [
            self.row(work, "seconds", costs.map(|it| it.seconds), |it| Some(it * 1.05)),
            self.row(work, "requests", costs.map(|it| it.requests), |it| Some(it * 1.25)),
            self.row(work, "writes", costs.map(|it| it.writes), |_| most_writes),
            self.row(work, "requests throttled", costs.map(|it| it.throttled), |_| None),
            self.row(work, "calls repeated", costs.map(|it| it.repeats), |_| None),
        ];
        rows.into_iter().flatten().collect()
    }

    fn usage_rows(&self, bursts: Both<BurstCost>) -> Vec<Row> {
        let work = "Both bursts";
        let (cpu, memory) = (bursts.map(|it| it.cpu_seconds), bursts.map(|it| it.peak_megabytes));
        if self.cloud == Cloud::Aws {
            // A model has no process to measure.
            let rows = Rows::new(work, self.cloud).add("CPU seconds", cpu.ours, None);
            return rows.add("peak MB", memory.ours, None).rows;
        }
        let mut rows = self.row(work, "CPU seconds", cpu, Some);
        rows.extend(self.row(work, "peak MB", memory, |it| Some(it * 0.5)));
        rows
    }

    /// `target` gives our limit from upstream's figure.
    fn row(
        &self,
        work: &'static str,
        figure: &'static str,
        Both { ours, upstream }: Both<f64>,
        target: impl Fn(f64) -> Option<f64>,
    ) -> Vec<Row> {
        let rows = Rows::new(work, self.cloud).add(figure, ours, target(upstream));
        if self.cloud == Cloud::Aws { rows.beside(upstream) } else { rows.beside_driver(upstream) }
            .rows
    }
}
