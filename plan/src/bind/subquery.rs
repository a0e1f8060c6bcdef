//! Subqueries in expressions. One that reads the row around it becomes the right side of a dependent join.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use lakebed_format::{Comparison, Error, Result};
use sqlparser::ast;

use super::deferred::{Step, Subquery};
use super::level::Clause;
use super::{Binder, Rows};
use crate::functions::aggregates::Written;
use crate::logical::{
    AggregateCall, AggregateFunction, Column, Expr, Function, Join, JoinKind, Operator, Plan, Routine,
};
use crate::types::{fields_of_row, is_interval, is_moment};

/// `plan` without the operators at its top that make no difference to whether it has a row.
fn without_select_list(plan: &Plan) -> &Plan {
    match plan.operator() {
        Operator::Compute(_)
        | Operator::Sort(_)
        | Operator::Window(_)
        | Operator::Limit { skip: 0, take: None | Some(1..) } => without_select_list(plan.input()),
        Operator::Aggregate(aggregate) if !aggregate.keys.is_empty() => without_select_list(plan.input()),
        _ => plan,
    }
}

/// `value`, or an error for a row whose `count` is more than one.
fn only_value(count: Expr, value: Expr) -> Expr {
    let routine = Routine::new("only_value", |arguments| {
        if arguments[0].as_primitive::<Int64Type>().iter().flatten().any(|count| count > 1) {
            return Err(Error::invalid("a scalar subquery gives more than one row"));
        }
        Ok(arguments[1].clone())
    });
    let data_type = value.data_type().clone();
    Expr::routine(routine, vec![count, value], data_type)
}

