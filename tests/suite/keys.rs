//! Keys, deletes and small writes through the API, and what they read and write.

use std::sync::{Arc, Mutex};

use arrow::array::{RecordBatch, record_batch};
use lakebed_format::Environment;
use lakebed_format::store::Operation;
use lakebed_table::engine::{EngineTable, EngineTransaction};
use lakebed_table::{Alteration, ErrorKind, Field, KeyMode, Lake, Schema, Split, TableOptions, Type, col};

use crate::fixture::{Fixture, lines};

fn rows(keys: impl IntoIterator<Item = i64>, value: i64) -> RecordBatch {
    let keys: Vec<i64> = keys.into_iter().collect();
    let column =
        |values: Vec<i64>| Arc::new(arrow::array::Int64Array::from(values)) as arrow::array::ArrayRef;
    RecordBatch::try_from_iter([("v", column(vec![value; keys.len()])), ("k", column(keys))]).unwrap()
}

fn keyed() -> Fixture {
    let fixture = Fixture::new();
    let schema = Schema::new([Field::new("k", Type::BigInt), Field::new("v", Type::BigInt)]).unwrap();
    fixture.lake.create_table("t", TableOptions::new(schema).primary_key(["k"], KeyMode::Enforced)).unwrap();
    fixture
}

/// Notes the path of every `operation` from now on.
fn watch(fixture: &Fixture, operation: Operation) -> Arc<Mutex<Vec<String>>> {
    let paths = Arc::new(Mutex::new(Vec::new()));
    let noted = paths.clone();
    fixture.store.inject(move |seen, path| {
        noted.lock().unwrap().extend((seen == operation).then(|| path.to_owned()));
        None
    });
    paths
}

#[test]
fn a_replayed_batch_is_applied_once() {
    let mut fixture = keyed();
    let batch = |sequence, value| {
        let mut transaction = fixture.lake.begin().unwrap();
        let is_new = transaction.once("sink", sequence).unwrap();
        transaction.upsert("t", [rows([1], value)]).unwrap();
        (is_new, transaction)
    };
    let (first, racing) = (batch(0, 1), batch(0, 2));
    assert!(first.0 && racing.0);
    let version = first.1.commit().unwrap().version();
    assert_eq!(racing.1.commit().unwrap().version(), version);
    for sequence in 1..40 {
        batch(sequence, 3).1.commit().unwrap();
    }
    let replay = batch(7, 4);
    assert!(!replay.0);
    replay.1.commit().unwrap();
    assert_eq!(fixture.sql("SELECT * FROM t"), ["1 3"]);
    assert_eq!(fixture.reopened().lake.snapshot().unwrap().application_sequence("sink"), Some(39));
}

#[test]
fn workers_read_and_write_through_bytes_and_one_commits() {
    let mut fixture = keyed();
    let table = fixture.lake.table("t").unwrap().append([rows(0..300_000, 1)]).unwrap();
    let table = table.delete(col("k").between(131_000, 132_000)).unwrap();
    let worker = fixture.reopened().lake.table("t").unwrap();
    for (scan, expected) in
        [(table.scan(), 298_999), (table.scan().filter(col("k").is_in([5, 131_072, 299_999])), 2)]
    {
        let splits =
            scan.plan().unwrap().splits().iter().map(|split| split.to_bytes().unwrap()).collect::<Vec<_>>();
        let read = |bytes: &Vec<u8>| {
            worker.scan().select(["k"]).read_split(&Split::from_bytes(bytes).unwrap()).unwrap()
        };
        assert_eq!(
            splits.iter().flat_map(read).map(|batch| batch.unwrap().num_rows()).sum::<usize>(),
            expected
        );
        assert_eq!(Split::from_bytes(&splits[0][1..]).unwrap_err().kind(), ErrorKind::Invalid);
    }
    let written = |keys| {
        let mut writer = worker.writer().unwrap();
        writer.write(&rows(keys, 2)).unwrap();
        writer.finish().unwrap().into_bytes().unwrap()
    };
    let (a, b, clashing) = (written(-10..-5), written(-5..0), written(-6..-4));
    let mut transaction = fixture.lake.begin().unwrap();
    let mut add = |bytes: &[u8]| {
        transaction.add_files(table.written_files(bytes).unwrap()).map_err(|error| error.kind())
    };
    assert_eq!(
        [add(&a), add(&b), add(&clashing), add(&a)],
        [Ok(()), Ok(()), Err(ErrorKind::DuplicateKey), Err(ErrorKind::Invalid)]
    );
    transaction.commit().unwrap();
    drop(table.written_files(&a).unwrap());
    assert_eq!(fixture.reopened().sql("SELECT sum(v), min(k) FROM t WHERE k < 0"), ["20 -10"]);
    fixture.sql("CREATE TABLE other LIKE t");
    assert!(fixture.lake.table("other").unwrap().written_files(&a).is_err());
}

