//! Rules out row groups by their statistics, and pages by the page index.

use std::ops::Range;

use parquet::basic::Type as PhysicalType;
use parquet::data_type::AsBytes;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader::decode_column_index;

use super::ParquetFile;
use crate::{ColumnStats, Datum, Field, FieldId, Predicate, Result, Type};

impl ParquetFile {
    /// False only if `predicate`, which tests `fields` or the fields of their structs, accepts no row of the row group.
    pub fn group_may_match(&self, group: usize, predicate: &Predicate, fields: &[Field]) -> bool {
        predicate.may_match(&|id| self.group_stats(group, id, fields))
    }

    /// The rows of a row group in the pages that `predicate` may accept a row of, and the number
    /// of the tested columns' pages that lie wholly outside them.
    pub fn matching_rows(
        &self,
        group: usize,
        predicate: &Predicate,
        fields: &[Field],
    ) -> Result<(Vec<Range<usize>>, usize)> {
        let mut columns = Vec::new();
        for (field, leaf) in predicate.fields().into_iter().filter_map(|id| self.leaf_of(id, fields)) {
            columns.extend(self.page_stats(group, field, leaf)?.map(|pages| (field.id, pages)));
        }
        let starts = columns.iter().flat_map(|(_, pages)| pages.iter().map(|(rows, _)| rows.start));
        let mut cuts: Vec<usize> = starts.chain([0, self.group_rows(group)]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let mut matching: Vec<Range<usize>> = Vec::new();
        for cut in cuts.windows(2) {
            let stats = |id| {
                let pages = &columns.iter().find(|(field, _)| *field == id)?.1;
                pages.get(pages.partition_point(|(rows, _)| rows.end <= cut[0])).map(|(_, stats)| stats)
            };
            match matching.last_mut() {
                _ if !predicate.may_match(&stats) => {}
                Some(last) if last.end == cut[0] => last.end = cut[1],
                _ => matching.push(cut[0]..cut[1]),
            }
        }
        let is_skipped = |page: &Range<usize>| {
            matching
                .get(matching.partition_point(|rows| rows.end <= page.start))
                .is_none_or(|rows| rows.start >= page.end)
        };
        let skipped =
            columns.iter().flat_map(|(_, pages)| pages).filter(|(rows, _)| is_skipped(rows)).count();
        Ok((matching, skipped))
    }

    fn group_stats(&self, group: usize, id: FieldId, fields: &[Field]) -> Option<ColumnStats> {
        if let Some(constant) = self.fallbacks.constants.get(&id)
            && fields.iter().any(|field| field.id == id && self.column(field).is_none())
        {
            return Some(ColumnStats::of_value(constant.as_ref()));
        }
        let (field, leaf) = self.leaf_of(id, fields)?;
        let chunk = self.chunk(group, leaf);
        let stats = chunk.statistics()?;
        let physical = chunk.column_type();
        // Old writers compared bytes as signed numbers.
        let is_trusted = !stats.is_min_max_deprecated()
            || !matches!(physical, PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY);
        let bounds = [stats.min_bytes_opt(), stats.max_bytes_opt()].map(|bound| bound.filter(|_| is_trusted));
        Some(column_stats(
            field,
            physical,
            bounds,
            null_count(chunk, stats.null_count_opt()),
            stats.nan_count_opt(),
            self.group_rows(group),
        ))
    }

    #[expect(clippy::type_complexity, reason = "a page is its rows and their statistics")]
    fn page_stats(
        &self,
        group: usize,
        field: &Field,
        leaf: usize,
    ) -> Result<Option<Vec<(Range<usize>, ColumnStats)>>> {
        let chunk = self.chunk(group, leaf);
        let (Some(range), Some(locations)) = (chunk.column_index_range(), self.page_locations(group, leaf)?)
        else {
            return Ok(None);
        };
        let index = decode_column_index(&self.chunks.0.read(range)?, chunk.column_type())?;
        if index.num_pages() as usize != locations.len() {
            return Ok(None);
        }
        let page = |page: usize| {
            let end =
                locations.get(page + 1).map_or(self.group_rows(group), |next| next.first_row_index as usize);
            let rows = locations[page].first_row_index as usize..end;
            let count = |count: Option<i64>| u64::try_from(count?).ok();
            let (nulls, nans) =
                (null_count(chunk, count(index.null_count(page))), count(index.nan_count(page)));
            let stats =
                column_stats(field, chunk.column_type(), page_bounds(&index, page), nulls, nans, rows.len());
            (rows, stats)
        };
        Ok(Some((0..locations.len()).map(page).collect()))
    }
}

/// Writers disagree on whether a struct that is NULL counts as a NULL of its fields.
fn null_count(chunk: &ColumnChunkMetaData, stated: Option<u64>) -> Option<u64> {
    stated.filter(|_| chunk.column_path().parts().len() == 1)
}

fn page_bounds(index: &ColumnIndexMetaData, page: usize) -> [Option<&[u8]>; 2] {
    macro_rules! plain {
        ($index:ident) => {
            [$index.min_value(page), $index.max_value(page)].map(|bound| bound.map(AsBytes::as_bytes))
        };
    }
    match index {
        ColumnIndexMetaData::BOOLEAN(index) => plain!(index),
        ColumnIndexMetaData::INT32(index) => plain!(index),
        ColumnIndexMetaData::INT64(index) => plain!(index),
        ColumnIndexMetaData::FLOAT(index) => plain!(index),
        ColumnIndexMetaData::DOUBLE(index) => plain!(index),
        ColumnIndexMetaData::BYTE_ARRAY(index) | ColumnIndexMetaData::FIXED_LEN_BYTE_ARRAY(index) => {
            plain!(index)
        }
        _ => [None, None],
    }
}

fn column_stats(
    field: &Field,
    physical: PhysicalType,
    bounds: [Option<&[u8]>; 2],
    nulls: Option<u64>,
    nans: Option<u64>,
    rows: usize,
) -> ColumnStats {
    let [lower, upper] = bounds.map(|bound| datum(&field.data_type, physical, bound?));
    // A writer that let a NaN into one bound cannot be trusted with the other.
    let is_sound = ![&lower, &upper].into_iter().flatten().any(Datum::is_nan);
    ColumnStats {
        lower: lower.filter(|_| is_sound),
        upper: upper.filter(|_| is_sound),
        inexact: true,
        nulls,
        nans: if field.data_type.is_float() { nans } else { Some(0) },
        rows: rows as u64,
    }
}

fn datum(data_type: &Type, physical: PhysicalType, plain: &[u8]) -> Option<Datum> {
    Some(match physical {
        PhysicalType::BOOLEAN => Datum::Int((*plain.first()?).into()),
        PhysicalType::INT32 => Datum::Int(i32::from_le_bytes(plain.try_into().ok()?).into()),
        PhysicalType::INT64 => Datum::Int(i64::from_le_bytes(plain.try_into().ok()?).into()),
        PhysicalType::FLOAT => Datum::float(f32::from_le_bytes(plain.try_into().ok()?).into()),
        PhysicalType::DOUBLE => Datum::float(f64::from_le_bytes(plain.try_into().ok()?)),
        PhysicalType::FIXED_LEN_BYTE_ARRAY if data_type.exact_scale().is_some() && plain.len() <= 16 => {
            Datum::Int(
                plain[1.min(plain.len())..]
                    .iter()
                    .fold((*plain.first()? as i8).into(), |value: i128, &byte| value << 8 | i128::from(byte)),
            )
        }
        _ if data_type.exact_scale().is_some() => return None,
        _ => Datum::bytes(plain),
    })
}
