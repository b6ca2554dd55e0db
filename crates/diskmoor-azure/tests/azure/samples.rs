//! Exchanges recorded from Azure, served to the provider in place of the simulator's answers.
//!
//! The recordings are fragments. Where a test needs an answer that was not recorded, it says so.

use diskmoor_azure::Azure;
use diskmoor_contract::Step;
use diskmoor_core::{
    AttachOptions, AttachState, DetachOptions, DiskId, DiskStatus, ErrorKind, InstanceId,
    InstanceStatus, PowerState, Presence, VolumeProvider,
};
use diskmoor_sim::unstable::{Class, Effect, Response, Rule};
use diskmoor_testkit::Samples;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    adapter::{STANDALONE, UNIFORM, builder_with_token},
    front::send,
    scene::Scene,
};

const REAL_ORIGIN: &str = "https://management.azure.com";

/// The recorded responses of one file.
fn recorded(name: &str) -> Step<Vec<Value>> {
    let exchanges = Samples::of("azure")?.json(&format!("{name}.json"))?["exchanges"].take();
    Ok(exchanges.as_array().unwrap().iter().map(|exchange| exchange["response"].clone()).collect())
}

fn ok(body: &Value) -> Value {
    json!({"status": 200, "headers": {}, "body": body})
}

fn id_of<Id: for<'a> From<&'a str>>(resource: &Value) -> Id {
    resource["id"].as_str().unwrap().into()
}

/// The recorded free disk, under the ID of `entry` and in the location of `vm`.
fn free_disk(entry: &Value, vm: &Value) -> Step<Value> {
    let mut disk = recorded("09-disk-get-unattached")?.remove(0);
    disk["body"]["id"] = entry["managedDisk"]["id"].clone();
    disk["body"]["location"] = vm["location"].clone();
    Ok(disk)
}

fn data_disks(vm: &mut Value) -> &mut Value {
    &mut vm["properties"]["storageProfile"]["dataDisks"]
}

/// A provider whose requests get `responses`, in order.
async fn replaying<'a>(responses: impl IntoIterator<Item = &'a Value>) -> Step<(Scene, Azure)> {
    let scene = Scene::new(STANDALONE).await?;
    let client = scene.client();
    for recorded in responses {
        let status = recorded["status"].as_u64().unwrap().try_into()?;
        let mut response = Response::json(status, &recorded["body"]);
        for (name, value) in recorded["headers"].as_object().unwrap() {
            let value = value.as_str().unwrap().replace(REAL_ORIGIN, &client.endpoint);
            response = response.header(name, value);
        }
        scene.with(|stage| stage.faults.inject(Rule::new(Effect::Answer(response)).times(1)));
    }
    Ok((scene, builder_with_token(&client).build().await?))
}

async fn status_of(vm: &Value) -> Step<InstanceStatus> {
    let (_scene, azure) = replaying([&ok(vm)]).await?;
    let (_, status) = azure.inspect_instances(&[id_of(vm)]).await.pop_first().unwrap();
    Ok(status?.present().unwrap())
}

async fn disk_status_of(response: &Value) -> Step<DiskStatus> {
    let (_scene, azure) = replaying([response]).await?;
    let (_, status) = azure.inspect_disks(&[id_of(&response["body"])]).await.pop_first().unwrap();
    Ok(status?.present().unwrap())
}

/// Each data disk's name, state and LUN.
fn summary(status: &InstanceStatus) -> Vec<(&str, AttachState, Option<u32>)> {
    let disks = status.disks.iter().filter(|(_, held)| !held.boot);
    disks
        .map(|(id, held)| {
            let lun = held.attachment.as_ref().and_then(|attachment| attachment.lun);
            (id.as_str().rsplit('/').next().unwrap(), held.state, lun)
        })
        .collect()
}

pub(crate) async fn vms_and_members_show_their_disks_and_power() -> Step {
    use AttachState::*;
    let body = |name| Ok::<_, diskmoor_contract::Stop>(recorded(name)?[0]["body"].clone());
    let vm = status_of(&body("01-vm-get-two-data-disks")?).await?;
    assert_eq!(
        summary(&vm),
        [("disk000003", Attached, Some(0)), ("disk000004", Attached, Some(1))]
    );
    assert_eq!(vm.disks.values().filter(|held| held.boot).count(), 1);
    assert_eq!(vm.power, PowerState::Unknown, "it has no instance view");

    let updating = status_of(&body("04-vm-put-attach-and-poll")?).await?;
    assert_eq!(summary(&updating), [("myseconddisk", Attaching, None)]);
    let member = status_of(&body("05-vmss-vm-get-one-data-disk")?).await?;
    assert_eq!(summary(&member), [("d1", Attached, Some(0))]);
    let leaving = status_of(&body("06-vmss-vm-put-detach-and-poll")?).await?;
    assert_eq!(summary(&leaving), [("d1", Detaching, None)]);

    let viewed = status_of(&body("07-vm-get-expand-instance-view")?).await?;
    assert_eq!((viewed.power, viewed.cloud_state.as_str()), (PowerState::Running, "running"));
    assert!(viewed.id.as_str().contains("/test_vm/") && summary(&viewed).len() == 1);
    Ok(())
}

