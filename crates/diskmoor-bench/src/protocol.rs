//! What the benchmark and its workers say to each other, one JSON line at a time.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::soak::call::Call;

/// An instance and a disk.
pub(crate) type Pair = (String, String);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Builds the provider, from the environment and these.
    Connect {
        cloud: String,
        endpoint: String,
        token_file: Option<String>,
        pacing: bool,
        request_timeout: Option<Duration>,
    },
    /// Logs in and looks each instance up.
    Meet(Vec<String>),
    /// All at once.
    Attach(Vec<Pair>),
    Detach(Vec<Pair>),
    /// Fails unless each instance runs and has at least this many disks.
    Inspect {
        instances: Vec<String>,
        disks_each: usize,
    },
    /// Fails unless the lists have at least this many.
    List {
        instances: usize,
        disks: usize,
    },
    /// Attaches and detaches each pair in turn, abandoning a tenth of the calls.
    Churn {
        pairs: Vec<Pair>,
        operations: usize,
    },
    /// Times the reconciler from the word that `from`, which is stopped, is unhealthy.
    FailOver {
        disk: String,
        from: String,
        to: String,
    },
    /// Only makes the fleet that `Reconcile` runs over, to show what the cloud itself takes.
    MakeFleet {
        nodes: usize,
        disks_each: usize,
    },
    /// Runs the reconciler over an in-memory fleet. `seconds` is the mean time to decide a change.
    Reconcile {
        nodes: usize,
        disks_each: usize,
        changes: usize,
    },
    /// Starts the CSI service over an in-memory cloud, and leaves it running.
    ServeCsi {
        endpoint: String,
        disks: usize,
        round_trip: Duration,
    },
    /// One call of the soak. Its answer is an `Ended`, and further orders need not wait for it.
    Begin(Call),
    /// Waits this long for the changes that were sent.
    ShutDown(Duration),
    /// Only answers.
    Report,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Done {
    pub(crate) seconds: f64,
    pub(crate) cpu_seconds: f64,
    /// Since the process began, so work between orders is in it.
    pub(crate) cpu_seconds_so_far: f64,
    /// The most that the process has ever held.
    pub(crate) peak_megabytes: f64,
    /// What it holds afterwards.
    pub(crate) megabytes: f64,
    pub(crate) tasks: usize,
    pub(crate) errors: Vec<String>,
}
