//! Conversions of arrays, maps and structs, part by part.

use arrow::array::*;
use arrow::datatypes::{DataType, Fields};

use super::{arrow_cast, mismatch, shared};
use crate::{Error, Result, same_name};

pub(super) fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType as A;
    match (array.data_type(), to) {
        (A::List(_), A::List(element)) => {
            let lists = visible_elements(array)?;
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
            let maps = visible_elements(array)?;
            let (_, offsets, pairs, nulls, _) = maps.as_map().clone().into_parts();
            let pairs = convert_struct(&pairs, fields, (0..fields.len()).map(Some).collect())?;
            Ok(shared(MapArray::try_new(entries.clone(), offsets, pairs, nulls, *sorted)?))
        }
        (A::Struct(from), A::Struct(fields)) => {
            let sources = field_sources(from, fields);
            if let Some(extra) = (0..from.len()).find(|&position| !sources.contains(&Some(position))) {
                let (name, to) = (from[extra].name(), crate::Type::describe(to));
                return Err(Error::invalid(format!("{to} has no field {name}")));
            }
            Ok(shared(convert_struct(array.as_struct(), fields, sources)?))
        }
        (from, _) => Err(mismatch(from, to)),
    }
}

/// For each field of `to`, the position of the field of `from` that has its name. Only a struct whose fields
/// were given no names, such as the row `(1, 2)`, goes by position.
pub(super) fn field_sources(from: &Fields, to: &Fields) -> Vec<Option<usize>> {
    let is_unnamed = |fields: &Fields| {
        (0..)
            .zip(fields)
            .all(|(position, field)| field.name().is_empty() || *field.name() == format!("c{position}"))
    };
    let by_name = |name: &str| {
        let exact = from.iter().position(|field| field.name() == name);
        exact.or_else(|| from.iter().position(|field| same_name(field.name(), name)))
    };
    let sources: Vec<Option<usize>> = to.iter().map(|field| by_name(field.name())).collect();
    if from.len() == to.len() && sources.iter().all(Option::is_none) && (is_unnamed(from) || is_unnamed(to)) {
        return (0..to.len()).map(Some).collect();
    }
    sources
}

/// The fields of structs, each NULL where its struct is.
pub fn parts_of(structs: &StructArray) -> Result<Vec<ArrayRef>> {
    // Arrays of these types cannot be given a mask of NULLs.
    let is_maskless = |part: &ArrayRef| {
        matches!(part.data_type(), DataType::Null | DataType::RunEndEncoded(..) | DataType::Union(..))
    };
    if !structs.columns().iter().any(is_maskless) {
        return Ok(structs.flatten().1);
    }
    let rows = UInt32Array::new((0..structs.len() as u32).collect(), structs.nulls().cloned());
    let part = |part: &ArrayRef| match part.data_type() {
        DataType::RunEndEncoded(_, values) => {
            Ok(arrow::compute::take(&arrow_cast(part, values.data_type())?, &rows, None)?)
        }
        _ => Ok(arrow::compute::take(part, &rows, None)?),
    };
    structs.columns().iter().map(part).collect()
}

/// Drops the elements that no row shows, which need not be convertible.
pub(super) fn visible_elements(array: &ArrayRef) -> Result<ArrayRef> {
    let rows = UInt32Array::new((0..array.len() as u32).collect(), array.nulls().cloned());
    Ok(arrow::compute::take(array, &rows, None)?)
}

fn convert_struct(array: &StructArray, fields: &Fields, sources: Vec<Option<usize>>) -> Result<StructArray> {
    let parts = parts_of(array)?;
    let columns = fields.iter().zip(sources).map(|(field, source)| match source {
        Some(position) => super::convert(&parts[position], field.data_type()),
        None => Ok(new_null_array(field.data_type(), array.len())),
    });
    let columns = columns.collect::<Result<_>>()?;
    Ok(StructArray::try_new_with_length(fields.clone(), columns, array.nulls().cloned(), array.len())?)
}
