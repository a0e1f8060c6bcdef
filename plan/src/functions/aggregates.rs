//! Aggregates, and the window functions that are none.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, IntervalMonthDayNanoArray, StringViewArray};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Decimal128Type, i256};
use lakebed_format::convert::{convert, relabel};
use lakebed_format::{Error, Result, Type};
use lakebed_query::Arithmetic;

use super::{Functions, reference};
use crate::library::{self, Exclusion, Finish, LibraryAggregate, misuse};
use crate::logical::{
    AggregateCall, AggregateFunction, Expr, FrameBound, Function, Routine, SortKey, WindowCall,
    WindowFunction,
};
use crate::types::{
    DURATION, INTERVAL, TEXT, TextAmongNumbers, constant, decimal, digits, interval_length, is_interval,
    list_of,
};

/// The fraction of an exact percentile has at most this many places.
const MAX_FRACTION_PLACES: i32 = 9;

/// `span`, which fails if it has months, as those have no fixed length.
pub(crate) fn without_months(span: Expr) -> Expr {
    let routine = Routine::new("without_months", |spans| {
        let has_months =
            |spans: &IntervalMonthDayNanoArray| spans.iter().flatten().any(|span| span.months != 0);
        match spans[0].as_primitive_opt().is_some_and(has_months) {
            true => Err(Error::unsupported(
                "an aggregate other than a plain sum, min or max of intervals with months",
            )),
            false => Ok(spans[0].clone()),
        }
    });
    let data_type = span.data_type().clone();
    Expr::routine(routine, vec![span], data_type)
}

/// A call of an aggregate or a window function, as it was written.
#[derive(Default, Clone)]
pub(crate) struct Written {
    pub name: String,
    pub arguments: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub is_distinct: bool,
    pub ignores_nulls: bool,
    pub filter: Option<Expr>,
    /// The rows that are left out of a window's frame.
    pub exclusion: Option<Exclusion>,
}

impl Written {
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.arguments.iter().chain(self.order.iter().map(|key| &key.value)).chain(&self.filter)
    }
}

/// What the library calls the aggregate with the main name `name`.
fn library_name(name: &str) -> &str {
    match name {
        "first" => "first_value",
        "last" => "last_value",
        _ => name,
    }
}

/// Whether `name`, which is in lower case, is that of an aggregate function.
pub fn is_aggregate(name: &str) -> bool {
    let entry = reference::value_function(name.trim_start_matches("native."));
    entry
        .is_some_and(|entry| entry.kind == reference::Kind::Aggregate || library::has_aggregate(entry.name()))
}

/// Whether the aggregate takes its values from WITHIN GROUP (ORDER BY …).
pub(crate) fn is_percentile(name: &str) -> bool {
    name.contains("percentile") || name == "mode"
}

/// An aggregate that the executor computes itself, or one from the library.
enum Resolved {
    Own(AggregateFunction, Vec<Expr>, DataType),
    Library(LibraryAggregate),
}

