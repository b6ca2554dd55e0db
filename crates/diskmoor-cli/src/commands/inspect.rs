//! `diskmoor inspect INSTANCE... | -`

use diskmoor::{Error, ErrorKind, InstanceStatus, Presence, plain_line};
use serde_json::{Map, Value, json};

use crate::{
    context::Context,
    failure::{Failure, error_json},
    id_list,
    output::table,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The instances, or - to read one a line from standard input
    #[arg(required = true, value_name = "INSTANCE")]
    instances: Vec<String>,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<(), Failure> {
    let typed = id_list::expand(args.instances).await?;
    if typed.is_empty() {
        return context.answer(json!({ "instances": {} }), "The list names no instance.");
    }
    let (provider, ids, _) = context.look_up(&typed, &[] as &[&str]).await?;
    let results = provider.inspect_instances(&ids).await;

    let mut instances = Map::new();
    let mut lines = Vec::new();
    let mut errors = Vec::new();
    for (typed, id) in typed.into_iter().zip(&ids) {
        let no_answer = || Err(Error::new(ErrorKind::Other, "the provider gave no answer"));
        let (json, text) = match results.get(id).cloned().unwrap_or_else(no_answer) {
            Ok(Presence::Present(status)) => (status_json(&status), status_text(&status)),
            Ok(Presence::Gone) => (json!({ "power": "gone", "disks": {} }), "gone".to_owned()),
            Err(error) => {
                let entry = (json!({ "error": error_json(&error) }), format!("error: {error}"));
                errors.push(error);
                entry
            }
        };
        instances.insert(typed.clone(), json);
        lines.push(format!("{}  {text}", plain_line(typed)));
    }

    let (answer, text) = (json!({ "instances": instances }), lines.join("\n"));
    let Some(first) = errors.first().cloned() else { return context.answer(answer, text) };
    context.tell(text)?;
    let summary = format!("no answer for {} of {} instances", errors.len(), ids.len());
    Err(Failure::from(first.with_context(summary)).with_partial_answer(answer))
}

fn status_json(status: &InstanceStatus) -> Value {
    let disks = status.disks.iter().map(|(id, disk)| {
        let device = disk.attachment.as_ref().and_then(|found| found.device_paths.first());
        (id.as_str(), json!({ "state": disk.state.as_str(), "boot": disk.boot, "device": device }))
    });
    json!({
        "id": status.id.as_str(),
        "power": status.power.as_str(),
        "cloud_state": status.cloud_state,
        "zone": status.zone,
        "disks": disks.collect::<Value>(),
    })
}

fn status_text(status: &InstanceStatus) -> String {
    let mut text = status.power.to_string();
    if !status.cloud_state.eq_ignore_ascii_case(&text) {
        text = format!("{text} ({})", status.cloud_state);
    }
    if let Some(zone) = &status.zone {
        text = format!("{text} in {zone}");
    }
    let rows = status.disks.iter().map(|(id, disk)| {
        let device = disk.attachment.as_ref().and_then(|found| found.device_paths.first());
        let detail = if disk.boot { "boot disk" } else { device.map_or("", String::as_str) };
        [format!("  {id}"), disk.state.to_string(), detail.to_owned()]
    });
    format!("{}\n{}", plain_line(text), table(&rows.collect::<Vec<_>>())).trim_end().to_owned()
}
