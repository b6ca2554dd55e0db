//! `diskmoor why POD | pvc/NAME | pv/NAME | node/NAME`

use diskmoor_kube::{Cluster, Diagnosis, Inquiry, VolumeDiagnosis};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::{
    cluster::{pasteable, program, provider_of},
    context::Context,
    failure::Failure,
    names::Object,
    output, plain_text,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A pod's name, or pvc/NAME, pv/NAME or node/NAME
    #[arg(value_name = "POD")]
    subject: String,
}

pub(crate) async fn run(Args { subject }: Args, context: &Context) -> Result<(), Failure> {
    let cluster = context.cluster.connect().await?;
    let inquiries = read(&cluster, &subject, context.cluster.namespace_in(&cluster)).await?;

    // Someone with no rights in the cloud still learns what Kubernetes shows.
    let mut hints: Vec<_> = inquiries.iter().flat_map(Inquiry::cloud_hints).collect();
    if hints.is_empty() && Object::parse(&subject).is_some() {
        hints = cluster.cloud_hints(&Default::default()).await.unwrap_or_default();
    }
    let built = provider_of(&cluster, &hints, context).await;
    let (provider, cloud_error) =
        (built.as_deref().ok(), built.as_ref().err().map(Failure::message));
    if let Some(error) = cloud_error {
        output::note(&format!("warning: the cloud was not asked: {error}"));
    }
    let mut diagnoses = join_all(inquiries.into_iter().map(|it| it.diagnose(provider))).await;
    let program = program(provider, context).await;
    for volume in diagnoses.iter_mut().flat_map(|diagnosis| &mut diagnosis.volumes) {
        volume.command =
            volume.command.take().map(|command| pasteable(&command, &program, context));
    }
    let volumes = || diagnoses.iter().flat_map(|all| all.volumes.iter().map(move |one| (all, one)));
    let mut json = match (Object::parse(&subject), &diagnoses[..]) {
        (Some(Object::Node(node)), _) => json!({ "pod": null, "namespace": null, "node": node }),
        (_, all) => all
            .first()
            .map(|it| json!({ "pod": it.pod, "namespace": it.namespace, "node": it.node }))
            .unwrap_or_default(),
    };
    json["cloud_error"] = cloud_error.into();
    json["volumes"] = volumes().map(volume_json).collect();
    let paragraphs: Vec<_> = volumes().map(|(_, volume)| paragraph(volume)).collect();
    let text = match (&paragraphs[..], json["pod"].as_str()) {
        ([], Some(pod)) => format!("Pod {pod} has no PersistentVolumeClaim."),
        ([], None) => format!("{subject} has no volumes."),
        _ => paragraphs.join("\n\n"),
    };
    context.answer(json, text)
}

async fn read(cluster: &Cluster, subject: &str, namespace: &str) -> Result<Vec<Inquiry>, Failure> {
    Ok(vec![match Object::parse(subject) {
        Some(Object::Node(name)) => return Ok(Inquiry::read_node(cluster, name).await?),
        Some(Object::Volume(name)) => Inquiry::read_volume(cluster, name).await?,
        Some(Object::Claim(own, name)) => {
            Inquiry::read_claim(cluster, own.unwrap_or(namespace), name).await?
        }
        None => {
            let pod = ["pod/", "pods/"].iter().find_map(|kind| subject.strip_prefix(kind));
            Inquiry::read(cluster, namespace, pod.unwrap_or(subject)).await?
        }
    }])
}

fn volume_json((diagnosis, volume): (&Diagnosis, &VolumeDiagnosis)) -> Value {
    json!({
        "claim": volume.claim,
        "namespace": diagnosis.namespace,
        "pod": diagnosis.pod,
        "cause": volume.cause.as_str(),
        "explanation": volume.explanation,
        "facts": volume.facts,
        "advice": volume.advice,
        "next_command": volume.command,
    })
}

fn paragraph(volume: &VolumeDiagnosis) -> String {
    let noun = if volume.claim.starts_with("pv/") { "Volume" } else { "Claim" };
    let mut lines = vec![format!("{noun} {}: {}", volume.claim, volume.explanation)];
    lines.extend(volume.facts.iter().map(|fact| format!("  - {fact}")));
    lines.push(format!("Next: {}", volume.advice));
    lines.extend(volume.command.iter().map(|command| format!("  {command}")));
    plain_text::lines(lines)
}
