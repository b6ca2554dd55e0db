//! One provider over several simulated scopes, on a paused clock.

#![cfg(test)]

use std::{sync::Arc, time::Duration};

use diskmoor::{
    AttachOptions, DetachOptions, DiskId, ErrorKind, InstanceId, ListOptions, PowerState, Presence,
    Scopes, Tuning, VolumeProvider, aws, gce::Gce, vsphere,
};
use diskmoor_sim::{
    Cloud, Power, Simulator,
    unstable::{self, Attrs, Effect, InstanceSpec, Rule},
};
use diskmoor_testkit::InProcess;
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::time::Instant;

const RUNNING: Presence<PowerState> = Presence::Present(PowerState::Running);
const NOWHERE: &str = "i-00000000000000000";

/// A simulator whose IDs no simulator with another `number` has.
async fn start(cloud: Cloud, number: u64) -> Simulator {
    let sim = Simulator::builder(cloud).start().await.unwrap();
    sim.with(|stage| (0..number * 10_000).for_each(|_| _ = stage.world.next_serial()));
    sim
}

async fn aws_in(sim: &Simulator, region: &str, name: &str) -> Arc<dyn VolumeProvider> {
    let folder = tempfile::tempdir().unwrap();
    let key = sim.environment(folder.path()).unwrap().remove("AWS_ACCESS_KEY_ID").unwrap();
    let builder = aws::Aws::builder().region(region).endpoint(sim.endpoint());
    let builder = builder.credentials(aws::Credentials::new(key, sim.secret()));
    let tuning = Tuning::default().scope_label(Some(name.to_owned()));
    Arc::new(builder.transport(InProcess::new(sim.clone())).tuning(tuning).build().await.unwrap())
}

async fn gce_in(sim: &Simulator, region: Option<&str>) -> Arc<dyn VolumeProvider> {
    let builder = Gce::builder().endpoint(sim.endpoint()).token(sim.issue_token());
    let builder = builder.pin_account(unstable::gce::PROJECT).zones([unstable::gce::ZONES[0]]);
    let builder = region.into_iter().fold(builder, |builder, region| builder.pin_region(region));
    Arc::new(builder.transport(InProcess::new(sim.clone())).build().await.unwrap())
}

/// Two accounts in one region.
async fn two_accounts() -> (Simulator, Simulator, Scopes) {
    let (one, two) = (start(Cloud::Aws, 0).await, start(Cloud::Aws, 1).await);
    let members = [
        ("one", aws_in(&one, "us-east-1", "one").await),
        ("two", aws_in(&two, "us-east-1", "two").await),
    ];
    (one, two, Scopes::new(members).unwrap())
}

fn requests(sim: &Simulator) -> u64 {
    sim.counts().by_call.values().sum()
}

fn inject(sim: &Simulator, effect: Effect) {
    sim.with(|stage| stage.faults.inject(Rule::new(effect)));
}

#[tokio::test(start_paused = true)]
async fn a_scope_that_is_down_or_throttled_delays_no_other_and_proves_nothing_gone() {
    for effect in [Effect::Stall, Effect::Throttle(Some(Duration::from_secs(50))), Effect::Deny] {
        let (one, two, scopes) = two_accounts().await;
        let (id, disk) = (two.add_instance(), DiskId::new(two.add_disk()));
        let instance = InstanceId::new(&id);
        assert!(!scopes.instance_exists(&NOWHERE.into()).await.unwrap());
        inject(&one, effect);

        let began = Instant::now();
        assert_eq!(scopes.power_state(&instance).await.unwrap(), RUNNING);
        scopes.attach(&instance, &disk, &AttachOptions::default()).await.unwrap();
        assert!(scopes.inspect_disks(std::slice::from_ref(&disk)).await[&disk].is_ok());
        two.delete_instance(&id).unwrap();
        assert!(!scopes.instance_exists(&instance).await.unwrap());
        scopes.detach(&instance, &disk, &DetachOptions::default()).await.unwrap();
        assert!(began.elapsed() < Duration::from_secs(25), "{:?}", began.elapsed());

        let error = scopes.instance_exists(&NOWHERE.into()).await.unwrap_err();
        assert!(error.to_string().contains("scope one"), "{error}");
        scopes.list_disks(&ListOptions::default()).await.unwrap_err();
    }
}

