//! The simulator's own record, arranged to be asked what held when.

use std::collections::{BTreeMap, BTreeSet};

use diskmoor_sim::{
    Cloud, Power,
    unstable::{Event, Phase},
};

use super::call::{Pair, Time};

/// Each value with the time from which it held, the first from zero.
type Timeline<T> = Vec<(Time, T)>;

const NEVER_LINKED: &[(Time, Option<Phase>)] = &[(Time::ZERO, None)];
const ALWAYS_RUNNING: &[(Time, Option<Power>)] = &[(Time::ZERO, Some(Power::Running))];

pub(super) struct History {
    pub(super) cloud: Cloud,
    pub(super) events: Vec<(Time, Event)>,
    pub(super) bystanders: BTreeSet<Pair>,
    /// Disks that a client forced off, deleted or marked for deletion, or that were boot disks.
    pub(super) endangered: BTreeSet<String>,
    /// `None` while the instance does not hold the disk.
    pub(super) links: BTreeMap<Pair, Timeline<Option<Phase>>>,
    /// `None` once the instance is gone.
    power: BTreeMap<String, Timeline<Option<Power>>>,
}

impl History {
    /// Before `events`, every instance runs and only `bystanders` are attached.
    pub(super) fn new(cloud: Cloud, bystanders: &[Pair], events: Vec<(Time, Event)>) -> Self {
        let attached = |pair: &Pair| (pair.clone(), vec![(Time::ZERO, Some(Phase::Attached))]);
        let mut links: BTreeMap<_, _> = bystanders.iter().map(attached).collect();
        let mut power = BTreeMap::new();
        for (at, event) in &events {
            let (instance, state) = match event {
                Event::Link { instance, disk, phase } => {
                    let timeline = links.entry(Pair::new(instance, disk));
                    timeline.or_insert_with(|| NEVER_LINKED.to_vec()).push((*at, *phase));
                    continue;
                }
                Event::Power(instance, state) => (instance, Some(*state)),
                Event::InstanceDeleted(instance) => (instance, None),
                Event::Accepted(_) | Event::Finished(_) => continue,
            };
            let timeline = power.entry(instance.clone());
            timeline.or_insert_with(|| ALWAYS_RUNNING.to_vec()).push((*at, state));
        }
        let bystanders = bystanders.iter().cloned().collect();
        Self { cloud, events, bystanders, endangered: BTreeSet::new(), links, power }
    }

    /// Every phase that the link was in at some instant from `from` to `to`.
    pub(super) fn phases(&self, pair: &Pair, from: Time, to: Time) -> Vec<Option<Phase>> {
        during(self.links.get(pair).map_or(NEVER_LINKED, Vec::as_slice), from, to)
    }

    /// The same for an instance's power.
    pub(super) fn powers(&self, instance: &str, from: Time, to: Time) -> Vec<Option<Power>> {
        during(self.power.get(instance).map_or(ALWAYS_RUNNING, Vec::as_slice), from, to)
    }

    /// Every pair that `disk` was ever part of.
    pub(super) fn pairs_of<'a>(&'a self, disk: &'a str) -> impl Iterator<Item = &'a Pair> {
        let from_first = self.links.range(Pair::new("", disk)..).map(|(pair, _)| pair);
        from_first.take_while(move |pair| pair.disk == disk)
    }
}

/// Whether an instance in this state could write to a disk.
pub(super) fn can_write(power: Option<Power>) -> bool {
    power.is_some_and(|power| power != Power::Stopped)
}

fn during<T: Copy>(timeline: &[(Time, T)], from: Time, to: Time) -> Vec<T> {
    let first = timeline.partition_point(|(at, _)| *at <= from).saturating_sub(1);
    timeline[first..].iter().take_while(|(at, _)| *at <= to).map(|(_, value)| *value).collect()
}
