//! What a statement was found to read while it was bound.

use std::collections::{BTreeMap, BTreeSet};

use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::{Expr, LogicalPlan, Volatility};
use lakebed_table::Table;
use lakebed_txlog::ObjectId;

#[derive(Clone, Default)]
pub(crate) struct Reads {
    /// The lake's tables whose present rows it reads.
    pub tables: BTreeMap<ObjectId, Table>,
    /// Those that it reads with AS OF.
    pub earlier: Vec<Table>,
    /// The tables of other lakes that it reads.
    pub foreign: Vec<Table>,
    /// What the names of tables and views stood for.
    pub names: BTreeSet<(String, ObjectId)>,
    /// The columns of the tables and views that the statement itself names.
    pub columns: BTreeMap<String, Vec<String>>,
    pub topics: Vec<crate::pipes::kafka::Topic>,
    pub streams: BTreeSet<ObjectId>,
    /// Why its rows may differ while `tables` stay the same.
    pub unsteady: Option<String>,
}

impl Reads {
    pub fn note_unsteady(&mut self, why: impl Into<String>) {
        self.unsteady.get_or_insert_with(|| why.into());
    }

    /// Notes a call in `plan` whose result does not follow from its arguments.
    pub fn note_calls(&mut self, plan: &LogicalPlan) {
        let mut visit = |part: &Expr| {
            if let Expr::ScalarFunction(call) = part
                && call.func.signature().volatility != Volatility::Immutable
            {
                self.note_unsteady(format!("it calls {}()", call.name()));
            }
            Ok(TreeNodeRecursion::Continue)
        };
        // It fails only if the closure does.
        let _ = plan
            .apply_with_subqueries(|node| node.apply_expressions(|expression| expression.apply(&mut visit)));
    }
}
