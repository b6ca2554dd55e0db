//! How cases end on rigs that do little, or go wrong.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use diskmoor_contract::{
    Outcome, Rig, Step, cases, fail,
    memory::{MemoryCloud, MemoryRig},
};
use diskmoor_core::{AttachState, DiskId, InstanceId, Tuning, VolumeProvider, async_trait};

#[derive(Clone, Copy, PartialEq)]
enum Mishap {
    None,
    Panic,
    Hang,
    CannotCleanUp,
}

/// Only the required methods, and cleaning up.
struct Minimal {
    full: MemoryRig,
    mishap: Mishap,
    cleaned: AtomicU32,
}

impl Minimal {
    fn new(mishap: Mishap) -> Self {
        Self { full: MemoryRig::new(MemoryCloud::default()), mishap, cleaned: AtomicU32::new(0) }
    }
}

#[async_trait]
impl Rig for Minimal {
    async fn provider(&self, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        match self.mishap {
            Mishap::Panic => std::panic::resume_unwind(Box::new("on purpose")),
            Mishap::Hang => std::future::pending().await,
            _ => self.full.provider(tuning).await,
        }
    }

    async fn create_instance(&self) -> Step<InstanceId> {
        self.full.create_instance().await
    }

    async fn create_disk(&self) -> Step<DiskId> {
        self.full.create_disk().await
    }

    async fn holders(&self, disk: &DiskId) -> Step<BTreeMap<InstanceId, AttachState>> {
        self.full.holders(disk).await
    }

    async fn clean_up(&self) -> Step {
        self.cleaned.fetch_add(1, Ordering::Relaxed);
        if self.mishap == Mishap::CannotCleanUp { fail("no way") } else { Ok(()) }
    }
}

pub(crate) async fn names_are_unique_and_show_the_clause() -> Step {
    let names: BTreeSet<_> = cases().iter().map(|case| case.name()).collect();
    assert_eq!(names.len(), cases().len());
    assert!(cases().iter().all(|c| c.name().starts_with(&format!("c{:02}_", c.clause()))));
    Ok(())
}

pub(crate) async fn a_minimal_rig_passes_or_skips_with_a_reason() -> Step {
    let mut passed = 0;
    for case in cases() {
        match case.run(&Minimal::new(Mishap::None)).await {
            Outcome::Passed => passed += 1,
            Outcome::Skipped(reason) => assert!(!reason.is_empty(), "{case:?}"),
            Outcome::Failed(reason) => panic!("{case:?}: {reason}"),
        }
    }
    assert!((25..cases().len() / 2).contains(&passed), "{passed} passed");
    Ok(())
}

pub(crate) async fn clauses_15_and_17_ask_nothing_of_a_rig_that_has_not_opted_in() -> Step {
    for case in cases().into_iter().filter(|case| matches!(case.clause(), 15 | 17)) {
        let cloud = MemoryCloud::default();
        // Building a provider would panic, and anything made would show in the cloud.
        let rig = Minimal { full: MemoryRig::new(cloud.clone()), ..Minimal::new(Mishap::Panic) };
        assert!(matches!(case.run(&rig).await, Outcome::Skipped(_)), "{case:?}");
        assert!(cloud.power(&"instance-0".into()).is_gone(), "{case:?}");
    }
    Ok(())
}

pub(crate) async fn a_mishap_fails_the_case_and_the_rig_still_cleans_up() -> Step {
    for (mishap, reason) in [
        (Mishap::Panic, "panicked: on purpose"),
        (Mishap::Hang, "still running after 300s"),
        (Mishap::CannotCleanUp, "cannot clean up: no way"),
    ] {
        let rig = Minimal::new(mishap);
        assert_eq!(cases()[0].run(&rig).await, Outcome::Failed(reason.to_owned()));
        assert_eq!(rig.cleaned.into_inner(), 1);
    }
    Ok(())
}
