//! Bad IDs, files and answers: no panic, no hang, and nothing concluded that was not said.

mod answers;
mod excuses;
mod files;
mod ids;
mod limits;
mod panics;
mod scene;

use diskmoor_contract::Suite;

pub use files::check_damaged_files;
use scene::{Change, Question};

use crate::{Adapter, paused};

pub(crate) fn add_to<A: Adapter + Clone>(mut suite: Suite, adapter: &A) -> Suite {
    macro_rules! add {
        ($($name:literal: $test:path $(, $argument:expr)?;)+) => {$(
            let copy = adapter.clone();
            let test = || paused(panics::none_in($test(copy $(, $argument)?)));
            suite = suite.test(concat!("garbled::", $name), test);
        )+};
    }
    add! {
        "answers_about_power": answers::to_question, Question::Power;
        "answers_about_attached_disks": answers::to_question, Question::Attached;
        "answers_about_one_disk": answers::to_question, Question::Disk;
        "answers_about_many_instances": answers::to_question, Question::Instances;
        "answers_about_many_disks": answers::to_question, Question::Disks;
        "answers_during_an_attach": answers::during_change, Change::Attach;
        "answers_during_a_detach": answers::during_change, Change::Detach;
        "a_damaged_id_is_refused_or_is_another_id": ids::damaged_ids;
        "a_huge_id_is_refused_before_any_request": limits::id_length;
        "a_huge_answer_is_refused": limits::answer_size;
        "a_deeply_nested_answer_does_no_harm": limits::nesting;
        "a_listing_without_end_is_given_up": limits::endless_pages;
    }
    suite
}
