//! Comparisons. Values are compared exactly: neither side is rounded to fit the other.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, TimeUnit};
use lakebed_format::convert::{convert, convert_or_null, parts_of};
use lakebed_format::{Comparison, Error, Result, Type};
use lakebed_query::Arithmetic;

use super::{
    DURATION, MAX_DIGITS, TIMESTAMP, TextAmongNumbers, Typing, digits, is_interval, is_moment, is_row,
    number, number_as_time,
};
use crate::logical::{Expr, Function, Literal, Routine};

/// Holds any decimal, and so the exact value of text beside one.
const WIDEST_DECIMAL: DataType = DataType::Decimal256(76, 38);

/// An interval as a length of time, by which intervals are compared and sorted. Other values stay as they are.
pub(crate) fn interval_length(value: Expr) -> Expr {
    if is_interval(value.data_type()) { value.cast(&DURATION) } else { value }
}

/// The fields of `value`, if it is a struct.
pub(crate) fn fields_of_row(value: &Expr) -> Option<Vec<Expr>> {
    let DataType::Struct(fields) = value.data_type() else { return None };
    if let Some((Function::Routine(routine), arguments)) = value.as_call()
        && routine.name() == "struct"
    {
        return Some(arguments.to_vec());
    }
    let field = |(position, field): (usize, &arrow::datatypes::FieldRef)| {
        let name = format!("field[{position}]");
        let routine =
            Routine::new(&name, move |structs| Ok(parts_of(structs[0].as_struct())?.swap_remove(position)));
        super::folded(Expr::routine(routine.infallible(), vec![value.clone()], field.data_type().clone()))
    };
    Some(fields.iter().enumerate().map(field).collect())
}

/// The struct that `value` is a field of, and the position of that field.
pub(crate) fn field_position(value: &Expr) -> Option<(&Expr, usize)> {
    let (Function::Routine(routine), [whole]) = value.as_call()? else { return None };
    Some((whole, routine.name().strip_prefix("field[")?.strip_suffix(']')?.parse().ok()?))
}

/// `literal` in the type `to`, if comparing there gives the same answers.
fn narrowed(literal: &Literal, to: &DataType) -> Option<Expr> {
    let from = literal.0.data_type();
    let is_on_a_clock =
        |moment: &DataType| matches!(moment, DataType::Timestamp(_, Some(zone)) if &**zone != "UTC");
    let is_alike = (digits(from).is_some() && digits(to).is_some())
        || (is_moment(from) && is_moment(to) && is_on_a_clock(from) == is_on_a_clock(to));
    // MySQL and DuckDB write 1 and 0 for the truth values.
    let is_truth = from.is_integer() && *to == DataType::Boolean;
    let converted = convert_or_null(&literal.0, to).ok().filter(|_| is_alike || is_truth)?;
    (Literal(convert(&converted, from).ok()?) == *literal).then_some(Expr::Literal(Literal(converted)))
}

impl Typing {
    /// A literal string, read as the kind of value that it is compared with.
    fn parsed_like(&self, text: Expr, other: &DataType) -> Result<Expr> {
        let text = if text.as_text().is_some() { self.read_for(text, other)? } else { text };
        let (Some(written), Some(literal)) = (text.as_text(), text.as_literal()) else { return Ok(text) };
        let read_as = |to: &DataType| convert(&literal.0, to).map(Literal).map(Expr::Literal);
        match other {
            DataType::Null | DataType::Utf8View => Ok(text),
            _ if other.is_numeric() => number(written.trim()).map_or_else(|| read_as(other), Ok),
            // A time of day must not be cut off.
            DataType::Date32 => read_as(other).map(|date| read_as(&TIMESTAMP).unwrap_or(date)),
            _ if is_interval(other) => read_as(&super::INTERVAL),
            _ => read_as(other),
        }
    }

