//! Arithmetic that is exact or an error. Integers and decimals try 64 bits first, and a batch in
//! which that overflows is done again row by row in 128, or else in 256.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::*;
use lakebed_format::convert::{convert, native_values, value_text};
use lakebed_format::{Error, Result, Type};

use crate::kernels::{self, Isa, Operand};
use crate::vector::{Vector, narrow_type, primitive, widen};

const MAX_DIGITS: i32 = 38;
/// A quotient has this many places, or four more than the dividend.
const MIN_QUOTIENT_PLACES: i32 = 6;

/// An operator on two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`, which keeps the fraction.
    Divide,
    /// `DIV`, which drops it.
    WholeDivide,
    /// `%`, with the sign of the dividend.
    Remainder,
}

impl fmt::Display for Arithmetic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["+", "-", "*", "/", "DIV", "%"][*self as usize])
    }
}

/// The digits before and after the point that a type's values may have.
fn digits(data_type: &DataType) -> Option<(i32, i32)> {
    use DataType::*;
    match data_type {
        Null | Int8 | UInt8 => Some((3, 0)),
        Int16 | UInt16 => Some((5, 0)),
        Int32 | UInt32 => Some((10, 0)),
        Int64 | UInt64 => Some((19, 0)),
        Decimal64(precision, scale) | Decimal128(precision, scale) => {
            Some((i32::from(*precision) - i32::from(*scale), (*scale).into()))
        }
        _ => None,
    }
}

fn places(data_type: &DataType) -> i32 {
    digits(data_type).map_or(0, |(_, places)| places)
}

impl Arithmetic {
    /// The type of the result, for operands of any two numeric types.
    pub fn result_type(self, left: &DataType, right: &DataType) -> Result<DataType> {
        use DataType::*;
        let is_number = |side: &DataType| side.is_floating() || digits(side).is_some();
        if !is_number(left) || !is_number(right) {
            return Err(Error::invalid(format!(
                "cannot compute {} {self} {}",
                Type::describe(left),
                Type::describe(right)
            )));
        }
        let is_decimal = left.is_decimal() || right.is_decimal();
        let Some(((left_whole, left_places), (right_whole, right_places))) = digits(left).zip(digits(right))
        else {
            return Ok(match (self, left, right) {
                (Self::WholeDivide, ..) => Int64,
                (_, Float32, Float32) => Float32,
                _ => Float64,
            });
        };
        let (whole, places) = match self {
            Self::WholeDivide => return Ok(Int64),
            Self::Divide if !is_decimal => return Ok(Float64),
            _ if !is_decimal => {
                let width = |side: &DataType| {
                    side.primitive_width().unwrap_or(1) << u8::from(side.is_unsigned_integer())
                };
                return Ok([Int8, Int16, Int32, Int64]
                    [width(left).max(width(right)).min(8).ilog2() as usize]
                    .clone());
            }
            Self::Add | Self::Subtract => (left_whole.max(right_whole) + 1, left_places.max(right_places)),
            Self::Multiply => (left_whole + right_whole, left_places + right_places),
            Self::Divide => {
                (left_whole + right_places, (left_places + 4).clamp(MIN_QUOTIENT_PLACES, left_places.max(18)))
            }
            Self::Remainder => (left_whole.min(right_whole), left_places.max(right_places)),
        };
        if places > MAX_DIGITS {
            return Err(Error::invalid(format!(
                "the product needs {places} decimal places, and the most is {MAX_DIGITS}; cast a factor"
            )));
        }
        Ok(Decimal128((whole + places).clamp(1, MAX_DIGITS) as u8, places as i8))
    }

