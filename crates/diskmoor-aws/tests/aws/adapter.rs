//! What the contract's rig must know about EC2.

use std::sync::Arc;

use async_trait::async_trait;
use diskmoor_aws::{Aws, AwsBuilder, Credentials};
use diskmoor_contract::{Condition, Fault, Quirk, Step};
use diskmoor_core::VolumeProvider;
use diskmoor_sim::{
    Cloud,
    unstable::{Deletion, Link, World, aws},
};
use diskmoor_testkit::{Adapter, Client, Feature};

#[derive(Clone, Copy, Debug)]
pub(crate) struct AwsAdapter;

/// Signs with temporary keys, which the simulator can expire.
pub(crate) fn builder(client: Client) -> AwsBuilder {
    let mut builder = Aws::builder()
        .region(aws::REGION)
        .endpoint(&client.endpoint)
        .tuning(client.tuning.clone())
        .network(client.network.clone());
    if let Some(transport) = client.transport.clone() {
        builder = builder.transport(transport);
    }
    let builder =
        if client.wrong_scope { builder.pin_account(aws::OTHER_ACCOUNT) } else { builder };
    builder.credentials_source(move || {
        let keys = Credentials::new(aws::ACCESS_KEY_ID, client.secret());
        std::future::ready(Ok(keys.session_token(client.token())))
    })
}

#[async_trait]
impl Adapter for AwsAdapter {
    fn cloud(&self) -> Cloud {
        Cloud::Aws
    }

    async fn provider(&self, client: Client) -> Step<Arc<dyn VolumeProvider>> {
        Ok(Arc::new(builder(client).build().await?))
    }

    fn lacks(&self, feature: Feature) -> Option<&'static str> {
        Some(match feature {
            Feature::Condition(Condition::Paused) => "EC2 cannot pause an instance",
            Feature::Condition(Condition::HostLost | Condition::Restarting) => {
                "an EC2 instance's state shows neither a lost host nor a recovery"
            }
            Feature::Fault(Fault::PollElsewhere) => "EC2 has no operation URLs",
            Feature::Fault(Fault::PageElsewhere) => "EC2 pages by token, not by link",
            Feature::LeftoverRecords => "EC2 releases a terminated instance's volumes by itself",
            Feature::StopsByName => "EC2 never uses an instance's ID again",
            // EC2 reuses no ID, but `SameIdAgain` stays: a new instance can be unknown at first.
            _ => return None,
        })
    }

    fn quirk_attribute(&self, quirk: Quirk) -> Option<(&'static str, &'static str)> {
        match quirk {
            Quirk::LocalDisk => Some((aws::attr::INSTANCE_TYPE, "m5d.large")),
            _ => Some((aws::attr::STOP_PROTECTED, "")),
        }
    }

    fn instance_spellings(&self, _: &World, instance: &str) -> Vec<String> {
        ["aws:///us-east-1a/", "aws:////", "aws:///"].map(|to| format!("{to}{instance}")).into()
    }

    fn disk_spellings(&self, _: &World, disk: &str) -> Vec<String> {
        ["aws://us-east-1a/", "aws:///"].map(|to| format!("{to}{disk}")).into()
    }

    fn malformed_instances(&self) -> Vec<&'static str> {
        vec!["i-", "i-*", "i-0d15c00000000000?", "i-12345", "vol-4d826724", "aws:///us-east-1a/"]
    }

    fn malformed_disks(&self) -> Vec<&'static str> {
        vec!["vol-", "vol-*", "vol-4d826724&Force=true", "i-6058a509", "aws://us-east-1a/"]
    }

    fn foreign_instances(&self) -> Vec<String> {
        let zones = ["eu-west-1a", "us-east-2a", "us-gov-east-1a", "us-west-2-lax-1a"];
        zones.map(|zone| format!("aws:///{zone}/i-0aaaaec4b77188b69")).into()
    }

    fn device_path(&self, _: &World, link: &Link) -> Option<String> {
        let digits = link.disk.strip_prefix("vol-")?;
        Some(format!("/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_vol{digits}"))
    }

    fn deletion(&self) -> Deletion {
        Deletion::Gradual
    }
}
