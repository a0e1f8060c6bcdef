//! The log against a model, at every version, across checkpoints and from several writers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use lakebed_format::store::{MemoryStore, Operation, Store};
use lakebed_format::{Checksums, DataFile, Datum, ErrorKind, FileId, Location, SpecId};
use lakebed_table::engine::EngineTable;
use lakebed_txlog::{Action, Log, Proposal, RemovedFile, Snapshot, Version, Write};

use crate::fixture::Fixture;

/// The files of each table, with the first row id of each.
type Model = BTreeMap<String, BTreeSet<(FileId, u64)>>;

fn state(snapshot: &Snapshot) -> Model {
    let schema = snapshot.find(Some(snapshot.find(None, "default").unwrap().id), "default").unwrap();
    let table = |object: &Arc<lakebed_txlog::Object>| {
        let view = snapshot.table(object.id).unwrap();
        let files = view.files(|_, _| true).unwrap();
        assert_eq!(view.totals().unwrap().rows, files.iter().map(|entry| entry.file.rows).sum::<u64>());
        (object.name.clone(), files.iter().map(|entry| (entry.file.id, entry.first_row_id.0)).collect())
    };
    snapshot.children(Some(schema.id)).map(table).collect()
}

fn file(store: &MemoryStore, partition: i128) -> Arc<DataFile> {
    let (id, checksums) =
        (FileId(store.environment().new_id()), Checksums { block_bytes: 1, tail_offset: 0, tail_crc: 0 });
    Arc::new(DataFile {
        id,
        location: Location::File(id.0.to_string()),
        size_bytes: 1,
        rows: 10,
        checksums,
        spec: SpecId(0),
        partition: vec![Some(Datum::Int(partition))],
        clustering: None,
        stats: BTreeMap::new(),
    })
}

fn write(write: Write) -> Action {
    Action::Write(Box::new(write))
}

fn open(store: &MemoryStore) -> Log {
    Log::open(Arc::new(store.clone())).unwrap()
}

#[test]
fn every_version_equals_the_model() {
    for seed in 0..4 {
        let (rng, mut fixture) = (&mut Rng::with_seed(seed), Fixture::new());
        let store = fixture.store.clone();
        let logs = [open(&store), open(&store)];
        let (mut models, mut next_row_ids) = (vec![Model::new()], BTreeMap::new());
        for step in 0..150 {
            store.clock().jump(rng.i64(-5000..5000));
            let (mut model, log) = (models[step].clone(), &logs[rng.usize(..2)]);
            let (name, snapshot) = (format!("t{}", rng.u8(..4)), log.latest().unwrap());
            let table = snapshot
                .find(
                    snapshot
                        .children(Some(snapshot.find(None, "default").unwrap().id))
                        .next()
                        .map(|schema| schema.id),
                    &name,
                )
                .map(|table| table.id);
            let commit = |action| {
                log.commit(Proposal::new(snapshot.version(), "test", vec![action])).map(drop).unwrap()
            };
            match (table, rng.u8(..20)) {
                (None, _) => drop((
                    fixture.sql(&format!("CREATE TABLE {name} (p INT) PARTITIONED BY (p)")),
                    model.insert(name, BTreeSet::new()),
                )),
                (Some(_), 0) => drop((fixture.sql(&format!("DROP TABLE {name}")), model.remove(&name))),
                (Some(_), 1) => {
                    fixture.sql(&format!("ALTER TABLE {name} RENAME TO old{step}"));
                    let files = model.remove(&name).unwrap();
                    model.insert(format!("old{step}"), files);
                }
                (Some(table), 2..8) => {
                    let removed = model.get_mut(&name).unwrap().extract_if(.., |_| rng.u8(..4) == 0);
                    let file = |(id, _)| RemovedFile {
                        id,
                        rows: 10,
                        size_bytes: 1,
                        is_tombstones: false,
                        is_inlined: false,
                    };
                    commit(write(Write { remove_files: removed.map(file).collect(), ..Write::new(table) }));
                }
                (Some(table), kind) => {
                    let files: Vec<_> =
                        (0..if kind == 8 { 300 } else { 2 }).map(|_| file(&store, rng.i128(0..50))).collect();
                    let next_row_id: &mut u64 = next_row_ids.entry(table).or_default();
                    model.get_mut(&name).unwrap().extend(
                        files.iter().map(|file| (file.id, std::mem::replace(next_row_id, *next_row_id + 10))),
                    );
                    commit(write(Write { add_files: files, ..Write::new(table) }));
                }
            }
            models.push(model);
        }
        // History is in the checkpoints, so the records before the last one are not needed.
        let checkpoint: u64 =
            store.list("checkpoints").unwrap().iter().map(|name| name[..20].parse().unwrap()).max().unwrap();
        let warm = logs[0].latest().unwrap();
        (1..=checkpoint).for_each(|version| store.delete(&format!("log/{version:020}.commit")).unwrap());
        store.crash();
        for latest in [warm, open(&store).latest().unwrap()] {
            for (version, model) in (0..).map(Version).zip(&models) {
                let snapshot = latest.at(version).unwrap();
                assert!(&state(&snapshot) == model, "seed {seed}, version {version}");
                assert_eq!(latest.version_at(snapshot.time_micros()).unwrap(), Some(version));
                assert_eq!(
                    latest.version_at(snapshot.time_micros() - 1).unwrap(),
                    version.0.checked_sub(1).map(Version)
                );
            }
        }
    }
}

