//! What each statement does. One that changes the lake is one transaction.

mod catalog;
mod copy;
mod create;
mod describe;
mod insert;
mod show;

use arrow::array::RecordBatch;
use lakebed_format::{ErrorKind, Result};
use lakebed_table::{Batches, Transaction};

use crate::bind::Scope;
use crate::session::{Output, Session};
use crate::sources::Report;
use crate::syntax::Statement;

/// A statement that loses a race starts again, this many times at most.
const MAX_ATTEMPTS: usize = 20;

pub(crate) fn run(session: &mut Session, statement: Statement) -> Result<Output> {
    let read = |session: &Session| Scope::new(session, session.lake().snapshot()?);
    match &statement {
        Statement::Query(query) => {
            let scope = read(session)?;
            scope.query(query)?.execute(&scope.context).map(Output::Rows)
        }
        Statement::Explain { analyze, query } => {
            let scope = read(session)?;
            let plan = scope.query(query)?.plan;
            if *analyze {
                plan.execute(&scope.context)?.try_for_each(|batch| batch.map(drop))?;
            }
            Report::of(plan.explain(*analyze)).text("plan", String::clone).finish().map(rows)
        }
        Statement::Show(show) => show::show(&read(session)?, &session.settings, show).map(rows),
        Statement::Use { kind, name } => {
            session.place = catalog::place(&read(session)?, *kind, name)?;
            Ok(Output::done(format!("using {}", session.place.join("."))))
        }
        Statement::Set { name, value } => {
            session.settings.set(name, value).map(|()| Output::done(format!("{name} set")))
        }
        Statement::Create(create) => {
            write(session, |scope, transaction| create::create(scope, transaction, create))
        }
        Statement::Drop { kind, names, if_exists, cascade } => write(session, |scope, transaction| {
            catalog::drop_objects(scope, transaction, *kind, names, *if_exists, *cascade)
        }),
        Statement::Alter { kind, name, if_exists, change } => write(session, |scope, transaction| {
            catalog::alter(scope, transaction, *kind, name, *if_exists, change)
        }),
        Statement::Insert { table, columns, source } => {
            write(session, |scope, transaction| insert::insert(scope, transaction, table, columns, source))
        }
        Statement::Copy { table, pattern, format, options } => write(session, |scope, transaction| {
            copy::copy(scope, transaction, table, pattern, format.as_deref(), options)
        }),
    }
}

fn rows(batch: RecordBatch) -> Output {
    Output::Rows(Batches::new(batch.schema(), Box::new(std::iter::once(Ok(batch)))))
}

/// Runs `change` in a transaction, and again from the start if another one gets in its way.
fn write(session: &Session, change: impl Fn(&Scope, &mut Transaction) -> Result<Output>) -> Result<Output> {
    let mut attempts = 1;
    loop {
        let mut transaction = session.lake().begin()?;
        let output = change(&Scope::new(session, transaction.snapshot().clone())?, &mut transaction)?;
        match transaction.commit() {
            // The next attempt sees the object that took the name, and does what the statement says to that.
            Err(error)
                if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::AlreadyExists)
                    && attempts < MAX_ATTEMPTS =>
            {
                attempts += 1
            }
            outcome => return outcome.map(|_| output),
        }
    }
}

fn rows_written(rows: u64, verb: &str) -> Output {
    Output::Done { message: format!("{rows} {} {verb}", if rows == 1 { "row" } else { "rows" }), rows }
}
