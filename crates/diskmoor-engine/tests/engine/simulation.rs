//! Random callers against the engine on a paused clock, with forced detaches, power changes,
//! shutdowns, hung zones and operations, lost replies, stale reads and dropped calls. A seed decides everything.
//!
//! `DISKMOOR_SEEDS=FROM..TO` chooses the seeds, and `cargo xtask simulate --engine` runs many.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use diskmoor_core::*;
use diskmoor_engine::Engine;
use fastrand::Rng;
use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    model::Model,
    model_driver::{Flaw, ModelDriver, Style},
};

const CALLERS: usize = 10;
/// With ten callers, a seed makes a thousand attaches and detaches.
const CALLS_EACH: usize = 100;
const INSTANCES: [&str; 4] = ["a1", "a2", "b1", "b2"];
const DISKS: [&str; 5] = ["d1", "d2", "d3", "d4", "d5"];
/// How far reads lag in the style that has stale reads.
const LAG: Duration = Duration::from_secs(2);

struct Simulation {
    style: Style,
    flaw: Option<Flaw>,
    model: Arc<Mutex<Model>>,
    random: RefCell<Rng>,
    engine: RefCell<Option<Engine<ModelDriver>>>,
    /// How often each kind of thing happened.
    counts: RefCell<BTreeMap<&'static str, u64>>,
    /// Changes with every result and its time, so that two runs can be compared.
    digest: Cell<u128>,
    began: Instant,
}

#[derive(Debug, PartialEq)]
struct Outcome {
    violations: Vec<String>,
    counts: BTreeMap<&'static str, u64>,
    digest: u128,
}

fn run(seed: u64, flaw: Option<Flaw>) -> Outcome {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        let simulation = Simulation {
            style: [Style::Serial, Style::Grouping, Style::Parallel][seed as usize % 3],
            flaw,
            model: Arc::default(),
            random: RefCell::new(Rng::with_seed(seed)),
            engine: RefCell::default(),
            counts: RefCell::default(),
            digest: Cell::new(0),
            began: Instant::now(),
        };
        simulation.start_engine();
        tokio::select! {
            biased;
            _ = join_all((0..CALLERS).map(|_| simulation.caller())) => {}
            () = simulation.cause_trouble() => {}
            _ = join_all((0..2).map(|_| simulation.power_caller())) => {}
        }
        simulation.check_recovery().await;
        let violations = std::mem::take(&mut simulation.model().violations);
        Outcome { violations, counts: simulation.counts.take(), digest: simulation.digest.get() }
    })
}

