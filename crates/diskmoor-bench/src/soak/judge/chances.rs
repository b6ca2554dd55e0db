//! Which calls could succeed. A call's own outcome has no part in that, and no fault excuses one.

use super::Judge;
use crate::soak::{
    call::{Ended, Operation},
    history::can_write,
};

impl Judge<'_> {
    /// Every call but those that were meant to be abandoned, and those that the contract lets the
    /// provider refuse at some instant during the call.
    pub(in crate::soak) fn could_succeed(&self, call: &Ended) -> bool {
        let (Ended { began, ended, .. }, operation) = (call, &call.call.operation);
        if call.call.abandon_after.is_some() {
            return false;
        }
        let Some(pair) = operation.pair() else { return true };
        let mut powers = self.history.powers(&pair.instance, *began, *ended).into_iter();
        let is_allowed = match operation {
            Operation::Detach { only_if_stopped, .. } => {
                !(*only_if_stopped && powers.any(can_write))
            }
            _ => {
                let others = self.history.pairs_of(&pair.disk).filter(|other| *other != pair);
                let mut elsewhere = others.flat_map(|it| self.history.phases(it, *began, *ended));
                powers.all(|power| power.is_some()) && elsewhere.all(|phase| phase.is_none())
            }
        };
        let cancels = |other: &Ended| {
            other.call.client == call.call.client
                && other.call.operation.is_attach() != operation.is_attach()
                && other.ended >= *began
        };
        is_allowed && !self.open_calls(pair, *began, *ended).any(cancels)
    }
}
