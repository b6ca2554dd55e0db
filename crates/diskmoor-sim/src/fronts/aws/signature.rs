//! Signature Version 4, as far as a request to `/` needs it.

use aws_lc_rs::{digest, hmac};
use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::Offset};

use super::error::ApiError;
use super::{ACCESS_KEY_ID, ACCOUNT, Caller, OTHER_ACCESS_KEY_ID, OTHER_ACCOUNT};
use crate::host::message::Request;
use crate::model::Auth;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const LARGEST_SKEW: SignedDuration = SignedDuration::from_mins(15);

pub(super) fn verify(auth: &Auth, request: &Request, service: &str) -> Result<Caller, ApiError> {
    let (caller, signed_at) =
        signer(&auth.secret(), request, service).ok_or_else(ApiError::auth_failure)?;
    let token_expired = request.header("x-amz-security-token").is_some_and(|it| !auth.accepts(it));
    if token_expired || Timestamp::now().duration_since(signed_at).abs() > LARGEST_SKEW {
        return Err(ApiError::expired());
    }
    Ok(caller)
}

fn signer(secret: &str, request: &Request, service: &str) -> Option<(Caller, Timestamp)> {
    let fields = request.header("authorization")?.strip_prefix(ALGORITHM)?;
    let field = |name| fields.split(',').find_map(|field| field.trim().strip_prefix(name));
    let (key_id, scope) = field("Credential=")?.split_once('/')?;
    let account = match key_id {
        ACCESS_KEY_ID => ACCOUNT,
        OTHER_ACCESS_KEY_ID => OTHER_ACCOUNT,
        _ => return None,
    };
    let time = request.header("x-amz-date")?;
    let region = scope.split('/').nth(1)?;
    if scope != format!("{}/{region}/{service}/aws4_request", time.get(..8)?) {
        return None;
    }

    let signed_headers = field("SignedHeaders=")?;
    let mut query: Vec<_> = request.query.split('&').collect();
    query.sort_unstable_by_key(|pair| pair.split_once('='));
    let mut canonical = format!("{}\n{}\n{}\n", request.method, request.path, query.join("&"));
    for name in signed_headers.split(';') {
        let words: Vec<_> = request.header(name)?.split_whitespace().collect();
        canonical += &format!("{name}:{}\n", words.join(" "));
    }
    canonical += &format!("\n{signed_headers}\n{}", sha256(&request.body));

    let key = scope.split('/').fold(format!("AWS4{secret}").into_bytes(), |key, it| sign(&key, it));
    let text = format!("{ALGORITHM}\n{time}\n{scope}\n{}", sha256(canonical.as_bytes()));
    if hex(&sign(&key, &text)) != field("Signature=")? {
        return None;
    }
    let signed_at = Offset::UTC.to_timestamp(DateTime::strptime("%Y%m%dT%H%M%SZ", time).ok()?);
    Some((Caller { account, region: region.to_owned() }, signed_at.ok()?))
}

fn sign(key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes()).as_ref().to_vec()
}

fn sha256(bytes: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, bytes).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
