//! The times of a schedule, in microseconds since 1970.
//!
//! When the clocks go forward, a fixed time in the gap is due as the gap ends. When they go back, a fixed time that occurs
//! twice is due the first time. An expression with `*` or a step in its time of day follows the time that really passes.
//! An interval of whole days keeps its time of day.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::{Timestamp, ZonedDateTime};
use lakebed_format::zone::Zone;
use lakebed_format::{Error, Result};
use lakebed_syntax::{ScheduleClause, duration_text, parse_schedule};
use lakebed_txlog::{Activity, JobSettings, Schedule};

const SECOND_MICROS: i64 = 1_000_000;
const DAY_MICROS: i64 = 86_400 * SECOND_MICROS;

enum Rule {
    /// Its length, and the zone on whose clock that is measured, if it has whole days.
    Interval(i64, Option<Zone>),
    Cron(Box<Cron>, Zone),
}

/// A schedule that has been parsed.
pub struct Calendar {
    rule: Rule,
    /// Intervals count from this time, and nothing up to it is due.
    start_micros: i64,
}

fn parse_cron(expression: &str) -> Result<Cron> {
    let parser = CronParser::builder()
        .seconds(Seconds::Optional)
        .year(Year::Disallowed)
        .sloppy_ranges(true)
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    parser.build().parse(expression).map_err(|cause| {
        Error::invalid(format!(
            "'{expression}' is no cron expression, which has five fields, or six with the seconds first: {cause}"
        ))
    })
}

/// The schedule that `clause` states at `now_micros`, in a session with `time_zone`.
pub(crate) fn schedule_of(clause: &ScheduleClause, time_zone: &str, now_micros: i64) -> Result<Schedule> {
    let text = match clause {
        ScheduleClause::Interval(micros) => return Ok(Schedule::Interval(*micros)),
        ScheduleClause::Cron(text) => text,
    };
    let (fields, last) = text.rsplit_once(' ').unwrap_or_default();
    let (expression, zone) = match Zone::named(last) {
        Ok(zone) => (fields, zone.name().to_owned()),
        Err(error)
            if last.starts_with(char::is_alphabetic)
                && parse_cron(fields).is_ok()
                && parse_cron(text).is_err() =>
        {
            return Err(error);
        }
        Err(_) => (text.as_str(), time_zone.to_owned()),
    };
    let schedule = Schedule::Cron { expression: expression.to_owned(), zone };
    match Calendar::new(&schedule, time_zone, now_micros)?.next_after(now_micros) {
        Some(_) => Ok(schedule),
        None => Err(Error::invalid(format!("no day matches the cron expression '{expression}'"))),
    }
}

/// What follows `SCHEDULE =`, without the quotes.
pub(crate) fn schedule_text(schedule: &Schedule) -> String {
    match schedule {
        Schedule::Interval(micros) => duration_text(*micros),
        Schedule::Cron { expression, zone } => format!("USING CRON {expression} {zone}"),
    }
}

/// The whole second at or before `micros`, on the clock of `zone`.
fn zoned(micros: i64, zone: &Zone) -> Option<ZonedDateTime> {
    Some(ZonedDateTime::new(
        Timestamp::from_second(micros.div_euclid(SECOND_MICROS)).ok()?,
        zone.rules().clone(),
    ))
}

impl Calendar {
    fn new(schedule: &Schedule, time_zone: &str, start_micros: i64) -> Result<Self> {
        let rule = match schedule {
            Schedule::Interval(micros) => Rule::Interval(
                SECOND_MICROS.max(*micros),
                (micros % DAY_MICROS == 0).then(|| Zone::named(time_zone)).transpose()?,
            ),
            Schedule::Cron { expression, zone } => {
                Rule::Cron(Box::new(parse_cron(expression)?), Zone::named(zone)?)
            }
        };
        Ok(Self { rule, start_micros })
    }

    /// The calendar of a task, a quality rule or an alert, if that is active and has a schedule.
    pub fn of(settings: &JobSettings) -> Result<Option<Self>> {
        let (Some(schedule), Activity::Resumed(micros)) = (&settings.schedule, settings.activity) else {
            return Ok(None);
        };
        Self::new(schedule, &settings.time_zone, micros - micros.rem_euclid(SECOND_MICROS)).map(Some)
    }

    /// The ends of the intervals of `length` that lie around `micros`, in order.
    fn ends_around(&self, micros: i64, length: i64, zone: Option<&Zone>) -> impl Iterator<Item = i64> {
        let count = micros.saturating_sub(self.start_micros) / length;
        ((count - 1).max(1)..=count + 2).filter_map(move |count| {
            let passed = count.checked_mul(length)?;
            let Some(zone) = zone else { return self.start_micros.checked_add(passed) };
            zone.to_instant(
                zone.to_local(self.start_micros, SECOND_MICROS)?.checked_add(passed)?,
                SECOND_MICROS,
            )
        })
    }

    /// The first time after `micros`.
    pub fn next_after(&self, micros: i64) -> Option<i64> {
        let after = micros.max(self.start_micros);
        match &self.rule {
            Rule::Interval(length, zone) => {
                self.ends_around(after, *length, zone.as_ref()).find(|end| *end > after)
            }
            Rule::Cron(cron, zone) => Some(
                cron.find_next_occurrence(&zoned(after, zone)?, false).ok()?.timestamp().as_microsecond(),
            ),
        }
    }

    /// The latest time that has come since the time `dealt_with`, if any has. It stands for all that were missed.
    pub fn latest_due(&self, dealt_with: Option<i64>, now_micros: i64) -> Option<i64> {
        let first = self.next_after(dealt_with.unwrap_or(i64::MIN)).filter(|first| *first <= now_micros)?;
        if self.next_after(first).is_none_or(|second| second > now_micros) {
            return Some(first);
        }
        let latest = match &self.rule {
            Rule::Interval(length, zone) => self
                .ends_around(now_micros, *length, zone.as_ref())
                .filter(|end| *end <= now_micros)
                .last()?,
            Rule::Cron(cron, zone) => cron
                .find_previous_occurrence(&zoned(now_micros, zone)?, true)
                .ok()?
                .timestamp()
                .as_microsecond(),
        };
        Some(latest.max(first))
    }
}

/// The times of `schedule` from `first` to `last`, both included. Intervals count from `first`.
pub(crate) fn times_between(
    schedule: &Schedule,
    time_zone: &str,
    [first, last]: [i64; 2],
) -> Result<impl Iterator<Item = i64>> {
    let is_interval = matches!(schedule, Schedule::Interval(_));
    let calendar =
        Calendar::new(schedule, time_zone, if is_interval { first } else { first.saturating_sub(1) })?;
    let start = if is_interval { Some(first) } else { calendar.next_after(i64::MIN) };
    let times = std::iter::successors(start, move |time| calendar.next_after(*time));
    Ok(times.take_while(move |time| *time <= last))
}

/// The times of the schedule `text`, if it is resumed at `now_micros` by a session with `time_zone`.
pub(crate) fn coming_times(
    text: &str,
    time_zone: &str,
    now_micros: i64,
) -> Result<impl Iterator<Item = i64> + use<>> {
    let schedule = schedule_of(&parse_schedule(text)?, time_zone, now_micros)?;
    let calendar = Calendar::new(&schedule, time_zone, now_micros - now_micros.rem_euclid(SECOND_MICROS))?;
    Ok(std::iter::successors(calendar.next_after(now_micros), move |time| calendar.next_after(*time)))
}
