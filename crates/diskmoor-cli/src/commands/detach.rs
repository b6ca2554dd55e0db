//! `diskmoor detach INSTANCE DISK`

use std::{slice::from_ref, time::Duration};

use diskmoor::{
    DetachOptions, DiskId, Error, ErrorKind, InstanceId, Presence, Result, VolumeProvider,
};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{context::Context, failure::Failure, plain_text::lines, progress::Spinner};

/// The read before a detach only improves the answer's words, so it must not hold the detach up.
const LONGEST_READ: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cloud's ID, a Node's providerID, a CSI node ID or a self link
    instance: String,
    /// The cloud's ID, a CSI volume handle or a self link
    disk: String,
    /// Use the cloud's forced detach, which can lose unflushed writes
    #[arg(long)]
    force: bool,
    /// Refuse unless the instance is stopped or gone
    #[arg(long)]
    only_if_stopped: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// How the disk stood before the detach.
struct Before {
    /// The canonical IDs.
    instance: InstanceId,
    disk: DiskId,
    /// Whether the instance or the disk shows the attachment. Only the disk shows a record that is
    /// left over from a gone instance.
    was_attached: Result<bool>,
    /// The disk's other holders.
    others: Result<Presence<Vec<InstanceId>>>,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<(), Failure> {
    let (provider, instance, disk) = context.pair(&args.instance, &args.disk).await?;
    let options = DetachOptions::default().force(args.force).only_if_stopped(args.only_if_stopped);
    let can_force = provider.capabilities().force_detach;
    if args.force && !can_force {
        let message = format!("{} has no forced detach", provider.name());
        return Err(Failure::new(ErrorKind::Unsupported, message));
    }
    if args.dry_run {
        return dry_run(&*provider, &instance, &disk, &options, context).await;
    }

    let spinner = Spinner::start(&format!("Reading {disk}"));
    let limit = LONGEST_READ.min(context.tuning().timeout / 2);
    let before = timeout(limit, Before::read(&*provider, &instance, &disk)).await;
    let before = before.ok().and_then(Result::ok);
    let was_attached = before.as_ref().and_then(|before| before.was_attached.clone().ok());
    drop(spinner);

    // The detach runs whatever was read: only it waits for changes that are under way.
    let spinner = context.begin_change(&format!("Detaching {disk} from {instance}"));
    if let Err(error) = provider.detach(&instance, &disk, &options).await {
        // Forcing is no cure for a cloud that cannot be reached.
        let was_reached = was_attached == Some(true) || error.may_have_happened();
        let suggests_force = can_force && !args.force && was_reached && is_stuck(&error);
        return Err(Failure::from(error).with_advice(suggests_force.then_some(
            "If it stays stuck, --force uses the cloud's forced detach, which can lose unflushed \
             writes.",
        )));
    }
    let took = spinner.finish();
    let outcome = match was_attached {
        Some(false) if is_gone(&*provider, &instance, limit).await => {
            format!("{instance} does not exist: there was nothing to detach")
        }
        Some(false) => {
            format!("{disk} was not attached to {instance}: there was nothing to detach")
        }
        _ => format!("{disk} is detached from {instance} ({took})"),
    };
    let answer = json!({
        "detached": true,
        "was_attached": was_attached,
        "holders": before.as_ref().and_then(|before| before.holders_json(false)),
    });
    let others = before.as_ref().and_then(Before::describe_others);
    context.answer(answer, lines([outcome].into_iter().chain(others)))
}

/// A mistyped instance has nothing to detach either, so the answer should tell the two apart.
async fn is_gone(provider: &dyn VolumeProvider, instance: &InstanceId, limit: Duration) -> bool {
    matches!(timeout(limit, provider.instance_exists(instance)).await, Ok(Ok(false)))
}

/// Whether the deadline passed while the cloud worked on the detach, or put it off.
fn is_stuck(error: &Error) -> bool {
    match error.kind() {
        ErrorKind::Timeout => true,
        ErrorKind::Conflict => error.is_retryable(),
        _ => false,
    }
}

/// Gives the refusals that reads can foresee.
async fn dry_run(
    provider: &dyn VolumeProvider,
    instance: &InstanceId,
    disk: &DiskId,
    options: &DetachOptions,
    context: &Context,
) -> Result<(), Failure> {
    let before = Before::read(provider, instance, disk).await?;
    let was_attached = before.was_attached.clone()?;
    let outcome = if was_attached {
        let refuse = |why: &str| {
            Failure::new(
                ErrorKind::Conflict,
                format!("cannot detach {disk} from {instance}: {why}"),
            )
        };
        let status = provider.inspect_instances(from_ref(&before.instance)).await;
        if let Some(Ok(Presence::Present(status))) = status.get(&before.instance)
            && status.disks.get(&before.disk).is_some_and(|held| held.boot)
        {
            return Err(refuse("it is the instance's boot disk, which is never detached"));
        }
        let power = provider.power_state(&before.instance).await?;
        if options.only_if_stopped && !power.is_stopped_or_gone() {
            return Err(refuse(&format!("the instance is not stopped: its power is {power}")));
        }
        let how = if options.force { " by force" } else { "" };
        format!("would detach {disk}{how} from {instance}, which is {power}")
    } else if is_gone(provider, instance, LONGEST_READ).await {
        format!("{instance} does not exist: there is nothing to detach")
    } else {
        format!("{disk} is not attached to {instance}: there is nothing to detach")
    };
    let answer = json!({
        "detached": false,
        "was_attached": was_attached,
        "holders": before.holders_json(was_attached),
    });
    context.answer(answer, lines([outcome].into_iter().chain(before.describe_others())))
}

impl Before {
    async fn read(
        provider: &dyn VolumeProvider,
        instance: &InstanceId,
        disk: &DiskId,
    ) -> Result<Self> {
        let disk = provider.resolve_disk(disk, Some(instance)).await?;
        let instance = provider.resolve_instance(instance).await?;
        let (on_instance, mut statuses) = tokio::join!(
            provider.disks_are_attached(&instance, from_ref(&disk)),
            provider.inspect_disks(from_ref(&disk)),
        );
        let no_answer = || Error::new(ErrorKind::Other, format!("no answer for {disk}"));
        let on_instance = on_instance.and_then(|all| all.get(&disk).copied().ok_or_else(no_answer));
        let status = statuses.remove(&disk).unwrap_or_else(|| Err(no_answer()));
        let on_disk = status.clone().map(|status| {
            status.present().is_some_and(|status| status.holders.contains_key(&instance))
        });
        let was_attached = match (on_instance, on_disk) {
            (Ok(true), _) | (_, Ok(true)) => Ok(true),
            (on_instance, on_disk) => on_instance.and(on_disk),
        };
        let others = status.map(|status| {
            status.map(|status| status.holders.into_keys().filter(|id| *id != instance).collect())
        });
        Ok(Self { instance, disk, was_attached, others })
    }

    /// `None` if the disk could not be read.
    fn holders_json(&self, instance_keeps_it: bool) -> Option<Value> {
        let others = self.others.as_ref().ok()?.as_ref().present().into_iter().flatten();
        let holders = instance_keeps_it.then_some(&self.instance).into_iter().chain(others);
        Some(holders.map(InstanceId::as_str).collect())
    }

    fn describe_others(&self) -> Option<String> {
        let Presence::Present(others) = self.others.as_ref().ok()? else {
            return Some("The disk does not exist.".to_owned());
        };
        let names: Vec<_> = others.iter().map(InstanceId::as_str).collect();
        match (names.is_empty(), &self.was_attached) {
            (true, Ok(false)) => Some("No instance holds it.".to_owned()),
            (true, _) => None,
            (false, Ok(true)) => Some(format!("It stays attached to {}.", names.join(", "))),
            (false, _) => Some(format!("It is held by {}.", names.join(", "))),
        }
    }
}
