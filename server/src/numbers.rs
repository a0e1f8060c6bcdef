//! Numbers that a client sends as digits.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use lakebed_format::Result;
use lakebed_format::convert::convert;

const MAX_DIGITS: i64 = 38;

/// The digits before and after the point of a number such as `-1.50` or `1E+3`.
fn digits(text: &str) -> Option<(i64, i64)> {
    let text = text.trim().trim_start_matches(['-', '+']);
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, places) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let exponent = i64::from(exponent.parse::<i32>().ok()?);
    let is_number = whole.bytes().chain(places.bytes()).all(|byte| byte.is_ascii_digit());
    is_number.then(|| {
        (
            (whole.trim_start_matches('0').len() as i64 + exponent).max(0),
            (places.len() as i64 - exponent).max(0),
        )
    })
}

/// `texts` in the narrowest decimal that holds them all. NaN and the infinities make them doubles. With more digits than a
/// decimal has they stay text, which is compared and assigned by its exact value.
pub(crate) fn exact_numbers(texts: ArrayRef) -> Result<ArrayRef> {
    let widen = |all: (i64, i64), text| digits(text).map(|own| (all.0.max(own.0), all.1.max(own.1)));
    match texts.as_string_view().iter().flatten().try_fold((0, 0), widen) {
        Some((whole, places)) if whole + places > MAX_DIGITS => Ok(texts),
        Some((whole, places)) => {
            convert(&texts, &DataType::Decimal128((whole + places).max(1) as u8, places as i8))
        }
        None => convert(&texts, &DataType::Float64),
    }
}
