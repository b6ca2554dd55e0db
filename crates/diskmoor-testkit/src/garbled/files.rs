//! Damaged config files.

use std::{fmt::Display, fs, path::Path};

use diskmoor_contract::{Step, fail};

use crate::damaged;

const ROUNDS: u64 = 1000;

/// `read` must take `sample`, and take each damaged copy or refuse it by name and on one line.
pub fn check_damaged_files<T, E: Display>(
    sample: &str,
    read: impl Fn(&Path) -> Result<T, E>,
) -> Step {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("the.file");
    fs::write(&path, sample)?;
    if let Err(error) = read(&path) {
        return fail(format_args!("the sample itself is refused: {error}"));
    }
    let mut refusals = 0;
    for bytes in damaged(sample, ROUNDS) {
        fs::write(&path, &bytes)?;
        let Err(error) = read(&path) else { continue };
        let message = error.to_string();
        if !message.contains("the.file") || message.contains(char::is_control) {
            return fail(format_args!("{:?} gives {message:?}", String::from_utf8_lossy(&bytes)));
        }
        refusals += 1;
    }
    if refusals == 0 { fail("no damage was noticed") } else { Ok(()) }
}