impl Functions {
    fn resolve(&self, call: &Written, is_over_frames: bool) -> Result<Resolved> {
        let name = library_name(&call.name);
        let is_distinct_over_frames = is_over_frames && call.is_distinct;
        let library = |name: &str, arguments: Vec<Expr>, order: &[SortKey]| {
            LibraryAggregate::new(
                &self.typing,
                name,
                arguments,
                order,
                call.ignores_nulls,
                is_distinct_over_frames,
            )
        };
        if call.is_distinct && call.order.iter().any(|key| !call.arguments.contains(&key.value)) {
            return Err(Error::invalid(format!(
                "with DISTINCT, {name}() can be ordered only by its arguments"
            )));
        }
        Ok(match (name, &call.arguments[..]) {
            ("count", arguments) if is_over_frames && (call.is_distinct || arguments.len() > 1) => {
                Resolved::Library(library(name, arguments.to_vec(), &[])?)
            }
            ("count", arguments) => {
                let can_be_null = |argument: &&Expr| {
                    call.is_distinct || argument.as_literal().is_none_or(|value| value.is_null())
                };
                Resolved::Own(
                    AggregateFunction::Count,
                    arguments.iter().filter(can_be_null).map(typed).collect(),
                    DataType::Int64,
                )
            }
            ("sum" | "avg", [value]) if is_interval(value.data_type()) => {
                let micros =
                    Routine::new("microseconds", |spans| relabel(&spans[0], &DataType::Int64)).infallible();
                let value = without_months(value.clone());
                let micros = Expr::routine(micros, vec![interval_length(value)], DataType::Int64);
                let finish: Finish =
                    Arc::new(|micros| relabel(&convert(micros, &DataType::Int64)?, &DURATION));
                let total = library(name, vec![micros.cast(&decimal(30, 0))], &[])?;
                Resolved::Library(total.finished_by("interval", DURATION, finish))
            }
            ("string_agg", [value, separator])
                if !value.data_type().is_string() && !value.data_type().is_null() =>
            {
                let separator =
                    constant(separator, "the separator")?.as_text().unwrap_or_default().to_owned();
                let values = library("array_agg", vec![value.clone()], &call.order)?;
                Resolved::Library(values.finished_by(
                    &format!("string_agg[{separator}]"),
                    TEXT,
                    joined(separator),
                ))
            }
            ("sum" | "avg", [value]) => {
                // As in MySQL, a condition counts as 1 or 0, and text as the number that it spells.
                let value = &match value.data_type() {
                    DataType::Boolean => value.clone().cast(&DataType::Int32),
                    DataType::Utf8View => value.clone().cast(&DataType::Float64),
                    _ => value.clone(),
                };
                let input = value.data_type();
                if !input.is_numeric() && !input.is_null() {
                    return Err(Error::invalid(format!(
                        "{name} needs numbers, not {}",
                        Type::describe(input)
                    )));
                }
                let (function, data_type) = match (name, input) {
                    ("sum", _) if input.is_integer() => (AggregateFunction::Sum, DataType::Int64),
                    ("sum", _) => (AggregateFunction::Sum, AggregateCall::wide_sum_type(input)),
                    (_, DataType::Decimal128(..)) => {
                        (AggregateFunction::Average, Arithmetic::Divide.result_type(input, &DataType::Int64)?)
                    }
                    _ => (AggregateFunction::Average, DataType::Float64),
                };
                let value =
                    if input.is_null() { value.clone().cast(&DataType::Float64) } else { value.clone() };
                Resolved::Own(function, vec![value], data_type)
            }
            // The result is one of the intervals, and not its length.
            ("min" | "max", [value]) if *value.data_type() == INTERVAL => {
                let options = SortOptions { descending: name == "max", nulls_first: false };
                let order = [SortKey { value: interval_length(value.clone()), options }];
                Resolved::Library(LibraryAggregate::new(
                    &self.typing,
                    "first_value",
                    vec![value.clone()],
                    &order,
                    false,
                    false,
                )?)
            }
            ("min" | "max", [value]) => {
                let value = typed(value);
                let function = if name == "min" { AggregateFunction::Min } else { AggregateFunction::Max };
                Resolved::Own(function, vec![value.clone()], value.data_type().clone())
            }
            ("sum" | "avg" | "min" | "max", arguments) => return Err(misuse(name, arguments)),
            ("median", [value]) if digits(value.data_type()).is_some() => {
                let values = library("array_agg", vec![value.clone()], &[])?;
                Resolved::Library(self.exact_percentile(values, value.data_type(), 5, 1))
            }
            ("percentile_cont", [value, fraction]) if digits(value.data_type()).is_some() => {
                let (mut numerator, places) = exact_fraction(fraction)?;
                if call.order.iter().any(|key| key.options.descending) {
                    numerator = 10i128.pow(places as u32) - numerator;
                }
                let values = library("array_agg", vec![value.clone()], &[])?;
                Resolved::Library(self.exact_percentile(values, value.data_type(), numerator, places))
            }
            ("nth_value", [value, place]) => {
                let place = constant(place, "the place in nth_value")?
                    .as_integer()
                    .ok_or_else(|| misuse(name, &call.arguments))?;
                let element = value.data_type().clone();
                Resolved::Library(library("array_agg", vec![value.clone()], &call.order)?.finished_by(
                    &format!("nth_value[{place}]"),
                    element,
                    nth(place),
                ))
            }
            (_, arguments) => Resolved::Library(library(name, arguments.to_vec(), &call.order)?),
        })
    }

