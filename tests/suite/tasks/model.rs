//! Random graphs under runners that race, stall and are killed, beside a model of which runs there must be.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering};

use fastrand::Rng;
use lakebed_format::store::{Fault, Operation};

use super::settle;
use crate::fixture::Fixture;

struct Task {
    after: Vec<usize>,
    is_resumed: bool,
    is_broken: bool,
}

/// The tasks that do their work in one run. Each is after tasks of lower numbers only.
fn successes(tasks: &[Task]) -> BTreeSet<usize> {
    let mut done = BTreeSet::new();
    for (number, task) in tasks.iter().enumerate() {
        if task.is_resumed && !task.is_broken && task.after.iter().all(|earlier| done.contains(earlier)) {
            done.insert(number);
        }
    }
    done
}

fn create(lake: &mut Fixture, rng: &mut Rng) -> Vec<Task> {
    lake.script("CREATE TABLE done (task INT, hour BIGINT); CREATE TABLE broken (task INT, word STRING)");
    let task = |number: usize| {
        let after = Vec::from_iter(BTreeSet::from_iter((0..number.min(2)).map(|_| rng.usize(..number))));
        let names = Vec::from_iter(after.iter().map(|earlier| format!("t{earlier}"))).join(", ");
        let start = if number == 0 {
            "SCHEDULE = 'USING CRON 0 * * * *'".to_owned()
        } else {
            format!("AFTER {names}")
        };
        lake.sql(&format!(
            "CREATE TASK t{number} {start} RETRIES = {} AS $$
               INSERT INTO done VALUES ({number}, datediff('hour', TIMESTAMPTZ '2027-01-01', scheduled_time()));
               SELECT CAST(word AS INT) FROM (SELECT word FROM broken WHERE task = {number} LIMIT 1) $$",
            rng.u8(..2)
        ));
        lake.sql(&format!("ALTER TASK t{number} RESUME"));
        Task { after, is_resumed: true, is_broken: false }
    };
    (0..4).map(task).collect()
}

/// Lets a runner work until something happens to it, just before or after one of its commits.
fn disturbed_run(lake: &Fixture, rng: &mut Rng) {
    let (mut runner, puts, wanted) = (lake.scheduler(), AtomicU32::new(0), rng.u32(..9));
    let count = move |operation, path: &str| {
        let is_commit = operation == Operation::Put && path.ends_with(".commit");
        (is_commit, puts.fetch_add(is_commit.into(), Ordering::Relaxed))
    };
    match rng.u8(..4) {
        // Another runner gets in between, perhaps for so long that it takes this one for dead.
        choice @ (0 | 1) => {
            let (mut rival, store) = (lake.scheduler(), lake.store.clone());
            lake.interrupt(
                move |operation, path| count(operation, path) == (true, wanted),
                move || {
                    store.clock().jump(i64::from(choice) * 20_000_000);
                    settle(&mut rival);
                },
            );
        }
        // The runner is killed, and its last put has arrived or not.
        choice => lake.store.inject(move |operation, path| match count(operation, path) {
            (true, number) if number == wanted => {
                Some(if choice == 2 { Fault::LostReply } else { Fault::Fail })
            }
            (_, number) => (number > wanted).then_some(Fault::Fail),
        }),
    }
    (0..8).for_each(|_| drop(runner.run_due_in_turn()));
    drop(runner);
    lake.store.inject(|_, _| None);
}

#[test]
fn each_run_happens_exactly_once_whatever_becomes_of_the_runners() {
    let mut takeovers = 0;
    for seed in 0..std::env::var("LAKEBED_TASK_SEEDS").map_or(6, |count| count.parse().unwrap()) {
        let (mut lake, mut rng, mut hour, mut expected) =
            (Fixture::new(), Rng::with_seed(seed), 0, Vec::new());
        lake.set_clock("2027-01-01 00:10:00");
        let (mut tasks, mut survivor) = (create(&mut lake, &mut rng), lake.scheduler());
        for _ in 0..8 {
            let number = rng.usize(..tasks.len());
            let task = &mut tasks[number];
            match rng.u8(..6) {
                0 => task.is_resumed = !task.is_resumed,
                1 => task.is_broken = !task.is_broken,
                _ => (task.is_resumed, task.is_broken) = (true, false),
            }
            lake.sql(&format!("ALTER TASK t{number} {}", if task.is_resumed { "RESUME" } else { "SUSPEND" }));
            lake.sql(&format!("DELETE FROM broken WHERE task = {number}"));
            lake.sql(&format!("INSERT INTO broken SELECT {number}, 'x' WHERE {}", task.is_broken));
            hour += [1, 1, 1, 30][rng.usize(..4)];
            lake.set_clock(&format!("2027-01-{:02} {:02}:10:00", 1 + hour / 24, hour % 24));
            expected.extend(successes(&tasks).into_iter().map(|task| format!("{hour} {task}")));
            disturbed_run(&lake, &mut rng);
            for _ in 0..4 {
                lake.pass_seconds(40);
                settle(&mut survivor);
            }
            assert_eq!(lake.sql("SELECT hour, task FROM done ORDER BY ALL"), expected, "seed {seed}");
        }
        let recorded = "SELECT datediff('hour', TIMESTAMPTZ '2027-01-01', scheduled_time), substr(name, 2) \
                        FROM system.tasks.runs WHERE state = 'SUCCEEDED' ORDER BY ALL";
        assert_eq!(lake.sql(recorded), expected, "seed {seed}");
        takeovers += lake.sql("SELECT 1 FROM system.tasks.runs WHERE error LIKE '%stopped answering'").len();
        lake.assert_sound(&format!("seed {seed}"));
    }
    assert!(takeovers > 0);
}
