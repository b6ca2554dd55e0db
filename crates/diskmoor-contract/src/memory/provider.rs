//! The provider, and the methods with which a cloud makes one.

use diskmoor_core::{Result, Tuning};
use diskmoor_engine::{Calls, Engine};

use super::{
    MemoryCloud,
    driver::{Login, MemoryDriver},
};

/// A provider for a [`MemoryCloud`], which makes them. Clones share their state.
///
/// Its name is `memory`. It has read-only attachments, shared disks, a forced detach and power
/// control.
#[derive(Clone, Debug)]
pub struct MemoryProvider(Engine<MemoryDriver>);

diskmoor_engine::impl_provider!(MemoryProvider);

impl MemoryProvider {
    pub(super) fn new(cloud: MemoryCloud, tuning: Tuning, login: Login) -> Result<Self> {
        let (seed, round_trip) = {
            let mut world = cloud.world();
            (world.chance.u64(..), world.settings.round_trip)
        };
        let calls = Calls::seeded("memory", tuning, seed)?;
        Ok(Self(Engine::new(MemoryDriver { cloud, calls, login, one_way: round_trip / 2 })))
    }
}

impl MemoryCloud {
    /// A new provider with the default tuning. It shares only the cloud with other providers.
    pub fn provider(&self) -> MemoryProvider {
        self.tuned_provider(Tuning::default()).expect("the default tuning is valid")
    }

    /// A new provider, or an error if `tuning` is not valid.
    pub fn tuned_provider(&self, tuning: Tuning) -> Result<MemoryProvider> {
        MemoryProvider::new(self.clone(), tuning, Login::Valid)
    }
}
