//! Time zones, from the newest zone data that `jiff` bundles.

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::{Error, Result};

/// The calendar repeats after 400 years, and with it the rules of a zone far in the past or the future.
const CYCLE_SECONDS: i64 = 146_097 * 86_400;

/// A time zone.
#[derive(Clone, Debug)]
pub struct Zone {
    rules: TimeZone,
    name: String,
    /// The seconds that it is ahead of UTC, if that never changes.
    fixed_offset: Option<i64>,
}

/// The instant that stands for `seconds` after 1970 within the years that `jiff` covers.
fn covered(seconds: i64) -> Timestamp {
    let seconds =
        if seconds > 10 * CYCLE_SECONDS { 10 * CYCLE_SECONDS + seconds % CYCLE_SECONDS } else { seconds };
    Timestamp::from_second(seconds.max(-10 * CYCLE_SECONDS)).unwrap_or_default()
}

/// The seconds of an offset such as `+08`, `+0800` or `+08:00`.
fn offset_seconds(text: &str) -> Option<i32> {
    let digits = text.strip_prefix(['+', '-'])?.replacen(':', "", 1);
    let number: i32 = digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
    let (hours, minutes) = match digits.len() {
        2 => (number, 0),
        4 => (number / 100, number % 100),
        _ => return None,
    };
    (hours < 24 && minutes < 60)
        .then(|| (hours * 60 + minutes) * if text.starts_with('-') { -60 } else { 60 })
}

impl Zone {
    /// The zone with a name such as `Europe/Berlin`, in any letter case, or with an offset such as `+08:00`.
    pub fn named(name: &str) -> Result<Self> {
        let fixed =
            offset_seconds(name).and_then(|seconds| Offset::from_seconds(seconds).ok()).map(TimeZone::fixed);
        let rules = fixed.or_else(|| TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()));
        let rules = rules.ok_or_else(|| {
            Error::invalid(format!("'{name}' is no time zone, such as 'Europe/Berlin' or '+08:00'"))
        })?;
        let fixed_offset = rules.to_fixed_offset().ok().map(|offset| offset.seconds().into());
        Ok(Self {
            name: rules.iana_name().filter(|_| !name.starts_with(['+', '-'])).unwrap_or(name).to_owned(),
            rules,
            fixed_offset,
        })
    }

    /// Its rules, for the libraries that take them.
    pub fn rules(&self) -> &TimeZone {
        &self.rules
    }

    /// Its name, as the zone data spells it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The seconds that it is ahead of UTC, so many seconds after 1970.
    pub fn offset_at(&self, utc_seconds: i64) -> i64 {
        self.fixed_offset.unwrap_or_else(|| self.rules.to_offset(covered(utc_seconds)).seconds().into())
    }

    /// What its clock shows at an instant. Both are counted in ticks, of which a second has so many.
    pub fn to_local(&self, ticks: i64, ticks_per_second: i64) -> Option<i64> {
        ticks.checked_add(self.offset_at(ticks.div_euclid(ticks_per_second)) * ticks_per_second)
    }

    /// The instant at which its clock shows a time. One that is skipped or repeated takes the offset from before the change.
    pub fn to_instant(&self, ticks: i64, ticks_per_second: i64) -> Option<i64> {
        let offset = self.fixed_offset.unwrap_or_else(|| {
            let clock = TimeZone::UTC.to_datetime(covered(ticks.div_euclid(ticks_per_second)));
            let (AmbiguousOffset::Unambiguous { offset: before }
            | AmbiguousOffset::Gap { before, .. }
            | AmbiguousOffset::Fold { before, .. }) = self.rules.to_ambiguous_timestamp(clock).offset();
            before.seconds().into()
        });
        ticks.checked_sub(offset * ticks_per_second)
    }
}
