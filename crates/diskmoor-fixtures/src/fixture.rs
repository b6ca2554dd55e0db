//! The fixture file.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::path::Path;

use diskmoor_contract::{Step, Stop, fail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_saphyr::{Location, Options, Spanned};

use crate::call::Call;
use crate::layout;

pub(crate) const VERSION: u64 = 1;

/// Stands for the address and port of the proxy, or of the server that replays.
pub(crate) const SERVER: &str = "{server}";

/// One run of one contract case.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Fixture {
    pub(crate) version: u64,
    /// The provider's name.
    pub cloud: String,
    /// What gave the answers.
    pub source: String,
    /// The contract case.
    pub case: String,
    /// What a provider must be told, besides its endpoint, to send the same requests.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, String>,
    /// The `max_attempts` of each provider that the case built.
    pub(crate) clients: Vec<u32>,
    pub(crate) turns: Vec<Turn>,
}

/// One call on a provider, from start to end.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Turn {
    /// What the rig did since the last call, for readers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) after: Vec<String>,
    /// An index into `clients`.
    pub(crate) client: usize,
    pub(crate) call: Call,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) exchanges: Vec<Exchange>,
    /// In JSON.
    pub(crate) result: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Exchange {
    pub(crate) request: Asked,
    pub(crate) response: Answer,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Asked {
    /// Method, path and query.
    pub(crate) line: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) headers: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) body: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) headers: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) body: String,
}

/// Read before the rest, so that a newer file is not blamed for its new keys.
#[derive(Deserialize)]
struct Head {
    version: Spanned<u64>,
}

impl Fixture {
    /// Reads a fixture. An error names the file and the place.
    pub fn read(path: &Path) -> Step<Self> {
        let name = path.display().to_string();
        Self::parse(&name, &fs::read_to_string(path).map_err(|cause| error(&name, None, cause))?)
    }

    /// Reads the text of a fixture, which errors call `name`.
    pub fn parse(name: &str, text: &str) -> Step<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let Head { version: Spanned { value: version, referenced: place, .. } } =
            decode(name, text)?;
        if version != VERSION {
            let cause = format!("this is version {version}, and only {VERSION} can be replayed");
            return Err(error(name, Some(place), cause));
        }
        let fixture: Self = decode(name, text)?;
        for (number, turn) in (1..).zip(&fixture.turns) {
            if let Err(cause) = turn.check(fixture.clients.len()) {
                return fail(format_args!("{name}, turn {number}: {cause}"));
            }
        }
        Ok(fixture)
    }

    /// The text of its file.
    pub fn to_yaml(&self) -> Step<String> {
        layout::write(self)
    }

    /// Every text that came from the cloud, the rig or the provider.
    pub(crate) fn texts(&mut self) -> Vec<&mut String> {
        let mut texts: Vec<_> = self.settings.values_mut().collect();
        for Turn { after, call, exchanges, result, .. } in &mut self.turns {
            texts.extend(after.iter_mut().chain(&mut call.instances).chain(&mut call.disks));
            texts.push(result);
            for Exchange { request, response } in exchanges {
                texts.extend(request.texts().chain(response.texts()));
            }
        }
        texts
    }
}

impl Turn {
    fn check(&self, clients: usize) -> Result<(), String> {
        if self.client >= clients {
            return Err(format!("there is no client {}", self.client));
        }
        self.call.check()?;
        serde_json::from_str::<serde_json::Value>(&self.result)
            .map_err(|cause| format!("the result is not JSON: {cause}"))?;
        for (number, exchange) in (1..).zip(&self.exchanges) {
            exchange.response.check().map_err(|cause| format!("exchange {number}: {cause}"))?;
        }
        Ok(())
    }
}

impl Asked {
    pub(crate) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        [&mut self.line, &mut self.body].into_iter().chain(self.headers.values_mut())
    }
}

impl Answer {
    pub(crate) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.headers.values_mut().chain([&mut self.body])
    }

    fn check(&self) -> Result<(), http::Error> {
        let response = http::Response::builder().status(self.status);
        self.headers
            .iter()
            .fold(response, |r, (name, value)| r.header(name, value))
            .body(())
            .map(drop)
    }
}

fn decode<T: DeserializeOwned>(name: &str, text: &str) -> Step<T> {
    let mut options = Options::default();
    options.with_snippet = false;
    serde_saphyr::from_str_with_options(text, options).map_err(|cause| {
        let words = cause.to_string();
        let words = words.rsplit_once(" at line ").map_or(words.as_str(), |(words, _)| words);
        error(name, cause.location(), words)
    })
}

fn error(name: &str, place: Option<Location>, cause: impl Display) -> Stop {
    Stop::Fail(match place {
        Some(at) => format!("{name}, line {}, column {}: {cause}", at.line(), at.column()),
        None => format!("{name}: {cause}"),
    })
}
