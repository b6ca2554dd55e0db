//! `diskmoor stop INSTANCE`

use diskmoor::{Error, ErrorKind, PowerOffOptions};
use serde_json::json;

use crate::{context::Context, failure::Failure};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cloud's ID, a Node's providerID, a CSI node ID or a self link
    instance: String,
    /// Stop it even if that erases its local disks, such as an instance store
    #[arg(long)]
    discard_local_data: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<(), Failure> {
    let (provider, instance) = context.instance(&args.instance).await?;
    let options = PowerOffOptions::default().discard_local_data(args.discard_local_data);
    let spinner = context.begin_change(&format!("Powering {instance} off"));
    let power = provider.power_off(&instance, &options).await.map_err(with_advice)?;
    let text = match power.is_gone() {
        true => format!(
            "{instance} does not exist, so nothing was stopped. If it should, check the ID, the account and the region"
        ),
        false => format!("{instance} is stopped ({})", spinner.finish()),
    };
    context.answer(json!({ "power": power.to_string() }), text)
}

/// Names the flag, if the stop was refused for the sake of local disks.
pub(crate) fn with_advice(error: Error) -> Failure {
    let would_erase = error.kind() == ErrorKind::Conflict && error.message().contains("local data");
    Failure::from(error)
        .with_advice(would_erase.then_some("To accept that loss, add --discard-local-data."))
}
