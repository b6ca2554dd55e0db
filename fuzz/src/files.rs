//! A file is read, or refused by name and on one line.

use diskmoor_io::{config::ConfigFile, http::Origin, secrets::bearer_header};
use diskmoor_sim::Scenario;
use serde_json::Value;

const NAME: &str = "the.file";

/// Text decoding, INI, YAML, JSON, token files, and the URLs that config files hold.
pub fn config(bytes: &[u8]) {
    let file = match ConfigFile::from_bytes(NAME, bytes) {
        Ok(file) => file,
        Err(error) => return check_refusal(error.message()),
    };
    assert!(!file.text().contains(['\r', '\0']));
    let errors = [file.ini().err(), file.yaml::<Value>().err(), file.json::<Value>().err()];
    for error in errors.into_iter().flatten() {
        check_refusal(error.message());
    }
    if let Ok(header) = bearer_header(file.text()) {
        assert_eq!(header.as_bytes().split(u8::is_ascii_whitespace).count(), 2);
    }
    if let Ok(origin) = Origin::parse(file.text()) {
        let printed = origin.to_string();
        assert_eq!(Origin::parse(&printed).unwrap().to_string(), printed);
    }
}

/// The simulator's scenario file.
pub fn scenario(bytes: &[u8]) {
    if let Err(error) = Scenario::parse(NAME, &String::from_utf8_lossy(bytes)) {
        check_refusal(&error.to_string());
    }
}

fn check_refusal(message: &str) {
    assert!(message.starts_with(NAME) && !message.contains(char::is_control), "{message:?}");
}
