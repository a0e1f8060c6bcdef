//! Builds a column of a given type from cells.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use base64::Engine;
use lakebed_format::convert::{convert, convert_or_null, is_rounding_error, native_values, relabel};
use lakebed_format::{Error, Result, Type};

use super::moment::{Moment, iso_date, time_of_day};
use super::number::{Number, POWERS, non_finite, plain, without_unit};
use super::spelling::Doubt;
use super::{Cell, Form, Spelling, json, trimmed};
use crate::names::Names;

/// How text stands for bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Bytes {
    /// As hexadecimal digits.
    #[default]
    Hex,
    /// In base 64.
    Base64,
    /// As the bytes of the text itself.
    Utf8,
}

/// How cells become values.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// How numbers and times are written.
    pub spelling: Spelling,
    /// Whether nobody asked for the type, so that it must not change how a value reads, as BIGINT would `007`.
    pub is_inferred: bool,
    /// Whether it is a misfit for a number to lose even the last digits that a double has.
    pub is_exact: bool,
    /// Whether the keys of an object that its struct lacks are dropped, and are no error.
    pub ignores_extra_keys: bool,
    /// How binary values are written.
    pub bytes: Bytes,
}

/// A value that its column cannot hold, and that is NULL there.
#[derive(Clone, Debug)]
pub struct Misfit {
    pub row: usize,
    pub why: String,
    /// Whether the value is right, and can be read in two ways.
    pub is_doubt: bool,
}

type Reading<T> = Result<Option<T>, Doubt>;

struct Builder<'a> {
    rules: &'a Rules,
    cells: &'a [Cell<'a>],
    to: &'a DataType,
    misfits: &'a mut Vec<Misfit>,
}

impl Rules {
    /// `cells` as values of the type `to`. Those that do not fit are added to `misfits`.
    pub fn column(&self, cells: &[Cell<'_>], to: &DataType, misfits: &mut Vec<Misfit>) -> Result<ArrayRef> {
        Builder { rules: self, cells, to, misfits }.build()
    }

    #[inline(always)]
    fn plain(&self, cell: &Cell<'_>) -> Option<(i64, usize)> {
        let has_points =
            self.spelling.has_decimal_comma.map_or(!self.spelling.doubts_points, |has_comma| !has_comma);
        plain(cell.raw.as_bytes()).filter(|(_, places)| *places == 0 || has_points)
    }

    fn number(&self, text: &str, form: Form) -> Reading<Number> {
        let is_text = |number: &Number| self.is_inferred && (number.is_code || form == Form::String);
        if let Some(number) = self.spelling.number(text, form)? {
            return Ok(Some(number).filter(|number| !is_text(number)));
        }
        let Some((digits, is_share)) = without_unit(text).filter(|_| !self.is_inferred) else {
            return Ok(None);
        };
        Ok(self
            .spelling
            .number(&digits, form)?
            .map(|number| if is_share { number.per_cent() } else { number }))
    }

    fn float(&self, text: &str, form: Form, fits: impl Fn(Number) -> bool) -> Reading<f64> {
        Ok(match self.number(text, form)? {
            Some(number) => number.double().filter(|_| !self.is_exact || fits(number)),
            None => non_finite(text),
        })
    }

    fn boolean(&self, text: &str) -> Option<bool> {
        const WORDS: [&str; 12] = ["false", "true", "f", "t", "0", "1", "no", "yes", "n", "y", "off", "on"];
        let words = if self.is_inferred { &WORDS[..2] } else { &WORDS };
        words.iter().position(|word| word.eq_ignore_ascii_case(text)).map(|place| place % 2 == 1)
    }

    #[inline]
    fn moment(&self, text: &str) -> Reading<Moment> {
        let compact = || Moment::read_by("%Y%m%d", text).filter(|_| !self.is_inferred && text.len() == 8);
        Ok(self.spelling.moment(text)?.or_else(compact))
    }

    /// Nanoseconds in `unit`.
    fn ticks(nanos: i128, unit: TimeUnit) -> Option<i64> {
        let length = if unit == TimeUnit::Nanosecond { 1 } else { 1000 };
        i64::try_from(nanos.div_euclid(length)).ok().filter(|_| nanos % length == 0)
    }

    fn bytes(&self, text: &str) -> Option<Vec<u8>> {
        match self.bytes {
            Bytes::Hex => hex::decode(text.trim().trim_start_matches("\\x").trim_start_matches("0x")).ok(),
            Bytes::Base64 => base64::prelude::BASE64_STANDARD.decode(text.trim()).ok(),
            Bytes::Utf8 => Some(text.into()),
        }
    }
}

impl<'a> Builder<'a> {
    fn build(mut self) -> Result<ArrayRef> {
        let rules = self.rules;
        Ok(match self.to {
            DataType::Utf8View => Arc::new(strings(self.cells)),
            DataType::Boolean => {
                let values = self.each(|_| None, |text, _| Ok(rules.boolean(text)));
                Arc::new(BooleanArray::new(values.0.into(), values.1))
            }
            DataType::Int8 => self.integers::<Int8Type>(),
            DataType::Int16 => self.integers::<Int16Type>(),
            DataType::Int32 => self.integers::<Int32Type>(),
            DataType::Int64 => self.integers::<Int64Type>(),
            DataType::Float64 => self.primitives::<Float64Type>(
                |cell| rules.plain(cell).map(|(digits, places)| digits as f64 / POWERS[places]),
                |text, form| rules.float(text, form, Number::fits_double),
            ),
            DataType::Float32 => self.primitives::<Float32Type>(
                |_| None,
                |text, form| {
                    let fits = |value: &f64| (*value as f32).is_finite() || !value.is_finite();
                    Ok(rules.float(text, form, Number::fits_float)?.filter(fits).map(|value| value as f32))
                },
            ),
            &DataType::Decimal128(precision, scale) => self.decimals(precision, scale),
            DataType::Date32 => self.primitives::<Date32Type>(
                |cell| iso_date(cell.raw.as_bytes()).filter(|_| rules.spelling.patterns.is_empty()),
                |text, _| {
                    Ok(rules
                        .moment(text)?
                        .filter(|moment| moment.nanos.unwrap_or(0) == 0)
                        .map(|moment| moment.days))
                },
            ),
            DataType::Time64(unit) => self.primitives::<Time64MicrosecondType>(
                |_| None,
                |text, _| Ok(time_of_day(text).and_then(|nanos| Rules::ticks(nanos.into(), *unit))),
            ),
            DataType::Timestamp(unit, zone) => self.timestamps(*unit, zone.is_some())?,
            DataType::List(_) | DataType::Map(..) => self.collections()?,
            DataType::Struct(fields) => self.structs(fields)?,
            DataType::BinaryView => {
                let values: BinaryViewArray = self
                    .cells
                    .iter()
                    .map(|cell| rules.bytes(&cell.text()).filter(|_| !cell.is_null()))
                    .collect();
                self.noting_lost(Arc::new(values), |cell| !cell.is_null())
            }
            other => {
                let values = convert_or_null(&(Arc::new(strings(self.cells)) as ArrayRef), other)?;
                self.noting_lost(values, |cell| trimmed(&cell.text()).is_some())
            }
        })
    }

