//! Asks Kubernetes whether the controller may do what a failover needs, before it needs to.

use diskmoor_core::{Error, ErrorKind, Result};
use serde_json::json;

use super::controller::Controller;
use crate::{
    Cluster, FailoverOptions,
    wire::{Object, Review, Unread},
};

/// Every account may ask this about itself.
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const LEASES: &str = "coordination.k8s.io";

#[derive(Clone, Copy, Default)]
struct Need<'a> {
    verb: &'a str,
    group: &'a str,
    resource: &'a str,
    subresource: &'a str,
    namespace: &'a str,
    name: &'a str,
}

impl Need<'_> {
    /// As `kubectl auth can-i` takes it.
    fn words(&self) -> String {
        let parts =
            [("/", self.name), (" --subresource ", self.subresource), (" -n ", self.namespace)];
        let given = parts.iter().filter(|(_, value)| !value.is_empty());
        given.fold(format!("{} {}", self.verb, self.resource), |text, (before, value)| {
            text + before + value
        })
    }
}

/// What the controller's options need and its account lacks, or `None` if Kubernetes does not say.
pub(super) async fn missing(controller: &Controller) -> Option<Vec<String>> {
    let Controller { cluster, options, election, .. } = controller;
    refused(cluster, options, election.namespace(), !election.has_seen_lease()).await.ok()
}

impl Cluster {
    /// What a [`Failover`](crate::Failover) with these options needs and this account may not do,
    /// each as `kubectl auth can-i` takes it. Nothing is changed.
    pub async fn missing_permissions(&self, options: &FailoverOptions) -> Result<Vec<String>> {
        let namespace = options.lease_namespace.as_deref().unwrap_or(self.default_namespace());
        crate::input::check_name(namespace)?;
        let leases = format!("/apis/{LEASES}/v1/namespaces/{namespace}/leases");
        let lease = self.get::<Object<Unread>>(&leases, &options.lease_name).await;
        refused(self, options, namespace, !lease.is_ok_and(|found| found.is_some())).await
    }
}

async fn refused(
    cluster: &Cluster,
    options: &FailoverOptions,
    lease_namespace: &str,
    creates_lease: bool,
) -> Result<Vec<String>> {
    let of = |resource| Need { resource, ..Need::default() };
    let leases = Need { group: LEASES, ..of("leases") };
    let leader = Need { namespace: lease_namespace, ..leases };
    let table: [(bool, Need<'_>, &[&str]); 11] = [
        (true, of("nodes"), &["get", "list", "watch"]),
        (true, of("pods"), &["list"]),
        (true, Need { group: "storage.k8s.io", ..of("volumeattachments") }, &["list", "watch"]),
        (true, Need { namespace: "kube-node-lease", ..leases }, &["get", "list", "watch"]),
        (true, Need { namespace: "default", ..of("events") }, &["create"]),
        (creates_lease, leader, &["create"]),
        (true, Need { name: &options.lease_name, ..leader }, &["get", "patch"]),
        (options.enforce, of("nodes"), &["patch"]),
        (options.enforce, Need { subresource: "status", ..of("nodes") }, &["patch"]),
        (options.enforce && options.stand_ins, of("nodes"), &["create", "delete"]),
        (options.enforce && options.delete_pods, of("pods"), &["delete"]),
    ];
    let needs: Vec<_> = table
        .into_iter()
        .filter(|(is_needed, ..)| *is_needed)
        .flat_map(|(_, need, verbs)| verbs.iter().map(move |verb| Need { verb, ..need }))
        .collect();
    let mut refused = Vec::new();
    // One at a time, so that the reviews open no connections of their own.
    for need in needs {
        let Need { verb, group, resource, subresource, namespace, name } = need;
        let attributes = json!({
            "verb": verb, "group": group, "resource": resource,
            "subresource": subresource, "namespace": namespace, "name": name,
        });
        let review = json!({ "spec": { "resourceAttributes": attributes } });
        let answer: Object<Unread, Review> = cluster.post(REVIEWS, &review).await?;
        let silent = || Error::new(ErrorKind::Other, "Kubernetes does not say what is allowed");
        refused.extend((!answer.status.allowed.ok_or_else(silent)?).then(|| need.words()));
    }
    Ok(refused)
}
