//! How a step and a case end.

use std::fmt;

/// The result of one step of a case. `?` turns any error into a failure.
pub type Step<T = ()> = Result<T, Stop>;

/// Why a case ends early. Make one with [`skip`], [`fail`] or `?`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The back end cannot stage the case, for this reason.
    Skip(String),
    /// The provider or the rig went wrong, in this way.
    Fail(String),
}

/// Skips the case. `reason` says what the cloud or the back end lacks, and is shown to readers.
pub fn skip<T>(reason: impl fmt::Display) -> Step<T> {
    Err(Stop::Skip(reason.to_string()))
}

/// Fails the case.
pub fn fail<T>(reason: impl fmt::Display) -> Step<T> {
    Err(Stop::Fail(reason.to_string()))
}

impl<E: std::error::Error> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Fail(with_causes(&error))
    }
}

/// The text of `error` and of everything that caused it.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// How a case ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It ran, and the provider kept the clause.
    Passed,
    /// It went wrong, in this way.
    Failed(String),
    /// It could not run, for this reason.
    Skipped(String),
}

impl Outcome {
    /// `passed`, `failed` or `skipped`.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed(_) => "failed",
            Self::Skipped(_) => "skipped",
        }
    }

    /// Why it did not pass.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Passed => None,
            Self::Failed(reason) | Self::Skipped(reason) => Some(reason),
        }
    }
}

impl From<Step> for Outcome {
    fn from(step: Step) -> Self {
        match step {
            Ok(()) => Self::Passed,
            Err(Stop::Fail(reason)) => Self::Failed(reason),
            Err(Stop::Skip(reason)) => Self::Skipped(reason),
        }
    }
}
