//! Parses the footer of a Parquet file, and evens out what other writers leave in it.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, FieldRef, Schema as ArrowSchema, TimeUnit};
use base64::Engine;
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{LogicalType, Type as PhysicalType};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{ColumnChunkMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::Type as ParquetType;

use super::chunks::Chunks;
use super::thrift::without_mistyped_fields;
use crate::Result;

/// A footer, with the Arrow types that its columns are decoded to.
pub(super) struct Footer {
    /// INT96 timestamps are decoded to microseconds, which reach every date that Spark writes.
    pub metadata: ArrowReaderMetadata,
    /// The same with INT96 timestamps in nanoseconds, if the file has any.
    pub in_nanos: Option<ArrowReaderMetadata>,
    /// The names of the top-level columns whose type in the writer's Arrow schema is one that Arrow lacks.
    pub unknown_columns: Vec<String>,
}

impl Footer {
    /// The Arrow schema that a writer may have left in a table's file says nothing of the table.
    pub fn read(chunks: &Chunks, is_of_table: bool) -> Result<Self> {
        let parquet = ParquetMetaDataReader::new()
            .parse_and_finish(chunks)
            .or_else(|error| parse_from_fork(chunks).ok_or(error))?;
        let parquet = Arc::new(without_false_dictionaries(parquet)?);
        let infer = |skips_hints: bool| {
            let options = ArrowReaderOptions::new().with_skip_arrow_metadata(skips_hints);
            ArrowReaderMetadata::try_new(parquet.clone(), options)
        };
        let (inferred, hints) = match infer(is_of_table) {
            Err(_) if !is_of_table => (infer(true)?, hinted_fields(&parquet).unwrap_or_default()),
            inferred => (inferred?, Vec::new()),
        };
        let columns = inferred.parquet_schema().columns();
        let is_int96 = || columns.iter().map(|leaf| leaf.physical_type() == PhysicalType::INT96);
        let with_int96_in = |unit: TimeUnit| {
            let mut is_int96 = is_int96();
            let field = |field: &FieldRef| {
                // Only the writer's Arrow schema tells a duration from a number.
                let hint =
                    hints.iter().find(|(name, _)| name == field.name()).and_then(|(_, hint)| hint.as_ref());
                plain_field(hint.filter(|hint| has_duration(hint)).unwrap_or(field), unit, &mut is_int96)
            };
            let fields: Vec<FieldRef> = inferred.schema().fields().iter().map(field).collect();
            if fields[..] == inferred.schema().fields()[..] {
                return Ok(inferred.clone());
            }
            let options = ArrowReaderOptions::new().with_schema(Arc::new(ArrowSchema::new(fields)));
            ArrowReaderMetadata::try_new(parquet.clone(), options)
        };
        let has_int96 = is_int96().any(|is_int96| is_int96);
        Ok(Self {
            metadata: if is_of_table && !has_int96 {
                inferred.clone()
            } else {
                with_int96_in(TimeUnit::Microsecond)?
            },
            in_nanos: has_int96.then(|| with_int96_in(TimeUnit::Nanosecond)).transpose()?,
            unknown_columns: hints
                .iter()
                .filter(|(_, hint)| hint.is_none())
                .map(|(name, _)| name.clone())
                .collect(),
        })
    }
}

/// The value of a key that the writer left in the footer. A key without a value has the empty one.
pub(super) fn key_value<'a>(parquet: &'a ParquetMetaData, key: &str) -> Option<&'a str> {
    let pair = parquet.file_metadata().key_value_metadata()?.iter().find(|pair| pair.key == key)?;
    Some(pair.value.as_deref().unwrap_or_default())
}

/// Whether a column is a VARIANT or has one within it.
pub(super) fn has_variant(column: &ParquetType) -> bool {
    matches!(column.get_basic_info().logical_type_ref(), Some(LogicalType::Variant { .. }))
        || (column.is_group() && column.get_fields().iter().any(|part| has_variant(part)))
}

