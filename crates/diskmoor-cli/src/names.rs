//! What people write in place of an ID: `self`, `name:`, `tag:`, `node/`, `pv/` and `pvc/`.

use std::{collections::BTreeMap, sync::Arc};

use diskmoor::{
    Cloud, DiskId, ErrorKind, InstanceId, ListOptions, ProviderBuilder, VolumeProvider,
};
use diskmoor_kube::{Cluster, NodeSelector};

use crate::{cluster, context::Context, failure::Failure, guest::SELF};

/// The most candidates that an error names.
const SHOWN: usize = 5;

/// A Kubernetes object, as kubectl writes it.
#[derive(Clone, Copy)]
pub(crate) enum Object<'a> {
    Node(&'a str),
    Volume(&'a str),
    /// Its namespace, if the text has one, and its name.
    Claim(Option<&'a str>, &'a str),
}

impl<'a> Object<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let (kind, name) = text.split_once('/')?;
        Some(match (kind, name.split_once('/')) {
            ("node" | "nodes", _) => Self::Node(name),
            ("pv" | "persistentvolume", _) => Self::Volume(name),
            ("pvc" | "persistentvolumeclaim", Some((space, name))) => {
                Self::Claim(Some(space), name)
            }
            ("pvc" | "persistentvolumeclaim", None) => Self::Claim(None, name),
            _ => return None,
        })
    }
}

