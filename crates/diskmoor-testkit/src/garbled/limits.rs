//! The limits on an ID's length, an answer's size and nesting, and a listing's pages.

use std::sync::Arc;

use diskmoor_contract::{Rig, Step, fail};
use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_sim::{
    Cloud,
    unstable::{Class, Effect, Response, Rewrite, Rule},
};

use super::scene::{Lie, Question, Scene};
use crate::Adapter;

const OVER_64_MIB: usize = (64 << 20) + 1;
const DEPTH: usize = 50_000;
/// Far more than the fleet takes if it is read singly, and far less than the limit on pages.
const FEW_REQUESTS: u64 = 200;

pub(super) async fn id_length<A: Adapter>(adapter: A) -> Step {
    let scene = Scene::start(adapter).await?;
    let provider = scene.provider().await?;
    let huge = |id: &str| format!("{id}{}", "0".repeat(1 << 20));
    let instance = provider.resolve_instance(&huge(scene.instances[0].as_str()).into()).await;
    let disk = provider.resolve_disk(&huge(scene.disks[0].as_str()).into(), None).await;
    for result in [instance.map(drop), disk.map(drop)] {
        let error = refusal(result, "bytes")?;
        if error.kind() != ErrorKind::InvalidInput {
            return fail(format_args!("expected invalid_input: {error:?}"));
        }
    }
    if scene.rig.traffic().await?.requests > 0 { fail("a request was sent") } else { Ok(()) }
}

pub(super) async fn answer_size<A: Adapter>(adapter: A) -> Step {
    // Spaces after it leave an answer valid.
    let padded = |mut body: Vec<u8>| {
        body.append(&mut vec![b' '; OVER_64_MIB]);
        body
    };
    refusal(ask_with(adapter, padded).await?.map(drop), "larger than").map(drop)
}

/// The JSON decoder recurses, so it must refuse the answer. The XML readers do not, so they must
/// read it correctly.
pub(super) async fn nesting<A: Adapter>(adapter: A) -> Step {
    let is_xml = matches!(adapter.cloud(), Cloud::Aws | Cloud::Vsphere);
    // In a part that nobody reads, so the answer is otherwise valid.
    let deepened = |body: Vec<u8>| {
        let text = String::from_utf8_lossy(&body);
        let deep = |open: &str, close: &str| open.repeat(DEPTH) + &close.repeat(DEPTH);
        match (text.strip_prefix('{'), text.rsplit_once("</")) {
            (Some(rest), _) => format!("{{\"deep\":{},{rest}", deep("[", "]")).into(),
            (None, Some((head, tail))) => format!("{head}{}</{tail}", deep("<a>", "</a>")).into(),
            (None, None) => body.clone(),
        }
    };
    match ask_with(adapter, deepened).await? {
        Ok(None) if is_xml => Ok(()),
        other if is_xml => fail(format_args!("expected the right answer: {other:?}")),
        other => refusal(other.map(drop), " deep").map(drop),
    }
}

/// Each later page is the one before it again, with the same way to a next one.
pub(super) async fn endless_pages<A: Adapter>(adapter: A) -> Step {
    let scene = Scene::start(adapter).await?;
    scene.ask(&*scene.provider().await?, Question::Instances).await?;
    let Some(first_page) = scene.rig.with(|stage| {
        let requests = &stage.log.requests;
        let later = requests.iter().position(|logged| logged.call.later_page)?;
        requests[..later].last()?.response.clone()
    }) else {
        return fail("the fleet was not read in pages");
    };
    scene.rig.with(|stage| {
        stage.log.clear();
        stage.faults.inject(Rule::new(Effect::Answer(first_page)).on_later_pages());
    });
    // A provider may give the list up and read singly.
    let verdict = scene.ask(&*scene.provider().await?, Question::Instances).await;
    let (fired, requests) =
        scene.rig.with(|stage| (stage.faults.fired(), stage.log.counts.total()));
    let ended_well =
        verdict.as_ref().map_or_else(|e| e.message().contains("page"), Option::is_none);
    if !ended_well || fired == 0 || requests > FEW_REQUESTS {
        return fail(format_args!("{verdict:?} after {requests} requests and {fired} repeats"));
    }
    Ok(())
}

async fn ask_with<A: Adapter>(
    adapter: A,
    change: fn(Vec<u8>) -> Vec<u8>,
) -> Step<Result<Option<Lie>>> {
    let scene = Scene::start(adapter).await?;
    let rewrite =
        move |answer: Response| Response { body: change(answer.body.to_vec()).into(), ..answer };
    let rule = Rule::new(Effect::Rewrite(Rewrite(Arc::new(rewrite)))).on(Class::Read);
    scene.rig.with(|stage| stage.faults.inject(rule));
    Ok(scene.ask(&*scene.provider().await?, Question::Power).await)
}

/// The error, if it is short and names the limit.
fn refusal(result: Result<()>, words: &str) -> Step<Error> {
    match result {
        Err(error) if error.to_string().contains(words) && error.to_string().len() < 1000 => {
            Ok(error)
        }
        other => {
            fail(format_args!("expected a refusal with {words:?}: {:.1000}", format!("{other:?}")))
        }
    }
}
