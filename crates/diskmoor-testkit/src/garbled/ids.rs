//! Damaged spellings of an instance that runs and of the disk that it holds.

use diskmoor_contract::{Rig, Step, fail};
use diskmoor_core::{DiskId, Error, InstanceId};

use super::scene::Scene;
use crate::{Adapter, damaged};

/// For each spelling.
const ROUNDS: u64 = 100;

/// What is accepted resolves to itself, and is called gone or detached only if it is another ID.
pub(super) async fn damaged_ids<A: Adapter>(adapter: A) -> Step {
    let scene = Scene::start(adapter).await?;
    let (rig, provider) = (&scene.rig, scene.provider().await?);
    let instance = provider.resolve_instance(&scene.instances[0]).await?;
    let disk = provider.resolve_disk(&scene.disks[0], Some(&instance)).await?;

    let spellings = rig.instance_spellings(&scene.instances[0]).await?;
    for id in damaged_copies::<InstanceId>(&spellings, &instance) {
        let Some(resolved) = accepted(provider.resolve_instance(&id).await)? else { continue };
        let again = accepted(provider.resolve_instance(&resolved).await)?;
        let exists = accepted(provider.instance_exists(&id).await)?;
        if again.as_ref() != Some(&resolved) || (resolved == instance && exists != Some(true)) {
            return fail(format_args!(
                "{id:?} is {resolved:?}, then {again:?}; exists: {exists:?}"
            ));
        }
        check_plain(resolved.as_str())?;
    }
    let spellings = rig.disk_spellings(&scene.disks[0]).await?;
    for id in damaged_copies::<DiskId>(&spellings, &disk) {
        let resolve = async |id| accepted(provider.resolve_disk(id, Some(&instance)).await);
        let Some(resolved) = resolve(&id).await? else { continue };
        let again = resolve(&resolved).await?;
        let held = provider.disks_are_attached(&instance, std::slice::from_ref(&id)).await;
        let held = accepted(held)?.and_then(|held| held.get(&id).copied());
        if again.as_ref() != Some(&resolved) || (resolved == disk && held != Some(true)) {
            return fail(format_args!("{id:?} is {resolved:?}, then {again:?}; held: {held:?}"));
        }
        check_plain(resolved.as_str())?;
    }
    if rig.traffic().await?.writes > 0 { fail("a question sent a write") } else { Ok(()) }
}

fn damaged_copies<Id: AsRef<str> + From<String>>(spellings: &[Id], resolved: &Id) -> Vec<Id> {
    let copies = spellings.iter().chain([resolved]).flat_map(|id| damaged(id.as_ref(), ROUNDS));
    copies.map(|bytes| String::from_utf8_lossy(&bytes).into_owned().into()).collect()
}

/// `None` for a refusal, which must be fit to print.
fn accepted<T>(result: Result<T, Error>) -> Step<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) => check_plain(&error.to_string()).map(|()| None),
    }
}

fn check_plain(text: &str) -> Step {
    if text.contains(char::is_control) {
        return fail(format_args!("there is a control character in {text:?}"));
    }
    Ok(())
}