impl Binder<'_> {
    fn subquery(&mut self, query: &ast::Query) -> Result<Rows> {
        // The parameters of lambdas keep hiding columns of their names, but cannot be reached.
        let rows = self.query(query)?;
        if !self.lambdas.is_empty() {
            let expressions: Vec<Expr> =
                rows.plan.nodes().into_iter().flat_map(|node| node.operator().expressions()).collect();
            self.check_outside_lambdas(&expressions, "a subquery")?;
        }
        Ok(rows)
    }

    fn defer(&mut self, plan: Plan, join: Join, operands: Vec<(Column, Expr)>) {
        let can_fail = plan.can_fail() || operands.iter().any(|(_, operand)| operand.can_fail());
        let is_guarded = can_fail && self.lambdas.is_empty();
        let level = self.level();
        let guard = (is_guarded && !level.guards.is_empty()).then(|| Expr::and(level.guards.clone()));
        level.deferred.push(Step::Subquery(Subquery {
            plan,
            join,
            operands,
            guard: guard.filter(|guard| !guard.is_volatile()),
        }));
    }

    /// `(SELECT …)` as a value.
    pub(super) fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Expr> {
        let level = self.level();
        let selected = level
            .selected_subqueries
            .iter()
            .filter(|_| level.clause == Clause::GroupBy)
            .find(|(other, _)| other == query);
        if let Some((_, value)) = selected {
            return Ok(value.clone());
        }
        let Rows { plan, columns, .. } = self.subquery(query)?;
        let [column] = &columns[..] else {
            return Err(Error::invalid(format!(
                "a subquery that stands for a value must give one column, not {}",
                columns.len()
            )));
        };
        let level = self.level();
        let is_for_all_rows = level.guards.is_empty() || !plan.can_fail();
        let may_be_key =
            level.clause == Clause::Select && level.has_group_by && is_for_all_rows && !plan.is_closed();
        let value = self.scalar(plan, column)?;
        self.level().selected_subqueries.extend(may_be_key.then(|| (query.clone(), value.clone())));
        Ok(value)
    }

    /// The one value of `column` in `plan`, or NULL if that has no rows.
    pub(super) fn scalar(&mut self, plan: Plan, column: &Column) -> Result<Expr> {
        let data_type = column.data_type().clone();
        if plan.is_closed() {
            let id = self.define("scalar subquery", plan, Some(column.clone()), true);
            return Ok(Expr::call(Function::Scalar(id), Vec::new(), data_type));
        }
        let join = Join::new(JoinKind::Left, Vec::new());
        if plan.has_one_row(true) {
            self.defer(plan, join, Vec::new());
            return Ok(column.into());
        }
        let name = if data_type.is_nested() || is_interval(&data_type) { "first_value" } else { "min" };
        let any = self.functions.aggregate(Written {
            name: name.to_owned(),
            arguments: vec![column.into()],
            ..Written::default()
        })?;
        let value = Column::new(column.label(), any.data_type.clone());
        let count = Column::new("count(*)", DataType::Int64);
        let calls = vec![(value.clone(), any), (count.clone(), AggregateCall::count_rows())];
        self.defer(plan.aggregate(Vec::new(), calls), join, Vec::new());
        Ok(only_value(
            count.into(),
            if data_type.is_null() { Expr::null(&data_type) } else { Expr::from(value).cast(&data_type) },
        ))
    }

    fn mark(&mut self, plan: Plan, test: Option<Expr>, operands: Vec<(Column, Expr)>) -> Expr {
        let mark = Column::new(if test.is_some() { "is_in" } else { "exists" }, DataType::Boolean);
        self.defer(plan, Join { kind: JoinKind::Mark(mark.clone()), conditions: Vec::new(), test }, operands);
        mark.into()
    }

    /// `EXISTS (query)`.
    pub(super) fn exists(&mut self, query: &ast::Query) -> Result<Expr> {
        let plan = without_select_list(&self.subquery(query)?.plan).clone();
        Ok(self.mark(plan, None, Vec::new()))
    }

    /// `left comparison ANY (query)`, of which IN is the case of equality.
    pub(super) fn any_row(
        &mut self,
        left: &ast::Expr,
        comparison: Comparison,
        query: &ast::Query,
    ) -> Result<Expr> {
        let value = self.expression(left)?;
        self.check_outside_lambdas([&value], "a comparison with a subquery")?;
        let value = self.level().deferred.settled(value);
        let Rows { plan, columns, .. } = self.subquery(query)?;
        let mut rights: Vec<Expr> = columns.iter().map(Expr::from).collect();
        let is_row = matches!(left, ast::Expr::Tuple(_));
        if let [right] = &rights[..]
            && is_row
            && let Some(fields) = fields_of_row(right)
        {
            rights = fields;
        }
        let lefts =
            fields_of_row(&value).filter(|_| is_row || rights.len() > 1).unwrap_or_else(|| vec![value]);
        if lefts.len() != rights.len() {
            return Err(Error::invalid(format!(
                "the subquery gives {} columns, and is compared with {}",
                rights.len(),
                lefts.len()
            )));
        }
        let pairs = lefts.into_iter().zip(rights).map(|(left, right)| self.typing().comparable(left, right));
        let (lefts, rights): (Vec<Expr>, Vec<Expr>) =
            pairs.map(|pair| pair.map(|[left, right]| (left, right))).collect::<Result<_>>()?;
        let (plan, rights) = plan.with_columns(rights);
        let (plan, rights) = deciding_rows(plan, rights, comparison);
        let operands: Vec<(Column, Expr)> = lefts.into_iter().map(|left| (Column::of(&left), left)).collect();
        let lefts = operands.iter().map(|(column, _)| Expr::from(column));
        let test = match (comparison, &rights[..]) {
            (Comparison::Equal, _) | (_, [_]) => {
                Expr::and(lefts.zip(&rights).map(|(left, right)| left.compare(comparison, right.into())))
            }
            _ => self.typing().compare_rows(
                comparison,
                lefts.collect(),
                rights.iter().map(Expr::from).collect(),
            )?,
        };
        Ok(self.mark(plan, Some(test), operands))
    }

    /// `ARRAY(query)`, in the order of the query.
    pub(super) fn array_subquery(&mut self, query: &ast::Query) -> Result<Expr> {
        let Rows { plan, columns, .. } = self.subquery(query)?;
        if columns.len() != 1 {
            return Err(Error::invalid(format!(
                "the query of an array must give one column, not {}",
                columns.len()
            )));
        }
        let arguments = vec![Expr::from(&columns[0])];
        let call = self.functions.aggregate(Written {
            name: "array_agg".to_owned(),
            arguments,
            order: plan.order().to_vec(),
            ..Written::default()
        })?;
        let list = Column::new("array", call.data_type.clone());
        let empty = crate::functions::nested::array(&self.functions, Vec::new())?.cast(list.data_type());
        Ok(self.scalar(plan.aggregate(Vec::new(), vec![(list.clone(), call)]), &list)?.or_else(empty))
    }
}

/// The rows of `plan` that decide whether a value compares so with any of its `columns`. For an inequality with one
/// column, those are its least or its greatest value, and a NULL if it has one.
fn deciding_rows(plan: Plan, columns: Vec<Column>, comparison: Comparison) -> (Plan, Vec<Column>) {
    let is_ordered = |column: &Column| {
        (column.data_type().is_numeric() && !matches!(column.data_type(), DataType::Decimal256(..)))
            || is_moment(column.data_type())
            || column.data_type().is_string()
    };
    let function = match (comparison, &columns[..]) {
        (_, [column]) if !is_ordered(column) || !plan.is_closed() => return (plan, columns),
        (Comparison::Less | Comparison::LessOrEqual, [_]) => AggregateFunction::Max,
        (Comparison::Greater | Comparison::GreaterOrEqual, [_]) => AggregateFunction::Min,
        _ => return (plan, columns),
    };
    let (value, extreme) = (Expr::from(&columns[0]), columns[0].twin());
    let call = AggregateCall::new(function, vec![value.clone()], extreme.data_type().clone());
    let is_null = value.is_null();
    (plan.aggregate(vec![(Column::of(&is_null), is_null)], vec![(extreme.clone(), call)]), vec![extreme])
}
