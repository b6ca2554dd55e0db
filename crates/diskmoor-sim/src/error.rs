//! The simulator's one error.

use std::fmt;

/// Why the simulator could not start, read a scenario or make a change. The text names the cause.
#[derive(Clone, Debug)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    pub(crate) fn no_such(what: &str, id: &str) -> Self {
        Self(format!("there is no {what} {id:?} in this simulator"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
