//! Aggregates, and the window functions that are none.

use std::sync::Arc;

use arrow::array::{AsArray, IntervalMonthDayNanoArray};
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use lakebed_format::convert::{convert, relabel};
use lakebed_format::{Error, Result, Type};
use lakebed_query::{self as query, Arithmetic, Exclusion, NthValue, Outcome, OverFrames, Statistic, Tiles};

use super::collected::{
    Finish, as_histograms, collected, distinct_lengths, finished, histogram_type, picked, unchanged,
};
use super::{Functions, reference, regression};
use crate::library::{self, misuse};
use crate::logical::{
    AggregateCall, AggregateFunction, Expr, FrameBound, Named, Routine, SortKey, WindowCall, WindowFunction,
};
use crate::types::{
    DURATION, INTERVAL, TEXT, TextAmongNumbers, constant, decimal, interval_length, is_interval, list_of,
};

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

impl Functions {
    /// The aggregate `call`, without its DISTINCT and its FILTER.
    fn resolve(&self, call: &Written, is_over_frames: bool) -> Result<AggregateCall> {
        let name = library_name(&call.name);
        let library = |name: &str, arguments: Vec<Expr>, order: &[SortKey]| {
            library::aggregate(&self.typing, name, arguments, order, call.ignores_nulls)
        };
        let of_values = |name: &str,
                         value: &Expr,
                         keeps_nulls: bool,
                         outcome: Outcome,
                         data_type: DataType,
                         finish: Finish| {
            let order =
                if matches!(outcome, Outcome::Mode(_) | Outcome::Histogram) { &[] } else { &call.order[..] };
            let (function, arguments) = collected(value, order, keeps_nulls, outcome);
            finished(name, function, arguments, data_type, finish)
        };
        let is_descending = call.order.first().is_some_and(|key| key.options.descending);
        if call.is_distinct && call.order.iter().any(|key| !call.arguments.contains(&key.value)) {
            return Err(Error::invalid(format!(
                "with DISTINCT, {name}() can be ordered only by its arguments"
            )));
        }
        Ok(match (name, &call.arguments[..]) {
            // A sketch for each frame would cost more than the exact count.
            ("approx_distinct", [value]) if is_over_frames => AggregateCall {
                is_distinct: true,
                ..AggregateCall::new(
                    AggregateFunction::Count,
                    vec![interval_length(typed(value))],
                    DataType::Int64,
                )
            },
            ("count", arguments) => {
                let by_length = |value: Expr| if call.is_distinct { interval_length(value) } else { value };
                let can_be_null = |argument: &&Expr| {
                    call.is_distinct || argument.as_literal().is_none_or(|value| value.is_null())
                };
                AggregateCall::new(
                    AggregateFunction::Count,
                    arguments.iter().filter(can_be_null).map(typed).map(by_length).collect(),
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
                let AggregateFunction::Other(function) = total.function else {
                    return Err(misuse(name, &call.arguments));
                };
                finished(name, function.implementation, total.arguments, DURATION, finish)
            }
            ("string_agg", [value, separator]) => {
                let separator = constant(separator, "the separator")?.0;
                let separator = convert(&separator, &TEXT)?.as_string_view().iter().flatten().collect();
                of_values(
                    name,
                    &value.clone().cast(&TEXT),
                    false,
                    Outcome::Joined(separator),
                    TEXT,
                    unchanged(),
                )
            }
            ("array_agg", [value]) => of_values(
                name,
                value,
                !call.ignores_nulls,
                Outcome::Array,
                list_of(value.data_type()),
                if call.is_distinct && *value.data_type() == INTERVAL {
                    Arc::new(distinct_lengths)
                } else {
                    unchanged()
                },
            ),
            ("array_agg", [value, count]) if !(call.is_distinct && *value.data_type() == INTERVAL) => {
                let count = constant(count, "the number of values")?.as_integer();
                let count = count.and_then(|count| usize::try_from(count).ok()).filter(|count| *count > 0);
                let count =
                    count.ok_or_else(|| Error::invalid("the number of values must be an integer above 0"))?;
                let data_type = list_of(value.data_type());
                of_values(name, value, !call.ignores_nulls, Outcome::First(count), data_type, unchanged())
            }
            ("mode", [value]) => of_values(
                name,
                &typed(value),
                false,
                Outcome::Mode(is_descending),
                typed(value).data_type().clone(),
                unchanged(),
            ),
            ("histogram", [value]) => {
                let value = typed(value);
                let data_type = histogram_type(value.data_type());
                of_values(name, &value, false, Outcome::Histogram, data_type, Arc::new(as_histograms))
            }
            ("first_value" | "last_value", [value]) => {
                picked(value, &call.order, name == "last_value", !call.ignores_nulls)
            }
            ("any_value", [value]) => picked(&typed(value), &call.order, false, false),
            ("product" | "skewness" | "kurtosis", [value])
                if value.data_type().is_numeric()
                    || value.data_type().is_null()
                    || value.data_type().is_string() =>
            {
                let statistic = match name {
                    "product" => Statistic::Product,
                    "skewness" => Statistic::Skewness,
                    _ => Statistic::Kurtosis,
                };
                let arguments = vec![value.clone().cast(&DataType::Float64)];
                finished(name, Arc::new(statistic), arguments, DataType::Float64, unchanged())
            }
            (_, pair @ [_, _])
                if let Some(function) = regression::named(name)
                    && pair.iter().all(|value| value.data_type().is_numeric()) =>
            {
                let arguments = pair.iter().map(|value| value.clone().cast(&DataType::Float64)).collect();
                let data_type = if name == "regr_count" { DataType::UInt64 } else { DataType::Float64 };
                finished(name, Arc::new(function), arguments, self.typing.normalized(&data_type), unchanged())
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
                AggregateCall::new(function, vec![value], data_type)
            }
            // The result is one of the intervals, and not its length.
            ("min" | "max", [value]) if *value.data_type() == INTERVAL => {
                let options = SortOptions { descending: name == "max", nulls_first: false };
                let order = [SortKey { value: interval_length(value.clone()), options }];
                picked(value, &order, false, false)
            }
            ("min" | "max", [value]) => {
                let value = typed(value);
                let function = if name == "min" { AggregateFunction::Min } else { AggregateFunction::Max };
                AggregateCall::new(function, vec![value.clone()], value.data_type().clone())
            }
            ("sum" | "avg" | "min" | "max", arguments) => return Err(misuse(name, arguments)),
            ("median", [value]) if value.data_type().is_numeric() => {
                self.percentile(value, &Expr::text("0.5"), false, false)?
            }
            ("percentile_cont", [value, fraction]) if value.data_type().is_numeric() => {
                self.percentile(value, fraction, is_descending, false)?
            }
            ("percentile_disc", [value, fraction]) => {
                self.percentile(&typed(value), fraction, is_descending, true)?
            }
            ("mode" | "histogram" | "percentile_disc" | "product" | "skewness" | "kurtosis", arguments) => {
                return Err(misuse(name, arguments));
            }
            ("nth_value", [value, place]) => {
                let place = constant(place, "the place in nth_value")?
                    .as_integer()
                    .ok_or_else(|| misuse(name, &call.arguments))?;
                let (name, element) = (format!("nth_value[{place}]"), value.data_type().clone());
                of_values(&name, value, !call.ignores_nulls, Outcome::Array, element, nth(place))
            }
            (_, arguments) => library(name, arguments.to_vec(), &call.order)?,
        })
    }

    /// The aggregate `call` over groups or over frames.
    fn aggregate_over(&self, call: Written, is_over_frames: bool) -> Result<AggregateCall> {
        let resolved = self.resolve(&call, is_over_frames)?;
        let is_extreme = matches!(resolved.function, AggregateFunction::Min | AggregateFunction::Max);
        let is_distinct = resolved.is_distinct || (call.is_distinct && !is_extreme);
        Ok(AggregateCall { is_distinct, filter: call.filter, ..resolved })
    }

    /// The aggregate `call` over groups.
    pub fn aggregate(&self, call: Written) -> Result<AggregateCall> {
        self.aggregate_over(call, false)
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
        let exclusion = call.exclusion;
        let call = self.aggregate_over(call, true)?;
        let mut part = |function: query::Function, data_type: &DataType| {
            let (function, arguments) = over_frames(function, &call, data_type, exclusion);
            add(function, arguments, data_type.clone())
        };
        Ok(match &call.function {
            AggregateFunction::Count => part(query::Function::Count, &call.data_type),
            AggregateFunction::Sum => part(query::Function::Sum, &call.data_type),
            AggregateFunction::Min => part(query::Function::Min, &call.data_type),
            AggregateFunction::Max => part(query::Function::Max, &call.data_type),
            AggregateFunction::Other(function) => {
                part(query::Function::Other(function.implementation.clone()), &call.data_type)
            }
            AggregateFunction::Average => {
                let sum =
                    part(query::Function::Sum, &AggregateCall::wide_sum_type(call.arguments[0].data_type()));
                AggregateCall::average(sum, part(query::Function::Count, &DataType::Int64), &call.data_type)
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
        let nth = |value: &Expr, skipped: usize, is_from_end: bool| {
            let (value, function) =
                (typed(value), NthValue { skipped, is_from_end, ignores_nulls: call.ignores_nulls });
            let function = Named {
                name: format!("{name}[{function:?}]").into(),
                implementation: Arc::new(function) as _,
            };
            Ok((WindowFunction::Other(function), vec![value.clone()], value.data_type().clone()))
        };
        let count =
            |value: &Expr| usize::try_from(value.as_literal()?.as_integer()?).ok().filter(|count| *count > 0);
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
            ("first_value", [value]) => nth(value, 0, false),
            ("last_value", [value]) => nth(value, 0, true),
            ("nth_value", [value, place]) if let Some(place) = count(place) => nth(value, place - 1, false),
            ("ntile", [tiles]) if let Some(tiles) = count(tiles) => {
                let function = Named {
                    name: format!("ntile[{tiles}]").into(),
                    implementation: Arc::new(Tiles(tiles)) as _,
                };
                Ok((WindowFunction::Other(function), Vec::new(), self.typing.normalized(&DataType::UInt64)))
            }
            (_, arguments) => {
                library::window(&self.typing, name, arguments.iter().map(typed).collect(), call.ignores_nulls)
            }
        }
    }
}

/// The window function that computes `function` of the arguments of `call`, with its DISTINCT and its FILTER, and the
/// arguments that it takes.
fn over_frames(
    function: query::Function,
    call: &AggregateCall,
    data_type: &DataType,
    exclusion: Option<Exclusion>,
) -> (WindowFunction, Vec<Expr>) {
    let (name, own) = match (&function, &call.function) {
        (query::Function::Count, _) => ("count", Some(WindowFunction::Count)),
        (query::Function::Sum, _) => ("sum", Some(WindowFunction::Sum)),
        (query::Function::Min, _) => ("min", Some(WindowFunction::Min)),
        (_, AggregateFunction::Other(other)) => (&*other.name, None),
        _ => ("max", Some(WindowFunction::Max)),
    };
    if let Some(own) = own.filter(|_| exclusion.is_none() && !call.is_distinct && call.arguments.len() <= 1) {
        // These skip NULL, so that is what a row becomes that the filter drops.
        let value = call.arguments.first().cloned().unwrap_or(Expr::truth(true));
        let none = Expr::null(value.data_type());
        return (
            own,
            vec![call.filter.clone().map_or(value.clone(), |filter| Expr::case([(filter, value)], none))],
        );
    }
    let columns = (0..call.arguments.len()).map(query::Expr::Column).collect();
    let aggregate = query::Aggregate {
        is_distinct: call.is_distinct,
        ..query::Aggregate::new(function, columns, data_type.clone())
    };
    let types = call.arguments.iter().map(|argument| argument.data_type().clone()).collect();
    let name = format!("{name}[{} {exclusion:?}]", call.is_distinct).into();
    let arguments =
        call.arguments.iter().cloned().chain([call.filter.clone().unwrap_or(Expr::truth(true))]).collect();
    let over_frames =
        Named { name, implementation: Arc::new(OverFrames { aggregate, types, exclusion }) as _ };
    match &call.function {
        AggregateFunction::Other(function) if exclusion.is_none() && !call.is_distinct => {
            (WindowFunction::Aggregate(over_frames, function.clone()), arguments)
        }
        _ => (WindowFunction::Other(over_frames), arguments),
    }
}

/// An untyped NULL gets a type, which the executor's aggregates need.
fn typed(value: &Expr) -> Expr {
    if value.data_type().is_null() { value.clone().cast(&DataType::Int64) } else { value.clone() }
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
