//! Runs one statement. Outside BEGIN … COMMIT, one that changes the lake is one transaction.

use lakebed_files::File;
use lakebed_format::{Error, Result};
use lakebed_syntax::{Create, Definition, IfExists, Show, Statement};
use lakebed_table::Transaction;
use lakebed_table::engine::EngineTransaction;
use lakebed_txlog::{Object, Trigger};

use super::{Choice, Session, query};
use crate::derived::Refresher;
use crate::host::{Host, touches};
use crate::output::{Output, rows};
use crate::statements::{catalog, show, stream, upkeep, write};

pub(crate) fn run(session: &mut Session, statement: Statement) -> Result<Output> {
    let lake = session.lake();
    session.transaction.iter_mut().for_each(|(transaction, _)| transaction.work_with(&lake));
    let read = |session: &Session| match &session.transaction {
        Some((transaction, _)) => Ok::<_, Error>(session.planner_in(transaction)),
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
                Ok(object) if object.derivation().is_some() => refresh(session, object),
                _ => catalog::refresh(&planner.catalog, *kind, name),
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
                let planner = session.planner_in(transaction);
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

fn refresh(session: &mut Session, object: &Object) -> Result<Output> {
    if session.is_in_transaction() {
        return Err(Error::invalid("REFRESH commits by itself; end the transaction first"));
    }
    let mut last = None;
    for (id, outcome) in Refresher::new(session, Trigger::Manual).run(&[object.id])? {
        last = (id == object.id).then_some(outcome).or(last);
    }
    let (message, rows) =
        last.unwrap_or_else(|| Err(Error::not_found(format!("{} was dropped", object.name))))?;
    Ok(Output::Done { message, rows })
}
