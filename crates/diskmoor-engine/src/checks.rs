//! Refuses bad IDs and options before any request.

use diskmoor_core::{AttachOptions, DetachOptions, DiskId, Error, ErrorKind, InstanceId, Result};

use crate::{cloud::Cloud, driver::Driver, goal::Goal};

/// Far above any real ID: a full Azure resource ID stays under 400 bytes.
const LONGEST_ID: usize = 2048;

fn check_text(what: &str, id: &str) -> Result<()> {
    let fault = if id.trim().is_empty() {
        "is empty".to_owned()
    } else if id.len() > LONGEST_ID {
        format!("is {} bytes long; the limit is {LONGEST_ID}", id.len())
    } else if id.trim().contains(char::is_control) {
        format!("{id:?} holds a control character")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::InvalidInput, format!("the {what} ID {fault}")))
}

/// An ID pasted or read from a file often comes with spaces or a line ending around it.
fn trimmed<Id: AsRef<str> + Clone + for<'a> From<&'a str>>(id: &Id) -> Id {
    let text = id.as_ref().trim();
    if text.len() == id.as_ref().len() { id.clone() } else { Id::from(text) }
}

impl<D: Driver> Cloud<D> {
    pub(crate) fn check_disk_id(&self, disk: &DiskId) -> Result<()> {
        check_text("disk", disk.as_str())?;
        self.driver.check_disk_id(&trimmed(disk))
    }

    pub(crate) async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId> {
        check_text("instance", instance.as_str())?;
        self.driver.resolve_instance(&trimmed(instance)).await
    }

    /// `instance` is a canonical ID.
    pub(crate) async fn resolve_disk(
        &self,
        disk: &DiskId,
        instance: Option<&InstanceId>,
    ) -> Result<DiskId> {
        self.check_disk_id(disk)?;
        self.driver.resolve_disk(&trimmed(disk), instance).await
    }

    pub(crate) async fn resolve_pair(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
    ) -> Result<(InstanceId, DiskId)> {
        self.check_disk_id(disk)?;
        let instance = self.resolve_instance(instance).await?;
        let disk = self.resolve_disk(disk, Some(&instance)).await?;
        Ok((instance, disk))
    }

    /// `asked` without its timeout and with its settings' names spelt as in the capabilities, so that
    /// equal requests compare equal.
    pub(crate) fn attach_options(&self, asked: &AttachOptions) -> Result<AttachOptions> {
        let can = &self.profile.capabilities;
        if asked.read_only && !can.read_only {
            return Err(self.unsupported("cannot enforce read-only"));
        }
        if asked.shared && !can.shared {
            return Err(self.unsupported("cannot share a disk"));
        }
        let mut options = AttachOptions::default().read_only(asked.read_only).shared(asked.shared);
        for (name, value) in &asked.settings {
            let known = can.settings.iter().find(|known| known.eq_ignore_ascii_case(name));
            let known =
                known.ok_or_else(|| self.unsupported(&format!("has no setting {name:?}")))?;
            if options
                .settings
                .insert(known.clone(), value.clone())
                .is_some_and(|old| old != *value)
            {
                let text = format!("the setting {known} is given twice, with different values");
                return Err(Error::new(ErrorKind::InvalidInput, text));
            }
        }
        self.driver.check_settings(&options)?;
        Ok(options)
    }

    pub(crate) fn detach_goal(&self, asked: &DetachOptions) -> Result<Goal> {
        if asked.force && !self.profile.capabilities.force_detach {
            return Err(self.unsupported("has no forced detach"));
        }
        let mut options = asked.clone();
        options.timeout = None;
        Ok(Goal::Detach(options))
    }

    fn unsupported(&self, lack: &str) -> Error {
        Error::new(ErrorKind::Unsupported, format!("{} {lack}", self.calls().provider()))
    }
}
