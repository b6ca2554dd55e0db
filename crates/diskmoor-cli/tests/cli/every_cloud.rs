//! What the program does in the same way on all five clouds.

use std::{fs, process::Command};

use diskmoor_sim::{
    Cloud,
    unstable::{Auth, Class, Effect, Hold, Power, Rule},
};
use diskmoor_tests::{Outcome, walk_through};
use serde_json::json;

use crate::{
    check::{check_frees_the_disk_after_ctrl_c, check_passes_and_leaves_the_disk_free},
    detach::{
        a_dry_run_foresees_the_outcome_and_writes_nothing,
        a_stuck_detach_names_force_where_there_is_one, detach_says_what_it_found,
    },
    fence_agent::{the_agent_fences_and_tells_the_status, the_agent_never_takes_a_failure_for_off},
    fleet::{
        doctor_changes_nothing_and_names_each_cure, lists_show_the_fleet_and_names_stand_for_ids,
    },
    power::{
        check_changes_power_only_with_its_own_flag, move_fences_only_for_a_target_that_is_fit,
        on_a_lost_host_the_disk_stays, stop_and_start_wait_for_the_cloud,
    },
    simulated::Simulated,
};

macro_rules! on_every_cloud {
    ($($test:ident),+ $(,)?) => {
        on_every_cloud!(aws Aws: $($test)+);
        on_every_cloud!(gce Gce: $($test)+);
        on_every_cloud!(azure Azure: $($test)+);
        on_every_cloud!(openstack OpenStack: $($test)+);
        on_every_cloud!(vsphere Vsphere: $($test)+);
    };
    ($module:ident $cloud:ident: $($test:ident)+) => {
        mod $module {$(
            #[test]
            fn $test() {
                super::$test(super::Cloud::$cloud);
            }
        )+}
    };
}

on_every_cloud!(
    the_walk_through_holds,
    people_get_words_and_questions_write_nothing,
    a_failure_is_never_an_answer,
    a_malformed_id_fails_alone,
    another_clouds_id_is_never_gone,
    a_list_is_read_however_it_was_saved,
    the_suggested_command_is_safe_and_works,
    move_takes_a_disk_only_when_that_is_safe,
    detach_says_what_it_found,
    a_dry_run_foresees_the_outcome_and_writes_nothing,
    a_stuck_detach_names_force_where_there_is_one,
    ctrl_c_names_what_is_unsettled,
    a_timeout_ends_the_wait,
    logs_hold_no_secret,
    tls_works_with_a_private_ca,
    a_private_ca_does_not_turn_the_proxy_off,
    an_account_can_be_pinned,
    check_passes_and_leaves_the_disk_free,
    check_frees_the_disk_after_ctrl_c,
    check_changes_power_only_with_its_own_flag,
    stop_and_start_wait_for_the_cloud,
    move_fences_only_for_a_target_that_is_fit,
    on_a_lost_host_the_disk_stays,
    the_agent_fences_and_tells_the_status,
    the_agent_never_takes_a_failure_for_off,
    lists_show_the_fleet_and_names_stand_for_ids,
    doctor_changes_nothing_and_names_each_cure,
);

fn the_walk_through_holds(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    walk_through(&sim.cli, &sim.first, &sim.second, &sim.disk, &sim.gone);
    assert!(sim.with(|stage| stage.world.record.held_twice.is_empty()));
}

fn people_get_words_and_questions_write_nothing(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let Simulated { first, second, disk, gone, .. } = &sim;
    let says = |args: &[&str]| {
        let outcome = sim.cli.run(args).expect_status(0);
        assert_eq!(outcome.stderr, "", "no spinner and no logs without a terminal");
        outcome.stdout
    };
    assert!(says(&["attach", first, disk]).contains("device /dev/"));
    sim.with(|stage| {
        stage.world.set_power(first, Power::Stopped);
        stage.log.clear();
    });
    assert_eq!(says(&["exists", first]), format!("{first} exists\n"));
    assert_eq!(says(&["exists", gone]), format!("{gone} does not exist\n"));
    assert_eq!(says(&["power", first]), "stopped\n");
    assert_eq!(says(&["attached", second, disk]), format!("{disk}  not attached\n"));
    assert!(says(&["inspect", first, gone]).starts_with(&format!("{first}  stopped")));
    assert!(says(&["disk", disk]).contains("(stopped, attached)"));
    assert_eq!(sim.with(|stage| stage.log.counts.writes), 0);

    let refused = sim.cli.run(&["attach", second, disk]).expect_status(1);
    assert!(refused.stdout.is_empty() && refused.stderr.starts_with("error (attached_elsewhere)"));
}

