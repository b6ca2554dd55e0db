//! Which instance this is, by the cloud's metadata service.

use std::time::Duration;

use diskmoor_core::{Error, ErrorKind, InstanceId, Network, Result, Tuning};
use diskmoor_io::http::{self, Origin};
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;

use crate::{
    block::trimmed,
    dmi::{self, Cloud},
};

/// The service is on the VM's own host, so it answers quickly or not at all.
const REQUEST_LIMIT: Duration = Duration::from_secs(10);

/// More than any of Google's names, even a project's with its domain.
const LONGEST_NAME: usize = 256;

pub(crate) async fn ask(cloud: Cloud, origin: &str) -> Result<InstanceId> {
    let asking = async {
        let tuning = Tuning::default().request_timeout(REQUEST_LIMIT);
        let client = http::client(&Network::default().proxy_from_env(false), &tuning)?;
        let service = Service { client, origin: Origin::parse(origin)? };
        let found = match cloud {
            Cloud::Aws => service.ec2().await?,
            Cloud::Gce => service.gce().await?,
            Cloud::Azure => service.azure().await?,
            Cloud::OpenStack => service.nova().await?,
            Cloud::Vsphere => None,
        };
        found.ok_or_else(|| Error::new(ErrorKind::Other, "its answer names no instance"))
    };
    let context = format!("cannot learn the instance from {}'s metadata service", cloud.name());
    asking.await.map_err(|error: Error| error.with_context(context).with_may_have_happened(false))
}

struct Service {
    client: Client,
    origin: Origin,
}

impl Service {
    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        Ok(self.client.request(method, self.origin.url(path.split('/'))?))
    }

    async fn ec2(&self) -> Result<Option<InstanceId>> {
        let login = self.request(Method::PUT, "latest/api/token")?;
        let token = text(login.header("x-aws-ec2-metadata-token-ttl-seconds", "60")).await?;
        let request = self.request(Method::GET, "latest/meta-data/instance-id")?;
        Ok(dmi::ec2_id(&text(request.header("x-aws-ec2-metadata-token", token)).await?))
    }

    async fn gce(&self) -> Result<Option<InstanceId>> {
        let ask = async |key: &str| {
            let request = self.request(Method::GET, &format!("computeMetadata/v1/{key}"))?;
            text(request.header("metadata-flavor", "Google")).await
        };
        let (project, zone) = (ask("project/project-id").await?, ask("instance/zone").await?);
        let name = ask("instance/name").await?;
        // The zone comes as `projects/NUMBER/zones/NAME`.
        let zone = zone.split_once("/zones/").map_or("", |(_, name)| name);
        let is_name = |text: &str| {
            (1..=LONGEST_NAME).contains(&text.len())
                && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.:".contains(&it))
        };
        let is_id = [&*project, zone, &*name].into_iter().all(is_name);
        Ok(is_id.then(|| format!("gce://{project}/{zone}/{name}").into()))
    }

    async fn azure(&self) -> Result<Option<InstanceId>> {
        let request = self.request(Method::GET, "metadata/instance/compute/resourceId")?;
        let request = request.query(&[("api-version", "2021-02-01"), ("format", "text")]);
        let id = text(request.header("metadata", "true")).await?;
        let is_id = id.starts_with("/subscriptions/") && !id.contains(char::is_control);
        Ok(is_id.then(|| format!("azure://{id}").into()))
    }

    async fn nova(&self) -> Result<Option<InstanceId>> {
        let answer = text(self.request(Method::GET, "openstack/latest/meta_data.json")?).await?;
        let fields: Value = http::decode_json(answer.as_bytes())?;
        Ok(fields["uuid"].as_str().and_then(dmi::nova_id))
    }
}

async fn text(request: RequestBuilder) -> Result<String> {
    let reply = http::send(request).await?;
    if !reply.status.is_success() {
        return Err(reply.status_error());
    }
    Ok(trimmed(&reply.body))
}
