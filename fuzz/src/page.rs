//! The input is a column's type, its page's form, and the bytes of its dictionary and its page. They
//! become a Parquet file, whose rows must be valid Arrow if they can be read.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use lakebed_format::read::ParquetFile;
use lakebed_format::{Predicate, Result};
use lakebed_query::{Expr, Scan, ScanColumn, Split};
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;

const TYPES: [&str; 8] = [
    "int32 c",
    "int64 c",
    "binary c (UTF8)",
    "binary c",
    "float c",
    "double c",
    "int32 c (INT_8)",
    "int32 c (DECIMAL(5,2))",
];
const ENCODINGS: [Encoding; 3] = [Encoding::PLAIN, Encoding::RLE_DICTIONARY, Encoding::DELTA_BINARY_PACKED];
const OPTIONAL: u8 = 1;
const VERSION_2: u8 = 2;

/// Pages of each encoding. The head is the type, the encoding, the flags, the rows in two bytes, the
/// length of the levels, and the entries and the length of the dictionary.
pub static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let (strings, deltas) =
        (b"\x02\0\0\0\xc3\xa9\x0d\0\0\0thirteen byte", b"\x20\x04\x03\x02\x01\x02\0\0\0\x09\0");
    vec![
        [&[1, 0, 0, 2, 0, 0, 0, 0][..], &[7; 16]].concat(),
        [&[2, 0, OPTIONAL, 3, 0, 0, 0, 0][..], &[2, 0, 0, 0, 3, 5], strings].concat(),
        [&[2, 1, 0, 12, 0, 0, 2, 23][..], strings, &[1, 3, 0x55, 8, 1]].concat(),
        [&[7, 1, OPTIONAL | VERSION_2, 3, 0, 2, 2, 8][..], &[1, 0, 0, 0, 2, 0, 0, 0], &[3, 6, 1, 4, 1]]
            .concat(),
        [&[0, 2, 0, 3, 0, 0, 0, 0][..], deltas].concat(),
        [&[1, 2, VERSION_2, 3, 0, 0, 0, 0][..], deltas].concat(),
    ]
});

fn file_of(head: [u8; 8], rest: &[u8]) -> parquet::errors::Result<Bytes> {
    let [data_type, encoding, flags, low, high, levels, entries, dictionary] = head;
    let (rows, encoding) = (u32::from(u16::from_le_bytes([low, high])), ENCODINGS[usize::from(encoding) % 3]);
    let (dictionary, buf) = rest.split_at(rest.len().min(dictionary.into()));
    let [dictionary, buf] = [dictionary, buf].map(Bytes::copy_from_slice);
    let (num_values, statistics, rle) = (rows, None, Encoding::RLE);
    let page = match flags & VERSION_2 {
        0 => Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding: rle,
            rep_level_encoding: rle,
            statistics,
        },
        _ => Page::DataPageV2 {
            buf,
            num_values,
            encoding,
            num_nulls: 0,
            num_rows: rows,
            def_levels_byte_len: levels.into(),
            rep_levels_byte_len: 0,
            is_compressed: false,
            statistics,
        },
    };
    let first = Page::DictionaryPage {
        buf: dictionary,
        num_values: entries.into(),
        encoding: Encoding::PLAIN,
        is_sorted: false,
    };
    let mut chunk = TrackedWrite::new(Vec::new());
    for page in (entries > 0).then_some(first).into_iter().chain([page]) {
        let length = page.buffer().len();
        SerializedPageWriter::new(&mut chunk).write_page(CompressedPage::new(page, length))?;
    }
    let chunk = Bytes::from(chunk.into_inner()?);
    let repetition = if flags & OPTIONAL == 0 { "required" } else { "optional" };
    let schema =
        parse_message_type(&format!("message m {{ {repetition} {}; }}", TYPES[usize::from(data_type) % 8]))?;
    let mut writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Default::default())?;
    let metadata = ColumnChunkMetaData::builder(writer.schema_descr().column(0))
        .set_encodings(vec![rle, encoding])
        .set_num_values(rows.into())
        .set_total_compressed_size(chunk.len() as i64)
        .build()?;
    let closed = ColumnCloseResult {
        bytes_written: chunk.len() as u64,
        rows_written: rows.into(),
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    let mut group = writer.next_row_group()?;
    group.append_column(&chunk, closed)?;
    group.close()?;
    Ok(writer.into_inner()?.into())
}

pub(crate) fn read(input: &[u8]) -> Result<()> {
    let Some((head, rest)) = input.split_first_chunk() else { return Ok(()) };
    let file = Arc::new(ParquetFile::from_source("input", Arc::new(file_of(*head, rest)?))?);
    let columns =
        file.fields()?.into_iter().map(|field| ScanColumn { data_type: field.data_type.to_arrow(), field });
    let (scan, mut rows) =
        (Arc::new(Scan::new(columns.collect(), vec![0], Expr::and([]), Predicate::TRUE)), 0);
    for split in Split::of_open_file(&file) {
        for batch in scan.read(&split)? {
            let column = batch?.arrays()?.remove(0);
            column.to_data().validate_full().expect("valid Arrow");
            rows += column.len() as u64;
        }
    }
    assert_eq!(file.group_starts().last(), Some(&rows));
    Ok(())
}

/// The target.
pub fn run(input: &[u8]) {
    let _ = read(input);
}
