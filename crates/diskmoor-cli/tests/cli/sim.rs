//! `diskmoor sim`.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    path::Path,
    process::Child,
};

use diskmoor_tests::Diskmoor;
use serde_json::Value;

use crate::diskmoor;

struct Serving(Child);

impl Serving {
    /// Starts it, and gives the first line that it prints.
    fn start(args: &[&str]) -> (Self, String) {
        let mut child = diskmoor().command(&[&["sim"], args].concat()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        (Self(child), line)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect()
}

/// The program with the printed variables.
fn client(name: &str, cloud: &Value) -> Diskmoor {
    let env = cloud["env"].as_object().unwrap();
    let cli = diskmoor().flag("--provider", name);
    env.iter().fold(cli, |cli, (name, value)| cli.env(name, value.as_str().unwrap()))
}

fn attaches_on_every_cloud(args: &[&str]) {
    let (_serving, line) = Serving::start(args);
    let answer: Value = serde_json::from_str(&line).unwrap();
    let clouds = answer["clouds"].as_object().unwrap();
    assert_eq!(clouds.len(), 5);
    for (name, cloud) in clouds {
        let mut cli = client(name, cloud);
        if let Some(path) = cloud["env"]["DISKMOOR_SIM_CA_FILE"].as_str() {
            cli = cli.flag("--ca-file", path);
        }
        let (instance, disk) = (texts(&cloud["instances"])[0], texts(&cloud["disks"])[0]);
        cli.json(&["attach", instance, disk]);
        assert_eq!(cli.json(&["attached", instance, disk])["attached"][disk], true, "{name}");
    }
}

#[test]
fn the_printed_variables_lead_to_every_cloud() {
    attaches_on_every_cloud(&["--json"]);
}

#[test]
fn they_do_so_over_tls() {
    attaches_on_every_cloud(&["--json", "--tls"]);
}

#[test]
fn a_scenario_gives_every_cloud_the_most_disks_it_allows() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("full.yaml");
    fs::write(&path, "version: 1\ninstances: [{ power: stopped, zone: 1, disks: 24 }]").unwrap();
    let (_serving, line) = Serving::start(&[path.to_str().unwrap(), "--json"]);
    let answer: Value = serde_json::from_str(&line).unwrap();
    for (name, cloud) in answer["clouds"].as_object().unwrap() {
        let instance = texts(&cloud["instances"])[0];
        let status = &client(name, cloud).json(&["inspect", instance])["instances"][instance];
        assert_eq!(status["power"], "stopped", "{name}");
        let disks = status["disks"].as_object().unwrap();
        assert!(texts(&cloud["disks"]).iter().all(|disk| disks.contains_key(*disk)), "{status}");
        assert_eq!(texts(&cloud["disks"]).len(), 24, "{name}");
    }
}

#[cfg(unix)]
#[test]
fn a_shell_can_source_its_output_and_a_signal_removes_its_files() {
    use rustix::process::{Pid, Signal, kill_process};

    let mut serving = Serving(diskmoor().command(&["sim"]).spawn().unwrap());
    let mut note = String::new();
    BufReader::new(serving.0.stderr.as_mut().unwrap()).read_line(&mut note).unwrap();
    kill_process(Pid::from_child(&serving.0), Signal::TERM).unwrap();
    let script = std::io::read_to_string(serving.0.stdout.take().unwrap()).unwrap();
    assert!(serving.0.wait().unwrap().success(), "{note}");

    let script =
        format!("{script}\nprintf %s \"$OS_CLOUD$AZURE_CLIENT_SECRET$AZURE_CREDENTIAL_FILE\"");
    let mut shell = std::process::Command::new("sh");
    shell.env("OS_CLOUD", "production").env("AZURE_CLIENT_SECRET", "real");
    let output = shell.args(["-ec", &script]).output().unwrap();
    let file = String::from_utf8(output.stdout).unwrap();
    assert!(file.starts_with('/') && file.ends_with("azure.json"), "{file}");
    assert!(!Path::new(&file).exists());
}

#[test]
fn a_bad_scenario_or_a_taken_port_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("next.yaml");
    fs::write(&path, "# From a later release.\nversion: 2\n").unwrap();
    let error = diskmoor().error(&["sim", path.to_str().unwrap()]);
    assert_eq!(error["kind"], "invalid_input");
    assert!(error["message"].as_str().unwrap().contains("next.yaml, line 2"), "{error}");

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let error = diskmoor().error(&["sim", "--provider", "gce", "--port", &port]);
    assert!(error["message"].as_str().unwrap().contains(&format!("127.0.0.1:{port}")), "{error}");
}
