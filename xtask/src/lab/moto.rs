//! moto, an emulator of AWS that we did not write.

use std::time::Duration;

use anyhow::Result;

use super::Lab;
use crate::support::{self, Server, Venv, free_port};

const MOTO: &str = "moto[server,ec2]==5.2.7";

pub(super) fn run(lab: &Lab) -> Result<()> {
    let venv = Venv::ensure("moto", &[MOTO])?;
    let mut tests = lab.tests()?;

    let port = free_port()?;
    let mut moto = venv.command("moto_server");
    moto.args(["--host", "127.0.0.1", "--port", &port.to_string()]);
    moto.env("AWS_EC2_METADATA_DISABLED", "true");
    let server = Server::start("moto", &mut moto, &lab.work_dir()?.join("moto.log"))?;
    server.wait_for_port(port, Duration::from_secs(120))?;

    support::run(tests.env("DISKMOOR_MOTO_URL", format!("http://127.0.0.1:{port}")))
}
