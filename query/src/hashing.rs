//! Hashes of rows by their values, whatever form their vectors have.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use lakebed_format::convert::{native_values, normalize_floats};
use lakebed_format::{Result, hash_bytes};

use crate::expr::as_i64;
use crate::kernels::{self, Isa};
use crate::vector::{Batch, Vector, gather};

const NULL_WORD: u64 = 0x6e75_6c6c_6e75_6c6c;

/// One hash for each row of `keys`. Equal keys of equal types have equal hashes.
pub(crate) fn hash_rows(keys: &Batch, seed: u64) -> Result<Vec<u64>> {
    let mut hashes = vec![seed; keys.rows];
    for key in &keys.columns {
        let words = match key {
            Vector::Coded(coded) if coded.dictionary.len() <= keys.rows => {
                gather(&words(&coded.dictionary)?, &coded.codes)
            }
            _ => words(&key.flat()?)?,
        };
        kernels::hash_words(Isa::best(), &mut hashes, &words);
    }
    Ok(hashes)
}

/// The low half, changed by the high one unless that only repeats the sign: a narrow decimal may come as
/// an `i64` too.
fn folded(value: i128) -> u64 {
    let excess = (value >> 64) as i64 ^ (value as i64 >> 63);
    value as u64 ^ (excess as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn words(array: &ArrayRef) -> Result<Vec<u64>> {
    let mut words: Vec<u64> = match array.data_type() {
        DataType::Decimal128(..) => native_values::<i128>(array).iter().map(|&value| folded(value)).collect(),
        DataType::Utf8View => array.as_string_view().bytes_iter().map(hash_bytes).collect(),
        _ => match as_i64(array) {
            Some(values) => values.iter().map(|&value| value as u64).collect(),
            None => {
                let converter = RowConverter::new(vec![SortField::new(array.data_type().clone())])?;
                converter
                    .convert_columns(&[normalize_floats(array)])?
                    .iter()
                    .map(|row| hash_bytes(row.data()))
                    .collect()
            }
        },
    };
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner()).set_indices().for_each(|row| words[row] = NULL_WORD);
    }
    Ok(words)
}
