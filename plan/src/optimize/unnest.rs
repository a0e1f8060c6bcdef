//! Removes every dependent join, by the method of Neumann and Kemper ("Unnesting Arbitrary Queries", 2015).
//!
//! The domain of a join is the set of values that its right side reads from its left. The right side is rewritten to
//! compute its rows for the whole domain at once, each with the values that it belongs to. A plain join on those
//! values then finishes the work.

use std::collections::HashMap;

use lakebed_format::{Cancellation, Error, Result};

use super::hoist_correlations::{hoist, limit_each};
use crate::logical::{
    AggregateCall, Column, Definition, DefinitionId, Expr, JoinKey, JoinKind, Operator, Plan, Query,
};

/// The largest outer side that is copied because it cannot be shared.
const MAX_COPIED_NODES: usize = 20_000;

pub(super) fn rewrite(mut query: Query, hoists: bool, cancellation: &Cancellation) -> Result<Query> {
    let mut unnesting = Unnesting { definitions: Vec::new(), last_id: query.last_id, hoists, cancellation };
    for mut definition in std::mem::take(&mut query.definitions) {
        definition.plan = unnesting.remove(&definition.plan)?;
        unnesting.definitions.push(definition);
    }
    let root = unnesting.remove(&query.root)?;
    Ok(Query { root, definitions: unnesting.definitions, last_id: unnesting.last_id, outputs: query.outputs })
}

/// Sorts again after each subquery over sorted rows, since the join that it becomes may give them in any order.
pub(super) fn keep_order(plan: &Plan) -> Plan {
    let plan = plan.map_inputs(keep_order);
    match plan.operator() {
        Operator::Join(join)
            if join.kind != JoinKind::Inner
                && plan.is_dependent_join()
                && plan.is_closed()
                && !plan.input().order().is_empty() =>
        {
            let order = plan.input().order().to_vec();
            plan.then(Operator::Sort(order))
        }
        _ => plan,
    }
}

struct Unnesting<'a> {
    definitions: Vec<Definition>,
    last_id: DefinitionId,
    /// Whether the dependent joins that arise on the way are first tried by the cheaper rule.
    hoists: bool,
    cancellation: &'a Cancellation,
}

/// The values that the right side of one join reads from the left.
struct Domain {
    /// The left side's columns that hold them.
    outer: Vec<Column>,
    /// Their distinct combinations, and its own column for each of `outer`.
    values: (Plan, Vec<Column>),
    /// The recursions that are being rewritten, whose work tables carry the values.
    recursions: Vec<DefinitionId>,
}

/// A plan that does not read the outer columns, and its own column for each of them.
type Carrying = (Plan, Vec<Column>);

