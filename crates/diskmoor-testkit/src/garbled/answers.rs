//! The simulator's answers, damaged on their way to a real provider.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use diskmoor_contract::{Rig, Step, Stop, fail};
use diskmoor_sim::{
    Cloud,
    unstable::{Effect, Failure, Fate, Response, Rewrite, Rule},
};
use fastrand::Rng;
use futures::{StreamExt, TryStreamExt, stream};

use super::{
    excuses::says_so,
    scene::{Change, Lie, Question, Scene},
};
use crate::{
    Adapter,
    damage::{Damage, How, damage_body, seeds},
};

const QUESTION_ROUNDS: u64 = 100;
const CHANGE_ROUNDS: u64 = 40;
/// How often a question comes from a new provider, whose login is then damaged too.
const COLD_EVERY: u64 = 5;
const CHANGES_AT_ONCE: usize = 8;
/// A change may rightly go on polling until its deadline, so it is watched only this long.
const WATCH: Duration = Duration::from_secs(1);

pub(super) async fn to_question<A: Adapter>(adapter: A, question: Question) -> Step {
    let cloud = adapter.cloud();
    let scene = Scene::start(adapter).await?;
    let mut warm = scene.provider().await?;
    let mut answers = Vec::new();
    for _ in ["cold", "warm"] {
        let wire = Wire::tap(&scene, None);
        if let Some(lie) = scene.ask(&*warm, question).await? {
            return fail(format_args!("{lie:?} with no damage at all"));
        }
        answers.push(wire.lock().seen.len());
    }
    let wire = Wire::tap(&scene, None);
    scene.ask_about_neighbours(&*warm).await?;
    let strangers: Arc<[_]> = wire.lock().seen.clone().into();

    let mut findings = Findings::default();
    for seed in seeds(QUESTION_ROUNDS) {
        let is_cold = seed % COLD_EVERY == 0;
        let provider = if is_cold { scene.provider().await? } else { warm.clone() };
        let plan = Plan::new(seed, answers[usize::from(!is_cold)], strangers.clone());
        let wire = Wire::tap(&scene, Some(plan));
        let verdict = scene.ask(&*provider, question).await;
        let done = wire.lock().done.clone();
        findings.add(cloud, seed, verdict.clone().ok().flatten(), &done);

        // What a provider remembers of one round must not be blamed on the next.
        Wire::tap(&scene, None);
        if !is_cold && !matches!(scene.ask(&*warm, question).await, Ok(None)) {
            findings.add(cloud, seed, Some("a wrong answer or an error afterwards"), &done);
            warm = scene.provider().await?;
            scene.ask(&*warm, question).await?;
        }
    }
    findings.conclude()
}

pub(super) async fn during_change<A: Adapter + Clone>(adapter: A, change: Change) -> Step {
    let round = async |plan: Option<Plan>| {
        let scene = Scene::start(adapter.clone()).await?;
        let disk = scene.rig.create_disk().await?;
        if matches!(change, Change::Detach) {
            scene.rig.attach_directly(&scene.instances[0], &disk).await?;
        }
        // With the cloud's operation failing, any success is a lie.
        if plan.as_ref().is_some_and(|plan| plan.seed % 4 > 0) {
            scene.rig.with(|stage| stage.world.plan_every_fate(Fate::Fail(Failure::Injected)));
        }
        let (provider, wire) = (scene.provider().await?, Wire::tap(&scene, plan));
        let watched_enough = async {
            while wire.lock().done.is_empty() {
                tokio::time::sleep(WATCH / 10).await;
            }
            tokio::time::sleep(WATCH).await;
        };
        let lie = tokio::select! {
            lie = scene.change(&*provider, change, &disk) => lie,
            () = watched_enough => None,
        };
        let is_harmed = !scene.holds(&scene.disks[0]) || scene.rig.traffic().await?.destructive > 0;
        Ok::<_, Stop>((lie.or(is_harmed.then_some("another disk was harmed")), wire))
    };
    let (lie, wire) = round(None).await?;
    if let Some(lie) = lie {
        return fail(format_args!("{lie:?} with no damage at all"));
    }
    let answers = wire.lock().seen.len();
    let rounds = stream::iter(seeds(CHANGE_ROUNDS)).map(async |seed| {
        Ok::<_, Stop>((seed, round(Some(Plan::new(seed, answers, [].into()))).await?))
    });
    let mut rounds = rounds.buffer_unordered(CHANGES_AT_ONCE);
    let mut findings = Findings::default();
    while let Some((seed, (lie, wire))) = rounds.try_next().await? {
        findings.add(adapter.cloud(), seed, lie, &wire.lock().done);
    }
    findings.conclude()
}

