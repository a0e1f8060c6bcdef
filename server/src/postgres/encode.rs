//! Values on their way out, in PostgreSQL's text and binary formats.

use std::fmt::Write;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, FixedSizeBinaryArray, StringViewArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit};
use bytes::{BufMut, BytesMut};
use lakebed_catalog::postgres::{PgType, Scalar};
use lakebed_files::write::Render;
use lakebed_format::calendar::{DAY_MICROS, civil_date};
use lakebed_format::convert::{convert, native_values};
use lakebed_format::zone::Zone;
use lakebed_format::{Error, Result};

use super::fault::{Fault, Outcome};
use super::wire::with_length;

/// PostgreSQL counts its dates and times from the start of 2000.
pub(super) const EPOCH_DAYS: i64 = 10_957;
const SECOND_MICROS: i64 = 1_000_000;

/// The values of one column, ready to be written.
pub(super) struct Encoder {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Bool(BooleanArray),
    /// With the bytes that each has in binary.
    Integer(ScalarBuffer<i64>, usize),
    Float4(ScalarBuffer<f32>),
    Float8(ScalarBuffer<f64>),
    Numeric(StringViewArray),
    Text(StringViewArray),
    Bytes(BinaryViewArray),
    Uuid(FixedSizeBinaryArray),
    Date(ScalarBuffer<i32>),
    Time(ScalarBuffer<i64>),
    Timestamp(ScalarBuffer<i64>, Option<Zone>),
    Interval(ScalarBuffer<IntervalMonthDayNano>),
    Duration(ScalarBuffer<i64>),
    /// With the OID of the elements.
    Array(OffsetBuffer<i32>, Box<Encoder>, u32),
}

fn out_of_range() -> Fault {
    Fault::new("22003", "a value does not fit its type in PostgreSQL's protocol; cast it to text")
}

/// Writes `value` as `{}` shows it. A buffer in memory takes anything.
fn put(output: &mut BytesMut, value: impl std::fmt::Display) {
    let _ = write!(output, "{value}");
}

/// The shortest digits that read back as the same number, with an exponent where PostgreSQL has one: from `large` on.
fn put_float(
    output: &mut BytesMut,
    value: impl std::fmt::Display + std::fmt::LowerExp,
    wide: f64,
    large: f64,
) {
    match wide.abs() {
        size if size.is_nan() => put(output, "NaN"),
        f64::INFINITY => put(output, if wide < 0.0 { "-Infinity" } else { "Infinity" }),
        size if size == 0.0 || (1e-4..large).contains(&size) => put(output, value),
        _ => {
            let text = format!("{value:e}");
            let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
            put(output, format_args!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default()));
        }
    }
}

/// A decimal in groups of four digits, counted from its point.
fn put_numeric(output: &mut BytesMut, text: &str) {
    let digits = text.trim_start_matches('-');
    let (whole, places) = digits.split_once('.').unwrap_or((digits, ""));
    let [whole_width, places_width] = [whole, places].map(|part| part.len().next_multiple_of(4));
    let padded = format!("{whole:0>whole_width$}{places:0<places_width$}");
    let group = |four: &[u8]| four.iter().fold(0i16, |number, digit| number * 10 + i16::from(digit - b'0'));
    let groups = Vec::from_iter(padded.as_bytes().chunks(4).map(group));
    let start = groups.iter().position(|group| *group != 0).unwrap_or(groups.len());
    let end = groups.iter().rposition(|group| *group != 0).map_or(start, |last| last + 1);
    let weight = if start == end { 0 } else { (whole_width / 4) as i16 - 1 - start as i16 };
    let sign = if text.starts_with('-') { 0x4000 } else { 0 };
    let head = [(end - start) as i16, weight, sign, places.len() as i16];
    head.iter().chain(&groups[start..end]).for_each(|number| output.put_i16(*number));
}

/// Returns what must follow all else: PostgreSQL has no year 0, and none before it but by that mark.
fn put_date(output: &mut BytesMut, days: i64) -> &'static str {
    let (year, month, day) = civil_date(days);
    put(output, format_args!("{:04}-{month:02}-{day:02}", if year > 0 { year } else { 1 - year }));
    if year > 0 { "" } else { " BC" }
}

fn put_time(output: &mut BytesMut, micros: u64) {
    let (seconds, fraction) = (micros / SECOND_MICROS as u64, micros % SECOND_MICROS as u64);
    put(output, format_args!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60));
    if fraction > 0 {
        put(output, format!(".{fraction:06}").trim_end_matches('0'));
    }
}