    #[cold]
    fn refuse(&mut self, row: usize, doubt: Option<Doubt>) {
        let (value, to) = (self.cells[row].shown(), Type::describe(self.to));
        let why = match (doubt, self.to) {
            (Some(doubt), _) => format!("{value} {doubt}"),
            (_, DataType::BinaryView) => {
                format!("cannot convert {value} to {to}; binary_format says how it is written")
            }
            (_, DataType::Date32 | DataType::Timestamp(..))
                if matches!(self.rules.moment(self.cells[row].text().trim()), Ok(Some(_)))
                    && !self.rules.is_inferred =>
            {
                format!("cannot convert {value} to {to} without changing it")
            }
            (_, DataType::Date32 | DataType::Timestamp(..)) if !self.rules.is_exact => {
                format!("cannot convert {value} to {to}; date_format takes a pattern, such as '%d/%m/%y'")
            }
            _ => format!("cannot convert {value} to {to}"),
        };
        self.misfits.push(Misfit { row, why, is_doubt: doubt.is_some() });
    }

    fn noting_lost(&mut self, values: ArrayRef, has_value: impl Fn(Cell<'_>) -> bool) -> ArrayRef {
        let cells = self.cells;
        (0..cells.len())
            .filter(|&row| values.is_null(row) && has_value(cells[row]))
            .for_each(|row| self.refuse(row, None));
        values
    }

    /// `quick` reads the usual spelling, and `read` any.
    #[inline]
    fn each<T: Default>(
        &mut self,
        quick: impl Fn(&Cell<'_>) -> Option<T>,
        read: impl Fn(&str, Form) -> Reading<T>,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let (cells, mut nulls) = (self.cells, None::<Vec<bool>>);
        let mut slow = |row: usize| {
            let value = trimmed(&cells[row].text()).and_then(|text| match read(text, cells[row].form) {
                Ok(Some(value)) => Some(value),
                failed => {
                    self.refuse(row, failed.err());
                    None
                }
            });
            if value.is_none() {
                nulls.get_or_insert_with(|| vec![true; cells.len()])[row] = false;
            }
            value.unwrap_or_default()
        };
        let values =
            cells.iter().enumerate().map(|(row, cell)| quick(cell).unwrap_or_else(|| slow(row))).collect();
        (values, nulls.map(NullBuffer::from))
    }

    fn primitives<T: ArrowPrimitiveType>(
        &mut self,
        quick: impl Fn(&Cell<'_>) -> Option<T::Native>,
        read: impl Fn(&str, Form) -> Reading<T::Native>,
    ) -> ArrayRef {
        let (values, nulls) = self.each(quick, read);
        Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(self.to.clone()))
    }

    fn integers<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(&mut self) -> ArrayRef {
        let rules = self.rules;
        let quick = |cell: &Cell<'_>| {
            i128::from(rules.plain(cell).filter(|(_, places)| *places == 0)?.0).try_into().ok()
        };
        self.primitives::<T>(quick, |text, form| {
            let value = rules.number(text, form)?.and_then(|number| number.scaled(0));
            Ok(value.filter(|(_, is_exact)| *is_exact).and_then(|(value, _)| value.try_into().ok()))
        })
    }

    fn decimals(&mut self, precision: u8, scale: i8) -> ArrayRef {
        let (rules, limit) = (self.rules, 10u128.pow(precision.into()));
        let quick = |cell: &Cell<'_>| {
            let (digits, places) = rules.plain(cell)?;
            let power = *POWERS.get(usize::try_from(scale).ok()?.checked_sub(places)?)? as i64;
            Some(i128::from(digits) * i128::from(power)).filter(|value| value.unsigned_abs() < limit)
        };
        self.primitives::<Decimal128Type>(quick, |text, form| {
            let Some(number) = rules.number(text, form)? else { return Ok(None) };
            // Programs that calculate with doubles write 0.30000000000000004 for 0.3.
            let is_noise = |value: i128| {
                let rounded = value as f64 / 10f64.powi(scale.into());
                !rules.is_exact
                    && number.fits_double()
                    && number.double().is_some_and(|given| is_rounding_error(given, rounded))
            };
            let fits = |(value, is_exact): &(i128, bool)| {
                value.unsigned_abs() < limit && (*is_exact || is_noise(*value))
            };
            Ok(number.scaled(scale.into()).filter(fits).map(|(value, _)| value))
        })
    }

