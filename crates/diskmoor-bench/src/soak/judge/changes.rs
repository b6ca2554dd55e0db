//! Each attach and detach in the record must be one that a caller wanted at the time.

use std::time::Duration;

use diskmoor_sim::unstable::Phase;

use super::{Finding, Judge, Kind};
use crate::soak::{
    call::{Operation, Pair, Time},
    history::can_write,
};

/// The record shows a deleted instance's disks leaving just before it shows the deletion.
const DELETION: Duration = Duration::from_secs(1);

impl Judge<'_> {
    pub(super) fn unwanted_changes(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (pair, timeline) in &self.history.links {
            for (&(_, before), &(at, after)) in timeline.iter().zip(&timeline[1..]) {
                let Some(kind) = self.fault_in_step(pair, at, before, after) else { continue };
                let text = format!("{pair:?} went from {before:?} to {after:?}");
                findings.push(Finding { kind, at, disk: Some(pair.disk.clone()), text });
            }
        }
        findings.extend(self.history.endangered.iter().map(|disk| Finding {
            kind: Kind::Endangered,
            at: Time::ZERO,
            disk: Some(disk.clone()),
            text: format!("a request put the data on {disk} at risk"),
        }));
        findings
    }

    fn fault_in_step(
        &self,
        pair: &Pair,
        at: Time,
        before: Option<Phase>,
        after: Option<Phase>,
    ) -> Option<Kind> {
        let powers = |from, to| self.history.powers(&pair.instance, from, to).into_iter();
        let attaches = match (before, after) {
            (None, Some(_)) => true,
            (Some(Phase::Attached), None) if powers(at, at + DELETION).any(|it| it.is_none()) => {
                return None;
            }
            (Some(Phase::Attached | Phase::Attaching), Some(Phase::Detaching))
            | (Some(Phase::Attached), None) => false,
            // A change ends, or rolls back.
            _ => return None,
        };
        if self.history.bystanders.contains(pair) {
            return (!attaches).then_some(Kind::BystanderDetached);
        }
        let wanted = self.open_calls(pair, at, at).any(|call| match call.call.operation {
            Operation::Detach { only_if_stopped: true, .. } => {
                !attaches && !powers(call.began, at).all(can_write)
            }
            ref operation => operation.is_attach() == attaches,
        });
        (!wanted).then_some(Kind::UnaskedChange)
    }
}
