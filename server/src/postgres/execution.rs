//! Runs a portal, in either protocol, and sends its rows.

use std::rc::Rc;

use arrow::array::{RecordBatch, Scalar};
use bytes::BufMut;
use lakebed_catalog::Report;
use lakebed_format::Error;
use lakebed_sql::{Output, Session};
use lakebed_syntax::postgres::Command;
use lakebed_syntax::{Effect, Summary};
use lakebed_table::Batches;
use lakebed_table::engine::EngineBatches;
use pgwire::messages::data::{FieldDescription, RowDescription};
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};

use super::connection::{Block, Connection};
use super::encode::put_values;
use super::fault::{Fault, Outcome};
use super::portal::{self, Column, Kind, Portal, Prepared, Progress, Rows};

/// After so many rows, a statement that is being sent looks whether it should stop.
const ROWS_PER_CHECK: u64 = 1024;

/// The tag that tells what a statement has done.
fn tag(verb: &str, rows: u64) -> String {
    match verb {
        "INSERT" => format!("INSERT 0 {rows}"),
        "SELECT" | "UPDATE" | "DELETE" | "MERGE" | "COPY" | "FETCH" => format!("{verb} {rows}"),
        // It is CREATE TABLE AS, which PostgreSQL tells as its query.
        "CREATE TABLE" if rows > 0 => format!("SELECT {rows}"),
        _ => verb.to_owned(),
    }
}

fn batches_of(batch: RecordBatch) -> Batches {
    Batches::new(batch.schema(), Box::new(std::iter::once(Ok(batch))))
}

