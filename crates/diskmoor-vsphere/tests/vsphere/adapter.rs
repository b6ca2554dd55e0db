//! The contract's rig, for vSphere.

use std::sync::Arc;

use async_trait::async_trait;
use diskmoor_contract::{Condition, Fault, Quirk, Step};
use diskmoor_core::VolumeProvider;
use diskmoor_sim::{
    Cloud,
    unstable::{
        DiskSpec, Link, Power, Stage, World,
        vsphere::{USER, attr, disk_uuid},
    },
};
use diskmoor_testkit::{Adapter, Client, Feature, power_of};
use diskmoor_vsphere::{Credentials, Vsphere, VsphereBuilder};

/// Which kind of disk the cases get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disks {
    Vmdk,
    FirstClass,
}

pub(crate) fn builder(client: Client) -> VsphereBuilder {
    let mut builder = Vsphere::builder()
        .endpoint(&client.endpoint)
        .tuning(client.tuning.clone())
        .network(client.network.clone());
    if let Some(transport) = client.transport.clone() {
        builder = builder.transport(transport);
    }
    if client.wrong_scope {
        builder = builder.pin_account("another-vcenter.example.com");
    }
    builder.credentials_source(move || {
        std::future::ready(Ok(Credentials::password(USER, client.secret())))
    })
}

pub(crate) fn swapped(uuid: &str) -> String {
    let reversed =
        |group: &str| (0..group.len() / 2).rev().map(|i| &group[2 * i..2 * i + 2]).collect();
    let groups = uuid.split('-').enumerate();
    let groups =
        groups.map(|(index, group)| if index < 3 { reversed(group) } else { group.to_owned() });
    groups.collect::<Vec<String>>().join("-")
}

#[async_trait]
impl Adapter for Disks {
    fn cloud(&self) -> Cloud {
        Cloud::Vsphere
    }

    async fn provider(&self, client: Client) -> Step<Arc<dyn VolumeProvider>> {
        Ok(Arc::new(builder(client).build().await?))
    }

    fn lacks(&self, feature: Feature) -> Option<&'static str> {
        Some(match feature {
            Feature::Fault(Fault::StaleReads) => {
                "vCenter's reads do not lag behind a finished task"
            }
            Feature::Fault(Fault::PollElsewhere) => "a vSphere task is a reference, not a URL",
            Feature::Fault(Fault::PageElsewhere) => "vSphere's next page is a token, not a link",
            Feature::LeftoverRecords => "vSphere records an attachment only in the VM itself",
            Feature::ForeignIds => "a BIOS UUID names no vCenter or datacenter",
            Feature::DiskTags => "a vSphere disk has no custom attributes",
            Feature::RequestIds => "vCenter's replies carry no request ID",
            Feature::SharedDisks if *self == Self::FirstClass => {
                "vSphere's call to attach a first class disk has no sharing mode"
            }
            Feature::Quirk(Quirk::LocalDisk) => "a power-off keeps every disk of a VM",
            Feature::Quirk(Quirk::Unstoppable) => "vSphere has no protection against a power-off",
            Feature::StopsByName => "a power-off names the VM's own object",
            _ => return None,
        })
    }

    fn instance_spellings(&self, _: &World, uuid: &str) -> Vec<String> {
        let digits = uuid.replace('-', "");
        let bytes: Vec<_> = (0..16).map(|byte| &digits[2 * byte..2 * byte + 2]).collect();
        let serial = format!("VMware-{}-{}", bytes[..8].join(" "), bytes[8..].join(" "));
        vec![
            format!("vsphere://{uuid}"),
            uuid.to_uppercase(),
            swapped(uuid),
            serial,
            format!("vsphere://eu-de-1/{uuid}"),
        ]
    }

    fn disk_spellings(&self, _: &World, disk: &str) -> Vec<String> {
        match self {
            Self::Vmdk => vec![
                disk.replace('[', "[DatastoreCluster/"),
                disk.replace("] ", "]"),
                disk.replace(".vmdk", ""),
            ],
            Self::FirstClass => vec![disk.to_uppercase()],
        }
    }

    fn malformed_instances(&self) -> Vec<&'static str> {
        vec!["vsphere://", "vm-19", "node-1", "42208a1c-c2eb-ed46-47db", "aws:///us-east-1a/i-0abc"]
    }

    fn malformed_disks(&self) -> Vec<&'static str> {
        vec!["disk.vmdk", "[datastore1]", "[] /vmfs/a.vmdk", "[datastore1] ../a.vmdk", "vol-0abc"]
    }

    fn foreign_instances(&self) -> Vec<String> {
        Vec::new()
    }

    fn device_path(&self, _: &World, link: &Link) -> Option<String> {
        let digits = disk_uuid(&link.disk).replace('-', "").to_lowercase();
        Some(format!("/dev/disk/by-id/wwn-0x{digits}"))
    }

    fn disk_spec(&self) -> DiskSpec {
        let mut spec = DiskSpec::default();
        if *self == Self::FirstClass {
            spec.attrs.set(attr::FIRST_CLASS, "");
        }
        spec
    }

    fn set_condition(&self, world: &mut World, vm: &str, condition: Condition) {
        let restarts = condition == Condition::Restarting;
        world.set_power(vm, if restarts { Power::Running } else { power_of(condition) });
        world.edit_instance(vm, |vm| {
            for (key, holds) in
                [(attr::FAILING_OVER, restarts), (attr::PAUSED, condition == Condition::Paused)]
            {
                if holds { vm.attrs.set(key, "") } else { vm.attrs.remove(key) }
            }
        });
    }

    fn fill(&self, stage: &mut Stage, vm: &str) {
        // Later hardware has room for 255, which would only make the case slower.
        stage.world.edit_instance(vm, |vm| vm.attrs.set(attr::HARDWARE_VERSION, "13"));
        for _ in 0..59 {
            let disk = stage.add_disk(&self.disk_spec());
            stage.attach_now(vm, &disk);
        }
    }
}
