//! The evidence on whether one Node is the instance that it names. Time is an argument.

use std::time::Duration;

use diskmoor_core::{PowerState, Presence};
use tokio::time::Instant;

use crate::{
    identity::{Identity, Mismatch},
    lookup::{Answer, NoAnswer},
    machine_ids::MachineIds,
};

/// One renewal can be on its way when a machine stops. A second shows a kubelet that still runs.
const RENEWALS_THAT_DISAGREE: u32 = 2;
/// A watch that has lagged delivers old renewals in a burst, and a burst counts once.
const BURST: Duration = Duration::from_millis(500);

/// Whether the cloud's "stopped" or "gone" is about the Node's machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Trust {
    /// The instance has been seen, and nothing says that the Node is another machine.
    Believed,
    /// These credentials have never shown the instance, so "gone" proves nothing.
    NeverSeen,
    Mismatch(Mismatch),
}

#[derive(Debug)]
pub(super) struct Evidence {
    /// `None` until the cloud has shown an instance for this Node.
    identity: Option<Identity>,
    /// The latest answer about the Node's present IDs, and when it was asked for.
    latest: Option<(Result<Answer, NoAnswer>, Instant)>,
    /// Set while the cloud's last word is "stopped" or "gone".
    since_off: Option<Renewals>,
    /// Since when every answer has shown a machine that is neither off nor starting.
    on_since: Option<Instant>,
    /// How many questions in a row have failed.
    failures: u32,
    /// Something has happened that the latest answer does not cover.
    outdated: bool,
    /// Since when the Node has had its present IDs.
    named_at: Instant,
}

#[derive(Debug, Default)]
struct Renewals {
    count: u32,
    last: Option<Instant>,
}

impl Evidence {
    pub(super) fn new(now: Instant) -> Self {
        let (identity, latest, since_off, on_since) = Default::default();
        Self { identity, latest, since_off, on_since, failures: 0, outdated: false, named_at: now }
    }

    /// For how long the Node has had its present IDs.
    pub(super) fn age_of_ids(&self, now: Instant) -> Duration {
        now - self.named_at
    }

