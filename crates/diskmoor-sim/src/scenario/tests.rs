use std::time::Duration;

use super::*;
use crate::tests::Plain;

fn staged(text: &str) -> Stage {
    let mut stage = Stage::new(Box::new(Plain));
    Scenario::parse("s.yaml", text).unwrap().apply(&mut stage);
    stage
}

#[test]
fn one_line_makes_a_fleet() {
    let stage = staged("version: 1\ninstances: [{ count: 5000, disks: 10 }]\ndisks: [{}]");
    assert_eq!(stage.world.instances("", "").filter(|one| one.links.len() == 10).count(), 5000);
    assert_eq!(stage.data_disks().count(), 50_001);
    assert!(stage.world.record.events.is_empty());
}

#[test]
fn every_key_takes_effect_with_a_bom_and_crlf() {
    let text = "\u{feff}version: 1
instances:
  - { power: host_lost, zone: 1, disks: 1, attach_limit: 2, attributes: { size: 007 } }
disks:
  - { count: 2, shared: true }
operations: { attach: 1s..10s, detach: 1.5s }
quotas: true
page_size: 3
";
    let world = staged(&text.replace('\n', "\r\n")).world;
    let instance = world.instances("", "").next().unwrap();
    assert_eq!((instance.power, instance.attach_limit), (Power::HostLost, Some(2)));
    assert_eq!((&*instance.zone, instance.attrs.get("size")), ("z1", Some("007")));
    assert_eq!(world.disk(&instance.links[0].disk).unwrap().zone, "z1");
    assert_eq!(world.disks("", "").filter(|disk| disk.shareable).count(), 2);
    assert_eq!(world.timing.attach, Duration::from_secs(1)..=Duration::from_secs(10));
    assert_eq!(*world.timing.detach.end(), Duration::from_millis(1500));
    assert!(world.quotas.enabled);
    assert_eq!(world.page_size(500), 3);
}

#[test]
fn an_error_names_the_file_the_line_and_the_cause() {
    let mut wrong = Vec::new();
    for (text, line, cause) in [
        ("\nversion: 2\nnovelty: 1", 2, "version 2 is newer"),
        ("version: 0", 1, "version 0 is unknown"),
        ("instances: []", 1, "version"),
        ("version: 1\ninstance: []", 2, "instance"),
        ("version: 1\ninstances:\n- count: 1\n  Attach-Limit: 1", 4, "attach_limit"),
        ("version: 1\nfaults:\n- kind: deny\n  probabilty: 0.5", 4, "probability"),
        ("version: 1\nseed: 1\nseed: 2", 3, "seed"),
        ("version: 1\ninstances: [{ count: 1 }\nseed: 1", 3, ""),
        ("version: 1\ninstances:\n- {}\n- power: off", 4, "stopped"),
        ("version: 1\ninstances:\n- {}\n- count: -1", 4, "-1 is not from 0"),
        ("version: 1\ninstances:\n- count: 1\n  disks: 25", 4, "25 is not from 0 to 24"),
        ("version: 1\ninstances:\n- { disks: 2, attach_limit: 1 }", 3, "above"),
        ("version: 1\ninstances:\n- count: 100000\n- count: 1", 4, "instances in all"),
        ("version: 1\ninstances:\n- { count: 100000, disks: 11 }", 3, "disks in all"),
        ("version: 1\noperations:\n  attach: 5", 3, "not a duration"),
        ("version: 1\noperations:\n  attach: 1s\n  detach: 2s..1s", 4, "ends before"),
        ("version: 1\noperations:\n  detach: 9years", 3, "longer than a day"),
        ("version: 1\nfaults:\n- kind: deny\n  probability: 2", 4, "not from 0 to 1"),
        ("version: 1\nfaults:\n- { kind: stall }\n- { kind: deny, lag: 1s }", 4, "`lag`"),
    ] {
        let error = Scenario::parse("s.yaml", text).unwrap_err().to_string();
        if !error.starts_with(&format!("s.yaml, line {line},")) || !error.contains(cause) {
            wrong.push((text, error));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_file_that_is_no_scenario_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("s.yaml");
    let error = || Scenario::from_file(&path).unwrap_err().to_string();
    assert!(error().contains("s.yaml: cannot read it"), "{}", error());
    for (bytes, cause) in [
        (&b""[..], "s.yaml"),
        (b"version: 1\n\xff", "line 2: the text is not UTF-8"),
        (&vec![b' '; MAX_BYTES + 1], "1 MiB"),
        (&vec![b'['; 100_000], "s.yaml"),
    ] {
        std::fs::write(&path, bytes).unwrap();
        assert!(error().contains(cause), "{}", error());
    }
}

#[test]
fn unknown_keys_and_utf_16_change_nothing() {
    let text = "\u{feff}version: 1\r\ndescription: pour l'été\r\nx-base: &base { count: 2 }\r\n\
        instances: [{ <<: *base, name: db, note: [1] }]\r\ndisks: [{ size: 4 }]\r\n\
        operations: { attach: 3s, reboot: 9s }\r\nfaults: [{ kind: deny, owner: ada }]\r\n";
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        std::fs::write(&file, bytes).unwrap();
        let scenario = Scenario::from_file(&file).unwrap();
        let mut stage = Stage::new(Box::new(Plain));
        scenario.apply(&mut stage);
        assert_eq!((stage.world.instances("", "").count(), stage.data_disks().count()), (2, 1));
        assert_eq!(*stage.world.timing.attach.end(), Duration::from_secs(3));
        assert_eq!(scenario.0.faults.len(), 1);
    }
}

#[test]
fn quotes_change_nothing() {
    let text = "version: '1'\nseed: '7'\nquotas: 'true'\ninstances: [{ count: '2' }]\n\
        faults: [{ kind: 'deny', times: '3', probability: '0.5' }]";
    let [quoted, bare] =
        [text, &text.replace('\'', "")].map(|it| Scenario::parse("s", it).unwrap().0);
    assert_eq!(
        (quoted.seed.0, quoted.quotas.0, or(quoted.instances[0].value.0.count, 0)),
        (7, true, 2)
    );
    assert_eq!(quoted.faults[0].0.0, bare.faults[0].0.0);
}
