//! The checks that the SDK's XML reader leaves out.
//!
//! It takes a cut or garbled document for a complete one that ends there, so half an answer would
//! read as an instance without volumes, or as no instance at all.

mod scan;

use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        interceptors::{Intercept, context::AfterDeserializationInterceptorContextRef},
        runtime_components::RuntimeComponents,
    },
};
use aws_smithy_types::config_bag::ConfigBag;
use diskmoor_core::{Error, ErrorKind};

pub(crate) use scan::{is_whole, request_id};

/// Fails a successful answer that is not one whole document.
#[derive(Debug)]
pub(crate) struct RequireWholeAnswer;

impl Intercept for RequireWholeAnswer {
    fn name(&self) -> &'static str {
        "RequireWholeAnswer"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response();
        if !response.status().is_success() || response.body().bytes().is_some_and(is_whole) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Other, "the answer is not whole XML")
            .with_retryable(true)
            .with_may_have_happened(true)
            .into())
    }
}
