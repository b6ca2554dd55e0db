//! The contract on the simulator, Azure's own traps, and the recorded exchanges.

#![allow(clippy::unwrap_used)]

mod adapter;
mod certificates;
mod front;
mod identity;
mod lists;
mod names;
mod operations;
mod samples;
mod scene;
mod sick;
mod writes;

use std::process::ExitCode;

use diskmoor_testkit::{SimRig, add_tests};

use crate::adapter::{FLEXIBLE, STANDALONE, UNIFORM};

fn main() -> ExitCode {
    let suite = diskmoor_testkit::suite(STANDALONE)
        .variant("uniform", || SimRig::in_process(UNIFORM))
        .variant("flexible_without_action", || SimRig::in_process(FLEXIBLE.without_action()))
        .variant("uniform_without_action", || SimRig::in_process(UNIFORM.without_action()))
        .threads(16);
    add_tests!(
        suite,
        #[paused]
        names::{
            a_member_is_found_by_a_prefix_that_is_not_its_sets_name,
            a_member_that_lists_miss_is_found_and_a_deleted_one_is_gone,
            a_vm_whose_name_looks_like_a_members_is_that_vm,
            a_name_that_two_machines_have_is_refused,
            a_flexible_member_made_after_the_last_list_is_found,
            a_name_that_passed_to_another_machine_is_never_gone,
            a_failed_list_never_makes_a_name_gone,
            a_missing_group_is_absence_only_in_a_full_id,
            a_member_is_gone_with_its_set_and_if_it_never_was,
            a_node_name_needs_a_group,
            a_name_from_another_group_is_an_error,
            a_namesake_in_another_group_does_not_keep_a_known_node_alive,
            only_a_denial_excuses_the_look_at_other_groups,
            a_vm_outside_the_pinned_location_is_an_error,
            no_name_that_azure_shows_for_a_living_vm_is_gone,
            a_deleted_node_whose_restored_copy_has_its_computer_name_is_not_gone,
            vm_type_standard_hides_no_scale_set_member,
            calls_that_arrive_together_share_the_look_up_of_a_name,
            another_clouds_bare_id_is_an_error_unless_a_vm_is_named_so,
            a_flexible_member_is_found_under_its_own_set_only,
            gardeners_id_is_a_node_name_with_a_location,
            a_list_that_never_ends_is_refused_after_a_few_pages,
        },
        #[paused]
        writes::{
            the_action_names_only_the_disk_that_changes,
            a_refused_action_is_tried_once_and_a_vm_is_never_put,
            a_stale_list_is_refused_and_built_again,
            a_list_is_never_written_without_an_etag,
            a_list_write_keeps_every_field_of_the_other_disks,
            disks_of_one_name_in_two_groups_are_told_apart,
            excluded_luns_are_not_reused,
            a_lun_taken_meanwhile_is_chosen_again,
            caching_is_none_where_azure_allows_no_other,
            a_repeat_with_other_caching_is_a_conflict,
            what_azure_would_refuse_is_not_sent,
            a_zone_redundant_disk_attaches_in_any_zone,
            sixteen_disks_at_once_take_at_most_two_writes,
            of_too_many_disks_those_that_fit_are_attached,
            a_forced_detach_is_sent_by_either_route,
            csi_publishes_a_disk_that_has_outgrown_its_caching,
        },
        #[paused]
        operations::{
            an_accepted_write_is_not_done_whatever_there_is_to_poll,
            retry_after_holds_back_the_polls,
            an_operation_that_cannot_be_polled_is_followed_on_the_vm,
            a_preempted_attach_that_stands_is_not_sent_again,
            a_preempted_attach_that_was_undone_is_sent_again,
            another_clients_write_is_not_preempted,
            a_listed_disk_on_a_failed_vm_is_mended_with_an_empty_update,
            an_attach_that_keeps_failing_is_an_error_and_can_be_detached,
            a_vm_that_failed_for_another_reason_keeps_its_power_and_disks,
            a_failed_detach_is_finished_before_any_attach,
            a_vm_that_is_being_deleted_exists_and_holds_its_disks,
            a_disk_held_by_an_earlier_vm_of_the_same_name_is_not_yet_detached,
            refusals_that_pass_are_tried_again,
            a_404_on_a_write_does_not_mean_that_the_vm_is_gone,
        },
        #[paused]
        lists::{
            a_fleet_costs_a_request_for_each_page,
            many_node_names_share_their_lists,
            a_list_alone_never_says_stopped_or_gone,
            a_list_alone_never_says_detached_or_free,
            a_list_does_not_contradict_what_the_provider_has_done_or_seen,
            a_change_reads_no_list,
        },
        #[paused]
        sick::{
            a_vm_that_starts_from_deallocated_is_not_stopped,
            a_flag_left_by_a_detach_hides_no_start,
            a_vm_that_is_seen_off_and_updating_for_minutes_is_stopped,
            a_power_off_or_a_disk_change_is_no_start,
            a_dead_guest_agent_blocks_no_detach,
            a_forced_detach_is_sent_to_a_vm_that_is_stuck_updating,
            a_long_throttle_of_the_polls_blocks_no_detach,
            a_failure_that_needs_a_person_is_reported_once_even_without_polls,
        },
        certificates::{
            a_certificate_signs_in_however_it_was_saved,
            a_refused_certificate_can_be_replaced,
            a_bad_certificate_file_is_refused_with_its_name_and_the_cause,
        },
        identity::{
            a_client_secret_signs_in_over_tls_for_its_own_cloud,
            a_wrong_secret_is_reported_in_entras_words,
            workload_identity_reads_a_rotated_token,
            a_managed_identity_is_named_by_client_id_or_resource_id,
            concurrent_calls_share_each_sign_in,
            a_failing_authority_is_an_outage_and_an_odd_answer_shows_no_token,
            a_token_file_or_source_is_asked_again,
            no_credentials_is_an_error_before_any_request,
        },
        front::{
            a_disk_left_out_of_the_list_is_detached,
            a_put_brings_a_deleted_vm_back,
            the_action_refuses_what_azure_refuses,
            a_vm_has_its_own_bucket_of_twelve_writes,
        },
        #[paused]
        samples::{
            vms_and_members_show_their_disks_and_power,
            disks_show_their_holders,
            an_attach_is_polled_to_its_end,
            a_forced_detach_is_sent_as_recorded,
            a_members_list_is_written_again_after_a_412,
            a_listed_member_is_read_and_the_missing_are_confirmed,
            only_a_404_about_the_resource_is_absence,
            the_simulators_answers_have_the_recorded_shapes,
        },
    )
    .run()
}
