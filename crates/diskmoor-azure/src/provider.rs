//! The provider itself.

use diskmoor_engine::Engine;

use crate::{AzureBuilder, driver::AzureDriver, id::looks_like_azure};

/// Azure managed disks. Clones share their connections, their quota and their changes under way.
#[derive(Clone, Debug)]
pub struct Azure(pub(crate) Engine<AzureDriver>);

diskmoor_engine::impl_provider!(Azure);

impl Azure {
    /// Settings for the public cloud that take nothing from the environment.
    pub fn builder() -> AzureBuilder {
        AzureBuilder::default()
    }

    /// Whether `id`, of an instance or a disk, can only be Azure's. A bare node name cannot tell.
    pub fn recognizes(id: &str) -> bool {
        looks_like_azure(id)
    }
}
