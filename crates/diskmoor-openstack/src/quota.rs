//! Request budgets.
//!
//! OpenStack publishes no quota. These lie above what most deployments can serve, and exist so
//! that a throttle from an operator's rate limiter has a bucket to slow down.

use diskmoor_engine::Quota;

pub(crate) static NOVA: Quota = Quota { name: "nova", burst: 1000.0, per_second: 500.0 };
pub(crate) static CINDER: Quota = Quota { name: "cinder", burst: 1000.0, per_second: 500.0 };
