//! [`Error`] as data. Its `source` is left out.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, ErrorKind, InstanceId};

#[derive(Serialize, Deserialize)]
struct Fields {
    kind: ErrorKind,
    message: String,
    retryable: bool,
    may_have_happened: bool,
    #[serde(default)]
    setup_fault: bool,
    #[serde(default)]
    outside_scope: bool,
    retry_after: Option<Duration>,
    cloud_code: Option<String>,
    cloud_message: Option<String>,
    request_id: Option<String>,
    #[serde(default)]
    holders: Vec<InstanceId>,
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = Fields {
            kind: self.kind(),
            message: self.message().to_owned(),
            retryable: self.is_retryable(),
            may_have_happened: self.may_have_happened(),
            setup_fault: self.is_setup_fault(),
            outside_scope: self.is_outside_scope(),
            retry_after: self.retry_after(),
            cloud_code: self.cloud_code().map(str::to_owned),
            cloud_message: self.cloud_message().map(str::to_owned),
            request_id: self.request_id().map(str::to_owned),
            holders: self.holders().to_vec(),
        };
        fields.serialize(serializer)
    }
}

/// The error is built by its own methods, which make each text safe to print.
impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Fields::deserialize(deserializer)?;
        let error = Self::new(fields.kind, fields.message);
        let error = if fields.outside_scope { error.outside_scope() } else { error };
        let error = fields.retry_after.into_iter().fold(error, Self::with_retry_after);
        let error = fields.cloud_code.into_iter().fold(error, Self::with_cloud_code);
        let error = fields.cloud_message.into_iter().fold(error, Self::with_cloud_message);
        let error = fields.request_id.into_iter().fold(error, Self::with_request_id);
        Ok(error
            .with_retryable(fields.retryable)
            .with_may_have_happened(fields.may_have_happened)
            .with_setup_fault(fields.setup_fault)
            .with_holders(fields.holders))
    }
}
