//! `diskmoor attached INSTANCE DISK...`

use diskmoor::ErrorKind;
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
    let typed = id_list::expand(disks).await?;
    let (provider, instances, disks) = context.look_up(&[instance], &typed).await?;
    let answers = provider.disks_are_attached(&instances[0], &disks).await?;

    let mut attached = Map::new();
    let mut rows = Vec::new();
    for (typed, disk) in typed.into_iter().zip(&disks) {
        let no_answer = || Failure::new(ErrorKind::Other, format!("no answer for {disk}"));
        let held = *answers.get(disk).ok_or_else(no_answer)?;
        attached.insert(typed.clone(), held.into());
        rows.push([typed, if held { "attached" } else { "not attached" }.to_owned()]);
    }
    context.answer(json!({ "attached": attached }), table(&rows))
}
