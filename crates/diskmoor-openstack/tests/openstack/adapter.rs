//! What the simulator's rig must know of OpenStack.

use std::{future::ready, sync::Arc};

use async_trait::async_trait;
use diskmoor_contract::{Condition, Fault, Quirk, Step};
use diskmoor_core::VolumeProvider;
use diskmoor_openstack::{Credentials, OpenStack, OpenStackBuilder};
use diskmoor_sim::{
    Cloud,
    unstable::{
        Link, Power, Stage, World,
        openstack::{OTHER_PROJECT, PROJECT, REGION, USER, attr},
    },
};
use diskmoor_testkit::{Adapter, Client, Feature, power_of};

#[derive(Clone, Copy, Debug)]
pub(crate) struct OpenStackAdapter;

/// A builder that follows every field of `client`.
pub(crate) fn builder(client: Client) -> OpenStackBuilder {
    let mut builder = OpenStack::builder()
        .endpoint(&client.endpoint)
        .tuning(client.tuning.clone())
        .network(client.network.clone());
    if let Some(transport) = client.transport.clone() {
        builder = builder.transport(transport);
    }
    let builder = if client.wrong_scope { builder.pin_account(OTHER_PROJECT) } else { builder };
    builder.credentials_source(move || {
        ready(Ok(Credentials::password(USER, client.secret()).project(PROJECT)))
    })
}

#[async_trait]
impl Adapter for OpenStackAdapter {
    fn cloud(&self) -> Cloud {
        Cloud::OpenStack
    }

    async fn provider(&self, client: Client) -> Step<Arc<dyn VolumeProvider>> {
        Ok(Arc::new(builder(client).cross_az_attach(false).build().await?))
    }

    fn lacks(&self, feature: Feature) -> Option<&'static str> {
        match feature {
            Feature::Fault(Fault::StaleReads) => {
                Some("Nova and Cinder answer from their databases, with no lag")
            }
            Feature::Fault(Fault::PollElsewhere) => Some("Nova gives no URL to poll"),
            Feature::SameIdAgain => Some("Nova never uses a server's UUID again"),
            Feature::Quirk(Quirk::LocalDisk) => Some("a stop keeps a server's ephemeral disks"),
            Feature::StopsByName => Some("Nova never uses a server's UUID again"),
            _ => None,
        }
    }

    fn quirk_attribute(&self, quirk: Quirk) -> Option<(&'static str, &'static str)> {
        (quirk == Quirk::Unstoppable).then_some((attr::LOCKED, ""))
    }

    fn instance_spellings(&self, _: &World, instance: &str) -> Vec<String> {
        vec![
            instance.to_uppercase(),
            format!("/{instance}"),
            format!("openstack:///{instance}"),
            format!("openstack://{REGION}/{instance}"),
            format!("{REGION}/{instance}"),
            format!("openstack:///{REGION}/{instance}"),
        ]
    }

    fn disk_spellings(&self, _: &World, disk: &str) -> Vec<String> {
        vec![disk.to_uppercase()]
    }

    fn malformed_instances(&self) -> Vec<&'static str> {
        vec![
            "my-node-name",
            "detail",
            "openstack:///",
            "openstack:///my-node-name",
            "00000001-5e7f-4a1b-9c3d-0e5f6a7b8c9",
            "00000001-5e7f-4a1b-9c3d-0e5f6a7b8c9d/action",
            "vsphere://00000001-5e7f-4a1b-9c3d-0e5f6a7b8c9d",
        ]
    }

    fn malformed_disks(&self) -> Vec<&'static str> {
        vec![
            "pvc-data",
            "detail",
            "vol-0123456789abcdef0",
            "../00000002-d15c-4e2f-8a4b-1c6d7e8f9a0b",
        ]
    }

    fn foreign_instances(&self) -> Vec<String> {
        vec!["openstack://RegionTwo/00000001-5e7f-4a1b-9c3d-0e5f6a7b8c9d".to_owned()]
    }

    fn device_path(&self, _: &World, link: &Link) -> Option<String> {
        Some(format!("/dev/disk/by-id/virtio-{:.20}", link.disk))
    }

    fn prepare(&self, stage: &mut Stage) {
        stage.world.attrs.set(attr::STRICT_ZONES, "true");
    }

    fn set_condition(&self, world: &mut World, instance: &str, condition: Condition) {
        let (power, status, task) = match condition {
            Condition::Paused => (Power::Suspended, Some("PAUSED"), None),
            // An evacuation.
            Condition::Restarting => (Power::Running, Some("REBUILD"), Some("rebuilding")),
            _ => (power_of(condition), None, None),
        };
        world.set_power(instance, power);
        world.edit_instance(instance, |server| {
            for (key, value) in [(attr::STATUS, status), (attr::TASK, task)] {
                match value {
                    Some(value) => server.attrs.set(key, value),
                    None => server.attrs.remove(key),
                }
            }
        });
    }
}
