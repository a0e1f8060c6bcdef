//! Calls of the functions that take a lambda.

use arrow::datatypes::DataType;
use lakebed_format::{Error, Result};
use lakebed_query::Arithmetic;
use sqlparser::ast::{self, LambdaFunction};

use super::{Binder, refuse};
use crate::functions::nested;
use crate::logical::{Expr, Function, LambdaKind, Local};
use crate::types::{TextAmongNumbers, decimal, fields_of_row};

/// The places that the result of `array_reduce` keeps if each step would add some.
const GROWING_PLACES: i32 = 16;

impl Binder<'_> {
    /// The body of `lambda`, whose parameters stand for the first of `values`.
    fn lambda_body(&mut self, name: &str, lambda: &LambdaFunction, values: &[Expr]) -> Result<Expr> {
        let LambdaFunction { params, body, syntax: _ } = lambda;
        refuse([(
            params.iter().any(|parameter| parameter.data_type.is_some()),
            "a type for the parameter of a lambda",
        )])?;
        if params.len() > values.len() {
            return Err(Error::invalid(format!(
                "the lambda of {name} takes at most {} parameters",
                values.len()
            )));
        }
        self.lambdas.push(
            params.iter().map(|parameter| parameter.name.value.clone()).zip(values.iter().cloned()).collect(),
        );
        let body = self.expression(body);
        self.lambdas.pop();
        body
    }

    /// A call of the function with the main name `name`, one of whose `arguments` is a lambda.
    pub(super) fn with_lambda(&mut self, name: &str, arguments: &[&ast::Expr]) -> Result<Expr> {
        use ast::Expr::Lambda;
        let level = self.lambdas.len() + 1;
        match (name, arguments) {
            ("array_reduce", [list, Lambda(step)]) => {
                let list = self.expression(list)?;
                Expr::with_each_once_at(level, vec![list], |list| {
                    self.lambdas.push(Vec::new());
                    let first = nested::subscript(&self.functions, list[0].clone(), Expr::integer(1));
                    let rest = self.functions.call("array_pop_front", list);
                    let result = first.and_then(|first| self.reduce(name, rest?, first, step));
                    self.lambdas.pop();
                    result
                })
            }
            ("array_reduce", [list, Lambda(step), initial] | [list, initial, Lambda(step)]) => {
                let [list, initial] = [self.expression(list)?, self.expression(initial)?];
                self.reduce(name, list, initial, step)
            }
            ("array_reduce", [list, initial, step, Lambda(finish)]) => {
                let result = self.with_lambda(name, &[list, initial, step])?;
                Expr::with_each_once_at(level, vec![result], |result| self.lambda_body(name, finish, &result))
            }
            ("zip_with", [left, right, Lambda(lambda)]) => {
                let lists = self.expressions([*left, *right])?;
                let pairs = Expr::with_each_once_at(level, lists, |lists| {
                    let are_known = Expr::and(lists.iter().map(|list| list.clone().is_null().negated()));
                    let pairs = self.functions.call("arrays_zip", lists)?;
                    let none = Expr::null(pairs.data_type());
                    Ok::<_, Error>(Expr::case([(are_known, pairs)], none))
                })?;
                let [pair, _] = nested::lambda_parameters(&pairs, level)?;
                let body = self.lambda_body(name, lambda, &fields_of_row(&pair).unwrap_or_default())?;
                Ok(nested::lambda(LambdaKind::Transform, level, pairs, body))
            }
            ("map_filter" | "transform_keys" | "transform_values", [map, Lambda(lambda)]) => {
                let map = self.expression(map)?;
                let entries = self.function("map_entries", vec![map])?;
                let [entry, _] = nested::lambda_parameters(&entries, level)?;
                let mut parts = fields_of_row(&entry).unwrap_or_default();
                let body = self.lambda_body(name, lambda, &parts)?;
                let entries = if name == "map_filter" {
                    self.over_elements("filter", level, entries, body)?
                } else {
                    parts[usize::from(name == "transform_values")] = body;
                    let entry = nested::structure(parts.into_iter().map(|part| (None, part)).collect())?;
                    nested::lambda(LambdaKind::Transform, level, entries, entry)
                };
                self.function("map_from_entries", vec![entries])
            }
            (_, [list, Lambda(lambda)]) => {
                let list = self.expression(list)?;
                let [element, mut position] = nested::lambda_parameters(&list, level)?;
                // Spark, whose names these are, counts from 0.
                if matches!(name, "transform" | "filter") {
                    position = self.typing().arithmetic(Arithmetic::Subtract, position, Expr::integer(1))?;
                }
                let body = self.lambda_body(name, lambda, &[element, position])?;
                self.over_elements(name, level, list, body)
            }
            _ => Err(Error::invalid(format!("{name} takes no lambda in this place"))),
        }
    }

    fn over_elements(&self, name: &str, level: usize, list: Expr, body: Expr) -> Result<Expr> {
        let truth = || self.typing().condition(body.clone(), name);
        let each = |kind, body| nested::lambda(kind, level, list.clone(), body);
        Ok(match name {
            "array_transform" | "transform" => each(LambdaKind::Transform, body.clone()),
            "array_filter" | "filter" => each(LambdaKind::Filter, truth()?),
            "array_any_match" => nested::any_is_true(each(LambdaKind::Transform, truth()?)),
            "array_all_match" => {
                nested::any_is_true(each(LambdaKind::Transform, truth()?.negated())).negated()
            }
            "array_first" => {
                nested::subscript(&self.functions, each(LambdaKind::Filter, truth()?), Expr::integer(1))?
            }
            _ => {
                return Err(Error::invalid(format!(
                    "{name} takes no lambda; array_transform and array_filter do"
                )));
            }
        })
    }

    /// The result starts as `initial`, in a type that is widened to hold what `step` makes of it.
    fn reduce(&mut self, name: &str, list: Expr, initial: Expr, step: &LambdaFunction) -> Result<Expr> {
        let level = self.lambdas.len() + 1;
        let [element, _] = nested::lambda_parameters(&list, level)?;
        let bind = |binder: &mut Self, data_type: &DataType| {
            let result = Expr::Local(Local { level, position: 1, data_type: data_type.clone() });
            binder.lambda_body(name, step, &[result, element.clone()])
        };
        let mut body = bind(self, initial.data_type())?;
        let types = [initial.data_type(), body.data_type()];
        let mut data_type = match self.typing().common_type_of(types, TextAmongNumbers::Stays, name)? {
            DataType::Decimal128(_, places) => decimal(38, places.into()),
            other => other,
        };
        if data_type != *initial.data_type() {
            body = bind(self, &data_type)?;
        }
        // A step that adds places, as a product does, would add more each time.
        if let (DataType::Decimal128(_, kept), DataType::Decimal128(_, given)) =
            (&data_type, body.data_type())
            && given > kept
        {
            data_type = decimal(38, GROWING_PLACES.max((*kept).into()));
            body = bind(self, &data_type)?;
        }
        if list.data_type().is_null() {
            return Ok(Expr::null(&data_type));
        }
        let arguments = vec![list, initial.cast(&data_type), body.cast(&data_type)];
        Ok(Expr::call(Function::Lambda(LambdaKind::Reduce, level), arguments, data_type))
    }
}
