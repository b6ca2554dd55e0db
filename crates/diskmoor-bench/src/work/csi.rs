//! The CSI service in a worker, and its callers here, on one connection as the attacher's are.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use diskmoor_contract::memory::{MemoryCloud, MemorySettings};
use diskmoor_csi::{Controller, Server};
use futures::future::try_join_all;
use metrics_exporter_prometheus::PrometheusBuilder;
use tonic::transport::Endpoint;

use super::Plan;
use crate::{
    csi_client::{PUBLISH, UNPUBLISH, call},
    protocol::{Order, Pair},
    report::Rows,
    rig::Worker,
};

const DISKS_EACH: usize = 5;

fn pair(number: usize) -> Pair {
    (format!("i-{:017x}", number / DISKS_EACH), format!("vol-{number:017x}"))
}

/// In the worker: starts the service, with its metrics on.
pub(crate) async fn serve(endpoint: &str, disks: usize, round_trip: Duration) -> Result<()> {
    PrometheusBuilder::new().install_recorder()?;
    let cloud = MemoryCloud::new(MemorySettings::default().round_trip(round_trip));
    for (instance, disk) in (0..disks).map(pair) {
        cloud.add_instance(instance);
        cloud.add_disk(disk);
    }
    let server = Server::bind(&endpoint.parse()?, "bench.example.com".parse()?).await?;
    tokio::spawn(server.serve(Controller::new(Arc::new(cloud.provider())), std::future::pending()));
    Ok(())
}

async fn measure(plan: &Plan, work: &'static str, round_trip: Duration) -> Result<Rows> {
    let (callers, rounds) = plan.size((1000, 10), (20, 1));
    let dir = tempfile::tempdir()?;
    let endpoint = format!("unix://{}", dir.path().join("csi.sock").display());
    let mut worker = Worker::start(&BTreeMap::new())?;
    let start = Order::ServeCsi { endpoint: endpoint.clone(), disks: callers, round_trip };
    let before = worker.order(start).await?;

    let channel = Endpoint::from_shared(endpoint)?.connect().await?;
    let methods = [PUBLISH, UNPUBLISH].repeat(rounds);
    for method in &methods {
        try_join_all((0..callers).map(|number| call(channel.clone(), method, pair(number))))
            .await?;
    }
    let after = worker.order(Order::Report).await?;
    let cpu_seconds = after.cpu_seconds_so_far - before.cpu_seconds_so_far;
    Ok(Rows::new(work, "in memory")
        .add("CPU ms for each", 1000.0 * cpu_seconds / (callers * methods.len()) as f64, 0.3)
        .add("peak MB, the cloud included", after.peak_megabytes, 50.0))
}

/// With a cloud that answers at once, early calls end before the last arrive. With a slow one, the
/// service holds them all.
pub(super) async fn calls(plan: &Plan) -> Result<Rows> {
    let mut rows = measure(plan, "1,000 CSI calls at once", Duration::ZERO).await?;
    let slow = measure(plan, "The same, the cloud 200 ms away", Duration::from_millis(200)).await?;
    rows.rows.extend(slow.rows);
    Ok(rows)
}
