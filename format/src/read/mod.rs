//! Opens Parquet files, ours and others': their columns, their pages and what their statistics
//! rule out. Decoding the pages is the scan's job.

mod bloom;
mod cache;
mod chunks;
mod evolve;
mod footer;
mod int96;
mod julian;
mod leaves;
mod prune;
mod relabel;
mod thrift;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::datatypes::DataType;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::column::page::PageReader;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::index_reader::decode_offset_index;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::SchemaDescriptor;

pub use cache::{FileCache, Keeper, OpenFiles};
pub use leaves::StoredArray;
pub use relabel::Relabeled;

use crate::store::{Source, Store};
use crate::{DataFile, Datum, Error, ErrorKind, Field, FieldId, Result, Type, contain_panic, same_name};
use chunks::Chunks;
use footer::Footer;
use julian::Calendar;

/// An open Parquet file with its footer parsed.
pub struct ParquetFile {
    name: String,
    chunks: Chunks,
    metadata: ArrowReaderMetadata,
    /// The first row of each row group, then the number of rows.
    group_starts: Vec<u64>,
    /// In the order of the fields of the Arrow schema.
    columns: Vec<TopLevel>,
    /// See [`Footer`] for these two.
    in_nanos: Option<ArrowReaderMetadata>,
    unknown_columns: Vec<String>,
    /// The row groups, columns and units for which all INT96 values are known to fit.
    checked_int96: Mutex<HashSet<(usize, usize, bool)>>,
    calendar: Calendar,
    /// A table's columns are matched by field id, an outside file's by name.
    matches_by_id: bool,
    fallbacks: Fallbacks,
}

/// A top-level column.
struct TopLevel {
    /// Its position in the Parquet schema.
    root: usize,
    leaves: Range<usize>,
    /// The name that it goes by, if an earlier column has its own.
    alias: Option<String>,
}

/// How a field of an outside table is found, where a file has no id for it.
#[derive(Clone, Debug, Default)]
pub struct Fallbacks {
    /// The values that the file's partition gives to columns.
    pub constants: BTreeMap<FieldId, Option<Datum>>,
    /// The names under which files without ids have a field.
    pub names: Arc<BTreeMap<FieldId, Vec<String>>>,
    /// Whether only those names count, in any letter case, as the ids in the file are not the table's.
    pub ignores_ids: bool,
}

/// Where a file keeps a column.
#[derive(Clone, Copy, Debug)]
pub struct StoredColumn {
    position: usize,
    /// Whether it has INT96 timestamps that are read in nanoseconds.
    is_in_nanos: bool,
    /// Its one leaf, if it is flat and the stored values are those of the wanted type.
    pub leaf: Option<usize>,
}

impl ParquetFile {
    /// Opens a file of a lake. Every read is checked against its checksums.
    pub fn open(store: &dyn Store, file: &DataFile) -> Result<Self> {
        let source = file.location.open(store, file.size_bytes, file.checksums)?;
        let opened = Self::new(file.location.to_string(), Arc::new(source), true)?;
        if opened.group_starts.last() != Some(&file.rows) {
            return Err(Error::corrupt(format!(
                "{} does not have the {} rows of its entry",
                opened.name, file.rows
            )));
        }
        Ok(opened)
    }

    /// Opens any bytes as a file whose columns are matched by name.
    pub fn from_source(name: &str, source: Arc<dyn Source>) -> Result<Self> {
        Self::new(name.to_owned(), source, false)
    }

    /// Opens a file of an Iceberg, Delta or Hive table.
    pub fn from_outside_table(name: &str, source: Arc<dyn Source>, fallbacks: Fallbacks) -> Result<Self> {
        let file = Self { fallbacks, ..Self::new(name.to_owned(), source, true)? };
        let roots = file.metadata.parquet_schema().root_schema().get_fields();
        let has_ids = roots.iter().any(|root| root.get_basic_info().has_id());
        if file.fallbacks.names.is_empty() && !file.fallbacks.ignores_ids && !has_ids {
            return Err(Error::invalid(format!(
                "{name} has no field ids, and its table has no schema.name-mapping.default"
            )));
        }
        Ok(file)
    }

    /// Gives columns that it lacks a value.
    pub fn with_constants(mut self, constants: BTreeMap<FieldId, Option<Datum>>) -> Self {
        self.fallbacks.constants = constants;
        self
    }

