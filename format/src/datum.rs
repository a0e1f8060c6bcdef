//! Single values, as bounds, partition values and predicates hold them.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use arrow::array::*;
use arrow::datatypes::*;
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, Result};

/// A value that is not NULL. Its column's type gives it its meaning; widening that type leaves the
/// datum as it is.
#[derive(Clone, Debug)]
pub enum Datum {
    /// A boolean as 0 or 1, an integer, a decimal without its point, or a count of time units.
    Int(i128),
    /// A float or double. NaN equals itself and is the greatest; -0.0 equals 0.0.
    Float(f64),
    /// Text, bytes or a UUID.
    Bytes(Bytes),
}

impl Datum {
    /// A float in its one normal form.
    pub fn float(value: f64) -> Self {
        Self::Float(if value.is_nan() { f64::NAN } else { value + 0.0 })
    }

    /// A copy of `value`.
    pub fn bytes(value: impl AsRef<[u8]>) -> Self {
        Self::Bytes(Bytes::copy_from_slice(value.as_ref()))
    }

    /// The integer, if it is one.
    pub fn as_int(&self) -> Option<i128> {
        if let Self::Int(value) = self { Some(*value) } else { None }
    }

    /// The bytes, if it is bytes.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(value) = self { Some(value) } else { None }
    }

    /// Whether it is NaN.
    pub fn is_nan(&self) -> bool {
        matches!(self, Self::Float(value) if value.is_nan())
    }

    /// The value in `row` of a column in its [Arrow form](crate::Type::to_arrow); none if NULL or nested.
    pub fn from_array(array: &dyn Array, row: usize) -> Option<Self> {
        fn int<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array, row: usize) -> Datum {
            Datum::Int(array.as_primitive::<T>().value(row).into())
        }
        if array.is_null(row) {
            return None;
        }
        Some(match array.data_type() {
            DataType::Boolean => Self::Int(array.as_boolean().value(row).into()),
            DataType::Int8 => int::<Int8Type>(array, row),
            DataType::Int16 => int::<Int16Type>(array, row),
            DataType::Int32 => int::<Int32Type>(array, row),
            DataType::Int64 => int::<Int64Type>(array, row),
            DataType::Date32 => int::<Date32Type>(array, row),
            DataType::Decimal128(..) => int::<Decimal128Type>(array, row),
            DataType::Time64(TimeUnit::Microsecond) => int::<Time64MicrosecondType>(array, row),
            DataType::Timestamp(TimeUnit::Microsecond, _) => int::<TimestampMicrosecondType>(array, row),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => int::<TimestampNanosecondType>(array, row),
            DataType::Float32 => Self::float(array.as_primitive::<Float32Type>().value(row).into()),
            DataType::Float64 => Self::float(array.as_primitive::<Float64Type>().value(row)),
            DataType::Utf8View => Self::bytes(array.as_string_view().value(row)),
            DataType::BinaryView => Self::bytes(array.as_binary_view().value(row)),
            DataType::FixedSizeBinary(_) => Self::bytes(array.as_fixed_size_binary().value(row)),
            _ => return None,
        })
    }
}

impl Ord for Datum {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => {
                a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
            }
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::Int(_), _) | (_, Self::Bytes(_)) => Ordering::Less,
            _ => Ordering::Greater,
        }
    }
}

impl PartialOrd for Datum {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Datum {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Datum {}

impl Hash for Datum {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Int(value) => value.hash(state),
            Self::Float(value) => (!value.is_nan()).then_some((value + 0.0).to_bits()).hash(state),
            Self::Bytes(value) => value.hash(state),
        }
    }
}

/// The stored form: text, so that no JSON parser can round it.
impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "i:{value}"),
            Self::Float(value) => write!(f, "f:{:016x}", value.to_bits()),
            Self::Bytes(value) => match std::str::from_utf8(value) {
                Ok(text) => write!(f, "s:{text}"),
                Err(_) => write!(f, "x:{}", hex::encode(value)),
            },
        }
    }
}

impl FromStr for Datum {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once(':') {
            Some(("i", digits)) => digits.parse().ok().map(Self::Int),
            Some(("f", bits)) => {
                u64::from_str_radix(bits, 16).ok().map(|bits| Self::float(f64::from_bits(bits)))
            }
            Some(("s", text)) => Some(Self::bytes(text)),
            Some(("x", digits)) => hex::decode(digits).ok().map(Self::bytes),
            _ => None,
        }
        .ok_or_else(|| Error::corrupt(format!("{text:?} is not a datum")))
    }
}

impl Serialize for Datum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Datum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
