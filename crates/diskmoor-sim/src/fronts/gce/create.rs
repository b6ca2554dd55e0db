//! New instances and disks.

use super::ids::region_of;
use super::{PROJECT, ZONES, attr};
use crate::model::{Attrs, Disk, DiskSpec, Instance, InstanceSpec, Link, World};

/// The attribute that holds a regional disk's zones, with a space between them.
pub(super) const REPLICAS: &str = "replicas";

pub(super) fn instance(world: &mut World, spec: &InstanceSpec) -> String {
    let (project, zone, name) = whereabouts(world, &spec.attrs, spec.zone, "vm");
    let id = format!("projects/{project}/zones/{zone}/instances/{name}");
    let boot_disk = format!("projects/{project}/zones/{zone}/disks/{name}");
    world.insert_instance(Instance::new(&id, zone, spec));
    world.insert_disk(Disk::new(&boot_disk, zone, &DiskSpec::default()));
    let link = Link::new(&id, boot_disk, "persistent-disk-0");
    world.put_link(Link { boot: true, delete_with_instance: true, ..link });
    id
}

pub(super) fn disk(world: &mut World, spec: &DiskSpec) -> String {
    let (project, zone, name) = whereabouts(world, &spec.attrs, spec.zone, "disk");
    let disk = if spec.attrs.has(attr::REGIONAL) {
        let id = format!("projects/{project}/regions/{}/disks/{name}", region_of(zone));
        let mut disk = Disk::new(id, "", spec);
        let next = ZONES[(spec.zone % ZONES.len() + 1) % ZONES.len()];
        disk.attrs.set(REPLICAS, format!("{zone} {next}"));
        disk
    } else {
        Disk::new(format!("projects/{project}/zones/{zone}/disks/{name}"), zone, spec)
    };
    let id = disk.id.clone();
    world.insert_disk(disk);
    id
}

fn whereabouts<'a>(
    world: &mut World,
    attrs: &'a Attrs,
    zone: usize,
    stem: &str,
) -> (&'a str, &'a str, String) {
    let serial = world.next_serial();
    (
        attrs.get(attr::PROJECT).unwrap_or(PROJECT),
        attrs.get(attr::ZONE).unwrap_or(ZONES[zone % ZONES.len()]),
        attrs.get(attr::NAME).map_or_else(|| format!("{stem}-{serial}"), str::to_owned),
    )
}

pub(super) fn type_of(disk: &Disk) -> &str {
    disk.attrs.get(attr::TYPE).unwrap_or(match (disk.shareable, disk.zone.is_empty()) {
        (false, _) => "pd-balanced",
        (true, false) => "hyperdisk-balanced",
        (true, true) => "hyperdisk-balanced-high-availability",
    })
}

/// Only a Hyperdisk has one.
pub(super) fn access_mode_of(disk: &Disk) -> Option<&str> {
    let usual = if disk.shareable { "READ_WRITE_MANY" } else { "READ_WRITE_SINGLE" };
    let mode = disk.attrs.get(attr::ACCESS_MODE).unwrap_or(usual);
    type_of(disk).starts_with("hyperdisk").then_some(mode)
}

pub(super) fn zones_of(disk: &Disk) -> impl Iterator<Item = &str> {
    disk.attrs.get(REPLICAS).unwrap_or(&disk.zone).split(' ')
}
