//! GCE for the contract's rig.

use std::sync::Arc;

use async_trait::async_trait;
use diskmoor_contract::{Condition, Fault, Quirk, Step};
use diskmoor_core::VolumeProvider;
use diskmoor_gce::{Gce, GceBuilder};
use diskmoor_sim::{
    Cloud,
    unstable::{
        Deletion, DiskSpec, Link, World,
        gce::{self, attr},
    },
};
use diskmoor_testkit::{Adapter, Client, Feature};

#[derive(Clone, Copy, Debug)]
pub(crate) enum GceAdapter {
    Zonal,
    Regional,
}

pub(crate) fn builder(client: Client) -> GceBuilder {
    let mut builder = Gce::builder()
        .endpoint(&client.endpoint)
        .tuning(client.tuning.clone())
        .network(client.network.clone());
    if let Some(transport) = client.transport.clone() {
        builder = builder.transport(transport);
    }
    if client.wrong_scope {
        builder = builder.pin_account("another-project");
    }
    builder.token_source(move || std::future::ready(Ok(client.token())))
}

/// The spellings that instances and disks have in common.
fn links(id: &str) -> Vec<String> {
    vec![
        format!("https://www.googleapis.com/compute/v1/{id}"),
        format!("https://compute.googleapis.com/compute/beta/{id}"),
        format!("//compute.googleapis.com/{id}"),
        id.replace(gce::PROJECT, gce::PROJECT_NUMBER),
        format!("{}/{}", id.rsplit_once('/').unwrap_or_default().0, gce::number(id)),
    ]
}

#[async_trait]
impl Adapter for GceAdapter {
    fn cloud(&self) -> Cloud {
        Cloud::Gce
    }

    async fn provider(&self, client: Client) -> Step<Arc<dyn VolumeProvider>> {
        Ok(Arc::new(builder(client).default_project(gce::PROJECT).build().await?))
    }

    fn lacks(&self, feature: Feature) -> Option<&'static str> {
        Some(match feature {
            Feature::Condition(Condition::Paused) => "GCE suspends a VM, and cannot pause one",
            Feature::Fault(Fault::StaleReads) => "Compute's reads are not known to lag",
            Feature::Fault(Fault::PageElsewhere) => "Compute pages by token, and gives no link",
            Feature::LeftoverRecords => "GCE itself frees the disks of a deleted instance",
            Feature::RequestIds => "Compute's replies carry no request ID",
            Feature::Quirk(Quirk::Unstoppable) => "GCE has no protection against a stop",
            _ => return None,
        })
    }

    fn quirk_attribute(&self, quirk: Quirk) -> Option<(&'static str, &'static str)> {
        (quirk == Quirk::LocalDisk).then_some((gce::attr::LOCAL_SSD, ""))
    }

    fn instance_spellings(&self, _: &World, instance: &str) -> Vec<String> {
        let parts: Vec<_> = instance.split('/').collect();
        let (project, zone, name) = (parts[1], parts[3], parts[5]);
        let mut spellings = links(instance);
        spellings.push(format!("gce://{project}/{zone}/{name}"));
        spellings.push(format!("{name}.{zone}.c.{project}.internal"));
        spellings
    }

    fn disk_spellings(&self, _: &World, disk: &str) -> Vec<String> {
        let parts: Vec<_> = disk.split('/').collect();
        let (scope, location, name) = (parts[2], parts[3], parts[5]);
        let mut spellings = links(disk);
        spellings.push(format!("projects/UNSPECIFIED/{scope}/{location}/disks/{name}"));
        spellings.push(format!("projects/UNSPECIFIED/{scope}/UNSPECIFIED/disks/{name}"));
        spellings.push(name.to_owned());
        if scope == "zones" {
            spellings.push(disk.replace(location, "multi-zone"));
        }
        spellings
    }

    fn malformed_instances(&self) -> Vec<&'static str> {
        vec![
            "gce://sim-project/vm-1",
            "gce://sim-project/us-central1-a/VM-1",
            "gce://sim-project/us-central1-a/vm-1/attachDisk",
            "gce://sim-project/us-central1-a/vm-1?fields=id",
            "projects/sim-project/zones/us-central1-a/instances/..",
            "projects/sim-project/zones/us-central1-a/disks/vm-1",
            "projects/sim-project/regions/us-central1/instances/vm-1",
            "aws:///us-east-1a/i-0123456789abcdef0",
            "vm-1",
        ]
    }

    fn malformed_disks(&self) -> Vec<&'static str> {
        vec![
            "projects/sim-project/disks/data",
            "projects/sim-project/zones/us-central1-a/disks/",
            "projects/sim-project/zones/us-central1-a/disks/a|b",
            "projects/sim-project/zones/us-central1-a/instances/data",
            "https://example.com/compute/v1/projects/sim-project/zones/us-central1-a/disks/data",
            "gce://sim-project/us-central1-a/data",
        ]
    }

    fn foreign_instances(&self) -> Vec<String> {
        let ids = [
            "gce://no-such-project/us-central1-a/vm-1",
            "gce://sim-project/us-central1-z/vm-1",
            "gce://sim-project/us-central1/vm-1",
            "gce://1234567/us-central1-a/vm-1",
        ];
        ids.map(str::to_owned).into()
    }

    fn device_path(&self, _: &World, link: &Link) -> Option<String> {
        Some(format!("/dev/disk/by-id/google-{}", link.slot))
    }

    fn disk_spec(&self) -> DiskSpec {
        let mut spec = DiskSpec::default();
        if matches!(self, Self::Regional) {
            spec.attrs.set(attr::REGIONAL, "");
        }
        spec
    }

    fn deletion(&self) -> Deletion {
        Deletion::Gradual
    }
}
