//! What a provider still guarantees when the user supplies the transport.

use std::{
    convert::Infallible,
    fs,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use diskmoor::{
    Cloud, Error, ErrorKind, HttpTransport, Network, ProviderBuilder, ResponseBody, TransportError,
    Tuning, async_trait, vsphere::Vsphere,
};
use diskmoor_sim::{
    Simulator,
    unstable::{self as sim, Auth},
};
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::Frame;
use serde_json::json;
use tokio::time::Instant;

use crate::{on_clouds, scene::Scene};

type Sent = Result<Response<ResponseBody>, TransportError>;

/// Answers with whatever its closure makes of the request.
struct Answering<F>(F);

#[async_trait]
impl<F, Fut> HttpTransport for Answering<F>
where
    F: Fn(Request<Bytes>) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Sent> + Send,
{
    async fn send(&self, request: Request<Bytes>) -> Sent {
        self.0(request).await
    }
}

async fn error_on(scene: &Scene, transport: impl HttpTransport) -> Error {
    let provider = scene.provider_on(transport, Tuning::default().max_attempts(1)).await;
    provider.instance_exists(&scene.instance).await.unwrap_err()
}

on_clouds!(silence_is_a_timeout_on_tokios_clock: aws gce azure openstack vsphere);
async fn silence_is_a_timeout_on_tokios_clock(cloud: Cloud) {
    let scene = Scene::new(cloud).await;
    let no_head = Answering(|_| std::future::pending());
    let no_body = Answering(|_| async {
        let frames = futures::stream::pending::<Result<Frame<Bytes>, Infallible>>();
        Ok(Response::new(ResponseBody::new(StreamBody::new(frames))))
    });
    for transport in [Arc::new(no_head) as Arc<dyn HttpTransport>, Arc::new(no_body)] {
        let asked = Instant::now();
        let error = error_on(&scene, transport).await;
        assert_eq!((error.kind(), asked.elapsed().as_secs()), (ErrorKind::Timeout, 30), "{error}");
    }
}

on_clouds!(an_endless_body_meets_the_size_limit: aws gce azure openstack vsphere);
async fn an_endless_body_meets_the_size_limit(cloud: Cloud) {
    let endless = Answering(|_| async {
        let frame = || Ok::<_, Infallible>(Frame::data(Bytes::from(vec![0; 1 << 20])));
        Ok(Response::new(ResponseBody::new(StreamBody::new(futures::stream::repeat_with(frame)))))
    });
    let error = error_on(&Scene::new(cloud).await, endless).await;
    assert!(error.message().contains("larger than"), "{error}");
}

on_clouds!(a_redirect_is_not_followed: aws gce azure openstack vsphere);
async fn a_redirect_is_not_followed(cloud: Cloud) {
    let (scene, uris) = (Scene::new(cloud).await, Arc::new(Mutex::new(Vec::new())));
    let (seen, elsewhere) = (Arc::clone(&uris), scene.sim.other_origin().to_owned());
    let redirecting = Answering(move |request: Request<Bytes>| {
        seen.lock().unwrap().push(request.uri().to_string());
        let response = Response::builder().status(307).header("location", &elsewhere);
        std::future::ready(Ok(response.body(Bytes::new().into()).unwrap()))
    });
    let error = error_on(&scene, redirecting).await;
    assert!(error.message().contains("redirects are not followed"), "{error}");
    assert!(uris.lock().unwrap().iter().all(|uri| uri.starts_with(scene.sim.endpoint())));
}

on_clouds!(a_transport_that_quotes_the_request_leaks_no_secret: aws gce azure openstack vsphere);
async fn a_transport_that_quotes_the_request_leaks_no_secret(cloud: Cloud) {
    // Failing each request in turn covers the login, and the requests after it.
    for good in 0.. {
        let (scene, count) = (Scene::new(cloud).await, AtomicUsize::new(0));
        let inner = scene.transport();
        let quoting = Answering(move |request: Request<Bytes>| {
            let (inner, is_good) = (inner.clone(), count.fetch_add(1, Ordering::SeqCst) < good);
            async move {
                let headers = format!("{:?}", request.headers());
                assert!(!headers.contains(Auth::MARKER), "a secret header is not marked as one");
                if is_good {
                    return inner.send(request).await;
                }
                Err(TransportError::no_answer(String::from_utf8_lossy(request.body()).into_owned()))
            }
        });
        let provider = scene.provider_on(quoting, Tuning::default().max_attempts(1)).await;
        let Err(error) = provider.instance_exists(&scene.instance).await else { return };
        assert!(error.message().contains("lost the connection"), "{error}");
        assert!(!format!("{error} {error:?}").contains(Auth::MARKER), "{error:?}");
    }
}

on_clouds!(a_failed_write_may_have_happened_unless_it_was_not_sent: aws gce azure openstack);
async fn a_failed_write_may_have_happened_unless_it_was_not_sent(cloud: Cloud) {
    for was_sent in [false, true] {
        let scene = Scene::new(cloud).await;
        let inner = scene.transport();
        let failing = Answering(move |request: Request<Bytes>| {
            let inner = inner.clone();
            let text = format!("{} {} {:?}", request.method(), request.uri(), request.body());
            async move {
                match (text.contains("etach") || text.starts_with("DELETE"), was_sent) {
                    (false, _) => inner.send(request).await,
                    (true, false) => Err(TransportError::not_sent("no route")),
                    (true, true) => Err(TransportError::no_answer("no route")),
                }
            }
        });
        let tuning = Tuning::default().max_attempts(1).timeout(Duration::from_secs(3600));
        let error = scene.detach_if_stopped(&*scene.provider_on(failing, tuning).await).await;
        let error = error.unwrap_err();
        assert!(error.to_string().contains("no route"), "{error}");
        assert_eq!(error.may_have_happened(), was_sent, "{error}");
    }
}

#[tokio::test]
async fn tls_settings_beside_a_transport_are_refused() {
    let scene = Scene::new(Cloud::Vsphere).await;
    let builder = || Vsphere::builder().transport(scene.transport());
    for builder in [
        builder().network(Network::default().extra_ca("pem")),
        builder().network(Network::default().insecure_skip_verify(true)),
        builder().thumbprint("AB:CD"),
    ] {
        let error = builder.build().await.unwrap_err();
        assert!(error.message().contains("a transport makes its own connections"), "{error}");
    }
}

#[test]
fn credentials_in_files_are_read_without_a_thread() {
    let threads = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&threads);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().start_paused(true);
    runtime.on_thread_start(move || _ = counter.fetch_add(1, Ordering::SeqCst));
    runtime.build().unwrap().block_on(async {
        for cloud in [Cloud::Gce, Cloud::Azure, Cloud::OpenStack, Cloud::Vsphere] {
            let (scene, folder) = (Scene::new(cloud).await, tempfile::tempdir().unwrap());
            let builder = from_files(&scene, folder.path()).transport(scene.transport());
            scene.detach_if_stopped(&*builder.build().await.unwrap()).await.unwrap();
            assert!(!scene.is_attached());
        }
    });
    assert_eq!(threads.load(Ordering::SeqCst), 0);
}

