//! Calls of scalar functions, of aggregates, and of functions that take a lambda.

use arrow::datatypes::DataType;
use lakebed_format::{Error, Result};
use sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    NullTreatment,
};

use super::deferred::Step;
use super::level::Clause;
use super::names::path_of;
use super::relation::unnestable;
use super::{Binder, refuse};
use crate::functions::aggregates::{Written, is_aggregate, is_percentile};
use crate::functions::{is_nondeterministic, nested};
use crate::library::parameter_position;
use crate::logical::{Column, Expr, LambdaKind};

/// `grouping()` gives an INT with a bit for each argument.
const MAX_GROUPING_ARGUMENTS: usize = 31;

/// A call with its clauses gathered from the several places where they can be written.
pub(super) struct Call<'q> {
    pub name: String,
    arguments: &'q [FunctionArg],
    is_distinct: bool,
    order: &'q [ast::OrderByExpr],
    is_within_group: bool,
    filter: Option<&'q ast::Expr>,
    nulls: Option<NullTreatment>,
    pub over: Option<&'q ast::WindowType>,
}

impl<'q> Call<'q> {
    fn new(function: &'q ast::Function) -> Result<Self> {
        let ast::Function {
            name,
            uses_odbc_syntax: _,
            parameters,
            args,
            within_group,
            filter,
            null_treatment,
            over,
        } = function;
        refuse([(*parameters != FunctionArguments::None, "a function with two lists of arguments")])?;
        let mut call = Self {
            name: path_of(name).join(".").to_lowercase(),
            arguments: &[],
            is_distinct: false,
            order: within_group,
            is_within_group: !within_group.is_empty(),
            filter: filter.as_deref(),
            nulls: *null_treatment,
            over: over.as_ref(),
        };
        let ast::FunctionArgumentList { duplicate_treatment, args, clauses } = match args {
            FunctionArguments::List(list) => list,
            FunctionArguments::None => return Ok(call),
            FunctionArguments::Subquery(_) => {
                return Err(Error::invalid(format!(
                    "a query that is an argument of {name} needs brackets of its own"
                )));
            }
        };
        call.arguments = args;
        call.is_distinct = *duplicate_treatment == Some(DuplicateTreatment::Distinct);
        for clause in clauses {
            match clause {
                FunctionArgumentClause::IgnoreOrRespectNulls(nulls) if call.nulls.is_none() => {
                    call.nulls = Some(*nulls)
                }
                FunctionArgumentClause::OrderBy(keys) if call.order.is_empty() => call.order = keys,
                other => return Err(Error::unsupported(format!("{other} in this call of {name}"))),
            }
        }
        Ok(call)
    }

    fn is_plain(&self) -> bool {
        !self.is_distinct
            && self.order.is_empty()
            && self.filter.is_none()
            && self.nulls.is_none()
            && self.over.is_none()
    }
}

/// The arguments of a call of `name`, which must all be expressions without names.
pub(super) fn plain_arguments<'q>(name: &str, arguments: &'q [FunctionArg]) -> Result<Vec<&'q ast::Expr>> {
    let plain = |argument: &'q FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value),
        other => Err(Error::invalid(format!("{name} does not take the argument {other}"))),
    };
    arguments.iter().map(plain).collect()
}

/// The arguments of a call of the scalar function `name`, with each that has a name in its place.
fn in_order<'q>(name: &str, arguments: &'q [FunctionArg]) -> Result<Vec<&'q ast::Expr>> {
    let mut placed = vec![None; arguments.len()];
    for (position, argument) in arguments.iter().enumerate() {
        let (position, value) = match argument {
            FunctionArg::Named { name: parameter, arg: FunctionArgExpr::Expr(value), operator: _ } => {
                (parameter_position(name, &parameter.value), value)
            }
            _ => (Some(position), plain_arguments(name, std::slice::from_ref(argument))?[0]),
        };
        let place = position.and_then(|position| placed.get_mut(position)).filter(|place| place.is_none());
        *place.ok_or_else(|| {
            Error::invalid(format!("{name} does not take the argument {argument} beside these others"))
        })? = Some(value);
    }
    Ok(placed.into_iter().flatten().collect())
}

/// The argument of `written`, if that is a call of `unnest`.
pub(super) fn argument_of_unnest(written: &ast::Expr) -> Option<&ast::Expr> {
    let ast::Expr::Function(function) = written else { return None };
    let call = Call::new(function)
        .ok()
        .filter(|call| call.name == "unnest" && call.is_plain() && call.arguments.len() == 1)?;
    plain_arguments(&call.name, call.arguments).ok()?.pop()
}

