//! The one adapter to DataFusion's libraries of functions, which supply the long tail. It takes the bound
//! arguments of a call, and gives a call that the executor can run.

mod aggregate;
mod window;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion_common::config::ConfigOptions;
use datafusion_common::{DataFusionError, ScalarValue};
use datafusion_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use datafusion_expr::{
    AggregateUDF, ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, Volatility, WindowUDF,
};
use lakebed_format::{Error, ErrorKind, Result, Type};

use crate::logical::{Expr, Operand, Routine, listed};
use crate::types::{Typing, folded};

pub(crate) use aggregate::aggregate;
pub(crate) use window::window;

/// The scalar functions that raise no error, whatever their arguments.
const INFALLIBLE: [&str; 24] = [
    "ascii",
    "btrim",
    "character_length",
    "concat",
    "concat_ws",
    "contains",
    "ends_with",
    "greatest",
    "initcap",
    "isnan",
    "least",
    "left",
    "lower",
    "ltrim",
    "make_array",
    "md5",
    "octet_length",
    "random",
    "reverse",
    "right",
    "rtrim",
    "starts_with",
    "strpos",
    "upper",
];
/// These work only within DataFusion's own planner.
const UNAVAILABLE: [&str; 4] = ["file_row_index", "input_file_name", "union_extract", "union_tag"];

/// Each function under its name and its aliases.
macro_rules! by_name {
    ($functions:expr) => {
        LazyLock::new(|| {
            let mut named = HashMap::new();
            for function in $functions {
                let names = function.aliases().iter().cloned().chain([function.name().to_owned()]);
                named.extend(names.map(|name| (name, function.clone())));
            }
            named.retain(|name: &String, _| !UNAVAILABLE.contains(&name.as_str()));
            named
        })
    };
}

type Functions<T> = LazyLock<HashMap<String, Arc<T>>>;

static SCALARS: Functions<ScalarUDF> = by_name!(
    [
        datafusion_functions::all_default_functions(),
        datafusion_functions_nested::all_default_nested_functions()
    ]
    .concat()
);
static AGGREGATES: Functions<AggregateUDF> =
    by_name!(datafusion_functions_aggregate::all_default_aggregate_functions());
static WINDOWS: Functions<WindowUDF> = by_name!(datafusion_functions_window::all_default_window_functions());
static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(Arc::default);

/// The main name of the scalar or aggregate function that answers to `name`, or else `name` itself.
pub(crate) fn main_name(name: &str) -> &str {
    let scalar = SCALARS.get(name).map(|function| function.name());
    scalar.or_else(|| Some(AGGREGATES.get(name)?.name())).unwrap_or(name)
}

pub(crate) fn has_scalar(name: &str) -> bool {
    SCALARS.contains_key(name)
}

pub(crate) fn has_aggregate(name: &str) -> bool {
    AGGREGATES.contains_key(name)
}

pub(crate) fn has_window(name: &str) -> bool {
    WINDOWS.contains_key(name)
}

pub(crate) fn is_volatile(name: &str) -> bool {
    SCALARS.get(name).is_some_and(|function| function.signature().volatility == Volatility::Volatile)
}

/// The position among the arguments of the scalar function `name` that `parameter` stands for.
pub(crate) fn parameter_position(name: &str, parameter: &str) -> Option<usize> {
    SCALARS
        .get(name)?
        .signature()
        .parameter_names
        .as_ref()?
        .iter()
        .position(|own| own.eq_ignore_ascii_case(parameter))
}

#[cfg(test)]
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    SCALARS.keys().chain(AGGREGATES.keys()).chain(WINDOWS.keys()).map(String::as_str)
}

/// Turns the library's result into ours.
trait IntoOurs<T> {
    fn ours(self) -> Result<T>;
}

impl<T> IntoOurs<T> for Result<T, DataFusionError> {
    fn ours(self) -> Result<T> {
        self.map_err(|error| match error.find_root() {
            DataFusionError::NotImplemented(what) => {
                Error::new(ErrorKind::Unsupported, format!("not supported: {what}"))
            }
            // DataFusion asks for a bug report after some mistakes of the user's.
            other => Error::invalid(
                other.message().split("\nThis issue was likely caused").next().unwrap_or_default().trim_end(),
            ),
        })
    }
}

fn fields_of(arguments: &[Expr]) -> Vec<FieldRef> {
    let field = |(position, argument): (usize, &Expr)| {
        Field::new(position.to_string(), argument.data_type().clone(), true)
    };
    arguments.iter().enumerate().map(field).map(Arc::new).collect()
}

/// The error for a call of `name` with arguments that it does not take.
pub(crate) fn misuse(name: &str, arguments: &[Expr]) -> Error {
    let types = listed(arguments.iter().map(|argument| Type::describe(argument.data_type())));
    Error::invalid(format!("the function {name} does not take the arguments ({types})"))
}

/// `arguments` in the types that `function` takes.
fn coerced(function: &impl UDFCoercionExt, arguments: Vec<Expr>) -> Result<Vec<Expr>> {
    let fields =
        fields_with_udf(&fields_of(&arguments), function).map_err(|_| misuse(function.name(), &arguments))?;
    let is_number_as_time = |(argument, field): (&Expr, &FieldRef)| {
        argument.data_type().is_numeric() && field.data_type().is_temporal()
    };
    if arguments.iter().zip(&fields).any(is_number_as_time) {
        return Err(misuse(function.name(), &arguments));
    }
    Ok(arguments
        .into_iter()
        .zip(fields)
        .map(|(argument, field)| folded(argument.cast(field.data_type())))
        .collect())
}

/// A call of the scalar function `name`.
pub(crate) fn scalar(typing: &Typing, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
    let function = SCALARS
        .get(name)
        .ok_or_else(|| Error::internal(format!("the library has no function {name}")))?
        .clone();
    let arguments = coerced(&*function, arguments)?;
    let arg_fields = fields_of(&arguments);
    let constants: Vec<Option<ScalarValue>> = arguments
        .iter()
        .map(|argument| ScalarValue::try_from_array(&argument.as_literal()?.0, 0).ok())
        .collect();
    let scalar_arguments: Vec<_> = constants.iter().map(Option::as_ref).collect();
    let call = ReturnFieldArgs { arg_fields: &arg_fields, scalar_arguments: &scalar_arguments };
    let return_field = function.return_field_from_args(call).ours()?;
    let data_type: DataType = typing.normalized(return_field.data_type());
    let name = function.name().to_owned();
    let takes_any_length = name == "substr"
        && arguments
            .iter()
            .skip(2)
            .all(|length| length.as_literal().and_then(|length| length.as_integer()) >= Some(0));
    let routine = Routine::of_operands(&name, move |operands, number_rows| {
        let value = |operand: &Operand| match operand {
            Operand::Constant(value) => ScalarValue::try_from_array(value, 0).map(ColumnarValue::Scalar),
            Operand::Values(values) => Ok(ColumnarValue::Array(values.clone())),
        };
        let call = ScalarFunctionArgs {
            args: operands.iter().map(value).collect::<Result<_, _>>().ours()?,
            arg_fields: arg_fields.clone(),
            number_rows,
            return_field: return_field.clone(),
            config_options: OPTIONS.clone(),
        };
        function.invoke_with_args(call).and_then(|value| value.into_array(number_rows)).ours()
    });
    let can_fail = !INFALLIBLE.contains(&name.as_str()) && !takes_any_length;
    Ok(Expr::routine(Routine { is_volatile: is_volatile(&name), can_fail, ..routine }, arguments, data_type))
}
