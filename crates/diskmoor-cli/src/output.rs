//! Writing to the two streams. `println!` is not used: it panics on a closed pipe.

use std::{
    env,
    io::{self, IsTerminal, Write},
};

use diskmoor::ErrorKind;
use serde_json::Value;

use crate::{failure::Failure, progress};

/// One line of JSON on standard output.
pub(crate) fn json(value: &Value) -> Result<(), Failure> {
    bytes(format!("{value}\n").as_bytes())
}

/// Lines on standard output.
pub(crate) fn text(text: &str) -> Result<(), Failure> {
    bytes(format!("{}\n", printable(text)).as_bytes())
}

/// Writes to standard output. A reader that has left, such as `head`, is no failure.
pub(crate) fn bytes(bytes: &[u8]) -> Result<(), Failure> {
    let written = progress::aside(|| {
        let mut stdout = io::stdout().lock();
        stdout.write_all(bytes).and_then(|()| stdout.flush())
    });
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(ErrorKind::Other, format!("cannot write the answer: {error}")))
        }
        _ => Ok(()),
    }
}

/// Lines on standard error, whose own failure has nowhere to be told.
pub(crate) fn note(text: &str) {
    let _ = progress::aside(|| writeln!(io::stderr(), "{}", printable(text)));
}

/// A cloud's text must not drive the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// `rows` in aligned columns.
pub(crate) fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    // An overlong cell sticks out, and does not widen every row.
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0).min(250));
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// `word`, quoted if a POSIX shell would read it otherwise.
pub(crate) fn shell_word(word: &str) -> String {
    // Quoting fails only for a NUL, which `printable` has replaced.
    shlex::try_quote(&printable(word)).unwrap_or_default().into_owned()
}

/// A style for text on standard output.
#[derive(Clone, Copy)]
pub(crate) enum Colour {
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

impl Colour {
    /// `text` for [`bytes`], styled if standard output is a terminal that wants that.
    pub(crate) fn paint(self, text: &str) -> String {
        let text = printable(text);
        if wants_colour(&io::stdout()) {
            format!("\x1b[{}m{text}\x1b[0m", self as u8)
        } else {
            text
        }
    }
}

pub(crate) fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_some_and(|term| term != "dumb")
}