pub(crate) async fn disks_show_their_holders() -> Step {
    let attached = disk_status_of(&recorded("08-disk-get-attached")?[0]).await?;
    let [(holder, AttachState::Attached)] = Vec::from_iter(&attached.holders)[..] else {
        panic!("{attached:?}")
    };
    assert!(holder.as_str().ends_with("/virtualMachines/c7n-test-vm") && !attached.shareable);
    let free = disk_status_of(&recorded("09-disk-get-unattached")?[0]).await?;
    assert_eq!((free.cloud_state.as_str(), free.holders.len()), ("Unattached", 0));
    Ok(())
}

pub(crate) async fn an_attach_is_polled_to_its_end() -> Step {
    // The VM before the attach is the one that the recording shows after the earlier detach.
    let before = recorded("03-action-force-detach-and-poll")?.remove(2);
    let mut after = recorded("01-vm-get-two-data-disks")?.remove(0);
    let entry = data_disks(&mut after["body"])[1].clone();
    let (disk, action) =
        (free_disk(&entry, &after["body"])?, recorded("02-action-attach-and-poll")?);
    let (scene, azure) =
        replaying([&before, &disk].into_iter().chain(&action).chain([&after])).await?;
    let (vm, disk) = (id_of(&after["body"]), id_of(&entry["managedDisk"]));
    let attachment = azure.attach(&vm, &disk, &AttachOptions::default()).await?;
    assert_eq!(attachment.lun, Some(1), "Azure's LUN counts, not the one that was asked for");

    let log = scene.with(|stage| stage.log.requests.clone());
    let given = action[0]["headers"]["azure-asyncoperation"].as_str().unwrap();
    let urls = log.iter().map(|l| format!("{REAL_ORIGIN}{}?{}", l.request.path, l.request.query));
    assert_eq!((urls.filter(|url| url == given).count(), log.len()), (2, 6));
    Ok(())
}

pub(crate) async fn a_forced_detach_is_sent_as_recorded() -> Step {
    let mut before = recorded("01-vm-get-two-data-disks")?.remove(0);
    let entry = data_disks(&mut before["body"])[1].clone();
    let (disk, name) = (free_disk(&entry, &before["body"])?, "03-action-force-detach-and-poll");
    let (scene, azure) =
        replaying([&before].into_iter().chain(&recorded(name)?).chain([&disk])).await?;
    let (vm, disk) = (id_of(&before["body"]), id_of(&entry["managedDisk"]));
    azure.detach(&vm, &disk, &DetachOptions::default().force(true)).await?;
    let file = Samples::of("azure")?.json(&format!("{name}.json"))?;
    assert_eq!(scene.last_write(), file["exchanges"][0]["request"]["body"]);
    assert_eq!(scene.rig.sim().counts().total(), 5);
    Ok(())
}

pub(crate) async fn a_members_list_is_written_again_after_a_412() -> Step {
    // Not recorded: the refusal of the action, the member's etag, and the disk afterwards.
    let denied =
        json!({"status": 403, "headers": {}, "body": {"error": {"code": "AuthorizationFailed"}}});
    let mut before = recorded("05-vmss-vm-get-one-data-disk")?.remove(0);
    before["body"]["etag"] = "\"1\"".into();
    let mut entry = data_disks(&mut before["body"])[0].clone();
    let disk = free_disk(&entry, &before["body"])?;
    let (stale, put) =
        (recorded("13-error-412-etag")?, recorded("06-vmss-vm-put-detach-and-poll")?);
    let responses = [&before, &denied, &before, &stale[0], &before, &put[0], &put[1], &disk];
    let (scene, azure) = replaying(responses).await?;
    let (vm, disk) = (id_of(&before["body"]), id_of(&entry["managedDisk"]));
    azure.detach(&vm, &disk, &DetachOptions::default()).await?;
    assert_eq!(scene.writes(), ["POST 403", "PUT 412", "PUT 200"]);
    assert_eq!(scene.requests(Class::Write)[2].request.header("if-match"), Some("\"1\""));
    entry["toBeDetached"] = true.into();
    assert_eq!(data_disks(&mut scene.last_write())[0], entry);
    Ok(())
}

