//! The contract suite and the command line against moto: `cargo xtask lab moto`.

mod rig;
mod tally;

use std::process::ExitCode;

use diskmoor_contract::{Condition, Rig, Step};
use diskmoor_testkit::fixtures::Recording;
use diskmoor_tests::{Diskmoor, live_check, walk_through};

use self::rig::{ACCESS_KEY_ID, MotoRig, REGION, SECRET, ZONE};

fn main() -> ExitCode {
    let start = || async { MotoRig::new() };
    Recording::new("aws", "moto, an emulator of EC2")
        .add_to(diskmoor_contract::Suite::new("aws", "moto", start), start)
        .test("cli::moves_a_volume", moves_a_volume)
        .test(
            "cli::reads_kubernetes_ids_of_a_stopped_instance",
            reads_kubernetes_ids_of_a_stopped_instance,
        )
        .test("cli::check_and_smoke_pass", check_and_smoke_pass)
        .test("sts_tells_the_account", sts_tells_the_account)
        .run()
}

fn cli() -> Diskmoor {
    Diskmoor::find()
        .env("AWS_REGION", REGION)
        .env("AWS_ACCESS_KEY_ID", ACCESS_KEY_ID)
        .env("AWS_SECRET_ACCESS_KEY", SECRET)
}

async fn moves_a_volume() -> Step {
    let rig = MotoRig::new()?;
    let (first, second) = (rig.create_instance().await?, rig.create_instance().await?);
    let volume = rig.create_disk().await?;
    let cli = cli().env("AWS_ENDPOINT_URL", &rig.url);
    walk_through(&cli, first.as_str(), second.as_str(), volume.as_str(), "i-0123456789abcdef0");
    Ok(())
}

async fn reads_kubernetes_ids_of_a_stopped_instance() -> Step {
    let rig = MotoRig::new()?;
    let (instance, volume) = (rig.create_instance().await?, rig.create_disk().await?);
    let (node, handle) = (format!("aws:///{ZONE}/{instance}"), format!("aws://{ZONE}/{volume}"));
    let cli = cli().flag("--endpoint", &rig.url);

    let attachment = cli.json(&["attach", &node, &handle]);
    let name = rig.record(&instance, &volume).await?.slot;
    assert_eq!(attachment["publish_context"]["devicePath"].as_str(), name.as_deref());
    assert_eq!(cli.error(&["attach", &node, &handle, "--read-only"])["kind"], "unsupported");

    rig.set_condition(&instance, Condition::Stopped).await?;
    assert_eq!(cli.json(&["power", &node])["power"], "stopped");
    assert_eq!(cli.json(&["attached", &node, &handle])["attached"][&handle], true);
    cli.json(&["detach", &node, &handle, "--force"]);
    assert!(rig.holders(&volume).await?.is_empty());

    let elsewhere = format!("aws:///eu-west-1a/{instance}");
    assert_eq!(cli.error(&["exists", &elsewhere])["kind"], "invalid_input");
    Ok(())
}

async fn check_and_smoke_pass() -> Step {
    let rig = MotoRig::new()?;
    let (first, second) = (rig.create_instance().await?, rig.create_instance().await?);
    let volume = rig.create_disk().await?;
    let (node, handle) = (format!("aws:///{ZONE}/{first}"), format!("aws://{ZONE}/{volume}"));
    live_check(&cli().env("AWS_ENDPOINT_URL", &rig.url), "aws", &node, second.as_str(), &handle);
    assert!(rig.holders(&volume).await?.is_empty());
    Ok(())
}

async fn sts_tells_the_account() -> Step {
    use diskmoor_core::VolumeProvider;

    let scope = MotoRig::new()?.builder().build().await?.scope().await?;
    assert_eq!(
        (scope.account.as_deref(), scope.region.as_deref()),
        (Some("123456789012"), Some(REGION))
    );
    Ok(())
}
