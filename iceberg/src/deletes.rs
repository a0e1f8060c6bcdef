//! The deleted positions of a data file, as version 2's Parquet file and as version 3's deletion vector.

use std::sync::Arc;

use arrow::array::{DictionaryArray, Int8Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{Field as ArrowField, Schema};
use lakebed_format::{Error, Field, FieldId, Positions, Result, Type, encode_positions};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use roaring::RoaringTreemap;
use serde_json::json;

pub(crate) const FILE_PATH: FieldId = FieldId(2_147_483_546);
pub(crate) const POSITION: FieldId = FieldId(2_147_483_545);
const ROW_POSITION: u32 = 2_147_483_645;
const VECTOR_MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];
const PUFFIN_MAGIC: &[u8] = b"PFA1";
/// Where the one vector of our Puffin files starts.
pub(crate) const VECTOR_OFFSET: i64 = PUFFIN_MAGIC.len() as i64;

/// The columns of a file of positions.
pub(crate) fn position_fields() -> [Field; 2] {
    [("file_path", Type::String, FILE_PATH), ("pos", Type::BigInt, POSITION)].map(|(name, data_type, id)| {
        let mut field = Field::new(name, data_type);
        field.id = id;
        field
    })
}

pub(crate) fn position_file(data_file: &str, positions: &Positions) -> Result<Vec<u8>> {
    let paths = DictionaryArray::try_new(
        Int8Array::from(vec![0; positions.len() as usize]),
        Arc::new(StringArray::from(vec![data_file])),
    )?;
    let columns: Vec<arrow::array::ArrayRef> =
        vec![Arc::new(paths), Arc::new(positions.iter().map(i64::from).collect::<Int64Array>())];
    let field = |(field, column): (Field, &arrow::array::ArrayRef)| {
        let mut arrow = ArrowField::new(field.name, column.data_type().clone(), false);
        arrow.metadata_mut().insert(PARQUET_FIELD_ID_META_KEY.to_owned(), field.id.0.to_string());
        arrow
    };
    let schema =
        Arc::new(Schema::new(position_fields().into_iter().zip(&columns).map(field).collect::<Vec<_>>()));
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_column_dictionary_enabled("pos".into(), false)
        .set_statistics_truncate_length(None);
    let options =
        ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?;
    writer.write(&RecordBatch::try_new(schema, columns)?)?;
    Ok(writer.into_inner()?)
}

fn vector(positions: &Positions) -> Vec<u8> {
    // A 64-bit bitmap: the count of its parts, and then each with the high bits of its positions.
    let parts = if positions.is_empty() {
        vec![0; 8]
    } else {
        [&1u64.to_le_bytes()[..], &[0; 4], &encode_positions(positions)].concat()
    };
    let body = [&VECTOR_MAGIC[..], &parts].concat();
    [&(body.len() as u32).to_be_bytes()[..], &body, &crc32fast::hash(&body).to_be_bytes()].concat()
}

/// A Puffin file with one vector, and the length of that.
pub(crate) fn puffin_file(data_file: &str, positions: &Positions) -> (Vec<u8>, i64) {
    let blob = vector(positions);
    let footer = json!({"blobs": [{
        "type": "deletion-vector-v1", "fields": [ROW_POSITION], "snapshot-id": -1, "sequence-number": -1,
        "offset": VECTOR_OFFSET, "length": blob.len(),
        "properties": {"referenced-data-file": data_file, "cardinality": positions.len().to_string()},
    }]})
    .to_string();
    let length = (footer.len() as u32).to_le_bytes();
    (
        [PUFFIN_MAGIC, &blob, PUFFIN_MAGIC, footer.as_bytes(), &length, &[0; 4], PUFFIN_MAGIC].concat(),
        blob.len() as i64,
    )
}

pub(crate) fn parse_vector(blob: &[u8]) -> Result<Positions> {
    let parse = || {
        let (body, crc) = blob.get(4..)?.split_last_chunk::<4>()?;
        let bitmap =
            body.strip_prefix(&VECTOR_MAGIC).filter(|_| crc32fast::hash(body) == u32::from_be_bytes(*crc))?;
        let all = RoaringTreemap::deserialize_from(bitmap).ok()?;
        Some(
            all.bitmaps()
                .find(|(high, _)| *high == 0)
                .map(|(_, positions)| positions.clone())
                .unwrap_or_default(),
        )
    };
    parse().ok_or_else(|| Error::corrupt("its deletion vector is damaged"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vector_has_the_bytes_that_java_writes() {
        for (positions, bytes) in [
            (Positions::new(), "0000000cd1d339640000000000000000bf18480c"),
            (
                [1, 3, 5, 7, 9].into(),
                "0000002ad1d339640100000000000000000000003a30000001000000000004001000000001000300050007000900b3fb20be",
            ),
        ] {
            assert_eq!(hex::encode(vector(&positions)), bytes);
            assert_eq!(parse_vector(&hex::decode(bytes).unwrap()).unwrap(), positions);
        }
    }
}
