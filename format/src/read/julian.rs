//! Files whose old dates are counted in the Julian calendar, as Spark 2 and Hive count them.
//!
//! Such a writer stores 1000-01-01 as the day that the Julian calendar calls so, five days from the one that
//! Parquet means. Before 1900 its time zones also have other offsets than today's libraries give them.

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};
use chrono::NaiveDate;
use parquet::file::metadata::ParquetMetaData;

use super::footer::key_value;
use crate::convert::{relabel, value_text};
use crate::{Error, Result, Type};

pub(super) const SPARK_VERSION: &str = "org.apache.spark.version";
/// 1582-10-15, the first day of the Gregorian calendar.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// 1900-01-01, from which on all libraries agree on the offsets of time zones.
const FIRST_AGREED_DAY: i64 = -25_567;

/// Which values of a file are in the Julian calendar before 1582.
#[derive(Clone, Copy, Default)]
pub(super) struct Calendar {
    /// Dates, and timestamps of 64 bits.
    has_old_dates: bool,
    has_old_int96: bool,
    is_in_utc: bool,
}

impl Calendar {
    pub fn of(parquet: &ParquetMetaData) -> Self {
        let value = |key: &str| key_value(parquet, key);
        let version = value(SPARK_VERSION).and_then(|version| {
            let mut numbers = version.split('.').map(str::parse::<u32>);
            Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
        });
        let is_before = |release: (u32, u32)| version.is_some_and(|version| version < release);
        Self {
            has_old_dates: is_before((3, 0))
                || value("org.apache.spark.legacyDateTime").is_some()
                || value("writer.date.proleptic") == Some("false"),
            has_old_int96: is_before((3, 1)) || value("org.apache.spark.legacyINT96").is_some(),
            is_in_utc: matches!(value("org.apache.spark.timeZone"), Some("UTC" | "Etc/UTC" | "GMT" | "Z")),
        }
    }

    /// Whether the stored values of a flat column of this type are the right ones.
    pub fn is_plain(self, data_type: &Type) -> bool {
        !self.has_old_dates || !data_type.to_arrow().is_temporal()
    }

    pub fn is_gregorian(self) -> bool {
        !self.has_old_dates && !self.has_old_int96
    }

    /// Gives the dates and timestamps within `stored` the values that their writer showed for them.
    /// `is_int96` tells that for each leaf in turn.
    pub fn to_gregorian(
        self,
        stored: &ArrayRef,
        is_int96: &mut dyn Iterator<Item = bool>,
    ) -> Result<ArrayRef> {
        if stored.data_type().is_nested() {
            let data = stored.to_data();
            let parts = data.child_data().iter();
            let parts =
                parts.map(|part| Ok(self.to_gregorian(&make_array(part.clone()), is_int96)?.to_data()));
            let parts = parts.collect::<Result<_>>()?;
            return Ok(make_array(data.into_builder().child_data(parts).build()?));
        }
        let is_int96 = is_int96.next() == Some(true);
        let refusal = |row: usize| {
            Error::invalid(format!(
                "{} is in the old calendar of Spark or Hive, and cannot be converted exactly; write the file \
                 again with Spark's rebase modes set to CORRECTED",
                value_text(stored, row)
            ))
        };
        let (numbers, per_day) = match stored.data_type() {
            DataType::Date32 if self.has_old_dates => {
                (stored.as_primitive::<Date32Type>().unary::<_, Int64Type>(i64::from), 1)
            }
            // Spark writes its timestamps without a zone in the Gregorian calendar always.
            DataType::Timestamp(unit, zone)
                if if is_int96 { self.has_old_int96 } else { self.has_old_dates && zone.is_some() } =>
            {
                let per_second = match unit {
                    TimeUnit::Second => 1,
                    TimeUnit::Millisecond => 1000,
                    TimeUnit::Microsecond => 1_000_000,
                    TimeUnit::Nanosecond => 1_000_000_000,
                };
                (relabel(stored, &DataType::Int64)?.as_primitive().clone(), 86_400 * per_second)
            }
            _ => return Ok(stored.clone()),
        };
        let converted = numbers.unary_opt::<_, Int64Type>(|number| {
            let day = number.div_euclid(per_day);
            if per_day > 1 && !self.is_in_utc && day < FIRST_AGREED_DAY {
                return None;
            }
            number.checked_add((gregorian_day(day)? - day) * per_day)
        });
        if let Some(row) = (0..stored.len()).find(|&row| converted.is_null(row) && stored.is_valid(row)) {
            return Err(refusal(row));
        }
        Ok(arrow::compute::cast(&converted, stored.data_type())?)
    }
}

/// The day that has, in the Gregorian calendar, the date that `day` has in the Julian one. As in Spark, a
/// 29 February that only the Julian calendar has becomes 1 March.
fn gregorian_day(day: i64) -> Option<i64> {
    /// The Julian 1 March of the year 0, which starts a cycle of four years that ends on a leap day.
    const CYCLE_START: i64 = -719_470;
    const CYCLE_DAYS: i64 = 4 * 365 + 1;
    if day >= FIRST_GREGORIAN_DAY {
        return Some(day);
    }
    let cycles = (day - CYCLE_START).div_euclid(CYCLE_DAYS);
    let day_of_cycle = (day - CYCLE_START).rem_euclid(CYCLE_DAYS);
    let year_of_cycle = (day_of_cycle / 365).min(3);
    let march = NaiveDate::from_ymd_opt(i32::try_from(4 * cycles + year_of_cycle).ok()?, 3, 1)?;
    Some((march - NaiveDate::default()).num_days() + day_of_cycle - 365 * year_of_cycle)
}