    /// The aggregate `call` over groups.
    pub fn aggregate(&self, call: Written) -> Result<AggregateCall> {
        let resolved = match self.resolve(&call, false)? {
            Resolved::Own(function, arguments, data_type) => {
                AggregateCall::new(function, arguments, data_type)
            }
            Resolved::Library(function) => function.over_groups(),
        };
        let is_extreme = matches!(resolved.function, AggregateFunction::Min | AggregateFunction::Max);
        Ok(AggregateCall { is_distinct: call.is_distinct && !is_extreme, filter: call.filter, ..resolved })
    }

    /// The value of the window function `call` over `frame`. `add` gives the column of each function that goes into it.
    pub fn window(
        &self,
        call: Written,
        frame: [FrameBound; 2],
        add: &mut dyn FnMut(WindowCall) -> Expr,
    ) -> Result<Expr> {
        let mut add = |function, arguments, data_type| {
            add(WindowCall { function, arguments, frame: frame.clone(), data_type })
        };
        let name = call.name.as_str();
        // These three read their frame, and are aggregates too.
        let needs_aggregate = call.exclusion.is_some() && library::has_aggregate(name);
        if library::has_window(name) && !needs_aggregate {
            if call.is_distinct || call.filter.is_some() || !call.order.is_empty() {
                return Err(Error::invalid(format!(
                    "{name}() takes no DISTINCT, FILTER or ORDER BY of its own"
                )));
            }
            let (function, arguments, data_type) = self.pure_window(&call)?;
            let is_rank = matches!(
                function,
                WindowFunction::RowNumber | WindowFunction::Rank | WindowFunction::DenseRank
            );
            let value = add(function, arguments, data_type);
            return Ok(if is_rank { value.cast(&self.typing.normalized(&DataType::UInt64)) } else { value });
        }
        if !is_aggregate(name) {
            return Err(Error::invalid(format!(
                "{name}() is no window function and no aggregate, so it takes no OVER"
            )));
        }
        let (function, arguments, data_type) = match self.resolve(&call, true)? {
            Resolved::Own(function, arguments, data_type) => (function, arguments, data_type),
            Resolved::Library(function) => return Ok(over_frames(function, &call, &mut add)),
        };
        let is_extreme = matches!(function, AggregateFunction::Min | AggregateFunction::Max);
        if call.exclusion.is_some() || (call.is_distinct && !is_extreme) {
            let value = arguments.into_iter().next().unwrap_or(Expr::truth(true));
            let mut part = |name: &str, value: Expr| {
                let function =
                    LibraryAggregate::new(&self.typing, name, vec![value], &[], false, call.is_distinct)?;
                Ok::<_, Error>(over_frames(function, &call, &mut add))
            };
            let widened = value.clone().cast(&AggregateCall::wide_sum_type(value.data_type()));
            return Ok(match function {
                AggregateFunction::Sum => part("sum", widened)?.cast(&data_type),
                AggregateFunction::Average => {
                    let sum = part("sum", widened)?;
                    quotient(sum, part("count", value)?, data_type)
                }
                _ => part(name, value)?.cast(&data_type),
            });
        }
        // These skip NULL, so that is what a row becomes that the filter drops.
        let value = arguments.into_iter().next().unwrap_or(Expr::truth(true));
        let none = Expr::null(value.data_type());
        let arguments = vec![call.filter.map_or(value.clone(), |filter| Expr::case([(filter, value)], none))];
        Ok(match function {
            AggregateFunction::Count => add(WindowFunction::Count, arguments, data_type),
            AggregateFunction::Sum => add(WindowFunction::Sum, arguments, data_type),
            AggregateFunction::Min => add(WindowFunction::Min, arguments, data_type),
            AggregateFunction::Max => add(WindowFunction::Max, arguments, data_type),
            AggregateFunction::Average | AggregateFunction::Other(_) => {
                let sum = add(
                    WindowFunction::Sum,
                    arguments.clone(),
                    AggregateCall::wide_sum_type(arguments[0].data_type()),
                );
                quotient(sum, add(WindowFunction::Count, arguments, DataType::Int64), data_type)
            }
        })
    }

