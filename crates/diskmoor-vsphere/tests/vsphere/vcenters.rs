//! Two vCenters, of which one hangs or is slow.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use diskmoor_contract::Step;
use diskmoor_core::{
    DetachOptions, ErrorKind, HttpTransport, ResponseBody, TransportError, Tuning, VolumeProvider,
    async_trait,
};
use diskmoor_sim::unstable::{Power, vsphere::USER};
use diskmoor_testkit::InProcess;
use diskmoor_vsphere::VsphereBuilder;
use tokio::time::{sleep, timeout};

use crate::scene::{Scene, tuning};

const HUNG: &str = "hung.invalid";

/// Never answers a request to [`HUNG`], and notes that there was one.
struct HalfHung(InProcess, Arc<AtomicBool>);

#[async_trait]
impl HttpTransport for HalfHung {
    async fn send(
        &self,
        request: http::Request<Bytes>,
    ) -> Result<http::Response<ResponseBody>, TransportError> {
        if request.uri().host() == Some(HUNG) {
            self.1.store(true, Ordering::Relaxed);
            std::future::pending::<()>().await;
        }
        self.0.send(request).await
    }
}

pub(crate) async fn a_hung_vcenter_delays_a_failover_in_another_by_two_requests_at_most() -> Step {
    let (scene, folder) = (Scene::new().await?, tempfile::tempdir()?);
    let vm = scene.vm(&[]);
    let disk = scene.disk_on(&vm, &[]);
    scene.set_power(&vm, Power::Stopped);

    let client = scene.rig.client(tuning());
    let section = |origin: &str| {
        format!("[VirtualCenter \"{origin}\"]\nuser = {USER}\npassword = {}\n", client.secret())
    };
    let path = folder.path().join("vsphere.conf");
    fs::write(&path, section(HUNG) + &section(&client.endpoint))?;
    let was_asked = Arc::new(AtomicBool::new(false));
    let transport = HalfHung(InProcess::new(client.sim.clone()), Arc::clone(&was_asked));
    let tuning = Tuning::default().request_timeout(Duration::from_secs(4));
    let vsphere =
        VsphereBuilder::from_file(path)?.tuning(tuning).transport(transport).build().await?;

    let failover = async {
        assert!(vsphere.power_state(&vm).await?.is_stopped_or_gone());
        let options = DetachOptions::default().only_if_stopped(true);
        vsphere.detach(&vm, &disk, &options).await
    };
    timeout(Duration::from_secs(10), failover).await.expect("it waits for the hung vCenter")?;
    assert!(scene.slot(&vm, &disk).is_none() && was_asked.load(Ordering::Relaxed));
    let nobody = "42000000-0000-0000-0000-000000000000".into();
    assert!(vsphere.instance_exists(&nobody).await.is_err(), "gone needs every vCenter's word");
    Ok(())
}

/// Answers from the origin in `slow` take five seconds.
struct HalfSlow {
    fast: InProcess,
    slow: (String, InProcess),
}

#[async_trait]
impl HttpTransport for HalfSlow {
    async fn send(
        &self,
        request: http::Request<Bytes>,
    ) -> Result<http::Response<ResponseBody>, TransportError> {
        if !request.uri().to_string().starts_with(&format!("{}/", self.slow.0)) {
            return self.fast.send(request).await;
        }
        sleep(Duration::from_secs(5)).await;
        self.slow.1.send(request).await
    }
}

pub(crate) async fn a_stopped_copy_does_not_hide_the_original_in_a_slow_vcenter() -> Step {
    let (fast, slow, folder) = (Scene::new().await?, Scene::new().await?, tempfile::tempdir()?);
    let vm = fast.vm(&[]);
    assert_eq!(slow.vm(&[]), vm, "both simulators give their first VM the same UUID");
    fast.set_power(&vm, Power::Stopped);

    let [fast, slow] = [&fast, &slow].map(|scene| scene.rig.client(tuning()));
    let section = |origin: &str, password: String| {
        format!("[VirtualCenter \"{origin}\"]\nuser = {USER}\npassword = {password}\n")
    };
    let (path, origin) = (folder.path().join("vsphere.conf"), slow.endpoint.clone());
    fs::write(&path, section(&origin, slow.secret()) + &section(&fast.endpoint, fast.secret()))?;
    let [fast, slow] = [fast, slow].map(|client| InProcess::new(client.sim.clone()));
    let transport = HalfSlow { fast, slow: (origin, slow) };
    let vsphere = VsphereBuilder::from_file(path)?.transport(transport).build().await?;
    let power = vsphere.power_state(&vm).await;
    assert!(power.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict), "{power:?}");
    Ok(())
}
