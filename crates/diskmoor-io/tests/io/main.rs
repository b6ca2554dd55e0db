//! The shared I/O, against files and loopback servers of its own.

#![cfg(test)]

mod config;
mod http;
mod secrets;
mod server;
mod tls;