    /// A time without an offset is on the clock of the column's zone. In a column without one, an offset gives UTC.
    fn timestamps(&mut self, unit: TimeUnit, has_zone: bool) -> Result<ArrayRef> {
        let rules = self.rules;
        let (values, nulls) = self.each(
            |_| None,
            |text, _| {
                let fits =
                    |moment: &Moment| !rules.is_inferred || moment.offset_seconds.is_some() == has_zone;
                Ok(rules.moment(text)?.filter(fits).and_then(|moment| {
                    let nanos =
                        moment.local_nanos() - i128::from(moment.offset_seconds.unwrap_or(0)) * 1_000_000_000;
                    Some((Rules::ticks(nanos, unit)?, moment.offset_seconds.is_some()))
                }))
            },
        );
        let written = Int64Array::new(values.iter().map(|(ticks, _)| *ticks).collect(), nulls.clone());
        let zoned = convert(&relabel(&written, &DataType::Timestamp(unit, None))?, self.to)?;
        let zoned = native_values::<i64>(&zoned);
        let ticks =
            values.iter().zip(&zoned).map(|(&(ticks, is_utc), &zoned)| if is_utc { ticks } else { zoned });
        relabel(&Int64Array::new(ticks.collect(), nulls), self.to)
    }

    /// The JSON of each cell. In a CSV field or a string, that is its text.
    fn documents(&self) -> Vec<std::borrow::Cow<'a, str>> {
        self.cells.iter().map(|cell| cell.text()).collect()
    }

