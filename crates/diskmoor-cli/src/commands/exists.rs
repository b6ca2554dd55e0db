//! `diskmoor exists INSTANCE`

use serde_json::json;

use crate::{context::Context, failure::Failure};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cloud's ID, a Node's providerID, a CSI node ID or a self link
    instance: String,
}

pub(crate) async fn run(Args { instance }: Args, context: &Context) -> Result<(), Failure> {
    let (provider, instance) = context.instance(&instance).await?;
    let exists = provider.instance_exists(&instance).await?;
    let verdict = if exists { "exists" } else { "does not exist" };
    context.answer(json!({ "exists": exists }), format!("{instance} {verdict}"))
}
