//! Backups and restores. The simulator has them under failures, and `tests/interop/test_backups.py` from the command line.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use lakebed_compaction::{Backup, Copied, restore_into};
use lakebed_format::Environment;
use lakebed_format::store::{Fault, MemoryStore, Operation, Store};
use lakebed_table::engine::EngineLake;
use lakebed_table::{ErrorKind, Lake, Result, Version};

use crate::fixture::Fixture;

const NO_HISTORY: &str = "PROPERTIES (data_retention_days = 0, max_inline_size = 0)";

/// A store with the clock of `lake`, and other ids.
fn store_beside(lake: &Fixture) -> MemoryStore {
    static SEEDS: AtomicUsize = AtomicUsize::new(100);
    let store = MemoryStore::new(SEEDS.fetch_add(1, Ordering::Relaxed) as u64);
    store.clock().jump(lake.store.clock().now_micros() - store.clock().now_micros());
    store
}

fn back_up(lake: &Fixture, target: &MemoryStore) -> Result<Copied> {
    Backup::new(&lake.lake).run_into(Arc::new(target.clone()))
}

fn opened(store: &MemoryStore) -> Fixture {
    Fixture::on(store.clone(), Lake::options().create(false)).unwrap()
}

fn restored(backup: &MemoryStore, version: Option<u64>) -> Result<Fixture> {
    let backup = opened(backup);
    let store = store_beside(&backup);
    restore_into(
        backup.lake.resources(),
        backup.lake.store(),
        Arc::new(store.clone()),
        version.map(Version),
    )?;
    let lake = opened(&store);
    lake.assert_sound("the restored lake");
    Ok(lake)
}

fn with_rows() -> (Fixture, MemoryStore) {
    let mut lake = Fixture::new();
    lake.script(&format!("CREATE TABLE t (k INT PRIMARY KEY, v INT) {NO_HISTORY}; INSERT INTO t VALUES (1, 1); INSERT INTO t VALUES (2, 2)"));
    let target = store_beside(&lake);
    (lake, target)
}

#[test]
fn a_backup_is_read_where_it_is_and_takes_no_write() {
    let (mut lake, target) = with_rows();
    lake.script("CREATE TABLE small AS SELECT 1 AS n; CREATE USER ann; CREATE BRANCH b; USE BRANCH b; DELETE FROM t WHERE k = 1");
    assert_eq!(back_up(&lake, &target).unwrap().version.0, lake.version());
    let (mut backup, files) = (opened(&target), target.paths());
    assert_eq!(
        backup.sql("SELECT (SELECT sum(v) FROM t), (SELECT sum(v) FROM t AT BRANCH b), (FROM small)"),
        ["3 2 1"]
    );
    assert_eq!(backup.sql("SELECT count(*) FROM system.access.audit"), ["1"]);
    for sql in [
        "INSERT INTO t VALUES (3, 3)",
        "VACUUM",
        "MAINTAIN",
        "EXPORT TABLE t TO ICEBERG",
        "MERGE BRANCH b",
        "DROP TABLE t",
    ] {
        assert!(backup.try_sql(sql).unwrap_err().to_string().contains("this is a backup"), "{sql}");
    }
    backup.assert_sound("the backup");
    assert_eq!(target.paths(), files);
    // A handle that is open follows the next backup.
    lake.script("MERGE BRANCH b");
    back_up(&lake, &target).unwrap();
    assert_eq!(backup.sql("SELECT sum(v) FROM t"), ["2"]);
}

#[test]
fn a_later_backup_copies_only_what_is_new_or_lost() {
    let (mut lake, target) = with_rows();
    assert_eq!(back_up(&lake, &target).unwrap().files, 4);
    let files = target.paths();
    assert_eq!((back_up(&lake, &target).unwrap().files, target.paths()), (0, files));
    lake.sql("INSERT INTO t VALUES (3, 3)");
    target.delete(&lake.data_files()[0]).unwrap();
    assert_eq!(back_up(&lake, &target).unwrap().files, 3);
    opened(&target).assert_sound("the second backup");
}

