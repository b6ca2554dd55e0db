//! What users stored with an earlier release opens whole.
#![cfg(test)]

use std::{fs, path::Path};

use diskmoor_sim::{Cloud, Scenario, Simulator};
use diskmoor_testkit::fixtures::Fixture;

fn stored(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("stored/0.1.0").join(name))
        .unwrap()
}

#[test]
fn a_fixture_is_read_and_written_back_unchanged() {
    for cloud in diskmoor::Cloud::ALL {
        let text = stored(&format!("fixture-{cloud}.yaml"));
        assert_eq!(Fixture::parse(cloud.as_str(), &text).unwrap().to_yaml().unwrap(), text);
    }
}

#[tokio::test]
async fn a_scenario_gives_the_cloud_that_it_describes() {
    let scenario = Scenario::parse("scenario.yaml", &stored("scenario.yaml")).unwrap();
    let sim = Simulator::builder(Cloud::Gce).scenario(&scenario).start().await.unwrap();
    assert_eq!((sim.instances().len(), sim.disks().len()), (5001, 50_003));
    let (quotas, attach) = sim.with(|it| (it.world.quotas.enabled, it.world.timing.attach.clone()));
    assert_eq!((quotas, attach.start().as_secs(), attach.end().as_secs()), (true, 1, 10));
}
