//! `data_lifecycle` and `ttl.column`, on a clock that starts at 2024-01-01.

use lakebed_format::store::Operation;

use crate::fixture::Fixture;

fn maintained(fixture: &mut Fixture, hours: i64) -> Vec<String> {
    fixture.pass_hours(hours);
    fixture.sql("MAINTAIN");
    fixture.reopened().sql("SELECT x FROM t ORDER BY x")
}

#[test]
fn a_row_expires_by_its_own_time_and_null_never_does() {
    for data_type in ["TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_NS", "DATE"] {
        let mut fixture = Fixture::new();
        fixture.script(&format!(
            "CREATE TABLE t (x INT PRIMARY KEY, at {data_type}) PROPERTIES ('ttl.column' = 'at', 'ttl.duration' = '36 hours');
            INSERT INTO t VALUES (1, '2023-12-30'), (2, '2023-12-31'), (3, '2024-01-01'), (4, NULL)"
        ));
        assert_eq!(maintained(&mut fixture, 0), ["2", "3", "4"], "{data_type}");
        assert_eq!(maintained(&mut fixture, 11), ["2", "3", "4"], "{data_type}");
        assert_eq!(maintained(&mut fixture, 2), ["3", "4"], "{data_type}");
        assert_eq!(fixture.sql("SELECT count(x) FROM t VERSION AS OF 2"), ["2"]);
        fixture.sql("ALTER TABLE t RENAME COLUMN at TO seen");
        assert_eq!(maintained(&mut fixture, 99_999), ["4"], "{data_type}");
    }
}

/// A table whose row 1 expires after twelve hours, and whose row 2 does a day later.
fn with_expiring_rows() -> Fixture {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE t (x INT PRIMARY KEY, at TIMESTAMP) PROPERTIES ('ttl.column' = 'at', 'ttl.duration' = '36 hours');
        INSERT INTO t VALUES (1, '2023-12-31'), (2, '2024-01-01'), (3, NULL)",
    );
    fixture
}

#[test]
fn an_expired_row_is_in_no_result_before_any_maintenance() {
    for layout in ["SELECT 1", "OPTIMIZE t"] {
        let mut fixture = with_expiring_rows();
        fixture.script(&format!(
            "{layout};
            ALTER TABLE t SET PROPERTIES ('data_retention_days' = 7);
            CREATE VIEW plain AS SELECT x FROM t;
            CREATE MATERIALIZED VIEW counted AS SELECT count(*) AS n, min(x) AS low FROM t;
            CREATE DYNAMIC TABLE copied AS SELECT x FROM t;
            CREATE DYNAMIC TABLE past AS SELECT x FROM t VERSION AS OF 2;
            CREATE DYNAMIC TABLE chained AS SELECT x FROM copied"
        ));
        let queries = [
            "SELECT count(*), min(x) FROM t",
            "SELECT count(*), min(x) FROM t WHERE x IN (1, 2, 3)",
            "SELECT count(*), min(x) FROM t VERSION AS OF 2",
            "SELECT count(*), min(a.x) FROM t a JOIN t b USING (x)",
            "SELECT count(*), min(x) FROM plain",
            "SELECT * FROM counted",
            "SELECT count(*), min(x) FROM copied",
            "SELECT count(*), min(x) FROM chained",
            "SELECT count(*), min(x) FROM past",
        ];
        for (hours, expected) in [(11, "3 1"), (2, "2 2"), (24, "1 3")] {
            fixture.pass_hours(hours);
            for query in queries {
                assert_eq!(fixture.sql(query), [expected], "{layout}: {query}");
            }
            let scanned = crate::fixture::lines(fixture.lake.table("t").unwrap().scan().read().unwrap());
            assert_eq!(scanned.unwrap().len().to_string(), expected[..1]);
        }
    }
}

