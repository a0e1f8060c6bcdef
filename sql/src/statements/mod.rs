//! What each statement does.

mod access;
mod adopt;
mod alter;
pub(crate) mod catalog;
mod change;
mod conflict;
mod copy;
mod copy_out;
mod create;
mod derived;
mod describe;
pub(crate) mod function;
mod insert;
pub(crate) mod jobs;
mod merge;
mod model;
mod partition;
mod pipe;
mod returning;
pub(crate) mod show;
pub(crate) mod stream;
pub(crate) mod summarize;
pub(crate) mod sync;
mod update;
pub(crate) mod upkeep;
pub(crate) mod volume;

use std::sync::Arc;

use lakebed_files::File;
use lakebed_format::{Error, Result};
use lakebed_plan::Planner;
use lakebed_syntax::{Privileges, Statement};
use lakebed_table::Transaction;

use crate::output::{Output, rows};
use returning::Returned;

/// What is left to do once a statement is committed.
#[derive(Default)]
pub(crate) struct Sequel {
    /// The files that are to go.
    pub purges: Vec<File>,
    /// The slots of the syncs that have been dropped.
    pub releases: Vec<sync::Release>,
    /// The changes of access that the audit is to record.
    pub changes: Vec<String>,
}

/// Runs a statement that changes the lake, and which may be alone in its transaction.
pub(crate) fn write(
    planner: &Planner,
    transaction: &mut Transaction,
    statement: &Statement,
    is_alone: bool,
    sequel: &mut Sequel,
) -> Result<Output> {
    if let Some(outcome) = access::run(planner, transaction, statement, is_alone).transpose()? {
        sequel.changes.extend(outcome.is_change.then(|| outcome.message.clone()));
        return access::output(outcome);
    }
    match statement {
        Statement::With(with, change) => {
            let planner = Planner { common_tables: Some(Arc::new((**with).clone())), ..planner.clone() };
            write(&planner, transaction, change, is_alone, sequel)
        }
        Statement::Returning(change, items) => {
            let mut returned = Returned::new(planner);
            change
                .target()
                .map(|(table, _)| planner.catalog.own_table(table, Privileges::SELECT))
                .transpose()?;
            change_rows(planner, transaction, change, Some(&mut returned))?;
            returned.select(planner, change, items)
        }
        Statement::Insert(_) | Statement::Update { .. } | Statement::Delete { .. } | Statement::Merge(_) => {
            change_rows(planner, transaction, statement, None)
        }
        Statement::CreateFunction { name, if_exists, sql } => {
            function::create(planner, transaction, name, *if_exists, sql)
        }
        Statement::DropFunction { name, if_exists } => {
            function::drop_function(planner, transaction, name, *if_exists)
        }
        Statement::Swap(names) => catalog::swap(&planner.catalog, transaction, names),
        Statement::Create(create) => create::create(planner, transaction, create),
        Statement::Drop { kind, names, if_exists, cascade } => {
            catalog::drop_objects(&planner.catalog, transaction, *kind, names, *if_exists, *cascade)
        }
        Statement::Alter { kind, name, if_exists, change } => {
            catalog::alter(planner, transaction, *kind, name, *if_exists, change)
        }
        Statement::AlterTable { name, if_exists, changes } => {
            alter::alter_table(planner, transaction, name, *if_exists, changes)
        }
        Statement::CreateIndex { name, table, column, if_not_exists } => {
            alter::create_index(&planner.catalog, transaction, name, table, column, *if_not_exists)
        }
        Statement::DropIndex { name, table, if_exists } => {
            alter::drop_index(&planner.catalog, transaction, name, table.as_ref(), *if_exists)
        }
        Statement::Restore { table, version } => upkeep::restore(planner, transaction, table, version),
        Statement::Undrop(table) => upkeep::undrop(&planner.catalog, transaction, table),
        Statement::Truncate { table, partitions } => {
            partition::truncate(planner, transaction, table, partitions)
        }
        Statement::CopyIn(copy) => copy::copy_in(planner, transaction, copy, &mut sequel.purges),
        Statement::CopyOut(copy) => copy_out::copy_out(planner, transaction, copy),
        Statement::Put { paths, to, overwrites } => volume::put(planner, transaction, paths, to, *overwrites),
        Statement::Get { from, path, overwrites } => volume::get(planner, from, path, *overwrites),
        Statement::Remove(from) => volume::remove(&planner.catalog, transaction, from),
        Statement::AlterModel { name, if_exists, change } => {
            model::alter(planner, transaction, name, *if_exists, change)
        }
        Statement::GetModel { name, version, to, overwrites } => {
            model::get(planner, transaction, (name, version), to, *overwrites)
        }
        _ => Err(Error::invalid("the statement writes nothing")),
    }
}

/// Runs INSERT, UPDATE, DELETE or MERGE, and gives the rows that it writes or deletes to `returned`.
fn change_rows(
    planner: &Planner,
    transaction: &mut Transaction,
    statement: &Statement,
    returned: Option<&mut Returned>,
) -> Result<Output> {
    match statement {
        Statement::Insert(insert) => insert::insert(planner, transaction, insert, returned),
        Statement::Update { target, assignments, from, filter } => {
            update::update(planner, transaction, target, assignments, from, filter.as_ref(), returned)
        }
        Statement::Delete { target, using, filter } => {
            update::delete(planner, transaction, target, using, filter.as_ref(), returned)
        }
        Statement::Merge(merge) => merge::merge(planner, transaction, merge, returned),
        _ => Err(Error::invalid("the statement changes no rows")),
    }
}
