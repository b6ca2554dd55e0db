//! This process's CPU time and memory.

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};

pub(crate) fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// `VmRSS` is what is resident now, and `VmHWM` the most that ever was.
pub(crate) fn megabytes(field: &str) -> Result<f64> {
    let status =
        std::fs::read_to_string("/proc/self/status").context("the benchmark needs Linux")?;
    let line = status.lines().find(|line| line.starts_with(field));
    let kibibytes = line.and_then(|line| line.split_whitespace().nth(1)?.parse::<f64>().ok());
    Ok(kibibytes.with_context(|| format!("no {field} in /proc/self/status"))? * 1024.0 / 1e6)
}
