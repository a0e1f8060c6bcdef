//! Merges in which both sides have changed something that no row of the branch's start shows.

use crate::fixture::Fixture;

const TTL: &str = "PROPERTIES ('ttl.column' = 'day', 'ttl.duration' = '1 day')";

/// A lake in which the branch `b` has started after `start`, and both sides have then run their scripts.
fn diverged(start: &str, on_main: &str, on_branch: &str) -> Fixture {
    let mut lake = Fixture::new();
    lake.script(&format!("{start}; CREATE BRANCH b; {on_main}; USE BRANCH b; {on_branch}; USE BRANCH main"));
    lake
}

/// Holds the merge to a conflict, and the sorted rows of `t` to those that each choice must give.
fn assert_conflict(make: impl Fn() -> Fixture, with_main: &[&str], with_branch: &[&str]) {
    let error = make().try_sql("MERGE BRANCH b").unwrap_err().to_string();
    assert!(error.contains("both sides have"), "{error}");
    assert_ne!(make().sql("SELECT count(*) FROM branch_diff('b', 't') WHERE __is_conflict"), ["0"]);
    for (side, rows) in [("MAIN", with_main), ("BRANCH", with_branch)] {
        let mut lake = make();
        lake.sql(&format!("MERGE BRANCH b ON CONFLICT KEEP {side}"));
        assert_eq!(lake.sql("FROM t ORDER BY ALL"), rows, "with {side}");
        lake.assert_sound("after the merge");
    }
}

#[test]
fn two_loads_of_one_new_partition_conflict_even_when_their_history_is_gone() {
    let make = || {
        let mut lake = diverged(
            "CREATE TABLE t (day INT, n INT) PARTITIONED BY (day) PROPERTIES (data_retention_days = 0); INSERT INTO t VALUES (1, 0)",
            "INSERT OVERWRITE t VALUES (2, 1), (3, 1)",
            "INSERT OVERWRITE t VALUES (2, 2), (4, 2)",
        );
        super::vacuum_much_later(&mut lake);
        lake.reopened()
    };
    assert_conflict(make, &["1 0", "2 1", "3 1", "4 2"], &["1 0", "2 2", "3 1", "4 2"]);
}

#[test]
fn two_overwrites_conflict_under_different_partitionings_and_so_do_two_reloads() {
    let start = "CREATE TABLE t (day INT, n INT); INSERT INTO t VALUES (1, 0)";
    let repartitioned = "ALTER TABLE t SET PARTITIONED BY (day); INSERT OVERWRITE t VALUES (1, 2)";
    assert_conflict(
        || diverged(start, "INSERT OVERWRITE t VALUES (1, 1)", repartitioned),
        &["1 1"],
        &["1 2"],
    );
    let start = "CREATE TABLE t (day INT, n INT) PARTITIONED BY (day); INSERT INTO t VALUES (1, 0)";
    let reload = |n| format!("TRUNCATE t; INSERT INTO t VALUES (2, {n})");
    assert_conflict(|| diverged(start, &reload(1), &reload(2)), &["2 1"], &["2 2"]);
}

#[test]
fn two_inserts_into_an_empty_table_do_not_conflict() {
    let mut lake = diverged("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)");
    lake.sql("MERGE BRANCH b");
    assert_eq!(lake.sql("FROM t ORDER BY n"), ["1", "2"]);
}

#[test]
fn a_ttl_hides_no_change_of_a_row() {
    for key in ["", "PRIMARY KEY"] {
        let table = format!("CREATE TABLE t (k INT {key}, day DATE)");
        let start = format!("{table}; INSERT INTO t VALUES (1, '2000-01-01')");
        let (on_main, on_branch) = ("UPDATE t SET day = '2098-01-01'", "UPDATE t SET day = '2099-01-01'");
        let with_ttl = format!("{on_branch}; ALTER TABLE t SET {TTL}");
        assert_conflict(|| diverged(&start, on_main, &with_ttl), &["1 2098-01-01"], &["1 2099-01-01"]);
        let mut lake = diverged(&start, "SELECT 1", &with_ttl);
        lake.sql("MERGE BRANCH b");
        assert_eq!(lake.sql("FROM t"), ["1 2099-01-01"]);

        // The row with which both sides have started expires before the merge.
        let aged = || {
            let lake = diverged(
                &format!("{table} {TTL}; INSERT INTO t VALUES (1, current_date)"),
                on_main,
                on_branch,
            );
            lake.pass_hours(72);
            lake
        };
        assert_conflict(aged, &["1 2098-01-01"], &["1 2099-01-01"]);
    }
}

