//! Calls of the functions that CREATE FUNCTION has stored. A function's body takes the place of its call.

use lakebed_catalog::functions::{self, StoredFunction};
use lakebed_catalog::{Need, Origin};
use lakebed_format::{Error, Result, Type, same_name};
use lakebed_syntax::{FunctionBody, FunctionDefinition, Privileges, parse_function};
use sqlparser::ast::{FunctionArg, FunctionArgExpr};

use super::level::Clause;
use super::names::{Names, unlocated};
use super::{BindOptions, Binder, Rows};
use crate::logical::{Column, Expr, JoinKind, Operator, Plan};
use crate::planner::Planner;
use crate::types::{Edition, folded};

impl Planner {
    /// Fails if the body of `function` does not bind. One with a parameter of any type can be checked only when it is called.
    pub fn check_function(&self, function: &StoredFunction) -> Result<()> {
        let definition = parse_function(&function.sql)?;
        let argument = |(name, data_type): &(String, Option<Type>)| {
            Some(Column::new(name, self.arrow_type(data_type.as_ref()?)))
        };
        let Some(columns) = definition.parameters.iter().map(argument).collect::<Option<Vec<_>>>() else {
            return Ok(());
        };
        let check = |binder: &mut Binder<'_>| {
            let arguments = columns.iter().map(Expr::from).collect();
            binder.within(Names::default(), Clause::Other("a function"), |binder| {
                binder.body_of(function, &definition, arguments, true).map(drop)
            })?;
            Ok(Rows { plan: Plan::leaf(Operator::OneRow), columns: Vec::new(), names: Vec::new() })
        };
        self.binding(&BindOptions::default(), check).map(drop)
    }
}

/// What the body of a function gives.
pub(super) enum Outcome {
    Value(Expr),
    Rows(Rows),
}

