//! `sum`: integers and decimals in 128 bits, so that only the result has to fit its type.

use std::ops::AddAssign;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use lakebed_format::convert::{convert, native_values};
use lakebed_format::{Error, Result, Type};

use super::{Accumulator, FEW_GROUPS, Groups};
use crate::expr::as_i64;
use crate::kernels::{self, Isa};
use crate::vector::{Vector, narrow_type, primitive, widen};

pub(super) fn accumulator(data_type: &DataType) -> Box<dyn Accumulator> {
    match data_type {
        DataType::Float64 => Box::<FloatSum>::default(),
        _ => Box::new(ExactSum { sums: Vec::new(), seen: Seen::default(), data_type: data_type.clone() }),
    }
}

/// Which groups have had a value. The result of the others is NULL.
#[derive(Default)]
pub(super) struct Seen {
    /// Until a group may have missed a value, all of this many have one.
    groups: usize,
    flags: Option<Vec<bool>>,
}

impl Seen {
    pub fn update(&mut self, nulls: Option<&NullBuffer>, groups: &Groups<'_>) {
        if self.flags.is_none() && nulls.is_none() && groups.is_complete {
            self.groups = groups.count;
            return;
        }
        let flags = self.flags.get_or_insert_with(|| vec![true; self.groups]);
        flags.resize(groups.count, false);
        for_valid_rows(nulls, groups, |_, group| flags[group] = true);
    }

    pub fn into_nulls(self, groups: usize) -> Option<NullBuffer> {
        if self.flags.is_none() && self.groups == groups {
            return None;
        }
        let mut flags = self.flags.unwrap_or_else(|| vec![true; self.groups]);
        flags.resize(groups, false);
        Some(flags.into())
    }
}

/// Calls `visit` with each row that is not NULL, and its group.
#[inline(always)]
pub(super) fn for_valid_rows(
    nulls: Option<&NullBuffer>,
    groups: &Groups<'_>,
    mut visit: impl FnMut(usize, usize),
) {
    match nulls {
        Some(nulls) => nulls.valid_indices().for_each(|row| visit(row, groups.ids[row] as usize)),
        None => groups.ids.iter().enumerate().for_each(|(row, &group)| visit(row, group as usize)),
    }
}

/// The sum of each of at most [`FEW_GROUPS`] groups, from values in fours and the `rest`.
/// Neighbouring rows add to different copies, so that none waits for the one before.
pub(super) fn by_few_groups<T: Copy + Default + AddAssign>(
    groups: &Groups<'_>,
    fours: impl Iterator<Item = [T; 4]>,
    rest: &[T],
) -> Vec<T> {
    let mut copies = [[T::default(); 4]; FEW_GROUPS];
    let (ids, last_ids) = groups.ids.as_chunks::<4>();
    for (ids, values) in ids.iter().zip(fours) {
        (0..4).for_each(|copy| copies[ids[copy] as usize % FEW_GROUPS][copy] += values[copy]);
    }
    last_ids.iter().zip(rest).for_each(|(&id, &value)| copies[id as usize % FEW_GROUPS][0] += value);
    let total = |&[mut sum, b, c, d]: &[T; 4]| {
        [b, c, d].into_iter().for_each(|part| sum += part);
        sum
    };
    copies[..groups.count].iter().map(total).collect()
}

struct ExactSum {
    sums: Vec<i128>,
    seen: Seen,
    data_type: DataType,
}

impl ExactSum {
    fn overflow(&self) -> Error {
        Error::invalid(format!("overflow: the sum is out of range for {}", Type::describe(&self.data_type)))
    }

    fn add_wide(&mut self, values: &[i128], nulls: Option<&NullBuffer>, groups: &Groups<'_>) -> Result<()> {
        let mut has_overflowed = false;
        for_valid_rows(nulls, groups, |row, group| {
            let (sum, overflows) = self.sums[group].overflowing_add(values[row]);
            self.sums[group] = sum;
            has_overflowed |= overflows;
        });
        if has_overflowed { Err(self.overflow()) } else { Ok(()) }
    }

