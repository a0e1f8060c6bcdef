//! Calls of the functions of the [reference](crate::functions::reference), by their definitions or as native ones.

use std::ops::ControlFlow;
use std::sync::LazyLock;

use lakebed_format::{Error, Result, same_name};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

use super::Binder;
use super::names::{suggestion, unlocated};
use crate::functions::reference::{self, Entry, Form, Kind};
use crate::functions::{STREAM_HAS_DATA, is_native, is_nondeterministic, json, time, wrong_arguments};
use crate::library::parameter_position;
use crate::logical::Expr;
use crate::types::{TEXT, folded};

/// The functions that put their arguments into JSON, and so must know which of them are JSON already.
const JSON_BUILDERS: [&str; 8] = [
    "to_json",
    "json_array",
    "json_object",
    "object_construct",
    "json_set",
    "json_insert",
    "json_replace",
    "object_insert",
];

/// The error for a name that no function of this `kind` has.
pub(super) fn unknown_function(name: &str, kind: Kind) -> Error {
    let entries =
        reference::entries().iter().filter(|entry| (entry.kind == Kind::Table) == (kind == Kind::Table));
    let advice = suggestion(name, entries.flat_map(|entry| entry.names.iter().copied()));
    Error::invalid(format!(
        "there is no {}function {name}{advice}",
        if kind == Kind::Table { "table " } else { "" }
    ))
}

/// The arguments of a call of `entry`, with each that has a name in its place.
pub(super) fn in_order<'q>(entry: &Entry, arguments: &'q [FunctionArg]) -> Result<Vec<&'q ast::Expr>> {
    let name = entry.name();
    let position_of = |parameter: &str| {
        let mut forms = entry.forms.iter().filter(|form| form.takes(arguments.len()));
        let own =
            forms.find_map(|form| form.parameters.iter().position(|(own, _)| same_name(own, parameter)));
        parameter_position(name, parameter).or(own)
    };
    static ZERO: LazyLock<ast::Expr> = LazyLock::new(|| lakebed_syntax::compose::number(0));
    let with_defaults = entry.forms.iter().find(|form| form.has_defaults());
    let mut placed = vec![None; with_defaults.map_or(arguments.len(), |form| form.parameters.len())];
    for (position, argument) in arguments.iter().enumerate() {
        let (position, value) = match argument {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ } => {
                (position_of(&name.value), value)
            }
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (Some(position), value),
            other => return Err(Error::invalid(format!("{name} does not take the argument {other}"))),
        };
        let place = position.and_then(|position| placed.get_mut(position)).filter(|place| place.is_none());
        *place.ok_or_else(|| {
            Error::invalid(format!("{name} does not take the argument {argument} beside these others"))
        })? = Some(value);
    }
    Ok(placed.into_iter().map(|value| value.unwrap_or(&ZERO)).collect())
}

/// The first signature of `entry` that takes `arguments`. A NULL fits a class of types only if nothing else does.
fn form_for<'e>(entry: &'e Entry, arguments: &[Expr]) -> Option<&'e Form> {
    let fits = |form: &Form, takes_null: bool| {
        form.takes(arguments.len())
            && form.parameters.iter().zip(arguments).all(|((_, class), argument)| {
                class.is_none_or(|class| {
                    class.holds(argument.data_type()) || (takes_null && argument.data_type().is_null())
                })
            })
    };
    let forms = || entry.forms.iter();
    forms().find(|form| fits(form, false)).or_else(|| forms().find(|form| fits(form, true)))
}

