//! Finding the configuration that users already have.

mod settings;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use diskmoor_core::Result;
use diskmoor_io::config::{ConfigFile, Env, Section};
use serde::Deserialize;

use crate::error::invalid;
pub(crate) use settings::{Key, Settings};

const NOTHING_CONFIGURED: &str = "no OpenStack configuration: set OS_CLOUD to an entry of \
    clouds.yaml, or set OS_AUTH_URL with OS_USERNAME, OS_PASSWORD and OS_PROJECT_NAME (or with \
    OS_APPLICATION_CREDENTIAL_ID and OS_APPLICATION_CREDENTIAL_SECRET), or give a clouds.yaml or \
    cloud.conf as the config file";

/// Where settings come from. They are loaded again for each login, so that rotation works.
#[derive(Clone, Debug)]
pub(crate) struct Config {
    env: Env,
    file: Option<Main>,
}

#[derive(Clone, Debug)]
enum Main {
    OnDisk(PathBuf),
    /// A pipe, which can be read only once.
    Kept(ConfigFile),
}

#[derive(Deserialize)]
struct CloudsFile {
    #[serde(alias = "public-clouds")]
    clouds: Option<BTreeMap<String, Option<Settings>>>,
}

impl Config {
    /// `OS_CLOUD`'s entry in `clouds.yaml`, or else the `OS_*` variables.
    pub(crate) fn from_env(env: Env) -> Result<Self> {
        let variables = Settings::from_env(&env);
        let has = |keys: &[Key]| keys.iter().any(|key| variables.get(*key).is_some());
        let names_a_file = env.path("OS_CLIENT_CONFIG_FILE").is_some() && !has(&[Key::AuthUrl]);
        if env.get("OS_CLOUD").is_some() || names_a_file {
            Self::from_file(&find_clouds_yaml(&env)?, env)
        } else if has(&[Key::AuthUrl, Key::Password, Key::ApplicationSecret, Key::Token]) {
            Ok(Self { env, file: None })
        } else {
            Err(invalid(NOTHING_CONFIGURED))
        }
    }

    /// A `clouds.yaml` or a `cloud.conf`, told apart by their content.
    pub(crate) fn from_file(path: &Path, env: Env) -> Result<Self> {
        let file = match path.is_file() {
            true => Main::OnDisk(path.to_owned()),
            false => Main::Kept(ConfigFile::read(path)?),
        };
        Ok(Self { env, file: Some(file) })
    }

    /// What to call this configuration in a message.
    pub(crate) fn name(&self) -> String {
        match &self.file {
            Some(Main::OnDisk(path)) => path.display().to_string(),
            Some(Main::Kept(file)) => file.name().to_owned(),
            None => "the OS_* variables".to_owned(),
        }
    }

    pub(crate) fn load(&self) -> Result<Settings> {
        let variables = Settings::from_env(&self.env);
        let (file, folder) = match &self.file {
            Some(Main::OnDisk(path)) => (ConfigFile::read(path)?, path.parent()),
            Some(Main::Kept(file)) => (file.clone(), None),
            None => return Ok(variables),
        };
        let cloud = self.env.get("OS_CLOUD");
        if file.looks_like_ini() {
            let section = self.cloud_conf(&file, cloud.as_deref())?;
            return Ok(variables.only(&[Key::CrossZones]).or(section));
        }
        // No other variable mixes in: a project left over from an openrc would hide every server.
        let fallback = variables.only(&[Key::Password, Key::ApplicationSecret, Key::CaFile]);
        let entry = self.clouds_yaml(&file, folder, cloud.as_deref())?;
        Ok(variables.only(&[Key::Region, Key::CrossZones]).or(entry).or(fallback))
    }

