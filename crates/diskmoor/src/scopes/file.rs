//! The file that names several scopes.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use diskmoor_core::{Result, VolumeProvider};
use diskmoor_io::config::{ConfigFile, read_ca_file};
use serde::{Deserialize, Deserializer, de::Error as _};

use crate::ProviderBuilder;

const VERSION: u32 = 1;

#[derive(Deserialize)]
struct Header {
    version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    #[serde(rename = "version")]
    _version: u32,
    scopes: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Option<String>,
    provider: String,
    #[serde(default, deserialize_with = "filled")]
    account: Option<String>,
    #[serde(default, deserialize_with = "filled")]
    region: Option<String>,
    profile: Option<String>,
    config: Option<PathBuf>,
    endpoint: Option<String>,
    token_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
}

/// A pin that was left blank, as in a template, must not pass for no pin.
fn filled<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let value = Option::<String>::deserialize(from)?;
    value.map(Some).ok_or_else(|| D::Error::custom("an account or a region is blank"))
}

pub(super) async fn build(
    path: &Path,
    base: &ProviderBuilder,
) -> Result<Vec<(String, Arc<dyn VolumeProvider>)>> {
    let file = ConfigFile::read(path)?;
    // The version comes first, since a later one may have keys that this one does not know.
    match file.yaml::<Header>()?.version {
        Some(VERSION) => {}
        Some(other) => {
            return Err(
                file.error(format_args!("this release reads version {VERSION}, not {other}"))
            );
        }
        None => return Err(file.error(format_args!("it lacks `version: {VERSION}`"))),
    }
    let mut members = Vec::new();
    for entry in file.yaml::<Contents>()?.scopes {
        let name = entry.name();
        let built = entry.build(&name, path.parent().unwrap_or(path), base.clone()).await;
        let context = format!("{}: scope {name}", file.name());
        members.push((name, built.map_err(|error| error.with_context(context))?));
    }
    Ok(members)
}

impl Entry {
    fn name(&self) -> String {
        let parts = [
            Some(&self.provider),
            self.profile.as_ref(),
            self.account.as_ref(),
            self.region.as_ref(),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().map(String::as_str).collect();
        self.name.clone().unwrap_or_else(|| parts.join("/"))
    }

    /// A relative path starts from `folder`.
    async fn build(
        self,
        name: &str,
        folder: &Path,
        base: ProviderBuilder,
    ) -> Result<Arc<dyn VolumeProvider>> {
        let mut builder = base.cloud(self.provider.parse()?);
        let wanted = &mut builder.wanted;
        let place = |path: Option<PathBuf>| path.map(|path| folder.join(path));
        wanted.tuning.scope_label = Some(name.to_owned());
        (wanted.config_file, wanted.token_file) = (place(self.config), place(self.token_file));
        (wanted.endpoint, wanted.profile) = (self.endpoint, self.profile);
        (wanted.pin_account, wanted.pin_region) = (self.account, self.region.clone());
        // A scope's region must not depend on which ID happens to be at hand.
        (wanted.region, wanted.zonal_ids) = (self.region, Default::default());
        if let Some(path) = place(self.ca_file) {
            wanted.network.get_or_insert_default().extra_cas.push(read_ca_file(path)?);
        }
        builder.build().await
    }
}
