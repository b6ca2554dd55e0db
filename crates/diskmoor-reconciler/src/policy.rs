//! The reconciler's few choices.

use std::time::Duration;

/// How patient a reconciler is. The default never takes a disk from an instance that runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// Detach from an unhealthy node whatever its report and its power, once the disk has been
    /// unwanted there and the node unhealthy for this long. That can corrupt a mounted file system,
    /// so the default is never.
    pub override_after: Option<Duration>,
    /// How often to look for changes made behind our back. The default is every 60 seconds.
    pub check_every: Option<Duration>,
    /// The longest pause between reads of the power of a node that a detach waits for. The default
    /// is 5 seconds, which is what Azure sustains for one VM.
    pub power_interval: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            override_after: None,
            check_every: Some(Duration::from_secs(60)),
            power_interval: Duration::from_secs(5),
        }
    }
}

impl Policy {
    /// As Kubernetes does it: an unhealthy node's report is overridden after six minutes.
    pub fn kubernetes() -> Self {
        Self::default().override_after(Some(Duration::from_secs(360)))
    }

    /// Sets [`override_after`](field@Self::override_after).
    #[must_use]
    pub fn override_after(mut self, wait: Option<Duration>) -> Self {
        self.override_after = wait;
        self
    }

    /// Sets [`check_every`](field@Self::check_every).
    #[must_use]
    pub fn check_every(mut self, period: Option<Duration>) -> Self {
        self.check_every = period;
        self
    }

    /// Sets [`power_interval`](field@Self::power_interval).
    #[must_use]
    pub fn power_interval(mut self, interval: Duration) -> Self {
        self.power_interval = interval;
        self
    }

    /// With no period so short that it spins, and none so long that adding it overflows.
    pub(crate) fn bounded(mut self) -> Self {
        let (shortest, longest) = (Duration::from_millis(100), Duration::from_secs(1 << 30));
        self.override_after = self.override_after.map(|wait| wait.min(longest));
        self.check_every = self.check_every.map(|period| period.clamp(shortest, longest));
        self.power_interval = self.power_interval.clamp(shortest, longest);
        self
    }
}
