//! The parts of a pattern, and whether they make sense beside each other.

use chrono::{Datelike, Days, NaiveDate};

/// One part of a pattern.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Piece {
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
pub(super) enum Computed {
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
    pub(super) fn text(self, date: NaiveDate) -> String {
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
pub(super) enum Meaning {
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

pub(super) fn meaning(piece: &Piece) -> Option<Meaning> {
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
pub(super) fn makes_sense(pieces: &[Piece]) -> bool {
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
pub(super) fn repeats(pieces: &[Piece]) -> usize {
    let meanings: Vec<Meaning> =
        pieces.iter().filter_map(meaning).filter(|meaning| *meaning != Meaning::Other).collect();
    meanings.iter().enumerate().filter(|(place, meaning)| meanings[..*place].contains(meaning)).count()
}
