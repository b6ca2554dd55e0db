//! The cases, one file to a clause.
//!
//! A case believes the rig and not the provider, and never depends on speed: it waits for
//! conditions, and a pause only gives a wrong provider the time to show itself.

use crate::Case;

/// Fails the case with a formatted reason unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($reason:tt)+) => {
        if !$condition {
            return Err(crate::Stop::Fail(format!($($reason)+)));
        }
    };
}

/// Lists a clause's cases. One that is left out is dead code, which the compiler reports.
macro_rules! clause {
    ($number:literal, $prefix:literal, [$($case:ident),+ $(,)?]) => {
        pub(super) const CASES: &[crate::Case] = &[$(crate::Case {
            name: concat!($prefix, "_", stringify!($case)),
            clause: $number,
            body: |rig| Box::pin($case(rig)),
        }),+];
    };
}

mod c01_gone;
mod c02_stopped;
mod c03_power;
mod c04_questions;
mod c05_attached;
mod c06_attach;
mod c07_holders;
mod c08_detach;
mod c09_data;
mod c10_overlap;
mod c11_abandoned;
mod c12_errors;
mod c13_ids;
mod c14_secrets;
mod c15_power_off;
mod c16_lists;
mod c17_local;
mod scene;
mod waiting;

/// Every case, in the order of the clauses.
pub fn cases() -> Vec<Case> {
    [
        c01_gone::CASES,
        c02_stopped::CASES,
        c03_power::CASES,
        c04_questions::CASES,
        c05_attached::CASES,
        c06_attach::CASES,
        c07_holders::CASES,
        c08_detach::CASES,
        c09_data::CASES,
        c10_overlap::CASES,
        c11_abandoned::CASES,
        c12_errors::CASES,
        c13_ids::CASES,
        c14_secrets::CASES,
        c15_power_off::CASES,
        c16_lists::CASES,
        c17_local::CASES,
    ]
    .concat()
}
