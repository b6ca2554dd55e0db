//! Seeded property tests: no input makes a parser panic.

use diskmoor_io::{
    config::ConfigFile,
    http::{Origin, Reply},
    secrets::bearer_header,
    tls::{Thumbprint, ca_certificates},
};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

const PIECES: &[&str] = &[
    "[Global]",
    "[a \"b\"]",
    "[",
    "]",
    "{",
    "}",
    "key",
    "=",
    ": ",
    "- ",
    "\"",
    "'",
    "\\",
    "#",
    ";",
    "\n",
    "\r",
    " ",
    "\t",
    "é",
    "İ",
    "\u{feff}",
    "&a ",
    "*a",
    "!",
    "|",
    "https://",
    "@",
    "?",
    "/",
    "token",
    "<html>",
    "<",
    "AB:",
    "-----BEGIN CERTIFICATE-----\n",
];

fn input() -> impl Strategy<Value = Vec<u8>> {
    let text = vec(select(PIECES), 0..40).prop_map(|pieces| pieces.concat().into_bytes());
    let cut = (text.clone(), 0..100usize).prop_map(|(text, n)| text.into_iter().take(n).collect());
    prop_oneof![text, cut, vec(any::<u8>(), 0..40)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_file_is_read_or_refused_by_name(bytes in input()) {
        let errors = match ConfigFile::from_bytes("the.conf", &bytes) {
            Ok(file) => vec![
                file.ini().err(),
                file.yaml::<serde_json::Value>().err(),
                file.json::<serde_json::Value>().err(),
            ],
            Err(error) => vec![Some(error)],
        };
        for error in errors.into_iter().flatten() {
            prop_assert!(error.message().starts_with("the.conf: "), "{error}");
        }
    }

    #[test]
    fn other_text_is_read_or_refused_on_one_line(bytes in input()) {
        let text = String::from_utf8_lossy(&bytes);
        let status = 502.try_into().unwrap();
        let reply = Reply { status, headers: Default::default(), body: bytes.clone().into() };
        let errors = [
            Some(reply.status_error()),
            reply.json::<serde_json::Value>().err(),
            Origin::parse(&text).err(),
            Origin::parse("cloud.test").unwrap().follow(&text).err(),
            bearer_header(&text).err(),
            text.parse::<Thumbprint>().err(),
            ca_certificates(&bytes).err(),
        ];
        for error in errors.into_iter().flatten() {
            prop_assert!(!error.to_string().contains(char::is_control), "{error:?}");
        }
    }

    #[test]
    fn any_password_survives_ini_quotes(password in "[^\r\n\0]{1,30}") {
        let escaped = password.replace('\\', "\\\\").replace('"', "\\\"");
        let text = format!("[Global]\r\npassword = \"{escaped}\" ; ours\r\n");
        let ini = ConfigFile::from_bytes("f", text.as_bytes()).unwrap().ini().unwrap();
        prop_assert_eq!(ini.section("global").unwrap().get("password"), Some(&*password));
    }
}
