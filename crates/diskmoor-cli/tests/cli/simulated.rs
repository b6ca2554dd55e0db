//! A simulated cloud, and the program set up to reach it.

use std::{fs, time::Duration};

use diskmoor_sim::{Cloud, Simulator, unstable::Stage};
use diskmoor_tests::Diskmoor;
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub(crate) struct Simulated {
    /// The program with the cloud's variables and files, and no `--provider`.
    pub(crate) inferring: Diskmoor,
    pub(crate) cli: Diskmoor,
    pub(crate) first: String,
    pub(crate) second: String,
    pub(crate) disk: String,
    pub(crate) gone: String,
    pub(crate) simulator: Simulator,
    pub(crate) dir: TempDir,
    runtime: Runtime,
}

impl Simulated {
    pub(crate) fn start(cloud: Cloud) -> Self {
        Self::start_with(cloud, false)
    }

    pub(crate) fn start_with(cloud: Cloud, tls: bool) -> Self {
        let runtime = Runtime::new().unwrap();
        let simulator = runtime.block_on(Simulator::builder(cloud).tls(tls).start()).unwrap();
        let [first, second, gone] = [(); 3].map(|()| simulator.add_instance());
        let disk = simulator.add_disk();
        simulator.delete_instance(&gone).unwrap();

        let dir = tempfile::tempdir().unwrap();
        let mut inferring = crate::diskmoor();
        for (name, value) in simulator.environment(dir.path()).unwrap() {
            inferring = inferring.env(name, value);
        }
        if cloud == Cloud::Gce {
            let path = dir.path().join("bearer");
            let token = simulator.issue_token();
            fs::write(&path, format!("\u{feff}{token}\r\n")).unwrap();
            inferring =
                inferring.flag("--token-file", path).flag("--endpoint", simulator.endpoint());
        }
        let cli = inferring.clone().flag("--provider", cloud.as_str());
        Self { inferring, cli, first, second, disk, gone, simulator, dir, runtime }
    }

    pub(crate) fn with<T>(&self, action: impl FnOnce(&mut Stage) -> T) -> T {
        let _inside = self.runtime.enter();
        self.simulator.with(action)
    }

    pub(crate) fn until(&self, condition: impl FnMut(&mut Stage) -> bool) {
        let limit = Duration::from_secs(120);
        let waiting = async { tokio::time::timeout(limit, self.simulator.until(condition)).await };
        self.runtime.block_on(waiting).expect("the condition comes to hold");
    }
}
