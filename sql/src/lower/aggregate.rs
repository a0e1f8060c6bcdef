//! Lowers GROUP BY. An average is a sum and a count, and what two aggregates share is computed once.

use arrow::datatypes::DataType;
use datafusion_common::DFSchema;
use datafusion_expr::expr::AggregateFunction;
use datafusion_expr::{Expr, ExprSchemable};
use lakebed_format::{Error, Result};
use lakebed_query::{self as query, Aggregate, Arithmetic, Function, Plan};

use super::expression::cast_if_needed;
use super::{Lowering, listed, project};
use crate::error::IntoOurs;
use crate::functions::totals::wide_sum_type;

/// An aggregate's function, arguments, DISTINCT, filter and type.
type Identity<'a> = (&'a str, Vec<&'a Expr>, bool, Option<&'a Expr>, DataType);

/// The aggregates that the executor computes, each with what it was made from.
struct Parts<'a> {
    lowering: &'a Lowering<'a>,
    schema: &'a DFSchema,
    first_column: usize,
    made: Vec<(Identity<'a>, Aggregate)>,
}

impl<'a> Parts<'a> {
    /// The column in which the executor gives `name` over the arguments of `call`.
    fn column(
        &mut self,
        name: &'a str,
        call: &'a AggregateFunction,
        data_type: DataType,
    ) -> Result<query::Expr> {
        let params = &call.params;
        let is_never_null = |argument: &Expr| argument.as_literal().is_some_and(|value| !value.is_null());
        let counts_rows = name == "count" && !params.distinct && params.args.iter().all(is_never_null);
        let arguments = if counts_rows { &[] } else { &params.args[..] };
        let native = match name {
            "count" => Some(Function::Count),
            "sum" => Some(Function::Sum),
            "min" => Some(Function::Min),
            "max" => Some(Function::Max),
            _ => None,
        };
        let identity =
            (name, arguments.iter().collect(), params.distinct, params.filter.as_deref(), data_type.clone());
        if let Some(position) = self.made.iter().position(|(other, _)| native.is_some() && *other == identity)
        {
            return Ok(query::Expr::Column(self.first_column + position));
        }
        let (function, arguments) = match native {
            Some(function) => (function, self.lowering.expressions(arguments, self.schema)?),
            None => self.lowering.foreign_aggregate(call, self.schema)?,
        };
        let filter =
            params.filter.as_ref().map(|filter| self.lowering.expression(filter, self.schema)).transpose()?;
        let is_distinct = params.distinct && !arguments.is_empty();
        self.made.push((identity, Aggregate { function, arguments, data_type, is_distinct, filter }));
        Ok(query::Expr::Column(self.first_column + self.made.len() - 1))
    }

    fn result(&mut self, expression: &'a Expr) -> Result<query::Expr> {
        let call = match expression {
            Expr::Alias(alias) => return self.result(&alias.expr),
            Expr::AggregateFunction(call) => call,
            other => return Err(Error::unsupported(format!("{other} as an aggregate"))),
        };
        let data_type = expression.get_type(self.schema).ours()?;
        if call.func.name() != "avg" {
            return self.column(call.func.name(), call, data_type);
        }
        let sum_type = wide_sum_type(&call.params.args[0].get_type(self.schema).ours()?);
        let sum = self.column("sum", call, sum_type.clone())?;
        Ok(average(sum, &sum_type, self.column("count", call, DataType::Int64)?, data_type))
    }
}

/// The average, in `data_type`, of values with this sum and count.
fn average(sum: query::Expr, sum_type: &DataType, count: query::Expr, data_type: DataType) -> query::Expr {
    let sum = if data_type.is_decimal() { sum } else { cast_if_needed(sum, sum_type, &data_type) };
    query::Expr::Arithmetic(Arithmetic::Divide, Box::new([sum, count]), data_type)
}

impl Lowering<'_> {
    pub(super) fn aggregate(&self, node: &datafusion_expr::Aggregate) -> Result<Plan> {
        match &node.group_expr[..] {
            [Expr::GroupingSet(sets)] => self.grouping_sets(node, sets),
            keys => self.group(node, self.plan(&node.input)?, self.expressions(keys, node.input.schema())?),
        }
    }

    /// What the executor computes for the aggregates of `node`, and their results from the keys and that.
    pub fn aggregate_parts(
        &self,
        node: &datafusion_expr::Aggregate,
        keys: usize,
    ) -> Result<(Vec<Aggregate>, Vec<query::Expr>)> {
        let mut parts =
            Parts { lowering: self, schema: node.input.schema(), first_column: keys, made: Vec::new() };
        let results =
            node.aggr_expr.iter().map(|expression| parts.result(expression)).collect::<Result<Vec<_>>>()?;
        Ok((parts.made.into_iter().map(|(_, aggregate)| aggregate).collect(), results))
    }

    /// The aggregates of `node` over `input`, by `keys`.
    pub(super) fn group(
        &self,
        node: &datafusion_expr::Aggregate,
        input: Plan,
        keys: Vec<query::Expr>,
    ) -> Result<Plan> {
        let (parts, results) = self.aggregate_parts(node, keys.len())?;
        let columns = (0..keys.len()).map(query::Expr::Column).chain(results).collect();
        let by = if keys.is_empty() { String::new() } else { format!(" by {}", listed(&node.group_expr)) };
        let plan = input.aggregate(keys, parts);
        Ok(project(
            plan.described(format!("{}{by}", listed(&node.aggr_expr)).trim_start().to_owned()),
            columns,
            String::new,
        ))
    }
}
