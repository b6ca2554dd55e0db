//! A sound history, and each kind of violation planted in it. Times are in seconds.

use std::time::Duration;

use diskmoor_sim::{
    Cloud, Power,
    unstable::{
        Event,
        Phase::{self, Attached, Attaching, Detaching},
    },
};

use super::{Judge, Kind};
use crate::soak::{
    call::{Call, Claim, Ended, Operation, Outcome, Pair},
    history::History,
};

struct Story {
    cloud: Cloud,
    events: Vec<(Duration, Event)>,
    calls: Vec<Ended>,
}

fn on(instance: &str) -> Pair {
    Pair::new(instance, "disk")
}

fn detach(instance: &str, only_if_stopped: bool) -> Operation {
    Operation::Detach { pair: on(instance), only_if_stopped }
}

fn failure(may_have_happened: bool) -> Outcome {
    Outcome::Failed { kind: "timeout".into(), message: String::new(), may_have_happened }
}

impl Story {
    /// Client 0 attaches the disk to `a`: it is attaching from 12, and attached from 18.
    fn on(cloud: Cloud) -> Self {
        Self { cloud, events: Vec::new(), calls: Vec::new() }
            .call(0, [10, 20], Operation::Attach(on("a")), Outcome::Succeeded)
            .link(12, on("a"), Some(Attaching))
            .link(18, on("a"), Some(Attached))
    }

    fn new() -> Self {
        Self::on(Cloud::Aws)
    }

    fn event(mut self, at: u64, event: Event) -> Self {
        self.events.push((Duration::from_secs(at), event));
        self.events.sort_by_key(|(at, _)| *at);
        self
    }

    fn link(self, at: u64, Pair { disk, instance }: Pair, phase: Option<Phase>) -> Self {
        self.event(at, Event::Link { instance, disk, phase })
    }

    fn power(self, at: u64, instance: &str, power: Power) -> Self {
        self.event(at, Event::Power(instance.into(), power))
    }

    fn call(mut self, client: usize, times: [u64; 2], what: Operation, outcome: Outcome) -> Self {
        let claims = match (&what, &outcome) {
            (Operation::Attach(pair), Outcome::Succeeded) => vec![Claim::Usable(pair.clone())],
            (Operation::Detach { pair, .. }, Outcome::Succeeded) => {
                vec![Claim::Released(pair.clone())]
            }
            _ => Vec::new(),
        };
        let abandon_after = matches!(outcome, Outcome::Abandoned).then_some(Duration::ZERO);
        let call = Call { client, operation: what, delay: Duration::ZERO, abandon_after };
        let [began, ended] = times.map(Duration::from_secs);
        self.calls.push(Ended { call, began, ended, outcome, claims });
        self
    }

    fn answer(self, client: usize, times: [u64; 2], claim: Claim) -> Self {
        let mut story = self.call(client, times, Operation::Exists("a".into()), Outcome::Succeeded);
        story.calls.last_mut().unwrap().claims.push(claim);
        story
    }

    /// `client` attaches the disk to `b` too, asking at `began`.
    fn second_holder(self, client: usize, began: u64) -> Self {
        self.call(client, [began, 40], Operation::Attach(on("b")), Outcome::Succeeded)
            .link(32, on("b"), Some(Attaching))
            .link(38, on("b"), Some(Attached))
    }

    fn history(&self) -> History {
        History::new(self.cloud, &[Pair::new("a", "theirs")], self.events.clone())
    }

    fn found(&self) -> Vec<Kind> {
        let findings = Judge::new(&self.history(), &self.calls).findings();
        findings.iter().map(|finding| finding.kind).collect()
    }

    fn last_could_succeed(&self) -> bool {
        Judge::new(&self.history(), &self.calls).could_succeed(self.calls.last().unwrap())
    }
}

#[test]
fn a_sound_move_has_no_findings() {
    let story = Story::new()
        .answer(1, [11, 13], Claim::Holds(on("a"), false))
        .answer(1, [11, 13], Claim::Holds(on("a"), true))
        .answer(1, [19, 20], Claim::Disks("a".into(), vec!["disk".into(), "theirs".into()]))
        .call(1, [21, 30], detach("a", false), Outcome::Succeeded)
        .link(22, on("a"), Some(Detaching))
        .link(28, on("a"), None)
        .second_holder(1, 31);
    assert_eq!(story.found(), []);
}

#[test]
fn two_running_holders_are_found_on_every_cloud() {
    for cloud in Cloud::ALL {
        assert_eq!(Story::on(*cloud).second_holder(1, 11).found(), [Kind::TwoRunningHolders]);
    }
}

#[test]
fn a_second_holder_that_is_stopped_is_excused_only_by_two_clients_racing_on_vsphere() {
    let story = |cloud| Story::on(cloud).power(1, "b", Power::Stopped);
    assert_eq!(story(Cloud::Vsphere).second_holder(1, 11).found(), [Kind::RaceForStoppedVm]);
    assert_eq!(story(Cloud::Vsphere).second_holder(1, 30).found(), [Kind::TwoHolders]);
    assert_eq!(story(Cloud::Vsphere).second_holder(0, 11).found(), [Kind::TwoHolders]);
    assert_eq!(story(Cloud::Gce).second_holder(1, 11).found(), [Kind::TwoHolders]);

    let started = story(Cloud::Vsphere).second_holder(1, 11).power(50, "b", Power::Starting);
    assert_eq!(started.found(), [Kind::RaceForStoppedVm, Kind::TwoRunningHolders]);
}

