//! Compares the keys of pairs whose hashes agree.

use arrow::array::{AsArray, StringViewArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use lakebed_format::{Comparison, Result};

use crate::expr::Expr;
use crate::vector::{Batch, Mask, Vector};

/// The strings of `key`, and the place among them of each of `rows`.
fn texts<'a>(key: &'a Vector, rows: &ScalarBuffer<u32>) -> (&'a StringViewArray, ScalarBuffer<u32>) {
    let places = match key {
        Vector::Flat(_) => rows.clone(),
        Vector::Coded(coded) => crate::vector::gather(&coded.codes, rows).into(),
        Vector::Constant(..) => vec![0; rows.len()].into(),
    };
    (key.values().as_string_view(), places)
}

/// Which pairs have equal values. Where one is NULL, the bit means nothing.
fn equal_values(keys: [&Vector; 2], rows: [&ScalarBuffer<u32>; 2]) -> Result<BooleanBuffer> {
    if keys.iter().all(|key| *key.values().data_type() == DataType::Utf8View) {
        let [(a, a_places), (b, b_places)] = [0, 1].map(|side| texts(keys[side], rows[side]));
        return Ok(BooleanBuffer::collect_bool(a_places.len(), |pair| {
            let (a_place, b_place) = (a_places[pair] as usize, b_places[pair] as usize);
            let (a_view, b_view) = (a.views()[a_place], b.views()[b_place]);
            if a_view as u32 <= 12 { a_view == b_view } else { a.value(a_place) == b.value(b_place) }
        }));
    }
    let sides = Batch { columns: vec![keys[0].take(rows[0])?, keys[1].take(rows[1])?], rows: rows[0].len() };
    let equal = Expr::Compare(Comparison::Equal, Box::new([Expr::Column(0), Expr::Column(1)]));
    Ok(Mask::from_truth(&equal.evaluate(&sides)?)?.into_bits())
}

/// Which pairs of `rows` of the two batches of `keys` are equal in all of them.
pub(super) fn equal_keys(
    keys: [&Batch; 2],
    rows: [&ScalarBuffer<u32>; 2],
    nulls_match: bool,
) -> Result<Mask> {
    let pairs = rows[0].len();
    let mut mask = Mask::all(pairs);
    for (a, b) in keys[0].columns.iter().zip(&keys[1].columns) {
        let mut equal = equal_values([a, b], rows)?;
        let valid =
            [(a, rows[0]), (b, rows[1])].map(|(key, rows)| key.nulls_at(rows).map(NullBuffer::into_inner));
        valid.iter().flatten().for_each(|valid| equal = &equal & valid);
        if let ([Some(a), Some(b)], true) = (&valid, nulls_match) {
            equal = &equal | &!&(a | b);
        }
        mask.and(&Mask::from_bits(&equal));
    }
    Ok(mask)
}
