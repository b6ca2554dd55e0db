//! The truth about a cloud whose operations take time and can hang.
//!
//! It accepts a second holder, and a detach from a running instance, so that only the engine
//! stands between a caller and those faults. An instance's zone is the first letter of its ID.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use diskmoor_core::*;
use tokio::time::Instant;

/// How long a link's past is kept. No call in these tests lasts as long.
const HISTORY: Duration = Duration::from_secs(600);

/// A disk's states on one instance, each with the time from which it holds. An operation under way
/// has its end in here already.
type Timeline = Vec<(Instant, Option<AttachState>)>;

/// A write that reached the cloud.
#[derive(Debug)]
pub(crate) struct Write {
    /// Such as `force d1 a1`.
    pub(crate) line: String,
    pub(crate) was_stopped: bool,
    pub(crate) at: Instant,
}

#[derive(Debug, Default)]
pub(crate) struct Model {
    links: BTreeMap<DiskId, BTreeMap<InstanceId, Timeline>>,
    pub(crate) stopped: BTreeSet<InstanceId>,
    /// The stops (true) and starts under way, each with the time at which it ends.
    pub(crate) power_changes: BTreeMap<InstanceId, (bool, Instant)>,
    /// How long the next stop or start of each of these instances takes, instead of two seconds.
    pub(crate) slow_power: BTreeMap<InstanceId, Duration>,
    /// The next stops or starts are accepted, and their operations fail with these.
    pub(crate) power_failures: Vec<Error>,
    /// When each instance was last seen to be stopped (true) and to run.
    pub(crate) last_power: BTreeMap<(InstanceId, bool), Instant>,
    /// Reads of these instances show this power, whatever the truth.
    pub(crate) stale_power: BTreeMap<InstanceId, PowerState>,
    /// The unique ID of each machine that has one.
    pub(crate) machines: BTreeMap<InstanceId, u32>,
    pub(crate) deleted: BTreeSet<InstanceId>,
    /// Each of these zones holds its replies back until the given time.
    pub(crate) hung_zones: BTreeMap<char, Instant>,
    /// How long the next operation on each of these disks takes, instead of one second.
    pub(crate) slow_disks: BTreeMap<DiskId, Duration>,
    /// The next write for each of these disks or instances takes effect, and its reply is lost.
    pub(crate) lost_replies: BTreeSet<DiskId>,
    /// What the next writes are refused with.
    pub(crate) refusals: Vec<Error>,
    pub(crate) writes: Vec<Write>,
    /// The safety rules that were broken.
    pub(crate) violations: Vec<String>,
}

fn state_at(timeline: &Timeline, time: Instant) -> Option<AttachState> {
    timeline.iter().rfind(|(from, _)| *from <= time).and_then(|(_, state)| *state)
}

pub(crate) fn zone(instance: &InstanceId) -> char {
    instance.as_str().chars().next().unwrap()
}

impl Model {
    /// The instances that held `disk` at `time`.
    pub(crate) fn holders(
        &self,
        disk: &DiskId,
        time: Instant,
    ) -> BTreeMap<InstanceId, AttachState> {
        let links = self.links.get(disk).into_iter().flatten();
        let links = links.filter(|(instance, _)| !self.deleted.contains(*instance));
        links.filter_map(|(id, timeline)| Some((id.clone(), state_at(timeline, time)?))).collect()
    }

    /// The instance with the disks that it held at `time`, and its present power.
    pub(crate) fn instance(&self, id: &InstanceId, time: Instant) -> Presence<InstanceStatus> {
        if self.deleted.contains(id) {
            return Presence::Gone;
        }
        let power = self.stale_power.get(id).copied().unwrap_or(self.power(id));
        let machine = self.machines.get(id).map(u32::to_string).unwrap_or_default();
        let mut status = InstanceStatus::new(id.clone(), power, machine);
        for (disk, links) in &self.links {
            if let Some(state) = links.get(id).and_then(|timeline| state_at(timeline, time)) {
                status.disks.insert(disk.clone(), AttachedDisk::new(state));
            }
        }
        Presence::Present(status)
    }

