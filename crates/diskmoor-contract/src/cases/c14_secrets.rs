//! Clause 14: secrets stay secret.

use std::{
    fmt::Write as _,
    io,
    sync::{Arc, Mutex},
};

use diskmoor_core::AttachOptions;
use tokio::runtime::{Handle, RuntimeFlavor};
use tracing::{Dispatch, Level, subscriber::NoSubscriber};
use tracing_subscriber::{fmt::format::FmtSpan, util::SubscriberInitExt};

use super::{
    c01_gone::errors_in_paged_reads,
    scene::{Scene, few_attempts, optional},
    waiting::SHORT,
};
use crate::{Fault, Rig, Setup, Step, fail, lock, outcome::with_causes, skip};

clause!(
    14,
    "c14",
    [
        no_secret_is_in_debug_output,
        no_secret_is_in_errors,
        no_secret_is_in_logs,
        a_redirect_takes_no_secret_elsewhere,
        a_poll_url_takes_no_secret_elsewhere,
        a_next_page_link_takes_no_secret_elsewhere,
        tls_works_with_a_private_ca,
        tls_is_verified,
        tls_verification_can_be_turned_off,
        https_never_falls_back_on_plain_http
    ]
);

async fn no_secret_is_in_debug_output(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let mut text = format!("{:?}", scene.provider);
    scene.provider.instance_exists(&scene.instance).await?;
    write!(text, "{0:?} {0:#?} {1:?}", scene.provider, scene.provider.scope().await?)?;
    has_no_secret(rig, "Debug output", &text).await
}

async fn no_secret_is_in_errors(rig: &dyn Rig) -> Step {
    let text = provoke_errors(&Scene::new(rig).await?).await?;
    has_no_secret(rig, "an error", &text).await
}

async fn no_secret_is_in_logs(rig: &dyn Rig) -> Step {
    if Handle::current().runtime_flavor() != RuntimeFlavor::CurrentThread {
        return skip("logs can be read only on a single-threaded runtime");
    }
    let scene = Scene::new(rig).await?;
    let log = Log::default();
    {
        // With only one subscriber about, `tracing` lets another thread decide that a line of
        // code is never logged.
        let _second = Dispatch::new(NoSubscriber::new());
        let writer = log.clone();
        // This also takes in what dependencies write through the `log` crate.
        let _listening = tracing_subscriber::fmt()
            .with_max_level(Level::TRACE)
            .with_span_events(FmtSpan::NEW | FmtSpan::CLOSE)
            .with_ansi(false)
            .with_writer(move || writer.clone())
            .set_default();
        let scene = scene.other_client().await?;
        provoke_errors(&scene).await?;
        scene.provider.shutdown(SHORT).await;
    }
    let text = String::from_utf8_lossy(&lock(&log.0)).into_owned();
    has_no_secret(rig, "the log", &text).await
}

async fn a_redirect_takes_no_secret_elsewhere(rig: &dyn Rig) -> Step {
    let cold = Scene::new(rig).await?.tuned(few_attempts()).await?;
    let warm = cold.warmed(few_attempts()).await?;
    rig.inject(Fault::RedirectElsewhere).await?;
    for scene in [warm, cold] {
        scene.ask_everything().await;
        scene.try_changes().await;
    }
    nothing_leaked(rig).await
}

async fn a_poll_url_takes_no_secret_elsewhere(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?.tuned(few_attempts()).await?;
    rig.inject(Fault::PollElsewhere).await?;
    // It may fail, or learn the outcome in another way.
    if scene.attach_with(AttachOptions::default().timeout(SHORT * 10)).await.is_ok() {
        scene.expect_held().await?;
    }
    nothing_leaked(rig).await
}

async fn a_next_page_link_takes_no_secret_elsewhere(rig: &dyn Rig) -> Step {
    errors_in_paged_reads(rig, Fault::PageElsewhere).await?;
    nothing_leaked(rig).await
}

async fn tls_works_with_a_private_ca(rig: &dyn Rig) -> Step {
    works(rig, Setup::TrustedTls).await
}

async fn tls_is_verified(rig: &dyn Rig) -> Step {
    sends_nothing(rig, Setup::UntrustedTls).await
}

async fn tls_verification_can_be_turned_off(rig: &dyn Rig) -> Step {
    works(rig, Setup::UnverifiedTls).await
}

async fn https_never_falls_back_on_plain_http(rig: &dyn Rig) -> Step {
    sends_nothing(rig, Setup::TlsToPlainPort).await
}

/// Does some ordinary work, then whatever can be made to fail, and gives the errors' every word.
async fn provoke_errors(scene: &Scene<'_>) -> Step<String> {
    let rig = scene.rig;
    scene.attach().await?;
    let warm = scene.warmed(few_attempts()).await?;
    let mut errors = Vec::from_iter(warm.other_instance().await?.attach().await.err());
    let mut answers = Vec::new();
    if let Some(wrong) = optional(rig.provider_with(Setup::WrongCredentials, few_attempts()).await)?
    {
        answers.extend(scene.through(wrong).ask_everything().await);
    }
    for fault in [Fault::ExpireLogins, Fault::Deny, Fault::Outage, Fault::ProxyWelcome] {
        if optional(rig.inject(fault).await)?.is_some() {
            answers.extend(warm.ask_everything().await);
            answers.extend(scene.tuned(few_attempts()).await?.ask_everything().await);
            rig.clear_faults().await?;
        }
    }
    scene.detach().await?;
    errors.extend(answers.into_iter().filter_map(|(_, result)| result.err()));
    let words = errors.iter().map(|error| format!("{} {error:?}", with_causes(error)));
    Ok(words.collect::<Vec<_>>().join("\n"))
}

async fn has_no_secret(rig: &dyn Rig, place: &str, text: &str) -> Step {
    let secrets = rig.secrets().await?;
    ensure!(secrets.iter().any(|secret| !secret.is_empty()), "the rig's secrets are empty");
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        if let Some(line) = text.lines().find(|line| line.contains(secret)) {
            let hide = |line: String, secret: &String| line.replace(secret, "<SECRET>");
            let line = secrets.iter().filter(|s| !s.is_empty()).fold(line.to_owned(), hide);
            return fail(format!("{place} gives away a secret: {line}"));
        }
    }
    Ok(())
}

async fn nothing_leaked(rig: &dyn Rig) -> Step {
    let leaks = rig.traffic().await?.leaks;
    ensure!(leaks == 0, "{leaks} requests carried a secret to another origin");
    Ok(())
}

async fn works(rig: &dyn Rig, setup: Setup) -> Step {
    let provider = rig.provider_with(setup, few_attempts()).await?;
    let scene = Scene::new(rig).await?.through(provider);
    scene.attach().await?;
    scene.expect_held().await?;
    scene.detach().await?;
    scene.expect_free().await
}

async fn sends_nothing(rig: &dyn Rig, setup: Setup) -> Step {
    let provider = rig.provider_with(setup, few_attempts().request_timeout(SHORT * 5)).await?;
    let instance = rig.create_instance().await?;
    let before = optional(rig.traffic().await)?;
    let answer = provider.instance_exists(&instance).await;
    ensure!(answer.is_err(), "it believes a server that it cannot verify: {answer:?}");
    let after = optional(rig.traffic().await)?;
    ensure!(after == before, "requests got through: from {before:?} to {after:?}");
    Ok(())
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&self.0).extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
