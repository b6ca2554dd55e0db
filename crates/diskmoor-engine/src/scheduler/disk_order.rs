//! The order of the changes to one disk: which must wait for which, and which may overtake.
//!
//! | The change | Waits for, on its own instance | Waits for, on other instances |
//! |---|---|---|
//! | Attach | Every earlier change | Every active change, and every earlier one but an attach that only waits |
//! | Detach | Every earlier change, and any forced detach | Every active change, until that is slow |
//! | Forced detach | Every earlier change that it cannot [`overtake`](overtakes) | As for a detach |
//!
//! A change is *active* while it is in a batch or its outcome is unknown.

use tokio::time::Instant;

use super::{
    change::{Change, Phase},
    rules::SLOW,
};

/// How long a queued change must wait for the other changes to its disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    No,
    Until(Instant),
    /// Until one of them moves to another phase, or ends.
    ForProgress,
}

/// How long `change` must wait for `other`, another change to the same disk.
pub(super) fn wait_for(change: &Change, other: &Change, now: Instant) -> Wait {
    let is_behind = other.id < change.id;
    let must_wait = if other.instance == change.instance {
        if is_behind { !overtakes(change, other) } else { overtakes(other, change) }
    } else if change.outcome_unknown() {
        // It has had its turn already, and only has to learn what came of that.
        false
    } else if change.goal.is_attach() {
        // An attach needs the result of an earlier detach, which may free the disk for it.
        is_active(other) || (is_behind && !is_waiting_attach(other))
    } else if is_active(other) {
        // Some clouds take one change to a disk at a time. But a detach cannot give the disk a
        // second holder, so it need not wait for an instance that hangs.
        let slow_at = other.tries.began.unwrap_or(now) + SLOW;
        return if slow_at <= now { Wait::No } else { Wait::Until(slow_at) };
    } else {
        false
    };
    if must_wait { Wait::ForProgress } else { Wait::No }
}

/// Whether `later` goes before `earlier`, a change to the same disk on the same instance. The
/// earlier one stays queued, with its outcome unknown if it was sent, until the later one ends.
pub(super) fn overtakes(later: &Change, earlier: &Change) -> bool {
    // A request that is still on its way could reach the cloud after the forced detach.
    if !later.goal.is_forced() || matches!(earlier.phase, Phase::Sending(_)) {
        return false;
    }
    if earlier.goal.is_attach() {
        // An attach whose reply was lost may be queued unseen, where no detach can abort it.
        let is_accepted = matches!(earlier.phase, Phase::Following(_));
        is_accepted || earlier.tries.shown_under_way
    } else {
        !earlier.goal.is_forced()
    }
}

fn is_active(change: &Change) -> bool {
    change.phase.batch().is_some() || change.outcome_unknown()
}

/// Whether `change` is an attach that has had a read, has done nothing, and cannot go on yet.
fn is_waiting_attach(change: &Change) -> bool {
    change.goal.is_attach()
        && !change.may_have_happened()
        && matches!(change.phase, Phase::BackingOff(_) | Phase::Queued { checked: Some(_), .. })
}
