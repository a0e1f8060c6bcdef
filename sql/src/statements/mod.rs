//! What each statement does. Outside BEGIN … COMMIT, one that changes the lake is one transaction.

mod alter;
mod catalog;
mod change;
mod copy;
mod create;
mod defaults;
mod derived;
mod describe;
mod insert;
mod load;
mod merge;
mod partition;
mod pipe;
mod query;
mod show;
mod stream;
mod update;
mod upkeep;
mod volume;

use arrow::array::RecordBatch;
use lakebed_format::{Error, Result};
use lakebed_table::{Batches, Transaction};
use lakebed_txlog::{ObjectId, Touch};

use crate::session::{Choice, Output, Session};
use lakebed_files::File;
use lakebed_plan::Planner;
use lakebed_syntax::{Create, Definition, IfExists, Show, Statement};

pub(crate) use copy::{check_options, query_targets, skipped};
pub(crate) use defaults::assigned;
pub(crate) use insert::{left_out, table_rows, targets};
pub(crate) use load::{Load, Loaded, is_bad_input, sieve};

pub(crate) fn run(session: &mut Session, statement: Statement) -> Result<Output> {
    let lake = session.lake();
    session.transaction.iter_mut().for_each(|(transaction, _)| transaction.work_with(&lake));
    let read = |session: &Session| match &session.transaction {
        Some((transaction, _)) => Ok::<_, Error>(planner_in(session, transaction)),
        None => Ok(session.planner(lake.snapshot()?)),
    };
    match &statement {
        Statement::Query(query) => query::run(&read(session)?, session, query).map(Output::Rows),
        Statement::Explain { analyze, query } => {
            query::explain(&read(session)?, session, query, *analyze).map(rows)
        }
        Statement::Show(Show::Refreshes { filter, limit }) => {
            show::refreshes(&read(session)?, filter.as_deref(), *limit).map(Output::Rows)
        }
        Statement::Show(show) => show::show(&read(session)?, &session.settings, show).map(rows),
        Statement::Use { kind, name } => {
            session.choose(Choice::Place(catalog::place(&read(session)?, *kind, name)?))?;
            Ok(Output::done(format!("using {}", session.place.join("."))))
        }
        Statement::Refresh(kind, name) => {
            let planner = read(session)?;
            match planner.catalog.find(*kind, name) {
                Ok(object) if object.derivation().is_some() => derived::refresh(session, object),
                _ => catalog::refresh(&planner, *kind, name),
            }
        }
        Statement::Set { name, value } => session
            .choose(Choice::Setting(name.clone(), value.clone()))
            .map(|()| Output::done(format!("{name} set"))),
        Statement::Upkeep(_) if session.is_in_transaction() => Err(Error::invalid(
            "OPTIMIZE, VACUUM, MAINTAIN and EXPORT commit by themselves; end the transaction first",
        )),
        Statement::Upkeep(upkeep) => upkeep::run(&read(session)?, &lake, upkeep),
        Statement::Begin if session.is_in_transaction() => {
            Err(Error::invalid("a transaction is open already; COMMIT or ROLLBACK it first"))
        }
        Statement::Begin => {
            session.transaction = Some((lake.begin()?, 0));
            Ok(Output::done("transaction started"))
        }
        Statement::Commit | Statement::Rollback => {
            let (mut transaction, writes) = session
                .transaction
                .take()
                .ok_or_else(|| Error::invalid("no transaction is open; BEGIN starts one"))?;
            let purges = std::mem::take(&mut session.purges);
            if matches!(statement, Statement::Rollback) {
                return Ok(Output::done("rolled back"));
            }
            if writes > 1 {
                transaction.set_operation("TRANSACTION");
            }
            let written = touches(&transaction);
            transaction.commit()?;
            session.note_written(written);
            purges.iter().for_each(File::purge);
            Ok(Output::done("committed"))
        }
        _ => {
            let open = session.transaction.take();
            let attempt = |transaction: &mut Transaction| {
                let planner = planner_in(session, transaction);
                let mut purges = Vec::new();
                let output = write(&planner, transaction, &statement, &mut purges)?;
                // A view names a stream, and takes none of its rows; nor does a file that no commit has.
                if !matches!(
                    statement,
                    Statement::Create(Create { definition: Definition::View { .. }, .. })
                        | Statement::CopyOut(_)
                ) {
                    stream::consume(&planner, transaction)?;
                }
                if matches!(
                    statement,
                    Statement::Drop { .. } | Statement::Create(Create { if_exists: IfExists::Replace, .. })
                ) {
                    lakebed_catalog::volumes::sweep(transaction)?;
                }
                Ok((output, purges))
            };
            let Some((mut transaction, writes)) = open else {
                let (((output, purges), written), _) =
                    lake.transact(|transaction| Ok((attempt(transaction)?, touches(transaction))))?;
                session.note_written(written);
                purges.iter().for_each(File::purge);
                return Ok(output);
            };
            let outcome = transaction.atomically(attempt);
            session.transaction = Some((transaction, writes + usize::from(outcome.is_ok())));
            let (output, purges) = outcome?;
            session.purges.extend(purges);
            Ok(output)
        }
    }
}

