//! What each fuzz target checks.
//!
//! The providers' parsers are private, and two of their crates take minutes to compile, so their
//! files are compiled here as modules.

// Only a part of each borrowed file is called.
#![allow(dead_code, unused_imports)]

#[path = "../../crates/diskmoor-aws/src/id.rs"]
mod aws_id;
#[path = "../../crates/diskmoor-aws/src/xml/scan.rs"]
mod aws_xml;
#[path = "../../crates/diskmoor-azure/src/id.rs"]
mod azure_id;
#[path = "../../crates/diskmoor-gce/src/id.rs"]
mod gce_id;
#[path = "../../crates/diskmoor-cli/src/id_list/parse.rs"]
mod id_list;
#[path = "../../crates/diskmoor-openstack/src/id.rs"]
mod openstack_id;

// These are reached through `crate::`, so they keep their own names.
#[path = "../../crates/diskmoor-azure/src/cloud.rs"]
mod cloud;
#[path = "../../crates/diskmoor-vsphere/src/error.rs"]
mod error;
#[path = "../../crates/diskmoor-vsphere/src/id.rs"]
mod id;
#[path = "../../crates/diskmoor-vsphere/src/soap/mod.rs"]
mod soap;
#[path = "../../crates/diskmoor-vsphere/src/wire/mod.rs"]
mod wire;

mod files;
mod identifiers;
mod replies;

pub use files::{config, scenario};
pub use identifiers::ids;
pub use replies::xml;
