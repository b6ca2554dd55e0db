//! What calls cost, in time, requests and the program's own resources.

/// What one call, or one burst of calls, cost.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    /// For a lone call, less the cloud's own time.
    pub(super) seconds: f64,
    pub(super) requests: f64,
    pub(super) writes: f64,
    pub(super) throttled: f64,
    /// How often a call failed and was made again.
    pub(super) repeats: f64,
}

impl Cost {
    pub(super) fn mean(costs: impl IntoIterator<Item = Self>) -> Self {
        let costs: Vec<_> = costs.into_iter().collect();
        Self {
            seconds: mean(&costs, |it| it.seconds),
            requests: mean(&costs, |it| it.requests),
            writes: mean(&costs, |it| it.writes),
            throttled: mean(&costs, |it| it.throttled),
            repeats: mean(&costs, |it| it.repeats),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BurstCost {
    pub(super) publish: Cost,
    pub(super) unpublish: Cost,
    /// From the program's start.
    pub(super) cpu_seconds: f64,
    pub(super) peak_megabytes: f64,
}

impl BurstCost {
    pub(super) fn mean(costs: &[Self]) -> Self {
        Self {
            publish: Cost::mean(costs.iter().map(|it| it.publish)),
            unpublish: Cost::mean(costs.iter().map(|it| it.unpublish)),
            cpu_seconds: mean(costs, |it| it.cpu_seconds),
            peak_megabytes: mean(costs, |it| it.peak_megabytes),
        }
    }
}

fn mean<T>(items: &[T], figure: impl Fn(&T) -> f64) -> f64 {
    items.iter().map(figure).sum::<f64>() / items.len() as f64
}
