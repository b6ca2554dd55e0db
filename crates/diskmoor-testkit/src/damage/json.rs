//! Damage that leaves JSON valid.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Damage, How, SMUDGE, smudged};

pub(super) fn is_valid(text: &str) -> bool {
    serde_json::from_str::<Value>(text).is_ok()
}

pub(super) fn damage(text: &str, rng: &mut Rng) -> Option<(String, Damage)> {
    let mut root: Value = serde_json::from_str(text).ok()?;
    if rng.u8(..10) == 0 {
        return Some((shuffled(&root, rng), Damage::whole(How::Shuffled)));
    }
    // By place first, so that a long list draws no more than a short one.
    let mut all = Vec::new();
    list_parts(&root, (String::new(), String::new()), &mut all);
    let mut places: Vec<_> = all.iter().map(|(_, place)| place).collect();
    places.sort_unstable();
    places.dedup();
    let place = rng.choice(places)?.clone();
    all.retain(|(_, each)| *each == place);
    let (pointer, _) = rng.choice(all)?;

    let part = root.pointer_mut(&pointer)?;
    let how;
    (*part, how) = match (rng.u8(..6), &*part) {
        (0 | 1, _) => (Value::Null, How::Dropped),
        (2, Value::String(_)) => (json!(""), How::Emptied),
        (2 | 3, Value::Object(_) | Value::Array(_)) => (json!({}), How::Emptied),
        (3 | 4, Value::String(text)) => (smudged(text, rng).into(), How::Smudged),
        _ => (rng.choice([json!(-1), json!(true), json!(SMUDGE)])?, How::Smudged),
    };
    if how == How::Dropped
        && rng.bool()
        && let Some((parent, key)) = pointer.rsplit_once('/')
        && let Some(Value::Object(members)) = root.pointer_mut(parent)
    {
        members.remove(key);
    }
    Some((root.to_string(), Damage { how, place }))
}

/// Each part's JSON pointer, and its place.
fn list_parts(value: &Value, (pointer, place): (String, String), all: &mut Vec<(String, String)>) {
    let mut descend = |value, step: &str, name: &str| {
        list_parts(value, (format!("{pointer}/{step}"), format!("{place}/{name}")), all);
    };
    match value {
        Value::Object(members) => members.iter().for_each(|(key, value)| descend(value, key, key)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(n, item)| descend(item, &n.to_string(), "*"));
        }
        _ => {}
    }
    all.push((pointer, place));
}

fn shuffled(value: &Value, rng: &mut Rng) -> String {
    let (open, mut parts, close): (_, Vec<_>, _) = match value {
        Value::Object(members) => {
            let member = |(key, value)| format!("{}:{}", json!(key), shuffled(value, rng));
            ('{', members.iter().map(member).collect(), '}')
        }
        Value::Array(items) => ('[', items.iter().map(|item| shuffled(item, rng)).collect(), ']'),
        _ => return value.to_string(),
    };
    rng.shuffle(&mut parts);
    format!("{open}{}{close}", parts.join(","))
}
