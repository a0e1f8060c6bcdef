//! What VACUUM takes and leaves, and what those who outlive their version are told.

use lakebed_format::store::{Operation, Store};
use lakebed_sql::Session;
use lakebed_table::{ErrorKind, Lake};

use super::KEEPS_NOTHING;
use crate::fixture::{Fixture, lines};

fn files_in(fixture: &Fixture, folder: &str) -> usize {
    fixture.store.list(folder).unwrap().len()
}

#[test]
fn tables_that_share_the_log_each_get_their_own_retention() {
    let mut fixture = Fixture::new();
    for days in [0, 1, 7] {
        fixture.sql(&format!("CREATE TABLE t{days} PROPERTIES ('data_retention_days' = {days}, 'max_inline_size' = 0) AS SELECT 0 AS x"));
    }
    let first = fixture.version();
    fixture.script("UPDATE t0 SET x = 1; UPDATE t1 SET x = 1; UPDATE t7 SET x = 1");
    for (hours, files, readable) in [
        (0, 6, [false, true, true]),
        (2, 5, [false, true, true]),
        (24, 4, [false, false, true]),
        (150, 3, [false; 3]),
    ] {
        fixture.pass_hours(hours);
        fixture.sql("VACUUM");
        let mut reopened = fixture.reopened();
        let outcomes = [0, 1, 7].map(|days| {
            reopened
                .try_sql(&format!("SELECT * FROM t{days} VERSION AS OF {first}"))
                .map_err(|error| error.kind())
        });
        assert_eq!(
            outcomes,
            readable.map(|is| if is { Ok(vec!["0".to_owned()]) } else { Err(ErrorKind::Expired) })
        );
        assert_eq!(
            (fixture.data_files().len(), files_in(&fixture, "log")),
            (files, 0),
            "after {hours} hours"
        );
    }
}

#[test]
fn trimming_the_log_keeps_each_retained_version_beside_a_half_written_checkpoint() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t (x INT)");
    for version in 2..45 {
        fixture.pass_hours(if version == 6 { 25 } else { 0 });
        fixture.sql("INSERT INTO t VALUES (1)");
    }
    let part = format!("metadata/{}.manifest", fixture.store.environment().new_id());
    fixture.store.overwrite(&part, b"LKBD".to_vec());
    fixture.sql("VACUUM");
    let mut fixture = fixture.reopened();
    assert_eq!(
        (files_in(&fixture, "log"), fixture.failure("SELECT * FROM t VERSION AS OF 4")),
        (0, ErrorKind::Expired)
    );
    for version in 5..45 {
        assert_eq!(
            fixture.sql(&format!("SELECT count(x) + 1 FROM t VERSION AS OF {version}")),
            [version.to_string()]
        );
    }
}

#[test]
fn a_stalled_writer_whose_version_was_taken_and_trimmed_commits_once() {
    for (statement, expected) in
        [("INSERT INTO t VALUES (9)", ["1", "2", "9"].as_slice()), ("UPDATE t SET x = x + 10", &["11", "12"])]
    {
        let mut fixture = Fixture::new();
        fixture.sql(&format!("CREATE TABLE t PROPERTIES ({KEEPS_NOTHING}) AS SELECT 1 AS x"));
        let mut rival = fixture.reopened();
        let overtake =
            move || rival.script("INSERT INTO t VALUES (2); OPTIMIZE t; UPDATE t SET x = x; VACUUM");
        fixture.interrupt(|operation, _| operation == Operation::Put, overtake);
        fixture.sql(statement);
        assert!(fixture.store.paths().contains(&"log/00000000000000000002.commit".to_owned()));
        for mut fixture in [fixture.reopened(), fixture] {
            assert_eq!(fixture.sql("SELECT * FROM t ORDER BY x"), expected);
            fixture.assert_sound(statement);
        }
    }
}

#[test]
fn a_process_that_slept_through_a_vacuum_believes_no_stalled_record() {
    let mut fixture = Fixture::new();
    fixture.sql(&format!("CREATE TABLE t (x INT) PROPERTIES ({KEEPS_NOTHING})"));
    let (mut sleeper, mut fork) = (fixture.reopened(), fixture.copied());
    fork.sql("DROP TABLE t");
    fixture.script("INSERT INTO t VALUES (1); VACUUM");
    let path = "log/00000000000000000002.commit";
    fixture.store.overwrite(path, fork.store.read(path).unwrap().unwrap().to_vec());
    assert_eq!(sleeper.sql("SELECT * FROM t"), ["1"]);
}

#[test]
fn a_commit_never_names_a_file_that_vacuum_took() {
    let mut fixture = Fixture::new();
    fixture.sql(&format!("CREATE TABLE t (x INT) PROPERTIES ({KEEPS_NOTHING})"));
    for (hours, expected) in [(23, Ok(())), (25, Err(ErrorKind::Expired))] {
        let mut slow = fixture.reopened();
        slow.script("BEGIN; INSERT INTO t VALUES (1)");
        fixture.pass_hours(hours);
        fixture.sql("VACUUM");
        assert_eq!(slow.try_sql("COMMIT").map(drop).map_err(|error| error.kind()), expected);
        assert_eq!((fixture.sql("SELECT * FROM t"), fixture.data_files().len()), (vec!["1".to_owned()], 1));
    }
    for statement in [
        "RESTORE TABLE u TO VERSION AS OF",
        "CREATE TABLE v CLONE u VERSION AS OF",
        "ALTER TABLE u CREATE TAG x AS OF VERSION",
    ] {
        fixture.script("CREATE OR REPLACE TABLE u AS SELECT 1 AS x; TRUNCATE u");
        let mut slow = fixture.reopened();
        slow.script(&format!("BEGIN; {statement} {}", fixture.version() - 1));
        fixture.pass_hours(25);
        fixture.sql("VACUUM");
        assert_eq!(slow.failure("COMMIT"), ErrorKind::Expired, "{statement}");
        fixture.assert_sound(statement);
    }
}

