//! Lists of IDs, from the arguments and from standard input.

mod parse;

use std::{
    collections::HashSet,
    io::{self, Read},
};

use diskmoor::ErrorKind;
use diskmoor_io::config::decode_text;

use self::parse::parse;
use crate::failure::Failure;

const MAX_BYTES: usize = 64 << 20;

/// `args` in order and without repeats, with each `-` replaced by the IDs on standard input.
pub(crate) async fn expand(args: Vec<String>) -> Result<Vec<String>, Failure> {
    let mut ids = Vec::new();
    for arg in args {
        if arg == "-" {
            ids.extend(parse(&standard_input().await?).map(str::to_owned));
        } else {
            ids.push(arg);
        }
    }
    let mut seen = HashSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    Ok(ids)
}

async fn standard_input() -> Result<String, Failure> {
    let invalid = |cause| Failure::new(ErrorKind::InvalidInput, format!("standard input: {cause}"));
    let reading = tokio::task::spawn_blocking(|| {
        let mut bytes = Vec::new();
        io::stdin().take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    });
    let bytes = reading.await.map_err(io::Error::from)?.map_err(|e| invalid(e.to_string()))?;
    if bytes.len() > MAX_BYTES {
        return Err(invalid(format!("the list is larger than {} MiB", MAX_BYTES >> 20)));
    }
    decode_text(&bytes).map_err(|error| invalid(error.to_string()))
}
