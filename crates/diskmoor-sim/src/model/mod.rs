//! One model of a cloud, which knows no wire protocol.

mod auth;
mod clock;
mod lifecycle;
mod operation;
mod operation_id;
mod past;
mod power;
mod quota;
mod record;
mod resource;
mod schedule;
mod world;

pub(crate) use self::clock::time_of_day;
pub use auth::Auth;
pub use operation::{
    Change, Failure, Fate, Hold, NewOperation, Operation, OperationState, PowerChange, Timing,
    Until,
};
pub use operation_id::OperationId;
pub use past::{Revision, Staleness};
pub use quota::{Bucket, Quotas};
pub use record::{Event, Record};
pub use resource::{Attrs, Disk, DiskSpec, Instance, InstanceSpec, Link, Phase, Power};
pub use world::{Deletion, Refusal, World};
