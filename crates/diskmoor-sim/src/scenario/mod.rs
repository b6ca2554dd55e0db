//! The scenario file: what a simulated cloud starts with.

#[cfg(test)]
mod tests;
mod tolerant;
pub(crate) mod value;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_saphyr::{Location, Options, Spanned};

use self::tolerant::Tolerant;
use self::value::{Scalar, Times, Within};
use crate::fault::WrittenFault;
use crate::model::{Attrs, DiskSpec, InstanceSpec};
use crate::stage::Stage;
use crate::{Error, Power};

const VERSION: u64 = 1;
const MAX_BYTES: usize = 1 << 20;
const MAX_INSTANCES: usize = 100_000;
const MAX_DISKS: usize = 1_000_000;

/// As many data disks as an instance can start with on every cloud.
const MAX_DISKS_EACH: usize = 24;

/// What a simulated cloud starts with: instances, disks, operation times, quotas and faults.
///
/// ```
/// let text = "
/// version: 1
/// instances:
///   - { count: 5000, disks: 10 }
/// operations: { attach: 1s..10s, detach: 2s }
/// quotas: true
/// faults:
///   - { kind: throttle, on: [write], probability: 0.1 }
/// ";
/// let scenario = diskmoor_sim::Scenario::parse("fleet", text)?;
/// # Ok::<(), diskmoor_sim::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Scenario(Content);