    /// Applies the operator row by row.
    pub fn apply(self, left: &Vector, right: &Vector, result: &DataType) -> Result<Vector> {
        if let (Vector::Constant(a, rows @ 1..), Vector::Constant(b, _)) = (left, right) {
            return Ok(Vector::Constant(
                self.apply(&Vector::Flat(a.clone()), &Vector::Flat(b.clone()), result)?.flat()?,
                *rows,
            ));
        }
        let nulls = NullBuffer::union(left.nulls().as_ref(), right.nulls().as_ref());
        let array = if nulls.as_ref().map_or(0, NullBuffer::null_count) == left.rows() {
            arrow::array::new_null_array(result, left.rows())
        } else if [result, left.values().data_type(), right.values().data_type()]
            .into_iter()
            .any(DataType::is_floating)
        {
            self.on_floats(left, right, nulls, result)?
        } else if let Some(values) = self.in_64_bits(left, right, nulls.as_ref(), result) {
            match result {
                DataType::Decimal128(..) => primitive(values, nulls, &narrow_type(result))?,
                _ => convert(&primitive(values, nulls, &DataType::Int64)?, result)?,
            }
        } else {
            self.in_256_bits(&left.array()?, &right.array()?, nulls, result)?
        };
        Ok(Vector::Flat(array))
    }

    fn in_64_bits(
        self,
        left: &Vector,
        right: &Vector,
        nulls: Option<&NullBuffer>,
        result: &DataType,
    ) -> Option<Vec<i64>> {
        let exact_places = places(left.values().data_type()) + places(right.values().data_type());
        if self == Self::Multiply && places(result) < exact_places {
            return None;
        }
        let [left_places, right_places] = [left, right].map(|side| places(side.values().data_type()));
        let [left_missing, right_missing] = match self {
            Self::Multiply => [0, 0],
            Self::Divide => [places(result) + right_places - left_places, 0],
            _ => [places(result) - left_places, places(result) - right_places],
        };
        let scaled = |side: &Vector, missing_places: i32| match side {
            Vector::Constant(value, _) => rescale(as_i64(value)?, missing_places),
            _ => rescale(as_i64(&side.flat().ok()?)?, missing_places),
        };
        let (a, b, rows) = (scaled(left, left_missing)?, scaled(right, right_missing)?, left.rows());
        let [a, b] = [&a, &b].map(|values| {
            if values.len() == rows { Operand::Values(values) } else { Operand::Constant(values[0]) }
        });
        let operands = (a, b, rows, nulls);
        match self {
            Self::Add => kernels::add(Isa::best(), a, b, rows),
            Self::Subtract => kernels::subtract(Isa::best(), a, b, rows),
            Self::Multiply => kernels::multiply(Isa::best(), a, b, rows),
            Self::Remainder => each_pair(operands, i64::checked_rem),
            Self::WholeDivide => each_pair(operands, i64::checked_div),
            Self::Divide => {
                let DataType::Decimal128(precision, _) = *result else { return None };
                let limit = 10u64.checked_pow(precision.into()).unwrap_or(u64::MAX);
                each_pair(operands, |a, b| {
                    let quotient = a.checked_add(a.signum() * (b.checked_abs()? / 2))?.checked_div(b)?;
                    (quotient.unsigned_abs() < limit).then_some(quotient)
                })
            }
        }
    }

