//! The parts of EC2's answers that matter here. The SDK's own types are large, and optional in every
//! field: a field that a conclusion rests on is required here, so that its absence is an error.

use std::time::{Duration, SystemTime};

use aws_sdk_ec2::types as sdk;
use diskmoor_core::{AttachState, DiskId, InstanceId, Result};

use crate::{error::lacks, id};

#[derive(Debug)]
pub(crate) struct Instance {
    pub(crate) id: InstanceId,
    /// The account that owns it.
    pub(crate) owner: Option<String>,
    /// Such as `m5.large`.
    pub(crate) instance_type: Option<String>,
    /// The state's name. Its code has internal bits in the high byte.
    pub(crate) state: String,
    /// The code of the reason for the last change of state.
    pub(crate) reason: Option<String>,
    pub(crate) can_hibernate: bool,
    pub(crate) zone: Option<String>,
    pub(crate) root_device: Option<String>,
    pub(crate) mappings: Vec<Mapping>,
    pub(crate) tags: Vec<(String, String)>,
}

/// A volume as its instance sees it.
#[derive(Debug)]
pub(crate) struct Mapping {
    pub(crate) device: String,
    pub(crate) volume: DiskId,
    pub(crate) state: AttachState,
    /// The index of its EBS card.
    pub(crate) card: i32,
}

#[derive(Debug)]
pub(crate) struct Volume {
    pub(crate) id: DiskId,
    pub(crate) state: String,
    pub(crate) zone: Option<String>,
    /// Whether it has standby zones as well, so that only EC2 knows where it can attach.
    pub(crate) multi_zone: bool,
    pub(crate) multi_attach: bool,
    pub(crate) entries: Vec<Entry>,
    /// The AWS-managed resources that hold it, such as ECS tasks, whose entries name no instance.
    pub(crate) managed_holders: Vec<String>,
    pub(crate) size_gib: Option<u32>,
    pub(crate) tags: Vec<(String, String)>,
}

/// An instance as its volume sees it.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) instance: InstanceId,
    pub(crate) device: String,
    pub(crate) state: AttachState,
    pub(crate) since: Option<SystemTime>,
}

/// The state of a mapping or an entry; `None` for one that no longer counts.
fn attach_state(name: Option<&str>) -> Option<AttachState> {
    match name {
        Some("detached") => None,
        Some("attached") => Some(AttachState::Attached),
        // `busy` is a detach that waits for the guest to unmount.
        Some("detaching" | "busy") => Some(AttachState::Detaching),
        // A state that is new to us is neither usable nor free.
        _ => Some(AttachState::Attaching),
    }
}

/// A garbled ID would read as another volume or instance, and so as "not attached here".
fn checked_id<T: From<String>>(
    text: Option<String>,
    parse: fn(&str) -> Result<id::Parsed<'_>>,
    what: &str,
) -> Result<T> {
    let is_bare = |text: &String| parse(text).is_ok_and(|parsed| parsed.bare == text);
    text.filter(is_bare).map(T::from).ok_or_else(|| lacks(what))
}

fn tags(raw: Option<Vec<sdk::Tag>>) -> Vec<(String, String)> {
    let pair = |tag: sdk::Tag| Some((tag.key?, tag.value.unwrap_or_default()));
    raw.into_iter().flatten().filter_map(pair).collect()
}

impl Instance {
    pub(crate) fn read(raw: sdk::Instance, owner: Option<String>) -> Result<Self> {
        let id = raw.instance_id.ok_or_else(|| lacks("an instance's ID"))?.into();
        let state = raw.state.and_then(|state| state.name);
        let state = state.ok_or_else(|| lacks("an instance's state"))?.as_str().to_owned();
        let listed = match raw.block_device_mappings {
            None if state == "terminated" => Vec::new(),
            listed => listed.ok_or_else(|| lacks("an instance's block devices"))?,
        };
        let mut mappings = Vec::with_capacity(listed.len());
        for mapping in listed {
            let ebs = mapping.ebs.ok_or_else(|| lacks("a block device's volume"))?;
            if let Some(state) = attach_state(ebs.status.as_ref().map(|name| name.as_str())) {
                mappings.push(Mapping {
                    device: mapping.device_name.ok_or_else(|| lacks("a block device's name"))?,
                    volume: checked_id(ebs.volume_id, id::volume, "a block device's volume")?,
                    state,
                    card: ebs.ebs_card_index.unwrap_or(0),
                });
            }
        }
        Ok(Self {
            id,
            owner,
            instance_type: raw.instance_type.map(|name| name.as_str().to_owned()),
            state,
            reason: raw.state_reason.and_then(|reason| reason.code),
            can_hibernate: raw.hibernation_options.and_then(|set| set.configured) == Some(true),
            zone: raw.placement.and_then(|placement| placement.availability_zone),
            root_device: raw.root_device_name,
            mappings,
            tags: tags(raw.tags),
        })
    }

    pub(crate) fn mapping(&self, volume: &DiskId) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.volume == *volume)
    }
}

impl Volume {
    pub(crate) fn read(raw: sdk::Volume) -> Result<Self> {
        let state = raw.state.ok_or_else(|| lacks("a volume's state"))?.as_str().to_owned();
        let listed = match raw.attachments {
            None if state != "in-use" => Vec::new(),
            listed => listed.ok_or_else(|| lacks("the attachments of a volume in use"))?,
        };
        let (mut entries, mut managed_holders) = (Vec::new(), Vec::new());
        for entry in listed {
            let Some(state) = attach_state(entry.state.as_ref().map(|name| name.as_str())) else {
                continue;
            };
            match entry.instance_id.filter(|id| !id.is_empty()) {
                Some(instance) => entries.push(Entry {
                    instance: checked_id(Some(instance), id::instance, "an attachment's instance")?,
                    device: entry.device.ok_or_else(|| lacks("an attachment's device"))?,
                    state,
                    since: entry.attach_time.and_then(|time| time.try_into().ok()),
                }),
                None => managed_holders.push(
                    (entry.associated_resource.or(entry.instance_owning_service))
                        .ok_or_else(|| lacks("an attachment's holder"))?,
                ),
            }
        }
        Ok(Self {
            id: raw.volume_id.ok_or_else(|| lacks("a volume's ID"))?.into(),
            state,
            zone: raw.availability_zone,
            multi_zone: raw.multi_availability_zone_configuration.is_some(),
            multi_attach: raw.multi_attach_enabled == Some(true),
            entries,
            managed_holders,
            size_gib: raw.size.and_then(|size| size.try_into().ok()),
            tags: tags(raw.tags),
        })
    }

    pub(crate) fn entry(&self, instance: &InstanceId) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.instance == *instance)
    }
}

impl Entry {
    /// The time since its attach began; zero if that cannot be told.
    pub(crate) fn age(&self) -> Duration {
        self.since.and_then(|since| since.elapsed().ok()).unwrap_or_default()
    }
}
