//! Stages the contract's cases on moto, through the SDK.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use aws_sdk_ec2::{
    Client, Config,
    config::{self, Region},
    types::{AttributeBooleanValue, AttributeValue, Filter, Placement, VolumeAttachment},
};
use diskmoor_aws::{Aws, AwsBuilder, Credentials};
use diskmoor_contract::{Condition, Fault, Quirk, Record, Rig, Setup, Step, Traffic, fail, skip};
use diskmoor_core::{
    AttachState, DiskId, InstanceId, PowerState, Presence, Tuning, VolumeProvider,
};
use diskmoor_testkit::fixtures::{Recordable, Upstream};
use diskmoor_tests::lab_variable;
use tokio::sync::Mutex;

use crate::tally::Tally;

pub(crate) const REGION: &str = "us-east-1";
pub(crate) const ZONE: &str = "us-east-1a";
pub(crate) const ACCESS_KEY_ID: &str = "testing";
pub(crate) const SECRET: &str = "moto-takes-any-key";
/// One of the images that moto ships.
const IMAGE: &str = "ami-12c6146b";

pub(crate) struct MotoRig {
    pub(crate) url: String,
    ec2: Client,
    tally: Tally,
    /// The last letter of the next device name, since moto would overwrite one that is taken.
    next_device: Mutex<u8>,
}

impl MotoRig {
    pub(crate) fn new() -> Step<Self> {
        let url = lab_variable("moto", "DISKMOOR_MOTO_URL").or_else(skip)?;
        let config = Config::builder()
            .behavior_version_latest()
            .region(Region::new(REGION))
            .endpoint_url(&url)
            .credentials_provider(config::Credentials::new(
                ACCESS_KEY_ID,
                SECRET,
                None,
                None,
                "lab",
            ));
        let ec2 = Client::from_conf(config.build());
        Ok(Self { url, ec2, tally: Tally::default(), next_device: Mutex::new(b'f') })
    }

    /// On the provider's own transport, whose requests are not counted.
    pub(crate) fn builder(&self) -> AwsBuilder {
        let credentials = Credentials::new(ACCESS_KEY_ID, SECRET);
        Aws::builder().region(REGION).endpoint(&self.url).credentials(credentials)
    }

    async fn create_volume(&self, zone: &str) -> Step<DiskId> {
        let volume = self.ec2.create_volume().availability_zone(zone).size(1).send().await?;
        required(volume.volume_id).map(DiskId::from)
    }

    async fn tag(&self, id: &str, key: &str, value: &str) -> Step {
        let tag = aws_sdk_ec2::types::Tag::builder().key(key).value(value).build();
        self.ec2.create_tags().resources(id).tags(tag).send().await?;
        Ok(())
    }

    async fn attachments(&self, disk: &DiskId) -> Step<Vec<VolumeAttachment>> {
        let filter = Filter::builder().name("volume-id").values(disk.as_str()).build();
        let answer = self.ec2.describe_volumes().filters(filter).send().await?;
        Ok(answer.volumes().iter().flat_map(|volume| volume.attachments()).cloned().collect())
    }
}

fn required<T>(field: Option<T>) -> Step<T> {
    field.map_or_else(|| fail("moto's answer lacks a field"), Ok)
}

#[async_trait]
impl Rig for MotoRig {
    async fn provider(&self, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        let counted = self.ec2.config().to_builder().interceptor(self.tally.clone()).build();
        Ok(Arc::new(
            Aws::builder().client(Client::from_conf(counted)).tuning(tuning).build().await?,
        ))
    }

    async fn provider_with(&self, setup: Setup, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        let builder = match setup {
            Setup::WrongScope => self.builder().pin_account("210987654321"),
            Setup::WrongCredentials => return skip("moto accepts any credentials"),
            _ => return skip("the lab runs moto without TLS"),
        };
        Ok(Arc::new(builder.tuning(tuning).build().await?))
    }

    async fn create_instance(&self) -> Step<InstanceId> {
        Ok(self.create_instance_with_boot_disk().await?.0)
    }

