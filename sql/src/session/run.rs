//! Runs one statement. Outside BEGIN … COMMIT, one that changes the lake is one transaction.

use lakebed_files::File;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_plan::reference;
use lakebed_syntax::{Create, Definition, IfExists, Insert, Show, Statement, compose};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineLake, EngineTransaction};
use lakebed_txlog::{Object, Trigger};

use super::temporary::is_about_temporaries;
use super::{Choice, Session, query, reports};
use crate::derived::Refresher;
use crate::host::{Host, touches};
use crate::output::{Output, rows};
use crate::statements::{catalog, show, stream, upkeep, write};

pub(crate) fn run(session: &mut Session, statement: Statement) -> Result<Output> {
    let lake = session.lake();
    session.transaction.iter_mut().for_each(|(transaction, _)| transaction.work_with(&lake));
    let read = |session: &Session| session.own_planner(session.transaction.as_ref().map(|(open, _)| open));
    match &statement {
        Statement::Query(query) => query::run(session, query).map(Output::Rows),
        Statement::Explain { analyze, query } => {
            query::explain(&read(session)?, session, query, *analyze).map(rows)
        }
        Statement::Show(Show::Refreshes { filter, limit }) => {
            show::refreshes(&read(session)?, filter.as_deref(), *limit).map(Output::Rows)
        }
        Statement::Show(_) | Statement::Summarize(_) => {
            reports::report(&read(session)?, &session.settings, &statement).map(rows)
        }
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
            let temporary = session.temporary_transaction.take();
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
            // The lake's commit stands whatever becomes of this one, so its failure must not look like a conflict.
            let lost = |error| {
                Error::new(
                    ErrorKind::OutcomeUnknown,
                    format!("the lake's changes are committed, but not those of temporary tables: {error}"),
                )
            };
            temporary.map(Transaction::commit).transpose().map_err(lost)?;
            Ok(Output::done("committed"))
        }
        _ if session.may_have_temporaries(&statement)
            && is_about_temporaries(&read(session)?, &statement)? =>
        {
            write_temporary(session, &statement)
        }
        _ => {
            let open = session.transaction.take();
            let attempt = |transaction: &mut Transaction| {
                let planner = session.own_planner(Some(transaction))?;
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
                let work = |transaction: &mut Transaction| Ok((attempt(transaction)?, touches(transaction)));
                let is_blind = lake.store().is_remote() && inserts_values(&statement);
                let (((output, purges), written), _) =
                    if is_blind { lake.transact_blindly(work) } else { lake.transact(work) }?;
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

/// Whether `statement` is an INSERT that depends on no object but its table.
fn inserts_values(statement: &Statement) -> bool {
    let is_built_in = |name: &str| reference::value_function(name).is_some();
    matches!(statement, Statement::Insert(Insert { source: Some(source), replaced: None, on_conflict: None, .. })
        if compose::is_plain_values(source, is_built_in))
}

impl Session {
    fn may_have_temporaries(&self, statement: &Statement) -> bool {
        matches!(statement, Statement::Create(Create { is_temporary: true, .. }))
            || !self.frames.is_empty()
            || self.temporary_lake.get(&self.settings.resources).is_some()
    }
}

/// Runs a statement that changes a temporary table or view. It only reads the lake, and so cannot consume a stream.
fn write_temporary(session: &mut Session, statement: &Statement) -> Result<Output> {
    let lake = session.temporary_lake.get_or_create(&session.settings.resources)?;
    let mut open = session.temporary_transaction.take();
    let attempt = |transaction: &mut Transaction| {
        let mut planner = session.own_planner(session.transaction.as_ref().map(|(open, _)| open))?;
        planner.temporaries.other =
            Some(session.temporary_catalog(transaction.base()).at(transaction.snapshot()));
        let planner = planner.exchanged().ok_or_else(|| Error::internal("the temporary lake is missing"))?;
        let mut purges = Vec::new();
        let output = write(&planner, transaction, statement, &mut purges)?;
        let is_view =
            matches!(statement, Statement::Create(Create { definition: Definition::View { .. }, .. }));
        if !is_view && !lakebed_format::lock(&planner.streams_read).is_empty() {
            return Err(Error::unsupported(
                "consuming a stream into a temporary table (use a table of the lake)",
            ));
        }
        purges.first().map_or(Ok(output), |_| Err(Error::unsupported("PURGE with a temporary table")))
    };
    let outcome = match &mut open {
        Some(transaction) => {
            transaction.work_with(&lake);
            transaction.atomically(attempt)
        }
        None if session.is_in_transaction() => open.insert(lake.begin()?).atomically(attempt),
        None => lake.transact(attempt).map(|(output, _)| output),
    };
    session.temporary_transaction = open;
    outcome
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
