//! Logging in, keeping the token, and answering a 401, in the same way for every cloud.
//!
//! A cloud implements [`LogIn`], and sends each request through [`LoginCache::read`] or
//! [`LoginCache::write`]. Here a "token" is whatever a login yields: a bearer token, an access key
//! or a session.

mod cache;
mod method;
mod requests;

pub use cache::LoginCache;
pub use method::{Issued, KEY_PAUSE, LogIn, PASSWORD_PAUSE, Pause};
