//! When tasks run.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lakebed_format::store::Operation;

use super::settle;
use crate::fixture::Fixture;

/// A lake at `start`, whose task `t` notes the time of each of its runs.
fn scheduled(start: &str, clauses: &str) -> Fixture {
    let mut lake = Fixture::new();
    lake.set_clock(start);
    lake.sql("CREATE TABLE runs (at TIMESTAMPTZ)");
    lake.sql(&format!("CREATE TASK t {clauses} AS INSERT INTO runs VALUES (scheduled_time())"));
    lake.sql("ALTER TASK t RESUME");
    lake
}

fn times(lake: &mut Fixture) -> Vec<String> {
    lake.sql("SELECT strftime(at, '%m-%d %H:%M:%S') FROM runs ORDER BY at")
}

/// The times in UTC at which a schedule runs in the `hours` after `start`. A backfill must find the same.
fn times_of(expression: &str, start: &str, hours: i64) -> Vec<String> {
    let mut lake = scheduled(start, &format!("SCHEDULE = 'USING CRON {expression}'"));
    let mut scheduler = lake.scheduler();
    for _ in 0..hours * 4 {
        lake.pass_seconds(900);
        settle(&mut scheduler);
    }
    let found = times(&mut lake);
    lake.script("ALTER TASK t SUSPEND; DELETE FROM runs");
    lake.sql(&format!("EXECUTE TASK t FROM '{start}' TO TIMESTAMPTZ '{start}' + INTERVAL {hours} HOUR"));
    assert_eq!(times(&mut lake), found);
    found
}

#[test]
fn a_time_that_the_clocks_skip_runs_once_as_the_gap_ends() {
    let found = times_of("30 2 * * * America/New_York", "2027-03-13 05:01:00", 52);
    assert_eq!(found, ["03-13 07:30:00", "03-14 07:00:00", "03-15 06:30:00"]);
}

#[test]
fn a_time_that_the_clocks_repeat_runs_once() {
    let found = times_of("30 1 * * * America/New_York", "2027-11-06 05:01:00", 52);
    assert_eq!(found, ["11-06 05:30:00", "11-07 05:30:00", "11-08 06:30:00"]);
}

#[test]
fn an_hourly_schedule_runs_in_both_passes_of_a_repeated_hour() {
    let found = times_of("15 0 * * * * America/New_York", "2027-11-07 04:01:00", 4);
    assert_eq!(found, ["11-07 05:00:15", "11-07 06:00:15", "11-07 07:00:15", "11-07 08:00:15"]);
}

#[test]
fn after_a_long_stop_there_is_one_run_for_the_latest_time() {
    for (schedule, expected) in [
        ("1 hour", &["03-14 07:10:00", "03-14 08:10:00"][..]),
        ("USING CRON 30 2 * * * America/New_York", &["03-14 07:00:00"]),
    ] {
        let mut lake = scheduled("2027-03-01 00:10:00", &format!("SCHEDULE = '{schedule}'"));
        for time in ["07:20", "08:20", "06:20", "08:30"] {
            lake.set_clock(&format!("2027-03-14 {time}:00"));
            settle(&mut lake.scheduler());
        }
        assert_eq!(times(&mut lake), expected);
    }
}

#[test]
fn the_times_of_a_suspension_are_not_made_up_for() {
    let mut lake = scheduled("2027-01-01 00:10:00", "SCHEDULE = 'USING CRON 0 * * * *'");
    let mut scheduler = lake.scheduler();
    lake.sql("ALTER TASK t SUSPEND");
    lake.pass_hours(5);
    settle(&mut scheduler);
    lake.sql("ALTER TASK t RESUME");
    settle(&mut scheduler);
    assert_eq!(lake.sql("SELECT state, next_time FROM (SHOW TASKS)"), ["ACTIVE 2027-01-01 06:00:00 UTC"]);
    lake.pass_hours(1);
    settle(&mut scheduler);
    assert_eq!(times(&mut lake), ["01-01 06:00:00"]);
}

#[test]
fn a_run_that_is_due_while_the_last_is_going_is_skipped_and_recorded() {
    let mut lake = scheduled("2027-01-01 00:00:00", "SCHEDULE = '5 seconds'");
    let (mut scheduler, mut rival, store) = (lake.scheduler(), lake.scheduler(), lake.store.clone());
    lake.pass_seconds(5);
    scheduler.run_due_in_turn().unwrap();
    // The first put claims the step, and the second commits the task's row.
    let puts = AtomicUsize::new(0);
    let is_commit = move |operation, path: &str| {
        operation == Operation::Put && path.ends_with(".commit") && puts.fetch_add(1, Ordering::Relaxed) == 1
    };
    lake.interrupt(is_commit, move || {
        store.clock().jump(5_000_000);
        settle(&mut rival);
    });
    settle(&mut scheduler);
    assert_eq!(times(&mut lake), ["01-01 00:00:05"]);
    let skipped = "SELECT second(scheduled_time), log FROM system.tasks.runs WHERE state = 'SKIPPED'";
    assert_eq!(lake.sql(skipped), ["10 the last run was still going"]);
}

