//! Attaches and detaches Amazon EBS volumes.
//!
//! [`Aws`] implements [`VolumeProvider`](diskmoor_core::VolumeProvider) for one region of one
//! account.
//!
//! ```no_run
//! use diskmoor_aws::AwsBuilder;
//! use diskmoor_core::{AttachOptions, VolumeProvider};
//!
//! # async fn run() -> diskmoor_core::Result<()> {
//! let aws = AwsBuilder::from_env()?.pin_account("123456789012").build().await?;
//! let instance = "aws:///us-east-1a/i-0aaaaec4b77188b69".into();
//! let volume = "vol-072dfa20eef03dd38".into();
//! let attachment = aws.attach(&instance, &volume, &AttachOptions::default()).await?;
//! println!("look for {:?}", attachment.device_paths);
//! # Ok(())
//! # }
//! ```

mod account;
mod admit;
mod auth;
mod builder;
mod cards;
mod chain;
mod client;
mod config;
mod credentials;
mod device;
mod driver;
mod error;
mod id;
mod listing;
mod operation;
mod power;
mod profile;
mod quota;
mod transport;
mod view;
mod wire;
mod write;
mod xml;

pub use builder::{Aws, AwsBuilder};
pub use credentials::Credentials;
