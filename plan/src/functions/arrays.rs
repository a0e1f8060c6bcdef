//! Functions of arrays that the library lacks.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Float64Type};
use arrow::row::{RowConverter, SortField};
use lakebed_format::Result;
use lakebed_format::convert::normalize_floats;
use lakebed_query::Statistic;

use super::nested::{array, structure};
use super::rowwise::rowwise;
use super::{Entry, Functions};
use crate::logical::{Expr, Routine};
use crate::types::{constant, element_of, list_of};

pub(super) const FUNCTIONS: &[Entry] = &[
    (&["array_frequencies"], |_, name, arguments| {
        let [list] = arguments else { return Ok(None) };
        let routine = Routine::new(name, |lists| frequencies(lists[0].as_list()));
        Ok(element_of(list.data_type())
            .map(|_| Expr::routine(routine, vec![list.clone()], list_of(&DataType::Int64))))
    }),
    (&["array_skewness", "array_kurtosis"], |_, name, arguments| {
        let statistic = if name == "array_skewness" { Statistic::Skewness } else { Statistic::Kurtosis };
        Ok(rowwise(name, arguments, &[list_of(&DataType::Float64)], move |row| {
            Ok(statistic.of(row.elements(0).as_primitive::<Float64Type>().iter().flatten()))
        }))
    }),
    (&["stack"], stack),
];

/// For each element, how often it occurs in its array. That of NULL is NULL.
fn frequencies(lists: &ListArray) -> Result<ArrayRef> {
    let elements = normalize_floats(lists.values());
    let keys = RowConverter::new(vec![SortField::new(elements.data_type().clone())])?
        .convert_columns(std::slice::from_ref(&elements))?;
    let nulls = elements.logical_nulls();
    let spans = || lists.offsets().windows(2).map(|span| span[0] as usize..span[1] as usize);
    let mut results = Vec::new();
    for span in spans() {
        let mut counts: HashMap<_, i64> = HashMap::new();
        span.clone().for_each(|at| *counts.entry(keys.row(at)).or_default() += 1);
        results.extend(
            span.map(|at| {
                nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at)).then(|| counts[&keys.row(at)])
            }),
        );
    }
    Ok(Arc::new(ListArray::try_new(
        Arc::new(Field::new_list_field(DataType::Int64, true)),
        OffsetBuffer::from_lengths(spans().map(|span| span.len())),
        Arc::new(Int64Array::from(results)),
        lists.nulls().cloned(),
    )?))
}

/// The values after the first, divided into as many structs as the first says.
fn stack(functions: &Functions, _: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let [rows, values @ ..] = arguments else { return Ok(None) };
    let rows = constant(rows, "the number of rows")?.as_integer().and_then(|rows| usize::try_from(rows).ok());
    let Some(rows) = rows.filter(|rows| (1..=values.len()).contains(rows)) else { return Ok(None) };
    let width = values.len().div_ceil(rows);
    let row = |row: usize| {
        let value =
            |column: usize| values.get(row * width + column).cloned().unwrap_or(Expr::null(&DataType::Null));
        structure((0..width).map(|column| (Some(format!("col{column}")), value(column))).collect())
    };
    array(functions, (0..rows).map(row).collect::<Result<_>>()?).map(Some)
}
