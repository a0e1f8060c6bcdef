//! Histories in which every process is a scheduler. One task moves the rows of a stream, and two after it count and note
//! the run. Whatever happens, each step's writes must be there once if its record says that it succeeded, and else not at all.

use std::sync::{Arc, Mutex};

use lakebed_compaction::{Vacuum, check};
use lakebed_format::convert::value_text;
use lakebed_format::lock;
use lakebed_jobs::Scheduler;
use lakebed_sql::Session;
use lakebed_table::{ErrorKind, Lake, Result};

use crate::process::{Process, Scenario};

const SECOND_MICROS: i64 = 1_000_000;

const SET_UP: [&str; 11] = [
    "CREATE TABLE source (stamp BIGINT) PROPERTIES (max_stream_lag = '1000 days')",
    "CREATE TABLE sink (stamp BIGINT)",
    "CREATE TABLE noted (task STRING, at TIMESTAMPTZ)",
    "CREATE TABLE counter AS SELECT 0 AS runs",
    "CREATE STREAM fed ON TABLE source",
    "CREATE TASK move SCHEDULE = '10 seconds' RETRIES = 1 AS $$
       INSERT INTO sink SELECT stamp FROM fed; INSERT INTO noted VALUES ('move', scheduled_time()) $$",
    "CREATE TASK count AFTER move AS $$
       UPDATE counter SET runs = runs + 1; INSERT INTO noted VALUES ('count', scheduled_time()) $$",
    "CREATE TASK last AFTER move, count AS INSERT INTO noted VALUES ('last', scheduled_time())",
    "ALTER TASK last RESUME",
    "ALTER TASK count RESUME",
    "ALTER TASK move RESUME",
];

/// Each of these gives the rows that break a promise. The history keeps a record for 30 days.
const BREACHES: [&str; 6] = [
    "SELECT task, at FROM noted GROUP BY ALL HAVING count(*) > 1",
    "SELECT runs FROM counter WHERE runs <> (SELECT count(*) FROM noted WHERE task = 'count')",
    "SELECT at FROM noted GROUP BY at
     HAVING string_agg(task, ' ' ORDER BY task) NOT IN ('move', 'count move', 'count last move')",
    "SELECT name, scheduled_time FROM system.tasks.runs WHERE state = 'SUCCEEDED' EXCEPT ALL SELECT * FROM noted",
    "SELECT * FROM noted WHERE at > now() - INTERVAL 20 DAY
     EXCEPT ALL SELECT name, scheduled_time FROM system.tasks.runs WHERE state = 'SUCCEEDED'",
    "(FROM source EXCEPT ALL FROM sink) UNION ALL (FROM sink EXCEPT ALL FROM source)",
];

pub const TASKS: Scenario = Scenario {
    set_up: |_, lake| SET_UP.iter().try_for_each(|sql| session(lake)?.execute(sql).map(drop)),
    steps: &[
        ("schedule", [12, 12], schedule),
        ("feed", [2, 4], feed),
        ("vacuum", [1, 1], |_, lake| Vacuum::lake(lake).run().map(drop)),
    ],
    audit,
};

/// A thread that compacts would not wait for its turn.
fn session(lake: &Lake) -> Result<Session> {
    let mut session = Session::new(lake.clone());
    session.execute("SET auto_compaction = false").map(|_| session)
}

/// A scheduler that works on the one thread of its process.
fn scheduler(lake: &Lake, report: impl FnMut(Result<String>) + Send + 'static) -> Result<Scheduler> {
    let session = session(lake)?;
    Scheduler::with_bookkeeper(&session, &session, report)
}

/// The first value of each row of `sql`.
fn values(lake: &Lake, sql: &str) -> Result<Vec<String>> {
    let mut session = session(lake)?;
    // Outside a transaction, a query in a bucket starts a thread.
    session.execute("BEGIN")?;
    let batches = session.execute(sql)?.into_rows()?.collect::<Result<Vec<_>>>()?;
    Ok(batches
        .iter()
        .flat_map(|batch| (0..batch.num_rows()).map(|row| value_text(batch.column(0), row)))
        .collect())
}

fn feed(process: &mut Process, lake: &Lake) -> Result<()> {
    let stamp = process.world.state().model.stamp();
    session(lake)?.execute(&format!("INSERT INTO source VALUES ({stamp})")).map(drop)
}

fn schedule(process: &mut Process, lake: &Lake) -> Result<()> {
    process.world.state().now_micros += process.rng.i64(0..12 * SECOND_MICROS);
    let reports = Arc::<Mutex<Vec<Result<String>>>>::default();
    let collected = reports.clone();
    let mut scheduler = scheduler(lake, move |report| lock(&collected).push(report))?;
    (0..process.rng.u8(1..5)).try_for_each(|_| scheduler.run_due_in_turn().map(drop))?;
    for error in lock(&reports).iter().filter_map(|report| report.as_ref().err()) {
        assert!(!matches!(error.kind(), ErrorKind::Internal | ErrorKind::Corrupt), "{error}");
    }
    Ok(())
}

fn audit(process: &mut Process, lake: &Lake) -> Result<()> {
    // A process whose clock was ahead has left times that lie in the future.
    let latest_micros = lake.snapshot()?.time_micros() + 5 * 86_400 * SECOND_MICROS;
    let mut scheduler = scheduler(lake, drop)?;
    for _ in 0..2 {
        let mut state = process.world.state();
        state.now_micros = state.now_micros.max(latest_micros) + 60 * SECOND_MICROS;
        drop(state);
        (0..5).try_for_each(|_| scheduler.run_due_in_turn().map(drop))?;
    }
    for sql in BREACHES {
        let rows = values(lake, sql)?;
        assert!(rows.is_empty(), "{sql} gives {rows:?}");
    }
    assert!(check(lake)?.is_empty());
    let outcomes = "SELECT if(error LIKE '%stopped answering', 'TAKEN OVER', state) FROM system.tasks.runs";
    let outcomes = values(lake, outcomes)?;
    outcomes
        .iter()
        .for_each(|outcome| process.world.state().count(&format!("task: {}", outcome.trim_matches('\''))));
    Ok(())
}
