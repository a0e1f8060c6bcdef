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

use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_expr::LogicalPlan;
use lakebed_format::Result;
use lakebed_table::Table;
use lakebed_txlog::Derivation;

use crate::bind::Scope;
use crate::derived::{is_fresh, sources_are_unchanged};
use crate::error::IntoOurs;
use view::View;

/// `plan`, whose types are settled, with views in place of what they hold, and their names. The smallest are tried first.
pub(crate) fn from_views(scope: &Scope, mut plan: LogicalPlan) -> Result<(LogicalPlan, Vec<String>)> {
    let read: Vec<_> = scope.reads().tables.keys().copied().collect();
    let may_answer = |view: &Derivation| {
        view.may_answer
            && *view.time_zone == *scope.time_zone
            && !view.offsets.is_empty()
            && view.offsets.keys().all(|source| read.contains(source))
            && sources_are_unchanged(scope, view)
    };
    let candidates =
        scope.catalog.snapshot.log().objects().filter(|object| object.derivation().is_some_and(may_answer));
    let mut tables: Vec<Table> = candidates
        .filter_map(|object| scope.catalog.snapshot.table_with_id(object.id).transpose())
        .collect::<Result<_>>()?;
    tables.sort_by_key(|table| table.totals().map_or(u64::MAX, |totals| totals.rows));
    let mut names = Vec::new();
    for table in tables {
        let Some(mut view) = View::new(scope, &table) else { continue };
        let replace = |node: LogicalPlan| {
            Ok(match view.answer(&node) {
                Some(answer) => Transformed::new(answer, true, TreeNodeRecursion::Jump),
                None => Transformed::no(node),
            })
        };
        let rewritten = scope.fold(plan.clone())?.transform_down(replace).ours()?;
        if rewritten.transformed && is_fresh(scope, table.object()) {
            plan = rewritten.data;
            names.push(table.name().to_string());
        }
    }
    Ok((plan, names))
}
