//! The contract's rig over vcsim.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use async_trait::async_trait;
use diskmoor_contract::{Condition, Fault, Quirk, Record, Rig, Setup, Step, Traffic, skip};
use diskmoor_core::{
    AttachState, DiskId, InstanceId, Network, PowerState, Presence, Tuning, VolumeProvider,
};
use diskmoor_testkit::fixtures::{Recordable, Upstream};
use diskmoor_vsphere::{Credentials, Vsphere, VsphereBuilder};
use serde_json::{Value, json};

use crate::launcher::Vcsim;

const WRONG_PASSWORD: &str = "not-the-password";

#[derive(Debug)]
pub(crate) struct VcsimRig {
    pub(crate) vcsim: Vcsim,
    writes_stall: AtomicBool,
}

impl VcsimRig {
    pub(crate) fn start() -> Step<Self> {
        Ok(Self { vcsim: Vcsim::start()?, writes_stall: AtomicBool::new(false) })
    }

    /// With the login, but with no trust in the certificate.
    pub(crate) fn builder(&self) -> VsphereBuilder {
        let login = Credentials::password(self.vcsim.about("user"), self.vcsim.about("password"));
        Vsphere::builder().endpoint(self.vcsim.about("origin")).credentials(login)
    }

    pub(crate) fn trusting(&self) -> VsphereBuilder {
        self.builder().network(Network::default().extra_ca(self.vcsim.about("ca")))
    }

    /// A VM's UUID and its boot disk. With an empty `uuid`, vcsim chooses one.
    pub(crate) fn create_vm(&self, uuid: &str) -> Step<(InstanceId, DiskId)> {
        let vm = self.vcsim.ask(&json!({"do": "create_vm", "vm": uuid}))?;
        Ok((text(&vm["uuid"]).into(), text(&vm["boot"]).into()))
    }

    pub(crate) fn seen(&self) -> Step<Value> {
        self.vcsim.ask(&json!({"do": "traffic"}))
    }

    fn create_disk_in(&self, datacenter: &str) -> Step<DiskId> {
        Ok(text(&self.vcsim.ask(&json!({"do": "create_disk", "value": datacenter}))?).into())
    }

    fn holdings(&self, disk: &DiskId) -> Step<Value> {
        self.vcsim.ask(&json!({"do": "holders", "disk": disk.as_str()}))
    }

    fn order(&self, command: Value) -> Step {
        self.vcsim.ask(&command).map(drop)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().expect("the launcher gives text")
}

#[async_trait]
impl Rig for VcsimRig {
    async fn provider(&self, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        Ok(Arc::new(self.trusting().tuning(tuning).build().await?))
    }

    async fn provider_with(&self, setup: Setup, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        let wrong_login = Credentials::password(self.vcsim.about("user"), WRONG_PASSWORD);
        let builder = match setup {
            Setup::WrongCredentials => self.trusting().credentials(wrong_login),
            Setup::WrongScope => self.trusting().pin_account("another-vcenter.example.com"),
            Setup::TrustedTls => self.trusting(),
            Setup::UntrustedTls => self.builder(),
            Setup::UnverifiedTls => {
                self.builder().network(Network::default().insecure_skip_verify(true))
            }
            _ => return skip("this vcsim serves only TLS"),
        };
        Ok(Arc::new(builder.tuning(tuning).build().await?))
    }

    async fn create_instance(&self) -> Step<InstanceId> {
        Ok(self.create_vm("")?.0)
    }

    async fn create_instance_with_boot_disk(&self) -> Step<(InstanceId, DiskId)> {
        self.create_vm("")
    }

    async fn create_full_instance(&self) -> Step<InstanceId> {
        let vm = self.create_instance().await?;
        for _ in 0..59 {
            self.attach_directly(&vm, &self.create_disk().await?).await?;
        }
        Ok(vm)
    }

    async fn create_disk(&self) -> Step<DiskId> {
        self.create_disk_in("DC0")
    }

