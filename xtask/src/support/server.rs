//! Servers that never outlive xtask.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, TcpListener, TcpStream},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{self, Child, Command, ExitStatus, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::signal::unix::{SignalKind, signal};

use super::command::describe;

const GRACE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(50);

struct Running {
    children: Vec<Child>,
    watching_signals: bool,
}

static RUNNING: Mutex<Running> =
    Mutex::new(Running { children: Vec::new(), watching_signals: false });

fn running() -> MutexGuard<'static, Running> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A child and its process group. They get SIGTERM, then SIGKILL, when this is dropped or xtask is
/// interrupted.
#[derive(Debug)]
pub struct Server {
    name: String,
    id: u32,
    log: PathBuf,
}

impl Server {
    /// Starts `command`, with both of its output streams going to `log`.
    pub fn start(name: &str, command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).process_group(0);
        let mut running = running();
        if !running.watching_signals {
            stop_all_on_signal()?;
            running.watching_signals = true;
        }
        let child = command.spawn().with_context(|| format!("cannot run {}", describe(command)))?;
        let id = child.id();
        running.children.push(child);
        Ok(Self { name: name.to_owned(), id, log: log.to_owned() })
    }

    /// Waits until `port` on loopback takes connections.
    pub fn wait_for_port(&self, port: u16, limit: Duration) -> Result<()> {
        self.wait_until(limit, || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok())
    }

    /// Waits until `ready` holds. If the server ends or `limit` passes, the error quotes its log.
    pub fn wait_until(&self, limit: Duration, mut ready: impl FnMut() -> bool) -> Result<()> {
        let start = Instant::now();
        while !ready() {
            if let Some(status) = self.exit_status() {
                bail!("{} ended before it was ready ({status})\n{}", self.name, self.log_tail());
            }
            if start.elapsed() > limit {
                bail!("{} was not ready after {limit:?}\n{}", self.name, self.log_tail());
            }
            thread::sleep(POLL);
        }
        Ok(())
    }

    /// Where the log is, and its last lines.
    pub fn log_tail(&self) -> String {
        let bytes = fs::read(&self.log).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().collect();
        let tail = lines[lines.len().saturating_sub(30)..].join("\n");
        format!("The end of {}:\n{tail}", self.log.display())
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        running().children.iter_mut().find(|child| child.id() == self.id)?.try_wait().ok()?
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        running().children.extract_if(.., |child| child.id() == self.id).for_each(stop);
    }
}

fn stop(mut child: Child) {
    // Signalling fails only when the group has already ended.
    let group = Pid::from_child(&child);
    let _ = kill_process_group(group, Signal::TERM);
    let start = Instant::now();
    while matches!(child.try_wait(), Ok(None)) && start.elapsed() < GRACE {
        thread::sleep(POLL);
    }
    let _ = kill_process_group(group, Signal::KILL);
    let _ = child.wait();
}

fn stop_all_on_signal() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let listen = |kind| {
        let _inside = runtime.enter();
        signal(kind).map_err(|error| anyhow!("cannot watch for signals: {error}"))
    };
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let mut hangup = listen(SignalKind::hangup())?;
    thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                _ = hangup.recv() => {}
            }
        });
        // The lock is held to the end, so that no other server starts.
        let mut running = running();
        running.children.drain(..).rev().for_each(stop);
        process::exit(130);
    });
    Ok(())
}

/// A port on loopback that was free a moment ago.
pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

#[cfg(test)]
mod tests {
    use rustix::process::test_kill_process;

    use super::*;

    const LIMIT: Duration = Duration::from_secs(120);

    fn shell(script: &str, dir: &Path) -> Server {
        Server::start("sh", Command::new("sh").args(["-c", script]), &dir.join("log")).unwrap()
    }

    #[test]
    fn a_dropped_server_is_stopped() {
        let dir = tempfile::tempdir().unwrap();
        let server = shell("echo ready; exec sleep 600", dir.path());
        server.wait_until(LIMIT, || server.log_tail().ends_with("ready")).unwrap();
        let pid = Pid::from_raw(server.id.try_into().unwrap()).unwrap();
        test_kill_process(pid).unwrap();
        drop(server);
        test_kill_process(pid).unwrap_err();
    }

    #[test]
    fn a_server_that_ends_early_has_its_log_quoted() {
        let dir = tempfile::tempdir().unwrap();
        let server = shell("echo no such port >&2; exit 3", dir.path());
        let error = server.wait_until(LIMIT, || false).unwrap_err().to_string();
        assert!(error.starts_with("sh ended") && error.ends_with("no such port"), "{error}");
    }
}
