//! Runs the `diskmoor` program as a user would.

use std::{
    env,
    ffi::{OsStr, OsString},
    io::Write,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::LazyLock,
    thread,
};

use serde_json::Value;

static BINARY: LazyLock<PathBuf> = LazyLock::new(find_or_build);

/// The address of a server of our own that hangs up on everyone.
static DEAD_END: LazyLock<String> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port on loopback");
    let address = listener.local_addr().expect("a bound address").to_string();
    thread::spawn(move || listener.incoming().for_each(drop));
    address
});

/// `cargo test --workspace` and `cargo xtask lab` both build the program before any test runs.
fn find_or_build() -> PathBuf {
    if let Some(path) = env::var_os("DISKMOOR_BIN") {
        return path.into();
    }
    let test = env::current_exe().expect("the test binary's path");
    let profile = test.ancestors().nth(2).expect("a test binary lies in <profile>/deps");
    let binary = profile.join("diskmoor").with_extension(env::consts::EXE_EXTENSION);
    if !binary.is_file() {
        let cargo = env::var_os("DISKMOOR_CARGO").unwrap_or_else(|| env!("CARGO").into());
        let mut build = Command::new(cargo);
        build.args(["build", "-p", "diskmoor-cli", "-p", "diskmoor-features"]);
        build.args(profile.ends_with("release").then_some("--release"));
        assert!(build.status().expect("cargo runs").success(), "cannot build diskmoor");
    }
    binary
}

/// The program, with the flags and variables of one back end and none of the user's.
#[derive(Clone, Debug)]
pub struct Diskmoor {
    binary: PathBuf,
    flags: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
}

impl Diskmoor {
    /// The program that `DISKMOOR_BIN` names, or else this build's.
    pub fn find() -> Self {
        Self::at(&*BINARY)
    }

    /// The program at `binary`.
    pub fn at(binary: impl AsRef<Path>) -> Self {
        Self { binary: binary.as_ref().to_owned(), flags: Vec::new(), variables: Vec::new() }
    }

    /// Adds `name value` before every command.
    #[must_use]
    pub fn flag(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.flags.extend([name.into(), value.as_ref().to_owned()]);
        self
    }

    /// Sets a variable for every command.
    #[must_use]
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    /// The command, with all three streams piped.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
        // Without these, SDKs look up the user's real home folder and the metadata addresses.
        command.env("HOME", "/nonexistent").env("GCE_METADATA_HOST", &*DEAD_END);
        command.env("AZURE_POD_IDENTITY_AUTHORITY_HOST", format!("http://{}", *DEAD_END));
        // Parsing the system's CAs is most of a short debug run. Some libraries insist on having a
        // CA, so they get one whose key was never saved.
        command.env("SSL_CERT_FILE", concat!(env!("CARGO_MANIFEST_DIR"), "/src/lone-ca.pem"));
        command.envs(self.variables.iter().cloned()).args(&self.flags).args(args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs it to its end.
    pub fn run(&self, args: &[&str]) -> Outcome {
        self.run_with_input(args, b"")
    }

    /// Runs it to its end, with `input` on standard input.
    pub fn run_with_input(&self, args: &[&str], input: &[u8]) -> Outcome {
        let mut child = self.command(args).spawn().expect("diskmoor starts");
        let mut stdin = child.stdin.take().expect("standard input is piped");
        let output = thread::scope(|scope| {
            // The program may rightly end without reading.
            scope.spawn(move || stdin.write_all(input).ok());
            child.wait_with_output().expect("diskmoor ends")
        });
        Outcome::new(args, &output)
    }

    /// Runs it with `--json`, asserts success, and gives the answer.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.run(&[args, &["--json"]].concat()).expect_status(0).json()
    }

    /// Runs it with `--json`, asserts exit status 1, and gives the `error` object.
    #[track_caller]
    pub fn error(&self, args: &[&str]) -> Value {
        self.run(&[args, &["--json"]].concat()).expect_status(1).json()["error"].take()
    }
}

/// How a run ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The arguments, for messages.
    pub args: String,
    /// The exit status, unless a signal ended it.
    pub status: Option<i32>,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Outcome {
    /// What a child started with `args` left.
    pub fn new(args: &[&str], output: &Output) -> Self {
        Self {
            args: args.join(" "),
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Asserts the exit status.
    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:#?}");
        self
    }

    /// Standard output, which must be one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("the output is not JSON ({error}): {self:#?}"),
        }
    }
}
