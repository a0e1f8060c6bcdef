//! Values as text, and text as values.

use arrow::array::*;
use arrow::datatypes::*;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use uuid::Uuid;

use super::{arrow_cast, shared, time};
use crate::calendar::{date_text, timestamp_text};
use crate::zone::Zone;
use crate::{Result, Type};

/// The most characters of a value that a message shows.
const SHOWN_CHARACTERS: usize = 80;

/// The value in `row` as a message shows it.
pub fn value_text(array: &ArrayRef, row: usize) -> String {
    let value = array.slice(row, 1);
    let text = to_text(&value).and_then(|text| arrow_cast(&text, &DataType::Utf8)).ok();
    let Some(text) = text.filter(|text| text.is_valid(0)) else {
        return arrow::util::display::array_value_to_string(&value, 0).unwrap_or_default();
    };
    let mut characters = text.as_string::<i32>().value(0).chars();
    let shown: String = characters.by_ref().take(SHOWN_CHARACTERS).collect();
    let rest = if characters.next().is_some() { "…" } else { "" };
    if array.data_type().is_numeric() { shown } else { format!("'{shown}{rest}'") }
}

/// Some kind of string array.
pub(super) fn to_text(array: &ArrayRef) -> Result<ArrayRef> {
    let each_tick = |text: &dyn Fn(i64) -> String| -> Result<ArrayRef> {
        Ok(shared(time::ticks(array)?.iter().map(|ticks| ticks.map(text)).collect::<StringViewArray>()))
    };
    match array.data_type() {
        DataType::Date32 => each_tick(&date_text),
        DataType::Timestamp(unit, None) => {
            each_tick(&|ticks| timestamp_text(ticks, time::ticks_per_second(*unit)))
        }
        DataType::Timestamp(unit, Some(zone)) => {
            let zone = Zone::named(zone)?;
            let second = time::ticks_per_second(*unit);
            each_tick(&|utc| {
                let offset = zone.offset_at(utc.div_euclid(second)) / 60;
                let local = timestamp_text(utc.saturating_add(offset * 60 * second), second);
                format!(
                    "{local}{}{:02}:{:02}",
                    if offset < 0 { '-' } else { '+' },
                    offset.abs() / 60,
                    offset.abs() % 60
                )
            })
        }
        DataType::FixedSizeBinary(16) => {
            let text = |bytes: Option<&[u8]>| Some(Uuid::from_slice(bytes?).ok()?.to_string());
            Ok(shared(array.as_fixed_size_binary().iter().map(text).collect::<StringViewArray>()))
        }
        nested if nested.is_nested() => {
            let array = super::convert(array, &with_text_leaves(nested))?;
            let formatter = ArrayFormatter::try_new(&array, &FormatOptions::new().with_null("NULL"))?;
            let text = |row| array.is_valid(row).then(|| formatter.value(row).try_to_string()).transpose();
            Ok(shared((0..array.len()).map(text).collect::<Result<StringViewArray, _>>()?))
        }
        text if text.is_string() => Ok(array.clone()),
        DataType::Int32 => Ok(number_texts(array.as_primitive::<Int32Type>(), 0)),
        DataType::Int64 => Ok(number_texts(array.as_primitive::<Int64Type>(), 0)),
        &DataType::Decimal128(_, places @ 0..) => {
            Ok(number_texts(array.as_primitive::<Decimal128Type>(), places as usize))
        }
        _ => arrow_cast(array, &DataType::Utf8View),
    }
}

/// The digits of `numbers`, the last `places` of them after a point. It is several times as fast as Arrow's cast.
fn number_texts<T: ArrowPrimitiveType<Native: Into<i128>>>(
    numbers: &PrimitiveArray<T>,
    places: usize,
) -> ArrayRef {
    let (mut texts, mut digits) = (StringViewBuilder::with_capacity(numbers.len()), itoa::Buffer::new());
    let mut text = String::new();
    for number in numbers {
        let Some(number): Option<i128> = number.map(Into::into) else {
            texts.append_null();
            continue;
        };
        let written = match i64::try_from(number) {
            Ok(narrow) => digits.format(narrow),
            Err(_) => digits.format(number),
        };
        if places == 0 {
            texts.append_value(written);
            continue;
        }
        let magnitude = &written[usize::from(number < 0)..];
        let (whole, fraction) = magnitude.split_at(magnitude.len().saturating_sub(places));
        text.clear();
        text.extend((number < 0).then_some('-'));
        text.push_str(if whole.is_empty() { "0" } else { whole });
        text.push('.');
        text.extend(std::iter::repeat_n('0', places - fraction.len()));
        text.push_str(fraction);
        texts.append_value(&text);
    }
    shared(texts.finish())
}

/// `data_type`, with strings for the leaves that Arrow would spell differently.
fn with_text_leaves(data_type: &DataType) -> DataType {
    let child =
        |field: &FieldRef| Field::new(field.name(), with_text_leaves(field.data_type()), field.is_nullable());
    match data_type {
        DataType::List(element) => DataType::List(child(element).into()),
        DataType::Map(entries, sorted) => DataType::Map(child(entries).into(), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(child).collect()),
        DataType::Timestamp(..) | DataType::FixedSizeBinary(16) => Type::String.to_arrow(),
        other => other.clone(),
    }
}

