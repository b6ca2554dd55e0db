//! The Query protocol's flat parameters.

use std::collections::BTreeMap;

use super::error::ApiError;
use crate::host::message::Request;

const MOST_FILTER_VALUES: usize = 200;

pub(super) struct Params(BTreeMap<String, String>);

/// Matches a thing if any of its values does.
pub(super) struct Filter<'a> {
    pub(super) name: &'a str,
    pub(super) values: Vec<&'a str>,
}

impl Params {
    pub(super) fn of(request: &Request) -> Self {
        let query = form_urlencoded::parse(request.query.as_bytes());
        Self(query.into_owned().chain(form_urlencoded::parse(&request.body).into_owned()).collect())
    }

    pub(super) fn is_for_sts(&self) -> bool {
        self.get("Action") == Some("GetCallerIdentity")
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn required(&self, name: &str) -> Result<&str, ApiError> {
        self.get(name).filter(|value| !value.is_empty()).ok_or_else(|| {
            let message = format!("The request must contain the parameter {name}");
            ApiError::client("MissingParameter", message)
        })
    }

    pub(super) fn flag(&self, name: &str) -> Result<bool, ApiError> {
        match self.get(name) {
            None | Some("false") => Ok(false),
            Some("true") => Ok(true),
            Some(value) => Err(ApiError::bad_value(name, value, "Expecting a boolean.")),
        }
    }

    /// `stem.1`, `stem.2` and so on.
    pub(super) fn list(&self, stem: &str) -> Vec<&str> {
        (1..).map_while(|index| self.get(&format!("{stem}.{index}"))).collect()
    }

    /// Refuses any parameter whose name, up to its first dot, is not among `known`.
    pub(super) fn allow_only(&self, known: &[&str]) -> Result<(), ApiError> {
        let mut stems = self.0.keys().filter_map(|name| name.split('.').next());
        match stems
            .find(|stem| !known.contains(stem) && !["Action", "Version", "DryRun"].contains(stem))
        {
            Some(stem) => Err(ApiError::client(
                "UnknownParameter",
                format!("The parameter {stem} is not recognized"),
            )),
            None => Ok(()),
        }
    }

    pub(super) fn filters(&self, known: &[&str]) -> Result<Vec<Filter<'_>>, ApiError> {
        let filter = |index| {
            let name = self.get(&format!("Filter.{index}.Name"))?;
            Some(Filter { name, values: self.list(&format!("Filter.{index}.Value")) })
        };
        let filters: Vec<_> = (1..).map_while(filter).collect();
        if let Some(Filter { name, .. }) = filters.iter().find(|it| !known.contains(&it.name)) {
            let message = format!("The filter '{name}' is invalid");
            return Err(ApiError::client("InvalidParameterValue", message));
        }
        if filters.iter().map(|filter| filter.values.len()).sum::<usize>() > MOST_FILTER_VALUES {
            let message = format!(
                "The maximum number of filter values specified on a single call is {MOST_FILTER_VALUES}"
            );
            return Err(ApiError::client("FilterLimitExceeded", message));
        }
        Ok(filters)
    }
}

impl Filter<'_> {
    pub(super) fn has_wildcards(&self) -> bool {
        self.values.iter().any(|value| value.contains(['*', '?']))
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        self.values.iter().any(|pattern| glob(pattern.as_bytes(), text.as_bytes()))
    }
}

/// Case-sensitive, with `*` for any run of characters and `?` for any one.
fn glob(pattern: &[u8], text: &[u8]) -> bool {
    let (mut p, mut t, mut last_star) = (0, 0, None);
    while t < text.len() {
        match (pattern.get(p), last_star) {
            (Some(b'*'), _) => {
                p += 1;
                last_star = Some((p, t));
            }
            (Some(&byte), _) if byte == b'?' || byte == text[t] => (p, t) = (p + 1, t + 1),
            (_, Some((after_star, from))) => {
                (p, t) = (after_star, from + 1);
                last_star = Some((p, t));
            }
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(|byte| *byte == b'*')
}

pub(super) fn check_instance_id(id: &str) -> Result<&str, ApiError> {
    let malformed =
        || ApiError::client("InvalidInstanceID.Malformed", format!("Invalid id: \"{id}\""));
    has_shape(id, "i-").then_some(id).ok_or_else(malformed)
}

pub(super) fn check_volume_id(id: &str) -> Result<&str, ApiError> {
    let malformed = || {
        ApiError::client("InvalidVolumeID.Malformed", format!("The volume ID '{id}' is malformed"))
    };
    has_shape(id, "vol-").then_some(id).ok_or_else(malformed)
}

fn has_shape(id: &str, prefix: &str) -> bool {
    id.strip_prefix(prefix).is_some_and(|hex| {
        [8, 17].contains(&hex.len()) && hex.chars().all(|c| "0123456789abcdef".contains(c))
    })
}
