//! Makes text safe to print on a terminal.

use diskmoor::plain_line;

/// A cloud's text must not drive the terminal. Line ends stay, so text that quotes a cloud is put
/// together by [`lines`] or [`table`](crate::layout::table).
pub(crate) fn printable(text: &str) -> String {
    lines(text.split('\n').map(str::to_owned))
}

/// One line for each item, whatever it holds.
pub(crate) fn lines(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().map(plain_line).collect::<Vec<_>>().join("\n")
}
