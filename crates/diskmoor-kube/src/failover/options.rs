//! The controller's settings.

use std::{str::FromStr, time::Duration};

use diskmoor_core::{Error, Result};

use crate::{
    NodeSelector,
    input::{check_name, invalid},
};

/// The settings of a [`Failover`](crate::Failover). Start from `default()`, which only reports.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FailoverOptions {
    /// Whether to act. Otherwise only Events and the leader's Lease are written.
    pub enforce: bool,
    /// The Nodes to look after. All, by default.
    pub selector: NodeSelector,
    /// How many of them may have an out-of-service taint at once. Nodes that had no volume are
    /// counted apart, under the same limit. The default is 20%.
    pub max_nodes_out: NodeLimit,
    /// Whether to delete the pods that Kubernetes is evicting, which saves up to 20 s, and those
    /// that it has failed to evict. On by default.
    pub delete_pods: bool,
    /// How long a Node's Lease must stand still before the cloud is asked. The default is 12 s,
    /// for kubelets that renew every 10 s.
    pub stall_after: Duration,
    /// The name of the Lease that elects the leader. The default is `diskmoor-failover`.
    pub lease_name: String,
    /// That Lease's namespace. The default is [`Cluster::default_namespace`](crate::Cluster::default_namespace).
    pub lease_namespace: Option<String>,
    /// How long a silent leader keeps the lead: from 3 s to an hour, and 15 s by default.
    pub lease_duration: Duration,
    /// Whether to create a short-lived stand-in for a Node that is deleted with volumes attached.
    /// Without one, Kubernetes frees them after about seven minutes. On by default.
    pub stand_ins: bool,
    /// Power off the machine of a Node that holds a volume, once its Lease has stood still for this
    /// long while most other Nodes' Leases moved. The default is never.
    pub fence_after: Option<Duration>,
    /// How many Nodes may be fenced at once. Each holds its place, here and under
    /// [`max_nodes_out`](Self::max_nodes_out), until it returns or is deleted. The default is one.
    pub max_nodes_fenced: NodeLimit,
    /// Whether control-plane Nodes may be fenced. Off by default.
    pub fence_control_plane: bool,
    /// Whether to fence a machine whose local disks a stop erases. Off by default.
    pub fence_discard_local_data: bool,
    /// Whether to power a fenced machine on again once its volumes have left. That is not done
    /// twice within an hour for one Node, or for one volume. Off by default.
    pub restart_fenced: bool,
}

impl Default for FailoverOptions {
    fn default() -> Self {
        Self {
            enforce: false,
            selector: NodeSelector::default(),
            max_nodes_out: NodeLimit::Percent(20),
            delete_pods: true,
            stall_after: Duration::from_secs(12),
            lease_name: "diskmoor-failover".to_owned(),
            lease_namespace: None,
            lease_duration: Duration::from_secs(15),
            stand_ins: true,
            fence_after: None,
            max_nodes_fenced: NodeLimit::Count(1),
            fence_control_plane: false,
            fence_discard_local_data: false,
            restart_fenced: false,
        }
    }
}

impl FailoverOptions {
    pub(super) fn check(&self) -> Result<()> {
        check_name(&self.lease_name)?;
        self.lease_namespace.as_deref().map_or(Ok(()), check_name)?;
        if self.stall_after < Duration::from_secs(1) {
            return Err(invalid("a Node's Lease must stall for 1s or more"));
        }
        if !(3..=3600).contains(&self.lease_duration.as_secs()) {
            return Err(invalid("the leader's Lease must last from 3s to 1h"));
        }
        if self.fence_after.is_some_and(|wait| wait.is_zero()) {
            return Err(invalid("the wait before fencing must be above zero"));
        }
        self.max_nodes_out.checked().and(self.max_nodes_fenced.checked()).map(drop)
    }
}

/// A number of Nodes, written as `3` or `20%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeLimit {
    /// This many.
    Count(usize),
    /// This share of the selected Nodes, rounded down, and at least one.
    Percent(u8),
}

impl NodeLimit {
    pub(super) fn of(self, nodes: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (nodes * usize::from(percent) / 100).max(1),
        }
    }

    fn checked(self) -> Result<Self> {
        match self {
            Self::Count(1..) | Self::Percent(1..=100) => Ok(self),
            _ => Err(bad_limit()),
        }
    }
}

fn bad_limit() -> Error {
    invalid("a limit on Nodes is a count from 1, or a share from 1% to 100%")
}

impl FromStr for NodeLimit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let limit = match text.trim().strip_suffix('%') {
            Some(percent) => percent.parse().map(Self::Percent),
            None => text.trim().parse().map(Self::Count),
        };
        limit.map_err(|_| bad_limit())?.checked()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_a_count_or_a_share() {
        let of = |text: &str, nodes| text.parse::<NodeLimit>().unwrap().of(nodes);
        assert_eq!([of("3", 100), of("20%", 3), of("20%", 14), of("100%", 7)], [3, 1, 2, 7]);
        for text in ["", "0", "0%", "101%", "-1", "1.5", "%"] {
            assert!(text.parse::<NodeLimit>().is_err(), "{text}");
        }
    }
}
