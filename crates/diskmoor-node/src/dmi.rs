//! Which cloud and which instance this is, by the firmware's DMI tables.

use std::path::Path;

use diskmoor_core::{Error, ErrorKind, InstanceId, Result};
use uuid::Uuid;

use crate::block::line;

/// Every Azure VM has this chassis asset tag, and no other Hyper-V machine does.
const AZURE_TAG: &str = "7783-7084-3265-9085-8269-3286-77";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cloud {
    Aws,
    Gce,
    Azure,
    OpenStack,
    Vsphere,
}

impl Cloud {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Aws => "aws",
            Self::Gce => "gce",
            Self::Azure => "azure",
            Self::OpenStack => "openstack",
            Self::Vsphere => "vsphere",
        }
    }
}

pub(crate) struct Reading {
    pub(crate) cloud: Cloud,
    /// The error says why DMI is not enough.
    pub(crate) instance: Result<InstanceId>,
}

pub(crate) fn read(root: &Path) -> Result<Reading> {
    let folder = root.join("sys/class/dmi/id");
    let field = |name: &str| {
        let file = folder.join(name);
        line(&file).map_err(|error| lack(format!("cannot read {}: {error}", file.display())))
    };
    let [vendor, product, chassis, bios] =
        ["sys_vendor", "product_name", "chassis_asset_tag", "bios_version"]
            .map(|name| field(name).unwrap_or_default());
    let is_xen_on_ec2 = bios.ends_with(".amazon")
        || line(&root.join("sys/hypervisor/uuid")).is_ok_and(|uuid| uuid.starts_with("ec2"));
    let is_nova = |text: &str| matches!(text, "OpenStack Nova" | "OpenStack Compute");
    let cloud = if vendor == "Amazon EC2" || is_xen_on_ec2 {
        Cloud::Aws
    } else if product == "Google Compute Engine" {
        Cloud::Gce
    } else if chassis == AZURE_TAG {
        Cloud::Azure
    } else if is_nova(&product) || is_nova(&chassis) {
        Cloud::OpenStack
    } else if vendor == "VMware, Inc." {
        Cloud::Vsphere
    } else {
        field("sys_vendor")?;
        return Err(lack(format!(
            "this machine is of no known cloud: its DMI vendor is {vendor:?}, and its product {product:?}"
        )));
    };
    let parsed = |name: &str, parse: fn(&str) -> Option<InstanceId>| {
        let text = field(name)?;
        parse(&text).ok_or_else(|| lack(format!("DMI's {name}, {text:?}, is no instance ID")))
    };
    let instance = match cloud {
        Cloud::Aws => parsed("board_asset_tag", ec2_id),
        Cloud::OpenStack => parsed("product_uuid", nova_id),
        // `product_uuid` may have its first three groups reversed there, and the serial never has.
        Cloud::Vsphere => parsed("product_serial", vsphere_id),
        Cloud::Gce | Cloud::Azure => {
            Err(lack(format!("on {}, DMI does not name the instance", cloud.name())))
        }
    };
    Ok(Reading { cloud, instance })
}

pub(crate) fn ec2_id(text: &str) -> Option<InstanceId> {
    let digits = text.strip_prefix("i-")?;
    let is_id = [8, 17].contains(&digits.len()) && digits.bytes().all(|it| it.is_ascii_hexdigit());
    is_id.then(|| text.into())
}

pub(crate) fn nova_id(text: &str) -> Option<InstanceId> {
    Some(format!("openstack:///{}", Uuid::try_parse(text).ok()?).into())
}

/// From a serial such as `VMware-42 28 13 f5 d4 20 71 61-9d 0e 4b 7f 8a 55 0c 1d`.
fn vsphere_id(serial: &str) -> Option<InstanceId> {
    let digits = serial.strip_prefix("VMware-")?.replace([' ', '-'], "");
    Some(format!("vsphere://{}", Uuid::try_parse(&digits).ok()?).into())
}

fn lack(text: String) -> Error {
    Error::new(ErrorKind::Unsupported, text)
}
