//! Date patterns in the spellings of Java, PostgreSQL and Snowflake, `strftime` and MySQL.
//!
//! A pattern is read in the one family in which it makes sense: minutes go with hours or seconds, and months
//! with days or years. If two families make sense and differ, that is an error.

use std::fmt::Write;

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, Days, FixedOffset, NaiveDate, NaiveDateTime, Timelike};

use crate::{Error, Result};

/// One part of a pattern.
#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Text(String),
    /// A field, in the spelling of `chrono`'s `strftime`.
    Field(String),
    /// A name in capitals, such as `MAR`.
    Capitals(String),
    /// A name in small letters.
    Small(String),
    /// So many digits of the fraction of a second.
    Fraction(u32),
    /// A field that `chrono` lacks. It can be written, and not read.
    Computed(Computed),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Computed {
    /// The week from Monday, where the first has four days in the year and those before it are 0.
    MondayWeek,
    /// The week from Sunday, where the days before the first belong to the last of the year before.
    SundayWeek,
    /// The year of that week.
    SundayWeekYear,
    /// The week from the weekday on which the year starts.
    YearDayWeek,
    /// The day of the week, from 1 for Sunday.
    Weekday,
    /// The `st`, `nd`, `rd` or `th` of the day of the month.
    DaySuffix,
}

impl Computed {
    fn text(self, date: NaiveDate) -> String {
        let sunday = date - Days::new(date.weekday().num_days_from_sunday().into());
        match self {
            Self::MondayWeek => {
                format!("{:02}", (date.ordinal() + 10 - date.weekday().number_from_monday()) / 7)
            }
            Self::SundayWeek => format!("{:02}", sunday.ordinal0() / 7 + 1),
            Self::SundayWeekYear => format!("{:04}", sunday.year()),
            Self::YearDayWeek => format!("{:02}", date.ordinal0() / 7 + 1),
            Self::Weekday => date.weekday().number_from_sunday().to_string(),
            Self::DaySuffix => match date.day() {
                1 | 21 | 31 => "st",
                2 | 22 => "nd",
                3 | 23 => "rd",
                _ => "th",
            }
            .to_owned(),
        }
    }
}

/// What a field tells.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
    /// A whole date or time, which goes with no single field of one.
    Whole,
    /// A whole date, which goes only with a time of day.
    Date,
    /// A whole time of day.
    Clock,
    Week,
    WeekdayNumber,
    Other,
}

/// One of the two families whose fields start with `%`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    /// That of C, Python and DuckDB.
    Strftime,
    /// That of MySQL.
    MySql,
}

/// A pattern that has been understood.
#[derive(Clone, Debug, PartialEq)]
pub struct DatePattern(Vec<Piece>);

/// PostgreSQL's and Snowflake's fields, longer ones first. `HH` counts to 12 only beside AM or PM.
const POSTGRES: [(&str, &str); 25] = [
    ("YYYY", "%Y"),
    ("IYYY", "%G"),
    ("YY", "%y"),
    ("MONTH", "%B"),
    ("MMMM", "%B"),
    ("MON", "%b"),
    ("MM", "%m"),
    ("MI", "%M"),
    ("MS", "%3f"),
    ("DAY", "%A"),
    ("DY", "%a"),
    ("DDD", "%j"),
    ("DD", "%d"),
    ("HH24", "%H"),
    ("HH12", "%I"),
    ("HH", "%H"),
    ("SS", "%S"),
    ("US", "%6f"),
    ("AM", "%p"),
    ("PM", "%p"),
    ("IW", "%V"),
    ("ID", "%u"),
    ("TZH:TZM", "%:z"),
    ("OF", "%:z"),
    ("Q", "%q"),
];

/// MySQL's fields that differ from `strftime`'s.
const MYSQL: [(char, &str); 11] = [
    ('i', "%M"),
    ('M', "%B"),
    ('s', "%S"),
    ('h', "%I"),
    ('c', "%-m"),
    ('e', "%-d"),
    ('k', "%-H"),
    ('l', "%-I"),
    ('W', "%A"),
    ('v', "%V"),
    ('x', "%G"),
];

fn field(spelling: &str) -> Piece {
    match spelling {
        "%3f" => Piece::Fraction(3),
        "%f" | "%6f" => Piece::Fraction(6),
        "%9f" => Piece::Fraction(9),
        "%h" => Piece::Field("%b".to_owned()),
        _ => Piece::Field(spelling.to_owned()),
    }
}

