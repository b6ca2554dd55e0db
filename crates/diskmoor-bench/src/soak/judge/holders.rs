//! No disk here is made for sharing, so none may have two holders.

use std::collections::{BTreeMap, BTreeSet};

use diskmoor_sim::{
    Cloud, Power,
    unstable::{Event, Phase},
};

use super::{Finding, Judge, Kind};
use crate::soak::call::{Pair, Time};

/// A disk's holders, each with the time when its attach began.
type Holders<'a> = BTreeMap<&'a str, Time>;

impl Judge<'_> {
    /// Replays the record. A holder runs unless it is stopped, and holds from the start of its
    /// attach to the end of its detach.
    pub(super) fn double_holders(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut disks = BTreeMap::<&str, Holders<'_>>::new();
        let mut stopped = BTreeSet::<&str>::new();
        for (at, event) in &self.history.events {
            let mut find = |kind, disk: &str, holders: &Holders<'_>| {
                let text = format!("{disk} is held by {:?}", holders.keys());
                findings.push(Finding { kind, at: *at, disk: Some(disk.to_owned()), text });
            };
            let two_run = |holders: &Holders<'_>, stopped: &BTreeSet<&str>| {
                holders.keys().filter(|holder| !stopped.contains(**holder)).count() > 1
            };
            match event {
                Event::Link { instance, disk, phase } => {
                    let holders = disks.entry(disk).or_default();
                    if phase.is_none() {
                        holders.remove(&**instance);
                    } else if !holders.contains_key(&**instance) {
                        let (new, others) = (Pair::new(instance, disk), holders.clone());
                        holders.insert(instance, *at);
                        if two_run(holders, &stopped) {
                            find(Kind::TwoRunningHolders, disk, holders);
                        } else if !others.is_empty() {
                            let raced = others.iter().all(|other| self.raced(&new, *at, other));
                            let kind =
                                if raced { Kind::RaceForStoppedVm } else { Kind::TwoHolders };
                            find(kind, disk, holders);
                        }
                    }
                }
                Event::Power(instance, Power::Stopped) => _ = stopped.insert(instance),
                Event::Power(instance, _) if stopped.contains(&**instance) => {
                    stopped.remove(&**instance);
                    for (disk, holders) in &disks {
                        if holders.contains_key(&**instance) && two_run(holders, &stopped) {
                            find(Kind::TwoRunningHolders, disk, holders);
                        }
                    }
                }
                _ => {}
            }
        }
        findings
    }

    /// Whether two clients attached the disk at once on vSphere, the later one asking before the
    /// earlier one's attach could be seen.
    fn raced(&self, later: &Pair, at: Time, (holder, since): (&&str, &Time)) -> bool {
        let earlier = Pair::new(holder, &later.disk);
        let attaches =
            |pair, at| self.open_calls(pair, at, at).filter(|it| it.call.operation.is_attach());
        self.history.cloud == Cloud::Vsphere
            && attaches(later, at).any(|second| {
                self.history.phases(&earlier, second.began, at).contains(&Some(Phase::Attaching))
                    && attaches(&earlier, *since).any(|it| it.call.client != second.call.client)
            })
    }
}