impl Connection<'_> {
    pub fn check_not_failed(&self, prepared: &Prepared) -> Outcome {
        match &prepared.kind {
            _ if self.block != Block::Failed => Ok(()),
            Kind::Empty | Kind::Command(Command::Commit | Command::Rollback) => Ok(()),
            Kind::Statement(summary) if summary.verb == "ROLLBACK" => Ok(()),
            _ => Err(Fault::new(
                "25P02",
                "current transaction is aborted, commands ignored until end of transaction block",
            )),
        }
    }

    /// Gets ready for a statement that changes the lake. With a sequel, it commits together with that.
    pub fn prepare_to_write(&mut self, verb: &str, has_sequel: bool) -> Outcome {
        if self.only_reads() {
            return Err(Fault::new("25006", format!("cannot execute {verb} in a read-only transaction")));
        }
        if has_sequel { self.begin_implicitly() } else { Ok(()) }
    }

    /// Runs the statement of `portal` up to its first row. It `has_sequel` if the client has sent more with it.
    pub fn start(&mut self, portal: &mut Portal, has_sequel: bool) -> Outcome {
        let prepared = portal.prepared.clone();
        self.check_not_failed(&prepared)?;
        self.signals.set_timeout(self.settings.statement_timeout);
        if !matches!(&prepared.kind, Kind::Statement(summary) if summary.effect == Effect::Nothing) {
            self.parameter_types.0 = None;
        }
        portal.progress = match &prepared.kind {
            Kind::Empty => Progress::Done(String::new()),
            Kind::Command(command) => self.run_command(command, portal, has_sequel)?,
            Kind::Statement(summary) => self.run_statement(&prepared.sql, summary, portal, has_sequel)?,
        };
        if let (Progress::Rows(rows, _), Some(described)) =
            (&mut portal.progress, &*prepared.described.borrow())
        {
            rows.conform(described)?;
        }
        Ok(())
    }

    fn run_statement(
        &mut self,
        sql: &str,
        summary: &Summary,
        portal: &Portal,
        has_sequel: bool,
    ) -> Outcome<Progress> {
        if matches!(summary.effect, Effect::Transaction | Effect::OwnCommit) {
            self.prepare_to_write(&summary.verb, has_sequel && summary.effect == Effect::Transaction)?;
        }
        let output = self.session.execute_in_script(sql, portal.values.iter().cloned().map(Scalar::new))?;
        if summary.effect == Effect::Session {
            self.follow_savepoints(&summary.verb)?;
            self.settings.follow(&mut self.session)?;
            if self.block == Block::Failed {
                self.block = Block::Explicit;
            }
        }
        for (name, value, is_local) in self.settings.take_requests() {
            self.set(&name, &[value], is_local)?;
        }
        Ok(match output {
            Output::Rows(batches) => {
                Progress::Rows(Box::new(Rows::new(sql, batches, &portal.codes)?), summary.verb.clone())
            }
            Output::Done { rows, .. } => Progress::Done(tag(&summary.verb, rows)),
            _ => return Err(Error::unsupported("the result of this statement").into()),
        })
    }

    fn set(&mut self, name: &str, values: &[String], is_local: bool) -> Outcome {
        self.parameter_types.0 = None;
        // Outside a transaction, a local value lasts to the end of the request.
        let scope = (is_local || self.block != Block::None).then_some(is_local);
        self.settings.set(&mut self.session, name, values, scope)
    }

    fn show(&mut self, name: &str, portal: &Portal) -> Outcome<Progress> {
        let only_reads = if self.only_reads() { "on" } else { "off" }.to_owned();
        let rows = match self.settings.get(name) {
            Some(value) => {
                let value = if name == "transaction_read_only" { &only_reads } else { value };
                let values = std::sync::Arc::new(arrow::array::StringViewArray::from(vec![value.as_str()]));
                RecordBatch::try_from_iter([(name, values as arrow::array::ArrayRef)]).map_err(Error::from)?
            }
            None if name == "all" => Report::of(self.settings.all())
                .text("name", |(name, _)| (*name).clone())
                .text("setting", |(_, value)| (*value).clone())
                .finish()?,
            None => {
                let unknown = |_| {
                    Fault::new("42704", format!("there is no setting {name}, and no statement SHOW {name}"))
                };
                let summary = Session::summary(&portal.prepared.sql).map_err(unknown)?;
                return self.run_statement(&portal.prepared.sql, &summary, portal, false);
            }
        };
        Ok(Progress::Rows(Box::new(Rows::new("", batches_of(rows), &portal.codes)?), "SHOW".to_owned()))
    }

    fn run_command(&mut self, command: &Command, portal: &Portal, has_sequel: bool) -> Outcome<Progress> {
        let tag = match command {
            Command::Begin(modes) => self.begin(*modes).map(|()| "BEGIN")?,
            Command::Commit | Command::Rollback => {
                let (commits, was_open) = (*command == Command::Commit, self.block != Block::None);
                if !was_open {
                    self.warn("25P01", "there is no transaction in progress")?;
                }
                if self.end_transaction(commits)? { "COMMIT" } else { "ROLLBACK" }
            }
            Command::SetTransaction(modes) => {
                self.check_modes(*modes)?;
                self.is_read_only = modes.is_read_only.or(self.is_read_only);
                "SET"
            }
            Command::SetCharacteristics(modes) => {
                self.check_modes(*modes)?;
                let set =
                    |is_on: bool| self.set("default_transaction_read_only", &[is_on.to_string()], false);
                modes.is_read_only.map(set).transpose().map(|_| "SET")?
            }
            Command::Set { name, values, is_local } => {
                self.set(name, values, *is_local).map(|()| if values.is_empty() { "RESET" } else { "SET" })?
            }
            Command::ResetAll => self.settings.reset_all(&mut self.session).map(|()| "RESET")?,
            Command::Show(name) => return self.show(name, portal),
            Command::DiscardAll if self.block != Block::None => {
                return Err(Fault::new("25001", "DISCARD ALL cannot run inside a transaction"));
            }
            Command::DiscardAll => {
                (self.statements, self.portals) = Default::default();
                self.session.discard_temporaries();
                self.settings.reset_all(&mut self.session).map(|()| "DISCARD ALL")?
            }
            Command::Nothing(verb) => verb,
            Command::Deallocate(None) => {
                self.statements.clear();
                "DEALLOCATE ALL"
            }
            Command::Deallocate(Some(name)) => {
                let missing = || Fault::new("26000", format!("prepared statement \"{name}\" does not exist"));
                self.statements.remove(name).ok_or_else(missing).map(|_| "DEALLOCATE")?
            }
            Command::Declare { is_held: false, .. } if self.block == Block::None && !has_sequel => {
                return Err(Fault::new("25P01", "a cursor needs a transaction, or WITH HOLD"));
            }
            Command::Declare { name, query, is_binary, is_held } => {
                let prepared = Rc::new(Prepared::new(query.clone())?);
                let mut cursor = Portal::new(prepared, portal.values.clone(), vec![i16::from(*is_binary)]);
                cursor.hold = is_held.then_some(false);
                self.start(&mut cursor, false)?;
                self.add_portal(name.clone(), cursor).map(|()| "DECLARE CURSOR")?
            }
            // Its rows are the cursor's, which `fetch` sends.
            Command::Fetch { .. } => "FETCH",
            Command::Close(None) => {
                self.portals.clear();
                "CLOSE CURSOR ALL"
            }
            Command::Close(Some(name)) => {
                self.with_portal(name, |_, _| Ok(()))?;
                self.portals.remove(name);
                "CLOSE CURSOR"
            }
            Command::CopyIn { table, columns, options } => {
                self.prepare_to_write("COPY", has_sequel)?;
                return self.copy_in(table, columns, options).map(|rows| Progress::Done(tag("COPY", rows)));
            }
            Command::CopyOut { query, options } => {
                return self
                    .copy_out(query, &portal.values, options)
                    .map(|rows| Progress::Done(tag("COPY", rows)));
            }
        };
        Ok(Progress::Done(tag.to_owned()))
    }

    /// The columns of a portal that has been started. A FETCH has those of its cursor, in its own formats if it has any.
    pub fn columns_of(&mut self, portal: &Portal) -> Outcome<Option<Vec<Column>>> {
        let Kind::Command(Command::Fetch { name, .. }) = &portal.prepared.kind else {
            return Ok(portal.columns().map(<[Column]>::to_vec));
        };
        self.with_portal(name, |_, cursor| {
            let mut columns = cursor.columns().unwrap_or_default().to_vec();
            let formats = portal::formats(
                if portal.codes.is_empty() { &cursor.codes } else { &portal.codes },
                columns.len(),
            )?;
            columns.iter_mut().zip(formats).for_each(|(column, is_binary)| column.is_binary = is_binary);
            Ok(Some(columns))
        })
    }

    pub fn send_description(&mut self, columns: &[Column]) -> Outcome {
        let field = |Column { name, pg_type, modifier, is_binary }: &Column| {
            FieldDescription::new(
                name.clone(),
                0,
                0,
                pg_type.oid(),
                pg_type.bytes(),
                *modifier,
                i16::from(*is_binary),
            )
        };
        self.wire.send(RowDescription::new(columns.iter().map(field).collect()))
    }

    /// Calls `send` with up to `limit` of the next rows. It returns their number, and whether there may be more.
    pub fn each_row(
        &mut self,
        rows: &mut Rows,
        limit: Option<u64>,
        mut send: impl FnMut(&mut Self, usize, &[super::encode::Encoder]) -> Outcome,
    ) -> Outcome<(u64, bool)> {
        for count in 0..limit.unwrap_or(u64::MAX) {
            let Some((row, values)) = rows.next()? else { return Ok((count, false)) };
            send(self, row, values)?;
            if (count + 1) % ROWS_PER_CHECK == 0 {
                self.signals.check_flags()?;
            }
        }
        Ok((limit.unwrap_or(u64::MAX), true))
    }

    /// Sends up to `limit` rows of `portal` in the formats of `columns`, and returns their number.
    fn send_rows(&mut self, portal: &mut Portal, columns: Vec<Column>, limit: Option<u64>) -> Outcome<u64> {
        let Progress::Rows(rows, verb) = &mut portal.progress else { return Ok(0) };
        let (count, has_more) = self.each_row(rows, limit, |this, row, values| {
            this.wire.send_with(b'D', |output| {
                output.put_i16(values.len() as i16);
                put_values(output, row, values.iter().zip(columns.iter().map(|column| column.is_binary)))
            })
        })?;
        if !has_more {
            portal.progress = Progress::Exhausted(columns, std::mem::take(verb));
        }
        Ok(count)
    }

    /// Sends up to `limit` rows of a portal that has been started, and then how far it has come.
    pub fn fetch(&mut self, portal: &mut Portal, limit: Option<u64>) -> Outcome {
        let (prepared, columns) = (portal.prepared.clone(), self.columns_of(portal)?.unwrap_or_default());
        if let Kind::Command(Command::Fetch { name, rows }) = &prepared.kind {
            let limit = rows.iter().copied().chain(limit).min();
            let count = self.with_portal(name, |this, cursor| this.send_rows(cursor, columns, limit))?;
            return self.wire.send(CommandComplete::new(tag("FETCH", count)));
        }
        let count = self.send_rows(portal, columns, limit)?;
        match &portal.progress {
            _ if matches!(prepared.kind, Kind::Empty) => self.wire.send(EmptyQueryResponse::new()),
            Progress::Exhausted(_, verb) => self.wire.send(CommandComplete::new(tag(verb, count))),
            Progress::Done(tag) => self.wire.send(CommandComplete::new(tag.clone())),
            Progress::New | Progress::Rows(..) => self.wire.send(PortalSuspended::new()),
        }
    }
}
