//! Percentiles. One of exact numbers is exact.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Float64Array, new_null_array};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, i256};
use lakebed_format::convert::convert;
use lakebed_format::{Error, Result};
use lakebed_query::{Outcome, Quantile};

use super::Functions;
use super::collected::{Finish, collected, finished, unchanged};
use crate::logical::{AggregateCall, Expr};
use crate::types::{constant, decimal, digits};

/// The fraction of an exact percentile has at most this many places, and that of another so many.
const MAX_EXACT_PLACES: i32 = 9;
const MAX_PLACES: i32 = 18;

/// The numerator of a percentile's fraction, and the power of ten that is its denominator. It is `None` for NULL.
fn exact_fraction(fraction: &Expr, mut places: i32) -> Result<Option<(i64, i32)>> {
    let value = convert(&constant(fraction, "the fraction of a percentile")?.0, &decimal(20, places))?;
    let Some(numerator) = value.as_primitive::<Decimal128Type>().iter().flatten().next() else {
        return Ok(None);
    };
    let mut numerator = (i64::try_from(numerator).ok())
        .filter(|numerator| (0..=10i64.pow(places as u32)).contains(numerator))
        .ok_or_else(|| Error::invalid("the fraction of a percentile must be between 0 and 1"))?;
    while places > 0 && numerator % 10 == 0 {
        numerator /= 10;
        places -= 1;
    }
    Ok(Some((numerator, places)))
}

/// The values before and after each percentile in the type `to`, and the parts of the way between them.
fn neighbours(found: &ArrayRef, to: &DataType) -> Result<[ArrayRef; 3]> {
    let columns = found.as_struct().columns();
    Ok([convert(&columns[0], to)?, convert(&columns[1], to)?, columns[2].clone()])
}

fn between_floats(denominator: i64) -> Finish {
    Arc::new(move |found| {
        let [before, after, parts] = neighbours(found, &DataType::Float64)?;
        let pairs = before.as_primitive::<Float64Type>().iter().zip(after.as_primitive::<Float64Type>());
        let between = |((before, after), part): ((Option<f64>, Option<f64>), Option<i64>)| {
            let (before, after, share) = (before?, after?, part? as f64 / denominator as f64);
            Some(match after - before {
                _ if share == 0.0 || before == after => before,
                distance if distance.is_finite() => before + distance * share,
                _ => before * (1.0 - share) + after * share,
            })
        };
        Ok(Arc::new(pairs.zip(parts.as_primitive::<Int64Type>()).map(between).collect::<Float64Array>()))
    })
}

/// For values with `input_places`, and a fraction with `places`. The results are of the type `exact`.
fn between_decimals(input_places: i32, places: i32, exact: DataType) -> Finish {
    let lost_places = input_places + places - digits(&exact).unwrap_or_default().1;
    let [denominator, divisor] =
        [places, lost_places].map(|places| i256::from_i128(10i128.pow(places as u32)));
    Arc::new(move |found| {
        let [before, after, parts] = neighbours(found, &decimal(38, input_places))?;
        let pairs =
            before.as_primitive::<Decimal128Type>().iter().zip(after.as_primitive::<Decimal128Type>());
        let between = |((before, after), part): ((Option<i128>, Option<i128>), Option<i64>)| {
            let Some(((before, after), part)) = before.zip(after).zip(part) else { return Ok(None) };
            let [before, after, part] = [before, after, part.into()].map(i256::from_i128);
            let scaled = before * denominator + (after - before) * part;
            let value = if lost_places == 0 { scaled } else { scaled / divisor }.to_i128();
            let fitting = value.filter(|value| value.unsigned_abs() < 10u128.pow(38));
            fitting
                .map(Some)
                .ok_or_else(|| Error::invalid("overflow: the percentile has more than 38 digits"))
        };
        let results =
            pairs.zip(parts.as_primitive::<Int64Type>()).map(between).collect::<Result<Decimal128Array>>()?;
        Ok(Arc::new(results.with_data_type(exact.clone())))
    })
}

impl Functions {
    /// `percentile_cont` of a number, or with `is_discrete` `percentile_disc` of any value.
    pub(super) fn percentile(
        &self,
        value: &Expr,
        fraction: &Expr,
        is_descending: bool,
        is_discrete: bool,
    ) -> Result<AggregateCall> {
        let input = value.data_type();
        let exact_digits = digits(input).filter(|_| !is_discrete);
        let written =
            exact_fraction(fraction, if exact_digits.is_some() { MAX_EXACT_PLACES } else { MAX_PLACES })?;
        let (numerator, places) = written.unwrap_or_default();
        let denominator = 10i64.pow(places as u32);
        let (data_type, mut finish) = match exact_digits {
            Some((whole, input_places)) => {
                let exact = decimal(whole, (input_places + places).min(38));
                let data_type = match input {
                    DataType::Decimal128(..) => self.typing.by_edition(input.clone(), exact.clone()),
                    DataType::Int64 => self.typing.by_edition(DataType::Float64, exact.clone()),
                    // A double holds these, and the points halfway between them.
                    _ => DataType::Float64,
                };
                (data_type, between_decimals(input_places, places, exact))
            }
            None if is_discrete => (input.clone(), unchanged()),
            None => (input.clone(), between_floats(denominator)),
        };
        let mut name = if is_discrete { "percentile_disc" } else { "percentile_cont" }.to_owned();
        if written.is_none() {
            name.push_str("[NULL]");
            finish = Arc::new(|found| Ok(new_null_array(&DataType::Null, found.len())));
        }
        let quantile = Quantile { numerator, denominator, is_descending, is_discrete };
        let (function, arguments) = collected(value, &[], false, Outcome::Quantile(quantile));
        Ok(finished(&name, function, arguments, data_type, finish))
    }
}
