//! A query whose parameters are left open, so that it can run with other values without being bound again.
//!
//! The value of a parameter can change how a query is bound: its type settles those of other expressions, and some
//! functions need constants. So a template exists only where every parameter is compared with a column.

use std::ops::ControlFlow;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use lakebed_format::Result;
use sqlparser::ast;

use super::operator::comparison_of;
use super::{BindOptions, Bound};
use crate::logical::{Column, Expr, Function, Literal, Operator, Plan};
use crate::planner::Planner;
use crate::types::Edition;

/// A bound query that lacks the values of its parameters.
pub struct Template {
    bound: Bound,
    /// The type of the columns that each parameter is compared with.
    types: Vec<DataType>,
    is_optimized: bool,
}

/// Whether each parameter in the text is a whole side of a comparison, or a bound of BETWEEN.
fn only_compares_parameters(query: &ast::Query) -> bool {
    let is_parameter = |value: &ast::Expr| matches!(value, ast::Expr::Value(value) if matches!(value.value, ast::Value::Placeholder(_)));
    let (mut all, mut compared) = (0, 0);
    let _ = ast::visit_expressions(query, |expression| {
        all += usize::from(is_parameter(expression));
        let sides = match expression {
            ast::Expr::BinaryOp { left, op, right } if comparison_of(op).is_some() => [left, right],
            ast::Expr::Between { low, high, .. } => [low, high],
            _ => return ControlFlow::<()>::Continue(()),
        };
        compared += sides.into_iter().filter(|side| is_parameter(side)).count();
        ControlFlow::Continue(())
    });
    all == compared
}

/// The type of each of so many parameters, if `bound` has them all, and only beside columns of one type each.
fn compared_types(bound: &Bound, count: usize) -> Option<Vec<DataType>> {
    let position = |value: &Expr| match value.as_call()? {
        (Function::Parameter(position), _) => Some(*position),
        _ => None,
    };
    let (mut types, mut all, mut compared) = (vec![None; count], 0, 0);
    for expression in bound.query.plans().flat_map(Plan::nodes).flat_map(|node| node.operator().expressions())
    {
        expression.visit(&mut |part| {
            all += usize::from(position(part).is_some());
            if let Some((Function::Compare(_), [Expr::Column(column), other] | [other, Expr::Column(column)])) = part.as_call()
                && let Some(known) = position(other).and_then(|position| types.get_mut(position))
            {
                let data_type: &DataType = known.get_or_insert_with(|| column.data_type().clone());
                compared += usize::from(data_type == column.data_type() && data_type == other.data_type());
            }
        });
    }
    types.into_iter().collect::<Option<_>>().filter(|_| all == compared)
}

impl Template {
    /// The template of `query` for the parameters of `planner`, if it can have one.
    pub fn of(planner: &Planner, query: &ast::Query) -> Option<Self> {
        only_compares_parameters(query).then_some(())?;
        let options = BindOptions { leaves_parameters_open: true, ..BindOptions::default() };
        let bound =
            Planner { parameters: Default::default(), ..planner.clone() }.bind_with(query, &options).ok()?;
        let types = compared_types(&bound, planner.parameters.len())?;
        Some(Self { bound, types, is_optimized: false })
    }

    /// The query, with its parameters open.
    pub fn bound(&self) -> &Bound {
        &self.bound
    }

    /// Runs the optimizer now, unless the query has a join, whose best order depends on the values.
    pub fn optimize(&mut self, planner: &Planner) -> Result<()> {
        let is_join = |node: &Plan| matches!(node.operator(), Operator::Join(_));
        if !self.bound.query.plans().flat_map(Plan::nodes).any(is_join) {
            self.bound.query = planner.optimize(self.bound.query.clone())?;
            self.is_optimized = true;
        }
        Ok(())
    }

    /// Whether the optimizer has run on what [`fill`](Self::fill) gives.
    pub fn is_optimized(&self) -> bool {
        self.is_optimized
    }

    /// The query with the parameters of `planner`, unless one of them could not be compared in the type of its column.
    pub fn fill(&self, planner: &Planner) -> Option<Bound> {
        let typing = planner.typing(Edition::default());
        let fitted = |(value, data_type): (&ArrayRef, &DataType)| {
            let value = Expr::Literal(Literal(value.clone())).cast(&typing.normalized(value.data_type()));
            match typing.comparable(Column::new("", data_type.clone()).into(), value).ok()? {
                [Expr::Column(_), Expr::Literal(value)] if !value.is_null() && !data_type.is_nested() => {
                    Some(value.0)
                }
                _ => None,
            }
        };
        let values = planner.parameters.iter().zip(&self.types).map(fitted).collect::<Option<Vec<_>>>()?;
        self.bound.with_parameters(&values).ok()
    }
}
