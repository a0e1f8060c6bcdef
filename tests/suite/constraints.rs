//! Constraints beside other writers, and for those that have no SQL. `tests/sql/constraints.slt` has the rest.

use arrow::array::{RecordBatch, record_batch};
use lakebed_format::ErrorKind;
use lakebed_sql::Session;
use lakebed_table::Lake;

use crate::fixture::Fixture;

const ADDITIONS: [&str; 2] =
    ["ALTER TABLE t ADD CHECK (coalesce(x, 0) > 0)", "ALTER TABLE t ALTER COLUMN x SET NOT NULL"];

fn row(x: Option<i32>) -> RecordBatch {
    record_batch!(("x", Int32, [x])).unwrap()
}

#[test]
fn a_writer_that_began_before_a_constraint_cannot_break_it() {
    for addition in ADDITIONS {
        let mut fixture = Fixture::new();
        fixture.sql("CREATE TABLE t (x INT)");
        let (mut open, before) = (fixture.lake.begin().unwrap(), fixture.lake.table("t").unwrap());
        open.append("t", [row(None)]).unwrap();
        fixture.sql(addition);
        assert_eq!(open.commit().unwrap_err().kind(), ErrorKind::Conflict, "{addition}");
        assert_eq!(before.append([row(None)]).unwrap_err().kind(), ErrorKind::Invalid, "{addition}");
        before.append([row(Some(1))]).unwrap();
        assert_eq!(fixture.sql("SELECT x FROM t"), ["1"]);
    }
}

#[test]
fn a_constraint_conflicts_with_rows_that_came_after_it_was_checked() {
    for addition in ADDITIONS {
        let mut fixture = Fixture::new();
        fixture.script(&format!("CREATE TABLE t (x INT); BEGIN; {addition}"));
        fixture.lake.table("t").unwrap().append([row(None)]).unwrap();
        assert_eq!(fixture.failure("COMMIT"), ErrorKind::Conflict, "{addition}");
    }
}

#[test]
fn a_lake_without_a_session_numbers_rows_but_refuses_to_pass_a_check_by() {
    let folder = tempfile::tempdir().unwrap();
    let mut session = Session::new(Lake::open(folder.path()).unwrap());
    session.execute("CREATE TABLE checked (x INT CHECK (x > 0))").unwrap();
    session.execute("CREATE TABLE numbered (id SERIAL, x INT)").unwrap();
    let lake = Lake::open(folder.path()).unwrap();
    lake.table("numbered").unwrap().append([row(None)]).unwrap();
    let append =
        |x| lake.table("checked").unwrap().append([row(Some(x))]).map(drop).map_err(|error| error.kind());
    assert_eq!(append(1), Err(ErrorKind::Unsupported));
    Session::new(lake.clone());
    assert_eq!([append(1), append(0)], [Ok(()), Err(ErrorKind::Invalid)]);
}

#[test]
fn open_transactions_get_different_numbers_and_both_commit() {
    let mut first = Fixture::new();
    first.sql("CREATE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, x INT)");
    let mut second = first.reopened();
    first.script("BEGIN; INSERT INTO t (x) VALUES (1), (1)");
    second.script("BEGIN; INSERT INTO t (x) VALUES (2); COMMIT");
    first.script("INSERT INTO t (x) VALUES (1); COMMIT");
    assert_eq!(second.sql("SELECT * FROM t ORDER BY id"), ["1 1", "2 1", "3 2", "4 1"]);
    first.assert_sound("identities");
}

#[test]
fn a_table_without_its_key_is_sound_and_can_be_restored() {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE t (id INT PRIMARY KEY, at INT) PROPERTIES ('sequence_column' = 'at');
        INSERT INTO t VALUES (1, 1), (2, 1); DELETE FROM t WHERE id = 2",
    );
    let keyed = fixture.version();
    fixture.script(
        "ALTER TABLE t UNSET PROPERTIES ('sequence_column'); ALTER TABLE t DROP PRIMARY KEY;
        INSERT INTO t VALUES (1, 2); OPTIMIZE t",
    );
    fixture.assert_sound("without the key");
    fixture.script(&format!("RESTORE TABLE t TO VERSION AS OF {keyed}; UPSERT INTO t VALUES (1, 3), (2, 0)"));
    assert_eq!(fixture.sql("SELECT * FROM t"), ["1 3"]);
    fixture.assert_sound("with the key again");
}

#[test]
fn a_restore_reaches_across_a_replacement_and_back() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t PRIMARY KEY (id) AS SELECT 1 AS id");
    let first = fixture.version();
    fixture.sql("CREATE OR REPLACE TABLE t AS SELECT 'a' AS name");
    let second = fixture.version();
    for (version, row) in [(first, "1"), (second, "a")] {
        fixture.sql(&format!("RESTORE TABLE t TO VERSION AS OF {version}"));
        assert_eq!(fixture.sql("SELECT * FROM t"), [row]);
        fixture.assert_sound("restored");
    }
}

#[test]
fn a_pipe_holds_a_row_to_a_check_with_the_values_that_it_keeps() {
    let (mut fixture, folder) = (Fixture::new(), tempfile::tempdir().unwrap());
    for (name, text) in [("bad.csv", "id,high\n1,3\n"), ("good.csv", "id,high\n2,7\n")] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    fixture.script(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, low INT DEFAULT 100, high INT, CHECK (low <= high));
        INSERT INTO t VALUES (1, 5, 9), (2, 5, 9); CREATE VOLUME v; PUT '{}/*.csv' TO VOLUME v;
        CREATE PIPE p FILE_SETTLE_SECONDS = 0 AS COPY INTO t FROM VOLUME v",
        folder.path().display()
    ));
    fixture.session.load_all().unwrap();
    assert_eq!(fixture.sql("SELECT * FROM t ORDER BY id"), ["1 5 9", "2 5 7"]);
    assert_eq!(fixture.sql("SELECT file_path FROM load_history('t') WHERE status = 'FAILED'"), ["bad.csv"]);
}
