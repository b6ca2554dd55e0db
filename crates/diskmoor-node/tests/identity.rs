//! Each cloud's DMI tables and metadata service, made up on loopback.
#![cfg(test)]

use std::fs;

use diskmoor_core::ErrorKind;
use diskmoor_node::{Guest, IdentitySource};
use tempfile::TempDir;
use wiremock::{
    Mock, MockServer, ResponseTemplate,
    matchers::{header, method, path},
};

const UUID: &str = "422813f5-d420-7161-9d0e-4b7f8a550c1d";
const EC2: &str = "i-0123456789abcdef0";
const GCE: &[(&str, &str)] = &[("product_name", "Google Compute Engine")];

fn machine(fields: &[(&str, &str)]) -> (Guest, TempDir) {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("sys/class/dmi/id");
    fs::create_dir_all(&folder).unwrap();
    fields
        .iter()
        .for_each(|(name, text)| fs::write(folder.join(name), format!("{text}\n")).unwrap());
    (Guest::default().root(root.path()), root)
}

#[tokio::test]
async fn where_dmi_is_enough_the_metadata_service_is_not_asked() {
    let server = MockServer::start().await;
    let serial = "VMware-42 28 13 f5 d4 20 71 61-9d 0e 4b 7f 8a 55 0c 1d";
    for (fields, expected) in [
        ([("sys_vendor", "Amazon EC2"), ("board_asset_tag", EC2)], EC2.to_owned()),
        (
            [("product_name", "OpenStack Nova"), ("product_uuid", &UUID.to_uppercase())],
            format!("openstack:///{UUID}"),
        ),
        ([("sys_vendor", "VMware, Inc."), ("product_serial", serial)], format!("vsphere://{UUID}")),
    ] {
        let (guest, _root) = machine(&fields);
        let found = guest.metadata_service(server.uri()).identify().await.unwrap();
        assert_eq!((found.instance.as_str(), found.source), (&*expected, IdentitySource::Dmi));
    }
    assert_eq!(server.received_requests().await.unwrap().len(), 0);
}

#[tokio::test]
async fn elsewhere_the_metadata_service_answers_but_only_when_asked_for() {
    let (server, vm) = (MockServer::start().await, "/subscriptions/s/resourceGroups/g/vm");
    let (google, nova) = (("metadata-flavor", "Google"), format!(r#"{{"uuid": "{UUID}"}}"#));
    for (verb, route, (name, value), answer) in [
        ("PUT", "latest/api/token", ("x-aws-ec2-metadata-token-ttl-seconds", "60"), "t0"),
        ("GET", "latest/meta-data/instance-id", ("x-aws-ec2-metadata-token", "t0"), EC2),
        ("GET", "computeMetadata/v1/project/project-id", google, "shop"),
        ("GET", "computeMetadata/v1/instance/zone", google, "projects/1/zones/us-central1-a"),
        ("GET", "computeMetadata/v1/instance/name", google, "db-1"),
        ("GET", "metadata/instance/compute/resourceId", ("metadata", "true"), vm),
        ("GET", "openstack/latest/meta_data.json", ("accept", "*/*"), &nova),
    ] {
        let mock = Mock::given(method(verb)).and(path(route)).and(header(name, value));
        mock.respond_with(ResponseTemplate::new(200).set_body_string(answer)).mount(&server).await;
    }
    for (fields, expected) in [
        (&[("sys_vendor", "Xen"), ("bios_version", "4.11.amazon")][..], EC2.to_owned()),
        (GCE, "gce://shop/us-central1-a/db-1".to_owned()),
        (&[("chassis_asset_tag", "7783-7084-3265-9085-8269-3286-77")], format!("azure://{vm}")),
        (&[("product_name", "OpenStack Compute")], format!("openstack:///{UUID}")),
    ] {
        let (guest, _root) = machine(fields);
        assert!(guest.identify().await.unwrap_err().message().ends_with("was not asked for"));
        let found = guest.metadata_service(server.uri()).identify().await.unwrap();
        assert_eq!((found.instance.as_str(), found.source), (&*expected, IdentitySource::Metadata));
    }
}

#[tokio::test]
async fn a_stray_answer_and_an_unknown_machine_are_errors() {
    let server = MockServer::start().await;
    let page = ResponseTemplate::new(200).set_body_string("hello");
    Mock::given(method("GET")).respond_with(page).mount(&server).await;
    let (guest, _root) = machine(GCE);
    let error = guest.metadata_service(server.uri()).identify().await.unwrap_err();
    assert!(error.message().ends_with("its answer names no instance"), "{error}");

    let (guest, _root) = machine(&[("sys_vendor", "QEMU")]);
    let error = guest.metadata_service(server.uri()).identify().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.message().contains("\"QEMU\""), "{error}");
}
