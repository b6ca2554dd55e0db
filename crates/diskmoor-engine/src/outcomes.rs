//! What this provider knows about its finished changes that a read may not show.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use diskmoor_core::{
    AttachState, Attachment, DiskId, InstanceId, PowerState, Unsettled, UnsettledPower,
};
use tokio::time::Instant;

use crate::driver::Link;

/// How long an unknown outcome is remembered if nobody reads its disk or instance again. No cloud
/// keeps an operation running for that long.
const UNKNOWN_KEEPS: Duration = Duration::from_secs(24 * 3600);
/// How long a finished power change is remembered, for the reads that began before its end.
const POWER_KEEPS: Duration = Duration::from_secs(3600);

/// What reads should show after one of our writes.
#[derive(Clone, Debug)]
pub(crate) enum Expected {
    /// The instance holds the disk, with this attachment if we learnt it.
    Held(Option<Attachment>),
    Free,
    /// A write with an unknown outcome has closely followed the opposite one. A stale read could
    /// show either state, so none is believed.
    Unsure,
}

impl Expected {
    /// Whether a read that says `held` is likely stale.
    pub(crate) fn contradicts(&self, held: bool) -> bool {
        !matches!((self, held), (Self::Held(_), true) | (Self::Free, false))
    }
}

/// What reads of one disk should show, by instance.
#[derive(Debug, Default)]
pub(crate) struct Expectations(Vec<(InstanceId, Expected)>);

impl Expectations {
    fn on(&self, instance: &InstanceId) -> Option<&Expected> {
        self.0.iter().find(|(on, _)| on == instance).map(|(_, expected)| expected)
    }

    /// Whether a read that shows `link` on `instance` is likely stale.
    pub(crate) fn contradict_link(&self, instance: &InstanceId, link: &Link) -> bool {
        match (self.on(instance), link) {
            (Some(Expected::Held(Some(ours))), Link::Attached(read)) => ours != read,
            _ => self.contradict(instance, *link != Link::Detached),
        }
    }

    /// Whether a read that says `held` about `instance` is likely stale.
    pub(crate) fn contradict(&self, instance: &InstanceId, held: bool) -> bool {
        self.on(instance).is_some_and(|expected| expected.contradicts(held))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(InstanceId, Expected)> {
        self.0.iter()
    }
}

#[derive(Debug)]
pub(crate) struct Outcomes {
    /// For the cloud's stale window, a read that disagrees with these is not believed.
    expected: PairMap<Expected>,
    /// The changes that ended with their outcome unknown, until a read shows it.
    unknown: PairMap<AttachState>,
    /// The last power change that was sent to each instance, while it matters.
    power: BTreeMap<InstanceId, PowerOutcome>,
}

#[derive(Debug)]
struct PowerOutcome {
    /// `Stopping` or `Starting`.
    state: PowerState,
    /// A read that began before this may not show the change.
    missed_until: Instant,
    is_unknown: bool,
    ended: Instant,
}

impl Outcomes {
    pub(crate) fn new(stale_window: Duration) -> Self {
        let (expected, unknown) = (PairMap::new(stale_window), PairMap::new(UNKNOWN_KEEPS));
        Self { expected, unknown, power: BTreeMap::new() }
    }

    /// Records the end of a power change that was sent, and that reads may miss for `lag`.
    pub(crate) fn record_power(
        &mut self,
        instance: &InstanceId,
        state: PowerState,
        is_unknown: bool,
        lag: Duration,
        now: Instant,
    ) {
        self.power.retain(|_, it| {
            now - it.ended < if it.is_unknown { UNKNOWN_KEEPS } else { POWER_KEEPS }
        });
        let outcome = PowerOutcome { state, missed_until: now + lag, is_unknown, ended: now };
        self.power.insert(instance.clone(), outcome);
    }

    /// A read has shown the instance at the end of `state`, so such a change's outcome is known.
    pub(crate) fn settle_power(&mut self, instance: &InstanceId, state: PowerState) {
        if let Some(outcome) = self.power.get_mut(instance).filter(|it| it.state == state) {
            outcome.is_unknown = false;
        }
    }

    /// The power change of ours that a read which began at `began` may have missed.
    pub(crate) fn missed_power(&self, instance: &InstanceId, began: Instant) -> Option<PowerState> {
        self.power.get(instance).filter(|it| began < it.missed_until).map(|it| it.state)
    }

    pub(crate) fn unsettled_power(&self, now: Instant) -> Vec<UnsettledPower> {
        let unknown =
            self.power.iter().filter(|(_, it)| it.is_unknown && now - it.ended < UNKNOWN_KEEPS);
        unknown.map(|(instance, it)| UnsettledPower::new(instance.clone(), it.state)).collect()
    }

    pub(crate) fn expect(&mut self, on: &InstanceId, disk: &DiskId, state: Expected, now: Instant) {
        self.expected.insert(on, disk, state, now);
    }

    pub(crate) fn clear_expected(&mut self, instance: &InstanceId, disk: &DiskId) {
        self.expected.remove(instance, disk);
    }

