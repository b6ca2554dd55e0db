//! Files that are missing, too large or damaged.

use std::fs;

use diskmoor_io::{
    config::{ConfigFile, MAX_FILE_BYTES},
    secrets::bearer_header,
};
use diskmoor_sim::{Cloud, Scenario};
use diskmoor_testkit::check_damaged_files;

use crate::{diskmoor, simulated::Simulated};

const UUID: &str = "0b7e5d1c-42aa-4c6f-9d10-5f3e8a7b6c21";
const AZURE_VM: &str =
    "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/v";

#[test]
fn with_no_credentials_the_message_says_what_to_set() {
    for (id, advice) in [
        ("i-0123456789abcdef0", "AWS_ACCESS_KEY_ID"),
        ("gce://shop/us-east1-b/db-1", "GOOGLE_APPLICATION_CREDENTIALS"),
        (AZURE_VM, "AZURE_CREDENTIAL_FILE"),
    ] {
        // The cloud and its metadata service are one silent socket on loopback.
        let cloud = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", cloud.local_addr().unwrap());
        let cli = diskmoor().env("AWS_REGION", "us-east-1").flag("--endpoint", &endpoint);
        let cli = cli.env("AZURE_POD_IDENTITY_AUTHORITY_HOST", &endpoint);
        let error = cli.error(&["exists", id]);
        assert!(error["message"].as_str().unwrap().contains(advice), "{error}");
    }
}

#[test]
fn a_google_login_on_a_system_with_no_ca_says_so() {
    let cloud = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", cloud.local_addr().unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    let user = serde_json::json!({
        "type": "authorized_user", "token_uri": endpoint,
        "client_id": "a", "client_secret": "b", "refresh_token": "c",
    });
    fs::write(&file, user.to_string()).unwrap();
    let by_metadata = diskmoor().env("SSL_CERT_FILE", "/dev/null").flag("--endpoint", &endpoint);
    let by_file = by_metadata.clone().env("GOOGLE_APPLICATION_CREDENTIALS", file.path());
    for cli in [by_metadata, by_file] {
        let error = cli.error(&["exists", "gce://shop/us-east1-b/db-1"]);
        assert_eq!(error["kind"], "unauthenticated", "{error}");
        assert!(error["message"].as_str().unwrap().contains("no CA certificates"), "{error}");
    }
}

#[test]
fn a_huge_file_is_refused_by_name() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, vec![b'\n'; MAX_FILE_BYTES + 1]).unwrap();
    for (cloud, flag) in [
        ("azure", "--config"),
        ("openstack", "--config"),
        ("vsphere", "--config"),
        ("gce", "--token-file"),
        ("aws", "--ca-file"),
    ] {
        let error =
            diskmoor().flag(flag, file.path()).error(&["--provider", cloud, "exists", UUID]);
        let expected = format!("{} is larger than 4 MiB", file.path().display());
        assert!(error["message"].as_str().unwrap().contains(&expected), "{error}");
    }
}

#[test]
fn a_damaged_scenario_is_read_or_refused_by_name() {
    let sample = "version: 1\ninstances:\n  - { count: 5, disks: 1, power: stopped }\n\
        disks:\n  - count: 2\n    attributes: { size: \"7\" }\noperations: { attach: 1s..10s }\n\
        faults:\n  - { kind: throttle, on: [write], probability: 0.1, retry_after: 2s }\n";
    check_damaged_files(sample, |path| Scenario::from_file(path)).unwrap();
}

#[test]
fn a_damaged_token_file_is_refused_or_gives_one_word() {
    check_damaged_files("# rotated\n\"Bearer ya29.a-b_c\"\n", |path| {
        let file = ConfigFile::read(path)?;
        let header = bearer_header(file.text()).map_err(|error| file.error(error))?;
        assert_eq!(header.to_str().unwrap().split_whitespace().count(), 2);
        Ok::<_, diskmoor::Error>(())
    })
    .unwrap();
}

#[cfg(unix)]
#[test]
fn a_file_without_end_is_refused_before_a_library_reads_it() {
    let why = ["why", "db-0"];
    let sim = Simulated::start(Cloud::Gce);
    for error in [
        diskmoor().error(&["why", "db-0", "--kubeconfig", "/dev/zero"]),
        diskmoor().env("KUBECONFIG", "/dev/null:/dev/zero").error(&why),
        sim.cli.clone().env("SSL_CERT_FILE", "/dev/zero").error(&["exists", &sim.first]),
    ] {
        let message = error["message"].as_str().unwrap();
        assert!(message.contains("/dev/zero is larger than 4 MiB"), "{error}");
    }
}
