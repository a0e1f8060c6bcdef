//! Calls of aggregates, and the level of the query that each belongs to.

use super::Binder;
use super::call::{Call, plain_arguments};
use super::deferred::Step;
use super::level::Clause;
use crate::functions::aggregates::{Written, is_percentile, without_months};
use crate::functions::time;
use crate::logical::{Column, Expr};
use crate::types::{DURATION, INTERVAL, TIMESTAMP, is_interval, is_moment};
use arrow::datatypes::DataType;
use lakebed_format::{Error, Result};
use lakebed_query::Arithmetic;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, NullTreatment};

/// `grouping()` gives an INT with a bit for each argument.
const MAX_GROUPING_ARGUMENTS: usize = 31;

impl Binder<'_> {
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
            arguments => plain_arguments(&name, arguments)?
                .into_iter()
                .map(|value| self.with_named_fields(value))
                .collect::<Result<_>>()?,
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
            exclusion: None,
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

    pub(super) fn aggregate(&mut self, call: &Call<'_>) -> Result<Expr> {
        let mut written = self.within_aggregate(|binder| binder.written(call))?;
        if call.name == "sum"
            && !call.is_distinct
            && matches!(&written.arguments[..], [span] if *span.data_type() == INTERVAL)
        {
            return self.sum_of_intervals(call, written);
        }
        // These are computed over microseconds.
        let is_measure = matches!(call.name.as_str(), "median" | "percentile_cont" | "avg");
        let Some(time) = written.arguments.first_mut().filter(|value| {
            is_measure
                && (is_moment(value.data_type()) || (is_interval(value.data_type()) && call.name != "avg"))
        }) else {
            return self.aggregate_of(call, written);
        };
        let data_type = time.data_type().clone();
        let value = if is_interval(&data_type) { without_months(time.clone()) } else { time.clone() };
        *time = self.function("epoch_us", vec![value])?.cast(&DataType::Decimal128(19, 0));
        written.order.iter_mut().for_each(|key| key.value = time.clone());
        let micros = self.aggregate_of(call, written)?.cast(&DataType::Int64);
        let data_type = match data_type {
            DataType::Timestamp(_, Some(_)) => self.typing().instant(),
            _ if is_moment(&data_type) => TIMESTAMP,
            _ => DURATION,
        };
        Ok(time::relabelled(micros, data_type))
    }

    /// Months have no fixed length, so they are added up apart from the rest.
    fn sum_of_intervals(&mut self, call: &Call<'_>, written: Written) -> Result<Expr> {
        let span = written.arguments[0].clone();
        let part = |binder: &mut Self, unit: &str| {
            binder.function("date_part", vec![Expr::text(unit), span.clone()])
        };
        let [years, months] = [part(self, "year")?, part(self, "month")?];
        let months = self.arithmetic(
            Arithmetic::Add,
            self.arithmetic(Arithmetic::Multiply, years, Expr::integer(12))?,
            months,
        )?;
        let whole_months = self.function("to_months", vec![months.clone()])?;
        let rest = self.arithmetic(Arithmetic::Subtract, span.clone(), whole_months)?;
        let months = self.aggregate_of(call, Written { arguments: vec![months], ..written.clone() })?;
        let rest = self.aggregate_of(call, Written { arguments: vec![rest], ..written })?;
        let months = self.function("to_months", vec![months])?;
        self.arithmetic(Arithmetic::Add, months, rest.cast(&INTERVAL))
    }

    fn aggregate_of(&mut self, call: &Call<'_>, written: Written) -> Result<Expr> {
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

    pub(super) fn grouping(&mut self, arguments: &[&ast::Expr]) -> Result<Expr> {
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
}
