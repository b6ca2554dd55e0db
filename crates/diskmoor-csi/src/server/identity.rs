//! The Identity service.

use std::{collections::BTreeMap, fmt, str::FromStr};

use diskmoor_core::{Error, ErrorKind};
use tonic::Request;

use super::{
    call::{Answer, answer},
    wire::{self, identity_server::Identity, plugin_capability},
};

const LONGEST_NAME: usize = 63;

/// The name that a driver goes by, such as `disks.example.com`. Make one with `parse`.
///
/// Two attachers under one name would fight over its volumes, so there is no default.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DriverName(String);

impl FromStr for DriverName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let is_end = |c: char| c.is_ascii_alphanumeric();
        let has_ends = name.starts_with(is_end) && name.ends_with(is_end);
        let is_plain = name.chars().all(|c| is_end(c) || matches!(c, '-' | '.'));
        if has_ends && is_plain && name.len() <= LONGEST_NAME {
            return Ok(Self(name.to_owned()));
        }
        let message = format!(
            "{name:?} is no CSI driver name: expected up to {LONGEST_NAME} letters, digits, dots \
             and dashes, with a letter or digit at each end"
        );
        Err(Error::new(ErrorKind::InvalidInput, message))
    }
}

impl fmt::Display for DriverName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Debug)]
pub(super) struct IdentityService {
    pub(super) name: DriverName,
    pub(super) version: String,
}

#[tonic::async_trait]
impl Identity for IdentityService {
    async fn get_plugin_info(
        &self,
        request: Request<wire::GetPluginInfoRequest>,
    ) -> Answer<wire::GetPluginInfoResponse> {
        let (name, vendor_version) = (self.name.to_string(), self.version.clone());
        let info = wire::GetPluginInfoResponse { name, vendor_version, manifest: BTreeMap::new() };
        answer("GetPluginInfo", request, |_| async { Ok(info) }).await
    }

    async fn get_plugin_capabilities(
        &self,
        request: Request<wire::GetPluginCapabilitiesRequest>,
    ) -> Answer<wire::GetPluginCapabilitiesResponse> {
        let r#type = plugin_capability::service::Type::ControllerService.into();
        let service = plugin_capability::Type::Service(plugin_capability::Service { r#type });
        let capabilities = vec![wire::PluginCapability { r#type: Some(service) }];
        let listed = wire::GetPluginCapabilitiesResponse { capabilities };
        answer("GetPluginCapabilities", request, |_| async { Ok(listed) }).await
    }

    /// Asks the cloud nothing: a failed probe restarts the process, which cures no outage.
    async fn probe(&self, request: Request<wire::ProbeRequest>) -> Answer<wire::ProbeResponse> {
        let ready = Some(wire::BoolValue { value: true });
        answer("Probe", request, |_| async { Ok(wire::ProbeResponse { ready }) }).await
    }
}
