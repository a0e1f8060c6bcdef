//! Infers the types of parameters that have no values yet, from the places where they stand. A driver asks for those
//! types before it sends the values.

use arrow::datatypes::DataType;
use lakebed_format::{Type, lock};
use lakebed_syntax::compose::parameter_position;
use sqlparser::ast::{self, BinaryOperator, Expr as Written};

use super::Binder;
use super::call::{Call, plain_arguments};
use super::operator::comparison_of;
use crate::functions::reference;
use crate::types::{INTERVAL, TEXT, TextAmongNumbers, list_of};

/// The functions all of whose arguments have one type.
const OF_ONE_TYPE: [&str; 6] = ["coalesce", "nullif", "nvl", "greatest", "least", "equal_null"];
/// The names that the reference gives to parameters which are whole numbers, and to those which are any number.
const WHOLE: [&str; 12] = [
    "count",
    "places",
    "start",
    "length",
    "position",
    "occurrence",
    "width",
    "days",
    "months",
    "index",
    "step",
    "integer",
];
const FRACTIONAL: [&str; 8] =
    ["fraction", "seconds", "number", "base", "exponent", "radians", "divisor", "dividend"];

/// In PostgreSQL a value that is computed with one of these may have a fraction, or a time of day, where ours has none.
const WITH_FRACTIONS: [&str; 10] =
    ["ceil", "ceiling", "date_part", "extract", "floor", "pow", "power", "round", "sign", "trunc"];
const WITH_TIMES: [&str; 2] = ["date_trunc", "interval"];

/// The type for a parameter beside `model`, which has `own`. A driver cuts its value to that type without a word.
fn widened(own: &DataType, model: &Written) -> DataType {
    let has_any = |words: &[&str]| {
        model
            .to_string()
            .to_lowercase()
            .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
            .any(|word| words.contains(&word))
    };
    match own {
        _ if own.is_integer() && has_any(&WITH_FRACTIONS) => DataType::Decimal128(38, 10),
        DataType::Date32 if has_any(&WITH_TIMES) => Type::Timestamp.to_arrow(),
        _ => own.clone(),
    }
}

