//! Conversions of arrays, maps and structs, part by part.

use arrow::array::*;
use arrow::datatypes::{DataType, Fields};

use super::{arrow_cast, mismatch, shared};
use crate::{Error, Result, same_name};

pub(super) fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType as A;
    match (array.data_type(), to) {
        (A::List(_), A::List(element)) => {
            let lists = without_hidden_rows(array)?;
            let (_, offsets, values, nulls) = lists.as_list::<i32>().clone().into_parts();
            Ok(shared(ListArray::try_new(
                element.clone(),
                offsets,
                super::convert(&values, element.data_type())?,
                nulls,
            )?))
        }
        (
            A::LargeList(from) | A::FixedSizeList(from, _) | A::ListView(from) | A::LargeListView(from),
            A::List(_),
        ) => convert(&arrow_cast(array, &A::List(from.clone()))?, to),
        (A::Map(..), A::Map(entries, sorted)) => {
            let A::Struct(fields) = entries.data_type() else { return Err(mismatch(array.data_type(), to)) };
            let maps = without_hidden_rows(array)?;
            let (_, offsets, pairs, nulls, _) = maps.as_map().clone().into_parts();
            let pairs = convert_struct(&pairs, fields, (0..fields.len()).map(Some).collect())?;
            Ok(shared(MapArray::try_new(entries.clone(), offsets, pairs, nulls, *sorted)?))
        }
        (A::Struct(from), A::Struct(fields)) => {
            let by_name = |name: &str| from.iter().position(|field| same_name(field.name(), name));
            let mut sources: Vec<Option<usize>> = fields.iter().map(|field| by_name(field.name())).collect();
            if from.len() == fields.len() && sources.iter().all(Option::is_none) {
                sources = (0..fields.len()).map(Some).collect();
            }
            if let Some(extra) = (0..from.len()).find(|&position| !sources.contains(&Some(position))) {
                let (name, to) = (from[extra].name(), crate::Type::describe(to));
                return Err(Error::invalid(format!("{to} has no field {name}")));
            }
            Ok(shared(convert_struct(array.as_struct(), fields, sources)?))
        }
        (from, _) => Err(mismatch(from, to)),
    }
}

/// Drops the elements that no row shows, which need not be convertible.
fn without_hidden_rows(array: &ArrayRef) -> Result<ArrayRef> {
    let rows = UInt32Array::new((0..array.len() as u32).collect(), array.nulls().cloned());
    Ok(arrow::compute::take(array, &rows, None)?)
}

fn convert_struct(array: &StructArray, fields: &Fields, sources: Vec<Option<usize>>) -> Result<StructArray> {
    let parts = array.flatten().1;
    let columns = fields.iter().zip(sources).map(|(field, source)| match source {
        Some(position) => super::convert(&parts[position], field.data_type()),
        None => Ok(new_null_array(field.data_type(), array.len())),
    });
    let columns = columns.collect::<Result<_>>()?;
    Ok(StructArray::try_new_with_length(fields.clone(), columns, array.nulls().cloned(), array.len())?)
}
