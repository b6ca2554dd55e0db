use super::reason;
use super::replays::FIXTURE;
use crate::Fixture;

#[test]
fn a_fixture_survives_being_written_and_given_a_bom_and_crlf() {
    let mut fixture = Fixture::parse("f", FIXTURE).unwrap();
    fixture.turns[0].exchanges[0].response.body = "<a b=\"c\">'#: \u{1}\n\t</a> ".repeat(20);
    for exchange in &mut fixture.turns[0].exchanges[1..] {
        exchange.response.body = r#"{"it's": "a\\b"}"#.repeat(20);
    }
    let text = format!("\u{feff}{}", fixture.to_yaml().unwrap().replace('\n', "\r\n"));
    assert_eq!(text.matches(r#"{"it''s": "#).count(), 20, "{text}");
    assert_eq!(Fixture::parse("f", &text).unwrap(), fixture);
}

#[test]
fn an_error_names_the_file_and_the_place() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("f.yaml");
    assert!(reason(Fixture::read(&path)).contains("f.yaml: "));
    for (old, new, expected) in [
        ("version: 1", "novelty: 1\nversion: 2", "f.yaml, line 2, column 10: this is version 2"),
        ("status: 200, body: accepted", "status: soon", "f.yaml, line 13,"),
        ("  call:", "  cal:", "f.yaml, line 8,"),
        ("client: 0", "client: 1", "f.yaml, turn 1: there is no client 1"),
        ("method: scope", "method: attach", "f.yaml, turn 1: Attach does not take"),
        ("null}'", "null'", "f.yaml, turn 1: the result is not JSON"),
        ("status: 200, body: accepted", "status: 7", "f.yaml, turn 1: exchange 2:"),
    ] {
        std::fs::write(&path, FIXTURE.replace(old, new)).unwrap();
        let reason = reason(Fixture::read(&path));
        assert!(reason.contains(expected), "{reason}");
    }
}
