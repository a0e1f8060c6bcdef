//! The statements that change who may do what. `lakebed-catalog` runs them.

use lakebed_catalog::{Outcome, Report};
use lakebed_format::Result;
use lakebed_plan::Planner;
use lakebed_syntax::Statement;
use lakebed_table::Transaction;

use crate::output::{Output, rows};

/// Runs `statement` if it is one of those. One that `is_alone` in its transaction may commit in another instance too.
pub(super) fn run(
    planner: &Planner,
    transaction: &mut Transaction,
    statement: &Statement,
    is_alone: bool,
) -> Option<Result<Outcome>> {
    let catalog = &planner.catalog;
    Some(match statement {
        Statement::Administer(administration) => {
            catalog.administer(transaction, administration, &planner.time_zone, is_alone)
        }
        Statement::AlterAccount(options) => catalog.set_rates(transaction, options, is_alone),
        Statement::Grant(grant) => catalog.grant(transaction, grant, is_alone),
        Statement::SetOwner { object, if_exists, owner } => {
            catalog.set_owner(transaction, object, *if_exists, owner)
        }
        _ => return None,
    })
}

/// A new token is given as a row, so that a program can take it and no message has it.
pub(super) fn output(outcome: Outcome) -> Result<Output> {
    match outcome.token {
        Some(token) => Report::of([token.0]).text("token", String::clone).finish().map(rows),
        None => Ok(Output::done(outcome.message)),
    }
}