fn put_timestamp(output: &mut BytesMut, micros: i64, zone: Option<&Zone>) -> Outcome {
    let offset = zone.map(|zone| zone.offset_at(micros.div_euclid(SECOND_MICROS)));
    let local = micros.checked_add(offset.unwrap_or_default() * SECOND_MICROS).ok_or_else(out_of_range)?;
    let era = put_date(output, local.div_euclid(DAY_MICROS));
    put(output, ' ');
    put_time(output, local.rem_euclid(DAY_MICROS) as u64);
    if let Some(offset) = offset {
        let size = offset.abs();
        put(output, format_args!("{}{:02}", if offset < 0 { '-' } else { '+' }, size / 3600));
        let parts = [(size % 3600, size / 60 % 60), (size % 60, size % 60)];
        parts
            .into_iter()
            .filter(|(rest, _)| *rest > 0)
            .for_each(|(_, part)| put(output, format_args!(":{part:02}")));
    }
    put(output, era);
    Ok(())
}

/// `1 year 2 mons -3 days +04:05:06`. A part that follows a negative one has a sign.
fn put_interval(output: &mut BytesMut, [months, days, micros]: [i64; 3], is_binary: bool) {
    if is_binary {
        output.put_i64(micros);
        output.put_i32(days as i32);
        return output.put_i32(months as i32);
    }
    let (mut separator, mut plus) = ("", "");
    for (count, unit) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")]
        .into_iter()
        .filter(|(count, _)| *count != 0)
    {
        let (sign, ending) = (if count > 0 { plus } else { "" }, if count == 1 { "" } else { "s" });
        put(output, format_args!("{separator}{sign}{count} {unit}{ending}"));
        (separator, plus) = (" ", if count < 0 { "+" } else { "" });
    }
    if micros != 0 || separator.is_empty() {
        put(output, format_args!("{separator}{}", if micros < 0 { "-" } else { plus }));
        put_time(output, micros.unsigned_abs());
    }
}

