//! Answers recorded from EC2. They were saved as boto3 parsed them, so they are turned back into
//! XML, which both the provider and a comparison with the simulator can read.

use std::collections::BTreeMap;

use diskmoor_contract::{Rig, Step};
use diskmoor_core::{AttachState, DiskId, InstanceId, PowerState, Presence, VolumeProvider};
use diskmoor_sim::unstable::{Effect, Hold, Power, Response, Rule, aws::attr, escape_xml};
use diskmoor_testkit::Samples;
use serde_json::Value;

use crate::scene::{Scene, error_xml};

/// The element in which the API model puts boto3's `key`.
fn element(parent: &str, key: &str) -> String {
    let name = match (parent, key) {
        ("Monitoring", "State") => "state",
        ("Instances", "State") => "instanceState",
        (_, "State") => "status",
        (_, "Reservations") => "reservationSet",
        (_, "Instances") => "instancesSet",
        (_, "Volumes") => "volumeSet",
        (_, "Attachments") => "attachmentSet",
        (_, "BlockDeviceMappings") => "blockDeviceMapping",
        (_, "NetworkInterfaces") => "networkInterfaceSet",
        (_, "PrivateIpAddresses") => "privateIpAddressesSet",
        (_, "Ipv6Addresses") => "ipv6AddressesSet",
        (_, "Groups" | "SecurityGroups") => "groupSet",
        (_, "Tags") => "tagSet",
        (_, "PublicDnsName") => "dnsName",
        (_, "StateTransitionReason") => "reason",
        _ => return key[..1].to_lowercase() + &key[1..],
    };
    name.to_owned()
}

fn content(parent: &str, value: &Value) -> String {
    match value {
        Value::Object(time) if time.contains_key("__class__") => {
            let [y, mo, d, h, mi, s, micro] =
                ["year", "month", "day", "hour", "minute", "second", "microsecond"]
                    .map(|part| time[part].as_u64().unwrap());
            format!("{y}-{mo:02}-{d:02}T{h:02}:{mi:02}:{s:02}.{:03}Z", micro / 1000)
        }
        Value::Object(fields) => (fields.iter().filter(|(key, _)| *key != "ResponseMetadata"))
            .map(|(key, value)| {
                format!("<{0}>{1}</{0}>", element(parent, key), content(key, value))
            })
            .collect(),
        Value::Array(items) => {
            items.iter().map(|it| format!("<item>{}</item>", content(parent, it))).collect()
        }
        Value::String(text) => escape_xml(text),
        other => other.to_string(),
    }
}

fn recording(action: &str, name: &str) -> Step<Response> {
    let sample = Samples::of("aws")?.json(&format!("{name}.json"))?;
    let (status, data) = (sample["status_code"].as_u64().unwrap() as u16, &sample["data"]);
    Ok(match data["Error"]["Code"].as_str() {
        Some(code) => error_xml(status, code, data["Error"]["Message"].as_str().unwrap()),
        None => {
            let fields = content("", data);
            Response::xml(
                status,
                format!("<{action}Response><requestId/>{fields}</{action}Response>"),
            )
        }
    })
}

/// The text of each element without children, by its path.
fn leaves(xml: &str) -> BTreeMap<String, String> {
    let document = roxmltree::Document::parse(xml).unwrap();
    let elements = document.descendants().filter(|node| node.is_element());
    let leaves = elements.filter(|node| node.first_element_child().is_none()).map(|node| {
        let mut path: Vec<_> = node.ancestors().map(|it| it.tag_name().name()).collect();
        path.reverse();
        (path.join("/"), node.text().unwrap_or_default().to_owned())
    });
    leaves.collect()
}

