//! `diskmoor audit`

use std::time::Duration;

use diskmoor::ErrorKind;
use diskmoor_kube::{Audit, AuditOptions, Finding, NodeSelector};
use serde_json::{Value, json};

use crate::{
    args::duration,
    cluster::{pasteable, program, provider_of},
    context::Context,
    failure::Failure,
    plain_text,
    progress::Spinner,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Count an attach or a detach as stuck after this long [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    stuck_after: Option<Duration>,
    /// Look again after this long, and report only what is still so [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    confirm_after: Option<Duration>,
    /// Exit with 1 if there is a finding
    #[arg(long)]
    fail_on_findings: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<(), Failure> {
    if context.cluster.namespace.is_some() {
        return Err(Failure::usage("audit looks at all namespaces, so it takes no --namespace"));
    }
    let mut options = AuditOptions::default();
    options.stuck_after = args.stuck_after.unwrap_or(options.stuck_after);
    options.confirm_after = args.confirm_after.unwrap_or(options.confirm_after);
    let cluster = context.cluster.connect().await?;
    let hints = cluster.cloud_hints(&NodeSelector::default()).await?;
    let provider = provider_of(&cluster, &hints, context).await?;
    let spinner = Spinner::start("Comparing the cluster with its cloud");
    let Audit { mut findings, volumes, unread, .. } =
        Audit::run(&cluster, &*provider, &options).await?;
    drop(spinner);
    let program = program(Some(&*provider), context).await;
    for finding in &mut findings {
        finding.command = pasteable(&finding.command, &program, context);
    }

    let answer = json!({
        "findings": findings.iter().map(finding_json).collect::<Value>(),
        "volumes": volumes,
        "unread": unread.iter().map(ToString::to_string).collect::<Value>(),
    });
    let total = format!("Volumes on {}: {volumes}. Findings: {}.", provider.name(), findings.len());
    let text = findings.iter().map(paragraph).chain([total]).collect::<Vec<_>>().join("\n\n");
    let failure = match unread.first().cloned() {
        Some(error) => {
            let summary = format!(
                "findings may be missing, as {} Nodes or volumes were not read",
                unread.len()
            );
            Failure::from(error.with_context(summary))
        }
        None if args.fail_on_findings && !findings.is_empty() => {
            Failure::new(ErrorKind::Other, "the audit has findings")
        }
        None => return context.answer(answer, text),
    };
    context.tell(text)?;
    Err(failure.with_partial_answer(answer))
}

fn finding_json(finding: &Finding) -> Value {
    json!({
        "cause": finding.cause.as_str(),
        "volume": finding.volume,
        "disk": finding.disk.as_str(),
        "node": finding.node,
        "pods": finding.pods,
        "explanation": finding.explanation,
        "next_command": finding.command,
    })
}

fn paragraph(Finding { cause, volume, disk, explanation, pods, command, .. }: &Finding) -> String {
    let mut lines = vec![format!("Volume {volume} ({}): {explanation}", cause.as_str())];
    lines.push(format!("  - Its disk is {disk}"));
    lines.extend(pods.iter().map(|pod| format!("  - Pod {pod} waits for it")));
    lines.extend(["Next:".to_owned(), format!("  {command}")]);
    plain_text::lines(lines)
}
