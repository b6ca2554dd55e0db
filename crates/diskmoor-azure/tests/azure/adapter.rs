//! The contract's rig, told about Azure.

use std::sync::Arc;

use async_trait::async_trait;
use diskmoor_azure::{Azure, AzureBuilder};
use diskmoor_contract::{Condition, Quirk, Step};
use diskmoor_core::VolumeProvider;
use diskmoor_sim::{
    Cloud,
    unstable::{
        Attrs, Deletion, InstanceSpec, Link, Stage, World,
        azure::{CLIENT, GROUP, SUBSCRIPTION, TENANT, attr},
    },
};
use diskmoor_testkit::{Adapter, Client, Feature};
use serde_json::{Value, json};

pub(crate) const OTHER_SUBSCRIPTION: &str = "99999999-0000-4000-8000-000000000000";

#[derive(Clone, Copy, Debug)]
pub(crate) struct AzureAdapter {
    kind: &'static str,
    has_action: bool,
}

pub(crate) const STANDALONE: AzureAdapter = AzureAdapter { kind: "standalone", has_action: true };
pub(crate) const FLEXIBLE: AzureAdapter = AzureAdapter { kind: "flexible", ..STANDALONE };
pub(crate) const UNIFORM: AzureAdapter = AzureAdapter { kind: "uniform", ..STANDALONE };

impl AzureAdapter {
    /// With a role that grants `write` but not the action.
    pub(crate) const fn without_action(self) -> Self {
        Self { has_action: false, ..self }
    }
}

/// A builder that signs in at the simulator, whichever identity `file` names.
pub(crate) fn builder_from(file: &Value, client: &Client) -> Step<AzureBuilder> {
    let builder = AzureBuilder::from_cloud_config(file.to_string())?;
    Ok(pointed_at(builder.sign_in_endpoint(&client.endpoint), client))
}

/// A builder with a fixed token and no configuration.
pub(crate) fn builder_with_token(client: &Client) -> AzureBuilder {
    pointed_at(Azure::builder().token(client.token()), client)
}

fn pointed_at(mut builder: AzureBuilder, client: &Client) -> AzureBuilder {
    if let Some(transport) = client.transport.clone() {
        builder = builder.transport(transport);
    }
    builder.endpoint(&client.endpoint).tuning(client.tuning.clone()).network(client.network.clone())
}

/// The `azure.json` of an application with a client secret.
pub(crate) fn azure_json(client: &Client) -> Value {
    json!({
        "tenantId": TENANT,
        "subscriptionId": SUBSCRIPTION,
        "resourceGroup": GROUP,
        "aadClientId": CLIENT,
        "aadClientSecret": client.secret(),
    })
}

/// The name by which Kubernetes knows `instance`.
pub(crate) fn node_name(world: &World, instance: &str) -> String {
    let attrs = world.instance(instance).map(|vm| &vm.attrs);
    let member = attrs.filter(|attrs| attrs.has(attr::SCALE_SET));
    let computer_name = member.and_then(|attrs| attrs.get(attr::COMPUTER_NAME));
    computer_name.or(instance.rsplit('/').next()).unwrap_or_default().to_owned()
}

#[async_trait]
impl Adapter for AzureAdapter {
    fn cloud(&self) -> Cloud {
        Cloud::Azure
    }

    async fn provider(&self, client: Client) -> Step<Arc<dyn VolumeProvider>> {
        let builder = builder_from(&azure_json(&client), &client)?;
        let builder =
            if client.wrong_scope { builder.pin_account(OTHER_SUBSCRIPTION) } else { builder };
        Ok(Arc::new(builder.build().await?))
    }

    fn lacks(&self, feature: Feature) -> Option<&'static str> {
        match feature {
            Feature::Condition(Condition::Paused) => Some("Azure cannot pause a VM in memory"),
            Feature::Condition(Condition::Restarting) => {
                Some("Azure has no power state for a restart on another host")
            }
            Feature::LeftoverRecords => Some("Azure lets go of a deleted VM's disks by itself"),
            Feature::Quirk(Quirk::Unstoppable) => {
                Some("Azure's only guard against a stop is a lock, which is a denial")
            }
            _ => None,
        }
    }

    fn quirk_attribute(&self, quirk: Quirk) -> Option<(&'static str, &'static str)> {
        (quirk == Quirk::LocalDisk).then_some((attr::EPHEMERAL, ""))
    }

    fn instance_spellings(&self, world: &World, instance: &str) -> Vec<String> {
        let mut spellings = self.disk_spellings(world, instance);
        spellings.extend([format!("azure://{instance}"), node_name(world, instance)]);
        spellings
    }

    fn disk_spellings(&self, _world: &World, id: &str) -> Vec<String> {
        vec![id.to_uppercase(), id.to_lowercase(), format!("https://management.azure.com{id}")]
    }

    fn malformed_instances(&self) -> Vec<&'static str> {
        vec![
            "azure://",
            "two words",
            "aws:///us-east-1a/i-0123456789abcdef0",
            "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/d",
            "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/..",
            "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachineScaleSets/p\
             /virtualMachines/0notfound",
        ]
    }

    fn malformed_disks(&self) -> Vec<&'static str> {
        vec![
            "disk-1",
            "https://account.blob.core.windows.net/vhds/unmanaged.vhd",
            "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/snapshots/d",
            "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/d?api-version=1",
            "/subscriptions/s/resourceGroups//providers/Microsoft.Compute/disks/d",
        ]
    }

    fn foreign_instances(&self) -> Vec<String> {
        let group = format!("/subscriptions/{OTHER_SUBSCRIPTION}/resourceGroups/{GROUP}");
        vec![format!("{group}/providers/Microsoft.Compute/virtualMachines/vm-1")]
    }

    fn device_path(&self, _world: &World, link: &Link) -> Option<String> {
        (!link.boot).then(|| format!("/dev/disk/azure/scsi1/lun{}", link.slot))
    }

    fn prepare(&self, stage: &mut Stage) {
        if !self.has_action {
            stage.world.attrs.set(attr::ACTION, "denied");
        }
    }

    fn instance_spec(&self) -> InstanceSpec {
        InstanceSpec { attrs: Attrs::default().with(attr::KIND, self.kind), ..Default::default() }
    }

    fn deletion(&self) -> Deletion {
        Deletion::Gradual
    }
}
