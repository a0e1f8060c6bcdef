//! Branches: their files, their races with other writers and with VACUUM, and the Rust API. `tests/sql/branches.slt` has
//! what each statement does.

mod conflicts;
mod model;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use lakebed_format::store::{Operation, Store};
use lakebed_table::{ErrorKind, Lake, OnConflict};

use crate::fixture::{Fixture, lines};

const NO_HISTORY: &str = "PROPERTIES (data_retention_days = 0, max_inline_size = 0)";

fn is_commit(operation: Operation, path: &str) -> bool {
    operation == Operation::Put && path.ends_with(".commit")
}

fn with_branch() -> Fixture {
    let mut lake = Fixture::new();
    lake.script(&format!(
        "CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT) {NO_HISTORY}; INSERT INTO t VALUES (1, 1), (2, 2), (3, 3); CREATE BRANCH b"
    ));
    lake
}

fn vacuum_much_later(lake: &mut Fixture) {
    for _ in 0..2 {
        lake.pass_hours(24 * 30);
        lake.sql("VACUUM");
    }
}

fn row(key: i64, value: i64) -> RecordBatch {
    let column = |value| Arc::new(Int64Array::from(vec![value])) as ArrayRef;
    RecordBatch::try_from_iter([("k", column(key)), ("v", column(value))]).unwrap()
}

#[test]
fn a_branch_is_one_small_record_however_many_files_there_are() {
    let mut lake = Fixture::new();
    lake.sql("CREATE TABLE t PARTITIONED BY (part) PROPERTIES (max_inline_size = 0) AS SELECT range AS part FROM range(500)");
    let before = lake.store.paths();
    lake.sql("CREATE BRANCH b");
    let new = Vec::from_iter(lake.store.paths().into_iter().filter(|path| !before.contains(path)));
    assert!(matches!(&new[..], [record] if lake.store.read(record).unwrap().unwrap().len() < 600), "{new:?}");
    assert_eq!(lake.reopened().sql("SELECT count(*) FROM t AT BRANCH b"), ["500"]);
}

#[test]
fn vacuum_keeps_the_files_of_a_branch_until_that_is_dropped() {
    let mut lake = with_branch();
    lake.script("DROP TABLE t; USE BRANCH b; UPDATE t SET v = 9 WHERE k = 1; OPTIMIZE t; USE BRANCH main");
    vacuum_much_later(&mut lake);
    let mut other = lake.reopened();
    assert_eq!(other.sql("FROM t AT BRANCH b ORDER BY k"), ["1 9", "2 2", "3 3"]);
    assert_eq!(
        other.sql("SELECT v, __change_type FROM branch_diff('b', 't')"),
        ["1 UPDATE_BEFORE", "9 UPDATE_AFTER"]
    );
    other.assert_sound("with the branch");
    lake.sql("DROP BRANCH b");
    vacuum_much_later(&mut lake);
    assert_eq!(lake.data_files(), [""; 0]);
}

#[test]
fn vacuum_gives_up_the_history_of_a_branch_apart_from_its_start() {
    let mut lake = with_branch();
    lake.sql("USE BRANCH b");
    (10..20).for_each(|value| drop(lake.sql(&format!("UPDATE t SET v = {value}"))));
    vacuum_much_later(&mut lake);
    assert_eq!(lake.data_files().len(), 2);
    lake.script("MERGE BRANCH b; USE BRANCH main");
    assert_eq!(lake.sql("SELECT sum(v) FROM t"), ["57"]);
}

#[test]
fn a_table_that_a_merge_has_created_outlives_its_branch() {
    let mut lake = with_branch();
    lake.script(&format!(
        "USE BRANCH b; CREATE TABLE new {NO_HISTORY} AS FROM t; DELETE FROM new WHERE k = 2"
    ));
    let files = lake.data_files();
    lake.script("MERGE BRANCH b; DROP BRANCH b");
    assert!(files.iter().all(|file| lake.data_files().contains(file)));
    vacuum_much_later(&mut lake);
    assert_eq!(lake.reopened().sql("FROM new ORDER BY k"), ["1 1", "3 3"]);
    lake.assert_sound("after the merge");
}

#[test]
fn a_merge_starts_again_after_a_write_to_either_side() {
    for (rival, expected) in [
        ("USE BRANCH b; INSERT INTO t VALUES (5, 5)", Ok(&["1 9", "2 2", "3 3", "4 4", "5 5"])),
        ("INSERT INTO t VALUES (5, 5); OPTIMIZE t", Ok(&["1 9", "2 2", "3 3", "4 4", "5 5"])),
        ("UPDATE t SET v = 7 WHERE k = 1", Err("k = 1")),
        ("INSERT INTO t VALUES (4, 7)", Err("k = 4")),
        ("DROP BRANCH b", Err("branch b does not exist")),
    ] {
        let mut lake = with_branch();
        lake.script(
            "USE BRANCH b; UPDATE t SET v = 9 WHERE k = 1; INSERT INTO t VALUES (4, 4); USE BRANCH main",
        );
        let mut other = lake.reopened();
        lake.interrupt(is_commit, move || other.script(rival));
        match (lake.try_sql("MERGE BRANCH b"), expected) {
            (Ok(_), Ok(rows)) => assert_eq!(lake.sql("FROM t ORDER BY k"), rows, "{rival}"),
            (Err(error), Err(words)) => assert!(error.to_string().contains(words), "{rival}: {error}"),
            (outcome, _) => panic!("{rival}: {outcome:?}"),
        }
    }
}

