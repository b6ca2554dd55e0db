//! Lays a fixture out for readers: each body on one line, with no escapes, and written only once.

use std::collections::BTreeMap;

use diskmoor_contract::Step;
use serde_saphyr::SerializerOptions;

use crate::Fixture;

/// A shorter text reads better repeated than through an alias.
const WORTH_AN_ALIAS: usize = 120;

pub(crate) fn write(fixture: &Fixture) -> Step<String> {
    let mut options = SerializerOptions::default();
    options.prefer_block_scalars = false;
    let plain = serde_saphyr::to_string_with_options(fixture, options)?;

    let mut uses = BTreeMap::<_, usize>::new();
    for (_, scalar) in plain.lines().filter_map(long_text) {
        *uses.entry(scalar).or_default() += 1;
    }
    let (mut anchors, mut laid_out) = (BTreeMap::new(), String::new());
    for line in plain.lines() {
        laid_out += &match long_text(line) {
            None => line.to_owned(),
            Some((key, scalar)) if uses[scalar] == 1 || scalar.len() < WORTH_AN_ALIAS => {
                format!("{key}: {}", unescaped(scalar))
            }
            Some((key, scalar)) => match (anchors.get(scalar), anchors.len() + 1) {
                (Some(number), _) => format!("{key}: *text{number}"),
                (None, number) => {
                    anchors.insert(scalar, number);
                    format!("{key}: &text{number} {}", unescaped(scalar))
                }
            },
        };
        laid_out.push('\n');
    }
    Ok(laid_out)
}

/// The indented key and the scalar of a line that holds a body or a result.
fn long_text(line: &str) -> Option<(&str, &str)> {
    line.split_once(": ").filter(|(key, _)| matches!(key.trim_start(), "body" | "result"))
}

/// A scalar in double quotes, put in single ones if they can hold it.
fn unescaped(scalar: &str) -> String {
    let is_printable = |text: &String| text.chars().all(|c| c == ' ' || c.is_ascii_graphic());
    match serde_json::from_str(scalar).ok().filter(is_printable) {
        Some(text) => format!("'{}'", text.replace('\'', "''")),
        None => scalar.to_owned(),
    }
}
