//! Pipes from volumes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lakebed_format::store::{Fault, Operation};

use super::Desk;

fn piped(key: &str, clauses: &str) -> Desk {
    let mut desk = Desk::new();
    desk.rows(&format!(
        "CREATE TABLE t (id INT {key}, s STRING);\nCREATE EXTERNAL VOLUME v LOCATION '$DIR';
CREATE PIPE p FILE_SETTLE_SECONDS = 0 AS COPY INTO t FROM VOLUME v {clauses}"
    ));
    desk
}

#[track_caller]
fn loaded(desk: &mut Desk) -> String {
    assert_eq!(desk.load(), [""; 0]);
    desk.rows("SELECT concat(id, s) FROM t ORDER BY id, s").join(" ")
}

#[test]
fn each_row_arrives_once_however_its_file_changes() {
    let mut desk = piped("", "");
    desk.write("a.csv", "id,s\n1,a\n");
    desk.write("b.csv.part", "id,s\n9,z\n");
    assert_eq!(loaded(&mut desk), "1a");
    let version = desk.version();
    assert_eq!((loaded(&mut desk), desk.version()), ("1a".to_owned(), version));
    desk.write("a.csv", "id,s\n1,a\n");
    assert_eq!(loaded(&mut desk), "1a");
    desk.write("a.csv", "id,s\n1,a\n2,b\nx,c\n");
    assert_eq!(loaded(&mut desk), "1a");
    desk.write("a.csv", "id,s\n1,a\n2,b\n3,c\n\n");
    assert_eq!(loaded(&mut desk), "1a 2b 3c");
    desk.write("a.csv", "id,s\n4,d\n");
    desk.rows("CREATE OR REPLACE PIPE p FILE_SETTLE_SECONDS = 0 AS COPY INTO t FROM VOLUME v USING CSV");
    assert_eq!(loaded(&mut desk), "1a 2b 3c 4d");
    desk.pass_hours(24 * 30);
    desk.rows("MAINTAIN;\nCREATE OR REPLACE PIPE p AS COPY INTO t FROM VOLUME v");
    assert_eq!(loaded(&mut desk), "1a 2b 3c 4d");
    desk.assert_sound("after all");
}

