//! The hashes and checksums that the library lacks.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Float64Type, Int32Type, Int64Type};
use lakebed_format::Result;
use lakebed_format::convert::{convert, normalize_floats, relabel};
use sha1::{Digest, Sha1};
use twox_hash::XxHash64;

use super::Entry;
use super::rowwise::rowwise;
use crate::logical::{Expr, Routine};
use crate::types::TEXT;

/// The seed that Spark starts with.
const SEED: u64 = 42;

pub(super) const FUNCTIONS: &[Entry] = &[
    (&["sha1"], |_, name, arguments| {
        Ok(rowwise(name, &as_bytes(arguments), &[DataType::BinaryView], |row| {
            Ok(Some(hex::encode(Sha1::digest(row.bytes(0)))))
        }))
    }),
    (&["crc32"], |_, name, arguments| {
        Ok(rowwise(name, &as_bytes(arguments), &[DataType::BinaryView], |row| {
            Ok(Some(i64::from(crc32fast::hash(row.bytes(0)))))
        }))
    }),
    (&["xxhash64"], |_, name, arguments| {
        let routine = Routine::new(name, |columns| {
            let mut hashes = vec![SEED; columns[0].len()];
            columns.iter().try_for_each(|column| mix(&normalize_floats(column), &mut hashes))?;
            Ok(Arc::new(Int64Array::from_iter_values(hashes.into_iter().map(u64::cast_signed))))
        });
        Ok((!arguments.is_empty()).then(|| Expr::routine(routine, arguments.to_vec(), DataType::Int64)))
    }),
];

fn as_bytes(arguments: &[Expr]) -> Vec<Expr> {
    let bytes =
        |value: &Expr| if value.data_type().is_binary() { value.clone() } else { value.clone().cast(&TEXT) };
    arguments.iter().map(bytes).collect()
}

/// Hashes each value of `column` with the hash of its row as the seed. NULL leaves the hash as it is.
fn mix(column: &ArrayRef, hashes: &mut [u64]) -> Result<()> {
    fn each<B: AsRef<[u8]>>(hashes: &mut [u64], values: impl Iterator<Item = Option<B>>) {
        for (hash, bytes) in hashes.iter_mut().zip(values) {
            *hash = bytes.map_or(*hash, |bytes| XxHash64::oneshot(*hash, bytes.as_ref()));
        }
    }
    match column.data_type() {
        DataType::Boolean | DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Date32 => {
            let values = arrow::compute::cast(column, &DataType::Int32)?;
            each(hashes, values.as_primitive::<Int32Type>().iter().map(|value| value.map(i32::to_le_bytes)));
        }
        DataType::Int64 | DataType::Timestamp(..) => {
            let values = relabel(column, &DataType::Int64)?;
            each(hashes, values.as_primitive::<Int64Type>().iter().map(|value| value.map(i64::to_le_bytes)));
        }
        DataType::Float64 => {
            each(hashes, column.as_primitive::<Float64Type>().iter().map(|value| value.map(f64::to_le_bytes)))
        }
        DataType::BinaryView => each(hashes, column.as_binary_view().iter()),
        _ => each(hashes, convert(column, &TEXT)?.as_string_view().iter()),
    }
    Ok(())
}
