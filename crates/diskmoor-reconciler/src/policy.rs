//! The reconciler's few choices.

use std::time::Duration;

use diskmoor_core::PowerOffOptions;

/// How patient a reconciler is. The default never takes a disk from an instance that runs, and
/// powers nothing off.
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
    /// Power off an unhealthy node's instance once a disk has waited this long to leave it, while
    /// most other nodes were healthy. A removed node is never powered off. The default is never.
    pub fence_after: Option<Duration>,
    /// How many nodes may be fenced at once. Each holds its place until it is healthy again or
    /// removed. The default is one.
    pub max_fenced: usize,
    /// How to power them off.
    pub power_off: PowerOffOptions,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            override_after: None,
            check_every: Some(Duration::from_secs(60)),
            power_interval: Duration::from_secs(5),
            fence_after: None,
            max_fenced: 1,
            power_off: PowerOffOptions::default(),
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

    /// Sets [`fence_after`](field@Self::fence_after).
    #[must_use]
    pub fn fence_after(mut self, wait: Option<Duration>) -> Self {
        self.fence_after = wait;
        self
    }

    /// Sets [`max_fenced`](field@Self::max_fenced).
    #[must_use]
    pub fn max_fenced(mut self, nodes: usize) -> Self {
        self.max_fenced = nodes;
        self
    }

    /// Sets [`power_off`](field@Self::power_off).
    #[must_use]
    pub fn power_off(mut self, options: PowerOffOptions) -> Self {
        self.power_off = options;
        self
    }

    /// With no period so short that it spins, and none so long that adding it overflows.
    pub(crate) fn bounded(mut self) -> Self {
        let (shortest, longest) = (Duration::from_millis(100), Duration::from_secs(1 << 30));
        self.override_after = self.override_after.map(|wait| wait.min(longest));
        self.fence_after = self.fence_after.map(|wait| wait.min(longest));
        self.check_every = self.check_every.map(|period| period.clamp(shortest, longest));
        self.power_interval = self.power_interval.clamp(shortest, longest);
        self
    }
}