impl Simulation {
    fn model(&self) -> MutexGuard<'_, Model> {
        self.model.lock().unwrap()
    }

    fn engine(&self) -> Engine<ModelDriver> {
        self.engine.borrow().clone().unwrap()
    }

    fn chance(&self, percent: u64) -> bool {
        self.below(100) < percent
    }

    fn below(&self, limit: u64) -> u64 {
        self.random.borrow_mut().u64(..limit)
    }

    fn up_to_seconds(&self, seconds: u64) -> Duration {
        Duration::from_millis(1 + self.below(seconds * 1000))
    }

    fn pick<T: From<&'static str>>(&self, names: &[&'static str]) -> T {
        names[self.below(names.len() as u64) as usize].into()
    }

    fn count(&self, what: &'static str) {
        *self.counts.borrow_mut().entry(what).or_default() += 1;
        let now = self.began.elapsed().as_millis();
        self.digest.set(self.digest.get().wrapping_mul(31).wrapping_add(now + what.len() as u128));
    }

    fn start_engine(&self) {
        let tuning = Tuning::default()
            .follow_limit(Duration::from_secs(90))
            .stuck_attach_after(Duration::from_secs(20));
        let seed = self.below(u64::MAX);
        let mut driver = ModelDriver::new(Arc::clone(&self.model), self.style, tuning, seed);
        driver.flaw = self.flaw;
        driver.lag = if self.style == Style::Parallel { LAG } else { Duration::ZERO };
        self.engine.replace(Some(Engine::new(driver)));
    }

    async fn caller(&self) {
        for _ in 0..CALLS_EACH {
            sleep(self.up_to_seconds(4)).await;
            let patience = if self.chance(15) { self.up_to_seconds(2) } else { Duration::MAX };
            if timeout(patience, self.call()).await.is_err() {
                self.count("dropped callers");
            }
        }
    }

    async fn call(&self) {
        let (engine, disk, asked) = (self.engine(), self.pick::<DiskId>(&DISKS), Instant::now());
        let holder = self.model().holders(&disk, asked).into_keys().next();
        let attaches = self.chance(if holder.is_some() { 30 } else { 80 });
        let instance = holder.filter(|_| self.chance(70)).unwrap_or_else(|| self.pick(&INSTANCES));
        let limit = self.up_to_seconds(40);
        let (result, goal, kind) = if attaches {
            let options = AttachOptions::default().timeout(limit);
            let result = engine.attach(&instance, &disk, &options).await.map(drop);
            (result, Some(AttachState::Attached), "attaches")
        } else {
            let options = (DetachOptions::default().timeout(limit))
                .force(self.style != Style::Serial && self.chance(30))
                .only_if_stopped(self.chance(30));
            let kind = match (options.force, options.only_if_stopped) {
                (true, _) => "forced detaches",
                (_, true) => "detaches if stopped",
                _ => "detaches",
            };
            (engine.detach(&instance, &disk, &options).await, None, kind)
        };
        self.count(if result.is_ok() { kind } else { "errors" });
        let mut model = self.model();
        if result.is_ok() && !model.states_since(&instance, &disk, asked).contains(&goal) {
            let (took, writes) = (asked.elapsed(), model.recent_writes(&disk));
            model.violations.push(format!(
                "false success: {kind}, {disk} {instance} in {took:?}, after {writes:?}"
            ));
        }
    }

    async fn power_caller(&self) {
        loop {
            sleep(self.up_to_seconds(30)).await;
            let (engine, instance, asked) =
                (self.engine(), self.pick::<InstanceId>(&INSTANCES), Instant::now());
            let (is_off, limit) = (self.chance(50), self.up_to_seconds(40));
            if self.chance(20) {
                self.model().slow_power.insert(instance.clone(), self.up_to_seconds(120));
            } else if self.chance(20) {
                self.model().lost_replies.insert(instance.as_str().into());
            }
            let call = async {
                match is_off {
                    true => engine
                        .power_off(&instance, &PowerOffOptions::default().timeout(limit))
                        .await
                        .map(drop),
                    false => {
                        engine.power_on(&instance, &PowerOnOptions::default().timeout(limit)).await
                    }
                }
            };
            let patience = if self.chance(15) { self.up_to_seconds(2) } else { Duration::MAX };
            let Ok(Ok(())) = timeout(patience, call).await else { continue };
            self.count(if is_off { "power-offs" } else { "power-ons" });
            let mut model = self.model();
            if model.last_power.get(&(instance.clone(), is_off)).is_none_or(|at| *at < asked) {
                model.violations.push(format!(
                    "false power: {instance}, off {is_off}, in {:?}",
                    asked.elapsed()
                ));
            }
        }
    }

    async fn cause_trouble(&self) {
        loop {
            sleep(self.up_to_seconds(6)).await;
            match self.below(100) {
                0..35 => {
                    let (instance, mut model) = (self.pick(&INSTANCES), self.model());
                    if !model.stopped.remove(&instance) {
                        model.stopped.insert(instance);
                    }
                }
                35..55 => {
                    self.count("lost replies");
                    self.model().lost_replies.insert(self.pick(&DISKS));
                }
                55..70 => {
                    self.count("hung operations");
                    self.model().slow_disks.insert(self.pick(&DISKS), self.up_to_seconds(120));
                }
                70..88 => {
                    use ErrorKind::*;
                    let kind = [Throttled, Unauthenticated, Denied][self.below(3) as usize];
                    let refusal = Error::new(kind, "refused").with_retryable(kind != Denied);
                    self.model().refusals.push(refusal);
                }
                88..96 => {
                    self.count("hung zones");
                    let zone = if self.chance(50) { 'a' } else { 'b' };
                    self.model().hang_zone(zone, self.up_to_seconds(45));
                }
                _ => {
                    self.count("shutdowns");
                    self.engine().shutdown(self.up_to_seconds(5)).await;
                    // A new process cannot know which of its reads are stale.
                    sleep(LAG).await;
                    self.start_engine();
                }
            }
        }
    }

    /// Once the trouble is over, the engine must be idle by itself, and every disk can be freed.
    async fn check_recovery(&self) {
        sleep(Duration::from_secs(600)).await;
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        if tasks > 0 {
            self.model().violations.push(format!("stuck: {tasks} tasks are left"));
        }
        if self.engine().scope().await.is_err() {
            self.start_engine();
        }
        self.model().end_trouble();
        for (disk, instance) in DISKS.iter().flat_map(|disk| INSTANCES.map(|on| (*disk, on))) {
            let (engine, options) = (self.engine(), DetachOptions::default());
            if let Err(error) = engine.detach(&instance.into(), &disk.into(), &options).await {
                self.model().violations.push(format!("stuck: {error}"));
            }
        }
    }
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("DISKMOOR_SEEDS") else { return 0..3 };
    let (from, to) = text.split_once("..").expect("DISKMOOR_SEEDS must be FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn every_seed_is_safe() {
    let mut counts = BTreeMap::<_, u64>::new();
    for seed in seeds() {
        let outcome = run(seed, None);
        assert!(outcome.violations.is_empty(), "seed {seed}: {:#?}", outcome.violations);
        for (what, count) in outcome.counts {
            *counts.entry(what).or_default() += count;
        }
    }
    println!("{counts:?}");
    // Three seeds cover the three styles. Each kind of success and of trouble must have occurred.
    assert!(seeds().count() < 3 || counts.len() == 12, "{counts:?}");
}

#[test]
fn a_seed_always_gives_the_same_history() {
    assert_eq!(run(2, None), run(2, None));
}

#[test]
fn each_check_catches_a_driver_that_breaks_its_rule() {
    for (flaw, rule) in [
        (Flaw::ReportsDetachesEarly, "false success"),
        (Flaw::HidesHolders, "second holder"),
        (Flaw::PausesBeforeSending, "stale power reading"),
        (Flaw::NeverLetsGo, "stuck"),
        (Flaw::TakesStoppingForStopped, "false power"),
    ] {
        let violations = run(0, Some(flaw)).violations;
        assert!(violations.iter().any(|violation| violation.starts_with(rule)), "{flaw:?}");
    }
}
