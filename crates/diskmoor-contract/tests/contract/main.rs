//! The suite on the in-memory provider.

use std::{process::ExitCode, time::Duration};

use diskmoor_contract::{
    Step, Suite,
    memory::{MemoryCloud, MemoryRig, MemorySettings},
};

fn main() -> ExitCode {
    Suite::new("memory", "memory", || on_paused_clock(MemorySettings::default()))
        .variant("slow", || on_paused_clock(slow()))
        .variant("serial", || on_paused_clock(slow().writes_per_instance(1)))
        .run()
}

/// Times like a real cloud's.
fn slow() -> MemorySettings {
    MemorySettings::default()
        .attach_time(Duration::from_secs(2))
        .detach_time(Duration::from_secs(3))
        .round_trip(Duration::from_millis(80))
        .stale_window(Duration::from_secs(5))
}

async fn on_paused_clock(settings: MemorySettings) -> Step<MemoryRig> {
    tokio::time::pause();
    Ok(MemoryRig::new(MemoryCloud::new(settings)))
}