/// The pieces of a pattern, or the character that the family does not know.
type Reading = Result<Vec<Piece>, char>;

fn read_java(pattern: &str) -> Reading {
    let mut pieces = Vec::new();
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        if let Some((quoted, after)) = rest.strip_prefix('\'').and_then(|after| after.split_once('\'')) {
            pieces.push(Piece::Text(if quoted.is_empty() { "'" } else { quoted }.to_owned()));
            rest = after;
            continue;
        }
        let count = if first.is_ascii_alphabetic() {
            rest.len() - rest.trim_start_matches(first).len()
        } else {
            first.len_utf8()
        };
        let has_seconds = pieces.iter().any(|piece| meaning(piece) == Some(Meaning::Second));
        pieces.push(match (first, count) {
            // These are PostgreSQL's quotes around text, and its short name of the weekday.
            ('"', _) if rest[1..].starts_with(char::is_alphabetic) => return Err(first),
            ('D', 1) if rest[1..].starts_with(['y', 'Y', 'a', 'A']) => return Err(first),
            _ if !first.is_ascii_alphanumeric() => Piece::Text(first.to_string()),
            ('y' | 'Y' | 'u', 2) => field("%y"),
            ('y' | 'Y' | 'u', _) => field("%Y"),
            ('M' | 'L', 1..=4) => field(["%-m", "%m", "%b", "%B"][count - 1]),
            ('d', 1..=2) => field(["%-d", "%d"][count - 1]),
            ('D', 1..=3) => field(["%-j", "%d", "%j"][count - 1]),
            ('H', 1..=2) => field(["%-H", "%H"][count - 1]),
            ('h', 1..=2) => field(["%-I", "%I"][count - 1]),
            ('m', 1..=2) => field(["%-M", "%M"][count - 1]),
            ('s', 1..=2) => field(["%-S", "%S"][count - 1]),
            ('S', 2) if !has_seconds => field("%S"),
            ('S', 1..=9) => Piece::Fraction(count as u32),
            ('E', 1..=4) => field(if count == 4 { "%A" } else { "%a" }),
            ('a', 1) => field("%p"),
            ('Q' | 'q', 1) => field("%q"),
            ('Z' | 'X' | 'x', 1..=3) => field(if count == 3 && first != 'Z' { "%:z" } else { "%z" }),
            // A digit after HH belongs to PostgreSQL's HH24 or HH12.
            _ if first.is_ascii_digit() && !pattern.to_uppercase().contains(&format!("HH{first}")) => {
                Piece::Text(first.to_string())
            }
            _ => return Err(first),
        });
        rest = &rest[count..];
    }
    Ok(pieces)
}

fn read_postgres(pattern: &str) -> Reading {
    let capitals = pattern.to_ascii_uppercase();
    let has_meridiem = capitals.contains("AM") || capitals.contains("PM");
    let mut pieces = Vec::new();
    let mut is_unpadded = false;
    let mut at = 0;
    while let Some(first) = pattern[at..].chars().next() {
        let rest = &capitals[at..];
        let digits =
            rest.strip_prefix("FF").map(|after| after.chars().next().and_then(|digit| digit.to_digit(10)));
        let (piece, length) = if let Some((quoted, _)) =
            pattern[at..].strip_prefix('"').and_then(|after| after.split_once('"'))
        {
            (Piece::Text(quoted.to_owned()), quoted.len() + 2)
        } else if rest.starts_with("FM") {
            is_unpadded = true;
            at += 2;
            continue;
        } else if let Some(digits) = digits {
            (Piece::Fraction(digits.unwrap_or(9)), 2 + usize::from(digits.is_some()))
        } else if let Some((name, spelling)) = POSTGRES.iter().find(|(name, _)| rest.starts_with(name)) {
            let written = &pattern[at..at + name.len()];
            let spelling = if *name == "HH" && has_meridiem { "%I" } else { spelling };
            let piece = match spelling {
                "%B" | "%b" | "%A" | "%a" if written == *name && *name != "MMMM" => {
                    Piece::Capitals(spelling.to_owned())
                }
                "%B" | "%b" | "%A" | "%a" | "%p" if written == name.to_lowercase() => {
                    Piece::Small(spelling.to_owned())
                }
                "%m" | "%d" | "%H" | "%I" | "%M" | "%S" | "%j" if is_unpadded => {
                    field(&spelling.replace('%', "%-"))
                }
                _ => field(spelling),
            };
            is_unpadded = false;
            (piece, name.len())
        } else if rest.starts_with("WW") {
            (Piece::Computed(Computed::YearDayWeek), 2)
        } else if rest.starts_with('D') {
            (Piece::Computed(Computed::Weekday), 1)
        } else if pattern[at..].starts_with("th") && pieces.last().and_then(meaning) == Some(Meaning::Day) {
            (Piece::Computed(Computed::DaySuffix), 2)
        } else if first.is_ascii_alphabetic() && first != 'T' || first == '\'' {
            return Err(first);
        } else {
            (Piece::Text(first.to_string()), first.len_utf8())
        };
        pieces.push(piece);
        at += length;
    }
    Ok(pieces)
}

