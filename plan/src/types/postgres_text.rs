//! How PostgreSQL reads text as bytes, as a time without a zone, or as an array. A connection by its protocol reads
//! text in that way, both in its statements and as the values of parameters.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, ListArray, StringViewArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use lakebed_format::convert::convert;
use lakebed_format::{Error, Result, Type};
use lakebed_query::ScalarFunction;

use super::{TEXT, Typing, folded, list_of};
use crate::logical::{Expr, Routine};

/// `\x` and hexadecimal digits, or else the older form, in which `\\` and `\ooo` are the only escapes.
pub fn bytes_of(text: &[u8]) -> Option<Vec<u8>> {
    if let Some(digits) = text.strip_prefix(b"\\x") {
        return hex::decode(digits).ok();
    }
    let (mut bytes, mut rest) = (Vec::new(), text);
    loop {
        let byte;
        (byte, rest) = match rest {
            [] => return Some(bytes),
            [b'\\', b'\\', rest @ ..] => (b'\\', rest),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | (c & 7), rest)
            }
            [b'\\', ..] => return None,
            [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
    }
}

/// A date or a time in Lakebed's spelling. As in PostgreSQL, a type without a zone ignores an offset, which the JDBC
/// driver adds to every value.
pub fn moment_text(text: &str, to: &DataType) -> String {
    let (is_time, has_zone) =
        (matches!(to, DataType::Time64(_)), matches!(to, DataType::Timestamp(_, Some(_))));
    let (text, is_before_christ) =
        text.trim().strip_suffix(" BC").map_or((text.trim(), false), |text| (text, true));
    let time_start = if is_time { Some(0) } else { text.find([' ', 'T']) };
    let offset =
        time_start.filter(|_| !has_zone).and_then(|start| Some(start + text[start..].find(['+', '-', 'Z'])?));
    let text = text[..offset.unwrap_or(text.len())].trim_end();
    match text
        .split_once('-')
        .filter(|_| !is_time)
        .and_then(|(year, rest)| Some((year.parse::<u32>().ok()?, rest)))
    {
        Some((year @ 1.., rest)) if is_before_christ => {
            format!("{}{:04}-{rest}", if year > 1 { "-" } else { "" }, year - 1)
        }
        Some((year @ 10_000.., rest)) => format!("+{year}-{rest}"),
        _ if is_before_christ => format!("{text} BC"),
        _ => text.to_owned(),
    }
}

/// The elements of `{a,"b c",NULL}`.
pub fn text_elements(text: &[u8]) -> Option<Vec<Option<Vec<u8>>>> {
    let mut rest = text.trim_ascii().strip_prefix(b"{")?.strip_suffix(b"}")?.trim_ascii();
    let mut elements = Vec::new();
    while !rest.is_empty() {
        let is_quoted = rest[0] == b'"';
        let (mut element, mut bytes, mut is_closed) =
            (Vec::new(), rest[usize::from(is_quoted)..].iter(), !is_quoted);
        while let Some(byte) =
            bytes.as_slice().first().filter(|byte| is_quoted || **byte != b',').and_then(|_| bytes.next())
        {
            match byte {
                b'\\' => element.push(*bytes.next()?),
                b'"' if is_quoted => {
                    is_closed = true;
                    break;
                }
                b'"' | b'{' | b'}' if !is_quoted => return None,
                _ => element.push(*byte),
            }
        }
        let bare = element.trim_ascii_end();
        rest = match bytes.as_slice().trim_ascii_start() {
            _ if !is_closed || (!is_quoted && bare.is_empty()) => return None,
            [] => &[],
            [b',', more @ ..] if !more.is_empty() => more.trim_ascii_start(),
            _ => return None,
        };
        elements.push(if is_quoted {
            Some(element)
        } else {
            (!bare.eq_ignore_ascii_case(b"NULL")).then(|| bare.to_vec())
        });
    }
    Some(elements)
}

/// Turns text into what Lakebed's own conversion to a type needs, to give PostgreSQL's value.
#[derive(Debug)]
pub struct Reader {
    to: DataType,
}

