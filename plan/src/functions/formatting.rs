//! Numbers as text by a pattern and back, and values within a template.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewBuilder};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Float64Type};
use lakebed_format::convert::convert;
use lakebed_format::{Error, Result};

use super::rowwise::rowwise;
use super::{Entry, Functions};
use crate::logical::{Expr, Routine};
use crate::types::{TEXT, constant, decimal};

/// A template may ask for at most so many characters or places for one value.
const MAX_WIDTH: usize = 1000;

pub(super) const FUNCTIONS: &[Entry] = &[
    (&["format_number"], |_, name, arguments| {
        let [number, places] = arguments else { return Ok(None) };
        let Some(places @ 0..=30) = constant(places, "the number of places")?.as_integer() else {
            return Ok(None);
        };
        Ok(rowwise(name, &[number.clone().cast(&decimal(38, places as i32))], &[TEXT], |row| {
            Ok(Some(grouped(row.text(0))))
        }))
    }),
    (&["to_number"], |_, name, arguments| {
        let places = |value: &Expr| constant(value, "the digits of a number").map(|value| value.as_integer());
        Ok(match arguments {
            [text, pattern] if let Some(pattern) = pattern.as_text() => {
                let places = NumberPattern::new(pattern)?.fraction.len() as i32;
                let digits = rowwise(name, std::slice::from_ref(text), &[TEXT], |row| {
                    Ok(Some(bare_number(row.text(0))))
                });
                digits.map(|digits| digits.cast(&decimal(38, places)))
            }
            [value, precision, scale] => match (places(precision)?, places(scale)?) {
                (Some(precision @ 1..=38), Some(scale @ 0..)) if scale <= precision => {
                    Some(value.clone().cast(&DataType::Decimal128(precision as u8, scale as i8)))
                }
                _ => None,
            },
            _ => None,
        })
    }),
    (&["printf", "format"], fill_template),
];

/// `number`, which is written in plain digits, with commas between its thousands.
fn grouped(number: &str) -> String {
    let start = usize::from(number.starts_with('-'));
    let end =
        number[start..].find(|digit: char| !digit.is_ascii_digit()).map_or(number.len(), |end| start + end);
    let mut text = number.to_owned();
    (start + 1..end).rev().filter(|at| (end - at) % 3 == 0).for_each(|at| text.insert(at, ','));
    text
}

/// `text` without its groups and its currency, and with its sign first.
fn bare_number(text: &str) -> String {
    let bare = text.replace([',', ' ', '$', '€', '£', '%', '>'], "").replace('<', "-");
    bare.strip_suffix('-').map_or(bare.clone(), |unsigned| format!("-{unsigned}"))
}

/// A pattern of PostgreSQL and Snowflake, such as `FM$9,999.00`.
#[derive(Clone)]
struct NumberPattern {
    is_unpadded: bool,
    has_plus: bool,
    has_minus_last: bool,
    prefix: String,
    /// The nines, zeros and commas before the point.
    whole: Vec<u8>,
    has_point: bool,
    fraction: Vec<u8>,
    suffix: String,
}

impl NumberPattern {
    fn new(written: &str) -> Result<Self> {
        let pattern = written.to_uppercase().replace('G', ",").replace('D', ".").replace('L', "$");
        let rest = pattern.replace("FM", "");
        let unsigned = rest.trim_start_matches('S').trim_end_matches("MI");
        let is_digit = |character: char| "09,.".contains(character);
        let prefix = &unsigned[..unsigned.find(is_digit).unwrap_or(0)];
        let digits = unsigned[prefix.len()..].trim_end_matches(['%', '$', '€', ' ']);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if !digits.contains(['0', '9'])
            || !digits.chars().all(is_digit)
            || fraction.contains(['.', ','])
            || fraction.len() > 30
            || prefix.contains(char::is_alphabetic)
        {
            return Err(Error::invalid(format!(
                "'{written}' is no pattern of a number, such as 'FM9,999.00'"
            )));
        }
        Ok(Self {
            is_unpadded: rest.len() < pattern.len(),
            has_plus: rest.starts_with('S'),
            has_minus_last: rest.ends_with("MI"),
            prefix: prefix.to_owned(),
            whole: whole.into(),
            has_point: digits.contains('.'),
            fraction: fraction.into(),
            suffix: unsigned[prefix.len() + digits.len()..].to_owned(),
        })
    }

