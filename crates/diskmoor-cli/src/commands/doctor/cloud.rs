//! The checks of one scope's login and permissions.

use diskmoor::{
    DiskId, Error, ErrorKind, InstanceId, ListOptions, Permission, Result, Scope, VolumeProvider,
    VolumeProviderExt,
};

use super::check::{Check, Outcome};
use crate::output::shell_word;

/// Each change, with its check's name, AWS's action, and what needs it. Only AWS has a dry run.
const CHANGES: [(Permission, &str, &str, &str); 4] = [
    (Permission::Attach, "attach", "ec2:AttachVolume", "attach, move and csi"),
    (Permission::Detach, "detach", "ec2:DetachVolume", "detach, move and csi"),
    (Permission::PowerOff, "power_off", "ec2:StopInstances", "stop and fencing"),
    (Permission::PowerOn, "power_on", "ec2:StartInstances", "start and --restart-fenced"),
];

/// What the permissions are tried on. Whatever is not given comes from the lists.
#[derive(Clone, Default)]
pub(super) struct Sample {
    pub(super) instance: Option<InstanceId>,
    pub(super) disk: Option<DiskId>,
}

impl Sample {
    /// This sample if `scope` has its instance, and otherwise none.
    pub(super) async fn within(&self, scope: &dyn VolumeProvider) -> Self {
        match &self.instance {
            Some(id) if scope.instance_exists(id).await.unwrap_or(false) => self.clone(),
            _ => Self::default(),
        }
    }
}

pub(super) async fn examine(provider: &dyn VolumeProvider, sample: Sample) -> (Scope, Vec<Check>) {
    let cloud = provider.name();
    let grant = format!("Grant the permissions for reading that docs/{cloud}.md lists");
    let mut scope = match provider.scope().await {
        Ok(scope) => scope,
        Err(error) => return (Scope::default(), without_login(&error, &grant)),
    };
    let all = ListOptions::default();
    let (instances, disks) = tokio::join!(provider.list_instances(&all), provider.list_disks(&all));
    // On GCE and Azure these are the first requests, so only they can show that the login fails.
    if let (Err(error), Err(_)) = (&instances, &disks)
        && error.kind() != ErrorKind::Denied
        && (error.kind() == ErrorKind::Unauthenticated
            || scope.account.is_none()
            || matches!(cloud, "gce" | "azure"))
        && !(sample.instance.is_some() && error.kind() == ErrorKind::InvalidInput)
    {
        return (scope, without_login(error, &grant));
    }
    let instance = sample.instance.or_else(|| Some(instances.as_ref().ok()?.first()?.id.clone()));
    let disk = sample.disk.or_else(|| Some(disks.as_ref().ok()?.first()?.id.clone()));
    scope.account = scope.account.or_else(|| account_in(instance.as_ref()?.as_str()));

    let said = |name, result: Result<String>| match result {
        Ok(detail) => Check::new(name, Outcome::Passed, detail),
        Err(error) => Check::failed(name, &error, &grant),
    };
    let mut checks = vec![
        Check::new("login", Outcome::Passed, describe(cloud, &scope)),
        match instances {
            Ok(list) if list.is_empty() => Check::new(
                "list_instances",
                Outcome::Warning,
                "it sees none, so every ID will look gone",
            )
            .advise("Check the account and the region"),
            listed => said("list_instances", listed.map(|list| format!("it sees {}", list.len()))),
        },
        said("list_disks", disks.map(|list| format!("it sees {}", list.len()))),
    ];
    checks.push(match &instance {
        Some(id) => said("read_instance", read_instance(provider, id).await),
        None => no_sample("read_instance"),
    });
    checks.push(match &disk {
        Some(id) => said("read_disk", read_disk(provider, id).await),
        None => no_sample("read_disk"),
    });
    for change in CHANGES {
        checks.push(match instance.as_ref().zip(disk.as_ref()) {
            Some((instance, disk)) => try_change(provider, change, instance, disk).await,
            None => no_sample(change.1),
        });
    }
    (scope, checks)
}

