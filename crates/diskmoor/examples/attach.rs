//! Attaches a disk on whichever cloud the IDs belong to, and prints where the node will find it.
//!
//! `cargo run --example attach -- INSTANCE DISK`

use std::{process::ExitCode, time::Duration};

use diskmoor::{AttachOptions, DiskId, ErrorKind, InstanceId, Result};

#[tokio::main]
async fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [instance, disk] = &args[..] else {
        eprintln!("usage: attach INSTANCE DISK");
        return ExitCode::from(2);
    };
    match attach(&InstanceId::new(instance), &DiskId::new(disk)).await {
        Ok(paths) => {
            println!("{}", paths.join("\n"));
            return ExitCode::SUCCESS;
        }
        Err(error) if error.kind() == ErrorKind::AttachedElsewhere => {
            eprintln!("the disk is held by {:?}", error.holders());
        }
        Err(error) if error.may_have_happened() => {
            eprintln!("{error}; repeat to learn the outcome")
        }
        Err(error) => eprintln!("{error}"),
    }
    ExitCode::FAILURE
}

async fn attach(instance: &InstanceId, disk: &DiskId) -> Result<Vec<String>> {
    let cloud = diskmoor::provider_for(instance).await?;
    let attached = cloud.attach(instance, disk, &AttachOptions::default()).await;
    cloud.shutdown(Duration::from_secs(5)).await;
    Ok(attached?.device_paths)
}
