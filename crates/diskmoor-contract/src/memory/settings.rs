//! What kind of cloud to be.

use std::time::Duration;

/// The fixed traits of a [`MemoryCloud`](super::MemoryCloud). By default nothing takes any time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemorySettings {
    /// Decides the providers' jitter, and which reads are stale. The default is 0.
    pub seed: u64,
    /// How long an attach takes. Providers poll four times as fast, and at least twice a second.
    pub attach_time: Duration,
    /// How long a detach takes.
    pub detach_time: Duration,
    /// How long a request and its reply travel, half of it each way.
    pub round_trip: Duration,
    /// How far attachments lag in reads under [`Fault::StaleReads`](crate::Fault::StaleReads),
    /// which needs it to be above zero. Power is never stale.
    pub stale_window: Duration,
    /// How many disks an instance can hold. The default is 64.
    pub disks_per_instance: u32,
    /// How many writes a provider keeps under way on one instance. The default is 8.
    pub writes_per_instance: usize,
    /// Whether the cloud itself refuses a second holder of an exclusive disk, which is the
    /// default. Without that, only its clients' care keeps a disk from having two writers.
    pub refuses_second_holder: bool,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self {
            seed: 0,
            attach_time: Duration::ZERO,
            detach_time: Duration::ZERO,
            round_trip: Duration::ZERO,
            stale_window: Duration::ZERO,
            disks_per_instance: 64,
            writes_per_instance: 8,
            refuses_second_holder: true,
        }
    }
}

macro_rules! setters {
    ($($field:ident: $type:ty),+) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $field(mut self, $field: $type) -> Self {
            self.$field = $field;
            self
        }
    )+};
}

impl MemorySettings {
    setters!(
        seed: u64,
        attach_time: Duration,
        detach_time: Duration,
        round_trip: Duration,
        stale_window: Duration,
        disks_per_instance: u32,
        writes_per_instance: usize,
        refuses_second_holder: bool
    );

    /// The same, with no time so long that adding it to the clock could overflow.
    pub(super) fn bounded(mut self) -> Self {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        let Self { attach_time, detach_time, round_trip, stale_window, .. } = &mut self;
        for time in [attach_time, detach_time, round_trip, stale_window] {
            *time = YEAR.min(*time);
        }
        self.writes_per_instance = self.writes_per_instance.max(1);
        self
    }
}
