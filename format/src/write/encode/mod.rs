//! Encodes one column of one row group, in the way that its values suit.
//!
//! A scan spends its time on codecs, so values are packed (a sorted dictionary, or deltas) and
//! compressed only where that still saves much. Booleans, UUIDs, wide decimals and nested columns
//! are left to the `parquet` crate.

mod chunk;
mod numbers;
mod packing;
mod strings;

use std::ops::Range;

use arrow::array::ArrayRef;
use bytes::Bytes;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::bloom_filter::Sbbf;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::ColumnDescPtr;

use crate::{ColumnStats, Field, Result, Sketch};

/// The share of absent values that a Bloom filter lets through. It costs ten bits for each value.
pub(super) const BLOOM_FALSE_POSITIVES: f64 = 0.01;

/// The values of a flat column that are not NULL, and the encoding that was chosen for them.
trait Values: Sync {
    fn encoding(&self) -> Encoding;
    /// The dictionary page, and the number of its entries.
    fn dictionary(&self) -> Option<(Vec<u8>, usize)>;
    fn write(&self, range: Range<usize>, page: &mut Vec<u8>);
    fn stats(&self, range: Range<usize>) -> ColumnStats;
    fn sketch(&self) -> Sketch;
    fn insert_into(&self, filter: &mut Sbbf);
}

pub(super) struct EncodedColumn {
    pub stats: ColumnStats,
    pub sketch: Option<Sketch>,
    chunks: Chunks,
}

enum Chunks {
    Ours(Bytes, Box<ColumnCloseResult>),
    Library(Vec<ArrowColumnChunk>),
}

impl EncodedColumn {
    /// Its length, where that is known.
    pub fn size_bytes(&self) -> usize {
        if let Chunks::Ours(bytes, _) = &self.chunks { bytes.len() } else { 0 }
    }

    pub fn append_to(self, group: &mut SerializedRowGroupWriter<'_, Vec<u8>>) -> Result<()> {
        match self.chunks {
            Chunks::Ours(bytes, close) => group.append_column(&bytes, *close)?,
            Chunks::Library(chunks) => {
                chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(group))?
            }
        }
        Ok(())
    }
}

/// Whether [`encode_column`] takes the column that `leaf` is of.
pub(super) fn is_ours(field: &Field, leaf: &ColumnDescPtr) -> bool {
    use PhysicalType::*;
    !field.data_type.is_nested()
        && matches!(leaf.physical_type(), INT32 | INT64 | FLOAT | DOUBLE | BYTE_ARRAY)
}

pub(super) fn encode_column(
    field: &Field,
    pieces: &[&ArrayRef],
    leaf: &ColumnDescPtr,
    has_bloom_filter: bool,
    may_compress: bool,
) -> Result<EncodedColumn> {
    let bytes: Vec<_>;
    let values: &dyn Values = match leaf.physical_type() {
        PhysicalType::BYTE_ARRAY => {
            bytes = pieces.iter().copied().map(strings::as_bytes).collect();
            &strings::Strings::new(&bytes, !may_compress)
        }
        physical => &numbers::Numbers::new(pieces, physical),
    };
    let mut column = chunk::encode(field, leaf, pieces, values, may_compress)?;
    if let (Chunks::Ours(_, close), Some(sketch), true) =
        (&mut column.chunks, &column.sketch, has_bloom_filter)
    {
        let mut filter = Sbbf::new_with_ndv_fpp(sketch.estimate().max(1), BLOOM_FALSE_POSITIVES)?;
        values.insert_into(&mut filter);
        close.bloom_filter = Some(filter);
    }
    Ok(column)
}

pub(super) fn encode_with_library(
    field: &Field,
    pieces: &[&ArrayRef],
    mut leaves: Vec<ArrowColumnWriter>,
) -> Result<EncodedColumn> {
    let arrow = field.to_arrow();
    let mut stats = ColumnStats::empty();
    let mut sketch = (!field.data_type.is_nested()).then(Sketch::default);
    for piece in pieces {
        for (writer, leaf) in leaves.iter_mut().zip(compute_leaves(&arrow, piece)?) {
            writer.write(&leaf)?;
        }
        let Some(sketch) = &mut sketch else {
            stats.merge(&ColumnStats {
                nulls: Some(piece.null_count() as u64),
                rows: piece.len() as u64,
                ..ColumnStats::empty()
            });
            continue;
        };
        stats.merge(&ColumnStats::of_column(piece, sketch));
    }
    let chunks = leaves.into_iter().map(ArrowColumnWriter::close).collect::<Result<_, _>>()?;
    Ok(EncodedColumn { stats, sketch, chunks: Chunks::Library(chunks) })
}
