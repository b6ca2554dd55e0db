//! Standard input.

use std::io::{self, Read};

use diskmoor::ErrorKind;
use diskmoor_io::config::decode_text;

use crate::failure::Failure;

const MAX_BYTES: usize = 64 << 20;

/// Blocks until the input ends, and gives it as text.
pub(crate) fn standard_input() -> Result<String, Failure> {
    let invalid = |cause| Failure::new(ErrorKind::InvalidInput, format!("standard input: {cause}"));
    let mut bytes = Vec::new();
    let reading = io::stdin().take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    if reading.map_err(|error| invalid(error.to_string()))? > MAX_BYTES {
        return Err(invalid(format!("the list is larger than {} MiB", MAX_BYTES >> 20)));
    }
    decode_text(&bytes).map_err(|error| invalid(error.to_string()))
}
