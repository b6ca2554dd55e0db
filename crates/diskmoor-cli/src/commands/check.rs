//! `diskmoor check INSTANCE OTHER_INSTANCE DISK`

use std::{path::PathBuf, sync::Arc};

use diskmoor::{Error, ErrorKind, ProviderBuilder, Scopes, VolumeProvider};
use diskmoor_contract::{
    Outcome,
    live::{Check, Event, Report, Row},
};
use serde_json::{Value, json};

use crate::{context::Context, failure::Failure, output, progress::Spinner};

/// What shells give for Ctrl-C.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An instance that can take the disk
    instance: String,
    /// A second one
    other_instance: String,
    /// A scratch disk that is attached to nothing
    disk: String,
    /// Also attach the disk to each instance and detach it; without this, only read
    #[arg(long)]
    write: bool,
    /// Also power the first instance off, without asking its guest, and on again
    #[arg(long)]
    power: bool,
}

pub(crate) async fn run(mut args: Args, context: &Context) -> Result<(), Failure> {
    let ((_, instances, disks), builder) = context
        .look_up_with_builder(&[&args.instance, &args.other_instance], &[&args.disk])
        .await?;
    [args.instance, args.other_instance] = [0, 1].map(|index| instances[index].to_string());
    args.disk = disks[0].to_string();
    let Args { instance, other_instance, disk, write, power } = &args;
    let scopes = context.flags.scopes.clone();
    let instances = [instance, other_instance].map(|id| id.as_str().into());
    let check =
        Check::new(instances, disk.as_str().into(), move || build(builder.clone(), scopes.clone()));

    let mut spinner = None;
    let show = |event: Event<'_>| match event {
        Event::Began(case) if *write || *power => drop(spinner.replace(context.begin_change(case))),
        Event::Began(case) => drop(spinner.replace(Spinner::start(case))),
        Event::Restoring => {
            output::note(&format!(
                "Freeing the disk. If you interrupt again, do that yourself:\n{}",
                detach_commands(&args, context)
            ));
            spinner = Some(context.begin_change("Freeing the disk"));
        }
        Event::RestoringPower => {
            output::note(&format!(
                "Starting the instance. If you interrupt again, do that yourself:\n  {}",
                context.command_line(&["start", instance])
            ));
            spinner = Some(context.begin_change("Starting the instance"));
        }
        _ => {}
    };
    let report = check.write(*write).power(*power).run(context.stop.cancelled(), show).await;
    drop(spinner);
    let report = report.map_err(|error| with_status(error.into(), context))?;

    match complaint(&report, &args, context) {
        None => context.answer(report_json(&report), table(&report, &args)),
        Some(error) => {
            context.tell(table(&report, &args))?;
            let failure = Failure::from(error).with_partial_answer(report_json(&report));
            Err(with_status(failure, context))
        }
    }
}

/// The check builds many providers, and shuts them down itself.
async fn build(
    builder: ProviderBuilder,
    scopes: Option<PathBuf>,
) -> Result<Arc<dyn VolumeProvider>, Error> {
    match scopes {
        Some(path) => Ok(Arc::new(Scopes::from_file(path, &builder).await?)),
        None => builder.build().await,
    }
}

fn with_status(failure: Failure, context: &Context) -> Failure {
    if context.stop.is_cancelled() { failure.with_status(INTERRUPTED) } else { failure }
}

/// The gravest thing that went wrong.
fn complaint(report: &Report, args: &Args, context: &Context) -> Option<Error> {
    if let Some(error) = &report.not_restored {
        let commands = detach_commands(args, context);
        output::note(&format!(
            "The disk may still be attached. To take it off the two instances:\n{commands}"
        ));
        return Some(error.clone().with_context("cannot leave the disk as it was found"));
    }
    if let Some(error) = &report.not_running {
        let command = context.command_line(&["start", &args.instance]);
        output::note(&format!("The instance may still be off. To start it:\n  {command}"));
        return Some(error.clone().with_context("cannot leave the instance as it was found"));
    }
    match count(report, "failed") {
        _ if report.stopped => {
            let error = Error::new(ErrorKind::Other, "interrupted; the disk is free");
            Some(error.with_retryable(true))
        }
        0 => None,
        failed => {
            let text = format!("{failed} of {} cases failed; the disk is free", report.rows.len());
            Some(Error::new(ErrorKind::Other, text))
        }
    }
}

fn detach_commands(
    Args { instance, other_instance, disk, .. }: &Args,
    context: &Context,
) -> String {
    let line = |id: &String| format!("  {}", context.command_line(&["detach", id, disk]));
    [instance, other_instance].map(line).join("\n")
}

fn count(report: &Report, outcome: &str) -> usize {
    report.rows.iter().filter(|row| row.outcome.as_str() == outcome).count()
}

fn table(report: &Report, args: &Args) -> String {
    let cells = |Row { case, outcome, took, .. }: &Row| {
        let time = match outcome {
            Outcome::Skipped(_) => "-".to_owned(),
            _ => format!("{:.1}s", took.as_secs_f64()),
        };
        let reason = outcome.reason().unwrap_or_default().replace('\n', " ");
        [(*case).to_owned(), outcome.as_str().to_owned(), time, reason]
    };
    let heading = ["CASE", "RESULT", "TIME", "REASON"].map(str::to_owned);
    let rows: Vec<_> = [heading].into_iter().chain(report.rows.iter().map(cells)).collect();
    let totals =
        ["passed", "failed", "skipped"].map(|word| format!("{} {word}", count(report, word)));
    let hint = match args.write || args.power {
        true => "",
        false => " Nothing was written: add --write to attach and detach.",
    };
    format!("{}\n\n{}.{hint}", output::table(&rows), totals.join(", "))
}

fn report_json(report: &Report) -> Value {
    let case = |row: &Row| {
        json!({
            "name": row.case,
            "outcome": row.outcome.as_str(),
            "reason": row.outcome.reason(),
            "seconds": row.took.as_secs_f64(),
        })
    };
    json!({
        "cases": report.rows.iter().map(case).collect::<Value>(),
        "passed": count(report, "passed"),
        "failed": count(report, "failed"),
        "skipped": count(report, "skipped"),
        "restored": report.not_restored.is_none() && report.not_running.is_none(),
    })
}