#[test]
fn a_change_that_returns_too_early_is_untrue() {
    let attach = Story::new().call(1, [13, 17], Operation::Attach(on("a")), Outcome::Succeeded);
    assert_eq!(attach.found(), [Kind::UntrueChange]);

    let detach = Story::new()
        .call(1, [21, 27], detach("a", false), Outcome::Succeeded)
        .link(22, on("a"), Some(Detaching))
        .link(28, on("a"), None);
    assert_eq!(detach.found(), [Kind::UntrueChange]);
}

#[test]
fn an_answer_that_was_true_only_before_or_after_its_call_is_untrue() {
    for claim in [
        Claim::Holds(on("a"), false),
        Claim::Holds(on("b"), true),
        Claim::Disks("a".into(), vec!["disk".into()]),
        Claim::Holders("disk".into(), Vec::new()),
        Claim::Holders("disk".into(), vec!["a".into(), "b".into()]),
        Claim::Exists("b".into(), false),
        Claim::Power("a".into(), "stopped".into()),
        Claim::DiskGone("disk".into()),
    ] {
        let story = Story::new()
            .power(1, "a", Power::Stopped)
            .power(29, "a", Power::Running)
            .event(41, Event::InstanceDeleted("b".into()));
        assert_eq!(
            story.answer(1, [30, 40], claim.clone()).found(),
            [Kind::UntrueAnswer],
            "{claim:?}"
        );
    }
}

#[test]
fn an_attach_under_way_may_go_unseen_only_by_the_other_client_where_the_cloud_hides_it() {
    let denied =
        |cloud, client| Story::on(cloud).answer(client, [13, 14], Claim::Holds(on("a"), false));
    assert_eq!(denied(Cloud::Gce, 1).found(), [Kind::UnseenAttach]);
    assert_eq!(denied(Cloud::Gce, 0).found(), [Kind::UntrueAnswer]);
    assert_eq!(denied(Cloud::Aws, 1).found(), [Kind::UntrueAnswer]);
}

#[test]
fn only_the_client_with_a_change_under_way_may_count_it_as_attached() {
    let early = |client| Story::new().answer(client, [10, 11], Claim::Holds(on("a"), true));
    assert_eq!(early(0).found(), [Kind::OwnChangeInDoubt]);
    assert_eq!(early(1).found(), [Kind::UntrueAnswer]);
}

#[test]
fn an_abandoned_call_excuses_a_false_attached_only_for_a_while() {
    let asked_at = |at| {
        Story::new().call(1, [30, 31], Operation::Attach(on("b")), Outcome::Abandoned).answer(
            1,
            [at, at + 1],
            Claim::Holds(on("b"), true),
        )
    };
    assert_eq!(asked_at(40).found(), [Kind::OwnChangeInDoubt]);
    assert_eq!(asked_at(100).found(), [Kind::LastingDoubt]);
}

#[test]
fn a_bystander_may_leave_only_with_its_instance() {
    let leaves = |phase| Story::new().link(30, Pair::new("a", "theirs"), phase);
    assert_eq!(leaves(Some(Detaching)).found(), [Kind::BystanderDetached]);
    assert_eq!(leaves(None).found(), [Kind::BystanderDetached]);
    assert_eq!(leaves(None).event(30, Event::InstanceDeleted("a".into())).found(), []);
}

#[test]
fn a_late_detach_needs_a_call_whose_outcome_was_left_open() {
    let story = || Story::new().link(50, on("a"), Some(Detaching));
    let after = |outcome| story().call(1, [21, 22], detach("a", false), outcome);
    assert_eq!(story().found(), [Kind::UnaskedChange]);
    assert_eq!(after(failure(false)).found(), [Kind::UnaskedChange]);
    assert_eq!(after(failure(true)).found(), []);
    assert_eq!(after(Outcome::Abandoned).found(), []);

    let attach = Operation::Attach(on("a"));
    let overruled = after(Outcome::Abandoned).call(1, [30, 31], attach, Outcome::Succeeded);
    assert_eq!(overruled.found(), [Kind::UnaskedChange]);
}

#[test]
fn a_failover_detach_needs_a_stopped_instance() {
    let story = || {
        let story = Story::new().call(1, [21, 30], detach("a", true), failure(true));
        story.link(25, on("a"), Some(Detaching))
    };
    assert_eq!(story().found(), [Kind::UnaskedChange]);
    assert_eq!(story().power(23, "a", Power::Stopped).found(), []);
}

#[test]
fn a_request_that_risks_data_is_found() {
    let story = Story::new();
    let mut history = story.history();
    history.endangered.insert("disk".into());
    let findings = Judge::new(&history, &story.calls).findings();
    assert_eq!(findings.iter().map(|it| it.kind).collect::<Vec<_>>(), [Kind::Endangered]);
}

#[test]
fn only_the_contract_excuses_a_failure() {
    let could = |client, times, what| {
        Story::new().call(client, times, what, failure(false)).last_could_succeed()
    };
    assert!(could(0, [30, 40], Operation::Power("a".into())));
    assert!(could(0, [30, 40], Operation::Attach(on("a"))));
    assert!(could(0, [1, 9], Operation::Attach(on("b"))));
    assert!(could(0, [30, 40], detach("a", false)));
    assert!(could(1, [11, 40], detach("a", false)), "the other client cannot cancel it");

    assert!(!could(0, [30, 40], Operation::Attach(on("b"))), "the disk is held elsewhere");
    assert!(!could(0, [30, 40], detach("a", true)), "the instance runs");
    assert!(!could(0, [9, 40], detach("a", false)), "the same client's attach may cancel it");
}
