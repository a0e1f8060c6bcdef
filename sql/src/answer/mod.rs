//! Answers parts of a query from the materialized views that are fresh.
//!
//! | module | job |
//! |---|---|
//! | `block` | scans, filters, projections and inner joins, in a form that aliases and order do not change |
//! | `implication` | whether a narrower filter is within a wider one |
//! | `view` | the plan that gives a node's rows from a view's |
//! | `rollup` | an aggregate from those of finer groups |

mod block;
mod implication;
mod rollup;
mod view;

use lakebed_format::Result;
use lakebed_plan::logical::{ColumnSet, Fingerprints, Operator, Plan, Query};
use lakebed_plan::{Bound, Planner, normalized};
use lakebed_syntax::Privileges;
use lakebed_table::Table;
use lakebed_table::engine::{EngineSnapshot, EngineTable};
use lakebed_txlog::Derivation;

use crate::derived::{is_fresh, sources_are_unchanged};
use view::View;

/// Puts views that the principal may read in place of the parts of `bound` that they hold, and returns their names. The smallest are tried first.
pub(crate) fn from_views(planner: &Planner, bound: &mut Bound) -> Result<Vec<String>> {
    let may_answer = |view: &Derivation| {
        view.may_answer
            && *view.time_zone == *planner.time_zone
            && !view.offsets.is_empty()
            && view.offsets.keys().all(|source| bound.reads.tables.contains_key(source))
            && sources_are_unchanged(&planner.catalog, view)
    };
    let candidates = planner
        .catalog
        .unguarded()
        .log()
        .objects()
        .filter(|object| object.derivation().is_some_and(may_answer));
    let mut tables: Vec<Table> = candidates
        .filter(|object| planner.catalog.allows(object, Privileges::SELECT))
        .map(|object| planner.catalog.table_of(object, Privileges::SELECT))
        .collect::<Result<_>>()?;
    tables.sort_by_key(|table| table.totals().map_or(u64::MAX, |totals| totals.rows));
    let mut names = Vec::new();
    for table in tables {
        let Some(mut view) = View::new(planner, &table) else { continue };
        planner.context.resources.cancellation.check()?;
        let rewritten = answered(&normalized(bound.query.clone())?, &mut view);
        if let Some(query) = rewritten.filter(|_| is_fresh(planner, table.object())) {
            bound.query = query;
            names.push(table.name().to_string());
        }
    }
    Ok(names)
}

/// `query` with `view` in place of all parts that it holds, if there are any.
fn answered(query: &Query, view: &mut View) -> Option<Query> {
    let mut fingerprints = Fingerprints::new(&query.definitions);
    let mut answered = query.clone();
    for definition in &mut answered.definitions {
        let needed = definition
            .scalar
            .clone()
            .map_or_else(|| definition.plan.column_set(), |value| ColumnSet::from([value]));
        definition.plan = replace(&definition.plan, &needed, view, &mut fingerprints);
    }
    answered.root = replace(&query.root, &query.outputs.iter().cloned().collect(), view, &mut fingerprints);
    let is_changed = answered.plans().map(Plan::address).ne(query.plans().map(Plan::address));
    is_changed.then_some(answered)
}

/// Replaces the topmost nodes that `view` can answer. Only the columns that are `needed` remain of them.
fn replace(plan: &Plan, needed: &ColumnSet, view: &mut View, fingerprints: &mut Fingerprints<'_>) -> Plan {
    if let Some(answer) = view.answer(plan, needed, fingerprints) {
        return answer;
    }
    let mut read = needed.clone();
    read.extend(plan.operator().expressions().iter().flat_map(|expression| expression.columns()));
    read.extend(plan.inputs().iter().flat_map(Plan::outer_columns).cloned());
    if let Operator::Union { sources, .. } | Operator::Recursion { sources, .. } = plan.operator() {
        read.extend(sources.iter().flatten().cloned());
    }
    plan.map_inputs(|input| replace(input, &read, view, fingerprints))
}
