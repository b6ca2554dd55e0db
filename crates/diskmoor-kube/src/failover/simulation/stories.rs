//! What happens to one Node, and how it must end.

use diskmoor_core::PowerState;
use serde_json::json;

use super::{api::is_out, cloud::ACCOUNT, kubernetes::held_for, world::World};
use crate::wire::{ATTACHMENTS, NODES, PODS};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Plot {
    /// The kubelet pauses again and again, as it does in every story in which the machine runs.
    Pauses,
    Stopped,
    Deleted,
    /// The machine is stopped, and is started again some time later.
    Restarted,
    /// The machine and the Node object are deleted.
    NodeDeleted,
    /// Another machine takes the Node over, and the old one is stopped or deleted.
    Replaced,
    /// The same, but nothing on the Node changes.
    ReplacedQuietly,
    /// The machine is in an account that the controller cannot see.
    OtherAccount,
}

const PLOTS: [(Plot, &str); 8] = [
    (Plot::Pauses, "pauses"),
    (Plot::Stopped, "stopped"),
    (Plot::Deleted, "deleted"),
    (Plot::Restarted, "restarted"),
    (Plot::NodeDeleted, "node-deleted"),
    (Plot::Replaced, "replaced"),
    (Plot::ReplacedQuietly, "replaced-quietly"),
    (Plot::OtherAccount, "other-account"),
];

#[derive(Debug)]
pub(super) struct Story {
    node: &'static str,
    plot: Plot,
    begins: u64,
    returns: u64,
    /// Its pod tolerates every taint.
    tolerates: bool,
    /// When its kubelet next pauses or resumes.
    next_turn: u64,
    /// Kubernetes' own wait applies if a replica is killed while neither Node nor stand-in exists.
    may_be_forgotten: bool,
}

impl Story {
    /// Sets up one Node for each plot.
    pub(super) fn cast(world: &mut World) -> Vec<Self> {
        let cast = |(plot, node): (Plot, &'static str)| {
            let machine = format!("{node}-vm");
            world.launch(
                node,
                &machine,
                if plot == Plot::OtherAccount { "theirs" } else { ACCOUNT },
            );
            let tolerates = plot != Plot::Stopped && world.chance(0.25);
            let tolerations = if tolerates { json!([{ "operator": "Exists" }]) } else { json!([]) };
            // Some Nodes have only a CSI node ID to go by.
            let is_rke2 = world.chance(0.3);
            let provider_id =
                if is_rke2 { format!("rke2://{node}") } else { format!("aws://{machine}") };
            world.register(node, &provider_id, &tolerations);
            if is_rke2 || world.chance(0.5) {
                let driver =
                    if world.chance(0.5) { "ebs.csi.aws.com" } else { "disks.example.com" };
                let ids = json!({ driver: machine }).to_string();
                let annotations = json!({ "csi.volume.kubernetes.io/nodeid": ids });
                world.patch(NODES, node, &json!({ "metadata": { "annotations": annotations } }));
            }
            let begins = world.rng.u64(40..120);
            let (returns, next_turn) = (begins + world.rng.u64(1..70), world.rng.u64(1..60));
            Self { node, plot, begins, returns, tolerates, next_turn, may_be_forgotten: false }
        };
        PLOTS.into_iter().map(cast).collect()
    }

    pub(super) fn advance(&mut self, world: &mut World, has_restarted: bool) {
        let (node, now) = (self.node, world.second);
        if now >= self.next_turn {
            let kubelet = world.kubelets.get_mut(node).unwrap();
            kubelet.paused = !kubelet.paused && now < 200;
            self.next_turn = now + world.rng.u64(15..45);
        }
        self.may_be_forgotten |= has_restarted && world.get(NODES, node).is_none();
        let is_stand_in =
            world.get(NODES, node).is_some_and(|it| it["status"]["nodeInfo"].is_null());
        if held_for(world, format!("stand-in {node}"), is_stand_in) == Some(200) {
            world.violations.push(format!("the stand-in for {node} has lived for 200 s"));
        }
        if now == self.begins {
            world.note(format!("the story of {node} begins"));
            self.begin(world);
        } else if now == self.returns && self.plot == Plot::Restarted {
            let machine = world.machine_of(node);
            (machine.power, machine.running_since) = (Some(PowerState::Running), now);
            world.report_boot(node);
        }
    }

    fn begin(&self, world: &mut World) {
        let node = self.node;
        let is_deleted = match self.plot {
            Plot::Pauses | Plot::OtherAccount => return,
            Plot::Stopped | Plot::Restarted => false,
            Plot::Deleted | Plot::NodeDeleted => true,
            Plot::Replaced | Plot::ReplacedQuietly => world.chance(0.5),
        };
        world.machine_of(node).power = (!is_deleted).then_some(PowerState::Stopped);
        match self.plot {
            Plot::NodeDeleted => world.delete(NODES, node),
            Plot::Replaced => {
                world.launch(node, &format!("{node}-vm-2"), ACCOUNT);
                world.report_boot(node);
                // Without this, the disk's holder would be evidence enough by itself.
                world.holders.remove(node);
            }
            Plot::ReplacedQuietly => world.launch(node, &format!("{node}-vm-2"), ACCOUNT),
            _ => {}
        }
    }

    pub(super) fn judge(&self, world: &mut World) {
        let node = self.node;
        let has = |collection| world.get(collection, node).is_some();
        let must_be_free = match self.plot {
            Plot::Stopped | Plot::Deleted => !self.tolerates,
            Plot::NodeDeleted => !self.may_be_forgotten,
            _ => false,
        };
        let faults = [
            (must_be_free && has(ATTACHMENTS), "is off and still has its volume"),
            (
                self.tolerates && self.plot != Plot::NodeDeleted && !has(PODS),
                "lost a tolerating pod",
            ),
            (self.plot == Plot::NodeDeleted && has(NODES), "still has a stand-in"),
            (
                world.is_alive(node) && world.get(NODES, node).is_some_and(is_out),
                "is back and still tainted",
            ),
        ];
        let found = faults.into_iter().filter(|(is_true, _)| *is_true);
        world.violations.extend(found.map(|(_, fault)| format!("{node} {fault}")));
    }
}