    async fn create_instance_with_boot_disk(&self) -> Step<(InstanceId, DiskId)> {
        let placement = Placement::builder().availability_zone(ZONE).build();
        let request = self.ec2.run_instances().image_id(IMAGE).placement(placement);
        // The default type has an instance store.
        let request = request.instance_type("m5.large".into());
        let launched = request.min_count(1).max_count(1).send().await?;
        let id = required(launched.instances().first().and_then(|it| it.instance_id()))?;
        let answer = self.ec2.describe_instances().instance_ids(id).send().await?;
        let instances = answer.reservations().iter().flat_map(|it| it.instances());
        let root = instances
            .flat_map(|it| it.block_device_mappings())
            .find_map(|it| it.ebs()?.volume_id());
        Ok((id.into(), required(root)?.into()))
    }

    async fn create_disk(&self) -> Step<DiskId> {
        self.create_volume(ZONE).await
    }

    async fn create_distant_disk(&self) -> Step<DiskId> {
        self.create_volume("us-east-1b").await
    }

    async fn create_shared_disk(&self) -> Step<DiskId> {
        skip("moto remembers only the last holder of a multi-attach volume")
    }

    async fn create_full_instance(&self) -> Step<InstanceId> {
        skip("moto has no attachment limit")
    }

    async fn holders(&self, disk: &DiskId) -> Step<BTreeMap<InstanceId, AttachState>> {
        let holder = |entry: VolumeAttachment| match required(entry.state)?.as_str() {
            "attached" => Ok((required(entry.instance_id)?.into(), AttachState::Attached)),
            state => fail(format_args!("moto, which has no transitions, shows {state}")),
        };
        self.attachments(disk).await?.into_iter().map(holder).collect()
    }

    async fn record(&self, instance: &InstanceId, disk: &DiskId) -> Step<Record> {
        let mut entries = self.attachments(disk).await?.into_iter();
        let entry = required(entries.find(|it| it.instance_id() == Some(instance.as_str())))?;
        let mut record = Record::default();
        record.slot.clone_from(&entry.device);
        record.device_path = entry.device;
        record.deleted_with_instance = entry.delete_on_termination;
        Ok(record)
    }

    async fn set_condition(&self, instance: &InstanceId, condition: Condition) -> Step {
        let id = instance.as_str();
        match condition {
            Condition::Running => drop(self.ec2.start_instances().instance_ids(id).send().await?),
            Condition::Stopped => drop(self.ec2.stop_instances().instance_ids(id).send().await?),
            Condition::Starting | Condition::Stopping => {
                return skip("moto starts and stops an instance at once");
            }
            Condition::Suspended => return skip("moto does not hibernate"),
            Condition::Paused => return skip("EC2 cannot pause an instance"),
            _ => return skip("an EC2 instance's state shows neither a lost host nor a recovery"),
        }
        Ok(())
    }

    async fn allow_listing(&self) -> Step {
        Ok(())
    }

    async fn tag_instance(&self, instance: &InstanceId, key: &str, value: &str) -> Step {
        self.tag(instance.as_str(), key, value).await
    }

    async fn tag_disk(&self, disk: &DiskId, key: &str, value: &str) -> Step {
        self.tag(disk.as_str(), key, value).await
    }

    async fn allow_power_changes(&self) -> Step {
        Ok(())
    }

    async fn power(&self, instance: &InstanceId) -> Step<Presence<PowerState>> {
        let answer = self.ec2.describe_instances().instance_ids(instance.as_str()).send().await?;
        let mut instances = answer.reservations().iter().flat_map(|it| it.instances());
        Ok(match required(instances.find_map(|it| it.state()?.name()))?.as_str() {
            "running" => Presence::Present(PowerState::Running),
            "stopped" => Presence::Present(PowerState::Stopped),
            "terminated" => Presence::Gone,
            _ => Presence::Present(PowerState::Unknown),
        })
    }

