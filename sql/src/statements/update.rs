//! UPDATE and DELETE.

use lakebed_format::Result;
use lakebed_table::Transaction;
use lakebed_table::internal::NewRows;
use sqlparser::ast::{Expr, Query, TableWithJoins};

use super::change::Change;
use crate::bind::Scope;
use crate::lower::{Lowering, exact_predicate};
use crate::session::Output;
use lakebed_syntax::{Assignments, Target, compose};

fn query(change: &Change, others: &[TableWithJoins], filter: Option<&Expr>) -> Result<Box<Query>> {
    change.query([&[compose::alone(change.relation.clone())], others].concat(), filter.cloned())
}

pub(super) fn update(
    scope: &Scope,
    transaction: &mut Transaction,
    target: &Target,
    assignments: &Assignments,
    from: &[TableWithJoins],
    filter: Option<&Expr>,
) -> Result<Output> {
    let mut change = Change::new(scope, target)?;
    change.add_update(assignments)?;
    let plan = scope.query(&*query(&change, from, filter)?)?.plan;
    let [_, updated, _] = change.run(scope, transaction, "UPDATE", plan, true, NewRows::Inserted)?;
    Ok(super::rows_written(updated, "updated"))
}

pub(super) fn delete(
    scope: &Scope,
    transaction: &mut Transaction,
    target: &Target,
    using: &[TableWithJoins],
    filter: Option<&Expr>,
) -> Result<Output> {
    let mut change = Change::new(scope, target)?;
    change.add_delete();
    let query = query(&change, using, filter)?;
    let logical = scope.optimize(scope.bind(&query)?.0)?;
    // Files in which every row goes are not read.
    let covered = exact_predicate(&logical)
        .map_or(Ok(0), |predicate| transaction.delete_covered(&change.table, &predicate))?;
    let scope = &scope.at(transaction.snapshot());
    let plan = if covered > 0 { scope.query(&query)?.plan } else { Lowering::query(scope, &logical)? };
    let [_, _, deleted] = change.run(scope, transaction, "DELETE", plan, false, NewRows::Inserted)?;
    Ok(super::rows_written(covered + deleted, "deleted"))
}
