//! Writing to the two streams. `println!` is not used: it panics on a closed pipe.

use std::{
    env,
    io::{self, IsTerminal, Write},
};

use diskmoor::{ErrorKind, plain_line};
use serde_json::Value;

pub(crate) use crate::layout::table;
use crate::{
    failure::Failure,
    layout::{width_of, wrap},
    progress,
};

/// One line of JSON on standard output.
pub(crate) fn json(value: &Value) -> Result<(), Failure> {
    bytes(json_line(&value.to_string()).as_bytes())
}

/// The same JSON and a line end, with `\u` escapes for what is unsafe to print. JSON itself
/// requires those only below U+0020.
pub(crate) fn json_line(json: &str) -> String {
    let mut line = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if matches!(c, ' '..='~') || !plain_line(c.into()).is_empty() {
            line.push(c);
        } else {
            line.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    line + "\n"
}

/// Lines on standard output.
pub(crate) fn text(text: &str) -> Result<(), Failure> {
    bytes(format!("{}\n", wrap(printable(text), width_of(io::stdout()))).as_bytes())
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
    let _ = progress::aside(|| {
        writeln!(io::stderr(), "{}", wrap(printable(text), width_of(io::stderr())))
    });
}

/// A cloud's text must not drive the terminal. Line ends stay, so text that quotes a cloud is put
/// together by [`lines`] or [`table`].
pub(crate) fn printable(text: &str) -> String {
    lines(text.split('\n').map(str::to_owned))
}

/// One line for each item, whatever it holds.
pub(crate) fn lines(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().map(plain_line).collect::<Vec<_>>().join("\n")
}

/// `word`, quoted if a POSIX shell would read it otherwise.
pub(crate) fn shell_word(word: &str) -> String {
    // Quoting fails only for a NUL, which `plain_line` has removed.
    shlex::try_quote(&plain_line(word.to_owned())).unwrap_or_default().into_owned()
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

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\u{1b}\u{7}\r\nb\u{202e}c\u{9b}\u{7f}d\u{e0041}é";

    #[test]
    fn a_clouds_text_stays_on_its_line() {
        assert_eq!(lines([HOSTILE.to_owned(), "next".to_owned()]), "a b c d é\nnext");
        assert_eq!(table(&[["x".to_owned(), HOSTILE.to_owned()]]), "x  a b c d é");
        assert_eq!(printable("a\u{202e}b\n\n  c"), "a b\n\n  c");
    }

    #[test]
    fn json_keeps_its_value_and_is_safe_to_print() {
        let line = json_line(&Value::from(HOSTILE).to_string());
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), HOSTILE);
        assert_eq!(plain_line(line.clone()) + "\n", line);
    }
}
