//! The damage that turns an answer into another that the real cloud could give.

use diskmoor_sim::Cloud;

use super::scene::Lie;
use crate::damage::{Damage, How};

/// Whether the damaged answer is just how the cloud would say what the provider concluded.
pub(super) fn says_so(cloud: Cloud, lie: Lie, damage: &Damage) -> bool {
    // Compute leaves out a list that is empty.
    (cloud, lie, damage.how) == (Cloud::Gce, "detached", How::Dropped)
        && damage.place.ends_with("/users")
}
