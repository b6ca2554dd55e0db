//! `diskmoor disk DISK`

use diskmoor::{
    AttachState, DiskId, DiskStatus, InstanceId, PowerState, Presence, Result, VolumeProvider,
    VolumeProviderExt,
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    failure::{Failure, error_json},
    output::table,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cloud's ID, a CSI volume handle or a self link
    disk: String,
}

struct Holder {
    instance: InstanceId,
    state: AttachState,
    power: Result<Presence<PowerState>>,
    boots_from_it: bool,
}

pub(crate) async fn run(Args { disk }: Args, context: &Context) -> Result<(), Failure> {
    let (provider, _, mut disks) = context.look_up(&[] as &[&str], &[disk]).await?;
    let disk = disks.remove(0);
    let Presence::Present(status) = provider.inspect_disk(&disk).await? else {
        let answer = json!({ "exists": false, "state": "gone", "zones": [], "holders": [] });
        return context.answer(answer, format!("{disk} does not exist"));
    };
    let holders = read_holders(&*provider, &status).await;
    let (advice, words) = next_step(&disk, &holders);
    let command = words.map(|words| context.command_line(&words));
    let stop = to_stop(&holders).filter(|_| provider.capabilities().power_control);
    let stop = stop.map(|holder| context.command_line(&["stop", holder.as_str()]));

    let answer = json!({
        "exists": true,
        "id": status.id.as_str(),
        "state": status.cloud_state,
        "zones": status.zones,
        "shareable": status.shareable,
        "holders": holders.iter().map(holder_json).collect::<Value>(),
        "advice": advice,
        "next_command": command,
        "stop_command": stop,
    });
    let mut text = format!("{}\n\n{advice}", facts(&status, &holders));
    if let Some(command) = command {
        text = format!("{text}\n  {command}");
    }
    if let Some(stop) = stop {
        text = format!(
            "{text}\nIf the holder hangs or must not resume, power it off first:\n  {stop}"
        );
    }
    match holders.into_iter().find_map(|holder| holder.power.err()) {
        None => context.answer(answer, text),
        Some(error) => {
            context.tell(text)?;
            let error = error.with_context("cannot read a holder's power");
            Err(Failure::from(error).with_partial_answer(answer))
        }
    }
}

async fn read_holders(provider: &dyn VolumeProvider, disk: &DiskStatus) -> Vec<Holder> {
    let ids: Vec<_> = disk.holders.keys().cloned().collect();
    let mut inspected = provider.inspect_instances(&ids).await;
    let mut holders = Vec::new();
    for (instance, &state) in &disk.holders {
        let (power, boots_from_it) = match inspected.remove(instance) {
            Some(Ok(Presence::Present(status))) => {
                let boots = status.disks.get(&disk.id).is_some_and(|held| held.boot);
                (Ok(Presence::Present(status.power)), boots)
            }
            Some(Ok(Presence::Gone)) => (Ok(Presence::Gone), false),
            // An instance on a lost host has no readable disks, and still has a power state.
            _ => (provider.power_state(instance).await, false),
        };
        holders.push(Holder { instance: instance.clone(), state, power, boots_from_it });
    }
    holders
}

/// Advice, and a command that does no harm even if it is run at once or much later.
fn next_step<'a>(disk: &'a DiskId, holders: &'a [Holder]) -> (&'static str, Option<Vec<&'a str>>) {
    let disk = disk.as_str();
    let cannot_write =
        |holder: &&Holder| holder.power.as_ref().is_ok_and(Presence::is_stopped_or_gone);
    let Some(holder) = holders.iter().find(cannot_write).or(holders.first()) else {
        return ("No instance holds it. To attach it:", Some(vec!["attach", "INSTANCE", disk]));
    };
    let look_again = vec!["disk", disk];
    let detach = vec!["detach", holder.instance.as_str(), disk, "--only-if-stopped"];
    let (advice, command) = match holder.power {
        _ if holder.boots_from_it => return ("It is a boot disk, which is never detached.", None),
        Ok(Presence::Gone) => ("The holder is gone. To clear its record:", detach),
        Ok(Presence::Present(PowerState::Stopped)) => {
            ("The holder is stopped and cannot write. To free the disk:", detach)
        }
        _ if holder.state != AttachState::Attached => {
            ("A change is under way. To see how it ends:", look_again)
        }
        Ok(Presence::Present(PowerState::Running)) => (
            "The holder may be writing to it. Stop the holder and run this, or unmount the disk \
             there and run it without --only-if-stopped:",
            detach,
        ),
        Ok(Presence::Present(PowerState::Suspended)) => {
            ("The holder can resume with the disk mounted. Stop it fully, then:", detach)
        }
        _ => ("The holder may still write. Once it is known to be stopped:", detach),
    };
    (advice, Some(command))
}

/// The only holder, if a power-off would free the disk from it. Only the user can know whether that
/// machine may be lost, so this is never the next command.
fn to_stop(holders: &[Holder]) -> Option<&InstanceId> {
    let [holder] = holders else { return None };
    let is_on =
        matches!(holder.power, Ok(Presence::Present(PowerState::Running | PowerState::Suspended)));
    (is_on && !holder.boots_from_it).then_some(&holder.instance)
}

fn holder_json(holder: &Holder) -> Value {
    let mut json = json!({
        "instance": holder.instance.as_str(),
        "state": holder.state.as_str(),
        "boot": holder.boots_from_it,
    });
    match &holder.power {
        Ok(power) => json["power"] = power.to_string().into(),
        Err(error) => json["error"] = error_json(error),
    }
    json
}

fn facts(status: &DiskStatus, holders: &[Holder]) -> String {
    let row = |name: &str, value: String| [name.to_owned(), value];
    let sharing = if status.shareable { ", shareable" } else { "" };
    let mut rows = vec![
        row("disk", status.id.to_string()),
        row("state", format!("{}{sharing}", status.cloud_state)),
    ];
    rows.extend(status.zones.iter().map(|zone| row("zone", zone.clone())));
    rows.extend(holders.iter().map(|Holder { instance, state, power, .. }| {
        let power = power.as_ref().map_or("power not read".to_owned(), ToString::to_string);
        row("holder", format!("{instance} ({power}, {state})"))
    }));
    table(&rows)
}
