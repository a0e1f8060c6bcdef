//! The table API, as an engine uses it.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{Float16Type, Int8Type, Int32Type};
use lakebed_table::*;

use crate::fixture::{Fixture, lines};

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

fn ids(values: impl IntoIterator<Item = i64>) -> RecordBatch {
    batch([("id", Arc::new(Int64Array::from_iter_values(values)))])
}

fn id_table() -> TableOptions {
    TableOptions::new(Schema::new([Field::new("id", Type::BigInt).not_null()]).unwrap())
}

fn rows(table: &Table) -> Vec<String> {
    lines(table.scan().read().unwrap()).unwrap()
}

#[test]
fn a_table_handle_keeps_its_version() {
    let lake = Fixture::new().lake;
    let first = lake.create_table("t", id_table()).unwrap().append([ids([1])]).unwrap();
    let second = first.append([ids([2])]).unwrap();
    assert_eq!((rows(&first), rows(&second)), (vec!["1".to_owned()], vec!["1".to_owned(), "2".to_owned()]));
    assert_eq!(rows(&second.at_version(first.version()).unwrap()), ["1"]);
    assert_eq!(rows(&second.at_time(second.history().unwrap()[2].time_micros - 1).unwrap()), ["1"]);
    assert_eq!(first.at_version(second.version()).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_transaction_spans_tables_and_is_all_or_nothing() {
    let fixture = Fixture::new();
    let fill = || {
        let mut transaction = fixture.lake.begin().unwrap();
        transaction.create_schema("s").unwrap();
        for name in ["a", "s.b"] {
            transaction.create_table(name, id_table()).unwrap();
            transaction.append(name, [ids([7])]).unwrap();
        }
        assert_eq!(transaction.create_table("A", id_table()).unwrap_err().kind(), ErrorKind::AlreadyExists);
        assert_eq!(rows(&transaction.table("s.b").unwrap()), ["7"]);
        transaction
    };
    drop(fill());
    assert_eq!((fixture.lake.snapshot().unwrap().table_names(), fixture.data_files()), (vec![], vec![]));
    let snapshot = fill().commit().unwrap();
    assert_eq!(snapshot.version(), Version(1));
    assert_eq!(snapshot.table_names(), [Name::from("default.default.a"), Name::from("default.s.b")]);
}

#[test]
fn a_scan_says_which_filters_it_applied_and_its_splits_cover_it() {
    let lake = Fixture::new().lake;
    let table = lake.create_table("t", id_table()).unwrap().append([ids(0..300_000)]).unwrap();
    let half_known = col("id").lt(140_000).and(Filter::opaque());
    let plan = table
        .scan()
        .filter(col("ID").gt_eq(139_000))
        .filter(half_known)
        .filter(!Filter::opaque())
        .plan()
        .unwrap();
    assert_eq!(plan.exact_filters(), [true, false, false]);
    let found = lines(plan.splits().iter().flat_map(|split| plan.read_split(split).unwrap())).unwrap();
    assert_eq!(found, (139_000..140_000).map(|id| id.to_string()).collect::<Vec<_>>());
    let metrics = plan.metrics();
    assert_eq!((metrics.row_groups_pruned, metrics.pages_pruned, metrics.rows_read), (2, 14, 16_384));
    let counted = table.scan().select([""; 0]).read().unwrap().map(|batch| batch.unwrap().num_rows());
    assert_eq!(counted.sum::<usize>(), 300_000);
}

#[test]
fn literals_compare_by_their_exact_values() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t (n TINYINT, d DECIMAL(4,2), f FLOAT, day DATE)");
    fixture.sql("INSERT INTO t VALUES (2, 0.05, 0.1, '2024-01-01'), (-3, -0.05, 0.5, '2024-01-02'), (NULL, NULL, NULL, NULL)");
    let table = fixture.lake.table("t").unwrap();
    let found = |filter| lines(table.scan().select(["n"]).filter(filter).read().unwrap()).unwrap().join(",");
    assert_eq!(found(col("n").lt(2.5)), "2,-3");
    assert_eq!(found(col("n").gt(-3.5).and(col("n").lt(1000))), "2,-3");
    assert_eq!(found(col("n").eq(2.5).or(col("n").gt(f64::NAN))), "");
    assert_eq!(found(!col("n").is_in([2.5, 2.0])), "-3");
    assert_eq!(found(col("d").eq(0.05)), "2");
    assert_eq!(found(col("d").gt("-0.051").and(col("d").lt("0.049"))), "-3");
    assert_eq!(found(col("f").gt(0.1)), "2,-3");
    assert_eq!(found(col("f").eq(0.1f32)), "2");
    assert_eq!(found(col("day").lt("2024-01-01 00:00:01")), "2");
    assert_eq!(found(col("n").lt(u64::MAX).and(col("n").not_eq(2u8))), "-3");
    assert_eq!(found(col("n").is_in([Some(2), None]).or(!col("n").eq(None::<i32>))), "2");
    let error = table.scan().filter(col("day").eq(5)).read().unwrap_err();
    assert_eq!(error.to_string(), "filter on column day: cannot convert INT to DATE");
}

#[test]
fn ordinary_arrow_types_are_stored_without_loss() {
    let half = <Float16Type as ArrowPrimitiveType>::Native::from_f32(1.5);
    let given = batch([
        ("a", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("b", Arc::new(UInt32Array::from(vec![u32::MAX]))),
        ("c", Arc::new(Float16Array::from(vec![half]))),
        ("d", Arc::new(Date64Array::from(vec![-86_400_000]))),
        ("e", Arc::new(Time32SecondArray::from(vec![61]))),
        ("f", Arc::new(TimestampNanosecondArray::from(vec![-1]).with_timezone("+02:00"))),
        ("g", Arc::new(TimestampSecondArray::from(vec![1]))),
        ("h", Arc::new(["x"].into_iter().collect::<DictionaryArray<Int8Type>>())),
        (
            "i",
            Arc::new(FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])], 2)),
        ),
        ("j", Arc::new(DurationSecondArray::from(vec![9]))),
        ("k", Arc::new(FixedSizeBinaryArray::try_from_iter([b"ab"].into_iter()).unwrap())),
        ("l", Arc::new(NullArray::new(1))),
    ]);
    let table = Fixture::new()
        .lake
        .create_table("t", TableOptions::new(Schema::from_arrow(&given.schema()).unwrap()))
        .unwrap();
    let expected = "18446744073709551615 4294967295 1.5 1969-12-31 00:01:01 1969-12-31 23:59:59.999999999+00:00 1970-01-01 00:00:01 x [1, NULL] 9000000 ab NULL";
    assert_eq!(rows(&table.append([given]).unwrap()), [expected]);
}

