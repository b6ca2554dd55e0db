//! Resource groups and scale sets, and the creation of VMs and disks in them.

use std::collections::{BTreeMap, BTreeSet};

use super::ids::{compute, disk_id, set_id};
use super::refuse::{self, Refusal};
use super::route::{List, Target};
use super::{GROUP, attr};
use crate::model::{Attrs, Disk, DiskSpec, Instance, InstanceSpec, Link, World};

const MEMBERS_PER_SET: u64 = 100;
/// As AKS does, a set's computer names start with something other than its own name.
const PREFIX_START: &str = "aks-";

#[derive(Debug, Default)]
pub(super) struct Estate {
    groups: BTreeSet<String>,
    /// By ID.
    pub(super) sets: BTreeMap<String, ScaleSet>,
    /// How many Flexible and Uniform members named no set.
    unplaced: [u64; 2],
}

#[derive(Debug)]
pub(super) struct ScaleSet {
    pub(super) is_uniform: bool,
    pub(super) prefix: String,
    /// How many members it has ever had.
    pub(super) created: u64,
}

impl Estate {
    pub(super) fn create_instance(&mut self, world: &mut World, spec: &InstanceSpec) -> String {
        let serial = world.next_serial();
        let group = self.group(&spec.attrs);
        let name = spec.attrs.get(attr::NAME).map_or(format!("vm-{serial}"), str::to_lowercase);
        let mut instance = Instance::new("", zone(spec.zone), spec);
        instance.id = format!("{}/virtualMachines/{name}", compute(&group));
        let mut computer_name = format!("host-{serial}");
        if let Some(kind @ ("flexible" | "uniform")) = spec.attrs.get(attr::KIND) {
            let is_uniform = kind == "uniform";
            let set_name = self.set_name(&spec.attrs, is_uniform);
            let new_set = || ScaleSet {
                is_uniform,
                prefix: format!("{PREFIX_START}{set_name}-"),
                created: 0,
            };
            let set = self.sets.entry(set_id(&group, &set_name)).or_insert_with(new_set);
            computer_name = format!("{}{}", set.prefix, base_36(set.created));
            if is_uniform {
                instance.id =
                    format!("{}/virtualMachines/{}", set_id(&group, &set_name), set.created);
            }
            set.created += 1;
            instance.attrs.set(attr::SCALE_SET, set_name);
        }
        if !instance.attrs.has(attr::COMPUTER_NAME) {
            instance.attrs.set(attr::COMPUTER_NAME, computer_name);
        }
        let id = instance.id.clone();
        let boot = disk_id(&group, &format!("osdisk_{serial}"));
        world.insert_disk(Disk::new(&boot, &instance.zone, &DiskSpec::default()));
        world.insert_instance(instance);
        world.put_link(Link { boot: true, ..Link::new(&id, boot, "os") });
        id
    }

    pub(super) fn create_disk(&mut self, world: &mut World, spec: &DiskSpec) -> String {
        let serial = world.next_serial();
        let name = spec.attrs.get(attr::NAME).map_or(format!("disk-{serial}"), str::to_owned);
        let id = disk_id(&self.group(&spec.attrs), &name);
        let is_zonal = !spec.attrs.get(attr::SKU).is_some_and(|sku| sku.ends_with("_ZRS"));
        world.insert_disk(Disk::new(
            &id,
            if is_zonal { zone(spec.zone) } else { String::new() },
            spec,
        ));
        id
    }

    fn group(&mut self, attrs: &Attrs) -> String {
        let group = attrs.get(attr::GROUP).unwrap_or(GROUP).to_lowercase();
        self.groups.insert(group.clone());
        group
    }

    fn set_name(&mut self, attrs: &Attrs, is_uniform: bool) -> String {
        if let Some(name) = attrs.get(attr::SCALE_SET) {
            return name.to_lowercase();
        }
        let count = &mut self.unplaced[usize::from(is_uniform)];
        *count += 1;
        format!("{}{}", if is_uniform { "pool" } else { "flex" }, count.div_ceil(MEMBERS_PER_SET))
    }

    /// Refuses a request whose group or scale set does not exist.
    pub(super) fn check_parents(&self, target: &Target) -> Result<(), Refusal> {
        let (group, set) = match target {
            Target::Vm(vm)
            | Target::InstanceView(vm)
            | Target::Action(vm)
            | Target::PowerOff(vm)
            | Target::Start(vm)
            | Target::Update(vm) => (&vm.group, vm.set.as_ref()),
            Target::List(List::Members { group, set }) => (group, Some(set)),
            Target::Disk { group, .. }
            | Target::List(List::Vms(group) | List::Sets(group) | List::Disks(group)) => {
                (group, None)
            }
            Target::List(List::AllVms | List::AllSets | List::AllDisks) | Target::Operation(_) => {
                return Ok(());
            }
        };
        if !group.eq_ignore_ascii_case(GROUP) && !self.groups.contains(&group.to_lowercase()) {
            return Err(refuse::no_group(group));
        }
        match set.map(|name| (name, self.sets.get(&set_id(group, name)))) {
            Some((name, None)) => Err(refuse::no_scale_set(name)),
            Some((_, Some(set))) if !set.is_uniform => Err(refuse::flexible_through_set()),
            _ => Ok(()),
        }
    }
}

fn zone(index: usize) -> String {
    (index % 3 + 1).to_string()
}

fn base_36(number: u64) -> String {
    let digit = |place| char::from_digit((number / 36_u64.pow(place) % 36) as u32, 36);
    (0..6).rev().filter_map(digit).collect()
}
