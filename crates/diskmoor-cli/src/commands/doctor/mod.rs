//! `diskmoor doctor [INSTANCE [DISK]]`

mod check;
mod cloud;
mod cluster;

use std::{io, sync::Arc};

use diskmoor::{ErrorKind, ProviderBuilder, Scope, VolumeProvider, plain_line};
use diskmoor_kube::{Cluster, NodeSelector};
use futures::future::join_all;
use serde_json::{Value, json};

use self::{
    check::{Check, Outcome},
    cloud::Sample,
};
use crate::{
    colour::Colour,
    context::Context,
    failure::Failure,
    layout::{headed_table, width_of},
    output,
    progress::Spinner,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The instance to try the permissions on [default: the first in the list]
    instance: Option<String>,
    /// The disk to try them on [default: the first in the list]
    disk: Option<String>,
    /// Check only the cloud, even if a kubeconfig is found
    #[arg(long, conflicts_with = "lease_name")]
    no_cluster: bool,
    /// The failover controller's leader Lease, which is in --namespace [default: diskmoor-failover]
    #[arg(long, value_name = "NAME")]
    lease_name: Option<String>,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<(), Failure> {
    let spinner = Spinner::start("Checking");
    let cluster = connect(&args, context).await;
    let (provider, scope, mut checks) =
        match examine_cloud(&args, cluster.as_ref().ok(), context).await {
            Ok((provider, scope, checks)) => (Some(provider), scope, checks),
            Err(failure) if failure.is_usage() => return Err(failure),
            Err(failure) => {
                let check = Check::new("configuration", Outcome::Failed, failure.message());
                (None, Scope::default(), vec![check.advise("Correct the setting that this names")])
            }
        };
    match cluster {
        Ok(found) => {
            let namespace = context.cluster.namespace_in(&found);
            checks
                .extend(cluster::permissions(&found, args.lease_name.as_deref(), namespace).await);
            let has_login =
                checks.iter().any(|it| it.name == "login" && it.outcome == Outcome::Passed);
            match provider.filter(|_| has_login) {
                Some(provider) => checks.extend(cluster::nodes(&found, &*provider).await),
                None => checks.push(Check::new("nodes", Outcome::NotChecked, "there is no login")),
            }
        }
        Err(check) => checks.push(check),
    }
    drop(spinner);
    report(&scope, &checks, context)
}

/// The cluster, or the check that says why there is none.
async fn connect(args: &Args, context: &Context) -> Result<Cluster, Check> {
    if args.no_cluster {
        return Err(Check::new("cluster", Outcome::NotChecked, "--no-cluster was given"));
    }
    let is_meant = context.cluster.is_given()
        || std::env::var_os("KUBECONFIG").is_some_and(|it| !it.is_empty());
    let outcome = if is_meant { Outcome::Failed } else { Outcome::NotChecked };
    context.cluster.connect().await.map_err(|failure| {
        Check::new("cluster", outcome, failure.message())
            .advise("Name a cluster with --kubeconfig and --context")
    })
}

async fn examine_cloud(
    args: &Args,
    cluster: Option<&Cluster>,
    context: &Context,
) -> Result<(Arc<dyn VolumeProvider>, Scope, Vec<Check>), Failure> {
    let (provider, sample, builder) = if args.instance.is_some() {
        let ((provider, mut instances, mut disks), builder) =
            context.look_up_with_builder(args.instance.as_slice(), args.disk.as_slice()).await?;
        (provider, Sample { instance: instances.pop(), disk: disks.pop() }, builder)
    } else {
        let builder = builder(cluster, context).await?;
        (context.build(builder.clone()).await?, Sample::default(), builder)
    };
    let Some(scopes) = context.scopes(&builder).await? else {
        let (scope, mut checks) = cloud::examine(&*provider, sample).await;
        checks.insert(1, cloud::pin(&scope, context.flags.pin_account.is_some()));
        return Ok((provider, scope, checks));
    };
    let examine = async |(name, member): (&str, &Arc<dyn VolumeProvider>)| {
        let (scope, mut checks) = cloud::examine(&**member, sample.within(&**member).await).await;
        checks.insert(1, cloud::pin_in_file(&scope));
        checks
            .into_iter()
            .map(|check| Check { scope: Some(name.to_owned()), ..check })
            .collect::<Vec<_>>()
    };
    let checks = join_all(scopes.members().map(examine)).await.into_iter().flatten().collect();
    Ok((provider, Scope::default(), checks))
}

/// A cluster that cannot be read shows no cloud, and fails its own checks.
async fn builder(cluster: Option<&Cluster>, context: &Context) -> Result<ProviderBuilder, Failure> {
    let Some(cluster) = cluster else { return context.builder() };
    let hints = cluster.cloud_hints(&NodeSelector::default()).await.unwrap_or_default();
    crate::cluster::builder_for(cluster, &hints, context)
}

fn report(scope: &Scope, checks: &[Check], context: &Context) -> Result<(), Failure> {
    let check_json = |it: &Check| json!({ "name": it.name, "scope": it.scope, "outcome": it.outcome.as_str(), "detail": it.detail, "advice": it.advice });
    let answer = json!({
        "account": scope.account,
        "region": scope.region,
        "checks": checks.iter().map(check_json).collect::<Value>(),
    });
    for group in
        checks.chunk_by(|one, other| one.scope == other.scope).filter(|_| !context.flags.json)
    {
        let title = group[0]
            .scope
            .iter()
            .map(|scope| {
                plain_line(format!("Scope {scope}"))
                    + "
"
            })
            .collect::<String>();
        let table = headed_table(
            ["CHECK", "RESULT", "DETAIL"],
            group.iter().map(row),
            colour,
            width_of(io::stdout()),
        );
        output::bytes(
            format!(
                "{title}{table}
"
            )
            .as_bytes(),
        )?;
    }
    match checks.iter().filter(|check| check.outcome == Outcome::Failed).count() {
        0 if context.flags.json => output::json(&answer),
        0 => Ok(()),
        failed => {
            let text = format!("{failed} of {} checks failed", checks.len());
            Err(Failure::new(ErrorKind::Other, text).with_partial_answer(answer))
        }
    }
}

fn row(Check { name, outcome, detail, advice, .. }: &Check) -> [String; 3] {
    [
        name.clone(),
        outcome.as_str().replace('_', " "),
        advice.as_ref().map_or_else(
            || detail.clone(),
            |advice| format!("{}. {advice}", detail.trim_end_matches('.')),
        ),
    ]
}

fn colour(column: usize, cell: &str) -> Option<Colour> {
    match (column, cell) {
        (1, "passed") => Some(Colour::Green),
        (1, "failed") => Some(Colour::Red),
        (1, _) => Some(Colour::Yellow),
        _ => None,
    }
}
