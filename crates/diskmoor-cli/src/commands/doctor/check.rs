//! One line of the doctor's report.

use diskmoor::{Error, ErrorKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Passed,
    /// It works today, and is one mistake away from not working.
    Warning,
    Failed,
    NotChecked,
}

impl Outcome {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Warning => "warning",
            Self::Failed => "failed",
            Self::NotChecked => "not_checked",
        }
    }
}

pub(super) struct Check {
    pub(super) name: String,
    /// The scope of `--scopes` that it is about.
    pub(super) scope: Option<String>,
    pub(super) outcome: Outcome,
    pub(super) detail: String,
    pub(super) advice: Option<String>,
}

impl Check {
    pub(super) fn new(name: &str, outcome: Outcome, detail: impl Into<String>) -> Self {
        Self { name: name.to_owned(), scope: None, outcome, detail: detail.into(), advice: None }
    }

    pub(super) fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    /// A failure, with the cure for its kind. `if_denied` is that for a missing permission.
    pub(super) fn failed(name: &str, error: &Error, if_denied: &str) -> Self {
        let cure = match error.kind() {
            ErrorKind::Denied => if_denied,
            ErrorKind::Unauthenticated => "Give credentials that are accepted, or log in again",
            ErrorKind::InvalidInput => "Correct the setting that this names",
            ErrorKind::Throttled => "Find what else uses up the API's quota, and run this again",
            _ => "Check the endpoint, the proxy and the service's health, and run this again",
        };
        Self::new(name, Outcome::Failed, error.to_string()).advise(cure)
    }
}