    fn cloud_conf(&self, file: &ConfigFile, cloud: Option<&str>) -> Result<Settings> {
        let ini = file.ini()?;
        let sections: Vec<&Section> = ini.sections("Global").collect();
        let names: Vec<&str> = sections.iter().filter_map(|section| section.subsection()).collect();
        let section = match (ini.section("Global"), &sections[..]) {
            (_, []) => return Err(file.error("there is no [Global] section")),
            (Some(plain), _) if cloud.is_none() || names.is_empty() => plain,
            _ => {
                let name = choose(file, &names, cloud)?;
                let named = sections.iter().find(|section| section.subsection() == Some(name));
                named.ok_or_else(|| file.error(format_args!("there is no cloud {name:?}")))?
            }
        };
        let settings = Settings::from_ini(section)?;
        if section.flag("use-clouds")? != Some(true) {
            return Ok(settings);
        }
        let path = match section.get("clouds-file") {
            Some(path) => PathBuf::from(path),
            None => find_clouds_yaml(&self.env)?,
        };
        let cloud = section.get("cloud").or(cloud);
        Ok(settings.or(self.clouds_yaml(&ConfigFile::read(&path)?, path.parent(), cloud)?))
    }

    /// One cloud, under its secrets from `secure.yaml` and over its profile in `clouds-public.yaml`.
    fn clouds_yaml(
        &self,
        file: &ConfigFile,
        folder: Option<&Path>,
        cloud: Option<&str>,
    ) -> Result<Settings> {
        let mut clouds = entries(file)?;
        let names: Vec<&str> = clouds.keys().map(String::as_str).collect();
        let name = choose(file, &names, cloud)?.to_owned();
        let entry_in = |path: Option<PathBuf>, name: &str| -> Result<Settings> {
            let Some(path) = path else { return Ok(Settings::default()) };
            Ok(entries(&ConfigFile::read(path)?)?.remove(name).flatten().unwrap_or_default())
        };
        let companion = |stem| {
            find(folder.map(Path::to_owned).into_iter().chain(usual_folders(&self.env)), stem)
        };
        let secure = self.env.path("OS_CLIENT_SECURE_FILE").or_else(|| companion("secure"));
        let entry = entry_in(secure, &name)?.or(clouds.remove(&name).flatten().unwrap_or_default());
        let profile = match entry.get(Key::Profile) {
            Some(profile) => entry_in(companion("clouds-public"), profile)?,
            None => Settings::default(),
        };
        Ok(entry.or(profile))
    }
}

fn entries(file: &ConfigFile) -> Result<BTreeMap<String, Option<Settings>>> {
    Ok(file.yaml::<Option<CloudsFile>>()?.and_then(|file| file.clouds).unwrap_or_default())
}

/// The cloud that was asked for, or the only one.
fn choose<'a>(file: &ConfigFile, names: &[&'a str], wanted: Option<&str>) -> Result<&'a str> {
    let list = names.join(", ");
    match (names, wanted) {
        ([], _) => {
            Err(file.error("expected a `clouds:` key with a cloud under it, or a [Global] section"))
        }
        (_, Some(wanted)) => names.iter().copied().find(|name| *name == wanted).ok_or_else(|| {
            file.error(format_args!("there is no cloud {wanted:?}; it has: {list}"))
        }),
        ([only], None) => Ok(only),
        (_, None) => {
            Err(file.error(format_args!("it has several clouds; set OS_CLOUD to one of: {list}")))
        }
    }
}

fn find_clouds_yaml(env: &Env) -> Result<PathBuf> {
    env.path("OS_CLIENT_CONFIG_FILE").or_else(|| find(usual_folders(env), "clouds")).ok_or_else(
        || {
            let folders: Vec<_> =
                usual_folders(env).map(|folder| folder.display().to_string()).collect();
            let folders = folders.join(", ");
            invalid(format!(
                "there is no clouds.yaml in {folders}; set OS_CLIENT_CONFIG_FILE to its path"
            ))
        },
    )
}

fn usual_folders(env: &Env) -> impl Iterator<Item = PathBuf> {
    let home = env.path("HOME").map(|home| home.join(".config"));
    let own = env.path("XDG_CONFIG_HOME").into_iter().chain(home);
    let shared = own.chain([PathBuf::from("/etc")]).map(|folder| folder.join("openstack"));
    std::iter::once(PathBuf::from(".")).chain(shared)
}

fn find(folders: impl Iterator<Item = PathBuf>, stem: &str) -> Option<PathBuf> {
    let in_folder =
        |folder: PathBuf| ["yaml", "yml", "json"].map(|end| folder.join(format!("{stem}.{end}")));
    folders.flat_map(in_folder).find(|path| path.is_file())
}
