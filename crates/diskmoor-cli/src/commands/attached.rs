//! `diskmoor attached INSTANCE DISK...`

use diskmoor::{DiskId, ErrorKind};
use serde_json::{Map, json};

use crate::{context::Context, failure::Failure, id_list, output::table};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cloud's ID, a Node's providerID, a CSI node ID or a self link
    instance: String,
    /// The disks, or - to read one a line from standard input
    #[arg(required = true, value_name = "DISK")]
    disks: Vec<String>,
}

pub(crate) async fn run(Args { instance, disks }: Args, context: &Context) -> Result<(), Failure> {
    let disks: Vec<_> = id_list::expand(disks).await?.into_iter().map(DiskId::from).collect();
    let ids: Vec<_> = disks.iter().map(DiskId::as_str).chain([&*instance]).collect();
    let provider = context.provider(&ids).await?;
    let answers = provider.disks_are_attached(&instance.into(), &disks).await?;

    let mut attached = Map::new();
    let mut rows = Vec::new();
    for disk in &disks {
        let no_answer = || Failure::new(ErrorKind::Other, format!("no answer for {disk}"));
        let held = *answers.get(disk).ok_or_else(no_answer)?;
        attached.insert(disk.to_string(), held.into());
        rows.push([disk.to_string(), if held { "attached" } else { "not attached" }.to_owned()]);
    }
    context.answer(json!({ "attached": attached }), table(&rows))
}
