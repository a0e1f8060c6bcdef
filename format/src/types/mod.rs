//! Column types, and their Arrow forms.

mod field;
pub(crate) mod generated;

pub use field::{Field, FieldId};

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The type of a column, or of a part of one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Type {
    /// True or false.
    Boolean,
    /// An 8-bit integer.
    TinyInt,
    /// A 16-bit integer.
    SmallInt,
    /// A 32-bit integer.
    Int,
    /// A 64-bit integer.
    BigInt,
    /// A 32-bit float.
    Float,
    /// A 64-bit float.
    Double,
    /// An exact number.
    Decimal {
        /// Digits in all, 1 to 38.
        precision: u8,
        /// Digits after the point, at most `precision`.
        scale: u8,
    },
    /// UTF-8 text.
    String,
    /// Text of at most so many characters.
    Varchar(u32),
    /// Text of at most so many characters. It is never padded.
    Char(u32),
    /// Bytes.
    Binary,
    /// A 128-bit UUID.
    Uuid,
    /// Days since 1970.
    Date,
    /// Microseconds since midnight.
    Time,
    /// Microseconds since 1970 on a wall clock.
    Timestamp,
    /// Microseconds since 1970 in UTC.
    TimestampTz,
    /// Nanoseconds since 1970 on a wall clock.
    #[serde(rename = "timestamp_ns")]
    TimestampNs,
    /// Nanoseconds since 1970 in UTC.
    #[serde(rename = "timestamptz_ns")]
    TimestampTzNs,
    /// A list of elements. See [`Type::array`].
    Array(Box<Field>),
    /// Pairs of a key, which is never NULL, and a value. See [`Type::map`].
    Map(Box<Field>, Box<Field>),
    /// Named fields.
    Struct(Vec<Field>),
}

impl Type {
    /// `ARRAY<element>`.
    pub fn array(element: Type) -> Self {
        Self::Array(Box::new(Field::new("element", element)))
    }

    /// `MAP<key, value>`.
    pub fn map(key: Type, value: Type) -> Self {
        Self::Map(Box::new(Field::new("key", key).not_null()), Box::new(Field::new("value", value)))
    }

    /// The Arrow type in which scans return this type. Text and bytes come as views.
    pub fn to_arrow(&self) -> DataType {
        self.to_arrow_with(&Field::to_arrow)
    }

    /// The type that holds every value of an Arrow type.
    pub fn from_arrow(data_type: &DataType) -> Result<Self> {
        use DataType as A;
        Ok(match data_type {
            A::Boolean => Self::Boolean,
            A::Int8 => Self::TinyInt,
            A::Int16 | A::UInt8 => Self::SmallInt,
            A::Int32 | A::UInt16 => Self::Int,
            A::Int64 | A::UInt32 | A::Duration(_) => Self::BigInt,
            A::UInt64 => Self::Decimal { precision: 20, scale: 0 },
            A::Float16 | A::Float32 => Self::Float,
            A::Float64 => Self::Double,
            A::Decimal32(p, s) | A::Decimal64(p, s) | A::Decimal128(p, s) | A::Decimal256(p, s) => {
                let precision = (i32::from(*p) - i32::from(*s.min(&0))).max(i32::from(*s));
                if precision > 38 {
                    return Err(Error::unsupported(format!(
                        "a decimal of {precision} digits (the most is 38)"
                    )));
                }
                Self::Decimal { precision: precision as u8, scale: *s.max(&0) as u8 }
            }
            A::Null | A::Utf8 | A::LargeUtf8 | A::Utf8View => Self::String,
            A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_) => Self::Binary,
            A::Date32 | A::Date64 => Self::Date,
            A::Time32(_) | A::Time64(_) => Self::Time,
            A::Timestamp(TimeUnit::Nanosecond, None) => Self::TimestampNs,
            A::Timestamp(TimeUnit::Nanosecond, Some(_)) => Self::TimestampTzNs,
            A::Timestamp(_, None) => Self::Timestamp,
            A::Timestamp(_, Some(_)) => Self::TimestampTz,
            A::Dictionary(_, values) => Self::from_arrow(values)?,
            A::RunEndEncoded(_, values) => Field::from_arrow(values)?.data_type,
            A::List(element)
            | A::LargeList(element)
            | A::FixedSizeList(element, _)
            | A::ListView(element)
            | A::LargeListView(element) => Self::array(Field::from_arrow(element)?.data_type),
            A::Map(entries, _) => match Self::from_arrow(entries.data_type())?.children()[..] {
                [key, value] => Self::map(key.data_type.clone(), value.data_type.clone()),
                _ => return Err(Error::invalid("a map needs a key and a value")),
            },
            A::Struct(fields) => {
                let nullable = |field| Ok(Field { nullable: true, ..Field::from_arrow(field)? });
                Self::Struct(fields.iter().map(|field| nullable(field)).collect::<Result<_>>()?)
            }
            A::Interval(_) => return Err(Error::unsupported("a stored INTERVAL")),
            A::Union(..) => return Err(Error::unsupported("the Arrow union type")),
        })
    }
}