impl Binder<'_> {
    pub(super) fn stored_function(&self, path: &[String]) -> Result<Option<StoredFunction>> {
        functions::find(self.planner.permanent(), path, Privileges::USE)
    }

    /// The result of a call of `function`.
    pub(super) fn call_stored(
        &mut self,
        function: &StoredFunction,
        written: &[FunctionArg],
    ) -> Result<Outcome> {
        let definition = parse_function(&function.sql)?;
        let names = Vec::from_iter(definition.parameters.iter().map(|(name, _)| name.as_str()));
        let refusal = || {
            Error::invalid(format!(
                "wrong arguments; the function is {}({})",
                function.name,
                names.join(", ")
            ))
        };
        let mut arguments = vec![None; names.len()];
        for (position, argument) in written.iter().enumerate() {
            let (position, value) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (Some(position), value),
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ } => {
                    (names.iter().position(|own| same_name(own, &name.value)), value)
                }
                _ => return Err(refusal()),
            };
            let place = position
                .filter(|position| arguments.get(*position).is_some_and(Option::is_none))
                .ok_or_else(refusal)?;
            let value = self.expression(value)?;
            arguments[place] = Some(match &definition.parameters[place].1 {
                Some(data_type) => {
                    folded(self.typing().explicit_cast(value, &self.typing().of_column(data_type), false)?)
                }
                None => value,
            });
        }
        let arguments = arguments.into_iter().collect::<Option<_>>().ok_or_else(refusal)?;
        // The function may be replaced while no table changes.
        self.shared.reads.note_unsteady(format!("it calls the function {}", function.name));
        let outcome = self.body_of(function, &definition, arguments, false);
        outcome.map_err(|error| {
            let catalog = self.planner.permanent();
            // The error may name what the body reads, which is a part of its definition.
            let error = match lakebed_catalog::is_refusal(&error)
                && !function.is_allowed(catalog, Need::Definition)
            {
                true => Error::denied("its body needs a privilege that its caller or its owner lacks"),
                false => error,
            };
            if self.view_depth == 0 {
                unlocated(error).within(format!("function {}", function.name))
            } else {
                error
            }
        })
    }

    /// The body sees its arguments and the names of its own search path, and nothing of the query around the call.
    fn body_of(
        &mut self,
        function: &StoredFunction,
        definition: &FunctionDefinition,
        arguments: Vec<Expr>,
        is_authored: bool,
    ) -> Result<Outcome> {
        let catalog = self.planner.permanent();
        let origin =
            Origin { is_authored, is_stored: is_authored || catalog.origin.is_stored, ..catalog.origin };
        let planner =
            self.planner.for_text(function.catalog_of_body(catalog)?.for_text(&function.search_path, origin));
        let view_depth = self.nested_depth()?;
        let mut settle = |value: Expr| match value.is_cheap_to_copy() || !self.lambdas.is_empty() {
            true => value,
            false => self.levels.last_mut().map_or(value.clone(), |level| level.deferred.column_for(value)),
        };
        let needs_columns = function.sql.to_lowercase().contains("select")
            || matches!(definition.body, FunctionBody::Rows(..));
        let arguments =
            arguments.into_iter().map(|value| if needs_columns { settle(value) } else { value }).collect();
        let depth = self.lambdas.len();
        let guards = self.level().guards.clone();
        let mut inner =
            Binder { view_depth, ..Binder::new(&planner, self.options, Edition::Current, self.shared) };
        inner.lambdas.resize(depth + usize::from(!needs_columns), Vec::new());
        let with = |inner: &mut Binder<'_>, values: Vec<Expr>| {
            inner.arguments =
                definition.parameters.iter().map(|(name, _)| name.clone()).zip(values).collect();
        };
        let (outcome, deferred) = inner.within(Names::default(), Clause::Other("a function"), |inner| {
            inner.level().guards = guards;
            let outcome = match &definition.body {
                FunctionBody::Value(body, data_type) => {
                    Outcome::Value(Expr::with_each_once_at(depth + 1, arguments, |values| {
                        with(inner, values);
                        let value = inner.expression(body)?;
                        data_type.iter().try_fold(value, |value, to| {
                            inner.typing().explicit_cast(value, &inner.typing().of_column(to), false)
                        })
                    })?)
                }
                FunctionBody::Rows(query, declared) => {
                    with(inner, arguments);
                    let rows = inner.query(query)?;
                    Outcome::Rows(inner.as_declared(rows, declared)?)
                }
            };
            Ok((outcome, std::mem::take(&mut inner.level().deferred)))
        })?;
        self.level().deferred.append(deferred);
        self.shared.copied_nodes += function.sql.len() / 8;
        self.count_copy(&Plan::leaf(Operator::OneRow)).map(|()| outcome)
    }

    fn as_declared(&self, rows: Rows, declared: &[lakebed_format::Field]) -> Result<Rows> {
        if declared.is_empty() {
            return Ok(rows);
        }
        if declared.len() != rows.columns.len() {
            return Err(Error::invalid(format!(
                "it names {} columns, but its query gives {}",
                declared.len(),
                rows.columns.len()
            )));
        }
        let cast = |(column, field): (&Column, &lakebed_format::Field)| {
            self.typing().explicit_cast(column.into(), &self.typing().of_column(&field.data_type), false)
        };
        let (plan, columns) =
            rows.plan.with_columns(rows.columns.iter().zip(declared).map(cast).collect::<Result<Vec<_>>>()?);
        Ok(Rows { plan, columns, names: declared.iter().map(|field| field.name.clone()).collect() })
    }

    /// A call of `function` in FROM, whose arguments may read the tables of `preceding`.
    pub(super) fn stored_rows(
        &mut self,
        function: &StoredFunction,
        arguments: &[FunctionArg],
        preceding: Names,
    ) -> Result<Rows> {
        self.within(preceding, Clause::Other("FROM"), |binder| {
            let (rows, values) = match binder.call_stored(function, arguments)? {
                Outcome::Rows(rows) => (rows, Vec::new()),
                Outcome::Value(value) => (
                    Rows {
                        plan: Plan::leaf(Operator::OneRow),
                        columns: Vec::new(),
                        names: vec![function.name.clone()],
                    },
                    vec![value],
                ),
            };
            let deferred = &mut binder.level().deferred;
            let wanted = deferred.columns_of(|_| true);
            let arguments =
                (!wanted.is_empty()).then(|| deferred.provide(Plan::leaf(Operator::OneRow), wanted));
            let plan = arguments
                .map_or(rows.plan.clone(), |first| first.join(rows.plan, JoinKind::Inner, Vec::new()));
            let (plan, columns) = plan.with_columns(rows.columns.iter().map(Expr::from).chain(values));
            Ok(Rows { plan, columns, names: rows.names })
        })
    }
}