fn a_failure_is_never_an_answer(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let Simulated { gone, disk, .. } = &sim;
    sim.with(|stage| stage.faults.inject(Rule::new(Effect::Deny).on(Class::Read)));
    for args in
        [&["exists", gone][..], &["power", gone], &["attached", gone, disk], &["disk", disk]]
    {
        let output = sim.cli.run(&[&["--json"], args].concat()).expect_status(1).json();
        assert_eq!(output.as_object().unwrap().len(), 1, "{output}");
        let error = &output["error"];
        assert_eq!(error["kind"], "denied", "{error}");
        assert_eq!([&error["retryable"], &error["may_have_happened"]], [false, false], "{error}");
        assert!(error["cloud_code"].is_string(), "{error}");
        assert_eq!(sim.cli.run(args).expect_status(1).stdout, "");
    }
}

fn another_clouds_id_is_never_gone(cloud: Cloud) {
    const UUID: &str = "4215c1a7-52d3-4b0e-9c6f-0d1e2f3a4b5c";
    let azure = format!(
        "azure:///subscriptions/{UUID}/resourceGroups/shop/providers/Microsoft.Compute/virtualMachines/db"
    );
    let ids: [(&[Cloud], &str); 8] = [
        (&[Cloud::Aws], "i-0123456789abcdef0"),
        (&[Cloud::Aws], "aws:///us-east-1a/i-0123456789abcdef0"),
        (&[Cloud::Gce], "4567890123456789012"),
        (&[Cloud::Gce], "gce://shop/europe-west1-b/db-1"),
        (&[Cloud::Azure], &azure),
        (&[Cloud::OpenStack, Cloud::Vsphere], UUID),
        (&[Cloud::OpenStack], &format!("openstack:///{UUID}")),
        (&[Cloud::Vsphere], &format!("vsphere://{UUID}")),
    ];
    let sim = Simulated::start(cloud);
    for (_, id) in ids.iter().filter(|(owners, _)| !owners.contains(&cloud)) {
        assert_eq!(sim.cli.error(&["power", id])["kind"], "invalid_input", "{id}");
    }
}

fn a_malformed_id_fails_alone(cloud: Cloud) {
    const MALFORMED: &str = "what://is/../this?";
    let sim = Simulated::start(cloud);
    assert_eq!(sim.cli.error(&["exists", MALFORMED])["kind"], "invalid_input");
    assert_eq!(sim.with(|stage| stage.log.counts.total()), 0);

    let output = sim.cli.run(&["inspect", MALFORMED, &sim.first, "--json"]).expect_status(1).json();
    assert_eq!(output["error"]["kind"], "invalid_input");
    assert_eq!(output["instances"][MALFORMED].get("power"), None);
    assert_eq!(output["instances"][&sim.first]["power"], "running");
}

fn a_list_is_read_however_it_was_saved(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let Simulated { first, gone, .. } = &sim;
    let expected = sim.cli.json(&["inspect", first, gone]);
    let list = format!("\u{feff}# nodes\r\n\r\n  {first}  # db\r\n\"{gone}\"\r\n{first}");
    for bytes in [list.encode_utf16().flat_map(u16::to_le_bytes).collect(), list.into_bytes()] {
        let outcome = sim.cli.run_with_input(&["inspect", "-", "--json"], &bytes);
        assert_eq!(outcome.expect_status(0).json(), expected);
    }
}