#[test]
fn a_filter_on_the_key_and_a_merge_on_it_read_just_their_rows() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t PRIMARY KEY (k) PARTITIONED BY (p) AS SELECT id * 7919 % 50000 AS k, id % 10 AS p FROM range(50000)");
    let table = fixture.lake.table("t").unwrap();
    let plan = table.scan().filter(col("k").eq(7919)).plan().unwrap();
    assert_eq!(lines(plan.read().unwrap()).unwrap(), ["7919 1"]);
    assert_eq!((plan.metrics().files_pruned_by_key, plan.metrics().rows_read), (9, 1));
    assert_eq!(
        lines(table.get(record_batch!(("K", Utf8, ["7919", "-1"])).unwrap()).unwrap()).unwrap(),
        ["7919 1"]
    );
    assert!(fixture.sql("EXPLAIN SELECT * FROM t WHERE k = 1").concat().contains("by the primary key index"));
    let (mut fresh, reads) = (fixture.reopened(), watch(&fixture, Operation::Read));
    fresh.sql("MERGE INTO t USING (VALUES (7919)) s(n) ON k = n WHEN MATCHED THEN DELETE");
    fresh.sql("UPSERT INTO t SELECT id, 0 FROM range(1000)");
    assert_eq!(reads.lock().unwrap().iter().filter(|path| path.ends_with(".parquet")).count(), 1);
}

#[test]
fn deleting_whole_partitions_reads_no_data() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t PARTITIONED BY (days(ts), r) AS SELECT CAST(date_add(DATE '2024-01-01', id % 6) AS TIMESTAMP) AS ts, repeat('r', 100) || (id % 5) AS r FROM range(300)");
    let (mut fresh, reads) = (fixture.reopened(), watch(&fixture, Operation::Read));
    fresh.sql("DELETE FROM t WHERE ts < '2024-01-02'");
    fresh.sql("DELETE FROM t WHERE r = repeat('r', 100) || '0'");
    fresh.sql("ALTER TABLE t DROP PARTITION (ts_day = '2024-01-02')");
    fresh.lake.table("t").unwrap().delete(col("ts").gt_eq("2024-01-06")).unwrap();
    assert_eq!(fresh.sql("SELECT count(*) FROM t"), ["120"]);
    fresh.sql("TRUNCATE t");
    assert!(!reads.lock().unwrap().iter().any(|path| path.ends_with(".parquet")));
}

#[test]
fn a_small_commit_is_one_file_and_its_rows_reach_parquet_by_themselves() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t (k INT PRIMARY KEY, p INT) PARTITIONED BY (p)");
    fixture.sql("INSERT INTO t SELECT id, id % 20 FROM range(100)");
    fixture.sql("UPSERT INTO t SELECT id, id % 3 FROM range(50, 150)");
    assert_eq!(fixture.store.paths().len(), 4);
    (150..300).for_each(|key| drop(fixture.sql(&format!("INSERT INTO t VALUES ({key}, 0)"))));
    assert_eq!(fixture.sql("SELECT count(*) < 64 FROM t$files WHERE is_inlined"), ["true"]);
    assert_eq!(
        fixture.sql("SELECT sum(record_count) > 236 FROM t$files WHERE file_path LIKE '%.parquet'"),
        ["true"]
    );
    assert_eq!(fixture.sql("SELECT count(*) FROM t$snapshots WHERE operation = 'replace'"), ["2"]);
    assert!(fixture.lake.table("t").unwrap().view().runs().unwrap().len() < 12);
    assert_eq!(fixture.reopened().sql("SELECT count(*), sum(k) FROM t"), ["300 44850"]);
}

#[test]
fn writes_by_key_that_are_larger_than_memory_stay_right_and_whole() {
    let mut fixture = Fixture::with(Lake::options().memory_limit_bytes(4 << 20));
    fixture
        .sql("CREATE TABLE t PRIMARY KEY (k) AS SELECT id * 7919 % 100000 AS k, 0 AS v FROM range(100000)");
    assert_eq!(fixture.store.paths().iter().filter(|path| path.ends_with(".keys")).count(), 1);
    fixture.sql("UPSERT INTO t SELECT 90000 + id % 20000, id FROM range(40000)");
    assert_eq!(fixture.sql("SELECT count(*), sum(v) FROM t"), ["110000 599990000"]);
    let before = fixture.store.paths();
    let error = fixture.try_sql("UPSERT INTO t SELECT nullif(id, 29999), 1 FROM range(30000)").unwrap_err();
    assert!(error.to_string().contains("column k: NULL"), "{error}");
    assert_eq!(fixture.store.paths(), before);
}