#[tokio::test(start_paused = true)]
async fn an_id_goes_only_to_the_scope_that_it_names() {
    let (east, west, google) =
        (start(Cloud::Aws, 0).await, start(Cloud::Aws, 1).await, start(Cloud::Gce, 0).await);
    let scopes = Scopes::new([
        ("west", aws_in(&west, "eu-west-1", "west").await),
        ("google", gce_in(&google, None).await),
        ("east", aws_in(&east, "us-east-1", "east").await),
    ])
    .unwrap();
    assert_eq!(scopes.name(), "aws+gce");
    let named = |zone, id: &str| InstanceId::new(format!("aws:///{zone}/{id}"));
    assert!(scopes.instance_exists(&named("us-east-1a", &east.add_instance())).await.unwrap());
    assert!(!scopes.instance_exists(&named("us-east-1a", NOWHERE)).await.unwrap());
    let outside = scopes.instance_exists(&named("ap-south-1a", NOWHERE)).await.unwrap_err();
    assert!(outside.kind() == ErrorKind::InvalidInput && outside.is_setup_fault(), "{outside}");
    scopes.instance_exists(&"5f0e2f1c-7b6a-4c1d-9e8f-0a1b2c3d4e5f".into()).await.unwrap_err();
    assert_eq!((requests(&west), requests(&google)), (0, 0));
    assert!(scopes.instance_exists(&google.add_instance().into()).await.unwrap());
    assert_eq!(scopes.list_instances(&ListOptions::default()).await.unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_disk_in_another_scope_is_not_called_gone() {
    let (one, two, scopes) = two_accounts().await;
    let (instance, disk) = (one.add_instance().into(), two.add_disk().into());
    let error = scopes.attach(&instance, &disk, &AttachOptions::default()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().contains("is in scope two"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_name_that_two_scopes_have_or_may_have_is_an_error() {
    let (one, two) = (start(Cloud::Gce, 0).await, start(Cloud::Gce, 1).await);
    let members = [("one", gce_in(&one, None).await), ("two", gce_in(&two, None).await)];
    let scopes = Scopes::new(members).unwrap();
    let spec = InstanceSpec { attrs: Attrs::default().with("name", "db-1"), ..Default::default() };
    one.with(|stage| stage.add_instance(&spec));
    assert_eq!(scopes.power_state(&"db-1".into()).await.unwrap(), RUNNING);
    inject(&two, Effect::ServerError);
    scopes.power_state(&"db-1".into()).await.unwrap_err();
    two.clear_faults();
    two.with(|stage| stage.add_instance(&spec));
    let error = scopes.power_off(&"db-1".into(), &Default::default()).await.unwrap_err();
    assert!(error.to_string().contains("both of the scopes one and two"), "{error}");
    assert_eq!(one.counts().writes + two.counts().writes, 0);
}

#[tokio::test(start_paused = true)]
async fn a_scope_that_cannot_look_for_a_name_has_not_said_no() {
    let (one, two) = (start(Cloud::Gce, 0).await, start(Cloud::Gce, 1).await);
    let zoneless = Gce::builder().endpoint(two.endpoint()).token(two.issue_token());
    let zoneless = zoneless.transport(InProcess::new(two.clone())).build().await.unwrap();
    let scopes =
        Scopes::new([("one", gce_in(&one, None).await), ("two", Arc::new(zoneless))]).unwrap();
    let spec = InstanceSpec { attrs: Attrs::default().with("name", "db-1"), ..Default::default() };
    one.with(|stage| stage.add_instance(&spec));
    for name in ["db-1", "db-2"] {
        let error = scopes.power_state(&name.into()).await.unwrap_err();
        assert!(error.to_string().contains("scope two"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stopped_replica_in_another_vcenter_does_not_answer_for_the_vm_that_runs() {
    let (mut members, mut uuid) = (Vec::new(), String::new());
    for power in [Power::Stopped, Power::Running] {
        let (sim, folder) = (start(Cloud::Vsphere, 0).await, tempfile::tempdir().unwrap());
        uuid = sim.add_instance();
        sim.set_power(&uuid, power).unwrap();
        let user = sim.environment(folder.path()).unwrap().remove("GOVC_USERNAME").unwrap();
        let login = vsphere::Credentials::password(user, sim.secret());
        let builder = vsphere::Vsphere::builder().endpoint(sim.endpoint()).credentials(login);
        let provider = builder.transport(InProcess::new(sim)).build().await.unwrap();
        members.push((format!("{power:?}"), Arc::new(provider) as Arc<dyn VolumeProvider>));
    }
    let power = Scopes::new(members).unwrap().power_state(&uuid.into()).await;
    assert!(!power.is_ok_and(|power| power.is_stopped_or_gone()));
}

#[tokio::test(start_paused = true)]
async fn many_bare_ids_are_placed_by_lists() {
    let (one, two, scopes) = two_accounts().await;
    let ids = (0..300).flat_map(|_| [one.add_instance(), two.add_instance()]);
    let ids: Vec<_> = ids.map(InstanceId::from).collect();
    let answers = scopes.inspect_instances(&ids).await;
    assert_eq!(answers.values().filter(|it| matches!(it, Ok(Presence::Present(_)))).count(), 600);
    assert!(requests(&one) + requests(&two) <= 6, "{:?}", one.counts());
}

#[tokio::test(start_paused = true)]
async fn metrics_name_the_scope() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let (_one, _two, scopes) = two_accounts().await;
    scopes.list_disks(&ListOptions::default()).await.unwrap();
    let text = recorder.handle().render();
    for scope in ["one", "two"] {
        let series =
            format!(r#"{{provider="aws",scope="{scope}",call="DescribeVolumes",outcome="ok"}} 1"#);
        assert!(text.contains(&series), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_zone_that_is_down_fails_the_lists_that_would_cover_it() {
    let sim = start(Cloud::Gce, 0).await;
    sim.add_instance();
    let (everywhere, pinned) = (gce_in(&sim, None).await, gce_in(&sim, Some("us-central1")).await);
    for (zone, fails_the_pinned) in [("us-central1-b", true), ("europe-west1-b", false)] {
        sim.with(|stage| stage.world.attrs.set(unstable::gce::attr::UNREACHABLE_ZONE, zone));
        let error = everywhere.list_disks(&ListOptions::default()).await.unwrap_err();
        assert!(error.to_string().contains(zone), "{error}");
        assert_eq!(pinned.list_instances(&ListOptions::default()).await.is_err(), fails_the_pinned);
    }
}
