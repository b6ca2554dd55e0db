//! `diskmoor csi --listen unix://PATH --driver-name NAME`

use std::{net::SocketAddr, time::Duration};

use diskmoor_csi::{Controller, DriverName, Endpoint, Server};

use crate::{args::duration, context::Context, failure::Failure, monitoring::Monitoring};

/// After the provider has ended its calls, their answers still have to go out.
const LAST_ANSWERS: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The socket to serve on; a stale one is replaced
    #[arg(long, env = "CSI_ENDPOINT", value_name = "unix://PATH")]
    listen: Endpoint,
    /// The CSI driver's name; no other attacher may run under it
    #[arg(long, value_name = "NAME")]
    driver_name: DriverName,
    /// Serve /metrics, /healthz and /readyz here, such as 0.0.0.0:9090
    #[arg(long, value_name = "ADDRESS")]
    metrics_address: Option<SocketAddr>,
    /// On SIGTERM, wait this long for changes that were sent
    #[arg(long, value_name = "DURATION", default_value = "25s", value_parser = duration)]
    grace: Duration,
    /// Do not offer ListVolumes, by which the attacher repairs a disk that was detached behind its back
    #[arg(long)]
    no_list_volumes: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<(), Failure> {
    let monitoring = Monitoring::start(args.metrics_address).await?;
    let provider = context.provider().await?;
    let server = Server::bind(&args.listen, args.driver_name.clone()).await?;
    let server = server.vendor_version(env!("CARGO_PKG_VERSION")).grace(args.grace + LAST_ANSWERS);
    let server = server.offer_list(!args.no_list_volumes);
    monitoring.set_ready(true);
    let (endpoint, driver) = (&args.listen, &args.driver_name);
    tracing::info!(%endpoint, %driver, provider = provider.name(), "serving");

    let winding_down = async {
        context.stop.cancelled().await;
        monitoring.set_ready(false);
        tracing::info!("stopping");
        // What stays unsettled is reported on exit, as for every command.
        provider.shutdown(args.grace).await;
        Ok(())
    };
    let serving = server.serve(Controller::new(provider.clone()), context.stop.cancelled());
    tokio::try_join!(serving, winding_down)?;
    Ok(())
}
