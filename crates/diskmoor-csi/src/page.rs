//! A page of `ListVolumes`, and the volumes that are kept for the next page.

use std::sync::Mutex;

use tokio::time::Instant;

/// The answer of `ListVolumes`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VolumePage {
    /// The volumes, in the order of their IDs.
    pub entries: Vec<ListedVolume>,
    /// The next page's `starting_token`, or empty after the last.
    pub next_token: String,
}

/// One volume in a [`VolumePage`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedVolume {
    /// Its ID.
    pub volume_id: String,
    /// Its size, or 0 if that is not known.
    pub capacity_bytes: u64,
    /// The nodes that it is usable on.
    pub published_node_ids: Vec<String>,
}

/// What the last page left over, with its token and the time of the read. Without it each page
/// would list the whole cloud again.
#[derive(Debug, Default)]
pub(crate) struct Remainder(pub(crate) Mutex<Option<(String, Instant, Vec<ListedVolume>)>>);