pub(super) fn from_text(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if to.is_binary() && to != &DataType::FixedSizeBinary(16) {
        return arrow_cast(array, to);
    }
    let views = arrow_cast(array, &DataType::Utf8View)?;
    let trimmed = || views.as_string_view().iter().map(|text| text.map(str::trim_ascii));
    if to == &DataType::FixedSizeBinary(16) {
        let parsed = trimmed().map(|text| Uuid::try_parse(text?).ok().map(Uuid::into_bytes));
        return Ok(shared(FixedSizeBinaryArray::try_from_sparse_iter_with_size(parsed, 16)?));
    }
    if matches!(to, DataType::Int32 | DataType::Int64) {
        let integers = trimmed().map(|text| text?.parse::<i64>().ok());
        return super::number::convert(&shared(integers.collect::<Int64Array>()), to);
    }
    // Arrow reads an empty string, a lone sign or a lone point as the decimal zero.
    let is_value = |text: &&str| !to.is_decimal() || text.bytes().any(|byte| byte.is_ascii_digit());
    let text = shared(trimmed().map(|text| text.filter(is_value)).collect::<LargeStringArray>());
    match to {
        DataType::Float32 => super::number::convert(&arrow_cast(&text, &DataType::Float64)?, to),
        DataType::Timestamp(unit, Some(zone)) => instants(text.as_string(), *unit, zone),
        _ => arrow_cast(&text, to),
    }
}

/// Text that names no zone and no offset of its own is read on the clock of `zone`. Arrow reads the digits, but
/// its zone data is older than ours, and it refuses a time in a gap or an overlap of the clocks.
fn instants(texts: &LargeStringArray, unit: TimeUnit, zone: &std::sync::Arc<str>) -> Result<ArrayRef> {
    const DATE_BYTES: usize = "2024-01-15".len();
    let default = Zone::named(zone)?;
    let second = time::ticks_per_second(unit);
    let instant = |text: &str| {
        let (text, offset_seconds) = without_offset_seconds(text);
        let time = text.get(DATE_BYTES + 1..).unwrap_or_default();
        let named = time
            .find(|letter: char| letter.is_ascii_alphabetic())
            .and_then(|start| Some((Zone::named(&time[start..]).ok()?, time.len() - start)));
        let clock = named.as_ref().map_or(text, |(_, length)| text[..text.len() - length].trim_end());
        let parsed = arrow::compute::kernels::cast_utils::string_to_datetime(&chrono::Utc, clock).ok()?;
        let fraction = i64::from(parsed.timestamp_subsec_nanos()) / (1_000_000_000 / second);
        let ticks = (parsed.timestamp() - offset_seconds).checked_mul(second)?.checked_add(fraction)?;
        match &named {
            Some((own, _)) => own.to_instant(ticks, second),
            None if time.contains(['+', '-', 'Z', 'z']) => Some(ticks),
            None => default.to_instant(ticks, second),
        }
    };
    let ticks: arrow::array::Int64Array = texts.iter().map(|text| instant(text?)).collect();
    super::relabel(&ticks, &DataType::Timestamp(unit, Some(zone.clone())))
}

/// Offsets from before standard time have seconds, as in `-03:30:52`, which Arrow does not read. This is the text
/// without them, and their signed number.
fn without_offset_seconds(text: &str) -> (&str, i64) {
    match text.as_bytes() {
        [_, .., sign @ (b'+' | b'-'), _, _, b':', _, _, b':', tens @ b'0'..=b'5', ones @ b'0'..=b'9'] => {
            let seconds = i64::from(10 * (tens - b'0') + (ones - b'0'));
            (&text[..text.len() - ":00".len()], if *sign == b'-' { -seconds } else { seconds })
        }
        _ => (text, 0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_written_and_read_as_by_arrow() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let numbers = Decimal128Array::from_iter(
            (0..2000).map(|_| Some(rng.i128(..) >> rng.u32(2..128)).filter(|_| rng.u8(..9) > 0)),
        );
        for places in [0, 1, 2, 19, 38] {
            let decimals = shared(numbers.clone().with_precision_and_scale(38, places).unwrap());
            let texts = to_text(&decimals).unwrap();
            assert_eq!(&texts, &arrow_cast(&decimals, &DataType::Utf8View).unwrap());
            let odd =
                shared(StringViewArray::from(vec!["+1", "-0", "007", "", "-", "+", "1e3", "1 2", "--1"]));
            for (texts, to) in [&texts, &odd]
                .into_iter()
                .flat_map(|texts| [(texts, DataType::Int32), (texts, DataType::Int64)])
            {
                assert_eq!(&from_text(texts, &to).unwrap(), &arrow_cast(texts, &to).unwrap());
            }
        }
    }
}
