//! The contract's rig, over the lab.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use diskmoor_contract::{Condition, Fault, Quirk, Record, Rig, Setup, Step, Traffic, skip};
use diskmoor_core::{
    AttachState, DiskId, InstanceId, Network, PowerState, Presence, Tuning, VolumeProvider,
};
use diskmoor_openstack::{Credentials, OpenStack, OpenStackBuilder};
use diskmoor_testkit::fixtures::{Recordable, Upstream};
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer};
use serde_json::json;
use tokio_rustls::TlsAcceptor;

use crate::{
    cloud::{Cloud, Lab, REGION, USER, items, text},
    lock,
    proxy::Proxy,
};

const WRONG_PASSWORD: &str = "not-the-lab's-password";
/// A server with more volumes than this is not used again, since each makes Nova slower.
const MOST_LEFT_BEHIND: usize = 5;

/// Running, idle servers that earlier cases are done with. Booting one is most of a case's cost.
static SPARE_SERVERS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub(crate) struct LabRig {
    pub(crate) cloud: Cloud,
    proxy: Arc<Proxy>,
    origin: String,
    made: Mutex<Made>,
}

#[derive(Default)]
struct Made {
    servers: Vec<String>,
    volumes: Vec<String>,
    /// Servers that are no longer as a new one is.
    spoilt: BTreeSet<String>,
    /// The case may stop any of these servers, which spoils them all.
    changes_power: bool,
    /// The fake hypervisor's switches that are on for all of these servers.
    switches: BTreeSet<&'static str>,
}

impl LabRig {
    pub(crate) async fn start(lab: &'static Lab) -> Step<Self> {
        let proxy = Proxy::start(lab).await?;
        let origin = proxy.listen(None).await?;
        Ok(Self { cloud: Cloud::of(lab, USER).await?, proxy, origin, made: Mutex::default() })
    }

    pub(crate) fn builder(&self, tuning: Tuning) -> OpenStackBuilder {
        let credentials = Credentials::password(USER, &self.cloud.lab.password).project(USER);
        OpenStack::builder().endpoint(&self.origin).credentials(credentials).tuning(tuning)
    }

    /// Keeps `instance` from later cases, and gives its ID.
    pub(crate) fn spoil<'a>(&self, instance: &'a InstanceId) -> &'a str {
        lock(&self.made).spoilt.insert(instance.to_string());
        instance.as_str()
    }

    fn adopt(&self, server: String) -> Step<InstanceId> {
        let mut made = lock(&self.made);
        made.switches.iter().try_for_each(|switch| self.cloud.lab.steer(&server, switch, true))?;
        made.servers.push(server.clone());
        if made.changes_power {
            made.spoilt.insert(server.clone());
        }
        Ok(server.into())
    }

    async fn volume(&self, fields: serde_json::Value) -> Step<DiskId> {
        let volume = self.cloud.create_volume(fields).await?;
        lock(&self.made).volumes.push(volume.clone());
        Ok(volume.into())
    }

    fn switch(&self, switch: &'static str, on: bool) -> Step {
        let mut made = lock(&self.made);
        if on {
            made.switches.insert(switch)
        } else {
            made.switches.remove(switch)
        };
        made.servers.iter().try_for_each(|server| self.cloud.lab.steer(server, switch, on))
    }

    /// An origin that speaks TLS, and the certificate to trust for it.
    async fn listen_with_tls(&self) -> Step<(String, String)> {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key.into())?;
        let origin = self.proxy.listen(Some(TlsAcceptor::from(Arc::new(config)))).await?;
        Ok((origin, made.cert.pem()))
    }
}

#[async_trait]
impl Rig for LabRig {
    async fn provider(&self, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        Ok(Arc::new(self.builder(tuning).cross_az_attach(false).build().await?))
    }

    async fn provider_with(&self, setup: Setup, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        let builder = self.builder(tuning);
        let builder = match setup {
            Setup::WrongCredentials => {
                builder.credentials(Credentials::password(USER, WRONG_PASSWORD).project(USER))
            }
            Setup::WrongScope => {
                let other =
                    Credentials::password("other", &self.cloud.lab.password).project("other");
                builder.credentials(other).pin_account(&self.cloud.login.project)
            }
            Setup::TlsToPlainPort => builder.endpoint(self.origin.replace("http:", "https:")),
            Setup::TrustedTls | Setup::UntrustedTls | Setup::UnverifiedTls => {
                let (origin, certificate) = self.listen_with_tls().await?;
                builder.endpoint(origin).network(match setup {
                    Setup::TrustedTls => Network::default().extra_ca(certificate),
                    _ => Network::default().insecure_skip_verify(setup == Setup::UnverifiedTls),
                })
            }
            _ => return skip(format_args!("the lab cannot stage {setup:?}")),
        };
        Ok(Arc::new(builder.build().await?))
    }

