//! Puts a definition's plan in place of the references to it, so that other rules see through them.
//! A definition with several references must be small, and must give the same rows each time that it runs.

use std::collections::HashMap;

use crate::logical::{AggregateFunction, Definition, DefinitionId, Operator, Plan, Query};

/// The most nodes that the copies of one definition may add to a query.
const MAX_ADDED_NODES: usize = 2_000;
const MAX_ADDED_NODES_IN_ONE_TREE: usize = 20_000;

/// Whether two runs could differ, because ties or sums of doubles depend on the order of rows.
fn depends_on_order(node: &Plan) -> bool {
    match node.operator() {
        Operator::Limit { .. } | Operator::Window(_) | Operator::Recursion { .. } => true,
        Operator::Aggregate(aggregate) => aggregate.calls.iter().any(|(_, call)| match call.function {
            AggregateFunction::Sum | AggregateFunction::Average => {
                call.arguments[0].data_type().is_floating()
            }
            AggregateFunction::Count | AggregateFunction::Min | AggregateFunction::Max => false,
            AggregateFunction::Other(_) => true,
        }),
        _ => false,
    }
}

fn is_inlined(definition: &Definition, uses: usize, wants_one_tree: bool) -> bool {
    let added_nodes = definition.plan.size().saturating_mul(uses - 1);
    match definition {
        // A reference may stand in a recursion or a correlated subquery, which would draw anew.
        Definition { scalar, plan, .. } if scalar.is_some() || plan.is_volatile() => false,
        _ if wants_one_tree => added_nodes <= MAX_ADDED_NODES_IN_ONE_TREE,
        Definition { is_materialized: true, .. } => false,
        Definition { plan, .. } => {
            uses == 1 || (added_nodes <= MAX_ADDED_NODES && !plan.nodes().into_iter().any(depends_on_order))
        }
    }
}

fn inline(plan: &Plan, inlined: &HashMap<DefinitionId, Plan>) -> Plan {
    match plan.operator() {
        Operator::Reference(id, columns) if let Some(definition) = inlined.get(id) => {
            definition.duplicate_as(columns.iter().map(|(own, read)| (read.clone(), own.clone())).collect()).0
        }
        _ => plan.map_inputs(|input| inline(input, inlined)),
    }
}

pub(super) fn rewrite(mut query: Query, wants_one_tree: bool) -> Query {
    let uses = query.drop_unused_definitions();
    let mut inlined = HashMap::new();
    query.definitions.retain_mut(|definition| {
        definition.plan = inline(&definition.plan, &inlined);
        let is_inlined = is_inlined(definition, uses[&definition.id], wants_one_tree);
        inlined.extend(is_inlined.then(|| (definition.id, definition.plan.clone())));
        !is_inlined
    });
    query.root = inline(&query.root, &inlined);
    query
}