fn read_percents(pattern: &str, is_mysql: bool) -> Reading {
    let mut pieces = Vec::new();
    let mut rest = pattern;
    while let Some((text, after)) = rest.split_once('%') {
        pieces.extend(text.chars().map(|letter| Piece::Text(letter.to_string())));
        let (end, letter) =
            after.char_indices().find(|(_, letter)| !"-_.:#0123456789".contains(*letter)).ok_or('%')?;
        let (written, remaining) = after.split_at(end + letter.len_utf8());
        let spelling = format!("%{written}");
        let of_mysql = MYSQL.iter().find(|(own, _)| is_mysql && *own == letter);
        pieces.extend((is_mysql && letter == 'D').then(|| field("%-d")));
        pieces.push(match of_mysql {
            _ if is_mysql && (end > 0 || letter == 'F') => return Err(letter),
            None if is_mysql && letter == 'u' => Piece::Computed(Computed::MondayWeek),
            None if is_mysql && letter == 'V' => Piece::Computed(Computed::SundayWeek),
            None if is_mysql && letter == 'X' => Piece::Computed(Computed::SundayWeekYear),
            None if is_mysql && letter == 'D' => Piece::Computed(Computed::DaySuffix),
            Some((_, spelling)) => field(spelling),
            None if letter == '%' => Piece::Text("%".to_owned()),
            None if StrftimeItems::new(&spelling).parse().is_ok() => field(&spelling),
            None => return Err(letter),
        });
        rest = remaining;
    }
    pieces.extend(rest.chars().map(|letter| Piece::Text(letter.to_string())));
    Ok(pieces)
}

fn meaning(piece: &Piece) -> Option<Meaning> {
    let spelling = match piece {
        Piece::Field(spelling) | Piece::Capitals(spelling) | Piece::Small(spelling) => spelling,
        Piece::Text(_) | Piece::Computed(Computed::DaySuffix) => return None,
        Piece::Fraction(_) => return Some(Meaning::Other),
        Piece::Computed(Computed::Weekday) => return Some(Meaning::WeekdayNumber),
        Piece::Computed(Computed::SundayWeekYear) => return Some(Meaning::Year),
        Piece::Computed(_) => return Some(Meaning::Week),
    };
    Some(match spelling.chars().next_back()? {
        'Y' | 'y' | 'G' => Meaning::Year,
        'm' | 'b' | 'B' => Meaning::Month,
        'd' | 'e' => Meaning::Day,
        'H' | 'I' | 'k' | 'l' => Meaning::Hour,
        'M' => Meaning::Minute,
        'S' => Meaning::Second,
        's' | 'c' => Meaning::Whole,
        'x' | 'v' | 'D' | 'F' => Meaning::Date,
        'X' => Meaning::Clock,
        'U' | 'V' | 'W' => Meaning::Week,
        'u' => Meaning::WeekdayNumber,
        _ => Meaning::Other,
    })
}

