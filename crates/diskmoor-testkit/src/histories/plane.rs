//! A small control plane around one reconciler.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use diskmoor_contract::{Rig, Step, fail};
use diskmoor_core::{AttachState, DiskId, InstanceId, Tuning, VolumeProvider};
use diskmoor_reconciler::{
    Event, EventKind, Handle, Node, Placement, Policy, Publication, Reconciler,
};
use futures::FutureExt;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

type Hook = Box<dyn FnMut(&Event) + Send>;

#[derive(Default)]
struct Journal {
    events: Vec<(Instant, Event)>,
    /// Called with each event, before the reconciler goes on.
    hook: Option<Hook>,
    most_holders: usize,
}

/// Three healthy nodes, and a disk that is attached to the first and in use there.
pub(super) struct Plane {
    pub(super) rig: Arc<dyn Rig>,
    pub(super) nodes: [InstanceId; 3],
    pub(super) disk: DiskId,
    pub(super) handle: Handle,
    provider: Arc<dyn VolumeProvider>,
    task: JoinHandle<()>,
    journal: Arc<Mutex<Journal>>,
}

fn lock(journal: &Mutex<Journal>) -> MutexGuard<'_, Journal> {
    journal.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Plane {
    pub(super) async fn start(rig: &Arc<dyn Rig>, policy: Policy) -> Step<Self> {
        let [a, b, c] = [(); 3].map(|()| rig.create_instance());
        let (nodes, disk) = ([a.await?, b.await?, c.await?], rig.create_disk().await?);
        rig.attach_directly(&nodes[0], &disk).await?;
        let plane = Self::launch(rig, policy, nodes, disk, 0).await?;
        plane.settles_on(0).await?;
        plane.report(0, true)?;
        Ok(plane)
    }

    async fn launch(
        rig: &Arc<dyn Rig>,
        policy: Policy,
        nodes: [InstanceId; 3],
        disk: DiskId,
        wanted_on: usize,
    ) -> Step<Self> {
        let provider = rig.provider(Tuning::default().max_attempts(2).pacing(false)).await?;
        let policy = policy.power_interval(Duration::from_millis(250));
        let (reconciler, handle) = Reconciler::new(Arc::clone(&provider), policy);
        nodes.iter().for_each(|node| handle.set_node(node, Node::healthy()));
        handle.want(&disk, Placement::on([nodes[wanted_on].clone()]));

        let journal = Arc::<Mutex<Journal>>::default();
        let (rig, shared, watched) = (Arc::clone(rig), Arc::clone(&journal), disk.clone());
        let cloud = Arc::clone(&rig);
        let task = tokio::spawn(reconciler.run(move |event| {
            let mut journal = lock(&shared);
            // The simulator answers at once.
            if let Some(Ok(holders)) = cloud.holders(&watched).now_or_never() {
                journal.most_holders = journal.most_holders.max(holders.len());
            }
            journal.hook.iter_mut().for_each(|hook| hook(&event));
            journal.events.push((Instant::now(), event));
        }));
        Ok(Self { rig, nodes, disk, handle, provider, task, journal })
    }

    /// Kills the reconciler and its provider, and starts new ones that know nothing.
    pub(super) async fn restart(self, wanted_on: usize) -> Step<Self> {
        self.task.abort();
        self.provider.shutdown(Duration::ZERO).await;
        let (nodes, disk) = (self.nodes.clone(), self.disk.clone());
        Self::launch(&self.rig, Policy::default(), nodes, disk, wanted_on).await
    }

    pub(super) fn on_event(&self, hook: impl FnMut(&Event) + Send + 'static) {
        lock(&self.journal).hook = Some(Box::new(hook));
    }

    pub(super) fn want_on(&self, nodes: &[usize]) {
        self.handle.want(&self.disk, Placement::on(nodes.iter().map(|n| self.nodes[*n].clone())));
    }

    fn publication(&self, node: usize) -> Option<Publication> {
        lock(&self.journal).events.iter().rev().find_map(|(_, event)| match &event.kind {
            EventKind::Published(list) if self.is_about(event, node) => Some(list.clone()),
            _ => None,
        })
    }

    fn is_about(&self, event: &Event, node: usize) -> bool {
        event.node.as_ref() == Some(&self.nodes[node])
    }

    pub(super) fn is_listed(&self, node: usize) -> bool {
        self.publication(node).is_some_and(|list| list.disks.contains_key(&self.disk))
    }

    /// The node answers its latest publication.
    pub(super) fn report(&self, node: usize, in_use: bool) -> Step {
        let Some(list) = self.publication(node) else { return fail("nothing was published") };
        self.handle.report(&self.nodes[node], list.revision, in_use.then(|| self.disk.clone()));
        Ok(())
    }

    /// When each event of this kind came, about this node or about any.
    pub(super) fn times(&self, node: Option<usize>, is: fn(&EventKind) -> bool) -> Vec<Instant> {
        let journal = lock(&self.journal);
        let about = |event: &Event| node.is_none_or(|node| self.is_about(event, node));
        let matching = journal.events.iter().filter(|(_, event)| about(event) && is(&event.kind));
        matching.map(|(at, _)| *at).collect()
    }

    /// Waits for an event about `node`, and says when it came.
    pub(super) async fn event(&self, node: usize, is: fn(&EventKind) -> bool) -> Step<Instant> {
        self.until("an event", async || Ok(self.times(Some(node), is).first().copied())).await
    }

    /// Waits until the cloud and the publications agree that this node alone has the disk.
    pub(super) async fn settles_on(&self, node: usize) -> Step {
        let settled = async || {
            let holders = self.rig.holders(&self.disk).await?;
            let alone = holders.into_iter().eq([(self.nodes[node].clone(), AttachState::Attached)]);
            Ok((alone && (0..3).all(|n| self.is_listed(n) == (n == node))).then_some(()))
        };
        self.until("the disk to settle", settled).await?;
        let most = lock(&self.journal).most_holders;
        self.ensure(most == 1, "the disk had two holders")
    }

    pub(super) async fn is_only_on(&self, node: usize) -> Step<bool> {
        Ok(self.rig.holders(&self.disk).await?.into_keys().eq([self.nodes[node].clone()]))
    }

    pub(super) async fn writes(&self) -> Step<u64> {
        Ok(self.rig.traffic().await?.writes)
    }

    /// Waits until `count` more requests have reached the cloud, which shows the loop at work.
    pub(super) async fn more_requests(&self, count: u64) -> Step {
        let target = self.rig.traffic().await?.requests + count;
        let reached = async || Ok((self.rig.traffic().await?.requests >= target).then_some(()));
        self.until("more requests", reached).await
    }

    pub(super) async fn until<T>(
        &self,
        what: &str,
        mut probe: impl AsyncFnMut() -> Step<Option<T>>,
    ) -> Step<T> {
        let deadline = Instant::now() + Duration::from_secs(120);
        while Instant::now() < deadline {
            if let Some(found) = probe().await? {
                return Ok(found);
            }
            sleep(Duration::from_millis(20)).await;
        }
        self.failure(&format!("waited in vain for {what}"))
    }

    pub(super) fn ensure(&self, holds: bool, otherwise: &str) -> Step {
        if holds { Ok(()) } else { self.failure(otherwise) }
    }

    fn failure<T>(&self, why: &str) -> Step<T> {
        let events: Vec<_> =
            lock(&self.journal).events.iter().map(|(_, e)| e.to_string()).collect();
        fail(format_args!("{why}, after:\n{}", events.join("\n")))
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        self.task.abort();
    }
}
