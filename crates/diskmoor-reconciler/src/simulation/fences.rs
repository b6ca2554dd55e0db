//! The invariants of fencing, and what a power-off does to a node.

use diskmoor_contract::memory::PowerWrite;
use diskmoor_core::{InstanceId, PowerState, Presence};
use tokio::time::Instant;

use super::{
    agent::Machine,
    judge::{Judge, ROUND_TRIP},
};
use crate::EventKind;

impl Judge {
    /// Judges the stops that the cloud has accepted, and ends the machines that they have stopped.
    pub(super) fn check_power(&mut self) {
        for write in self.cloud.take_power_writes() {
            self.note(format_args!("cloud: {} {}", write.state, write.instance));
            if let Some(why) = self.fault_in_stop(&write) {
                self.break_invariant(format!("{} is powered off {why}", write.instance));
            }
        }
        for agent in &mut self.agents {
            if self.cloud.power(&agent.id) == Presence::Present(PowerState::Stopped) {
                agent.machine = Machine::Stopped;
                agent.mounts.clear();
            }
        }
    }

    /// A stop that was on its way when the record changed is a race that no one can rule out.
    fn fault_in_stop(&self, write: &PowerWrite) -> Option<&'static str> {
        let is_before = |at: Option<&Instant>| at.is_some_and(|at| write.at > *at + ROUND_TRIP);
        if write.state != PowerState::Stopping || self.fence_after.is_none() {
            Some("or on, which the policy does not ask for")
        } else if write.instance == self.independent {
            Some("though it does its own attaching")
        } else if is_before(self.healthy_since.get(&write.instance)) {
            Some("while it is healthy")
        } else {
            is_before(self.removed_since.get(&write.instance)).then_some("after its removal")
        }
    }

    /// Judges the decision to fence, by the records that the reconciler has been given.
    pub(super) fn hear_of_fence(&mut self, node: &InstanceId, kind: &EventKind) {
        match kind {
            EventKind::Fencing => {
                if let Some(why) = self.fault_in_decision(node) {
                    self.break_invariant(format!("{node} is fenced {why}"));
                }
                self.is_first_try = self.fenced.insert(node.clone());
            }
            EventKind::FenceFailed(error) if self.is_first_try && !error.may_have_happened() => {
                self.fenced.remove(node);
            }
            _ => {}
        }
    }

    fn fault_in_decision(&self, node: &InstanceId) -> Option<&'static str> {
        let waited = self.unhealthy_since.get(node).map(Instant::elapsed);
        let others = self.agents.iter().filter(|agent| agent.id != *node);
        let (healthy, unhealthy): (Vec<_>, Vec<_>) =
            others.filter_map(|agent| agent.record).partition(|record| record.healthy);
        if waited.zip(self.fence_after).is_none_or(|(waited, wait)| waited < wait) {
            Some("too soon")
        } else if healthy.len() <= unhealthy.len() {
            Some("without a healthy majority")
        } else {
            self.fenced.iter().any(|other| other != node).then_some("beyond the limit")
        }
    }
}