    /// `number` has as many places as the pattern. One that is too long for it becomes a row of `#`.
    fn format(&self, number: &str) -> String {
        let unsigned = number.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let whole = if self.has_point { whole.trim_start_matches('0') } else { whole };
        let is_too_long = whole.len() > self.whole.iter().filter(|mark| **mark != b',').count();
        let first_zero = self.whole.iter().position(|mark| *mark == b'0').unwrap_or(usize::MAX);
        let mut digits = whole.chars().rev().peekable();
        let mut reversed = String::new();
        for (at, mark) in self.whole.iter().enumerate().rev() {
            if digits.peek().is_some() || at >= first_zero {
                reversed.push(if *mark == b',' { ',' } else { digits.next().unwrap_or('0') });
            }
        }
        let required = self.fraction.iter().rposition(|mark| *mark == b'0').map_or(0, |last| last + 1);
        let places = if self.is_unpadded {
            fraction.trim_end_matches('0').len().max(required)
        } else {
            fraction.len()
        };
        let mut body: String = reversed.chars().rev().chain(self.has_point.then_some('.')).collect();
        body.push_str(&fraction[..places]);
        if is_too_long {
            body = body.replace(|digit: char| digit.is_ascii_digit(), "#");
        }
        let padded = |width: usize| " ".repeat(if self.is_unpadded { 0 } else { width });
        let sign = match (unsigned.len() < number.len(), self.has_plus) {
            (true, _) => "-".to_owned(),
            (false, true) => "+".to_owned(),
            (false, false) => padded(1),
        };
        let Self { prefix, suffix, .. } = self;
        let padding = padded(self.whole.len() - reversed.len());
        match self.has_minus_last {
            true => format!("{prefix}{padding}{body}{suffix}{sign}"),
            false => format!("{prefix}{padding}{sign}{body}{suffix}"),
        }
    }
}

/// `to_char` of a number.
pub(super) fn number_to_text(number: &Expr, pattern: &Expr) -> Result<Option<Expr>> {
    let literal = constant(pattern, "the pattern of a number")?;
    let Some(written) = literal.as_text() else { return Ok(literal.is_null().then(|| Expr::null(&TEXT))) };
    let pattern = NumberPattern::new(written)?;
    let rounded = number.clone().cast(&decimal(38, pattern.fraction.len() as i32));
    Ok(rowwise(&format!("to_char[{written}]"), &[rounded], &[TEXT], move |row| {
        Ok(Some(pattern.format(row.text(0))))
    }))
}

/// One argument of a template, which is converted for all rows when the first needs that.
struct Values<'a> {
    column: &'a ArrayRef,
    nulls: Option<NullBuffer>,
    texts: OnceCell<Result<ArrayRef>>,
    doubles: OnceCell<Result<ArrayRef>>,
}

impl<'a> Values<'a> {
    fn new(column: &'a ArrayRef) -> Self {
        Self { column, nulls: column.logical_nulls(), texts: OnceCell::new(), doubles: OnceCell::new() }
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    fn text(&self, row: usize) -> Result<&str> {
        let texts = self.texts.get_or_init(|| convert(self.column, &TEXT)).as_ref().map_err(Error::clone)?;
        Ok(texts.as_string_view().value(row))
    }
}

/// How one value is written in a template.
#[derive(Default)]
struct Field {
    /// Which value it is, if not the next.
    position: Option<usize>,
    flags: String,
    width: usize,
    places: Option<usize>,
    conversion: char,
}

impl Field {
    /// Reads `[flags][width][,][.places][conversion]` from the start of `text`, and returns the rest too.
    fn read(text: &str) -> Option<(Self, &str)> {
        fn number(text: &str) -> Option<(usize, &str)> {
            let rest = text.trim_start_matches(|digit: char| digit.is_ascii_digit());
            let digits = &text[..text.len() - rest.len()];
            Some((
                if digits.is_empty() {
                    0
                } else {
                    digits.parse().ok().filter(|count| *count <= MAX_WIDTH)?
                },
                rest,
            ))
        }
        let rest = text.trim_start_matches(['-', '+', '0', ',', '<', '>']);
        let mut field = Self { flags: text[..text.len() - rest.len()].to_owned(), ..Self::default() };
        let (width, mut rest) = number(rest)?;
        field.width = width;
        if let Some(after) = rest.strip_prefix(',') {
            field.flags.push(',');
            rest = after;
        }
        if let Some(after) = rest.strip_prefix('.') {
            let (places, after) = number(after)?;
            (field.places, rest) = (Some(places), after);
        }
        field.conversion = rest.chars().next().filter(char::is_ascii_alphabetic).unwrap_or(' ');
        let rest = if field.conversion == ' ' { rest } else { &rest[1..] };
        Some((field, rest))
    }

