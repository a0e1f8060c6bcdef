//! Rules out row groups by Parquet's Bloom filters.

use parquet::basic::Type as PhysicalType;
use parquet::bloom_filter::Sbbf;
use parquet::schema::types::ColumnDescriptor;

use super::ParquetFile;
use crate::{Comparison, Condition, Datum, Field, Predicate, Result};

impl ParquetFile {
    /// False only if the row group lacks the values that `predicate`, which tests `fields`, asks for.
    pub fn group_may_hold(&self, group: usize, predicate: &Predicate, fields: &[Field]) -> Result<bool> {
        let (id, values) = match predicate {
            Predicate::And(parts) | Predicate::Or(parts) => {
                let decisive = matches!(predicate, Predicate::Or(_));
                for part in parts {
                    if self.group_may_hold(group, part, fields)? == decisive {
                        return Ok(decisive);
                    }
                }
                return Ok(!decisive);
            }
            Predicate::Test(id, Condition::Compare(Comparison::Equal, value)) => {
                (id, std::slice::from_ref(value))
            }
            Predicate::Test(id, Condition::In(values)) => (id, &values[..]),
            Predicate::Test(..) => return Ok(true),
        };
        let Some(chunk) = self.leaf_of(*id, fields).map(|(_, leaf)| self.chunk(group, leaf)) else {
            return Ok(true);
        };
        let Some(filter) = Sbbf::read_from_column_chunk(chunk, &self.chunks)? else { return Ok(true) };
        Ok(values
            .iter()
            .any(|value| plain(value, chunk.column_descr()).is_none_or(|bytes| filter.check(&bytes[..]))))
    }
}

/// The bytes that a writer hashes for `value`, where there is only one way to write it.
fn plain(value: &Datum, leaf: &ColumnDescriptor) -> Option<Vec<u8>> {
    Some(match (value, leaf.physical_type()) {
        (Datum::Int(value), PhysicalType::INT32) => (*value as i32).to_le_bytes().to_vec(),
        (Datum::Int(value), PhysicalType::INT64) => (*value as i64).to_le_bytes().to_vec(),
        (Datum::Int(value), PhysicalType::FIXED_LEN_BYTE_ARRAY) => {
            value.to_be_bytes().get(16usize.checked_sub(leaf.type_length() as usize)?..)?.to_vec()
        }
        (Datum::Float(value), _) if *value == 0.0 || value.is_nan() => return None,
        (Datum::Float(value), PhysicalType::FLOAT) => (*value as f32).to_le_bytes().to_vec(),
        (Datum::Float(value), PhysicalType::DOUBLE) => value.to_le_bytes().to_vec(),
        (Datum::Bytes(value), _) => value.to_vec(),
        _ => return None,
    })
}