impl Unnesting<'_> {
    fn remove(&mut self, plan: &Plan) -> Result<Plan> {
        self.cancellation.check()?;
        let plan = if self.hoists { hoist(plan)? } else { plan.clone() };
        let (Operator::Join(join), [left, right], true) =
            (plan.operator(), plan.inputs(), plan.is_dependent_join())
        else {
            return plan.try_map_inputs(|input| self.remove(input));
        };
        let mut left = self.remove(left)?;
        let mut outer: Vec<Column> =
            left.columns().iter().filter(|column| right.outer_columns().contains(column)).cloned().collect();
        if right.is_volatile() {
            // Rows with equal values must not share one draw.
            let (numbered, number) = left.numbered(Vec::new(), Vec::new());
            left = numbered;
            outer.push(number);
        }
        let (left, values) = self.domain_of(&left, &outer)?;
        let mut domain = Domain { outer, values, recursions: Vec::new() };
        let (right, carried) = domain.push(right)?;
        let mut join = join.clone();
        join.conditions.splice(0..0, JoinKey::null_safe(&domain.outer, &carried));
        Ok(Plan::new(Operator::Join(join), vec![left, self.remove(&right)?]))
    }

    /// A plan that reads `plan` as a definition, and gives the same columns.
    fn share(&mut self, label: &str, plan: Plan, is_materialized: bool) -> Plan {
        let id = self.last_id.advance();
        let columns = plan.columns().iter().map(|column| (column.clone(), column.clone())).collect();
        self.definitions.push(Definition {
            id,
            label: label.to_owned(),
            plan,
            scalar: None,
            is_materialized,
        });
        Plan::leaf(Operator::Reference(id, columns))
    }

    /// `left` in a form that can be read twice, and the distinct values of its `columns`.
    fn domain_of(&mut self, left: &Plan, columns: &[Column]) -> Result<(Plan, Carrying)> {
        let keeps_values = match left.operator() {
            Operator::Compute(_) | Operator::Window(_) => true,
            Operator::Join(join) => matches!(join.kind, JoinKind::Left | JoinKind::Mark(_)),
            _ => false,
        };
        if keeps_values && columns.iter().all(|column| left.input().columns().contains(column)) {
            let (input, values) = self.domain_of(left.input(), columns)?;
            return Ok((left.with_inputs([&[input], &left.inputs()[1..]].concat()), values));
        }
        if !left.is_closed() {
            // Within a recursion, each step has a domain of its own.
            if left.is_volatile() || left.size() > MAX_COPIED_NODES {
                return Err(Error::unsupported(
                    "a correlated subquery over random values or very many others in a recursive CTE",
                ));
            }
            return Ok((left.clone(), left.clone().distinct(columns)));
        }
        let is_scan = |node: &Plan| {
            matches!(node.operator(), Operator::Scan(_) | Operator::Filter(_) | Operator::Compute(_))
        };
        let left = match left.operator() {
            Operator::Reference(..) => left.clone(),
            _ => self.share("outer rows", left.clone(), !left.nodes().into_iter().all(is_scan)),
        };
        let (values, own) = left.clone().distinct(columns);
        Ok((left, (self.share("outer values", values, true), own)))
    }
}

impl Domain {
    fn values(&self) -> Carrying {
        let (plan, twins) = self.values.0.duplicate();
        (plan, self.values.1.iter().map(|column| twins[column].clone()).collect())
    }

    fn reads_work_table(&self, plan: &Plan) -> bool {
        self.recursions.iter().any(|id| plan.work_tables().contains(id))
    }

    fn is_read_by(&self, plan: &Plan) -> bool {
        self.outer.iter().any(|column| plan.outer_columns().contains(column)) || self.reads_work_table(plan)
    }

    fn replacing(&self, carried: &[Column]) -> HashMap<Column, Expr> {
        self.outer.iter().cloned().zip(carried.iter().map(Expr::from)).collect()
    }

    /// The operator of `plan`, which reads `carried` in place of the outer columns.
    fn operator_of(&self, plan: &Plan, carried: &[Column]) -> Operator {
        let values = self.replacing(carried);
        plan.operator().map_expressions(|expression| expression.substitute(&values))
    }

    /// The rows of `plan` for each value of the domain.
    fn push(&mut self, plan: &Plan) -> Result<Carrying> {
        let twins = || self.outer.iter().map(Column::twin).collect::<Vec<_>>();
        match plan.operator().clone() {
            _ if !self.is_read_by(plan) => {
                let (values, carried) = self.values();
                Ok((
                    if let Operator::OneRow = plan.operator() {
                        values
                    } else {
                        values.join(plan.clone(), JoinKind::Inner, Vec::new())
                    },
                    carried,
                ))
            }
            Operator::WorkTable(id, columns) => {
                let carried = twins();
                Ok((Plan::leaf(Operator::WorkTable(id, [columns, carried.clone()].concat())), carried))
            }
            Operator::Join(join) => self.push_into_join(plan, &join.kind),
            mut operator @ (Operator::Union { .. } | Operator::Recursion { .. }) => {
                let carried = twins();
                let enclosing = self.recursions.len();
                if let Operator::Recursion { id, .. } = operator {
                    self.recursions.push(id);
                }
                let (inputs, of_inputs): (Vec<_>, Vec<_>) =
                    plan.inputs().iter().map(|input| self.push(input)).collect::<Result<_>>()?;
                self.recursions.truncate(enclosing);
                if let Operator::Union { columns, sources } | Operator::Recursion { columns, sources, .. } =
                    &mut operator
                {
                    columns.extend_from_slice(&carried);
                    sources.iter_mut().zip(of_inputs).for_each(|(source, more)| source.extend(more));
                }
                Ok((Plan::new(operator, inputs), carried))
            }
            _ => {
                let (input, carried) = self.push(
                    plan.inputs().first().ok_or_else(|| Error::internal("a scan reads an outer column"))?,
                )?;
                self.push_through(self.operator_of(plan, &carried), input, carried)
            }
        }
    }

