//! The process that is measured.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use diskmoor::{
    AttachOptions, DetachOptions, DiskId, InstanceId, PowerState, Presence, ProviderBuilder,
    Tuning, VolumeProvider,
};
use diskmoor_contract::memory::MemoryCloud;
use diskmoor_reconciler::{Event, EventKind, Node, Placement, Policy, Reconciler};
use futures::future::try_join_all;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use crate::{
    protocol::{Done, Order, Pair},
    soak, usage,
    work::csi,
};

type Provider = Arc<dyn VolumeProvider>;

pub(crate) async fn serve() -> Result<()> {
    let mut provider: Option<Provider> = None;
    // This blocks only the main thread: the provider's tasks run on the others.
    for line in std::io::stdin().lines() {
        let order = serde_json::from_str(&line?)?;
        if let Order::Begin(call) = order {
            soak::client::begin(provider.clone().context("not connected")?, call);
            continue;
        }
        let (began, cpu) = (Instant::now(), usage::cpu_seconds());
        let mut done = Done::default();
        let timed = obey(order, &mut provider, &mut done.errors).await?;
        done.seconds = timed.unwrap_or(began.elapsed()).as_secs_f64();
        done.cpu_seconds_so_far = usage::cpu_seconds();
        done.cpu_seconds = done.cpu_seconds_so_far - cpu;
        done.peak_megabytes = usage::megabytes(std::process::id(), "VmHWM")?;
        done.megabytes = usage::megabytes(std::process::id(), "VmRSS")?;
        done.tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        println!("{}", serde_json::to_string(&done)?);
    }
    Ok(())
}

/// Gives a time of its own if only a part of the work counts.
async fn obey(
    order: Order,
    slot: &mut Option<Provider>,
    errors: &mut Vec<String>,
) -> Result<Option<Duration>> {
    let connected = slot.clone().context("not connected");
    match order {
        Order::Connect { cloud, endpoint, token_file, pacing, request_timeout } => {
            let builder = ProviderBuilder::from_env().cloud(cloud.parse()?).endpoint(endpoint);
            let builder = token_file.into_iter().fold(builder, ProviderBuilder::token_file);
            let mut tuning = Tuning::default().pacing(pacing);
            tuning.request_timeout = request_timeout.unwrap_or(tuning.request_timeout);
            *slot = Some(builder.tuning(tuning).build().await?);
        }
        Order::Meet(instances) => {
            let provider = connected?;
            for instance in instances {
                ensure!(provider.instance_exists(&instance.into()).await?);
            }
        }
        Order::Attach(pairs) => *errors = each(&connected?, pairs, attach).await?,
        Order::Detach(pairs) => *errors = each(&connected?, pairs, detach).await?,
        Order::Inspect { instances, disks_each } => {
            inspect(&connected?, instances, disks_each).await?;
        }
        Order::List { instances, disks } => {
            let (provider, all) = (connected?, diskmoor::ListOptions::default());
            let lists = (provider.list_instances(&all).await?, provider.list_disks(&all).await?);
            anyhow::ensure!(
                lists.0.len() >= instances && lists.1.len() >= disks,
                "a list is short"
            );
        }
        Order::Churn { pairs, operations } => {
            let rounds = operations.div_ceil(2 * pairs.len());
            *errors = each(&connected?, pairs, move |p, i, d| churn(p, i, d, rounds)).await?;
        }
        Order::FailOver { disk, from, to } => {
            return fail_over(connected?, disk.into(), from.into(), to.into()).await.map(Some);
        }
        Order::MakeFleet { nodes, disks_each } => _ = make_fleet(nodes, disks_each)?,
        Order::Reconcile { nodes, disks_each, changes } => {
            return reconcile(nodes, disks_each, changes).await.map(Some);
        }
        Order::ServeCsi { endpoint, disks, round_trip } => {
            csi::serve(&endpoint, disks, round_trip).await?;
        }
        Order::ShutDown(patience) => _ = connected?.shutdown(patience).await,
        Order::Begin(_) | Order::Report => {}
    }
    Ok(None)
}

/// Runs `call` for every pair, each in a task of its own, and gives the errors.
async fn each<F: Future<Output = diskmoor::Result<()>> + Send + 'static>(
    provider: &Provider,
    pairs: Vec<Pair>,
    call: impl Fn(Provider, InstanceId, DiskId) -> F,
) -> Result<Vec<String>> {
    let start = |(on, disk): Pair| tokio::spawn(call(Arc::clone(provider), on.into(), disk.into()));
    let results = try_join_all(pairs.into_iter().map(start)).await?;
    Ok(results.into_iter().filter_map(|result| Some(result.err()?.to_string())).collect())
}

async fn attach(provider: Provider, instance: InstanceId, disk: DiskId) -> diskmoor::Result<()> {
    provider.attach(&instance, &disk, &AttachOptions::default()).await.map(drop)
}

async fn detach(provider: Provider, instance: InstanceId, disk: DiskId) -> diskmoor::Result<()> {
    provider.detach(&instance, &disk, &DetachOptions::default()).await
}

