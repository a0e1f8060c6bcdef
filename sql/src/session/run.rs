//! Runs one statement. Outside BEGIN … COMMIT, one that changes the lake is one transaction.

use lakebed_catalog::audit::EventKind;
use lakebed_catalog::{Catalog, Need, Progress};
use lakebed_files::File;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_plan::{Planner, reference};
use lakebed_syntax::{Create, Definition, IfExists, Insert, Privileges, Show, Statement, compose};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineLake, EngineTransaction};
use lakebed_txlog::{Object, ObjectId, Touch, Trigger};

use super::temporary::is_about_temporaries;
use super::{Choice, Session, query, reports};
use crate::derived::Refresher;
use crate::host::{Host, touches};
use crate::output::{Output, rows};
use crate::statements::{Sequel, catalog, show, stream, upkeep, write};

pub(crate) fn run(session: &mut Session, statement: Statement) -> Result<Output> {
    let lake = session.lake();
    session.transaction.iter_mut().for_each(|(transaction, _)| transaction.work_with(&lake));
    let read = Session::own_planner;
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
            match planner.catalog.find(*kind, name, Need::Sight) {
                Ok(object) if object.derivation().is_some() => {
                    planner.catalog.check(object, Privileges::OPERATE)?;
                    refresh(session, object).map_err(|error| planner.catalog.masked(object, error))
                }
                _ => catalog::refresh(&planner.catalog, *kind, name),
            }
        }
        Statement::UseWorkspace(name) => session.use_workspace(name),
        Statement::SetAuthorization(user) => session.set_authorization(user),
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
            let sequel = std::mem::take(&mut session.sequel);
            let temporary = session.temporary_transaction.take();
            if matches!(statement, Statement::Rollback) {
                return Ok(Output::done("rolled back"));
            }
            // A user who has been disabled meanwhile commits nothing.
            session.identity.user.is_some().then(|| session.catalog()).transpose()?;
            if writes > 1 {
                transaction.set_operation("TRANSACTION");
            }
            let written = touches(&transaction);
            transaction.commit()?;
            session.finish(written, sequel);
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
        _ => write_lake(session, &statement),
    }
}

/// Runs a statement that changes the lake, in the open transaction or in one of its own.
fn write_lake(session: &mut Session, statement: &Statement) -> Result<Output> {
    let (lake, open) = (session.lake(), session.transaction.take());
    let is_alone = open.is_none();
    let attempt = |transaction: &mut Transaction| {
        let catalog = Catalog::open_in(session.caller(), transaction, !is_alone)?;
        let planner =
            session.with_temporaries(Planner { is_tracing: true, ..session.planner_of(catalog) })?;
        let (before, mut sequel) = (Progress::of(transaction), Sequel::default());
        let output = write(&planner, transaction, statement, is_alone, &mut sequel);
        let output = output.map_err(|error| planner.catalog.redacted(error))?;
        planner.catalog.settle(transaction, before)?;
        // A view names a stream, and takes none of its rows; nor does a file that no commit has.
        if !matches!(
            statement,
            Statement::Create(Create { definition: Definition::View { .. }, .. }) | Statement::CopyOut(_)
        ) {
            stream::consume(&planner, transaction)?;
        }
        if matches!(
            statement,
            Statement::Drop { .. } | Statement::Create(Create { if_exists: IfExists::Replace, .. })
        ) {
            lakebed_catalog::volumes::sweep(transaction)?;
        }
        Ok((output, sequel))
    };
    let Some((mut transaction, writes)) = open else {
        let work = |transaction: &mut Transaction| Ok((attempt(transaction)?, touches(transaction)));
        // A user's INSERT depends on the grants too, so it must know the newest version before it starts.
        let is_blind =
            lake.store().is_remote() && session.identity.user.is_none() && inserts_values(statement);
        let (((output, sequel), written), _) =
            if is_blind { lake.transact_blindly(work) } else { lake.transact(work) }?;
        session.finish(written, sequel);
        return Ok(output);
    };
    let outcome = transaction.atomically(attempt);
    session.transaction = Some((transaction, writes + usize::from(outcome.is_ok())));
    let (output, Sequel { purges, changes }) = outcome?;
    session.sequel.purges.extend(purges);
    session.sequel.changes.extend(changes);
    Ok(output)
}

/// Whether `statement` is an INSERT that depends on no object but its table.
fn inserts_values(statement: &Statement) -> bool {
    let is_built_in = |name: &str| reference::value_function(name).is_some();
    matches!(statement, Statement::Insert(Insert { source: Some(source), replaced: None, on_conflict: None, .. })
        if compose::is_plain_values(source, is_built_in))
}

impl Session {
    /// Does what is left after a commit that has written these partitions.
    fn finish(&self, written: Vec<(ObjectId, Touch)>, Sequel { purges, changes }: Sequel) {
        self.note_written(written);
        purges.iter().for_each(File::purge);
        self.record(&Vec::from_iter(changes.into_iter().map(|change| self.event(EventKind::Change, change))));
    }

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
        let mut planner = session.own_planner()?;
        planner.temporaries.other =
            Some(planner.catalog.of_temporaries(transaction.snapshot(), transaction.base()));
        let planner = planner.exchanged().ok_or_else(|| Error::internal("the temporary lake is missing"))?;
        let mut sequel = Sequel::default();
        let output = write(&planner, transaction, statement, false, &mut sequel)?;
        let is_view =
            matches!(statement, Statement::Create(Create { definition: Definition::View { .. }, .. }));
        if !is_view && !lakebed_format::lock(&planner.streams_read).is_empty() {
            return Err(Error::unsupported(
                "consuming a stream into a temporary table (use a table of the lake)",
            ));
        }
        sequel.purges.first().map_or(Ok(output), |_| Err(Error::unsupported("PURGE with a temporary table")))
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