pub(crate) async fn recorded_instances() -> Step {
    let scene = Scene::new().await?;
    for (name, id, expected) in [
        ("stopped", "i-0aaaaec4b77188b69", Some((PowerState::Stopped, "vol-0f53c81b92b4ecfce"))),
        ("shutting_down", "i-017cf4e2a33b853fe", Some((PowerState::Stopping, "vol-e99af061"))),
        ("terminated", "i-06942813abca96f71", None),
    ] {
        let call = "DescribeInstances";
        scene.answer(call, recording(call, &format!("describe_instances_{name}"))?);
        let found = scene.aws.inspect_instances(&[id.into()]).await.pop_first().unwrap().1?;
        let Some((power, root)) = expected else {
            assert_eq!(found, Presence::Gone);
            continue;
        };
        let status = found.present().unwrap();
        let disk = &status.disks[&DiskId::new(root)];
        assert_eq!((status.power, status.disks.len()), (power, 1));
        assert_eq!((disk.state, disk.boot), (AttachState::Attached, true));
    }
    Ok(())
}

pub(crate) async fn recorded_volumes() -> Step {
    use AttachState::*;

    let scene = Scene::new().await?;
    for (name, id, expected) in [
        (
            "attaching",
            "vol-072dfa20eef03dd38",
            Some(("us-east-1a", Some(("i-0aaaaec4b77188b69", Attaching)))),
        ),
        (
            "attached",
            "vol-0850cf7c8e949c318",
            Some(("us-east-1d", Some(("i-022458af43ce13951", Attached)))),
        ),
        (
            "detaching",
            "vol-0850cf7c8e949c318",
            Some(("us-east-1d", Some(("i-022458af43ce13951", Detaching)))),
        ),
        ("available", "vol-d0790258", Some(("us-west-2a", None))),
        ("not_found", "vol-d0790258", None),
    ] {
        let call = "DescribeVolumes";
        scene.answer(call, recording(call, &format!("describe_volumes_{name}"))?);
        let found = scene.aws.inspect_disks(&[id.into()]).await.pop_first().unwrap().1?.present();
        let expected = expected.map(|(zone, holder)| {
            let holders = holder.map(|(id, state)| (InstanceId::new(id), state));
            (vec![zone.to_owned()], holders.into_iter().collect(), false)
        });
        assert_eq!(found.map(|it| (it.zones, it.holders, it.shareable)), expected, "{name}");
    }
    Ok(())
}

/// The recorded answer stands in for the simulator's, and is taken for an accepted write.
pub(crate) async fn recorded_writes() -> Step {
    let scene = Scene::new().await?;
    let (instance, volume) = (scene.instance.as_str(), scene.volume.as_str());
    scene.inject(
        Rule::new(Effect::Answer(recording("AttachVolume", "attach_volume")?))
            .on_call("AttachVolume"),
    );
    scene.inject(
        Rule::new(Effect::Answer(recording("DetachVolume", "detach_volume")?))
            .on_call("DetachVolume"),
    );

    let attach = scene.start_attach();
    scene.rig.sim().until(|stage| stage.log.counts.writes == 1).await;
    let name = scene.sent("AttachVolume", "Device").remove(0);
    scene.rig.with(|stage| {
        stage.world.put_link(diskmoor_sim::unstable::Link::new(instance, volume, name))
    });
    attach.await??;

    let detach = scene.start_detach();
    scene.rig.sim().until(|stage| stage.log.counts.writes == 2).await;
    scene.wait_for("DescribeVolumes", 1).await;
    assert!(!detach.is_finished(), "`detaching` is not the end");
    scene.detach_directly();
    detach.await??;
    assert_eq!(scene.rig.traffic().await?.writes, 2);
    Ok(())
}

