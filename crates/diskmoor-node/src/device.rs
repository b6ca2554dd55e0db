//! Picks the one device that is the wanted disk, and checks its file in `/dev`.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use diskmoor_core::{Error, ErrorKind, Result};
use serde_json::Value;
use tokio::{process::Command, task::spawn_blocking};

use crate::{
    block::{self, Block},
    evidence::Evidence,
    wanted::Wanted,
};

/// Where the vendor's own part of NVMe's "identify namespace" answer begins.
const VENDOR_PART: usize = 384;

/// A block device that was checked. The kernel gives its name to another disk after a detach, so
/// use the path at once and do not store it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device {
    /// The device itself, such as `/dev/nvme1n1`. It is never a link of udev's.
    pub path: PathBuf,
    /// What showed that it is the right one.
    pub evidence: Evidence,
}

/// The device, or what is in the way for now.
pub(crate) type Sighting = std::result::Result<Device, String>;

pub(crate) async fn find(root: &Path, wanted: &Wanted) -> Result<Sighting> {
    // Reading a virtio disk's serial number waits for the device.
    let owned_root = root.to_owned();
    let mut blocks =
        spawn_blocking(move || block::scan(&owned_root)).await.map_err(|error| {
            Error::new(ErrorKind::Other, format!("the scan of block devices ended early: {error}"))
        })??;
    let mut trouble = None;
    for block in blocks.iter_mut().filter(|block| block.is_gce_nvme) {
        // The controller's serial number is the same for all of its disks.
        block.serials.clear();
        match gce_device_name(&root.join("dev").join(&block.name)).await {
            Ok(name) => block.serials.push(name),
            Err(cause) => {
                trouble = Some(format!("; GCE's NVMe disks need root and nvme-cli: {cause}"))
            }
        }
    }
    Ok(match pick(&blocks, wanted) {
        Ok((block, evidence)) => {
            let path = root.join("dev").join(&block.name);
            check_file(&path, &block.number).map(|()| Device { path, evidence })
        }
        Err(seen) => Err(seen + &trouble.unwrap_or_default()),
    })
}

fn pick<'a>(
    blocks: &'a [Block],
    wanted: &Wanted,
) -> std::result::Result<(&'a Block, Evidence), String> {
    let list =
        |blocks: Vec<&Block>| blocks.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let matches: Vec<_> =
        blocks.iter().filter_map(|it| Some((it, wanted.evidence_in(it)?))).collect();
    match matches[..] {
        [only] => Ok(only),
        [] if blocks.is_empty() => Err("the machine shows no disk at all".to_owned()),
        [] => Err(format!("the machine's disks are {}", list(blocks.iter().collect()))),
        _ => {
            let claimants = list(matches.iter().map(|(block, _)| *block).collect());
            Err(format!("several devices claim to be it, and one may be left over: {claimants}"))
        }
    }
}

/// In a container, `/dev` can be a copy whose files no longer lead to the disks of those names.
#[cfg(unix)]
fn check_file(path: &Path, number: &str) -> std::result::Result<(), String> {
    use std::os::unix::fs::{FileTypeExt, MetadataExt};

    let file = path.symlink_metadata();
    let file =
        file.map_err(|error| format!("the kernel has it, but not {}: {error}", path.display()))?;
    // This is how Linux packs the two halves of a device number.
    let packed = file.rdev();
    let (major, minor) = ((packed >> 8) & 0xfff, (packed & 0xff) | ((packed >> 12) & 0xfff00));
    if !file.file_type().is_block_device() || format!("{major}:{minor}") != number {
        return Err(format!(
            "the kernel has it as {number}, but {} is not that device",
            path.display()
        ));
    }
    Ok(())
}

#[cfg(not(unix))]
fn check_file(_: &Path, _: &str) -> std::result::Result<(), String> {
    Err("devices can be checked only on Linux".to_owned())
}

async fn gce_device_name(device: &Path) -> std::result::Result<String, String> {
    let mut nvme = Command::new("nvme");
    nvme.args(["id-ns", "--raw-binary"]).arg(device).stdin(Stdio::null()).kill_on_drop(true);
    let output = nvme.output().await.map_err(|error| format!("cannot run nvme: {error}"))?;
    device_name_in(&output.stdout).ok_or_else(|| {
        format!("{} shows no name. {}", device.display(), block::trimmed(&output.stderr))
    })
}

fn device_name_in(namespace: &[u8]) -> Option<String> {
    let fields: Value =
        serde_json::from_str(&block::trimmed(namespace.get(VENDOR_PART..)?)).ok()?;
    Some(fields["device_name"].as_str()?.to_owned())
}

#[cfg(test)]
#[cfg(unix)]
mod tests;
