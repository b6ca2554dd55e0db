//! Seeded damage to text: cut short, reordered or garbled.

mod bytes;
mod json;
mod xml;

use std::fmt;

use fastrand::Rng;

/// No cloud's ID can hold this, so it never turns one valid ID into another.
const SMUDGE: char = '\u{fffd}';

/// `rounds` of a test, times `DISKMOOR_GARBLE_FACTOR` for a longer search.
pub(crate) fn seeds(rounds: u64) -> std::ops::Range<u64> {
    let factor = std::env::var("DISKMOOR_GARBLE_FACTOR").ok().and_then(|text| text.parse().ok());
    0..rounds.saturating_mul(factor.unwrap_or(1))
}

/// `rounds` damaged copies of `sample`, the same on every run.
pub fn damaged(sample: &str, rounds: u64) -> impl Iterator<Item = Vec<u8>> {
    seeds(rounds).map(|seed| {
        let rng = &mut Rng::with_seed(seed);
        (0..rng.u8(1..=3)).fold(sample.into(), |text: Vec<u8>, _| bytes::damage(&text, rng))
    })
}

/// What was done to an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum How {
    /// It is no longer JSON or XML.
    Broken,
    /// Its members or elements are in another order.
    Shuffled,
    /// One part is missing or null.
    Dropped,
    /// One part is there and holds nothing.
    Emptied,
    /// One value is junk, or has some in it.
    Smudged,
    /// It has another status.
    Status,
    /// It is the answer to a question about something else.
    Swapped,
}

/// What was done, and to which part: names from the root down, such as `/disks/*/source`.
#[derive(Clone, Debug)]
pub(crate) struct Damage {
    pub(crate) how: How,
    pub(crate) place: String,
}

impl Damage {
    pub(crate) fn whole(how: How) -> Self {
        Self { how, place: String::new() }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.how, self.place)
    }
}

/// Damages one part of a JSON or XML body, or else breaks its syntax.
///
/// No list loses an item, since a shorter list does say that the item is not there.
pub(crate) fn damage_body(body: &[u8], rng: &mut Rng) -> (Vec<u8>, Damage) {
    if rng.u8(..5) > 0
        && let Ok(text) = str::from_utf8(body)
        && let Some((text, damage)) = json::damage(text, rng).or_else(|| xml::damage(text, rng))
    {
        return (text.into(), damage);
    }
    // Bytes changed at random can spell another valid answer, which would prove nothing.
    let is_valid = |bytes: &[u8]| {
        str::from_utf8(bytes).is_ok_and(|text| json::is_valid(text) || xml::is_valid(text))
    };
    loop {
        let broken = bytes::damage(body, rng);
        if !is_valid(&broken) {
            return (broken, Damage::whole(How::Broken));
        }
    }
}

fn smudged(text: &str, rng: &mut Rng) -> String {
    let mut chars: Vec<_> = text.chars().collect();
    chars.insert(rng.usize(..=chars.len()), SMUDGE);
    chars.into_iter().collect()
}
