//! Requests to Compute's REST API.

use std::{sync::Arc, time::Duration};

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_engine::{Calls, Charge};
use diskmoor_io::{
    http::{HttpClient, Origin, Pages},
    login::{LogIn, LoginCache},
    text::excerpt,
};
use reqwest::{
    RequestBuilder, Url,
    header::{CONTENT_LENGTH, HeaderMap},
};
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::{
    auth::Auth,
    error,
    id::{Place, Resource},
    quota,
    wire::{self, Item, Named},
};

/// `wait` blocks for up to two minutes.
const WAIT_TIMEOUT: Duration = Duration::from_secs(150);
/// No filter of ours matches this many, so a list that goes on past it will not end.
const MOST_MATCHES: usize = 5000;

/// How hard to try for each page of a list.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Effort {
    /// As for any read.
    Full,
    /// One request with this deadline, for a list that the caller can do without.
    Once(Duration),
}

#[derive(Debug)]
pub(crate) struct Client {
    http: HttpClient,
    origin: Origin,
    logins: LoginCache<Auth>,
    pub(crate) calls: Calls,
}

impl Client {
    pub(crate) fn new(http: HttpClient, origin: Origin, auth: Auth, calls: Calls) -> Self {
        Self { http, origin, logins: LoginCache::new(auth, calls.tuning()), calls }
    }

    /// `instances.get` or `disks.get`. `None` only if Compute says that this very one is missing.
    pub(crate) async fn get<T: Named>(&self, resource: &Resource) -> Result<Option<T>> {
        let url = self.url(&resource.to_string(), &[], &[("fields", T::FIELDS)])?;
        let request = || async {
            match self.read(|| self.http.get(url.clone())).await {
                Err(error) if error::proves_absence(&error, resource) => Ok(None),
                answer => answer.map(Some),
            }
        };
        self.calls.read(T::GET, &[quota::read(&resource.place)], request).await
    }

    /// The ID of the project with this number.
    pub(crate) async fn project_id(&self, number: &str) -> Result<String> {
        let url = self.url("projects", &[number], &[("fields", "name")])?;
        let request = || self.read::<wire::Project>(|| self.http.get(url.clone()));
        Ok(self.calls.read("projects.get", &[quota::global_read(number)], request).await?.name)
    }

    /// Lists `place`, giving each page to `take` until that returns false or the pages end.
    pub(crate) async fn list<T: Item>(
        &self,
        place: &Place,
        filter: Option<&str>,
        take: impl FnMut(Vec<T>) -> bool,
    ) -> Result<()> {
        self.pages(place, filter, &[quota::read(place)], Effort::Full, take).await
    }

    /// One page of the `T`s in all of a project's zones and regions.
    pub(crate) async fn aggregated<T: Named, P: DeserializeOwned>(
        &self,
        project: &str,
        mask: &str,
        token: Option<&str>,
    ) -> Result<P> {
        let mut query = vec![("fields", mask), ("returnPartialSuccess", "true")];
        query.extend(token.map(|token| ("pageToken", token)));
        let url = self.url("projects", &[project, "aggregated", T::COLLECTION], &query)?;
        let request = || self.read(|| self.http.get(url.clone()));
        self.calls.read(T::LIST_ALL, &[quota::global_read(project)], request).await
    }

    /// The operations in `zone` that are not done: all, or those on the instance with this number.
    pub(crate) async fn pending_operations(
        &self,
        zone: &Place,
        instance: Option<u64>,
        effort: Effort,
    ) -> Result<Vec<wire::Operation>> {
        let filter = match instance {
            Some(number) => format!("(targetId = {number}) AND (status != DONE)"),
            None => "status != DONE".to_owned(),
        };
        let mut pending = Vec::new();
        let take = |page: Vec<wire::Operation>| {
            pending.extend(page.into_iter().filter(|operation| !operation.is_done()));
            true
        };
        self.pages(zone, Some(&filter), &quota::operation_list(zone), effort, take).await?;
        Ok(pending)
    }

    async fn pages<T: Item>(
        &self,
        place: &Place,
        filter: Option<&str>,
        charges: &[Charge],
        effort: Effort,
        mut take: impl FnMut(Vec<T>) -> bool,
    ) -> Result<()> {
        // A mask without `nextPageToken` would end the listing after one page, in silence.
        let fields = format!("kind,nextPageToken,warning(code,message),items({})", T::FIELDS);
        let (mut pages, mut listed) = (Pages::default(), 0);
        let mut token = None::<String>;
        loop {
            let mut query = vec![("fields", fields.as_str())];
            query.extend(filter.map(|filter| ("filter", filter)));
            query.extend(token.as_deref().map(|token| ("pageToken", token)));
            let url = self.url(&place.to_string(), &[T::COLLECTION], &query)?;
            let get = || self.http.get(url.clone());
            let page: wire::Page<T> = match effort {
                Effort::Full => self.calls.read(T::LIST, charges, || self.read(get)).await?,
                // A throttle is blamed on no bucket, since that would delay the caller's next try.
                Effort::Once(limit) => {
                    self.calls.pace(&[quota::read(place)]).await;
                    self.calls.write(T::LIST, &[], self.read(|| get().timeout(limit))).await?
                }
            };
            check_page(&page)?;
            listed += page.items.len();
            pages.count(page.items.iter().map(T::key));
            token = page.next_page_token.filter(|token| !token.is_empty());
            match (take(page.items), &token) {
                (true, Some(_)) if filter.is_some() && listed > MOST_MATCHES => {
                    let message = format!("{}'s pages hold far more than was asked for", T::LIST);
                    return Err(Error::new(ErrorKind::Other, message));
                }
                (true, Some(token)) => pages.turn(token)?,
                _ => return Ok(()),
            }
        }
    }

