//! Tokens, TLS, and application default credentials.
//!
//! Default credentials are only ever loaded in a child process whose metadata address is a fake on
//! loopback, and whose home folder is empty.

use std::{env, fs, path::Path, process::ExitCode, time::Duration};

use diskmoor_contract::{Rig, Setup, Step};
use diskmoor_core::{AttachOptions, ErrorKind, Result, Tuning, VolumeProvider};
use diskmoor_gce::GceBuilder;
use diskmoor_sim::unstable::{Auth, Effect};
use serde_json::{Value, json};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use crate::scene::Scene;

pub(crate) const CHILD: &str = "DISKMOOR_GCE_CHILD";
const METADATA_TOKEN: &str = "/computeMetadata/v1/instance/service-accounts/default/token";

/// If this process is such a child: asks whether an instance exists, and prints the result.
pub(crate) fn run_as_child() -> Option<ExitCode> {
    let arguments = env::var(CHILD).ok()?;
    assert!(env::var("GCE_METADATA_HOST").is_ok_and(|host| host.starts_with("127.0.0.1:")));
    let (endpoint, instance) = arguments.split_once(' ')?;
    let ask = async {
        let tuning = Tuning::default().max_attempts(2).timeout(Duration::from_secs(120));
        let builder = GceBuilder::from_env()?.tuning(tuning);
        let gce =
            if endpoint.is_empty() { builder } else { builder.endpoint(endpoint) }.build().await?;
        let exists =
            if instance.is_empty() { false } else { gce.instance_exists(&instance.into()).await? };
        Result::<_>::Ok(format!("exists={exists} {gce:?}"))
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    println!("{}", runtime.block_on(ask).unwrap_or_else(|error| format!("{error} {error:#?}")));
    Some(ExitCode::SUCCESS)
}

pub(crate) struct Login {
    pub(crate) scene: Scene,
    /// The metadata server, and the token endpoint that a credentials file names.
    pub(crate) google: MockServer,
    pub(crate) home: tempfile::TempDir,
}

impl Login {
    pub(crate) async fn new() -> Step<Self> {
        let google = MockServer::builder().start().await;
        Ok(Self { scene: Scene::new().await?, google, home: tempfile::tempdir()? })
    }

    /// Answers one request for `path` with `token`, or with a good one.
    pub(crate) async fn grant(&self, path: &str, token: Option<&str>) {
        let good = || self.scene.with(|stage| stage.world.auth.issue_token());
        let token = token.map_or_else(good, str::to_owned);
        let body = json!({"access_token": token, "expires_in": 3600, "token_type": "Bearer"});
        let reply = ResponseTemplate::new(200).insert_header("Metadata-Flavor", "Google");
        let mock = Mock::given(matchers::path(path)).respond_with(reply.set_body_json(body));
        mock.up_to_n_times(1).mount(&self.google).await;
    }

    pub(crate) async fn paths_asked(&self) -> Vec<String> {
        let requests = self.google.received_requests().await.unwrap_or_default();
        requests.iter().map(|request| request.url.path().to_owned()).collect()
    }

    pub(crate) fn file(&self, name: &str, content: &Value) -> Step<std::path::PathBuf> {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(&path, content.to_string())?;
        Ok(path)
    }

    async fn run(&self, file: Option<&Path>) -> Step<String> {
        self.run_for(self.scene.vm.as_str(), file).await
    }

    async fn run_for(&self, instance: &str, file: Option<&Path>) -> Step<String> {
        let file = file.map(|file| ("GOOGLE_APPLICATION_CREDENTIALS", file.to_str().unwrap()));
        self.run_with(instance, file.as_slice()).await
    }

    pub(crate) async fn run_with(
        &self,
        instance: &str,
        variables: &[(&str, &str)],
    ) -> Step<String> {
        let output = tokio::process::Command::new(env::current_exe()?)
            .env_clear()
            .env(CHILD, format!("{} {instance}", self.scene.rig.sim().endpoint()))
            .env("HOME", self.home.path())
            .env("GCE_METADATA_HOST", self.google.address().to_string())
            .envs(variables.iter().copied())
            .kill_on_drop(true)
            .output()
            .await?;
        let text = String::from_utf8([output.stdout, output.stderr].concat())?;
        assert!(output.status.success() && !text.contains(Auth::MARKER), "{text}");
        Ok(text)
    }
}

pub(crate) async fn the_metadata_server_is_asked_at_the_first_request() -> Step {
    let login = Login::new().await?;
    login.grant(METADATA_TOKEN, None).await;
    login.run_for("", None).await?;
    assert!(login.paths_asked().await.is_empty(), "building sends nothing");
    let output = login.run(None).await?;
    assert!(output.starts_with("exists=true"), "{output}");
    assert_eq!(login.paths_asked().await, [METADATA_TOKEN]);
    Ok(())
}

pub(crate) async fn a_cached_token_that_compute_refuses_is_replaced() -> Step {
    let login = Login::new().await?;
    login.grant(METADATA_TOKEN, Some("revoked")).await;
    login.grant(METADATA_TOKEN, None).await;
    let output = login.run(None).await?;
    assert!(output.starts_with("exists=true"), "{output}");
    Ok(())
}

pub(crate) async fn with_no_credentials_the_error_says_what_to_set() -> Step {
    let login = Login::new().await?;
    let output = login.run(None).await?;
    assert!(output.contains("Unauthenticated"), "{output}");
    assert!(output.contains("GOOGLE_APPLICATION_CREDENTIALS"), "{output}");
    assert!(login.scene.calls().is_empty());
    Ok(())
}

pub(crate) async fn gclouds_login_is_used_with_its_quota_project() -> Step {
    let login = Login::new().await?;
    login.grant("/token", None).await;
    let user = json!({
        "type": "authorized_user",
        "client_id": "id",
        "client_secret": Auth::MARKER,
        "refresh_token": Auth::MARKER,
        "quota_project_id": "billing",
        "token_uri": format!("{}/token", login.google.uri()),
    });
    login.file(".config/gcloud/application_default_credentials.json", &user)?;
    let output = login.run(None).await?;
    assert!(output.starts_with("exists=true"), "{output}");
    assert_eq!(login.paths_asked().await, ["/token"]);
    let request = &login.scene.requests("instances.get")[0];
    assert_eq!(request.header("x-goog-user-project"), Some("billing"));
    Ok(())
}

pub(crate) async fn a_key_file_signs_its_own_token() -> Step {
    let login = Login::new().await?;
    let key = json!({
        "type": "service_account",
        "client_email": "disks@sim-project.iam.gserviceaccount.com",
        "private_key_id": "1",
        "private_key": rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?.serialize_pem(),
        "project_id": "sim-project",
    });
    // The simulator knows no keys, so it is told what to answer.
    let vm = json!({"id": "1", "status": "RUNNING", "selfLink": login.scene.vm.as_str()});
    login.scene.answer_once("instances.get", 200, &vm);
    let output = login.run(Some(&login.file("key.json", &key)?)).await?;
    assert!(output.starts_with("exists=true") && !output.contains("PRIVATE KEY"), "{output}");
    let request = &login.scene.requests("instances.get")[0];
    assert_eq!(request.bearer_token().unwrap().split('.').count(), 3);
    assert!(login.paths_asked().await.is_empty());
    Ok(())
}

pub(crate) async fn a_bad_credentials_file_is_named_and_not_quoted() -> Step {
    let login = Login::new().await?;
    login.grant(METADATA_TOKEN, None).await;
    let missing = login.home.path().join("missing.json");
    let garbled = login.file("garbled.json", &json!({"type": Auth::MARKER}))?;
    for file in [missing, garbled] {
        let output = login.run(Some(&file)).await?;
        assert!(output.contains(file.to_str().unwrap()), "{output}");
    }
    assert!(login.paths_asked().await.is_empty(), "there is no falling back on another identity");
    Ok(())
}

pub(crate) async fn a_token_file_can_be_rotated() -> Step {
    let scene = Scene::new().await?;
    let file = tempfile::NamedTempFile::new()?;
    let renew = || fs::write(&file, scene.with(|stage| stage.world.auth.issue_token()) + "\r\n");
    renew()?;
    let gce = scene.builder().token_file(file.path()).build().await?;
    assert!(gce.instance_exists(&scene.vm).await?);

    scene.with(|stage| stage.world.auth.expire_tokens());
    let error = gce.instance_exists(&scene.vm).await.unwrap_err();
    assert_eq!((error.kind(), scene.calls().len()), (ErrorKind::Unauthenticated, 2));
    renew()?;
    assert!(gce.instance_exists(&scene.vm).await?);
    Ok(())
}

pub(crate) async fn a_write_that_meets_a_401_goes_out_again_with_the_newer_token() -> Step {
    let scene = Scene::new().await?;
    scene.once("instances.attachDisk", Effect::BadLogin);
    scene.attach(&scene.disk).await?;
    assert_eq!(scene.writes(), 2);
    Ok(())
}

pub(crate) async fn a_token_source_that_hangs_is_given_up() -> Step {
    let scene = Scene::new().await?;
    let tuning = Tuning::default().request_timeout(Duration::from_millis(20)).max_attempts(1);
    let gce = scene.builder().token_source(std::future::pending).tuning(tuning).build().await?;
    let error = gce.instance_exists(&scene.vm).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Timeout && error.message().contains("token"), "{error}");
    Ok(())
}

pub(crate) async fn a_disk_moves_over_tls() -> Step {
    let scene = Scene::new().await?;
    let gce = scene.rig.provider_with(Setup::TrustedTls, Tuning::default()).await?;
    gce.attach(&scene.vm, &scene.disk, &AttachOptions::default()).await?;
    gce.detach(&scene.vm, &scene.disk, &Default::default()).await?;
    assert!(scene.requests("instances.detachDisk")[0].origin.starts_with("https://"));
    Ok(())
}
