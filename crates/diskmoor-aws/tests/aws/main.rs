//! The AWS provider on the simulator: the contract, EC2's own traps, and the recorded answers.

#![allow(clippy::unwrap_used)]

mod adapter;
mod answers;
mod cards;
mod chain;
mod changes;
mod front;
mod logins;
mod power;
mod profiles;
mod reads;
mod samples;
mod scene;
mod stale;

use std::process::ExitCode;

use diskmoor_testkit::add_tests;

fn main() -> ExitCode {
    if let Some(status) = chain::run_as_child() {
        return status;
    }
    add_tests!(
        diskmoor_testkit::suite(adapter::AwsAdapter),
        #[paused]
        answers::{
            every_error_code_has_its_kind,
            a_cut_answer_is_an_error,
            an_answer_with_a_hole_is_an_error,
            the_request_id_is_read_from_the_body,
            a_quoted_request_is_left_out,
            a_page_loop_ends,
            pages_that_never_end_are_refused_early,
        },
        #[paused]
        cards::{
            volumes_are_spread_over_both_cards,
            a_type_with_one_card_is_sent_no_index,
            a_failed_look_up_leaves_the_first_card,
        },
        #[paused]
        power::{
            a_stop_skips_the_guest_and_is_never_forced,
            a_type_that_cannot_be_read_may_have_an_instance_store,
            an_instance_that_can_only_be_terminated_is_unsupported,
        },
        chain::{
            variables_and_a_ca_bundle,
            a_profile,
            web_identity_is_never_logged,
            what_is_missing_is_named,
        },
        #[paused]
        changes::{
            the_node_gets_both_paths,
            names_rotate,
            a_name_that_the_image_claims_is_passed_over,
            a_hung_attach_is_withdrawn_and_tried_under_another_name,
            an_attach_that_hangs_over_the_limit_fails_and_frees_the_volume,
            a_hundred_volumes_at_once_get_a_name_each,
            a_busy_volume_is_neither_usable_nor_free,
            force_ends_a_busy_detach,
            a_volume_is_shared_by_16_and_no_more,
            a_volume_held_by_a_managed_resource_is_not_taken,
            an_attach_waits_out_passing_states,
            an_attach_is_refused_in_final_states,
            a_revoked_key_is_a_denial,
            a_marketplace_volume_is_refused_at_once_unless_the_instance_is_stopped,
            a_root_volume_stays_even_when_stopped_or_attaching,
            a_terminated_instance_lets_go_gradually,
            a_late_detach_spares_the_next_holder,
        },
        front::{
            bad_describes_are_refused,
            bad_writes_are_refused,
            filters_omit_and_match_wildcards,
            each_action_has_its_own_bucket,
            a_wrong_signature_is_refused,
        },
        logins::{
            the_callers_client_never_repeats_a_write,
            the_callers_client_rules_out_other_settings,
            another_account_looks_gone_unless_pinned,
            the_pin_is_checked_again_before_gone,
            another_region_is_noticed,
            a_rotated_key_is_fetched,
            bad_settings_are_named,
            tls_needs_the_private_authority,
        },
        profiles::{
            either_variable_chooses_the_profile,
            what_the_sdk_would_pass_over_is_refused_by_name,
            a_file_that_the_sdk_cannot_read_is_named,
            a_broken_file_that_is_not_needed_does_no_harm,
            an_aws_login_is_used_and_its_absence_is_explained,
            web_identity_outranks_a_profiles_keys,
            a_profiles_ca_bundle_is_trusted,
            older_and_empty_variables_are_read_as_the_cli_reads_them,
        },
        #[paused]
        reads::{
            an_endpoint_without_the_newest_parameter_is_asked_without_it,
            a_failing_sts_blocks_no_detach_and_proves_no_absence,
            only_a_plain_stop_is_stopped,
            terminated_is_gone_listed_or_not,
            an_instance_just_launched_is_not_gone,
            a_hidden_instance_is_not_gone,
            other_kinds_of_node_are_unsupported,
            an_unknown_id_spares_its_neighbours,
            a_fleet_is_read_in_filters_of_200,
            an_empty_question_sends_nothing,
            an_empty_page_is_not_the_end,
            a_zone_outage_spares_the_other_zones,
        },
        #[paused]
        samples::{
            recorded_instances,
            recorded_volumes,
            recorded_writes,
            the_simulator_answers_like_the_recordings,
            the_simulator_answers_like_the_documentation,
        },
        #[paused]
        stale::{
            a_stale_mapping_does_not_spare_the_attach,
            an_old_attachment_does_not_end_a_new_attach,
            an_attach_waits_for_the_volumes_view,
            a_view_from_before_the_attach_does_not_end_a_detach,
            one_empty_view_does_not_spare_the_detach,
            a_needless_detach_succeeds,
            a_new_process_detaches_what_no_read_shows_yet,
            a_refused_question_is_settled_by_waiting_for_the_reads,
            asking_costs_one_write_and_only_when_nothing_shows,
            a_root_volume_that_no_read_shows_yet_stays,
            a_lost_answer_and_stale_reads_attach_once,
            a_lagging_instance_view_never_costs_a_working_volume,
        },
    )
    .threads(16)
    .run()
}
