//! Credentials, scopes, catalogs and microversions.

use std::{fs, path::Path};

use diskmoor_contract::{Rig, Step};
use diskmoor_core::{AttachOptions, ErrorKind, InstanceId, Network, VolumeProvider};
use diskmoor_openstack::{Credentials, OpenStack, OpenStackBuilder};
use diskmoor_sim::unstable::{
    Auth, Class, Effect, Rule,
    openstack::{APPLICATION_CREDENTIAL, OTHER_PROJECT, PROJECT, PROJECT_ID, REGION, USER, attr},
};
use futures::future::join_all;

use crate::scene::{Scene, refused, tuning};

fn secret(scene: &Scene) -> String {
    scene.with(|stage| stage.world.auth.secret())
}

/// A provider from `path`, which uses no proxy whatever the environment says.
async fn from_file(path: &Path) -> Step<OpenStack> {
    Ok(OpenStackBuilder::from_file(path)?
        .network(Network::default())
        .tuning(tuning())
        .build()
        .await?)
}

pub(crate) async fn a_401_reads_the_rotated_file_over_tls_with_a_private_ca() -> Step {
    let scene = Scene::new().await?;
    let (client, folder) = (scene.rig.tls_client(tuning())?, tempfile::tempdir()?);
    let (path, ca) = (folder.path().join("cloud.conf"), folder.path().join("ca.pem"));
    fs::write(&ca, client.sim.ca_pem().unwrap())?;
    let save = |trust: &str| {
        let login =
            format!("username={USER}\npassword=\"{}\"\ntenant-id={PROJECT_ID}", secret(&scene));
        fs::write(&path, format!("[Global]\nauth-url={}/v3/\n{login}\n{trust}\n", client.endpoint))
    };
    save("")?;
    let untrusted = from_file(&path).await?.instance_exists(&scene.server).await.unwrap_err();
    assert!(untrusted.message().contains("unknown authority"), "{untrusted}");
    save("tls-insecure = true")?;
    assert!(from_file(&path).await?.instance_exists(&scene.server).await?);

    let trust = format!("ca-file={}", ca.display());
    save(&trust)?;
    let provider = from_file(&path).await?;
    provider.attach(&scene.server, &scene.volume, &AttachOptions::default()).await?;
    scene.with(|stage| stage.world.auth.rotate());
    refused(provider.instance_exists(&scene.server).await, ErrorKind::Unauthenticated);
    save(&trust)?;
    assert!(provider.instance_exists(&scene.server).await?);
    Ok(())
}

pub(crate) async fn a_deleted_application_credential_is_not_a_deleted_server() -> Step {
    let scene = Scene::new().await?;
    let credentials = Credentials::application(APPLICATION_CREDENTIAL, secret(&scene));
    let scene =
        Scene { provider: scene.builder().credentials(credentials).build().await?, ..scene };
    scene.attach().await?;
    scene.set_world(attr::NO_APPLICATION_CREDENTIAL, "true");
    scene.with(|stage| stage.world.auth.expire_tokens());
    refused(scene.power().await, ErrorKind::Unauthenticated);
    refused(scene.detach().await, ErrorKind::Unauthenticated);
    Ok(())
}

pub(crate) async fn many_callers_share_one_login_good_or_bad() -> Step {
    let scene = Scene::new().await?;
    // Ten minutes or less makes osauth's own types log in for every request.
    scene.set_world(attr::TOKEN_SECONDS, "590");
    let wrong = Credentials::password(USER, "wrong").project(PROJECT);
    let refused_provider = scene.builder().credentials(wrong).build().await?;
    assert!(join_all((0..20).map(|_| refused_provider.scope())).await.iter().all(Result::is_err));
    assert_eq!(scene.calls("log_in"), 1, "repeated bad logins can lock an account");
    assert!(join_all((0..20).map(|_| scene.provider.scope())).await.iter().all(Result::is_ok));
    scene.attach().await?;
    assert_eq!(scene.calls("log_in"), 2);
    Ok(())
}

pub(crate) async fn an_aging_token_is_replaced_before_it_is_refused() -> Step {
    let scene = Scene::new().await?;
    scene.set_world(attr::TOKEN_SECONDS, "2");
    scene.provider.scope().await?;
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    scene.provider.scope().await?;
    assert_eq!(scene.calls("log_in"), 2);
    Ok(())
}

pub(crate) async fn a_write_that_meets_a_401_is_sent_again_after_a_login() -> Step {
    let scene = Scene::new().await?;
    scene.with(|stage| stage.faults.inject(Rule::new(Effect::BadLogin).on(Class::Write).times(1)));
    scene.attach().await?;
    assert_eq!([scene.calls("log_in"), scene.calls("attach_volume")], [2, 2]);
    Ok(())
}