    /// What a read of `disk` that began at `began` should show.
    pub(crate) fn expected_of_disk(&self, disk: &DiskId, began: Instant) -> Expectations {
        let entries = self.expected.of_disk(disk, began);
        Expectations(entries.map(|(on, expected)| (on.clone(), expected.clone())).collect())
    }

    /// What a read of `instance` that began at `began` should show.
    pub(crate) fn expected_of_instance(
        &self,
        instance: &InstanceId,
        began: Instant,
    ) -> impl Iterator<Item = (&DiskId, &Expected)> {
        let disks = self.expected.disks_of(instance);
        disks.filter_map(move |disk| Some((disk, self.expected.get(instance, disk, began)?)))
    }

    /// Records that a change which was taking `disk` through `state` ended with its outcome unknown.
    pub(crate) fn record_unknown(
        &mut self,
        instance: &InstanceId,
        disk: &DiskId,
        state: AttachState,
        now: Instant,
    ) {
        self.unknown.insert(instance, disk, state, now);
        let held = state == AttachState::Attaching;
        let expected = match self.expected.get(instance, disk, now) {
            Some(earlier) if earlier.contradicts(held) => Expected::Unsure,
            _ if held => Expected::Held(None),
            _ => Expected::Free,
        };
        self.expect(instance, disk, expected, now);
    }

    pub(crate) fn unknown(
        &self,
        on: &InstanceId,
        disk: &DiskId,
        now: Instant,
    ) -> Option<AttachState> {
        self.unknown.get(on, disk, now).copied()
    }

    pub(crate) fn clear_unknown(&mut self, instance: &InstanceId, disk: &DiskId) {
        self.unknown.remove(instance, disk);
    }

    /// Drops every record about an instance that is gone.
    pub(crate) fn forget_instance(&mut self, gone: &InstanceId) {
        self.unknown.remove_instance(gone);
        self.expected.remove_instance(gone);
        self.power.remove(gone);
    }

    pub(crate) fn unsettled(&self, now: Instant) -> Vec<Unsettled> {
        let current = self.unknown.by_disk.iter().filter(|(_, (_, until))| now < *until);
        current
            .map(|((disk, on), (was, _))| Unsettled::new(on.clone(), disk.clone(), *was))
            .collect()
    }
}

/// A value for each pair of a disk and an instance, which expires and can be found from either.
#[derive(Debug)]
struct PairMap<V> {
    lifetime: Duration,
    by_disk: BTreeMap<(DiskId, InstanceId), (V, Instant)>,
    by_instance: BTreeSet<(InstanceId, DiskId)>,
    by_expiry: BTreeSet<(Instant, InstanceId, DiskId)>,
    /// The empty IDs, which sort first and so begin every range.
    least: (InstanceId, DiskId),
}

impl<V> PairMap<V> {
    fn new(lifetime: Duration) -> Self {
        let (by_disk, by_instance, by_expiry) = Default::default();
        Self { lifetime, by_disk, by_instance, by_expiry, least: ("".into(), "".into()) }
    }

    fn insert(&mut self, instance: &InstanceId, disk: &DiskId, value: V, now: Instant) {
        if self.lifetime.is_zero() {
            return;
        }
        while let Some((_, instance, disk)) =
            self.by_expiry.first().filter(|(until, ..)| *until <= now).cloned()
        {
            self.remove(&instance, &disk);
        }
        self.remove(instance, disk);
        let until = now + self.lifetime;
        self.by_disk.insert((disk.clone(), instance.clone()), (value, until));
        self.by_instance.insert((instance.clone(), disk.clone()));
        self.by_expiry.insert((until, instance.clone(), disk.clone()));
    }

    fn remove(&mut self, instance: &InstanceId, disk: &DiskId) {
        if let Some((_, until)) = self.by_disk.remove(&(disk.clone(), instance.clone())) {
            self.by_instance.remove(&(instance.clone(), disk.clone()));
            self.by_expiry.remove(&(until, instance.clone(), disk.clone()));
        }
    }

    fn remove_instance(&mut self, instance: &InstanceId) {
        for disk in self.disks_of(instance).cloned().collect::<Vec<_>>() {
            self.remove(instance, &disk);
        }
    }

    fn get(&self, instance: &InstanceId, disk: &DiskId, at: Instant) -> Option<&V> {
        let (value, until) = self.by_disk.get(&(disk.clone(), instance.clone()))?;
        (at < *until).then_some(value)
    }

    fn of_disk(&self, disk: &DiskId, at: Instant) -> impl Iterator<Item = (&InstanceId, &V)> {
        let from = self.by_disk.range((disk.clone(), self.least.0.clone())..);
        from.take_while(move |((of, _), _)| of == disk)
            .filter_map(move |((_, on), (value, until))| (at < *until).then_some((on, value)))
    }

    fn disks_of(&self, instance: &InstanceId) -> impl Iterator<Item = &DiskId> {
        let from = self.by_instance.range((instance.clone(), self.least.1.clone())..);
        from.map_while(move |(on, disk)| (on == instance).then_some(disk))
    }
}
