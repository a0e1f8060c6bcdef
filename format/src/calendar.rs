//! The proleptic Gregorian calendar, over the whole range of a 64-bit timestamp.

/// Microseconds in a day.
pub const DAY_MICROS: i64 = 86_400_000_000;

/// The year, month and day of the month that lie `days` after 1970-01-01.
pub fn civil_date(days: i64) -> (i64, u32, u32) {
    // The calendar repeats every 400 years. Years are counted from March, so that a leap day is the last of its year.
    const CYCLE_DAYS: i64 = 146_097;
    const DAYS_BEFORE_1970: i64 = 719_468;
    let day_of_cycle = days.rem_euclid(CYCLE_DAYS) + DAYS_BEFORE_1970;
    let quarter_days = 4 * day_of_cycle as u32 + 3;
    let (century, of_century) = (quarter_days / CYCLE_DAYS as u32, (quarter_days % CYCLE_DAYS as u32) | 3);
    let (year, day_of_year) = (100 * century + of_century / 1461, of_century % 1461 / 4);
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    (i64::from(year + month / 10) + 400 * days.div_euclid(CYCLE_DAYS), (month + 2) % 12 + 1, day)
}

/// The number of days of a `month`, which counts from 1.
pub fn days_in_month(year: i64, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Adds `mark`, and `number` with at least so many `digits`. `format!` takes several times as long.
fn push_number(mark: &str, number: u64, digits: usize, text: &mut String) {
    let mut buffer = itoa::Buffer::new();
    let written = buffer.format(number);
    text.extend(mark.chars().chain(std::iter::repeat_n('0', digits.saturating_sub(written.len()))));
    written.bytes().for_each(|digit| text.push(digit.into()));
}

/// `2024-01-15`.
pub fn date_text(days: i64) -> String {
    let ((year, month, day), mut text) = (civil_date(days), String::with_capacity(32));
    let sign = match year {
        ..0 => "-",
        10_000.. => "+",
        _ => "",
    };
    push_number(sign, year.unsigned_abs(), 4, &mut text);
    push_number("-", month.into(), 2, &mut text);
    push_number("-", day.into(), 2, &mut text);
    text
}

/// `2024-01-15 10:30:00`, with a fraction of 3, 6 or 9 digits only where there is one.
pub fn timestamp_text(ticks: i64, ticks_per_second: i64) -> String {
    let seconds = ticks.div_euclid(ticks_per_second);
    let nanos = (ticks.rem_euclid(ticks_per_second) * (1_000_000_000 / ticks_per_second)) as u64;
    let (mut text, time) = (date_text(seconds.div_euclid(86_400)), seconds.rem_euclid(86_400) as u64);
    push_number(" ", time / 3600, 2, &mut text);
    push_number(":", time / 60 % 60, 2, &mut text);
    push_number(":", time % 60, 2, &mut text);
    match nanos {
        0 => {}
        _ if nanos.is_multiple_of(1_000_000) => push_number(".", nanos / 1_000_000, 3, &mut text),
        _ if nanos.is_multiple_of(1000) => push_number(".", nanos / 1000, 6, &mut text),
        _ => push_number(".", nanos, 9, &mut text),
    }
    text
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, NaiveDate, TimeDelta};

    use super::*;

    #[test]
    fn dates_are_those_of_chrono() {
        for days in (-150_000..150_000).chain((-90_000_000..90_000_000).step_by(9973)) {
            let date = NaiveDate::default() + TimeDelta::days(days);
            assert_eq!(civil_date(days), (date.year().into(), date.month(), date.day()));
            assert_eq!(days_in_month(date.year().into(), date.month()), u32::from(date.num_days_in_month()));
            assert_eq!(date_text(days), date.to_string());
        }
    }
}
