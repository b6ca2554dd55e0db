//! Each call, passed to the scope that has its instance or its disk.

use std::{collections::BTreeMap, slice::from_ref, time::Duration};

use diskmoor_core::{
    AttachOptions, Attachment, Capabilities, DetachOptions, DiskId, DiskStatus, Error, ErrorKind,
    InstanceId, InstanceStatus, ListOptions, ListedDisk, ListedInstance, Permission,
    PowerOffOptions, PowerOnOptions, PowerState, Presence, Result, Scope, ShutdownReport,
    VolumeProvider, async_trait,
};
use futures::{
    StreamExt,
    future::{join_all, try_join_all},
    stream::FuturesUnordered,
};
use tokio::time::{Instant, timeout};

use super::{
    Members, Scopes,
    search::{Ask, Found},
};
use crate::builder::invalid;

const POWER: Ask<InstanceId, PowerState> = |provider, ids| {
    Box::pin(async move {
        let mut answers = BTreeMap::new();
        for id in ids {
            answers.insert(id.clone(), provider.power_state(id).await);
        }
        answers
    })
};
const INSTANCES: Ask<InstanceId, InstanceStatus> = |provider, ids| provider.inspect_instances(ids);
const DISKS: Ask<DiskId, DiskStatus> = |provider, ids| provider.inspect_disks(ids);

impl Members {
    /// The scope for a call about `instance` and `disks`, and any others that say that it is gone.
    async fn locate(&self, instance: &InstanceId, disks: &[DiskId]) -> Result<(usize, Vec<usize>)> {
        if let Some(member) = self.sole_scope(instance) {
            return Ok((member, Vec::new()));
        }
        for disk in disks {
            self.refuse_if_malformed(instance, disk).await?;
        }
        let Found { member, others, .. } = self.search_one(instance, POWER).await?;
        Ok((member, others))
    }

    async fn route(&self, instance: &InstanceId, disks: &[DiskId]) -> Result<usize> {
        Ok(self.locate(instance, disks).await?.0)
    }

    /// If `instance` is gone, the scope is the one that has `disk`, which may keep a leftover record.
    async fn route_for_detach(&self, instance: &InstanceId, disk: &DiskId) -> Result<usize> {
        let (member, others) = self.locate(instance, from_ref(disk)).await?;
        if others.is_empty() {
            return Ok(member);
        }
        match self.search_one(disk, DISKS).await {
            Ok(found) if others.contains(&found.member) => Ok(found.member),
            Err(error) if error.kind() != ErrorKind::InvalidInput => Err(error),
            _ => Ok(member),
        }
    }

    /// A malformed disk ID must fail before the search for its instance sends a request.
    async fn refuse_if_malformed(&self, instance: &InstanceId, disk: &DiskId) -> Result<()> {
        let mut resolving = FuturesUnordered::new();
        for member in self.candidates(instance.as_str()) {
            resolving.push(self.provider(member).resolve_disk(disk, Some(instance)));
        }
        let mut verdict = Ok(());
        while let Some(result) = resolving.next().await {
            match result {
                Err(error)
                    if error.kind() == ErrorKind::InvalidInput && !error.is_setup_fault() =>
                {
                    verdict = Err(error)
                }
                _ => return Ok(()),
            }
        }
        verdict
    }

    /// One scope's "no such disk" stands only if no other scope has it.
    async fn explain<T: Send>(&self, member: usize, disk: &DiskId, result: Result<T>) -> Result<T> {
        let error = match result {
            Ok(value) => return Ok(value),
            Err(error) => self.blame(member, error),
        };
        if error.kind() != ErrorKind::DiskNotFound || self.sole_scope(disk) == Some(member) {
            return Err(error);
        }
        Err(match self.search_one(disk, DISKS).await {
            Ok(found) if !found.presence.is_gone() && found.member != member => {
                let (there, here) = (&self.all[found.member].name, &self.all[member].name);
                invalid(format!("{disk} is in scope {there}, and the instance in scope {here}"))
            }
            Err(unknown) if unknown.kind() != ErrorKind::InvalidInput => unknown,
            _ => error,
        })
    }