impl Binder<'_> {
    /// The position of the parameter that `written` is, if nothing is known of it yet.
    fn open_parameter(&self, written: &Written) -> Option<usize> {
        let position = parameter_position(written)?;
        let is_untyped = self.planner.parameters.get(position)?.data_type().is_null();
        (is_untyped && !lock(self.planner.inferred.as_ref()?).contains_key(&position)).then_some(position)
    }

    /// Gives the parameters among `operands` the type that `derive` makes of the common one of the other `models`.
    fn settle<'e>(
        &mut self,
        operands: impl IntoIterator<Item = &'e Written>,
        models: impl IntoIterator<Item = &'e Written>,
        derive: impl Fn(DataType) -> DataType,
    ) {
        let open = Vec::from_iter(operands.into_iter().filter_map(|operand| self.open_parameter(operand)));
        let Some(inferred) = self.planner.inferred.as_ref().filter(|_| !open.is_empty()) else { return };
        // Each parameter is tried once, so that a long sum of them is not bound again and again.
        lock(inferred).extend(open.iter().map(|position| (*position, DataType::Null)));
        let types = models
            .into_iter()
            .filter_map(|model| Some(widened(self.expression(model).ok()?.data_type(), model)));
        let types = Vec::from_iter(types.filter(|data_type| !data_type.is_null()));
        let common = self.typing().common_type_of(types.iter(), TextAmongNumbers::IsParsed, "the parameters");
        let found = derive(common.ok().or(types.first().cloned()).unwrap_or(DataType::Null));
        lock(inferred).extend(open.into_iter().map(|position| (position, found.clone())));
    }

    fn settle_as(&mut self, operand: &Written, data_type: DataType) {
        self.settle([operand], [], |_| data_type.clone());
    }

    fn settle_alike<'e>(&mut self, operands: impl IntoIterator<Item = &'e Written> + Clone) {
        self.settle(operands.clone(), operands, |own| own);
    }

    /// Settles the parameter that `written` is as a number of rows.
    pub(super) fn infer_count(&mut self, written: &Written) {
        self.settle_as(written, DataType::Int64);
    }

    /// Settles the parameters that are operands of `written`.
    pub(super) fn infer_parameters(&mut self, written: &Written) {
        use BinaryOperator::*;
        match written {
            Written::BinaryOp { left, op, right } => {
                let sides = [&**left, right];
                match op {
                    And | Or | Xor => self.settle(sides, [], |_| DataType::Boolean),
                    Plus | Minus => self.settle(sides, sides, |other| match other {
                        DataType::Date32 => DataType::Int32,
                        DataType::Interval(_) if parameter_position(left).is_some() => {
                            Type::TimestampTz.to_arrow()
                        }
                        _ if other.is_temporal() => INTERVAL,
                        _ => other,
                    }),
                    Multiply | Divide | Modulo | DuckIntegerDivide | MyIntegerDivide => self.settle(
                        sides,
                        sides,
                        |other| if other.is_temporal() { DataType::Float64 } else { other },
                    ),
                    Spaceship | BitwiseAnd | BitwiseOr | PGOverlap | AtArrow | ArrowAt => {
                        self.settle_alike(sides)
                    }
                    _ if comparison_of(op).is_some() => self.settle_alike(sides),
                    _ => {}
                }
            }
            Written::IsDistinctFrom(left, right) | Written::IsNotDistinctFrom(left, right) => {
                self.settle_alike([&**left, right])
            }
            Written::Between { expr, low, high, .. } => self.settle_alike([&**expr, low, high]),
            Written::InList { expr, list, .. } => self.settle_alike([&**expr].into_iter().chain(list)),
            Written::AnyOp { left, right, .. } | Written::AllOp { left, right, .. } => {
                self.settle([&**right], [&**left], |element| list_of(&element));
                let element_of = |list| crate::types::element_of(&list).cloned().unwrap_or(list);
                self.settle([&**left], [&**right], element_of);
            }
            Written::UnaryOp { op: ast::UnaryOperator::Not, expr } => self.settle_as(expr, DataType::Boolean),
            Written::Cast { expr, data_type: ast::DataType::Interval { .. }, .. } => {
                self.settle_as(expr, INTERVAL)
            }
            Written::Cast { expr, data_type, .. } => self
                .settle_as(expr, lakebed_syntax::column_type(data_type).map_or(TEXT, |own| own.to_arrow())),
            Written::Substring { substring_from, substring_for, .. } => {
                self.settle(substring_from.as_deref().into_iter().chain(substring_for.as_deref()), [], |_| {
                    DataType::Int64
                })
            }
            Written::Case { operand, conditions, else_result, .. } => {
                let tests = conditions.iter().map(|branch| &branch.condition);
                match operand {
                    Some(operand) => self.settle_alike([&**operand].into_iter().chain(tests)),
                    None => self.settle(tests, [], |_| DataType::Boolean),
                }
                self.settle_alike(
                    conditions.iter().map(|branch| &branch.result).chain(else_result.as_deref()),
                );
            }
            Written::Array(array) => self.settle_alike(&array.elem),
            Written::Function(function) => self.infer_arguments(function),
            _ => {}
        }
    }

    fn infer_arguments(&mut self, function: &ast::Function) {
        let Ok(call) = Call::new(function) else { return };
        let Ok(arguments) = plain_arguments("", call.arguments) else { return };
        if OF_ONE_TYPE.contains(&call.name.as_str()) {
            return self.settle_alike(arguments);
        }
        let entry = reference::value_function(&call.name);
        let form = entry.and_then(|entry| entry.forms.iter().find(|form| form.takes(arguments.len())));
        for ((name, _), argument) in form.iter().flat_map(|form| &form.parameters).zip(arguments) {
            if WHOLE.contains(name) {
                self.settle_as(argument, DataType::Int64);
            } else if FRACTIONAL.contains(name) {
                self.settle_as(argument, DataType::Float64);
            }
        }
    }
}
