//! The worker's side: makes a call, and puts its answer as claims.

use std::{collections::BTreeMap, sync::Arc};

use diskmoor::{
    AttachOptions, DetachOptions, DiskId, ErrorKind, InstanceId, PowerState, Presence, Result,
    VolumeProvider,
};
use tokio::time::{sleep, timeout};

use super::call::{Call, Claim, Ended, Operation, Outcome, Pair, now};

/// Makes `call` in a task of its own, which prints the [`Ended`] as a line of JSON.
pub(crate) fn begin(provider: Arc<dyn VolumeProvider>, call: Call) {
    tokio::spawn(async move {
        let ended = make(&*provider, call).await;
        println!("{}", serde_json::to_string(&ended).unwrap_or_else(|error| error.to_string()));
    });
}

async fn make(provider: &dyn VolumeProvider, call: Call) -> Ended {
    sleep(call.delay).await;
    let mut claims = Vec::new();
    let began = now();
    let work = perform(provider, &call.operation, &mut claims);
    let result = match call.abandon_after {
        Some(patience) => timeout(patience, work).await.ok(),
        None => Some(work.await),
    };
    let ended = now();
    let outcome = match result {
        None => Outcome::Abandoned,
        Some(Ok(())) => Outcome::Succeeded,
        Some(Err(error)) => {
            claims.extend(call.operation.pair().and_then(|pair| match error.kind() {
                ErrorKind::InstanceNotFound => Some(Claim::Exists(pair.instance.clone(), false)),
                ErrorKind::DiskNotFound => Some(Claim::DiskGone(pair.disk.clone())),
                _ => None,
            }));
            Outcome::Failed {
                kind: error.kind().as_str().to_owned(),
                message: error.to_string(),
                may_have_happened: error.may_have_happened(),
            }
        }
    };
    Ended { call, began, ended, outcome, claims }
}

/// An inspection fails if any of its IDs does, and still makes claims about the others.
async fn perform(
    provider: &dyn VolumeProvider,
    operation: &Operation,
    claims: &mut Vec<Claim>,
) -> Result<()> {
    let mut result = Ok(());
    match operation {
        Operation::Attach(pair) => {
            let (instance, disk) = ids(pair);
            provider.attach(&instance, &disk, &AttachOptions::default()).await?;
            claims.push(Claim::Usable(pair.clone()));
        }
        Operation::Detach { pair, only_if_stopped } => {
            let (instance, disk) = ids(pair);
            let options = DetachOptions::default().only_if_stopped(*only_if_stopped);
            provider.detach(&instance, &disk, &options).await?;
            claims.push(Claim::Released(pair.clone()));
        }
        Operation::Exists(id) => {
            let exists = provider.instance_exists(&InstanceId::new(id)).await?;
            claims.push(Claim::Exists(id.clone(), exists));
        }
        Operation::Power(id) => {
            let id = InstanceId::new(id);
            claims.push(power_claim(&id, provider.power_state(&id).await?));
        }
        Operation::AreAttached { instance, disks } => {
            let disks: Vec<_> = disks.iter().map(DiskId::new).collect();
            let held = provider.disks_are_attached(&InstanceId::new(instance), &disks).await?;
            // As a careless caller would, take a missing answer for "no".
            let is_held = |disk| held.get(disk) == Some(&true);
            claims
                .extend(disks.iter().map(|it| Claim::Holds(Pair::new(instance, it), is_held(it))));
        }
        Operation::InspectInstances(ids) => {
            let ids: Vec<_> = ids.iter().map(InstanceId::new).collect();
            for (id, answer) in provider.inspect_instances(&ids).await {
                match answer {
                    Ok(found) => {
                        claims.push(power_claim(&id, found.as_ref().map(|status| status.power)));
                        let disks = found.present().map(|status| names(&status.disks));
                        claims.extend(disks.map(|disks| Claim::Disks(id.to_string(), disks)));
                    }
                    Err(error) => result = Err(error),
                }
            }
        }
        Operation::InspectDisks(ids) => {
            let ids: Vec<_> = ids.iter().map(DiskId::new).collect();
            for (id, answer) in provider.inspect_disks(&ids).await {
                match answer {
                    Ok(Presence::Present(status)) => {
                        claims.push(Claim::Holders(id.to_string(), names(&status.holders)));
                    }
                    Ok(Presence::Gone) => claims.push(Claim::DiskGone(id.to_string())),
                    Err(error) => result = Err(error),
                }
            }
        }
    }
    result
}

fn ids(pair: &Pair) -> (InstanceId, DiskId) {
    (InstanceId::new(&pair.instance), DiskId::new(&pair.disk))
}

fn names<Id: ToString, T>(map: &BTreeMap<Id, T>) -> Vec<String> {
    map.keys().map(Id::to_string).collect()
}

fn power_claim(instance: &InstanceId, power: Presence<PowerState>) -> Claim {
    match power {
        Presence::Present(power) => Claim::Power(instance.to_string(), power.as_str().to_owned()),
        Presence::Gone => Claim::Exists(instance.to_string(), false),
    }
}
