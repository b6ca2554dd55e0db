//! `diskmoor start INSTANCE`

use diskmoor::{PowerOnOptions, PowerState};
use serde_json::json;

use crate::{context::Context, failure::Failure};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cloud's ID, a Node's providerID, a CSI node ID or a self link
    instance: String,
}

pub(crate) async fn run(Args { instance }: Args, context: &Context) -> Result<(), Failure> {
    let (provider, instance) = context.instance(&instance).await?;
    let spinner = context.begin_change(&format!("Powering {instance} on"));
    provider.power_on(&instance, &PowerOnOptions::default()).await?;
    let text = format!("{instance} is running ({})", spinner.finish());
    context.answer(json!({ "power": PowerState::Running.as_str() }), text)
}
