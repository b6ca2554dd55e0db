//! The serialised forms, which users store and send. Each text here must open in every release.

use std::time::Duration;

use diskmoor::{
    Attachment, DiskStatus, Error, ErrorKind, InstanceStatus, PowerState, Presence,
    reconciler::{Event, EventKind, Grounds, Publication},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

fn round_trip<T: Serialize + DeserializeOwned>(value: &T, stored: Value) {
    assert_eq!(serde_json::to_value(value).unwrap(), stored);
    let read: T = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(serde_json::to_value(read).unwrap(), stored);
}

#[test]
fn a_publication_and_an_event_carry_their_version() {
    let attachment = Attachment::default().with_serial("s").with_lun(2).with_device_path("/dev/x");
    let fields = json!({"device_paths": ["/dev/x"], "serial": "s", "lun": 2, "read_only": false, "publish_context": {}});
    round_trip(
        &Publication::new(7, [("data".into(), attachment)]),
        json!({"version": 1, "revision": 7, "disks": {"data": fields}}),
    );
    round_trip(
        &Event::new(Some("data".into()), None, EventKind::Detaching(Grounds::Stopped)),
        json!({"version": 1, "disk": "data", "node": null, "kind": {"detaching": "stopped"}}),
    );
    let newer =
        serde_json::from_value::<Publication>(json!({"version": 2, "revision": 7, "disks": {}}));
    assert!(newer.unwrap_err().to_string().contains("version 2"));
}

#[test]
fn gone_is_a_word_and_never_null() {
    let status = InstanceStatus::new("vm".into(), PowerState::Stopped, "SHUTOFF");
    let fields = json!({"id": "vm", "power": "stopped", "cloud_state": "SHUTOFF", "zone": null, "disks": {}});
    round_trip(&Presence::Present(status), json!({"present": fields}));
    round_trip(&Presence::<DiskStatus>::Gone, json!("gone"));
    assert!(serde_json::from_value::<Presence<DiskStatus>>(Value::Null).is_err());
    let no_holders = json!({"id": "d", "cloud_state": "", "zones": [], "shareable": false});
    assert!(serde_json::from_value::<DiskStatus>(no_holders).is_err());
}

#[test]
fn an_error_keeps_its_facts_and_is_cleaned_when_it_is_read() {
    let error = Error::new(ErrorKind::AttachedElsewhere, "held")
        .with_may_have_happened(true)
        .with_retry_after(Duration::from_secs(2))
        .with_cloud_code("VolumeInUse")
        .with_holders(["vm".into()]);
    let mut stored = json!({
        "kind": "attached_elsewhere", "message": "held", "retryable": false, "may_have_happened": true,
        "setup_fault": false, "outside_scope": false, "retry_after": {"secs": 2, "nanos": 0},
        "cloud_code": "VolumeInUse", "cloud_message": null, "request_id": null, "holders": ["vm"],
    });
    round_trip(&error, stored.clone());
    stored["message"] = "a\u{1b}b".into();
    assert_eq!(serde_json::from_value::<Error>(stored).unwrap().message(), "a b");
}
