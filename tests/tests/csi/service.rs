//! A simulated cloud, `diskmoor csi` on it, and the Go client.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use diskmoor_sim::{Cloud, Simulator};
use diskmoor_tests::Diskmoor;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub(crate) const DRIVER: &str = "disks.example.com";
pub(crate) const PUBLISH: &str = "ControllerPublishVolume";
pub(crate) const UNPUBLISH: &str = "ControllerUnpublishVolume";
pub(crate) const LONG: &str = "120s";

pub(crate) struct Service {
    pub(crate) sim: Simulator,
    program: Diskmoor,
    child: Option<Child>,
    client: PathBuf,
    dir: TempDir,
    _runtime: Runtime,
}

#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

impl Service {
    pub(crate) fn start(cloud: Cloud, programs: &Path) -> Self {
        let (runtime, dir) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
        let sim = runtime.block_on(Simulator::builder(cloud).start()).unwrap();
        let mut program = Diskmoor::find().flag("--provider", cloud.as_str());
        for (name, value) in sim.environment(dir.path()).unwrap() {
            program = program.env(name, value);
        }
        if cloud == Cloud::Gce {
            let token = dir.path().join("bearer");
            fs::write(&token, sim.issue_token()).unwrap();
            program = program.flag("--token-file", token).flag("--endpoint", sim.endpoint());
        }
        let client = programs.join("client");
        let mut service = Self { sim, program, child: None, client, dir, _runtime: runtime };
        service.launch();
        service
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.dir.path().join("csi.sock")
    }

    pub(crate) fn endpoint(&self) -> String {
        format!("unix://{}", self.socket().display())
    }

    /// The command that starts the service, with every log on.
    pub(crate) fn command(&self) -> Command {
        let metrics = "--metrics-address=127.0.0.1:0";
        let mut command = self.program.command(&["csi", "--driver-name", DRIVER, metrics, "-vv"]);
        command.env("CSI_ENDPOINT", self.endpoint());
        command
    }

    pub(crate) fn launch(&mut self) {
        let log = File::create(self.dir.path().join("log")).unwrap();
        let mut command = self.command();
        self.child = Some(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        wait_for("the service to start", || {
            assert_eq!(self.child.as_mut().unwrap().try_wait().unwrap(), None);
            self.log().contains(&self.endpoint()).then_some(())
        });
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    pub(crate) fn exit_status(&mut self) -> ExitStatus {
        wait_for("the service to end", || self.child.as_mut().unwrap().try_wait().unwrap())
    }

    /// Starts a call. Give it to [`Reply::of`].
    pub(crate) fn begin(&self, method: &str, request: &Value, deadline: &str) -> Child {
        let mut command = Command::new(&self.client);
        command.env_clear().args([self.endpoint().as_str(), method, deadline]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(request.to_string().as_bytes()).unwrap();
        child
    }

    pub(crate) fn call(&self, method: &str, request: &Value) -> Reply {
        Reply::of(self.begin(method, request, LONG))
    }

    pub(crate) fn publish(&self, volume: &str, node: &str) -> Reply {
        self.call(PUBLISH, &publication(volume, node))
    }

    pub(crate) fn unpublish(&self, volume: &str, node: &str) -> Reply {
        self.call(UNPUBLISH, &json!({"volume_id": volume, "node_id": node}))
    }

    pub(crate) fn holders(&self, disk: &str) -> Vec<String> {
        self.sim.holders(disk).unwrap()
    }

    pub(crate) fn writes(&self) -> u64 {
        self.sim.counts().writes
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            // It may have ended already.
            let _ = child.kill().and_then(|()| child.wait());
        }
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("{}", lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}

pub(crate) fn publication(volume: &str, node: &str) -> Value {
    let capability =
        json!({"mount": {"fs_type": "ext4"}, "access_mode": {"mode": "SINGLE_NODE_WRITER"}});
    json!({"volume_id": volume, "node_id": node, "volume_capability": capability})
}

#[derive(Debug)]
pub(crate) struct Reply(Value);

impl Reply {
    pub(crate) fn of(call: Child) -> Self {
        let output = call.wait_with_output().unwrap();
        assert!(output.status.success(), "the client failed ({})", output.status);
        Self(serde_json::from_slice(&output.stdout).unwrap())
    }

    pub(crate) fn code(&self) -> &str {
        self.0["code"].as_str().unwrap()
    }

    /// Asserts success, and gives the response.
    #[track_caller]
    pub(crate) fn ok(mut self) -> Value {
        assert_eq!(self.code(), "OK", "{self:?}");
        self.0["response"].take()
    }

    /// Asserts the code, and gives the message.
    #[track_caller]
    pub(crate) fn fails(self, code: &str) -> String {
        assert_eq!(self.code(), code, "{self:?}");
        self.0["message"].as_str().unwrap().to_owned()
    }
}
