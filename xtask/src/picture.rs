//! `cargo xtask picture`: draws the README's picture from a run of the demo.

use std::{fs, process::Command};

use anyhow::{Context, Result};

use crate::support::{self, cargo, target_dir, workspace_root};

const PICTURE: &str = "docs/demo.svg";
/// One cloud's part fits on a screen.
const ARGUMENTS: [&str; 3] = ["demo", "--provider", "gce"];
const COLUMN_WIDTH: usize = 8;
const LINE_HEIGHT: usize = 19;
const MARGIN: usize = 16;

/// Runs the command.
pub fn run() -> Result<()> {
    support::run(&mut cargo("build", &["diskmoor-cli"]))?;
    let story = support::output(Command::new(target_dir().join("debug/diskmoor")).args(ARGUMENTS))?;
    let screen = format!("$ diskmoor {}\n{story}", ARGUMENTS.join(" "));
    fs::write(workspace_root().join(PICTURE), draw(&screen))
        .with_context(|| format!("cannot write {PICTURE}"))
}

fn draw(screen: &str) -> String {
    let columns = screen.lines().map(|line| line.chars().count()).max().unwrap_or_default();
    let width = columns * COLUMN_WIDTH + 2 * MARGIN;
    let height = screen.lines().count() * LINE_HEIGHT + 2 * MARGIN;
    let rows = (1..).zip(screen.lines()).filter(|(_, line)| !line.is_empty());
    let rows: String = rows.map(|(number, line)| draw_line(number, line)).collect();
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         font-family=\"DejaVu Sans Mono, Menlo, Consolas, monospace\" font-size=\"13\">\n\
         <rect width=\"{width}\" height=\"{height}\" rx=\"8\" fill=\"#1b1f27\"/>\n{rows}</svg>\n"
    )
}

fn draw_line(number: usize, line: &str) -> String {
    let colour = match line.trim_start().chars().next() {
        Some('✓') => "#8bd49c",
        Some('✗') => "#f28b82",
        Some('!') => "#f2cc60",
        _ => "#d7dce5",
    };
    let y = MARGIN + number * LINE_HEIGHT - 5;
    // Viewers fold ordinary spaces.
    let text = line.replace('&', "&amp;").replace('<', "&lt;").replace(' ', "\u{a0}");
    format!("<text x=\"{MARGIN}\" y=\"{y}\" fill=\"{colour}\">{text}</text>\n")
}