    /// Whether the column at `position` has no type, as one of nothing but NULL may.
    pub fn is_untyped(&self, position: usize) -> bool {
        self.metadata.schema().fields().get(position).is_some_and(|field| field.data_type().is_null())
    }

    /// Whether what is stored with this id and name is `field`.
    fn is_field(&self, id: Option<u32>, name: &str, field: &Field) -> bool {
        let mut names = self.fallbacks.names.get(&field.id).into_iter().flatten();
        match id {
            _ if self.fallbacks.ignores_ids => names.any(|other| same_name(other, name)),
            Some(id) => id == field.id.0,
            None => names.any(|other| other == name),
        }
    }

    /// The value of all rows in a column that the file lacks.
    pub fn absent_value<'a>(&'a self, field: &'a Field) -> Option<&'a Datum> {
        self.fallbacks.constants.get(&field.id).unwrap_or(&field.initial_default).as_ref()
    }

    /// Its bytes.
    pub fn source(&self) -> &Arc<dyn Source> {
        &self.chunks.0
    }

    /// The parts of the file that are read for the `rows` of `fields` in a row group. `rows` ascend.
    pub fn byte_ranges<'a>(
        &self,
        group: usize,
        fields: impl Iterator<Item = &'a Field>,
        rows: &[Range<usize>],
    ) -> Result<Vec<Range<u64>>> {
        let span = |start: i64, length: i64| start as u64..(start as u64).saturating_add(length as u64);
        let is_dense = 2 * rows.iter().map(Range::len).sum::<usize>() > self.group_rows(group);
        let mut ranges = Vec::new();
        for leaf in self.leaves(fields).filter(|_| !rows.is_empty()) {
            let Some(chunk) = self.metadata.metadata().row_group(group).columns().get(leaf) else { continue };
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
            ranges.extend(chunk.offset_index_range());
            let pages = if is_dense { None } else { self.page_locations(group, leaf)? };
            let Some(pages) = pages.filter(|pages| !pages.is_empty()) else {
                ranges.push(span(start, chunk.compressed_size()));
                continue;
            };
            // The dictionary comes before the first page.
            ranges.push(start as u64..pages[0].offset as u64);
            let ends = pages.iter().skip(1).map(|page| page.first_row_index as usize).chain([usize::MAX]);
            for (page, end) in pages.iter().zip(ends) {
                let later = &rows[rows.partition_point(|rows| rows.end <= page.first_row_index as usize)..];
                if later.first().is_some_and(|rows| rows.start < end) {
                    ranges.push(span(page.offset, page.compressed_page_size.into()));
                }
            }
        }
        Ok(ranges)
    }

    fn new(name: String, source: Arc<dyn Source>, matches_by_id: bool) -> Result<Self> {
        let chunks = Chunks(source);
        let Footer { metadata, in_nanos, unknown_columns } =
            contain_panic(ErrorKind::Corrupt, || Footer::read(&chunks, matches_by_id))
                .map_err(|error| error.within(format!("{name} is truncated, damaged or no Parquet file")))?;
        let mut group_starts = vec![0u64];
        for group in metadata.metadata().row_groups() {
            let rows = u32::try_from(group.num_rows()).map_err(|_| {
                Error::corrupt(format!("{name}: a row group claims {} rows", group.num_rows()))
            })?;
            group_starts.push(group_starts[group_starts.len() - 1] + u64::from(rows));
        }
        let columns = top_level_columns(metadata.parquet_schema());
        if columns.len() != metadata.schema().fields().len() {
            return Err(Error::corrupt(format!("{name}: its schema has a column that cannot be decoded")));
        }
        Ok(Self {
            name,
            chunks,
            calendar: Calendar::of(metadata.metadata()),
            metadata,
            group_starts,
            columns,
            in_nanos,
            unknown_columns,
            checked_int96: Mutex::default(),
            matches_by_id,
            fallbacks: Fallbacks::default(),
        })
    }

    /// Its path, for messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The first row of each row group, and last the number of rows.
    pub fn group_starts(&self) -> &[u64] {
        &self.group_starts
    }

    /// About what its parsed footer occupies.
    pub fn metadata_bytes(&self) -> usize {
        self.metadata.metadata().memory_size()
    }

    /// Its columns, in the types that hold their values. One that has a [refusal](Self::refusal) is BINARY.
    pub fn fields(&self) -> Result<Vec<Field>> {
        let field = |position: usize| {
            let name = self.column_name(position);
            let needs_nanos = contain_panic(ErrorKind::Corrupt, || self.starts_with_nanos(position))?;
            let metadata = self.in_nanos.as_ref().filter(|_| needs_nanos).unwrap_or(&self.metadata);
            Ok(match Field::from_arrow(metadata.schema().field(position)) {
                Ok(field) if self.refusal(position).is_none() => Field { name: name.to_owned(), ..field },
                _ => Field::new(name, Type::Binary),
            })
        };
        (0..self.columns.len()).map(field).collect::<Result<_>>().map_err(|error| error.within(&self.name))
    }

    /// Why the column at `position` cannot be read, if no type of ours holds its values.
    pub fn refusal(&self, position: usize) -> Option<Error> {
        let field = self.metadata.schema().field(position);
        let stored = &self.metadata.parquet_schema().root_schema().get_fields()[self.columns[position].root];
        let cause = match Type::from_arrow(field.data_type()) {
            _ if footer::has_variant(stored) => Error::unsupported("the type VARIANT"),
            _ if self.unknown_columns.contains(field.name()) => Error::unsupported("an integer of 128 bits"),
            data_type => data_type.err()?,
        };
        Some(cause.within(format!("{}: column {}", self.name, self.column_name(position))))
    }

    fn column_name(&self, position: usize) -> &str {
        self.columns[position].alias.as_deref().unwrap_or(self.metadata.schema().field(position).name())
    }

    /// The greatest id among its leaves.
    pub fn last_field_id(&self) -> FieldId {
        let leaves =
            self.metadata.parquet_schema().columns().iter().map(|leaf| leaf.self_type().get_basic_info());
        FieldId(leaves.filter(|leaf| leaf.has_id()).map(|leaf| leaf.id() as u32).max().unwrap_or(0))
    }

    /// Finds a column, unless the file lacks it.
    pub fn column(&self, field: &Field) -> Option<StoredColumn> {
        let schema = self.metadata.parquet_schema();
        // Most columns are numbered in their order, which spares a wide file the search.
        let likely = (field.id.0 as usize).checked_sub(1).filter(|&position| position < self.columns.len());
        let positions = || likely.into_iter().chain(0..self.columns.len());
        let position = if self.matches_by_id {
            positions().find(|&position| {
                let root = schema.root_schema().get_fields()[self.columns[position].root].get_basic_info();
                self.is_field(root.has_id().then(|| root.id() as u32), root.name(), field)
            })
        } else {
            positions().find(|&position| self.column_name(position) == field.name).or_else(|| {
                (0..self.columns.len()).find(|&position| same_name(self.column_name(position), &field.name))
            })
        }?;
        let leaf = self.columns[position].leaves.start;
        let is_direct =
            self.is_direct(leaf, self.metadata.schema().field(position).data_type(), &field.data_type);
        let is_in_nanos = self.in_nanos.is_some() && int96::has_nanos(&field.data_type);
        Some(StoredColumn { position, is_in_nanos, leaf: is_direct.then_some(leaf) })
    }

    /// What a row of `fields` takes in a row group, on average and decoded.
    pub fn row_bytes<'a>(&self, group: usize, fields: impl Iterator<Item = &'a Field>) -> usize {
        let bytes = |leaf| decoded_bytes(self.chunk(group, leaf));
        self.leaves(fields).map(bytes).fold(0, usize::saturating_add) / self.group_rows(group).max(1)
    }

    /// About what one page of each of `fields` takes in a row group, decoded.
    pub fn page_bytes<'a>(&self, group: usize, fields: impl Iterator<Item = &'a Field>) -> Result<usize> {
        let bytes = |leaf| -> Result<usize> {
            let chunk = self.chunk(group, leaf);
            if let Some(pages) = self.page_locations(group, leaf)? {
                return Ok(decoded_bytes(chunk) / pages.len().max(1));
            }
            // The first page of values stands for the others.
            let mut pages = self.pages(group, leaf)?;
            if pages.peek_next_page()?.is_some_and(|page| page.is_dict) {
                pages.skip_next_page()?;
            }
            let values = pages.peek_next_page()?.and_then(|page| page.num_levels).unwrap_or_default();
            Ok(decoded_bytes(chunk) / (chunk.num_values() as usize / values.max(1)).max(1))
        };
        self.leaves(fields).try_fold(0, |sum: usize, leaf| bytes(leaf).map(|bytes| sum.saturating_add(bytes)))
    }

    fn leaves<'a>(&self, fields: impl Iterator<Item = &'a Field>) -> impl Iterator<Item = usize> {
        fields
            .filter_map(|field| self.column(field))
            .flat_map(|column| self.columns[column.position].leaves.clone())
    }

    /// The footer's record of a column chunk.
    pub fn chunk(&self, group: usize, leaf: usize) -> &ColumnChunkMetaData {
        self.metadata.metadata().row_group(group).column(leaf)
    }

    /// The pages of a column chunk, decompressed.
    pub fn pages(&self, group: usize, leaf: usize) -> Result<Box<dyn PageReader>> {
        let locations = self.page_locations(group, leaf)?;
        Ok(Box::new(SerializedPageReader::new(
            Arc::new(self.chunks.clone()),
            self.chunk(group, leaf),
            self.group_rows(group),
            locations,
        )?))
    }

    /// The `parquet` crate's reader for one column of a row group, from `first_row` on and `batch_rows` at a time.
    pub fn arrow_reader(
        &self,
        group: usize,
        column: StoredColumn,
        first_row: usize,
        batch_rows: usize,
    ) -> Result<ParquetRecordBatchReader> {
        self.check_int96(group, column)?;
        let metadata = self.in_nanos.as_ref().filter(|_| column.is_in_nanos).unwrap_or(&self.metadata);
        let leaves = self.columns[column.position].leaves.clone();
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.chunks.clone(), metadata.clone())
                .with_projection(ProjectionMask::leaves(metadata.parquet_schema(), leaves))
                .with_row_groups(vec![group])
                .with_batch_size(batch_rows);
        Ok(if first_row > 0 { builder.with_offset(first_row) } else { builder }.build()?)
    }

    /// The rows in a row group.
    pub fn group_rows(&self, group: usize) -> usize {
        (self.group_starts[group + 1] - self.group_starts[group]) as usize
    }

    fn page_locations(&self, group: usize, leaf: usize) -> Result<Option<Vec<PageLocation>>> {
        let Some(range) = self.chunk(group, leaf).offset_index_range() else { return Ok(None) };
        let locations = decode_offset_index(&self.chunks.0.read(range)?)?.page_locations().clone();
        let starts =
            || locations.iter().map(|page| page.first_row_index).chain([self.group_rows(group) as i64]);
        Ok((starts().next() == Some(0) && starts().is_sorted()).then_some(locations))
    }
}

