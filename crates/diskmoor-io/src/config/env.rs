//! Environment variables.

use std::{collections::BTreeMap, ffi::OsString, fmt, path::PathBuf, sync::Arc};

use diskmoor_core::Result;

use crate::invalid;

/// The process's variables, or those collected from a test's pairs. An empty one counts as unset.
#[derive(Clone)]
pub struct Env {
    /// These outrank the process's.
    given: Arc<BTreeMap<String, String>>,
    reads_process: bool,
}

impl Env {
    /// The process's own.
    pub fn process() -> Self {
        Self { given: Arc::default(), reads_process: true }
    }

    /// None at all.
    pub fn empty() -> Self {
        Self { given: Arc::default(), reads_process: false }
    }

    /// The same, with `name` set to `value` if there is one.
    #[must_use]
    pub fn with(mut self, name: &str, value: Option<&str>) -> Self {
        Arc::make_mut(&mut self.given).extend(value.map(|value| (name.into(), value.into())));
        self
    }

    fn raw(&self, name: &str) -> Option<OsString> {
        let given = self.given.get(name).map(OsString::from);
        given.or_else(|| self.reads_process.then(|| std::env::var_os(name))?)
    }

    /// A value without the spaces around it.
    pub fn get(&self, name: &str) -> Option<String> {
        Some(self.secret(name)?.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// A value with its spaces, less the line end that a CRLF script or a Secret leaves behind.
    pub fn secret(&self, name: &str) -> Option<String> {
        let value = self.raw(name)?.to_string_lossy().trim_end_matches(['\r', '\n']).to_owned();
        (!value.is_empty()).then_some(value)
    }

    /// The first of `names` that is set.
    pub fn first(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| self.get(name))
    }

    /// A path, which need not be UTF-8.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        match self.raw(name)?.into_string() {
            Ok(_) => self.get(name).map(PathBuf::from),
            Err(raw) => Some(raw.into()),
        }
    }

    /// A value as [`parse_bool`] reads it.
    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        let parse = |value: String| {
            parse_bool(&value).ok_or_else(|| invalid(format!("{name} must be true or false")))
        };
        self.get(name).map(parse).transpose()
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let given = pairs.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
        Self { given: Arc::new(given), reads_process: false }
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Env(..)")
    }
}

/// `true`, `yes`, `on`, `t` or `1` and their opposites, in any letter case.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "t" | "1" => Some(true),
        "false" | "no" | "off" | "f" | "0" => Some(false),
        _ => None,
    }
}
