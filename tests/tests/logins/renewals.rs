//! Tokens that age, and sources of credentials that hang.

use std::{sync::Arc, time::Duration};

use diskmoor::{Cloud, ErrorKind, Tuning, VolumeProvider};
use diskmoor_sim::unstable::{Class, Effect, Rule};
use tokio::time::{Instant, sleep};

use crate::{
    on_clouds,
    scene::{HOUR, Scene},
};

const SECOND: Duration = Duration::from_secs(1);

/// A provider whose token has four minutes left, which is due for renewal on every cloud.
async fn with_an_aging_token(cloud: Cloud) -> (Scene, Arc<dyn VolumeProvider>) {
    let scene = Scene::new(cloud).await;
    let provider = scene.provider_that_logs_in().await;
    assert!(provider.instance_exists(&scene.instance).await.unwrap());
    sleep(HOUR - 240 * SECOND).await;
    (scene, provider)
}

/// Asks once a second, and expects each answer without delay.
async fn keep_asking(scene: &Scene, provider: &dyn VolumeProvider, seconds: u32) {
    for _ in 0..seconds {
        let asked = Instant::now();
        assert!(provider.instance_exists(&scene.instance).await.unwrap());
        assert!(asked.elapsed() < SECOND, "the call waited for {:?}", asked.elapsed());
        sleep(SECOND).await;
    }
}

on_clouds!(an_aging_token_is_renewed_once: aws azure openstack);
async fn an_aging_token_is_renewed_once(cloud: Cloud) {
    let (scene, provider) = with_an_aging_token(cloud).await;
    keep_asking(&scene, &*provider, 3).await;
    assert_eq!(scene.logins(), 2);
    sleep(300 * SECOND).await;
    keep_asking(&scene, &*provider, 1).await;
    assert_eq!(scene.logins(), 2);
}

on_clouds!(a_good_token_is_used_while_its_renewal_hangs: aws azure openstack);
async fn a_good_token_is_used_while_its_renewal_hangs(cloud: Cloud) {
    let (scene, provider) = with_an_aging_token(cloud).await;
    scene.source().hangs = cloud == Cloud::Aws;
    scene.inject(Rule::new(Effect::Stall).on(Class::Login));
    // Each try times out after 30 seconds, and the next comes 30 seconds after that.
    keep_asking(&scene, &*provider, 100).await;
    assert_eq!(scene.logins(), 3);
    scene.detach_if_stopped(&*provider).await.unwrap();

    sleep(240 * SECOND).await;
    let error = provider.instance_exists(&scene.instance).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout, "an expired token is not used: {error}");
}

on_clouds!(a_good_token_is_used_while_its_renewal_fails: azure openstack);
async fn a_good_token_is_used_while_its_renewal_fails(cloud: Cloud) {
    for effect in [Effect::BadLogin, Effect::ServerError] {
        let (scene, provider) = with_an_aging_token(cloud).await;
        scene.inject(Rule::new(effect).on(Class::Login));
        keep_asking(&scene, &*provider, 25).await;
        assert_eq!(scene.logins(), 2);
    }
}

on_clouds!(a_source_that_never_returns_is_given_up: aws gce azure openstack vsphere);
async fn a_source_that_never_returns_is_given_up(cloud: Cloud) {
    let scene = Scene::new(cloud).await;
    let tuning = Tuning::default().request_timeout(7 * SECOND).max_attempts(1);
    let provider = scene.provider_on(scene.transport(), tuning).await;
    scene.source().hangs = true;
    let asked = Instant::now();
    let error = provider.instance_exists(&scene.instance).await.unwrap_err();
    assert_eq!((error.kind(), asked.elapsed().as_secs()), (ErrorKind::Timeout, 7), "{error}");

    scene.source().hangs = false;
    assert!(provider.instance_exists(&scene.instance).await.unwrap());
}
