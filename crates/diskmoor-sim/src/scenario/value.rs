//! The values of a scenario that are checked as they are read, so that an error has their place.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{self, Deserializer, Visitor};

const LONGEST: Duration = Duration::from_secs(24 * 3600);

/// A number or a flag, which a template may have put in quotes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scalar<T>(pub(crate) T);

impl<T: FromStr> Scalar<T> {
    fn expected() -> &'static str {
        match ("true".parse::<T>(), "0.5".parse::<T>()) {
            (Ok(_), _) => "true or false",
            (_, Ok(_)) => "a number",
            _ => "a whole number in range",
        }
    }
}

impl<'de, T: FromStr + Default> Deserialize<'de> for Scalar<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

impl<T: FromStr> Visitor<'_> for Scalar<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::expected())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        let refusal = |_| E::custom(format_args!("{text:.40} is not {}", Self::expected()));
        text.trim().parse().map(Self).map_err(refusal)
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Self, E> {
        self.visit_str(&flag.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Scalar<i64>")]
pub(crate) struct Within<const MIN: usize, const MAX: usize>(pub(crate) usize);

impl<const MIN: usize, const MAX: usize> TryFrom<Scalar<i64>> for Within<MIN, MAX> {
    type Error = String;

    fn try_from(Scalar(number): Scalar<i64>) -> Result<Self, String> {
        let within = usize::try_from(number).ok().filter(|number| (MIN..=MAX).contains(number));
        within.map(Self).ok_or_else(|| format!("{number} is not from {MIN} to {MAX}"))
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Scalar<f64>")]
pub(crate) struct Probability(pub(crate) f64);

impl TryFrom<Scalar<f64>> for Probability {
    type Error = String;

    fn try_from(Scalar(chance): Scalar<f64>) -> Result<Self, String> {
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
