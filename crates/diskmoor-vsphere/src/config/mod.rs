//! Where the vCenters are and how to log in, from the environment or from `vsphere.conf`.

mod env;
mod file;
#[cfg(test)]
mod tests;

use std::path::Path;

use diskmoor_core::Result;
use diskmoor_io::{config::ConfigFile, http::Origin, secrets::Source, tls::Thumbprint};
use secrecy::SecretString;

pub(crate) use env::from_env;
pub(crate) use file::from_file;

use crate::Credentials;

/// One vCenter's settings, any of which the builder may supply instead.
#[derive(Clone, Debug, Default)]
pub(crate) struct Server {
    pub(crate) origin: Option<Origin>,
    pub(crate) credentials: Option<Source<Credentials>>,
    pub(crate) datacenters: Vec<String>,
    pub(crate) cas: Vec<Vec<u8>>,
    pub(crate) thumbprint: Option<Thumbprint>,
    pub(crate) insecure: bool,
}

/// The names in `a, b`.
pub(crate) fn split_list(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// A file that holds one value, as a mounted Secret does.
fn read_secret(path: &Path) -> Result<SecretString> {
    Ok(ConfigFile::read(path)?.text().trim_end_matches('\n').into())
}
