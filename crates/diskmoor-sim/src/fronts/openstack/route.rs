//! From a method and a path to a call.

use crate::front::{Call, Class};
use crate::host::message::Request;

/// What the second region's paths start with.
pub(super) const OTHER_REGION: &str = "region-two";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Service {
    Keystone,
    Nova,
    Cinder,
}

/// What a request asks for. IDs are as the client wrote them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Discover,
    LogIn,
    LogOut,
    ListServers { detail: bool },
    ShowServer(String),
    ListServerVolumes(String),
    Attach(String),
    Detach { server: String, volume: String },
    ServerAction(String),
    ListActions(String),
    ShowAction { server: String, request: String },
    ListVolumes { detail: bool },
    ShowVolume(String),
    DeleteVolume(String),
    VolumeAction(String),
    ListAttachments,
    DeleteAttachment(String),
    Unknown,
}

#[derive(Debug)]
pub(super) struct Route {
    pub(super) service: Option<Service>,
    pub(super) in_home_region: bool,
    /// The project ID that the path names, which is optional for both services.
    pub(super) project: Option<String>,
    pub(super) verb: Verb,
}

impl Route {
    pub(super) fn of(request: &Request) -> Self {
        let segments = request.segments();
        let mut segments: Vec<&str> = segments.iter().map(String::as_str).collect();
        segments.pop_if(|last| last.is_empty());
        let elsewhere = segments.strip_prefix(&[OTHER_REGION]);
        let (service, rest) = match elsewhere.unwrap_or(&segments) {
            ["v3", rest @ ..] => (Some(Service::Keystone), rest),
            ["compute", "v2.1", rest @ ..] => (Some(Service::Nova), rest),
            ["volume", "v3", rest @ ..] => (Some(Service::Cinder), rest),
            rest => (None, rest),
        };
        let (project, rest) = match rest {
            [id, rest @ ..] if !rest.is_empty() && id.bytes().all(|c| c.is_ascii_hexdigit()) => {
                (Some((*id).to_owned()), rest)
            }
            _ => (None, rest),
        };
        let verb =
            service.map_or(Verb::Unknown, |service| verb(service, request.method.as_str(), rest));
        Self { service, in_home_region: elsewhere.is_none(), project, verb }
    }

    pub(super) fn is_discovery(&self) -> bool {
        self.verb == Verb::Discover
    }

    pub(super) fn call(&self, request: &Request) -> Call {
        let (class, name) = match self.verb {
            Verb::Discover => (Class::Login, "discover"),
            Verb::LogIn => (Class::Login, "log_in"),
            Verb::LogOut => (Class::Login, "log_out"),
            Verb::ListServers { .. } => (Class::Read, "list_servers"),
            Verb::ShowServer(_) => (Class::Read, "show_server"),
            Verb::ListServerVolumes(_) => (Class::Read, "list_server_volumes"),
            Verb::Attach(_) => (Class::Write, "attach_volume"),
            Verb::Detach { .. } => (Class::Write, "detach_volume"),
            Verb::ServerAction(_) => (Class::Write, "server_action"),
            Verb::ListActions(_) => (Class::Read, "list_actions"),
            Verb::ShowAction { .. } => (Class::Poll, "show_action"),
            Verb::ListVolumes { .. } => (Class::Read, "list_volumes"),
            Verb::ShowVolume(_) => (Class::Read, "show_volume"),
            Verb::DeleteVolume(_) => (Class::Write, "delete_volume"),
            Verb::VolumeAction(_) => (Class::Write, "volume_action"),
            Verb::ListAttachments => (Class::Read, "list_attachments"),
            Verb::DeleteAttachment(_) => (Class::Write, "delete_attachment"),
            Verb::Unknown if request.method.is_safe() => (Class::Read, "unknown"),
            Verb::Unknown => (Class::Write, "unknown"),
        };
        Call::new(class, name).later_page(request.param("marker").is_some())
    }

    /// The policy rule that guards the call.
    pub(super) fn policy(&self) -> &'static str {
        match self.verb {
            Verb::ListServers { .. } => "os_compute_api:servers:detail",
            Verb::ListServerVolumes(_) => "os_compute_api:os-volumes-attachments:index",
            Verb::Attach(_) => "os_compute_api:os-volumes-attachments:create",
            Verb::Detach { .. } => "os_compute_api:os-volumes-attachments:delete",
            Verb::ServerAction(_) => "os_compute_api:servers:stop",
            Verb::ListActions(_) => "os_compute_api:os-instance-actions:list",
            Verb::ShowAction { .. } => "os_compute_api:os-instance-actions:show",
            Verb::ListVolumes { .. } | Verb::ListAttachments => "volume:get_all",
            Verb::ShowVolume(_) | Verb::VolumeAction(_) => "volume:get",
            Verb::DeleteVolume(_) => "volume:delete",
            Verb::DeleteAttachment(_) => "volume:attachment_delete",
            _ => "os_compute_api:servers:show",
        }
    }
}

fn verb(service: Service, method: &str, path: &[&str]) -> Verb {
    use Service::{Cinder, Keystone, Nova};
    const VOLUMES: &str = "os-volume_attachments";

    match (service, method, path) {
        (_, "GET", []) => Verb::Discover,
        (Keystone, "POST", ["auth", "tokens"]) => Verb::LogIn,
        (Keystone, "DELETE", ["auth", "tokens"]) => Verb::LogOut,
        (Nova, "GET", ["servers"]) => Verb::ListServers { detail: false },
        (Nova, "GET", ["servers", "detail"]) => Verb::ListServers { detail: true },
        (Nova, "GET", &["servers", id]) => Verb::ShowServer(id.into()),
        (Nova, "GET", &["servers", id, VOLUMES]) => Verb::ListServerVolumes(id.into()),
        (Nova, "POST", &["servers", id, VOLUMES]) => Verb::Attach(id.into()),
        (Nova, "DELETE", &["servers", id, VOLUMES, volume]) => {
            Verb::Detach { server: id.into(), volume: volume.into() }
        }
        (Nova, "POST", &["servers", id, "action"]) => Verb::ServerAction(id.into()),
        (Nova, "GET", &["servers", id, "os-instance-actions"]) => Verb::ListActions(id.into()),
        (Nova, "GET", &["servers", id, "os-instance-actions", request]) => {
            Verb::ShowAction { server: id.into(), request: request.into() }
        }
        (Cinder, "GET", ["volumes"]) => Verb::ListVolumes { detail: false },
        (Cinder, "GET", ["volumes", "detail"]) => Verb::ListVolumes { detail: true },
        (Cinder, "GET", &["volumes", id]) => Verb::ShowVolume(id.into()),
        (Cinder, "DELETE", &["volumes", id]) => Verb::DeleteVolume(id.into()),
        (Cinder, "POST", &["volumes", id, "action"]) => Verb::VolumeAction(id.into()),
        (Cinder, "GET", ["attachments"]) => Verb::ListAttachments,
        (Cinder, "DELETE", &["attachments", id]) => Verb::DeleteAttachment(id.into()),
        _ => Verb::Unknown,
    }
}
