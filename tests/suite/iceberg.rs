//! Exports, through our own Iceberg reader. `tests/engines` holds both to other engines.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use lakebed_format::store::{Fault, Operation, Store};
use lakebed_table::ErrorKind;
use lakebed_table::engine::EngineTable;

use crate::changes::{create, seeds};
use crate::fixture::Fixture;

/// The table `t` as an Iceberg reader finds it by its folder.
fn exported(fixture: &Fixture, options: &str) -> String {
    format!("read_iceberg('memory/tables/{}'{options})", fixture.lake.table("t").unwrap().object().id.0)
}

#[track_caller]
fn exported_rows(fixture: &mut Fixture) -> Vec<String> {
    fixture.sql(&format!("SELECT * FROM {} ORDER BY 1", exported(fixture, "")))
}

fn export_files(fixture: &Fixture) -> Vec<String> {
    fixture.store.paths().into_iter().filter(|path| path.contains("/metadata/")).collect()
}

#[test]
fn each_snapshot_of_an_export_equals_its_version_through_a_random_history() {
    let mut compared = 0;
    for seed in seeds(0..4) {
        let (rng, (mut fixture, mut model), is_continuous) =
            (&mut Rng::with_seed(seed), create(seed), seed % 2 == 1);
        let engine = if is_continuous { "iceberg" } else { "lakebed" };
        fixture.sql(&format!(
            "ALTER TABLE t SET PROPERTIES ('engine' = '{engine}', 'iceberg.format_version' = 3)"
        ));
        let (mut saved, mut shown) = ((fixture.version(), model.clone()), None);
        for step in 0..80 {
            let context = format!("seed {seed}, step {step}");
            match rng.u8(..20) {
                0 => drop(fixture.sql("OPTIMIZE t")),
                1 => {
                    fixture.pass_hours(25);
                    fixture.sql("VACUUM");
                    saved = (fixture.version(), model.clone());
                    shown = shown.map(|_| model.lines(|_, _| true));
                }
                2 => {
                    fixture.sql(&format!("RESTORE TABLE t TO VERSION AS OF {}", saved.0));
                    model = saved.1.clone();
                }
                3..6 => {
                    fixture.sql("EXPORT TABLE t TO ICEBERG");
                    shown = Some(model.lines(|_, _| true));
                }
                _ => model.run_any(&mut fixture, rng, &context),
            }
            if let Some(shown) = is_continuous.then(|| model.lines(|_, _| true)).or(shown.clone()) {
                assert_eq!(exported_rows(&mut fixture), shown, "{context}");
            }
        }
        fixture.sql("EXPORT TABLE t TO ICEBERG");
        for version in
            fixture.sql(&format!("SELECT snapshot_id FROM t$snapshots WHERE snapshot_id > {} + 10", saved.0))
        {
            let source = exported(&fixture, &format!(", snapshot_id => {version}"));
            let rows = [source, format!("t VERSION AS OF {version}")]
                .map(|source| fixture.sql(&format!("SELECT * FROM {source} WHERE p > 0 ORDER BY k")));
            assert_eq!(rows[0], rows[1], "seed {seed}, version {version}");
            compared += 1;
        }
    }
    assert!(compared > 10, "{compared}");
}

#[test]
fn the_cost_of_an_export_follows_the_change() {
    let mut fixture = Fixture::new();
    fixture.sql(
        "CREATE TABLE t ENGINE = iceberg PARTITIONED BY (p) AS SELECT id, id % 2000 AS p FROM range(4000)",
    );
    let mut known = export_files(&fixture);
    let whole: usize = known.iter().map(|path| fixture.store.read(path).unwrap().unwrap().len()).sum();
    for statement in
        ["INSERT INTO t VALUES (1, 1)", "DELETE FROM t WHERE id = 7", "DELETE FROM t WHERE id = 8"]
    {
        let reads = Arc::new(AtomicUsize::new(0));
        let counter = reads.clone();
        fixture.store.inject(move |operation, path| {
            counter.fetch_add(
                usize::from(operation == Operation::Read && path.ends_with(".avro")),
                Ordering::Relaxed,
            );
            None
        });
        fixture.sql(statement);
        assert_eq!(reads.load(Ordering::Relaxed), 1, "{statement}");
        let new: Vec<_> = export_files(&fixture).into_iter().filter(|path| !known.contains(path)).collect();
        let bytes: usize = new.iter().map(|path| fixture.store.read(path).unwrap().unwrap().len()).sum();
        assert!(new.len() <= 4 && bytes < whole / 4, "{statement}: {bytes} of {whole} bytes in {new:?}");
        known.extend(new);
    }
    assert_eq!(fixture.sql(&format!("SELECT count(*) FROM {}", exported(&fixture, ""))), ["3999"]);
}

