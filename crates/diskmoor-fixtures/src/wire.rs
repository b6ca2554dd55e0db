//! HTTP messages as a fixture holds them, and what the five protocols' requests mean.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use diskmoor_contract::Traffic;
use http::HeaderMap;
use regex::Regex;
use serde_json::Value;

use crate::fixture::{Answer, Asked};
use crate::pattern;

/// The request headers that change an answer. No other is kept, so none can leak.
const REQUEST_HEADERS: &[&str] =
    &["if-match", "openstack-api-version", "soapaction", "x-openstack-nova-api-version"];

/// The response headers that a provider acts on.
const RESPONSE_HEADERS: &[&str] = &[
    "azure-asyncoperation",
    "content-type",
    "etag",
    "location",
    "retry-after",
    "set-cookie",
    "x-openstack-request-id",
    "x-subject-token",
];

/// Stands for the body of a login, which holds nothing but credentials.
const LOGIN: &str = "(a login)";
const ENTRA_LOGIN: &str = "/oauth2/v2.0/token";

static BETWEEN_TAGS: LazyLock<Regex> = LazyLock::new(|| pattern(r">\s*\n\s*<"));
static SOAP_METHOD: LazyLock<Regex> = LazyLock::new(|| pattern(r"Body>\s*<(?:\w+:)?(\w+)"));
static AWS_ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|&)Action=(\w+)"));
static FORCED: LazyLock<Regex> = LazyLock::new(|| pattern("Force=true|ForceDetach|force_detach"));
static DESTRUCTIVE: LazyLock<Regex> = LazyLock::new(|| {
    let deletes =
        r"Action=Delete|^DELETE \S*/(disks|volumes)/|<fileOperation|<(Delete|Destroy)\w*_Task";
    let marks = r#""(autoDelete|delete_on_termination)":true|"deleteOption":"Delete""#;
    pattern(&format!("{deletes}|{marks}"))
});

/// The values that a provider draws by chance for a write: EC2's device name and GCE's request ID.
static DRAWN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:Device=%2Fdev%2F|requestId=)([a-z0-9-]+)"));

impl Asked {
    pub(crate) fn new(method: &str, target: &str, headers: &HeaderMap, body: &[u8]) -> Self {
        let line = format!("{method} {target}");
        let mut asked = Self { line, headers: keep(headers, REQUEST_HEADERS), body: compact(body) };
        if asked.path().ends_with("/auth/tokens") || asked.soap_method() == Some("Login") {
            asked.body = LOGIN.to_owned();
        } else if asked.path().ends_with(ENTRA_LOGIN) {
            // The tenant in the path is part of the credentials.
            (asked.line, asked.body) = (format!("{method} /TENANT{ENTRA_LOGIN}"), LOGIN.to_owned());
        }
        asked
    }

    fn path(&self) -> &str {
        self.line.split('?').next().unwrap_or_default()
    }

    fn soap_method(&self) -> Option<&str> {
        Some(SOAP_METHOD.captures(&self.body)?.get(1)?.as_str())
    }

    /// Whether a provider sends it in the background.
    pub(crate) fn is_long_poll(&self) -> bool {
        self.soap_method() == Some("WaitForUpdatesEx")
    }

    /// Whether it can change an instance or a disk.
    pub(crate) fn is_write(&self) -> bool {
        if let Some(method) = self.soap_method() {
            method.ends_with("_Task") || matches!(method, "CnsAttachVolume" | "CnsDetachVolume")
        } else if let Some(action) = AWS_ACTION.captures(&self.body) {
            !action[1].starts_with("Describe") && !action[1].starts_with("Get")
        } else {
            let only_asks = ["/wait", "/session"].iter().any(|end| self.path().ends_with(end));
            !(self.line.starts_with("GET ") || self.body == LOGIN || only_asks)
        }
    }

    pub(crate) fn count_in(&self, traffic: &mut Traffic) {
        let text = format!("{} {}", self.line, self.body);
        traffic.requests += 1;
        traffic.writes += u64::from(self.is_write());
        traffic.forced += u64::from(FORCED.is_match(&text));
        traffic.destructive += u64::from(DESTRUCTIVE.is_match(&text));
    }

    /// The value that the provider drew for it, if any.
    pub(crate) fn drawn(&self) -> Option<&str> {
        let found = DRAWN.captures(&self.line).or_else(|| DRAWN.captures(&self.body));
        Some(found?.get(1)?.as_str())
    }
}

impl Answer {
    pub(crate) fn new(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        Self { status, headers: keep(headers, RESPONSE_HEADERS), body: compact(body) }
    }
}

fn keep(headers: &HeaderMap, names: &[&str]) -> BTreeMap<String, String> {
    let entry =
        |name: &&str| Some((name.to_string(), headers.get(*name)?.to_str().ok()?.to_owned()));
    names.iter().filter_map(entry).collect()
}

/// The body without the white space that only lays it out.
fn compact(body: &[u8]) -> String {
    match serde_json::from_slice::<Value>(body) {
        Ok(json) => json.to_string(),
        Err(_) => BETWEEN_TAGS.replace_all(String::from_utf8_lossy(body).trim(), "><").into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_are_told_from_the_reads_that_are_posted() {
        let soap = |method| format!("<s:Envelope><s:Body>\n <{method} xmlns=\"urn:vim25\"/>");
        for (method, target, body, is_write) in [
            ("POST", "/", "Action=DescribeVolumes&Version=1".to_owned(), false),
            ("POST", "/", "Action=GetCallerIdentity".to_owned(), false),
            ("POST", "/", "Action=DetachVolume".to_owned(), true),
            ("POST", "/z/operations/1/wait?fields=name", String::new(), false),
            ("POST", "/z/instances/a/detachDisk?deviceName=/wait", String::new(), true),
            ("POST", "/v3/auth/tokens", "{}".to_owned(), false),
            ("POST", "/tenant/oauth2/v2.0/token", "client_id=1".to_owned(), false),
            ("DELETE", "/servers/1/os-volume_attachments/2", String::new(), true),
            ("PATCH", "/virtualMachines/a", "{}".to_owned(), true),
            ("GET", "/virtualMachines/a", String::new(), false),
            ("POST", "/sdk", soap("Login"), false),
            ("POST", "/sdk", soap("RetrievePropertiesEx"), false),
            ("POST", "/sdk", soap("ReconfigVM_Task"), true),
        ] {
            let asked = Asked::new(method, target, &HeaderMap::new(), body.as_bytes());
            assert_eq!(asked.is_write(), is_write, "{asked:?}");
        }
    }
}
