//! The `diskmoor` program: arguments and output.

#[cfg(not(any(
    feature = "aws",
    feature = "gce",
    feature = "azure",
    feature = "openstack",
    feature = "vsphere"
)))]
compile_error!("choose a cloud: --features aws, gce, azure, openstack or vsphere");

mod args;
mod cluster;
mod cluster_flags;
mod colour;
mod commands;
mod context;
mod failure;
mod fence_agent;
mod guest;
mod id_list;
mod input;
mod layout;
mod logging;
mod monitoring;
mod names;
mod output;
mod plain_text;
mod pod_secrets;
mod progress;
mod signals;

use std::{pin::pin, process::ExitCode};

use diskmoor::{Error, ErrorKind, ShutdownReport};

use crate::{
    commands::Cli, context::Context, failure::Failure, logging::LogFormat, signals::Signals,
};

fn main() -> ExitCode {
    if fence_agent::is_called() {
        return fence_agent::main();
    }
    let cli = match commands::parse() {
        Ok(cli) => cli,
        Err(status) => return status,
    };
    logging::start(cli.flags.log_format, cli.flags.verbose, cli.command.is_service());
    let (json, only_logs) = (cli.flags.json, only_logs(&cli));
    match block_on(run(cli)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) if only_logs && !json => failure.log(),
        Err(failure) => failure.report(json),
    }
}

fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    // A read of standard input or a name look-up may still block a thread.
    runtime.shutdown_background();
    outcome
}

/// Whether a collector parses every line of standard error, so that last words must be log entries.
fn only_logs(cli: &Cli) -> bool {
    cli.flags.log_format == LogFormat::Json && cli.command.is_service()
}

/// Runs the command until it ends or is interrupted, then shuts its providers down.
async fn run(cli: Cli) -> Result<(), Failure> {
    let only_logs = only_logs(&cli);
    let Cli { flags, cluster, guest, command } = cli;
    let mut signals = Signals::listen()?;
    let context = Context::new(flags, cluster, guest);
    let stops_by_itself = command.stops_by_itself();
    let outcome = {
        let mut work = pin!(command.run(&context));
        loop {
            tokio::select! {
                biased;
                outcome = &mut work => break outcome,
                status = signals.next() => {
                    if !stops_by_itself || context.stop.is_cancelled() {
                        let error = Error::new(ErrorKind::Other, "interrupted")
                            .with_retryable(true)
                            .with_may_have_happened(context.began_a_change());
                        break Err(Failure::from(error).with_status(status));
                    }
                    context.stop.cancel();
                }
            }
        }
    };
    let unsettled = tokio::select! {
        unsettled = context.shut_down() => unsettled,
        _ = signals.next() => ShutdownReport::default(),
    };
    match outcome {
        Ok(()) => {
            for line in failure::describe_unsettled(&unsettled) {
                if only_logs { tracing::warn!("{line}") } else { output::note(&line) }
            }
            Ok(())
        }
        Err(failure) => Err(failure.with_unsettled(unsettled)),
    }
}
