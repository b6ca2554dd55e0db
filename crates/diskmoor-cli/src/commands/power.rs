//! `diskmoor power INSTANCE`

use serde_json::json;

use crate::{context::Context, failure::Failure};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cloud's ID, a Node's providerID, a CSI node ID or a self link
    instance: String,
}

pub(crate) async fn run(Args { instance }: Args, context: &Context) -> Result<(), Failure> {
    let (provider, instance) = context.instance(&instance).await?;
    let power = provider.power_state(&instance).await?.to_string();
    context.answer(json!({ "power": power }), &power)
}
