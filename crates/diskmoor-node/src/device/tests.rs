//! Made-up sysfs trees, among them those of the devices that QEMU cannot imitate.

use std::{fs, os::unix::fs::symlink, time::Duration};

use diskmoor_core::Attachment;
use tempfile::TempDir;

use super::*;
use crate::Guest;

const VOLUME: &str = "93c1f7a0-6d2e-4b58-8a47-1e0c9b5d3f62";

struct Tree(TempDir);

impl Tree {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        ["sys/block", "dev"]
            .iter()
            .for_each(|it| fs::create_dir_all(root.path().join(it)).unwrap());
        Self(root)
    }

    /// A disk whose device is at `place` under `sys/devices`.
    fn add(&self, name: &str, place: &str, files: &[(&str, &[u8])]) -> &Self {
        let block = self.0.path().join("sys/block").join(name);
        let device = self.0.path().join("sys/devices").join(place);
        [&block, &device].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        symlink(device, block.join("device")).unwrap();
        for (file, content) in [("dev", &b"8:16\n"[..]), ("size", b"2048\n")].iter().chain(files) {
            fs::write(block.join(file), content).unwrap();
        }
        self
    }

    fn pick(&self, attachment: Attachment) -> std::result::Result<(String, Evidence), String> {
        let blocks = block::scan(self.0.path()).unwrap();
        pick(&blocks, &Wanted::of(&attachment).unwrap()).map(|(it, by)| (it.name.clone(), by))
    }
}

fn serial(text: &str) -> Attachment {
    Attachment::default().with_serial(text)
}

fn designator(kind: u8, value: &[u8]) -> Vec<u8> {
    [&[0, 0x83, 0, value.len() as u8 + 4, 2, kind, 0, value.len() as u8], value].concat()
}

#[test]
fn an_azure_lun_counts_only_on_the_controller_for_data_disks() {
    let tree = Tree::new();
    tree.add("sda", "f8b3781a-1e82-4818-a1c3-63d806ec15bb/host0/0:0:0:0", &[])
        .add("sdb", "f8b3781a-1e82-4818-a1c3-63d806ec15bb/host0/0:0:0:1", &[])
        .add("sdc", "f8b3781b-1e82-4818-a1c3-63d806ec15bb/host1/1:0:0:0", &[]);
    assert_eq!(tree.pick(Attachment::default().with_lun(0)), Ok(("sdc".into(), Evidence::Lun)));
    assert!(tree.pick(Attachment::default().with_lun(1)).is_err());
}

#[test]
fn an_azure_lun_on_nvme_is_two_less_than_the_namespace() {
    let (tree, remote) = (Tree::new(), ("device/model", &b"MSFT NVMe Accelerator v1.0    \n"[..]));
    tree.add("nvme0n1", "nvme0", &[remote, ("nsid", b"1\n")])
        .add("nvme0n2", "nvme0", &[remote, ("nsid", b"5\n")])
        .add(
            "nvme1n2",
            "nvme1",
            &[("device/model", b"Microsoft NVMe Direct Disk"), ("nsid", b"2")],
        );
    assert_eq!(tree.pick(Attachment::default().with_lun(3)), Ok(("nvme0n2".into(), Evidence::Lun)));
    assert!(tree.pick(Attachment::default().with_lun(0)).is_err());
}

#[test]
fn a_name_counts_only_for_a_xen_disk() {
    let tree = Tree::new();
    tree.add(
        "xvdf",
        "vbd-51792",
        &[("device/devtype", b"vbd\n"), ("device/state", b"Connected\n")],
    )
    .add("sdg", "0:0:0:1", &[]);
    let at = |letter: &str| {
        let paths = ["sd", "xvd"].map(|stem| format!("/dev/{stem}{letter}"));
        paths.into_iter().fold(serial("vol0123456789abcdef0"), Attachment::with_device_path)
    };
    assert_eq!(tree.pick(at("f")), Ok(("xvdf".into(), Evidence::Slot)));
    assert!(tree.pick(at("g")).is_err());
}

#[test]
fn only_a_uuid_may_be_cut_short() {
    let tree = Tree::new();
    tree.add("vdb", "virtio1", &[("serial", &VOLUME.as_bytes()[..20])]).add(
        "sdb",
        "0:0:1:0",
        &[("device/vpd_pg83", &designator(0, b"orders-production-db"))],
    );
    assert_eq!(tree.pick(serial(VOLUME)), Ok(("vdb".into(), Evidence::Serial)));
    assert_eq!(tree.pick(serial("orders-production-db")), Ok(("sdb".into(), Evidence::Serial)));
    assert!(tree.pick(serial("orders-production-db-2")).is_err());
}

#[test]
fn a_wwn_counts_only_if_it_names_the_disk_and_not_its_port() {
    let (digits, tree) = ("6000c290a11365437d137363c08fe61d", Tree::new());
    let wwn = uuid::Uuid::try_parse(digits).unwrap().into_bytes();
    tree.add("sda", "0:0:0:0", &[("device/vpd_pg83", &designator(0x13, &wwn))])
        .add("sdb", "0:0:1:0", &[("device/vpd_pg83", &designator(3, &wwn))])
        .add("sdc", "0:0:2:0", &[("device/vpd_pg83", &designator(3, &wwn)[..15])]);
    assert_eq!(tree.pick(serial(digits)), Ok(("sdb".into(), Evidence::Wwn)));
}

#[test]
fn a_dead_device_is_passed_over_and_two_live_ones_are_refused() {
    let (tree, page) = (Tree::new(), ("device/vpd_pg80", &b"\0\x80\0\x06orders"[..]));
    tree.add("sdb", "0:0:1:0", &[page, ("device/state", b"offline\n")])
        .add("sdc", "0:0:2:0", &[page, ("size", b"0\n")])
        .add("sdd", "0:0:3:0", &[page, ("device/state", b"running\n")]);
    assert_eq!(tree.pick(serial("orders")), Ok(("sdd".into(), Evidence::Serial)));
    tree.add("sde", "0:0:4:0", &[page]);
    assert!(tree.pick(serial("orders")).unwrap_err().ends_with("sdd (orders), sde (orders)"));
}

#[test]
fn gce_names_an_nvme_disk_in_the_vendors_part() {
    let mut namespace = vec![1; VENDOR_PART];
    namespace.extend(br#"{"device_name":"orders","disk_type":"PERSISTENT"}"#);
    namespace.resize(4096, 0);
    assert_eq!(device_name_in(&namespace).as_deref(), Some("orders"));
    assert_eq!(device_name_in(&namespace[..100]), None);
}

#[tokio::test]
async fn a_file_that_is_not_the_device_is_never_the_answer() {
    let tree = Tree::new();
    tree.add("vdb", "virtio1", &[("serial", b"orders")]);
    fs::write(tree.0.path().join("dev/vdb"), "").unwrap();
    let guest = Guest::default().root(tree.0.path());
    let error = guest.wait_for_device(&serial("orders"), Duration::ZERO).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert!(error.message().ends_with("dev/vdb is not that device"), "{error}");
}

#[tokio::test]
async fn a_path_alone_cannot_be_checked_and_a_wrong_root_is_named() {
    let by_path = Attachment::default().with_device_path("/dev/sdb");
    let guest = Guest::default().root("/no/such/root");
    let error = guest.wait_for_device(&by_path, Duration::MAX).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    let error = guest.wait_for_device(&serial("orders"), Duration::MAX).await.unwrap_err();
    assert!(error.message().starts_with("cannot read /no/such/root/sys/block"), "{error}");
}
