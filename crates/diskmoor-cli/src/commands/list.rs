//! `diskmoor list instances | disks`

use std::{collections::BTreeMap, io};

use diskmoor::{ListOptions, ListedDisk, ListedInstance};
use indicatif::HumanBytes;
use serde_json::{Value, json};

use crate::{
    colour::Colour,
    context::Context,
    failure::Failure,
    layout::{headed_table, width_of},
    names, output,
    progress::Spinner,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to list
    what: What,
    /// Only those that have this tag; with several, those that have them all
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = names::tag)]
    tags: Vec<(String, String)>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum What {
    Instances,
    Disks,
}

pub(crate) async fn run(Args { what, tags }: Args, context: &Context) -> Result<(), Failure> {
    let mut options = ListOptions::default();
    for (key, value) in tags {
        if options.tags.insert(key.clone(), value.clone()).is_some_and(|other| other != value) {
            return Err(Failure::usage(format!("nothing can have two values of the tag {key}")));
        }
    }
    let (provider, width) = (context.provider().await?, width_of(io::stdout()));
    let spinner = Spinner::start("Listing");
    let text = match what {
        What::Instances => {
            let list = provider.list_instances(&options).await?;
            if context.flags.json {
                return print_json("instances", list.into_iter().map(instance_json));
            }
            let headings = ["ID", "NAME", "POWER", "ZONE", "TAGS"];
            (!list.is_empty()).then(|| {
                headed_table(headings, list.into_iter().map(instance_row), power_colour, width)
            })
        }
        What::Disks => {
            let list = provider.list_disks(&options).await?;
            if context.flags.json {
                return print_json("disks", list.into_iter().map(disk_json));
            }
            let headings = ["ID", "NAME", "SIZE", "ZONES", "HOLDERS", "TAGS"];
            (!list.is_empty())
                .then(|| headed_table(headings, list.into_iter().map(disk_row), |_, _| None, width))
        }
    };
    drop(spinner);
    match text {
        Some(table) => output::bytes(table.as_bytes()),
        None if options.tags.is_empty() => {
            output::text("There are none in this account and region.")
        }
        None => output::text("None has those tags."),
    }
}

/// One item at a time, since a whole fleet as one JSON value takes several times its size.
fn print_json(key: &str, items: impl Iterator<Item = Value>) -> Result<(), Failure> {
    let mut text = format!("{{\"{key}\":[");
    for (position, item) in items.enumerate() {
        text.extend([
            if position == 0 { "" } else { "," },
            output::json_line(&item.to_string()).trim_end(),
        ]);
    }
    output::bytes((text + "]}\n").as_bytes())
}

fn instance_json(it: ListedInstance) -> Value {
    json!({ "id": it.id.as_str(), "name": it.name, "power": it.power.as_str(), "zone": it.zone, "tags": it.tags })
}

fn disk_json(it: ListedDisk) -> Value {
    json!({
        "id": it.id.as_str(),
        "name": it.name,
        "size_bytes": it.size_bytes,
        "zones": it.zones,
        "tags": it.tags,
        "holders": it.holders.keys().map(|holder| holder.as_str()).collect::<Value>(),
    })
}

fn instance_row(it: ListedInstance) -> [String; 5] {
    [it.id.to_string(), cell(it.name), it.power.to_string(), cell(it.zone), tags(&it.tags)]
}

fn disk_row(it: ListedDisk) -> [String; 6] {
    let size =
        it.size_bytes.map(|size| HumanBytes(size).to_string().replace(".00", "").replace(' ', ""));
    let holders = it.holders.keys().map(ToString::to_string);
    [it.id.to_string(), cell(it.name), cell(size), cell(it.zones), cell(holders), tags(&it.tags)]
}

/// An empty cell shows a dash, so that the columns can be counted.
fn cell(parts: impl IntoIterator<Item = String>) -> String {
    let parts: Vec<_> = parts.into_iter().collect();
    if parts.is_empty() { "-".to_owned() } else { parts.join(",") }
}

fn tags(tags: &BTreeMap<String, String>) -> String {
    tags.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
}

fn power_colour(column: usize, cell: &str) -> Option<Colour> {
    match (column, cell) {
        (2, "running") => Some(Colour::Green),
        (2, "stopped") => Some(Colour::Dim),
        (2, "unknown") => Some(Colour::Red),
        (2, _) => Some(Colour::Yellow),
        _ => None,
    }
}
