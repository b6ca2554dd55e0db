//! Label selectors, matched here and not by the API server: to a watch with a selector, a Node
//! that loses a label looks deleted, and its taint would be left behind.

use std::{collections::BTreeMap, str::FromStr};

use diskmoor_core::{Error, Result};

use crate::input::invalid;

/// A label selector as `kubectl -l` takes it, such as `pool=db,zone in (a,b),!spot`. The default
/// matches every Node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSelector(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    key: String,
    /// `None` for any value.
    values: Option<Vec<String>>,
    negated: bool,
}

impl NodeSelector {
    pub(crate) fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|Term { key, values, negated }| {
            let listed = |value| values.as_ref().is_none_or(|values| values.contains(value));
            labels.get(key).is_some_and(listed) != *negated
        })
    }
}

impl FromStr for NodeSelector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        let parse = |text: &str| {
            Term::parse(text.trim()).ok_or_else(|| {
                invalid(format!("{text:?} is not like key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)"))
            })
        };
        terms.map(parse).collect::<Result<_>>().map(Self)
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let (key, values, negated) = if let Some((head, set)) = text.split_once('(') {
            let (key, operator) = head.trim_end().rsplit_once(' ')?;
            let negated = ["in", "notin"].iter().position(|known| *known == operator)? == 1;
            (key, Some(set.strip_suffix(')')?.split(',').collect()), negated)
        } else if let Some((key, value)) = text.split_once("!=") {
            (key, Some(vec![value]), true)
        } else if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
            (key, Some(vec![value]), false)
        } else {
            (text.strip_prefix('!').unwrap_or(text), None, text.starts_with('!'))
        };
        let word = |text: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
            text.trim().chars().all(allowed).then(|| text.trim().to_owned())
        };
        let values = match values {
            Some(values) => Some(values.into_iter().map(word).collect::<Option<_>>()?),
            None => None,
        };
        Some(Self { key: word(key).filter(|key| !key.is_empty())?, values, negated })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_mean_what_they_mean_to_kubectl() {
        let labels =
            [("pool", "db"), ("k8s.io/zone", "a")].map(|(k, v)| (k.into(), v.into())).into();
        let matches = |text: &str| text.parse::<NodeSelector>().unwrap().matches(&labels);
        for text in [
            "",
            "pool",
            "pool == db",
            "!spot",
            "spot!=yes",
            "k8s.io/zone in (b, a),pool=db",
            "x notin (a)",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in ["spot", "!pool", "pool=", "pool!=db", "pool=db,k8s.io/zone notin (a,b)"] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn a_malformed_selector_is_refused() {
        for text in [",", "a=b,", "=b", "a b", "a in (b", "a of (b)", "!a=b", "a>1", "a===b"] {
            assert!(text.parse::<NodeSelector>().is_err(), "{text}");
        }
    }
}
