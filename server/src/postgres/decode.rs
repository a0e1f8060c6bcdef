//! Values on their way in. Either format first becomes the text that Lakebed would write, which loses nothing, and a
//! column of those is then converted as any other text is.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryViewArray, IntervalMonthDayNanoArray, ListArray, StringViewArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use bytes::Buf;
use lakebed_catalog::postgres::{PgType, Scalar};
use lakebed_format::calendar::{DAY_MICROS, date_text, timestamp_text};
use lakebed_format::convert::convert;
use lakebed_format::{Error, Result, Type};
use lakebed_sql::internal::parse_interval;
use lakebed_sql::internal::postgres_text::{bytes_of, moment_text, text_elements};

use super::encode::EPOCH_DAYS;
use crate::numbers::exact_numbers;

/// A few bytes could otherwise stand for 131,072 digits.
const MAX_NUMERIC_GROUPS: usize = 256;

/// One value, before it has its type.
pub(crate) enum Cell {
    Null,
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Cell>),
}

fn malformed(pg_type: impl Into<PgType>) -> Error {
    Error::invalid(format!(
        "cannot convert '…' to {}, as the value is malformed or infinite",
        pg_type.into().spelled(-1)
    ))
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    std::str::from_utf8(bytes).map_err(|_| Error::invalid("the text is not UTF-8"))
}

/// The Arrow type of a parameter of `pg_type`, in a session with `zone`. A numeric has the digits of its value.
pub(super) fn arrow_type(pg_type: PgType, zone: &str) -> DataType {
    let scalar = match pg_type.scalar {
        Scalar::Bool => DataType::Boolean,
        Scalar::Bytea => DataType::BinaryView,
        Scalar::Int2 => DataType::Int16,
        Scalar::Int4 => DataType::Int32,
        Scalar::Int8 | Scalar::Oid => DataType::Int64,
        Scalar::Float4 => DataType::Float32,
        Scalar::Float8 => DataType::Float64,
        Scalar::Numeric => DataType::Decimal128(38, 10),
        Scalar::Date => DataType::Date32,
        Scalar::Time => Type::Time.to_arrow(),
        Scalar::Timestamp => Type::Timestamp.to_arrow(),
        Scalar::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into())),
        Scalar::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
        Scalar::Uuid => Type::Uuid.to_arrow(),
        Scalar::Char
        | Scalar::Name
        | Scalar::Text
        | Scalar::Json
        | Scalar::Jsonb
        | Scalar::Bpchar
        | Scalar::Varchar => DataType::Utf8View,
    };
    if pg_type.is_array { DataType::new_list(scalar, true) } else { scalar }
}

fn numeric_text(mut bytes: &[u8]) -> Option<String> {
    let (count, weight) = (usize::from(bytes.try_get_u16().ok()?), isize::from(bytes.try_get_i16().ok()?));
    let (sign, scale) = (bytes.try_get_u16().ok()?, usize::from(bytes.try_get_u16().ok()?));
    let sign = match sign {
        0 => "",
        0x4000 => "-",
        0xc000 => return Some("NaN".to_owned()),
        0xd000 => return Some("Infinity".to_owned()),
        0xf000 => return Some("-Infinity".to_owned()),
        _ => return None,
    };
    let groups = Vec::from_iter(bytes.as_chunks().0.iter().map(|pair| u16::from_be_bytes(*pair)));
    let is_bounded = weight.unsigned_abs().max(scale / 4) <= MAX_NUMERIC_GROUPS;
    (bytes.len() == 2 * count && is_bounded && groups.iter().all(|group| *group < 10_000)).then_some(())?;
    let digits = |power: isize| {
        format!(
            "{:04}",
            usize::try_from(weight - power).ok().and_then(|place| groups.get(place)).unwrap_or(&0)
        )
    };
    let whole = String::from_iter((0..=weight.max(0)).rev().map(digits));
    let places = String::from_iter((1..=scale.div_ceil(4) as isize).map(|power| digits(-power)));
    Some(format!(
        "{sign}{:0>1}{}{}",
        whole.trim_start_matches('0'),
        if scale > 0 { "." } else { "" },
        &places[..scale]
    ))
}

