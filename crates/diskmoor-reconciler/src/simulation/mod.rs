//! A seeded, deterministic simulation: the reconciler and the real engine over an in-memory cloud,
//! on a paused clock, under random placements, crashes and faults.
//!
//! `DISKMOOR_SEEDS=FIRST..END` chooses the seeds, as `cargo xtask simulate` does.

mod agent;
mod fences;
mod judge;
mod mutant;
mod provider;
mod slow_reads;
mod world;
mod wrong_account;

use std::ops::Range;

use mutant::Mutant;
use world::World;

const STEPS: u32 = 120;

/// Runs one seed, and gives its log, and the first broken invariant if there is one.
fn run(seed: u64, mutant: Mutant) -> (Vec<String>, Result<(), String>) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        let mut world = World::new(seed, mutant);
        let result = async {
            for _ in 0..STEPS {
                world.random_step().await?;
            }
            world.converge().await
        };
        let result = result.await;
        (world.log(), result)
    })
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("DISKMOOR_SEEDS") else { return 0..300 };
    let (first, end) = text.split_once("..").expect("DISKMOOR_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_seed_keeps_the_invariants_and_converges() {
    let seeds = seeds();
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for thread in 0..threads {
            let share = seeds.clone().skip(thread).step_by(threads);
            scope.spawn(|| {
                for seed in share {
                    if let (log, Err(broken)) = run(seed, Mutant::None) {
                        panic!("{}\nseed {seed}: {broken}", log.join("\n"));
                    }
                }
            });
        }
    });
}

#[test]
fn a_seed_always_goes_the_same_way() {
    for seed in 0..10 {
        let (log, _) = run(seed, Mutant::None);
        assert!(log.len() > STEPS as usize);
        assert_eq!(log, run(seed, Mutant::None).0, "seed {seed}");
    }
}

fn assert_caught(mutant: Mutant, expected: &str) {
    // Few seeds catch these two, so the search starts at one that is known to.
    let first = match mutant {
        Mutant::IgnoresARestart => 165,
        Mutant::IgnoresARecovery => 377,
        _ => 0,
    };
    let caught = |seed| run(seed, mutant).1.is_err_and(|broken| broken.contains(expected));
    let seed = (first..2000).chain(0..first).find(|seed| caught(*seed));
    let seed = seed.expect("no seed noticed the missing rule");
    println!("seed {seed} caught it");
    assert_eq!(run(seed, Mutant::None).1, Ok(()), "seed {seed} fails with the rule too");
}

#[test]
fn it_catches_an_attach_before_the_detach() {
    assert_caught(Mutant::AttachesBeforeDetaching, "while it is still attached to");
}

#[test]
fn it_catches_a_detach_without_a_withdrawal() {
    assert_caught(Mutant::DoesNotWithdraw, "while it is published there");
}

#[test]
fn it_catches_a_detach_without_a_report() {
    assert_caught(Mutant::DoesNotWaitForAReport, "while it is mounted there");
}

#[test]
fn it_catches_a_failover_that_ignores_a_restart() {
    assert_caught(Mutant::IgnoresARestart, "while it is mounted there");
}

#[test]
fn it_catches_a_fence_that_ignores_a_recovery() {
    assert_caught(Mutant::IgnoresARecovery, "is powered off while it is healthy");
}

#[test]
fn it_catches_a_group_that_is_split() {
    assert_caught(Mutant::IgnoresGroups, "splits its group");
}

#[test]
fn some_seeds_fence_and_some_hold_back() {
    let mut unseen =
        vec!["is powered off", "gave up powering off", "too few other", "limit of fenced"];
    for line in (0..300).flat_map(|seed| run(seed, Mutant::None).0) {
        unseen.retain(|words| !line.contains(words));
        if unseen.is_empty() {
            return;
        }
    }
    panic!("no seed says: {unseen:?}");
}
