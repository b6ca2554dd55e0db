//! The crate's entry point.

use std::{path::PathBuf, time::Duration};

use diskmoor_core::{Attachment, Error, ErrorKind, InstanceId, Result};
use tokio::time::{sleep, timeout};

use crate::{Device, device, dmi, metadata, wanted::Wanted};

/// Where AWS, GCE, Azure and OpenStack serve a VM's metadata.
pub const METADATA_SERVICE: &str = "http://169.254.169.254";
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// However short the deadline, the devices get one look of this length.
const ONE_LOOK: Duration = Duration::from_secs(5);

/// The Linux machine that this program runs on. The default reads `/sys` and `/dev`, and uses no
/// network.
#[derive(Clone, Debug)]
pub struct Guest {
    root: PathBuf,
    metadata_service: Option<String>,
}

/// Which instance a [`Guest`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// The name of its cloud's provider, such as `aws`.
    pub cloud: &'static str,
    /// Its ID, in a form from which diskmoor can work out the cloud.
    pub instance: InstanceId,
    /// Where the ID came from.
    pub source: IdentitySource,
}

/// Where an [`Identity`] came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IdentitySource {
    /// The firmware's DMI tables.
    Dmi,
    /// The cloud's metadata service.
    Metadata,
}

impl IdentitySource {
    /// The stable name: `dmi` or `metadata`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Dmi => "dmi",
            Self::Metadata => "metadata",
        }
    }
}

impl Default for Guest {
    fn default() -> Self {
        Self { root: "/".into(), metadata_service: None }
    }
}

impl Guest {
    /// Looks for `sys` and `dev` in this folder, as in a container that has the host's under
    /// `/host`. The paths of devices then begin with it.
    #[must_use]
    pub fn root(self, folder: impl Into<PathBuf>) -> Self {
        Self { root: folder.into(), ..self }
    }

    /// Lets [`identify`](Self::identify) ask the metadata service at `origin`, which is usually
    /// [`METADATA_SERVICE`], where DMI is not enough. No proxy is used.
    #[must_use]
    pub fn metadata_service(self, origin: impl Into<String>) -> Self {
        Self { metadata_service: Some(origin.into()), ..self }
    }

    /// Which instance this is.
    ///
    /// DMI is enough on AWS's Nitro instances, and for root on OpenStack and vSphere. GCE, Azure and
    /// AWS's Xen instances need the [metadata service](Self::metadata_service), and without it the
    /// error is [`Unsupported`](ErrorKind::Unsupported). So it is on a machine of no known cloud.
    pub async fn identify(&self) -> Result<Identity> {
        let dmi::Reading { cloud, instance } = dmi::read(&self.root)?;
        let (instance, source) = match (instance, &self.metadata_service) {
            (Ok(instance), _) => (instance, IdentitySource::Dmi),
            (Err(lack), _) if cloud == dmi::Cloud::Vsphere => return Err(lack),
            (Err(_), Some(origin)) => {
                (metadata::ask(cloud, origin).await?, IdentitySource::Metadata)
            }
            (Err(lack), None) => {
                let text = format!("{lack}, and use of the metadata service was not asked for");
                return Err(Error::new(ErrorKind::Unsupported, text));
            }
        };
        Ok(Identity { cloud: cloud.name(), instance, source })
    }

    /// Waits for the one block device whose own serial number, WWN, LUN or slot is that of
    /// `attachment`, which must be an attachment to this machine.
    ///
    /// If no such device shows within `limit`, or two do, the error is a
    /// [`Timeout`](ErrorKind::Timeout) that says what was seen. An attachment with nothing to check
    /// a device against is [`InvalidInput`](ErrorKind::InvalidInput).
    pub async fn wait_for_device(
        &self,
        attachment: &Attachment,
        limit: Duration,
    ) -> Result<Device> {
        let wanted = Wanted::of(attachment)?;
        let look = async || timeout(ONE_LOOK, device::find(&self.root, &wanted)).await;
        let mut obstacle = "the kernel was slow to describe its devices".to_owned();
        let began = tokio::time::Instant::now();
        loop {
            match look().await.ok().transpose()? {
                Some(Ok(device)) => return Ok(device),
                Some(Err(seen)) => obstacle = seen,
                None => {}
            }
            if began.elapsed() >= limit {
                let text = format!("found no device for {wanted} in {limit:?}: {obstacle}");
                return Err(Error::new(ErrorKind::Timeout, text));
            }
            sleep(LOOK_EVERY).await;
        }
    }
}
