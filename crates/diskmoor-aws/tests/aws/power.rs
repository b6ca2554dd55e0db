//! What is particular to stopping an EC2 instance.

use diskmoor_contract::Step;
use diskmoor_core::{ErrorKind, PowerOffOptions, VolumeProvider};
use diskmoor_sim::unstable::{Effect, Rule, aws::attr};

use crate::scene::Scene;

const STOP: &str = "StopInstances";

pub(crate) async fn a_stop_skips_the_guest_and_is_never_forced() -> Step {
    let scene = Scene::new().await?;
    scene.aws.power_off(&scene.instance, &PowerOffOptions::default()).await?;
    assert_eq!(scene.sent(STOP, "SkipOsShutdown"), ["true"]);
    assert!(scene.sent(STOP, "Force").is_empty());
    Ok(())
}

pub(crate) async fn a_type_that_cannot_be_read_may_have_an_instance_store() -> Step {
    let scene = Scene::new().await?;
    scene.inject(Rule::new(Effect::Deny).on_call("DescribeInstanceTypes"));
    let options = PowerOffOptions::default();
    let error = scene.aws.power_off(&scene.instance, &options).await.unwrap_err();
    assert_eq!((error.kind(), scene.count(STOP)), (ErrorKind::Denied, 0));
    scene.aws.power_off(&scene.instance, &options.discard_local_data(true)).await?;
    Ok(())
}

pub(crate) async fn an_instance_that_can_only_be_terminated_is_unsupported() -> Step {
    let scene = Scene::new().await?;
    scene.set_on_instance(attr::ONE_TIME_SPOT, "");
    let result = scene.aws.power_off(&scene.instance, &PowerOffOptions::default()).await;
    assert_eq!((result.unwrap_err().kind(), scene.count(STOP)), (ErrorKind::Unsupported, 1));
    Ok(())
}
