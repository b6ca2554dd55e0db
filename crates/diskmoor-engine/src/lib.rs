//! Ordering, waiting, retry and pacing shared by the diskmoor providers (internal).