    pub(crate) fn power(&self, id: &InstanceId) -> PowerState {
        match self.power_changes.get(id) {
            Some((true, _)) => PowerState::Stopping,
            Some((false, _)) => PowerState::Starting,
            None if self.stopped.contains(id) => PowerState::Stopped,
            None => PowerState::Running,
        }
    }

    /// Ends the stops and starts that are due, and notes the power of `instances`.
    pub(crate) fn catch_up(&mut self, instances: &[InstanceId]) {
        let now = Instant::now();
        for (id, (is_stop, _)) in self.power_changes.extract_if(.., |_, (_, end)| *end <= now) {
            _ = if is_stop { self.stopped.insert(id) } else { self.stopped.remove(&id) };
        }
        for id in instances.iter().filter(|id| !self.power_changes.contains_key(*id)) {
            self.last_power.insert((id.clone(), self.stopped.contains(id)), now);
        }
    }

    pub(crate) fn begin_power(&mut self, id: &InstanceId, is_stop: bool) {
        let line = format!("{} {id}", if is_stop { "stop" } else { "start" });
        self.writes.push(Write {
            line,
            was_stopped: self.stopped.contains(id),
            at: Instant::now(),
        });
        let takes = self.slow_power.remove(id).unwrap_or(Duration::from_secs(2));
        self.power_changes.insert(id.clone(), (is_stop, Instant::now() + takes));
    }

    /// Every state that the link has had since `since`.
    pub(crate) fn states_since(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        since: Instant,
    ) -> Vec<Option<AttachState>> {
        let Some(timeline) = self.links.get(disk).and_then(|links| links.get(instance)) else {
            return vec![None];
        };
        let later = timeline.iter().filter(|(from, _)| (since..=Instant::now()).contains(from));
        later.map(|(_, state)| *state).chain([state_at(timeline, since)]).collect()
    }

    /// Starts an attach or a detach, in place of any operation under way on that link.
    pub(crate) fn begin(&mut self, instance: &InstanceId, disk: &DiskId, attach: bool) {
        let takes = self.slow_disks.remove(disk).unwrap_or(Duration::from_secs(1));
        let (during, after) = match attach {
            true => (AttachState::Attaching, Some(AttachState::Attached)),
            false => (AttachState::Detaching, None),
        };
        let now = Instant::now();
        let timeline = self.timeline(instance, disk);
        timeline.retain(|(from, _)| *from <= now);
        let old = timeline.iter().filter(|(from, _)| *from + HISTORY < now).count();
        timeline.drain(..old.saturating_sub(1));
        timeline.extend([(now, Some(during)), (now + takes, after)]);
    }

    /// Sets a link's state, as another client would have left it.
    pub(crate) fn set(&mut self, instance: &str, disk: &str, state: AttachState) {
        *self.timeline(&instance.into(), &disk.into()) = vec![(Instant::now(), Some(state))];
    }

    /// Makes the next operation on `disk` outlast any test.
    pub(crate) fn hang(&mut self, disk: &str) {
        self.slow_disks.insert(disk.into(), Duration::from_secs(1_000_000));
    }

    pub(crate) fn hang_zone(&mut self, zone: char, time: Duration) {
        self.hung_zones.insert(zone, Instant::now() + time);
    }

    /// Drops every fault that has been set up and has not struck yet.
    pub(crate) fn end_trouble(&mut self) {
        self.slow_disks.clear();
        self.slow_power.clear();
        self.lost_replies.clear();
        self.refusals.clear();
    }

    /// The last writes to `disk`, latest first, to explain a violation.
    pub(crate) fn recent_writes(&self, disk: &DiskId) -> Vec<String> {
        let writes = self.writes.iter().rev().filter(|write| write.line.contains(disk.as_str()));
        writes.take(4).map(|write| format!("{} {:?} ago", write.line, write.at.elapsed())).collect()
    }

    pub(crate) fn lines(&self) -> Vec<&str> {
        self.writes.iter().map(|write| write.line.as_str()).collect()
    }

    fn timeline(&mut self, instance: &InstanceId, disk: &DiskId) -> &mut Timeline {
        self.links.entry(disk.clone()).or_default().entry(instance.clone()).or_default()
    }
}