/// The name and the parts of a ROLLUP or a CUBE within GROUPING SETS, which the parser takes for a call.
pub(super) fn nested_grouping(function: &ast::Function) -> Option<(String, Vec<Vec<ast::Expr>>)> {
    let call = Call::new(function)
        .ok()
        .filter(|call| matches!(call.name.as_str(), "rollup" | "cube") && call.is_plain())?;
    let parts = plain_arguments(&call.name, call.arguments)
        .ok()?
        .into_iter()
        .map(|part| vec![part.clone()])
        .collect();
    Some((call.name, parts))
}

impl Binder<'_> {
    pub(super) fn call(&mut self, function: &ast::Function) -> Result<Expr> {
        if let FunctionArguments::Subquery(query) = &function.args
            && function.name.to_string().eq_ignore_ascii_case("array")
        {
            return self.array_subquery(query);
        }
        let call = Call::new(function)?;
        let name = call.name.as_str();
        if let Some(over) = call.over {
            return self.window(&call, over);
        }
        if is_aggregate(name) && name != "grouping" {
            return self.aggregate(&call);
        }
        let arguments = in_order(name, call.arguments)?;
        let value = match (name, &arguments[..]) {
            ("grouping" | "grouping_id", _) => self.grouping(&arguments)?,
            ("unnest", [list]) => self.unnest(list)?,
            ("unnest", _) => return Err(Error::invalid("unnest takes one array")),
            ("struct" | "row", _) => self.structure(arguments, &[])?,
            (_, [list, ast::Expr::Lambda(lambda)]) => self.with_lambda(name, list, lambda)?,
            _ => {
                if is_nondeterministic(name, arguments.len()) {
                    self.shared.reads.note_unsteady(format!("it calls {name}()"));
                }
                let arguments = self.expressions(arguments)?;
                self.functions.call(name, arguments)?
            }
        };
        if !call.is_plain() {
            return Err(Error::invalid(format!(
                "{name}() is no aggregate, so it takes no DISTINCT, ORDER BY, FILTER or IGNORE NULLS"
            )));
        }
        Ok(value)
    }

    /// The arguments and the clauses of an aggregate or a window function.
    pub(super) fn written(&mut self, call: &Call<'_>) -> Result<Written> {
        let name = call.name.clone();
        let mut arguments = match call.arguments {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if name == "count" && !call.is_distinct => {
                Vec::new()
            }
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] | [] if name == "count" && call.is_distinct => {
                return Err(Error::invalid("count(DISTINCT …) needs the columns to count"));
            }
            arguments => self.expressions(plain_arguments(&name, arguments)?)?,
        };
        let order = self.sort_keys(call.order, Self::expression)?;
        if call.is_within_group && is_percentile(&name) {
            let [key] = &order[..] else {
                return Err(Error::invalid(format!("WITHIN GROUP of {name} takes one key")));
            };
            arguments.insert(0, key.value.clone());
        }
        let filter = call.filter.map(|filter| self.condition(filter, "FILTER")).transpose()?;
        let written = Written {
            name,
            arguments,
            order,
            is_distinct: call.is_distinct,
            ignores_nulls: call.nulls == Some(NullTreatment::IgnoreNulls),
            filter,
        };
        self.check_outside_lambdas(written.expressions(), "an aggregate or a window function")?;
        Ok(written)
    }

    /// Runs `bind` for the arguments of an aggregate, which are computed for all rows whatever CASE stands around it.
    fn within_aggregate<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let level = self.level();
        let clause = level.clause;
        let guards = std::mem::take(&mut level.guards);
        if !matches!(clause, Clause::Other(_)) {
            level.clause = Clause::Aggregate;
        }
        let bound = bind(self);
        (self.level().clause, self.level().guards) = (clause, guards);
        bound
    }

    /// The level that an aggregate of `values` belongs to, which is the innermost one that they read.
    /// The deferred steps that they need move there.
    fn owner(&mut self, name: &str, values: &[&Expr]) -> Result<usize> {
        let innermost = self.levels.len() - 1;
        let mut read = self.levels[innermost].deferred.reads_of(values.iter().copied());
        let reads_level = |level: &super::Level| {
            read.iter().any(|column| level.names.has(column) || level.is_aggregate(column))
        };
        let owner = self.levels.iter().rposition(reads_level).unwrap_or(innermost);
        let level = &self.levels[owner];
        if matches!(level.clause, Clause::GroupBy | Clause::Aggregate | Clause::Other(_)) {
            return Err(Error::invalid(format!(
                "the aggregate {name}() is not allowed in {}",
                level.clause.name()
            )));
        }
        let windows = level.deferred.columns_of(Step::is_window);
        if read.iter().any(|column| level.is_aggregate(column) || windows.contains(column)) {
            return Err(Error::invalid(format!(
                "the arguments of {name}() cannot use an aggregate or a window function"
            )));
        }
        if owner != innermost {
            let steps = self.levels[innermost].deferred.take(&mut read);
            self.levels[owner].deferred.append(steps);
        }
        Ok(owner)
    }

    fn aggregate(&mut self, call: &Call<'_>) -> Result<Expr> {
        let written = self.within_aggregate(|binder| binder.written(call))?;
        let owner = self.owner(&call.name, &Vec::from_iter(written.expressions()))?;
        let is_volatile = written.expressions().any(Expr::is_volatile);
        let bound = self.functions.aggregate(written)?;
        let aggregates = &mut self.levels[owner].aggregates;
        if let Some((column, _)) = aggregates.iter().find(|(_, other)| !is_volatile && *other == bound) {
            return Ok(column.into());
        }
        let is_short =
            bound.arguments.iter().chain(&bound.filter).all(|argument| argument.label() != "expression");
        let column = Column::new(
            &if is_short { bound.to_string() } else { format!("{}(…)", call.name) },
            bound.data_type.clone(),
        );
        aggregates.push((column.clone(), bound));
        Ok(column.into())
    }

    fn grouping(&mut self, arguments: &[&ast::Expr]) -> Result<Expr> {
        if !(1..=MAX_GROUPING_ARGUMENTS).contains(&arguments.len()) {
            return Err(Error::invalid(format!("grouping() takes from 1 to {MAX_GROUPING_ARGUMENTS} keys")));
        }
        let keys = self.within_aggregate(|binder| binder.expressions(arguments.iter().copied()))?;
        let owner = self.owner("grouping", &Vec::from_iter(&keys))?;
        let groupings = &mut self.levels[owner].groupings;
        let column = groupings.iter().find(|(_, other)| *other == keys).map(|(column, _)| column.clone());
        Ok(Expr::from(column.unwrap_or_else(|| {
            let column = Column::new("grouping", DataType::Int32);
            groupings.push((column.clone(), keys));
            column
        })))
    }

    fn unnest(&mut self, list: &ast::Expr) -> Result<Expr> {
        let clause = self.level().clause;
        if !matches!(clause, Clause::Select | Clause::GroupBy | Clause::OrderBy) {
            return Err(Error::invalid(format!("unnest() is not allowed in {}", clause.name())));
        }
        // Each row is repeated for its elements, whatever CASE stands around the call.
        let guards = std::mem::take(&mut self.level().guards);
        let (list, element) = unnestable(self.expression(list)?)?;
        self.level().guards = guards;
        self.check_outside_lambdas([&list], "unnest")?;
        Ok(self.level().deferred.unnest(list, element).into())
    }

    fn with_lambda(
        &mut self,
        name: &str,
        list: &ast::Expr,
        ast::LambdaFunction { params, body, syntax: _ }: &ast::LambdaFunction,
    ) -> Result<Expr> {
        let list = self.expression(list)?;
        let level = self.lambdas.len() + 1;
        refuse([(
            params.iter().any(|parameter| parameter.data_type.is_some()),
            "a type for the parameter of a lambda",
        )])?;
        if params.len() > 2 {
            return Err(Error::invalid(format!(
                "the lambda of {name} takes an element, and perhaps its position"
            )));
        }
        self.lambdas.push(
            params
                .iter()
                .map(|parameter| parameter.name.value.clone())
                .zip(nested::lambda_parameters(&list, level)?)
                .collect(),
        );
        let body = self.expression(body);
        self.lambdas.pop();
        let body = body?;
        let of_truths = |kind| {
            Ok::<_, Error>(nested::lambda(
                kind,
                level,
                list.clone(),
                self.typing().condition(body.clone(), name)?,
            ))
        };
        match name.strip_prefix("array_").or(name.strip_prefix("list_")).unwrap_or(name) {
            "transform" => Ok(nested::lambda(LambdaKind::Transform, level, list, body)),
            "filter" => of_truths(LambdaKind::Filter),
            "any_match" => of_truths(LambdaKind::Transform).map(nested::any_is_true),
            "first" => nested::subscript(&self.functions, of_truths(LambdaKind::Filter)?, Expr::integer(1)),
            _ => Err(Error::invalid(format!(
                "{name} takes no lambda; array_transform, array_filter, array_any_match and array_first do"
            ))),
        }
    }
}
