//! The settings that `clouds.yaml`, the `OS_*` variables and `cloud.conf` have in common.

use std::{collections::BTreeMap, fmt};

use diskmoor_core::Result;
use diskmoor_io::config::{Env, Section, parse_bool};
use secrecy::{ExposeSecret, SecretString};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use crate::error::invalid;

macro_rules! keys {
    ($($key:ident: $yaml:expr, $ini:expr;)+) => {
        /// One setting.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Key { $($key),+ }

        /// Each key with its names in `clouds.yaml` and in `cloud.conf`, the preferred one first.
        /// A variable is called `OS_` and a `clouds.yaml` name in capitals.
        const NAMES: &[(Key, &[&str], &[&str])] = &[$((Key::$key, &$yaml, &$ini)),+];
    };
}

keys! {
    AuthUrl: ["auth_url"], ["auth-url"];
    AuthType: ["auth_type"], [];
    UserName: ["username"], ["username"];
    UserId: ["user_id"], ["trustee-id", "user-id"];
    Password: ["password"], ["trustee-password", "password"];
    ProjectName: ["project_name", "tenant_name"], ["tenant-name"];
    ProjectId: ["project_id", "tenant_id"], ["tenant-id"];
    UserDomainName: ["user_domain_name"], ["user-domain-name"];
    UserDomainId: ["user_domain_id"], ["user-domain-id"];
    ProjectDomainName: ["project_domain_name"], ["tenant-domain-name"];
    ProjectDomainId: ["project_domain_id"], ["tenant-domain-id"];
    DomainName: ["domain_name", "default_domain_name"], ["domain-name"];
    DomainId: ["domain_id", "default_domain", "default_domain_id"], ["domain-id"];
    ApplicationId: ["application_credential_id"], ["application-credential-id"];
    ApplicationName: ["application_credential_name"], ["application-credential-name"];
    ApplicationSecret: ["application_credential_secret"], ["application-credential-secret"];
    Token: ["token", "auth_token"], ["token"];
    TrustId: ["trust_id"], ["trust-id"];
    Region: ["region_name"], ["region"];
    Interface: ["interface", "endpoint_type"], ["os-endpoint-type"];
    NovaUrl: ["compute_endpoint_override"], [];
    CinderUrl: ["block_storage_endpoint_override", "volumev3_endpoint_override", "volume_endpoint_override"], [];
    CaFile: ["cacert"], ["ca-file"];
    CertFile: ["cert"], ["cert-file"];
    CertKeyFile: ["key"], ["key-file"];
    Verify: ["verify"], [];
    Insecure: ["insecure"], [];
    CrossZones: ["cross_az_attach"], [];
    Profile: ["profile", "cloud"], [];
}

impl Key {
    /// Spaces around a secret may be part of it.
    fn is_secret(self) -> bool {
        matches!(self, Self::Password | Self::ApplicationSecret)
    }

    /// What the key is called in each source, for a message.
    pub(crate) fn spellings(self) -> String {
        let mut spellings = Vec::new();
        for (_, yaml, ini) in NAMES.iter().filter(|(key, ..)| *key == self) {
            spellings.extend(yaml.first().map(|name| format!("OS_{}", name.to_uppercase())));
            spellings.extend(yaml.first().map(|name| format!("{name} in clouds.yaml")));
            spellings.extend(ini.last().map(|name| format!("{name} in cloud.conf")));
        }
        spellings.join(", ")
    }
}

/// Values by key, none of them empty. `Debug` shows only the keys.
#[derive(Clone, Default)]
pub(crate) struct Settings(BTreeMap<Key, SecretString>);

impl Settings {
    pub(crate) fn from_env(env: &Env) -> Self {
        Self::look_up(|yaml, _| {
            yaml.iter().find_map(|name| env.secret(&format!("OS_{}", name.to_uppercase())))
        })
    }

    pub(crate) fn from_ini(section: &Section) -> Result<Self> {
        for (_, _, names) in NAMES.iter().filter(|(key, ..)| key.is_secret()) {
            names.iter().try_for_each(|name| section.secret(name).map(drop))?;
        }
        let mut settings = Self::look_up(|_, ini| {
            ini.iter().find_map(|name| section.get(name)).map(str::to_owned)
        });
        if let Some(insecure) = section.flag("tls-insecure")? {
            settings.set(Key::Insecure, &insecure.to_string());
        }
        Ok(settings)
    }

    fn look_up(value: impl Fn(&[&str], &[&str]) -> Option<String>) -> Self {
        let mut settings = Self::default();
        for (key, yaml, ini) in NAMES {
            settings.set(*key, &value(yaml, ini).unwrap_or_default());
        }
        settings
    }

    pub(crate) fn get(&self, key: Key) -> Option<&str> {
        self.0.get(&key).map(ExposeSecret::expose_secret)
    }

    pub(crate) fn flag(&self, key: Key) -> Result<Option<bool>> {
        let refuse = || invalid(format!("expected true or false for {}", key.spellings()));
        self.get(key).map(|text| parse_bool(text).ok_or_else(refuse)).transpose()
    }

    /// An empty value changes nothing.
    pub(crate) fn set(&mut self, key: Key, value: &str) {
        let value = if key.is_secret() { value } else { value.trim() };
        if !value.is_empty() {
            self.0.insert(key, value.into());
        }
    }

    /// These settings, with `fallback`'s where they have none.
    pub(crate) fn or(self, mut fallback: Self) -> Self {
        fallback.0.extend(self.0);
        fallback
    }

    pub(crate) fn only(&self, keys: &[Key]) -> Self {
        let mut kept = self.clone();
        kept.0.retain(|key, _| keys.contains(key));
        kept
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// One cloud of a `clouds.yaml`. As in the OpenStack client, a key may stand inside or outside
/// `auth`, with `-` for `_`. Each value is asked for as text, so that a password `007` stays so.
impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(CloudVisitor)
    }
}

struct CloudVisitor;

impl<'de> Visitor<'de> for CloudVisitor {
    type Value = Settings;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a cloud's settings")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Settings, M::Error> {
        let (mut auth, mut values) = (Settings::default(), BTreeMap::new());
        while let Some(name) = map.next_key::<String>()? {
            let name = name.replace('-', "_");
            if name == "auth" {
                auth = map.next_value::<Option<_>>()?.unwrap_or_default();
            } else if NAMES.iter().any(|(_, yaml, _)| yaml.contains(&name.as_str())) {
                values.insert(name, map.next_value::<Option<String>>()?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        let value =
            |yaml: &[&str], _: &[&str]| yaml.iter().find_map(|name| values.get(*name)?.clone());
        Ok(auth.or(Settings::look_up(value)))
    }
}
