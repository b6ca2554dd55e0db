//! Where most tests here start: a provider, a running instance and a free volume.

use std::time::Duration;

use aws_sdk_ec2::config::{BehaviorVersion, Credentials, Region, retry::RetryConfig};
use diskmoor_aws::{Aws, AwsBuilder};
use diskmoor_contract::{Rig, Step};
use diskmoor_core::{
    AttachOptions, Attachment, DetachOptions, DiskId, InstanceId, Result, Tuning, VolumeProvider,
};
use diskmoor_sim::unstable::{Effect, Phase, Response, Revision, Rule, Staleness, aws};
use diskmoor_testkit::SimRig;
use tokio::task::JoinHandle;

use crate::adapter::{AwsAdapter, builder};

pub(crate) struct Scene {
    pub(crate) rig: SimRig<AwsAdapter>,
    pub(crate) aws: Aws,
    pub(crate) instance: InstanceId,
    pub(crate) volume: DiskId,
}

pub(crate) fn tuning() -> Tuning {
    Tuning::default().timeout(Duration::from_secs(120)).pacing(false)
}

impl Scene {
    pub(crate) async fn new() -> Step<Self> {
        Self::tuned(tuning()).await
    }

    pub(crate) async fn tuned(tuning: Tuning) -> Step<Self> {
        let rig = SimRig::start(AwsAdapter).await?;
        let aws = builder(rig.client(tuning)).build().await?;
        let (instance, volume) = (rig.create_instance().await?, rig.create_disk().await?);
        Ok(Self { rig, aws, instance, volume })
    }

    pub(crate) fn builder(&self) -> AwsBuilder {
        builder(self.rig.client(tuning()))
    }

    pub(crate) fn secret(&self) -> String {
        self.rig.with(|stage| stage.world.auth.secret())
    }

    /// The SDK's own client and transport, as a caller would set them up.
    pub(crate) fn sdk_config(&self) -> aws_sdk_ec2::config::Builder {
        aws_sdk_ec2::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(aws::REGION))
            .endpoint_url(self.rig.sim().endpoint())
            .credentials_provider(Credentials::new(
                aws::ACCESS_KEY_ID,
                self.secret(),
                None,
                None,
                "test",
            ))
    }

    pub(crate) fn sdk(&self) -> aws_sdk_ec2::Client {
        aws_sdk_ec2::Client::from_conf(
            self.sdk_config().retry_config(RetryConfig::disabled()).build(),
        )
    }

    pub(crate) async fn attach(&self) -> Result<Attachment> {
        self.aws.attach(&self.instance, &self.volume, &AttachOptions::default()).await
    }

    pub(crate) async fn detach(&self) -> Result<()> {
        self.aws.detach(&self.instance, &self.volume, &DetachOptions::default()).await
    }

    pub(crate) fn start_attach(&self) -> JoinHandle<Result<Attachment>> {
        let (aws, instance, volume) =
            (self.aws.clone(), self.instance.clone(), self.volume.clone());
        tokio::spawn(async move { aws.attach(&instance, &volume, &AttachOptions::default()).await })
    }

    pub(crate) fn start_detach(&self) -> JoinHandle<Result<()>> {
        let (aws, instance, volume) =
            (self.aws.clone(), self.instance.clone(), self.volume.clone());
        tokio::spawn(async move { aws.detach(&instance, &volume, &DetachOptions::default()).await })
    }

    pub(crate) fn attach_directly(&self) {
        self.rig.with(|stage| stage.attach_now(self.instance.as_str(), self.volume.as_str()));
    }

    pub(crate) fn detach_directly(&self) {
        self.rig
            .with(|stage| stage.world.remove_link(self.instance.as_str(), self.volume.as_str()));
    }

    pub(crate) fn set_on_instance(&self, key: &str, value: &str) {
        let id = self.instance.as_str();
        self.rig.with(|stage| stage.world.edit_instance(id, |it| it.attrs.set(key, value)));
    }

    pub(crate) fn set_on_volume(&self, key: &str, value: &str) {
        let id = self.volume.as_str();
        self.rig.with(|stage| stage.world.edit_disk(id, |it| it.attrs.set(key, value)));
    }

    /// The truth about the volume on the instance.
    pub(crate) fn phase(&self) -> Option<Phase> {
        let (instance, volume) = (self.instance.as_str(), self.volume.as_str());
        self.rig.with(|stage| stage.world.link(instance, volume).map(|link| link.phase))
    }

    pub(crate) fn now(&self) -> Revision {
        self.rig.with(|stage| stage.world.revision())
    }

    pub(crate) fn inject(&self, rule: Rule) {
        self.rig.with(|stage| stage.faults.inject(rule));
    }

    pub(crate) fn clear_faults(&self) {
        self.rig.with(|stage| stage.faults.clear());
    }

    /// From now on `call` answers as of `then`.
    pub(crate) fn freeze(&self, call: &str, then: Revision) {
        self.inject(Rule::new(Effect::Stale(Staleness::AsOf(then))).on_call(call));
    }

    /// Replaces every fault with this answer to `call`.
    pub(crate) fn answer(&self, call: &str, response: Response) {
        self.clear_faults();
        self.inject(Rule::new(Effect::Answer(response)).on_call(call));
    }

    pub(crate) fn count(&self, call: &str) -> u64 {
        self.rig.with(|stage| stage.log.counts.by_call.get(call).copied().unwrap_or(0))
    }

    /// Waits for `more` further requests of `call`.
    pub(crate) async fn wait_for(&self, call: &str, more: u64) {
        let target = self.count(call) + more;
        self.rig.sim().until(|stage| stage.log.counts.by_call.get(call) >= Some(&target)).await;
    }

    pub(crate) async fn wait_for_phase(&self, phase: Phase) {
        let (instance, volume) = (self.instance.as_str(), self.volume.as_str());
        let sim = self.rig.sim();
        sim.until(|stage| stage.world.link(instance, volume).is_some_and(|it| it.phase == phase))
            .await;
    }

    /// The value of `parameter` in each request of `call`.
    pub(crate) fn sent(&self, call: &str, parameter: &str) -> Vec<String> {
        let prefix = format!("{parameter}=");
        self.rig.with(|stage| {
            let requests = stage.log.requests.iter().filter(|logged| logged.call.name == call);
            let value = |body: &str| {
                body.split('&')
                    .find_map(|pair| Some(pair.strip_prefix(&prefix)?.replace("%2F", "/")))
            };
            requests.filter_map(|logged| value(&logged.request.text())).collect()
        })
    }

    /// The simulator's latest answer.
    pub(crate) fn last_answer(&self) -> (u16, String) {
        let response =
            self.rig.with(|stage| stage.log.requests.last().unwrap().response.clone()).unwrap();
        (response.status, String::from_utf8(response.body.to_vec()).unwrap())
    }
}

pub(crate) fn error_xml(status: u16, code: &str, message: &str) -> Response {
    let body = format!(
        "<Response><Errors><Error><Code>{code}</Code><Message>{message}</Message></Error></Errors>\
         <RequestID>request-1</RequestID></Response>"
    );
    Response::xml(status, body)
}

pub(crate) fn device(attachment: &Attachment) -> &str {
    &attachment.publish_context["devicePath"]
}
