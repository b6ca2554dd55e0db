//! The simulator refuses what EC2 refuses, shown with the SDK alone. The provider avoids most of
//! these requests, so its own tests cannot show that.

use aws_sdk_ec2::{Client, config::Credentials, error::ProvideErrorMetadata, types::Filter};
use diskmoor_contract::{Rig, Step};
use diskmoor_sim::unstable::{Hold, Phase, aws};
use futures::future::join_all;

use crate::scene::Scene;

fn code<T, E: ProvideErrorMetadata>(result: Result<T, E>) -> String {
    result.err().map_or("OK".to_owned(), |error| error.code().unwrap_or("no code").to_owned())
}

fn filter(name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Filter {
    Filter::builder()
        .name(name)
        .set_values(Some(values.into_iter().map(Into::into).collect()))
        .build()
}

pub(crate) async fn bad_describes_are_refused() -> Step {
    let scene = Scene::new().await?;
    let ec2 = scene.sdk();
    let known = || ec2.describe_instances().instance_ids(scene.instance.as_str());
    let many = |count: u32| filter("instance-id", (0..count).map(|n| format!("i-{n:08x}")));
    for (request, expected) in [
        (known().instance_ids("i-6058a509"), "InvalidInstanceID.NotFound"),
        (known().instance_ids("i-*"), "InvalidInstanceID.Malformed"),
        (known().max_results(10), "InvalidParameterCombination"),
        (ec2.describe_instances().filters(many(200)), "OK"),
        (ec2.describe_instances().filters(many(201)), "FilterLimitExceeded"),
        (ec2.describe_instances().filters(filter("colour", ["red"])), "InvalidParameterValue"),
        (ec2.describe_instances().max_results(4), "InvalidParameterValue"),
        (ec2.describe_instances().next_token("made up"), "InvalidPaginationToken"),
    ] {
        assert_eq!(code(request.send().await), expected);
    }
    let volumes =
        ec2.describe_volumes().volume_ids(scene.volume.as_str()).volume_ids("vol-4d826724");
    assert_eq!(code(volumes.send().await), "InvalidVolume.NotFound");
    Ok(())
}

pub(crate) async fn bad_writes_are_refused() -> Step {
    let scene = Scene::new().await?;
    let (ec2, instance, volume) = (scene.sdk(), scene.instance.as_str(), scene.volume.as_str());
    let (other, root) = scene.rig.create_instance_with_boot_disk().await?;
    let (free, distant) = (scene.rig.create_disk().await?, scene.rig.create_distant_disk().await?);
    let (other, root, free, distant) =
        (other.as_str(), root.as_str(), free.as_str(), distant.as_str());
    let gone = scene.rig.create_instance().await?;
    scene.rig.delete_instance(&gone).await?;
    scene.rig.with(|stage| stage.world.hold(Hold::BeforeFinish));
    for (instance, volume, device, expected) in [
        (instance, volume, "/dev/sdf", "OK"),
        (instance, volume, "/dev/sdg", "VolumeInUse"),
        (other, volume, "/dev/sdg", "VolumeInUse"),
        (instance, free, "/dev/xvdf", "InvalidParameterValue"),
        (instance, free, "/dev/nvme1n1", "InvalidParameterValue"),
        (instance, free, "", "MissingParameter"),
        (instance, distant, "/dev/sdg", "InvalidVolume.ZoneMismatch"),
        (gone.as_str(), free, "/dev/sdg", "IncorrectState"),
    ] {
        let request = ec2.attach_volume().instance_id(instance).volume_id(volume).device(device);
        assert_eq!(code(request.send().await), expected, "{instance} {volume} {device}");
    }
    for (instance, volume, expected) in [
        (Some(instance), free, "IncorrectState"),
        (Some(other), root, "IncorrectState"),
        (Some(other), volume, "InvalidAttachment.NotFound"),
        (None, volume, "OK"),
    ] {
        let request =
            ec2.detach_volume().set_instance_id(instance.map(Into::into)).volume_id(volume);
        assert_eq!(code(request.send().await), expected, "{instance:?} {volume}");
    }
    assert_eq!(scene.phase(), Some(Phase::Detaching));
    Ok(())
}

pub(crate) async fn filters_omit_and_match_wildcards() -> Step {
    let scene = Scene::new().await?;
    let (ec2, volume) = (scene.sdk(), scene.volume.as_str());
    for (filter, expected) in [
        (filter("volume-id", [volume, "vol-4d826724"]), 1),
        (filter("volume-id", [volume.to_uppercase()]), 0),
        (filter("volume-id", ["v?l-*0*"]), 2),
        (filter("attachment.instance-id", [scene.instance.as_str()]), 1),
        (filter("attachment.status", ["detaching"]), 0),
    ] {
        let answer = ec2.describe_volumes().filters(filter.clone()).send().await?;
        assert_eq!(answer.volumes().len(), expected, "{filter:?}");
    }
    assert_eq!(ec2.describe_volumes().send().await?.volumes().len(), 2);
    Ok(())
}

pub(crate) async fn each_action_has_its_own_bucket() -> Step {
    let scene = Scene::new().await?;
    scene.rig.with(|stage| stage.world.quotas.enabled = true);
    let ec2 = scene.sdk();
    let detach = || ec2.detach_volume().volume_id(scene.volume.as_str()).send();
    let burst = join_all((0..50).map(|_| detach())).await;
    assert!(burst.into_iter().all(|answer| code(answer) == "IncorrectState"));
    while !join_all((0..20).map(|_| detach()))
        .await
        .into_iter()
        .any(|it| code(it) == "RequestLimitExceeded")
    {}
    assert!(scene.rig.with(|stage| {
        stage.log.requests.iter().any(|it| it.response.as_ref().unwrap().status == 503)
    }));
    scene.attach().await?;
    assert_eq!(scene.count("AttachVolume"), 1);
    Ok(())
}

pub(crate) async fn a_wrong_signature_is_refused() -> Step {
    let scene = Scene::new().await?;
    for (secret, token, expected) in [
        ("wrong".to_owned(), None, "AuthFailure"),
        (scene.secret(), Some("never issued".to_owned()), "RequestExpired"),
    ] {
        let keys = Credentials::new(aws::ACCESS_KEY_ID, secret, token, None, "test");
        let ec2 = Client::from_conf(scene.sdk_config().credentials_provider(keys).build());
        assert_eq!(code(ec2.describe_volumes().send().await), expected);
    }
    Ok(())
}