    async fn list<'a, T: PartialEq, F>(
        &'a self,
        list: impl Fn(&'a dyn VolumeProvider) -> F,
        id: fn(&T) -> &str,
    ) -> Result<Vec<T>>
    where
        F: Future<Output = Result<Vec<T>>>,
    {
        let mut lists = Vec::new();
        for member in 0..self.all.len() {
            let listing = list(self.provider(member));
            lists.push(async move { listing.await.map_err(|error| self.blame(member, error)) });
        }
        let mut all: Vec<_> = try_join_all(lists).await?.into_iter().flatten().collect();
        all.sort_by(|one, other| id(one).cmp(id(other)));
        // Scopes may overlap. Two vCenters may also each have something of their own under one ID.
        all.dedup();
        Ok(all)
    }
}

/// Finds a change's scope within its own `limit`, which is left with the time that remains.
async fn within(
    limit: &mut Option<Duration>,
    routing: impl Future<Output = Result<usize>>,
) -> Result<usize> {
    let Some(limit) = limit else { return routing.await };
    let (began, late) =
        (Instant::now(), format!("no scope had shown the instance after {limit:?}"));
    let member =
        timeout(*limit, routing).await.map_err(|_| Error::new(ErrorKind::Timeout, late))?;
    *limit = limit.saturating_sub(began.elapsed());
    member
}

fn presences<I: Ord, T>(
    found: BTreeMap<I, Result<Found<I, T>>>,
) -> BTreeMap<I, Result<Presence<T>>> {
    found.into_iter().map(|(id, found)| (id, found.map(|found| found.presence))).collect()
}

#[async_trait]
impl VolumeProvider for Scopes {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn capabilities(&self) -> Capabilities {
        let each = self.members().map(|(_, provider)| provider.capabilities());
        let common = each.reduce(|mut all, one| {
            all.read_only &= one.read_only;
            all.shared &= one.shared;
            all.force_detach &= one.force_detach;
            all.power_control &= one.power_control;
            all.listing &= one.listing;
            // A setting is for one cloud's disks, and only that cloud is given it.
            all.settings.retain(|name| !one.settings.contains(name));
            all.settings.extend(one.settings);
            all
        });
        common.unwrap_or_default()
    }

    async fn scope(&self) -> Result<Scope> {
        let asking: Vec<_> = (0..self.0.all.len()).map(|member| self.0.scope_of(member)).collect();
        let each = try_join_all(asking).await?;
        let joined = |part: fn(&Scope) -> Option<&str>| {
            let mut all: Vec<_> = each.iter().map(part).collect::<Option<_>>()?;
            all.sort_unstable();
            all.dedup();
            Some(all.join(","))
        };
        let mut scope = Scope::default();
        scope.account = joined(|scope| scope.account.as_deref());
        scope.region = joined(|scope| scope.region.as_deref());
        Ok(scope)
    }

    async fn scopes_of(&self, instance: &InstanceId) -> Result<Vec<Scope>> {
        let mut members = Vec::from_iter(self.0.sole_scope(instance));
        if members.is_empty() {
            let found = self.0.search_one(instance, POWER).await?;
            members = [vec![found.member], found.others].concat();
        }
        let asking: Vec<_> = members.into_iter().map(|member| self.0.scope_of(member)).collect();
        try_join_all(asking).await
    }

    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId> {
        let Some(member) = self.0.sole_scope(instance) else {
            return Ok(self.0.search_one(instance, POWER).await?.resolved);
        };
        self.0
            .provider(member)
            .resolve_instance(instance)
            .await
            .map_err(|it| self.0.blame(member, it))
    }

