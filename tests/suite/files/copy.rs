//! COPY in and out, and volumes.

use lakebed_format::store::{Fault, Operation};

use super::Desk;

#[test]
fn every_type_comes_back_from_every_format() {
    let mut desk = Desk::new();
    desk.rows(
        "SET timezone = 'Europe/Berlin';
CREATE TABLE t (s STRING, b BOOLEAN, i BIGINT, f FLOAT, d DOUBLE, n DECIMAL(38,9), x BINARY, u UUID, day DATE, at TIME,
  ts TIMESTAMP, tz TIMESTAMPTZ, ns TIMESTAMP_NS, l ARRAY<STRING>, m MAP<INT, DATE>, r STRUCT<a: INT, b: ARRAY<DOUBLE>>);
INSERT INTO t VALUES (' a,\"b\"\r\n', true, -9223372036854775808, 0.1, 'NaN', 12345678901234567890123456789.123456789, X'00c3a9',
  '123e4567-e89b-12d3-a456-426614174000', '0001-01-01', '23:59:59.5', '9999-12-31 23:59:59.999999', '2024-10-27 02:30:00+01:00',
  '2024-01-01 00:00:00.000000001', ['', NULL, 'NULL'], MAP {1: DATE '2024-01-02'}, named_struct('a', 1, 'b', [1e-300]));
INSERT INTO t (s, d, x) VALUES ('', -0e0, X''), ('\\N', '-inf', NULL), ('NULL', 1.234, NULL), (NULL, NULL, NULL);
CREATE VOLUME v",
    );
    for (place, format) in [
        ("'$DIR/t.csv'", ""),
        ("'$DIR/t.tsv.gz'", ""),
        ("'$DIR/t.jsonl.zst'", ""),
        ("'$DIR/t.parquet'", ""),
        ("'$DIR/folder'", "FILE_FORMAT = (TYPE = JSON ARRAY = TRUE)"),
        ("VOLUME v", "FILE_FORMAT = (TYPE = PARQUET)"),
        (
            "USER VOLUME SUBDIRECTORY 'a/b'",
            "FILE_FORMAT = (TYPE = CSV, HEADER = FALSE, FIELD_DELIMITER = ';')",
        ),
    ] {
        let back = format!(
            "COPY INTO {place} FROM TABLE t {format};\nCREATE OR REPLACE TABLE u LIKE t;\nCOPY INTO u FROM {place};\nSELECT * FROM u"
        );
        assert_eq!(desk.rows(&back), desk.rows("SELECT * FROM t"), "{place}");
    }
}

#[test]
fn a_copy_out_that_fails_leaves_the_file_that_was_there() {
    let mut desk = Desk::new();
    desk.write("f.csv", "old");
    desk.assert_refused(
        "COPY INTO '$DIR/f.csv' FROM (SELECT 1 / (id - 200000) FROM range(300000)) OVERWRITE = TRUE",
        &["division by zero"],
    );
    assert_eq!(std::fs::read_to_string(desk.path("f.csv")).unwrap(), "old");
    assert_eq!(std::fs::read_dir(desk.path("")).unwrap().count(), 1);
}

#[test]
fn continuing_reports_what_it_skips_and_purges_only_whole_files() {
    let mut desk = Desk::new();
    desk.write("in/a.csv", "id,s\n1,a\nx,b\n,c\n4,too long\n5\n6,f\n");
    desk.write("in/b.json", "{\"ID\": 7}\n");
    desk.write("in/c.csv", format!("id,s\n{}9,\"", "8,x\n".repeat(300_000)));
    desk.write("in/d.parquet", "junk");
    desk.rows("CREATE TABLE t (id INT NOT NULL, s VARCHAR(3) DEFAULT 'new')");
    let message = desk.message("COPY INTO t FROM '$DIR/in' PURGE = TRUE ON_ERROR = CONTINUE");
    let parts = [
        "3 rows inserted, 4 rows skipped, 2 files skipped",
        "line 3: column id",
        "line 4: column id: NULL",
        "line 5: column s",
        "line 6",
        "c.csv",
        "d.parquet",
    ];
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    assert_eq!(desk.rows("SELECT * FROM t"), ["1 a", "6 f", "7 new"]);
    assert_eq!(
        ["a.csv", "b.json", "c.csv"].map(|name| desk.path("in").join(name).exists()),
        [true, false, true]
    );
}

