//! Reads a table with prepared statements, whose results have every bit of a float.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use lakebed_format::{Comparison, Condition, Datum, Result, Type, lock};
use lakebed_query::{Context, Plan};
use mysql::Conn;
use mysql::prelude::Queryable;

use super::describe::Facts;
use super::types::{self, BINARIES, INTEGERS, TEXTS, parameters};
use super::{Server, text_literal};
use crate::changes::{Column, Description, Form};
use crate::connector::arrow_types;
use crate::jdbc::{Clause, Selection, comparison, integer_ranges, quoted};
use crate::producers::{self, Producer, Sink};
use crate::properties::unreadable;
use crate::values::{RowBuilder, literal};

/// A table with fewer rows is read on one connection.
pub(super) const MIN_DIVIDED_ROWS: u64 = 100_000;
/// The seconds since 1970 that a TIMESTAMP holds on every server. It is compared with others in odd ways.
const TIMESTAMP_SECONDS: std::ops::Range<i128> = 86_400..i32::MAX as i128;

/// One scan.
pub(super) struct Selecting {
    pub server: Arc<Server>,
    pub name: String,
    /// The table's name in SQL.
    pub table: String,
    pub selection: Selection,
}

/// `condition` in MySQL's SQL, unless it might leave out a row there that it passes here.
pub(super) fn translate(column: &Column, condition: &Condition) -> Option<Clause> {
    let (name, source_type) = (quoted(&column.name, '`'), column.source_type.as_str());
    let is_equality = matches!(condition, Condition::Compare(Comparison::Equal, _) | Condition::In(_));
    // A zero date is NULL here, and less than any date there.
    let has_zero = ["date", "datetime", "timestamp"].contains(&source_type);
    let text = |value: &Datum| {
        let text = std::str::from_utf8(value.as_bytes()?).ok()?;
        (text.is_ascii() || column.text_rules == "utf8mb4").then(|| text_literal(text))
    };
    // A constant with more places than its column may be rounded before it is compared.
    let time = |value: &Datum| {
        let (ticks, places) =
            (value.as_int()?, parameters(&column.declaration).first().map_or(0, |places| *places as u32));
        let fits = column.data_type == Type::Date || ticks % 10_i128.pow(6_u32.saturating_sub(places)) == 0;
        let is_in_range = source_type != "timestamp" || TIMESTAMP_SECONDS.contains(&(ticks / 1_000_000));
        literal(value, &column.data_type).filter(|_| fits && is_in_range).map(|text| format!("'{text}'"))
    };
    let (sql, is_exact) = match condition {
        Condition::IsNull if has_zero => (format!("({name} IS NULL OR {name} = 0)"), false),
        Condition::IsNotNull if has_zero => return None,
        Condition::IsNull | Condition::IsNotNull => (comparison(&name, condition, |_| None)?, true),
        _ if column.form != Form::Native => return None,
        _ if INTEGERS.contains(&source_type) || source_type == "decimal" => {
            (comparison(&name, condition, |value| literal(value, &column.data_type))?, true)
        }
        _ if has_zero => (comparison(&name, condition, time)?, false),
        // A collation takes more texts for equal than we do, and orders them otherwise.
        _ if is_equality && TEXTS.contains(&source_type) => (comparison(&name, condition, text)?, false),
        _ if is_equality && BINARIES.contains(&source_type) => (
            comparison(&name, condition, |value| Some(format!("X'{}'", hex::encode(value.as_bytes()?))))?,
            true,
        ),
        _ => return None,
    };
    Some(Clause::new(sql, is_exact))
}

impl Selecting {
    pub fn sql(&self, part: Option<&str>) -> String {
        self.selection.sql(&self.table, |column| quoted(&column.name, '`'), part)
    }

