//! The rules by which operands get their types. All implicit conversions are made here, while a query is bound.

mod arithmetic;
mod comparison;
pub mod postgres_text;

use std::cell::Cell;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, TimeUnit};
use lakebed_format::{Error, Result, Type, same_name};

use crate::logical::{Expr, Function, Literal, in_zone};
use crate::lower::evaluate;

pub(crate) use comparison::{field_position, fields_of_row, interval_length};

pub(crate) const TEXT: DataType = DataType::Utf8View;
pub(crate) const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub(crate) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(crate) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// The type of the difference of two timestamps.
pub(crate) const DURATION: DataType = DataType::Duration(TimeUnit::Microsecond);
const MAX_DIGITS: i32 = 38;

/// The edition of the rules for the types of results. A stored query keeps the one under which it was written,
/// so that its columns keep their types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Edition {
    /// Quotients have few places, counts of window functions are unsigned, and some times have nanoseconds.
    First,
    /// The rules of the manual.
    #[default]
    Current,
}

impl Edition {
    /// The property that marks a stored query of the current edition, if its types depend on that.
    pub const PROPERTY: &str = "sql.edition";
    /// Its value.
    pub const CURRENT: &str = "2";

    /// The edition of the query of a view or a derived table.
    pub fn of(object: &lakebed_txlog::Object) -> Self {
        if object.properties.get(Self::PROPERTY).is_some_and(|value| value == Self::CURRENT) {
            Self::Current
        } else {
            Self::First
        }
    }
}

/// What the types of one query depend on.
pub(crate) struct Typing {
    pub time_zone: Arc<str>,
    pub edition: Edition,
    /// Whether a result had a type in which the editions differ.
    pub depends_on_edition: Cell<bool>,
    pub reading: postgres_text::Reading,
}

/// What text becomes among numbers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TextAmongNumbers {
    /// It stays text and exact numbers become text, as in CASE and UNION.
    Stays,
    /// It becomes a number, as in `coalesce` and in arrays.
    IsParsed,
}

/// The digits before and after the point that the values of an exact type may have.
pub(crate) fn digits(data_type: &DataType) -> Option<(i32, i32)> {
    match data_type {
        DataType::Int8 => Some((3, 0)),
        DataType::Int16 => Some((5, 0)),
        DataType::Int32 => Some((10, 0)),
        DataType::Int64 | DataType::UInt64 => Some((20, 0)),
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            Some((i32::from(*precision) - i32::from(*scale), (*scale).into()))
        }
        _ => None,
    }
}

/// The decimal with so many digits before and after the point, or with fewer before it if that would be too many.
pub(crate) fn decimal(whole: i32, places: i32) -> DataType {
    DataType::Decimal128((whole + places).clamp(1, MAX_DIGITS) as u8, places as i8)
}

pub(crate) fn list_of(element: &DataType) -> DataType {
    DataType::List(Arc::new(Field::new_list_field(element.clone(), true)))
}

pub(crate) fn element_of(list: &DataType) -> Option<&DataType> {
    if let DataType::List(element) = list { Some(element.data_type()) } else { None }
}

pub(crate) fn is_moment(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
}

pub(crate) fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
}

/// Whether the struct was written as a row, such as `(1, 2)`, whose fields have no names of their own.
pub(crate) fn is_row(fields: &Fields) -> bool {
    fields.iter().enumerate().all(|(position, field)| *field.name() == format!("c{position}"))
}

/// `expression` as a literal if it is a constant that can be computed. An error waits for a row to reach it.
pub(crate) fn folded(expression: Expr) -> Expr {
    match &expression {
        Expr::Call(_) if expression.is_constant() => evaluate(&expression).map_or(expression, Expr::Literal),
        _ => expression,
    }
}

/// The value of `expression`, which must be a constant to serve as `what`.
pub(crate) fn constant(expression: &Expr, what: &str) -> Result<Literal> {
    if expression.is_constant() {
        evaluate(expression)
    } else {
        Err(Error::invalid(format!("{what} must be a constant")))
    }
}

/// The error for a number where a date or a time is needed.
pub(crate) fn number_as_time(time: &DataType) -> Error {
    let example = match time {
        DataType::Date32 => "DATE '2024-03-10'",
        DataType::Time64(_) => "TIME '10:30:00'",
        _ => "TIMESTAMP '2024-03-10 10:30:00', or to_timestamp(seconds)",
    };
    Error::invalid(format!(
        "a number is no date or time; write the {} in quotes, as in {example}",
        Type::describe(time)
    ))
}

impl Typing {
    pub fn new(time_zone: &Arc<str>, edition: Edition) -> Self {
        Self {
            time_zone: time_zone.clone(),
            edition,
            depends_on_edition: Cell::new(false),
            reading: postgres_text::Reading::Lakebed,
        }
    }

