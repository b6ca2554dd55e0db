//! Recording from a real account, through the live check, which knows what is safe there.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use diskmoor_contract::live::{Check, Event};
use diskmoor_contract::{Case, Step, cases, fail, skip};
use diskmoor_core::{DiskId, InstanceId, Result, Tuning, VolumeProvider};

use super::{Recording, Session, Upstream};
use crate::lock;

impl Recording {
    /// Records the cases that are safe on a real account in `folder`. `build` makes a provider for
    /// an origin. If `interrupt` ends first, the disk is freed and nothing is written.
    pub async fn of_account<F>(
        &self,
        folder: &Path,
        upstream: Upstream,
        (instances, disk): ([InstanceId; 2], DiskId),
        build: impl Fn(&str) -> F + Send + Sync + 'static,
        interrupt: impl Future<Output = ()>,
    ) -> Step
    where
        F: Future<Output = Result<Arc<dyn VolumeProvider>>> + Send + 'static,
    {
        // The check's observer is made before any case begins, and so is not recorded.
        let running = Arc::new(Mutex::new(None::<Step<Session>>));
        let (current, origin) = (running.clone(), upstream.origin.clone());
        let check = Check::new(instances, disk, move || {
            let tape = lock(&current).iter().flatten().next().map(|session| session.tape.clone());
            let provider = build(tape.as_ref().map_or(&origin, |tape| &tape.proxy.origin));
            async move {
                let provider = provider.await?;
                Ok(match tape {
                    Some(tape) => Arc::new(tape.wrap(provider, Tuning::default().max_attempts)),
                    None => provider,
                })
            }
        });

        let not_run = |case: Case| (case.name(), skip("it is not safe on a real account"));
        let mut runs: BTreeMap<_, _> = cases().into_iter().map(not_run).collect();
        let follow = |event: Event<'_>| match event {
            Event::Began(_) => *lock(&running) = Some(Session::start(upstream.clone())),
            Event::Ended(row) => {
                let run = match lock(&running).take() {
                    Some(session) => {
                        session.and_then(|s| s.finish(self, row.case, row.outcome.clone()))
                    }
                    None => skip(row.outcome.reason().unwrap_or_default()),
                };
                runs.insert(row.case, run);
            }
            _ => {}
        };
        let report = check.write(true).run(interrupt, follow).await?;
        match report.not_restored {
            Some(error) => fail(format_args!("the disk may not be free again: {error}")),
            None if report.stopped => fail("interrupted; the disk is free"),
            None => self.keep(folder, runs),
        }
    }
}