    fn in_256_bits(
        self,
        left: &ArrayRef,
        right: &ArrayRef,
        nulls: Option<NullBuffer>,
        result: &DataType,
    ) -> Result<ArrayRef> {
        let (left_places, right_places) = (places(left.data_type()), places(right.data_type()));
        let unscaled = |side: &ArrayRef| match as_i64(side).filter(|_| !side.data_type().is_decimal()) {
            Some(integers) => Ok(integers.iter().map(|&integer| integer.into()).collect()),
            None if side.data_type().primitive_width() == Some(16) => Ok(native_values::<i128>(side)),
            None => convert(side, &DataType::Decimal128(38, places(side.data_type()) as i8))
                .map(|side| native_values::<i128>(&side)),
        };
        let (a, b) = (unscaled(left)?, unscaled(right)?);
        let power = |exponent: i32| i256::from_i128(10).wrapping_pow(exponent.max(0) as u32);
        let common = left_places.max(right_places);
        let (a_factor, b_factor) = match self {
            Self::Multiply => (i256::ONE, i256::ONE),
            Self::Divide => (power(places(result) + right_places - left_places), i256::ONE),
            _ => (power(common - left_places), power(common - right_places)),
        };
        let (least, greatest) = match (result, result.primitive_width().unwrap_or(8) * 8) {
            (DataType::Decimal128(precision, _), _) => {
                (1 - 10i128.pow((*precision).into()), 10i128.pow((*precision).into()) - 1)
            }
            (_, bits) => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
        };
        // A product is rounded if its type has fewer places than its factors together.
        let product_divisor = power(left_places + right_places - places(result));
        let compute = |a: i128, b: i128| {
            let (a, b) =
                (i256::from_i128(a).checked_mul(a_factor)?, i256::from_i128(b).checked_mul(b_factor)?);
            let exact = match self {
                Self::Add => a.checked_add(b),
                Self::Subtract => a.checked_sub(b),
                Self::Multiply => rounded_quotient(a.checked_mul(b)?, product_divisor),
                Self::WholeDivide => a.checked_div(b),
                Self::Remainder => a.checked_rem(b),
                Self::Divide => rounded_quotient(a, b),
            };
            exact?.to_i128().filter(|value| (least..=greatest).contains(value))
        };
        let factors =
            [a_factor, b_factor].map(|factor| factor.to_i128().and_then(|factor| i64::try_from(factor).ok()));
        // The product of two numbers of 64 bits fits 128, with room for another.
        let compute_in_128_bits = |a: i128, b: i128| {
            let a = i128::from(i64::try_from(a).ok()?) * i128::from(factors[0]?);
            let b = i128::from(i64::try_from(b).ok()?) * i128::from(factors[1]?);
            let exact = match self {
                Self::Add => a + b,
                Self::Subtract => a - b,
                Self::Multiply if product_divisor == i256::ONE => a * b,
                Self::Divide => {
                    let magnitude =
                        (a.unsigned_abs() + b.unsigned_abs() / 2).checked_div(b.unsigned_abs())? as i128;
                    if (a < 0) == (b < 0) { magnitude } else { -magnitude }
                }
                _ => return None,
            };
            (least..=greatest).contains(&exact).then_some(exact)
        };
        let mut values = Vec::from_iter(
            a.iter().zip(&b[..]).map(|(&a, &b)| compute_in_128_bits(a, b).unwrap_or(i128::MIN)),
        );
        let value = |row: usize| match compute(a[row], b[row]) {
            Some(value) => Ok(value),
            None if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Ok(0),
            None if b[row] == 0 && self.divides() => Err(self.by_zero(left, row)),
            None => {
                let (a, b, result) = (value_text(left, row), value_text(right, row), Type::describe(result));
                Err(Error::invalid(format!("overflow: {a} {self} {b} is out of range for {result}")))
            }
        };
        for (row, missing) in values.iter_mut().enumerate().filter(|(_, value)| **value == i128::MIN) {
            *missing = value(row)?;
        }
        convert(
            &primitive(
                values,
                nulls,
                if result.is_decimal() { result } else { &DataType::Decimal128(38, 0) },
            )?,
            result,
        )
    }

    fn on_floats(
        self,
        left: &Vector,
        right: &Vector,
        nulls: Option<NullBuffer>,
        result: &DataType,
    ) -> Result<ArrayRef> {
        let doubles = |side: &Vector| {
            side.map(|values| convert(&widen(values.clone()), &DataType::Float64))?
                .flat()
                .map(|side| native_values::<f64>(&side))
        };
        let (a, b) = (doubles(left)?, doubles(right)?);
        let is_valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        if self.divides()
            && let Some(row) = (0..b.len()).find(|&row| b[row] == 0.0 && is_valid(row))
        {
            return Err(self.by_zero(&left.array()?, row));
        }
        let pairs = a.iter().zip(&b[..]);
        let values: Vec<f64> = match self {
            Self::Add => pairs.map(|(a, b)| a + b).collect(),
            Self::Subtract => pairs.map(|(a, b)| a - b).collect(),
            Self::Multiply => pairs.map(|(a, b)| a * b).collect(),
            Self::Divide => pairs.map(|(a, b)| a / b).collect(),
            Self::WholeDivide => pairs.map(|(a, b)| (a / b).trunc()).collect(),
            Self::Remainder => pairs.map(|(a, b)| a % b).collect(),
        };
        convert(&(Arc::new(Float64Array::new(values.into(), nulls)) as ArrayRef), result)
    }