#[test]
fn an_export_that_is_cut_short_anywhere_heals() {
    let mut start = Fixture::new();
    start.sql("CREATE TABLE t ENGINE = iceberg AS SELECT * FROM range(3)");
    for failing in 0.. {
        let (mut fixture, operations) = (start.copied(), Arc::new(AtomicUsize::new(0)));
        let counter = operations.clone();
        fixture.store.inject(move |_, path| {
            (path.contains("/metadata") && counter.fetch_add(1, Ordering::Relaxed) >= failing)
                .then_some(Fault::Fail)
        });
        fixture.sql("UPDATE t SET id = 5 WHERE id = 0");
        fixture.store.inject(|_, _| None);
        fixture.store.crash();
        assert!([["0", "1", "2"], ["1", "2", "5"]].iter().any(|rows| exported_rows(&mut fixture) == rows));
        fixture.sql(["MAINTAIN", "ALTER TABLE t SET COMMENT 'next'"][failing % 2]);
        assert_eq!(exported_rows(&mut fixture), ["1", "2", "5"], "operation {failing}");
        if operations.load(Ordering::Relaxed) <= failing {
            break;
        }
    }
}

#[test]
fn vacuum_keeps_what_an_export_names_until_the_grace_period_after_the_next() {
    let mut fixture = Fixture::new();
    fixture.script("CREATE TABLE t PROPERTIES ('data_retention_days' = 0) AS SELECT * FROM range(3); DELETE FROM t WHERE id = 1");
    let first = format!("SELECT * FROM read_iceberg('{}')", fixture.sql("EXPORT TABLE t TO ICEBERG")[0]);
    fixture.sql("INSERT OVERWRITE t VALUES (9)");
    fixture.pass_hours(99);
    for statements in ["VACUUM", "EXPORT TABLE t TO ICEBERG; VACUUM"] {
        fixture.script(statements);
        assert_eq!(fixture.sql(&first), ["0", "2"]);
    }
    for _ in 0..2 {
        fixture.pass_hours(2);
        fixture.sql("VACUUM");
    }
    assert_eq!(
        (fixture.failure(&first), exported_rows(&mut fixture)),
        (ErrorKind::NotFound, vec!["9".to_owned()])
    );
    // The hint, the metadata, a list, and a manifest.
    assert_eq!(
        (fixture.data_files().len(), export_files(&fixture).len()),
        (1, 4),
        "{:?}",
        fixture.store.paths()
    );
    fixture.sql("DROP TABLE t");
    fixture.pass_hours(2);
    fixture.sql("VACUUM");
    assert!(fixture.store.list("tables").unwrap().is_empty());
}

#[test]
fn vacuum_moves_an_old_export_on_and_takes_its_deleted_rows() {
    let mut fixture = Fixture::new();
    fixture.script("CREATE TABLE t AS SELECT * FROM range(3); EXPORT TABLE t TO ICEBERG");
    let files_with_deleted_rows = fixture.data_files();
    assert!(!files_with_deleted_rows.is_empty());
    fixture.script("DELETE FROM t WHERE id > 0; OPTIMIZE t; VACUUM");
    assert_eq!(exported_rows(&mut fixture), ["0", "1", "2"]);
    for _ in 0..2 {
        fixture.pass_hours(25);
        fixture.sql("VACUUM");
        assert_eq!(exported_rows(&mut fixture), ["0"]);
    }
    assert!(fixture.data_files().iter().all(|path| !files_with_deleted_rows.contains(path)));
}

