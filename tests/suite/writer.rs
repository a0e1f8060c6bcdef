//! The files that the writer makes.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::Int64Type;
use fastrand::Rng;
use lakebed_format::convert::convert;
use lakebed_format::store::Store;
use lakebed_table::engine::EngineLake;
use lakebed_table::*;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{ColumnOrder, Compression, Encoding};

use crate::fixture::Fixture;

fn open(fixture: &Fixture, path: &str) -> ParquetRecordBatchReaderBuilder<bytes::Bytes> {
    ParquetRecordBatchReaderBuilder::try_new(fixture.store.read(path).unwrap().unwrap()).unwrap()
}

#[test]
fn random_columns_come_back_from_our_reader_and_the_parquet_crates() {
    for seed in 0..40 {
        let (rng, fixture) = (&mut Rng::with_seed(seed), Fixture::new());
        let (rows, bits, null_share, run) = (
            [1, 33, 1025, 9000][seed as usize % 4],
            rng.u32(0..64),
            [0, 0, 20, 100][rng.usize(..4)],
            [1, 1, 70][rng.usize(..3)],
        );
        let values = std::iter::repeat_with(|| (rng.u8(..100) >= null_share).then(|| rng.i64(..) >> bits));
        let values: Vec<Option<i64>> =
            values.flat_map(|value| std::iter::repeat_n(value, run)).take(rows).collect();
        let each = || values.iter().copied();
        let columns: [ArrayRef; 7] = [
            Arc::new(each().collect::<Int64Array>()),
            Arc::new(each().map(|value| Some(value? as i32)).collect::<Int32Array>()),
            Arc::new(
                each()
                    .scan(i64::MAX - 1000, |sum, value| {
                        Some(value.map(|value| std::mem::replace(sum, sum.wrapping_add(value & 0xfff))))
                    })
                    .collect::<Int64Array>(),
            ),
            Arc::new(each().map(|value| Some(value? as i16)).collect::<Int16Array>()),
            Arc::new(each().map(|value| Some(f64::from_bits(value? as u64))).collect::<Float64Array>()),
            Arc::new(
                each()
                    .map(|value| Some(i128::from(value? % 1_000_000)))
                    .collect::<Decimal128Array>()
                    .with_precision_and_scale(7, 2)
                    .unwrap(),
            ),
            Arc::new(
                each().map(|value| Some("é".repeat(value? as u8 as usize % 90))).collect::<StringViewArray>(),
            ),
        ];
        let batch = RecordBatch::try_from_iter(
            columns.iter().enumerate().map(|(position, column)| (format!("c{position}"), column.clone())),
        )
        .unwrap();
        let table = fixture
            .lake
            .create_table(
                "t",
                TableOptions::new(Schema::from_arrow(&batch.schema()).unwrap())
                    .property("max_inline_size", "0"),
            )
            .unwrap()
            .append([batch])
            .unwrap();
        let ours: Vec<RecordBatch> = table.scan().read().unwrap().map(Result::unwrap).collect();
        let theirs = open(&fixture, &fixture.data_files()[0])
            .with_batch_size(rows)
            .build()
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        for read in [arrow::compute::concat_batches(&ours[0].schema(), &ours).unwrap(), theirs] {
            for (found, expected) in read.columns().iter().zip(&columns) {
                assert!(
                    &convert(found, expected.data_type()).unwrap() == expected,
                    "seed {seed}, {}",
                    expected.data_type()
                );
            }
        }
    }
}

#[test]
fn equal_views_in_other_batches_are_other_strings() {
    let mut fixture = Fixture::new();
    // The values differ after the four bytes that a view has, and lie at the same places in their buffers.
    let value = |batch: usize, row: usize| {
        (!row.is_multiple_of(7)).then(|| format!("the text {batch} of kind {}", row % 3))
    };
    let batch = |batch: usize| {
        let few: StringViewArray = (0..21).map(|row| value(batch, row)).collect();
        let rows: UInt32Array = (0..1000).map(|row| row % 21).collect();
        RecordBatch::try_from_iter([("s", arrow::compute::take(&few, &rows, None).unwrap())]).unwrap()
    };
    let options = TableOptions::new(Schema::from_arrow(&batch(0).schema()).unwrap());
    fixture.lake.create_table("t", options).unwrap().append((0..9).map(batch)).unwrap();
    let expected = (0..9000).map(|row| value(row / 1000, row % 1000).unwrap_or_else(|| "NULL".to_owned()));
    assert_eq!(fixture.sql("SELECT s FROM t"), expected.collect::<Vec<_>>());
}

