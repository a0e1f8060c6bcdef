//! The narrowest type that holds some values without changing any.

use lakebed_format::{Field, Type, same_name};

use super::moment::time_of_day;
use super::number::non_finite;
use super::{Cell, Form, Spelling, json, trimmed};

/// JSON beneath so many levels stays text, as types nest no deeper.
const MAX_DEPTH: usize = 20;
/// Objects with more keys than this are maps.
const MAX_STRUCT_FIELDS: usize = 200;

/// The narrowest type that holds the cells that have been seen.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Guess {
    /// There was no value.
    #[default]
    Nothing,
    /// Truth values.
    Boolean,
    /// Numbers.
    Number(Numbers),
    /// Dates or timestamps.
    Moment {
        /// Whether one had a time of day.
        has_time: bool,
        /// Whether one had an offset from UTC.
        has_offset: bool,
        /// Whether one had more digits than microseconds have.
        has_nanos: bool,
    },
    /// Times of day.
    Time,
    /// Arrays, with the guess for their elements.
    Array(Box<Self>),
    /// Objects, with the guess for each key.
    Struct(Vec<(String, Self)>),
    /// Objects whose keys are data, with the guess for their values.
    Map(Box<Self>),
    /// Anything else.
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Numbers {
    /// The most digits before and after the point.
    extent: [u32; 2],
    fit_bigint: bool,
    fit_double: bool,
    are_whole: bool,
    /// Whether each might as well be a word or an identifier, as `inf` and `123 456` might.
    are_doubtful: bool,
}

impl Guess {
    /// The guess from one cell.
    pub fn of(cell: Cell<'_>, spelling: &Spelling) -> Self {
        Self::at_depth(cell, spelling, 0)
    }

    fn at_depth(cell: Cell<'_>, spelling: &Spelling, depth: usize) -> Self {
        let inner = |cell| Self::at_depth(cell, spelling, depth + 1);
        match (cell.form, cell.raw.as_bytes()) {
            (Form::Json, [b'[' | b'{', ..]) if depth == MAX_DEPTH => Self::Text,
            (Form::Json, [b'[', ..]) => json::elements(cell.raw).map_or(Self::Text, |elements| {
                Self::Array(Box::new(elements.into_iter().map(inner).fold(Self::Nothing, Self::and)))
            }),
            (Form::Json, [b'{', ..]) => json::members(cell.raw).map_or(Self::Text, |members| {
                let fields = members.into_iter().map(|(key, value)| (key.into_owned(), inner(value)));
                Self::object(fields.collect())
            }),
            _ => trimmed(&cell.text())
                .map_or(Self::Nothing, |text| Self::flat(text, cell.form, spelling, depth)),
        }
    }

    fn object(fields: Vec<(String, Self)>) -> Self {
        let is_unusable = |(place, (key, _)): (usize, &(String, Self))| {
            key.is_empty() || fields[..place].iter().any(|(other, _)| same_name(key, other))
        };
        if fields.len() > MAX_STRUCT_FIELDS || fields.iter().enumerate().any(is_unusable) {
            return Self::Map(Box::new(Self::Struct(fields).values()));
        }
        Self::Struct(fields)
    }