#[test]
fn a_bad_file_is_set_aside_and_the_others_are_upserted() {
    let mut desk = piped("PRIMARY KEY", "PURGE = TRUE");
    desk.write("1.csv", "1,a\n2,b\n");
    desk.write("2.csv", "3,c\nx,d\n");
    desk.write("3.json", r#"{"id": 1, "s": "new"}"#);
    desk.write("4.csv", "id\n2\n5\n");
    assert_eq!(loaded(&mut desk), "1new 2b 5");
    let history =
        desk.rows("SELECT file_path, status, rows_loaded, error_message FROM load_history('t') ORDER BY 1");
    assert_eq!(
        history[..2],
        ["1.csv LOADED 2 NULL", "2.csv FAILED 0 2.csv, line 2: column id: cannot convert 'x' to INT"]
    );
    assert_eq!(desk.rows("SELECT file FROM VOLUME v"), ["2.csv"]);
}

#[test]
fn records_that_go_on_within_a_line_are_taken() {
    let mut desk = piped("", "");
    desk.write("a.json", r#"{"id": 1}"#);
    assert_eq!(loaded(&mut desk), "1");
    desk.write("a.json", r#"{"id": 1}{"id": 2}"#);
    assert_eq!(loaded(&mut desk), "1 2");
}

#[test]
fn a_file_with_the_name_size_and_time_of_a_purged_one_is_loaded() {
    let mut desk = piped("", "PURGE = TRUE");
    for (text, rows) in [("1,a\n", "1a"), ("2,b\n", "1a 2b")] {
        desk.write("a.csv", text);
        std::fs::File::open(desk.path("a.csv")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!(loaded(&mut desk), rows);
    }
}

#[test]
fn a_paused_pipe_takes_nothing() {
    let mut desk = piped("", "");
    desk.write("a.csv", "1,a\n");
    desk.rows("ALTER PIPE p SET PIPE_EXECUTION_PAUSED = true");
    assert_eq!(loaded(&mut desk), "");
    desk.rows("ALTER PIPE p SET PIPE_EXECUTION_PAUSED = false");
    assert_eq!(loaded(&mut desk), "1a");
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_is_open_for_writing_waits() {
    use std::io::Write;
    let mut desk = piped("", "");
    let mut file = std::fs::File::create(desk.path("a.csv")).unwrap();
    file.write_all(b"1,a\n2,").unwrap();
    assert!(desk.session.load_due().unwrap().is_empty());
    file.write_all(b"b\n").unwrap();
    drop(file);
    assert_eq!(loaded(&mut desk), "1a 2b");
}

#[test]
fn of_two_runners_one_takes_a_file() {
    let mut desk = piped("", "");
    desk.write("a.csv", "1,a\n");
    let mut rival = desk.reopened();
    let is_commit = |operation, path: &str| {
        !matches!(operation, Operation::Read | Operation::List) && path.starts_with("log/")
    };
    desk.interrupt(is_commit, move || assert_eq!(rival.session.load_all().unwrap().len(), 1));
    assert_eq!(loaded(&mut desk), "1a");
}

#[test]
fn a_pipe_that_stops_anywhere_loses_and_repeats_nothing() {
    for (failing, fault) in (0..).flat_map(|failing| [(failing, Fault::Fail), (failing, Fault::LostReply)]) {
        let (mut desk, operations) = (piped("", "PURGE = TRUE"), Arc::new(AtomicUsize::new(0)));
        desk.rows("ALTER TABLE t SET PROPERTIES ('max_inline_size' = 0)");
        desk.write("a.csv", "1,a\n");
        desk.write("b.csv", "2,b\n");
        let counted = operations.clone();
        desk.store.inject(move |_, _| match counted.fetch_add(1, Ordering::Relaxed) {
            count if count == failing => Some(fault),
            count => (count > failing).then_some(Fault::LostRequest),
        });
        drop(desk.session.load_all());
        desk.store.inject(|_, _| None);
        desk.store.crash();
        desk.fixture = desk.reopened();
        assert_eq!(loaded(&mut desk), "1a 2b", "{failing} {fault:?}");
        assert_eq!(desk.rows("LIST VOLUME v"), [""; 0]);
        if operations.load(Ordering::Relaxed) <= failing {
            return assert!(failing > 3);
        }
    }
}

#[test]
fn the_lag_counts_the_files_that_are_new_or_changed() {
    let mut desk = piped("", "");
    let waiting =
        |desk: &mut Desk| desk.rows("SELECT concat_ws(' ', waiting, unit) FROM pipe_lag('p')").concat();
    desk.write("a.csv", "id,s\n1,a\n");
    desk.write("b.csv", "id,s\n2,b\n");
    desk.write("c.csv.part", "id,s\n9,z\n");
    assert_eq!(waiting(&mut desk), "2 files");
    assert_eq!(loaded(&mut desk), "1a 2b");
    assert_eq!(waiting(&mut desk), "0 files");
    assert_eq!(desk.rows("SELECT lag_seconds = 0 FROM pipe_lag('p')"), ["true"]);
    desk.write("a.csv", "id,s\n1,a\n3,c\n");
    assert_eq!(waiting(&mut desk), "1 files");
    desk.rows(
        "CREATE VOLUME own;\nCREATE PIPE q AS COPY INTO t FROM VOLUME own;\nPUT '$DIR/b.csv' TO VOLUME own",
    );
    desk.pass_hours(2);
    assert_eq!(desk.rows("SELECT floor(lag_seconds / 3600)::INT FROM pipe_lag('q')"), ["2"]);
}
