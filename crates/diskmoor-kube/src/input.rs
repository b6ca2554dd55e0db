//! Refuses bad input from the caller.

use diskmoor_core::{Error, ErrorKind, Result};

/// Refuses what cannot be an object's name, so that a name stays data in a URL.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    if name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= 253
        && name.chars().all(allowed)
    {
        return Ok(());
    }
    Err(invalid(format!("{name:?} is not a Kubernetes name")))
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