#[test]
fn a_file_is_purged_only_after_its_commit() {
    let mut desk = Desk::new();
    let copy = "COPY INTO t FROM '$DIR/a.csv' PURGE = TRUE";
    desk.write("a.csv", "1\n");
    desk.rows(&format!("CREATE TABLE t (id INT);\nBEGIN;\n{copy};\nROLLBACK;\nBEGIN;\nCOMMIT"));
    desk.store.inject(|operation, path| {
        (operation != Operation::Read && path.starts_with("log/")).then_some(Fault::Fail)
    });
    desk.assert_refused(copy, &[]);
    desk.store.inject(|_, _| None);
    desk.rows(&format!("BEGIN;\n{copy}"));
    assert!(desk.path("a.csv").exists());
    assert_eq!(desk.rows("COMMIT;\nSELECT * FROM t"), ["1"]);
    assert!(!desk.path("a.csv").exists());
}

#[test]
fn a_volume_gives_back_the_bytes_that_were_put_and_frees_them_when_it_goes() {
    let mut desk = Desk::new();
    let mut bytes = vec![0; (17 << 20) + 5];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    desk.write("in/big", &bytes);
    desk.write("in/sub/empty", "");
    desk.rows("CREATE VOLUME v;\nPUT file://$DIR/in TO VOLUME v;\nPUT file://$DIR/in/b* TO VOLUME v;\nMAINTAIN;\nGET VOLUME v TO '$DIR/out'");
    assert!(std::fs::read(desk.path("out/big")).unwrap() == bytes);
    assert_eq!(std::fs::read(desk.path("out/sub/empty")).unwrap(), b"");
    desk.assert_sound("with files");
    desk.rows("DROP VOLUME v");
    desk.pass_hours(2);
    desk.rows("VACUUM");
    assert_eq!(desk.data_files(), [""; 0]);
}

#[cfg(unix)]
#[test]
fn no_link_leads_out_of_a_volume() {
    let mut desk = Desk::new();
    desk.write("private/secret.csv", "1\n");
    desk.write("shared/a.csv", "2\n");
    std::os::unix::fs::symlink(desk.path("private"), desk.path("shared/folder")).unwrap();
    std::os::unix::fs::symlink(desk.path("private/secret.csv"), desk.path("shared/file.csv")).unwrap();
    assert_eq!(
        desk.rows("CREATE EXTERNAL VOLUME v LOCATION '$DIR/shared';\nSELECT * FROM VOLUME v USING CSV"),
        ["2"]
    );
    for sql in [
        "GET VOLUME v FILE 'file.csv' TO '$DIR/out'",
        "LIST VOLUME v SUBDIRECTORY 'folder'",
        "REMOVE VOLUME v FILE 'folder/secret.csv'",
        "PUT '$DIR/shared/a.csv' TO VOLUME v SUBDIRECTORY 'folder/new'",
        "COPY INTO VOLUME v SUBDIRECTORY 'folder' FROM (SELECT 1) USING CSV",
    ] {
        desk.assert_refused(sql, &["leads out of the volume"]);
    }
}

#[test]
fn no_statement_changes_the_files_of_the_lake() {
    let desk = Desk::new();
    let mut session = lakebed_sql::Session::new(lakebed_table::Lake::open(desk.path("lake")).unwrap());
    session.execute(&desk.filled("CREATE EXTERNAL VOLUME v LOCATION '$DIR'")).unwrap();
    for sql in [
        "REMOVE VOLUME v SUBDIRECTORY 'lake'",
        "COPY INTO '$DIR/none/../lake/lakebed.lake' FROM (SELECT 1) USING CSV",
    ] {
        let error = session.execute(&desk.filled(sql)).unwrap_err().to_string();
        assert!(error.contains("within the lake"), "{error}");
    }
}