#[test]
fn a_failed_attempt_is_tried_again_after_a_pause_and_only_the_last_counts_as_failing() {
    let mut lake = Fixture::new();
    lake.script("CREATE TASK t SCHEDULE = '1 day' RETRIES = 2 AS FROM missing; ALTER TASK t RESUME");
    let mut scheduler = lake.scheduler();
    let standing = "SELECT last_state, error_message IS NOT NULL FROM (SHOW TASKS)";
    lake.pass_hours(24);
    settle(&mut scheduler);
    assert_eq!(lake.task_history(), ["t FAILED 1", "t WAITING 1"]);
    assert_eq!(lake.sql(standing), ["WAITING false"]);
    for _ in 0..3 {
        lake.pass_seconds(3);
        settle(&mut scheduler);
    }
    assert_eq!(lake.task_history(), ["t FAILED 1", "t FAILED 2", "t FAILED 3"]);
    assert_eq!(lake.sql(standing), ["FAILED true"]);
}

#[test]
fn a_task_that_waits_for_data_commits_nothing_while_it_waits() {
    let mut lake = Fixture::new();
    lake.script(
        "CREATE TABLE a (n INT); CREATE TABLE b (n INT); CREATE STREAM s ON TABLE a;
         CREATE TASK t SCHEDULE = '1 minute' WHEN stream_has_data('s') AS INSERT INTO b SELECT n FROM s;
         ALTER TASK t RESUME",
    );
    let mut scheduler = lake.scheduler();
    let mut versions = Vec::from_iter((0..5).map(|_| {
        lake.pass_seconds(60);
        settle(&mut scheduler);
        lake.version()
    }));
    versions.dedup();
    assert_eq!(versions.len(), 1);
    lake.sql("INSERT INTO a VALUES (7)");
    for _ in 0..3 {
        lake.pass_seconds(60);
        settle(&mut scheduler);
    }
    assert_eq!(lake.sql("FROM b"), ["7"]);
    assert_eq!(lake.task_history(), ["t SKIPPED 1", "t SUCCEEDED 1", "t SKIPPED 1"]);
}

#[test]
fn a_look_at_an_idle_lake_costs_what_a_look_at_its_log_does() {
    let mut lake = Fixture::new();
    lake.sql("BEGIN");
    for number in 0..50 {
        lake.sql(&format!("CREATE TABLE t{number} (n INT)"));
        lake.sql(&format!(
            "CREATE TASK k{number} SCHEDULE = 'USING CRON 0 0 1 6 *' AS DELETE FROM t{number}"
        ));
        lake.sql(&format!("ALTER TASK k{number} RESUME"));
    }
    lake.sql("COMMIT");
    let (mut scheduler, operations) = (lake.scheduler(), Arc::new(AtomicUsize::new(0)));
    settle(&mut scheduler);
    let counted = operations.clone();
    lake.store.inject(move |_, _| {
        counted.fetch_add(1, Ordering::Relaxed);
        None
    });
    lake.version();
    let of_log = operations.swap(0, Ordering::Relaxed);
    assert_eq!(scheduler.run_due_in_turn().unwrap(), 0);
    assert!((1..=of_log).contains(&operations.load(Ordering::Relaxed)));
}

#[test]
fn a_schedule_that_cannot_be_kept_is_refused() {
    let mut lake = Fixture::new();
    for (schedule, cause) in [
        ("USING CRON 0 0 30 2 *", "no day matches"),
        ("USING CRON 61 * * * *", "no cron expression"),
        ("USING CRON * * * *", "five fields"),
        ("USING CRON 0 0 * * * Europe/Atlantis", "no time zone"),
        ("0 6 * * *", "USING CRON"),
        ("0 seconds", "from 1 to"),
    ] {
        let error = lake.refusal(&format!("CREATE TASK t SCHEDULE = '{schedule}' AS SELECT 1"));
        assert!(error.contains(cause), "{schedule}: {error}");
    }
}

#[test]
fn an_interval_of_days_keeps_its_time_of_day_when_the_clocks_change() {
    let mut lake = Fixture::new();
    lake.set_clock("2027-10-28 22:00:00");
    lake.script(
        "SET time_zone = 'Europe/Berlin'; CREATE TABLE runs (at TIMESTAMPTZ);
         CREATE TASK t SCHEDULE = '1 day' AS INSERT INTO runs VALUES (scheduled_time()); ALTER TASK t RESUME",
    );
    let mut scheduler = lake.scheduler();
    for _ in 0..4 * 24 + 2 {
        lake.pass_hours(1);
        settle(&mut scheduler);
    }
    let midnights = ["10-30 00:00:00", "10-31 00:00:00", "11-01 00:00:00", "11-02 00:00:00"];
    assert_eq!(times(&mut lake), midnights);
    lake.script("DELETE FROM runs; EXECUTE TASK t FROM '2027-10-30' TO '2027-11-02'");
    assert_eq!(times(&mut lake), midnights);
}

#[test]
fn schedule_times_foretells_the_runs() {
    for schedule in ["USING CRON 30 2 * * * America/New_York", "7 hours"] {
        let mut lake = scheduled("2027-03-13 05:01:00", &format!("SCHEDULE = '{schedule}'"));
        let foretold =
            lake.sql(&format!("SELECT strftime(time, '%m-%d %H:%M:%S') FROM schedule_times('{schedule}')"));
        let mut scheduler = lake.scheduler();
        for _ in 0..52 {
            lake.pass_seconds(3600);
            settle(&mut scheduler);
        }
        let ran = times(&mut lake);
        assert!(ran.len() >= 3 && foretold.starts_with(&ran), "{foretold:?} {ran:?}");
    }
}
