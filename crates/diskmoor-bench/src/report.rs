//! The results, as rows.

use std::fmt::Write;

use anyhow::{Result, ensure};
use serde::Serialize;

/// One figure.
#[derive(Debug, Serialize)]
pub(crate) struct Row {
    work: &'static str,
    cloud: String,
    figure: &'static str,
    measured: f64,
    at_most: Option<f64>,
    pub(crate) met: Option<bool>,
    upstream_model: Option<f64>,
    /// The same figure from a run of the upstream driver.
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream: Option<f64>,
}

/// Makes the rows of one work on one cloud.
pub(crate) struct Rows {
    work: &'static str,
    cloud: String,
    pub(crate) rows: Vec<Row>,
}

impl Rows {
    pub(crate) fn new(work: &'static str, cloud: impl ToString) -> Self {
        Self { work, cloud: cloud.to_string(), rows: Vec::new() }
    }

    pub(crate) fn add(
        mut self,
        figure: &'static str,
        measured: f64,
        at_most: impl Into<Option<f64>>,
    ) -> Self {
        let (work, cloud, at_most) = (self.work, self.cloud.clone(), at_most.into());
        let met = at_most.map(|limit| measured <= limit);
        self.rows.push(Row {
            work,
            cloud,
            figure,
            measured,
            at_most,
            met,
            upstream_model: None,
            upstream: None,
        });
        self
    }

    /// Sets the baseline of the last row.
    pub(crate) fn beside(mut self, upstream_model: f64) -> Self {
        if let Some(row) = self.rows.last_mut() {
            row.upstream_model = Some(upstream_model);
        }
        self
    }

    /// The same, for a baseline that was measured.
    pub(crate) fn beside_driver(mut self, upstream: f64) -> Self {
        if let Some(row) = self.rows.last_mut() {
            row.upstream = Some(upstream);
        }
        self
    }
}

fn number(value: f64) -> String {
    match value.abs() {
        size if size >= 100.0 || value.fract() == 0.0 => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

/// Prints the rows, and fails if one misses its target. A quick run is too small for verdicts.
pub(crate) fn conclude(mut rows: Vec<Row>, is_quick: bool, as_json: bool) -> Result<()> {
    if is_quick {
        eprintln!("A quick run is far smaller than its rows say, so its figures mean nothing.");
        rows.iter_mut().for_each(|row| row.met = None);
    }
    print(&rows, as_json)?;
    ensure!(rows.iter().all(|row| row.met != Some(false)), "a target was missed");
    Ok(())
}

pub(crate) fn print(rows: &[Row], as_json: bool) -> serde_json::Result<()> {
    if as_json {
        println!("{}", serde_json::to_string_pretty(rows)?);
    } else {
        print!("{}", table(rows));
    }
    Ok(())
}

/// A Markdown table with a line for each figure and a column for each cloud.
fn table(rows: &[Row]) -> String {
    let (mut clouds, mut lines) = (Vec::new(), Vec::new());
    for row in rows {
        if !clouds.contains(&&*row.cloud) {
            clouds.push(&row.cloud);
        }
        if !lines.contains(&(row.work, row.figure)) {
            lines.push((row.work, row.figure));
        }
    }
    let mut text = format!("| Work | Figure | {} |\n", clouds.join(" | "));
    text += &format!("|---|---|{}\n", "---|".repeat(clouds.len()));
    for (work, figure) in lines {
        let in_line = |cloud: &&str| {
            rows.iter().find(|row| (row.work, row.figure, &*row.cloud) == (work, figure, *cloud))
        };
        let mut line = |figure: &str, cell: fn(&Row) -> Option<String>| {
            let cells: Vec<_> = clouds.iter().map(|cloud| in_line(cloud).and_then(cell)).collect();
            if cells.iter().any(Option::is_some) {
                let cells: Vec<_> = cells.into_iter().map(Option::unwrap_or_default).collect();
                // Writing to a string cannot fail.
                let _ = writeln!(text, "| {work} | {figure} | {} |", cells.join(" | "));
            }
        };
        line(figure, |row| {
            let limit = row.at_most.map(number).unwrap_or_default();
            Some(match row.met {
                Some(true) => format!("{} (≤ {limit})", number(row.measured)),
                Some(false) => format!("**{} (missed: ≤ {limit})**", number(row.measured)),
                None => number(row.measured),
            })
        });
        line("the same in the upstream driver", |row| row.upstream.map(number));
        line("the same in a model of the upstream driver", |row| row.upstream_model.map(number));
    }
    text
}