/// Read before the rest, so that a newer file is not blamed for its new keys.
#[derive(Deserialize)]
struct Head {
    version: Spanned<Scalar<u64>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Content {
    #[serde(rename = "version")]
    _version: Scalar<u64>,
    seed: Scalar<u64>,
    instances: Vec<Spanned<Tolerant<Instances>>>,
    disks: Vec<Spanned<Tolerant<Disks>>>,
    operations: Tolerant<Operations>,
    quotas: Scalar<bool>,
    page_size: Option<Within<1, 10_000>>,
    faults: Vec<Tolerant<WrittenFault>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Instances {
    count: Option<Within<0, MAX_INSTANCES>>,
    disks: Option<Within<0, MAX_DISKS_EACH>>,
    power: Power,
    hung: Scalar<bool>,
    zone: Option<Within<0, 1>>,
    attach_limit: Option<Within<0, MAX_DISKS_EACH>>,
    tags: BTreeMap<String, String>,
    attributes: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Disks {
    count: Option<Within<0, MAX_DISKS>>,
    shared: Scalar<bool>,
    zone: Option<Within<0, 1>>,
    tags: BTreeMap<String, String>,
    attributes: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Operations {
    attach: Option<Times>,
    detach: Option<Times>,
}

impl Scenario {
    /// Reads a YAML file. An error names the file and the place.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|cause| error(&name, None, format_args!("cannot read it: {cause}")))?;
        check_size(&name, bytes.len())?;
        Self::parse(&name, &text_of(&name, &bytes)?)
    }

    /// Reads YAML text, which errors call `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        check_size(name, text.len())?;
        let text = text.trim_start_matches('\u{feff}');
        let Head { version: Spanned { value: Scalar(version), referenced: place, .. } } =
            decode(name, text)?;
        if version != VERSION {
            let newer = if version > VERSION { "is newer than" } else { "is unknown to" };
            let cause = format_args!(
                "version {version} {newer} this simulator, which reads version {VERSION}"
            );
            return Err(error(name, Some(place), cause));
        }
        let Tolerant::<Content>(content) = decode(name, text)?;
        content.check().map_err(|(place, cause)| error(name, Some(place), cause))?;
        Ok(Self(content))
    }

    pub(crate) fn set_seed(&mut self, seed: u64) {
        self.0.seed = Scalar(seed);
    }

    pub(crate) fn apply(&self, stage: &mut Stage) {
        let Content { seed, instances, disks, operations, quotas, page_size, faults, .. } = &self.0;
        stage.faults.rng.seed(!seed.0);
        let world = &mut stage.world;
        world.schedule.rng.seed(seed.0);
        world.quotas.enabled = quotas.0;
        world.page_limit = page_size.map(|size| size.0);
        if let Some(times) = &operations.0.attach {
            world.timing.attach = times.0.clone();
        }
        if let Some(times) = &operations.0.detach {
            world.timing.detach = times.0.clone();
        }
        stage.seed(|stage| {
            instances.iter().for_each(|group| group.value.0.create(stage));
            disks.iter().for_each(|group| group.value.0.create(stage));
        });
        faults.iter().for_each(|Tolerant(fault)| fault.0.apply(stage));
    }
}

impl Content {
    fn check(&self) -> Result<(), (Location, String)> {
        let (mut instances, mut disks) = (0, 0);
        let mut count = |place, more_instances, more_disks| {
            (instances, disks) = (instances + more_instances, disks + more_disks);
            if instances > MAX_INSTANCES {
                Err((place, format!("this makes over {MAX_INSTANCES} instances in all")))
            } else if disks > MAX_DISKS {
                Err((place, format!("this makes over {MAX_DISKS} disks in all")))
            } else {
                Ok(())
            }
        };
        for Spanned { value: Tolerant(group), referenced: place, .. } in &self.instances {
            let each = or(group.disks, 0);
            if each > or(group.attach_limit, each) {
                return Err((*place, "`disks` is above `attach_limit`".to_owned()));
            }
            count(*place, or(group.count, 1), or(group.count, 1) * each)?;
        }
        self.disks
            .iter()
            .try_for_each(|group| count(group.referenced, 0, or(group.value.0.count, 1)))
    }
}

impl Instances {
    fn create(&self, stage: &mut Stage) {
        let zone = or(self.zone, 0);
        let spec =
            InstanceSpec { zone, power: self.power, attrs: attrs(&self.attributes, &self.tags) };
        let disk_spec = DiskSpec { zone, ..DiskSpec::default() };
        for _ in 0..or(self.count, 1) {
            let instance = stage.add_instance(&spec);
            for _ in 0..or(self.disks, 0) {
                let disk = stage.add_disk(&disk_spec);
                stage.attach_now(&instance, &disk);
            }
            if self.hung.0 {
                stage.world.hang_guest(&instance);
            }
            if let Some(Within(limit)) = self.attach_limit {
                stage.world.edit_instance(&instance, |created| created.attach_limit = Some(limit));
            }
        }
    }
}

impl Disks {
    fn create(&self, stage: &mut Stage) {
        let attrs = attrs(&self.attributes, &self.tags);
        let spec = DiskSpec { zone: or(self.zone, 0), shareable: self.shared.0, attrs };
        for _ in 0..or(self.count, 1) {
            stage.add_disk(&spec);
        }
    }
}

fn attrs(attributes: &BTreeMap<String, String>, tags: &BTreeMap<String, String>) -> Attrs {
    let mut attrs = Attrs::from(attributes);
    tags.iter().for_each(|(key, value)| attrs.tag(key, value));
    attrs
}

fn or<const MIN: usize, const MAX: usize>(given: Option<Within<MIN, MAX>>, usual: usize) -> usize {
    given.map_or(usual, |number| number.0)
}

fn check_size(name: &str, bytes: usize) -> Result<(), Error> {
    if bytes > MAX_BYTES {
        return Err(error(name, None, "a scenario can be 1 MiB at most; `count` makes many alike"));
    }
    Ok(())
}

/// UTF-8, or UTF-16 as PowerShell's `>` writes it.
fn text_of(name: &str, bytes: &[u8]) -> Result<String, Error> {
    let encoding = match bytes {
        [0xFF, 0xFE, ..] => encoding_rs::UTF_16LE,
        [0xFE, 0xFF, ..] => encoding_rs::UTF_16BE,
        _ => {
            return str::from_utf8(bytes).map(str::to_owned).map_err(|bad| {
                let line = bytes[..bad.valid_up_to()].split(|byte| *byte == b'\n').count();
                Error::new(format!("{name}, line {line}: the text is not UTF-8"))
            });
        }
    };
    // A stray last byte, such as a newline that another tool appended, is ignored.
    let whole_units = &bytes[..bytes.len() / 2 * 2];
    let text = encoding.decode_without_bom_handling_and_without_replacement(whole_units);
    text.map(String::from).ok_or_else(|| error(name, None, "the UTF-16 text is garbled"))
}

fn decode<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, Error> {
    let mut options = Options::default();
    options.with_snippet = false;
    serde_saphyr::from_str_with_options(text, options).map_err(|cause| {
        let words = cause.to_string();
        let words = words.rsplit_once(" at line ").map_or(words.as_str(), |(words, _)| words);
        error(name, cause.location(), words.replace(char::is_control, " "))
    })
}

fn error(name: &str, place: Option<Location>, cause: impl Display) -> Error {
    Error::new(match place {
        Some(at) => format!("{name}, line {}, column {}: {cause}", at.line(), at.column()),
        None => format!("{name}: {cause}"),
    })
}