#[test]
fn the_changes_of_a_derived_table_insert_nothing_that_follows_from_an_expired_row() {
    for query in ["SELECT x FROM t", "SELECT x FROM t WHERE random() < 2"] {
        let mut fixture = with_expiring_rows();
        fixture.script(&format!(
            "CREATE DYNAMIC TABLE copied AS {query};
            CREATE TABLE STREAM from_the_start ON TABLE copied WITH PROPERTIES ('SHOW_INITIAL_ROWS' = 'TRUE')"
        ));
        fixture.pass_hours(13);
        let inserts =
            |changes: &str| format!("SELECT x FROM {changes} WHERE __change_type = 'INSERT' ORDER BY x");
        let all = ["from_the_start", "table_changes('copied', 0)", "table_changes('copied', 0, 'ORIGINAL')"];
        for changes in all {
            let refusal = fixture.try_sql(&inserts(changes)).unwrap_err().to_string();
            assert!(refusal.contains("REFRESH"), "{query}; {changes}: {refusal}");
        }
        fixture.sql("REFRESH DYNAMIC TABLE copied");
        for changes in all {
            assert_eq!(fixture.sql(&inserts(changes)), ["2", "3"], "{query}; {changes}");
        }
    }
}

#[test]
fn a_stream_on_a_derived_table_gives_fresh_rows_while_old_ones_expire() {
    let mut fixture = with_expiring_rows();
    fixture.script(
        "CREATE DYNAMIC TABLE copied AS SELECT x FROM t; CREATE TABLE STREAM news ON TABLE copied;
        INSERT INTO t VALUES (4, '2099-01-01'); REFRESH DYNAMIC TABLE copied",
    );
    fixture.pass_hours(13);
    assert_eq!(fixture.sql("SELECT x, __change_type FROM news"), ["4 INSERT"]);
}

#[test]
fn rows_expire_from_a_derived_table_whose_source_was_dropped_or_replaced() {
    let mut fixture = with_expiring_rows();
    fixture.script("CREATE DYNAMIC TABLE copied AS SELECT x FROM t; DROP TABLE t");
    assert_eq!(fixture.sql("SELECT x FROM copied ORDER BY x"), ["1", "2", "3"]);
    fixture.pass_hours(13);
    let refusal = fixture.try_sql("SELECT x FROM copied").unwrap_err().to_string();
    assert!(refusal.contains("no longer runs"), "{refusal}");
    assert!(fixture.lake.table("copied").unwrap().scan().read().is_err());
    fixture.sql("CREATE TABLE t AS SELECT 5 AS x");
    assert_eq!(fixture.sql("SELECT x FROM copied"), ["5"]);
}

#[test]
fn rows_expire_from_a_table_that_was_derived_from_another_lake() {
    let folder = tempfile::tempdir().unwrap();
    let mut other = lakebed_sql::Session::new(lakebed_table::Lake::open(folder.path()).unwrap());
    other
        .execute("CREATE TABLE t AS SELECT * FROM (VALUES (1, DATE '2000-01-01'), (2, NULL)) v(x, at)")
        .unwrap();
    let mut fixture = Fixture::new();
    fixture.script(&format!(
        "CREATE CATALOG other PROPERTIES ('type' = 'lakebed', 'path' = '{}');
        CREATE DYNAMIC TABLE copied AS SELECT x FROM other.default.t",
        folder.path().display()
    ));
    assert_eq!(fixture.sql("SELECT x FROM copied ORDER BY x"), ["1", "2"]);
    other.execute("ALTER TABLE t SET PROPERTIES ('ttl.column' = 'at', 'ttl.duration' = 1)").unwrap();
    assert_eq!(fixture.sql("SELECT x FROM copied"), ["2"]);
}

#[test]
fn a_ttl_that_came_later_holds_for_clones_of_earlier_versions_and_after_a_drop() {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE t (x INT, at DATE); INSERT INTO t VALUES (1, '2000-01-01'), (2, '2099-01-01');
        ALTER TABLE t SET PROPERTIES ('ttl.column' = 'at', 'ttl.duration' = 1);
        CREATE TABLE c CLONE t VERSION AS OF 2; DROP TABLE t",
    );
    assert_eq!(fixture.sql("SELECT x FROM c"), ["2"]);
    assert_eq!(fixture.sql("SELECT x FROM t VERSION AS OF 2"), ["2"]);
}

