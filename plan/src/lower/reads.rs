//! Tells a transaction which joins pick the rows of its scans, so that changes to other rows are no conflict.

use lakebed_query::Plan as Physical;
use lakebed_table::engine::EngineSnapshot;

use super::Lowering;
use crate::logical::{Expr, Operator, Plan, Relation};

/// The most rows, by estimate, that are held until the commit because a second run could give others.
const MAX_HELD_ROWS: f64 = 100_000.0;

/// Whether an expression can be tried on other rows at the commit, with the same meaning and no other query.
pub(super) fn is_repeatable(expression: &Expr) -> bool {
    !expression.is_volatile() && !expression.has_scalar()
}

/// Whether `plan` would give the same rows if it ran again at the commit.
fn gives_the_same_again(plan: &Plan) -> bool {
    let is_deterministic = match plan.operator() {
        Operator::Scan(scan) => {
            matches!(
                scan.source.relation,
                Relation::Table { .. } | Relation::Rows(_) | Relation::Range { .. }
            )
        }
        Operator::Aggregate(aggregate) => aggregate.calls.is_empty(),
        Operator::OneRow
        | Operator::Empty(_)
        | Operator::Compute(_)
        | Operator::Keep(_)
        | Operator::Filter(_)
        | Operator::Join(_)
        | Operator::Union { .. }
        | Operator::Expand { .. }
        | Operator::Unnest { .. } => true,
        Operator::Reference(..)
        | Operator::WorkTable(..)
        | Operator::Window(_)
        | Operator::Sort(_)
        | Operator::Limit { .. }
        | Operator::Recursion { .. } => false,
    };
    is_deterministic
        && plan.operator().expressions().iter().all(is_repeatable)
        && plan.inputs().iter().all(gives_the_same_again)
}

impl Lowering<'_> {
    /// Makes `sides`, the inputs of the join `plan`, fit to run again at the commit, and returns whether they are.
    pub(super) fn prepare_to_repeat(&self, plan: &Plan, sides: &mut [Physical; 2]) -> bool {
        if !self.snapshot.notes_reads() || !plan.operator().expressions().iter().all(is_repeatable) {
            return false;
        }
        let varying = match [0, 1].map(|side| gives_the_same_again(&plan.inputs()[side])) {
            [true, true] => return true,
            [false, false] => return false,
            [is_left_deterministic, _] => usize::from(is_left_deterministic),
        };
        let input = &plan.inputs()[varying];
        let is_held = input.is_closed()
            && self.estimator.of(input).rows <= MAX_HELD_ROWS
            && !sides[1 - varying].scans().is_empty();
        if is_held {
            sides[varying] = sides[varying].clone().shared();
            self.holds_rows.set(true);
        }
        is_held
    }

    /// Notes a filter above a join, such as the one that `IN (…) OR …` becomes.
    pub(super) fn note_filter(&self, plan: &Plan, rows: &Physical) {
        if self.snapshot.notes_reads() && gives_the_same_again(plan) {
            self.snapshot.note_join(rows.clone());
        }
    }
}
