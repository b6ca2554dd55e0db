//! Answers recorded from real vCenters, served in place of the simulator's.
//!
//! Some were recorded from other methods than ours, so their content is put in our method's wrapper.

use std::slice;

use diskmoor_contract::Step;
use diskmoor_core::{DiskId, ErrorKind, InstanceId, InstanceStatus, PowerState, VolumeProvider};
use diskmoor_sim::unstable::{Class, Effect, Response, Rule, vsphere::attr};
use diskmoor_testkit::Samples;

use crate::scene::{Scene, refused};

const PROPERTIES: &str = "RetrievePropertiesEx";

fn sample(name: &str) -> Step<String> {
    Samples::of("vsphere")?.text(name)
}

fn answer(call: &str, body: impl Into<String>) -> Rule {
    Rule::new(Effect::Answer(Response::xml(200, body))).on_call(call)
}

/// The text from `start` up to `end`, both left out.
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let found = text.split_once(start).and_then(|(_, rest)| rest.split_once(end));
    found.unwrap_or_else(|| panic!("the sample has no {start}")).0
}

/// `recording` with `content` as the answer of `method`.
fn rewrapped(recording: &str, method: &str, content: &str) -> String {
    let answer = format!("<{method}Response xmlns=\"urn:vim25\">{content}</{method}Response>");
    recording.replace(between(recording, "<soapenv:Body>", "</soapenv:Body>"), &answer)
}

fn page(recording: &str, object: &str) -> String {
    rewrapped(recording, PROPERTIES, &format!("<returnval><objects>{object}</objects></returnval>"))
}

fn search_result(name: &str) -> Step<String> {
    Ok(sample(name)?.replace("FindByUuid", "FindAllByUuid"))
}

async fn status(scene: &Scene, vm: &InstanceId) -> Step<InstanceStatus> {
    let answer = scene.vsphere.inspect_instances(slice::from_ref(vm)).await[vm].clone()?;
    Ok(answer.present().expect("the VM exists"))
}

pub(crate) async fn a_login() -> Step {
    let scene = Scene::new().await?;
    scene.inject(answer("vimServiceVersions", sample("service-versions.xml")?));
    scene.inject(answer("RetrieveServiceContent", sample("service-content.xml")?));
    let cookie = "vmware_soap_session=\"0a1b\"";
    let login = Response::xml(200, sample("login-ok.xml")?)
        .header("set-cookie", format!("{cookie}; Path=/"));
    scene.inject(Rule::new(Effect::Answer(login)).on_call("Login"));
    let scope = scene.vsphere.scope().await?;
    assert_eq!(scope.account.as_deref(), Some("61f12cb6-9de0-40cb-9c47-61d494229f4f"));

    scene.vsphere.shutdown(std::time::Duration::from_secs(60)).await;
    let logout =
        scene.with(|stage| stage.log.requests.last().cloned()).expect("it logged out").request;
    assert_eq!(logout.header("soapaction"), Some("\"urn:vim25/7.0.2.0\""));
    assert_eq!(logout.header("cookie"), Some(cookie));
    Ok(())
}

pub(crate) async fn a_refused_login() -> Step {
    let scene = Scene::new().await?;
    let fault = Response::xml(500, sample("fault-invalid-login.xml")?);
    scene.inject(Rule::new(Effect::Answer(fault)).on_call("Login"));
    let error =
        refused(scene.vsphere.scope().await, ErrorKind::Unauthenticated, "incorrect user name");
    assert_eq!((error.cloud_code(), error.is_retryable()), (Some("InvalidLogin"), false));
    Ok(())
}

pub(crate) async fn an_empty_search_is_checked_against_the_list() -> Step {
    let scene = Scene::new().await?;
    scene.inject(answer("FindAllByUuid", search_result("find-by-uuid-none.xml")?));
    assert_eq!(scene.power(&scene.vm(&[])).await?, Some(PowerState::Running));
    assert_eq!(scene.power(&"4220824e-c2eb-ed46-47db-8e5746f5bde4".into()).await?, None);
    Ok(())
}

