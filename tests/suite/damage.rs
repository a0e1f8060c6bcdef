//! Damage gives an error that names the file, or the right answer by another way. `check` finds it.

use lakebed_compaction::{check, repair};
use lakebed_format::store::{MemoryStore, Store};
use lakebed_table::engine::EngineTransaction;
use lakebed_table::{ErrorKind, Lake, Result};

use crate::fixture::Fixture;

/// A lake with every kind of file: a VACUUM's checkpoint and floor, a later checkpoint, and a tail.
fn sample() -> Fixture {
    let mut fixture = Fixture::with(Lake::options().threads(1));
    fixture.script(
        "CREATE TABLE old PROPERTIES ('vacuum.grace' = 0) AS SELECT 1 AS x; VACUUM;
        CREATE TABLE t (id INT PRIMARY KEY, p INT, v STRING) PARTITIONED BY (p) PROPERTIES ('max_inline_size' = 0);
        INSERT INTO t SELECT id, id % 2, 'v' || id FROM range(400); DELETE FROM t WHERE id = 7; EXPORT TABLE t TO ICEBERG;
        CREATE TABLE small (id INT PRIMARY KEY, v INT); INSERT INTO small VALUES (1, 1), (2, 2); EXPORT TABLE small TO ICEBERG;
        UPSERT INTO small VALUES (2, 3), (4, 4); DELETE FROM small WHERE id = 1; EXPORT TABLE small TO ICEBERG; UPSERT INTO small VALUES (5, 5)",
    );
    while fixture.store.list("checkpoints").unwrap().len() < 2 {
        fixture.sql("ALTER TABLE old SET COMMENT 'again'");
    }
    fixture.script("UPDATE t SET v = 'new' WHERE id = 8; UPSERT INTO small VALUES (6, 6)");
    fixture
}

/// Reads and writes all tables, and commits nothing.
fn answers(store: &MemoryStore) -> Result<Vec<Vec<String>>> {
    let mut fixture = Fixture::on(store.clone(), Lake::options().threads(1))?;
    let statements = "SELECT * FROM old; SELECT sum(id), sum(p), max(v) FROM t; SELECT v FROM t WHERE id IN (7, 8, 9) ORDER BY v;
        DESC HISTORY t; SELECT count(v) FROM t VERSION AS OF 4; SELECT * FROM table_changes('small', 6) ORDER BY ALL;
        BEGIN; UPSERT INTO t VALUES (9, 0, 'x'); UPSERT INTO small VALUES (4, 0); SELECT count(*) FROM t; SELECT * FROM small ORDER BY id";
    statements.split(';').map(|statement| fixture.try_sql(statement)).collect()
}

fn problems(lake: &Lake) -> String {
    let problems = check(lake).unwrap();
    assert!(problems.iter().all(|problem| problem.kind() == ErrorKind::Corrupt), "{problems:?}");
    problems.iter().map(ToString::to_string).collect()
}

/// The files that nothing stands in for.
fn is_vital(path: &str, fixture: &Fixture, before_vacuum: &[String]) -> bool {
    let root = fixture.store.list("checkpoints").unwrap().pop().unwrap();
    path == "lakebed.lake"
        || path.contains("/data/")
        || path.strip_prefix("log/").is_some_and(|name| name[..20] > root[..20])
        || before_vacuum.iter().any(|other| other == path)
}

fn parts_of_vacuum() -> Vec<String> {
    let mut fixture = Fixture::with(Lake::options().threads(1));
    fixture.script("CREATE TABLE old PROPERTIES ('vacuum.grace' = 0) AS SELECT 1 AS x; VACUUM");
    fixture.store.paths().into_iter().filter(|path| path.starts_with("metadata/")).collect()
}

/// `LAKEBED_FLIPS` is the number of places in each file, and 0 is every byte.
#[test]
fn a_flipped_bit_in_any_file_changes_no_answer_and_is_found() {
    let (fixture, vacuumed, mut random) = (sample(), parts_of_vacuum(), fastrand::Rng::with_seed(1));
    let (store, flips) =
        (&fixture.store, std::env::var("LAKEBED_FLIPS").map_or(2, |flips| flips.parse().unwrap()));
    let (expected, mut count) = (answers(store).unwrap(), 0);
    assert_eq!(problems(&fixture.lake), "");
    for path in store.paths() {
        let intact = store.read(&path).unwrap().unwrap().to_vec();
        let mut places: Vec<usize> = (0..intact.len()).collect();
        random.shuffle(&mut places);
        for at in places.into_iter().take(if flips == 0 { usize::MAX } else { flips }) {
            let mut flipped = intact.clone();
            // A hint may lag, so one that names an earlier export is no damage.
            flipped[at] ^= 1 << random.u8(if path.ends_with("hint.text") { 2..8 } else { 0..8 });
            store.overwrite(&path, flipped);
            match answers(store) {
                Ok(answers) => assert_eq!(answers, expected, "{path}, byte {at}"),
                Err(error) => assert!(
                    error.kind() == ErrorKind::Corrupt
                        && error.to_string().contains(&path)
                        && is_vital(&path, &fixture, &vacuumed),
                    "{path}, byte {at}: {error}"
                ),
            }
            assert!(problems(&fixture.lake).contains(&path), "{path}, byte {at}");
            count += 1;
        }
        store.overwrite(&path, intact);
    }
    println!("{count} flips in {} files", store.paths().len());
}

