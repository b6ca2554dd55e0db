//! Logs on standard error. Each entry is one line, whatever a cloud or Kubernetes has sent.

use std::{
    fmt,
    io::{self, Write},
};

use diskmoor::plain_line;
use tracing::Level;
use tracing_subscriber::{
    Layer,
    field::RecordFields,
    filter::Targets,
    fmt::{
        FormatFields,
        format::{DefaultFields, Writer},
        layer,
    },
    layer::SubscriberExt,
};

use crate::{colour, output, progress};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    // An empty variable counts as unset.
    #[value(alias = "")]
    Text,
    Json,
}

/// Starts logging our own crates. Dependencies log tokens and passwords, so nothing turns their
/// logs on: not `RUST_LOG`, and no bridge from the `log` crate.
pub(crate) fn start(format: LogFormat, verbose: u8, is_service: bool) {
    let level = match verbose {
        0 if is_service => Level::INFO,
        0 => Level::WARN,
        1 => Level::DEBUG,
        _ => Level::TRACE,
    };
    let lines = layer().with_writer(move || Stderr(format)).log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => {
            lines.with_ansi(colour::wants_colour(&io::stderr())).fmt_fields(PlainFields).boxed()
        }
        LogFormat::Json => lines.json().flatten_event(true).with_current_span(false).boxed(),
    };
    let ours = Targets::new().with_target("diskmoor", level);
    // This fails only if it is called twice.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(lines).with(ours),
    );
}

/// The usual fields of an entry or a span, as plain text.
struct PlainFields;

impl<'w> FormatFields<'w> for PlainFields {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'w>, fields: R) -> fmt::Result {
        let mut text = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut text), fields)?;
        writer.write_str(&plain_line(text))
    }
}

/// Takes one whole entry in each write.
struct Stderr(LogFormat);

impl Write for Stderr {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(entry);
        let line = match self.0 {
            LogFormat::Text => text.into_owned(),
            LogFormat::Json => output::json_line(text.trim_end()),
        };
        progress::aside(|| io::stderr().write_all(line.as_bytes())).map(|()| entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
