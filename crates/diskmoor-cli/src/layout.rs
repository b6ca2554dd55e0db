//! Fits tables and text to the terminal. What goes to a pipe or a file is left as it is.

#[cfg(unix)]
use std::os::fd::AsFd as Stream;
#[cfg(windows)]
use std::os::windows::io::AsHandle as Stream;
use std::{env, io};

use diskmoor::plain_line;
use textwrap::{Options, WordSplitter, core::display_width};

use crate::colour::Colour;

const GAP: &str = "  ";
/// A last column that would be narrower than this is not worth wrapping.
const NARROWEST: usize = 20;
/// An overlong cell sticks out, and does not widen every row.
const WIDEST: usize = 250;

/// The width of the terminal that `stream` is, if it is one. `COLUMNS` overrides it.
pub(crate) fn width_of(stream: impl Stream) -> Option<usize> {
    let (terminal_size::Width(width), _) = terminal_size::terminal_size_of(stream)?;
    let given = env::var("COLUMNS").ok().and_then(|text| text.parse().ok());
    Some(given.filter(|columns| *columns > 0).unwrap_or(width.into()))
}

/// Never inside a word, since a word may be an ID that someone will copy.
fn wrap_line(line: &str, width: usize, first: &str, later: &str) -> String {
    let options = Options::new(width).break_words(false).word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(line, options.initial_indent(first).subsequent_indent(later))
}

/// Wraps prose and list items. Any other indented line is a command, and stays whole.
pub(crate) fn wrap(text: String, width: Option<usize>) -> String {
    let Some(width) = width else { return text };
    let fit = |line: &str| match line.strip_prefix("  - ") {
        Some(item) => wrap_line(item, width, "  - ", "    "),
        None if line.starts_with(' ') || display_width(line) <= width => line.to_owned(),
        None => wrap_line(line, width, "", ""),
    };
    text.split('\n').map(fit).collect::<Vec<_>>().join("\n")
}

/// `rows` in aligned columns, for standard output.
pub(crate) fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let rows: Vec<_> = rows.iter().map(|row| row.clone().map(plain_line)).collect();
    columns(&rows, width_of(io::stdout()), |_, _, cell| cell.to_owned())
}

/// A table under `headings`, for [`bytes`](crate::output::bytes). `colour` styles a cell, given its
/// column. If the columns do not fit, each row becomes a paragraph.
pub(crate) fn headed_table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    colour: impl Fn(usize, &str) -> Option<Colour>,
    width: Option<usize>,
) -> String {
    let rows = rows.into_iter().map(|row| row.map(plain_line));
    let rows: Vec<_> = [headings.map(str::to_owned)].into_iter().chain(rows).collect();
    let paint = |column, cell: &str| {
        colour(column, cell).map_or_else(|| cell.to_owned(), |it| it.paint(cell))
    };
    let widths = widths(&rows);
    let least = indent(&widths) + widths[N - 1].min(NARROWEST);
    if width.is_none_or(|width| least <= width) {
        let style = |row, column, cell: &str| {
            if row == 0 { Colour::Bold.paint(cell) } else { paint(column, cell) }
        };
        return columns(&rows, width, style) + "\n";
    }
    let paragraph = |row: &[String; N]| {
        let pairs: Vec<_> = (0..N).filter(|it| !row[*it].is_empty()).collect();
        let lines: Vec<_> =
            pairs.iter().map(|it| [headings[*it].to_owned(), row[*it].clone()]).collect();
        let style = |line: usize, side, cell: &str| {
            if side == 0 { Colour::Bold.paint(cell) } else { paint(pairs[line], cell) }
        };
        columns(&lines, width, style) + "\n"
    };
    rows[1..].iter().map(paragraph).collect::<Vec<_>>().join("\n")
}

fn widths<const N: usize>(rows: &[[String; N]]) -> [usize; N] {
    let widest = |column: usize| rows.iter().map(|row| display_width(&row[column])).max();
    std::array::from_fn(|column| widest(column).unwrap_or(0).min(WIDEST))
}

/// Where the last column starts.
fn indent(widths: &[usize]) -> usize {
    widths.iter().rev().skip(1).map(|width| width + GAP.len()).sum()
}

/// The last column wraps under itself. `style` is given a cell's row, its column and its text.
fn columns<const N: usize>(
    rows: &[[String; N]],
    width: Option<usize>,
    style: impl Fn(usize, usize, &str) -> String,
) -> String {
    let widths = widths(rows);
    let indent = indent(&widths);
    let room = width.and_then(|width| width.checked_sub(indent)).filter(|room| *room >= NARROWEST);
    let line = |(number, row): (usize, &[String; N])| {
        let mut line = String::new();
        for (column, cell) in row.iter().enumerate().take(N - 1) {
            let padding = widths[column].saturating_sub(display_width(cell));
            line.extend([&style(number, column, cell), &" ".repeat(padding), GAP]);
        }
        let last =
            room.map_or_else(|| row[N - 1].clone(), |room| wrap_line(&row[N - 1], room, "", ""));
        line += &style(number, N - 1, &last).replace('\n', &format!("\n{:indent$}", ""));
        line.trim_end().to_owned()
    };
    rows.iter().enumerate().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(width: Option<usize>) -> String {
        let row = ["vol-0123456789abcdef0", "数据", "team=shop tier=gold owner=someone-else"];
        let text =
            headed_table(["ID", "NAME", "TAGS"], [row.map(str::to_owned)], |_, _| None, width);
        text.replace("\x1b[1m", "").replace("\x1b[0m", "")
    }

    #[test]
    fn a_table_wraps_its_last_column_and_then_becomes_paragraphs() {
        let heading = "ID                     NAME  TAGS\n";
        let start = "vol-0123456789abcdef0  数据  team=shop tier=gold";
        assert_eq!(shown(None), format!("{heading}{start} owner=someone-else\n"));
        assert_eq!(shown(Some(55)), format!("{heading}{start}\n{:29}owner=someone-else\n", ""));
        let paragraph = "ID    vol-0123456789abcdef0\nNAME  数据\nTAGS  team=shop tier=gold\n      owner=someone-else\n";
        assert_eq!(shown(Some(40)), paragraph);
    }

    #[test]
    fn text_wraps_between_words_and_a_command_stays_whole() {
        let text = "look at vol-0123-4567 now\n  - one two three\n  diskmoor disk vol-0123-4567";
        let wrapped =
            "look at\nvol-0123-4567\nnow\n  - one two\n    three\n  diskmoor disk vol-0123-4567";
        assert_eq!(wrap(text.to_owned(), Some(12)), wrapped);
        assert_eq!(wrap(text.to_owned(), None), text);
    }
}
