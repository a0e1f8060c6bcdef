//! Reads a table with binary COPY, on several connections that share one snapshot.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use lakebed_format::{Cancellation, Comparison, Condition, Datum, Error, Result, Type, lock};
use lakebed_query::{Context, Plan};
use postgres_protocol::escape::escape_literal;

use super::connection::Connection;
use super::describe::{BY_BYTES, NOT_UTF8, Relation};
use super::message::{Fields, malformed};
use super::types::{is_copied_as_text, push_copied};
use super::{PRINTING, Server};
use crate::changes::{Column, Form};
use crate::connector::arrow_types;
use crate::jdbc::{Clause, Selection, comparison, quoted, redefined};
use crate::producers::{self, Producer, Sink};
use crate::properties::unreadable;
use crate::values::{RowBuilder, literal};

/// One COPY reads so many pages of a large table, which are 16 MiB.
const PAGES_PER_RANGE: u64 = 2048;
/// Older servers read the whole table for each range of pages.
pub(super) const FIRST_VERSION_WITH_RANGES: u32 = 14;
/// The signature, the flags and the length of the extension, which come before the first row.
const COPY_HEADER_BYTES: usize = 19;

/// A transaction whose view of the database other connections take over. It begins when it is first needed.
pub(super) struct Snapshot {
    server: Arc<Server>,
    /// What each of its transactions sets beside the usual.
    settings: &'static str,
    /// The connection that keeps it, and its name.
    holder: Mutex<Option<(Connection, String)>>,
}

/// One scan.
pub(super) struct Copying {
    pub snapshot: Arc<Snapshot>,
    pub relation: Arc<Relation>,
    /// The relation's name in SQL.
    pub table: String,
    pub selection: Selection,
}

impl Snapshot {
    pub fn new(server: &Arc<Server>, settings: &'static str) -> Self {
        Self { server: server.clone(), settings, holder: Mutex::default() }
    }

    fn begin(&self, exported: Option<&str>) -> Result<Connection> {
        let import = exported.map(|name| format!("SET TRANSACTION SNAPSHOT {};", escape_literal(name)));
        let mut connection = self.server.connection()?;
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
        connection.query(&format!("{begin}; {} {PRINTING} {}", import.unwrap_or_default(), self.settings))?;
        Ok(connection)
    }

    /// Begins it, with the view of the snapshot `exported` if there is one, and returns its own name.
    pub fn hold(&self, exported: Option<&str>) -> Result<String> {
        let mut holder = lock(&self.holder);
        if let Some((_, name)) = &*holder {
            return Ok(name.clone());
        }
        let mut connection = self.begin(exported)?;
        let export =
            "SET LOCAL idle_in_transaction_session_timeout = 0; SELECT pg_catalog.pg_export_snapshot()";
        let name = connection.texts(export)?.concat();
        *holder = Some((connection, name.clone()));
        Ok(name)
    }

    /// A connection in a transaction with this view.
    pub fn join(&self) -> Result<Connection> {
        self.begin(Some(&self.hold(None)?))
    }

    pub fn leave(&self, mut connection: Connection) {
        if connection.query("COMMIT").is_ok() {
            self.server.idle.put_back(connection);
        }
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        let holder = lock(&self.holder).take();
        holder.into_iter().for_each(|(connection, _)| self.leave(connection));
    }
}

/// The expression for a column. `format` prints a value as the log does, which a cast to text does not for all types.
fn selected(column: &Column) -> String {
    let name = quoted(&column.name, '"');
    match is_copied_as_text(column) {
        true => format!("CASE WHEN {name} IS DISTINCT FROM NULL THEN pg_catalog.format('%s', {name}) END"),
        false => name,
    }
}

fn text_literal(text: &str) -> String {
    escape_literal(text).trim_start().to_owned()
}