/// Reads `KEY=VALUE`.
pub(crate) fn tag(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

/// What a `name:` or a `tag:` asks for. `None` for an ID.
fn query(text: &str) -> Result<Option<ListOptions>, Failure> {
    Ok(match text.split_once(':') {
        Some(("name", "")) => return Err(Failure::usage("name: needs a name after it")),
        Some(("name", name)) => Some(ListOptions::default().name(name)),
        Some(("tag", pair)) => {
            let (key, value) =
                tag(pair).map_err(|_| Failure::usage(format!("{text}: expected tag:KEY=VALUE")))?;
            Some(ListOptions::default().tag(key, value))
        }
        _ => None,
    })
}

/// An instance or a disk in a list.
struct Candidate {
    id: String,
    name: Option<String>,
    tags: BTreeMap<String, String>,
}

/// A provider, and the IDs that a command's instances and disks stand for.
type LookedUp = (Arc<dyn VolumeProvider>, Vec<InstanceId>, Vec<DiskId>);

impl Context {
    pub(crate) async fn instance(
        &self,
        text: &str,
    ) -> Result<(Arc<dyn VolumeProvider>, InstanceId), Failure> {
        let (provider, mut instances, _) = self.look_up(&[text], &[] as &[&str]).await?;
        Ok((provider, instances.remove(0)))
    }

    pub(crate) async fn pair(
        &self,
        instance: &str,
        disk: &str,
    ) -> Result<(Arc<dyn VolumeProvider>, InstanceId, DiskId), Failure> {
        let (provider, mut instances, mut disks) = self.look_up(&[instance], &[disk]).await?;
        Ok((provider, instances.remove(0), disks.remove(0)))
    }

    /// Gives one ID for each text, in their order.
    pub(crate) async fn look_up(
        &self,
        instances: &[impl AsRef<str>],
        disks: &[impl AsRef<str>],
    ) -> Result<LookedUp, Failure> {
        Ok(self.look_up_with_builder(instances, disks).await?.0)
    }

    /// The same, for a command that builds further providers.
    pub(crate) async fn look_up_with_builder(
        &self,
        instances: &[impl AsRef<str>],
        disks: &[impl AsRef<str>],
    ) -> Result<(LookedUp, ProviderBuilder), Failure> {
        let given = instances.iter().map(AsRef::as_ref).chain(disks.iter().map(AsRef::as_ref));
        let objects: Vec<_> = given.clone().map(Object::parse).collect();
        let mut texts: Vec<_> = given.map(str::to_owned).collect();
        for text in texts.iter_mut().take(instances.len()).filter(|text| *text == SELF) {
            *text = self.guest.identify().await?.instance.to_string();
        }
        let has_object = objects.iter().any(Option::is_some);
        let cluster = if has_object { Some(self.cluster.connect().await?) } else { None };
        let builder = self.look_up_objects(&mut texts, instances.len(), cluster.clone()).await?;
        let provider = self.build(builder.clone()).await?;
        for (object, id) in objects.into_iter().zip(&texts) {
            if let Some((object, cluster)) = object.zip(cluster.as_ref()) {
                confirm(object, id, cluster, &*provider).await?;
            }
        }
        let (instances, disks) = texts.split_at_mut(instances.len());
        let all = ListOptions::default();
        let list_instances = async {
            let listed = provider.list_instances(&all).await?.into_iter();
            Ok(listed
                .map(|it| Candidate { id: it.id.to_string(), name: it.name, tags: it.tags })
                .collect())
        };
        look_up_queries(instances, "instance", list_instances).await?;
        let list_disks = async {
            let listed = provider.list_disks(&all).await?.into_iter();
            Ok(listed
                .map(|it| Candidate { id: it.id.to_string(), name: it.name, tags: it.tags })
                .collect())
        };
        look_up_queries(disks, "disk", list_disks).await?;
        let (instances, disks) =
            (instances.iter().map(InstanceId::new), disks.iter().map(DiskId::new));
        Ok(((provider.clone(), instances.collect(), disks.collect()), builder))
    }

    /// Replaces each Kubernetes object in `texts`, of which the first `instances` stand for
    /// instances, and gives a builder for their cloud.
    async fn look_up_objects(
        &self,
        texts: &mut [String],
        instances: usize,
        cluster: Option<Cluster>,
    ) -> Result<ProviderBuilder, Failure> {
        for (position, text) in texts.iter_mut().enumerate() {
            if let Some((object, cluster)) = Object::parse(text).zip(cluster.as_ref()) {
                if matches!(object, Object::Node(_)) != (position < instances) {
                    let wanted = if position < instances { "an instance" } else { "a disk" };
                    return Err(Failure::usage(format!("{text} stands where {wanted} belongs")));
                }
                *text = self.id_of(object, cluster).await?;
            }
        }
        // A tag's value may well look like some cloud's ID.
        let ids: Vec<_> = texts
            .iter()
            .map(String::as_str)
            .filter(|text| matches!(query(text), Ok(None)))
            .collect();
        let builder = self.builder_for(&ids)?;
        let Some(cluster) = cluster else { return Ok(builder) };
        if ids
            .iter()
            .any(|id| Cloud::of_id(id).is_some_and(|cloud| cloud != Cloud::Aws || id.contains('/')))
        {
            return Ok(builder.secret_store(cluster));
        }
        // A volume's handle may show neither the cloud nor the region, and the Nodes do.
        let hints = cluster.cloud_hints(&NodeSelector::default()).await.unwrap_or_default();
        let builder = cluster::builder_for(&cluster, &hints, self)?;
        Ok(ids.iter().fold(builder, ProviderBuilder::for_id))
    }

    async fn id_of(&self, object: Object<'_>, cluster: &Cluster) -> Result<String, Failure> {
        Ok(match object {
            Object::Node(name) => cluster.instance_of_node(name).await?.to_string(),
            Object::Volume(name) => cluster.disk_of_volume(name).await?.to_string(),
            Object::Claim(namespace, name) => {
                let namespace = namespace.unwrap_or(self.cluster.namespace_in(cluster));
                cluster.disk_of_claim(namespace, name).await?.to_string()
            }
        })
    }
}

/// A Node can name the wrong machine, and a volume can be another driver's, whose handle the cloud
/// would call gone.
async fn confirm(
    object: Object<'_>,
    id: &str,
    cluster: &Cluster,
    provider: &dyn VolumeProvider,
) -> Result<(), Failure> {
    if let Object::Node(name) = object {
        return Ok(cluster.confirm_node(name, provider).await?);
    }
    let found = provider.inspect_disks(&[id.into()]).await.into_values().next().transpose()?;
    let cloud = provider.name();
    let text = format!(
        "{cloud} does not have the volume's handle {id}: it is deleted, elsewhere, or another driver's"
    );
    found
        .filter(|it| !it.is_gone())
        .map(drop)
        .ok_or_else(|| Failure::new(ErrorKind::InvalidInput, text))
}

/// Replaces each `name:` and `tag:` in `texts`. `list` is awaited only if there is one.
async fn look_up_queries(
    texts: &mut [String],
    noun: &str,
    list: impl Future<Output = Result<Vec<Candidate>, Failure>>,
) -> Result<(), Failure> {
    let queries = texts.iter().map(|text| query(text)).collect::<Result<Vec<_>, _>>()?;
    if queries.iter().all(Option::is_none) {
        return Ok(());
    }
    let all = list.await?;
    for (text, query) in texts.iter_mut().zip(queries) {
        let Some(query) = query else { continue };
        let matches: Vec<_> =
            all.iter().filter(|it| query.matches(it.name.as_deref(), &it.tags)).collect();
        let complaint = match matches[..] {
            [only] => {
                text.clone_from(&only.id);
                continue;
            }
            [] => format!(
                "no {noun} has {text}, which is no proof that one is gone. {}",
                nearest(&all, &query)
            ),
            _ => format!(
                "{} {noun}s have {text}: {}",
                matches.len(),
                some_of(&matches, &ListOptions::default())
            ),
        };
        return Err(Failure::new(ErrorKind::InvalidInput, complaint));
    }
    Ok(())
}

/// What there is instead, with what is most like the query first.
fn nearest(all: &[Candidate], query: &ListOptions) -> String {
    let wanted = query
        .name
        .iter()
        .chain(query.tags.values())
        .map(|it| it.to_lowercase())
        .collect::<String>();
    let likeness = |candidate: &Candidate| {
        let value = value_of(candidate, query)?.to_lowercase();
        Some(value.chars().zip(wanted.chars()).take_while(|(one, other)| one == other).count())
    };
    let mut sorted: Vec<_> = all.iter().collect();
    sorted.sort_by_cached_key(|candidate| std::cmp::Reverse(likeness(candidate)));
    match sorted.is_empty() {
        true => "The list is empty: check the account and the region".to_owned(),
        false => format!("There are: {}", some_of(&sorted, query)),
    }
}

/// The candidate's name, or its value of the tag that `query` asks about.
fn value_of<'a>(candidate: &'a Candidate, query: &ListOptions) -> Option<&'a String> {
    query.tags.keys().next().map_or(candidate.name.as_ref(), |key| candidate.tags.get(key))
}

fn some_of(candidates: &[&Candidate], query: &ListOptions) -> String {
    let describe = |it: &&Candidate| match value_of(it, query) {
        Some(value) => format!("{} ({value})", it.id),
        None => it.id.clone(),
    };
    let mut parts: Vec<_> = candidates.iter().take(SHOWN).map(describe).collect();
    parts.extend(
        (candidates.len() > SHOWN).then(|| format!("and {} more", candidates.len() - SHOWN)),
    );
    parts.join(", ")
}
