//! What the kernel's block devices say about themselves, from sysfs.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use diskmoor_core::{Error, ErrorKind, Result};
use uuid::Uuid;

/// The VMBus ID of the SCSI controller that has an Azure VM's data disks. The OS disk and the
/// temporary disk are on others, where they too have LUNs 0 and 1.
const AZURE_DATA_CONTROLLER: &str = "f8b3781b-1e82-4818-a1c3-63d806ec15bb";
/// Its namespace 1 is the OS disk, and LUN 0 is namespace 2.
const AZURE_NVME_MODEL: &str = "MSFT NVMe Accelerator v1.0";
const GCE_NVME_MODEL: &str = "nvme_card-pd";

/// The state of a working device on SCSI, NVMe and Xen. A virtio disk has no state.
const WORKING: [&str; 3] = ["running", "live", "Connected"];

/// One whole disk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Block {
    /// The kernel's name, such as `sdb`.
    pub(crate) name: String,
    /// Its device number, such as `8:16`.
    pub(crate) number: String,
    pub(crate) serials: Vec<String>,
    pub(crate) wwns: Vec<[u8; 16]>,
    pub(crate) azure_lun: Option<u32>,
    /// On Xen the hypervisor chooses the slot, and the kernel's name follows from it.
    pub(crate) is_xen: bool,
    /// Such a disk shows its name only to an NVMe command.
    pub(crate) is_gce_nvme: bool,
}

/// Every disk that can be read from. One that leaves during the scan is passed over.
pub(crate) fn scan(root: &Path) -> Result<Vec<Block>> {
    let folder = root.join("sys/block");
    let entries = fs::read_dir(&folder).map_err(|error| {
        Error::new(ErrorKind::Unsupported, format!("cannot read {}: {error}", folder.display()))
    })?;
    let mut blocks: Vec<_> = entries.filter_map(|entry| Block::read(entry.ok()?.path())).collect();
    blocks.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(blocks)
}

/// A file's one line, without the spaces that pad it.
pub(crate) fn line(file: &Path) -> std::io::Result<String> {
    fs::read(file).map(|bytes| trimmed(&bytes))
}

pub(crate) fn trimmed(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_matches(|c: char| c.is_whitespace() || c == '\0').to_owned()
}

impl Block {
    fn read(folder: PathBuf) -> Option<Self> {
        let text = |file: &str| line(&folder.join(file)).ok().filter(|text| !text.is_empty());
        // A SCSI disk that was taken away can stay listed, offline or with no size.
        let is_offline = text("device/state").is_some_and(|it| !WORKING.contains(&&*it));
        if is_offline || text("size")? == "0" || !folder.join("device").exists() {
            return None;
        }
        let model = text("device/model").unwrap_or_default();
        let mut block = Self {
            name: folder.file_name()?.to_str()?.to_owned(),
            number: text("dev")?,
            serials: ["serial", "device/serial"].into_iter().filter_map(text).collect(),
            wwns: Vec::new(),
            azure_lun: match &*model {
                AZURE_NVME_MODEL => text("nsid")?.parse::<u32>().ok()?.checked_sub(2),
                _ => azure_scsi_lun(&folder),
            },
            is_xen: text("device/devtype").is_some_and(|kind| kind == "vbd"),
            is_gce_nvme: model == GCE_NVME_MODEL,
        };
        let page = |file: &str| fs::read(folder.join(file)).unwrap_or_default();
        block.serials.extend(page("device/vpd_pg80").get(4..).map(trimmed));
        block.add_designators(&page("device/vpd_pg83"));
        block.serials.dedup();
        Some(block)
    }

    /// Reads SCSI's device identification page: a header, and then descriptors with four-byte headers.
    fn add_designators(&mut self, page: &[u8]) {
        const VENDOR_SPECIFIC: u8 = 0;
        const NAA: u8 = 3;
        let mut rest = page.get(4..).unwrap_or_default();
        while let [_, kind, _, length, more @ ..] = rest
            && let Some((value, after)) = more.split_at_checked(usize::from(*length))
        {
            // The two bits above the type are zero if it names the disk, and not a port or a target.
            match kind & 0x3f {
                VENDOR_SPECIFIC => self.serials.push(trimmed(value)),
                NAA => self.wwns.extend(<[u8; 16]>::try_from(value)),
                _ => {}
            }
            rest = after;
        }
    }
}

/// A SCSI device's folder is called `HOST:CHANNEL:TARGET:LUN`, and lies under its controller's.
fn azure_scsi_lun(folder: &Path) -> Option<u32> {
    let device = folder.join("device").canonicalize().ok()?;
    device.iter().find(|part| *part == AZURE_DATA_CONTROLLER)?;
    device.file_name()?.to_str()?.rsplit(':').next()?.parse().ok()
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wwns = self.wwns.iter().map(|wwn| format!("WWN {}", Uuid::from_bytes(*wwn).simple()));
        let lun = self.azure_lun.map(|lun| format!("LUN {lun}"));
        let marks: Vec<_> = self.serials.iter().cloned().chain(wwns).chain(lun).collect();
        match marks.is_empty() {
            true => write!(f, "{} (no serial number)", self.name),
            false => write!(f, "{} ({})", self.name, marks.join(", ")),
        }
    }
}