#[test]
fn the_run_that_is_made_beside_an_upserts_file_finds_every_row() {
    for properties in ["", "PROPERTIES ('max_inline_size' = '0', 'target_file_size' = '16KB')"] {
        let (mut fixture, mut rng) = (Fixture::new(), fastrand::Rng::with_seed(1));
        fixture.sql(&format!("CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT) {properties}"));
        let mut model = std::collections::BTreeMap::new();
        for round in 0..6 {
            let keys: Vec<i64> = (0..3000).map(|_| rng.i64(-4000..4000) * 99_991).collect();
            model.extend(keys.iter().map(|&key| (key, round)));
            // The second upsert replaces rows whose ids are not settled.
            let mut transaction = fixture.lake.begin().unwrap();
            transaction.upsert("t", [rows(keys[..1000].to_vec(), -1)]).unwrap();
            transaction.upsert("t", [rows(keys, round)]).unwrap();
            transaction.commit().unwrap();
            fixture.assert_sound(properties);
        }
        let expected: Vec<String> = model.iter().map(|(key, value)| format!("{key} {value}")).collect();
        assert_eq!(fixture.sql("SELECT * FROM t ORDER BY k"), expected);
    }
}

#[test]
fn a_commit_on_a_version_that_is_no_longer_the_newest_is_judged_by_the_newest() {
    let mut fixture = keyed();
    let (mut rival, clock) = (fixture.reopened(), fixture.store.clone());
    let mut race = |theirs: &str, key| {
        let mut transaction = fixture.lake.begin().unwrap();
        let began = clock.clock().now_micros();
        transaction.upsert("t", [rows([key], 1)]).unwrap();
        rival.sql(theirs);
        clock.clock().jump(began - clock.clock().now_micros());
        let puts = watch(&fixture, Operation::Put);
        let outcome = transaction.commit().map(drop).map_err(|error| error.kind());
        (outcome, puts.lock().unwrap().len())
    };
    assert_eq!(race("INSERT INTO t VALUES (1, 0)", 2), (Ok(()), 2));
    assert_eq!(race("INSERT INTO t VALUES (3, 0)", 3), (Err(ErrorKind::Conflict), 1));
    assert_eq!(fixture.sql("SELECT * FROM t ORDER BY k"), ["1 0", "2 1", "3 0"]);
}

#[test]
fn a_late_arrival_stays_out_after_its_tombstone_is_rewritten_until_that_expires() {
    let mut fixture = keyed();
    fixture.sql("ALTER TABLE t SET PROPERTIES ('sequence_column' = 'v', 'tombstone_retention' = '1 hour')");
    let table = fixture.lake.table("t").unwrap().delete_keys([rows([1], 3)]).unwrap();
    let mut transaction = fixture.lake.begin().unwrap();
    transaction.rewrite("REWRITE", &table, table.view().tombstone_files().unwrap()).unwrap();
    transaction.commit().unwrap();
    assert_eq!(table.upsert([rows([1], 1)]).unwrap().totals().unwrap().rows, 0);
    fixture.store.clock().jump(3_600_000_000);
    assert_eq!(table.upsert([rows([1], 1)]).unwrap().totals().unwrap().rows, 1);
}

#[test]
fn a_writer_that_predates_a_column_gets_its_default() {
    let mut fixture = keyed();
    let table = fixture.lake.table("t").unwrap().append([rows([1], 1)]).unwrap();
    let column = Alteration::add_column(Field::new("note", Type::String).not_null(), Some("it's old".into()));
    fixture.lake.transact(|transaction| transaction.alter_table("t", column.clone())).unwrap();
    table.append([rows([2], 2)]).unwrap().upsert([rows([3], 3)]).unwrap();
    fixture.sql("INSERT INTO t (k) VALUES (4)");
    assert_eq!(fixture.sql("SELECT note, count(*) FROM t GROUP BY note"), ["it's old 4"]);
}

#[test]
fn bloom_filters_skip_row_groups_and_lose_no_row() {
    for (data_type, value) in [
        ("BIGINT", "n"),
        ("SMALLINT", "n - 9000"),
        ("DOUBLE", "n / 4"),
        ("FLOAT", "-n"),
        ("STRING", "'v' || n"),
        ("DECIMAL(30,2)", "n / 4 - 1000"),
        ("DECIMAL(12,2)", "-n"),
        ("DATE", "date_add(DATE '1960-01-01', n)"),
        ("UUID", "CAST(md5(CAST(n AS STRING)) AS UUID)"),
    ] {
        let mut fixture = Fixture::new();
        fixture.sql(&format!(
            "CREATE TABLE t (p INT, c {data_type}, INDEX i (c) BLOOMFILTER) PARTITIONED BY (p) \
             AS SELECT n % 20, {value} FROM range(20000) r(n)"
        ));
        let wanted = fixture
            .sql(&format!("SELECT CAST({value} AS {data_type}) FROM (VALUES (0), (7777), (10001)) r(n)"));
        for (place, wanted) in wanted.iter().enumerate() {
            let plan =
                fixture.lake.table("t").unwrap().scan().filter(col("c").eq(wanted.as_str())).plan().unwrap();
            assert_eq!(lines(plan.read().unwrap()).unwrap().len(), 1, "{data_type} {wanted}");
            assert!(
                place == 0 || plan.metrics().row_groups_read <= 4,
                "{data_type} {wanted}: {:?}",
                plan.metrics()
            );
        }
    }
}
