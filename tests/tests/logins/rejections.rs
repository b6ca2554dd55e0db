//! Tokens and passwords that the cloud rejects.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use diskmoor::{
    Cloud, ErrorKind, HttpTransport, ResponseBody, TransportError, Tuning, async_trait,
};
use diskmoor_sim::{
    Power,
    unstable::{Class, Effect, Rewrite, Rule},
};
use futures::future::join_all;
use http::{Request, Response};
use tokio::time::sleep;

use crate::{on_clouds, scene::Scene};

/// Starts the instance as soon as the cloud has answered a write.
struct StartsAfterWrite(Scene);

#[async_trait]
impl HttpTransport for StartsAfterWrite {
    async fn send(
        &self,
        request: Request<Bytes>,
    ) -> Result<Response<ResponseBody>, TransportError> {
        let Scene { sim, instance, .. } = &self.0;
        let response = self.0.transport().send(request).await;
        if sim.counts().writes > 0 {
            sim.set_power(instance.as_str(), Power::Running).unwrap();
        }
        response
    }
}

on_clouds!(an_instance_that_starts_after_a_401_keeps_its_disk: aws gce azure openstack vsphere);
async fn an_instance_that_starts_after_a_401_keeps_its_disk(cloud: Cloud) {
    let scene = Scene::new(cloud).await;
    let provider = scene.provider_on(StartsAfterWrite(scene.clone()), Tuning::default()).await;
    scene.reject_the_next_write();
    let error = scene.detach_if_stopped(&*provider).await.unwrap_err();
    assert_eq!((error.kind(), error.may_have_happened()), (ErrorKind::Conflict, false), "{error}");
    assert_eq!((scene.sim.counts().writes, scene.is_attached()), (1, true));
}

on_clouds!(a_rejected_write_is_sent_again_only_after_a_read: aws gce azure openstack vsphere);
async fn a_rejected_write_is_sent_again_only_after_a_read(cloud: Cloud) {
    let scene = Scene::new(cloud).await;
    let provider = scene.provider_that_logs_in().await;
    scene.reject_the_next_write();
    provider.detach(&scene.instance, &scene.disk, &Default::default()).await.unwrap();
    let classes = classes(&scene);
    let before_writes: Vec<_> =
        classes.windows(2).filter(|pair| pair[1] == Class::Write).map(|pair| pair[0]).collect();
    assert_eq!((before_writes, scene.is_attached()), (vec![Class::Read; 2], false));
}

// A vSphere session has no lifetime that the provider knows of.
on_clouds!(a_detach_never_waits_for_a_login: aws gce azure openstack);
async fn a_detach_never_waits_for_a_login(cloud: Cloud) {
    // Every token expires at once, so each request that may log in does so.
    let scene = Scene::new(cloud).await;
    scene.source().is_expired = true;
    if cloud == Cloud::OpenStack {
        let expire = Rewrite(Arc::new(|mut answer| {
            let mut body: serde_json::Value = serde_json::from_slice(&answer.body).unwrap();
            body["token"]["expires_at"] = body["token"]["issued_at"].clone();
            answer.body = body.to_string().into();
            answer
        }));
        scene.inject(Rule::new(Effect::Rewrite(expire)).on(Class::Login));
    }
    scene.detach_if_stopped(&*scene.provider().await).await.unwrap();
    let classes = classes(&scene);
    let write = classes.iter().position(|class| *class == Class::Write).unwrap();
    let asked_after = scene.source().asked_after.clone();
    assert!(asked_after.len() > 1, "the token did not expire");
    assert!(classes[write - 1] == Class::Read && !asked_after.contains(&write), "{classes:?}");
}

on_clouds!(writes_that_are_always_rejected_end_in_an_error: aws gce azure openstack vsphere);
async fn writes_that_are_always_rejected_end_in_an_error(cloud: Cloud) {
    let scene = Scene::new(cloud).await;
    let provider = scene.provider_on(scene.transport(), Tuning::default().max_attempts(3)).await;
    scene.inject(Rule::new(Effect::BadLogin).on(Class::Write));
    let error = scene.detach_if_stopped(&*provider).await.unwrap_err();
    assert_eq!((error.kind(), error.may_have_happened()), (ErrorKind::Unauthenticated, false));
    assert_eq!(scene.sim.counts().writes, 3);
}

on_clouds!(reads_that_are_rejected_together_share_one_login: aws azure openstack vsphere);
async fn reads_that_are_rejected_together_share_one_login(cloud: Cloud) {
    let scene = Scene::new(cloud).await;
    let provider = scene.provider_that_logs_in().await;
    let instances: Vec<_> = (0..3).map(|_| scene.sim.add_instance().into()).collect();
    for logins in 1..=2 {
        for exists in join_all(instances.iter().map(|id| provider.instance_exists(id))).await {
            assert!(exists.unwrap());
        }
        assert_eq!(scene.logins(), logins);
        scene.sim.with(|stage| stage.world.auth.expire_tokens());
    }
}

on_clouds!(a_refused_password_waits_longer_each_time: openstack vsphere);
async fn a_refused_password_waits_longer_each_time(cloud: Cloud) {
    let scene = Scene::new(cloud).await;
    scene.source().is_wrong = true;
    let provider = scene.provider().await;
    // It is sent at about 0, 60 and 180 seconds.
    ask_every_second(&scene, &*provider, 300).await;
    assert_eq!(scene.logins(), 3);

    scene.source().is_wrong = false;
    assert!(provider.instance_exists(&scene.instance).await.unwrap(), "a new one is tried at once");
}

on_clouds!(a_proxys_refusal_is_no_wrong_password: openstack vsphere);
async fn a_proxys_refusal_is_no_wrong_password(cloud: Cloud) {
    let scene = Scene::new(cloud).await;
    let provider = scene.provider().await;
    let page = diskmoor_sim::unstable::Response::html(407, "<html>who are you?</html>");
    scene.inject(Rule::new(Effect::Answer(page)));
    provider.instance_exists(&scene.instance).await.unwrap_err();
    scene.sim.clear_faults();
    assert!(provider.instance_exists(&scene.instance).await.unwrap());
}

on_clouds!(a_refused_client_secret_waits_briefly: azure);
async fn a_refused_client_secret_waits_briefly(cloud: Cloud) {
    let scene = Scene::new(cloud).await;
    let provider = scene.provider_that_logs_in().await;
    scene.inject(Rule::new(Effect::BadLogin).on(Class::Login));
    // It is sent at about 0, 5, 15, 35, 65 and 95 seconds.
    ask_every_second(&scene, &*provider, 110).await;
    assert_eq!(scene.logins(), 6);

    scene.sim.clear_faults();
    sleep(Duration::from_secs(30)).await;
    assert!(provider.instance_exists(&scene.instance).await.unwrap());
}

async fn ask_every_second(scene: &Scene, provider: &dyn diskmoor::VolumeProvider, seconds: u32) {
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    for _ in 0..seconds {
        ticks.tick().await;
        let error = provider.instance_exists(&scene.instance).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unauthenticated, "{error}");
    }
}

fn classes(scene: &Scene) -> Vec<Class> {
    scene.sim.with(|stage| stage.log.requests.iter().map(|logged| logged.call.class).collect())
}