#[test]
fn encoding_and_codec_follow_the_values() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t AS SELECT id, 'kind ' || (id * id % 7) AS kind, 'free text about order ' || id AS text, random() AS noise, [named_struct('a', id)] AS nested FROM range(20000)");
    let reader = open(&fixture, &fixture.data_files()[0]);
    let choice = |column: usize| {
        let chunk = reader.metadata().row_group(0).column(column);
        (
            chunk.encodings().filter(|encoding| *encoding != Encoding::RLE).last().unwrap(),
            chunk.compression() != Compression::UNCOMPRESSED,
        )
    };
    let expected = [
        (Encoding::DELTA_BINARY_PACKED, false),
        (Encoding::RLE_DICTIONARY, false),
        (Encoding::PLAIN, true),
        (Encoding::PLAIN, false),
    ];
    assert_eq!([0, 1, 2, 3].map(choice), expected);
    let leaves: Vec<_> = reader
        .parquet_schema()
        .columns()
        .iter()
        .map(|leaf| (leaf.path().string(), leaf.self_type().get_basic_info().id()))
        .collect();
    assert_eq!(leaves[3..], [("noise".to_owned(), 4), ("nested.list.element.a".to_owned(), 7)]);
    assert!(matches!(reader.metadata().file_metadata().column_order(3), ColumnOrder::TYPE_DEFINED_ORDER(_)));
    assert!(
        reader.metadata().row_group(0).columns().iter().all(|chunk| chunk.offset_index_offset().is_some())
    );
}

#[test]
fn files_keep_to_their_target_size() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t PROPERTIES ('target_file_size' = '256KB') AS SELECT id, random() AS noise FROM range(200000)");
    let sizes: Vec<usize> = fixture
        .sql("SELECT file_size_in_bytes FROM t$files")
        .iter()
        .map(|size| size.parse().unwrap())
        .collect();
    assert!(
        sizes.len() > 4 && sizes[..sizes.len() - 1].iter().all(|size| (230_000..290_000).contains(size)),
        "{sizes:?}"
    );
    assert_eq!(fixture.sql("SELECT count(*), sum(id) FROM t"), ["200000 19999900000"]);
}

#[test]
fn row_groups_that_are_encoded_at_once_keep_their_order_and_a_failure_leaves_no_file() {
    let mut fixture = Fixture::with(Lake::options().threads(8).memory_limit_bytes(8 << 20));
    fixture.sql("CREATE TABLE t (id BIGINT NOT NULL, odd BOOLEAN) PROPERTIES ('max_inline_size' = '0')");
    let insert = |gap| format!("INSERT INTO t SELECT nullif(id, {gap}), id % 2 = 1 FROM range(300000)");
    assert_eq!(fixture.failure(&insert(290_000)), ErrorKind::Invalid);
    assert_eq!(fixture.data_files(), [""; 0]);
    fixture.sql(&insert(-1));
    let file = open(&fixture, &fixture.data_files()[0]);
    assert!(file.metadata().num_row_groups() > 4);
    let ids = |batch: RecordBatch| batch.column(0).as_primitive::<Int64Type>().values().to_vec();
    assert!(file.build().unwrap().flat_map(|batch| ids(batch.unwrap())).eq(0..300_000));
}

#[test]
fn a_decimal_must_fit_its_precision_on_either_side() {
    let schema = Schema::new([Field::new("d", Type::Decimal { precision: 3, scale: 0 })]).unwrap();
    let table = Fixture::new().lake.create_table("t", TableOptions::new(schema)).unwrap();
    for (values, fits) in
        [([999, -999], true), ([0, 1000], false), ([0, -1000], false), ([0, i128::MIN], false)]
    {
        let column = Decimal128Array::from(values.to_vec()).with_precision_and_scale(3, 0).unwrap();
        let batch = RecordBatch::try_from_iter([("d", Arc::new(column) as ArrayRef)]).unwrap();
        assert_eq!(table.append([batch]).is_ok(), fits, "{values:?}");
    }
}

#[test]
fn many_partitions_in_little_memory_give_one_sorted_file_each() {
    for sorted in ["SORTED BY (v DESC)", ""] {
        let limit = 8 << 20;
        let mut fixture = Fixture::with(Lake::options().threads(1).memory_limit_bytes(limit));
        fixture.sql(&format!("CREATE TABLE t PARTITIONED BY (p) {sorted} AS SELECT id * 7919 % 60000 AS v, id % 150 AS p FROM range(60000)"));
        assert!((1 << 20..=limit / 2).contains(&fixture.lake.resources().memory.peak_bytes()));
        assert_eq!(
            fixture.sql("SELECT count(*), count(DISTINCT v), sum(v) FROM t"),
            ["60000 60000 1799970000"]
        );
        assert_eq!(fixture.data_files().len(), 150);
        for path in fixture.data_files() {
            let reader = open(&fixture, &path);
            assert_eq!(reader.metadata().num_row_groups(), 1);
            let batch = reader.build().unwrap().next().unwrap().unwrap();
            let [values, partitions] =
                [0, 1].map(|column| batch.column(column).as_primitive::<Int64Type>().values().to_vec());
            assert_eq!(partitions, vec![partitions[0]; 400]);
            assert_eq!(values.iter().rev().is_sorted(), !sorted.is_empty());
        }
    }
}
