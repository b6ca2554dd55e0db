//! What every diskmoor provider shares. Internal: pinned with `=`, and outside the API promise.
//!
//! A cloud implements [`Driver`], and [`Engine`] turns that into a provider that keeps the contract.
//!
//! # Where things are
//!
//! ```text
//! engine ─► runner ◄─► scheduler      decides, with no I/O
//!   │         ├─► power_io            does a power change's I/O
//!   │         └─► batch_io ─► plan    does a batch's, and says what a read means for a change
//!   └─► questions, inspect    │
//!             └─► reads ◄─────┘       collects concurrent reads
//!                   └─► lists ─► Driver ─► Calls      paces, retries and counts each request
//! ```
//!
//! - A **change** is one wanted attach or detach. Callers only wait for it, and repeated calls share
//!   it. It can be cancelled until its first send. From then on its **outcome is unknown**, and it
//!   runs, with or without a caller, until a read or a poll tells or the follow limit passes.
//! - A **power change** is the same for one wanted power-off or power-on. It needs no batch.
//! - A **batch** is the changes on one instance that are read together and share at most one write.
//!   Every batch begins with a fresh read, so a retry is never a blind resend.
//! - **Gone** means that the cloud has said, of that very instance or disk, that it does not exist.
//!
//! Begin with `scheduler/mod.rs`, which has the state diagram and a worked example.
//!
//! Time comes from Tokio and randomness from [`Calls`], and every map is ordered, so a run on a
//! paused clock with a fixed seed always goes the same way.

mod batch_io;
mod bucket;
mod calls;
mod checks;
mod cloud;
mod concurrency;
mod context;
mod delegate;
mod driver;
mod engine;
mod errors;
mod goal;
mod inspect;
mod listing;
mod lists;
mod messages;
mod outcomes;
mod own_operations;
mod plan;
mod power_io;
mod profile;
mod questions;
mod reads;
mod runner;
mod schedule;
mod scheduler;
mod telemetry;
mod timers;

pub use calls::{Calls, Charge, Quota};
pub use driver::{Change, DiskRead, Driver, Earlier, Intent, Link, Progress, Purpose, SharedReads};
pub use engine::Engine;
pub use goal::{Goal, PowerGoal};
pub use listing::{DiskMatches, InstanceMatches, Matches};
pub use lists::split_by;
pub use own_operations::{OwnOperation, OwnOperations};
pub use profile::{Polling, Profile};
pub use schedule::Schedule;

#[doc(hidden)]
pub use diskmoor_core as __core;
