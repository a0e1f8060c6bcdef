//! Opens Parquet files, ours and others': their columns, their pages and what their statistics
//! rule out. Decoding the pages is the scan's job.

mod bloom;
mod cache;
mod chunks;
mod evolve;
mod prune;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, FieldRef, Schema as ArrowSchema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as PhysicalType;
use parquet::column::page::PageReader;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader};
use parquet::file::page_index::index_reader::decode_offset_index;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;

pub use cache::{FileCache, Keeper, OpenFiles};

use crate::store::{Source, Store};
use crate::{
    BATCH_ROWS, DataFile, Datum, Error, ErrorKind, Field, FieldId, Result, Type, contain_panic, same_name,
};
use chunks::Chunks;

/// An open Parquet file with its footer parsed.
pub struct ParquetFile {
    name: String,
    chunks: Chunks,
    metadata: ArrowReaderMetadata,
    /// The first row of each row group, then the number of rows.
    group_starts: Vec<u64>,
    /// The first leaf of each top-level column.
    first_leaves: Vec<usize>,
    /// A table's columns are matched by field id, an outside file's by name.
    matches_by_id: bool,
    fallbacks: Fallbacks,
}

/// How Iceberg finds a field for which a file has no id.
#[derive(Clone, Debug, Default)]
pub struct Fallbacks {
    /// The values that the file's partition gives to columns.
    pub constants: BTreeMap<FieldId, Option<Datum>>,
    /// The names under which files without ids have a field.
    pub names: Arc<BTreeMap<FieldId, Vec<String>>>,
}

/// Where a file keeps a column.
#[derive(Clone, Copy, Debug)]
pub struct StoredColumn {
    root: usize,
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

    /// Opens a file of an Iceberg table.
    pub fn from_iceberg(name: &str, source: Arc<dyn Source>, fallbacks: Fallbacks) -> Result<Self> {
        let file = Self { fallbacks, ..Self::new(name.to_owned(), source, true)? };
        let roots = file.metadata.parquet_schema().root_schema().get_fields();
        if file.fallbacks.names.is_empty() && !roots.iter().any(|root| root.get_basic_info().has_id()) {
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
        id.map_or_else(
            || {
                self.fallbacks
                    .names
                    .get(&field.id)
                    .is_some_and(|names| names.iter().any(|other| other == name))
            },
            |id| id == field.id.0,
        )
    }

    /// The value of all rows in a column that the file lacks.
    pub fn absent_value<'a>(&'a self, field: &'a Field) -> Option<&'a Datum> {
        self.fallbacks.constants.get(&field.id).unwrap_or(&field.initial_default).as_ref()
    }

    /// Says that `fields` of a row group are about to be read.
    pub fn prefetch<'a>(&self, group: usize, fields: impl Iterator<Item = &'a Field>) {
        let chunks = self.metadata.metadata().row_group(group).columns();
        let leaves = |column: StoredColumn| {
            self.first_leaves[column.root]
                ..self.first_leaves.get(column.root + 1).copied().unwrap_or(chunks.len())
        };
        let range = |chunk: &ColumnChunkMetaData| {
            let start = chunk
                .dictionary_page_offset()
                .filter(|offset| *offset > 0)
                .unwrap_or(chunk.data_page_offset()) as u64;
            start..start.saturating_add(chunk.compressed_size() as u64)
        };
        self.chunks.0.prefetch(
            &mut fields
                .filter_map(|field| self.column(field))
                .flat_map(leaves)
                .filter_map(|leaf| chunks.get(leaf))
                .map(range),
        );
    }