    /// A window function that is no aggregate, its arguments and its type.
    fn pure_window(&self, call: &Written) -> Result<(WindowFunction, Vec<Expr>, DataType)> {
        let name = call.name.as_str();
        let rank = |function| Ok((function, Vec::new(), DataType::Int64));
        let nothing = |value: &Expr| {
            Ok((WindowFunction::Shift(0), vec![Expr::null(value.data_type()); 2], value.data_type().clone()))
        };
        match (name, &call.arguments[..]) {
            ("row_number", []) => rank(WindowFunction::RowNumber),
            ("rank", []) => rank(WindowFunction::Rank),
            ("dense_rank", []) => rank(WindowFunction::DenseRank),
            // No row lies at a distance of NULL.
            ("lag" | "lead" | "nth_value", [value, Expr::Literal(distance), ..]) if distance.is_null() => {
                nothing(&typed(value))
            }
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                let distance = rest.first().cloned().unwrap_or(Expr::integer(1));
                let rows = constant(&distance, "the distance of lag or lead")?
                    .as_integer()
                    .filter(|rows| *rows != i64::MIN);
                let rows = rows.ok_or_else(|| misuse(name, &call.arguments))?;
                let otherwise = rest.get(1).cloned().unwrap_or(Expr::null(&DataType::Null));
                let values =
                    self.typing.unify(vec![typed(value), otherwise], TextAmongNumbers::IsParsed, name)?;
                if call.ignores_nulls {
                    return library::window(
                        &self.typing,
                        name,
                        vec![values[0].clone(), distance, values[1].clone()],
                        true,
                    );
                }
                let data_type = values[0].data_type().clone();
                Ok((WindowFunction::Shift(if name == "lag" { -rows } else { rows }), values, data_type))
            }
            (_, arguments) => {
                library::window(&self.typing, name, arguments.iter().map(typed).collect(), call.ignores_nulls)
            }
        }
    }

    /// The value at the fraction `numerator / 10^places` of the way through the arrays that `values` collects.
    fn exact_percentile(
        &self,
        values: LibraryAggregate,
        input: &DataType,
        numerator: i128,
        places: i32,
    ) -> LibraryAggregate {
        let (whole, input_places) = digits(input).unwrap_or_default();
        let exact = decimal(whole, (input_places + places).min(38));
        let extra = (input_places + places).min(38) - input_places;
        let data_type = match input {
            DataType::Decimal128(..) => self.typing.by_edition(input.clone(), exact.clone()),
            DataType::Int64 => self.typing.by_edition(DataType::Float64, exact.clone()),
            // A double holds these, and the points halfway between them.
            _ => DataType::Float64,
        };
        let finish: Finish = Arc::new(move |lists| {
            let lists = convert(lists, &list_of(&decimal(38, input_places)))?;
            let each = |list: Option<ArrayRef>| {
                list.map_or(Ok(None), |list| interpolate(&list, numerator, places, extra))
            };
            let results = lists.as_list::<i32>().iter().map(each).collect::<Result<Decimal128Array>>()?;
            Ok(Arc::new(results.with_data_type(exact.clone())))
        });
        values.finished_by(&format!("percentile_cont[{numerator} {places}]"), data_type, finish)
    }
}