#[test]
fn a_reader_has_the_grace_period_and_is_then_told_that_its_version_expired() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t PROPERTIES ('data_retention_days' = 0) AS SELECT * FROM range(3)");
    (0..40).for_each(|step| drop(fixture.sql(&format!("ALTER TABLE t SET COMMENT '{step}'"))));
    let [prompt, slow] = [(); 2].map(|()| fixture.reopened().lake.snapshot().unwrap());
    let read = |snapshot: lakebed_table::Snapshot| lines(snapshot.table("t")?.scan().read()?);
    fixture.script("INSERT OVERWRITE t VALUES (7); VACUUM");
    assert_eq!(read(prompt).unwrap(), ["0", "1", "2"]);
    fixture.pass_hours(2);
    fixture.sql("VACUUM");
    let error = read(slow).unwrap_err();
    assert!(error.kind() == ErrorKind::Expired && error.to_string().contains("version expired"), "{error}");
}

#[test]
fn a_dry_run_lists_what_goes_and_files_of_others_stay() {
    let mut fixture = Fixture::new();
    fixture.script("CREATE TABLE t PRIMARY KEY (id) AS SELECT * FROM range(3); CREATE TABLE gone CLONE t; DROP TABLE gone");
    let file = fixture.data_files().remove(0);
    let (folder, id) = (file.rsplit_once('/').unwrap().0, fixture.store.environment().new_id());
    let strangers = [
        format!("{folder}/mine.parquet"),
        format!("{folder}/{id}.txt"),
        format!("tables/x/data/{id}.parquet"),
        "log/notes".to_owned(),
        "metadata/a.pack".to_owned(),
    ];
    let orphan = format!("{folder}/{id}.parquet");
    strangers.iter().chain([&orphan]).for_each(|path| fixture.store.overwrite(path, vec![1]));
    fixture.sql("TRUNCATE t");
    fixture.pass_hours(25);
    let before = fixture.store.paths();
    let mut listed = fixture.sql("VACUUM DRY RUN");
    assert_eq!(fixture.store.paths(), before);
    assert!(
        listed.contains(&format!("{orphan} orphan 1"))
            && listed.iter().any(|line| line.starts_with(&format!("{file} expired")))
    );
    fixture.sql("VACUUM");
    let after = fixture.store.paths();
    listed.sort();
    let listed: Vec<_> = listed.iter().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(before.iter().filter(|path| !after.contains(path)).collect::<Vec<_>>(), listed);
    assert!(strangers.iter().all(|path| after.contains(path)));
    // The lineage of the clone went after that VACUUM, so this one still has history to give up.
    fixture.sql("VACUUM");
    let version = fixture.version();
    fixture.sql("VACUUM");
    assert_eq!(fixture.version(), version);
}

#[test]
#[cfg(unix)]
fn vacuum_by_any_spelling_of_the_lake_removes_nothing_live_and_nothing_outside() {
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("lake"), folder.path().join("link"));
    let run = |path: &std::path::Path, sql: &str| match Session::new(Lake::open(path).unwrap())
        .execute(sql)
        .unwrap()
    {
        lakebed_sql::Output::Rows(batches) => lines(batches).unwrap(),
        _ => Vec::new(),
    };
    run(
        &path,
        &format!("CREATE TABLE t PROPERTIES ({KEEPS_NOTHING}, 'vacuum.orphan_age' = 0) AS SELECT 0 AS x"),
    );
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let upwards: std::path::PathBuf =
        std::env::current_dir().unwrap().components().skip(1).map(|_| "..").collect();
    let relative = upwards.join(path.strip_prefix("/").unwrap());
    let data = path.join(&run(&path, "SELECT file_path FROM t$files")[0]).parent().unwrap().to_owned();
    let outside = folder.path().join("outside");
    std::fs::write(&outside, "mine").unwrap();
    std::os::unix::fs::symlink(&outside, data.join("00000000000070008000000000000000.parquet")).unwrap();
    for (spelling, count) in [path.join(""), link, relative, path.join("../lake/.")].iter().zip(1..) {
        run(spelling, "UPDATE t SET x = x + 1");
        run(spelling, "VACUUM");
        assert_eq!(
            (run(&path, "SELECT * FROM t"), data.read_dir().unwrap().count()),
            (vec![count.to_string()], 1)
        );
    }
    assert!(outside.exists());
}

#[test]
fn restored_rows_keep_their_ids_and_a_new_row_gets_a_new_one() {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE t AS SELECT * FROM range(3); DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (8);
        RESTORE TABLE t TO VERSION AS OF 1; INSERT INTO t VALUES (9)",
    );
    let rows = lines(fixture.reopened().lake.table("t").unwrap().scan().with_row_ids().read().unwrap());
    assert_eq!(rows.unwrap(), ["0 0", "1 1", "2 2", "9 4"]);
}

#[test]
fn a_vacuum_whose_clock_is_years_ahead_stops_no_writer() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t (id INT PRIMARY KEY) PROPERTIES ('max_inline_size' = 0)");
    fixture.pass_hours(90_000);
    fixture.sql("VACUUM");
    fixture.pass_hours(-90_000);
    fixture.script("INSERT INTO t VALUES (1), (2); UPSERT INTO t VALUES (2), (3); OPTIMIZE t; VACUUM");
    assert_eq!(fixture.sql("SELECT sum(id) FROM t"), ["6"]);
    fixture.assert_sound("after the jump");
}