#[test]
fn a_file_that_is_cut_or_lost_is_named_and_what_follows_from_the_rest_is_repaired() {
    let (fixture, vacuumed) = (sample(), parts_of_vacuum());
    let expected = answers(&fixture.store).unwrap();
    let is_needed = |path: &&String| {
        path.starts_with("metadata/") && !vacuumed.contains(path)
            || path.contains("/data/")
            || path.contains("/keys/")
    };
    for (place, path) in fixture.store.paths().iter().filter(is_needed).enumerate() {
        let copy = fixture.copied();
        match place % 2 {
            0 => copy.store.delete(path).unwrap(),
            _ => copy.store.overwrite(path, copy.store.read(path).unwrap().unwrap()[..20].to_vec()),
        }
        assert!(problems(&copy.lake).contains(path), "{path}");
        let error = answers(&copy.store).map(|answers| assert_eq!(answers, expected, "{path}")).err();
        if path.contains("/data/") {
            assert!(
                error.is_none_or(
                    |error| error.kind() == ErrorKind::Corrupt && error.to_string().contains(path)
                ),
                "{path}"
            );
            continue;
        }
        assert!(error.is_none() && !repair(&copy.lake).unwrap().is_empty(), "{path}: {error:?}");
        assert_eq!(problems(&copy.lake), "", "{path}");
        assert_eq!(answers(&copy.store).unwrap()[..3], expected[..3], "{path}");
    }
}

fn flip(store: &MemoryStore, path: &str) {
    let mut bytes = store.read(path).unwrap().unwrap().to_vec();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 8;
    store.overwrite(path, bytes);
}

#[test]
fn roots_floors_and_exports_are_repaired() {
    let fixture = sample();
    let is_derived =
        |path: &&String| ["checkpoints/", "floor/", "/metadata/"].iter().any(|part| path.contains(part));
    for path in fixture.store.paths().iter().filter(is_derived) {
        let mut copy = fixture.copied();
        flip(&copy.store, path);
        assert!(!repair(&copy.lake).unwrap().is_empty(), "{path}");
        assert_eq!(
            (problems(&copy.lake), repair(&copy.lake).unwrap()),
            (String::new(), Vec::new()),
            "{path}"
        );
        let url = copy.lake.table("small").unwrap().export_iceberg().unwrap();
        assert_eq!(copy.sql(&format!("SELECT sum(v) FROM read_iceberg('{url}')")), ["18"], "{path}");
    }
}

#[test]
fn writers_and_vacuum_leave_a_damaged_checkpoint_behind() {
    let (fixture, vacuumed) = (sample(), parts_of_vacuum());
    for path in
        fixture.store.paths().iter().filter(|path| path.starts_with("metadata/") && !vacuumed.contains(path))
    {
        let copy = fixture.copied();
        flip(&copy.store, path);
        let mut copy = copy.reopened();
        copy.script("UPSERT INTO small VALUES (4, 0); DELETE FROM t WHERE id = 9; VACUUM");
        assert!(copy.store.list("log").unwrap().is_empty(), "{path}");
        let totals = "SELECT (SELECT sum(v) FROM small), (SELECT count(v) FROM t), (SELECT count(v) FROM t VERSION AS OF 4)";
        assert_eq!(copy.reopened().sql(totals), ["14 398 400"], "{path}");
    }
}

#[test]
fn a_gap_in_the_log_is_not_taken_for_its_end() {
    let mut fixture = Fixture::new();
    (0..20).for_each(|step| drop(fixture.sql(&format!("CREATE SCHEMA s{step}"))));
    let record = |version: u32| format!("log/{version:020}.commit");
    for gap in [7..8, 7..19] {
        let copy = fixture.copied();
        gap.for_each(|version| copy.store.delete(&record(version)).unwrap());
        let error = Fixture::on(copy.store, Lake::options()).err().unwrap();
        assert_eq!(
            (error.kind(), error.to_string()),
            (ErrorKind::Corrupt, format!("memory/{} is missing", record(7)))
        );
    }
    // A record of another history, as a partly restored copy has it.
    let mut other = Fixture::on(MemoryStore::new(2), Lake::options()).unwrap();
    (0..21).for_each(|step| drop(other.sql(&format!("CREATE CATALOG c{step}"))));
    fixture.store.overwrite(&record(21), other.store.read(&record(21)).unwrap().unwrap().to_vec());
    assert!(
        fixture
            .lake
            .snapshot()
            .unwrap_err()
            .to_string()
            .contains(&format!("{}: it follows another", record(21)))
    );
}

