use diskmoor_core::ErrorKind;
use diskmoor_io::secrets::{BearerToken, FileReads, Source};

#[tokio::test]
async fn a_token_file_is_read_again_however_it_was_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut token = BearerToken::file(file.path());
    assert_eq!(
        token.validate(FileReads::default()).await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    assert_eq!(
        token.header(FileReads::default()).await.unwrap_err().kind(),
        ErrorKind::Unauthenticated
    );
    for (saved, sent) in [
        ("one\n", "Bearer one"),
        ("\u{feff} two \r\n\r\n", "Bearer two"),
        ("# rotated\n\"three\"\n", "Bearer three"),
        ("'Bearer 3' # until noon", "Bearer 3"),
        ("bearer four", "Bearer four"),
    ] {
        std::fs::write(file.path(), saved).unwrap();
        token.validate(FileReads::default()).await.unwrap();
        assert_eq!(token.header(FileReads::default()).await.unwrap(), sent);
    }
}

#[tokio::test]
async fn nothing_shows_a_token() {
    let fetched = BearerToken::from_fn(|| async { Ok("hunter2".to_owned()) });
    let header = fetched.header(FileReads::default()).await.unwrap();
    assert_eq!(header, "Bearer hunter2");
    let error = BearerToken::text("hunter2é").header(FileReads::default()).await.unwrap_err();
    let all = (header, error, BearerToken::text("hunter2"), Source::fixed("hunter2"));
    assert!(!format!("{all:?}").contains("hunter2"));
}
