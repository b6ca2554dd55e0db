//! Asks the cloud about the machine that a Node names.

use std::time::Duration;

use diskmoor_core::{Error, ErrorKind, InstanceId, PowerState, Presence, Scope, VolumeProvider};
use tokio::time::timeout;

use crate::{
    clouds::covers,
    identity::{Identity, Mismatch},
    machine_ids::{CsiNodeId, INSTANCE_ANNOTATION, MachineIds},
};

/// How long a question that only adds evidence may delay the answer about power.
pub(crate) const SIDE_QUESTION_LIMIT: Duration = Duration::from_secs(2);
const SCOPE_LIMIT: Duration = Duration::from_secs(5);

/// What the cloud said about a Node's instance.
#[derive(Clone, Debug)]
pub(crate) struct Answer {
    /// The provider's name.
    pub(crate) cloud: String,
    /// The ID as the Node spells it.
    pub(crate) name: String,
    /// The canonical ID.
    pub(crate) instance: InstanceId,
    pub(crate) power: Presence<PowerState>,
    /// What shows that the Node is another machine, if anything does.
    pub(crate) mismatch: Option<Mismatch>,
    /// The account and region that gave the answer, if the caller has asked and been told.
    pub(crate) scope: Option<Scope>,
}

impl Answer {
    /// What this answer, or the identity that is `stored` on the Node, has against the Node's `ids`.
    pub(crate) fn mismatch_with(
        &self,
        ids: &MachineIds,
        stored: Option<&Identity>,
    ) -> Option<Mismatch> {
        let stored = stored.filter(|identity| identity.is_of(&self.instance));
        self.mismatch.clone().or_else(|| stored?.mismatch_with(ids.fingerprint()))
    }
}

/// Why there is no [`Answer`].
#[derive(Clone, Debug)]
pub(crate) enum NoAnswer {
    /// Nothing on the Node names an instance of this cloud. The text says why.
    NoInstance(String),
    Failed(Error),
}

impl NoAnswer {
    pub(crate) fn timed_out() -> Self {
        Self::Failed(Error::new(ErrorKind::Timeout, "no answer in time"))
    }
}

/// How much a look-up may cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// One of thousands. It leaves out the CSI node IDs that need a search or a read of their own.
    Bulk,
    Full,
}

/// Finds the Node's instance, reads its power, and compares it with the Node's CSI node IDs.
pub(crate) async fn ask(
    provider: &dyn VolumeProvider,
    ids: &MachineIds,
    known: Option<&Identity>,
    effort: Effort,
) -> Result<Answer, NoAnswer> {
    let (name, instance) = identify_again(provider, ids, known).await?;
    let power = provider.power_state(&instance).await.map_err(NoAnswer::Failed)?;
    let compare = async {
        for csi in &ids.csi {
            if csi.id == name || (!csi.is_certain() && effort == Effort::Bulk) {
                continue;
            }
            if let Ok(Some(other)) = named_by(provider, csi).await
                && other != instance
            {
                return Some(Mismatch::CsiNodeId { other: other.to_string() });
            }
        }
        None
    };
    let mismatch = timeout(SIDE_QUESTION_LIMIT, compare).await.ok().flatten();
    Ok(Answer { cloud: provider.name().to_owned(), name, instance, power, mismatch, scope: None })
}

/// The account and region that `provider` sees, or `None` if it does not say in time.
pub(crate) async fn scope(provider: &dyn VolumeProvider) -> Option<Scope> {
    timeout(SCOPE_LIMIT, provider.scope()).await.ok()?.ok()
}

/// The account and region that gave an answer about `instance`. `sole` is [`scope`], for a provider
/// that has only one. Where several say gone, the one that `known` was seen in counts.
pub(crate) async fn scope_for(
    provider: &dyn VolumeProvider,
    instance: &InstanceId,
    known: Option<&Identity>,
    sole: impl Future<Output = Option<Scope>>,
) -> Option<Scope> {
    let each = timeout(SCOPE_LIMIT, provider.scopes_of(instance)).await.ok()?.ok()?;
    let was_seen_in =
        |scope: &&Scope| known.is_some_and(|it| it.was_seen_in(provider.name(), Some(scope)));
    match each.iter().find(was_seen_in).or(each.first()) {
        Some(scope) => Some(scope.clone()),
        None => sole.await,
    }
}