#[test]
fn a_gap_is_found_in_a_folder_that_is_too_long_to_list() {
    let folder = tempfile::tempdir().unwrap();
    let lake = Lake::open(folder.path()).unwrap();
    (1..9).for_each(|sequence| drop(lake.transact(|transaction| transaction.once("a", sequence)).unwrap()));
    (0..2100).for_each(|name| std::fs::write(folder.path().join(format!("log/.{name}")), "").unwrap());
    Lake::open(folder.path()).unwrap();
    (3..7).for_each(|version| {
        std::fs::remove_file(folder.path().join(format!("log/{version:020}.commit"))).unwrap()
    });
    assert!(Lake::open(folder.path()).unwrap_err().to_string().ends_with("03.commit is missing"));
}

/// Commits so many versions that change no table.
fn pad(fixture: &Fixture, versions: u64) {
    for _ in 0..versions {
        fixture.lake.transact(|transaction| transaction.once("pad", transaction.base().version().0)).unwrap();
    }
}

#[test]
fn a_process_that_has_the_lake_open_does_not_write_into_a_gap() {
    for (later, lost) in [(2, 2..3), (35, 2..3), (35, 2..38)] {
        let mut fixture = Fixture::new();
        fixture.sql("CREATE TABLE t AS SELECT 1 AS k");
        let mut other = fixture.reopened();
        other.sql("INSERT INTO t VALUES (2)");
        pad(&other, later);
        lost.for_each(|version| fixture.store.delete(&format!("log/{version:020}.commit")).unwrap());
        let outcome = fixture.try_sql("INSERT INTO t VALUES (4)").map_err(|error| error.to_string());
        if later == 2 {
            assert!(outcome.unwrap_err().ends_with("02.commit is missing"));
            continue;
        }
        assert_eq!(fixture.reopened().sql("SELECT sum(k) FROM t"), ["7"]);
        assert!(problems(&fixture.lake).contains("02.commit is missing"));
        repair(&fixture.lake).unwrap();
        assert_eq!(
            (problems(&fixture.lake), fixture.sql("SELECT k FROM t VERSION AS OF 1")),
            (String::new(), vec!["1".into()])
        );
    }
}

#[test]
fn an_earlier_checkpoint_stands_in_for_a_lost_record_and_repair_harms_nothing_that_it_cannot_mend() {
    let mut fixture = Fixture::new();
    for statement in ["CREATE TABLE t AS SELECT 1 AS k", "INSERT INTO t VALUES (2)"] {
        fixture.sql(statement);
        pad(&fixture, 32);
    }
    let manifest = fixture.store.paths().into_iter().rfind(|path| path.ends_with(".manifest")).unwrap();
    for (record, is_mendable) in [(2, true), (40, false)] {
        let copy = fixture.copied();
        [&manifest, &format!("log/{record:020}.commit")].iter().for_each(|path| flip(&copy.store, path));
        let (before, sum) = (copy.store.paths(), copy.reopened().try_sql("SELECT sum(k) FROM t").ok());
        assert_eq!(sum, is_mendable.then(|| vec!["3".to_owned()]));
        assert_eq!(repair(&copy.lake).unwrap().len(), usize::from(is_mendable));
        assert_eq!(
            (problems(&copy.lake).is_empty(), copy.store.paths() != before),
            (is_mendable, is_mendable)
        );
    }
}

#[test]
fn an_export_that_cannot_be_made_again_holds_up_no_other_repair() {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE e AS SELECT 1 AS k; EXPORT TABLE e TO ICEBERG; ALTER TABLE e ADD COLUMN c INT DEFAULT 4;
        CREATE TABLE gone AS SELECT 1 AS k; EXPORT TABLE gone TO ICEBERG; DROP TABLE gone;
        CREATE TABLE t PRIMARY KEY (k) PROPERTIES ('max_inline_size' = 0) AS SELECT 1 AS k",
    );
    let paths = fixture.store.paths();
    paths
        .iter()
        .filter(|path| path.ends_with("list.avro") || path.ends_with(".keys"))
        .for_each(|path| flip(&fixture.store, path));
    assert!(repair(&fixture.lake).unwrap()[0].contains("table default.default.e could not be repaired"));
    assert!(
        check(&fixture.lake)
            .unwrap()
            .iter()
            .all(|problem| problem.to_string().starts_with("table default.default.e:"))
    );
    fixture.store.delete("lakebed.lake").unwrap();
    assert_eq!(
        Fixture::on(fixture.store, Lake::options()).err().unwrap().to_string(),
        "memory/lakebed.lake is missing"
    );
}
