//! The `User-Agent` of every request.

/// What we call ourselves.
pub const USER_AGENT: &str = concat!("diskmoor/", env!("CARGO_PKG_VERSION"));
