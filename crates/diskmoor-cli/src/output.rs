//! Writing to the two streams. `println!` is not used: it panics on a closed pipe.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use diskmoor::{ErrorKind, plain_line};
use serde_json::Value;

pub(crate) use crate::layout::table;
use crate::{
    failure::Failure,
    layout::{width_of, wrap},
    plain_text::printable,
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

impl Failure {
    /// Prints it, and gives the exit status.
    pub(crate) fn report(self, json: bool) -> ExitCode {
        if !json || self::json(&self.to_json()).is_err() {
            note(&self.to_text());
        }
        ExitCode::from(self.status)
    }
}

/// `word`, quoted if a POSIX shell would read it otherwise.
pub(crate) fn shell_word(word: &str) -> String {
    // Quoting fails only for a NUL, which `plain_line` has removed.
    shlex::try_quote(&plain_line(word.to_owned())).unwrap_or_default().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plain_text::lines;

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
