//! The cases, one file to a clause.

use diskmoor_core::{AttachOptions, AttachState, DetachOptions, Tuning};

use crate::{Case, Rig, Step, fail};

/// Every case, in the order of the clauses.
pub fn cases() -> Vec<Case> {
    vec![Case { name: "c06_attach_and_detach", clause: 6, body: |rig| Box::pin(round_trip(rig)) }]
}

async fn round_trip(rig: &dyn Rig) -> Step {
    let provider = rig.provider(Tuning::default()).await?;
    let (instance, disk) = (rig.create_instance().await?, rig.create_disk().await?);
    provider.attach(&instance, &disk, &AttachOptions::default()).await?;
    if rig.holders(&disk).await?.get(&instance) != Some(&AttachState::Attached) {
        return fail("attach returned before the disk was attached");
    }
    provider.detach(&instance, &disk, &DetachOptions::default()).await?;
    if !rig.holders(&disk).await?.is_empty() {
        return fail("detach returned before the disk was free");
    }
    Ok(())
}