    async fn add_quirk(&self, instance: &InstanceId, quirk: Quirk) -> Step {
        let request = self.ec2.modify_instance_attribute().instance_id(instance.as_str());
        let request = match quirk {
            Quirk::LocalDisk => {
                request.instance_type(AttributeValue::builder().value("m5d.large").build())
            }
            Quirk::Unstoppable => {
                request.disable_api_stop(AttributeBooleanValue::builder().value(true).build())
            }
            _ => return skip("moto has no guests or hosts"),
        };
        request.send().await?;
        Ok(())
    }

    async fn replace_machine(&self, _: &InstanceId) -> Step {
        skip("EC2 never uses an instance's ID again")
    }

    async fn delete_instance(&self, instance: &InstanceId) -> Step {
        self.ec2.terminate_instances().instance_ids(instance.as_str()).send().await?;
        Ok(())
    }

    async fn delete_instance_leaving_records(&self, _: &InstanceId) -> Step {
        skip("EC2 releases a terminated instance's volumes by itself")
    }

    async fn restore_instance(&self, _: &InstanceId) -> Step {
        skip("moto cannot make an instance under a given ID")
    }

    async fn delete_disk(&self, disk: &DiskId) -> Step {
        self.ec2.delete_volume().volume_id(disk.as_str()).send().await?;
        Ok(())
    }

    async fn attach_directly(&self, instance: &InstanceId, disk: &DiskId) -> Step {
        let mut letter = self.next_device.lock().await;
        let request = self.ec2.attach_volume().device(format!("/dev/sd{}", char::from(*letter)));
        *letter += 1;
        request.instance_id(instance.as_str()).volume_id(disk.as_str()).send().await?;
        Ok(())
    }

    async fn detach_directly(&self, instance: &InstanceId, disk: &DiskId) -> Step {
        let request = self.ec2.detach_volume().instance_id(instance.as_str());
        request.volume_id(disk.as_str()).send().await?;
        Ok(())
    }

    async fn instance_spellings(&self, instance: &InstanceId) -> Step<Vec<InstanceId>> {
        Ok([ZONE, ""].map(|zone| format!("aws:///{zone}/{instance}").into()).into())
    }

    async fn disk_spellings(&self, disk: &DiskId) -> Step<Vec<DiskId>> {
        Ok([ZONE, ""].map(|zone| format!("aws://{zone}/{disk}").into()).into())
    }

    fn malformed_instances(&self) -> Vec<InstanceId> {
        vec!["i-*".into(), "i-12345".into(), "vol-4d826724".into()]
    }

    fn malformed_disks(&self) -> Vec<DiskId> {
        vec!["vol-*".into(), "vol-12345".into(), "i-6058a509".into()]
    }

    async fn foreign_instances(&self) -> Step<Vec<InstanceId>> {
        Ok(vec!["aws:///eu-west-1a/i-0aaaaec4b77188b69".into()])
    }

    async fn allow_races(&self) -> Step {
        skip("moto lets two clients take one volume or one device name")
    }

    async fn inject(&self, fault: Fault) -> Step {
        skip(match fault {
            Fault::SmallPages => "moto's pages cannot be made smaller",
            Fault::PollElsewhere => "EC2 has no operation URLs",
            Fault::PageElsewhere => "EC2 pages by token, not by link",
            _ => "moto cannot be made to fail, throttle or lag",
        })
    }

    async fn hold_operations(&self) -> Step {
        skip("moto finishes every change at once")
    }

    async fn traffic(&self) -> Step<Traffic> {
        Ok(*self.tally.traffic())
    }

    async fn request_ids(&self) -> Step<Vec<String>> {
        skip("moto keeps no record of its request IDs")
    }

    async fn secrets(&self) -> Step<Vec<String>> {
        Ok(vec![SECRET.to_owned()])
    }
}

#[async_trait]
impl Recordable for MotoRig {
    fn upstream(&self) -> Upstream {
        Upstream::at(&self.url).setting("region", REGION)
    }

    async fn provider_at(&self, endpoint: &str, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        Ok(Arc::new(self.builder().endpoint(endpoint).tuning(tuning).build().await?))
    }
}
