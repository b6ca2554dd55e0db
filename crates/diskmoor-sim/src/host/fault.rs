//! Faults that any cloud can be given.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::message::Response;
use super::stall::Stalled;
use crate::front::{Call, Class};
use crate::model::Staleness;

/// What goes wrong with a request. The cloud does not act on it, unless that is stated.
#[derive(Clone, Debug)]
pub enum Effect {
    /// The cloud's throttling answer, with or without `Retry-After`.
    Throttle(Option<Duration>),
    /// The cloud's answer to a missing permission.
    Deny,
    /// The cloud's answer to wrong credentials or a bad token.
    BadLogin,
    /// The cloud's 5xx.
    ServerError,
    /// A proxy's 404, in HTML.
    ProxyNotFound,
    /// A 200 whose body is neither JSON nor XML.
    Garbage,
    /// No answer until the faults are cleared, and then a closed connection.
    Stall,
    /// A closed connection.
    Disconnect,
    /// The request waits until the faults are cleared, and is then served as usual.
    Pause,
    /// The cloud acts, and the connection closes with no answer.
    LoseReply,
    /// The cloud acts, and its answer waits until the faults are cleared.
    PauseReply,
    /// The cloud acts, and answers with its 5xx.
    ServerErrorAfterActing,
    /// A 307 to the same path on the other origin.
    Redirect,
    /// The cloud acts, and its next-page and poll links lead to the other origin.
    ForeignLinks,
    /// The cloud answers from an earlier state, if its reads can lag.
    Stale(Staleness),
    /// Exactly this answer.
    Answer(Response),
    /// The cloud acts, and its answer is changed on the way.
    Rewrite(Rewrite),
}

/// A change to an answer.
#[derive(Clone)]
pub struct Rewrite(pub Arc<dyn Fn(Response) -> Response + Send + Sync>);

impl fmt::Debug for Rewrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rewrite(..)")
    }
}

/// An effect, and the requests that it falls on: all of them, until narrowed.
#[derive(Clone, Debug)]
pub struct Rule {
    effect: Effect,
    classes: Vec<Class>,
    name: Option<String>,
    later_pages_only: bool,
    skip: u64,
    times: Option<u64>,
    probability: f64,
}

impl Rule {
    /// A rule for every request, for ever.
    pub fn new(effect: Effect) -> Self {
        Self {
            effect,
            classes: Vec::new(),
            name: None,
            later_pages_only: false,
            skip: 0,
            times: None,
            probability: 1.0,
        }
    }

    /// Only for this class, and any others named in the same way.
    #[must_use]
    pub fn on(mut self, class: Class) -> Self {
        self.classes.push(class);
        self
    }

    /// Only for the call that the front names so.
    #[must_use]
    pub fn on_call(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Only for pages after the first.
    #[must_use]
    pub fn on_later_pages(self) -> Self {
        Self { later_pages_only: true, ..self }
    }

    /// Spares the first `skip` requests that match.
    #[must_use]
    pub fn after(self, skip: u64) -> Self {
        Self { skip, ..self }
    }

    /// Ends after falling on this many requests.
    #[must_use]
    pub fn times(self, times: u64) -> Self {
        Self { times: Some(times), ..self }
    }

    /// Falls on each request by this chance, drawn from the simulator's seed.
    #[must_use]
    pub fn probability(self, probability: f64) -> Self {
        Self { probability, ..self }
    }

    fn falls_on(&mut self, call: Call, rng: &mut fastrand::Rng) -> bool {
        let matches = (self.classes.is_empty() || self.classes.contains(&call.class))
            && self.name.as_ref().is_none_or(|name| name == call.name)
            && (call.later_page || !self.later_pages_only);
        if !matches || self.times == Some(0) {
            return false;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        let falls = rng.f64() < self.probability;
        self.times = self.times.map(|times| times - u64::from(falls));
        falls
    }
}

/// The faults in force. The oldest rule that falls on a request decides.
#[derive(Debug)]
pub struct Faults {
    rules: Vec<Rule>,
    pub(crate) stalled: Stalled,
    fired: u64,
    cleared: watch::Sender<()>,
    pub(crate) rng: fastrand::Rng,
}

impl Default for Faults {
    fn default() -> Self {
        let rng = fastrand::Rng::with_seed(0);
        let (rules, stalled) = Default::default();
        Self { rules, stalled, fired: 0, cleared: watch::Sender::new(()), rng }
    }
}

impl Faults {
    /// Adds a rule.
    pub fn inject(&mut self, rule: Rule) {
        self.rules.retain(|rule| rule.times != Some(0));
        self.rules.push(rule);
    }

    /// Removes every rule, and lets go of stalled and paused requests.
    pub fn clear(&mut self) {
        self.rules.clear();
        self.stalled = Stalled::default();
        self.cleared.send_replace(());
    }

    /// How many requests have met a fault.
    pub fn fired(&self) -> u64 {
        self.fired
    }

    pub(super) fn effect_on(&mut self, call: Call) -> Option<Effect> {
        let index = self.rules.iter_mut().position(|rule| rule.falls_on(call, &mut self.rng))?;
        self.fired += 1;
        Some(self.rules[index].effect.clone())
    }

    pub(super) fn watch_clearing(&self) -> watch::Receiver<()> {
        self.cleared.subscribe()
    }
}
