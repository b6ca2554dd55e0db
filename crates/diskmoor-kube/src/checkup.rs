//! Whether each Node's instance can be found, before an outage depends on it.

use diskmoor_core::{InstanceId, Result, VolumeProvider, plain_line};
use futures::future::join_all;

use crate::{
    Cluster,
    identity::{Identity, Mismatch},
    lookup::{self, Effort, NoAnswer},
    machine_ids::{INSTANCE_ANNOTATION, MachineIds},
    marks::kubelet_reports,
    wire::{self, Node},
};

/// What the cloud shows of one Node's machine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeCheck {
    /// The Node's name.
    pub node: String,
    /// Its instance's resolved ID, if it names one.
    pub instance: Option<InstanceId>,
    /// What the cloud said, or what is wrong, as one plain line.
    pub detail: String,
    /// What to do, if something is wrong.
    pub cure: Option<String>,
}

impl Cluster {
    /// Asks the cloud about every Node's machine, as a [`Failover`](crate::Failover) would. It only
    /// reads.
    pub async fn check_nodes(&self, provider: &dyn VolumeProvider) -> Result<Vec<NodeCheck>> {
        let mut nodes = Vec::new();
        self.for_each(wire::NODES, None, |node: Node| nodes.push(node)).await?;
        Ok(join_all(nodes.iter().map(|node| check(provider, node))).await)
    }
}

async fn check(provider: &dyn VolumeProvider, node: &Node) -> NodeCheck {
    let (ids, stored) = (MachineIds::of(node), Identity::of(node).ok().flatten());
    let outcome = lookup::ask(provider, &ids, stored.as_ref(), Effort::Bulk).await;
    let mut detail = lookup::describe(provider.name(), &outcome);
    let cure = match &outcome {
        Err(NoAnswer::NoInstance(_)) => Some(format!(
            "Name its instance in the annotation {INSTANCE_ANNOTATION}, or install the cloud's CSI driver on it"
        )),
        Err(NoAnswer::Failed(_)) => {
            Some("Use a login, an account and a region that can read its instance".to_owned())
        }
        Ok(answer) => match answer.mismatch_with(&ids, stored.as_ref()) {
            Some(mismatch) => {
                detail = format!("{detail}, but {}", mismatch.explain());
                Some(Mismatch::CURE.to_owned())
            }
            None if answer.power.is_stopped_or_gone() && kubelet_reports(node) => {
                detail.push_str(", but its kubelet reports");
                Some(format!("Check the account and the region. {}", Mismatch::CURE))
            }
            None => None,
        },
    };
    let instance = outcome.ok().map(|answer| answer.instance);
    NodeCheck { node: node.metadata.name.clone(), instance, detail: plain_line(detail), cure }
}