    pub(crate) async fn attach_disk(
        &self,
        instance: &Resource,
        body: &wire::AttachRequest,
        request_id: Uuid,
    ) -> Result<wire::Operation> {
        let query = [("requestId", &*request_id.to_string())];
        let url = self.url(&instance.to_string(), &["attachDisk"], &query)?;
        let request = self.http.post(url).json(body);
        self.write("instances.attachDisk", &instance.place, request).await
    }

    pub(crate) async fn detach_disk(
        &self,
        instance: &Resource,
        device_name: &str,
        request_id: Uuid,
    ) -> Result<wire::Operation> {
        let query = [("deviceName", device_name), ("requestId", &request_id.to_string())];
        let url = self.url(&instance.to_string(), &["detachDisk"], &query)?;
        self.write("instances.detachDisk", &instance.place, self.post_nothing(&url)).await
    }

    /// Compute requires `discard_local_ssd` of a VM that has a Local SSD.
    pub(crate) async fn stop(
        &self,
        instance: &Resource,
        discard_local_ssd: bool,
        request_id: Uuid,
    ) -> Result<wire::Operation> {
        let request_id = request_id.to_string();
        let mut query = vec![("requestId", request_id.as_str())];
        query.extend(discard_local_ssd.then_some(("discardLocalSsd", "true")));
        let url = self.url(&instance.to_string(), &["stop"], &query)?;
        self.write("instances.stop", &instance.place, self.post_nothing(&url)).await
    }

    pub(crate) async fn start(
        &self,
        instance: &Resource,
        request_id: Uuid,
    ) -> Result<wire::Operation> {
        let query = [("requestId", &*request_id.to_string())];
        let url = self.url(&instance.to_string(), &["start"], &query)?;
        self.write("instances.start", &instance.place, self.post_nothing(&url)).await
    }

    /// One long poll, which may return before the operation is done. `None` if Compute has
    /// forgotten the operation.
    ///
    /// The URL comes from the name: an operation's `selfLink` names another host than ours.
    pub(crate) async fn wait(&self, zone: &Place, name: &str) -> Result<Option<wire::Operation>> {
        let query = [("fields", wire::Operation::FIELDS)];
        let url = self.url(&zone.to_string(), &["operations", name, "wait"], &query)?;
        let limit = WAIT_TIMEOUT.max(self.calls.tuning().request_timeout);
        let request = || async {
            match self.read::<wire::Operation>(|| self.post_nothing(&url).timeout(limit)).await {
                Ok(operation) if operation.name != name => {
                    Err(Error::new(ErrorKind::Other, "Compute answered about another operation"))
                }
                Err(error) if error::is_not_found(&error) => Ok(None),
                answer => answer.map(Some),
            }
        };
        self.calls.read("zoneOperations.wait", &[quota::read(zone)], request).await
    }

    /// Ends the task in which Google's library renews its token.
    pub(crate) async fn close(&self) {
        self.logins.method().forget();
    }

    async fn write(
        &self,
        call: &'static str,
        zone: &Place,
        request: RequestBuilder,
    ) -> Result<wire::Operation> {
        let send = self.logins.write(|headers| self.send(request, headers));
        let answer = self.calls.write(call, &[], send).await;
        answer.inspect_err(|error| {
            if error.kind() == ErrorKind::Throttled && !error::is_full_queue(error) {
                self.calls.throttled(&quota::write(zone), error.retry_after());
            }
        })
    }

    /// reqwest sends no length with no body, and Google's front end answers 411 to that.
    fn post_nothing(&self, url: &Url) -> RequestBuilder {
        self.http.post(url.clone()).header(CONTENT_LENGTH, 0)
    }

    /// Sends a request that changes nothing, and reads its answer.
    async fn read<T: DeserializeOwned>(&self, request: impl Fn() -> RequestBuilder) -> Result<T> {
        self.logins.read(|headers| self.send(request(), headers)).await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        headers: Arc<HeaderMap>,
    ) -> Result<T> {
        let reply = self.http.send(request.headers(Arc::unwrap_or_clone(headers))).await?;
        if reply.status.is_success() { reply.json() } else { Err(error::refusal(&reply)) }
    }

    /// `path` is made of checked parts. Each of `rest` is escaped.
    fn url(&self, path: &str, rest: &[&str], query: &[(&str, &str)]) -> Result<Url> {
        let segments = ["compute", "v1"].into_iter().chain(path.split('/'));
        let mut url = self.origin.url(segments.chain(rest.iter().copied()))?;
        url.query_pairs_mut().extend_pairs(query).append_pair("prettyPrint", "false");
        Ok(url)
    }
}

/// An empty page is evidence only if it is a whole page of the right list.
fn check_page<T: Item>(page: &wire::Page<T>) -> Result<()> {
    if page.kind != T::PAGE_KIND {
        let message = format!("the answer to {} is not a {}", T::LIST, T::PAGE_KIND);
        return Err(Error::new(ErrorKind::Other, message));
    }
    match &page.warning {
        Some(warning @ wire::Problem { code: Some(code), message }) if warning.is_partial() => {
            Err(Error::new(ErrorKind::Unavailable, format!("{} is incomplete", T::LIST))
                .with_cloud_code(code)
                .with_cloud_message(excerpt(message.as_deref().unwrap_or_default())))
        }
        _ => Ok(()),
    }
}
