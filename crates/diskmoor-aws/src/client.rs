//! The eight requests: three describes, four writes, and STS's word on who is calling.

use std::{
    collections::BTreeSet,
    error::Error as StdError,
    time::{Duration, SystemTime},
};

use aws_sdk_ec2::types::Filter;
use aws_smithy_runtime_api::client::{orchestrator::HttpResponse, result::SdkError};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use diskmoor_core::{DiskId, Error, ErrorKind, InstanceId, Permission, Result};
use diskmoor_engine::{Calls, Charge};
use diskmoor_io::{expiring::ExpiringMap, http::Pages};

use crate::{
    auth::signed_with,
    config::Sdk,
    error::{self, lacks},
    id, quota,
    transport::quietly,
    wire::{Instance, Volume},
};

/// The most values that EC2 takes in the filters of one request.
pub(crate) const FILTER_VALUES: usize = 200;
/// Room for all that one filter can match, so that a second page is the exception.
const PAGE_SIZE: i32 = 500;
/// How long `IncludeManagedResources` is left out after a refusal. An endpoint that learns it can
/// also begin to hide instances.
const REFUSAL_KEEPS: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub(crate) struct Client {
    sdk: Sdk,
    calls: Calls,
    /// The describes for which the endpoint does not know `IncludeManagedResources`.
    lacks_managed: ExpiringMap<&'static str, ()>,
}

