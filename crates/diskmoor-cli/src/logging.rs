//! Logs on standard error.

use std::io::{self, Write};

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, layer::SubscriberExt};

use crate::{output, progress};

/// Starts logging our own crates. Dependencies log tokens and passwords, so nothing turns their
/// logs on: not `RUST_LOG`, and no bridge from the `log` crate.
pub(crate) fn start(verbose: u8, is_service: bool) {
    let level = match verbose {
        0 if is_service => Level::INFO,
        0 => Level::WARN,
        1 => Level::DEBUG,
        _ => Level::TRACE,
    };
    let colour = output::wants_colour(&io::stderr());
    let lines = fmt::layer().with_writer(|| Stderr).with_ansi(colour).log_internal_errors(false);
    let ours = Targets::new().with_target("diskmoor", level);
    // This fails only if it is called twice.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(lines).with(ours),
    );
}

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        progress::aside(|| io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