    /// TIMESTAMPTZ.
    pub fn instant(&self) -> DataType {
        DataType::Timestamp(TimeUnit::Microsecond, Some(self.time_zone.clone()))
    }

    /// The type in which a query has the values of a column.
    pub fn of_column(&self, column: &Type) -> DataType {
        in_zone(&column.to_arrow(), &self.time_zone)
    }

    /// Whether a spelling whose meaning has changed has its current one. Asking marks the query as depending on that.
    pub fn is_current_edition(&self) -> bool {
        self.depends_on_edition.set(true);
        self.edition == Edition::Current
    }

    /// The type of a result that was `first` in the first edition and is `current` now.
    pub fn by_edition(&self, first: DataType, current: DataType) -> DataType {
        self.depends_on_edition.set(self.depends_on_edition.get() || first != current);
        if self.edition == Edition::First { first } else { current }
    }

    /// The one of Lakebed's types that stands for any of Arrow's.
    pub fn normalized(&self, data_type: &DataType) -> DataType {
        use DataType::*;
        let part =
            |field: &FieldRef| Arc::new((**field).clone().with_data_type(self.normalized(field.data_type())));
        match data_type {
            Utf8 | LargeUtf8 => Utf8View,
            Binary | LargeBinary => BinaryView,
            FixedSizeBinary(width) if *width != 16 => BinaryView,
            UInt8 => Int16,
            UInt16 => Int32,
            UInt32 => Int64,
            UInt64 => self.by_edition(UInt64, Int64),
            Float16 => Float32,
            Decimal32(precision, scale) | Decimal64(precision, scale) | Decimal128(precision, scale) => {
                decimal(i32::from(*precision) - i32::from(*scale), (*scale).max(0).into())
            }
            Date64 => Date32,
            Time32(_) | Time64(_) => TIME,
            Timestamp(unit, zone) => {
                Timestamp((*unit).max(TimeUnit::Microsecond), zone.as_ref().map(|_| self.time_zone.clone()))
            }
            Interval(_) => INTERVAL,
            Duration(_) => DURATION,
            Dictionary(_, values) => self.normalized(values),
            List(element) | LargeList(element) | FixedSizeList(element, _) | ListView(element) => {
                List(part(element))
            }
            Map(entries, is_sorted) => Map(part(entries), *is_sorted),
            Struct(fields) => Struct(fields.iter().map(part).collect()),
            other => other.clone(),
        }
    }

    /// The table of coercions: the type that holds the values of both `a` and `b`, if there is one.
    pub fn common_type(&self, a: &DataType, b: &DataType, text: TextAmongNumbers) -> Option<DataType> {
        use DataType::*;
        Some(match (a, b) {
            _ if a == b => a.clone(),
            (Null, other) | (other, Null) => other.clone(),
            (Utf8View, other) | (other, Utf8View) if !other.is_nested() => {
                if digits(other).is_some() && text == TextAmongNumbers::Stays { TEXT } else { other.clone() }
            }
            (Float64, other) | (other, Float64) if other.is_numeric() => Float64,
            (Float32, other) | (other, Float32) if other.is_numeric() => Float32,
            _ if a.is_signed_integer() && b.is_signed_integer() => {
                if a.primitive_width() > b.primitive_width() { a.clone() } else { b.clone() }
            }
            _ if let Some((a, b)) = digits(a).zip(digits(b)) => decimal(a.0.max(b.0), a.1.max(b.1)),
            _ if is_moment(a) && is_moment(b) => {
                let has = |test: fn(&DataType) -> bool| test(a) || test(b);
                let has_nanos = has(|moment| matches!(moment, Timestamp(TimeUnit::Nanosecond, _)));
                let has_zone = has(|moment| matches!(moment, Timestamp(_, Some(_))));
                let unit = if has_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                Timestamp(unit, has_zone.then(|| self.time_zone.clone()))
            }
            _ if is_interval(a) && is_interval(b) => INTERVAL,
            _ if a.is_binary() && b.is_binary() => BinaryView,
            (List(a), List(b)) => list_of(&self.common_type(a.data_type(), b.data_type(), text)?),
            (Struct(a), Struct(b)) => Struct(self.common_fields(a, b, text)?),
            (Map(a, _), Map(b, _)) => {
                let (Struct(own), Struct(other)) = (a.data_type(), b.data_type()) else { return None };
                let part = |position: usize| {
                    let common =
                        self.common_type(own[position].data_type(), other[position].data_type(), text)?;
                    Some(Field::new(own[position].name(), common, position == 1))
                };
                Map(Arc::new(Field::new_struct(a.name(), vec![part(0)?, part(1)?], false)), false)
            }
            _ => return None,
        })
    }