#[doc(hidden)]
impl Type {
    pub(crate) fn to_arrow_with(&self, child: &dyn Fn(&Field) -> ArrowField) -> DataType {
        let utc = || Some("UTC".into());
        match self {
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::String | Self::Varchar(_) | Self::Char(_) => DataType::Utf8View,
            Self::Binary => DataType::BinaryView,
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, utc()),
            Self::TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
            Self::TimestampTzNs => DataType::Timestamp(TimeUnit::Nanosecond, utc()),
            Self::Array(element) => DataType::List(Arc::new(child(element).with_name("item"))),
            Self::Map(key, value) => {
                let entries = ArrowField::new_struct("entries", vec![child(key), child(value)], false);
                DataType::Map(Arc::new(entries), false)
            }
            Self::Struct(fields) => DataType::Struct(fields.iter().map(child).collect()),
        }
    }

    pub fn children(&self) -> Vec<&Field> {
        match self {
            Self::Array(element) => vec![element],
            Self::Map(key, value) => vec![key, value],
            Self::Struct(fields) => fields.iter().collect(),
            _ => Vec::new(),
        }
    }

    pub fn children_mut(&mut self) -> Vec<&mut Field> {
        match self {
            Self::Array(element) => vec![element],
            Self::Map(key, value) => vec![key, value],
            Self::Struct(fields) => fields.iter_mut().collect(),
            _ => Vec::new(),
        }
    }

    /// Whether stored values, bounds, partitions and keys of this type are also those of `wider`.
    pub fn widens_to(&self, wider: &Self) -> bool {
        use Type::*;
        match (self, wider) {
            (TinyInt, SmallInt | Int | BigInt)
            | (SmallInt, Int | BigInt)
            | (Int, BigInt)
            | (Float, Double) => true,
            (Decimal { precision, scale }, Decimal { precision: digits, scale: places }) => {
                precision <= digits && scale == places
            }
            (Varchar(length) | Char(length), Varchar(limit) | Char(limit)) => length <= limit,
            (Varchar(_) | Char(_), String) => true,
            _ => self == wider,
        }
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::String | Self::Varchar(_) | Self::Char(_))
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    /// For integers and decimals, the digits after the point.
    pub fn exact_scale(&self) -> Option<u8> {
        match self {
            Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt => Some(0),
            Self::Decimal { scale, .. } => Some(*scale),
            _ => None,
        }
    }

    /// For dates and timestamps, the units in a day.
    pub fn ticks_per_day(&self) -> Option<i64> {
        match self {
            Self::Date => Some(1),
            Self::Timestamp | Self::TimestampTz => Some(crate::calendar::DAY_MICROS),
            Self::TimestampNs | Self::TimestampTzNs => Some(crate::calendar::DAY_MICROS * 1000),
            _ => None,
        }
    }

    /// An Arrow type as SQL spells it, for messages.
    pub fn describe(data_type: &DataType) -> String {
        match data_type {
            DataType::FixedSizeBinary(16) => Self::Uuid.to_string(),
            DataType::Interval(_) | DataType::Duration(_) => "INTERVAL".to_owned(),
            DataType::Null => "NULL".to_owned(),
            _ => Self::from_arrow(data_type).map_or_else(|_| data_type.to_string(), |ours| ours.to_string()),
        }
    }
}

/// The type as SQL spells it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Boolean => "BOOLEAN",
            Self::TinyInt => "TINYINT",
            Self::SmallInt => "SMALLINT",
            Self::Int => "INT",
            Self::BigInt => "BIGINT",
            Self::Float => "FLOAT",
            Self::Double => "DOUBLE",
            Self::String => "STRING",
            Self::Binary => "BINARY",
            Self::Uuid => "UUID",
            Self::Date => "DATE",
            Self::Time => "TIME",
            Self::Timestamp => "TIMESTAMP",
            Self::TimestampTz => "TIMESTAMPTZ",
            Self::TimestampNs => "TIMESTAMP_NS",
            Self::TimestampTzNs => "TIMESTAMPTZ_NS",
            Self::Decimal { precision, scale } => return write!(f, "DECIMAL({precision},{scale})"),
            Self::Varchar(length) => return write!(f, "VARCHAR({length})"),
            Self::Char(length) => return write!(f, "CHAR({length})"),
            Self::Array(element) => return write!(f, "ARRAY<{}>", element.data_type),
            Self::Map(key, value) => return write!(f, "MAP<{}, {}>", key.data_type, value.data_type),
            Self::Struct(fields) => {
                let member =
                    |field: &Field| format!("{}: {}", crate::quote_name(&field.name), field.data_type);
                return write!(f, "STRUCT<{}>", fields.iter().map(member).collect::<Vec<_>>().join(", "));
            }
        };
        f.write_str(name)
    }
}
