//! `diskmoor check` and `cargo xtask smoke`, as they must go on every back end.

use std::{env, process::Command};

use serde_json::{Value, json};

use crate::{Diskmoor, Outcome};

/// Runs `check` without and with `--write`, and leaves `disk` free. In a lab, it does the same
/// through `cargo xtask smoke`.
///
/// Both instances run, and the disk is free, exclusive and fit for both.
pub fn live_check(cli: &Diskmoor, cloud: &str, first: &str, second: &str, disk: &str) {
    let read = cli.json(&["check", first, second, disk]);
    let written = cli.json(&["check", first, second, disk, "--write"]);
    assert_sound(&read, &written);
    assert_eq!(cli.json(&["disk", disk])["holders"], json!([]));

    cli.json(&["attach", second, disk]);
    let refusal = cli.error(&["check", first, second, disk, "--write"]);
    assert_eq!(refusal["kind"], "attached_elsewhere", "{refusal}");
    assert_eq!(cli.json(&["attached", second, disk])["attached"][disk], true);
    cli.json(&["detach", second, disk]);

    let Some(xtask) = env::var_os("DISKMOOR_XTASK") else { return };
    let smoke = |write: &str| {
        let template = cli.command(&["--json"]);
        let variables = template.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let mut command = Command::new(&xtask);
        command.env_clear().envs(variables).env("DISKMOOR_BIN", template.get_program());
        let parts = ["INSTANCE", "OTHER_INSTANCE", "DISK", "WRITE"];
        let names = parts.map(|part| format!("DISKMOOR_SMOKE_{}_{part}", cloud.to_uppercase()));
        command.envs(names.into_iter().zip([first, second, disk, write]));
        command.args(["smoke", cloud, "--"]);
        let mut flags = template.get_args();
        while let Some(flag) = flags.next() {
            // `smoke` names the provider itself.
            if flag == "--provider" {
                flags.next();
            } else {
                command.arg(flag);
            }
        }
        let output = command.output().expect("xtask starts");
        Outcome::new(&["xtask", "smoke", cloud], &output).expect_status(0).json()
    };
    assert_sound(&smoke("0"), &smoke("1"));
    assert_eq!(cli.json(&["disk", disk])["holders"], json!([]));
    for (name, report) in [("check", read), ("check --write", written)] {
        println!("{name} and smoke: {} passed, {} skipped", report["passed"], report["skipped"]);
    }
}

fn assert_sound(read: &Value, written: &Value) {
    let outcome = |report: &Value, name: &str| {
        let mut cases = report["cases"].as_array().into_iter().flatten();
        cases.find(|case| case["name"] == name).map(|case| case["outcome"].clone())
    };
    for (report, attach) in [(read, "skipped"), (written, "passed")] {
        assert_eq!([&report["failed"], &report["restored"]], [&json!(0), &json!(true)], "{report}");
        assert_eq!(outcome(report, "c01_a_live_instance_exists"), Some("passed".into()));
        let attached = outcome(report, "c06_attach_returns_with_the_disk_attached");
        assert_eq!(attached, Some(attach.into()), "{report}");
    }
}