    fn divides(self) -> bool {
        matches!(self, Self::Divide | Self::WholeDivide | Self::Remainder)
    }

    fn by_zero(self, left: &ArrayRef, row: usize) -> Error {
        Error::invalid(format!("division by zero: {} {self} 0", value_text(left, row)))
    }
}

/// The result for each of so many rows, unless `operation` fails for one that is not NULL.
#[inline(always)]
fn each_pair(
    (a, b, rows, nulls): (Operand<'_>, Operand<'_>, usize, Option<&NullBuffer>),
    operation: impl Fn(i64, i64) -> Option<i64>,
) -> Option<Vec<i64>> {
    let mut values = Vec::with_capacity(rows);
    for row in 0..rows {
        values.push(operation(a.at(row), b.at(row)).or_else(|| nulls?.is_null(row).then_some(0))?);
    }
    Some(values)
}

/// Halves round away from zero.
fn rounded_quotient(dividend: i256, divisor: i256) -> Option<i256> {
    let dividend = dividend.checked_add(dividend.signum().wrapping_mul(divisor.wrapping_abs() >> 1u8))?;
    let narrow = dividend
        .to_i128()
        .zip(divisor.to_i128())
        .and_then(|(dividend, divisor)| dividend.checked_div(divisor));
    narrow.map(i256::from_i128).or_else(|| dividend.checked_div(divisor))
}

/// The stored integers of an integer, decimal or time column, if all fit 64 bits.
pub(crate) fn as_i64(array: &ArrayRef) -> Option<ScalarBuffer<i64>> {
    fn widened<T: ArrowNativeType + Into<i64>>(array: &ArrayRef) -> Option<ScalarBuffer<i64>> {
        Some(native_values::<T>(array).iter().map(|&value| value.into()).collect())
    }
    use DataType::*;
    match array.data_type() {
        Int8 => widened::<i8>(array),
        Int16 => widened::<i16>(array),
        Int32 | Date32 | Time32(_) => widened::<i32>(array),
        Int64 | Decimal64(..) | Date64 | Time64(_) | Timestamp(..) | Duration(_) => {
            Some(native_values(array))
        }
        Decimal128(..) => {
            let wide = array.as_primitive::<Decimal128Type>().values();
            let fits = wide.iter().fold(true, |fits, &value| fits & (value as i64 as i128 == value));
            fits.then(|| wide.iter().map(|&value| value as i64).collect())
        }
        _ => None,
    }
}

/// `values` with `more_places` more places, if that is none or more and all fit.
fn rescale(values: ScalarBuffer<i64>, more_places: i32) -> Option<ScalarBuffer<i64>> {
    if more_places == 0 {
        return Some(values);
    }
    let factor = Operand::Constant(10i64.checked_pow(u32::try_from(more_places).ok()?)?);
    kernels::multiply(Isa::best(), Operand::Values(&values), factor, values.len()).map(Into::into)
}

/// A cast to a decimal that holds all values of the source type, in 64 bits if they fit.
pub(super) fn cast_narrow(array: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    let ((from_whole, from_places), (to_whole, to_places)) = digits(array.data_type()).zip(digits(to))?;
    (to.is_decimal() && from_whole <= to_whole).then_some(())?;
    primitive(
        rescale(as_i64(array)?, to_places - from_places)?.into(),
        array.nulls().cloned(),
        &narrow_type(to),
    )
    .ok()
}
