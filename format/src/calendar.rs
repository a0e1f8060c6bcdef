//! The proleptic Gregorian calendar, over the whole range of a 64-bit timestamp.

/// Microseconds in a day.
pub const DAY_MICROS: i64 = 86_400_000_000;

/// The year, month and day of the month that lie `days` after 1970-01-01.
pub fn civil_date(days: i64) -> (i64, u32, u32) {
    use chrono::Datelike;
    // The calendar repeats every 400 years, and `chrono` stops short of a timestamp's range.
    const CYCLE_DAYS: i64 = 146_097;
    let within = chrono::NaiveDate::default() + chrono::Days::new(days.rem_euclid(CYCLE_DAYS) as u64);
    (i64::from(within.year()) + 400 * days.div_euclid(CYCLE_DAYS), within.month(), within.day())
}

/// `2024-01-15`.
pub fn date_text(days: i64) -> String {
    let (year, month, day) = civil_date(days);
    let sign = if year < 0 {
        "-"
    } else if year > 9999 {
        "+"
    } else {
        ""
    };
    format!("{sign}{:04}-{month:02}-{day:02}", year.abs())
}

/// `2024-01-15 10:30:00`, with a fraction of 3, 6 or 9 digits only where there is one.
pub fn timestamp_text(ticks: i64, ticks_per_second: i64) -> String {
    let seconds = ticks.div_euclid(ticks_per_second);
    let nanos = ticks.rem_euclid(ticks_per_second) * (1_000_000_000 / ticks_per_second);
    let (date, time) = (date_text(seconds.div_euclid(86_400)), seconds.rem_euclid(86_400));
    let fraction = match nanos {
        0 => String::new(),
        _ if nanos % 1_000_000 == 0 => format!(".{:03}", nanos / 1_000_000),
        _ if nanos % 1000 == 0 => format!(".{:06}", nanos / 1000),
        _ => format!(".{nanos:09}"),
    };
    format!("{date} {:02}:{:02}:{:02}{fraction}", time / 3600, time / 60 % 60, time % 60)
}