#[test]
fn a_backup_that_fails_at_any_step_leaves_the_one_before_and_is_finished_by_the_next() {
    for is_first in [true, false] {
        for steps in 0.. {
            let (mut lake, target) = with_rows();
            if !is_first {
                back_up(&lake, &target).unwrap();
            }
            lake.script("UPDATE t SET v = 5; OPTIMIZE t");
            lake.pass_hours(24 * 30);
            lake.sql("VACUUM");
            let left = AtomicUsize::new(steps);
            target.inject(move |_, _| {
                left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1))
                    .is_err()
                    .then_some(Fault::Fail)
            });
            let outcome = Backup::new(&lake.lake).keep(NonZeroUsize::MIN).run_into(Arc::new(target.clone()));
            target.inject(|_, _| None);
            target.crash();
            match Fixture::on(target.clone(), Lake::options().create(false)) {
                Ok(mut backup) => assert!(
                    [["3"], ["10"]]
                        .map(Vec::from)
                        .iter()
                        .any(|sum| backup.sql("SELECT sum(v) FROM t") == *sum)
                ),
                Err(error) => {
                    assert!(is_first && error.kind() == ErrorKind::NotFound, "after {steps} steps: {error}")
                }
            }
            back_up(&lake, &target).unwrap();
            assert_eq!(
                restored(&target, None).unwrap().sql("SELECT sum(v) FROM t"),
                ["10"],
                "after {steps} steps"
            );
            if outcome.is_ok() {
                break;
            }
        }
    }
}

#[test]
fn a_backup_goes_on_with_a_newer_version_if_a_vacuum_takes_its_files() {
    let (lake, target) = with_rows();
    let mut other = lake.reopened();
    lake.interrupt(
        |operation, path| operation == Operation::Read && path.ends_with(".parquet"),
        move || {
            other.script("UPDATE t SET v = 5; OPTIMIZE t");
            other.pass_hours(24 * 30);
            other.sql("VACUUM");
        },
    );
    let lake = Fixture::on(lake.store.clone(), Lake::options().threads(2)).unwrap();
    assert_eq!(back_up(&lake, &target).unwrap().version.0, lake.version());
    assert_eq!(opened(&target).sql("SELECT sum(v) FROM t"), ["10"]);
}

#[test]
fn a_damaged_file_is_named_and_never_copied() {
    for is_lost in [false, true] {
        let (lake, target) = with_rows();
        let path = &lake.data_files()[1];
        let mut bytes = lake.store.read(path).unwrap().unwrap().to_vec();
        bytes[10] ^= 1;
        if is_lost {
            lake.store.delete(path).unwrap()
        } else {
            lake.store.overwrite(path, bytes)
        }
        let error = back_up(&lake, &target).unwrap_err();
        assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains(path), "{error}");
        assert!(!target.exists(path).unwrap() && !target.exists("lakebed.lake").unwrap());
    }
}

#[test]
fn earlier_backups_stay_until_they_are_given_up() {
    let (mut lake, target) = with_rows();
    let mut versions = Vec::new();
    for value in [10, 20, 30] {
        lake.sql(&format!("UPDATE t SET v = {value}"));
        lake.pass_hours(24 * 30);
        lake.sql("VACUUM");
        versions.push(back_up(&lake, &target).unwrap().version.0);
    }
    assert_eq!(restored(&target, Some(versions[0])).unwrap().sql("SELECT max(v) FROM t"), ["10"]);
    let copied =
        Backup::new(&lake.lake).keep(2.try_into().unwrap()).run_into(Arc::new(target.clone())).unwrap();
    assert!(copied.files_deleted > 0 && opened(&target).data_files().len() == 2);
    assert_eq!(restored(&target, Some(versions[1])).unwrap().sql("SELECT max(v) FROM t"), ["20"]);
    let error = restored(&target, Some(versions[0])).err().unwrap().to_string();
    assert!(error.ends_with(&format!("were backed up are {}, {}", versions[1], versions[2])), "{error}");
}

#[test]
fn a_lake_that_is_restored_at_an_earlier_version_has_no_trace_of_the_later_ones() {
    let mut lake = Fixture::new();
    lake.script(
        "CREATE TABLE t (k INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3); CREATE TABLE gone AS SELECT 1 AS n;
         CREATE STREAM s ON TABLE t WITH PROPERTIES (TABLE_STREAM_MODE = 'APPEND_ONLY'); CREATE DYNAMIC TABLE d AS SELECT sum(v) AS total FROM t;
         DELETE FROM t WHERE k = 3; INSERT INTO t VALUES (4, 4); DROP TABLE gone",
    );
    let (version, history) = (lake.version(), lake.sql("DESC HISTORY t"));
    lake.script("DELETE FROM t WHERE k = 1; REFRESH DYNAMIC TABLE d; ALTER TABLE t ADD COLUMN w INT; CREATE BRANCH later; OPTIMIZE t");
    (10..50).for_each(|key| drop(lake.sql(&format!("INSERT INTO t VALUES ({key}, 0, 0)"))));
    lake.sql("DROP TABLE t");
    let target = store_beside(&lake);
    back_up(&lake, &target).unwrap();
    let mut then = restored(&target, Some(version)).unwrap();
    assert_eq!((then.version(), then.sql("DESC HISTORY t")), (version + 1, history));
    assert_eq!(then.sql("FROM t ORDER BY k"), ["1 1", "2 2", "4 4"]);
    assert_eq!(then.sql("SELECT k FROM s"), ["4"]);
    assert_eq!(then.sql("SHOW BRANCHES"), [""; 0]);
    then.script("INSERT OR REPLACE INTO t VALUES (1, 10), (10, 1); REFRESH DYNAMIC TABLE d; UNDROP TABLE gone; VACUUM");
    assert_eq!(
        then.reopened().sql("SELECT (FROM d), (FROM gone), (SELECT count(*) FROM t VERSION AS OF 2)"),
        ["17 1 3"]
    );
    then.assert_sound("after more writes");
}

