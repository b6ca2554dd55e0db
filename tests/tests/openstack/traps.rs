//! States that only OpenStack has, on the real services.

use std::{
    future::ready,
    sync::{Arc, Mutex},
    time::Duration,
};

use diskmoor_contract::{Rig, Step};
use diskmoor_core::{
    AttachOptions, AttachState, Attachment, DetachOptions, DiskId, ErrorKind, InstanceId,
    PowerState, Presence, Result, Tuning, VolumeProvider,
};
use diskmoor_openstack::{Credentials, OpenStack};
use serde_json::json;

use crate::{
    cloud::{Cloud, Lab, text, until},
    lock,
    rig::LabRig,
};

/// A server that no later case gets, and a free volume.
struct Pair {
    rig: LabRig,
    provider: OpenStack,
    server: InstanceId,
    volume: DiskId,
}

impl Pair {
    async fn new(lab: &'static Lab) -> Step<Self> {
        let rig = LabRig::start(lab).await?;
        let provider = rig.builder(Tuning::default()).build().await?;
        Ok(Self {
            provider,
            server: rig.create_instance().await?,
            volume: rig.create_disk().await?,
            rig,
        })
    }

    async fn attach_to(&self, server: &InstanceId) -> Result<Attachment> {
        self.provider.attach(server, &self.volume, &AttachOptions::default()).await
    }

    async fn detach(&self) -> Result<()> {
        self.provider.detach(&self.server, &self.volume, &DetachOptions::default()).await
    }

    async fn is_attached(&self) -> Result<bool> {
        let answers = self
            .provider
            .disks_are_attached(&self.server, std::slice::from_ref(&self.volume))
            .await?;
        Ok(answers[&self.volume])
    }

    async fn expect_kept_from_others(&self) -> Step {
        let refusal = self.attach_to(&self.rig.create_instance().await?).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::AttachedElsewhere, "{refusal}");
        assert_eq!(refusal.holders(), std::slice::from_ref(&self.server));
        Ok(())
    }

    async fn expect_status(&self, status: &str) -> Step {
        assert_eq!(self.rig.cloud.volume(self.volume.as_str()).await?["status"], status);
        Ok(())
    }
}

pub(crate) async fn a_shelved_server_keeps_its_volume_until_it_is_detached(
    lab: &'static Lab,
) -> Step {
    let pair = Pair::new(lab).await?;
    pair.attach_to(&pair.server).await?;
    pair.rig.cloud.act(pair.server.as_str(), "shelve", "SHELVED_OFFLOADED").await?;
    pair.expect_status("reserved").await?;
    assert_eq!(
        pair.provider.power_state(&pair.server).await?,
        Presence::Present(PowerState::Stopped)
    );
    assert!(pair.is_attached().await?);
    pair.attach_to(&pair.server).await?;
    pair.expect_kept_from_others().await?;
    pair.detach().await?;
    pair.expect_status("available").await?;

    // The lab's Nova attaches within one zone only, and an offloaded server is in none.
    let refusal = pair.attach_to(&pair.server).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::InvalidInput, "{refusal}");
    Ok(())
}

pub(crate) async fn a_stale_reservation_is_named_and_then_cleared(lab: &'static Lab) -> Step {
    let pair = Pair::new(lab).await?;
    let reservation = json!({"attachment": {"volume_uuid": pair.volume.as_str(), "instance_uuid": pair.server.as_str()}});
    pair.rig.cloud.post("cinder/attachments", reservation).await?;
    pair.expect_kept_from_others().await?;
    pair.attach_to(&pair.server).await?;
    pair.detach().await?;
    pair.expect_status("available").await
}

pub(crate) async fn a_volume_that_an_operator_reset_is_still_held(lab: &'static Lab) -> Step {
    let pair = Pair::new(lab).await?;
    pair.attach_to(&pair.server).await?;
    let reset = json!({"os-reset_status": {"status": "available", "attach_status": "detached"}});
    let operator = Cloud::of(lab, "admin").await?;
    // Cinder allows this only to a service, which the lab's administrator also is.
    operator.post(&format!("cinder/volumes/{}/action", pair.volume), reset).await?;
    assert!(pair.is_attached().await?);
    pair.expect_kept_from_others().await?;
    let refusal = pair.detach().await.unwrap_err();
    assert!(refusal.kind() == ErrorKind::Conflict && !refusal.is_retryable(), "{refusal}");
    Ok(())
}

pub(crate) async fn another_projects_server_keeps_its_record(lab: &'static Lab) -> Step {
    let pair = Pair::new(lab).await?;
    // Cinder takes any server's ID, so this is the record that an administrator's attach begins with.
    let other = Cloud::of(lab, "other").await?;
    let stranger = other.create_server(None).await?;
    let reservation =
        json!({"attachment": {"volume_uuid": pair.volume.as_str(), "instance_uuid": stranger}});
    pair.rig.cloud.post("cinder/attachments", reservation).await?;
    let pair = Pair { server: stranger.into(), ..pair };
    let refusal = pair.detach().await.unwrap_err();
    assert!(refusal.message().contains("another project"), "{refusal}");
    pair.expect_status("reserved").await?;
    other.remove(&format!("nova/servers/{}", pair.server)).await
}

pub(crate) async fn a_name_that_is_a_uuid_is_not_a_deleted_server(lab: &'static Lab) -> Step {
    let pair = Pair::new(lab).await?;
    let (name, path) = (uuid::Uuid::new_v4().to_string(), format!("nova/servers/{}", pair.server));
    pair.rig.cloud.call(reqwest::Method::PUT, &path, json!({"server": {"name": name}})).await?;
    let refusal = pair.provider.instance_exists(&name.into()).await.unwrap_err();
    assert!(refusal.message().contains(pair.server.as_str()), "{refusal}");
    Ok(())
}

