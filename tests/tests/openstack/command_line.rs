//! The `diskmoor` program, straight at the real services.

use std::fs;

use diskmoor_contract::{Rig, Step};
use diskmoor_tests::{Diskmoor, live_check, walk_through};

use crate::{
    cloud::{Lab, REGION, USER},
    rig::LabRig,
};

pub(crate) async fn moves_a_volume(lab: &'static Lab) -> Step {
    let rig = LabRig::start(lab).await?;
    let (first, second) = (rig.create_instance().await?, rig.create_instance().await?);
    let [first, second] = [first, second].map(|server| format!("openstack:///{server}"));
    let gone = format!("openstack:///{}", uuid::Uuid::new_v4());
    let cli = Diskmoor::find().env("OS_CLIENT_CONFIG_FILE", lab.folder.join("clouds.yaml"));
    let cli = cli.env("OS_CLOUD", "lab").flag("--provider", "openstack");
    walk_through(&cli, &first, &second, rig.create_disk().await?.as_str(), &gone);
    live_check(&cli, "openstack", &first, &second, rig.create_disk().await?.as_str());
    Ok(())
}

pub(crate) async fn reads_an_openrc_and_a_cloud_conf(lab: &'static Lab) -> Step {
    let rig = LabRig::start(lab).await?;
    let server = format!("openstack://{REGION}/{}", rig.create_instance().await?);
    let Lab { keystone, password, .. } = lab;

    let openrc = [
        ("OS_AUTH_URL", keystone.as_str()),
        ("OS_USERNAME", USER),
        ("OS_PASSWORD", password),
        ("OS_PROJECT_NAME", USER),
    ];
    let cli = openrc.into_iter().fold(Diskmoor::find(), |cli, (name, value)| cli.env(name, value));
    assert_eq!(cli.json(&["power", &server])["power"], "running");
    assert_eq!(
        cli.env("OS_PASSWORD", "wrong").error(&["exists", &server])["kind"],
        "unauthenticated"
    );

    let path = lab.folder.join("cloud.conf");
    let keys = format!(
        "auth-url = {keystone}/v3/\nusername = {USER}\npassword = \"{password}\"\ntenant-name = {USER}"
    );
    fs::write(
        &path,
        format!("\u{feff}[Global]\n{keys}\ndomain-name = Default\n").replace('\n', "\r\n"),
    )?;
    assert_eq!(Diskmoor::find().flag("--config", path).json(&["exists", &server])["exists"], true);
    rig.clean_up().await
}