/// What a describe asks for. An empty list of IDs would mean everything, so none is ever sent.
#[derive(Clone, Copy)]
enum Selection<'a> {
    /// Fails with "not found" for an unknown ID, which is the proof that it is gone.
    One(&'a str),
    /// Leaves unknown IDs out, where a list of IDs would fail for all of them.
    Filter(&'a [String]),
    All,
}

struct Page<T> {
    items: Vec<T>,
    next: Option<String>,
}

/// What the two describes have in common.
trait Described: Sized + Send {
    const CALL: &'static str;
    const NOT_FOUND: ErrorKind;

    fn id(&self) -> &str;

    fn page(
        client: &Client,
        selection: Selection<'_>,
        token: Option<String>,
        include_managed: Option<bool>,
    ) -> impl Future<Output = Result<Page<Self>>> + Send;
}

impl Client {
    pub(crate) fn new(sdk: Sdk, calls: Calls) -> Self {
        Self { sdk, calls, lacks_managed: ExpiringMap::default() }
    }

    pub(crate) fn calls(&self) -> &Calls {
        &self.calls
    }

    /// `None` if EC2 does not know it.
    pub(crate) async fn instance(&self, id: &InstanceId) -> Result<Option<Instance>> {
        self.one(id.as_str()).await
    }

    /// `None` if EC2 does not know it.
    pub(crate) async fn volume(&self, id: &DiskId) -> Result<Option<Volume>> {
        self.one(id.as_str()).await
    }

    /// Lists up to [`FILTER_VALUES`] of them. Nothing follows from a miss.
    pub(crate) async fn instances(&self, ids: &[InstanceId]) -> Result<Vec<Instance>> {
        self.many(ids.iter().map(InstanceId::to_string).collect()).await
    }

    /// Lists up to [`FILTER_VALUES`] of them. Nothing follows from a miss.
    pub(crate) async fn volumes(&self, ids: &[DiskId]) -> Result<Vec<Volume>> {
        self.many(ids.iter().map(DiskId::to_string).collect()).await
    }

    pub(crate) async fn each_instance(&self, visit: impl FnMut(Instance)) -> Result<()> {
        self.each(Selection::All, usize::MAX, visit).await
    }

    pub(crate) async fn each_volume(&self, visit: impl FnMut(Volume)) -> Result<()> {
        self.each(Selection::All, usize::MAX, visit).await
    }

    /// An endpoint that ignores `DryRun` would make the change, so a describe tries that first.
    pub(crate) async fn dry_run(
        &self,
        change: Permission,
        instance: &InstanceId,
        volume: &DiskId,
    ) -> Result<()> {
        let (ec2, instance, volume) = (&self.sdk.ec2, instance.as_str(), volume.as_str());
        let probe = ec2.describe_instances().instance_ids(instance).dry_run(true);
        self.expect_dry(self.send(probe.send())).await?;
        match change {
            Permission::Attach => {
                let request = ec2.attach_volume().instance_id(instance).volume_id(volume);
                self.expect_dry(self.send(request.device("/dev/xvdba").dry_run(true).send())).await
            }
            Permission::Detach => {
                let request = ec2.detach_volume().instance_id(instance).volume_id(volume);
                self.expect_dry(self.send(request.dry_run(true).send())).await
            }
            Permission::PowerOff => {
                let request = ec2.stop_instances().instance_ids(instance).dry_run(true);
                self.expect_dry(self.send(request.send())).await
            }
            Permission::PowerOn => {
                let request = ec2.start_instances().instance_ids(instance).dry_run(true);
                self.expect_dry(self.send(request.send())).await
            }
            _ => Err(Error::new(ErrorKind::Unsupported, "EC2 has no such change")),
        }
    }

    /// EC2 says "you may" with an error of its own.
    async fn expect_dry<T>(&self, request: impl Future<Output = Result<T>>) -> Result<()> {
        let judged = async {
            match self.read(request).await {
                Err(error) if error.cloud_code() == Some("DryRunOperation") => Ok(()),
                Err(error) => Err(error),
                Ok(_) => Err(Error::new(ErrorKind::Unsupported, "the endpoint ignores DryRun")),
            }
        };
        self.calls.write("DryRun", &[], judged).await
    }

    /// Gives the time from which EC2 counts the attachment.
    pub(crate) async fn attach_volume(
        &self,
        instance: &InstanceId,
        volume: &DiskId,
        device: &str,
        card: Option<i32>,
    ) -> Result<Option<SystemTime>> {
        let request = (self.sdk.ec2.attach_volume())
            .volume_id(volume.as_str())
            .instance_id(instance.as_str())
            .device(device)
            .set_ebs_card_index(card);
        let answer =
            self.write("AttachVolume", quota::ATTACH.charge(), self.send(request.send())).await?;
        Ok(answer.attach_time.and_then(|time| time.try_into().ok()))
    }

    pub(crate) async fn detach_volume(
        &self,
        instance: &InstanceId,
        volume: &DiskId,
        force: bool,
    ) -> Result<()> {
        // Without the instance, a late request would take the volume from its next holder.
        let request = (self.sdk.ec2.detach_volume())
            .volume_id(volume.as_str())
            .instance_id(instance.as_str())
            .set_force(force.then_some(true));
        self.write("DetachVolume", quota::DETACH.charge(), self.send(request.send()))
            .await
            .map(drop)
    }

    /// `Force` is left out: it is the one form after which AWS warns that the instance may write.
    pub(crate) async fn stop_instance(&self, instance: &InstanceId) -> Result<()> {
        let request = self.sdk.ec2.stop_instances().instance_ids(instance.as_str());
        let request = self.send(request.skip_os_shutdown(true).send());
        self.write("StopInstances", quota::STOP.charge(), request).await.map(drop)
    }

    pub(crate) async fn start_instance(&self, instance: &InstanceId) -> Result<()> {
        let request = self.sdk.ec2.start_instances().instance_ids(instance.as_str());
        self.write("StartInstances", quota::START.charge(), self.send(request.send()))
            .await
            .map(drop)
    }

    /// Whether an instance type comes with instance store volumes.
    pub(crate) async fn has_instance_store(&self, instance_type: &str) -> Result<bool> {
        let request = self.sdk.ec2.describe_instance_types().instance_types(instance_type.into());
        let send = || self.read(self.send(request.clone().send()));
        let answer =
            self.calls.read("DescribeInstanceTypes", &[quota::READ_TYPE.charge()], send).await?;
        let info = answer.instance_types().first().and_then(|info| info.instance_storage_supported);
        info.ok_or_else(|| lacks("whether the type has an instance store"))
    }

    /// How many EBS cards an instance type has. It is asked only once.
    pub(crate) async fn card_count(&self, instance_type: &str) -> Result<i32> {
        let request = self.sdk.ec2.describe_instance_types().instance_types(instance_type.into());
        let charges = [quota::READ_TYPE.charge()];
        self.calls.pace(&charges).await;
        let request = self.read(self.send(request.send()));
        let answer = self.calls.write("DescribeInstanceTypes", &charges, request).await?;
        let info = answer.instance_types().first().ok_or_else(|| lacks(instance_type))?;
        Ok(info.ebs_info().and_then(|ebs| ebs.maximum_ebs_cards).unwrap_or(1))
    }

    /// `None` if there is no STS client to ask.
    pub(crate) async fn caller_account(&self) -> Result<Option<String>> {
        let Some(sts) = &self.sdk.sts else { return Ok(None) };
        let request = || self.read(self.send(sts.get_caller_identity().send()));
        let answer = self.calls.read("GetCallerIdentity", &[], request).await?;
        answer.account.ok_or_else(|| lacks("the caller's account")).map(Some)
    }

    async fn one<T: Described>(&self, id: &str) -> Result<Option<T>> {
        match self.all_pages::<T>(Selection::One(id)).await {
            Err(error) if error.kind() == T::NOT_FOUND && error.cloud_code().is_some() => {
                match id::names_only_others(error.cloud_message().unwrap_or_default(), id) {
                    true => Err(lacks(id)),
                    false => Ok(None),
                }
            }
            Err(error) => Err(error),
            // EC2 leaves out, with no error, another account's instance and one just purged.
            Ok(items) if items.is_empty() => Ok(None),
            Ok(items) => {
                items.into_iter().find(|item| item.id() == id).ok_or_else(|| lacks(id)).map(Some)
            }
        }
    }

    async fn many<T: Described>(&self, ids: Vec<String>) -> Result<Vec<T>> {
        let wanted: BTreeSet<_> = ids.iter().map(String::as_str).collect();
        let mut found = self.all_pages::<T>(Selection::Filter(&ids)).await?;
        found.retain(|item| wanted.contains(item.id()));
        Ok(found)
    }

    async fn all_pages<T: Described>(&self, selection: Selection<'_>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.each(selection, 2 * FILTER_VALUES, |item| items.push(item)).await?;
        Ok(items)
    }

    /// Pages that go on after `most` items are an error.
    async fn each<T: Described>(
        &self,
        selection: Selection<'_>,
        most: usize,
        mut visit: impl FnMut(T),
    ) -> Result<()> {
        let (mut count, mut pages, mut token) = (0, Pages::default(), None);
        loop {
            let page = self.page::<T>(selection, token).await?;
            pages.count(page.items.iter().map(T::id));
            count += page.items.len();
            page.items.into_iter().for_each(&mut visit);
            token = page.next.filter(|next| !next.is_empty());
            match &token {
                Some(_) if count > most => {
                    let message = format!("{}'s pages hold far more than was asked for", T::CALL);
                    return Err(Error::new(ErrorKind::Other, message));
                }
                Some(next) => pages.turn(next)?,
                None => return Ok(()),
            }
        }
    }

    /// An account can hide what AWS manages for it, and hidden is not gone. An endpoint that does
    /// not know the parameter for that hides nothing.
    async fn page<T: Described>(
        &self,
        selection: Selection<'_>,
        token: Option<String>,
    ) -> Result<Page<T>> {
        if self.lacks_managed.get(&T::CALL).is_none() {
            match T::page(self, selection, token.clone(), Some(true)).await {
                Err(error) if error.cloud_code() == Some("UnknownParameter") => {
                    self.lacks_managed.put(T::CALL, (), REFUSAL_KEEPS);
                }
                answer => return answer,
            }
        }
        T::page(self, selection, token, None).await
    }

    /// Sends a read once. `request` is what [`send`](Self::send) returns.
    async fn read<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        match &self.sdk.logins {
            Some(logins) => logins.read_once(|keys| signed_with(keys, request)).await,
            None => request.await,
        }
    }

    /// Sends a write once. `request` is what [`send`](Self::send) returns.
    async fn write<T>(
        &self,
        call: &'static str,
        charge: Charge,
        request: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let signed = async {
            match &self.sdk.logins {
                Some(logins) => logins.write(|keys| signed_with(keys, request)).await,
                None => request.await,
            }
        };
        self.calls.write(call, &[charge], signed).await
    }

    /// Applies the deadline. The SDK's futures are large, so they are kept off our callers' own.
    fn send<T, E>(
        &self,
        request: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    ) -> impl Future<Output = Result<T>>
    where
        E: StdError + ProvideErrorMetadata + 'static,
    {
        let (request, limit) = (Box::pin(request), self.calls.tuning().request_timeout);
        quietly(async move {
            match tokio::time::timeout(limit, request).await {
                Ok(answer) => answer.map_err(|failure| error::from_sdk(&failure)),
                Err(_) => {
                    let message = format!("AWS's answer took over {limit:?}");
                    Err(Error::new(ErrorKind::Timeout, message).with_may_have_happened(true))
                }
            }
        })
    }
}

