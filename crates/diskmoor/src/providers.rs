//! The one place that names each provider crate.

use std::sync::Arc;

use diskmoor_core::{Error, ErrorKind, Result, VolumeProvider};

use crate::{Cloud, ProviderBuilder};

pub(crate) fn recognizes(_cloud: Cloud, _id: &str) -> bool {
    false
}

pub(crate) async fn build(
    cloud: Cloud,
    _wanted: ProviderBuilder,
) -> Result<Arc<dyn VolumeProvider>> {
    let message = format!("this program was built without diskmoor's `{cloud}` feature");
    Err(Error::new(ErrorKind::Unsupported, message))
}
