//! `diskmoor move DISK... --to INSTANCE`

use std::collections::BTreeSet;

use diskmoor::{
    AttachOptions, DiskId, Error, ErrorKind, InstanceId, PowerOffOptions, VolumeProvider,
};
use diskmoor_reconciler::{Grounds, GroupMove, Move, MoveOptions, Moved};
use serde_json::{Value, json};

use super::{attach::attachment_json, stop};
use crate::{context::Context, failure::Failure, plain_text};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cloud's ID, a CSI volume handle or a self link. None of several disks is attached until all are free
    #[arg(value_name = "DISK", required = true)]
    disks: Vec<String>,
    /// The instance that is to have the disks
    #[arg(long, value_name = "INSTANCE")]
    to: String,
    /// Vouch that the holder has unmounted the disk, so that it may be taken from one that runs
    #[arg(long)]
    unmounted: bool,
    /// Power off a holder that is not yet off, once the target is known to be fit
    #[arg(long, conflicts_with = "unmounted")]
    fence: bool,
    /// Fence the holder even if that erases its local disks, such as an instance store
    #[arg(long, requires = "fence")]
    discard_local_data: bool,
    /// Attach it read-only
    #[arg(long)]
    read_only: bool,
    /// Print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<(), Failure> {
    let (provider, mut instances, disks) = context.look_up(&[&args.to], &args.disks).await?;
    let to = instances.remove(0);
    let attach = AttachOptions::default().read_only(args.read_only);
    let power_off = PowerOffOptions::default().discard_local_data(args.discard_local_data);
    let options = MoveOptions::default()
        .unmounted(args.unmounted)
        .attach(attach)
        .fence(args.fence.then_some(power_off));
    let group = match GroupMove::plan(&*provider, &disks, &to, &options).await {
        Ok(group) => group,
        Err(error) => return Err(refusal(error, &*provider, &disks, &to, options).await),
    };
    // One disk is named as the user named it.
    let name =
        |plan: &Move| if let [only] = &disks[..] { only.clone() } else { plan.disk().clone() };
    let mut answers: Vec<_> =
        group.moves().iter().map(|plan| plan_json(plan, !args.dry_run)).collect();
    let lines = if args.dry_run {
        steps(group.moves(), name, &to)
    } else {
        let spinner = context.begin_change(&format!("Moving {} to {to}", args.disks.join(", ")));
        let results = group.run(&*provider).await.map_err(stop::with_advice)?;
        let (took, mut lines) = (spinner.finish(), Vec::new());
        for ((plan, moved), answer) in group.moves().iter().zip(results).zip(&mut answers) {
            let (disk, Moved { attachment, holder_started, .. }) = (name(plan), moved);
            lines.extend(
                plan.holder().map(|(holder, why)| format!("{disk} has left {holder}: {why}")),
            );
            lines.extend(
                holder_started
                    .then(|| "it was started meanwhile, and has lost the disk".to_owned()),
            );
            lines.push(format!("{disk} is attached to {to} ({took})"));
            lines.extend(
                attachment
                    .device_paths
                    .first()
                    .map(|path| format!("  device {path} (not checked)")),
            );
            answer["holder_started"] = holder_started.into();
            if let (Value::Object(answer), Value::Object(more)) =
                (answer, attachment_json(&attachment))
            {
                answer.extend(more);
            }
        }
        lines
    };
    let answer = match disks.len() {
        1 => answers.remove(0),
        _ => json!({"moved": !args.dry_run, "disks": answers}),
    };
    context.answer(answer, plain_text::lines(lines))
}

fn plan_json(plan: &Move, moved: bool) -> Value {
    json!({
        "moved": moved,
        "disk": plan.disk().as_str(),
        "from": plan.holder().map(|(holder, _)| holder.as_str()),
        "grounds": plan.holder().map(|(_, grounds)| grounds.as_str()),
        "to": plan.target().as_str(),
    })
}

/// What a dry run prints.
fn steps(moves: &[Move], name: impl Fn(&Move) -> DiskId, to: &InstanceId) -> Vec<String> {
    let holders = || moves.iter().filter_map(|plan| Some((plan, plan.holder()?)));
    let fenced = holders().filter(|(_, (_, why))| *why == Grounds::Fenced);
    let fenced: BTreeSet<_> = fenced.map(|(_, (holder, _))| holder).collect();
    let steps = (fenced.into_iter().map(|holder| format!("power {holder} off")))
        .chain(
            holders()
                .map(|(plan, (holder, why))| format!("detach {} from {holder}: {why}", name(plan))),
        )
        .chain(moves.iter().map(|plan| format!("attach {} to {to}", name(plan))));
    let words = std::iter::once("would").chain(std::iter::repeat("then"));
    words.zip(steps).map(|(word, step)| format!("{word} {step}")).collect()
}

/// Names `--unmounted` and `--fence` if only the holder's power is in the way.
async fn refusal(
    error: Error,
    provider: &dyn VolumeProvider,
    disks: &[DiskId],
    to: &InstanceId,
    options: MoveOptions,
) -> Failure {
    let is_cure = error.kind() == ErrorKind::Conflict
        && error.holders().len() == 1
        && !options.unmounted
        && GroupMove::plan(provider, disks, to, &options.unmounted(true)).await.is_ok();
    Failure::from(error).with_advice(
        is_cure.then_some("Once the disk is unmounted on its holder, run this with --unmounted. If the holder hangs, --fence powers it off."),
    )
}
