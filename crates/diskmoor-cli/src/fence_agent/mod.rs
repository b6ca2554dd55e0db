//! The program under the name `fence_diskmoor`: a fence agent for Pacemaker and medik8s.
//!
//! Exit status 2 means "off" to those callers, so every failure is 1 here, wrong usage included.

mod metadata;
mod parameters;

use std::{env, path::Path, process::ExitCode};

use diskmoor::{
    ErrorKind, InstanceId, PowerOffOptions, PowerOnOptions, PowerState, Presence, VolumeProvider,
};

use self::parameters::{Action, Parameters, Request};
use crate::{
    cluster_flags::ClusterFlags, commands::stop, context::Context, failure::Failure, logging,
    output,
};

const NAME: &str = "fence_diskmoor";
const IS_OFF: u8 = 2;

/// Whether the program was started through a link or a copy of that name.
pub(crate) fn is_called() -> bool {
    env::args_os()
        .next()
        .is_some_and(|program| Path::new(&program).file_stem() == Some(NAME.as_ref()))
}

pub(crate) fn main() -> ExitCode {
    let outcome = parameters::read().and_then(|parameters| {
        let Some(Parameters { request, flags }) = parameters else { return Ok(ExitCode::SUCCESS) };
        logging::start(flags.log_format, flags.verbose, false);
        crate::block_on(async {
            let context = Context::new(flags, ClusterFlags::default(), Default::default());
            let outcome = run(&request, &context).await;
            let unsettled = context.shut_down().await;
            outcome.map_err(|failure| failure.with_unsettled(unsettled))
        })
    });
    outcome.unwrap_or_else(|failure| failure.with_status(1).report(false))
}

async fn run(request: &Request, context: &Context) -> Result<ExitCode, Failure> {
    if request.action == Action::Metadata {
        return output::bytes(format!("{}\n", metadata::document()).as_bytes())
            .map(|()| ExitCode::SUCCESS);
    }
    if request.plug().is_none() && !matches!(request.action, Action::Monitor | Action::ValidateAll)
    {
        return Err(no_plug());
    }
    let (provider, mut plugs, _) =
        context.look_up(request.plug().as_slice(), &[] as &[&str]).await?;
    let text = match (request.action, plugs.pop()) {
        (Action::ValidateAll | Action::Metadata, instance) => {
            if let Some(instance) = instance {
                provider.resolve_instance(&instance).await?;
            }
            format!("Success: set up for {}", provider.name())
        }
        (Action::Monitor, None) => {
            provider.scope().await?;
            format!(
                "Success: set up for {}. No instance was read: set monitor_plug",
                provider.name()
            )
        }
        (_, None) => return Err(no_plug()),
        (Action::Monitor, Some(instance)) => {
            format!("Success: {instance} is {}", power(&*provider, &instance).await?)
        }
        (Action::Status, Some(instance)) => return status(&*provider, &instance).await,
        (Action::On, Some(instance)) => {
            provider.power_on(&instance, &PowerOnOptions::default()).await?;
            "Success: Powered ON".to_owned()
        }
        (Action::Off | Action::Reboot, Some(instance)) => {
            fence(&*provider, &instance, request).await?.to_owned()
        }
    };
    output::text(&text).map(|()| ExitCode::SUCCESS)
}

fn no_plug() -> Failure {
    Failure::usage("name the instance in the parameter plug")
}

/// "Gone" is a failure, since credentials for the wrong account say that of every instance.
async fn power(
    provider: &dyn VolumeProvider,
    instance: &InstanceId,
) -> Result<PowerState, Failure> {
    match provider.power_state(instance).await? {
        Presence::Present(power) => Ok(power),
        Presence::Gone => {
            let cloud = provider.name();
            let text = format!(
                "{cloud} does not know {instance}, which is no proof that it is off: check the ID, the account and the region"
            );
            Err(Failure::new(ErrorKind::InstanceNotFound, text))
        }
    }
}

/// A machine that is starting, stopping or suspended can still write, so it counts as on.
async fn status(provider: &dyn VolumeProvider, instance: &InstanceId) -> Result<ExitCode, Failure> {
    match power(provider, instance).await? {
        PowerState::Stopped => output::text("Status: OFF").map(|()| ExitCode::from(IS_OFF)),
        PowerState::Unknown => {
            let text = format!("the power of {instance} is unknown, as on a lost host");
            Err(Failure::new(ErrorKind::Unavailable, text))
        }
        _ => output::text("Status: ON").map(|()| ExitCode::SUCCESS),
    }
}

async fn fence(
    provider: &dyn VolumeProvider,
    instance: &InstanceId,
    request: &Request,
) -> Result<&'static str, Failure> {
    tokio::time::sleep(request.delay.unwrap_or_default()).await;
    // Once this login has shown the instance, "gone" from the power-off does mean off.
    power(provider, instance).await?;
    let options = PowerOffOptions::default().discard_local_data(request.discard_local_data);
    provider.power_off(instance, &options).await.map_err(stop::with_advice)?;
    if request.action == Action::Off {
        return Ok("Success: Powered OFF");
    }
    // The machine has been fenced, so the protocol counts a reboot as done even if it stays off.
    Ok(match provider.power_on(instance, &PowerOnOptions::default()).await {
        Ok(()) => "Success: Rebooted",
        Err(error) => {
            output::note(&format!("warning: {error}"));
            "Success: Powered OFF, and not ON again"
        }
    })
}
