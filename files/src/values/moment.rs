//! Dates and times as people write them.

use chrono::format::{Parsed, StrftimeItems};
use chrono::{Month, NaiveDate, NaiveTime, Timelike};

const SECOND_NANOS: i64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Moment {
    pub days: i32,
    /// The time of day.
    pub nanos: Option<i64>,
    pub offset_seconds: Option<i32>,
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    /// A number of `lengths` digits.
    #[inline]
    fn number(&mut self, lengths: std::ops::RangeInclusive<usize>) -> Option<u32> {
        let length = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.0.split_at(lengths.contains(&length).then_some(length)?);
        self.0 = rest;
        Some(digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')))
    }

    #[inline]
    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(*first)
    }

    fn skip(&mut self, bytes: &[u8]) {
        while self.one_of(bytes).is_some() {}
    }

    /// Steps over the first of `words` that comes, in any letter case.
    fn word(&mut self, words: &[&str]) -> Option<usize> {
        let comes = |word: &&str| {
            self.0.get(..word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word.as_bytes()))
        };
        words.iter().position(comes).inspect(|&found| self.0 = &self.0[words[found].len()..])
    }

    fn month_name(&mut self) -> Option<u32> {
        let (name, rest) =
            self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let name = std::str::from_utf8(name).ok()?;
        let month: Month = if name.eq_ignore_ascii_case("sept") { "sep" } else { name }.parse().ok()?;
        self.0 = rest;
        self.skip(b" .-/,");
        Some(month.number_from_month())
    }

    fn date(&mut self, is_day_first: Option<bool>) -> Option<NaiveDate> {
        let [year, month, day] = if let Some(year) = self.number(4..=4) {
            let between = [self.one_of(b"-/.")?];
            let month = self.number(1..=2)?;
            self.one_of(&between)?;
            [year, month, self.number(1..=2)?]
        } else if let Some(first) = self.number(1..=2) {
            let between = [self.one_of(b"-/. ")?];
            self.skip(b" ");
            if let Some(month) = self.month_name() {
                [self.number(4..=4)?, month, first]
            } else {
                let second = self.number(1..=2).filter(|_| between != *b" ")?;
                self.one_of(&between)?;
                self.skip(b" ");
                let year = self.number(4..=4)?;
                // With dots, the day comes first everywhere.
                let is_day_first = is_day_first.or((between == *b".").then_some(true))?;
                if is_day_first { [year, second, first] } else { [year, first, second] }
            }
        } else {
            let (month, day) = (self.month_name()?, self.number(1..=2)?);
            self.word(&["st", "nd", "rd", "th"]);
            self.skip(b" ,-/");
            [self.number(4..=4)?, month, day]
        };
        NaiveDate::from_ymd_opt(year as i32, month, day)
    }

    fn time(&mut self) -> Option<i64> {
        let mut hour = self.number(1..=2)?;
        self.one_of(b":")?;
        let minute = self.number(2..=2)?;
        let second = self.one_of(b":").map_or(Some(0), |_| self.number(2..=2))?;
        let mut nanos = 0;
        if self.one_of(b".,").is_some() {
            let before = self.0.len();
            nanos = self.number(1..=9)? * 10u32.pow(9 - (before - self.0.len()) as u32);
        }
        self.word(&[" ", "\u{202f}"]);
        if let Some(half) = self.word(&["am", "pm"]) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as u32)?;
            self.skip(b" ");
        }
        NaiveTime::from_hms_nano_opt(hour, minute, second, nanos).map(nanos_of)
    }

    /// The offset, if there is one.
    fn offset(&mut self) -> Option<Option<i32>> {
        let utc = self.word(&["z", "utc", "gmt"]).map(|_| 0);
        let Some(sign) = self.one_of(b"+-") else { return Some(utc) };
        let [hours, minutes] = match self.number(4..=4) {
            Some(both) => [both / 100, both % 100],
            None => [self.number(1..=2)?, self.one_of(b":").map_or(Some(0), |_| self.number(2..=2))?],
        };
        let seconds = (hours < 24 && minutes < 60).then_some((hours * 3600 + minutes * 60) as i32)?;
        Some(Some(if sign == b'-' { -seconds } else { seconds }))
    }
}

fn nanos_of(time: NaiveTime) -> i64 {
    i64::from(time.num_seconds_from_midnight()) * SECOND_NANOS + i64::from(time.nanosecond())
}

impl Moment {
    /// A date with a year of four digits, perhaps with a time and an offset. Without `is_day_first`, it
    /// reads none that needs it.
    #[inline]
    pub fn read(text: &str, is_day_first: Option<bool>) -> Option<Self> {
        let mut reader = Reader(text.as_bytes());
        let days = reader.date(is_day_first)?.to_epoch_days();
        if reader.0.is_empty() {
            return Some(Self { days, nanos: None, offset_seconds: None });
        }
        reader.one_of(b"Tt ,")?;
        reader.skip(b" ");
        let (nanos, offset_seconds) = (Some(reader.time()?), reader.offset()?);
        reader.0.is_empty().then_some(Self { days, nanos, offset_seconds })
    }

    /// By a pattern of `strftime`, after which a time may follow if it has none.
    pub fn read_by(pattern: &str, text: &str) -> Option<Self> {
        let mut parsed = Parsed::new();
        let rest =
            chrono::format::parse_and_remainder(&mut parsed, text, StrftimeItems::new(pattern)).ok()?;
        let (mut nanos, mut offset_seconds) = (parsed.to_naive_time().ok().map(nanos_of), parsed.offset());
        let mut reader = Reader(rest.as_bytes());
        if parsed.hour_mod_12().is_some() {
            nanos?;
        } else if reader.one_of(b"T ").is_some() {
            (nanos, offset_seconds) = (Some(reader.time()?), reader.offset()?);
        }
        let days = parsed.to_naive_date().ok()?.to_epoch_days();
        reader.0.is_empty().then_some(Self { days, nanos, offset_seconds })
    }

    /// Since 1970, on the clock that it was written by.
    pub fn local_nanos(self) -> i128 {
        i128::from(self.days) * 86_400 * i128::from(SECOND_NANOS) + i128::from(self.nanos.unwrap_or(0))
    }
}

/// The days since 1970 of `2024-01-31`.
#[inline(always)]
pub(super) fn iso_date(text: &[u8]) -> Option<i32> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = text else { return None };
    let digits = [y1, y2, y3, y4, m1, m2, d1, d2].map(|byte| u32::from(byte.wrapping_sub(b'0')));
    let pair = |at: usize| 10 * digits[at] + digits[at + 1];
    let date = NaiveDate::from_ymd_opt((100 * pair(0) + pair(2)) as i32, pair(4), pair(6));
    date.filter(|_| digits.iter().all(|digit| *digit < 10)).map(|date| date.to_epoch_days())
}

/// The nanoseconds since midnight.
pub(super) fn time_of_day(text: &str) -> Option<i64> {
    let mut reader = Reader(text.as_bytes());
    reader.time().filter(|_| reader.0.is_empty())
}