fn from_files(scene: &Scene, folder: &std::path::Path) -> ProviderBuilder {
    let file = |name: &str, text: String| {
        fs::write(folder.join(name), text).unwrap();
        folder.join(name)
    };
    let (origin, secret) = (scene.sim.endpoint(), scene.sim.secret());
    let builder = ProviderBuilder::from_env().cloud(scene.cloud).endpoint(origin);
    match scene.cloud {
        Cloud::Gce => builder.token_file(file("token", scene.sim.issue_token())),
        Cloud::Azure => {
            let builder = builder.config_file(file("azure.json", json!({}).to_string()));
            builder.token_file(file("token", scene.sim.issue_token()))
        }
        Cloud::OpenStack => {
            let (user, project) = (sim::openstack::USER, sim::openstack::PROJECT_ID);
            let login = format!("username={user}\npassword={secret}\ntenant-id={project}");
            builder.config_file(file("cloud.conf", format!("[Global]\nauth-url={origin}\n{login}")))
        }
        _ => {
            let login = format!("user={}\npassword={secret}", sim::vsphere::USER);
            builder
                .config_file(file("vsphere.conf", format!("[VirtualCenter \"{origin}\"]\n{login}")))
        }
    }
}

/// The example in `docs/connections.md`.
struct Reqwest(reqwest::Client);

#[async_trait]
impl HttpTransport for Reqwest {
    async fn send(&self, request: Request<Bytes>) -> Sent {
        let request = request.try_into().map_err(TransportError::not_sent)?;
        match self.0.execute(request).await {
            Ok(response) => Ok(Response::<reqwest::Body>::from(response).map(ResponseBody::new)),
            Err(error) if error.is_connect() => Err(TransportError::not_sent(error)),
            Err(error) => Err(TransportError::no_answer(error)),
        }
    }
}

#[tokio::test]
async fn a_users_own_client_moves_a_disk_over_tcp() {
    let client = diskmoor_io::http::client(&Network::default(), &Tuning::default()).unwrap();
    for cloud in Cloud::ALL {
        let simulator = Simulator::builder(cloud.to_string().parse().unwrap()).start().await;
        let scene = Scene::on(*cloud, simulator.unwrap());
        let provider = scene.provider_on(Reqwest(client.clone()), Tuning::default()).await;
        scene.detach_if_stopped(&*provider).await.unwrap();
        assert!(!scene.is_attached());
    }
}
