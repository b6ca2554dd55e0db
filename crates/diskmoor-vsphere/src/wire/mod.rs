//! What vCenter's answers say, as far as it matters here.

mod devices;
mod service;
mod task;
mod vm;

pub(crate) use devices::{Bus, Devices, VirtualDisk};
pub(crate) use service::{ApiVersion, Content};
pub(crate) use task::{Task, TaskState};
pub(crate) use vm::Vm;