impl Reader {
    /// One for values of the type `from` that become `to`, if PostgreSQL reads those otherwise than Lakebed does.
    pub fn new(from: &DataType, to: &DataType) -> Option<Self> {
        let differs = match to {
            DataType::List(element) => !element.data_type().is_nested(),
            other => matches!(
                other,
                DataType::BinaryView | DataType::Date32 | DataType::Time64(_) | DataType::Timestamp(_, None)
            ),
        };
        (differs && from.is_string()).then(|| Self { to: to.clone() })
    }

    fn read(&self, texts: &ArrayRef) -> Result<ArrayRef> {
        let texts = convert(texts, &TEXT)?;
        let malformed =
            |text: &str| Error::invalid(format!("cannot convert '{text}' to {}", Type::describe(&self.to)));
        let all = texts.as_string_view().iter();
        Ok(match &self.to {
            DataType::BinaryView => {
                let bytes = all.map(|text| {
                    text.map(|text| bytes_of(text.as_bytes()).ok_or_else(|| malformed(text))).transpose()
                });
                Arc::new(bytes.collect::<Result<BinaryViewArray>>()?)
            }
            DataType::List(element) => {
                let lists = all.map(|text| {
                    text.map_or(Ok(Vec::new()), |text| {
                        text_elements(text.as_bytes()).ok_or_else(|| malformed(text))
                    })
                });
                let lists = lists.collect::<Result<Vec<_>>>()?;
                let elements =
                    lists.iter().flatten().map(|element| element.as_deref().map(String::from_utf8_lossy));
                let mut elements: ArrayRef = Arc::new(StringViewArray::from_iter(elements));
                if let Some(reader) = Self::new(&TEXT, element.data_type()) {
                    elements = reader.read(&elements)?;
                }
                let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
                let lists = ListArray::try_new(
                    field,
                    OffsetBuffer::from_lengths(lists.iter().map(Vec::len)),
                    elements,
                    texts.nulls().cloned(),
                )?;
                convert(&(Arc::new(lists) as ArrayRef), &self.data_type())?
            }
            moment => Arc::new(StringViewArray::from_iter(
                all.map(|text| text.map(|text| moment_text(text, moment))),
            )),
        })
    }
}

impl ScalarFunction for Reader {
    fn call(&self, arguments: &[ArrayRef], _rows: usize) -> Result<ArrayRef> {
        self.read(&arguments[0])
    }

    fn data_type(&self) -> DataType {
        match &self.to {
            DataType::BinaryView => DataType::BinaryView,
            DataType::List(element) if element.data_type() == &DataType::BinaryView => {
                list_of(&DataType::BinaryView)
            }
            DataType::List(_) => list_of(&TEXT),
            _ => TEXT,
        }
    }

    fn is_volatile(&self) -> bool {
        false
    }
}

/// Whose rules a statement's text is read by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    Lakebed,
    Postgres,
    /// A client of PostgreSQL's protocol has written it, but it is stored, and others will read it by Lakebed's rules.
    Either,
}

impl Typing {
    /// `value`, ready to be converted to `to`.
    pub fn read_for(&self, value: Expr, to: &DataType) -> Result<Expr> {
        let Some(reader) = Reader::new(value.data_type(), to).filter(|_| self.reading != Reading::Lakebed)
        else {
            return Ok(value);
        };
        let data_type = reader.data_type();
        let routine = Routine::new(&format!("postgres_text[{to}]"), move |texts| reader.read(&texts[0]));
        let read = folded(Expr::routine(routine, vec![value.clone()], data_type));
        match (self.reading, value.as_text()) {
            (Reading::Postgres, _) => Ok(read),
            (_, Some(text)) if !to.is_nested() && folded(read.cast(to)) != folded(value.clone().cast(to)) => {
                Err(Error::invalid(format!(
                    "other sessions would read '{text}' as another {}; write bytes as X'00ff', and leave out an offset that is to be ignored",
                    Type::describe(to)
                )))
            }
            _ => Ok(value),
        }
    }
}