#[test]
fn a_key_that_the_trunk_has_deleted_since_does_not_come_back_unnoticed() {
    let make = || {
        diverged(
            "CREATE TABLE t (k INT PRIMARY KEY, at INT) PROPERTIES (sequence_column = 'at');
             INSERT INTO t VALUES (4, 1); DELETE FROM t",
            "UPSERT INTO t VALUES (3, 10); DELETE FROM t",
            "UPSERT INTO t VALUES (3, 2), (4, 2)",
        )
    };
    assert_conflict(make, &["4 2"], &["3 2", "4 2"]);
}

#[test]
fn a_stream_from_a_branch_gives_the_changes_of_both_sides_once() {
    let start = "CREATE TABLE t (n INT); INSERT INTO t VALUES (1)";
    for (on_branch, rows) in [
        ("CREATE STREAM s ON TABLE t; INSERT INTO t VALUES (3)", &["2", "3"][..]),
        ("CREATE STREAM s ON TABLE t VERSION AS OF 1", &["1", "2"]),
        (
            "INSERT INTO t VALUES (3); CREATE STREAM s ON TABLE t WITH PROPERTIES ('SHOW_INITIAL_ROWS' = 'TRUE')",
            &["1", "2", "3"],
        ),
        ("CREATE TABLE u (n INT); CREATE STREAM s ON TABLE u; INSERT INTO u VALUES (3)", &["3"]),
    ] {
        let mut lake = diverged(start, "INSERT INTO t VALUES (2)", on_branch);
        lake.sql("MERGE BRANCH b");
        assert_eq!(lake.sql("SELECT n FROM s ORDER BY n"), rows, "{on_branch}");
    }
    for on_branch in [
        "CREATE STREAM s ON TABLE t; INSERT INTO t VALUES (3); CREATE TABLE sink AS SELECT n FROM s",
        "CREATE TABLE u AS SELECT 1 AS n; CREATE STREAM s ON TABLE u",
    ] {
        let error = diverged(start, "SELECT 1", on_branch).try_sql("MERGE BRANCH b ON CONFLICT KEEP BRANCH");
        assert!(error.unwrap_err().to_string().contains("would give those again"), "{on_branch}");
    }
}

#[test]
fn an_overwrite_makes_no_conflict_of_inserts_into_another_partition() {
    let mut lake = diverged(
        "CREATE TABLE t (day INT, n INT) PARTITIONED BY (day); INSERT INTO t VALUES (1, 1)",
        "INSERT INTO t VALUES (2, 21)",
        "INSERT OVERWRITE t VALUES (1, 2); INSERT INTO t VALUES (2, 20)",
    );
    lake.sql("MERGE BRANCH b");
    assert_eq!(lake.sql("FROM t ORDER BY n"), ["1 2", "2 20", "2 21"]);
}

#[test]
fn replace_where_on_both_sides_does_not_double_its_rows() {
    let replace = |n| format!("INSERT INTO t REPLACE WHERE day = 2 VALUES (2, {n})");
    let start = "CREATE TABLE t (day INT, n INT) PARTITIONED BY (day); INSERT INTO t VALUES (1, 0)";
    assert_conflict(|| diverged(start, &replace(1), &replace(2)), &["1 0", "2 1"], &["1 0", "2 2"]);
    let start = "CREATE TABLE t (day INT, n INT); INSERT INTO t VALUES (1, 0), (2, 0)";
    let error = diverged(start, &replace(1), &replace(2)).try_sql("MERGE BRANCH b ON CONFLICT KEEP BRANCH");
    assert!(error.unwrap_err().to_string().contains("main has deleted too"));
    let mut lake = diverged(start, "DELETE FROM t WHERE day = 2", &replace(2));
    lake.sql("MERGE BRANCH b");
    assert_eq!(lake.sql("FROM t ORDER BY day"), ["1 0", "2 2"]);
}

#[test]
fn no_merge_moves_a_stream_past_changes_whose_rows_do_not_arrive() {
    let start = "CREATE TABLE t (n INT); CREATE TABLE sink (n INT); CREATE STREAM s ON TABLE t; INSERT INTO t VALUES (1)";
    let consume = "INSERT INTO sink SELECT n FROM s";
    let mut lake = diverged(start, "CREATE OR REPLACE TABLE sink (n INT)", consume);
    let error = lake.try_sql("MERGE BRANCH b ON CONFLICT KEEP MAIN").unwrap_err();
    assert!(error.to_string().contains("gives up rows"), "{error}");

    let mut lake = Fixture::new();
    lake.script(&format!(
        "CREATE TABLE t (n INT); CREATE TABLE sink (n INT); INSERT INTO t VALUES (1); INSERT INTO t VALUES (2);
         CREATE STREAM s ON TABLE t WITH PROPERTIES ('SHOW_INITIAL_ROWS' = 'TRUE');
         CREATE BRANCH b VERSION AS OF 3; USE BRANCH b; {consume}"
    ));
    assert!(
        lake.try_sql("MERGE BRANCH b").unwrap_err().to_string().contains("earlier than the stream's offset")
    );
}
