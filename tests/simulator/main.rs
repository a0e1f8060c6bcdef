//! Runs the real code as several processes on one failing store, and holds it to a model. A history
//! follows from its seed alone. `LAKEBED_SEEDS=7..8` runs one, and `LAKEBED_TRACE=1` prints its steps.
//!
//! | module | job |
//! |---|---|
//! | `world` | who runs next, and what goes wrong |
//! | `store` | one process's view of the store and the clock |
//! | `model` | the rows at each version, and which commits may be |
//! | `write`, `read`, `process` | what a process does, and what it may be told |
//! | `audit` | what must hold when all is calm again |
//! | `branches`, `backups` | histories with a branch, its merges and backups, with their own steps and audit |
//! | `tasks` | histories of schedulers, with their own steps and audit |

mod audit;
mod backups;
mod branches;
mod model;
mod process;
mod read;
mod store;
mod tasks;
mod world;
mod write;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, mpsc};

use lakebed_format::Resources;
use rayon::ThreadPool;

use branches::BRANCHES;
use process::{Process, Scenario};
use tasks::TASKS;
use world::{PROCESSES, World};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TABLES: Scenario = Scenario { set_up: write::set_up, steps: &process::STEPS, audit: audit::audit };

/// How often each thing has happened.
type Counts = BTreeMap<String, u64>;

/// Each process works on one thread, so the world decides the order of all that it does.
fn pools() -> Vec<Arc<ThreadPool>> {
    (0..PROCESSES).map(|_| Resources::new_pool(1).unwrap()).collect()
}

/// Returns the counts and a digest of the store's operations, or what went wrong.
fn history(
    scenario: &'static Scenario,
    seed: u64,
    pools: &[Arc<ThreadPool>],
) -> Result<(Counts, u64), String> {
    let (world, (done, all_done)) = (World::new(seed), mpsc::channel::<()>());
    pools[0].install(|| Process::new(&world, 0, &pools[0]).attempt("set up", scenario.set_up));
    world.start();
    // Each draws from the world's randomness, which the first one to run does too.
    let processes: Vec<_> =
        pools.iter().enumerate().map(|(number, pool)| Process::new(&world, number, pool)).collect();
    for (mut process, pool) in processes.into_iter().zip(pools) {
        let done = done.clone();
        pool.spawn(move || {
            process.run(scenario);
            drop(done);
        });
    }
    drop(done);
    all_done.recv().unwrap_err();
    world.calm_down();
    pools[0].install(|| Process::new(&world, 0, &pools[0]).attempt("audit", scenario.audit));
    world.finish()
}

/// Runs the histories of `quick_seeds`, in which each of the things in `expected` must happen, or those of `LAKEBED_SEEDS`.
fn run_all(scenario: &'static Scenario, quick_seeds: Range<u64>, expected: &str) {
    let stated = std::env::var("LAKEBED_SEEDS").ok().map(|range| {
        let (first, end) = range.split_once("..").expect("LAKEBED_SEEDS is like 0..1000");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let (pools, mut totals) = (pools(), Counts::new());
    for seed in stated.clone().unwrap_or(quick_seeds) {
        let (counts, _) = history(scenario, seed, &pools).unwrap_or_else(|failure| {
            panic!("seed {seed}: {failure}\nLAKEBED_SEEDS={seed}..{} repeats it", seed + 1)
        });
        counts.into_iter().for_each(|(what, count)| *totals.entry(what).or_default() += count);
    }
    totals.iter().for_each(|(what, count)| println!("{count:>10} {what}"));
    let missed: Vec<_> = expected.split(", ").filter(|what| !totals.contains_key(*what)).collect();
    assert!(stated.is_some() || missed.is_empty(), "no history had {missed:?}");
}

#[test]
fn histories_agree_with_the_model() {
    let expected = "write: ok, write: Conflict, write: DuplicateKey, write: OutcomeUnknown, write: Expired, write: Storage, \
        consume: ok, consume: Conflict, restore: ok, clone: ok, tag: ok, read: ok, read: Expired, export: ok, optimize: ok, \
        VACUUM, OPTIMIZE, power loss, kill, stall, clock jump, full disk, late put, put below the floor, \
        insert: ok, offer, turn, shared record";
    run_all(&TABLES, 0..200, expected);
}

#[test]
fn branches_and_backups_lose_nothing() {
    let expected = "fork: ok, write on branch: ok, write on branch: Conflict, merge: ok, merge: Conflict, merge: Invalid, \
        drop branch: ok, read branch: ok, backup: ok, backup: Storage, read backup: ok, restored, restored earlier, VACUUM, \
        OPTIMIZE, power loss, kill, stall, clock jump, full disk, late put";
    run_all(&BRANCHES, 0..200, expected);
}

#[test]
fn the_writes_of_a_task_happen_exactly_once() {
    let expected =
        "task: SUCCEEDED, task: SKIPPED, task: TAKEN OVER, feed: ok, power loss, kill, stall, clock jump";
    run_all(&TASKS, 0..24, expected);
}

#[test]
fn a_seed_gives_the_same_history_again() {
    let pools = pools();
    for (scenario, seed) in
        (0..5).map(|seed| (&TABLES, seed)).chain([(&TASKS, 0), (&TASKS, 2), (&BRANCHES, 0), (&BRANCHES, 2)])
    {
        assert_eq!(history(scenario, seed, &pools), history(scenario, seed, &pools), "seed {seed}");
    }
}
