//! Holds the calls against the simulator's record. It takes nothing on a provider's word.

mod answers;
mod chances;
mod changes;
mod holders;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::{
    call::{Ended, Outcome, Pair, Time},
    history::History,
};

/// What the judge can find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    TwoRunningHolders,
    /// At most one of them runs, and no race on vSphere explains it.
    TwoHolders,
    UntrueChange,
    UntrueAnswer,
    BystanderDetached,
    UnaskedChange,
    Endangered,
    /// vSphere locks a disk only for a running VM, so two clients can race for a stopped one.
    RaceForStoppedVm,
    /// GCE and vSphere do not show another client's attach until it ends.
    UnseenAttach,
    /// "Attached" covers a change that the provider has sent and not yet seen the end of.
    OwnChangeInDoubt,
    /// The same, long after its call ended. The contract allows it, and a healthy run has none.
    LastingDoubt,
}

impl Kind {
    /// The others are what the contract, or a corner on the cloud's page, allows.
    pub(super) fn is_violation(self) -> bool {
        !matches!(
            self,
            Self::RaceForStoppedVm
                | Self::UnseenAttach
                | Self::OwnChangeInDoubt
                | Self::LastingDoubt
        )
    }
}

#[derive(Debug)]
pub(super) struct Finding {
    pub(super) kind: Kind,
    pub(super) at: Time,
    pub(super) disk: Option<String>,
    pub(super) text: String,
}

/// An attach or detach call, and until when it may still have changed the cloud.
struct Request<'a> {
    call: &'a Ended,
    open_until: Time,
}

pub(super) struct Judge<'a> {
    history: &'a History,
    calls: &'a [Ended],
    requests: BTreeMap<&'a Pair, Vec<Request<'a>>>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(history: &'a History, calls: &'a [Ended]) -> Self {
        let mut by_pair = BTreeMap::<_, Vec<_>>::new();
        for call in calls {
            if let Some(pair) = call.call.operation.pair() {
                by_pair.entry(pair).or_default().push(call);
            }
        }
        let requests = by_pair.into_iter().map(|(pair, calls)| {
            let request = |call: &&'a Ended| Request { call, open_until: open_until(call, &calls) };
            (pair, calls.iter().map(request).collect())
        });
        Self { history, calls, requests: requests.collect() }
    }

    pub(super) fn findings(&self) -> Vec<Finding> {
        let mut findings = self.double_holders();
        findings.extend(self.untrue_claims());
        findings.extend(self.unwanted_changes());
        findings
    }

    /// The calls that may have been changing `pair` at some instant from `from` to `to`.
    fn open_calls(&self, pair: &Pair, from: Time, to: Time) -> impl Iterator<Item = &'a Ended> {
        let requests = self.requests.get(pair).into_iter().flatten();
        requests.filter(move |it| it.call.began <= to && from <= it.open_until).map(|it| it.call)
    }
}

/// A call that is abandoned, or fails with "may have happened", stays open until the same client
/// has made a later change to the pair: that one must first learn how it ended.
fn open_until(call: &Ended, on_same_pair: &[&Ended]) -> Time {
    if !matches!(call.outcome, Outcome::Abandoned | Outcome::Failed { may_have_happened: true, .. })
    {
        return call.ended;
    }
    let settles = |later: &&&Ended| {
        later.call.client == call.call.client && later.began > call.began && later.succeeded()
    };
    let settled = on_same_pair.iter().filter(settles).map(|later| later.ended).min();
    settled.unwrap_or(Time::MAX).max(call.ended)
}
