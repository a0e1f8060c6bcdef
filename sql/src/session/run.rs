//! Runs one statement. Outside BEGIN … COMMIT, one that changes the lake is one transaction.

use lakebed_catalog::Need;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_plan::reference;
use lakebed_syntax::{Create, Definition, IfExists, Insert, Privileges, Show, Statement, Upkeep, compose};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineLake, EngineTransaction};
use lakebed_txlog::{Object, Trigger};

use super::temporary::is_about_temporaries;
use super::{Choice, Session, branches, query, reports};
use crate::derived::Refresher;
use crate::output::{Output, counted, rows};
use crate::statements::{Sequel, catalog, jobs, show, stream, sync, upkeep, write};
use crate::syncs::definition_of;

pub(crate) fn run(session: &mut Session, statement: Statement) -> Result<Output> {
    let lake = session.lake();
    session.transaction.iter_mut().for_each(|(transaction, _)| transaction.work_with(&lake));
    let read = Session::own_planner;
    if session.branch.is_some() {
        branches::check_runs_on_branch(session, &statement)?;
    }
    match &statement {
        Statement::Branch(statement) => session.run_branch_statement(statement),
        Statement::UseBranch(name) => session.use_branch(name),
        Statement::Show(Show::Branches) => session.show_branches(),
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
                Ok(object) if definition_of(object).is_some() => {
                    planner.catalog.check(object, Privileges::OPERATE)?;
                    planner.catalog.check_on_trunk("syncs run")?;
                    let is_owner = planner.catalog.allows(object, Need::Ownership);
                    // Its errors may quote a row, and its notes name tables.
                    let notes = refresh_sync(session, object).map_err(|error| {
                        Error::new(error.kind(), planner.catalog.recorded_error(object, &error.to_string()))
                    })?;
                    let done = format!("sync {} is up to date", object.name);
                    Ok(Output::done(
                        notes.into_iter().filter(|_| is_owner).chain([done]).collect::<Vec<_>>().join("; "),
                    ))
                }
                _ => catalog::refresh(&planner.catalog, *kind, name),
            }
        }
        Statement::ExecuteTask { name, execution } => session.execute_task(name, execution),
        Statement::CheckTable { table, version } => {
            crate::quality::check_table(session, &read(session)?, table, version.as_deref()).map(rows)
        }
        Statement::UseWorkspace(name) => session.use_workspace(name),
        Statement::SetAuthorization(user) => session.set_authorization(user),
        Statement::Set { name, value } => session
            .choose(Choice::Setting(name.clone(), value.clone()))
            .map(|()| Output::done(format!("{name} set"))),
        Statement::Upkeep(Upkeep::Backup { .. }) if session.is_in_transaction() => {
            Err(Error::invalid("BACKUP copies what is committed; end the transaction first"))
        }
        Statement::Upkeep(_) if session.is_in_transaction() => Err(Error::invalid(
            "OPTIMIZE, VACUUM, MAINTAIN and EXPORT commit by themselves; end the transaction first",
        )),
        Statement::Upkeep(upkeep) => upkeep::run(&read(session)?, &lake, upkeep),
        Statement::Begin => session.begin(),
        Statement::Commit => session.commit(),
        Statement::Rollback => session.roll_back(),
        Statement::Savepoint(name) => session.set_savepoint(name),
        Statement::RollbackTo(name) => session.roll_back_to(name),
        Statement::Release(name) => session.release(name),
        Statement::UseVcluster(name) => session.use_cluster(name),
        Statement::CancelJob(id) => {
            let was_live = session.catalog()?.cancel_job(id)?;
            Ok(Output::done(format!("job {id} {}", if was_live { "cancelled" } else { "has ended already" })))
        }
        Statement::CancelAllJobs { cluster, if_exists } => {
            match session.catalog()?.cancel_all_jobs(cluster) {
                Err(error) if *if_exists && error.kind() == ErrorKind::NotFound => {
                    Ok(Output::done("nothing to alter"))
                }
                count => Ok(Output::done(format!("{} cancelled", counted(count?, "job")))),
            }
        }
        _ if session.may_have_temporaries(&statement)
            && is_about_temporaries(&read(session)?, &statement)? =>
        {
            write_temporary(session, &statement)
        }
        _ => write_lake(session, &statement),
    }
}

/// Runs a statement that changes the lake.
fn write_lake(session: &mut Session, statement: &Statement) -> Result<Output> {
    // A user's INSERT depends on the grants too, so it must know the newest version before it starts.
    let is_blind =
        session.lake.store().is_remote() && session.identity.user.is_none() && inserts_values(statement);
    session.change_lake(is_blind, |planner, transaction, is_alone, sequel| {
        let first_action = transaction.actions().len();
        let output = planner
            .catalog
            .settling(transaction, |transaction| write(planner, transaction, statement, is_alone, sequel))?;
        // A view names a stream, and takes none of its rows; nor does a file that no commit has.
        if !matches!(
            statement,
            Statement::Create(Create { definition: Definition::View { .. }, .. }) | Statement::CopyOut(_)
        ) {
            stream::consume(planner, transaction)?;
        }
        jobs::follow_names(&planner.catalog, transaction, first_action)?;
        if matches!(
            statement,
            Statement::Drop { .. } | Statement::Create(Create { if_exists: IfExists::Replace, .. })
        ) {
            sequel.releases.extend(sync::releases(planner, transaction, first_action)?);
            lakebed_catalog::volumes::sweep(transaction)?;
        }
        Ok(output)
    })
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

fn refresh_sync(session: &Session, sync: &Object) -> Result<Vec<String>> {
    if session.is_in_transaction() {
        return Err(Error::invalid("REFRESH commits by itself; end the transaction first"));
    }
    let notes = lakebed_format::lock(&session.syncs).refresh(session, sync.id);
    notes.map_err(|error| error.within(format!("sync {}", sync.name)))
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
