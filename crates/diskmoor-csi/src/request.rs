//! What a publish asks for.

use std::collections::BTreeMap;

use diskmoor_core::{AttachOptions, Capabilities};

use crate::{Code, Status, VolumeCapability, status::Result};

/// A volume must outlive its node. Where a provider has this setting, that is not so without it.
const KEEP: &str = "keepAfterDeleteVm";

/// What the cloud's upstream node plugin reads to find the device.
pub type PublishContext = BTreeMap<String, String>;

/// A `ControllerPublishVolumeRequest`. It has no place for secrets: the provider has its own
/// credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PublishRequest {
    /// The volume handle, or any other ID of the disk.
    pub volume_id: String,
    /// The node ID, or any other ID of the instance.
    pub node_id: String,
    /// How the volume is to be used.
    pub capability: VolumeCapability,
    /// Whether the cloud must refuse writes, whatever the access mode.
    pub read_only: bool,
    /// Entries that name one of the provider's [settings](Capabilities::settings), in any letter
    /// case, are passed to it. The others are ignored.
    pub volume_context: BTreeMap<String, String>,
}

impl PublishRequest {
    /// A request with no read-only flag and no volume context.
    pub fn new(
        volume_id: impl Into<String>,
        node_id: impl Into<String>,
        capability: VolumeCapability,
    ) -> Self {
        let (volume_id, node_id) = (volume_id.into(), node_id.into());
        Self { volume_id, node_id, capability, read_only: false, volume_context: BTreeMap::new() }
    }

    /// Sets [`read_only`](field@Self::read_only).
    #[must_use]
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Sets [`volume_context`](field@Self::volume_context).
    #[must_use]
    pub fn volume_context(self, entries: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { volume_context: entries.into_iter().collect(), ..self }
    }

    /// Checks the request, and gives the options that it calls for on a cloud that `can`.
    pub(crate) fn options(&self, can: &Capabilities) -> Result<AttachOptions> {
        require("volume_id", &self.volume_id)?;
        require("node_id", &self.node_id)?;
        let options = self.capability.options(self.read_only, can);
        let mut options = options.map_err(|why| Status::new(Code::InvalidArgument, why))?;
        let is_setting = |name: &str| can.settings.iter().any(|it| it.eq_ignore_ascii_case(name));
        let settings = self.volume_context.iter().filter(|(name, _)| is_setting(name));
        options.settings = settings.map(|(name, value)| (name.clone(), value.clone())).collect();
        if is_setting(KEEP) && !options.settings.keys().any(|name| name.eq_ignore_ascii_case(KEEP))
        {
            options = options.setting(KEEP, "true");
        }
        Ok(options)
    }
}

pub(crate) fn require(field: &str, value: &str) -> Result<()> {
    if value.is_empty() { Err(Status::missing(field)) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AccessMode, AccessType};

    fn request(mode: AccessMode) -> PublishRequest {
        PublishRequest::new("data", "node", VolumeCapability::new(AccessType::Block, mode))
    }

    #[test]
    fn only_the_providers_settings_are_taken_from_the_volume_context() {
        let mut can = Capabilities::default();
        can.settings = vec!["cachingMode".to_owned()];
        let context = [("cachingmode", "None"), ("skuName", "Premium_LRS")];
        let request = request(AccessMode::SingleNodeWriter)
            .volume_context(context.map(|(name, value)| (name.into(), value.into())));
        assert_eq!(
            request.options(&can),
            Ok(AttachOptions::default().setting("cachingmode", "None"))
        );
    }

    #[test]
    fn a_volume_is_made_to_outlive_its_node_unless_it_says_otherwise() {
        let mut can = Capabilities::default();
        can.settings = vec![KEEP.to_owned()];
        let request = request(AccessMode::SingleNodeWriter);
        assert_eq!(request.options(&can), Ok(AttachOptions::default().setting(KEEP, "true")));
        let request = request.volume_context([(KEEP.to_lowercase(), "false".to_owned())]);
        let own = AttachOptions::default().setting(KEEP.to_lowercase(), "false");
        assert_eq!(request.options(&can), Ok(own));
    }

    #[test]
    fn what_the_cloud_cannot_enforce_is_refused() {
        for request in [
            request(AccessMode::SingleNodeWriter).read_only(true),
            request(AccessMode::SingleNodeReaderOnly),
            request(AccessMode::MultiNodeMultiWriter),
        ] {
            let refused = request.options(&Capabilities::default()).unwrap_err();
            assert_eq!(refused.code(), Code::InvalidArgument, "{request:?}");
        }
    }
}
