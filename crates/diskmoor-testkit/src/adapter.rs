//! What the rig must be told about one cloud.

use std::sync::Arc;

use async_trait::async_trait;
use diskmoor_contract::{Condition, Fault, Quirk, Setup, Step};
use diskmoor_core::{Network, Tuning, VolumeProvider};
use diskmoor_sim::unstable::{
    Auth, Deletion, DiskSpec, InstanceSpec, Link, Power, Response, Stage, World,
};
use diskmoor_sim::{Cloud, Simulator};

use crate::InProcess;

/// What [`SimRig`](crate::SimRig) must be told about one cloud. IDs are the simulator's own.
#[async_trait]
pub trait Adapter: Send + Sync + 'static {
    /// Which front to run.
    fn cloud(&self) -> Cloud;

    /// Builds a provider, following every field of `client`.
    async fn provider(&self, client: Client) -> Step<Arc<dyn VolumeProvider>>;

    /// Why the real cloud cannot have `feature`, in words for the conformance table. That is the
    /// only good reason to skip a case on the simulator.
    fn lacks(&self, feature: Feature) -> Option<&'static str>;

    /// Other ways to write `instance`.
    fn instance_spellings(&self, world: &World, instance: &str) -> Vec<String>;

    /// Other ways to write `disk`.
    fn disk_spellings(&self, world: &World, disk: &str) -> Vec<String>;

    /// Texts that cannot be instance IDs.
    fn malformed_instances(&self) -> Vec<&'static str>;

    /// Texts that cannot be disk IDs.
    fn malformed_disks(&self) -> Vec<&'static str>;

    /// Well-formed IDs in a region, project or subscription that the provider does not see.
    fn foreign_instances(&self) -> Vec<String>;

    /// A path at which a Linux guest would find the disk, worked out without the provider's code.
    fn device_path(&self, world: &World, link: &Link) -> Option<String>;

    /// Readies a new simulator.
    fn prepare(&self, _stage: &mut Stage) {}

    /// What the rig's instances are made from.
    fn instance_spec(&self) -> InstanceSpec {
        InstanceSpec::default()
    }

    /// What the rig's disks are made from.
    fn disk_spec(&self) -> DiskSpec {
        DiskSpec::default()
    }

    /// How the cloud lets go of a deleted instance's disks.
    fn deletion(&self) -> Deletion {
        Deletion::Clean
    }

    /// Puts `instance` in `condition`. Override it where the front tells paused from suspended, or
    /// a restart from a lost host.
    fn set_condition(&self, world: &mut World, instance: &str, condition: Condition) {
        world.set_power(instance, power_of(condition));
    }

    /// The attribute, with its value, that gives an instance a local disk or makes it unstoppable.
    fn quirk_attribute(&self, _quirk: Quirk) -> Option<(&'static str, &'static str)> {
        None
    }

    /// Leaves a new instance no room for another disk.
    fn fill(&self, stage: &mut Stage, instance: &str) {
        let disk = stage.add_disk(&self.disk_spec());
        stage.attach_now(instance, &disk);
        stage.world.edit_instance(instance, |instance| instance.attach_limit = Some(1));
    }

    /// The request IDs in a response: by default, each header with such a name.
    fn request_ids(&self, response: &Response) -> Vec<String> {
        let headers = response.headers.iter();
        let ids = headers.filter(|(name, _)| name.as_str().replace('-', "").ends_with("requestid"));
        ids.filter_map(|(_, value)| value.to_str().ok().map(str::to_owned)).collect()
    }

    /// Secrets that do not contain [`Auth::MARKER`], such as an encoded password.
    fn other_secrets(&self, _world: &World) -> Vec<String> {
        Vec::new()
    }
}

/// Something that a case may need, and a cloud may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// An instance in this state.
    Condition(Condition),
    /// This misbehaviour. Most clouds lack `StaleReads`, `PollElsewhere` or `PageElsewhere`.
    Fault(Fault),
    /// An instance with this quirk.
    Quirk(Quirk),
    /// A stop that names its instance, so that it could reach a later machine of that name.
    StopsByName,
    /// This configuration.
    Setup(Setup),
    /// Disks for several writers.
    SharedDisks,
    /// Disks that an instance cannot take because of where they are.
    Zones,
    /// Disks that go on naming a deleted instance until someone clears the record.
    LeftoverRecords,
    /// A new instance under a deleted one's ID.
    SameIdAgain,
    /// Instance IDs that name a region, project or subscription.
    ForeignIds,
    /// Tags on disks.
    DiskTags,
    /// Request IDs in replies.
    RequestIds,
}

/// The nearest power state that the model has.
pub fn power_of(condition: Condition) -> Power {
    match condition {
        Condition::Running => Power::Running,
        Condition::Starting => Power::Starting,
        Condition::Stopping => Power::Stopping,
        Condition::Stopped => Power::Stopped,
        Condition::Suspended | Condition::Paused => Power::Suspended,
        _ => Power::HostLost,
    }
}

/// How to build one provider.
#[derive(Clone, Debug)]
pub struct Client {
    /// The simulator to talk to.
    pub sim: Simulator,
    /// The origin to use, which is not always the simulator's own.
    pub endpoint: String,
    /// For the builder.
    pub tuning: Tuning,
    /// For the builder.
    pub network: Network,
    /// For the builder, if the test runs on a paused clock.
    pub transport: Option<InProcess>,
    /// Whether [`secret`](Self::secret) and [`token`](Self::token) give wrong ones.
    pub wrong_credentials: bool,
    /// Whether to pin the provider to another account or region than the simulator's.
    pub wrong_scope: bool,
}

impl Client {
    /// The password or key to log in with, as of now.
    pub fn secret(&self) -> String {
        if self.wrong_credentials {
            return wrong_secret();
        }
        self.sim.with(|stage| stage.world.auth.secret())
    }

    /// A new bearer token, for a provider's token source.
    pub fn token(&self) -> String {
        if self.wrong_credentials {
            return wrong_secret();
        }
        self.sim.with(|stage| stage.world.auth.issue_token())
    }
}

fn wrong_secret() -> String {
    format!("wrong-{}", Auth::MARKER)
}