fn is_stored_as(stored: &DataType, wanted: &Type) -> bool {
    use DataType as A;
    match (stored, wanted.to_arrow()) {
        (A::Decimal32(p, s) | A::Decimal64(p, s) | A::Decimal128(p, s), A::Decimal128(precision, scale)) => {
            *s == scale && *p <= precision
        }
        (A::Timestamp(unit, zone), A::Timestamp(wanted_unit, wanted_zone)) => {
            *unit == wanted_unit && zone.is_some() == wanted_zone.is_some()
        }
        (A::Utf8 | A::LargeUtf8, A::Utf8View) | (A::Binary | A::LargeBinary, A::BinaryView) => true,
        (_, wanted) => !stored.is_nested() && *stored == wanted,
    }
}

/// The top-level columns that have values. A group without fields has none, and is left out.
fn top_level_columns(schema: &SchemaDescriptor) -> Vec<TopLevel> {
    let mut columns: Vec<TopLevel> = Vec::new();
    for leaf in 0..schema.num_columns() {
        let root = schema.get_column_root_idx(leaf);
        match columns.last_mut() {
            Some(last) if last.root == root => last.leaves.end = leaf + 1,
            _ => columns.push(TopLevel { root, leaves: leaf..leaf + 1, alias: None }),
        }
    }
    let name_of = |column: &TopLevel| schema.root_schema().get_fields()[column.root].name();
    let mut taken: HashSet<Cow<'_, str>> = columns.iter().map(|column| name_of(column).into()).collect();
    if taken.len() < columns.len() {
        let mut seen = HashSet::new();
        for column in &mut columns {
            let name = name_of(column);
            if !seen.insert(name) {
                let mut aliases = (2..).map(|number| format!("{name}_{number}"));
                column.alias = aliases.find(|alias| taken.insert(alias.clone().into()));
            }
        }
    }
    columns
}

/// About what the values of a column chunk take in memory. Elements of arrays may take far more than their codes.
fn decoded_bytes(chunk: &ColumnChunkMetaData) -> usize {
    let elements = if chunk.column_descr().max_rep_level() > 0 { chunk.num_values() } else { 0 };
    usize::try_from(chunk.uncompressed_size().max(elements.saturating_mul(12))).unwrap_or_default()
}
