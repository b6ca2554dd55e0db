//! How fast vCenter is asked.

use diskmoor_engine::Quota;

/// vSphere publishes no quota. This one is generous, and exists so that a throttle slows us down.
pub(crate) static REQUESTS: Quota = Quota { name: "requests", burst: 1000.0, per_second: 500.0 };

/// The most reads under way on one vCenter, each of which takes a connection.
pub(crate) const OPEN_READS: usize = 32;
