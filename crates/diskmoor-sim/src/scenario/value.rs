//! The values of a scenario that are checked as they are read, so that an error has their place.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Deserialize;

const LONGEST: Duration = Duration::from_secs(24 * 3600);

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "i64")]
pub(crate) struct Within<const MIN: usize, const MAX: usize>(pub(crate) usize);

impl<const MIN: usize, const MAX: usize> TryFrom<i64> for Within<MIN, MAX> {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        let within = usize::try_from(number).ok().filter(|number| (MIN..=MAX).contains(number));
        within.map(Self).ok_or_else(|| format!("{number} is not from {MIN} to {MAX}"))
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Probability(pub(crate) f64);

impl TryFrom<f64> for Probability {
    type Error = String;

    fn try_from(chance: f64) -> Result<Self, String> {
        let valid = (0.0..=1.0).contains(&chance).then_some(Self(chance));
        valid.ok_or_else(|| format!("the probability {chance} is not from 0 to 1"))
    }
}

/// A duration with its unit, such as `1.5s`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Time(pub(crate) Duration);

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        duration(&text).map(Self)
    }
}

/// A duration, or a range of them such as `1s..10s`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Times(pub(crate) RangeInclusive<Duration>);

impl TryFrom<String> for Times {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (shortest, longest) = text.split_once("..").unwrap_or((&text, &text));
        let range = duration(shortest)?..=duration(longest)?;
        if range.is_empty() {
            return Err(format!("the range {text} ends before it begins"));
        }
        Ok(Self(range))
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let shown: String = text.trim().chars().take(40).collect();
    match humantime::parse_duration(text.trim()) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err(format!("{shown:?} is longer than a day")),
        Err(_) => Err(format!("{shown:?} is not a duration such as 500ms or 2s")),
    }
}