    async fn create_instance(&self) -> Step<InstanceId> {
        let spare = lock(&SPARE_SERVERS).pop();
        match spare {
            Some(server) => self.adopt(server),
            None => self.adopt(self.cloud.create_server(None).await?),
        }
    }

    async fn create_disk(&self) -> Step<DiskId> {
        self.volume(json!({"availability_zone": "nova"})).await
    }

    async fn create_shared_disk(&self) -> Step<DiskId> {
        self.volume(json!({"availability_zone": "nova", "volume_type": "multiattach"})).await
    }

    async fn create_distant_disk(&self) -> Step<DiskId> {
        self.volume(json!({"availability_zone": "far"})).await
    }

    async fn create_instance_with_boot_disk(&self) -> Step<(InstanceId, DiskId)> {
        let root = self.create_disk().await?;
        let instance = self.adopt(self.cloud.create_server(Some(root.as_str())).await?)?;
        self.spoil(&instance);
        Ok((instance, root))
    }

    async fn create_full_instance(&self) -> Step<InstanceId> {
        let instance = self.create_instance().await?;
        self.cloud.lab.steer(self.spoil(&instance), "full", true)?;
        Ok(instance)
    }

    async fn holders(&self, disk: &DiskId) -> Step<BTreeMap<InstanceId, AttachState>> {
        let holders = self.cloud.holders(disk.as_str()).await?;
        Ok(holders.into_iter().map(|(server, state)| (server.into(), state)).collect())
    }

    async fn record(&self, instance: &InstanceId, disk: &DiskId) -> Step<Record> {
        let path = format!("nova/servers/{instance}/os-volume_attachments/{disk}");
        let mapping = &self.cloud.get(&path).await?["volumeAttachment"];
        let mut record = Record::default();
        record.slot = Some(text(&mapping["device"])?);
        record.deleted_with_instance = mapping["delete_on_termination"].as_bool();
        Ok(record)
    }

    async fn set_condition(&self, instance: &InstanceId, condition: Condition) -> Step {
        let (cloud, server) = (&self.cloud, self.spoil(instance));
        match condition {
            Condition::Running => cloud.act(server, "os-start", "ACTIVE").await,
            Condition::Stopped => cloud.act(server, "os-stop", "SHUTOFF").await,
            Condition::Suspended => cloud.act(server, "suspend", "SUSPENDED").await,
            Condition::Paused => cloud.act(server, "pause", "PAUSED").await,
            Condition::Stopping => {
                cloud.lab.steer(server, "hold-power", true)?;
                cloud.begin(server, "os-stop").await
            }
            Condition::Starting => {
                cloud.act(server, "os-stop", "SHUTOFF").await?;
                cloud.lab.steer(server, "hold-power", true)?;
                cloud.begin(server, "os-start").await
            }
            Condition::HostLost => cloud.lab.lose_host(server).await,
            _ => skip("the lab has no second host to evacuate a server to"),
        }
    }

    async fn allow_listing(&self) -> Step {
        Ok(())
    }

    async fn tag_instance(&self, instance: &InstanceId, key: &str, value: &str) -> Step {
        let path = format!("nova/servers/{instance}/metadata");
        self.cloud.post(&path, json!({"metadata": {key: value}})).await.map(drop)
    }

    async fn tag_disk(&self, disk: &DiskId, key: &str, value: &str) -> Step {
        let path = format!("cinder/volumes/{disk}/metadata");
        self.cloud.post(&path, json!({"metadata": {key: value}})).await.map(drop)
    }

    async fn allow_power_changes(&self) -> Step {
        lock(&self.made).changes_power = true;
        Ok(())
    }

    async fn power(&self, instance: &InstanceId) -> Step<Presence<PowerState>> {
        let server = self.cloud.server(instance.as_str()).await?;
        let is_idle = server["OS-EXT-STS:task_state"].is_null();
        Ok(Presence::Present(match server["status"].as_str() {
            Some("ACTIVE") if is_idle => PowerState::Running,
            Some("SHUTOFF") if is_idle => PowerState::Stopped,
            _ => PowerState::Unknown,
        }))
    }

    async fn add_quirk(&self, instance: &InstanceId, quirk: Quirk) -> Step {
        match quirk {
            Quirk::LostHost => {
                self.cloud.lab.steer(instance.as_str(), "hold-power", true)?;
                self.set_condition(instance, Condition::HostLost).await
            }
            Quirk::Unstoppable => self.cloud.begin(instance.as_str(), "lock").await,
            Quirk::LocalDisk => skip("a stop keeps a server's ephemeral disks"),
            _ => skip("the lab's hypervisor has no guests"),
        }
    }