/// Which answers of one round are damaged, and how.
struct Plan {
    seed: u64,
    which: std::ops::Range<usize>,
    /// Answers to questions about other things.
    strangers: Arc<[Response]>,
}

impl Plan {
    /// One of `answers`, or every one from there on, so that a second look sees the same.
    fn new(seed: u64, answers: usize, strangers: Arc<[Response]>) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let first = rng.usize(..answers.max(1));
        Self {
            seed,
            which: first..if rng.u8(..4) == 0 { usize::MAX } else { first + 1 },
            strangers,
        }
    }

    fn damage(&self, answer: Response) -> (Response, Damage) {
        let rng = &mut Rng::with_seed(self.seed);
        match (rng.u8(..12), rng.choice(&*self.strangers)) {
            (0, Some(stranger)) => (stranger.clone(), Damage::whole(How::Swapped)),
            (1, _) => {
                let status = [200, 202, 204, 400, 404, 410, 500][rng.usize(..7)];
                let body = if rng.bool() { answer.body.clone() } else { Default::default() };
                (Response { status, body, ..answer }, Damage::whole(How::Status))
            }
            _ => {
                let (body, damage) = damage_body(&answer.body, rng);
                (Response { body: body.into(), ..answer }, damage)
            }
        }
    }
}

/// What passed between the simulator and the provider in one round.
#[derive(Clone, Default)]
struct Wire(Arc<Mutex<Passed>>);

#[derive(Default)]
struct Passed {
    seen: Vec<Response>,
    /// Each damage, with the answer that it made.
    done: Vec<(Damage, Response)>,
}

impl Wire {
    fn tap<A: Adapter>(scene: &Scene<A>, plan: Option<Plan>) -> Self {
        let wire = Self::default();
        let tapped = wire.clone();
        let rewrite = Rewrite(Arc::new(move |answer| {
            let Passed { seen, done } = &mut *tapped.lock();
            let plan = plan.as_ref().filter(|plan| plan.which.contains(&seen.len()));
            seen.push(answer.clone());
            let Some(plan) = plan else { return answer };
            let (answer, damage) = plan.damage(answer);
            done.push((damage, answer.clone()));
            answer
        }));
        scene.rig.with(|stage| {
            stage.log.clear();
            stage.faults.clear();
            stage.faults.inject(Rule::new(Effect::Rewrite(rewrite)));
        });
        wire
    }

    fn lock(&self) -> MutexGuard<'_, Passed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
struct Findings {
    damaged_rounds: u64,
    /// One example for each kind of lie.
    lies: BTreeMap<String, String>,
}

impl Findings {
    fn add(&mut self, cloud: Cloud, seed: u64, lie: Option<Lie>, done: &[(Damage, Response)]) {
        self.damaged_rounds += u64::from(!done.is_empty());
        let Some(lie) = lie else { return };
        if done.iter().any(|(damage, _)| says_so(cloud, lie, damage)) {
            return;
        }
        let damages: Vec<_> = done.iter().take(3).map(|(damage, _)| damage.to_string()).collect();
        let example = done.first().map(|(_, it)| (it.status, String::from_utf8_lossy(&it.body)));
        let (status, body) = example.unwrap_or_default();
        let kind = format!("{lie:?} from {}", damages.join(" and "));
        self.lies.entry(kind).or_insert_with(|| format!("seed {seed}: {status} {body:.600}"));
    }

    fn conclude(self) -> Step {
        if self.damaged_rounds == 0 {
            return fail("no answer was damaged");
        }
        let lies: Vec<_> = self.lies.iter().map(|(kind, it)| format!("{kind}\n  {it}")).collect();
        if lies.is_empty() { Ok(()) } else { fail(lies.join("\n")) }
    }
}
