//! Colours, and whether a stream wants them.

use std::{
    env,
    io::{self, IsTerminal},
};

use crate::plain_text::printable;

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
    /// `text` for [`bytes`](crate::output::bytes), styled if standard output is a terminal that wants that.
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