fn text_condition(column: &Column, condition: &Condition) -> Option<Clause> {
    let text = |value: &Datum| {
        let text = std::str::from_utf8(value.as_bytes()?).ok()?;
        (!text.contains('\0') && (text.is_ascii() || column.text_rules != NOT_UTF8)).then(|| text.to_owned())
    };
    let literal = |value: &Datum| Some(text_literal(&text(value)?));
    let by_bytes = format!("{} COLLATE \"C\"", selected(column));
    let like = |word: &str, prefix: &Datum| {
        let pattern = text(prefix)?.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_") + "%";
        Some(format!("{by_bytes} {word} {}", text_literal(&pattern)))
    };
    let sql = match condition {
        // Under its own collation an index can serve. That may take more texts for equal, but never fewer.
        Condition::Compare(Comparison::Equal, _) | Condition::In(_) => {
            return Some(Clause::new(
                comparison(&selected(column), condition, literal)?,
                column.text_rules == BY_BYTES,
            ));
        }
        Condition::StartsWith(prefix) => like("LIKE", prefix)?,
        Condition::NotStartsWith(prefix) => like("NOT LIKE", prefix)?,
        _ => comparison(&by_bytes, condition, literal)?,
    };
    Some(Clause::new(sql, true))
}

/// `condition` in PostgreSQL's SQL, if it means the same there.
pub(super) fn translate(column: &Column, condition: &Condition) -> Option<Clause> {
    let tests_null = matches!(condition, Condition::IsNull | Condition::IsNotNull);
    if !tests_null
        && column.form == Form::Native
        && ["bpchar", "name", "oid"].contains(&column.source_type.as_str())
    {
        return None;
    }
    if !tests_null && column.data_type.is_text() {
        return text_condition(column, condition);
    }
    let literal = |value: &Datum| match (&column.data_type, value) {
        (Type::Boolean, _) => Some((value.as_int()? != 0).to_string()),
        (_, Datum::Float(number)) => Some(format!("'{number:e}'::float8")),
        (Type::Uuid, Datum::Bytes(bytes)) => Some(format!("'{}'", uuid::Uuid::from_slice(bytes).ok()?)),
        (Type::Binary, Datum::Bytes(bytes)) => {
            Some(format!("pg_catalog.decode('{}', 'hex')", hex::encode(bytes)))
        }
        (number, _) if number.exact_scale().is_some() => literal(value, number),
        (time, _) => Some(format!("'{}'", literal(value, time)?)),
    };
    Some(Clause::new(comparison(&selected(column), condition, literal)?, true))
}

/// The condition for the rows in `pages`. A range that ends at the greatest number has no end.
fn within(pages: &Range<u64>) -> Option<String> {
    let from = (pages.start > 0).then(|| format!("ctid >= '({},0)'", pages.start));
    let until = (pages.end < u64::MAX).then(|| format!("ctid < '({},0)'", pages.end));
    [from, until].into_iter().flatten().reduce(|from, until| format!("{from} AND {until}"))
}

impl Copying {
    pub fn sql(&self, part: Option<&str>) -> String {
        self.selection.sql(&self.table, selected, part)
    }

    /// A connection that has the table locked as it was described, and the number of pages in its largest file.
    ///
    /// A table that was rewritten after the snapshot was taken looks empty to that snapshot.
    pub fn connect(&self) -> Result<(Connection, u64)> {
        let mut connection = self.snapshot.join()?;
        let names = self.selection.sql(&self.table, |column| quoted(&column.name, '"'), None);
        let patience = || Cancellation::of_thread().check();
        let (_, types) =
            connection.typed_query(&format!("SELECT * FROM ({names}) AS shape LIMIT 0"), &patience)?;
        let facts = connection.query(&format!(
            "SELECT bool_and(coalesce(pg_catalog.pg_relation_filenode(oid), 0) = relfilenode OR relfilenode = 0), \
             max(pg_catalog.pg_relation_size(oid)) / current_setting('block_size')::int \
             FROM pg_catalog.pg_class WHERE oid IN ({}) HAVING {}::regclass::oid = {}",
            self.relation.storage_ids(),
            text_literal(self.table.trim_start_matches("ONLY ")),
            self.relation.id,
        ))?;
        let has_type =
            |(column, found): (&Column, u32)| self.relation.result_type(column.number) == Some(found);
        match facts.first().map(Vec::as_slice) {
            Some([Some(is_same), pages])
                if is_same == "t" && self.selection.columns.iter().zip(types).all(has_type) =>
            {
                Ok((connection, pages.as_ref().and_then(|pages| pages.parse().ok()).unwrap_or_default()))
            }
            _ => Err(redefined(&self.relation.name)),
        }
    }

