//! Drops the columns that nothing reads, with the work that gives them. The rows stay the same.

use std::collections::HashMap;

use lakebed_format::FieldId;
use lakebed_table::engine::EngineTable;

use crate::logical::{Column, ColumnSet, DefinitionId, Expr, Function, JoinKind, Operator, Plan, Query};

/// The columns that are read of each definition that is read at all.
#[derive(Default)]
struct Pruning(HashMap<DefinitionId, ColumnSet>);

pub(super) fn rewrite(mut query: Query) -> Query {
    let mut pruning = Pruning::default();
    query.root = pruning.prune(&query.root, &query.outputs.iter().cloned().collect());
    for definition in query.definitions.iter_mut().rev() {
        if let Some(mut needed) = pruning.0.remove(&definition.id) {
            needed.extend(definition.scalar.clone());
            definition.plan = only(pruning.prune(&definition.plan, &needed), &needed);
        }
    }
    query
}

/// `plan` with no columns besides `needed`.
fn only(plan: Plan, needed: &ColumnSet) -> Plan {
    let kept: Vec<Column> = plan.columns().iter().filter(|column| needed.contains(column)).cloned().collect();
    if kept.len() == plan.columns().len() { plan } else { plan.then(Operator::Keep(kept)) }
}

fn retain_where<T>(values: &mut Vec<T>, is_kept: &[bool]) {
    let mut is_kept = is_kept.iter();
    values.retain(|_| is_kept.next() == Some(&true));
}

/// The columns of the right side of the join `plan` that `conditions` equate with the left side.
fn right_keys(plan: &Plan, conditions: &[Expr]) -> ColumnSet {
    plan.join_keys(conditions).0.iter().filter_map(|key| key.sides[1].as_column().cloned()).collect()
}

/// Whether no two rows of `plan` agree in all of `columns`.
fn is_unique_by(plan: &Plan, columns: &ColumnSet) -> bool {
    match plan.operator() {
        Operator::Aggregate(aggregate) => aggregate.keys.iter().all(|(key, _)| columns.contains(key)),
        Operator::Compute(_) | Operator::Keep(_) | Operator::Filter(_) => is_unique_by(plan.input(), columns),
        Operator::Scan(scan) if let Some(table) = scan.source.table() => {
            let is_among = |id: &FieldId| {
                let has_id = |position: usize| {
                    table.schema().fields().get(position).is_some_and(|field| field.id == *id)
                };
                scan.columns.iter().any(|(column, position)| has_id(*position) && columns.contains(column))
            };
            table
                .definition()
                .key
                .as_ref()
                .is_some_and(|key| key.is_enforced && key.fields.iter().all(is_among))
        }
        _ => false,
    }
}

impl Pruning {
    /// A plan with the rows of `plan`, and with at least those of its columns that are `needed`.
    fn prune(&mut self, plan: &Plan, needed: &ColumnSet) -> Plan {
        let mut operator = plan.operator().clone();
        let is_needed = |column: &Column| needed.contains(column);
        let mut read: ColumnSet = plan.columns().iter().filter(|column| is_needed(column)).cloned().collect();
        match &mut operator {
            Operator::Scan(scan) => {
                read.extend(scan.filter.iter().flat_map(Expr::columns));
                scan.outputs.retain(is_needed);
                scan.columns.retain(|(column, _)| read.contains(column));
            }
            Operator::Empty(columns) => columns.retain(is_needed),
            Operator::Reference(id, columns) => {
                columns.retain(|(own, _)| is_needed(own));
                self.0.entry(*id).or_default().extend(columns.iter().map(|(_, read)| read.clone()));
            }
            Operator::Compute(values) => values.retain(|(column, _)| is_needed(column)),
            Operator::Window(window) => window.calls.retain(|(column, _)| is_needed(column)),
            Operator::Aggregate(aggregate) => aggregate.calls.retain(|(column, _)| is_needed(column)),
            Operator::Union { columns, sources } => {
                let is_kept: Vec<bool> = columns.iter().map(is_needed).collect();
                sources.iter_mut().chain([columns]).for_each(|columns| retain_where(columns, &is_kept));
                read.extend(sources.iter().flatten().cloned());
            }
            Operator::Expand { columns, rows } => {
                let is_kept: Vec<bool> = columns.iter().map(is_needed).collect();
                retain_where(columns, &is_kept);
                rows.iter_mut().for_each(|row| retain_where(row, &is_kept));
            }
            Operator::Recursion { sources, .. } => read.extend(sources.iter().flatten().cloned()),
            _ => {}
        }
        match &operator {
            Operator::Keep(_) => return self.prune(plan.input(), needed),
            Operator::Compute(values) if values.is_empty() => return self.prune(plan.input(), needed),
            Operator::Window(window) if window.calls.is_empty() => return self.prune(plan.input(), needed),
            Operator::Join(join) if matches!(&join.kind, JoinKind::Mark(mark) if !is_needed(mark)) => {
                return self.prune(plan.input(), needed);
            }
            Operator::Join(join)
                if join.kind == JoinKind::Left
                    && !plan.inputs()[1].columns().iter().any(is_needed)
                    && is_unique_by(&plan.inputs()[1], &right_keys(plan, &join.conditions)) =>
            {
                return self.prune(plan.input(), needed);
            }
            Operator::Aggregate(aggregate) if aggregate.keys.is_empty() && aggregate.calls.is_empty() => {
                return Plan::leaf(Operator::OneRow);
            }
            _ => {}
        }
        for expression in operator.expressions() {
            expression.visit(&mut |part| {
                read.extend(part.as_column().cloned());
                if let Some((Function::Scalar(id), _)) = part.as_call() {
                    self.0.entry(*id).or_default();
                }
            });
        }
        // The other operators pick their own columns, or pass batches on as they are.
        let copies_rows = matches!(
            operator,
            Operator::Join(_)
                | Operator::Sort(_)
                | Operator::Window(_)
                | Operator::Filter(_)
                | Operator::Expand { .. }
                | Operator::Unnest { .. }
        );
        // A derived table keeps only the rows of a window that a filter directly above it leaves.
        let copies_rows = copies_rows
            && !matches!((&operator, plan.input().operator()), (Operator::Filter(_), Operator::Window(_)));
        let prune = |input: &Plan| {
            let pruned = self.prune(input, &read);
            if copies_rows { only(pruned, &read) } else { pruned }
        };
        let inputs = plan.inputs().iter().map(prune).collect();
        Plan::new(operator, inputs)
    }
}