    /// Two values in one type, in which they compare as they should.
    pub fn comparable(&self, left: Expr, right: Expr) -> Result<[Expr; 2]> {
        use DataType::*;
        let left = self.parsed_like(left, right.data_type())?;
        let right = self.parsed_like(right, left.data_type())?;
        if let Some(value) = right.as_literal().and_then(|value| narrowed(value, left.data_type())) {
            return Ok([left, value]);
        }
        if let Some(value) = left.as_literal().and_then(|value| narrowed(value, right.data_type())) {
            return Ok([value, right]);
        }
        let is_literal = left.as_literal().is_some() || right.as_literal().is_some();
        let common = match (left.data_type(), right.data_type()) {
            (Null, Null) => Boolean,
            (a, b) if a.is_numeric() && b.is_temporal() => return Err(number_as_time(b)),
            (a, b) if a.is_temporal() && b.is_numeric() => return Err(number_as_time(a)),
            (Utf8View, other) | (other, Utf8View) if digits(other).is_some() => WIDEST_DECIMAL,
            (Utf8View, Date32) | (Date32, Utf8View) => TIMESTAMP,
            (Float32, other) | (other, Float32) if other.is_integer() && !is_literal => Float64,
            (a, b)
                if let Some((a, b)) =
                    digits(a).zip(digits(b)).filter(|(a, b)| a.0.max(b.0) + a.1.max(b.1) > MAX_DIGITS) =>
            {
                Decimal256(76, a.1.max(b.1) as i8)
            }
            (a, b) => self.common_type(a, b, TextAmongNumbers::IsParsed).ok_or_else(|| {
                Error::invalid(format!("cannot compare {} with {}", Type::describe(a), Type::describe(b)))
            })?,
        };
        let has_nanos = |value: &Expr| matches!(value.data_type(), Timestamp(TimeUnit::Nanosecond, _));
        if let Timestamp(TimeUnit::Nanosecond, zone) = &common
            && [&left, &right].into_iter().any(|side| is_moment(side.data_type()) && !has_nanos(side))
            && !(is_literal
                && [&left, &right]
                    .into_iter()
                    .any(|side| side.clone().cast(&common).as_literal().is_some() && !has_nanos(side)))
        {
            // TIMESTAMP_NS ends in 2262, so both sides become numbers of nanoseconds.
            let nanos = |value: Expr| {
                let (unit, factor) =
                    if has_nanos(&value) { (TimeUnit::Nanosecond, 1) } else { (TimeUnit::Microsecond, 1000) };
                let ticks = value.cast(&Timestamp(unit, zone.clone())).cast(&Int64).cast(&Decimal128(19, 0));
                self.arithmetic(Arithmetic::Multiply, ticks, Expr::integer(factor)).map(super::folded)
            };
            return Ok([nanos(left)?, nanos(right)?]);
        }
        Ok([left, right].map(|side| interval_length(side.cast(&common))))
    }

    /// `left comparison right`.
    pub fn compare(&self, comparison: Comparison, left: Expr, right: Expr) -> Result<Expr> {
        match (left.data_type(), right.data_type()) {
            (DataType::Struct(a), DataType::Struct(b)) if is_row(a) || is_row(b) => {
                let is_written_out = |row: &Expr| matches!(row.as_call(), Some((Function::Routine(routine), _)) if routine.name() == "struct");
                let compare = |rows: Vec<Expr>| {
                    let [a, b] = [0, 1].map(|side| fields_of_row(&rows[side]).unwrap_or_default());
                    self.compare_rows(comparison, a, b)
                };
                let rows = vec![left, right];
                if rows.iter().all(|row| is_written_out(row) || row.size() == 1) {
                    compare(rows)
                } else {
                    Expr::with_each_once(rows, compare)
                }
            }
            _ => self.comparable(left, right).map(|[left, right]| left.compare(comparison, right)),
        }
    }

    /// Compares two rows field by field. A NULL leaves the result open only if no other field settles it.
    pub fn compare_rows(&self, comparison: Comparison, left: Vec<Expr>, right: Vec<Expr>) -> Result<Expr> {
        if left.len() != right.len() {
            return Err(Error::invalid(format!("cannot compare {} values with {}", left.len(), right.len())));
        }
        let width = left.len();
        if width == 1 || matches!(comparison, Comparison::Equal | Comparison::NotEqual) {
            let parts = left
                .into_iter()
                .zip(right)
                .map(|(a, b)| self.compare(comparison, a, b))
                .collect::<Result<Vec<_>>>()?;
            return Ok(if comparison == Comparison::Equal { Expr::and(parts) } else { Expr::or(parts) });
        }
        Expr::with_each_once([left, right].concat(), |values| {
            let field = |comparison, position: usize| {
                self.compare(comparison, values[position].clone(), values[width + position].clone())
            };
            // The first field that is not equal decides, and one with a NULL leaves it open.
            let decides = |position: usize| {
                let is_equal = field(Comparison::Equal, position)?.not_distinct_from(Expr::truth(true));
                Ok((is_equal.negated(), field(comparison, position)?))
            };
            let branches = (0..width.saturating_sub(1)).map(decides).collect::<Result<Vec<_>>>()?;
            Ok(Expr::case(branches, field(comparison, width.saturating_sub(1))?))
        })
    }

    /// `left IS NOT DISTINCT FROM right`.
    pub fn not_distinct(&self, left: Expr, right: Expr) -> Result<Expr> {
        self.comparable(left, right).map(|[left, right]| left.not_distinct_from(right))
    }

    /// `value IN (list)`. The literals that are compared in one type make one set.
    pub fn in_list(&self, value: Expr, list: Vec<Expr>) -> Result<Expr> {
        let build = |values: Vec<Expr>| {
            let mut sets: Vec<Vec<Expr>> = Vec::new();
            let mut others = Vec::new();
            for item in list {
                let equality = self.compare(Comparison::Equal, values[0].clone(), item)?;
                match equality.as_call() {
                    Some((Function::Compare(_), [operand, item @ Expr::Literal(literal)]))
                        if !literal.is_null() =>
                    {
                        match sets.iter_mut().find(|set| set[0] == *operand) {
                            Some(set) => set.push(item.clone()),
                            None => sets.push(vec![operand.clone(), item.clone()]),
                        }
                    }
                    _ => others.push(equality),
                }
            }
            let of_set = |set: Vec<Expr>| {
                Expr::condition(
                    if set.len() == 2 { Function::Compare(Comparison::Equal) } else { Function::InList },
                    set,
                )
            };
            Ok(Expr::or(sets.into_iter().map(of_set).chain(others)))
        };
        Expr::with_each_once(vec![value], build)
    }
}
