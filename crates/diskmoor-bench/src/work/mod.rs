//! What is measured.

mod burst;
pub(crate) mod csi;
mod fleet;
mod lone;

use anyhow::{Context, Result};
use diskmoor::Cloud;
use futures::future::try_join_all;

use crate::report::{Row, Rows};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Work {
    /// Lone attaches and detaches: the time and requests that we add
    Lone,
    /// The reconciler's failover of one disk
    Failover,
    /// 16 disks at once to one VM
    OneVm,
    /// 1,000 attaches at once over 200 instances
    Burst,
    /// Power and disks of 5,000 and of 50,000 instances
    Fleet,
    /// The lists of 5,000 instances and their 50,000 disks
    List,
    /// The reconciler with 5,000 nodes and 50,000 disks
    Reconciler,
    /// 100,000 operations, a tenth of them abandoned
    Churn,
    /// 1,000 calls at once on the CSI service
    Csi,
}

pub(crate) struct Plan {
    pub(crate) clouds: Vec<Cloud>,
    pub(crate) quick: bool,
}

impl Plan {
    fn size<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }

    /// For work that mostly waits.
    async fn together(&self, work: impl AsyncFn(&Self, Cloud) -> Result<Rows>) -> Result<Vec<Row>> {
        let on =
            async |cloud: &Cloud| work(self, *cloud).await.with_context(|| format!("on {cloud}"));
        let rows = try_join_all(self.clouds.iter().map(on)).await?;
        Ok(rows.into_iter().flat_map(|rows| rows.rows).collect())
    }

    /// For work that keeps the machine busy.
    async fn in_turn(&self, work: impl AsyncFn(&Self, Cloud) -> Result<Rows>) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for cloud in &self.clouds {
            rows.extend(work(self, *cloud).await.with_context(|| format!("on {cloud}"))?.rows);
        }
        Ok(rows)
    }
}

impl Work {
    pub(crate) async fn run(self, plan: &Plan) -> Result<Vec<Row>> {
        match self {
            Self::Lone => plan.together(lone::operations).await,
            Self::Failover => plan.together(lone::failovers).await,
            Self::OneVm => plan.together(burst::one_vm).await,
            Self::Burst => plan.together(burst::many_vms).await,
            Self::Fleet => plan.in_turn(fleet::inspection).await,
            Self::List => plan.in_turn(fleet::listing).await,
            Self::Reconciler => Ok(fleet::reconciler(plan).await?.rows),
            Self::Churn => plan.in_turn(fleet::churn).await,
            Self::Csi => Ok(csi::calls(plan).await?.rows),
        }
    }
}