    /// Starts to read all rows that the selection asks for.
    pub fn start_query(self: &Arc<Self>, context: &Context) -> Result<Plan> {
        let (mut connection, pages) = self.connect()?;
        let mut is_divided = pages > PAGES_PER_RANGE
            && self.relation.has_pages(true)
            && self.selection.limit.is_none()
            && connection.major_version >= FIRST_VERSION_WITH_RANGES;
        // A search by an index would be repeated for each range.
        if is_divided && self.selection.filter.sql.is_some() {
            let plan = connection.texts(&format!("EXPLAIN {}", self.sql(None)))?;
            is_divided = plan.iter().any(|line| line.contains("Seq Scan"));
        }
        self.start(connection, 0..u64::MAX, if is_divided { pages } else { 0 }, context)
    }

    /// Starts to read the rows in `wanted` pages. Those below `page_count` are divided among the connections.
    pub fn start(
        self: &Arc<Self>,
        first: Connection,
        wanted: Range<u64>,
        page_count: u64,
        context: &Context,
    ) -> Result<Plan> {
        let cuts = (wanted.start..wanted.end.min(page_count)).step_by(PAGES_PER_RANGE as usize).skip(1);
        let bounds = Vec::from_iter([wanted.start].into_iter().chain(cuts).chain([wanted.end]));
        let ranges =
            Arc::new((Vec::from_iter(bounds.windows(2).map(|pair| pair[0]..pair[1])), AtomicUsize::new(0)));
        let mut first = Some(first);
        let producer = |_| -> Producer {
            let (copying, ranges, given) = (self.clone(), ranges.clone(), first.take());
            Box::new(move |sink| {
                // If the server has no room for another connection, the first reads on alone.
                let Some(mut connection) = given.or_else(|| Some(copying.connect().ok()?.0)) else {
                    return Ok(());
                };
                let mut rows = RowBuilder::new(&copying.selection.fields());
                while let Some(pages) = ranges.0.get(ranges.1.fetch_add(1, Ordering::Relaxed)) {
                    copying.copy(&mut connection, pages, &mut rows, sink)?;
                }
                copying.snapshot.leave(connection);
                sink.flush(&mut rows)
            })
        };
        let producers = (0..producers::parallelism(context).min(ranges.0.len())).map(producer).collect();
        producers::start(arrow_types(&self.selection.fields()), producers, || {}, context)
    }

    fn copy(
        &self,
        connection: &mut Connection,
        pages: &Range<u64>,
        rows: &mut RowBuilder,
        sink: &Sink,
    ) -> Result<()> {
        connection.start_query(&format!(
            "COPY ({}) TO STDOUT (FORMAT binary)",
            self.sql(within(pages).as_deref())
        ))?;
        let mut header_bytes = COPY_HEADER_BYTES;
        loop {
            // The server sends each row as a message of its own.
            let mut fields = match connection.receive(&|| sink.check())? {
                (b'd', body) => Fields(body.get(std::mem::take(&mut header_bytes)..).ok_or_else(malformed)?),
                (b'Z', _) => return Ok(()),
                _ => continue,
            };
            if fields.i16()? < 0 {
                continue;
            }
            for (column, builder) in self.selection.columns.iter().zip(&mut rows.columns) {
                match fields.value()? {
                    None => builder.push_null(),
                    Some(bytes) => push_copied(column, bytes, builder)
                        .map_err(|cause: Error| unreadable(&self.relation.name, &column.name, cause))?,
                }
            }
            sink.end_row(rows)?;
        }
    }
}
