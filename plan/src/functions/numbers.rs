//! Functions of numbers that the library lacks, or whose versions there would be inexact or would wrap.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use lakebed_format::{Error, Result, Type};

use super::rowwise::rowwise;
use super::{Entry, Functions};
use crate::logical::{Expr, Routine};
use crate::types::{TEXT, TextAmongNumbers};

pub(super) const FUNCTIONS: &[Entry] = &[
    (&["bit_count"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[DataType::Int64], |row| {
            Ok(Some(i64::from(row.integer(0).count_ones())))
        }))
    }),
    (&["conv"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[TEXT, DataType::Int64, DataType::Int64], |row| {
            let [from @ 2..=36, to @ 2..=36] = [row.integer(1), row.integer(2)] else { return Ok(None) };
            let refusal =
                || Error::invalid(format!("'{}' is no number of 64 bits in base {from}", row.text(0)));
            let value = i128::from_str_radix(row.text(0).trim(), from as u32).ok();
            let value = value
                .filter(|value| (i64::MIN.into()..=u64::MAX.into()).contains(value))
                .ok_or_else(refusal)?;
            let quotients = std::iter::successors(Some(value as u64), |rest| {
                Some(rest / to as u64).filter(|rest| *rest > 0)
            });
            let digits = Vec::from_iter(
                quotients.filter_map(|rest| char::from_digit((rest % to as u64) as u32, to as u32)),
            );
            Ok(Some(digits.into_iter().rev().collect::<String>().to_uppercase()))
        }))
    }),
    (&["floor", "ceil", "round", "trunc"], rounding),
];

/// An operator on the bits of two integers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum BitOperator {
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

/// A routine of two BIGINTs that gives NULL if either is.
fn of_two_integers(name: &str, compute: impl Fn(i64, i64) -> Result<i64> + Send + Sync + 'static) -> Routine {
    Routine::new(name, move |arguments: &[ArrayRef]| {
        let [a, b] = [0, 1].map(|side| arguments[side].as_primitive::<Int64Type>());
        let results = a.iter().zip(b).map(|(a, b)| a.zip(b).map(|(a, b)| compute(a, b)).transpose());
        Ok(Arc::new(results.collect::<Result<Int64Array>>()?))
    })
}

fn rounding(functions: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    Ok(Some(match arguments {
        [value] if value.data_type().is_integer() => value.clone(),
        [value, places]
            if name == "trunc" && value.data_type().is_integer() && places.data_type().is_integer() =>
        {
            let routine = of_two_integers(name, |value, places| {
                let step = u32::try_from(places.saturating_neg().max(0))
                    .ok()
                    .and_then(|zeros| 10i64.checked_pow(zeros));
                Ok(step.map_or(0, |step| value - value % step))
            });
            let operands = [value, places].map(|operand| operand.clone().cast(&DataType::Int64));
            let data_type = functions.typing.by_edition(DataType::Float64, value.data_type().clone());
            Expr::routine(routine.infallible(), operands.into(), data_type)
        }
        // The library scales a float by a power of ten, which overflows where there is nothing to round.
        [value, places] if value.data_type().is_floating() => {
            Expr::with_each_once(vec![value.clone()], |value| {
                let rounded = functions.library(name, vec![value[0].clone(), places.clone()])?;
                let data_type = rounded.data_type().clone();
                let routine = Routine::new("finite", |sides| {
                    let doubles = arrow::compute::cast(&sides[0], &DataType::Float64)?;
                    let is_lost = BooleanArray::from_unary(doubles.as_primitive::<Float64Type>(), |value| {
                        !value.is_finite()
                    });
                    Ok(arrow::compute::kernels::zip::zip(&is_lost, &sides[1], &sides[0])?)
                });
                Ok::<_, Error>(Expr::routine(
                    routine.infallible(),
                    vec![rounded, value[0].clone().cast(&data_type)],
                    data_type,
                ))
            })?
        }
        _ => functions.library(name, arguments.to_vec())?,
    }))
}

/// `left operator right`.
pub(crate) fn bitwise(functions: &Functions, operator: BitOperator, left: Expr, right: Expr) -> Result<Expr> {
    let types = [left.data_type(), right.data_type(), &DataType::Int8];
    if let Some(other) = types.into_iter().find(|data_type| !data_type.is_integer() && !data_type.is_null()) {
        return Err(Error::invalid(format!(
            "an operator on bits needs integers, not {}",
            Type::describe(other)
        )));
    }
    let common = functions.typing.common_type_of(types, TextAmongNumbers::IsParsed, "an operator on bits")?;
    let routine = of_two_integers(&format!("{operator:?}"), move |a, b| match operator {
        BitOperator::And => Ok(a & b),
        BitOperator::Or => Ok(a | b),
        BitOperator::Xor => Ok(a ^ b),
        BitOperator::ShiftLeft | BitOperator::ShiftRight if b < 0 => {
            Err(Error::invalid(format!("cannot shift {a} by {b} bits, which is negative")))
        }
        BitOperator::ShiftLeft => i64::try_from(i128::from(a) << b.min(64))
            .map_err(|_| Error::invalid(format!("overflow: {a} << {b} is out of range for BIGINT"))),
        BitOperator::ShiftRight => Ok(a >> b.min(63)),
    });
    let can_fail = matches!(operator, BitOperator::ShiftLeft | BitOperator::ShiftRight);
    let operands = [left, right].map(|operand| operand.cast(&DataType::Int64));
    Ok(Expr::routine(Routine { can_fail, ..routine }, operands.into(), common))
}
