//! Iceberg's partition transforms.

use serde::{Deserialize, Serialize};

use super::murmur::bucket_hash;
use crate::calendar::{civil_date, date_text, timestamp_text};
use crate::convert::convert;
use crate::{Datum, Error, Result, Type};

/// How a partition value follows from a column's. NULL always gives NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Transform {
    /// The value itself.
    Identity,
    /// Whole years since 1970.
    Year,
    /// Whole months since 1970.
    Month,
    /// Whole days since 1970.
    Day,
    /// Whole hours since 1970.
    Hour,
    /// The hash of the value, modulo so many buckets.
    Bucket(u32),
    /// A number rounded down to a multiple of this width, or so many characters or bytes.
    Truncate(u32),
}

#[doc(hidden)]
impl Transform {
    /// Refuses a column type or an argument that the transform is not defined for.
    pub fn check(self, source: &Type) -> Result<()> {
        let (name, is_defined) = match self {
            Self::Bucket(n) | Self::Truncate(n) if n == 0 || n > i32::MAX as u32 => {
                return Err(Error::invalid(format!(
                    "a bucket count or a width is from 1 to {}, not {n}",
                    i32::MAX
                )));
            }
            Self::Identity => ("partitioning", !source.is_nested()),
            Self::Year => ("years", source.ticks_per_day().is_some()),
            Self::Month => ("months", source.ticks_per_day().is_some()),
            Self::Day => ("days", source.ticks_per_day().is_some()),
            Self::Hour => ("hours", source.ticks_per_day() > Some(1)),
            Self::Bucket(_) => {
                ("bucket", !source.is_nested() && !source.is_float() && source != &Type::Boolean)
            }
            Self::Truncate(_) => {
                ("truncate", source.exact_scale().is_some() || source.is_text() || source == &Type::Binary)
            }
        };
        if is_defined { Ok(()) } else { Err(Error::invalid(format!("{name} is not defined for {source}"))) }
    }

    /// The partition value of `value`, whose type `source` has passed [`check`](Self::check).
    pub fn apply(self, source: &Type, value: &Datum) -> Datum {
        let per_day = source.ticks_per_day().unwrap_or(1);
        let days = |ticks: i128| (ticks.clamp(i64::MIN.into(), i64::MAX.into()) as i64).div_euclid(per_day);
        match (self, value) {
            (Self::Bucket(count), _) => bucket(bucket_hash(source, value), count),
            (Self::Year, Datum::Int(ticks)) => Datum::Int((civil_date(days(*ticks)).0 - 1970).into()),
            (Self::Month, Datum::Int(ticks)) => {
                let (year, month, _) = civil_date(days(*ticks));
                Datum::Int(((year - 1970) * 12 + i64::from(month) - 1).into())
            }
            (Self::Day, Datum::Int(ticks)) => Datum::Int(days(*ticks).into()),
            (Self::Hour, Datum::Int(ticks)) => Datum::Int(ticks.div_euclid((per_day / 24).max(1).into())),
            (Self::Truncate(width), Datum::Int(value)) => {
                Datum::Int(value.saturating_sub(value.rem_euclid(width.max(1).into())))
            }
            (Self::Truncate(width), Datum::Bytes(bytes)) => {
                let mut starts = (0..bytes.len()).filter(|&at| !source.is_text() || bytes[at] & 0xc0 != 0x80);
                Datum::Bytes(bytes.slice(..starts.nth(width as usize).unwrap_or(bytes.len())))
            }
            _ => value.clone(),
        }
    }

    /// What follows the column's name in that of a partition field.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Identity => "",
            Self::Year => "_year",
            Self::Month => "_month",
            Self::Day => "_day",
            Self::Hour => "_hour",
            Self::Bucket(_) => "_bucket",
            Self::Truncate(_) => "_trunc",
        }
    }

    /// A partition value as people write it: `2024-01` for a month.
    pub fn value_text(self, source: &Type, value: &Datum) -> String {
        match (self, value) {
            (Self::Year, Datum::Int(years)) => (1970 + years).to_string(),
            (Self::Month, Datum::Int(months)) => {
                format!("{:04}-{:02}", 1970 + months.div_euclid(12), months.rem_euclid(12) + 1)
            }
            (Self::Day, Datum::Int(days)) => date_text(*days as i64),
            (Self::Hour, Datum::Int(hours)) => timestamp_text((*hours as i64).saturating_mul(3600), 1)
                .replace(":00:00", "")
                .replace(' ', "-"),
            (_, Datum::Int(number)) if matches!(self, Self::Bucket(_)) || source.exact_scale() == Some(0) => {
                number.to_string()
            }
            (_, Datum::Bytes(bytes)) if source == &Type::Binary => hex::encode(bytes),
            _ => {
                let text = value
                    .to_array(&source.to_arrow())
                    .and_then(|array| convert(&array, &Type::String.to_arrow()));
                text.map_or_else(
                    |_| value.to_string(),
                    |text| arrow::array::AsArray::as_string_view(&text).value(0).to_owned(),
                )
            }
        }
    }
}

pub(super) fn bucket(hash: i32, count: u32) -> Datum {
    Datum::Int(((hash & i32::MAX) as u32 % count.max(1)).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time_partitions(source: &Type, ticks: i128) -> [i128; 4] {
        [Transform::Year, Transform::Month, Transform::Day, Transform::Hour]
            .map(|transform| transform.apply(source, &Datum::Int(ticks)).as_int().unwrap())
    }

    #[test]
    fn times_round_down_also_before_1970() {
        assert_eq!(time_partitions(&Type::Timestamp, 1_512_123_175_038_194), [47, 575, 17501, 420034]);
        assert_eq!(time_partitions(&Type::Timestamp, -1), [-1; 4]);
        assert_eq!(time_partitions(&Type::TimestampTzNs, -1), [-1; 4]);
        assert_eq!(time_partitions(&Type::Timestamp, -86_399_000_001), [-1, -1, -1, -24]);
        assert_eq!(time_partitions(&Type::Timestamp, -86_400_500_000), [-1, -1, -2, -25]);
        assert_eq!(time_partitions(&Type::Date, -366)[..3], [-2, -13, -366]);
    }

    #[test]
    fn truncation_is_icebergs() {
        for (width, value, truncated) in
            [(10, 1, 0), (10, -1, -10), (10, -11, -20), (10, 1229, 1220), (10, -5, -10), (50, 1065, 1050)]
        {
            assert_eq!(
                Transform::Truncate(width).apply(&Type::BigInt, &Datum::Int(value)),
                Datum::Int(truncated)
            );
        }
        for (width, text, truncated) in [
            (3, "iceberg", "ice"),
            (2, "イロハニホヘト", "イロ"),
            (4, "测试raul试测", "测试ra"),
            (9, "ab", "ab"),
        ] {
            assert_eq!(
                Transform::Truncate(width).apply(&Type::String, &Datum::bytes(text)),
                Datum::bytes(truncated)
            );
        }
        assert_eq!(Transform::Truncate(1).apply(&Type::Binary, &Datum::bytes("é")), Datum::bytes([0xc3]));
    }
}
