//! The checks of a cluster: this account's RBAC, and each Node's identity.

use diskmoor::VolumeProvider;
use diskmoor_kube::{Cluster, FailoverOptions};

use super::check::{Check, Outcome};

const GRANT: &str = "Grant that to the account that `diskmoor failover` runs under";

/// `lease` is the name of the controller's leader Lease, and `namespace` is that Lease's.
pub(super) async fn permissions(
    cluster: &Cluster,
    lease: Option<&str>,
    namespace: &str,
) -> Vec<Check> {
    let mut options = FailoverOptions::default();
    options.lease_name = lease.map_or(options.lease_name, str::to_owned);
    options.lease_namespace = Some(namespace.to_owned());
    let mut checks = Vec::new();
    for (name, enforce, what) in
        [("rbac_report", false, "failover"), ("rbac_enforce", true, "failover --enforce")]
    {
        options.enforce = enforce;
        checks.push(match cluster.missing_permissions(&options).await {
            Ok(missing) if missing.is_empty() => Check::new(
                name,
                Outcome::Passed,
                format!("this account may do all that `{what}` needs"),
            ),
            Ok(missing) => {
                let detail = format!("for `{what}`, this account may not: {}", missing.join("; "));
                Check::new(name, Outcome::Failed, detail).advise(GRANT)
            }
            Err(error) => Check::failed(name, &error, GRANT),
        });
    }
    checks
}

/// One check for the Nodes that are in order, and one for each that is not.
pub(super) async fn nodes(cluster: &Cluster, provider: &dyn VolumeProvider) -> Vec<Check> {
    let nodes = match cluster.check_nodes(provider).await {
        Ok(nodes) => nodes,
        Err(error) => return vec![Check::failed("nodes", &error, GRANT)],
    };
    let (all, mut checks) = (nodes.len(), Vec::new());
    for node in nodes {
        let name = format!("node/{}", node.node);
        checks.extend(
            node.cure.map(|cure| Check::new(&name, Outcome::Failed, node.detail).advise(cure)),
        );
    }
    let good = all - checks.len();
    let outcome = if good == 0 { Outcome::NotChecked } else { Outcome::Passed };
    checks.insert(
        0,
        Check::new(
            "nodes",
            outcome,
            format!("the cloud confirms the machines of {good} of {all} Nodes"),
        ),
    );
    checks
}