/// The value of one of the library's aggregates over the frames of `call`.
fn over_frames(
    function: LibraryAggregate,
    call: &Written,
    add: &mut impl FnMut(WindowFunction, Vec<Expr>, DataType) -> Expr,
) -> Expr {
    let data_type = function.data_type.clone();
    let (function, arguments) =
        function.over_frames(call.filter.clone().unwrap_or(Expr::truth(true)), call.exclusion);
    add(function, arguments, data_type)
}

/// An average of the type `data_type`.
fn quotient(sum: Expr, count: Expr, data_type: DataType) -> Expr {
    let sum = if data_type.is_decimal() { sum } else { sum.cast(&data_type) };
    Expr::call(Function::Arithmetic(Arithmetic::Divide), vec![sum, count], data_type)
}

/// Joins the values of each array that are not NULL. An array without any gives NULL.
fn joined(separator: String) -> Finish {
    Arc::new(move |lists| {
        let join = |texts: ArrayRef| {
            let texts = Vec::from_iter(texts.as_string_view().iter().flatten());
            (!texts.is_empty()).then(|| texts.join(&separator))
        };
        let lists = convert(lists, &list_of(&TEXT))?;
        Ok(Arc::new(lists.as_list::<i32>().iter().map(|texts| join(texts?)).collect::<StringViewArray>()))
    })
}

/// An untyped NULL gets a type, which the executor's aggregates need.
fn typed(value: &Expr) -> Expr {
    if value.data_type().is_null() { value.clone().cast(&DataType::Int64) } else { value.clone() }
}

/// The numerator of a percentile's fraction, and the power of ten that is its denominator.
fn exact_fraction(fraction: &Expr) -> Result<(i128, i32)> {
    let value =
        convert(&constant(fraction, "the fraction of a percentile")?.0, &decimal(20, MAX_FRACTION_PLACES))?;
    let numerator = value.as_primitive::<Decimal128Type>().iter().flatten().next();
    let mut numerator = numerator
        .filter(|numerator| (0..=10i128.pow(MAX_FRACTION_PLACES as u32)).contains(numerator))
        .ok_or_else(|| Error::invalid("the fraction of a percentile must be between 0 and 1"))?;
    let mut places = MAX_FRACTION_PLACES;
    while places > 0 && numerator % 10 == 0 {
        numerator /= 10;
        places -= 1;
    }
    Ok((numerator, places))
}

/// The percentile of one array of decimals, with `extra` more places than they have.
fn interpolate(list: &ArrayRef, numerator: i128, places: i32, extra: i32) -> Result<Option<i128>> {
    let mut values: Vec<i128> = list.as_primitive::<Decimal128Type>().iter().flatten().collect();
    let Some(last) = values.len().checked_sub(1) else { return Ok(None) };
    let denominator = 10i128.pow(places as u32);
    let position = last as i128 * numerator;
    let (_, low, above) = values.select_nth_unstable((position / denominator) as usize);
    let high = above.iter().min().unwrap_or(low);
    let [low, high, denominator, rest] =
        [*low, *high, denominator, position % denominator].map(i256::from_i128);
    let exact =
        (low * denominator + (high - low) * rest) / i256::from_i128(10i128.pow((places - extra) as u32));
    let fitting = exact.to_i128().filter(|value| value.unsigned_abs() < 10u128.pow(38));
    fitting.map(Some).ok_or_else(|| Error::invalid("overflow: the percentile has more than 38 digits"))
}

/// Takes the element at `place` of each array, counted from 1, or from the end if it is negative.
fn nth(place: i64) -> Finish {
    Arc::new(move |lists| {
        let lists = lists.as_list::<i32>();
        let index = |bounds: &[i32]| {
            let [start, end] = [bounds[0], bounds[1]].map(i64::from);
            Some(if place < 0 { end.saturating_add(place) } else { (start - 1).saturating_add(place) })
                .filter(|index| (start..end).contains(index))
        };
        let indices: arrow::array::Int64Array = lists.offsets().windows(2).map(index).collect();
        Ok(arrow::compute::take(lists.values(), &indices, None)?)
    })
}