async fn churn(
    provider: Provider,
    instance: InstanceId,
    disk: DiskId,
    rounds: usize,
) -> diskmoor::Result<()> {
    // Abandoned calls are dropped at any point of the time that the last whole one took.
    let mut last = Duration::from_millis(100);
    for step in 0..2 * rounds {
        let (provider, instance, disk) = (Arc::clone(&provider), instance.clone(), disk.clone());
        let call = async {
            if step % 2 == 0 {
                attach(provider, instance, disk).await
            } else {
                detach(provider, instance, disk).await
            }
        };
        if fastrand::u8(..10) == 0 {
            tokio::time::timeout(last.mul_f64(fastrand::f64() * 0.9), call)
                .await
                .unwrap_or(Ok(()))?;
        } else {
            let began = Instant::now();
            call.await?;
            last = began.elapsed();
        }
    }
    Ok(())
}

async fn inspect(provider: &Provider, instances: Vec<String>, disks_each: usize) -> Result<()> {
    let instances: Vec<_> = instances.into_iter().map(InstanceId::from).collect();
    let answers = provider.inspect_instances(&instances).await;
    ensure!(answers.len() == instances.len(), "answers are missing");
    for (id, answer) in answers {
        let Presence::Present(status) = answer? else { bail!("{id} was taken for gone") };
        ensure!(
            status.power == PowerState::Running && status.disks.len() >= disks_each,
            "{status:?}"
        );
    }
    Ok(())
}

fn start(reconciler: Reconciler) -> UnboundedReceiver<Event> {
    let (sender, events) = mpsc::unbounded_channel();
    tokio::spawn(reconciler.run(move |event| drop(sender.send(event))));
    events
}

/// Waits for a publication for `node` that has `disk`, or that lacks it.
async fn published(
    events: &mut UnboundedReceiver<Event>,
    node: &InstanceId,
    disk: &DiskId,
    listed: bool,
) -> Result<diskmoor_reconciler::Revision> {
    while let Some(event) = events.recv().await {
        match &event.kind {
            EventKind::Published(list)
                if event.node.as_ref() == Some(node) && list.disks.contains_key(disk) == listed =>
            {
                return Ok(list.revision);
            }
            EventKind::AttachFailed(_) | EventKind::DetachFailed(_) | EventKind::ReadFailed(_) => {
                bail!("{event}")
            }
            _ => {}
        }
    }
    bail!("the reconciler stopped")
}

async fn fail_over(
    provider: Provider,
    disk: DiskId,
    from: InstanceId,
    to: InstanceId,
) -> Result<Duration> {
    let (reconciler, handle) = Reconciler::new(provider, Policy::default());
    handle.set_node(&from, Node::healthy());
    handle.set_node(&to, Node::healthy());
    handle.want(&disk, Placement::on([from.clone()]));
    let mut events = start(reconciler);
    published(&mut events, &from, &disk, true).await?;

    let began = Instant::now();
    handle.set_node(&from, Node::unhealthy());
    handle.want(&disk, Placement::on([to.clone()]));
    published(&mut events, &to, &disk, true).await?;
    Ok(began.elapsed())
}

/// A cloud, and each of its disks with its holder.
fn make_fleet(nodes: usize, disks_each: usize) -> Result<(MemoryCloud, Vec<(InstanceId, DiskId)>)> {
    let cloud = MemoryCloud::default();
    let mut fleet = Vec::new();
    for number in 0..nodes {
        let node = cloud.add_instance(format!("i-{number:017x}"));
        for slot in 0..disks_each {
            let disk = cloud.add_disk(format!("vol-{number:013x}{slot:04x}"));
            cloud.attach_directly(&node, &disk)?;
            fleet.push((node.clone(), disk));
        }
    }
    Ok((cloud, fleet))
}

/// The mean time from a new placement to the publication that it calls for.
async fn reconcile(nodes: usize, disks_each: usize, changes: usize) -> Result<Duration> {
    let (cloud, fleet) = make_fleet(nodes, disks_each)?;
    let (reconciler, handle) = Reconciler::new(Arc::new(cloud.provider()), Policy::default());
    for (node, _) in fleet.iter().step_by(disks_each) {
        handle.set_node(node, Node::healthy());
    }
    for (node, disk) in &fleet {
        handle.want(disk, Placement::on([node.clone()]));
    }
    let mut events = start(reconciler);
    for _ in 0..nodes {
        let first = events.recv().await.context("the reconciler stopped")?;
        ensure!(matches!(first.kind, EventKind::Published(_)), "{first}");
    }

    let mut deciding = Duration::ZERO;
    for change in 0..changes {
        let place = change * fleet.len() / changes;
        let ((from, disk), (to, _)) = (&fleet[place], &fleet[(place + disks_each) % fleet.len()]);
        let began = Instant::now();
        handle.want(disk, Placement::on([to.clone()]));
        let revision = published(&mut events, from, disk, false).await?;
        deciding += began.elapsed();
        handle.report(from, revision, []);
        published(&mut events, to, disk, true).await?;
    }
    Ok(deciding.div_f64(changes as f64))
}
