//! `diskmoor detach INSTANCE DISK`

use diskmoor::{DetachOptions, DiskId, InstanceId};
use serde_json::json;

use crate::{context::Context, failure::Failure};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cloud's ID, a Node's providerID, a CSI node ID or a self link
    instance: String,
    /// The cloud's ID, a CSI volume handle or a self link
    disk: String,
    /// Use the cloud's forced detach, which can lose unflushed writes
    #[arg(long)]
    force: bool,
    /// Refuse unless the instance is stopped or gone
    #[arg(long)]
    only_if_stopped: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<(), Failure> {
    let provider = context.provider(&[&args.instance, &args.disk]).await?;
    let (instance, disk) = (InstanceId::from(args.instance), DiskId::from(args.disk));
    let options = DetachOptions::default().force(args.force).only_if_stopped(args.only_if_stopped);

    let spinner = context.begin_change(&format!("Detaching {disk} from {instance}"));
    provider.detach(&instance, &disk, &options).await?;
    let text = format!("{disk} is detached from {instance} ({})", spinner.finish());
    context.answer(json!({ "detached": true }), text)
}