    /// Fields are matched by name, or by position if one side is a row.
    fn common_fields(&self, a: &Fields, b: &Fields, text: TextAmongNumbers) -> Option<Fields> {
        let (named, other) = if is_row(a) { (b, a) } else { (a, b) };
        let field = |(position, field): (usize, &FieldRef)| {
            let by_name = other.iter().find(|other| same_name(other.name(), field.name()));
            let partner = by_name.or(other.get(position).filter(|_| is_row(other)))?;
            Some(Field::new(
                field.name(),
                self.common_type(field.data_type(), partner.data_type(), text)?,
                true,
            ))
        };
        named.iter().enumerate().map(field).collect::<Option<Fields>>().filter(|_| a.len() == b.len())
    }

    /// The type that holds all of `types`, which stand together in `place`.
    pub fn common_type_of<'a>(
        &self,
        types: impl IntoIterator<Item = &'a DataType>,
        text: TextAmongNumbers,
        place: &str,
    ) -> Result<DataType> {
        // Text comes last, so that it is read in the type that all others have.
        let (texts, others): (Vec<_>, Vec<_>) =
            types.into_iter().partition(|data_type| data_type.is_string());
        others.into_iter().chain(texts).try_fold(DataType::Null, |common, next| {
            self.common_type(&common, next, text).ok_or_else(|| {
                let [a, b] = [&common, next].map(Type::describe);
                Error::invalid(format!(
                    "{place} has values of {a} and of {b}, which have no common type; cast one"
                ))
            })
        })
    }

    /// `values` in their common type.
    pub fn unify(&self, values: Vec<Expr>, text: TextAmongNumbers, place: &str) -> Result<Vec<Expr>> {
        // A literal such as '2.5' among integers is not rounded to fit them.
        let has_number =
            text == TextAmongNumbers::IsParsed && values.iter().any(|value| value.data_type().is_numeric());
        let parse = |value: Expr| {
            let has_fraction = |text: &&str| has_number && text.contains(['.', 'e', 'E']);
            value.as_text().filter(has_fraction).and_then(|text| number(text.trim())).unwrap_or(value)
        };
        let values: Vec<Expr> = values.into_iter().map(parse).collect();
        let common = self.common_type_of(values.iter().map(Expr::data_type), text, place)?;
        values.into_iter().map(|value| Ok(self.read_for(value, &common)?.cast(&common))).collect()
    }

    /// `value` as the truth value that `place` needs.
    pub fn condition(&self, value: Expr, place: &str) -> Result<Expr> {
        match value.data_type() {
            DataType::Boolean | DataType::Null => Ok(value.cast(&DataType::Boolean)),
            other => Err(Error::invalid(format!("{place} needs a BOOLEAN, not {}", Type::describe(other)))),
        }
    }

    /// CAST, or with `is_try` TRY_CAST.
    pub fn explicit_cast(&self, value: Expr, to: &DataType, is_try: bool) -> Result<Expr> {
        let value = if is_try { value } else { self.read_for(value, to)? };
        check_castable(value.data_type(), to)?;
        // A conversion that has no meaning fails even for no values.
        lakebed_format::convert::convert(&arrow::array::new_empty_array(value.data_type()), to)?;
        Ok(if is_try && value.data_type() != to {
            Expr::call(Function::TryCast, vec![value], to.clone())
        } else {
            value.cast(to)
        })
    }
}

fn check_castable(from: &DataType, to: &DataType) -> Result<()> {
    match (from, to) {
        (DataType::List(from), DataType::List(to)) => check_castable(from.data_type(), to.data_type()),
        _ if from.is_numeric() && to.is_temporal() => Err(number_as_time(to)),
        _ => Ok(()),
    }
}

/// The literal for the digits of a number. With an exponent, or with more digits than a decimal holds, it is a double.
pub(crate) fn number(text: &str) -> Option<Expr> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if let Ok(integer) = text.parse() {
        return Some(Expr::integer(integer));
    }
    let (whole, places) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let count = whole.trim_start_matches('0').len() + places.len();
    let is_exact =
        count <= MAX_DIGITS as usize && [whole, places].concat().bytes().all(|byte| byte.is_ascii_digit());
    let Some(unscaled) = text.replace('.', "").parse::<i128>().ok().filter(|_| is_exact) else {
        return Some(Expr::literal(arrow::array::Float64Array::from(vec![text.parse::<f64>().ok()?])));
    };
    let data_type = DataType::Decimal128(count.max(1) as u8, places.len() as i8);
    Some(Expr::literal(arrow::array::Decimal128Array::from(vec![unscaled]).with_data_type(data_type)))
}
