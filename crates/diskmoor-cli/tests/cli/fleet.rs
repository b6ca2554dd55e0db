//! `list`, names in place of IDs, `--scopes` and `doctor`.

use std::fs;

use diskmoor_sim::{
    Cloud, Power,
    unstable::{Class, Effect, Rule},
};
use serde_json::{Value, json};

use crate::simulated::Simulated;

pub(crate) fn lists_show_the_fleet_and_names_stand_for_ids(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let Simulated { cli, first, second, disk, simulator, .. } = &sim;
    simulator.attach(first, disk).unwrap();
    sim.with(|stage| {
        for (instance, role) in [(first, "db"), (second, "spare")] {
            stage.world.edit_instance(instance, |it| {
                [("role", role), ("team", "shop"), ("Name", role)]
                    .iter()
                    .for_each(|(key, value)| it.attrs.tag(key, value));
            });
        }
        stage.world.edit_disk(disk, |it| it.attrs.tag("Name", "data"));
    });
    let all = cli.json(&["list", "instances"])["instances"].take();
    assert_eq!(all.as_array().unwrap().len(), 2, "{all}");
    let db =
        cli.json(&["list", "instances", "--tag", "role=db", "--tag", "team=shop"])["instances"]
            .take();
    assert_eq!(
        (&db[0]["id"], &db[0]["power"], &db[1]),
        (&json!(first), &json!("running"), &Value::Null)
    );
    let disks = cli.json(&["list", "disks"])["disks"].take();
    let data = disks.as_array().unwrap().iter().find(|it| it["id"] == **disk).unwrap();
    assert!(data["holders"] == json!([first]) && data["size_bytes"].as_u64() > Some(0), "{data}");
    let table = cli.run(&["list", "instances"]).expect_status(0).stdout;
    assert!(
        table.starts_with("ID ") && table.contains("role=db") && !table.contains('\x1b'),
        "{table}"
    );

    let disk_name = match cloud {
        Cloud::Vsphere => format!("name:{}", data["name"].as_str().unwrap()),
        _ => "tag:Name=data".to_owned(),
    };
    let name = format!("name:{}", db[0]["name"].as_str().unwrap());
    assert_eq!(cli.json(&["attached", &name, &disk_name])["attached"][&disk_name], true);
    assert_eq!(cli.json(&["inspect", &name, first])["instances"][&name]["id"], **first);
    for args in [["exists", "name:nobody"], ["stop", "tag:team=shop"], ["power", "tag:role=DB"]] {
        let error = cli.error(&args);
        let message = error["message"].as_str().unwrap();
        assert!(
            error["kind"] == "invalid_input" && message.contains(first) && message.contains(second),
            "{error}"
        );
    }
    cli.run(&["power", "tag:role"]).expect_status(2);
    assert_eq!(simulator.counts().writes, 0);
    cli.json(&["move", &disk_name, "--to", "tag:role=spare", "--fence"]);
    assert_eq!(simulator.holders(disk).unwrap(), [second.as_str()]);
    assert_eq!(simulator.power(first).unwrap(), Power::Stopped);

    sim.with(|stage| stage.faults.inject(Rule::new(Effect::Deny).on(Class::Read)));
    assert_eq!(cli.error(&["list", "disks"])["kind"], "denied");
}

fn outcome<'a>(report: &'a Value, name: &str) -> &'a str {
    let mut checks = report["checks"].as_array().unwrap().iter();
    checks.find(|check| check["name"] == name).unwrap()["outcome"].as_str().unwrap()
}

pub(crate) fn doctor_changes_nothing_and_names_each_cure(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let report = sim.cli.json(&["doctor"]);
    let dry_run = if cloud == Cloud::Aws { "passed" } else { "not_checked" };
    let names = ["login", "pin", "list_disks", "read_instance", "attach", "power_off", "cluster"];
    let expected = ["passed", "warning", "passed", "passed", dry_run, dry_run, "not_checked"];
    assert_eq!(names.map(|name| outcome(&report, name)), expected, "{report}");
    let pinned = sim.cli.json(&["doctor", "--pin-account", report["account"].as_str().unwrap()]);
    assert_eq!(outcome(&pinned, "pin"), "passed");
    assert_eq!(sim.with(|stage| stage.world.operations().count()), 0);

    let mut faults = vec![(Rule::new(Effect::BadLogin), "login")];
    faults.extend(
        (cloud == Cloud::Aws)
            .then(|| (Rule::new(Effect::Deny).on_call("StopInstances"), "power_off")),
    );
    for (rule, name) in faults {
        sim.simulator.clear_faults();
        sim.with(|stage| stage.faults.inject(rule));
        let report = sim.cli.run(&["doctor", "--json", "--timeout", "10s"]).expect_status(1).json();
        let failed: Vec<_> = report["checks"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["outcome"] == "failed")
            .collect();
        assert!(
            matches!(failed[..], [it] if it["name"] == name && it["advice"].is_string()),
            "{report}"
        );
    }
}

