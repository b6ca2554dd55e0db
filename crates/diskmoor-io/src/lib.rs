//! HTTP, TLS, config files and secrets, as the diskmoor providers share them.
//!
//! This crate is internal and makes no API promise. Every failure is a [`diskmoor_core::Error`]
//! whose text holds no secret.

pub mod config;
pub mod http;
pub mod secrets;
pub mod text;
pub mod tls;

use diskmoor_core::{Error, ErrorKind};

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