fn the_suggested_command_is_safe_and_works(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let Simulated { first, disk, .. } = &sim;
    sim.with(|stage| stage.attach_now(first, disk));
    let suggested = sim.cli.json(&["disk", disk])["next_command"].take();
    let paste = || {
        let template = sim.cli.command(&[]);
        let script = format!("diskmoor() {{ \"$0\" \"$@\"; }}; {}", suggested.as_str().unwrap());
        let mut shell = Command::new("/bin/sh");
        shell
            .env_clear()
            .envs(template.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let output = shell.args(["-c", &script]).arg(template.get_program()).output().unwrap();
        Outcome::new(&[&script], &output)
    };
    assert!(paste().expect_status(1).stderr.starts_with("error (conflict)"));
    sim.with(|stage| stage.world.set_power(first, Power::Stopped));
    paste().expect_status(0);
    assert!(sim.with(|stage| stage.world.link(first, disk).is_none()));

    sim.with(|stage| stage.world.delete_disk(disk));
    assert_eq!(sim.cli.json(&["disk", disk])["state"], "gone");
}

fn move_takes_a_disk_only_when_that_is_safe(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let Simulated { cli, first, second, disk, gone, simulator, .. } = &sim;
    simulator.attach(first, disk).unwrap();
    let to_second = ["move", disk, "--to", second];

    for power in [Power::Running, Power::Suspended] {
        simulator.set_power(first, power).unwrap();
        assert_eq!(cli.error(&to_second)["kind"], "conflict", "{power:?}");
        let refusal = cli.run(&to_second).expect_status(1).stderr;
        assert!(refusal.contains("--unmounted"), "{refusal}");
    }
    simulator.set_power(first, Power::Stopped).unwrap();
    assert_eq!(cli.error(&["move", disk, "--to", gone])["kind"], "instance_not_found");
    let plan = cli.json(&["move", disk, "--to", second, "--dry-run"]);
    assert_eq!((&plan["moved"], &plan["grounds"]), (&json!(false), &json!("stopped")));
    assert_eq!(simulator.counts().writes, 0);

    let moved = cli.json(&to_second);
    assert_eq!(simulator.holders(disk).unwrap(), [second.as_str()]);
    let writes = simulator.counts().writes;
    let repeat = cli.json(&to_second);
    assert!(moved["device"].is_string() && repeat["device"] == moved["device"], "{repeat}");
    assert_eq!(simulator.counts().writes, writes);

    simulator.set_power(first, Power::Running).unwrap();
    cli.json(&["move", disk, "--to", first, "--unmounted"]);
    assert_eq!(simulator.holders(disk).unwrap(), [first.as_str()]);
}

fn ctrl_c_names_what_is_unsettled(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    sim.with(|stage| stage.world.hold(Hold::BeforeFinish));
    let args = ["attach", &sim.first, &sim.disk, "--json"];
    let child = sim.cli.command(&args).spawn().unwrap();
    sim.until(|stage| stage.world.link(&sim.first, &sim.disk).is_some());
    let pid = rustix::process::Pid::from_child(&child);
    rustix::process::kill_process(pid, rustix::process::Signal::INT).unwrap();
    let outcome = Outcome::new(&args, &child.wait_with_output().unwrap());
    let error = outcome.expect_status(130).json()["error"].take();
    assert_eq!(error["may_have_happened"], true, "{error}");

    sim.with(|stage| stage.world.release());
    sim.cli.json(&args[..3]);
    let status = sim.cli.json(&["disk", &sim.disk]);
    let (instance, disk) = (&status["holders"][0]["instance"], &status["id"]);
    assert_eq!(
        error["unsettled"],
        json!([{ "instance": instance, "disk": disk, "state": "attaching" }])
    );
}

fn a_timeout_ends_the_wait(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    sim.with(|stage| stage.faults.inject(Rule::new(Effect::Stall)));
    assert_eq!(sim.cli.error(&["exists", &sim.gone, "--timeout", "300ms"])["kind"], "timeout");
}

fn logs_hold_no_secret(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let cli = sim.cli.clone().env("RUST_LOG", "trace");
    let outcome = cli.run(&["-vv", "attach", &sim.first, &sim.disk, "--json"]).expect_status(0);
    assert!(outcome.json()["device"].is_string());
    assert!(outcome.stderr.contains("request ended"), "{outcome:#?}");
    assert!(outcome.stderr.lines().all(|line| line.contains(" diskmoor")), "{}", outcome.stderr);
    assert!(!outcome.stderr.contains(Auth::MARKER), "{}", outcome.stderr);
}

fn tls_works_with_a_private_ca(cloud: Cloud) {
    let sim = Simulated::start_with(cloud, true);
    let path = sim.dir.path().join("private-ca.pem");
    fs::write(&path, sim.simulator.ca_pem().unwrap()).unwrap();
    assert_eq!(
        sim.cli.clone().flag("--ca-file", path).json(&["exists", &sim.first])["exists"],
        true
    );
}

fn a_private_ca_does_not_turn_the_proxy_off(cloud: Cloud) {
    let sim = Simulated::start_with(cloud, true);
    let path = sim.dir.path().join("private-ca.pem");
    fs::write(&path, sim.simulator.ca_pem().unwrap()).unwrap();
    // A proxy that takes connections and never answers.
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", proxy.local_addr().unwrap());
    let cli = sim.cli.clone().flag("--ca-file", path).env("HTTPS_PROXY", url);
    assert_eq!(cli.error(&["exists", &sim.first, "--timeout", "2s"])["kind"], "timeout");
    assert_eq!(sim.simulator.counts().total(), 0);
    assert_eq!(cli.env("NO_PROXY", "127.0.0.1").json(&["exists", &sim.first])["exists"], true);
}

fn an_account_can_be_pinned(cloud: Cloud) {
    let other = match cloud {
        Cloud::Aws => "999999999999",
        Cloud::Gce => "another-project",
        _ => "99999999-9999-4999-8999-999999999999",
    };
    let sim = Simulated::start(cloud);
    let error = sim.cli.error(&["exists", &sim.gone, "--pin-account", other]);
    assert_eq!(error["kind"], "invalid_input", "{error}");
    assert!(error["message"].as_str().unwrap().contains(other), "{error}");
}
