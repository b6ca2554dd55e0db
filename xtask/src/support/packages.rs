//! The packages that go to a registry.

use anyhow::Result;
use serde::Deserialize;

use super::{bare_cargo, output};

/// A member of the workspace.
#[derive(Debug, Deserialize)]
pub struct Package {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    publish: Option<Vec<String>>,
    targets: Vec<Target>,
}

#[derive(Debug, Deserialize)]
struct Target {
    kind: Vec<String>,
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

impl Package {
    /// Whether it has a library.
    pub fn is_library(&self) -> bool {
        self.targets.iter().any(|target| target.kind == ["lib"])
    }
}

/// Every member but those with `publish = false`.
pub fn published_packages() -> Result<Vec<Package>> {
    let json = output(bare_cargo("metadata").args(["--no-deps", "--format-version", "1"]))?;
    let Metadata { mut packages } = serde_json::from_str(&json)?;
    packages.retain(|package| package.publish.as_ref().is_none_or(|to| !to.is_empty()));
    Ok(packages)
}
