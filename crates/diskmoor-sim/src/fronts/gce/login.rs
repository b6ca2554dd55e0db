//! One service account: IAM's call that makes a key for it, and the token endpoint that takes one.

use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::{Outcome, PROJECT, refuse};
use crate::front::{Call, Class};
use crate::host::message::{Request, Response};
use crate::model::World;

/// The one service account.
pub const SERVICE_ACCOUNT: &str = "diskmoor@sim-project.iam.gserviceaccount.com";
const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
/// An assertion may last an hour, and five minutes more for clocks that differ.
const LONGEST_LIFE: u64 = 3900;
/// IAM's limit for one account.
const MOST_KEYS: usize = 10;

#[derive(Clone, Copy, Debug)]
pub(super) enum Login {
    CreateKey,
    Token,
}

impl Login {
    pub(super) fn of(request: &Request) -> Option<Self> {
        let segments = request.segments();
        let segments: Vec<_> = segments.iter().map(String::as_str).collect();
        match (request.method.as_str(), &segments[..]) {
            ("POST", ["token"]) => Some(Self::Token),
            (
                "POST",
                ["v1", "projects", PROJECT | "-", "serviceAccounts", SERVICE_ACCOUNT, "keys"],
            ) => Some(Self::CreateKey),
            _ => None,
        }
    }

    pub(super) fn call(self) -> Call {
        let name = match self {
            Self::CreateKey => "serviceAccounts.keys.create",
            Self::Token => "token",
        };
        Call::new(Class::Login, name)
    }
}

/// The public halves of the account's keys.
#[derive(Debug, Default)]
pub(super) struct Keys(Vec<Vec<u8>>);

impl Keys {
    pub(super) fn serve(&mut self, login: Login, world: &mut World, request: &Request) -> Outcome {
        match login {
            Login::CreateKey => self.create(world, request),
            Login::Token => self.token(world, request),
        }
    }

    fn create(&mut self, world: &World, request: &Request) -> Outcome {
        if !request.bearer_token().is_some_and(|token| world.auth.accepts(token)) {
            return Err(refuse::unauthenticated());
        }
        if self.0.len() == MOST_KEYS {
            return Err(refuse::with_reason(
                400,
                "failedPrecondition",
                "Precondition check failed.",
            ));
        }
        let key = KeyPair::generate(KeySize::Rsa2048).map_err(|_| refuse::backend_error())?;
        let private = STANDARD.encode(key.as_der().map_err(|_| refuse::backend_error())?.as_ref());
        let lines: Vec<_> = private.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
        let (label, lines) = ("PRIVATE KEY", lines.join("\n"));
        self.0.push(key.public_key().as_ref().to_vec());
        let id = format!("{:040x}", self.0.len());
        let file = json!({
            "type": "service_account",
            "project_id": PROJECT,
            "private_key_id": id,
            "private_key": format!("-----BEGIN {label}-----\n{lines}\n-----END {label}-----\n"),
            "client_email": SERVICE_ACCOUNT,
            "token_uri": token_uri(request),
        });
        Ok(json!({
            "name": format!("projects/{PROJECT}/serviceAccounts/{SERVICE_ACCOUNT}/keys/{id}"),
            "privateKeyType": "TYPE_GOOGLE_CREDENTIALS_FILE",
            "privateKeyData": STANDARD.encode(format!("{file:#}\n")),
        }))
    }

    fn token(&self, world: &mut World, request: &Request) -> Outcome {
        let field = |name: &str| {
            let mut fields = form_urlencoded::parse(&request.body);
            fields.find(|(key, _)| key == name).map(|(_, value)| value).unwrap_or_default()
        };
        let refusal = |error, description| {
            Response::json(400, &json!({"error": error, "error_description": description}))
        };
        if field("grant_type") != GRANT_TYPE {
            return Err(refusal("unsupported_grant_type", "Invalid grant_type."));
        }
        let claims = (self.signed_claims(&field("assertion")))
            .ok_or_else(|| refusal("invalid_grant", "Invalid JWT Signature."))?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let life = claims["iat"].as_u64().zip(claims["exp"].as_u64());
        if claims["iss"] != SERVICE_ACCOUNT
            || claims["aud"] != token_uri(request)
            || !claims["scope"].is_string()
            || !life.is_some_and(|(from, to)| to > now && to.saturating_sub(from) <= LONGEST_LIFE)
        {
            return Err(refusal(
                "invalid_grant",
                "Invalid JWT: wrong issuer, audience, scope or time.",
            ));
        }
        let token = world.auth.issue_token();
        Ok(json!({"access_token": token, "expires_in": 3599, "token_type": "Bearer"}))
    }

    /// The claims of `jwt`, if one of the account's keys has signed it.
    fn signed_claims(&self, jwt: &str) -> Option<Value> {
        let (signed, signature) = jwt.rsplit_once('.')?;
        let signature = URL_SAFE_NO_PAD.decode(signature).ok()?;
        self.0.iter().find(|key| {
            let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key);
            key.verify(signed.as_bytes(), &signature).is_ok()
        })?;
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?).ok()
    }
}

fn token_uri(request: &Request) -> String {
    format!("{}/token", request.origin)
}