pub(crate) async fn a_vm_on_vsan() -> Step {
    let (config, runtime) = (sample("vm-config-vsan-pvscsi.xml")?, sample("vm-runtime.xml")?);
    let property = |name: &str, value: &str| {
        format!("<propSet><name>{name}</name><val>{value}</val></propSet>")
    };
    let mut object = "<obj type=\"VirtualMachine\">vm-19</obj>".to_owned();
    for (text, prefix, fields) in [
        (&runtime, "runtime", &["connectionState", "powerState", "paused"][..]),
        (&config, "config", &["uuid", "changeVersion", "version", "flags", "bootOptions"]),
        (&config, "config.files", &["vmPathName"]),
    ] {
        for field in fields {
            let value = between(text, &format!("<{field}>"), &format!("</{field}>"));
            object += &property(&format!("{prefix}.{field}"), value);
        }
    }
    object += &property(
        "config.hardware.device",
        between(&config, "</virtualSMCPresent>", "<motherboardLayout>"),
    );
    let scene = Scene::new().await?;
    scene.inject(answer("FindAllByUuid", search_result("find-by-uuid-found.xml")?));
    scene.inject(answer(PROPERTIES, page(&config, &object)));

    let mut status =
        status(&scene, &"vsphere://4220824E-C2EB-ED46-47DB-8E5746F5BDE4".into()).await?;
    assert_eq!((status.power, status.disks.len()), (PowerState::Running, 1));
    let (path, disk) = status.disks.pop_first().expect("it has a disk");
    assert!(
        disk.boot
            && path
                .as_str()
                .starts_with("[vsanDatastore] 3b307865-804d-7d05-3a9d-0625178fc4c6/vCLS-")
    );
    let device = disk.attachment.map(|attachment| attachment.device_paths[0].clone());
    assert_eq!(device.as_deref(), Some("/dev/disk/by-id/wwn-0x6000c290a11365437d137363c08fe61d"));
    Ok(())
}

pub(crate) async fn a_snapshot_chain() -> Step {
    let recording = sample("vm-devices-snapshot-chain.xml")?;
    let vm_page = page(&recording, between(&recording, "<returnval>", "</returnval>"));
    let vm = InstanceId::from("423c328c-f1c6-f1a9-1641-4780635c1307");
    let path = |end: &str| {
        DiskId::from(format!("[SatQE-NFS-Datastore2] VMware-Audit/VMware-Audit{end}.vmdk"))
    };
    let scene = Scene::new().await?;
    scene.inject(answer(
        "FindAllByUuid",
        search_result("find-by-uuid-found.xml")?.replace("vm-19", "vm-7061"),
    ));
    scene.inject(answer(PROPERTIES, &vm_page).times(1));
    let status = status(&scene, &vm).await?;
    assert_eq!(status.disks.keys().collect::<Vec<_>>(), [&path("")], "the ISO is no disk");
    assert!(status.power == PowerState::Running && status.disks[&path("")].boot);

    scene.vsphere.resolve_disk(&path(""), None).await?;
    for (end, held) in [("", true), ("-000001", true), ("-000003", true), ("-000004", false)] {
        // The first read looks for the datastore.
        scene.inject(answer(PROPERTIES, &vm_page).after(1).times(1));
        assert_eq!(scene.holds(&vm, &path(end)).await?, held, "{end}");
    }
    Ok(())
}

pub(crate) async fn a_finished_task() -> Step {
    let recording = sample("task-info-success.xml")?;
    let scene = Scene::new().await?;
    scene.set(attr::MISSING_METHODS, "CreateFilter");
    let task =
        rewrapped(&recording, "ReconfigVM_Task", "<returnval type=\"Task\">task-469</returnval>");
    scene.inject(answer("ReconfigVM_Task", task));
    let info = page(&recording, between(&recording, "<returnval>", "</returnval>"));
    scene.inject(answer(PROPERTIES, info).on(Class::Poll));
    scene.attach(&scene.vm(&[]), &scene.disk(&[])).await?;
    assert_eq!(scene.writes().len(), 1);
    Ok(())
}