    async fn create_shared_disk(&self) -> Step<DiskId> {
        self.create_disk().await
    }

    async fn create_distant_disk(&self) -> Step<DiskId> {
        self.create_disk_in("DC1")
    }

    async fn holders(&self, disk: &DiskId) -> Step<BTreeMap<InstanceId, AttachState>> {
        let holdings = self.holdings(disk)?;
        let vms = holdings.as_object().into_iter().flat_map(|holdings| holdings.keys());
        Ok(vms.map(|vm| (InstanceId::new(vm), AttachState::Attached)).collect())
    }

    async fn record(&self, vm: &InstanceId, disk: &DiskId) -> Step<Record> {
        let holding = self.holdings(disk)?[vm.as_str()].take();
        let mut record = Record::default();
        record.slot = Some(text(&holding["slot"]).to_owned());
        record.device_path = Some(format!("/dev/disk/by-id/wwn-0x{}", text(&holding["uuid"])));
        Ok(record)
    }

    async fn set_condition(&self, vm: &InstanceId, condition: Condition) -> Step {
        let state = match condition {
            Condition::Running => "poweredOn",
            Condition::Stopped => "poweredOff",
            Condition::Suspended => "suspended",
            Condition::HostLost => "disconnected",
            Condition::Starting | Condition::Stopping => {
                return skip("vcsim changes power at once");
            }
            _ => return skip("vcsim neither pauses a VM nor restarts one under HA"),
        };
        self.order(json!({"do": "power", "vm": vm.as_str(), "value": state}))
    }

    async fn allow_listing(&self) -> Step {
        Ok(())
    }

    async fn tag_instance(&self, instance: &InstanceId, key: &str, value: &str) -> Step {
        self.order(json!({"do": "tag", "vm": instance.as_str(), "key": key, "value": value}))
    }

    async fn tag_disk(&self, _: &DiskId, _: &str, _: &str) -> Step {
        skip("a vSphere disk has no custom attributes")
    }

    async fn allow_power_changes(&self) -> Step {
        Ok(())
    }

    async fn power(&self, vm: &InstanceId) -> Step<Presence<PowerState>> {
        let state = self.vcsim.ask(&json!({"do": "power_state", "vm": vm.as_str()}))?;
        Ok(Presence::Present(match text(&state) {
            "poweredOn" => PowerState::Running,
            "poweredOff" => PowerState::Stopped,
            _ => PowerState::Suspended,
        }))
    }

    async fn add_quirk(&self, vm: &InstanceId, quirk: Quirk) -> Step {
        match quirk {
            Quirk::LostHost => self.set_condition(vm, Condition::HostLost).await,
            Quirk::HungGuest => skip("vcsim has no guests"),
            Quirk::LocalDisk => skip("a power-off keeps every disk of a VM"),
            _ => skip("vSphere has no protection against a power-off"),
        }
    }

    async fn replace_machine(&self, _: &InstanceId) -> Step {
        skip("a power-off names the VM's own object")
    }

    async fn delete_instance(&self, vm: &InstanceId) -> Step {
        self.order(json!({"do": "delete_vm", "vm": vm.as_str()}))
    }

    async fn delete_instance_leaving_records(&self, _: &InstanceId) -> Step {
        skip("vSphere records an attachment only in the VM itself")
    }

    async fn restore_instance(&self, vm: &InstanceId) -> Step {
        self.create_vm(vm.as_str()).map(drop)
    }

    async fn delete_disk(&self, disk: &DiskId) -> Step {
        self.order(json!({"do": "delete_disk", "disk": disk.as_str()}))
    }

    async fn attach_directly(&self, vm: &InstanceId, disk: &DiskId) -> Step {
        // An attach behind the back of a write that is on its way is a race with it.
        if self.writes_stall.load(Ordering::Relaxed) {
            self.allow_races().await?;
        }
        self.order(json!({"do": "attach", "vm": vm.as_str(), "disk": disk.as_str()}))
    }

