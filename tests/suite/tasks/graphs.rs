//! Graphs of tasks, and EXECUTE TASK.

use super::settle;
use crate::fixture::Fixture;

/// `a`, then `b` and `c`, then `d`. Each notes its run, and `c` fails while the table `broken` has a row.
fn diamond() -> Fixture {
    let mut lake = Fixture::new();
    lake.script("CREATE TABLE done (task STRING, at TIMESTAMPTZ); CREATE TABLE broken (word STRING)");
    let note = |task: &str| format!("INSERT INTO done VALUES ('{task}', scheduled_time())");
    lake.sql(&format!("CREATE TASK a SCHEDULE = '1 day' AS {}", note("a")));
    lake.sql(&format!("CREATE TASK b AFTER a AS {}", note("b")));
    lake.sql(&format!("CREATE TASK c AFTER a AS $$ {}; SELECT CAST(word AS INT) FROM broken $$", note("c")));
    lake.sql(&format!("CREATE TASK d AFTER b, c AS {}", note("d")));
    lake
}

fn done(lake: &mut Fixture) -> String {
    let tasks = lake.sql("SELECT task FROM done ORDER BY task").concat();
    lake.sql("DELETE FROM done");
    tasks
}

#[test]
fn a_failure_undoes_its_task_and_stops_those_after_it_until_a_retry() {
    let mut lake = diamond();
    lake.sql("INSERT INTO broken VALUES ('x')");
    let error = lake.refusal("EXECUTE TASK a");
    assert!(error.contains("task c has failed: statement 2") && error.contains("'x'"), "{error}");
    let states = lake.sql("SELECT last_state FROM (SHOW TASKS)");
    assert_eq!(states, ["SUCCEEDED", "SUCCEEDED", "FAILED", "UPSTREAM_FAILED"]);
    assert!(lake.refusal("EXECUTE TASK d RETRY LAST").contains("a task before it has failed"));
    lake.script("DELETE FROM broken; EXECUTE TASK a RETRY LAST");
    assert_eq!(lake.sql("SELECT count(DISTINCT at) FROM done"), ["1"]);
    assert_eq!(done(&mut lake), "abcd");
    assert!(lake.refusal("EXECUTE TASK a RETRY LAST").contains("nothing has failed"));
}

#[test]
fn a_run_of_one_branch_does_not_pass_a_failure_in_the_other() {
    let mut lake = diamond();
    lake.sql("INSERT INTO broken VALUES ('x')");
    lake.refusal("EXECUTE TASK a");
    assert!(lake.refusal("EXECUTE TASK b").contains("task d has failed"));
    assert_eq!(done(&mut lake), "abb");
}

#[test]
fn a_schedule_runs_only_resumed_tasks_and_execute_also_new_ones() {
    let mut lake = diamond();
    lake.script("ALTER TASK a RESUME; ALTER TASK b RESUME; ALTER TASK d RESUME");
    lake.pass_hours(24);
    settle(&mut lake.scheduler());
    assert_eq!(done(&mut lake), "ab");
    assert_eq!(
        lake.sql("SELECT state, log FROM system.tasks.runs WHERE name = 'c'"),
        ["SKIPPED it is suspended"]
    );
    lake.sql("EXECUTE TASK a");
    assert_eq!(done(&mut lake), "abcd");
    lake.script("ALTER TASK c SUSPEND; EXECUTE TASK a");
    assert_eq!(done(&mut lake), "ab");
    lake.sql("EXECUTE TASK c");
    assert_eq!(done(&mut lake), "cd");
}

#[test]
fn a_backfill_gives_each_run_its_time_and_says_where_it_stopped() {
    let mut lake = diamond();
    lake.script("SET timezone = 'Asia/Tokyo'; EXECUTE TASK a FROM '2023-05-01' TO DATE '2023-05-03'; SET timezone = 'UTC'");
    let days = lake.sql("SELECT strftime(at, '%m-%d %H') FROM done WHERE task = 'd' ORDER BY at");
    assert_eq!(days, ["04-30 15", "05-01 15", "05-02 15"]);
    lake.sql("INSERT INTO broken VALUES ('x')");
    assert!(
        lake.refusal("EXECUTE TASK a FROM '2023-06-01' TO '2023-06-09'").contains("stopped at 2023-06-01")
    );
    assert!(lake.refusal("EXECUTE TASK a FROM '1900-01-01' TO '2023-01-01'").contains("10000 runs"));
    assert!(lake.refusal("EXECUTE TASK a FROM '2023-01-02' TO '2023-01-01'").contains("no time"));
}