    /// `operator` over the rows of each value apart.
    fn push_through(&self, operator: Operator, input: Plan, carried: Vec<Column>) -> Result<Carrying> {
        let values = || carried.iter().map(Expr::from);
        let plan = match operator {
            Operator::Keep(columns) => input.then(Operator::Keep([columns, carried.clone()].concat())),
            Operator::Limit { skip, take } => limit_each(input, values().collect(), skip, take),
            Operator::Window(mut window) => {
                window.partition.extend(values());
                input.then(Operator::Window(window))
            }
            Operator::Aggregate(mut aggregate) => {
                let is_total = aggregate.keys.is_empty();
                let keys: Vec<Column> = carried.iter().map(Column::twin).collect();
                aggregate.keys.extend(keys.iter().cloned().zip(values()));
                if !is_total {
                    return Ok((input.then(Operator::Aggregate(aggregate)), keys));
                }
                // A total has its row for each value, even for one without rows.
                let count = Column::new("count(*)", arrow::datatypes::DataType::Int64);
                let mut calls = aggregate.calls;
                let results = AggregateCall::for_missing_groups(&mut calls, &Expr::from(&count).is_null())?;
                calls.push((count, AggregateCall::count_rows()));
                let (all, own) = self.values();
                let totals = all.join(
                    input.aggregate(aggregate.keys, calls),
                    JoinKind::Left,
                    JoinKey::null_safe(&own, &keys),
                );
                return Ok((totals.compute(results), own));
            }
            row_by_row => input.then(row_by_row),
        };
        Ok((plan, carried))
    }

    fn push_into_join(&mut self, plan: &Plan, kind: &JoinKind) -> Result<Carrying> {
        let [left, right] = [&plan.inputs()[0], &plan.inputs()[1]];
        if *kind == JoinKind::Inner
            && !self.is_read_by(left)
            && self.is_read_by(right)
            && !plan.is_dependent_join()
        {
            let (right, carried) = self.push(right)?;
            return Ok((Plan::new(self.operator_of(plan, &carried), vec![left.clone(), right]), carried));
        }
        let (left, of_left) = self.push(left)?;
        if *kind != JoinKind::Full && !self.reads_work_table(right) {
            // The right side now depends on the left, which has the values. That join is removed in its turn.
            return Ok((
                Plan::new(
                    self.operator_of(plan, &of_left),
                    vec![left, right.substitute(&self.replacing(&of_left))],
                ),
                of_left,
            ));
        }
        let (right, of_right) = self.push(right)?;
        let mut operator = self.operator_of(plan, &of_left);
        if let Operator::Join(join) = &mut operator {
            join.conditions.splice(0..0, JoinKey::null_safe(&of_left, &of_right));
        }
        let joined = Plan::new(operator, vec![left, right]);
        if *kind != JoinKind::Full {
            return Ok((joined, of_left));
        }
        Ok(joined.with_columns(
            of_left.into_iter().zip(of_right).map(|(left, right)| Expr::from(left).or_else(right.into())),
        ))
    }
}