pub(crate) async fn a_locked_server_refuses_changes(lab: &'static Lab) -> Step {
    let pair = Pair::new(lab).await?;
    pair.rig.cloud.begin(pair.server.as_str(), "lock").await?;
    let refusal = pair.attach_to(&pair.server).await.unwrap_err();
    assert!(
        refusal.kind() == ErrorKind::Conflict && refusal.message().contains("locked"),
        "{refusal}"
    );
    Ok(())
}

pub(crate) async fn nova_itself_refuses_a_volume_from_another_zone(lab: &'static Lab) -> Step {
    let pair = Pair::new(lab).await?;
    let pair = Pair { volume: pair.rig.create_distant_disk().await?, ..pair };
    let refusal = pair.attach_to(&pair.server).await.unwrap_err();
    assert_eq!(
        (refusal.kind(), refusal.cloud_code()),
        (ErrorKind::InvalidInput, Some("badRequest")),
        "{refusal}"
    );
    assert!(refusal.request_id().is_some());
    Ok(())
}

pub(crate) async fn a_rollback_is_confirmed_by_the_servers_action(lab: &'static Lab) -> Step {
    let pair = Pair::new(lab).await?;
    lab.steer(pair.server.as_str(), "fail", true)?;
    let failure = pair.attach_to(&pair.server).await.unwrap_err();
    assert_eq!(failure.cloud_code(), Some("compute_attach_volume"), "{failure}");
    pair.expect_status("available").await
}

pub(crate) async fn a_detach_outlasts_an_abandoned_attach_that_is_queued_unseen(
    lab: &'static Lab,
) -> Step {
    let pair = Pair::new(lab).await?;
    let (rig, ahead) = (&pair.rig, pair.rig.create_disk().await?);
    rig.hold_operations().await?;
    let theirs = json!({"volumeAttachment": {"volumeId": ahead.as_str()}});
    rig.cloud.post(&format!("nova/servers/{}/os-volume_attachments", pair.server), theirs).await?;
    until("theirs is under way", || async {
        Ok(rig.cloud.volume(ahead.as_str()).await?["status"] == "attaching")
    })
    .await?;
    tokio::select! {
        early = pair.attach_to(&pair.server) => panic!("the attach did not wait its turn: {early:?}"),
        sent = until("ours is sent", || async { Ok(rig.traffic().await?.writes == 1) }) => sent?,
    }
    pair.expect_status("available").await?;

    let release = async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        rig.release_operations().await
    };
    let (detached, released) = tokio::join!(pair.detach(), release);
    detached?;
    released?;
    assert_eq!(rig.traffic().await?.writes, 2, "the attach went through, and was undone");
    assert_eq!(rig.holders(&ahead).await?[&pair.server], AttachState::Attached);
    pair.expect_status("available").await
}

/// The simulator does the same, and the provider sends one write at a time because of it.
pub(crate) async fn nova_runs_one_servers_detaches_one_at_a_time(lab: &'static Lab) -> Step {
    let pair = Pair::new(lab).await?;
    let (cloud, ahead) = (&pair.rig.cloud, pair.rig.create_disk().await?);
    let volumes = [ahead.as_str(), pair.volume.as_str()];
    for volume in volumes {
        cloud.attach(pair.server.as_str(), volume).await?;
    }
    lab.steer(ahead.as_str(), "hold", true)?;
    for volume in volumes {
        cloud
            .delete(&format!("nova/servers/{}/os-volume_attachments/{volume}", pair.server))
            .await?;
        // A detach that nothing holds up is over in well under this.
        tokio::time::sleep(Duration::from_secs(4)).await;
    }
    let behind = cloud.volume(pair.volume.as_str()).await;
    lab.steer(ahead.as_str(), "hold", false)?;
    assert_eq!(behind?["status"], "detaching");
    for volume in volumes {
        until("it is detached", || async {
            Ok(cloud.volume(volume).await?["status"] == "available")
        })
        .await?;
    }
    Ok(())
}

pub(crate) async fn an_application_credential_works_is_rotated_and_is_deleted(
    lab: &'static Lab,
) -> Step {
    let pair = Pair::new(lab).await?;
    let cloud = &pair.rig.cloud;
    let collection = format!("keystone/users/{}/application_credentials", cloud.login.user);
    let create = async || -> Step<(String, Credentials)> {
        let wish = json!({"application_credential": {"name": uuid::Uuid::new_v4().to_string()}});
        let made = cloud.post(&collection, wish).await?["application_credential"].take();
        let id = text(&made["id"])?;
        Ok((format!("{collection}/{id}"), Credentials::application(id, text(&made["secret"])?)))
    };
    let (first_path, first) = create().await?;
    let current = Arc::new(Mutex::new(first));
    let source = Arc::clone(&current);
    let builder = pair
        .rig
        .builder(Tuning::default())
        .credentials_source(move || ready(Ok(lock(&source).clone())));
    let provider = builder.build().await?;
    provider.attach(&pair.server, &pair.volume, &AttachOptions::default()).await?;

    cloud.delete(&first_path).await?;
    pair.rig.inject(diskmoor_contract::Fault::ExpireLogins).await?;
    let refusal = provider.instance_exists(&pair.server).await.unwrap_err();
    assert_eq!(
        (refusal.kind(), refusal.cloud_code()),
        (ErrorKind::Unauthenticated, Some("Not Found")),
        "{refusal}"
    );

    let (_, second) = create().await?;
    *lock(&current) = second;
    provider.detach(&pair.server, &pair.volume, &DetachOptions::default()).await?;
    pair.expect_status("available").await
}
