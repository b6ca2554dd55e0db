//! The HTTP client, its replies and its failures.

mod client;
mod failure;
mod origin;
mod pages;
mod reply;

pub use client::{MAX_IDLE_CONNECTIONS, USER_AGENT, client, client_with, send};
pub use failure::{Stage, status_kind, transport_error, transport_failure};
pub use origin::Origin;
pub use pages::{MAX_PAGES, Pages};
pub use reply::{MAX_REPLY_BYTES, Reply, decode_json, retry_after};