#[test]
fn an_earlier_version_is_refused_if_an_application_may_have_moved_since() {
    let (mut lake, target) = with_rows();
    lake.sql("INSERT INTO t VALUES (3, 3)");
    lake.lake.transact(|transaction| transaction.once("feed", 7)).unwrap();
    back_up(&lake, &target).unwrap();
    assert!(restored(&target, Some(3)).err().unwrap().to_string().contains("the application feed"));
    assert_eq!(restored(&target, Some(99)).err().unwrap().kind(), ErrorKind::NotFound);
}

#[test]
fn a_target_that_holds_anything_else_is_refused() {
    let (mut lake, target) = with_rows();
    let mut fork = lake.copied();
    lake.sql("INSERT INTO t VALUES (3, 3)");
    back_up(&lake, &target).unwrap();
    let (files, stranger) = (target.paths(), store_beside(&lake));
    stranger.overwrite("notes.txt", Vec::new());
    let refusal = |lake: &Fixture, target: &MemoryStore| back_up(lake, target).unwrap_err().to_string();
    assert!(refusal(&lake, &stranger).contains("is not empty (it holds notes.txt)"));
    assert!(refusal(&lake, &fork.store).contains("is a lake"));
    assert!(refusal(&restored(&target, None).unwrap(), &target).contains("the backups of another lake"));
    for _ in 0..3 {
        assert!(refusal(&fork, &target).contains("does not continue"));
        fork.sql("UPDATE t SET v = v + 1");
    }
    assert_eq!(target.paths(), files);
    let into_lake =
        restore_into(fork.lake.resources(), opened(&target).lake.store(), Arc::new(fork.store.clone()), None);
    assert_eq!(into_lake.unwrap_err().kind(), ErrorKind::AlreadyExists);
}

#[test]
fn a_backup_deletes_no_root_that_a_racing_one_has_just_put() {
    let (lake, target) = with_rows();
    let (rival, elsewhere, has_raced) =
        (Backup::new(&lake.lake), target.seen_from_elsewhere(), AtomicBool::default());
    target.inject(move |operation, path| {
        if operation == Operation::Read || !path.ends_with(".checkpoint") {
            return None;
        }
        if !has_raced.swap(true, Ordering::Relaxed) {
            rival.run_into(Arc::new(elsewhere.clone())).unwrap();
        }
        (operation == Operation::Put).then_some(Fault::Fail)
    });
    back_up(&lake, &target).unwrap_err();
    assert_eq!(opened(&target).sql("SELECT count(v) FROM t"), ["2"]);
}

#[test]
fn a_backup_whose_root_a_later_one_has_given_up_deletes_no_file() {
    let (lake, target) = with_rows();
    back_up(&lake, &target).unwrap();
    let newest_only = Backup::new(&lake.lake).keep(NonZeroUsize::MIN);
    let (rival, elsewhere, is_published) =
        (newest_only.clone(), target.seen_from_elsewhere(), AtomicBool::default());
    let writer = Mutex::new(lake.reopened());
    target.inject(move |operation, path| {
        is_published.fetch_or(operation == Operation::Delete && path == "lakebed.copying", Ordering::Relaxed);
        if path.ends_with(".checkpoint") && is_published.swap(false, Ordering::Relaxed) {
            writer.lock().unwrap().sql("CREATE TABLE later (n INT)");
            rival.run_into(Arc::new(elsewhere.clone())).unwrap();
        }
        None
    });
    newest_only.run_into(Arc::new(target.clone())).unwrap();
    assert_eq!(opened(&target).sql("SELECT count(v), (SELECT count(*) FROM later) FROM t"), ["2 0"]);
    opened(&target).assert_sound("after the race");
}
