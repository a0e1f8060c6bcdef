//! Lays encoded values out as a column chunk: pages, codec, statistics and page index.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, NullBufferBuilder};
use arrow::buffer::NullBuffer;
use parquet::basic::{Compression, Encoding, Type as PhysicalType, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::packing::write_hybrid;
use super::{Chunks, EncodedColumn, Values};
use crate::memory::{BATCH_BYTES, array_bytes};
use crate::{BATCH_ROWS, ColumnStats, Datum, Field, Result};

const ZSTD_LEVEL: i32 = 1;

struct DataPage {
    bytes: Vec<u8>,
    uncompressed_bytes: usize,
    stats: ColumnStats,
}

pub(super) fn encode(
    field: &Field,
    leaf: &ColumnDescPtr,
    pieces: &[&ArrayRef],
    values: &dyn Values,
    may_compress: bool,
) -> Result<EncodedColumn> {
    let rows: usize = pieces.iter().map(|piece| piece.len()).sum();
    let mut validity = NullBufferBuilder::new(rows);
    for piece in pieces {
        match piece.nulls() {
            Some(nulls) => validity.append_buffer(nulls),
            None => validity.append_n_non_nulls(piece.len()),
        }
    }
    let validity = validity.finish();
    let mut next_value = 0;
    let step = page_rows(pieces, rows, values);
    let spans = (0..rows).step_by(step).map(|start| {
        let page_rows = step.min(rows - start);
        let nulls = validity.as_ref().map(|validity| validity.slice(start, page_rows));
        let first = next_value;
        next_value += page_rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        (page_rows, nulls, first..next_value)
    });
    let spans: Vec<_> = spans.collect();
    let encode_page = |(rows, nulls, range): &(usize, Option<NullBuffer>, Range<usize>)| {
        let mut bytes =
            if leaf.max_def_level() > 0 { definition_levels(*rows, nulls.as_ref()) } else { Vec::new() };
        values.write(range.clone(), &mut bytes);
        let stats = ColumnStats {
            nulls: Some((rows - range.len()) as u64),
            rows: *rows as u64,
            ..values.stats(range.clone())
        };
        DataPage { uncompressed_bytes: bytes.len(), bytes, stats }
    };
    // One page may be encoded outside the pool, where rayon would start threads of its own.
    let mut pages: Vec<DataPage> = if let [span] = &spans[..] {
        vec![encode_page(span)]
    } else {
        spans.par_iter().map(encode_page).collect()
    };
    let mut dictionary = values.dictionary().map(|(bytes, entries)| (bytes.len(), bytes, entries));
    let is_compressed = may_compress
        && is_worth_compressing(&pages, dictionary.as_ref().map(|(_, bytes, _)| &bytes[..]), rows)?;
    if is_compressed {
        let bodies: Vec<&mut Vec<u8>> = pages
            .iter_mut()
            .map(|page| &mut page.bytes)
            .chain(dictionary.iter_mut().map(|page| &mut page.1))
            .collect();
        let replace = |bytes: &mut Vec<u8>| compress(bytes).map(|compressed| *bytes = compressed);
        if spans.len() == 1 {
            bodies.into_iter().try_for_each(replace)
        } else {
            bodies.into_par_iter().try_for_each(replace)
        }?;
    }

    let mut sink =
        TrackedWrite::new(Vec::with_capacity(pages.iter().map(|page| page.bytes.len() + 32).sum()));
    let mut writer = SerializedPageWriter::new(&mut sink);
    let mut metadata = ColumnChunkMetaData::builder(leaf.clone());
    let mut encodings = vec![Encoding::RLE, values.encoding()];
    let mut uncompressed_bytes = 0;
    if let Some((length, bytes, entries)) = dictionary {
        let page = Page::DictionaryPage {
            buf: bytes.into(),
            num_values: entries as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        uncompressed_bytes += writer.write_page(CompressedPage::new(page, length))?.uncompressed_size;
        metadata = metadata.set_dictionary_page_offset(Some(0));
        encodings.push(Encoding::PLAIN);
    }
    let (mut offsets, mut bounds) =
        (OffsetIndexBuilder::new(), ColumnIndexBuilder::new(leaf.physical_type()));
    let mut stats = ColumnStats::empty();
    for page in pages {
        let data = Page::DataPage {
            buf: page.bytes.into(),
            num_values: page.stats.rows as u32,
            encoding: values.encoding(),
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let written = writer.write_page(CompressedPage::new(data, page.uncompressed_bytes))?;
        if stats.rows == 0 {
            metadata = metadata.set_data_page_offset(written.offset as i64);
        }
        uncompressed_bytes += written.uncompressed_size;
        offsets.append_row_count(page.stats.rows as i64);
        offsets.append_offset_and_size(written.offset as i64, written.compressed_size as i32);
        stats.merge(&page.stats);
        index_page(&mut bounds, &page.stats.shortened(field.data_type.is_text()), leaf.physical_type());
    }
    let bytes = sink.into_inner()?;
    let metadata = metadata
        .set_encodings(encodings)
        .set_compression(if is_compressed {
            Compression::ZSTD(ZstdLevel::default())
        } else {
            Compression::UNCOMPRESSED
        })
        .set_num_values(rows as i64)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(uncompressed_bytes as i64)
        .set_statistics(statistics(
            &stats.clone().shortened(field.data_type.is_text()),
            leaf.physical_type(),
        ));
    let close = ColumnCloseResult {
        bytes_written: bytes.len() as u64,
        rows_written: rows as u64,
        metadata: metadata.build()?,
        bloom_filter: None,
        column_index: bounds.valid().then(|| bounds.build()).transpose()?,
        offset_index: Some(offsets.build()),
    };
    Ok(EncodedColumn {
        stats,
        sketch: Some(values.sketch()),
        chunks: Chunks::Ours(bytes.into(), Box::new(close)),
    })
}

/// A reader holds a whole page, so one of long values has fewer rows.
fn page_rows(pieces: &[&ArrayRef], rows: usize, values: &dyn Values) -> usize {
    let plain = pieces.iter().filter(|_| values.encoding() == Encoding::PLAIN);
    let bytes: usize = plain.map(|piece| array_bytes(piece)).sum();
    (BATCH_BYTES / 2 / (bytes / rows.max(1)).max(1)).clamp(1, BATCH_ROWS)
}

fn definition_levels(rows: usize, nulls: Option<&NullBuffer>) -> Vec<u8> {
    let levels: Vec<u32> = nulls.map_or_else(|| vec![1; rows], |nulls| nulls.iter().map(u32::from).collect());
    let mut bytes = vec![0; 4];
    write_hybrid(&levels, 1, &mut bytes);
    let length = (bytes.len() as u32 - 4).to_le_bytes();
    bytes[..4].copy_from_slice(&length);
    bytes
}

fn compress(bytes: &[u8]) -> Result<Vec<u8>> {
    thread_local! {
        static COMPRESSOR: std::cell::RefCell<zstd::bulk::Compressor<'static>> = Default::default();
    }
    let compressed = COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(ZSTD_LEVEL)?;
        compressor.compress(bytes)
    });
    Ok(compressed.map_err(ParquetError::from)?)
}

/// A codec costs every scan about a nanosecond for each byte, so by trial it must save a quarter
/// of the chunk, and half a byte for each row.
fn is_worth_compressing(pages: &[DataPage], dictionary: Option<&[u8]>, rows: usize) -> Result<bool> {
    const SAMPLE_BYTES: usize = 16 << 10;
    let saving = |sample: &[u8], total: usize| -> Result<f64> {
        let sample = &sample[..sample.len().min(SAMPLE_BYTES)];
        Ok(total as f64 * (1.0 - compress(sample)?.len() as f64 / sample.len().max(1) as f64))
    };
    let data_bytes: usize = pages.iter().map(|page| page.bytes.len()).sum();
    let dictionary = dictionary.unwrap_or_default();
    let needed = ((data_bytes + dictionary.len()) / 4).max(rows / 2).max(64);
    if needed >= data_bytes + dictionary.len() {
        return Ok(false);
    }
    let largest =
        pages.iter().map(|page| &page.bytes[..]).max_by_key(|bytes| bytes.len()).unwrap_or_default();
    Ok(saving(largest, data_bytes)? + saving(dictionary, dictionary.len())? >= needed as f64)
}

/// The bounds in Parquet's plain encoding. There are none beside a NaN, which readers would miss.
fn plain_bounds(stats: &ColumnStats, physical: PhysicalType) -> Option<(Vec<u8>, Vec<u8>)> {
    let plain = |bound: &Datum, zero: f64| match (bound, physical) {
        (Datum::Int(value), PhysicalType::INT32) => (*value as i32).to_le_bytes().to_vec(),
        (Datum::Int(value), _) => (*value as i64).to_le_bytes().to_vec(),
        (Datum::Float(value), _) => {
            let value = if *value == 0.0 { zero } else { *value };
            if physical == PhysicalType::FLOAT {
                (value as f32).to_le_bytes().to_vec()
            } else {
                value.to_le_bytes().to_vec()
            }
        }
        (Datum::Bytes(value), _) => value.to_vec(),
    };
    (stats.nans == Some(0)).then_some(())?;
    Some((plain(stats.lower.as_ref()?, -0.0), plain(stats.upper.as_ref()?, 0.0)))
}

fn nan_count(stats: &ColumnStats, physical: PhysicalType) -> Option<u64> {
    stats.nans.filter(|_| matches!(physical, PhysicalType::FLOAT | PhysicalType::DOUBLE))
}

fn index_page(index: &mut ColumnIndexBuilder, stats: &ColumnStats, physical: PhysicalType) {
    let (nulls, nans) = (stats.nulls.unwrap_or(0), nan_count(stats, physical).map(|nans| nans as i64));
    match plain_bounds(stats, physical) {
        Some((lower, upper)) => index.append(false, lower, upper, nulls as i64, nans),
        None if nulls == stats.rows => index.append(true, Vec::new(), Vec::new(), nulls as i64, nans),
        None => index.to_invalid(),
    }
}

fn statistics(stats: &ColumnStats, physical: PhysicalType) -> Statistics {
    fn typed<T>(
        stats: &ColumnStats,
        physical: PhysicalType,
        decode: impl Fn(Vec<u8>) -> Option<T>,
    ) -> ValueStatistics<T> {
        let (lower, upper) = plain_bounds(stats, physical).unzip();
        let is_exact = lower.is_some() && !stats.inexact;
        ValueStatistics::new(lower.and_then(&decode), upper.and_then(&decode), None, stats.nulls, false)
            .with_min_is_exact(is_exact)
            .with_max_is_exact(is_exact)
            .with_nan_count(nan_count(stats, physical))
    }
    match physical {
        PhysicalType::INT32 => {
            Statistics::Int32(typed(stats, physical, |bytes| bytes.try_into().ok().map(i32::from_le_bytes)))
        }
        PhysicalType::INT64 => {
            Statistics::Int64(typed(stats, physical, |bytes| bytes.try_into().ok().map(i64::from_le_bytes)))
        }
        PhysicalType::FLOAT => {
            Statistics::Float(typed(stats, physical, |bytes| bytes.try_into().ok().map(f32::from_le_bytes)))
        }
        PhysicalType::DOUBLE => {
            Statistics::Double(typed(stats, physical, |bytes| bytes.try_into().ok().map(f64::from_le_bytes)))
        }
        _ => Statistics::ByteArray(typed(stats, physical, |bytes| Some(ByteArray::from(bytes)))),
    }
}
