//! Functions that users of other products expect, each written in terms of what there is.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::planner::{PlannerResult, RawScalarExpr};
use datafusion_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
    cast, lit,
};
use lakebed_format::{Error, Type};
use lakebed_query::Arithmetic;

use super::json::Reading;
use super::{FUNCTIONS, arithmetic, json};
use crate::bind::{Scope, in_zone};
use crate::error::external;
use lakebed_format::date_pattern::to_strftime;

/// What `$1` is rewritten to a call of.
pub(crate) const PARAMETER: &str = "$";

/// Casts a value to the widest type of its kind.
pub(crate) const WIDEST: &str = "$widest";

/// Each name, and how it is called.
const USAGES: [(&str, &str); 37] = [
    (WIDEST, "value"),
    ("get_json_object", "text, path"),
    ("from_json", "text, 'type'"),
    ("json_extract_string", "text, path"),
    ("json_extract", "text, path"),
    ("json_array_length", "text [, path]"),
    ("json_object_keys", "text [, path]"),
    ("json_valid", "text"),
    ("to_json", "value"),
    (PARAMETER, "number"),
    ("sign", "number"),
    ("unix_timestamp", "[timestamp]"),
    ("now", ""),
    ("current_timestamp", ""),
    ("current_catalog", ""),
    ("current_schema", ""),
    ("current_database", ""),
    ("year", "date"),
    ("quarter", "date"),
    ("month", "date"),
    ("day", "date"),
    ("dayofmonth", "date"),
    ("dayofyear", "date"),
    ("dayofweek", "date"),
    ("weekofyear", "date"),
    ("hour", "timestamp"),
    ("minute", "timestamp"),
    ("second", "timestamp"),
    ("date", "timestamp"),
    ("datediff", "end, start"),
    ("date_add", "date, days or interval"),
    ("date_sub", "date, days or interval"),
    ("add_months", "date, months"),
    ("if", "condition, then, otherwise"),
    ("mod", "dividend, divisor"),
    ("typeof", "value"),
    ("size", "array or map"),
];

/// Stands for a name until [`expand`] has replaced the call.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Everyday {
    name: &'static str,
    usage: &'static str,
    signature: Signature,
}

pub(super) fn functions() -> Vec<Arc<ScalarUDF>> {
    USAGES
        .map(|(name, usage)| {
            Arc::new(Everyday { name, usage, signature: Signature::variadic_any(Volatility::Stable) }.into())
        })
        .to_vec()
}

impl Everyday {
    fn misuse<T>(&self) -> Result<T> {
        Err(external(Error::invalid(format!(
            "wrong arguments; the function is {}({})",
            self.name, self.usage
        ))))
    }
}

impl ScalarUDFImpl for Everyday {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        self.misuse()
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.misuse()
    }
}

fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    FUNCTIONS.scalar[name].call(arguments)
}