/// Checks the simulator's latest answer against a recording of the same situation: it has every
/// field that `MATTERS` and is recorded, says the same in those of `SAME`, and invents none.
fn compare(scene: &Scene, action: &str, name: &str) -> Step {
    const MATTERS: &[&str] = &[
        "instanceId",
        "volumeId",
        "device",
        "deviceName",
        "attachTime",
        "availabilityZone",
        "rootDeviceName",
        "ownerId",
        "attachmentSet",
        "blockDeviceMapping",
        "Message",
        "RequestID",
    ];
    const SAME: &[&str] = &["status", "name", "code", "Code"];
    // These came to EC2 after some of the recordings.
    const NEWER: &[&str] = &["multiAttachEnabled", "cpuOptions", "hibernationOptions"];

    let recorded = recording(action, name)?;
    let (status, simulated) = scene.last_answer();
    assert_eq!(status, recorded.status, "{name}");
    let (recorded, simulated) = (leaves(str::from_utf8(&recorded.body)?), leaves(&simulated));
    for (path, value) in recorded.iter().filter(|(path, _)| !path.contains("networkInterfaceSet")) {
        let field = path.rsplit('/').next().unwrap();
        if SAME.contains(&field) || field == "privateDnsName" && value.is_empty() {
            assert_eq!(simulated.get(path), Some(value), "{name}: {path}");
        }
        assert!(!MATTERS.contains(&field) || simulated.contains_key(path), "{name}: no {path}");
    }
    for path in simulated.keys().filter(|path| !NEWER.iter().any(|new| path.contains(new))) {
        let is_recorded = recorded.keys().any(|real| real.starts_with(path));
        assert!(is_recorded, "{name}: EC2 sends no {path}");
    }
    Ok(())
}

pub(crate) async fn the_simulator_answers_like_the_recordings() -> Step {
    let scene = Scene::new().await?;
    let (ec2, instance, volume) = (scene.sdk(), scene.instance.as_str(), scene.volume.as_str());
    let volume_is = async |state: &str| {
        // One of the recordings is an error.
        let _ = ec2.describe_volumes().volume_ids(volume).send().await;
        compare(&scene, "DescribeVolumes", &format!("describe_volumes_{state}"))
    };
    let instance_is = async |state: &str| {
        ec2.describe_instances().instance_ids(instance).send().await?;
        compare(&scene, "DescribeInstances", &format!("describe_instances_{state}"))
    };

    volume_is("available").await?;
    scene.rig.with(|stage| stage.world.hold(Hold::BeforeFinish));
    ec2.attach_volume().instance_id(instance).volume_id(volume).device("/dev/sdf").send().await?;
    compare(&scene, "AttachVolume", "attach_volume")?;
    volume_is("attaching").await?;
    scene.attach_directly();
    volume_is("attached").await?;
    ec2.detach_volume().instance_id(instance).volume_id(volume).send().await?;
    compare(&scene, "DetachVolume", "detach_volume")?;
    volume_is("detaching").await?;
    scene.rig.with(|stage| stage.world.delete_disk(volume));
    volume_is("not_found").await?;
    assert!(scene.last_answer().1.contains(&format!("The volume '{volume}' does not exist.")));

    scene.rig.with(|stage| stage.world.set_power(instance, Power::Stopped));
    instance_is("stopped").await?;
    scene.set_on_instance(attr::STATE, "shutting-down");
    instance_is("shutting_down").await?;
    scene.rig.delete_instance(&scene.instance).await?;
    instance_is("terminated").await
}

pub(crate) async fn the_simulator_answers_like_the_documentation() -> Step {
    let (samples, scene) = (Samples::of("aws")?, Scene::new().await?);
    let (ec2, instance, volume) = (scene.sdk(), scene.instance.as_str(), scene.volume.as_str());
    let shape = |xml: &str| {
        let document = roxmltree::Document::parse(xml).unwrap();
        let elements = document.descendants().filter(|node| node.is_element());
        elements.map(|node| format!("{:?}", node.tag_name())).collect::<Vec<_>>()
    };
    ec2.attach_volume().instance_id(instance).volume_id(volume).device("/dev/sdh").send().await?;
    assert_eq!(
        shape(&scene.last_answer().1),
        shape(&samples.text("attach_volume_doc_example.xml")?)
    );
    ec2.detach_volume().instance_id(instance).volume_id(volume).send().await?;
    assert_eq!(
        shape(&scene.last_answer().1),
        shape(&samples.text("detach_volume_doc_example.xml")?)
    );
    Ok(())
}