/// Whether each field stands among those that it goes with.
fn makes_sense(pieces: &[Piece]) -> bool {
    use Meaning::*;
    let fields: Vec<(usize, Meaning)> =
        pieces.iter().enumerate().filter_map(|(at, piece)| Some((at, meaning(piece)?))).collect();
    let is_colon = |at: Option<usize>| {
        at.and_then(|at| pieces.get(at)).is_some_and(|piece| *piece == Piece::Text(":".to_owned()))
    };
    // MySQL's week from Sunday is only ever written with its own year, and the other way round.
    let has_computed = |wanted| pieces.contains(&Piece::Computed(wanted));
    has_computed(Computed::SundayWeek) == has_computed(Computed::SundayWeekYear)
        && fields.iter().enumerate().all(|(place, &(at, own))| {
            let neighbours = [place.checked_sub(1), Some(place + 1)].map(|other| fields.get(other?));
            let has =
                |wanted: &[Meaning]| neighbours.iter().flatten().any(|(_, other)| wanted.contains(other));
            let is_repeated =
                neighbours[0].is_some_and(|(before, _)| before + 1 == at && pieces[*before] == pieces[at]);
            !is_repeated
                && match own {
                    Minute => fields.len() == 1 || has(&[Hour, Second]),
                    Month if has(&[Hour, Minute, Second]) => {
                        has(&[Year, Day]) && !is_colon(at.checked_sub(1)) && !is_colon(Some(at + 1))
                    }
                    Second => !has(&[Second]),
                    Whole => !has(&[Year, Month, Day, Hour, Minute, Second]),
                    Date => !has(&[Year, Month, Day, Date, Week]),
                    Clock => !has(&[Week]),
                    WeekdayNumber => {
                        !has(&[Year, Month])
                            || has(&[Week, Day])
                            || fields.iter().any(|(_, other)| *other == Day)
                    }
                    Year | Month | Day | Hour | Week | Other => true,
                }
        })
}

/// The most important of the ways in which `pieces` are a less likely reading: a field that comes twice.
fn repeats(pieces: &[Piece]) -> usize {
    let meanings: Vec<Meaning> =
        pieces.iter().filter_map(meaning).filter(|meaning| *meaning != Meaning::Other).collect();
    meanings.iter().enumerate().filter(|(place, meaning)| meanings[..*place].contains(meaning)).count()
}

impl DatePattern {
    /// Understands `pattern`.
    pub fn new(pattern: &str) -> Result<Self> {
        Self::preferring(pattern, None)
    }

    /// Understands `pattern`, and reads it in the family `home` if it makes sense there.
    pub fn preferring(pattern: &str, home: Option<Family>) -> Result<Self> {
        let has_percents = pattern.contains('%');
        let readings = match has_percents {
            true => [read_percents(pattern, false), read_percents(pattern, true)],
            false => [read_java(pattern), read_postgres(pattern)],
        };
        let sensible =
            readings.each_ref().map(|reading| reading.as_ref().ok().filter(|pieces| makes_sense(pieces)));
        let [first, second] = match sensible {
            [Some(only), None] | [None, Some(only)] => return Ok(Self(only.clone())),
            [Some(first), Some(second)] => match home.filter(|_| has_percents) {
                Some(Family::Strftime) => return Ok(Self(first.clone())),
                Some(Family::MySql) => return Ok(Self(second.clone())),
                None => [first, second],
            },
            [None, None] => {
                let minutes =
                    if has_percents { "%M or %i, and months %m" } else { "mm or MI, and months MM" };
                return Err(match readings {
                    [Err(letter), Err(_)] => {
                        Error::unsupported(format!("the field {letter} of the date pattern '{pattern}'"))
                    }
                    [Err(letter @ 'Q'), _] => {
                        Error::unsupported(format!("the field {letter} of the date pattern '{pattern}'"))
                    }
                    _ => Error::invalid(format!(
                        "the date pattern '{pattern}' mixes up its fields; minutes are {minutes}"
                    )),
                });
            }
        };
        let meanings = |pieces: &[Piece]| pieces.iter().filter_map(meaning).collect::<Vec<_>>();
        if first == second || repeats(first) < repeats(second) {
            return Ok(Self(first.clone()));
        }
        // Where the two differ only in the space that `strftime` puts before one digit, there is none.
        if repeats(second) < repeats(first) || (has_percents && meanings(first) == meanings(second)) {
            return Ok(Self(second.clone()));
        }
        let families = if has_percents { "strftime and in MySQL" } else { "Java and in PostgreSQL" };
        Err(Error::invalid(format!(
            "the date pattern '{pattern}' has different meanings in {families}; write MM or MMMM for the month, MI for the minute, HH24 or HH12 for the hour, and EEEE for the weekday"
        )))
    }

