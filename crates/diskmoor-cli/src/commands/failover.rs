//! `diskmoor failover`

use std::{net::SocketAddr, pin::pin, time::Duration};

use diskmoor::Cloud;
use diskmoor_kube::{Failover, FailoverOptions, NodeLimit, NodeSelector};
use tokio::time::timeout;

use crate::{
    args::positive_duration, cluster::provider_of, context::Context, failure::Failure,
    monitoring::Monitoring,
};

const READINESS_PERIOD: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Act; without this it only reports, in Events and its log
    #[arg(long)]
    enforce: bool,
    /// Look after only the Nodes with these labels, written as for `kubectl -l`
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    node_selector: Option<NodeSelector>,
    /// How many of those Nodes may be out of service at once, such as 3 or 10% [default: 20%]
    #[arg(long, value_name = "LIMIT")]
    max_nodes_out: Option<NodeLimit>,
    /// Leave the pods of a tainted Node to Kubernetes, which takes up to 20s longer
    #[arg(long)]
    no_delete_pods: bool,
    /// Create no stand-in for a Node that is deleted with volumes attached
    #[arg(long)]
    no_stand_ins: bool,
    /// Ask the cloud once a Node's Lease has stood still for this long [default: 12s]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    stall_after: Option<Duration>,
    /// Power off a Node's machine once its Lease has stood still for this long; without it, none is
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    fence_after: Option<Duration>,
    /// How many Nodes may be fenced at once, such as 2 or 5% [default: 1]
    #[arg(long, value_name = "LIMIT", requires = "fence_after")]
    max_nodes_fenced: Option<NodeLimit>,
    /// Fence control-plane Nodes too
    #[arg(long, requires = "fence_after")]
    fence_control_plane: bool,
    /// Fence a machine even if that erases its local disks, such as an instance store
    #[arg(long, requires = "fence_after")]
    fence_discard_local_data: bool,
    /// Power a fenced machine on again once its volumes have left, at most once an hour
    #[arg(long, requires = "fence_after")]
    restart_fenced: bool,
    /// The Lease that elects the leader [default: diskmoor-failover]
    #[arg(long, value_name = "NAME")]
    lease_name: Option<String>,
    /// That Lease's namespace [default: the pod's, or the context's]
    #[arg(long, value_name = "NAMESPACE")]
    lease_namespace: Option<String>,
    /// How long a silent leader keeps the lead [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    lease_duration: Option<Duration>,
    /// Serve /metrics, /healthz and /readyz here, such as 0.0.0.0:8080
    #[arg(long, value_name = "ADDRESS")]
    metrics_address: Option<SocketAddr>,
}

impl Args {
    fn options(&self) -> FailoverOptions {
        let mut options = FailoverOptions::default();
        options.enforce = self.enforce;
        options.selector = self.node_selector.clone().unwrap_or_default();
        options.max_nodes_out = self.max_nodes_out.unwrap_or(options.max_nodes_out);
        options.delete_pods = !self.no_delete_pods;
        options.stand_ins = !self.no_stand_ins;
        options.stall_after = self.stall_after.unwrap_or(options.stall_after);
        options.fence_after = self.fence_after;
        options.max_nodes_fenced = self.max_nodes_fenced.unwrap_or(options.max_nodes_fenced);
        options.fence_control_plane = self.fence_control_plane;
        options.fence_discard_local_data = self.fence_discard_local_data;
        options.restart_fenced = self.restart_fenced;
        options.lease_name = self.lease_name.clone().unwrap_or(options.lease_name);
        options.lease_namespace = self.lease_namespace.clone();
        options.lease_duration = self.lease_duration.unwrap_or(options.lease_duration);
        options
    }
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<(), Failure> {
    let Some(failover) = context.stop.run_until_cancelled(prepare(&args, context)).await else {
        return Ok(());
    };
    let failover = failover?;
    let readiness = failover.readiness();
    let monitoring = Monitoring::start(args.metrics_address).await?;
    let mut running = pin!(failover.run(context.stop.cancelled()));
    loop {
        match timeout(READINESS_PERIOD, &mut running).await {
            Ok(outcome) => return Ok(outcome?),
            Err(_) => monitoring.set_ready(readiness.is_ready()),
        }
    }
}

async fn prepare(args: &Args, context: &Context) -> Result<Failover, Failure> {
    if context.cluster.namespace.is_some() {
        return Err(Failure::usage(
            "failover looks after all namespaces; did you mean --lease-namespace?",
        ));
    }
    let (options, cluster) = (args.options(), context.cluster.connect().await?);
    let hints = match context.flags.provider {
        _ if context.flags.scopes.is_some() => Vec::new(),
        // They are needed only if no region is configured, and building the provider says so.
        Some(Cloud::Aws) => cluster.cloud_hints(&options.selector).await.unwrap_or_default(),
        Some(_) => Vec::new(),
        None => cluster.cloud_hints(&options.selector).await?,
    };
    if context.flags.provider.is_none()
        && context.flags.config.is_none()
        && context.flags.scopes.is_none()
        && !hints.iter().any(|hint| Cloud::of_id(hint).is_some())
    {
        return Err(Failure::usage(if hints.is_empty() {
            "no Node with a providerID or a CSI node ID matches --node-selector, so the cloud is not known: correct the selector, or pass --provider"
        } else {
            "no Node's providerID or CSI node ID belongs to a cloud that diskmoor knows: pass --provider, and name each Node's instance in the annotation diskmoor.io/instance-id"
        }));
    }
    let provider = provider_of(&cluster, &hints, context).await?;
    Failover::new(cluster, provider, options).map_err(|error| Failure::usage(error.message()))
}
