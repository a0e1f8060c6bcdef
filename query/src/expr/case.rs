//! CASE. Each branch is computed for the rows that reach it, and the branches are then blended.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat, interleave};
use arrow::datatypes::ArrowNativeType;
use lakebed_format::Result;
use lakebed_format::convert::native_values;

use super::{Expr, narrow_mask};
use crate::vector::{Batch, Coded, Mask, Vector, narrow_type, primitive, widen};

/// The values of a branch, and the rows that take them.
type Branch = (Vector, Mask);

pub(super) fn case(branches: &[[Expr; 2]], otherwise: &Expr, batch: &Batch) -> Result<Vector> {
    let mut open = Mask::all(batch.rows);
    let mut taken = Vec::new();
    for [condition, value] in branches {
        let mut mask = open.clone();
        narrow_mask(condition, batch, &mut mask)?;
        if mask.count() > 0 {
            open.and_not(&mask);
            taken.push((value.evaluate_where(batch, &mask)?, mask));
        }
    }
    if taken.is_empty() || open.count() > 0 {
        taken.push((otherwise.evaluate_where(batch, &open)?, open));
    }
    if let [(only, _)] = &taken[..] {
        return Ok(only.clone());
    }
    let taken = in_one_type(taken)?;
    match taken[0].0.values().data_type().primitive_width() {
        Some(4) => blend::<u32>(&taken, batch.rows),
        Some(8) => blend::<u64>(&taken, batch.rows),
        _ => choose(&taken, batch.rows),
    }
}

/// Decimals stay narrow if those of all branches can be.
fn in_one_type(mut branches: Vec<Branch>) -> Result<Vec<Branch>> {
    for (values, _) in &mut branches {
        if let Vector::Constant(value, _) = values
            && let Some(narrow) = super::as_i64(value).filter(|_| value.data_type().is_decimal())
        {
            *value = primitive(narrow.to_vec(), value.nulls().cloned(), &narrow_type(value.data_type()))?;
        }
    }
    let first = branches[0].0.values().data_type().clone();
    if branches.iter().any(|(values, _)| *values.values().data_type() != first) {
        for (values, _) in &mut branches {
            *values = values.map(|array| Ok(widen(array.clone())))?;
        }
    }
    Ok(branches)
}

fn blend<T: ArrowNativeType>(branches: &[Branch], rows: usize) -> Result<Vector> {
    let (mut blended, mut valid) = (vec![T::default(); rows], Mask::all(rows));
    for (values, mask) in branches {
        let words = blended.chunks_mut(64).zip(&mask.words);
        let put = |row: &mut T, word: u64, bit: usize, value: T| {
            *row = if word >> bit & 1 == 1 { value } else { *row }
        };
        if let Vector::Constant(value, _) = values {
            let value = native_values::<T>(value)[0];
            for (rows, &word) in words {
                rows.iter_mut().enumerate().for_each(|(bit, row)| put(row, word, bit, value));
            }
        } else {
            for ((rows, &word), values) in words.zip(native_values::<T>(&values.flat()?).chunks(64)) {
                rows.iter_mut()
                    .zip(values)
                    .enumerate()
                    .for_each(|(bit, (row, &value))| put(row, word, bit, value));
            }
        }
        if let Some(nulls) = values.nulls() {
            let mut missing = mask.clone();
            missing.and_not(&Mask::from_bits(nulls.inner()));
            valid.and_not(&missing);
        }
    }
    let nulls = Some(NullBuffer::new(valid.into_bits())).filter(|nulls| nulls.null_count() > 0);
    primitive(blended, nulls, branches[0].0.values().data_type()).map(Vector::Flat)
}

/// Branches that are all constant give codes.
fn choose(branches: &[Branch], rows: usize) -> Result<Vector> {
    let mut choices = vec![0u32; rows];
    for (choice, (_, mask)) in (0..).zip(branches).skip(1) {
        mask.clone().into_bits().set_indices().for_each(|row| choices[row] = choice);
    }
    let arrays: Vec<&dyn Array> = branches.iter().map(|(values, _)| values.values().as_ref()).collect();
    if branches.iter().all(|(values, _)| matches!(values, Vector::Constant(..))) {
        let dictionary: ArrayRef = concat(&arrays)?;
        let has_nulls = dictionary.logical_null_count() > 0;
        return Ok(Vector::Coded(Coded::new(choices.into(), dictionary, has_nulls)));
    }
    let source = |(row, &choice): (usize, &u32)| match &branches[choice as usize].0 {
        Vector::Flat(_) => (choice as usize, row),
        Vector::Coded(coded) => (choice as usize, coded.codes[row] as usize),
        Vector::Constant(..) => (choice as usize, 0),
    };
    Ok(Vector::Flat(interleave(&arrays, &choices.iter().enumerate().map(source).collect::<Vec<_>>())?))
}
