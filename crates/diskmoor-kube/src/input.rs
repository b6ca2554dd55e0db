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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_change_a_url() {
        check_name("ip-10-0-0-1.ec2.internal").unwrap();
        for name in ["", "..", "a/b", "a?watch=1", "a b", "a%2f"] {
            assert_eq!(check_name(name).unwrap_err().kind(), ErrorKind::InvalidInput, "{name}");
        }
    }
}
