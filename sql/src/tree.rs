//! Rewriting the expressions of a logical plan.

use datafusion_common::Result;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::expr_rewriter::NamePreserver;
use datafusion_expr::{Expr, LogicalPlan};

/// Applies `rewrite` to every part of one node's expressions, innermost first. They keep their
/// names, by which the nodes above refer to them.
pub(crate) fn rewrite_parts(
    node: LogicalPlan,
    rewrite: impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    node.map_expressions(|expression| {
        let name = names.save(&expression);
        Ok(expression.transform_up(&rewrite)?.update_data(|expression| name.restore(expression)))
    })
}