#[test]
fn opening_reads_neither_the_history_nor_other_tables_nor_other_partitions() {
    let mut fixture = Fixture::new();
    for name in ["used", "unused"] {
        fixture.sql(&format!("CREATE TABLE {name} (p INT) PARTITIONED BY (p)"));
    }
    let log = open(&fixture.store);
    for step in 0..400 {
        let table = fixture.lake.table(["used", "unused"][step % 2]).unwrap().object().id;
        let files =
            (0..if step < 398 { 1 } else { 8000 }).map(|partition| file(&fixture.store, partition)).collect();
        log.commit(Proposal::new(
            Version(2),
            "test",
            vec![write(Write { add_files: files, ..Write::new(table) })],
        ))
        .unwrap();
    }
    let reads = Arc::new(Mutex::new(Vec::new()));
    let noted = reads.clone();
    fixture.store.inject(move |operation, path| {
        noted
            .lock()
            .unwrap()
            .extend((operation == Operation::Read).then(|| path.rsplit('.').next().unwrap().to_owned()));
        None
    });
    let plan = fixture
        .reopened()
        .lake
        .table("used")
        .unwrap()
        .scan()
        .filter(lakebed_table::col("p").eq(4321))
        .plan()
        .unwrap();
    assert_eq!((plan.splits().len(), plan.metrics().files_pruned_by_partition), (1, 8198));
    let count = |kind: &str| reads.lock().unwrap().iter().filter(|read| *read == kind).count();
    // Opening and finding the table each look for the next record, and for one behind a gap. The second
    // also makes sure that the checkpoint is still the one that was read.
    assert_eq!(["checkpoint", "manifest", "segment", "commit"].map(count), [2, 1, 1, 4]);
}

#[test]
fn a_writer_that_loses_a_race_commits_after_the_winner_or_conflicts() {
    for (rival, expected) in [
        ("INSERT INTO t VALUES (1)", Ok("1,2")),
        ("ALTER TABLE t SET COMMENT 'x'", Ok("2")),
        ("CREATE OR REPLACE TABLE t (id INT)", Err(ErrorKind::Conflict)),
    ] {
        let mut fixture = Fixture::new();
        fixture.sql("CREATE TABLE t (id INT) PROPERTIES ('max_inline_size' = 0)");
        let mut transaction = fixture.lake.begin().unwrap();
        let two = arrow::array::record_batch!(("id", Int32, [2])).unwrap();
        transaction.append("t", [two]).unwrap();
        let (other, puts) = (Mutex::new(fixture.reopened()), AtomicUsize::new(0));
        fixture.store.inject(move |operation, _| {
            if operation == Operation::Put && puts.fetch_add(1, Ordering::Relaxed) == 0 {
                other.lock().unwrap().sql(rival);
            }
            None
        });
        let outcome = transaction
            .commit()
            .map(|_| fixture.sql("SELECT * FROM t").join(","))
            .map_err(|error| error.kind());
        assert_eq!(outcome.as_deref(), expected.as_ref().copied(), "{rival}");
        assert_eq!(fixture.data_files().len(), fixture.sql("SELECT * FROM t$files").len());
    }
}