    /// Whether it has a field of the time of day.
    pub fn has_time(&self) -> bool {
        let is_clock =
            |piece: &Piece| matches!(piece, Piece::Field(spelling) if spelling.ends_with(['T', 'R', 'r']));
        self.0.iter().any(|piece| {
            is_clock(piece)
                || matches!(
                    meaning(piece),
                    Some(Meaning::Hour | Meaning::Minute | Meaning::Second | Meaning::Whole)
                )
        })
    }

    /// The pattern in the spelling of `chrono`'s `strftime`.
    pub fn to_strftime(&self) -> String {
        let spelling = |piece: &Piece| match piece {
            Piece::Text(text) => text.replace('%', "%%"),
            Piece::Field(spelling) | Piece::Capitals(spelling) | Piece::Small(spelling) => spelling.clone(),
            Piece::Fraction(digits) => format!("%{}f", digits.next_multiple_of(3)),
            // No text fits this, as `chrono` knows no such field.
            Piece::Computed(_) => "%!".to_owned(),
        };
        self.0
            .iter()
            .map(spelling)
            .collect::<String>()
            .replace(".%3f", "%.f")
            .replace(".%6f", "%.f")
            .replace(".%9f", "%.f")
    }

    /// `time` as text.
    pub fn format(&self, time: &DateTime<FixedOffset>) -> Result<String> {
        let mut text = String::new();
        for piece in &self.0 {
            let start = text.len();
            let written = match piece {
                Piece::Text(own) => text.write_str(own),
                Piece::Field(spelling) | Piece::Capitals(spelling) | Piece::Small(spelling) => {
                    write!(text, "{}", time.format(spelling))
                }
                Piece::Computed(computed) => text.write_str(&computed.text(time.date_naive())),
                Piece::Fraction(digits) => {
                    text.write_str(&format!("{:09}", time.nanosecond())[..*digits as usize])
                }
            };
            written.map_err(|_| {
                Error::invalid(format!("the date pattern '{}' cannot be written", self.to_strftime()))
            })?;
            match piece {
                Piece::Capitals(_) => text[start..].make_ascii_uppercase(),
                Piece::Small(_) => text[start..].make_ascii_lowercase(),
                Piece::Text(_) | Piece::Field(_) | Piece::Fraction(_) | Piece::Computed(_) => {}
            }
        }
        Ok(text)
    }

    /// The time that `text` spells, and its offset in seconds if it has one. Missing fields are those of 1970-01-01 00:00.
    pub fn parse(&self, text: &str) -> Option<(NaiveDateTime, Option<i32>)> {
        let mut parsed = Parsed::new();
        let mut rest = text.trim();
        for piece in &self.0 {
            rest = match piece {
                Piece::Text(own) if own.trim().is_empty() => rest.trim_start(),
                Piece::Text(own) => rest.strip_prefix(own.as_str())?,
                Piece::Field(spelling) | Piece::Capitals(spelling) | Piece::Small(spelling) => {
                    parse_and_remainder(&mut parsed, rest, StrftimeItems::new(spelling)).ok()?
                }
                Piece::Computed(Computed::DaySuffix) => rest.get(2..)?,
                Piece::Computed(_) => return None,
                Piece::Fraction(_) => {
                    let (digits, after) =
                        rest.split_at(rest.bytes().take(9).take_while(u8::is_ascii_digit).count());
                    parsed
                        .set_nanosecond(digits.parse::<i64>().ok()? * 10i64.pow(9 - digits.len() as u32))
                        .ok()?;
                    after
                }
            };
        }
        let offset = parsed.offset().or(parsed.timestamp().map(|_| 0));
        if parsed.timestamp().is_none() {
            fill_in(&mut parsed);
        }
        Some((
            parsed.to_naive_datetime_with_offset(offset.unwrap_or(0)).ok().filter(|_| rest.is_empty())?,
            offset,
        ))
    }
}

/// Sets the fields that are missing. Setting one that was read fails and changes nothing.
fn fill_in(parsed: &mut Parsed) {
    if parsed.year_mod_100().is_none() && parsed.isoyear().is_none() {
        let _ = parsed.set_year(1970);
    }
    if parsed.to_naive_date().is_err() && parsed.ordinal().is_none() {
        let _ = parsed.set_month(1);
        let _ = parsed.set_day(1);
    }
    let _ = parsed.set_ampm(false);
    let _ = parsed.set_hour12(12);
    let _ = parsed.set_minute(0);
    let _ = parsed.set_second(0);
}
