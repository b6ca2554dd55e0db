//! The part of GCE that a provider is tied to.

pub(crate) mod gcloud;

use std::collections::BTreeSet;

use diskmoor_core::{Error, ErrorKind, Result};

use self::gcloud::Gcloud;
use crate::id::{self, Location};

#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    pub(crate) project: Option<String>,
    pub(crate) region: Option<String>,
    /// Where a bare name is looked for.
    pub(crate) zones: BTreeSet<String>,
    pub(crate) defaults: Defaults,
    /// The domain of the cloud's API hosts.
    pub(crate) universe: String,
}

/// Where gcloud looks for something whose ID does not say. A bad value is an error only for an ID
/// that needs it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Defaults {
    pub(crate) project: Option<Result<String>>,
    pub(crate) region: Option<Result<String>>,
    pub(crate) zone: Option<Result<String>>,
}

impl Defaults {
    pub(crate) fn of(gcloud: &Gcloud) -> Self {
        let read = |property, check: fn(&str) -> Result<String, String>| {
            let setting = gcloud.get(property)?;
            let refuse = |why| setting.error(format_args!("is not valid: {why}"));
            Some(check(&setting.value).map_err(|why| refuse(why).with_setup_fault(true)))
        };
        Self {
            project: read("core/project", id::checked_project),
            region: read("compute/region", |name| id::checked_label("region", name)),
            zone: read("compute/zone", |name| id::checked_label("zone", name)),
        }
    }
}

impl Config {
    pub(crate) fn check(&self) -> Result<()> {
        let invalid = |why| Error::new(ErrorKind::InvalidInput, why);
        if let Some(project) = &self.project {
            id::checked_project(project).map_err(invalid)?;
        }
        if let Some(region) = &self.region {
            id::checked_label("region", region).map_err(invalid)?;
        }
        for zone in &self.zones {
            id::checked_label("zone", zone).map_err(invalid)?;
            self.check_location(&Location::Zone(zone.clone()))?;
        }
        Ok(())
    }

    pub(crate) fn check_location(&self, location: &Location) -> Result<()> {
        match &self.region {
            Some(region) if region != location.region() => Err(Error::new(
                ErrorKind::InvalidInput,
                format!(
                    "{} is outside the pinned region {region}: its region is {}",
                    location.name(),
                    location.region()
                ),
            )
            .outside_scope()),
            _ => Ok(()),
        }
    }
}
