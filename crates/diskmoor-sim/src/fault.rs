//! The faults that a user can ask for: in Rust, in a scenario, or through a control route.

use std::time::Duration;

use serde::Deserialize;

use crate::front::Class;
use crate::host::fault::{Effect, Rule};
use crate::model::{Failure, Fate, Staleness};
use crate::scenario::value::{Probability, Scalar, Time};
use crate::stage::Stage;

const USUAL_LAG: Duration = Duration::from_secs(1);

/// What goes wrong. The cloud does not act on a request that meets a fault, unless that is stated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FaultKind {
    /// The cloud's throttling answer.
    Throttle,
    /// The cloud's answer to a missing permission.
    Deny,
    /// The cloud's answer to wrong credentials or a bad token.
    BadLogin,
    /// The cloud's own 5xx.
    ServerError,
    /// A proxy's 404 page.
    ProxyNotFound,
    /// Status 200 with a body that is neither JSON nor XML.
    Garbage,
    /// No answer.
    Stall,
    /// The connection closes.
    Disconnect,
    /// The cloud acts, and the connection closes with no answer.
    LoseReply,
    /// Reads show an earlier state, on a cloud whose reads can lag.
    StaleReads,
    /// An attach, detach, stop or start is accepted, and then rolls back.
    FailOperation,
    /// An attach, detach, stop or start is accepted, and never finishes.
    HangOperation,
    /// Once, when injected: every token and session issued so far ends.
    ExpireTokens,
}

/// A fault, and what it falls on: every request or operation, until narrowed.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Fault {
    kind: FaultKind,
    on: Vec<Class>,
    times: u64,
    probability: f64,
    retry_after: Option<Duration>,
    lag: Duration,
}

impl Fault {
    /// A fault that lasts until it is cleared.
    pub fn new(kind: FaultKind) -> Self {
        let (times, probability) = (u64::MAX, 1.0);
        Self { kind, on: Vec::new(), times, probability, retry_after: None, lag: USUAL_LAG }
    }

    /// Only for this class of request, and any others named in the same way.
    pub fn on(mut self, class: Class) -> Self {
        self.on.push(class);
        self
    }

    /// Ends after falling this many times.
    pub fn times(self, times: u64) -> Self {
        Self { times, ..self }
    }

    /// Falls each time by this chance, from 0 to 1, drawn from the scenario's seed.
    pub fn probability(self, probability: f64) -> Self {
        Self { probability, ..self }
    }

    /// For [`FaultKind::Throttle`]: sends `Retry-After`.
    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// For [`FaultKind::StaleReads`]: how far reads lag. The default is a second.
    pub fn lag(self, lag: Duration) -> Self {
        Self { lag, ..self }
    }

    pub(crate) fn apply(&self, stage: &mut Stage) {
        let mut plan = |fate| stage.world.plan_fates(fate, self.times, self.probability);
        let mut classes = self.on.as_slice();
        let effect = match self.kind {
            FaultKind::FailOperation => return plan(Fate::Fail(Failure::Injected)),
            FaultKind::HangOperation => return plan(Fate::Hang),
            FaultKind::ExpireTokens => return stage.world.auth.expire_tokens(),
            FaultKind::Throttle => Effect::Throttle(self.retry_after),
            FaultKind::Deny => Effect::Deny,
            FaultKind::BadLogin => Effect::BadLogin,
            FaultKind::ServerError => Effect::ServerError,
            FaultKind::ProxyNotFound => Effect::ProxyNotFound,
            FaultKind::Garbage => Effect::Garbage,
            FaultKind::Stall => Effect::Stall,
            FaultKind::Disconnect => Effect::Disconnect,
            FaultKind::LoseReply => Effect::LoseReply,
            FaultKind::StaleReads => {
                classes = &[Class::Read];
                Effect::Stale(Staleness::Lag(self.lag))
            }
        };
        let rule = Rule::new(effect).times(self.times).probability(self.probability);
        stage.faults.inject(classes.iter().copied().fold(rule, Rule::on));
    }
}

/// A fault as it is written, checked for keys that do not suit its kind.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Keys")]
pub(crate) struct WrittenFault(pub(crate) Fault);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    kind: FaultKind,
    on: Option<Vec<Class>>,
    times: Option<Scalar<u64>>,
    probability: Option<Probability>,
    retry_after: Option<Time>,
    lag: Option<Time>,
}

impl TryFrom<Keys> for WrittenFault {
    type Error = &'static str;

    fn try_from(keys: Keys) -> Result<Self, Self::Error> {
        use FaultKind::{ExpireTokens, FailOperation, HangOperation, StaleReads, Throttle};
        let Keys { kind, on, times, probability, retry_after, lag } = keys;
        if retry_after.is_some() && kind != Throttle {
            return Err("`retry_after` is only for the kind throttle");
        }
        if lag.is_some() && kind != StaleReads {
            return Err("`lag` is only for the kind stale_reads");
        }
        if on.is_some() && matches!(kind, ExpireTokens | FailOperation | HangOperation | StaleReads)
        {
            return Err("this kind of fault takes no `on`");
        }
        if on.as_ref().is_some_and(Vec::is_empty) {
            return Err("`on` is empty: leave it out to mean every request");
        }
        if kind == ExpireTokens && (times.is_some() || probability.is_some()) {
            return Err("expire_tokens happens once, and takes no `times` or `probability`");
        }
        let usual = Fault::new(kind);
        Ok(Self(Fault {
            kind,
            on: on.unwrap_or_default(),
            times: times.map_or(usual.times, |times| times.0),
            probability: probability.map_or(usual.probability, |chance| chance.0),
            retry_after: retry_after.map(|time| time.0),
            lag: lag.map_or(usual.lag, |time| time.0),
        }))
    }
}
