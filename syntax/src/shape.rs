//! What is done to a query as soon as it is parsed.

use std::ops::ControlFlow;

use lakebed_format::Result;
use sqlparser::ast::{BinaryOperator, Expr, Ident, TableFactor, Value, VisitMut, VisitorMut};
use sqlparser::tokenizer::{Location, Token};

use crate::error::too_deep;
use crate::tokens::{BUCKET_HINT, BucketClause};

/// Expressions are evaluated recursively, on the caller's stack too.
const MAX_EXPRESSION_DEPTH: usize = 400;
/// Each table in a FROM list makes the plan one level deeper.
const MAX_TABLES: usize = 1001;

/// Refuses a query that is too deep, and moves the `BUCKET(…)` clauses that are its own into it.
pub(super) fn finish(query: &mut impl VisitMut, clauses: &mut Vec<BucketClause>) -> Result<()> {
    let mut shape = Shape { depth: 0, tables: Vec::new() };
    query.visit(&mut shape).continue_value().ok_or_else(too_deep)?;
    if !clauses.is_empty() {
        let _ = query.visit(&mut AttachBuckets { tables: shape.tables, clauses });
    }
    Ok(())
}

/// Bounds the depth of expressions, and notes where the names of tables stand.
struct Shape {
    depth: usize,
    tables: Vec<Location>,
}

fn place_of(table: &TableFactor) -> Option<Location> {
    let TableFactor::Table { name, .. } = table else { return None };
    Some(name.0.first()?.as_ident()?.span.start)
}

impl VisitorMut for Shape {
    type Break = ();

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<()> {
        balance(expression);
        self.depth += 1;
        if self.depth > MAX_EXPRESSION_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        self.tables.extend(place_of(table));
        if self.tables.len() > MAX_TABLES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// Turns a long chain of AND or OR, as programs write them, into a shallow tree in the same order.
fn balance(expression: &mut Expr) {
    use BinaryOperator::{And, Or};
    const MAX_CHAIN: usize = 32;
    let Expr::BinaryOp { op: operator @ (And | Or), .. } = expression else { return };
    let operator = operator.clone();
    let links = std::iter::successors(Some(&*expression), |link| match link {
        Expr::BinaryOp { left, op, .. } if *op == operator => Some(&**left),
        _ => None,
    });
    if links.take(MAX_CHAIN + 1).count() <= MAX_CHAIN {
        return;
    }
    let (mut rest, mut operands) = (std::mem::replace(expression, Expr::value(Value::Null)), Vec::new());
    loop {
        match rest {
            Expr::BinaryOp { left, op, right } if op == operator => {
                operands.push(*right);
                rest = *left;
            }
            first => break operands.push(first),
        }
    }
    operands.reverse();
    *expression = tree(operands, &operator);
}

fn tree(mut operands: Vec<Expr>, operator: &BinaryOperator) -> Expr {
    if operands.len() == 1 {
        return operands.remove(0);
    }
    let right = Box::new(tree(operands.split_off(operands.len() / 2), operator));
    Expr::BinaryOp { left: Box::new(tree(operands, operator)), op: operator.clone(), right }
}

/// Gives each `BUCKET(…)` clause to the last table before it.
struct AttachBuckets<'a> {
    tables: Vec<Location>,
    clauses: &'a mut Vec<BucketClause>,
}

impl VisitorMut for AttachBuckets<'_> {
    type Break = ();

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        let place = place_of(table);
        let owner =
            |clause: &BucketClause| self.tables.iter().copied().filter(|&table| table < clause.0.start).max();
        if let (TableFactor::Table { with_hints, .. }, Some(position)) =
            (table, self.clauses.iter().position(|clause| place.is_some() && owner(clause) == place))
        {
            let numbers = self
                .clauses
                .remove(position)
                .1
                .iter()
                .map(|token| format!("{token}{}", if *token == Token::Minus { "" } else { " " }))
                .collect::<String>();
            with_hints.extend([
                Expr::Identifier(Ident::new(BUCKET_HINT)),
                Expr::value(Value::SingleQuotedString(numbers)),
            ]);
        }
        ControlFlow::Continue(())
    }
}