#[test]
fn a_merge_drops_no_table_that_was_written_meanwhile() {
    let mut lake = with_branch();
    lake.script("USE BRANCH b; DROP TABLE t; USE BRANCH main");
    let mut other = lake.reopened();
    lake.interrupt(is_commit, move || other.script("INSERT INTO t VALUES (5, 5)"));
    assert!(lake.try_sql("MERGE BRANCH b").unwrap_err().to_string().contains("main has changed it"));
}

#[test]
fn compaction_on_the_trunk_is_no_change_even_when_its_history_is_gone() {
    let mut lake = with_branch();
    lake.script("INSERT INTO t VALUES (4, 4); MERGE BRANCH b; OPTIMIZE t; USE BRANCH b; DROP TABLE t; USE BRANCH main");
    vacuum_much_later(&mut lake);
    lake.sql("MERGE BRANCH b");
    assert_eq!(lake.failure("FROM t"), ErrorKind::NotFound);
}

#[test]
fn a_transaction_on_a_branch_fails_if_that_was_merged_meanwhile() {
    let mut lake = with_branch();
    lake.script("USE BRANCH b; BEGIN; INSERT INTO t VALUES (4, 4)");
    lake.reopened().sql("MERGE BRANCH b");
    assert_eq!(lake.failure("COMMIT"), ErrorKind::Conflict);
    lake.reopened().sql("DROP BRANCH b");
    assert_eq!(lake.failure("FROM t"), ErrorKind::NotFound);
    lake.sql("USE BRANCH main");
    assert_eq!(lake.sql("SELECT count(*) FROM t"), ["3"]);
}

#[test]
fn a_vacuum_starts_again_if_a_branch_has_started_meanwhile() {
    let mut lake = Fixture::new();
    lake.script("CREATE TABLE t PROPERTIES (max_inline_size = 0) AS SELECT 1 AS n; UPDATE t SET n = 2");
    lake.pass_hours(24 * 30);
    let mut other = lake.reopened();
    lake.interrupt(is_commit, move || {
        other.script("CREATE BRANCH b; UPDATE t SET n = 3; USE BRANCH b; UPDATE t SET n = 4")
    });
    lake.sql("VACUUM");
    vacuum_much_later(&mut lake);
    assert_eq!(lake.sql("SELECT n FROM branch_diff('b', 't')"), ["2", "4"]);
}

#[test]
fn a_merge_reads_only_the_files_with_changed_rows() {
    for key in ["PRIMARY KEY (k)", ""] {
        let mut lake = Fixture::new();
        lake.script(&format!(
            "CREATE TABLE t (k BIGINT, v BIGINT) {key} PARTITIONED BY (truncate(100, k)) {NO_HISTORY};
             INSERT INTO t SELECT range, 0 FROM range(10000); CREATE BRANCH b; UPDATE t SET v = 1 WHERE k >= 9900;
             USE BRANCH b; UPDATE t SET v = 2 WHERE k = 5; DELETE FROM t WHERE k = 6"
        ));
        let (mut other, opened) = (lake.reopened(), Arc::new(AtomicUsize::new(0)));
        let counter = opened.clone();
        lake.store.inject(move |_, path| {
            counter.fetch_add(usize::from(path.ends_with(".parquet")), Ordering::Relaxed);
            None
        });
        other.sql("MERGE BRANCH b");
        assert!(opened.load(Ordering::Relaxed) < 20, "{key}: {opened:?} operations on 100 files");
        assert_eq!(other.sql("SELECT count(*), sum(v) FROM t"), ["9999 102"]);
    }
}

#[test]
fn more_changed_rows_than_fit_memory_are_matched_in_lots() {
    for key in ["PRIMARY KEY (k)", ""] {
        let mut lake = Fixture::with(Lake::options().memory_limit_bytes(48 << 20));
        lake.script(&format!(
            "CREATE TABLE t (k BIGINT, v BIGINT) {key}; INSERT INTO t SELECT range, 0 FROM range(90000); CREATE BRANCH b;
             UPDATE t SET v = 1 WHERE k % 3 = 0 OR k = 1; USE BRANCH b; UPDATE t SET v = 2 WHERE k % 3 = 1; DELETE FROM t WHERE k % 3 = 2;
             MERGE BRANCH b ON CONFLICT KEEP MAIN"
        ));
        assert_eq!(lake.sql("SELECT v, count(*) FROM t GROUP BY v ORDER BY v"), ["1 30001", "2 29999"]);
    }
}