#[test]
fn a_bad_batch_names_its_cause_and_leaves_nothing() {
    let fixture = Fixture::new();
    let table = fixture.lake.create_table("t", id_table()).unwrap();
    for (bad, message) in [
        (
            batch([("id", Arc::new(Int64Array::from(vec![None])))]),
            "table t: column id: NULL in a NOT NULL column",
        ),
        (
            batch([("id", Arc::new(BooleanArray::from(vec![true])))]),
            "table t: column id: cannot convert BOOLEAN to BIGINT",
        ),
        (
            batch([("id", Arc::new(UInt64Array::from(vec![u64::MAX])))]),
            "table t: column id: overflow: 18446744073709551615 is out of range for BIGINT",
        ),
        (
            batch([("key", Arc::new(Int64Array::from(vec![1])))]),
            "table t: there is no column key; the columns are id",
        ),
    ] {
        assert_eq!(table.append([ids(0..140_000), bad.clone()]).unwrap_err().to_string(), message);
        let mut writer = table.writer().unwrap();
        assert!(writer.write(&bad).is_err() && writer.finish().is_err());
    }
    assert_eq!((fixture.lake.table("t").unwrap().version(), fixture.data_files()), (Version(1), vec![]));
}

#[test]
fn the_callers_own_pool_may_drive_a_scan() {
    let pool = lakebed_format::Resources::new_pool(1).unwrap();
    let lake = Fixture::with(Lake::options().thread_pool(pool.clone())).lake;
    let count = pool.install(|| {
        let table = lake.create_table("t", id_table()).unwrap().append([ids(0..300_000)]).unwrap();
        table.scan().read().unwrap().map(|batch| batch.unwrap().num_rows()).sum::<usize>()
    });
    assert_eq!(count, 300_000);
}

#[test]
fn a_lake_is_created_only_where_nothing_is_and_opens_wherever_it_is_moved() {
    let folder = tempfile::tempdir().unwrap();
    let [first, moved] = ["deep/first", "moved"].map(|name| folder.path().join(name));
    assert_eq!(Lake::options().create(false).open(&first).unwrap_err().kind(), ErrorKind::NotFound);
    Lake::open(&first).unwrap().create_table("t", id_table()).unwrap().append([ids([1])]).unwrap();
    std::fs::rename(&first, &moved).unwrap();
    assert_eq!(rows(&Lake::open(&moved).unwrap().table("t").unwrap()), ["1"]);
    assert!(Lake::open(folder.path()).unwrap_err().to_string().contains("is not a lake and not empty"));
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn parameters_stand_where_literals_do() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t (id INT, day DATE)");
    fixture
        .session
        .execute_with(
            "INSERT INTO t VALUES ($1, $2), ($1 + 1, NULL)",
            [Literal::from(6), "2024-01-01".into()],
        )
        .unwrap();
    let query = "SELECT id / $1 FROM t VERSION AS OF 2 WHERE day = $2 LIMIT $1";
    let Ok(lakebed_sql::Output::Rows(batches)) =
        fixture.session.execute_with(query, [Literal::from(4), "2024-01-01".into()])
    else {
        panic!()
    };
    assert_eq!(lines(batches).unwrap(), ["1.5"]);
}