    fn flat(text: &str, form: Form, spelling: &Spelling, depth: usize) -> Self {
        let float = |are_doubtful| {
            Self::Number(Numbers {
                extent: [39, 0],
                fit_bigint: false,
                fit_double: true,
                are_whole: false,
                are_doubtful,
            })
        };
        // A value in doubt gets a type, so that reading it says why it cannot be read.
        match spelling.moment(text) {
            Err(_) if depth > 0 => return Self::Text,
            Err(_) => {
                return Self::flat(text, form, &Spelling { is_day_first: Some(true), ..spelling.clone() }, 0);
            }
            Ok(Some(moment)) if form != Form::Json => {
                return Self::Moment {
                    has_time: moment.nanos.is_some(),
                    has_offset: moment.offset_seconds.is_some(),
                    has_nanos: moment.local_nanos() % 1000 != 0,
                };
            }
            Ok(_) => {}
        }
        match spelling.number(text, form) {
            _ if non_finite(text).is_some() => float(true),
            // `12:30` may be minutes and seconds, or a ratio.
            _ if text.len() >= 8 && time_of_day(text).is_some_and(|nanos| nanos % 1000 == 0) => Self::Time,
            _ if form == Form::String => Self::Text,
            _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => Self::Boolean,
            Err(_) => float(false),
            Ok(Some(number)) if !number.is_code => Self::Number(Numbers {
                extent: number.extent(),
                fit_bigint: number.scaled(0).is_some_and(|(value, _)| i64::try_from(value).is_ok()),
                fit_double: number.fits_double(),
                are_whole: !number.is_fractional,
                are_doubtful: number.is_doubtful,
            }),
            Ok(_) => Self::Text,
        }
    }

    /// What holds the members of an object.
    fn values(self) -> Self {
        match self {
            Self::Struct(fields) => fields.into_iter().map(|(_, value)| value).fold(Self::Nothing, Self::and),
            Self::Map(values) => *values,
            other => other,
        }
    }

    /// What holds both.
    pub fn and(self, other: Self) -> Self {
        use Guess::*;
        match (self, other) {
            (Nothing, only) | (only, Nothing) => only,
            (Number(a), Number(b)) => Number(Numbers {
                extent: [0, 1].map(|side| a.extent[side].max(b.extent[side])),
                fit_bigint: a.fit_bigint && b.fit_bigint,
                fit_double: a.fit_double && b.fit_double,
                are_whole: a.are_whole && b.are_whole,
                are_doubtful: a.are_doubtful && b.are_doubtful,
            }),
            (
                Moment { has_time, has_offset, has_nanos },
                Moment { has_time: time, has_offset: offset, has_nanos: nanos },
            ) if has_offset == offset => {
                Moment { has_time: has_time || time, has_offset, has_nanos: has_nanos || nanos }
            }
            (Array(a), Array(b)) => Array(Box::new(a.and(*b))),
            (Struct(mut fields), Struct(more)) => {
                for (key, guess) in more {
                    match fields.iter_mut().find(|(other, _)| same_name(other, &key)) {
                        Some((_, known)) => *known = std::mem::take(known).and(guess),
                        None => fields.push((key, guess)),
                    }
                }
                if fields.len() > MAX_STRUCT_FIELDS { Self::object(fields) } else { Struct(fields) }
            }
            (a @ (Struct(_) | Map(_)), b @ (Struct(_) | Map(_))) => Map(Box::new(a.values().and(b.values()))),
            (a, b) if a == b => a,
            _ => Text,
        }
    }

    /// The type of a column that holds such cells.
    pub fn to_type(&self) -> Type {
        match self {
            Self::Boolean => Type::Boolean,
            Self::Number(Numbers { are_doubtful: true, .. }) => Type::String,
            Self::Number(Numbers { are_whole: true, fit_bigint: true, .. }) => Type::BigInt,
            Self::Number(Numbers { are_whole: false, fit_double: true, .. }) => Type::Double,
            Self::Number(Numbers { extent: [whole, places], .. }) if whole.saturating_add(*places) <= 38 => {
                Type::Decimal { precision: 38, scale: *places as u8 }
            }
            Self::Moment { has_time: false, .. } => Type::Date,
            Self::Moment { has_offset, has_nanos, .. } => match (has_offset, has_nanos) {
                (false, false) => Type::Timestamp,
                (false, true) => Type::TimestampNs,
                (true, false) => Type::TimestampTz,
                (true, true) => Type::TimestampTzNs,
            },
            Self::Time => Type::Time,
            Self::Array(element) => Type::array(element.to_type()),
            Self::Map(values) => Type::map(Type::String, values.to_type()),
            Self::Struct(fields) if !fields.is_empty() => {
                Type::Struct(fields.iter().map(|(key, guess)| Field::new(key, guess.to_type())).collect())
            }
            _ => Type::String,
        }
    }
}