fn filter(name: &str, values: &[String]) -> Filter {
    Filter::builder().name(name).set_values(Some(values.to_vec())).build()
}

impl Described for Instance {
    const CALL: &'static str = "DescribeInstances";
    const NOT_FOUND: ErrorKind = ErrorKind::InstanceNotFound;

    fn id(&self) -> &str {
        self.id.as_str()
    }

    async fn page(
        client: &Client,
        selection: Selection<'_>,
        token: Option<String>,
        include_managed: Option<bool>,
    ) -> Result<Page<Self>> {
        let request = client.sdk.ec2.describe_instances().set_next_token(token);
        let request = request.set_include_managed_resources(include_managed);
        let (request, quota) = match selection {
            Selection::One(id) => (request.instance_ids(id), &quota::READ_INSTANCE),
            Selection::Filter(ids) => {
                let request = request.filters(filter("instance-id", ids));
                (request.max_results(PAGE_SIZE), &quota::LIST_INSTANCES)
            }
            Selection::All => (request.max_results(PAGE_SIZE), &quota::LIST_INSTANCES),
        };
        let send = || client.read(client.send(request.clone().send()));
        let answer = client.calls.read(Self::CALL, &[quota.charge()], send).await?;
        let mut items = Vec::new();
        for reservation in answer.reservations.ok_or_else(|| lacks("a list of reservations"))? {
            let listed = reservation.instances.filter(|listed| !listed.is_empty());
            for instance in listed.ok_or_else(|| lacks("a reservation's instances"))? {
                items.push(Self::read(instance, reservation.owner_id.clone())?);
            }
        }
        Ok(Page { items, next: answer.next_token })
    }
}

