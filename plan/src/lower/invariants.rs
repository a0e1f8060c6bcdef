//! Finds the parts of a lambda that are the same for all elements of an array, so that they are computed once for it.

use std::collections::HashSet;

use crate::logical::{Column, Expr, Function};

/// `body`, of a lambda of this `level`, with a new column in place of each such part, and the values of those columns.
pub(super) fn without_invariants(body: &Expr, level: usize) -> (Expr, Vec<(Column, Expr)>) {
    let mut inner_levels = HashSet::from([level]);
    body.visit(&mut |part| {
        if let Some((Function::Let(level) | Function::Lambda(_, level), _)) = part.as_call() {
            inner_levels.insert(*level);
        }
    });
    let mut invariants = Vec::new();
    (hoist(body, &inner_levels, &mut invariants), invariants)
}

fn hoist(part: &Expr, levels: &HashSet<usize>, invariants: &mut Vec<(Column, Expr)>) -> Expr {
    let Some((function, arguments)) = part.as_call() else { return part.clone() };
    // A part that can fail is copied, and copies within copies would grow exponentially.
    let may_move = !(part.is_volatile() || (part.can_fail() && part.any(&has_lambda_in_lambda)));
    if may_move && !varies(part, levels, &[]) {
        let column = Column::of(part);
        invariants.push((column.clone(), part.clone().or_null()));
        // An error counts only for an element that reaches the part, so such an element computes it again.
        return if part.can_fail() { Expr::from(column).or_else(part.clone()) } else { column.into() };
    }
    // The body of an inner lambda is left to that lambda.
    let mut places = 0..arguments.len() - usize::from(matches!(function, Function::Lambda(..)));
    part.map_arguments(|argument| match places.next() {
        Some(_) => hoist(argument, levels, invariants),
        None => argument.clone(),
    })
}

fn has_lambda_in_lambda(part: &Expr) -> bool {
    let is_lambda = |part: &Expr| matches!(part.as_call(), Some((Function::Lambda(..), _)));
    matches!(part.as_call(), Some((Function::Lambda(..), [.., body])) if body.any(&is_lambda))
}

/// Whether `part` reads a local of one of `levels` that it does not provide itself. Those of `provided` are its own.
fn varies(part: &Expr, levels: &HashSet<usize>, provided: &[usize]) -> bool {
    match (part, part.as_call()) {
        (Expr::Local(local), _) => levels.contains(&local.level) && !provided.contains(&local.level),
        (_, Some((Function::Let(level) | Function::Lambda(_, level), [given @ .., body]))) => {
            given.iter().any(|value| varies(value, levels, provided))
                || varies(body, levels, &[provided, &[*level]].concat())
        }
        (_, Some((_, arguments))) => arguments.iter().any(|argument| varies(argument, levels, provided)),
        (_, None) => false,
    }
}