    fn new(name: String, source: Arc<dyn Source>, matches_by_id: bool) -> Result<Self> {
        let chunks = Chunks(source);
        let metadata = contain_panic(ErrorKind::Corrupt, || read_metadata(&chunks, matches_by_id))
            .map_err(|error| error.within(format!("{name} is truncated, damaged or no Parquet file")))?;
        let mut group_starts = vec![0u64];
        for group in metadata.metadata().row_groups() {
            let rows = u32::try_from(group.num_rows()).map_err(|_| {
                Error::corrupt(format!("{name}: a row group claims {} rows", group.num_rows()))
            })?;
            group_starts.push(group_starts[group_starts.len() - 1] + u64::from(rows));
        }
        let schema = metadata.parquet_schema();
        let mut first_leaves = vec![0; schema.root_schema().get_fields().len()];
        (0..schema.num_columns())
            .rev()
            .for_each(|leaf| first_leaves[schema.get_column_root_idx(leaf)] = leaf);
        Ok(Self {
            name,
            chunks,
            metadata,
            group_starts,
            first_leaves,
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

    /// Its columns, in the types that hold their values.
    pub fn fields(&self) -> Result<Vec<Field>> {
        let fields = self.metadata.schema().fields().iter().map(|field| Field::from_arrow(field));
        fields.collect::<Result<_>>().map_err(|error| error.within(&self.name))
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
        let roots = || schema.root_schema().get_fields().iter().map(|root| root.get_basic_info());
        let root = if self.matches_by_id {
            roots()
                .position(|root| self.is_field(root.has_id().then(|| root.id() as u32), root.name(), field))
        } else {
            roots()
                .position(|root| root.name() == field.name)
                .or_else(|| roots().position(|root| same_name(root.name(), &field.name)))
        }?;
        let leaf = self.first_leaves[root];
        let is_direct =
            is_stored_as(self.metadata.schema().fields().get(root)?.data_type(), &field.data_type)
                && schema.column(leaf).physical_type() != PhysicalType::INT96;
        Some(StoredColumn { root, leaf: is_direct.then_some(leaf) })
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

    /// The `parquet` crate's reader for one column of a row group, from `first_row` on.
    pub fn arrow_reader(
        &self,
        group: usize,
        column: StoredColumn,
        first_row: usize,
    ) -> Result<ParquetRecordBatchReader> {
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.chunks.clone(), self.metadata.clone())
                .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), [column.root]))
                .with_row_groups(vec![group])
                .with_batch_size(BATCH_ROWS);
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
        (A::Dictionary(_, values), _) => is_stored_as(values, wanted),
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

/// The Arrow schema that a writer may have left in a table's file says nothing of the table.
fn read_metadata(chunks: &Chunks, is_of_table: bool) -> Result<ArrowReaderMetadata> {
    let parquet = Arc::new(ParquetMetaDataReader::new().parse_and_finish(chunks)?);
    let inferred = ArrowReaderMetadata::try_new(
        parquet.clone(),
        ArrowReaderOptions::new().with_skip_arrow_metadata(is_of_table),
    )?;
    let leaves =
        || inferred.parquet_schema().columns().iter().map(|leaf| leaf.physical_type() == PhysicalType::INT96);
    if !leaves().any(|is_int96| is_int96) {
        return Ok(inferred);
    }
    let mut is_int96 = leaves();
    let fields: Vec<FieldRef> =
        inferred.schema().fields().iter().map(|field| int96_as_micros(field, &mut is_int96)).collect();
    Ok(ArrowReaderMetadata::try_new(
        parquet,
        ArrowReaderOptions::new().with_schema(Arc::new(ArrowSchema::new(fields))),
    )?)
}

/// Spark's INT96 timestamps have microseconds, and dates that 64 bits of nanoseconds cannot reach.
fn int96_as_micros(field: &ArrowField, is_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(element) => DataType::List(int96_as_micros(element, is_int96)),
        DataType::LargeList(element) => DataType::LargeList(int96_as_micros(element, is_int96)),
        DataType::FixedSizeList(element, size) => {
            DataType::FixedSizeList(int96_as_micros(element, is_int96), *size)
        }
        DataType::Map(entries, sorted) => DataType::Map(int96_as_micros(entries, is_int96), *sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| int96_as_micros(field, is_int96)).collect())
        }
        leaf => match (is_int96.next(), leaf) {
            (Some(true), DataType::Timestamp(_, zone)) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            _ => leaf.clone(),
        },
    };
    Arc::new(field.clone().with_data_type(data_type))
}
