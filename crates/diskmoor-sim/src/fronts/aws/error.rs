//! EC2's refusals, in its own words.

use super::render::{reply, request_id};
use crate::host::message::{Request, Response, escape_xml};

#[derive(Debug)]
pub(super) struct ApiError {
    status: u16,
    code: &'static str,
    message: String,
}

impl ApiError {
    pub(super) fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
    }

    pub(super) fn client(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(400, code, message)
    }

    pub(super) fn throttled() -> Self {
        Self::new(503, "RequestLimitExceeded", "Request limit exceeded.")
    }

    pub(super) fn denied() -> Self {
        Self::new(403, "UnauthorizedOperation", "You are not authorized to perform this operation.")
    }

    pub(super) fn auth_failure() -> Self {
        Self::new(
            401,
            "AuthFailure",
            "AWS was not able to validate the provided access credentials",
        )
    }

    pub(super) fn expired() -> Self {
        Self::client("RequestExpired", "Request has expired.")
    }

    pub(super) fn internal() -> Self {
        Self::new(500, "InternalError", "An internal error has occurred")
    }

    pub(super) fn no_instances(ids: &[&str]) -> Self {
        let message = match ids {
            [id] => format!("The instance ID '{id}' does not exist"),
            _ => format!("The instance IDs '{}' do not exist", ids.join(", ")),
        };
        Self::client("InvalidInstanceID.NotFound", message)
    }

    pub(super) fn no_volumes(ids: &[&str]) -> Self {
        let message = format!("The volume '{}' does not exist.", ids.join(","));
        Self::client("InvalidVolume.NotFound", message)
    }

    pub(super) fn bad_value(name: &str, value: &str, why: &str) -> Self {
        let message = format!("Value ({value}) for parameter {name} is invalid. {why}");
        Self::client("InvalidParameterValue", message)
    }

    pub(super) fn response(&self, request: &Request, from_sts: bool) -> Response {
        let (id, message) = (request_id(request), escape_xml(&self.message));
        let response = if from_sts {
            let (status, code) = self.in_sts_words();
            let side = if status >= 500 { "Receiver" } else { "Sender" };
            let body = format!(
                "<ErrorResponse xmlns=\"https://sts.amazonaws.com/doc/2011-06-15/\"><Error>\
                 <Type>{side}</Type><Code>{code}</Code><Message>{message}</Message></Error>\
                 <RequestId>{id}</RequestId></ErrorResponse>"
            );
            reply(request, status, &body)
        } else {
            let body = format!(
                "<Response><Errors><Error><Code>{}</Code><Message>{message}</Message></Error>\
                 </Errors><RequestID>{id}</RequestID></Response>",
                self.code
            );
            reply(request, self.status, &body)
        };
        if self.code == "RequestLimitExceeded" { response.throttled() } else { response }
    }

    fn in_sts_words(&self) -> (u16, &'static str) {
        match self.code {
            "RequestLimitExceeded" => (400, "Throttling"),
            "UnauthorizedOperation" => (403, "AccessDenied"),
            "AuthFailure" => (403, "InvalidClientTokenId"),
            "RequestExpired" => (403, "ExpiredToken"),
            "InternalError" => (500, "InternalFailure"),
            code => (self.status, code),
        }
    }
}
