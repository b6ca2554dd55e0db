//! A running `diskmoor failover`.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::plane::until;

/// It gets SIGKILL when this is dropped.
pub(crate) struct Controller {
    child: Child,
    log: PathBuf,
}

impl Controller {
    /// Returns once it is ready, and has said how many Nodes it protects.
    pub(crate) async fn start(mut command: Command, log: PathBuf) -> Self {
        command
            .args(["--metrics-address", "127.0.0.1:0"])
            .stderr(File::create(&log).expect("a log file"));
        let controller = Self { child: command.spawn().expect("diskmoor starts"), log };
        until("the controller listens", async || {
            assert!(!controller.log().contains("error: "), "the controller did not start");
            controller.address().is_some()
        })
        .await;
        until("the controller is ready", async || {
            controller.fetch("/readyz").await.starts_with("HTTP/1.1 200")
                && controller.log().contains(" protecting ")
        })
        .await;
        controller
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).expect("the log is readable")
    }

    fn address(&self) -> Option<String> {
        Some(self.log().split_once("metrics are at http://")?.1.split_once('/')?.0.to_owned())
    }

    /// The whole response.
    pub(crate) async fn fetch(&self, path: &str) -> String {
        let mut stream =
            TcpStream::connect(self.address().expect("an address")).await.expect("it listens");
        let request = format!("GET {path} HTTP/1.1\r\nhost: lab\r\n\r\n");
        stream.write_all(request.as_bytes()).await.expect("it reads");
        let mut response = String::new();
        stream.read_to_string(&mut response).await.expect("it answers");
        response
    }

    /// The sum of the series that start with `diskmoor_failover_{prefix}`.
    pub(crate) async fn metric(&self, prefix: &str) -> f64 {
        let (page, prefix) = (self.fetch("/metrics").await, format!("diskmoor_failover_{prefix}"));
        let series = page.lines().filter(|line| line.starts_with(&prefix));
        series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }

    pub(crate) async fn until_metric(&self, prefix: &str, value: u32) {
        let holds = async || self.metric(prefix).await == f64::from(value);
        until(&format!("{prefix} is {value}"), holds).await;
    }

    pub(crate) async fn until_stalled(&self, nodes: u32) {
        self.until_metric("nodes{state=\"stalled\"}", nodes).await;
    }

    pub(crate) async fn until_leading(&self) {
        self.until_metric("leader", 1).await;
    }

    /// The most memory that it has had resident, in MB.
    pub(crate) fn peak_memory(&self) -> f64 {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.child.id())).expect("Linux");
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        peak.and_then(|peak| peak.parse::<f64>().ok()).expect("a peak") * 1024.0 / 1e6
    }

    /// Sends SIGTERM, and gives the exit status.
    pub(crate) fn terminate(mut self) -> Option<i32> {
        kill_process(Pid::from_child(&self.child), Signal::TERM).expect("it runs");
        self.child.wait().expect("it ends").code()
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        // Both fail only if it has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("{}:\n{}", self.log.display(), self.log());
        }
    }
}
