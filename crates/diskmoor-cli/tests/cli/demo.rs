//! `diskmoor demo`

use std::{io::ErrorKind, net::TcpListener};

use crate::diskmoor;

#[test]
fn the_demo_tells_its_story_on_five_clouds_whatever_the_user_has_set() {
    let users_own = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", users_own.local_addr().unwrap());
    let urls = ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY", "AWS_ENDPOINT_URL"]
        .into_iter()
        .chain(["AWS_ENDPOINT_URL_EC2", "AZURE_AUTHORITY_HOST", "OS_AUTH_URL", "GOVC_URL"]);
    let broken =
        ["AWS_PROFILE", "AWS_REGION", "AWS_CA_BUNDLE", "AZURE_CREDENTIAL_FILE", "OS_CLOUD"]
            .into_iter()
            .chain(["GOOGLE_APPLICATION_CREDENTIALS", "GOVC_TLS_CA_CERTS", "SSL_CERT_FILE"]);
    let cli = urls.fold(diskmoor(), |cli, name| cli.env(name, &url));
    let cli = broken.fold(cli, |cli, name| cli.env(name, "/nonexistent"));

    let outcome = cli.run(&["demo"]).expect_status(0);
    for (line, times) in [
        ("refused, attached_elsewhere", 5),
        ("db-1 is stopped, not gone", 5),
        (" /dev/", 10),
        ("db-2 is unhealthy but keeps data", 5),
        ("db-1 may mount data", 5),
        ("db-1 is powered off", 5),
    ] {
        assert_eq!(outcome.stdout.matches(line).count(), times, "{}", outcome.stdout);
    }
    assert!(outcome.stderr.is_empty() && !outcome.stdout.contains('\x1b'), "{outcome:#?}");
    users_own.set_nonblocking(true).unwrap();
    assert_eq!(users_own.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn the_demo_can_run_on_one_cloud_and_answer_in_json() {
    let clouds = diskmoor().json(&["demo", "--provider", "gce"])["clouds"].take();
    assert_eq!(clouds.as_object().unwrap().keys().collect::<Vec<_>>(), ["gce"]);
    assert_eq!(clouds["gce"][5]["step"], "attach data to db-2");
}
