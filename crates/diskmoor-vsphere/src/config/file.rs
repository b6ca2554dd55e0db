//! Kubernetes' `vsphere.conf`, as INI or as YAML.

use std::{
    collections::BTreeMap,
    net::Ipv6Addr,
    path::{Path, PathBuf},
};

use diskmoor_core::Result;
use diskmoor_io::{
    config::{ConfigFile, Env, Section, parse_bool, read_ca_file},
    http::Origin,
    secrets::Source,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Deserializer, de::Error as _};

use super::{Server, read_secret, split_list};
use crate::Credentials;

/// The settings of one vCenter, or those that all share. It holds a password, so has no `Debug`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    server: Option<String>,
    port: Option<String>,
    user: Option<String>,
    password: Option<String>,
    #[serde(deserialize_with = "flag")]
    insecure_flag: Option<bool>,
    datacenters: Option<Vec<String>>,
    ca_file: Option<String>,
    thumbprint: Option<String>,
    secrets_directory: Option<String>,
}

#[derive(Deserialize)]
struct Yaml {
    global: Option<Entry>,
    vcenter: Option<BTreeMap<String, Option<Entry>>>,
}

/// Templates often put a flag in quotes.
fn flag<'de, D: Deserializer<'de>>(from: D) -> Result<Option<bool>, D::Error> {
    let refusal = || D::Error::custom("insecureFlag must be true or false");
    let text = Option::<String>::deserialize(from)?;
    text.map(|text| parse_bool(&text).ok_or_else(refusal)).transpose()
}

pub(crate) fn from_file(path: &Path, env: &Env) -> Result<Vec<Server>> {
    let file = ConfigFile::read(path)?;
    let server = |(name, entry): (String, Entry)| {
        let in_file = |error| file.error(format_args!("vCenter {name:?}: {error}"));
        let credentials = match entry.credentials().map_err(in_file)? {
            Some(_) => {
                let (path, name) = (path.to_owned(), name.clone());
                Some(Source::from_files(move || credentials_now(&path, &name)))
            }
            // A file that names a Kubernetes Secret has none.
            None => super::env::credentials(env, entry.user.clone(), entry.password.clone())
                .map_err(in_file)?,
        };
        Ok(Server {
            origin: Some(entry.origin().map_err(in_file)?),
            credentials,
            datacenters: entry.datacenters.iter().flatten().flat_map(|it| split_list(it)).collect(),
            cas: entry.ca_file.iter().map(read_ca_file).collect::<Result<_>>().map_err(in_file)?,
            thumbprint: entry.thumbprint.as_deref().map(str::parse).transpose().map_err(in_file)?,
            insecure: entry.insecure_flag.unwrap_or_default(),
        })
    };
    entries(&file)?.into_iter().map(server).collect()
}

fn credentials_now(path: &Path, name: &str) -> Result<Credentials> {
    let file = ConfigFile::read(path)?;
    let entry = entries(&file)?.into_iter().find(|(each, _)| each == name);
    let credentials = entry.map(|(_, entry)| entry.credentials()).transpose()?.flatten();
    credentials.ok_or_else(|| file.error(format_args!("vCenter {name:?} has no login any more")))
}

/// Each vCenter's name and settings, with the shared ones filled in.
fn entries(file: &ConfigFile) -> Result<Vec<(String, Entry)>> {
    let (global, mut named) = if file.looks_like_ini() { ini(file)? } else { yaml(file)? };
    let global = global.or(&Entry::default());
    if let Some(server) = &global.server
        && named.iter().all(|(name, entry)| entry.server.as_ref().unwrap_or(name) != server)
    {
        named.push((server.clone(), Entry::default()));
    }
    if named.is_empty() {
        return Err(file.error(
            "it names no vCenter: add a [VirtualCenter \"host\"] section, or `vcenter:` in YAML",
        ));
    }
    let complete = |(name, entry): (String, Entry)| {
        let entry = entry.or(&Entry { server: Some(name.clone()), ..global.clone() });
        (name, entry)
    };
    Ok(named.into_iter().map(complete).collect())
}

fn ini(file: &ConfigFile) -> Result<(Entry, Vec<(String, Entry)>)> {
    let ini = file.ini()?;
    let global = ini.section("Global").map(Entry::from_section).transpose()?;
    let mut named = Vec::new();
    for section in ini.sections("VirtualCenter") {
        let name = section.subsection().or(section.get("server"));
        let name = name.ok_or_else(|| section.error("server", "is missing"))?;
        named.push((name.trim().to_owned(), Entry::from_section(section)?));
    }
    Ok((global.unwrap_or_default(), named))
}

fn yaml(file: &ConfigFile) -> Result<(Entry, Vec<(String, Entry)>)> {
    let Yaml { global, vcenter } = file.yaml()?;
    let named =
        vcenter.into_iter().flatten().map(|(name, entry)| (name, entry.unwrap_or_default()));
    Ok((global.unwrap_or_default(), named.collect()))
}

impl Entry {
    fn from_section(section: &Section) -> Result<Self> {
        let text = |key| section.get(key).map(str::to_owned);
        Ok(Self {
            server: text("server"),
            port: text("port"),
            user: text("user"),
            password: section.secret("password")?.map(str::to_owned),
            insecure_flag: section.flag("insecure-flag")?,
            datacenters: text("datacenters").or_else(|| text("datacenter")).map(|list| vec![list]),
            ca_file: text("ca-file"),
            thumbprint: text("thumbprint"),
            secrets_directory: text("secrets-directory"),
        })
    }

    /// Fills in from `shared` whatever is unset or empty.
    fn or(self, shared: &Self) -> Self {
        let text = |own: Option<String>, shared: &Option<String>| {
            let own = own.map(|text| text.trim().to_owned());
            own.filter(|text| !text.is_empty()).or_else(|| shared.clone())
        };
        Self {
            server: text(self.server, &shared.server),
            // Generated files write 0 for a port that is not set.
            port: text(self.port.filter(|port| port != "0"), &shared.port),
            user: text(self.user, &shared.user),
            password: self.password.filter(|it| !it.is_empty()).or_else(|| shared.password.clone()),
            insecure_flag: self.insecure_flag.or(shared.insecure_flag),
            datacenters: self
                .datacenters
                .filter(|it| !it.is_empty())
                .or_else(|| shared.datacenters.clone()),
            ca_file: text(self.ca_file, &shared.ca_file),
            thumbprint: text(self.thumbprint, &shared.thumbprint),
            secrets_directory: text(self.secrets_directory, &shared.secrets_directory),
        }
    }

    fn origin(&self) -> Result<Origin> {
        let server = self.server.as_deref().unwrap_or_default();
        let server = match server.parse::<Ipv6Addr>() {
            Ok(address) => format!("[{address}]"),
            Err(_) => server.trim_end_matches('/').trim_end_matches("/sdk").to_owned(),
        };
        let has_port = server.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        match self.port.as_ref().filter(|_| !has_port) {
            Some(port) => Origin::parse(&format!("{server}:{port}")),
            None => Origin::parse(&server),
        }
    }

    fn credentials(&self) -> Result<Option<Credentials>> {
        if let (Some(user), Some(password)) = (&self.user, &self.password) {
            return Ok(Some(Credentials::password(user, password)));
        }
        let (Some(directory), Some(server)) = (&self.secrets_directory, &self.server) else {
            return Ok(None);
        };
        let read = |part| read_secret(&PathBuf::from(directory).join(format!("{server}.{part}")));
        let user = read("username")?.expose_secret().trim().to_owned();
        Ok(Some(Credentials { user, password: read("password")? }))
    }
}