    /// Builds a part, and charges its misfits to the rows that own them.
    fn part(
        &mut self,
        cells: &[Cell<'_>],
        field: &Field,
        owner: impl Fn(usize) -> usize,
    ) -> Result<ArrayRef> {
        let mut misfits = Vec::new();
        let values = self.rules.column(cells, field.data_type(), &mut misfits)?;
        let place = if matches!(self.to, DataType::Struct(_)) {
            format!("field {}: ", field.name())
        } else {
            String::new()
        };
        self.misfits.extend(misfits.into_iter().map(|misfit| Misfit {
            row: owner(misfit.row),
            why: format!("{place}{}", misfit.why),
            ..misfit
        }));
        Ok(values)
    }

    /// Divides each document, and says which rows have one.
    fn divided<'b, T>(
        &mut self,
        documents: &'b [std::borrow::Cow<'b, str>],
        divide: impl Fn(&'b str) -> Option<Vec<T>>,
    ) -> (Vec<Vec<T>>, Option<NullBuffer>) {
        let parts = documents.iter().enumerate().map(|(row, text)| {
            let parts = divide(trimmed(text)?);
            if parts.is_none() {
                self.refuse(row, None);
            }
            parts
        });
        let parts: Vec<_> = parts.collect();
        let nulls = parts.iter().map(Option::is_some).collect();
        (parts.into_iter().map(Option::unwrap_or_default).collect(), Some(nulls))
    }

    fn collections(&mut self) -> Result<ArrayRef> {
        let documents = self.documents();
        let owner_by = |offsets: &OffsetBuffer<i32>, item: usize| {
            offsets.partition_point(|&start| start as usize <= item) - 1
        };
        let entries = match self.to {
            DataType::List(element) => {
                let (lists, nulls) = self.divided(&documents, |text| json::elements(text));
                let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
                let values = self.part(&lists.concat(), element, |item| owner_by(&offsets, item))?;
                return Ok(Arc::new(ListArray::try_new(element.clone(), offsets, values, nulls)?));
            }
            DataType::Map(entries, _) => entries,
            _ => return Err(Error::invalid("it is no collection")),
        };
        let DataType::Struct(fields) = entries.data_type() else {
            return Err(Error::invalid("a map needs a key and a value"));
        };
        let rules = self.rules;
        let (maps, nulls) = self.divided(&documents, |text| {
            let members = json::members(text)?;
            let has_keys = fields[0].data_type().is_string() || {
                let keys: Vec<_> = members.iter().map(|(key, _)| Cell::plain(key)).collect();
                rules.column(&keys, fields[0].data_type(), &mut Vec::new()).ok()?.null_count() == 0
            };
            has_keys.then_some(members)
        });
        let offsets = OffsetBuffer::from_lengths(maps.iter().map(Vec::len));
        let (keys, values): (Vec<_>, Vec<_>) =
            maps.iter().flatten().map(|(key, value)| (Cell::plain(key), *value)).unzip();
        let keys = self.part(&keys, &fields[0], |item| owner_by(&offsets, item))?;
        let values = self.part(&values, &fields[1], |item| owner_by(&offsets, item))?;
        let pairs = StructArray::try_new(fields.clone(), vec![keys, values], None)?;
        Ok(Arc::new(MapArray::try_new(entries.clone(), offsets, pairs, nulls, false)?))
    }

    fn structs(&mut self, fields: &Fields) -> Result<ArrayRef> {
        let (documents, names) = (self.documents(), Names::new(fields.iter().map(|field| field.name())));
        let (objects, nulls) = self.divided(&documents, |text| json::members(text));
        let mut parts = vec![vec![Cell::ABSENT; objects.len()]; fields.len()];
        for (row, members) in objects.iter().enumerate() {
            for (key, value) in members {
                match names.find(key).map(|place| &mut parts[place][row]) {
                    Some(cell) if cell.is_null() => *cell = *value,
                    _ if self.rules.ignores_extra_keys || value.is_null() => {}
                    found => {
                        let why = match found {
                            Some(_) => format!("the key {key} appears twice"),
                            None => format!("{} has no field {key}", Type::describe(self.to)),
                        };
                        self.misfits.push(Misfit { row, why, is_doubt: false });
                    }
                }
            }
        }
        let columns = parts.iter().zip(fields).map(|(cells, field)| self.part(cells, field, |row| row));
        Ok(Arc::new(StructArray::try_new(fields.clone(), columns.collect::<Result<_>>()?, nulls)?))
    }
}

fn strings(cells: &[Cell<'_>]) -> StringViewArray {
    let long_bytes: usize = cells.iter().map(|cell| cell.raw.len()).filter(|length| *length > 12).sum();
    let mut builder =
        StringViewBuilder::with_capacity(cells.len()).with_fixed_block_size(long_bytes.max(1) as u32);
    for cell in cells {
        match cell.form {
            Form::Plain => builder.append_value(cell.raw),
            Form::Absent | Form::Null => builder.append_null(),
            _ => builder.append_value(cell.text()),
        }
    }
    builder.finish()
}
