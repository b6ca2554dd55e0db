//! Matches the names of clouds, of providers and of upstream disk drivers.

/// Each upstream disk driver, and the name of the provider for its cloud.
const DISK_DRIVERS: [(&str, &str); 6] = [
    ("ebs.csi.aws.com", "aws"),
    ("ebs.csi.eks.amazonaws.com", "aws"),
    ("pd.csi.storage.gke.io", "gce"),
    ("disk.csi.azure.com", "azure"),
    ("cinder.csi.openstack.org", "openstack"),
    ("csi.vsphere.vmware.com", "vsphere"),
];

/// The provider whose disks `driver` attaches, if it is an upstream disk driver.
pub(crate) fn cloud_of_driver(driver: &str) -> Option<&'static str> {
    DISK_DRIVERS.iter().find(|(known, _)| *known == driver).map(|(_, cloud)| *cloud)
}

/// Whether `name` is that of one of the five providers.
pub(crate) fn is_cloud(name: &str) -> bool {
    DISK_DRIVERS.iter().any(|(_, cloud)| cloud.eq_ignore_ascii_case(name))
}

/// Whether a provider of this name is for `cloud`. One over several clouds joins their names with `+`.
pub(crate) fn covers(provider: &str, cloud: &str) -> bool {
    provider.split('+').any(|name| name == cloud)
}
