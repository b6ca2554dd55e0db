//! `diskmoor self`

use serde_json::json;

use crate::{context::Context, failure::Failure, plain_text};

pub(crate) async fn run(context: &Context) -> Result<(), Failure> {
    let identity = context.guest.identify().await?;
    let answer = json!({
        "provider": identity.cloud,
        "instance": identity.instance.as_str(),
        "source": identity.source.as_str(),
    });
    context.answer(answer, plain_text::lines([identity.instance.to_string()]))
}