pub(crate) fn planner_in(session: &Session, transaction: &Transaction) -> Planner {
    session.planner(transaction.base().clone()).at(transaction.snapshot())
}

pub(crate) fn touches(transaction: &Transaction) -> Vec<(ObjectId, Touch)> {
    transaction.touches().map(|(table, touch)| (table, touch.clone())).collect()
}

/// Runs a statement that changes the lake. The files that are to go once it is committed are added to `purges`.
fn write(
    planner: &Planner,
    transaction: &mut Transaction,
    statement: &Statement,
    purges: &mut Vec<File>,
) -> Result<Output> {
    match statement {
        Statement::Create(create) => create::create(planner, transaction, create),
        Statement::Drop { kind, names, if_exists, cascade } => {
            catalog::drop_objects(planner, transaction, *kind, names, *if_exists, *cascade)
        }
        Statement::Alter { kind, name, if_exists, change } => {
            catalog::alter(planner, transaction, *kind, name, *if_exists, change)
        }
        Statement::AlterTable { name, if_exists, changes } => {
            alter::alter_table(planner, transaction, name, *if_exists, changes)
        }
        Statement::CreateIndex { name, table, column, if_not_exists } => {
            alter::create_index(planner, transaction, name, table, column, *if_not_exists)
        }
        Statement::DropIndex { name, table, if_exists } => {
            alter::drop_index(planner, transaction, name, table.as_ref(), *if_exists)
        }
        Statement::Insert(insert) => insert::insert(planner, transaction, insert),
        Statement::Update { target, assignments, from, filter } => {
            update::update(planner, transaction, target, assignments, from, filter.as_ref())
        }
        Statement::Delete { target, using, filter } => {
            update::delete(planner, transaction, target, using, filter.as_ref())
        }
        Statement::Restore { table, version } => upkeep::restore(planner, transaction, table, version),
        Statement::Undrop(table) => upkeep::undrop(planner, transaction, table),
        Statement::Merge(merge) => merge::merge(planner, transaction, merge),
        Statement::Truncate { table, partitions } => {
            partition::truncate(planner, transaction, table, partitions)
        }
        Statement::CopyIn(copy) => copy::copy_in(planner, transaction, copy, purges),
        Statement::CopyOut(copy) => copy::copy_out(planner, transaction, copy),
        Statement::Put { paths, to, overwrites } => volume::put(planner, transaction, paths, to, *overwrites),
        Statement::Get { from, path, overwrites } => volume::get(planner, from, path, *overwrites),
        Statement::Remove(from) => volume::remove(planner, transaction, from),
        _ => Err(Error::invalid("the statement writes nothing")),
    }
}

fn rows(batch: RecordBatch) -> Output {
    Output::Rows(Batches::new(batch.schema(), Box::new(std::iter::once(Ok(batch)))))
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn rows_written(rows: u64, verb: &str) -> Output {
    Output::Done { message: format!("{} {verb}", counted(rows, "row")), rows }
}