    fn write(&self, values: &Values<'_>, row: usize) -> Result<String> {
        let (data_type, own_text) = (values.column.data_type(), || values.text(row));
        let is_number = data_type.is_numeric();
        let mut text = match (self.conversion, self.places) {
            ('L', None) if values.is_null(row) => "NULL".to_owned(),
            ('I', None) if values.is_null(row) => {
                return Err(Error::invalid("a template cannot write NULL as a name"));
            }
            _ if values.is_null(row) => String::new(),
            ('I', None) => lakebed_catalog::postgres::quote_ident(own_text()?),
            ('L', None) => lakebed_syntax::compose::string(own_text()?),
            ('f', places) | (' ', places @ Some(_))
                if is_number && !data_type.is_floating() && places <= Some(18) =>
            {
                let rounded =
                    convert(&values.column.slice(row, 1), &decimal(38, places.unwrap_or(6) as i32))?;
                convert(&rounded, &TEXT)?.as_string_view().value(0).to_owned()
            }
            ('f', places) | (' ', places @ Some(_)) if is_number => {
                let doubles = values.doubles.get_or_init(|| convert(values.column, &DataType::Float64));
                let value = doubles.as_ref().map_err(Error::clone)?.as_primitive::<Float64Type>().value(row);
                format!("{value:.*}", places.unwrap_or(6))
            }
            ('d' | 'i', _) if data_type.is_integer() => own_text()?.to_owned(),
            ('x' | 'X', _) if let Ok(integer) = own_text()?.parse::<i64>() => {
                if self.conversion == 'x' {
                    format!("{integer:x}")
                } else {
                    format!("{integer:X}")
                }
            }
            ('s' | ' ', None) => own_text()?.to_owned(),
            ('s' | ' ', Some(limit)) => own_text()?.chars().take(limit).collect(),
            (other, _) => {
                return Err(Error::invalid(format!(
                    "a template cannot write {} as '{other}'; it has s, d, f, x, I and L",
                    own_text()?
                )));
            }
        };
        if is_number && self.flags.contains(',') {
            text = grouped(&text);
        }
        if is_number && self.flags.contains('+') && !text.starts_with('-') {
            text.insert(0, '+');
        }
        let missing = self.width.saturating_sub(text.chars().count());
        match &self.flags {
            _ if missing == 0 => {}
            flags if flags.contains(['-', '<']) => text.push_str(&" ".repeat(missing)),
            flags if flags.contains('0') => {
                text.insert_str(usize::from(text.starts_with(['-', '+'])), &"0".repeat(missing))
            }
            _ => text.insert_str(0, &" ".repeat(missing)),
        }
        Ok(text)
    }
}

/// Fields, each with the text before it, and the text after the last.
type Template = (Vec<(String, Field)>, String);

/// Reads `template`, whose fields look like `%5.2f`, or with `has_braces` like `{:5.2f}`.
fn fields_of(template: &str, has_braces: bool, values: &[ArrayRef]) -> Result<Template> {
    let malformed = || Error::invalid(format!("the template '{template}' has a field that cannot be read"));
    let marks: &[char] = if has_braces { &['{', '}'] } else { &['%'] };
    let mut text = String::new();
    let mut rest = template;
    let mut fields = Vec::new();
    while let Some(at) = rest.find(marks) {
        text.push_str(&rest[..at]);
        let (mark, after) = rest[at..].split_at(1);
        if let Some(after) = after.strip_prefix(mark) {
            text.push_str(mark);
            rest = after;
            continue;
        }
        let mut field;
        if has_braces {
            let (inner, after) = after.split_once('}').filter(|_| mark == "{").ok_or_else(malformed)?;
            let (position, style) = inner.split_once(':').unwrap_or((inner, ""));
            field = Field::read(style).filter(|(_, rest)| rest.is_empty()).ok_or_else(malformed)?.0;
            field.position =
                (!position.is_empty()).then(|| position.parse()).transpose().map_err(|_| malformed())?;
            let is_text = values
                .get(field.position.unwrap_or(fields.len()))
                .is_some_and(|value| !value.data_type().is_numeric());
            field.flags.extend((is_text && !field.flags.contains('>')).then_some('<'));
            rest = after;
        } else {
            (field, rest) =
                Field::read(after).filter(|(field, _)| field.conversion != ' ').ok_or_else(malformed)?;
        }
        if *field.position.get_or_insert(fields.len()) >= values.len() {
            return Err(Error::invalid(format!(
                "the template '{template}' has more fields than there are values"
            )));
        }
        fields.push((std::mem::take(&mut text), field));
    }
    Ok((fields, text + rest))
}

/// DuckDB's functions give NULL if a value is NULL. PostgreSQL's `format`, which has `%`, writes nothing for it.
fn fill_template(_: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let [template, values @ ..] = arguments else { return Ok(None) };
    let is_format = name == "format";
    let routine = Routine::new(name, move |columns| {
        let values = Vec::from_iter(columns[1..].iter().map(Values::new));
        let (mut results, mut text) = (StringViewBuilder::with_capacity(columns[0].len()), String::new());
        let mut last: Option<(&str, Template)> = None;
        for (row, template) in columns[0].as_string_view().iter().enumerate() {
            let has_braces = |template: &str| is_format && template.contains('{') && !template.contains("%s");
            let has_null = values.iter().any(|values| values.is_null(row));
            let Some(template) =
                template.filter(|template| !has_null || (is_format && !has_braces(template)))
            else {
                results.append_null();
                continue;
            };
            let (_, (fields, end)) = match &mut last {
                Some(known) if known.0 == template => known,
                other => other.insert((template, fields_of(template, has_braces(template), &columns[1..])?)),
            };
            text.clear();
            for (before, field) in fields.iter() {
                text.push_str(before);
                text.push_str(&field.write(&values[field.position.unwrap_or_default()], row)?);
            }
            text.push_str(end);
            results.append_value(&text);
        }
        Ok(Arc::new(results.finish()))
    });
    Ok(Some(Expr::routine(routine, [&[template.clone().cast(&TEXT)], values].concat(), TEXT)))
}
