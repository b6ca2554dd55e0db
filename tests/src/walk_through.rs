//! The one story that the command line must tell on every back end.

use serde_json::{Value, json};

use crate::Diskmoor;

/// Moves `disk` from `first` to `second` and back with every command, and leaves it free.
///
/// Both instances run, and the disk is free, exclusive and fit for both. `gone` is a well-formed
/// ID of an instance that does not exist.
pub fn walk_through(cli: &Diskmoor, first: &str, second: &str, disk: &str, gone: &str) {
    let holds = |instance| cli.json(&["attached", instance, disk])["attached"][disk].take();

    assert_eq!(cli.json(&["exists", first])["exists"], true);
    assert_eq!(cli.json(&["exists", gone])["exists"], false);
    assert_eq!(cli.json(&["power", first])["power"], "running");
    assert_eq!(cli.json(&["power", gone])["power"], "gone");
    assert_eq!(holds(first), false);
    assert_eq!(cli.json(&["disk", disk])["holders"], json!([]));

    let attachment = cli.json(&["attach", first, disk]);
    let device = attachment["device"].as_str().unwrap_or_default();
    assert!(device.starts_with("/dev/"), "{attachment}");
    assert!(attachment["publish_context"].is_object(), "{attachment}");
    assert_eq!(cli.json(&["attach", first, disk]), attachment, "a repeat gives the same answer");
    assert_eq!([holds(first), holds(second), holds(gone)], [true, false, false]);

    let status = cli.json(&["disk", disk]);
    let holder = &status["holders"][0];
    assert_eq!([&holder["state"], &holder["power"]], ["attached", "running"], "{status}");

    let list = format!("{first}\n{second}\n{gone}\n");
    let inspected = cli.run_with_input(&["inspect", "-", "--json"], list.as_bytes());
    let instances = inspected.expect_status(0).json()["instances"].take();
    let resolved_disk = status["id"].as_str().unwrap_or_default();
    assert_eq!(instances[first]["id"], holder["instance"], "{instances}");
    assert_eq!(instances[first]["disks"][resolved_disk]["state"], "attached", "{instances}");
    assert_eq!(instances[second]["power"], "running", "{instances}");
    assert_eq!(instances[second]["disks"][resolved_disk], Value::Null, "{instances}");
    assert_eq!(instances[gone]["power"], "gone", "{instances}");

    let refusal = cli.error(&["attach", second, disk]);
    assert_eq!(refusal["kind"], "attached_elsewhere", "{refusal}");
    assert_eq!(refusal["holders"], json!([holder["instance"]]), "{refusal}");

    cli.json(&["detach", second, disk]);
    assert_eq!(holds(first), true, "a detach from another instance leaves the holder alone");
    cli.json(&["detach", first, disk]);
    assert_eq!(holds(first), false);
    cli.json(&["detach", first, disk]);

    assert_eq!(cli.error(&["attach", gone, disk])["kind"], "instance_not_found");
    cli.json(&["attach", second, disk]);
    assert_eq!([holds(first), holds(second)], [false, true]);

    let to_first = ["move", disk, "--to", first, "--unmounted"];
    assert_eq!(cli.error(&to_first[..4])["kind"], "conflict", "the holder runs");
    assert_eq!(cli.json(&[&to_first[..], &["--dry-run"]].concat())["moved"], false);
    assert_eq!([holds(first), holds(second)], [false, true]);
    assert_eq!(cli.json(&to_first)["grounds"], "unmounted");
    assert_eq!([holds(first), holds(second)], [true, false]);

    cli.json(&["detach", first, disk]);
    assert_eq!(cli.json(&["disk", disk])["holders"], json!([]));
}
