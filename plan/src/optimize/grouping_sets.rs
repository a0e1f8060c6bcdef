//! Computes grouping sets from the finest grouping, and each from the smallest that has its keys, in place of repeating
//! every row for every set. The aggregates must be sums, counts or extremes, over rows that are closed and not volatile.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::partial::Partials;
use super::sharing::Sharing;
use crate::logical::{Column, ColumnSet, Definition, Expr, Operator, Plan, Query};

/// Each set takes a few operators.
const MAX_SETS: usize = 256;

pub(super) fn rewrite(query: Query) -> Query {
    Sharing::rewrite(query, cascade)
}

/// The partial results for one set of keys.
struct Grouping {
    definition: Definition,
    /// The input's columns that are its keys, and its own column for each.
    keys: Vec<(Column, Column)>,
    parts: Vec<Column>,
}

impl Grouping {
    fn set(&self) -> ColumnSet {
        self.keys.iter().map(|(key, _)| key.clone()).collect()
    }

    /// A plan of its rows, the value that it has for each of the input's keys, and its partial results.
    fn read(&self) -> (Plan, HashMap<Column, Expr>, Vec<Column>) {
        let columns: Vec<Column> = self.keys.iter().map(|(_, own)| own).chain(&self.parts).cloned().collect();
        let (plan, mut columns) = self.definition.reference(&columns);
        let parts = columns.split_off(self.keys.len());
        (
            plan,
            self.keys.iter().map(|(key, _)| key.clone()).zip(columns.into_iter().map(Expr::from)).collect(),
            parts,
        )
    }
}

fn cascade(sharing: &mut Sharing, plan: &Plan) -> Option<Plan> {
    let Operator::Aggregate(aggregate) = plan.operator() else { return None };
    let Operator::Expand { columns, rows } = plan.input().operator() else { return None };
    let input = plan.input().input();
    let of_input = input.column_set();
    let position =
        |(_, key): &(Column, Expr)| columns.iter().position(|column| Some(column) == key.as_column());
    let positions: Vec<usize> = aggregate.keys.iter().map(position).collect::<Option<_>>()?;
    // For each set, the value of each key.
    let rows: Vec<Vec<&Expr>> =
        rows.iter().map(|row| positions.iter().map(|&position| &row[position]).collect()).collect();
    let is_plain = |value: &&Expr| {
        value.as_literal().is_some() || (value.as_column().is_some() && value.reads_only(&of_input))
    };
    let tells_sets_apart = |key: usize| {
        let literals =
            rows.iter().filter_map(|row| row[key].as_literal().filter(|_| row[key].data_type().is_integer()));
        literals.collect::<HashSet<_>>().len() == rows.len()
    };
    let mut arguments =
        aggregate.calls.iter().flat_map(|(_, call)| call.arguments.iter().chain(&call.filter));
    let is_fit = rows.len() <= MAX_SETS
        && input.is_closed()
        && !input.is_volatile()
        && rows.iter().flatten().all(is_plain)
        && (0..positions.len()).any(tells_sets_apart)
        && arguments.all(|argument| argument.reads_only(&of_input));
    is_fit.then_some(())?;
    let mut partials = Partials::default();
    let recipes: Vec<_> =
        aggregate.calls.iter().map(|(_, call)| partials.add(call)).collect::<Option<_>>()?;

    let set_of = |row: &Vec<&Expr>| -> ColumnSet {
        row.iter().filter_map(|value| value.as_column().cloned()).collect()
    };
    let finest: ColumnSet = rows.iter().flat_map(set_of).collect();
    let mut sets = Vec::from_iter(rows.iter().map(set_of).chain([finest]).collect::<BTreeSet<_>>());
    sets.sort_by_key(|set| std::cmp::Reverse(set.len()));
    let mut groupings: Vec<Grouping> = Vec::new();
    for set in sets {
        let (source, values, calls) = match groupings.iter().rfind(|finer| set.is_subset(&finer.set())) {
            None => (input.clone(), HashMap::new(), partials.0.clone()),
            Some(finer) => {
                let (source, values, parts) = finer.read();
                let combined =
                    |(position, part): (usize, &Column)| (part.twin(), partials.combined(position, part));
                (source, values, parts.iter().enumerate().map(combined).collect())
            }
        };
        let keys: Vec<(Column, Column)> = set.iter().map(|key| (key.clone(), key.twin())).collect();
        let mut by: Vec<_> =
            keys.iter().map(|(key, own)| (own.clone(), Expr::from(key).substitute(&values))).collect();
        // With a key, there is no group for no rows.
        by.extend(by.is_empty().then(|| (Column::of(&Expr::integer(0)), Expr::integer(0))));
        let parts = calls.iter().map(|(column, _)| column.clone()).collect();
        groupings.push(Grouping {
            definition: sharing.define("grouping set", source.aggregate(by, calls)),
            keys,
            parts,
        });
    }

    let of_set = |row: &Vec<&Expr>| {
        let (groups, values, parts) = groupings.iter().find(|grouping| grouping.set() == set_of(row))?.read();
        let keys = row.iter().map(|value| value.substitute(&values));
        let results = aggregate.calls.iter().zip(&recipes);
        let results = results.map(|((column, _), recipe)| {
            recipe.result(column.data_type(), |position| (&parts[position]).into())
        });
        Some(groups.with_columns(keys.chain(results)))
    };
    Some(Plan::union(rows.iter().map(of_set).collect::<Option<_>>()?, plan.columns().to_vec()))
}
