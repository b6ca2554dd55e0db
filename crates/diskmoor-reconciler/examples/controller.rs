//! A whole controller: it keeps one database's disk on a live node, through a power failure.
//!
//! Run it with `cargo run --example controller`. It uses the in-memory cloud; any provider fits.

use std::{collections::BTreeMap, sync::Arc};

use diskmoor_contract::memory::MemoryCloud;
use diskmoor_core::{DiskId, InstanceId, PowerState, Result};
use diskmoor_reconciler::{EventKind, Handle, Node, Placement, Policy, Publication, Reconciler};
use tokio::sync::mpsc;

/// The orchestrator's side: which nodes are alive, and where the database should run.
struct Scheduler {
    handle: Handle,
    disk: DiskId,
    healthy: BTreeMap<InstanceId, bool>,
}

impl Scheduler {
    fn set_health(&mut self, node: &InstanceId, healthy: bool) {
        self.healthy.insert(node.clone(), healthy);
        self.handle.set_node(node, if healthy { Node::healthy() } else { Node::unhealthy() });
        let first_alive = self.healthy.iter().find(|(_, healthy)| **healthy);
        self.handle.want(&self.disk, Placement::on(first_alive.map(|(node, _)| node.clone())));
    }

    /// A node's agent: it mounts exactly what it is allowed to, and says so. True if it has the disk.
    fn deliver(&self, node: &InstanceId, list: &Publication) -> bool {
        if self.healthy.get(node) != Some(&true) {
            return false;
        }
        for (disk, attachment) in &list.disks {
            println!("    {node} mounts {disk} from {}", attachment.device_paths.join(" or "));
        }
        self.handle.report(node, list.revision, list.disks.keys().cloned());
        list.disks.contains_key(&self.disk)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let cloud = MemoryCloud::default();
    let (first, second) = (cloud.add_instance("node-1"), cloud.add_instance("node-2"));
    let disk = cloud.add_disk("database");

    let (reconciler, handle) = Reconciler::new(Arc::new(cloud.provider()), Policy::default());
    let mut scheduler = Scheduler { handle, disk, healthy: BTreeMap::new() };
    scheduler.set_health(&first, true);
    scheduler.set_health(&second, true);

    let (sender, mut events) = mpsc::unbounded_channel();
    tokio::spawn(reconciler.run(move |event| drop(sender.send(event))));

    while let Some(event) = events.recv().await {
        println!("{event}");
        let (EventKind::Published(list), Some(node)) = (&event.kind, &event.node) else { continue };
        if !scheduler.deliver(node, list) {
            continue;
        }
        if *node == second {
            break;
        }
        println!("    {first} loses power");
        cloud.set_power(&first, PowerState::Stopped)?;
        scheduler.set_health(&first, false);
    }
    Ok(())
}