    async fn detach_directly(&self, vm: &InstanceId, disk: &DiskId) -> Step {
        self.order(json!({"do": "detach", "vm": vm.as_str(), "disk": disk.as_str()}))
    }

    async fn instance_spellings(&self, vm: &InstanceId) -> Step<Vec<InstanceId>> {
        Ok(vec![format!("vsphere://{vm}").into(), vm.as_str().to_uppercase().into()])
    }

    async fn disk_spellings(&self, disk: &DiskId) -> Step<Vec<DiskId>> {
        let path = disk.as_str();
        Ok(vec![path.replace('[', "[DatastoreCluster/").into(), path.replace(".vmdk", "").into()])
    }

    fn malformed_instances(&self) -> Vec<InstanceId> {
        vec!["vsphere://".into(), "DC0_H0_VM0".into()]
    }

    fn malformed_disks(&self) -> Vec<DiskId> {
        vec!["disk.vmdk".into(), "[LocalDS_0] ../a.vmdk".into()]
    }

    async fn foreign_instances(&self) -> Step<Vec<InstanceId>> {
        skip("a BIOS UUID names no vCenter or datacenter")
    }

    async fn allow_races(&self) -> Step {
        skip("vcsim has no file locks and never checks changeVersion")
    }

    async fn inject(&self, fault: Fault) -> Step {
        self.writes_stall.fetch_or(fault == Fault::StallWrites, Ordering::Relaxed);
        match fault {
            Fault::ExpireLogins => self.order(json!({"do": "end_sessions"})),
            Fault::Deny
            | Fault::DenyWrites
            | Fault::Outage
            | Fault::SmallPages
            | Fault::FailLaterPages
            | Fault::StallWrites => {
                self.order(json!({"do": "fault", "value": format!("{fault:?}")}))
            }
            Fault::StaleReads => skip("vCenter's reads do not lag behind a finished task"),
            Fault::PollElsewhere => skip("a vSphere task is a reference, not a URL"),
            Fault::PageElsewhere => skip("vSphere's next page is a token, not a link"),
            Fault::FailOperations => skip("vcsim cannot fail a task after accepting it"),
            Fault::Throttle | Fault::ThrottleWrites => skip("vcsim never throttles"),
            _ => skip("vcsim has no proxy or faulty network in front of it"),
        }
    }

    async fn clear_faults(&self) -> Step {
        self.writes_stall.store(false, Ordering::Relaxed);
        self.order(json!({"do": "fault"}))
    }

    async fn hold_operations(&self) -> Step {
        skip("vcsim cannot hold a task in mid-course")
    }

    async fn traffic(&self) -> Step<Traffic> {
        let seen = self.seen()?;
        let count = |key: &str| seen[key].as_u64().expect("the launcher counts it");
        let mut traffic = Traffic::default();
        traffic.requests = count("requests");
        traffic.writes = count("writes");
        traffic.destructive = count("destructive");
        Ok(traffic)
    }

    async fn request_ids(&self) -> Step<Vec<String>> {
        skip("vCenter's replies carry no request ID")
    }

    async fn secrets(&self) -> Step<Vec<String>> {
        let seen = self.seen()?;
        let cookies = seen["sessions"].as_array().into_iter().flatten().map(text);
        Ok(cookies
            .chain([self.vcsim.about("password"), WRONG_PASSWORD])
            .map(str::to_owned)
            .collect())
    }
}

#[async_trait]
impl Recordable for VcsimRig {
    fn upstream(&self) -> Upstream {
        let network = Network::default().extra_ca(self.vcsim.about("ca"));
        Upstream { network, ..Upstream::at(self.vcsim.about("origin")) }
    }

    async fn provider_at(&self, endpoint: &str, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        Ok(Arc::new(self.builder().endpoint(endpoint).tuning(tuning).build().await?))
    }
}