#[test]
fn a_row_that_was_renewed_keeps_its_changes_and_an_expired_one_has_none() {
    let mut fixture = with_expiring_rows();
    fixture.script(
        "ALTER TABLE t SET PROPERTIES ('data_retention_days' = 7);
        UPDATE t SET at = at + INTERVAL 1 HOUR WHERE x = 1; UPDATE t SET at = '2099-01-01' WHERE x = 1",
    );
    fixture.pass_hours(40);
    let changes = |mode| {
        format!(
            "SELECT x, __change_type FROM table_changes('t', 1, 5, '{mode}') ORDER BY x, __commit_version, 2"
        )
    };
    assert_eq!(fixture.sql(&changes("APPEND_ONLY")), ["1 INSERT", "3 INSERT"]);
    let update = ["1 UPDATE_AFTER", "1 UPDATE_BEFORE"];
    assert_eq!(
        fixture.sql(&changes("ORIGINAL")),
        [&["1 INSERT"][..], &update, &update, &["3 INSERT"]].concat()
    );
}

#[test]
fn the_key_of_an_expired_row_is_free_and_no_write_revives_the_row() {
    for (statement, expected) in [
        ("INSERT INTO t VALUES (1, NULL)", ["1", "2", "3"].as_slice()),
        ("UPSERT INTO t (x) VALUES (1)", &["1", "2", "3"]),
        ("UPDATE t SET x = 1 WHERE x = 3", &["1", "2"]),
        (
            "MERGE INTO t USING (VALUES (1)) s(n) ON x = n WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (x) VALUES (n)",
            &["1", "2", "3"],
        ),
        ("UPDATE t SET at = NULL", &["2", "3"]),
    ] {
        let mut fixture = with_expiring_rows();
        fixture.pass_hours(13);
        fixture.sql(statement);
        assert_eq!(fixture.sql("SELECT x FROM t ORDER BY x"), expected, "{statement}");
        fixture.assert_sound(statement);
        assert_eq!(maintained(&mut fixture, 0), expected, "{statement}");
    }
}

#[test]
fn a_partition_expires_once_no_write_has_changed_it_for_so_long() {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE t (x INT, p INT) PARTITIONED BY (p) CLUSTERED BY (x) INTO 2 BUCKETS PROPERTIES ('data_lifecycle' = 3);
        INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, 3), (5, NULL); INSERT INTO t VALUES (6, 1)",
    );
    fixture.pass_hours(48);
    fixture.script("INSERT INTO t VALUES (7, 2); DELETE FROM t WHERE x = 4; OPTIMIZE t; VACUUM; ALTER TABLE t ADD COLUMN c INT");
    assert_eq!(maintained(&mut fixture, 23), ["1", "2", "3", "5", "6", "7"]);
    assert_eq!(maintained(&mut fixture, 2), ["2", "3", "7"]);
    fixture.script("ALTER TABLE t SET PARTITIONED BY (); OPTIMIZE t");
    assert_eq!(maintained(&mut fixture, 46), ["2", "3", "7"]);
    assert!(maintained(&mut fixture, 2).is_empty());
}

#[test]
fn a_partition_that_is_written_while_it_expires_stays() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t PROPERTIES ('data_lifecycle' = '1 hour') AS SELECT 1 AS x");
    let mut rival = fixture.reopened();
    fixture.interrupt(
        |operation, _| operation == Operation::Put,
        move || rival.script("INSERT INTO t VALUES (2)"),
    );
    assert_eq!(maintained(&mut fixture, 2), ["1", "2"]);
}

#[test]
fn a_write_keeps_the_partitions_of_earlier_partitionings_that_it_overlaps() {
    for (change, expected) in
        [("DROP PARTITION FIELD p", ["1", "2", "3"].as_slice()), ("ADD PARTITION FIELD x", &["1", "3"])]
    {
        let mut fixture = Fixture::new();
        fixture.script("CREATE TABLE t (x INT, p INT) PARTITIONED BY (p) PROPERTIES ('data_lifecycle' = 1); INSERT INTO t VALUES (1, 1), (2, 2)");
        fixture.pass_hours(25);
        fixture.script(&format!("ALTER TABLE t {change}; INSERT INTO t VALUES (3, 1)"));
        assert_eq!(maintained(&mut fixture, 0), expected);
    }
}
