use diskmoor_io::config::Env;
use secrecy::ExposeSecret;

use super::*;

const INI: &str = r#"; Written by the installer.
[global]
User = "k8s@vsphere.local"   # a comment
  password = "pä#ss;w&<rd "

insecure-flag = "1"
some-new-key = 1

[ VirtualCenter "vc.test" ]
port=8443
datacenters = "east, west"
"#;

const YAML: &str = r#"# Written by the installer.
global:
  user:   'k8s@vsphere.local'   # a comment
  password: "pä#ss;w&<rd "

  insecureFlag: true
  someNewKey: 1
vcenter:
  one:
    server: vc.test
    port: 8443
    datacenters: [east, west]
"#;

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for text in [INI, YAML, &YAML.replace("true", "'true'").replace("8443", "'8443'")] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), text.trim_end().as_bytes(), windows.as_bytes(), &utf16] {
            std::fs::write(&file, bytes).unwrap();
            let servers = from_file(file.path(), &Env::empty()).unwrap();
            let [server] = <[Server; 1]>::try_from(servers).unwrap();
            assert_eq!(server.origin.unwrap().to_string(), "https://vc.test:8443");
            assert_eq!(server.datacenters, ["east", "west"]);
            assert!(server.insecure);
            let Credentials { user, password } =
                server.credentials.unwrap().get(Default::default()).await.unwrap();
            assert_eq!([&user, password.expose_secret()], ["k8s@vsphere.local", "pä#ss;w&<rd "]);
        }
    }
}

#[test]
fn a_password_that_would_be_cut_short_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, INI.replace("\"pä#ss;w&<rd \"", "hunter2;1")).unwrap();
    let message = from_file(file.path(), &Env::empty()).unwrap_err().to_string();
    assert!(message.contains("line 4: password has a # or ;") && !message.contains("hunter2"));
}

#[test]
fn a_damaged_file_is_read_or_refused_by_name() {
    for sample in [INI, YAML] {
        diskmoor_testkit::check_damaged_files(sample, |path| from_file(path, &Env::empty()))
            .unwrap();
    }
}
