//! The gRPC server.

mod call;
mod codec;
mod controller;
mod identity;
mod socket;

/// Made by `cargo xtask proto`.
#[allow(unreachable_pub, dead_code, clippy::all, clippy::unwrap_used)]
mod wire {
    include!("csi.v1.rs");
}

use std::time::Duration;

use diskmoor_core::{Error, ErrorKind, Result};
use tokio::{net::UnixListener, time::sleep};
use tokio_stream::{StreamExt, wrappers::UnixListenerStream};
use tokio_util::sync::CancellationToken;

use self::{
    controller::ControllerService,
    identity::IdentityService,
    socket::SocketFile,
    wire::{controller_server::ControllerServer, identity_server::IdentityServer},
};
pub use self::{identity::DriverName, socket::Endpoint};
use crate::Controller;

/// Running out of descriptors must not turn the accept loop into a busy one.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Many calls can time out together. With the default of 20, that would close their connection.
const PENDING_RESETS: usize = 4096;

/// CSI's Identity service and a [`Controller`], on a Unix socket.
///
/// ```no_run
/// # async fn serve(controller: diskmoor_csi::Controller) -> diskmoor_core::Result<()> {
/// let endpoint = "unix:///csi/csi.sock".parse()?;
/// let server = diskmoor_csi::Server::bind(&endpoint, "disks.example.com".parse()?).await?;
/// server.serve(controller, async { drop(tokio::signal::ctrl_c().await) }).await
/// # }
/// ```
#[derive(Debug)]
pub struct Server {
    listener: UnixListener,
    file: SocketFile,
    identity: IdentityService,
    grace: Duration,
    offers_list: bool,
}

impl Server {
    /// Listens on `endpoint`. A socket there that nobody listens on is replaced. One in use, or a
    /// file of another kind, is an error.
    pub async fn bind(endpoint: &Endpoint, name: DriverName) -> Result<Self> {
        let (listener, file) = endpoint.listen().await?;
        let identity = IdentityService { name, version: env!("CARGO_PKG_VERSION").to_owned() };
        Ok(Self { listener, file, identity, grace: Duration::from_secs(25), offers_list: true })
    }

    /// Sets the version that `GetPluginInfo` gives. The default is this crate's.
    #[must_use]
    pub fn vendor_version(mut self, version: impl Into<String>) -> Self {
        self.identity.version = version.into();
        self
    }

    /// Sets how long calls under way get to finish after a stop. The default is 25 seconds.
    #[must_use]
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Sets whether the capabilities include `ListVolumes`, which Kubernetes' attacher then calls
    /// every minute. By default they do.
    #[must_use]
    pub fn offer_list(self, offers_list: bool) -> Self {
        Self { offers_list, ..self }
    }

    /// Serves until `stop` ends. Then it removes the socket, takes no new call, and returns when
    /// those under way are answered or the grace is over.
    ///
    /// Shut the provider down as `stop` ends, so that no change is sent that nobody will follow.
    pub async fn serve(self, controller: Controller, stop: impl Future<Output = ()>) -> Result<()> {
        let Self { listener, file, identity, grace, offers_list } = self;
        call::start_metrics();
        let connections = UnixListenerStream::new(listener).then(|accepted| async move {
            if let Err(error) = &accepted {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
            accepted
        });
        let stopping = CancellationToken::new();
        let serving = tonic::transport::Server::builder()
            .http2_max_pending_accept_reset_streams(Some(PENDING_RESETS))
            .add_service(IdentityServer::new(identity))
            .add_service(ControllerServer::new(ControllerService { controller, offers_list }))
            .serve_with_incoming_shutdown(connections, stopping.cancelled());
        let out_of_time = async {
            stop.await;
            drop(file);
            stopping.cancel();
            sleep(grace).await;
        };
        tokio::select! {
            served = serving => served.map_err(|cause| {
                Error::new(ErrorKind::Other, format!("the CSI server failed: {cause}"))
            }),
            () = out_of_time => Ok(()),
        }
    }
}