pub(crate) fn expand(
    mut raw: RawScalarExpr,
    schema: &DFSchema,
    scope: &Scope,
) -> Result<PlannerResult<RawScalarExpr>> {
    if let ("to_char", [_, Expr::Literal(ScalarValue::Utf8(Some(pattern)), _)]) =
        (raw.func.name(), &mut raw.args[..])
    {
        *pattern = to_strftime(pattern).map_err(external)?;
    }
    let Some(function) = raw.func.inner().downcast_ref::<Everyday>() else {
        return Ok(PlannerResult::Original(raw));
    };
    let is = |value: &Expr, test: fn(&DataType) -> bool| {
        value.get_type(schema).is_ok_and(|data_type| test(&data_type))
    };
    let read = |text: &Expr, path: Option<&Expr>, reading| {
        json::call(text.clone(), path.cloned().unwrap_or(lit("$")), reading, scope.messages.is_some())
    };
    let moment = |value: &Expr| {
        if is(value, |t| t.is_string() || t.is_null()) {
            cast(value.clone(), DataType::Timestamp(TimeUnit::Microsecond, None))
        } else {
            value.clone()
        }
    };
    let part = |name: &str, value: &Expr| call("date_part", vec![lit(name), moment(value)]);
    let date = |value: &Expr| cast(moment(value), DataType::Date32);
    let day_number = |value: &Expr| cast(date(value), DataType::Int32);
    let shift = |operator, start: &Expr, days: &Expr| {
        cast(
            cast(arithmetic::call(operator, day_number(start), days.clone()), DataType::Int32),
            DataType::Date32,
        )
    };
    if let ("now" | "current_timestamp" | "unix_timestamp", []) = (function.name, &raw.args[..]) {
        scope.reads().note_unsteady(format!("it calls {}()", function.name));
    }
    Ok(PlannerResult::Planned(match (function.name, &raw.args[..]) {
        ("now" | "current_timestamp", []) => lit(ScalarValue::TimestampMicrosecond(
            Some(scope.catalog.now_micros),
            Some(scope.time_zone.clone()),
        )),
        ("current_catalog", []) => lit(&scope.catalog.search_path[0]),
        ("current_schema" | "current_database", []) => lit(&scope.catalog.search_path[1]),
        ("year" | "quarter" | "month" | "day" | "hour" | "minute" | "second", [value]) => {
            part(function.name, value)
        }
        ("dayofmonth", [value]) => part("day", value),
        ("dayofyear", [value]) => part("doy", value),
        ("dayofweek", [value]) => arithmetic::call(Arithmetic::Add, part("dow", value), lit(1i32)),
        ("weekofyear", [value]) => part("week", value),
        ("date", [value]) => date(value),
        ("datediff", [end, start]) => {
            arithmetic::call(Arithmetic::Subtract, day_number(end), day_number(start))
        }
        ("date_add", [start, step]) if is(step, DataType::is_temporal) => moment(start) + step.clone(),
        ("date_sub", [start, step]) if is(step, DataType::is_temporal) => moment(start) - step.clone(),
        ("date_add", [start, days]) => shift(Arithmetic::Add, start, days),
        ("date_sub", [start, days]) => shift(Arithmetic::Subtract, start, days),
        ("add_months", [start, months]) => {
            let text = datafusion_expr::binary_expr(
                cast(months.clone(), DataType::Utf8),
                datafusion_expr::Operator::StringConcat,
                lit(" months"),
            );
            date(start) + cast(text, DataType::Interval(arrow::datatypes::IntervalUnit::MonthDayNano))
        }
        ("if", [condition, then, otherwise]) => {
            let [condition, then, otherwise] =
                [condition, then, otherwise].map(|part| Box::new(part.clone()));
            Expr::Case(datafusion_expr::Case::new(None, vec![(condition, then)], Some(otherwise)))
        }
        (PARAMETER, [Expr::Literal(ScalarValue::Int64(Some(number)), _)]) => {
            let value = (*number as usize).checked_sub(1).and_then(|position| scope.parameters.get(position));
            let value = value
                .ok_or_else(|| external(Error::invalid(format!("the parameter ${number} has no value"))))?;
            let value = arrow::compute::cast(value, &in_zone(value.data_type(), &scope.time_zone))?;
            lit(ScalarValue::try_from_array(&value, 0)?)
        }
        ("get_json_object" | "json_extract_string", [text, path]) => {
            read(text, Some(path), Reading::As(DataType::Utf8View))
        }
        ("json_extract", [text, path]) => read(text, Some(path), Reading::Json),
        ("json_array_length", [text, path @ ..]) if path.len() < 2 => {
            read(text, path.first(), Reading::Length)
        }
        ("json_object_keys", [text, path @ ..]) if path.len() < 2 => read(text, path.first(), Reading::Keys),
        ("json_valid", [text]) => read(text, None, Reading::IsValid),
        ("from_json", [text, Expr::Literal(ScalarValue::Utf8(Some(written)), _)]) => read(
            text,
            None,
            Reading::As(scope.arrow_type(&lakebed_syntax::parse_type(written).map_err(external)?)),
        ),
        ("to_json", [value]) => json::to_json(value.clone()),
        (WIDEST, [value]) => match value.get_type(schema)? {
            DataType::Decimal128(_, scale) => cast(value.clone(), DataType::Decimal128(38, scale)),
            other if other.is_integer() => cast(value.clone(), DataType::Int64),
            other if other.is_string() => cast(value.clone(), DataType::Utf8View),
            _ => value.clone(),
        },
        ("sign", [number]) => call("signum", vec![number.clone()]),
        ("unix_timestamp", []) => lit(scope.catalog.now_micros.div_euclid(1_000_000)),
        ("unix_timestamp", [value]) => cast(
            cast(value.clone(), DataType::Timestamp(TimeUnit::Second, Some(scope.time_zone.clone()))),
            DataType::Int64,
        ),
        ("mod", [dividend, divisor]) => {
            arithmetic::call(Arithmetic::Remainder, dividend.clone(), divisor.clone())
        }
        ("typeof", [value]) => lit(Type::describe(&value.get_type(schema)?)),
        ("size", [value]) => cast(
            call(
                if is(value, |t| matches!(t, DataType::Map(..))) { "cardinality" } else { "array_length" },
                vec![value.clone()],
            ),
            DataType::Int64,
        ),
        _ => return function.misuse(),
    }))
}
