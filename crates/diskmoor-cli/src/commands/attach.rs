//! `diskmoor attach INSTANCE DISK`

use std::time::Duration;

use diskmoor::{AttachOptions, Attachment};
use serde_json::{Value, json};

use crate::{args::duration, context::Context, failure::Failure, guest::SELF, plain_text};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cloud's ID, a Node's providerID, a CSI node ID, a self link, or `self` for this machine
    instance: String,
    /// The cloud's ID, a CSI volume handle, a self link, name:NAME or tag:KEY=VALUE
    disk: String,
    /// Have the cloud refuse writes; fails where it cannot
    #[arg(long)]
    read_only: bool,
    /// Let other instances hold the disk too, if it was made for that
    #[arg(long)]
    shared: bool,
    /// A setting of this cloud's own, such as cachingMode=None on Azure
    #[arg(long = "setting", value_name = "NAME=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
    /// Wait for the disk's block device on this machine, check it, and print only its path
    #[arg(long)]
    wait_device: bool,
    /// How long to wait for the device after the attach
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration, requires = "wait_device")]
    device_timeout: Duration,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<(), Failure> {
    let (provider, instance, disk) = context.pair(&args.instance, &args.disk).await?;
    let mut options = AttachOptions::default().read_only(args.read_only).shared(args.shared);
    options.settings.extend(args.settings);
    if args.wait_device && args.instance != SELF {
        context.guest.confirm(&instance, &*provider).await?;
    }

    let spinner = context.begin_change(&format!("Attaching {disk} to {instance}"));
    let attachment = provider.attach(&instance, &disk, &options).await?;
    if args.wait_device {
        let found = context.guest.guest().wait_for_device(&attachment, args.device_timeout).await;
        drop(spinner);
        let device = found.map_err(|error| {
            let text = format!("{disk} remains attached to {instance}");
            error.with_context(text).with_may_have_happened(true)
        })?;
        let (mut answer, path) = (attachment_json(&attachment), device.path.display().to_string());
        answer["device"] = path.as_str().into();
        answer["evidence"] = device.evidence.as_str().into();
        return context.answer(answer, plain_text::lines([path]));
    }
    let mode = if attachment.read_only { ", read-only" } else { "" };
    let mut lines = vec![format!("{disk} is attached to {instance}{mode} ({})", spinner.finish())];
    for (position, path) in attachment.device_paths.iter().enumerate() {
        lines.push(format!("{:>8} {path}", if position == 0 { "device" } else { "or" }));
    }
    context.answer(attachment_json(&attachment), plain_text::lines(lines))
}

pub(crate) fn attachment_json(attachment: &Attachment) -> Value {
    json!({
        "device": attachment.device_paths.first(),
        "device_paths": attachment.device_paths,
        "serial": attachment.serial,
        "lun": attachment.lun,
        "read_only": attachment.read_only,
        "publish_context": attachment.publish_context,
    })
}
