//! Each claim must have been true at some instant during its call.

use diskmoor_sim::{Cloud, Power, unstable::Phase};

use super::{Finding, Judge, Kind};
use crate::soak::call::{Claim, Ended, Pair, Time};

/// Time enough to read the outcome of a change, through several failed requests.
const LONGEST_DOUBT: Time = Time::from_secs(60);

impl Judge<'_> {
    pub(super) fn untrue_claims(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for call in self.calls {
            for claim in call.claims.iter().flat_map(|claim| self.pair_by_pair(claim)) {
                let Some(kind) = self.fault_in(&claim, call) else { continue };
                let disk = match &claim {
                    Claim::Usable(pair) | Claim::Released(pair) | Claim::Holds(pair, _) => {
                        Some(pair.disk.clone())
                    }
                    _ => None,
                };
                let (client, began) = (call.call.client, call.began);
                let text = format!("client {client}, asked at {began:.3?}, said {claim:?}");
                findings.push(Finding { kind, at: call.ended, disk, text });
            }
        }
        findings
    }

    /// A list also claims that what it leaves out is not held.
    fn pair_by_pair(&self, claim: &Claim) -> Vec<Claim> {
        let (listed, known): (Vec<_>, Vec<_>) = match claim {
            Claim::Disks(instance, disks) => (
                disks.iter().map(|disk| Pair::new(instance, disk)).collect(),
                self.history.links.keys().filter(|pair| pair.instance == *instance).collect(),
            ),
            Claim::Holders(disk, holders) => (
                holders.iter().map(|instance| Pair::new(instance, disk)).collect(),
                self.history.pairs_of(disk).collect(),
            ),
            _ => return vec![claim.clone()],
        };
        let left_out = known.into_iter().filter(|pair| !listed.contains(pair));
        let left_out = left_out.map(|pair| Claim::Holds(pair.clone(), false));
        left_out.chain(listed.iter().map(|pair| Claim::Holds(pair.clone(), true))).collect()
    }

    fn fault_in(&self, claim: &Claim, call: &Ended) -> Option<Kind> {
        let Ended { began, ended, .. } = *call;
        let phases = |pair| self.history.phases(pair, began, ended);
        let powers = |instance| self.history.powers(instance, began, ended).into_iter();
        let is_own = |other: &Ended| other.call.client == call.call.client;
        let (is_true, otherwise) = match claim {
            Claim::Usable(pair) => {
                (phases(pair).contains(&Some(Phase::Attached)), Kind::UntrueChange)
            }
            Claim::Released(pair) => (phases(pair).contains(&None), Kind::UntrueChange),
            Claim::Holds(pair, true) => {
                let own = self.open_calls(pair, began, ended).filter(|other| is_own(other));
                let otherwise = match own.map(|other| other.ended).max() {
                    Some(last) if began <= last + LONGEST_DOUBT => Kind::OwnChangeInDoubt,
                    Some(_) => Kind::LastingDoubt,
                    None => Kind::UntrueAnswer,
                };
                (phases(pair).iter().any(Option::is_some), otherwise)
            }
            Claim::Holds(pair, false) => {
                let mut open = self.open_calls(pair, began, ended);
                let unseen = matches!(self.history.cloud, Cloud::Gce | Cloud::Vsphere)
                    && phases(pair).contains(&Some(Phase::Attaching))
                    && open.any(|other| other.call.operation.is_attach() && !is_own(other));
                let otherwise = if unseen { Kind::UnseenAttach } else { Kind::UntrueAnswer };
                (phases(pair).contains(&None), otherwise)
            }
            Claim::Exists(instance, exists) => {
                (powers(instance).any(|power| power.is_some() == *exists), Kind::UntrueAnswer)
            }
            Claim::Power(instance, said) => {
                (powers(instance).flatten().any(|power| name(power) == said), Kind::UntrueAnswer)
            }
            // No disk that a call names is ever deleted.
            Claim::DiskGone(_) => (false, Kind::UntrueAnswer),
            Claim::Disks(..) | Claim::Holders(..) => return None,
        };
        (!is_true).then_some(otherwise)
    }
}

fn name(power: Power) -> &'static str {
    match power {
        Power::Running => "running",
        Power::Starting => "starting",
        Power::Stopping => "stopping",
        Power::Stopped => "stopped",
        Power::Suspended => "suspended",
        _ => "unknown",
    }
}
