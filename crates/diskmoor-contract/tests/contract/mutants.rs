//! The suite bites: for each clause, wrong providers that one of its cases catches.

use std::collections::BTreeSet;

use diskmoor_contract::{
    Case, Outcome, Step, Suite, cases,
    memory::{MemoryCloud, MemoryRig},
};

use crate::{
    flawed::{Flaw, Flawed, PASSWORD},
    slow,
};

#[rustfmt::skip]
const CAUGHT_BY: &[(Flaw, &str)] = &[
    (Flaw::TakesAnErrorForGone, "c01_a_denial_is_an_error"),
    (Flaw::CachesAbsence, "c01_absence_is_never_cached"),
    (Flaw::TakesStoppedForGone, "c02_a_stopped_instance_exists_and_keeps_its_disks"),
    (Flaw::TakesSuspendedForStopped, "c03_a_paused_instance_is_suspended"),
    (Flaw::TakesUnknownForStopped, "c03_a_lost_host_is_unknown"),
    (Flaw::DetachesFromStoppedWhenAsked, "c04_questions_leave_a_stopped_instance_its_disk"),
    (Flaw::AnswersForAnyHolder, "c05_a_disk_is_attached_only_to_its_holder"),
    (Flaw::AnswersUnderItsOwnSpelling, "c05_answers_come_under_the_callers_spelling"),
    (Flaw::ReturnsBeforeTheAttachEnds, "c06_attach_waits_for_the_operation"),
    (Flaw::DropsReadOnly, "c06_read_only_is_enforced_or_unsupported"),
    (Flaw::TakesFromAStoppedHolder, "c07_a_stopped_holder_keeps_its_disk"),
    (Flaw::SharesUnasked, "c07_sharing_needs_the_callers_request"),
    (Flaw::DetachesFromAnyHolder, "c08_detach_leaves_another_holder_its_disk"),
    (Flaw::ReadsPowerOnlyOnce, "c08_only_if_stopped_reads_power_again_after_queueing"),
    (Flaw::AlwaysForces, "c09_a_detach_that_hangs_or_fails_is_never_forced"),
    (Flaw::DetachesTheBootDisk, "c09_a_boot_disk_is_never_detached"),
    (Flaw::ReportsOneSlotForAll, "c10_attaches_at_once_get_distinct_slots"),
    (Flaw::WritesBackTheListItRead, "c10_an_attach_made_meanwhile_is_not_undone"),
    (Flaw::ForgetsWhatItSent, "c11_a_detach_outlasts_a_dropped_attach_that_the_cloud_does_not_show"),
    (Flaw::PollsForEver, "c11_nothing_polls_for_ever"),
    (Flaw::FlattensErrors, "c12_a_denial_keeps_the_clouds_code_and_text"),
    (Flaw::TakesAcceptedForDone, "c12_an_attach_that_fails_after_acceptance_is_a_failure"),
    (Flaw::TakesMalformedForGone, "c13_a_malformed_id_in_a_question_is_invalid_input"),
    (Flaw::PastesIdsIntoUrls, "c13_an_id_stays_data_in_a_question"),
    (Flaw::PrintsItsPassword, "c14_no_secret_is_in_debug_output"),
    (Flaw::QuotesItsPasswordInErrors, "c14_no_secret_is_in_errors"),
    (Flaw::LogsItsPassword, "c14_no_secret_is_in_logs"),
    (Flaw::TakesAnAcceptedStopForDone, "c15_a_lost_host_is_an_error_that_may_have_happened"),
    (Flaw::DeletesToStop, "c15_power_off_keeps_the_instance_and_its_disks"),
    (Flaw::AlwaysDiscardsLocalData, "c15_local_disks_are_erased_only_on_request"),
    (Flaw::StopsWhateverHasTheName, "c15_a_new_machine_of_the_same_name_is_spared"),
    (Flaw::QueuesItsPowerOff, "c15_power_off_overtakes_a_hung_attach"),
    (Flaw::TakesAFailedListForEmpty, "c16_a_failed_page_is_not_left_out"),
    (Flaw::IgnoresTags, "c16_a_tag_or_a_name_selects_disks"),
    (Flaw::ReadsOneAtATime, "c17_a_hung_zone_delays_no_question_about_another"),
    (Flaw::ChangesOneAtATime, "c17_a_hung_attach_does_not_pin_another_disk"),
];

pub(crate) fn add_to(suite: Suite) -> Suite {
    let suite = suite
        .test("mutants::every_clause_has_one", every_clause_has_one)
        .test("mutants::a_layer_opts_in_to_power_changes", a_layer_opts_in_to_power_changes);
    CAUGHT_BY.iter().fold(suite, |suite, &(flaw, name)| {
        suite.test(&format!("mutants::{}_catches_{flaw:?}", &name[..3]), move || caught(flaw, name))
    })
}

async fn every_clause_has_one() -> Step {
    let clauses: BTreeSet<_> = CAUGHT_BY.iter().map(|(_, name)| case(name).clause()).collect();
    assert_eq!(clauses, (1..=17).collect());
    Ok(())
}

async fn caught(flaw: Flaw, name: &str) -> Step {
    tokio::time::pause();
    assert_eq!(run(Flaw::None, name).await, Outcome::Passed, "the flaw is not what fails it");
    let outcome = run(flaw, name).await;
    let Outcome::Failed(reason) = outcome else { panic!("{name} misses it: {outcome:?}") };
    assert!(!reason.contains("panicked") && !reason.contains("still running"), "{reason}");
    assert!(!reason.contains(PASSWORD), "the suite itself prints the secret");
    Ok(())
}

async fn a_layer_opts_in_to_power_changes() -> Step {
    let rig = MemoryRig::new(MemoryCloud::default()).wrapping(|inner| inner);
    let outcome = case("c15_an_instance_is_powered_off_and_on_again").run(&rig).await;
    assert!(matches!(outcome, Outcome::Skipped(_)), "{outcome:?}");
    Ok(())
}

async fn run(flaw: Flaw, name: &str) -> Outcome {
    let cloud = MemoryCloud::new(slow());
    let rig = MemoryRig::new(cloud.clone()).secret(PASSWORD);
    case(name)
        .run(
            &rig.wrapping(move |inner| Flawed::new(flaw, inner, cloud.clone()))
                .with_power_changes()
                .with_listing(),
        )
        .await
}

fn case(name: &str) -> Case {
    cases().into_iter().find(|case| case.name() == name).expect("a case of that name")
}