/// The footer of a writer that has added fields of its own, such as Dremio.
fn parse_from_fork(chunks: &Chunks) -> Option<ParquetMetaData> {
    let end = chunks.0.size_bytes().checked_sub(FOOTER_SIZE as u64)?;
    let tail = FooterTail::try_from(&chunks.0.read(end..end + FOOTER_SIZE as u64).ok()?[..]).ok()?;
    let footer = chunks.0.read(end.checked_sub(tail.metadata_length() as u64)?..end).ok()?;
    ParquetMetaDataReader::decode_metadata(&without_mistyped_fields(&footer)?).ok()
}

/// Some writers give the offset 0 to a dictionary page that a column chunk does not have.
fn without_false_dictionaries(parquet: ParquetMetaData) -> Result<ParquetMetaData> {
    let is_false = |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset() == Some(0);
    if !parquet.row_groups().iter().flat_map(|group| group.columns()).any(is_false) {
        return Ok(parquet);
    }
    let mut builder = parquet.into_builder();
    let mut groups = builder.take_row_groups();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()).filter(|chunk| is_false(chunk)) {
        *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
    }
    Ok(builder.set_row_groups(groups).build())
}

/// The columns of the writer's Arrow schema by name, each parsed alone. One that has an integer of 128 bits,
/// which Polars added to the format, has no field.
fn hinted_fields(parquet: &ParquetMetaData) -> Option<Vec<(String, Option<FieldRef>)>> {
    fn is_known(field: arrow::ipc::Field<'_>) -> bool {
        field.type_as_int().is_none_or(|integer| integer.bitWidth() <= 64)
            && field.children().into_iter().flatten().all(is_known)
    }
    let bytes = base64::prelude::BASE64_STANDARD.decode(key_value(parquet, ARROW_SCHEMA_META_KEY)?).ok()?;
    // The message may follow a marker and its length.
    let message = if bytes.starts_with(&[0xff; 4]) { bytes.get(8..)? } else { &bytes };
    let fields = arrow::ipc::root_as_message(message).ok()?.header_as_schema()?.fields()?;
    let parse = |field: arrow::ipc::Field<'_>| {
        (
            field.name().unwrap_or_default().to_owned(),
            is_known(field).then(|| Arc::new(ArrowField::from(field))),
        )
    };
    Some(fields.iter().map(parse).collect())
}

fn has_duration(field: &ArrowField) -> bool {
    match field.data_type() {
        DataType::Duration(_) => true,
        DataType::List(part)
        | DataType::LargeList(part)
        | DataType::FixedSizeList(part, _)
        | DataType::Map(part, _) => has_duration(part),
        DataType::Struct(parts) => parts.iter().any(|part| has_duration(part)),
        _ => false,
    }
}

/// `field` with INT96 timestamps in `unit`, and without the dictionaries and fixed sizes that its writer had
/// in memory: the values of a whole file need not fit those.
fn plain_field(field: &ArrowField, unit: TimeUnit, is_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let mut plain = |part: &FieldRef| plain_field(part, unit, is_int96);
    let data_type = match field.data_type() {
        DataType::List(element)
        | DataType::LargeList(element)
        | DataType::FixedSizeList(element, _)
        | DataType::ListView(element)
        | DataType::LargeListView(element) => DataType::List(plain(element)),
        DataType::Map(entries, is_sorted) => DataType::Map(plain(entries), *is_sorted),
        DataType::Struct(parts) => DataType::Struct(parts.iter().map(plain).collect()),
        leaf => {
            let leaf = if let DataType::Dictionary(_, values) = leaf { values } else { leaf };
            match (is_int96.next(), leaf) {
                (Some(true), DataType::Timestamp(_, zone)) => DataType::Timestamp(unit, zone.clone()),
                _ => leaf.clone(),
            }
        }
    };
    Arc::new(field.clone().with_data_type(data_type))
}