pub(crate) async fn a_listed_member_is_read_and_the_missing_are_confirmed() -> Step {
    // The list was recorded without instance views, and the member's view by itself.
    let mut list = recorded("10-vmss-vm-list")?.remove(0);
    let member = &mut list["body"]["value"][0];
    member["properties"]["instanceView"] = recorded("11-vmss-vm-instance-view")?[0]["body"].clone();
    let id = member["id"].as_str().unwrap().to_owned();
    let vms = ["", "1", "2", "3"].map(|digit| InstanceId::from(format!("{id}{digit}")));
    // No 404 was recorded for a member, so this one is made to name their scale set.
    let set = id.split_once("/providers/").unwrap().1.rsplitn(3, '/').last().unwrap();
    let absent = recorded("12-error-404-not-found")?[0].to_string();
    let absent = absent.replace("Microsoft.Compute/virtualMachines/testResource", set);
    let absent: Value = serde_json::from_str(&absent)?;
    let (scene, azure) = replaying([&list, &absent, &absent, &absent]).await?;
    let found = azure.inspect_instances(&vms).await;
    let power = vms.map(|vm| found[&vm].clone().unwrap().map(|status| status.power));
    let gone = Presence::Gone;
    assert_eq!(power, [Presence::Present(PowerState::Running), gone, gone, gone]);
    assert_eq!(scene.rig.sim().counts().total(), 4);
    Ok(())
}

pub(crate) async fn only_a_404_about_the_resource_is_absence() -> Step {
    let (absent, malformed) =
        (recorded("12-error-404-not-found")?, recorded("14-error-400-instance-id")?);
    let (scene, azure) = replaying(absent.iter().chain(&malformed)).await?;
    let renamed = |id: &str, name| format!("{}/{name}", id.rsplit_once('/').unwrap().0);
    let disks: [DiskId; 1] = [renamed(scene.disk.as_str(), "testResourcenotfound").into()];
    assert!(!azure.instance_exists(&renamed(scene.vm.as_str(), "testResource").into()).await?);
    assert!(azure.inspect_disks(&disks).await[&disks[0]].clone()?.is_gone());
    assert!(!azure.instance_exists(&scene.vm).await?, "its group is gone");
    let error = azure.instance_exists(&scene.vm).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.cloud_code()),
        (ErrorKind::InvalidInput, Some("InvalidParameter"))
    );
    Ok(())
}

/// Every member of `ours` that no `real` answer has at the same place with the same type.
fn inventions(ours: &Value, real: &[&Value], path: &str) -> Vec<String> {
    let alike = |other: &&Value| std::mem::discriminant(*other) == std::mem::discriminant(ours);
    let real: Vec<_> = real.iter().copied().filter(alike).collect();
    match ours {
        _ if real.is_empty() => vec![path.to_owned()],
        Value::Object(members) => members
            .iter()
            .flat_map(|(key, value)| {
                let real: Vec<_> = real.iter().filter_map(|other| other.get(key)).collect();
                inventions(value, &real, &format!("{path}/{key}"))
            })
            .collect(),
        Value::Array(items) => {
            let real: Vec<_> = real.iter().filter_map(|other| other.as_array()).flatten().collect();
            items.iter().flat_map(|item| inventions(item, &real, path)).collect()
        }
        _ => Vec::new(),
    }
}

pub(crate) async fn the_simulators_answers_have_the_recorded_shapes() -> Step {
    let mut real = Vec::new();
    for name in [
        "01-vm-get-two-data-disks",
        "05-vmss-vm-get-one-data-disk",
        "07-vm-get-expand-instance-view",
        "08-disk-get-attached",
    ] {
        real.push(recorded(name)?[0]["body"].clone());
    }
    // In Azure's API description, but of no use to the recorded machines.
    let unrecorded = ["/zones", "/properties/storageProfile/diskControllerType"];
    for adapter in [STANDALONE, UNIFORM] {
        let scene = Scene::new(adapter).await?;
        let disk = scene.add_disk_on(&scene.vm);
        for path in [format!("{}?$expand=instanceView", scene.vm), disk.to_string()] {
            let ours = send(&scene, Method::GET, &path, &Value::Null).await?.json()?;
            let mut invented = inventions(&ours, &Vec::from_iter(&real), "");
            invented.retain(|path| !unrecorded.contains(&path.as_str()));
            assert_eq!(invented, [""; 0]);
        }
    }
    let scene = Scene::new(UNIFORM).await?;
    let malformed =
        send(&scene, Method::GET, &format!("{}notfound", scene.vm), &Value::Null).await?;
    assert_eq!(malformed.json::<Value>()?, recorded("14-error-400-instance-id")?[0]["body"]);
    Ok(())
}