#[test]
fn a_graph_that_could_not_run_is_refused_when_it_is_made() {
    let mut lake = diamond();
    lake.sql("CREATE TASK other AS SELECT 1");
    for (sql, cause) in [
        ("ALTER TASK b ADD AFTER d", "cycle"),
        ("ALTER TASK b ADD AFTER b", "cycle"),
        ("CREATE OR REPLACE TASK a AFTER d AS SELECT 1", "cycle"),
        ("CREATE TASK e AFTER d, other AS SELECT 1", "several first tasks"),
        ("ALTER TASK c REMOVE AFTER a", "several first tasks"),
        ("ALTER TASK b SET SCHEDULE = '1 hour'", "not both"),
        ("CREATE TASK e AFTER missing AS SELECT 1", "does not exist"),
        ("DROP TASK c", "task d runs after task c"),
        ("CREATE TASK e AS $$ DELETE FROM done; OPTIMIZE done $$", "commits by itself"),
        ("CREATE TASK e AS EXECUTE TASK a", "use AFTER"),
        ("CREATE TASK e AS $$ DELETE FROM done; COMMIT $$", "one transaction"),
        ("CREATE TASK e AS SELEC 1", "statement 1 of the task"),
        ("CREATE TASK e AS CREATE USER u PASSWORD 'p'", "secret"),
        ("CREATE TASK e WHEN stream_has_data('missing') AS SELECT 1", "missing does not exist"),
    ] {
        let error = lake.refusal(sql);
        assert!(error.contains(cause), "{sql}: {error}");
    }
    lake.script("DROP TASK d, c; EXECUTE TASK a");
    assert_eq!(done(&mut lake), "ab");
}

#[test]
fn two_transactions_cannot_make_a_cycle_together() {
    let mut lake = Fixture::new();
    lake.script("CREATE TASK a AS SELECT 1; CREATE TASK b AFTER a AS SELECT 1");
    lake.script("CREATE TASK c AS SELECT 1; CREATE TASK d AFTER c AS SELECT 1");
    lake.script("BEGIN; ALTER TASK a ADD AFTER d");
    lake.reopened().sql("ALTER TASK c ADD AFTER b");
    assert!(lake.refusal("COMMIT").contains("another transaction"));
}

#[test]
fn show_create_gives_the_same_object_again() {
    let mut lake = diamond();
    lake.sql("CREATE VCLUSTER v");
    for (kind, definition) in [
        (
            "TASK",
            "SCHEDULE = 'USING CRON 0 6 * * MON Europe/Berlin' RETRIES = 3 TIMEOUT = '2 minutes' AS OPTIMIZE done",
        ),
        (
            "TASK",
            "AFTER b, c WHEN 1 < 2 -- why\n VCLUSTER = v COMMENT 'it''s' LANGUAGE SHELL AS 'echo $$ ''x'''",
        ),
        ("QUALITY RULE", "ON TABLE done CHECK (task <> '' -- why\n) THRESHOLD 0.57 PERCENT SEVERITY WARN"),
        ("QUALITY RULE", "ON TABLE done REFERENCES (task) broken (word) THRESHOLD 3 SCHEDULE = '1 hour'"),
        ("QUALITY RULE", "ON TABLE done AS SELECT 1 AS severity FROM broken SEVERITY WARN COMMENT 'c'"),
        ("QUALITY RULE", "ON TABLE done FRESHNESS (at, '36 hours')"),
    ] {
        lake.sql(&format!("CREATE {kind} x {definition}"));
        let shown = |lake: &mut Fixture| {
            let facts = lake.sql(&format!("SELECT * FROM (DESC {kind} x) WHERE name <> 'next_time'"));
            (lake.sql(&format!("SHOW CREATE {kind} x")).concat(), facts)
        };
        let before = shown(&mut lake);
        lake.sql(&format!("DROP {kind} x"));
        lake.sql(&before.0);
        assert_eq!(shown(&mut lake), before);
        lake.sql(&format!("DROP {kind} x"));
    }
}

#[test]
fn a_retry_repeats_the_failure_that_a_later_run_of_another_branch_has_met() {
    let mut lake = diamond();
    lake.sql("INSERT INTO broken VALUES ('x')");
    lake.refusal("EXECUTE TASK a FROM '2026-01-01' TO '2026-01-01'");
    lake.pass_seconds(1);
    lake.refusal("EXECUTE TASK b");
    lake.script("DELETE FROM broken; DELETE FROM done; EXECUTE TASK a RETRY LAST");
    assert_eq!(lake.sql("SELECT task, date(at) FROM done ORDER BY 1"), ["c 2026-01-01", "d 2026-01-01"]);
}

#[test]
fn a_skipped_task_stops_failing_once_those_before_it_are_mended() {
    let mut lake = diamond();
    lake.script("CREATE TASK e AFTER d WHEN false AS SELECT 1; INSERT INTO broken VALUES ('x')");
    let failing = "SELECT name FROM (SHOW TASKS) WHERE error_message IS NOT NULL";
    lake.refusal("EXECUTE TASK a");
    lake.script("ALTER TASK c RESUME; ALTER TASK c SUSPEND; EXECUTE TASK a");
    assert_eq!(lake.sql(failing), ["c", "d", "e"]);
    lake.script("DELETE FROM broken; ALTER TASK c RESUME; EXECUTE TASK a");
    assert_eq!(lake.sql(failing), [""; 0]);
}

#[test]
fn a_task_that_drops_itself_fails_at_once() {
    let mut lake = diamond();
    lake.sql("CREATE TASK once AS $$ DROP TASK once; INSERT INTO done VALUES ('once', NULL) $$");
    assert!(lake.refusal("EXECUTE TASK once").contains("cannot drop or replace itself"));
    assert_eq!(done(&mut lake), "");
}

#[test]
fn the_history_in_the_place_of_a_subquery_names_the_table_to_query() {
    assert!(diamond().refusal("FROM (SHOW TASK HISTORY)").contains("system.tasks.runs"));
}