#[test]
fn a_provider_ids_zone_supplies_the_region_that_nothing_else_names() {
    let sim = Simulated::start(Cloud::Aws);
    let bare = sim.inferring.clone().env("AWS_REGION", "").env("AWS_DEFAULT_REGION", "");
    assert_eq!(
        bare.json(&["power", &format!("aws:///us-east-1a/{}", sim.first)])["power"],
        "running"
    );
    assert!(bare.error(&["power", &sim.first])["message"].as_str().unwrap().contains("region"));
}

#[test]
fn a_scopes_file_joins_regions_profiles_and_clouds() {
    let (aws, gce, nova) = (
        Simulated::start(Cloud::Aws),
        Simulated::start(Cloud::Gce),
        Simulated::start(Cloud::OpenStack),
    );
    let folder = aws.dir.path();
    let mut variables = aws.simulator.environment(folder).unwrap();
    let (key, secret) = (&variables["AWS_ACCESS_KEY_ID"], aws.simulator.secret());
    fs::write(
        folder.join("keys"),
        format!("[billing]\naws_access_key_id={key}\naws_secret_access_key={secret}\n"),
    )
    .unwrap();
    fs::write(folder.join("token"), gce.simulator.issue_token()).unwrap();
    variables.extend(nova.simulator.environment(folder).unwrap());
    let cli = variables.iter().fold(crate::diskmoor(), |cli, (name, value)| cli.env(name, value));
    let path = folder.join("scopes.yaml");
    let cli = cli
        .env("AWS_SECRET_ACCESS_KEY", "not-the-profiles")
        .env("AWS_SHARED_CREDENTIALS_FILE", folder.join("keys"))
        .flag("--scopes", &path);
    let text = format!(
        "\u{feff}version: 1\r\nscopes:\r\n\
         - {{ provider: aws, region: eu-west-1, profile: billing }}\r\n\
         - {{ provider: aws, region: us-east-1, profile: billing, account: {} }}\r\n\
         - {{ name: google, provider: GCE, account: sim-project, endpoint: '{}', token_file: token }}\r\n\
         - {{ provider: openstack }}\r\n",
        diskmoor_sim::unstable::aws::ACCOUNT,
        gce.simulator.endpoint()
    );
    fs::write(&path, &text).unwrap();
    assert_eq!(cli.json(&["list", "instances"])["instances"].as_array().unwrap().len(), 6);
    for sim in [&aws, &gce, &nova] {
        cli.json(&["attach", &sim.first, &sim.disk]);
        assert_eq!(sim.simulator.holders(&sim.disk).unwrap(), [sim.first.as_str()]);
        assert_eq!(cli.json(&["power", &sim.gone])["power"], "gone");
        assert!(
            cli.json(&["disk", &sim.disk])["next_command"].as_str().unwrap().contains("--scopes")
        );
    }
    let checks = cli.json(&["doctor"])["checks"].take();
    assert!(
        checks
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["scope"] == "google" && it["outcome"] == "passed")
    );
    cli.run(&["list", "disks", "--provider", "aws"]).expect_status(2);

    for (wrong, cause) in [
        (text.replace("version: 1", "version: 2"), "version 1, not 2"),
        (text.replace("version: 1", ""), "version: 1"),
        (text.replace("region: eu", "regoin: eu"), "line 3"),
        (text.replace("account: sim-project", "account: "), "blank"),
        (text.replace("GCE", "gcp"), "scope google"),
        (text.replace("profile: billing }", "profile: other }"), "other"),
        (
            text.replace("{ provider: openstack", "{ name: google, provider: openstack"),
            "two scopes",
        ),
        ("version: 1\nscopes: []".to_owned(), "at least one"),
    ] {
        fs::write(&path, wrong).unwrap();
        let message = cli.error(&["list", "disks"])["message"].to_string();
        assert!(message.contains(cause) && message.contains("scopes.yaml"), "{message}");
    }
}