pub(crate) async fn another_project_looks_like_deletion_unless_it_is_pinned() -> Step {
    let scene = Scene::new().await?;
    let astray = || {
        scene
            .builder()
            .credentials(Credentials::password(USER, secret(&scene)).project(OTHER_PROJECT))
    };
    assert!(!astray().build().await?.instance_exists(&scene.server).await?);
    for pin in [PROJECT, PROJECT_ID] {
        refused(
            astray().pin_account(pin).build().await?.instance_exists(&scene.server).await,
            ErrorKind::InvalidInput,
        );
        assert!(
            scene.builder().pin_account(pin).build().await?.instance_exists(&scene.server).await?
        );
    }
    let unscoped =
        scene.builder().credentials(Credentials::password(USER, secret(&scene))).build().await?;
    assert!(
        refused(unscoped.instance_exists(&scene.server).await, ErrorKind::InvalidInput)
            .message()
            .contains("no project")
    );
    Ok(())
}

pub(crate) async fn a_rotation_into_another_project_is_refused() -> Step {
    let scene = Scene::new().await?;
    let sim = scene.rig.sim().clone();
    let source = move || {
        let (rotations, secret) =
            sim.with(|stage| (stage.world.auth.rotations(), stage.world.auth.secret()));
        let project = if rotations == 0 { PROJECT } else { OTHER_PROJECT };
        std::future::ready(Ok(Credentials::password(USER, secret).project(project)))
    };
    let provider = scene.builder().credentials_source(source).build().await?;
    assert!(provider.instance_exists(&scene.server).await?);
    scene.with(|stage| stage.world.auth.rotate());
    refused(provider.instance_exists(&scene.server).await, ErrorKind::InvalidInput);
    Ok(())
}

pub(crate) async fn a_region_is_chosen_by_the_user_and_never_guessed() -> Step {
    let scene = Scene::new().await?;
    scene.set_world(attr::TWO_REGIONS, "true");
    assert!(
        refused(scene.power().await, ErrorKind::InvalidInput)
            .message()
            .contains("RegionOne, RegionTwo")
    );
    let regional = InstanceId::from(format!("openstack://{REGION}/{}", scene.server));
    let home = scene.builder().pin_region(REGION).build().await?;
    assert!(home.instance_exists(&regional).await?);
    let scope = home.scope().await?;
    assert_eq!(
        (scope.account.as_deref(), scope.region.as_deref()),
        (Some(PROJECT_ID), Some(REGION))
    );
    for region in ["RegionTwo", "Nowhere"] {
        let away = scene.builder().pin_region(region).build().await?;
        refused(away.instance_exists(&regional).await, ErrorKind::InvalidInput);
    }
    Ok(())
}

pub(crate) async fn an_older_nova_is_spoken_to_in_its_own_version() -> Step {
    let scene = Scene::new().await?;
    scene.set_world(attr::NOVA_VERSION, "2.53");
    scene.set_world(attr::CINDER_TYPE, "block-storage");
    scene.attach().await?;
    assert_eq!(
        scene.with(|stage| stage
            .log
            .requests
            .iter()
            .filter(|logged| logged.response.as_ref().is_some_and(|answer| answer.status == 406))
            .count()),
        1
    );
    let scene = Scene { volume: scene.rig.create_shared_disk().await?, ..scene };
    assert!(refused(scene.attach().await, ErrorKind::Unsupported).to_string().contains("2.60"));
    Ok(())
}

pub(crate) async fn an_attach_answered_with_202_is_followed_to_its_end() -> Step {
    let scene = Scene::new().await?;
    let accepted = Effect::Answer(diskmoor_sim::unstable::Response::empty(202));
    scene.with(|stage| stage.faults.inject(Rule::new(accepted).on(Class::Write)));
    let begins_late = async {
        scene.until_calls("show_volume", 10).await;
        scene.with(|stage| stage.begin_attach(scene.server.as_str(), scene.volume.as_str()));
    };
    tokio::join!(scene.attach(), begins_late).0?;
    assert_eq!(scene.writes(), 1);
    Ok(())
}

pub(crate) async fn a_bad_setting_is_refused_before_any_request() -> Step {
    let scene = Scene::new().await?;
    let with_password = format!("https://ada:{}@127.0.0.1/v3", Auth::MARKER);
    for (builder, words) in [
        (OpenStack::builder(), "OS_AUTH_URL"),
        (OpenStack::builder().endpoint("127.0.0.1"), "OS_USERNAME"),
        (scene.builder().endpoint("ftp://127.0.0.1"), "https://"),
        (scene.builder().endpoint(with_password), "user name or a password"),
        (scene.builder().interface("private"), "public, internal or admin"),
        (scene.builder().pin_account(" "), "must not be empty"),
    ] {
        let shown = format!("{builder:?}");
        let message = refused(builder.build().await, ErrorKind::InvalidInput).to_string();
        assert!(message.contains(words) && !(shown + &message).contains(Auth::MARKER), "{message}");
    }
    assert_eq!(scene.rig.traffic().await?.requests, 0);
    Ok(())
}
