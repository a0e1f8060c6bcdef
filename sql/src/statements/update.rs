//! UPDATE and DELETE.

use lakebed_format::Result;
use lakebed_plan::Planner;
use lakebed_plan::lower::exact_predicate;
use lakebed_syntax::{Assignments, Target, compose};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineTransaction, NewRows};
use sqlparser::ast::{Expr, Query, TableWithJoins};

use super::change::Change;
use super::returning::Returned;
use crate::output::{Output, rows_written};

fn query(change: &Change<'_>, others: &[TableWithJoins], filter: Option<&Expr>) -> Result<Box<Query>> {
    change.query([&[compose::alone(change.relation.clone())], others].concat(), filter.cloned())
}

pub(super) fn update(
    planner: &Planner,
    transaction: &mut Transaction,
    target: &Target,
    assignments: &Assignments,
    from: &[TableWithJoins],
    filter: Option<&Expr>,
    returned: Option<&mut Returned>,
) -> Result<Output> {
    let mut change = Change::new(planner, target, returned)?;
    change.add_update(assignments)?;
    let plan = planner.query(&*query(&change, from, filter)?)?.plan;
    let [_, updated, _] = change.run(planner, transaction, "UPDATE", plan, true, NewRows::Inserted)?;
    Ok(rows_written(updated, "updated"))
}

pub(super) fn delete(
    planner: &Planner,
    transaction: &mut Transaction,
    target: &Target,
    using: &[TableWithJoins],
    filter: Option<&Expr>,
    returned: Option<&mut Returned>,
) -> Result<Output> {
    let mut change = Change::new(planner, target, returned)?;
    change.add_delete()?;
    let query = query(&change, using, filter)?;
    let logical = planner.optimize(planner.bind(&query)?.query)?;
    // Files in which every row goes are not read.
    let covered = exact_predicate(&logical.root)
        .filter(|_| !change.returns_rows())
        .map_or(Ok(0), |predicate| transaction.delete_covered(&change.table, &predicate))?;
    let planner = &planner.at(transaction.snapshot());
    let plan = if covered > 0 { planner.query(&query)?.plan } else { planner.lowering().query(&logical)? };
    let [_, _, deleted] = change.run(planner, transaction, "DELETE", plan, false, NewRows::Inserted)?;
    Ok(rows_written(covered + deleted, "deleted"))
}