impl Encoder {
    /// `column` as values of `pg_type`, which is its own type or a wider one.
    pub fn new(column: &ArrayRef, pg_type: PgType) -> Result<Self> {
        let as_type = |to: DataType| convert(column, &to);
        let values = match (pg_type.scalar, column.data_type()) {
            (scalar, DataType::List(_)) if pg_type.is_array => {
                let (lists, element) = (column.as_list::<i32>(), PgType::from(scalar));
                Values::Array(
                    lists.offsets().clone(),
                    Box::new(Self::new(lists.values(), element)?),
                    element.oid(),
                )
            }
            _ if pg_type.is_array => return Err(Error::internal("a column is no array")),
            (Scalar::Bool, _) => Values::Bool(as_type(DataType::Boolean)?.as_boolean().clone()),
            (Scalar::Int2 | Scalar::Int4 | Scalar::Int8 | Scalar::Oid, _) => {
                Values::Integer(native_values(&as_type(DataType::Int64)?), pg_type.bytes() as usize)
            }
            (Scalar::Float4, _) => Values::Float4(native_values(&as_type(DataType::Float32)?)),
            (Scalar::Float8, _) => Values::Float8(native_values(&as_type(DataType::Float64)?)),
            (Scalar::Numeric, _) => Values::Numeric(as_type(DataType::Utf8View)?.as_string_view().clone()),
            (Scalar::Bytea, _) => Values::Bytes(as_type(DataType::BinaryView)?.as_binary_view().clone()),
            (Scalar::Uuid, _) => {
                Values::Uuid(as_type(DataType::FixedSizeBinary(16))?.as_fixed_size_binary().clone())
            }
            (Scalar::Date, _) => Values::Date(native_values(&as_type(DataType::Date32)?)),
            (Scalar::Time, _) => {
                Values::Time(native_values(&as_type(DataType::Time64(TimeUnit::Microsecond))?))
            }
            (Scalar::Timestamp | Scalar::Timestamptz, DataType::Timestamp(_, zone)) => {
                let micros = as_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))?;
                Values::Timestamp(native_values(&micros), zone.as_deref().map(Zone::named).transpose()?)
            }
            (Scalar::Interval, DataType::Duration(_)) => {
                Values::Duration(native_values(&as_type(DataType::Duration(TimeUnit::Microsecond))?))
            }
            (Scalar::Interval, _) => Values::Interval(native_values(&as_type(DataType::Interval(
                arrow::datatypes::IntervalUnit::MonthDayNano,
            ))?)),
            _ => Values::Text(Render::faithful().texts(column)?),
        };
        Ok(Self { nulls: column.logical_nulls(), values })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Writes the value of `row`, which is not NULL.
    pub fn write(&self, output: &mut BytesMut, row: usize, is_binary: bool) -> Outcome {
        match (&self.values, is_binary) {
            (Values::Bool(values), true) => output.put_u8(values.value(row).into()),
            (Values::Bool(values), false) => output.put_u8(if values.value(row) { b't' } else { b'f' }),
            (Values::Integer(values, bytes), _) => {
                let (value, spare_bits) = (values[row], 64 - 8 * bytes);
                if value << spare_bits >> spare_bits != value {
                    return Err(out_of_range());
                }
                match is_binary {
                    true => output.put_int(value, *bytes),
                    false => output.put_slice(itoa::Buffer::new().format(value).as_bytes()),
                }
            }
            (Values::Float4(values), true) => output.put_f32(values[row]),
            (Values::Float4(values), false) => put_float(output, values[row], values[row].into(), 1e6),
            (Values::Float8(values), true) => output.put_f64(values[row]),
            (Values::Float8(values), false) => put_float(output, values[row], values[row], 1e15),
            (Values::Numeric(values), true) => put_numeric(output, values.value(row)),
            (Values::Numeric(values) | Values::Text(values), _) => {
                output.put_slice(values.value(row).as_bytes())
            }
            (Values::Bytes(values), true) => output.put_slice(values.value(row)),
            (Values::Bytes(values), false) => {
                put(output, format_args!("\\x{}", hex::encode(values.value(row))))
            }
            (Values::Uuid(values), true) => output.put_slice(values.value(row)),
            (Values::Uuid(values), false) => put(
                output,
                [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&values.value(row)[part])).join("-"),
            ),
            (Values::Date(values), true) => {
                output.put_i32(values[row].checked_sub(EPOCH_DAYS as i32).ok_or_else(out_of_range)?)
            }
            (Values::Date(values), false) => {
                let era = put_date(output, values[row].into());
                put(output, era);
            }
            (Values::Time(values), true) => output.put_i64(values[row]),
            (Values::Time(values), false) => put_time(output, values[row].unsigned_abs()),
            (Values::Timestamp(values, _), true) => {
                output.put_i64(values[row].checked_sub(EPOCH_DAYS * DAY_MICROS).ok_or_else(out_of_range)?)
            }
            (Values::Timestamp(values, zone), false) => put_timestamp(output, values[row], zone.as_ref())?,
            (Values::Interval(values), _) => {
                let IntervalMonthDayNano { months, days, nanoseconds } = values[row];
                let micros =
                    (nanoseconds % 1000 == 0).then_some(nanoseconds / 1000).ok_or_else(out_of_range)?;
                put_interval(output, [months.into(), days.into(), micros], is_binary);
            }
            (Values::Duration(values), _) => {
                put_interval(output, [0, values[row] / DAY_MICROS, values[row] % DAY_MICROS], is_binary)
            }
            (Values::Array(offsets, elements, oid), _) => {
                let rows = offsets[row] as usize..offsets[row + 1] as usize;
                return if is_binary {
                    elements.write_binary_array(output, rows, *oid)
                } else {
                    elements.write_text_array(output, rows)
                };
            }
        }
        Ok(())
    }

    fn write_binary_array(
        &self,
        output: &mut BytesMut,
        mut rows: std::ops::Range<usize>,
        oid: u32,
    ) -> Outcome {
        output.put_i32((!rows.is_empty()).into());
        output.put_i32(rows.clone().any(|row| self.is_null(row)).into());
        output.put_u32(oid);
        if !rows.is_empty() {
            output.put_i32(rows.len() as i32);
            output.put_i32(1);
        }
        rows.try_for_each(|row| put_values(output, row, [(self, true)]))
    }

    fn write_text_array(&self, output: &mut BytesMut, rows: std::ops::Range<usize>) -> Outcome {
        let mut text = BytesMut::new();
        output.put_u8(b'{');
        for row in rows.clone() {
            output.extend((row > rows.start).then_some(b','));
            if self.is_null(row) {
                output.put_slice(b"NULL");
                continue;
            }
            text.clear();
            self.write(&mut text, row, false)?;
            let is_special = |byte: &u8| b"{},\"\\\x0b".contains(byte) || byte.is_ascii_whitespace();
            let quote =
                (text.is_empty() || text.eq_ignore_ascii_case(b"NULL") || text.iter().any(is_special))
                    .then_some(b'"');
            let escaped = text
                .iter()
                .flat_map(|byte| b"\"\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
            output.extend(quote.into_iter().chain(escaped).chain(quote));
        }
        output.put_u8(b'}');
        Ok(())
    }
}

/// Writes the value that each of `columns` has in `row` after its length, in binary where that is asked.
pub(super) fn put_values<'a>(
    output: &mut BytesMut,
    row: usize,
    columns: impl IntoIterator<Item = (&'a Encoder, bool)>,
) -> Outcome {
    for (values, is_binary) in columns {
        match values.is_null(row) {
            true => output.put_i32(-1),
            false => with_length(output, 0, |output| values.write(output, row, is_binary))?,
        }
    }
    Ok(())
}