/// The outcome of [`ask`], as a clause.
pub(crate) fn describe(cloud: &str, outcome: &Result<Answer, NoAnswer>) -> String {
    match outcome {
        Ok(Answer { name, power, .. }) => format!("{cloud} says that {name} is {power}"),
        Err(NoAnswer::NoInstance(why)) => why.clone(),
        Err(NoAnswer::Failed(error)) => {
            format!("asking {cloud} about its instance failed: {error}")
        }
    }
}

/// As [`identify`], for a Node whose instance may have been deleted. A name or an alias leads to an
/// instance only while that exists. Once it leads nowhere, it still means the instance in `known`.
async fn identify_again(
    provider: &dyn VolumeProvider,
    ids: &MachineIds,
    known: Option<&Identity>,
) -> Result<(String, InstanceId), NoAnswer> {
    let found = identify(provider, ids).await;
    let Some(known) = known else { return found };
    let leads_nowhere = match &found {
        Ok((name, instance)) if *name == known.id && !known.is_of(instance) => {
            !provider.instance_exists(instance).await.map_err(NoAnswer::Failed)?
        }
        Err(NoAnswer::NoInstance(_)) => {
            ids.annotated.is_none() && ids.csi.iter().any(|csi| csi.id == known.id)
        }
        _ => false,
    };
    if leads_nowhere { Ok((known.id.clone(), known.instance.as_str().into())) } else { found }
}

/// The Node's instance, as the Node spells it and as its canonical ID.
pub(crate) async fn identify(
    provider: &dyn VolumeProvider,
    ids: &MachineIds,
) -> Result<(String, InstanceId), NoAnswer> {
    let cloud = provider.name();
    let mut why = "it has no providerID".to_owned();
    if let Some(name) = ids.stated() {
        let error = match provider.resolve_instance(&name.into()).await {
            Ok(instance) => return Ok((name.to_owned(), instance)),
            Err(error) => error,
        };
        // An ID with this cloud's scheme is refused for its region or account. A CSI node ID may
        // leave those out, and would hide the cause.
        if !is_refusal(&error) || name.split_once("://").is_some_and(|(it, _)| covers(cloud, it)) {
            return Err(NoAnswer::Failed(error));
        }
        if ids.annotated.is_some() {
            let why = format!("{cloud} cannot use its annotation {INSTANCE_ANNOTATION}: {error}");
            return Err(NoAnswer::NoInstance(why));
        }
        why = format!("its providerID {name:?} is not an instance of {cloud}");
    }
    for csi in &ids.csi {
        match named_by(provider, csi).await {
            Ok(Some(instance)) => return Ok((csi.id.clone(), instance)),
            Err(error) if csi.cloud.is_some() || !is_refusal(&error) => {
                return Err(NoAnswer::Failed(error));
            }
            Ok(None) | Err(_) => {}
        }
    }
    Err(NoAnswer::NoInstance(format!("{why}, and no CSI node ID names an instance of {cloud}")))
}

/// The instance that a CSI node ID names.
///
/// A provider resolves a name that it does not know to its likeliest ID. So only an ID from this
/// cloud's own disk driver counts as it stands, and any other counts if that instance exists.
async fn named_by(
    provider: &dyn VolumeProvider,
    csi: &CsiNodeId,
) -> Result<Option<InstanceId>, Error> {
    if csi.cloud.is_some_and(|cloud| !covers(provider.name(), cloud)) {
        return Ok(None);
    }
    let instance = provider.resolve_instance(&csi.id.as_str().into()).await?;
    Ok((csi.is_certain() || provider.instance_exists(&instance).await?).then_some(instance))
}

/// Whether the provider refuses the ID itself, however often it is asked.
pub(crate) fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported)
}