    async fn replace_machine(&self, _: &InstanceId) -> Step {
        skip("Nova never uses a server's UUID again")
    }

    async fn delete_instance(&self, instance: &InstanceId) -> Step {
        self.cloud.remove(&format!("nova/servers/{}", self.spoil(instance))).await
    }

    async fn delete_instance_leaving_records(&self, instance: &InstanceId) -> Step {
        for record in self.cloud.records(&format!("instance_id={instance}")).await? {
            self.cloud.lab.steer(&text(&record["id"])?, "unreachable", true)?;
        }
        self.delete_instance(instance).await
    }

    async fn restore_instance(&self, _: &InstanceId) -> Step {
        skip("Nova never uses a server's UUID again")
    }

    async fn delete_disk(&self, disk: &DiskId) -> Step {
        self.cloud.remove(&format!("cinder/volumes/{disk}")).await
    }

    async fn attach_directly(&self, instance: &InstanceId, disk: &DiskId) -> Step {
        self.cloud.attach(instance.as_str(), disk.as_str()).await
    }

    async fn detach_directly(&self, instance: &InstanceId, disk: &DiskId) -> Step {
        self.cloud.detach(instance.as_str(), disk.as_str()).await
    }

    async fn instance_spellings(&self, instance: &InstanceId) -> Step<Vec<InstanceId>> {
        let upper = instance.as_str().to_uppercase();
        Ok([upper, format!("openstack:///{instance}"), format!("openstack://{REGION}/{instance}")]
            .map(InstanceId::from)
            .into())
    }

    async fn disk_spellings(&self, disk: &DiskId) -> Step<Vec<DiskId>> {
        Ok(vec![disk.as_str().to_uppercase().into()])
    }

    fn malformed_instances(&self) -> Vec<InstanceId> {
        ["node", "detail", "openstack:///node"].map(InstanceId::from).into()
    }

    fn malformed_disks(&self) -> Vec<DiskId> {
        ["data", "detail"].map(DiskId::from).into()
    }

    async fn foreign_instances(&self) -> Step<Vec<InstanceId>> {
        Ok(vec![format!("openstack://RegionTwo/{}", uuid::Uuid::new_v4()).into()])
    }

    async fn inject(&self, fault: Fault) -> Step {
        match fault {
            Fault::StaleReads => skip("Nova and Cinder answer from their databases, with no lag"),
            Fault::PollElsewhere => skip("Nova gives no URL to poll"),
            Fault::FailOperations => self.switch("fail", true),
            _ => {
                self.proxy.inject(fault);
                Ok(())
            }
        }
    }

    async fn clear_faults(&self) -> Step {
        self.proxy.clear();
        self.switch("fail", false)
    }

    async fn hold_operations(&self) -> Step {
        self.switch("hold", true)
    }

    async fn release_operations(&self) -> Step {
        self.switch("hold", false)
    }

    async fn traffic(&self) -> Step<Traffic> {
        Ok(lock(&self.proxy.state).traffic)
    }

    async fn request_ids(&self) -> Step<Vec<String>> {
        Ok(lock(&self.proxy.state).request_ids.clone())
    }

    async fn secrets(&self) -> Step<Vec<String>> {
        let passwords = [self.cloud.lab.password.clone(), WRONG_PASSWORD.to_owned()];
        Ok(lock(&self.proxy.state).tokens.iter().cloned().chain(passwords).collect())
    }

    /// Nothing is deleted, since the whole cloud is thrown away.
    async fn clean_up(&self) -> Step {
        let Made { servers, volumes, spoilt, .. } = std::mem::take(&mut *lock(&self.made));
        spoilt.iter().try_for_each(|server| self.cloud.lab.steer(server, "hold-power", false))?;
        for volume in &volumes {
            let status = self.cloud.volume(volume).await?["status"].clone();
            if !matches!(status.as_str(), None | Some("available" | "in-use")) {
                return Ok(());
            }
        }
        for server in servers.into_iter().filter(|server| !spoilt.contains(server)) {
            let left =
                self.cloud.server(&server).await?["os-extended-volumes:volumes_attached"].clone();
            if items(&left).len() <= MOST_LEFT_BEHIND {
                lock(&SPARE_SERVERS).push(server);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Recordable for LabRig {
    fn upstream(&self) -> Upstream {
        Upstream::at(&self.origin).setting("cross_az_attach", "false")
    }

    async fn provider_at(&self, endpoint: &str, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        Ok(Arc::new(self.builder(tuning).endpoint(endpoint).cross_az_attach(false).build().await?))
    }
}
