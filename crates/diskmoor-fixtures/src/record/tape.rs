//! A provider whose calls take turns and are written down.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use diskmoor_core::{
    AttachOptions, Attachment, Capabilities, DetachOptions, DiskId, DiskStatus, InstanceId,
    InstanceStatus, PowerState, Presence, Result, Scope, ShutdownReport, VolumeProvider,
};

use super::proxy::Proxy;
use crate::call::{Call, Method, Summary};
use crate::fixture::{Exchange, Turn};
use crate::lock;

const OVERLAP: &str = "its changes overlap, so its requests have no fixed order";
const CLOCK: &str = "a call in it is cut short, so its requests depend on speed";

/// The calls of one case, on all its providers.
#[derive(Debug)]
pub(crate) struct Tape {
    pub(crate) proxy: Arc<Proxy>,
    /// Held for the length of a call, so that every exchange belongs to exactly one.
    floor: tokio::sync::Mutex<()>,
    pub(crate) state: Mutex<State>,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) turns: Vec<Turn>,
    /// What the rig has done since the last call.
    pub(crate) staged: Vec<String>,
    /// Each provider with its `max_attempts`, kept so that none logs out in another's turn.
    pub(crate) clients: Vec<(Arc<dyn VolumeProvider>, u32)>,
    has_shut_down: bool,
    has_timed_out: bool,
    unfit: Option<&'static str>,
    /// For each call that has begun and not returned, whether it is a change.
    open: Vec<bool>,
}

impl State {
    /// Why this run cannot be replayed, if it cannot. A time-out excuses only a case that passed:
    /// in any other it may be the very failure.
    pub(crate) fn unfit(&self, has_passed: bool) -> Option<&'static str> {
        let is_cut_short = !self.open.is_empty() || (self.has_timed_out && has_passed);
        self.unfit.or(is_cut_short.then_some(CLOCK))
    }
}

impl Tape {
    pub(crate) fn new(proxy: Arc<Proxy>) -> Self {
        Self { proxy, floor: tokio::sync::Mutex::default(), state: Mutex::default() }
    }

    pub(crate) fn wrap(self: &Arc<Self>, inner: Arc<dyn VolumeProvider>, attempts: u32) -> Taped {
        let clients = &mut lock(&self.state).clients;
        clients.push((inner.clone(), attempts));
        Taped { tape: self.clone(), client: clients.len() - 1, inner }
    }
}

#[derive(Debug)]
pub(crate) struct Taped {
    tape: Arc<Tape>,
    client: usize,
    inner: Arc<dyn VolumeProvider>,
}

impl Taped {
    async fn note<T: Summary>(&self, call: Call, work: impl Future<Output = T>) -> T {
        {
            let mut state = lock(&self.tape.state);
            state.open.push(call.is_change());
            if state.open.len() > 1 && state.open.contains(&true) {
                state.unfit.get_or_insert(OVERLAP);
            }
            if state.has_shut_down {
                state.unfit.get_or_insert("it goes on after a shutdown");
            }
        }
        let _floor = self.tape.floor.lock().await;
        let value = work.await;

        let result = value.summary().to_string();
        let exchanges = std::mem::take(&mut lock(&self.tape.proxy.heard).exchanges);
        let mut state = lock(&self.tape.state);
        state.has_timed_out |= result.contains(r#""error":"timeout""#);
        state.open.pop();
        let (after, exchanges) = (std::mem::take(&mut state.staged), without_repeats(exchanges));
        state.turns.push(Turn { after, client: self.client, call, exchanges, result });
        value
    }
}

/// Drops each read that got the same answer as last time, since a replay repeats that answer.
fn without_repeats(exchanges: Vec<Exchange>) -> Vec<Exchange> {
    let mut last_answers = BTreeMap::new();
    let is_news = |Exchange { request, response }: &Exchange| {
        if request.is_write() {
            last_answers.clear();
            return true;
        }
        let answer = (response.status, response.body.clone());
        last_answers.insert(request.clone(), answer.clone()) != Some(answer)
    };
    exchanges.into_iter().filter(is_news).collect()
}

#[async_trait]
impl VolumeProvider for Taped {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }

    async fn scope(&self) -> Result<Scope> {
        self.note(Call::new(Method::Scope, [], []), self.inner.scope()).await
    }

    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId> {
        let call = Call::new(Method::ResolveInstance, [instance], []);
        self.note(call, self.inner.resolve_instance(instance)).await
    }

    async fn resolve_disk(&self, disk: &DiskId, instance: Option<&InstanceId>) -> Result<DiskId> {
        let call = Call::new(Method::ResolveDisk, instance, [disk]);
        self.note(call, self.inner.resolve_disk(disk, instance)).await
    }

    async fn instance_exists(&self, instance: &InstanceId) -> Result<bool> {
        let call = Call::new(Method::InstanceExists, [instance], []);
        self.note(call, self.inner.instance_exists(instance)).await
    }

    async fn power_state(&self, instance: &InstanceId) -> Result<Presence<PowerState>> {
        let call = Call::new(Method::PowerState, [instance], []);
        self.note(call, self.inner.power_state(instance)).await
    }

    async fn disks_are_attached(
        &self,
        instance: &InstanceId,
        disks: &[DiskId],
    ) -> Result<BTreeMap<DiskId, bool>> {
        let call = Call::new(Method::DisksAreAttached, [instance], disks);
        self.note(call, self.inner.disks_are_attached(instance, disks)).await
    }

    async fn inspect_instances(
        &self,
        instances: &[InstanceId],
    ) -> BTreeMap<InstanceId, Result<Presence<InstanceStatus>>> {
        let call = Call::new(Method::InspectInstances, instances, []);
        self.note(call, self.inner.inspect_instances(instances)).await
    }

    async fn inspect_disks(
        &self,
        disks: &[DiskId],
    ) -> BTreeMap<DiskId, Result<Presence<DiskStatus>>> {
        self.note(Call::new(Method::InspectDisks, [], disks), self.inner.inspect_disks(disks)).await
    }

    async fn check_attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<()> {
        let call = Call::new(Method::CheckAttach, [instance], [disk]).attaching(options);
        self.note(call, self.inner.check_attach(instance, disk, options)).await
    }

    async fn attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<Attachment> {
        let call = Call::new(Method::Attach, [instance], [disk]).attaching(options);
        self.note(call, self.inner.attach(instance, disk, options)).await
    }

    async fn detach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &DetachOptions,
    ) -> Result<()> {
        let call = Call::new(Method::Detach, [instance], [disk]).detaching(options);
        self.note(call, self.inner.detach(instance, disk, options)).await
    }

    async fn shutdown(&self, timeout: Duration) -> ShutdownReport {
        lock(&self.tape.state).has_shut_down = true;
        self.inner.shutdown(timeout).await
    }
}
