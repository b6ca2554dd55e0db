//! Clause 16: a list is whole, or it is an error.
//!
//! Each case begins with [`Rig::allow_listing`]. The back end may hold more than a case has made.

use std::collections::BTreeMap;

use diskmoor_core::{
    AttachState, DiskId, InstanceId, ListOptions, PowerState, Result, VolumeProvider,
};

use super::scene::{Scene, few_attempts, optional, tuning};
use crate::{Condition, Fault, Rig, Setup, Step, fail, skip};

clause!(
    16,
    "c16",
    [
        a_list_shows_an_instance_and_its_power,
        a_list_shows_a_disk_and_its_holder,
        a_list_leaves_out_what_is_deleted,
        a_tag_or_a_name_selects_instances,
        a_tag_or_a_name_selects_disks,
        every_page_of_a_list_is_read,
        a_failed_page_is_not_left_out,
        a_failure_is_not_an_empty_list,
        a_wrong_login_is_not_an_empty_list
    ]
);

/// Within what every cloud allows in a tag.
const KEY: &str = "diskmoor-case";

impl<'a> Scene<'a> {
    async fn for_lists(rig: &'a dyn Rig) -> Step<Self> {
        rig.allow_listing().await?;
        if !rig.provider(tuning()).await?.capabilities().listing {
            return skip("the provider cannot list");
        }
        Self::attached(rig).await
    }
}

async fn instances(
    provider: &dyn VolumeProvider,
    options: &ListOptions,
) -> Result<Vec<InstanceId>> {
    Ok(provider.list_instances(options).await?.into_iter().map(|listed| listed.id).collect())
}

async fn disks(provider: &dyn VolumeProvider, options: &ListOptions) -> Result<Vec<DiskId>> {
    Ok(provider.list_disks(options).await?.into_iter().map(|listed| listed.id).collect())
}

/// A value that no other case on the same back end has.
fn fresh_value() -> String {
    format!("v{:x}", fastrand::u64(..))
}

async fn a_list_shows_an_instance_and_its_power(rig: &dyn Rig) -> Step {
    let scene = Scene::for_lists(rig).await?;
    let (id, before) = (scene.resolved_instance().await?, scene.instance_status().await?);
    let zone = before.present().and_then(|status| status.zone);
    for (condition, power) in
        [(Condition::Running, PowerState::Running), (Condition::Stopped, PowerState::Stopped)]
    {
        if condition == Condition::Stopped {
            rig.set_condition(&scene.instance, condition).await?;
        }
        let list = scene.provider.list_instances(&ListOptions::default()).await?;
        let shown: Vec<_> =
            list.iter().filter(|it| it.id == id).map(|it| (it.power, &it.zone)).collect();
        ensure!(
            shown == [(power, &zone)],
            "{id} is {power} in {zone:?}, and is listed as {shown:?}"
        );
    }
    Ok(())
}

async fn a_list_shows_a_disk_and_its_holder(rig: &dyn Rig) -> Step {
    let scene = Scene::for_lists(rig).await?;
    let (id, holder) = (scene.resolved_disk().await?, scene.resolved_instance().await?);
    let list = scene.provider.list_disks(&ListOptions::default()).await?;
    let Some(listed) = list.iter().find(|listed| listed.id == id) else {
        return fail(format!("{id} is not listed"));
    };
    ensure!(listed.holders == BTreeMap::from([(holder, AttachState::Attached)]), "{listed:?}");
    let zones = scene.disk_status().await?.present().map(|status| status.zones);
    ensure!(zones.as_ref() == Some(&listed.zones), "{listed:?} is in {zones:?}");
    scene.detach().await?;
    let list = scene.provider.list_disks(&ListOptions::default()).await?;
    let held = list.iter().find(|listed| listed.id == id && !listed.holders.is_empty());
    ensure!(held.is_none(), "it is free, and is listed as {held:?}");
    Ok(())
}

async fn a_list_leaves_out_what_is_deleted(rig: &dyn Rig) -> Step {
    let scene = Scene::for_lists(rig).await?;
    let (instance, disk) = (scene.resolved_instance().await?, scene.resolved_disk().await?);
    scene.detach().await?;
    rig.delete_instance(&scene.instance).await?;
    rig.delete_disk(&scene.disk).await?;
    let all = ListOptions::default();
    ensure!(!instances(&*scene.provider, &all).await?.contains(&instance), "{instance} is listed");
    ensure!(!disks(&*scene.provider, &all).await?.contains(&disk), "{disk} is listed");
    Ok(())
}

