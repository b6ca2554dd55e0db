//! The server's socket and name.

use std::{fs, os::unix::net::UnixListener, path::Path};

use diskmoor_core::{ErrorKind, Result};
use diskmoor_csi::{DriverName, Endpoint, Server};
use tokio::{net::UnixStream, task::yield_now};

use crate::scene::Scene;

async fn bind(path: &Path) -> Result<Server> {
    Server::bind(&format!("unix://{}", path.display()).parse()?, "csi.example.com".parse()?).await
}

#[tokio::test]
async fn a_stale_socket_is_replaced_and_a_live_one_is_not() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("csi.sock");
    drop(UnixListener::bind(&path).unwrap());
    let _server = bind(&path).await.unwrap();
    assert_eq!(bind(&path).await.unwrap_err().kind(), ErrorKind::Conflict);
    UnixStream::connect(&path).await.unwrap();
}

#[tokio::test]
async fn another_kind_of_file_is_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("notes");
    fs::write(&path, "keep").unwrap();
    assert!(bind(&path).await.unwrap_err().message().contains("not a socket"));
    assert_eq!(fs::read_to_string(&path).unwrap(), "keep");
}

#[tokio::test]
async fn a_server_removes_only_its_own_socket() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("csi.sock");
    let first = bind(&path).await.unwrap();
    fs::remove_file(&path).unwrap();
    let second = bind(&path).await.unwrap();
    drop(first);
    assert!(path.exists());
    drop(second);
    assert!(!path.exists());
}

#[tokio::test(start_paused = true)]
async fn a_silent_client_cannot_keep_the_server_from_stopping() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("csi.sock");
    let server = bind(&path).await.unwrap();
    let _silent = UnixStream::connect(&path).await.unwrap();
    server.serve(Scene::new().csi, yield_now()).await.unwrap();
    assert!(!path.exists());
}

#[test]
fn endpoints_are_unix_sockets() {
    for text in
        ["unix:///csi/csi.sock", "unix:/csi/csi.sock", "UNIX:///csi/csi.sock", "/csi/csi.sock"]
    {
        assert_eq!(text.parse::<Endpoint>().unwrap().to_string(), "unix:///csi/csi.sock");
    }
    for text in ["", "unix://", "tcp://127.0.0.1:10000", "csi.sock", "unié"] {
        assert!(text.parse::<Endpoint>().is_err(), "{text}");
    }
}

#[test]
fn driver_names_follow_the_specification() {
    for name in ["ebs.csi.aws.com", "a", &"a".repeat(63)] {
        assert_eq!(name.parse::<DriverName>().unwrap().to_string(), name);
    }
    for name in ["", "-a", "a.", "a/b", "a b", "é", &"a".repeat(64)] {
        assert!(name.parse::<DriverName>().is_err(), "{name}");
    }
}