    /// A sum that these push past 128 bits is far beyond 38 digits either side of the wrap, and
    /// is caught at the end.
    fn add_narrow(&mut self, values: &[i64], nulls: Option<&NullBuffer>, groups: &Groups<'_>) {
        let isa = Isa::best();
        let cannot_overflow = || {
            let (least, greatest) = kernels::bounds_64(isa, values);
            least
                .unsigned_abs()
                .max(greatest.unsigned_abs())
                .checked_mul(values.len() as u64)
                .is_some_and(|most| most < 1 << 63)
        };
        let sums = &mut self.sums[..];
        match (nulls, groups.count) {
            (None, 1) => sums[0] = sums[0].wrapping_add(kernels::sum_integers(isa, values)),
            (None, ..=FEW_GROUPS) if cannot_overflow() => {
                let (fours, rest) = values.as_chunks::<4>();
                sums.iter_mut()
                    .zip(by_few_groups(groups, fours.iter().copied(), rest))
                    .for_each(|(sum, part)| *sum = sum.wrapping_add(part.into()));
            }
            _ => for_valid_rows(nulls, groups, |row, group| {
                sums[group] = sums[group].wrapping_add(values[row].into())
            }),
        }
    }

    fn into_array(mut self, groups: usize, scale: i8) -> Result<ArrayRef> {
        self.sums.resize(groups, 0);
        let (wide, nulls) = (DataType::Decimal128(38, scale), self.seen.into_nulls(groups));
        if self.sums.iter().all(|&sum| i64::try_from(sum).is_ok()) {
            return primitive(self.sums.iter().map(|&sum| sum as i64).collect(), nulls, &narrow_type(&wide));
        }
        primitive(self.sums, nulls, &wide)
    }
}

impl Accumulator for ExactSum {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let (array, nulls) = (arguments[0].flat()?, arguments[0].nulls());
        self.sums.resize(groups.count, 0);
        self.seen.update(nulls.as_ref(), groups);
        match (as_i64(&array), array.data_type()) {
            (Some(values), _) => self.add_narrow(&values, nulls.as_ref(), groups),
            (None, DataType::Decimal128(..)) => {
                self.add_wide(&native_values(&array), nulls.as_ref(), groups)?
            }
            (None, _) => self.add_wide(
                &native_values(&convert(&array, &DataType::Decimal128(38, 0))?),
                nulls.as_ref(),
                groups,
            )?,
        }
        Ok(())
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        self.update(states, groups)
    }

    fn state(self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        Ok(vec![widen(self.into_array(groups, 0)?)])
    }

    fn finish(self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        let fits = |&sum: &i128| {
            if self.data_type.is_decimal() {
                sum.unsigned_abs() < 10u128.pow(38)
            } else {
                i64::try_from(sum).is_ok()
            }
        };
        if !self.sums.iter().all(fits) {
            return Err(self.overflow());
        }
        match self.data_type {
            DataType::Decimal128(_, scale) => self.into_array(groups, scale),
            _ => lakebed_format::convert::relabel(&self.into_array(groups, 0)?, &DataType::Int64),
        }
    }

    fn size_bytes(&self) -> usize {
        17 * self.sums.capacity()
    }
}

#[derive(Default)]
struct FloatSum {
    sums: Vec<f64>,
    seen: Seen,
}

impl Accumulator for FloatSum {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let (values, nulls) = (
            native_values::<f64>(&convert(&arguments[0].array()?, &DataType::Float64)?),
            arguments[0].nulls(),
        );
        self.sums.resize(groups.count, 0.0);
        self.seen.update(nulls.as_ref(), groups);
        match (&nulls, groups.count) {
            (None, 1) => self.sums[0] += kernels::sum_floats(Isa::best(), &values),
            (None, ..=FEW_GROUPS) => {
                let (fours, rest) = values.as_chunks::<4>();
                self.sums
                    .iter_mut()
                    .zip(by_few_groups(groups, fours.iter().copied(), rest))
                    .for_each(|(sum, part)| *sum += part);
            }
            _ => for_valid_rows(nulls.as_ref(), groups, |row, group| self.sums[group] += values[row]),
        }
        Ok(())
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        self.update(states, groups)
    }

    fn state(self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.finish(groups)?])
    }

    fn finish(mut self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        self.sums.resize(groups, 0.0);
        primitive(self.sums, self.seen.into_nulls(groups), &DataType::Float64)
    }

    fn size_bytes(&self) -> usize {
        9 * self.sums.capacity()
    }
}