async fn a_tag_or_a_name_selects_instances(rig: &dyn Rig) -> Step {
    let (scene, value) = (Scene::for_lists(rig).await?, fresh_value());
    rig.tag_instance(&scene.instance, KEY, &value).await?;
    rig.tag_instance(&rig.create_instance().await?, KEY, &format!("{value}x")).await?;
    let (id, tagged) = (scene.resolved_instance().await?, ListOptions::default().tag(KEY, &value));
    let list = scene.provider.list_instances(&tagged).await?;
    let [listed] = &list[..] else { return fail(format!("only {id} has the tag, not {list:?}")) };
    ensure!(listed.id == id && listed.tags.get(KEY) == Some(&value), "{listed:?}");
    let own_name = listed.name.iter().map(|name| (tagged.clone().name(name), 1));
    let misses = [tagged.clone().tag("other", ""), tagged.clone().name(&value)];
    for (options, count) in own_name.chain(misses.map(|options| (options, 0))) {
        let found = instances(&*scene.provider, &options).await?;
        ensure!(found.len() == count, "{options:?} selects {found:?}");
    }
    Ok(())
}

async fn a_tag_or_a_name_selects_disks(rig: &dyn Rig) -> Step {
    let (scene, value) = (Scene::for_lists(rig).await?, fresh_value());
    rig.tag_disk(&scene.disk, KEY, &value).await?;
    rig.tag_disk(&rig.create_disk().await?, KEY, &format!("{value}x")).await?;
    let (id, tagged) = (scene.resolved_disk().await?, ListOptions::default().tag(KEY, &value));
    let list = scene.provider.list_disks(&tagged).await?;
    let [listed] = &list[..] else { return fail(format!("only {id} has the tag, not {list:?}")) };
    ensure!(listed.id == id && listed.tags.get(KEY) == Some(&value), "{listed:?}");
    let found = disks(&*scene.provider, &tagged.name(&value)).await?;
    ensure!(found.is_empty(), "a name that nothing has selects {found:?}");
    Ok(())
}

/// Lists seven instances, each with a disk, and gives the errors. A list that succeeds must be whole.
async fn errors_in_long_lists(rig: &dyn Rig, fault: Fault) -> Step<Vec<String>> {
    let first = Scene::for_lists(rig).await?;
    let mut made = vec![(first.resolved_instance().await?, first.resolved_disk().await?)];
    for _ in 1..7 {
        let next = first.other_instance().await?.other_disk().await?;
        next.attach().await?;
        made.push((next.resolved_instance().await?, next.resolved_disk().await?));
    }
    let (provider, all) = (rig.provider(few_attempts()).await?, ListOptions::default());
    rig.inject(fault).await?;
    let (instances, disks) = (instances(&*provider, &all).await, disks(&*provider, &all).await);
    for (instance, disk) in &made {
        ensure!(instances.iter().all(|list| list.contains(instance)), "{instance} is left out");
        ensure!(disks.iter().all(|list| list.contains(disk)), "{disk} is left out");
    }
    Ok(instances.err().into_iter().chain(disks.err()).map(|error| error.to_string()).collect())
}

async fn every_page_of_a_list_is_read(rig: &dyn Rig) -> Step {
    let errors = errors_in_long_lists(rig, Fault::SmallPages).await?;
    ensure!(errors.is_empty(), "{errors:?}");
    Ok(())
}

async fn a_failed_page_is_not_left_out(rig: &dyn Rig) -> Step {
    errors_in_long_lists(rig, Fault::FailLaterPages).await.map(drop)
}

async fn expect_no_list(provider: &dyn VolumeProvider, why: &str) -> Step {
    let all = ListOptions::default();
    let (instances, disks) = (instances(provider, &all).await, disks(provider, &all).await);
    ensure!(instances.is_err() && disks.is_err(), "{why} gave {instances:?} and {disks:?}");
    Ok(())
}

async fn a_failure_is_not_an_empty_list(rig: &dyn Rig) -> Step {
    let scene = Scene::for_lists(rig).await?.warmed(few_attempts()).await?;
    let mut staged = 0;
    for fault in [Fault::Deny, Fault::Outage, Fault::ProxyNotFound, Fault::ProxyWelcome] {
        if optional(rig.inject(fault).await)?.is_some() {
            staged += 1;
            expect_no_list(&*scene.provider, &format!("{fault:?}")).await?;
            rig.clear_faults().await?;
        }
    }
    if staged == 0 { skip("the back end cannot make a request fail") } else { Ok(()) }
}

async fn a_wrong_login_is_not_an_empty_list(rig: &dyn Rig) -> Step {
    Scene::for_lists(rig).await?;
    let provider = rig.provider_with(Setup::WrongCredentials, few_attempts()).await?;
    expect_no_list(&*provider, "a wrong login").await
}