    pub(super) fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref()
    }

    pub(super) fn latest(&self) -> Option<&Result<Answer, NoAnswer>> {
        self.latest.as_ref().map(|(answer, _)| answer)
    }

    pub(super) fn asked_at(&self) -> Option<Instant> {
        self.latest.as_ref().map(|(_, at)| *at)
    }

    pub(super) fn on_since(&self) -> Option<Instant> {
        self.on_since
    }

    pub(super) fn failures(&self) -> u32 {
        self.failures
    }

    /// Whether the cloud should be asked now, without waiting for the next round.
    pub(super) fn needs_answer(&self) -> bool {
        self.latest.is_none() || self.outdated
    }

    /// The Node has a new boot, `systemUUID` or ID.
    pub(super) fn ids_changed(&mut self, now: Instant) {
        (self.latest, self.on_since, self.named_at) = (None, None, now);
    }

    /// The Node's annotation has a new value, which another replica may have written. Its mismatch
    /// is taken over, but only an answer of our own clears one.
    pub(super) fn annotation_changed(&mut self, stored: Option<&Identity>) {
        let Some(stored) = stored.filter(|stored| Some(*stored) != self.identity()) else { return };
        if self.identity.is_none() || stored.mismatch.is_some() {
            self.identity = Some(stored.clone());
        }
        self.outdated |= self.identity().is_some_and(|identity| identity.mismatch.is_some());
    }

    /// The Lease was renewed. `resumed` says that it did not count as moving before.
    pub(super) fn lease_renewed(&mut self, ids: &MachineIds, resumed: bool, now: Instant) {
        let trust = self.trust(ids);
        self.outdated |= resumed && matches!(trust, Trust::Mismatch(_));
        let Some(renewals) = &mut self.since_off else { return };
        if renewals.last.is_some_and(|last| now - last < BURST) {
            return;
        }
        (renewals.count, renewals.last) = (renewals.count.saturating_add(1), Some(now));
        if trust == Trust::NeverSeen {
            return;
        }
        // Most likely the machine has been started, and a new answer says so before any warning.
        self.outdated |= renewals.count <= RENEWALS_THAT_DISAGREE;
        if renewals.count >= RENEWALS_THAT_DISAGREE
            && let Some(identity) = &mut self.identity
        {
            identity.mismatch.get_or_insert(Mismatch::RenewedWhileOff);
        }
    }

    /// Takes in the cloud's answer to a question about `ids` that was asked at `asked_at`. Says
    /// false, and drops the answer, if a question that was asked later has been answered already.
    pub(super) fn answered(
        &mut self,
        ids: &MachineIds,
        outcome: Result<Answer, NoAnswer>,
        asked_at: Instant,
        lease_moves: bool,
    ) -> bool {
        if self.asked_at().is_some_and(|later| later > asked_at) {
            return false;
        }
        self.outdated = false;
        self.failures = if outcome.is_ok() { 0 } else { self.failures.saturating_add(1) };
        if let Ok(answer) = &outcome {
            self.learn(ids, answer, lease_moves);
            let is_on = !answer.power.is_stopped_or_gone()
                && answer.power != Presence::Present(PowerState::Starting);
            self.on_since = self.on_since.or(Some(asked_at)).filter(|_| is_on);
        }
        self.latest = Some((outcome, asked_at));
        true
    }

    fn learn(&mut self, ids: &MachineIds, answer: &Answer, lease_moves: bool) {
        if self.identity.take_if(|known| !known.is_of(&answer.instance)).is_some() {
            self.since_off = None;
        }
        let is_off = answer.power.is_stopped_or_gone();
        self.since_off = is_off.then(|| self.since_off.take().unwrap_or_default());
        if !answer.power.is_gone() {
            let identity =
                self.identity.get_or_insert_with(|| Identity::new(&answer.cloud, &answer.instance));
            identity.id.clone_from(&answer.name);
            answer.scope.iter().for_each(|scope| identity.set_scope(scope));
        }
        let Some(identity) = &mut self.identity else { return };
        // An old machine that is still stopping when a new one takes over must not count.
        let agrees = answer.power == Presence::Present(PowerState::Running)
            && lease_moves
            && answer.mismatch.is_none();
        if (agrees || identity.machine.is_empty()) && !ids.fingerprint().is_empty() {
            ids.fingerprint().clone_into(&mut identity.machine);
        }
        if agrees || answer.mismatch.is_some() {
            identity.mismatch.clone_from(&answer.mismatch);
        }
    }

    pub(super) fn trust(&self, ids: &MachineIds) -> Trust {
        let Some(identity) = &self.identity else { return Trust::NeverSeen };
        if let Some(Ok(answer)) = self.latest()
            && answer.power.is_gone()
            && !(identity.is_of(&answer.instance)
                && identity.was_seen_in(&answer.cloud, answer.scope.as_ref()))
        {
            return Trust::NeverSeen;
        }
        identity.mismatch_with(ids.fingerprint()).map_or(Trust::Believed, Trust::Mismatch)
    }

    /// Whether a kubelet has gone on renewing the Lease since the cloud said stopped or gone.
    pub(super) fn outlives_instance(&self) -> bool {
        self.since_off.as_ref().is_some_and(|renewals| renewals.count >= RENEWALS_THAT_DISAGREE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ON: Presence<PowerState> = Presence::Present(PowerState::Running);
    const OFF: Presence<PowerState> = Presence::Present(PowerState::Stopped);

    struct Case {
        evidence: Evidence,
        ids: MachineIds,
        now: Instant,
    }

    impl Case {
        fn new() -> Self {
            let ids = MachineIds { system_uuid: "first".into(), ..MachineIds::default() };
            Self { evidence: Evidence::new(Instant::now()), ids, now: Instant::now() }
        }

        fn answer(&mut self, power: Presence<PowerState>, lease_moves: bool) -> Trust {
            let (name, instance) = ("i".into(), "i".into());
            let answer =
                Answer { cloud: "aws".into(), name, instance, power, mismatch: None, scope: None };
            self.evidence.answered(&self.ids, Ok(answer), self.now, lease_moves);
            self.evidence.trust(&self.ids)
        }

        fn renew(&mut self, after_millis: u64) -> Trust {
            self.now += Duration::from_millis(after_millis);
            self.evidence.lease_renewed(&self.ids, false, self.now);
            self.evidence.trust(&self.ids)
        }
    }

    #[test]
    fn gone_is_believed_only_of_an_instance_that_was_seen() {
        let mut case = Case::new();
        assert_eq!(case.answer(Presence::Gone, true), Trust::NeverSeen);
        assert_eq!(case.answer(OFF, false), Trust::Believed);
        assert_eq!(case.answer(Presence::Gone, false), Trust::Believed);
    }

    #[test]
    fn two_renewals_after_off_disagree_until_the_instance_is_on_under_a_moving_lease() {
        let (mut case, mismatch) = (Case::new(), Trust::Mismatch(Mismatch::RenewedWhileOff));
        case.answer(OFF, true);
        assert_eq!([case.renew(10_000), case.renew(1)], [Trust::Believed, Trust::Believed]);
        assert!(case.evidence.needs_answer());
        case.answer(OFF, true);
        assert_eq!(case.renew(10_000), mismatch);
        assert_eq!(case.answer(OFF, false), mismatch);
        assert_eq!(case.answer(ON, false), mismatch);
        assert_eq!(case.answer(ON, true), Trust::Believed);
    }

    #[test]
    fn a_new_system_uuid_disagrees_until_the_instance_is_seen_on() {
        let mut case = Case::new();
        case.answer(ON, true);
        case.ids.system_uuid = "second".into();
        for power in [Presence::Present(PowerState::Stopping), OFF] {
            assert_eq!(case.answer(power, true), Trust::Mismatch(Mismatch::SystemUuid));
        }
        assert_eq!(case.answer(ON, true), Trust::Believed);
        assert_eq!(case.answer(OFF, false), Trust::Believed);
    }

    #[test]
    fn another_replicas_mismatch_is_taken_over_and_its_all_clear_is_not() {
        let mut case = Case::new();
        case.answer(ON, true);
        let clear = case.evidence.identity().unwrap().clone();
        let mut doubted = clear.clone();
        doubted.mismatch = Some(Mismatch::RenewedWhileOff);
        case.evidence.annotation_changed(Some(&doubted));
        case.evidence.annotation_changed(Some(&clear));
        assert_eq!(case.evidence.trust(&case.ids), Trust::Mismatch(Mismatch::RenewedWhileOff));
        assert!(case.evidence.needs_answer());
    }
}
