//! The writes of fencing. The intent goes on the Node first, and then the call goes to the cloud.

use std::time::Duration;

use diskmoor_core::{
    Error, ErrorKind, PowerOffOptions, PowerOnOptions, PowerState, Presence, Result,
};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::{
    Notice,
    marks::{Phase, RECORD, RESTART, Record, Restart},
    rules::Action,
};
use crate::{
    failover::{controller::Controller, decide::LeaseState, events, view::NodeView},
    lookup::Answer,
    wire::{self, Lease, Node},
};

/// How often the grounds for a power-off are checked while no Lease is renewed.
const TICK: Duration = Duration::from_millis(100);
const LEASE_MOVED: &str = "its Lease has moved";

/// The Node that a step is taken on.
pub(super) struct Fence<'a> {
    pub(super) controller: &'a Controller,
    pub(super) name: &'a str,
    pub(super) node: &'a Node,
    pub(super) view: &'a NodeView,
    pub(super) is_repeat: bool,
    /// What the Lease and the cloud showed, as a sentence.
    pub(super) evidence: &'a str,
}

impl Fence<'_> {
    /// Takes the step. If the cloud's part of it fails, it gives the Event that says so.
    pub(super) async fn act(&self, action: Action, on: Option<&Answer>) -> Result<Option<Notice>> {
        match (action, on, self.view.fence.record.get()) {
            (Action::PowerOff, Some(answer), record) => self.power_off(answer, record).await,
            (Action::PowerOn, Some(answer), Some(record)) => self.power_on(answer, record).await,
            (Action::Release, ..) => {
                self.write_if_unchanged(json!({ RECORD: null })).await?;
                self.tell(Notice::Did(action));
                Ok(None)
            }
            _ => Err(Error::new(ErrorKind::Other, "the step lacks the cloud's answer")),
        }
    }

    async fn power_off(&self, answer: &Answer, earlier: Option<&Record>) -> Result<Option<Notice>> {
        let Self { controller, name, view, .. } = *self;
        let (instance, renewed) = (answer.instance.as_str(), controller.cache().last_renewal(name));
        let is_first =
            earlier.is_none_or(|it| it.phase != Phase::PowerOff || it.instance != instance);
        if is_first {
            let owner = controller.election.lease();
            let mut record = Record::new(owner, instance, &view.volume_handles, self.evidence);
            record.was_running = matches!(
                answer.power,
                Presence::Present(PowerState::Running | PowerState::Unknown)
            );
            self.write_if_unchanged(json!({ RECORD: json!(record).to_string() })).await?;
        }
        // A watch can lag without breaking, so the Lease is read directly.
        let lease = controller.cluster.get::<Lease>(wire::NODE_LEASES, name).await?;
        let has_moved = lease.is_some_and(|lease| !controller.cache().agrees_with(&lease));
        if let Some(why) = has_moved.then_some(LEASE_MOVED).or_else(|| self.objection(renewed)) {
            self.tell(Notice::Cancelled { why, maybe_sent: !is_first });
            return self.drop_record_if(is_first).await.map(|()| None);
        }

        if !self.is_repeat {
            self.tell(Notice::Requested);
        }
        let discard = controller.options.fence_discard_local_data;
        let options = PowerOffOptions::default().discard_local_data(discard);
        // The provider sends nothing for a call that has been dropped.
        let result = tokio::select! {
            biased;
            why = self.next_objection(renewed) => {
                self.tell(Notice::Cancelled { why, maybe_sent: true });
                return Ok(None);
            }
            result = controller.provider.power_off(&answer.instance, &options) => result,
        };
        let Err(error) = result else {
            self.tell(Notice::Did(Action::PowerOff));
            return Ok(None);
        };
        // If no power-off can have taken effect, remove the record, so that another Node can have
        // this one's place. An earlier attempt had no effect if the machine is still running.
        let is_untouched = is_first || answer.power == Presence::Present(PowerState::Running);
        if let Err(error) = self.drop_record_if(is_untouched && !error.may_have_happened()).await {
            tracing::warn!(node = name, %error, "cannot remove the annotation {RECORD}");
        }
        Ok(Some(Notice::failed(Action::PowerOff, &error)))
    }

    /// What has changed since the decision, if that forbids the power-off.
    fn objection(&self, renewed: Option<Instant>) -> Option<&'static str> {
        let leads = self.controller.election.leads();
        let (cache, now) = (self.controller.cache(), Instant::now());
        let latest = cache.nodes.get(self.name).filter(|entry| !entry.deleted).map(|it| &it.view);
        let is_same = |it: &NodeView| it.uid == self.view.uid && it.ids == self.view.ids;
        if cache.last_renewal(self.name) != renewed {
            Some(LEASE_MOVED)
        } else if !leads {
            Some("this replica no longer leads")
        } else if cache.lease_state(self.name, now) != LeaseState::Stalled {
            Some("its Lease is no longer known to stand still")
        } else if cache.majority_for(now).is_none() {
            Some("too few other Nodes' Leases are moving")
        } else if cache.shares_instance(self.name) {
            Some("another Node names the same instance")
        } else if !latest.is_some_and(|it| is_same(it) && it.is_managed() && !it.fence.opted_out) {
            Some("the Node has changed or opted out")
        } else {
            None
        }
    }

    async fn next_objection(&self, renewed: Option<Instant>) -> &'static str {
        loop {
            let renewal = self.controller.renewal.notified();
            if let Some(why) = self.objection(renewed) {
                return why;
            }
            // A renewal and a tick both call for another look.
            let _ = timeout(TICK, renewal).await;
        }
    }

    async fn power_on(&self, answer: &Answer, record: &Record) -> Result<Option<Notice>> {
        let in_phase = |phase| {
            let mut record = record.clone();
            record.phase = phase;
            json!(record).to_string()
        };
        if record.phase != Phase::PowerOn {
            let restart = Restart::now(&record.volumes);
            let text = json!(restart).to_string();
            self.write_if_unchanged(json!({ RECORD: in_phase(Phase::PowerOn), RESTART: text }))
                .await?;
            self.controller.cache().saw_restart(self.name, &restart, Instant::now());
        }
        let options = PowerOnOptions::default();
        if let Err(error) = self.controller.provider.power_on(&answer.instance, &options).await {
            return Ok(Some(Notice::failed(Action::PowerOn, &error)));
        }
        // A start can be tried for long, and the hour runs from the one that worked.
        let restart = json!(Restart::now(&record.volumes)).to_string();
        self.controller
            .cluster
            .annotate(self.name, &self.view.uid, RESTART, Some(&restart))
            .await?;
        self.write_record(Some(&in_phase(Phase::Restarted))).await?;
        self.tell(Notice::Did(Action::PowerOn));
        Ok(None)
    }

    /// The API server refuses this if the Node is no longer the one that the step was decided on.
    async fn write_if_unchanged(&self, annotations: Value) -> Result<()> {
        if !self.controller.election.leads() {
            return Err(Error::new(ErrorKind::Conflict, "this replica no longer leads"));
        }
        let change = json!({ "metadata": { "annotations": annotations } });
        self.controller.cluster.patch(wire::NODES, &self.node.metadata, change).await
    }

    /// A replica that has lost the lead leaves the record, since the new leader may rely on it.
    async fn drop_record_if(&self, nothing_was_sent: bool) -> Result<()> {
        if nothing_was_sent && self.controller.election.leads() {
            self.write_record(None).await?;
        }
        Ok(())
    }

    async fn write_record(&self, text: Option<&str>) -> Result<()> {
        self.controller.cluster.annotate(self.name, &self.view.uid, RECORD, text).await
    }

    fn tell(&self, notice: Notice) {
        let notice = events::Notice::Fence(notice);
        self.controller.tell(self.name, Some(&self.view.uid), &notice, self.evidence);
    }
}