    async fn resolve_disk(&self, disk: &DiskId, instance: Option<&InstanceId>) -> Result<DiskId> {
        let member = match (instance, self.0.sole_scope(disk)) {
            (Some(instance), _) => self.0.route_for_detach(instance, disk).await?,
            (None, Some(member)) => member,
            (None, None) => return Ok(self.0.search_one(disk, DISKS).await?.resolved),
        };
        self.0
            .provider(member)
            .resolve_disk(disk, instance)
            .await
            .map_err(|it| self.0.blame(member, it))
    }

    async fn power_state(&self, instance: &InstanceId) -> Result<Presence<PowerState>> {
        Ok(self.0.search_one(instance, POWER).await?.presence)
    }

    async fn disks_are_attached(
        &self,
        instance: &InstanceId,
        disks: &[DiskId],
    ) -> Result<BTreeMap<DiskId, bool>> {
        let member = self.0.route(instance, disks).await?;
        let answers = self.0.provider(member).disks_are_attached(instance, disks).await;
        answers.map_err(|error| self.0.blame(member, error))
    }

    async fn inspect_instances(
        &self,
        instances: &[InstanceId],
    ) -> BTreeMap<InstanceId, Result<Presence<InstanceStatus>>> {
        presences(self.0.search(instances, INSTANCES).await)
    }

    async fn inspect_disks(
        &self,
        disks: &[DiskId],
    ) -> BTreeMap<DiskId, Result<Presence<DiskStatus>>> {
        presences(self.0.search(disks, DISKS).await)
    }

    async fn check_attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<()> {
        let member = self.0.route(instance, from_ref(disk)).await?;
        let result = self.0.provider(member).check_attach(instance, disk, options).await;
        self.0.explain(member, disk, result).await
    }

    async fn attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<Attachment> {
        let mut options = options.clone();
        let member = within(&mut options.timeout, self.0.route(instance, from_ref(disk))).await?;
        let result = self.0.provider(member).attach(instance, disk, &options).await;
        self.0.explain(member, disk, result).await
    }

    async fn detach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &DetachOptions,
    ) -> Result<()> {
        let mut options = options.clone();
        let member = within(&mut options.timeout, self.0.route_for_detach(instance, disk)).await?;
        let result = self.0.provider(member).detach(instance, disk, &options).await;
        result.map_err(|error| self.0.blame(member, error))
    }

    async fn power_off(
        &self,
        instance: &InstanceId,
        options: &PowerOffOptions,
    ) -> Result<Presence<PowerState>> {
        let mut options = options.clone();
        let member = within(&mut options.timeout, self.0.route(instance, &[])).await?;
        let result = self.0.provider(member).power_off(instance, &options).await;
        result.map_err(|error| self.0.blame(member, error))
    }

    async fn power_on(&self, instance: &InstanceId, options: &PowerOnOptions) -> Result<()> {
        let mut options = options.clone();
        let member = within(&mut options.timeout, self.0.route(instance, &[])).await?;
        let result = self.0.provider(member).power_on(instance, &options).await;
        result.map_err(|error| self.0.blame(member, error))
    }

    async fn list_instances(&self, options: &ListOptions) -> Result<Vec<ListedInstance>> {
        self.0.list(|provider| provider.list_instances(options), |it| it.id.as_str()).await
    }

    async fn list_disks(&self, options: &ListOptions) -> Result<Vec<ListedDisk>> {
        self.0.list(|provider| provider.list_disks(options), |it| it.id.as_str()).await
    }

    async fn check_permission(
        &self,
        permission: Permission,
        instance: &InstanceId,
        disk: &DiskId,
    ) -> Result<()> {
        let member = self.0.route(instance, from_ref(disk)).await?;
        let result = self.0.provider(member).check_permission(permission, instance, disk).await;
        result.map_err(|error| self.0.blame(member, error))
    }

    async fn shutdown(&self, timeout: Duration) -> ShutdownReport {
        let ending: Vec<_> =
            self.members().map(|(_, provider)| provider.shutdown(timeout)).collect();
        let mut all = ShutdownReport::default();
        for report in join_all(ending).await {
            all.unsettled.extend(report.unsettled);
            all.unsettled_power.extend(report.unsettled_power);
        }
        all
    }
}