fn without_login(error: &Error, grant: &str) -> Vec<Check> {
    let rest = ["list_instances", "list_disks", "read_instance", "read_disk"]
        .into_iter()
        .chain(CHANGES.map(|it| it.1));
    let rest = rest.map(|name| Check::new(name, Outcome::NotChecked, "there is no login"));
    [Check::failed("login", error, grant)].into_iter().chain(rest).collect()
}

fn no_sample(name: &str) -> Check {
    Check::new(name, Outcome::NotChecked, "there is nothing to try it on")
        .advise("Name an instance and a disk")
}

/// The project or subscription that an ID of GCE's or Azure's begins with.
fn account_in(id: &str) -> Option<String> {
    let rest = id.strip_prefix("projects/").or_else(|| id.strip_prefix("/subscriptions/"))?;
    rest.split('/').next().map(str::to_owned)
}

fn describe(cloud: &str, scope: &Scope) -> String {
    let parts = [("account", &scope.account), ("region", &scope.region)].into_iter();
    parts
        .filter_map(|(what, value)| Some(format!(", {what} {}", value.as_ref()?)))
        .fold(cloud.to_owned(), |text, part| text + &part)
}

/// Whether other credentials would be noticed. `is_pinned` says that `--pin-account` was given.
pub(super) fn pin(scope: &Scope, is_pinned: bool) -> Check {
    let flags = [("--pin-account", &scope.account), ("--pin-region", &scope.region)].into_iter();
    let flags = flags.filter_map(|(flag, value)| {
        Some(format!("{flag} {}", shell_word(value.as_ref().filter(|it| !it.contains(','))?)))
    });
    let flags = flags.collect::<Vec<_>>().join(" ");
    match (is_pinned, flags.is_empty()) {
        (_, true) => Check::new("pin", Outcome::NotChecked, "no one account is known"),
        (true, false) => Check::new("pin", Outcome::Passed, flags),
        (false, false) => {
            Check::new("pin", Outcome::Warning, "a login to another account would not be noticed")
                .advise(format!("Add {flags}"))
        }
    }
}

/// A provider does not say whether it is pinned, so this only names the keys that pin it.
pub(super) fn pin_in_file(scope: &Scope) -> Check {
    let keys = [("account", &scope.account), ("region", &scope.region)].into_iter();
    let keys: Vec<_> =
        keys.filter_map(|(key, value)| Some(format!("{key}: {:?}", value.as_ref()?))).collect();
    match keys.is_empty() {
        true => Check::new("pin", Outcome::NotChecked, "no one account is known"),
        false => Check::new("pin", Outcome::NotChecked, "the file decides")
            .advise(format!("Make sure that this scope has {}", keys.join(", "))),
    }
}

async fn read_instance(provider: &dyn VolumeProvider, id: &InstanceId) -> Result<String> {
    let power = provider.power_state(id).await?;
    provider.inspect_instance(id).await?.present().ok_or_else(|| unknown(id))?;
    Ok(format!("{id} is {power}"))
}

async fn read_disk(provider: &dyn VolumeProvider, id: &DiskId) -> Result<String> {
    let status = provider.inspect_disk(id).await?.present().ok_or_else(|| unknown(id))?;
    Ok(format!("{id} is {}", status.cloud_state))
}

fn unknown(id: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("this account and region do not have {id}"))
}

async fn try_change(
    provider: &dyn VolumeProvider,
    (permission, name, action, users): (Permission, &str, &str, &str),
    instance: &InstanceId,
    disk: &DiskId,
) -> Check {
    let flag = if matches!(permission, Permission::Attach | Permission::Detach) {
        "--write"
    } else {
        "--power"
    };
    match provider.check_permission(permission, instance, disk).await {
        Ok(()) => Check::new(name, Outcome::Passed, format!("a dry run on {instance} is allowed")),
        Err(error) if error.kind() == ErrorKind::Denied => {
            Check::failed(name, &error, &format!("Allow {action}, if you use {users}"))
        }
        Err(error) => Check::new(name, Outcome::NotChecked, error.to_string())
            .advise(format!("`diskmoor check {flag}` tries it on spare machines")),
    }
}
