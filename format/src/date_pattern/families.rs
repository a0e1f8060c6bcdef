//! How each family spells its fields.

use super::pieces::{Computed, Meaning, Piece, meaning};
use crate::Result;
use chrono::format::StrftimeItems;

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
pub(super) type Reading = Result<Vec<Piece>, char>;

pub(super) fn read_java(pattern: &str) -> Reading {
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

pub(super) fn read_postgres(pattern: &str) -> Reading {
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

pub(super) fn read_percents(pattern: &str, is_mysql: bool) -> Reading {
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
