//! The back end of one case.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use diskmoor_core::{
    AttachState, DiskId, InstanceId, PowerState, Presence, Tuning, VolumeProvider,
};

use crate::{Condition, Fault, Quirk, Record, Setup, Step, Traffic, skip};

/// The back end of one case: it builds providers, stages what the case needs, and tells the truth.
///
/// Each case gets a rig of its own, and makes its own instances and disks, so rigs may share a
/// cloud. Nothing here may go through the provider under test. A method returns once its effect
/// shows in the cloud's answers.
///
/// The first four methods are required. A case that needs another is skipped by default, and the
/// same will hold for methods added later. Override one with [`skip`] to give a better reason.
#[async_trait]
pub trait Rig: Send + Sync {
    /// A new provider that shares nothing with earlier ones but the cloud. A second one plays
    /// another client, or a new process.
    async fn provider(&self, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>>;

    /// A new running instance with room for six more disks.
    async fn create_instance(&self) -> Step<InstanceId>;

    /// A new, free, exclusive disk that any of this rig's instances can take.
    async fn create_disk(&self) -> Step<DiskId>;

    /// Who really holds `disk`, under the IDs that this rig gave out. It includes changes under
    /// way and leftover records, is never stale, and works under every fault. A deleted disk has
    /// no holders.
    async fn holders(&self, disk: &DiskId) -> Step<BTreeMap<InstanceId, AttachState>>;

    /// Like [`provider`](Self::provider), configured in an unusual way.
    async fn provider_with(&self, setup: Setup, _tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        skip(format_args!("the back end cannot stage the set-up {setup:?}"))
    }

    /// A new, free disk that is made for several writers at once.
    async fn create_shared_disk(&self) -> Step<DiskId> {
        skip("the back end cannot make a shared disk")
    }

    /// A new, free disk that this rig's instances cannot take, because it is in another zone.
    async fn create_distant_disk(&self) -> Step<DiskId> {
        skip("the back end cannot make a disk in another zone")
    }

    /// A new running instance in the zone of [`create_distant_disk`](Self::create_distant_disk).
    async fn create_distant_instance(&self) -> Step<InstanceId> {
        skip("the back end cannot make an instance in another zone")
    }

    /// A new running instance that boots from a disk, and that disk.
    async fn create_instance_with_boot_disk(&self) -> Step<(InstanceId, DiskId)> {
        skip("the back end cannot boot an instance from a disk")
    }

    /// A new running instance that has no room for another disk.
    async fn create_full_instance(&self) -> Step<InstanceId> {
        skip("the back end has no limit on an instance's disks")
    }

    /// The back end's own record of `disk` on `instance`, which holds it.
    async fn record(&self, _instance: &InstanceId, _disk: &DiskId) -> Step<Record> {
        Ok(Record::default())
    }

    /// Puts `instance` in `condition`. It keeps its disks.
    async fn set_condition(&self, _instance: &InstanceId, condition: Condition) -> Step {
        skip(format_args!("the back end cannot put an instance in the state {condition:?}"))
    }

    /// Deletes `instance`. Its data disks survive, and the cloud lets them go, now or soon.
    async fn delete_instance(&self, _instance: &InstanceId) -> Step {
        skip("the back end cannot delete an instance")
    }

    /// Deletes `instance` so that its disks still name it, until someone removes the records.
    async fn delete_instance_leaving_records(&self, _instance: &InstanceId) -> Step {
        skip("the back end keeps no records of deleted instances")
    }

    /// Makes a deleted instance exist again under the same ID, with no data disks.
    async fn restore_instance(&self, _instance: &InstanceId) -> Step {
        skip("the back end cannot bring an instance back under the same ID")
    }

    /// Deletes `disk`, which is free.
    async fn delete_disk(&self, _disk: &DiskId) -> Step {
        skip("the back end cannot delete a disk")
    }

    /// Attaches a free disk behind the providers' backs, whatever faults are in force.
    async fn attach_directly(&self, _instance: &InstanceId, _disk: &DiskId) -> Step {
        skip("the back end cannot attach a disk by itself")
    }

    /// Detaches a disk behind the providers' backs, whatever faults are in force.
    async fn detach_directly(&self, _instance: &InstanceId, _disk: &DiskId) -> Step {
        skip("the back end cannot detach a disk by itself")
    }

    /// Other ways to write `instance`: a `providerID`, a self link, another letter case.
    async fn instance_spellings(&self, _instance: &InstanceId) -> Step<Vec<InstanceId>> {
        skip("the rig knows no other spelling of an instance")
    }

    /// Other ways to write `disk`, each of which is valid together with an instance.
    async fn disk_spellings(&self, _disk: &DiskId) -> Step<Vec<DiskId>> {
        skip("the rig knows no other spelling of a disk")
    }

    /// Texts that cannot be instance IDs on this cloud. The suite adds the empty one.
    fn malformed_instances(&self) -> Vec<InstanceId> {
        Vec::new()
    }

    /// Texts that cannot be disk IDs on this cloud. The suite adds the empty one.
    fn malformed_disks(&self) -> Vec<DiskId> {
        Vec::new()
    }

    /// Well-formed IDs that name a region, project or subscription which the provider does not
    /// see, or which does not exist.
    async fn foreign_instances(&self) -> Step<Vec<InstanceId>> {
        skip("the rig knows no instance ID outside the provider's scope")
    }

    /// Lets two clients race for one slot. Skip it on an emulator that lets both of them win.
    async fn allow_races(&self) -> Step {
        Ok(())
    }

    /// Starts `fault`, for this rig's providers only.
    async fn inject(&self, fault: Fault) -> Step {
        skip(format_args!("the back end cannot stage the fault {fault:?}"))
    }

    /// Opts in to the cases of clause 15, which ask this before they make anything. They stop and
    /// start this rig's instances. Return `Ok` if the rig has [`power`](Self::power).
    async fn allow_power_changes(&self) -> Step {
        skip("the rig does not let a provider stop or start an instance")
    }

    /// The true power of `instance`. Only `Running`, `Stopped` and `Gone` need to be exact.
    async fn power(&self, _instance: &InstanceId) -> Step<Presence<PowerState>> {
        skip("the rig cannot tell an instance's power")
    }

    /// Gives `instance`, which runs, this `quirk`.
    async fn add_quirk(&self, _instance: &InstanceId, quirk: Quirk) -> Step {
        skip(format_args!("the back end cannot give an instance the quirk {quirk:?}"))
    }

    /// Puts a new running machine under the ID of `instance`, on a cloud that stops by name.
    async fn replace_machine(&self, _instance: &InstanceId) -> Step {
        skip("the back end cannot put a new machine under an instance's ID")
    }

    /// Opts in to the cases of clause 16, which ask this before they make anything.
    async fn allow_listing(&self) -> Step {
        skip("the rig does not let a provider list the back end")
    }

    /// Gives `instance` a tag, in the form that the cloud has.
    async fn tag_instance(&self, _instance: &InstanceId, _key: &str, _value: &str) -> Step {
        skip("the back end cannot tag an instance")
    }

    /// The same for `disk`.
    async fn tag_disk(&self, _disk: &DiskId, _key: &str, _value: &str) -> Step {
        skip("the back end cannot tag a disk")
    }

    /// Opts in to the cases of clause 17, which ask this before they make anything. Return `Ok` if
    /// the rig has any of the next three methods.
    async fn allow_hangs(&self) -> Step {
        skip("the back end cannot make one instance, zone or operation hang")
    }

    /// Until the faults are cleared, no request about `instance` is answered, and neither is a list
    /// that would include it.
    async fn stall_instance(&self, _instance: &InstanceId) -> Step {
        skip("the back end cannot make the requests about one instance hang")
    }

    /// The same for the zone that `instance` is in, with all its instances and disks.
    async fn stall_zone_of(&self, _instance: &InstanceId) -> Step {
        skip("the back end cannot make the requests about one zone hang")
    }

    /// Once: the next attach or detach of `disk` is accepted and shown as under way, and does not
    /// finish. A forced detach still works.
    async fn hang_next_operation(&self, _disk: &DiskId) -> Step {
        skip("the back end cannot make one operation hang")
    }

    /// Ends every fault.
    async fn clear_faults(&self) -> Step {
        Ok(())
    }

    /// From now on, writes are accepted and shown as under way, but do not finish.
    async fn hold_operations(&self) -> Step {
        skip("the back end cannot hold an operation in mid-course")
    }

    /// Lets held operations finish, and holds no more.
    async fn release_operations(&self) -> Step {
        Ok(())
    }

    /// What this rig's providers have sent so far.
    async fn traffic(&self) -> Step<Traffic> {
        skip("the back end does not count requests")
    }

    /// The IDs that the cloud gave in its replies to this rig's providers, if it gives any.
    async fn request_ids(&self) -> Step<Vec<String>> {
        skip("the back end reports no request IDs")
    }

    /// Every password and key that this rig's providers were given, and every token and cookie
    /// that they were issued so far.
    async fn secrets(&self) -> Step<Vec<String>> {
        skip("the rig names no secrets")
    }

    /// Removes what the case made. Called once after every case, however it ended, when faults
    /// have been cleared and operations released.
    async fn clean_up(&self) -> Step {
        Ok(())
    }
}