#[test]
fn a_damaged_checkpoint_of_a_branch_is_read_from_the_log() {
    let mut lake = with_branch();
    lake.script("USE BRANCH b; ALTER TABLE t ADD COLUMN w INT");
    (10..50).for_each(|key| drop(lake.sql(&format!("INSERT INTO t (k) VALUES ({key})"))));
    lake.script("USE BRANCH main; CREATE BRANCH later");
    let parts = Vec::from_iter(
        lake.store
            .paths()
            .into_iter()
            .filter(|path| path.ends_with(".manifest") || path.ends_with(".segment")),
    );
    assert!(!parts.is_empty());
    parts.iter().for_each(|path| lake.store.overwrite(path, b"torn".to_vec()));
    let counts = "SELECT (SELECT count(k) FROM t), (SELECT count(k) FROM t AT BRANCH later), sum(rows_inserted) FROM branch_diff('b')";
    assert_eq!(lake.reopened().sql(counts), ["3 3 40"]);
    lakebed_compaction::repair(&lake.lake).unwrap();
    lake.assert_sound("after the repair");
    assert_eq!(lake.reopened().sql(counts), ["3 3 40"]);
}

#[test]
fn the_batches_of_an_application_count_on_the_trunk_only_once_they_are_merged() {
    let lake = with_branch().lake;
    let take = |lake: &Lake, sequence| {
        let write = |transaction: &mut lakebed_table::Transaction| {
            transaction.append("t", [row(10 + sequence as i64, 0)]).ok();
            transaction.once("feed", sequence)
        };
        lake.transact(write).unwrap().0
    };
    let dropped = lake.create_branch("dropped", "default.default", None).unwrap();
    assert!(take(&dropped, 5));
    lake.drop_branch("dropped").unwrap();
    assert!(take(&lake.on_branch("b").unwrap(), 2));
    assert_eq!(lake.snapshot().unwrap().application_sequence("feed"), None);
    lake.merge_branch("b", OnConflict::Fail).unwrap();
    assert!(!take(&lake, 2) && take(&lake, 5));
    assert_eq!(lines(lake.table("t").unwrap().scan().read().unwrap()).unwrap().len(), 5);
}

#[test]
fn files_and_clones_do_not_pass_from_one_branch_to_another() {
    let lake = with_branch().lake;
    let on_branch = lake.on_branch("b").unwrap().table("t").unwrap();
    let mut writer = on_branch.writer().unwrap();
    writer.write(&row(4, 4)).unwrap();
    let mut transaction = lake.begin().unwrap();
    assert!(
        transaction.add_files(writer.finish().unwrap()).unwrap_err().to_string().contains("another branch")
    );
    assert!(transaction.clone_table("copy", &on_branch).unwrap_err().to_string().contains("same branch"));
}

#[test]
fn a_table_that_a_branch_has_dropped_stays_away_when_the_trunk_moves_it_out_of_the_scope() {
    let mut lake = Fixture::new();
    lake.script(
        "CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 AS n; CREATE BRANCH b OF SCHEMA s; USE BRANCH b; DROP TABLE s.t;
         USE BRANCH main; ALTER TABLE s.t RENAME TO default.moved; INSERT INTO moved VALUES (2); USE BRANCH b",
    );
    assert_eq!(lake.sql("SELECT count(*) FROM information_schema.tables WHERE table_name = 'moved'"), ["0"]);
    assert_eq!(lake.sql("SELECT sum(n) FROM moved AT BRANCH main"), ["3"]);
    lake.sql("UNDROP TABLE s.t");
    assert_eq!(lake.sql("FROM s.t"), ["1"]);
}

#[test]
fn nothing_runs_unattended_on_a_branch() {
    let mut lake = with_branch();
    lake.script(
        "CREATE DYNAMIC TABLE d REFRESH INTERVAL 1 MINUTE AS SELECT count(*) AS n FROM t; MERGE BRANCH b; INSERT INTO t VALUES (4, 4);
         USE BRANCH b; DELETE FROM t",
    );
    lake.pass_hours(1);
    assert!(lake.session.refresh_due().unwrap_err().to_string().contains("only on main"));
    assert_eq!(lake.reopened().session.refresh_due().unwrap().len(), 1);
    assert_eq!(lake.sql("SELECT (FROM d), (FROM d AT BRANCH main)"), ["3 4"]);
}

#[test]
fn a_table_that_is_always_exported_is_exported_from_the_trunk_alone() {
    let mut lake = Fixture::new();
    lake.script(
        "CREATE TABLE t PROPERTIES (engine = 'iceberg') AS SELECT 1 AS n; CREATE BRANCH b; USE BRANCH b",
    );
    let exports =
        |lake: &Fixture| lake.store.paths().iter().filter(|path| path.ends_with(".metadata.json")).count();
    let before = exports(&lake);
    lake.script("INSERT INTO t VALUES (2); MAINTAIN");
    assert_eq!(exports(&lake), before);
    lake.sql("MERGE BRANCH b");
    assert_eq!(exports(&lake), before + 1);
}
