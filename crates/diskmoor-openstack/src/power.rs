//! Stopping and starting a server.
//!
//! Nova has no hard stop. A hard reboot never shows `SHUTOFF`, a pause can be undone, and a delete
//! on a silent host leaves the guest running, so none of those is a fence.

use diskmoor_core::{Error, ErrorKind, InstanceId, Result};
use diskmoor_engine::PowerGoal;
use serde_json::json;

use crate::{
    client::{Client, Request},
    error,
    service::Service::Nova,
    view::Server,
};

/// A lock does not bind an administrator, so Nova gets to judge that.
pub(crate) fn admit(server: &Server, goal: PowerGoal) -> Result<()> {
    let status = server.status.as_str();
    let wait = |text: String| Error::new(ErrorKind::Conflict, text).with_retryable(true);
    match (status, server.task.as_deref(), goal.is_off()) {
        // Nova accepts a stop for a dead host, and then never ends the task.
        (_, Some("powering-off"), is_off) => {
            Err(wait("it stays powering-off, as on a lost host".to_owned())
                .with_may_have_happened(is_off))
        }
        (_, Some(task), _) => Err(wait(format!("it is {status} and busy with {task}"))),
        ("ACTIVE" | "ERROR", None, true) | ("SHUTOFF", None, false) => Ok(()),
        ("BUILD", None, _) => Err(wait("it is still being built".to_owned())),
        ("SHUTOFF" | "UNKNOWN", None, true) => {
            let text = format!("it is {status}, but Nova cannot vouch for its host");
            Err(Error::new(ErrorKind::Unavailable, text)
                .with_may_have_happened(status == "SHUTOFF"))
        }
        (_, None, is_off) => {
            let verb = if is_off { "stop" } else { "start" };
            Err(Error::new(
                ErrorKind::Unsupported,
                format!("Nova cannot {verb} a server that is {status}"),
            ))
        }
    }
}

pub(crate) async fn send(client: &Client, server: &InstanceId, goal: PowerGoal) -> Result<()> {
    let (call, body) = match goal {
        PowerGoal::Off { .. } => ("stop_server", json!({ "os-stop": null })),
        PowerGoal::On => ("start_server", json!({ "os-start": null })),
    };
    let request = Request::post(Nova, call, ["servers", server.as_str(), "action"], body);
    client.write(&request, |reply| error::power_refusal(reply, server)).await.map(drop)
}
