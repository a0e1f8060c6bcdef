//! Tells a transaction which joins pick the rows of its scans, so that changes to other rows are no conflict.

use datafusion_common::tree_node::TreeNode;
use datafusion_expr::{Expr, LogicalPlan};
use lakebed_query::{Join, Keep, Plan};

use super::Lowering;
use crate::cost::Estimate;
use crate::functions::apply::is_subquery;
use crate::sources::{Relation, Source};

/// The most rows, by estimate, that are held until the commit because a second run could give others.
const MAX_HELD_ROWS: f64 = 100_000.0;

/// Whether an expression can be tried on other rows at the commit, with the same meaning and no other query.
pub(super) fn is_repeatable(expression: &Expr) -> bool {
    !expression.is_volatile()
        && expression.exists(|part| Ok(is_subquery(part))).is_ok_and(|has_subquery| !has_subquery)
}

/// Whether `plan` would give the same rows if it ran again at the commit.
fn gives_the_same_again(plan: &LogicalPlan) -> bool {
    let is_steady = match plan {
        LogicalPlan::TableScan(scan) => scan.source.downcast_ref::<Source>().is_some_and(|source| {
            matches!(source.relation, Relation::Table { .. } | Relation::Rows(_) | Relation::Range { .. })
        }),
        LogicalPlan::Aggregate(node) => node.aggr_expr.is_empty(),
        LogicalPlan::Values(_) => return true,
        LogicalPlan::Projection(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::Union(_)
        | LogicalPlan::EmptyRelation(_) => true,
        _ => false,
    };
    is_steady
        && plan.expressions().iter().all(is_repeatable)
        && plan.inputs().into_iter().all(gives_the_same_again)
}

impl Lowering<'_> {
    /// Makes the inputs of `node` fit to run again at the commit, and returns whether they are.
    pub(super) fn prepare_to_repeat(&self, node: &datafusion_expr::Join, sides: &mut [Plan; 2]) -> bool {
        let keys = node.on.iter().flat_map(|(left, right)| [left, right]);
        if !self.scope.catalog.snapshot.notes_reads() || !keys.chain(&node.filter).all(is_repeatable) {
            return false;
        }
        let inputs = [&node.left, &node.right];
        let unsteady = match inputs.map(|input| gives_the_same_again(input)) {
            [true, true] => return true,
            [false, false] => return false,
            [is_left_steady, _] => usize::from(is_left_steady),
        };
        let is_held = Estimate::of(inputs[unsteady]).rows <= MAX_HELD_ROWS
            && !super::subplan::reads_work_table(inputs[unsteady])
            && !sides[1 - unsteady].scans().is_empty();
        if is_held {
            sides[unsteady] = sides[unsteady].clone().shared();
            self.holds_rows.set(true);
        }
        is_held
    }

    /// Notes, for each side whose rows matter only where they match, the plan of those that do.
    pub(super) fn note_matches(&self, [left, right]: &[Plan; 2], join: &Join) {
        for side in
            (0..2).filter(|&side| join.keep[side] == Keep::Nothing && join.keep[1 - side] != Keep::Nothing)
        {
            let mut keep = [Keep::Nothing; 2];
            keep[side] = Keep::Matched;
            let is_read = vec![false; [left, right][side].types().len()];
            let matches = Join { emits_pairs: false, keep, is_read, ..join.clone() };
            self.scope.catalog.snapshot.note_join(left.clone().join(right.clone(), matches));
        }
    }

    /// Notes a filter above a join, as the one that `IN (…) OR …` becomes.
    pub(super) fn note_filter(&self, logical: &LogicalPlan, plan: &Plan) {
        if self.scope.catalog.snapshot.notes_reads() && gives_the_same_again(logical) {
            self.scope.catalog.snapshot.note_join(plan.clone());
        }
    }
}
