//! Removes secrets, account IDs and personal data from a fixture.
//!
//! A value is learnt where a rule finds it, and then replaced wherever it occurs, so that a request
//! still matches the answer that it was built from.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::fixture::Fixture;
use crate::pattern;

const BLANK: &str = "SCRUBBED";

/// A shorter value could be any word, so it is replaced only where a rule finds it.
const DISTINCTIVE: usize = 6;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Blanked everywhere.
    Secret,
    /// Replaced everywhere by a stand-in of the same shape, which providers accept.
    Account,
    /// Blanked only there: a user called `compute` must not take the catalog with it.
    Personal,
}

/// In each, the first group is the value.
static RULES: LazyLock<Vec<(Kind, Regex)>> = LazyLock::new(|| {
    let json = |keys| format!(r#""(?:{keys})":\s*"((?:[^"\\]|\\.)+)""#);
    let xml = |names| format!(r"<(?:{names})(?: [^>]*)?>([^<]+)<");
    let secrets = [
        r"(?i)\bauthorization: (?:Bearer|Basic) (\S+)".to_owned(),
        r"(?i)\b(?:x-auth-token|x-subject-token|x-amz-security-token|vmware-api-session-id): (\S+)"
            .to_owned(),
        r#"(?i)\b(?:set-)?cookie: [^=\s]+="?([^";\s]+)"#.to_owned(),
        r"\bCredential=([^/]+)/".to_owned(),
        r"\bSignature=([0-9a-f]+)".to_owned(),
        // Azure signs the URL of an operation with these.
        r#"[?&](?:c|s|h|sig)=([^&\s"]+)"#.to_owned(),
        json("password|secret|adminPass|adminPassword|access_token|auth_password"),
        r"\bclient_(?:secret|assertion)=([^&]+)".to_owned(),
        xml("password"),
        r"<LoginResponse[^>]*><returnval><key>([^<]+)<".to_owned(),
    ];
    let accounts = [
        xml("ownerId|requesterId|Account|UserId"),
        r"\barn:[a-z-]+:[a-z0-9-]*:[a-z0-9-]*:(\d{12}):".to_owned(),
        r"\bprojects/([a-z][a-z0-9.:-]{4,}[a-z0-9]|\d{6,})\b".to_owned(),
        r"\b(\d{6,})-compute@".to_owned(),
        r"(?i)\bsubscriptions/([0-9a-f-]{36})".to_owned(),
        json(
            "tenantId|principalId|clientId|tenant_id|project_id|user_id|os-vol-tenant-attr:tenant_id",
        ),
        r"<about>.*?<instanceUuid>([^<]+)</instanceUuid>.*?</about>".to_owned(),
    ];
    let personal = [
        json(
            "user|email|adminUsername|keyData|customData|userData|OS-EXT-SRV-ATTR:user_data|key_name",
        ),
        xml("userName|Arn|arn|keyName|userAgent|ipAddress"),
        r"</userName><fullName>([^<]+)<".to_owned(),
        r"/home/([^/\s]+)/\.ssh/".to_owned(),
    ];
    let kinds =
        [(Kind::Secret, &secrets[..]), (Kind::Account, &accounts), (Kind::Personal, &personal)];
    let rules = kinds.into_iter().flat_map(|(kind, texts)| texts.iter().map(move |t| (kind, t)));
    rules.map(|(kind, text)| (kind, pattern(text))).collect()
});

/// What must not be kept, by its text in lower case, with its replacement.
#[derive(Debug, Default)]
pub(crate) struct Scrubber(BTreeMap<String, String>);

impl Scrubber {
    pub(crate) fn add_secret(&mut self, secret: &str) {
        self.0.insert(secret.to_lowercase(), BLANK.to_owned());
    }

    pub(crate) fn add_account(&mut self, id: &str) {
        let number = self.0.values().filter(|stand_in| *stand_in != BLANK).count() + 1;
        self.0.entry(id.to_lowercase()).or_insert_with(|| stand_in(id, number));
    }

    /// Learns from a body, a URL, or a header as `name: value`.
    pub(crate) fn learn(&mut self, text: &str) {
        for (kind, rule) in RULES.iter() {
            for found in rule.captures_iter(text) {
                match kind {
                    Kind::Secret => self.add_secret(&found[1]),
                    Kind::Account => self.add_account(&found[1]),
                    Kind::Personal => {}
                }
            }
        }
    }

    pub(crate) fn scrub(mut self, fixture: &mut Fixture) {
        for exchange in fixture.turns.iter_mut().flat_map(|turn| &mut turn.exchanges) {
            self.scrub_keystone_token(&mut exchange.response.body);
            for (name, value) in &mut exchange.response.headers {
                let line = format!("{name}: {value}");
                self.learn(&line);
                *value = blank_in_place(&line).split_off(name.len() + 2);
            }
        }
        let mut texts = fixture.texts();
        for text in &mut texts {
            self.learn(text);
            **text = blank_in_place(text);
        }
        let mut values: Vec<_> = self.0.iter().filter(|(v, _)| v.len() >= DISTINCTIVE).collect();
        values.sort_by_key(|(value, _)| Reverse(value.len()));
        for text in texts {
            *text = replace_all(text, &values);
        }
    }

    /// A token's details name the user and the project under keys as common as `id` and `name`.
    fn scrub_keystone_token(&mut self, body: &mut String) {
        let Ok(mut json) = serde_json::from_str::<Value>(body) else { return };
        let Some(token) = json.get_mut("token").and_then(Value::as_object_mut) else { return };
        token.remove("audit_ids");
        for (key, owner) in token.iter_mut() {
            if !["user", "project", "application_credential"].contains(&key.as_str()) {
                continue;
            }
            owner["id"].as_str().inspect(|id| self.add_account(id));
            for place in ["/name", "/domain/id", "/domain/name"] {
                if let Some(value) = owner.pointer_mut(place) {
                    *value = BLANK.into();
                }
            }
        }
        *body = json.to_string();
    }
}

/// Blanks what the rules find and [`replace_all`] will not.
fn blank_in_place(text: &str) -> String {
    RULES.iter().fold(text.to_owned(), |text, (kind, rule)| {
        let blank = |found: &Captures| {
            let (whole, value) = (found.get_match(), found.get(1).map_or(0..0, |v| v.range()));
            let mut kept = whole.as_str().to_owned();
            if *kind == Kind::Personal || value.len() < DISTINCTIVE {
                kept.replace_range(value.start - whole.start()..value.end - whole.start(), BLANK);
            }
            kept
        };
        rule.replace_all(&text, blank).into_owned()
    })
}

/// In one pass and in any letter case, so that no stand-in is replaced in its turn.
fn replace_all(text: &str, values: &[(&String, &String)]) -> String {
    let (mut rest, mut scrubbed) = (text, String::new());
    while let Some(next) = rest.chars().next() {
        let starts_with = |value: &str| {
            rest.get(..value.len()).is_some_and(|head| {
                head.eq_ignore_ascii_case(value)
                    || (!head.is_ascii() && head.to_lowercase() == value)
            })
        };
        let (skipped, put) = match values.iter().find(|(value, _)| starts_with(value)) {
            Some((value, stand_in)) => (value.len(), stand_in.as_str()),
            None => (next.len_utf8(), &rest[..next.len_utf8()]),
        };
        scrubbed.push_str(put);
        rest = &rest[skipped..];
    }
    scrubbed
}

/// A number, a hexadecimal ID or a UUID keeps its length and its hyphens.
fn stand_in(id: &str, number: usize) -> String {
    if !id.chars().all(|c| c.is_ascii_hexdigit() || c == '-') || id.len() < DISTINCTIVE {
        return format!("scrubbed-{number}");
    }
    let digits = format!("9{number:0>width$}", width = id.replace('-', "").len().saturating_sub(1));
    let mut digits = digits.chars();
    id.chars().filter_map(|c| if c == '-' { Some(c) } else { digits.next() }).collect()
}