    /// Connections that all see the table as it was when `meanwhile` ran.
    ///
    /// MySQL cannot share a snapshot, so the table's writers wait while each connection takes its own.
    pub fn snapshots<T>(
        &self,
        count: usize,
        meanwhile: impl FnOnce() -> Result<T>,
    ) -> Result<(Vec<Conn>, T)> {
        let failure = |cause| self.server.failure(cause);
        let mut connections = (0..count).map(|_| self.server.connection()).collect::<Result<Vec<_>>>()?;
        let mut locker = self.server.connection()?;
        locker.query_drop("SET SESSION lock_wait_timeout = 1").map_err(failure)?;
        locker.query_drop(format!("LOCK TABLES {} READ", self.table)).map_err(failure)?;
        for connection in &mut connections {
            connection
                .query_drop("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
                .map_err(failure)?;
        }
        let outcome = meanwhile()?;
        locker.query_drop("UNLOCK TABLES").map_err(failure)?;
        Ok((connections, outcome))
    }

    /// Connections and a range of the key for each, if the table is worth dividing and can be locked for a moment.
    fn divided(
        &self,
        table: &Description,
        facts: &Facts,
        count: usize,
    ) -> Option<Vec<(Conn, Option<String>)>> {
        let is_large = facts.is_innodb && facts.rows >= MIN_DIVIDED_ROWS;
        // A filter may pick few rows by an index, which is not worth making writers wait for.
        (is_large && count > 1 && self.selection.limit.is_none() && self.selection.filter.sql.is_none())
            .then_some(())?;
        let key = Some(&table.columns[*table.key.first()?])
            .filter(|key| INTEGERS.contains(&key.source_type.as_str()))?;
        let key = quoted(&key.name, '`');
        let bounds =
            self.server.query::<(i128, i128)>(&format!("SELECT min({key}), max({key}) FROM {}", self.table));
        let (least, greatest) = *bounds.ok()?.first()?;
        let ranges = integer_ranges(&key, least, greatest, count);
        let (connections, ()) = self.snapshots(ranges.len(), || Ok(())).ok()?;
        Some(connections.into_iter().zip(ranges.into_iter().map(Some)).collect())
    }

    /// Starts to read all rows that the selection asks for.
    pub fn start_query(
        self: &Arc<Self>,
        table: &Description,
        facts: &Facts,
        context: &Context,
    ) -> Result<Plan> {
        let parts = match self.divided(table, facts, producers::parallelism(context)) {
            Some(parts) => parts,
            None => vec![(self.server.connection()?, None)],
        };
        let server = self.server.clone();
        let finish = move |mut connection: Conn| {
            if connection.query_drop("COMMIT").is_ok() {
                server.idle.put_back(connection);
            }
        };
        self.start(parts, Arc::new(finish), context)
    }

    /// Starts to read, on each connection, the rows that meet the condition beside it. `finish` then gets it back.
    pub fn start(
        self: &Arc<Self>,
        parts: Vec<(Conn, Option<String>)>,
        finish: Arc<dyn Fn(Conn) + Send + Sync>,
        context: &Context,
    ) -> Result<Plan> {
        let running =
            Arc::new(Mutex::new(BTreeSet::from_iter(parts.iter().map(|(own, _)| own.connection_id()))));
        let producer = |(mut connection, part): (Conn, Option<String>)| -> Producer {
            let (selecting, running, finish) = (self.clone(), running.clone(), finish.clone());
            Box::new(move |sink| {
                selecting.read(&mut connection, part.as_deref(), sink)?;
                if lock(&running).remove(&connection.connection_id()) {
                    finish(connection);
                }
                Ok(())
            })
        };
        let (producers, server) = (parts.into_iter().map(producer).collect(), self.server.clone());
        // The driver reads a result to its end before it lets go of it.
        let abort = move || {
            let ids = std::mem::take(&mut *lock(&running));
            let kill = move || {
                ids.iter().for_each(|id| drop(server.query::<mysql::Row>(&format!("KILL CONNECTION {id}"))))
            };
            let _ = std::thread::Builder::new().spawn(kill);
        };
        producers::start(arrow_types(&self.selection.fields()), producers, abort, context)
    }

    fn read(&self, connection: &mut Conn, part: Option<&str>, sink: &Sink) -> Result<()> {
        let failure = |cause| self.server.failure(cause);
        let statement = connection.prep(self.sql(part)).map_err(failure)?;
        let mut rows = RowBuilder::new(&self.selection.fields());
        let mut result = connection.exec_iter(&statement, ()).map_err(failure)?;
        let outcome = result.by_ref().try_for_each(|row| {
            let columns = self.selection.columns.iter().zip(&mut rows.columns);
            for ((column, builder), given) in columns.zip(row.map_err(failure)?.unwrap()) {
                let value = types::value(column, given)
                    .map_err(|cause| unreadable(&self.name, &column.name, cause))?;
                builder.push(&value)?;
            }
            sink.end_row(&mut rows)
        });
        // The error is told before the rest of the result is skipped, so that the scan can stop the server.
        outcome.inspect_err(|error| sink.fail(error.clone()))?;
        drop(result);
        connection.close(statement).map_err(failure)?;
        sink.flush(&mut rows)
    }
}
