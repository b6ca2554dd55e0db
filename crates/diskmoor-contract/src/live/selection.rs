//! Which cases are safe, and what each needs.

use crate::{Case, cases};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Needs {
    /// It calls neither `attach` nor `detach`.
    Reads,
    Writes,
    /// Writes, and a first instance that runs.
    Running,
    /// Writes, and a disk that is not made for sharing.
    Exclusive,
    /// It stops and starts the first instance, which must run.
    Power,
}

/// Each uses at most two instances and one disk, and no tuning of its own.
const SAFE: &[(&str, Needs)] = &[
    ("c01_a_live_instance_exists", Needs::Reads),
    ("c04_questions_leave_a_disk_where_it_is", Needs::Reads),
    ("c05_answers_agree_with_the_disks_holders", Needs::Reads),
    ("c05_a_disk_is_attached_only_to_its_holder", Needs::Writes),
    ("c06_attach_returns_with_the_disk_attached", Needs::Writes),
    ("c06_a_repeat_returns_the_same_attachment", Needs::Writes),
    ("c07_a_disk_held_elsewhere_is_refused_by_name", Needs::Writes),
    ("c07_of_two_attaches_at_once_exactly_one_wins", Needs::Writes),
    ("c07_sharing_needs_a_disk_made_for_it", Needs::Exclusive),
    ("c08_detach_returns_with_the_disk_free_to_move", Needs::Writes),
    ("c08_detach_of_a_free_disk_succeeds", Needs::Writes),
    ("c08_detach_leaves_another_holder_its_disk", Needs::Writes),
    ("c08_only_if_stopped_refuses_a_running_instance", Needs::Running),
    ("c10_identical_calls_at_once_agree", Needs::Writes),
    ("c13_every_spelling_of_an_instance_is_that_instance", Needs::Reads),
    ("c13_every_spelling_of_a_disk_is_that_disk", Needs::Reads),
    ("c13_a_malformed_id_in_a_question_is_invalid_input", Needs::Reads),
    ("c13_a_malformed_id_in_a_change_is_invalid_input", Needs::Writes),
    ("c13_an_id_stays_data_in_a_question", Needs::Reads),
    ("c15_an_instance_is_powered_off_and_on_again", Needs::Power),
];

/// The safe cases, those that only read first.
pub(super) fn safe_cases() -> Vec<(Case, Needs)> {
    let needs = |case: Case| Some((case, SAFE.iter().find(|(name, _)| *name == case.name())?.1));
    let mut safe: Vec<_> = cases().into_iter().filter_map(needs).collect();
    safe.sort_by_key(|(_, needs)| *needs != Needs::Reads);
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_a_case() {
        assert_eq!(safe_cases().len(), SAFE.len());
    }
}
