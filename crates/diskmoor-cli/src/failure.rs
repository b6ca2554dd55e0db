//! How a failure is told, to people and in JSON.

use std::{io, process::ExitCode};

use diskmoor::{Error, ErrorKind, ShutdownReport, Unsettled, UnsettledPower, plain_line};
use serde_json::{Value, json};

use crate::plain_text;

/// Why a command did not answer.
#[derive(Debug)]
pub(crate) struct Failure {
    error: Error,
    pub(crate) status: u8,
    /// The part of the answer that is known, as a JSON object.
    partial: Value,
    unsettled: Box<ShutdownReport>,
    advice: Option<&'static str>,
}

impl Failure {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Error::new(kind, message).into()
    }

    /// Wrong usage that the argument parser cannot see.
    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message).with_status(2)
    }

    pub(crate) fn is_usage(&self) -> bool {
        self.status == 2
    }

    pub(crate) fn message(&self) -> &str {
        self.error.message()
    }

    pub(crate) fn with_status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    /// Puts the fields of `partial` beside `error` in the JSON.
    pub(crate) fn with_partial_answer(self, partial: Value) -> Self {
        Self { partial, ..self }
    }

    pub(crate) fn with_unsettled(self, report: ShutdownReport) -> Self {
        Self { unsettled: Box::new(report), ..self }
    }

    /// Adds a sentence that names the flag which can help, if one can.
    pub(crate) fn with_advice(self, advice: Option<&'static str>) -> Self {
        Self { advice, ..self }
    }

    /// Makes it a log entry, and gives the exit status.
    pub(crate) fn log(self) -> ExitCode {
        tracing::error!(kind = self.error.kind().as_str(), "{}", plain_line(self.to_text()));
        ExitCode::from(self.status)
    }

    pub(crate) fn to_json(&self) -> Value {
        let mut error = error_json(&self.error);
        if let Some(advice) = self.advice {
            error["message"] = format!("{}. {advice}", self.error).into();
        }
        let ShutdownReport { unsettled, unsettled_power, .. } = &*self.unsettled;
        if !unsettled_power.is_empty() {
            let changes = unsettled_power.iter().map(|change| {
                json!({ "instance": change.instance.as_str(), "state": change.state.as_str() })
            });
            error["unsettled_power"] = changes.collect();
        }
        if !unsettled.is_empty() {
            let changes = unsettled.iter().map(|change| {
                json!({
                    "instance": change.instance.as_str(),
                    "disk": change.disk.as_str(),
                    "state": change.state.as_str(),
                })
            });
            error["unsettled"] = changes.collect();
        }
        let mut fields = self.partial.as_object().cloned().unwrap_or_default();
        fields.insert("error".to_owned(), error);
        fields.into()
    }

    pub(crate) fn to_text(&self) -> String {
        let error = &self.error;
        let mut lines = vec![match error.kind() {
            ErrorKind::Other | ErrorKind::InvalidInput => format!("error: {error}"),
            kind => format!("error ({kind}): {error}"),
        }];
        let unnamed = error.holders().iter().filter(|id| !error.message().contains(id.as_str()));
        lines.extend(unnamed.map(|holder| format!("It is held by {holder}.")));
        lines.extend(describe_unsettled(&self.unsettled));
        if error.may_have_happened() {
            lines.push("The change may have happened. Repeating the command is safe.".to_owned());
        }
        lines.extend(self.advice.map(str::to_owned));
        plain_text::lines(lines)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, status: 1, partial: Value::Null, unsettled: Box::default(), advice: None }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(ErrorKind::Other, error.to_string())
    }
}

/// The `error` object.
pub(crate) fn error_json(error: &Error) -> Value {
    json!({
        "kind": error.kind().as_str(),
        "message": error.to_string(),
        "retryable": error.is_retryable(),
        "may_have_happened": error.may_have_happened(),
        "retry_after_seconds": error.retry_after().map(|delay| delay.as_secs_f64()),
        "cloud_code": error.cloud_code(),
        "cloud_message": error.cloud_message(),
        "request_id": error.request_id(),
        "holders": error.holders().iter().map(|holder| holder.as_str()).collect::<Value>(),
    })
}

/// One line for each change whose outcome is unknown.
pub(crate) fn describe_unsettled(report: &ShutdownReport) -> impl Iterator<Item = String> {
    let disks = (report.unsettled.iter()).map(|Unsettled { instance, disk, state, .. }| {
        format!("{disk} was still {state} on {instance}")
    });
    let power = (report.unsettled_power.iter())
        .map(|UnsettledPower { instance, state, .. }| format!("{instance} was still {state}"));
    let line = |what| plain_line(format!("Unsettled: {what}, and the cloud carries on with that."));
    disks.chain(power).map(line)
}
