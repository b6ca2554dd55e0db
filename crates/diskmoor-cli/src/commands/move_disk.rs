//! `diskmoor move DISK --to INSTANCE`

use diskmoor::{
    AttachOptions, DiskId, Error, ErrorKind, InstanceId, PowerOffOptions, VolumeProvider,
};
use diskmoor_reconciler::{Grounds, Move, MoveOptions, Moved};
use serde_json::{Value, json};

use super::{attach::attachment_json, stop};
use crate::{context::Context, failure::Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cloud's ID, a CSI volume handle or a self link
    disk: String,
    /// The instance that is to have the disk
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
    let (provider, to, disk) = context.pair(&args.to, &args.disk).await?;
    let attach = AttachOptions::default().read_only(args.read_only);
    let power_off = PowerOffOptions::default().discard_local_data(args.discard_local_data);
    let options = MoveOptions::default()
        .unmounted(args.unmounted)
        .attach(attach)
        .fence(args.fence.then_some(power_off));
    let plan = match Move::plan(&*provider, &disk, &to, &options).await {
        Ok(plan) => plan,
        Err(error) => return Err(refusal(error, &*provider, &disk, &to, options).await),
    };

    let fenced = plan.holder().filter(|(_, grounds)| *grounds == Grounds::Fenced);
    let mut steps = Vec::from_iter(fenced.map(|(holder, _)| format!("power {holder} off")));
    steps.extend(plan.holder().map(|(holder, why)| format!("detach {disk} from {holder}: {why}")));
    steps.push(format!("attach {disk} to {to}"));
    let mut answer = json!({
        "moved": !args.dry_run,
        "disk": plan.disk().as_str(),
        "from": plan.holder().map(|(holder, _)| holder.as_str()),
        "grounds": plan.holder().map(|(_, grounds)| grounds.as_str()),
        "to": plan.target().as_str(),
    });
    if args.dry_run {
        let steps = ["would", "then", "then"]
            .iter()
            .zip(steps)
            .map(|(word, step)| format!("{word} {step}"));
        return context.answer(answer, output::lines(steps));
    }

    let spinner = context.begin_change(&format!("Moving {disk} to {to}"));
    let Moved { attachment, holder_started, .. } =
        plan.run(&*provider).await.map_err(stop::with_advice)?;
    answer["holder_started"] = holder_started.into();
    let from = plan.holder().map(|(holder, why)| format!("{disk} has left {holder}: {why}"));
    let mut lines = Vec::from_iter(from);
    lines.extend(
        holder_started.then(|| "it was started meanwhile, and has lost the disk".to_owned()),
    );
    lines.push(format!("{disk} is attached to {to} ({})", spinner.finish()));
    lines.extend(attachment.device_paths.first().map(|path| format!("  device {path}")));
    if let (Value::Object(answer), Value::Object(more)) =
        (&mut answer, attachment_json(&attachment))
    {
        answer.extend(more);
    }
    context.answer(answer, output::lines(lines))
}

/// Names `--unmounted` and `--fence` if only the holder's power is in the way.
async fn refusal(
    error: Error,
    provider: &dyn VolumeProvider,
    disk: &DiskId,
    to: &InstanceId,
    options: MoveOptions,
) -> Failure {
    let is_cure = error.kind() == ErrorKind::Conflict
        && !error.holders().is_empty()
        && !options.unmounted
        && Move::plan(provider, disk, to, &options.unmounted(true)).await.is_ok();
    Failure::from(error).with_advice(
        is_cure.then_some("Once the disk is unmounted on its holder, run this with --unmounted. If the holder hangs, --fence powers it off."),
    )
}
