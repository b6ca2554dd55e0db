//! One provider over several regions, accounts, projects or clouds.

mod file;
mod ids;
mod provider;
mod search;

use std::{collections::BTreeSet, path::Path, sync::Arc};

use diskmoor_core::{Error, Result, Scope, VolumeProvider};
use diskmoor_io::expiring::ExpiringMap;
use tokio::{sync::Mutex, time::Instant};

use crate::{ProviderBuilder, builder::invalid};

/// One provider over several scopes, each of which is a provider of its own. Clones share their
/// state.
///
/// - An ID goes to the scope that it names. Any other is looked for in every scope that could hold
///   it, and is gone only when each of those says so.
/// - A scope that is down or throttled delays no call about an ID that another scope has. A bare
///   name waits for all, since two scopes may both have it, which is an error.
/// - A list is every scope's, or an error.
/// - Its name is that of its clouds, joined by `+`. It has the capabilities that all of them have.
///
/// ```no_run
/// use diskmoor::{Cloud, ProviderBuilder, Scopes, Tuning};
///
/// # async fn run() -> diskmoor::Result<()> {
/// let mut members = Vec::new();
/// for project in ["shop", "billing"] {
///     let tuning = Tuning::default().scope_label(Some(project.to_owned()));
///     let builder = ProviderBuilder::from_env().cloud(Cloud::Gce).pin_account(project);
///     members.push((project, builder.tuning(tuning).build().await?));
/// }
/// let cloud = Scopes::new(members)?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Scopes(Arc<Members>);

#[derive(Debug)]
struct Members {
    name: String,
    all: Vec<Member>,
    /// The index of the scope that last showed an instance or a disk, by that noun and the ID.
    homes: ExpiringMap<(&'static str, String), usize>,
}

#[derive(Debug)]
struct Member {
    name: String,
    provider: Arc<dyn VolumeProvider>,
    /// Its last answer about its account and region, and when that question began.
    scope: Mutex<Option<(Instant, Result<Scope>)>>,
}

impl Scopes {
    /// Joins providers, each under a name of its own for messages. For metrics, give each a
    /// [`scope_label`](field@diskmoor_core::Tuning::scope_label).
    pub fn new<N: Into<String>>(
        members: impl IntoIterator<Item = (N, Arc<dyn VolumeProvider>)>,
    ) -> Result<Self> {
        let mut all = Vec::<Member>::new();
        for (name, provider) in members {
            let name = name.into();
            if all.iter().any(|other| other.name == name) {
                return Err(invalid(format!(
                    "two scopes are called {name}: give each its own name"
                )));
            }
            all.push(Member { name, provider, scope: Mutex::default() });
        }
        if all.is_empty() {
            return Err(invalid("there must be at least one scope"));
        }
        let clouds: BTreeSet<_> = all.iter().map(|member| member.provider.name()).collect();
        let name = Vec::from_iter(clouds).join("+");
        Ok(Self(Arc::new(Members { name, all, homes: ExpiringMap::default() })))
    }

    /// Builds the scopes that a YAML file names. Nothing is sent to any cloud.
    ///
    /// Each takes its tuning, network, transport and secret store from `base`, and from the
    /// environment whatever else the file leaves out.
    ///
    /// ```yaml
    /// version: 1
    /// scopes:
    ///   - { provider: aws, region: us-east-1 }
    ///   - { name: billing, provider: aws, region: eu-west-1, profile: billing }
    /// ```
    pub async fn from_file(path: impl AsRef<Path>, base: &ProviderBuilder) -> Result<Self> {
        let path = path.as_ref();
        Self::new(file::build(path, base).await?).map_err(|it| it.with_context(path.display()))
    }

    /// Each scope's name and provider.
    pub fn members(&self) -> impl Iterator<Item = (&str, &Arc<dyn VolumeProvider>)> {
        self.0.all.iter().map(|member| (member.name.as_str(), &member.provider))
    }
}

impl Members {
    fn provider(&self, member: usize) -> &dyn VolumeProvider {
        &*self.all[member].provider
    }

    fn blame(&self, member: usize, error: Error) -> Error {
        error.with_context(format_args!("scope {}", self.all[member].name))
    }

    /// A fresh answer, which concurrent callers share.
    async fn scope_of(&self, member: usize) -> Result<Scope> {
        let asked = Instant::now();
        let mut last = self.all[member].scope.lock().await;
        if let Some((_, scope)) = last.as_ref().filter(|(began, _)| *began > asked) {
            return scope.clone();
        }
        let began = Instant::now();
        let scope = self.provider(member).scope().await.map_err(|it| self.blame(member, it));
        *last = Some((began, scope.clone()));
        scope
    }
}
