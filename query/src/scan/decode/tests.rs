//! Holds the decoder to the `parquet` crate's reader, on files from that crate's writer.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::DataType;
use bytes::Bytes;
use fastrand::Rng;
use lakebed_format::read::ParquetFile;
use lakebed_format::{Predicate, Result};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};

use crate::{Expr, Scan, ScanColumn, Split};

fn random_file(rng: &mut Rng, rows: usize) -> Bytes {
    let (bits, null_share, run) =
        (rng.u32(0..64), [0, 0, 10, 100][rng.usize(..4)], [1, 1, 40][rng.usize(..3)]);
    let values = std::iter::repeat_with(|| (rng.u8(..100) >= null_share).then(|| rng.i64(..) >> bits));
    let values: Vec<Option<i64>> =
        values.flat_map(|value| std::iter::repeat_n(value, run)).take(rows).collect();
    let each = || values.iter().copied();
    let text = |value: i64| format!("{value}é").repeat(value.unsigned_abs() as usize % 11);
    let columns: [ArrayRef; 7] = [
        Arc::new(each().collect::<Int64Array>()),
        Arc::new(each().map(|value| Some(value? as i32)).collect::<Int32Array>()),
        Arc::new(each().map(|value| Some(value? as i8)).collect::<Int8Array>()),
        Arc::new(
            each()
                .map(|value| Some(i128::from(value? % 99_999)))
                .collect::<Decimal128Array>()
                .with_data_type(DataType::Decimal128(5, 2)),
        ),
        Arc::new(each().map(|value| Some(value? as f32)).collect::<Float32Array>()),
        Arc::new(each().map(|value| value.map(text)).collect::<StringArray>()),
        Arc::new(each().map(|value| value.map(i64::to_le_bytes)).collect::<BinaryArray>()),
    ];
    let batch = RecordBatch::try_from_iter(
        columns.into_iter().enumerate().map(|(position, column)| (format!("c{position}"), column)),
    )
    .unwrap();
    let mut properties = WriterProperties::builder()
        .set_writer_version([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][rng.usize(..2)])
        .set_compression([Compression::UNCOMPRESSED, Compression::SNAPPY][rng.usize(..2)])
        .set_dictionary_enabled(rng.bool())
        .set_dictionary_page_size_limit(1 << rng.u32(6..20))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(rng.bool())
        .set_data_page_row_count_limit(rng.usize(1..12_000))
        .set_encoding(Encoding::PLAIN);
    for column in ["c0", "c1", "c2", "c3"].into_iter().filter(|_| rng.bool()) {
        properties = properties.set_column_encoding(column.into(), Encoding::DELTA_BINARY_PACKED);
    }
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap().into()
}

fn scan(bytes: Bytes) -> Result<Vec<RecordBatch>> {
    let file = Arc::new(ParquetFile::from_source("test", Arc::new(bytes))?);
    let columns: Vec<ScanColumn> = file
        .fields()?
        .into_iter()
        .map(|field| ScanColumn { data_type: field.data_type.to_arrow(), field })
        .collect();
    let outputs = (0..columns.len()).collect();
    let scan = Arc::new(Scan::new(columns, outputs, Expr::and([]), Predicate::TRUE));
    let mut batches = Vec::new();
    for split in Split::of_open_file(&file) {
        for batch in scan.read(&split)? {
            batches.push(batch?.to_arrow()?);
        }
    }
    Ok(batches)
}

#[test]
fn pages_decode_as_the_arrow_reader_decodes_them() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let rows = [1, 70, 3000, 20_000][seed as usize % 4];
        let bytes = random_file(rng, rows);
        let file = ParquetFile::from_source("test", Arc::new(bytes.clone())).unwrap();
        for (leaf, field) in file.fields().unwrap().iter().enumerate() {
            assert!(
                super::ChunkDecoder::knows(file.chunk(0, leaf), &field.data_type.to_arrow()),
                "seed {seed}: {field:?}"
            );
        }
        let expected = ParquetRecordBatchReaderBuilder::try_new(bytes.clone())
            .unwrap()
            .with_batch_size(rows)
            .build()
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        let batches = scan(bytes).unwrap();
        for (found, expected) in
            concat_batches(&batches[0].schema(), &batches).unwrap().columns().iter().zip(expected.columns())
        {
            found.to_data().validate_full().unwrap();
            assert_eq!(&cast(found, expected.data_type()).unwrap(), expected, "seed {seed}");
        }
    }
}

#[test]
fn damaged_files_give_an_error_or_valid_arrays() {
    let mut errors = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let mut bytes = random_file(rng, 200).to_vec();
        for _ in 0..3 {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
        }
        match scan(bytes.into()) {
            Ok(batches) => batches
                .iter()
                .flat_map(RecordBatch::columns)
                .for_each(|column| column.to_data().validate_full().unwrap()),
            Err(_) => errors += 1,
        }
    }
    assert!(errors > 50, "only {errors} of the damaged files were noticed");
}

#[test]
fn a_page_of_millions_of_rows_is_read_in_parts() {
    let rows = (1 << 20) + 5;
    let column: Int32Array = (0..rows).map(|row| (row == rows - 2).then_some(7)).collect();
    let batch = RecordBatch::try_from_iter([("c", Arc::new(column) as ArrayRef)]).unwrap();
    let properties = WriterProperties::builder()
        .set_data_page_row_count_limit(usize::MAX)
        .set_max_row_group_row_count(None);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    let read = scan(writer.into_inner().unwrap().into()).unwrap();
    assert_eq!(concat_batches(&read[0].schema(), &read).unwrap().column(0), batch.column(0));
}
