//! Whatever an answer lacks, it never says "stopped" or "detached" by omission.

use diskmoor_core::{DiskId, PowerState};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{Disk, Vm};

const COMPUTE: &str = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute";

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Object(members) => {
            members.iter().for_each(|(key, value)| pointers(value, format!("{at}/{key}"), all));
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(n, item)| pointers(item, format!("{at}/{n}"), all));
        }
        _ => {}
    }
    all.push(at);
}

fn garble(mut answer: Value, damage: &[(Index, Value)]) -> Value {
    for (place, junk) in damage {
        let mut all = Vec::new();
        pointers(&answer, String::new(), &mut all);
        *answer.pointer_mut(place.get::<String>(&all)).unwrap() = junk.clone();
    }
    answer
}

fn damage() -> impl Strategy<Value = Vec<(Index, Value)>> {
    let junk = vec![json!(null), json!({}), json!(""), json!("é/"), json!(-1), json!(true)];
    prop::collection::vec((any::<Index>(), prop::sample::select(junk)), 1..4)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_garbled_vm_is_never_stopped_or_without_its_disk(damage in damage()) {
        let disk = DiskId::from(format!("{COMPUTE}/disks/d"));
        let entry = json!({"lun": 0, "createOption": "Attach", "managedDisk": {"id": disk.as_str()}});
        let answer = json!({
            "id": format!("{COMPUTE}/virtualMachines/v"),
            "properties": {
                "provisioningState": "Succeeded",
                "storageProfile": {"dataDisks": [entry]},
                "instanceView": {"statuses": [{"code": "PowerState/running"}]},
            },
        });
        if let Ok(Ok(vm)) = serde_json::from_value(garble(answer, &damage)).map(Vm::new) {
            prop_assert_ne!(vm.power, PowerState::Stopped);
            prop_assert!(vm.holds(&disk).unwrap_or(true));
        }
    }

    #[test]
    fn a_garbled_disk_is_never_free(damage in damage()) {
        let answer = json!({
            "id": format!("{COMPUTE}/disks/d"),
            "managedBy": format!("{COMPUTE}/virtualMachines/v"),
            "properties": {"diskState": "Attached", "diskSizeGB": 4},
        });
        if let Ok(Ok(disk)) = serde_json::from_value(garble(answer, &damage)).map(Disk::new) {
            prop_assert!(!disk.status().holders.is_empty());
        }
    }
}
