//! The provider.

use diskmoor_engine::Engine;

use crate::{OpenStackBuilder, driver::OpenStackDriver, id};

/// One project in one region of an OpenStack cloud. Clones share their login and their queues.
#[derive(Clone, Debug)]
pub struct OpenStack(pub(crate) Engine<OpenStackDriver>);

impl OpenStack {
    /// A builder that reads nothing from the environment.
    pub fn builder() -> OpenStackBuilder {
        OpenStackBuilder::default()
    }

    /// Whether `id` can only be OpenStack's. A bare UUID could be another cloud's.
    pub fn recognizes(id: &str) -> bool {
        id::is_provider_id(id)
    }
}

diskmoor_engine::impl_provider!(OpenStack);