/// Whether `body` may compute the parameter `name` more than once for a row.
fn repeats(body: &ast::Expr, name: &str) -> bool {
    let mut uses = 0;
    let count = |part: &ast::Expr| {
        uses += match part {
            ast::Expr::Identifier(own) => usize::from(same_name(&own.value, name)),
            ast::Expr::Lambda(_) => 1,
            _ => 0,
        };
        if uses > 1 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    ast::visit_expressions(body, count).is_break()
}

impl Binder<'_> {
    /// The arguments of a call of `entry`.
    pub(super) fn arguments_of(&mut self, entry: &Entry, written: &[&ast::Expr]) -> Result<Vec<Expr>> {
        let is_unit = |position: usize| {
            let mut forms = entry.forms.iter().filter(|form| form.takes(written.len()));
            forms.any(|form| form.parameters.get(position).is_some_and(|(name, _)| *name == "unit"))
        };
        let argument = |(position, value): (usize, &&ast::Expr)| match value {
            ast::Expr::Identifier(word)
                if word.quote_style.is_none()
                    && is_unit(position)
                    && time::is_unit(&word.value.to_lowercase()) =>
            {
                // Only a column of text can hold the name of a unit.
                let column = self.expression(value).ok().filter(|column| column.data_type().is_string());
                Ok(column.unwrap_or_else(|| Expr::text(&word.value)))
            }
            // Spark and MySQL write strings so too, and a pattern with a sign in it is no mistyped name.
            ast::Expr::Identifier(word)
                if word.quote_style == Some('"')
                    && position > 0
                    && word
                        .value
                        .contains(|letter: char| !letter.is_alphanumeric() && !"_ ".contains(letter)) =>
            {
                self.expression(value).or_else(|_| Ok(Expr::text(&word.value)))
            }
            _ if JSON_BUILDERS.contains(&entry.name()) && super::json::is_json(value) => {
                Ok(json::marked(self.expression(value)?.cast(&TEXT)))
            }
            _ if entry.name() == "to_json" => self.with_named_fields(value),
            _ => self.expression(value),
        };
        written.iter().enumerate().map(argument).collect()
    }

    /// A call of the scalar function that answers to `name`.
    pub(super) fn function(&mut self, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        let entry = reference::value_function(name).ok_or_else(|| unknown_function(name, Kind::Scalar))?;
        Ok(self.apply(entry, arguments)?.0)
    }

    /// The value of a call of `entry`, and the signature that took it.
    pub(super) fn apply(
        &mut self,
        entry: &'static Entry,
        mut arguments: Vec<Expr>,
    ) -> Result<(Expr, Option<&'static Form>)> {
        let name = entry.name();
        let form = form_for(entry, &arguments);
        for ((parameter, _), argument) in form.iter().flat_map(|form| &form.parameters).zip(&mut arguments) {
            if *parameter == "text"
                && (argument.data_type().is_numeric() || argument.data_type().is_temporal())
            {
                *argument = folded(argument.clone().cast(&TEXT));
            }
        }
        let value = match form.map(Form::body).transpose()?.flatten().zip(form) {
            Some((body, form)) => {
                let names = form.parameters.iter().map(|(name, _)| (*name).to_owned());
                self.with_values(body, names.zip(arguments).collect())
                    .map_err(|error| unlocated(error).within(name))?
            }
            None if is_native(name) || entry.kind == Kind::Window => self.native(name, arguments)?,
            None => return Err(wrong_arguments(name, &arguments)),
        };
        Ok((value, form))
    }

    pub(super) fn native(&mut self, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        if is_nondeterministic(name, arguments.len()) {
            self.shared.reads.note_unsteady(format!("it calls {name}()"));
        }
        if name == STREAM_HAS_DATA {
            let stream = if let [stream] = &arguments[..] { stream.as_text() } else { None };
            let stream = stream
                .ok_or_else(|| Error::invalid("stream_has_data takes the name of a stream, in quotes"))?;
            let has_data = crate::sources::stream_has_data(self.planner.permanent(), stream)?;
            return Ok(Expr::literal(arrow::array::BooleanArray::from(vec![has_data])));
        }
        self.functions.call(name, arguments)
    }

    /// `body`, in which the names of `values` stand for those. Each of them is computed at most once.
    pub(super) fn with_values(&mut self, body: &ast::Expr, values: Vec<(String, Expr)>) -> Result<Expr> {
        let (repeated, mut parameters): (Vec<_>, Vec<_>) =
            values.into_iter().partition(|(name, _)| repeats(body, name));
        let (names, repeated): (Vec<String>, Vec<Expr>) = repeated.into_iter().unzip();
        Expr::with_each_once_at(self.lambdas.len() + 1, repeated, |stand_ins| {
            parameters.extend(names.into_iter().zip(stand_ins));
            self.lambdas.push(parameters);
            let value = self.expression(body);
            self.lambdas.pop();
            value
        })
    }
}