/// The text of a binary value of a type that is no text. It is none if the value is malformed or infinite.
fn binary_text(bytes: &[u8], scalar: Scalar) -> Option<String> {
    let width = usize::try_from(PgType::from(scalar).bytes()).ok();
    let mut rest = Some(bytes).filter(|bytes| width.is_none_or(|width| bytes.len() == width))?;
    let finite = |micros: i64| (micros != i64::MIN && micros != i64::MAX).then_some(micros);
    Some(match scalar {
        Scalar::Bool => (bytes[0] != 0).to_string(),
        Scalar::Int2 | Scalar::Int4 | Scalar::Int8 => rest.get_int(bytes.len()).to_string(),
        Scalar::Oid => rest.get_u32().to_string(),
        Scalar::Float4 => format!("{:e}", rest.get_f32()),
        Scalar::Float8 => format!("{:e}", rest.get_f64()),
        Scalar::Numeric => numeric_text(bytes)?,
        Scalar::Uuid => [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-"),
        Scalar::Date => date_text(
            i64::from(Some(rest.get_i32()).filter(|days| ![i32::MIN, i32::MAX].contains(days))?) + EPOCH_DAYS,
        ),
        Scalar::Time => {
            let micros = Some(rest.get_i64()).filter(|micros| (0..DAY_MICROS).contains(micros))?;
            timestamp_text(micros, 1_000_000).split_once(' ')?.1.to_owned()
        }
        Scalar::Timestamp | Scalar::Timestamptz => {
            let micros = finite(rest.get_i64())?.checked_add(EPOCH_DAYS * DAY_MICROS)?;
            timestamp_text(micros, 1_000_000) + if scalar == Scalar::Timestamptz { "+00:00" } else { "" }
        }
        Scalar::Interval => {
            let (micros, days, months) = (finite(rest.get_i64())?, rest.get_i32(), rest.get_i32());
            format!("{months} months {days} days {micros} microseconds")
        }
        _ => return None,
    })
}

fn scalar_cell(bytes: &[u8], scalar: Scalar, is_binary: bool) -> Result<Cell> {
    let is_text = arrow_type(scalar.into(), "") == DataType::Utf8View;
    Ok(match (scalar, is_binary) {
        (Scalar::Bytea, true) => Cell::Bytes(bytes.to_vec()),
        (Scalar::Bytea, false) => Cell::Bytes(bytes_of(bytes).ok_or_else(|| malformed(scalar))?),
        (Scalar::Jsonb, true) => {
            Cell::Text(utf8(bytes.strip_prefix(&[1]).ok_or_else(|| malformed(scalar))?)?.to_owned())
        }
        (_, true) if !is_text => Cell::Text(binary_text(bytes, scalar).ok_or_else(|| malformed(scalar))?),
        (Scalar::Date | Scalar::Time | Scalar::Timestamp | Scalar::Timestamptz, _) => {
            Cell::Text(moment_text(utf8(bytes)?, &arrow_type(scalar.into(), "UTC")))
        }
        _ => Cell::Text(utf8(bytes)?.to_owned()),
    })
}

/// The next value of a binary row or array, which is none for NULL. It is none itself if the bytes end too soon.
pub(super) fn next_value<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match bytes.try_get_i32().ok()? {
        -1 => Some(None),
        length => bytes.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

/// The elements of a binary array of one dimension.
fn binary_elements(mut bytes: &[u8]) -> Option<Vec<Option<Vec<u8>>>> {
    let mut number = || bytes.try_get_u32().ok();
    let count = match [number()?, number()?, number()?] {
        [0, ..] => 0,
        [1, ..] => number().zip(number())?.0,
        _ => return None,
    };
    let elements =
        (0..count).map(|_| Some(next_value(&mut bytes)?.map(<[u8]>::to_vec))).collect::<Option<_>>();
    elements.filter(|_| bytes.is_empty())
}

/// The value that `bytes` are in one of the formats of `pg_type`.
pub(crate) fn cell(bytes: Option<&[u8]>, pg_type: PgType, is_binary: bool) -> Result<Cell> {
    let Some(bytes) = bytes else { return Ok(Cell::Null) };
    if !pg_type.is_array {
        return scalar_cell(bytes, pg_type.scalar, is_binary);
    }
    let elements = if is_binary { binary_elements(bytes) } else { text_elements(bytes) };
    let elements =
        elements.ok_or_else(|| malformed(pg_type).within("an array has one dimension, as in {1,2}"))?;
    elements
        .iter()
        .map(|element| cell(element.as_deref(), pg_type.scalar.into(), is_binary))
        .collect::<Result<_>>()
        .map(Cell::List)
}

/// `cells` as a column. Those of a numeric stay text, whose digits no one type may hold.
pub(crate) fn column(cells: Vec<Cell>, pg_type: PgType, zone: &str) -> Result<ArrayRef> {
    column_by(cells, pg_type, zone, Ok)
}

fn column_by(
    cells: Vec<Cell>,
    pg_type: PgType,
    zone: &str,
    numeric: fn(ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    if pg_type.is_array {
        let nulls = NullBuffer::from_iter(cells.iter().map(|cell| !matches!(cell, Cell::Null)));
        let lists = Vec::from_iter(
            cells.into_iter().map(|cell| if let Cell::List(list) = cell { list } else { Vec::new() }),
        );
        let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
        let elements =
            column_by(lists.into_iter().flatten().collect(), pg_type.scalar.into(), zone, numeric)?;
        let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
        return Ok(Arc::new(ListArray::try_new(field, offsets, elements, Some(nulls))?));
    }
    if pg_type.scalar == Scalar::Bytea {
        let bytes =
            cells.into_iter().map(|cell| if let Cell::Bytes(bytes) = cell { Some(bytes) } else { None });
        return Ok(Arc::new(BinaryViewArray::from_iter(bytes)));
    }
    let texts = cells.into_iter().map(|cell| if let Cell::Text(text) = cell { Some(text) } else { None });
    let texts: ArrayRef = Arc::new(StringViewArray::from_iter(texts));
    match pg_type.scalar {
        Scalar::Numeric => numeric(texts),
        // A cast would round `1.5`, where PostgreSQL refuses it.
        Scalar::Int2 | Scalar::Int4 | Scalar::Int8 | Scalar::Oid => {
            let whole = |text: &str| {
                text.trim()
                    .parse::<i64>()
                    .map_err(|_| Error::invalid(format!("cannot convert '{text}' to an integer")))
            };
            let numbers = texts.as_string_view().iter().map(|text| text.map(whole).transpose());
            convert(
                &(Arc::new(numbers.collect::<Result<arrow::array::Int64Array>>()?) as ArrayRef),
                &arrow_type(pg_type, zone),
            )
        }
        Scalar::Interval => {
            let spans = texts
                .as_string_view()
                .iter()
                .map(|text| text.map(|text| parse_interval(text, None)).transpose());
            Ok(Arc::new(spans.collect::<Result<IntervalMonthDayNanoArray>>()?))
        }
        _ => convert(&texts, &arrow_type(pg_type, zone)),
    }
}

/// The value of one parameter.
pub(crate) fn parameter(
    bytes: Option<&[u8]>,
    pg_type: PgType,
    is_binary: bool,
    zone: &str,
) -> Result<ArrayRef> {
    column_by(vec![cell(bytes, pg_type, is_binary)?], pg_type, zone, exact_numbers)
}