#[test]
fn another_lake_is_a_read_only_catalog() {
    let (folder, mut fixture) = (tempfile::tempdir().unwrap(), Fixture::new());
    let mut other = lakebed_sql::Session::new(lakebed_table::Lake::open(folder.path()).unwrap());
    for statement in
        ["CREATE TABLE t AS SELECT 1 AS x", "CREATE SCHEMA a", "CREATE SCHEMA b", "INSERT INTO t VALUES (2)"]
    {
        other.execute(statement).unwrap();
    }
    let lists = "'include_database_list' = 'default, A', 'exclude_database_list' = 'a'";
    fixture.sql(&format!(
        "CREATE CATALOG x PROPERTIES ('type' = 'lakebed', 'path' = '{}', {lists})",
        folder.path().display()
    ));
    fixture.script("CREATE TABLE t AS SELECT 10 AS x; CREATE SCHEMA a; INSERT INTO t VALUES (20)");
    assert_eq!(fixture.sql("SELECT (SELECT sum(x) FROM t), (SELECT sum(x) FROM x.default.t)"), ["30 3"]);
    assert_eq!(fixture.sql("SELECT * FROM x.default.t VERSION AS OF 1"), ["1"]);
    assert_eq!(fixture.sql("SHOW SCHEMAS IN x"), ["default", "information_schema"]);
    assert_eq!(fixture.sql("SELECT table_name, data_type FROM x.information_schema.columns"), ["t BIGINT"]);
    fixture.sql("USE x.default");
    assert_eq!(fixture.sql("SHOW TABLES"), ["t"]);
    for statement in [
        "INSERT INTO t VALUES (1)",
        "DELETE FROM t",
        "DROP TABLE t",
        "CREATE TABLE u (x INT)",
        "CREATE SCHEMA s",
        "OPTIMIZE t",
    ] {
        assert!(
            fixture.try_sql(statement).unwrap_err().to_string().contains("catalog x is external"),
            "{statement}"
        );
    }
}

#[test]
fn a_stalled_export_under_a_deleted_number_misleads_no_vacuum() {
    let mut fixture = Fixture::new();
    fixture.script("CREATE TABLE t AS SELECT 1 AS x; EXPORT TABLE t TO ICEBERG; INSERT INTO t VALUES (2)");
    let mut rival = fixture.reopened();
    fixture.interrupt(
        |operation, path| operation == Operation::Put && path.ends_with("v2.metadata.json"),
        move || {
            rival.sql("EXPORT TABLE t TO ICEBERG");
            rival.pass_hours(2);
            rival.script("INSERT INTO t VALUES (4); EXPORT TABLE t TO ICEBERG");
            rival.pass_hours(2);
            rival.sql("VACUUM");
        },
    );
    let url = fixture.lake.table("t").unwrap().export_iceberg().unwrap();
    fixture.pass_hours(-2);
    fixture.script("CREATE SCHEMA s; VACUUM");
    assert_eq!(fixture.sql(&format!("SELECT sum(x) FROM read_iceberg('{url}')")), ["7"]);
}

#[test]
fn a_first_export_that_a_vacuum_overtakes_names_no_deleted_file() {
    for (stalled, name) in [(Operation::Upload, "/e1-"), (Operation::Put, "/v1.metadata.json")] {
        let mut fixture = Fixture::new();
        let properties = "'data_retention_days' = 0, 'vacuum.grace' = 0, 'max_inline_size' = 0";
        fixture.sql(&format!("CREATE TABLE t PROPERTIES ({properties}) AS SELECT 1 AS id"));
        let (mut rival, old_file) = (fixture.reopened(), fixture.data_files().remove(0));
        fixture.interrupt(
            move |operation, path| operation == stalled && path.contains(name),
            move || {
                rival.sql("INSERT OVERWRITE t VALUES (2)");
                rival.pass_hours(48);
                rival.sql("VACUUM");
                // No second export can mend what the stalled exporter publishes.
                rival.store.inject(|_, path| path.contains("/e2-").then_some(Fault::Fail));
            },
        );
        fixture.sql("EXPORT TABLE t TO ICEBERG");
        assert!(!fixture.store.paths().contains(&old_file));
        assert_eq!(exported_rows(&mut fixture), ["2"], "stalled at {name}");
    }
}
