//! UPDATE and DELETE.

use lakebed_format::Result;
use lakebed_plan::Planner;
use lakebed_plan::lower::exact_predicate;
use lakebed_syntax::{Assignments, Privileges, Target, compose};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineTransaction, NewRows};
use sqlparser::ast::{Expr, TableWithJoins};

use super::change::Change;
use super::returning::Returned;
use crate::output::{Output, rows_written};

fn with_target(change: &Change<'_>, others: &[TableWithJoins]) -> Vec<TableWithJoins> {
    [&[compose::alone(change.relation.clone())], others].concat()
}

/// `own`, and SELECT too if the statement may read the table. Even the number of rows that a filter picks tells what they are.
fn privileges<'a>(
    own: Privileges,
    others: &[TableWithJoins],
    mut values: impl Iterator<Item = &'a Expr>,
) -> Privileges {
    own.and_if(!others.is_empty() || values.any(compose::reads_anything), Privileges::SELECT)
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
    let values = assignments.iter().map(|(_, value)| value).chain(filter);
    let mut change = Change::new(planner, target, privileges(Privileges::UPDATE, from, values), returned)?;
    change.add_update(assignments)?;
    let plan = planner
        .query_with(&*change.query(with_target(&change, from), filter.cloned())?, &change.options())?
        .plan;
    change.note_lineage(planner, with_target(&change, from), filter.cloned(), "UPDATE")?;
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
    let mut change =
        Change::new(planner, target, privileges(Privileges::DELETE, using, filter.into_iter()), returned)?;
    change.add_delete()?;
    let (query, options) = (change.query(with_target(&change, using), filter.cloned())?, change.options());
    let logical = planner.optimize(planner.bind_with(&query, &options)?.query)?;
    change.note_lineage(planner, with_target(&change, using), filter.cloned(), "DELETE")?;
    // Files in which every row goes are not read.
    let covered = exact_predicate(&logical.root)
        .filter(|_| !change.returns_rows())
        .map_or(Ok(0), |predicate| transaction.delete_covered(&change.table, &predicate))?;
    let planner = &planner.at(transaction.snapshot());
    let plan = if covered > 0 {
        planner.query_with(&query, &options)?.plan
    } else {
        planner.lowering().query(&logical)?
    };
    let [_, _, deleted] = change.run(planner, transaction, "DELETE", plan, false, NewRows::Inserted)?;
    Ok(rows_written(covered + deleted, "deleted"))
}
