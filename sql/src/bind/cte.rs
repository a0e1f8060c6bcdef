//! Readies common table expressions for the planner.

use std::ops::ControlFlow;

use datafusion_expr::Volatility;
use lakebed_format::same_name;
use sqlparser::ast::*;

use super::prepare::{call, column_name};
use crate::functions::FUNCTIONS;
use crate::functions::everyday::WIDEST;

fn stop_if(is_found: bool) -> ControlFlow<()> {
    if is_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

pub(super) fn prepare(cte: &mut Cte, may_recur: bool) {
    let is_itself = |name: &ObjectName| matches!(&name.0[..], [only] if only.as_ident().is_some_and(|only| same_name(&only.value, &cte.alias.name.value)));
    let recurs = may_recur && visit_relations(&cte.query, |name| stop_if(is_itself(name))).is_break();
    let is_volatile = |expression: &Expr| {
        let function = if let Expr::Function(call) = expression {
            FUNCTIONS.scalar.get(&call.name.to_string().to_lowercase())
        } else {
            None
        };
        function.is_some_and(|function| function.signature().volatility == Volatility::Volatile)
    };
    // All readers must see the same random rows.
    if !recurs && visit_expressions(&cte.query, |expression| stop_if(is_volatile(expression))).is_break() {
        cte.materialized = Some(CteAsMaterialized::Materialized);
    }
    // The first term fixes the types, and the steps must fit them: `n + 1` is wider than an INT.
    if let (true, SetExpr::SetOperation { left, .. }) = (recurs, &mut *cte.query.body)
        && let SetExpr::Select(first) = &mut **left
    {
        for item in &mut first.projection {
            let (expr, alias) = match &*item {
                SelectItem::ExprWithAlias { expr, alias } => (expr, alias.clone()),
                SelectItem::UnnamedExpr(expr) => (
                    expr,
                    column_name(expr).cloned().unwrap_or_else(|| Ident::with_quote('"', expr.to_string())),
                ),
                _ => continue,
            };
            *item = SelectItem::ExprWithAlias { expr: call(WIDEST, expr.clone()), alias };
        }
    }
}
