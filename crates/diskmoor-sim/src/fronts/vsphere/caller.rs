//! Who sends a SOAP request, and in which version of the API.

use super::attr;
use super::fault::Fault;
use crate::host::message::Request;
use crate::model::World;

/// Newest first, in which order they also sort.
const VERSIONS: [&str; 7] = ["8.0.2.0", "7.0.3.0", "7.0.2.0", "7.0.0.0", "6.7", "6.5", "6.0"];

/// Who is calling.
#[derive(Clone, Debug)]
pub(super) struct Caller {
    /// Empty without a live session.
    pub(super) cookie: String,
    pub(super) version: &'static str,
}

impl Caller {
    pub(super) fn of(world: &World, request: &Request) -> Result<Self, Fault> {
        if !request.header("content-type").is_some_and(|kind| kind.starts_with("text/xml")) {
            return Err(Fault::invalid_request("Unsupported content type"));
        }
        let action = request.header("soapaction").unwrap_or_default().trim_matches('"');
        let version = offered(world).find(|v| action.strip_prefix("urn:vim25/") == Some(v));
        let version = version.ok_or_else(|| Fault::invalid_request("Unsupported version URI"))?;
        // The quotes belong to the value.
        let mut pairs = request.header("cookie").unwrap_or_default().split(';');
        let cookie = pairs.find_map(|pair| pair.trim().strip_prefix("vmware_soap_session=\""));
        let cookie =
            cookie.and_then(|rest| rest.strip_suffix('"')).filter(|it| world.auth.accepts(it));
        Ok(Self { cookie: cookie.unwrap_or_default().to_owned(), version })
    }
}

pub(super) fn offered(world: &World) -> impl Iterator<Item = &'static str> {
    let newest = world.attrs.get(attr::API_VERSION).unwrap_or(VERSIONS[0]);
    VERSIONS.into_iter().filter(move |version| *version <= newest)
}
