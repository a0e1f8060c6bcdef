//! `min` and `max`.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray, new_null_array};
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use lakebed_format::Result;
use lakebed_format::convert::{convert, native_values, normalize_floats, relabel};

use super::sum::{Seen, for_valid_rows};
use super::{Accumulator, Groups};
use crate::expr::as_i64;
use crate::kernels::{self, Isa};
use crate::ordering::{ordered_bits, ordered_floats};
use crate::vector::{Vector, narrow_type, primitive, widen};

/// Keeps the value that is `wanted` (less or greater) than all others.
pub(super) fn accumulator(data_type: &DataType, wanted: Ordering) -> Result<Box<dyn Accumulator>> {
    use DataType::*;
    let data_type = data_type.clone();
    if matches!(
        data_type,
        Int8 | Int16
            | Int32
            | Int64
            | Date32
            | Time64(_)
            | Timestamp(..)
            | Decimal128(..=18, _)
            | Float32
            | Float64
    ) {
        return Ok(Box::new(NumberExtreme {
            best: Vec::new(),
            seen: Seen::default(),
            wants_least: wanted.is_lt(),
            data_type,
        }));
    }
    let field =
        SortField::new_with_options(data_type.clone(), SortOptions { descending: false, nulls_first: false });
    let converter = (data_type != Utf8View).then(|| RowConverter::new(vec![field])).transpose()?;
    Ok(Box::new(BytesExtreme { best: Vec::new(), bytes: 0, wanted, converter, data_type }))
}

struct NumberExtreme {
    best: Vec<i64>,
    seen: Seen,
    wants_least: bool,
    data_type: DataType,
}

impl Accumulator for NumberExtreme {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let (array, nulls) = (arguments[0].flat()?, arguments[0].nulls());
        let values = match as_i64(&array) {
            Some(values) => values,
            // Only the values under NULLs can be too wide.
            None if self.data_type.is_decimal() => {
                native_values::<i128>(&array).iter().map(|&value| value as i64).collect()
            }
            None => ordered_floats(&array)?,
        };
        self.best.resize(groups.count, if self.wants_least { i64::MAX } else { i64::MIN });
        self.seen.update(nulls.as_ref(), groups);
        let best = &mut self.best[..];
        match (&nulls, groups.count, self.wants_least) {
            (None, 1, true) => best[0] = best[0].min(kernels::bounds_64(Isa::best(), &values).0),
            (None, 1, false) => best[0] = best[0].max(kernels::bounds_64(Isa::best(), &values).1),
            (.., true) => for_valid_rows(nulls.as_ref(), groups, |row, group| {
                best[group] = best[group].min(values[row])
            }),
            (.., false) => for_valid_rows(nulls.as_ref(), groups, |row, group| {
                best[group] = best[group].max(values[row])
            }),
        }
        Ok(())
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        self.update(states, groups)
    }

    fn state(self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        Ok(vec![widen(self.finish(groups)?)])
    }

    fn finish(mut self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        self.best.resize(groups, 0);
        let (nulls, data_type) = (self.seen.into_nulls(groups), narrow_type(&self.data_type));
        match &data_type {
            DataType::Float32 | DataType::Float64 => convert(
                &primitive(self.best.into_iter().map(ordered_bits).collect(), nulls, &DataType::Float64)?,
                &data_type,
            ),
            DataType::Date32 => relabel(
                &convert(&primitive(self.best, nulls, &DataType::Int64)?, &DataType::Int32)?,
                &data_type,
            ),
            _ if data_type.is_integer() => {
                convert(&primitive(self.best, nulls, &DataType::Int64)?, &data_type)
            }
            _ => primitive(self.best, nulls, &data_type),
        }
    }

    fn size_bytes(&self) -> usize {
        9 * self.best.capacity()
    }
}

/// Text as it is, and any other type as bytes that compare as its values do.
struct BytesExtreme {
    best: Vec<Option<Box<[u8]>>>,
    bytes: usize,
    wanted: Ordering,
    converter: Option<RowConverter>,
    data_type: DataType,
}

impl Accumulator for BytesExtreme {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let array = normalize_floats(&arguments[0].array()?);
        let rows = self
            .converter
            .as_ref()
            .map(|converter| converter.convert_columns(std::slice::from_ref(&array)))
            .transpose()?;
        self.best.resize(groups.count, None);
        for_valid_rows(arguments[0].nulls().as_ref(), groups, |row, group| {
            let value = rows
                .as_ref()
                .map_or_else(|| array.as_string_view().value(row).as_bytes(), |rows| rows.row(row).data());
            if self.best[group].as_ref().is_none_or(|best| value.cmp(best) == self.wanted) {
                self.bytes += value.len();
                self.bytes -= self.best[group].replace(value.into()).map_or(0, |old| old.len());
            }
        });
        Ok(())
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        self.update(states, groups)
    }

    fn state(self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.finish(groups)?])
    }

    fn finish(mut self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        self.best.resize(groups, None);
        let Some(converter) = &self.converter else {
            return Ok(Arc::new(
                self.best.iter().map(Option::as_deref).collect::<BinaryViewArray>().to_string_view()?,
            ));
        };
        let (null, parser) =
            (converter.convert_columns(&[new_null_array(&self.data_type, 1)])?, converter.parser());
        Ok(converter
            .convert_rows(
                self.best.iter().map(|best| best.as_ref().map_or(null.row(0), |bytes| parser.parse(bytes))),
            )?
            .swap_remove(0))
    }

    fn size_bytes(&self) -> usize {
        32 * self.best.capacity() + self.bytes
    }
}
