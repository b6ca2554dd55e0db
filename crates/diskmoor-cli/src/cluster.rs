//! The provider for a cluster, and commands that reach the same cluster and cloud.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use diskmoor::{Cloud, ProviderBuilder, VolumeProvider};
use diskmoor_kube::Cluster;
use tokio::time::timeout;

use crate::{context::Context, failure::Failure};

const SCOPE_LIMIT: Duration = Duration::from_secs(5);

/// The start of a `diskmoor` command that reaches the cloud which the Nodes led to.
pub(crate) async fn program(provider: Option<&dyn VolumeProvider>, context: &Context) -> String {
    let flags = &context.flags;
    let Some(provider) = provider.filter(|_| flags.scopes.is_none()) else {
        return context.command_line(&[]);
    };
    let mut words =
        if flags.provider.is_none() { vec!["--provider", provider.name()] } else { Vec::new() };
    // AWS's own IDs show no region, and in another one they would all look gone.
    let needs_region = provider.name() == Cloud::Aws.as_str() && flags.pin_region.is_none();
    let scope = if needs_region {
        timeout(SCOPE_LIMIT, provider.scope()).await.ok().and_then(Result::ok)
    } else {
        None
    };
    words.extend(
        scope.iter().filter_map(|scope| Some(["--pin-region", scope.region.as_deref()?])).flatten(),
    );
    context.command_line(&words)
}

/// `command`, so that it reaches the same cloud and cluster when it is pasted.
pub(crate) fn pasteable(command: &str, program: &str, context: &Context) -> String {
    match command.split_once(' ') {
        Some(("diskmoor", rest)) if rest.starts_with("why ") => {
            format!("{} {rest}", context.cluster.reaching(program.to_owned()))
        }
        Some(("diskmoor", rest)) => format!("{program} {rest}"),
        Some(("kubectl", rest)) => {
            format!("{} {rest}", context.cluster.reaching("kubectl".to_owned()))
        }
        _ => command.to_owned(),
    }
}

/// The provider of the cloud that the flags name, or else that most of the Nodes' `hints` show.
/// It reads from `cluster` any Secret that the config file names.
pub(crate) async fn provider_of(
    cluster: &Cluster,
    hints: &[String],
    context: &Context,
) -> Result<Arc<dyn VolumeProvider>, Failure> {
    context.build(builder_for(cluster, hints, context)?).await
}

pub(crate) fn builder_for(
    cluster: &Cluster,
    hints: &[String],
    context: &Context,
) -> Result<ProviderBuilder, Failure> {
    let mut builder = context.builder()?.secret_store(cluster.clone());
    if context.flags.provider.is_none() && context.flags.scopes.is_none() {
        // A config file that cannot be read is reported when the provider is built.
        let configured = builder.chosen_cloud().ok().flatten();
        let votes =
            |cloud: &Cloud| hints.iter().filter(|it| Cloud::of_id(it) == Some(*cloud)).count();
        let shown: Vec<_> = Cloud::ALL.iter().copied().filter(|cloud| votes(cloud) > 0).collect();
        let chosen = shown.iter().min_by_key(|it| (Some(**it) != configured, Reverse(votes(it))));
        if let Some(&cloud) = chosen {
            builder = builder.cloud(cloud);
            if shown.len() > 1 {
                tracing::warn!(
                    "the Nodes are in several clouds; using {cloud}. Pass --provider to choose, or --scopes for all"
                );
            }
        }
    }
    // On AWS they also show the region.
    Ok(hints.iter().fold(builder, ProviderBuilder::for_id))
}