impl Described for Volume {
    const CALL: &'static str = "DescribeVolumes";
    const NOT_FOUND: ErrorKind = ErrorKind::DiskNotFound;

    fn id(&self) -> &str {
        self.id.as_str()
    }

    async fn page(
        client: &Client,
        selection: Selection<'_>,
        token: Option<String>,
        include_managed: Option<bool>,
    ) -> Result<Page<Self>> {
        let request = client.sdk.ec2.describe_volumes().set_next_token(token);
        let request = request.set_include_managed_resources(include_managed);
        let (request, quota) = match selection {
            Selection::One(id) => (request.volume_ids(id), &quota::READ_VOLUME),
            Selection::Filter(ids) => {
                let request = request.filters(filter("volume-id", ids));
                (request.max_results(PAGE_SIZE), &quota::LIST_VOLUMES)
            }
            Selection::All => (request.max_results(PAGE_SIZE), &quota::LIST_VOLUMES),
        };
        let send = || client.read(client.send(request.clone().send()));
        let answer = client.calls.read(Self::CALL, &[quota.charge()], send).await?;
        let volumes = answer.volumes.ok_or_else(|| lacks("a list of volumes"))?;
        let items = volumes.into_iter().map(Self::read).collect::<Result<_>>()?;
        Ok(Page { items, next: answer.next_token })
    }
}
