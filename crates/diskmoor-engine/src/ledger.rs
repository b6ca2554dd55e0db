//! What this provider knows that a read may not show.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use diskmoor_core::{AttachState, Attachment, DiskId, InstanceId, Unsettled};
use tokio::time::Instant;

use crate::Link;

/// The disk comes first, so that one disk's entries lie together.
type Pair = (DiskId, InstanceId);

/// What reads should show after one of our writes.
#[derive(Clone, Debug)]
pub(crate) enum Expected {
    /// The instance holds the disk, with this attachment if we learnt it.
    Held(Option<Attachment>),
    Free,
}

#[derive(Debug)]
pub(crate) struct Ledger {
    stale_window: Duration,
    expected: BTreeMap<Pair, (Expected, Instant)>,
    /// In order of expiry.
    expiries: VecDeque<(Instant, Pair)>,
    /// Changes that were given up with their outcome unknown, until they are read again.
    unknown: BTreeMap<Pair, AttachState>,
}

fn pair(instance: &InstanceId, disk: &DiskId) -> Pair {
    (disk.clone(), instance.clone())
}

impl Ledger {
    pub(crate) fn new(stale_window: Duration) -> Self {
        let (expected, expiries, unknown) = Default::default();
        Self { stale_window, expected, expiries, unknown }
    }

    /// For the stale window, a read that disagrees with `expected` is not believed.
    pub(crate) fn expect(&mut self, instance: &InstanceId, disk: &DiskId, expected: Expected) {
        if self.stale_window.is_zero() {
            return;
        }
        let now = Instant::now();
        while let Some((_, old)) = self.expiries.pop_front_if(|(until, _)| *until <= now) {
            if self.expected.get(&old).is_some_and(|(_, until)| *until <= now) {
                self.expected.remove(&old);
            }
        }
        let until = now + self.stale_window;
        self.expected.insert(pair(instance, disk), (expected, until));
        self.expiries.push_back((until, pair(instance, disk)));
    }

    /// A new write was accepted, so what the last one led to says nothing any more.
    pub(crate) fn expect_nothing(&mut self, instance: &InstanceId, disk: &DiskId) {
        self.expected.remove(&pair(instance, disk));
    }

    fn expected(&self, instance: &InstanceId, disk: &DiskId) -> Option<&Expected> {
        let (expected, until) = self.expected.get(&pair(instance, disk))?;
        (Instant::now() < *until).then_some(expected)
    }

    /// Whether a read that shows `link` is likely stale.
    pub(crate) fn doubts_link(&self, instance: &InstanceId, disk: &DiskId, link: &Link) -> bool {
        match (self.expected(instance, disk), link) {
            (Some(Expected::Held(Some(ours))), Link::Attached(read)) => ours != read,
            _ => self.doubts(instance, disk, *link != Link::Detached),
        }
    }

    /// Whether a read that says `held` is likely stale.
    pub(crate) fn doubts(&self, instance: &InstanceId, disk: &DiskId, held: bool) -> bool {
        self.expected(instance, disk)
            .is_some_and(|expected| matches!(expected, Expected::Held(_)) != held)
    }

    /// The instances that reads should show as holding `disk`.
    pub(crate) fn expected_holders(&self, disk: &DiskId) -> impl Iterator<Item = &InstanceId> {
        let from = self.expected.range(pair(&InstanceId::new(""), disk)..);
        let instances = from.map_while(move |((of, instance), _)| (of == disk).then_some(instance));
        instances.filter(move |instance| self.doubts(instance, disk, false))
    }

    /// Every pair that a read could now contradict, and whether it should show as held.
    pub(crate) fn expectations(&self) -> Vec<(InstanceId, DiskId, bool)> {
        let now = Instant::now();
        let current = self.expected.iter().filter(|(_, (_, until))| now < *until);
        current
            .map(|((disk, instance), (expected, _))| {
                (instance.clone(), disk.clone(), matches!(expected, Expected::Held(_)))
            })
            .collect()
    }

    pub(crate) fn leave_unknown(&mut self, instance: &InstanceId, disk: &DiskId, was: AttachState) {
        self.unknown.insert(pair(instance, disk), was);
        let held = was == AttachState::Attaching;
        self.expect(instance, disk, if held { Expected::Held(None) } else { Expected::Free });
    }

    /// The change that was given up on this pair, if one was.
    pub(crate) fn unknown(&self, instance: &InstanceId, disk: &DiskId) -> Option<AttachState> {
        self.unknown.get(&pair(instance, disk)).copied()
    }

    /// The pair was seen at rest.
    pub(crate) fn settle(&mut self, instance: &InstanceId, disk: &DiskId) {
        self.unknown.remove(&pair(instance, disk));
    }

    /// A read that says `held` settles the pair if it shows the change as made.
    pub(crate) fn settle_if_shown(&mut self, instance: &InstanceId, disk: &DiskId, held: bool) {
        let was = self.unknown.get(&pair(instance, disk));
        if was.is_some_and(|was| (*was == AttachState::Attaching) == held) {
            self.settle(instance, disk);
        }
    }

    /// The instance is gone, and every question about it with it.
    pub(crate) fn settle_instance(&mut self, gone: &InstanceId) {
        self.unknown.retain(|(_, instance), _| instance != gone);
        self.expected.retain(|(_, instance), _| instance != gone);
    }

    pub(crate) fn unsettled(&self) -> Vec<Unsettled> {
        let entries = self.unknown.iter();
        entries.map(|((disk, on), was)| Unsettled::new(on.clone(), disk.clone(), *was)).collect()
    }
}
