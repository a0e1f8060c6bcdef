//! The publication, the slot and the snapshots through which a sync follows PostgreSQL.

use std::collections::BTreeSet;
use std::sync::Arc;

use lakebed_format::spill::Batches;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_query::Context;
use postgres_protocol::escape::escape_literal;

use super::connection::Connection;
use super::describe::{BASE_TABLES, relations};
use super::message::malformed;
use super::pgoutput::Decoder;
use super::scan::{Copying, FIRST_VERSION_WITH_RANGES, Snapshot};
use super::{PRINTING, Server, qualified};
use crate::changes::{ChangeSource, ChangeStream, Column, Description, Position, TableSnapshot, gap};
use crate::jdbc::{Selection, only};

const PAGE_BYTES: u64 = 8192;
/// The log has the rows that a policy hides, so a copy must have them too, or fail.
const COPY_SETTINGS: &str =
    "SET LOCAL row_security = off; SET LOCAL statement_timeout = 0; SET LOCAL jit = off;";
const MAX_DROP_ATTEMPTS: usize = 100;

pub(super) struct Replication {
    server: Arc<Server>,
    schema: String,
    /// The name of both the publication and the slot.
    name: String,
    /// The snapshot that the tables which are waiting to be copied share, and its offset.
    snapshot: Option<(Arc<Snapshot>, u64)>,
}

struct PagedTable {
    copying: Arc<Copying>,
    description: Description,
    offset: u64,
}

/// A position in the write-ahead log, which is written as `16/B374D848`.
fn parse_offset(text: &str) -> Result<u64> {
    let halves =
        text.split_once('/').map(|(high, low)| [high, low].map(|half| u64::from_str_radix(half, 16).ok()));
    if let Some([Some(high), Some(low)]) = halves { Ok(high << 32 | low) } else { Err(malformed()) }
}

impl Replication {
    pub fn new(server: &Arc<Server>, schema: &str, follower: &str) -> Self {
        Self { server: server.clone(), schema: schema.to_owned(), name: follower.to_owned(), snapshot: None }
    }

    /// A connection for the commands of replication, and the id of the server's cluster.
    fn connect(&self) -> Result<(Connection, String)> {
        let mut connection = Connection::open(&self.server.address, true)?;
        // The server waits while a large batch is written.
        connection.query(&(PRINTING.replace("SET LOCAL", "SET") + "SET wal_sender_timeout = '10min'"))?;
        let cluster = connection.texts("IDENTIFY_SYSTEM")?.concat();
        Ok((connection, cluster))
    }

    /// The offset from which the slot has all changes, unless it is missing or the server has given up on it.
    fn slot_offset(&self) -> Result<Option<u64>> {
        let found = self.server.texts(&format!(
            "SELECT confirmed_flush_lsn FROM pg_catalog.pg_replication_slots \
             WHERE slot_name = '{}' AND wal_status IS DISTINCT FROM 'lost'",
            self.name
        ))?;
        found.first().map(|text| parse_offset(text)).transpose()
    }

    fn drop_slot(&self) -> Result<()> {
        let of_slot = format!("FROM pg_catalog.pg_replication_slots WHERE slot_name = '{}'", self.name);
        let drop_it = format!(
            "SELECT pg_catalog.pg_terminate_backend(active_pid), pg_catalog.pg_sleep(0.05) {of_slot} AND active; \
             SELECT pg_catalog.pg_drop_replication_slot(slot_name) {of_slot}"
        );
        let attempts = (0..MAX_DROP_ATTEMPTS).map(|_| self.server.texts(&drop_it).map(drop));
        let is_in_use =
            |outcome: &Result<()>| outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict);
        let last = { attempts }.find(|outcome| !is_in_use(outcome));
        last.unwrap_or_else(|| Err(Error::new(ErrorKind::Conflict, "the slot stays in use")))
    }

    /// A new slot gives a snapshot with exactly the transactions before its offset. The slot ends with its connection.
    fn take_snapshot(&self) -> Result<(Arc<Snapshot>, u64)> {
        let (mut connection, _) = self.connect()?;
        let name = format!("{}_{}", self.name, connection.process_id());
        let created = connection
            .query(&format!("CREATE_REPLICATION_SLOT {name} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT"))?;
        let Some([_, Some(offset), Some(exported), ..]) = created.first().map(Vec::as_slice) else {
            return Err(malformed());
        };
        let snapshot = Snapshot::new(&self.server, COPY_SETTINGS);
        snapshot.hold(Some(exported))?;
        Ok((Arc::new(snapshot), parse_offset(offset)?))
    }
}

/// Whether the old values of a column are still right, in a table that has or has not been `rewritten`.
fn keeps_values(old: &Column, new: &Column, is_rewritten: bool) -> bool {
    let is_text = |column: &Column| ["text", "varchar"].contains(&column.source_type.as_str());
    // ALTER TYPE … USING may compute any values, and it both touches the column and rewrites the table.
    !(is_rewritten && old.revision != new.revision)
        && (old.number, old.form) == (new.number, new.form)
        && (old.source_type == new.source_type || (is_text(old) && is_text(new)))
        && old.data_type.widens_to(&new.data_type)
        && new.labels.starts_with(&old.labels)
        // A label that was renamed and renamed back looks the same, but the log has its other name in between.
        && new.label_revisions.get(..old.labels.len()) == Some(&old.label_revisions)
}

impl ChangeSource for Replication {
    fn check(&mut self) -> Result<()> {
        if self.server.texts("SHOW wal_level")? != ["logical"] {
            return Err(Error::invalid(
                "PostgreSQL keeps no log of changes; run ALTER SYSTEM SET wal_level = logical there and restart it, \
                 or use MODE = FULL or INCREMENTAL",
            ));
        }
        if self.server.texts("SELECT pg_catalog.has_database_privilege(current_database(), 'CREATE')")?
            != ["t"]
        {
            return Err(Error::invalid(
                "the catalog's user needs CREATE on the database, to make a publication",
            ));
        }
        self.connect().map(drop).map_err(|error| error.within("the catalog's user needs REPLICATION"))
    }

    fn describe(&mut self) -> Result<Vec<Description>> {
        let (found, version) = self.server.relations(&self.schema, BASE_TABLES)?;
        Ok(found
            .iter()
            .map(|table| table.published(&self.schema, &self.server.as_text, &self.name, version))
            .collect())
    }

    fn start(&mut self) -> Result<Position> {
        let (mut connection, log) = self.connect()?;
        // The publication must be older than any change that the slot gives.
        if connection
            .texts(&format!("SELECT 1 FROM pg_catalog.pg_publication WHERE pubname = '{}'", self.name))?
            .is_empty()
        {
            let generated =
                if connection.major_version >= 18 { ", publish_generated_columns = stored" } else { "" };
            let create = format!(
                "CREATE PUBLICATION {} WITH (publish_via_partition_root = true{generated})",
                self.name
            );
            connection.query(&create).map_err(as_race)?;
        }
        if self.slot_offset()?.is_none() {
            connection.query(&format!(
                "SELECT pg_catalog.pg_drop_replication_slot(slot_name) FROM pg_catalog.pg_replication_slots \
                 WHERE slot_name = '{}' AND wal_status = 'lost'",
                self.name
            ))?;
            let create = format!("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput NOEXPORT_SNAPSHOT", self.name);
            connection.query(&create).map_err(as_race)?;
        }
        let offset =
            self.slot_offset()?.ok_or_else(|| Error::new(ErrorKind::Conflict, "the new slot was dropped"))?;
        Ok(Position { offset, log })
    }

    fn head(&mut self) -> Result<u64> {
        parse_offset(&self.server.texts("SELECT pg_catalog.pg_current_wal_flush_lsn()")?.concat())
    }

    fn publish(&mut self, tables: &[&str]) -> Result<()> {
        self.snapshot = None;
        let members = self.server.with_connection(|connection| {
            connection.query(&format!(
                "SELECT nspname, relname FROM pg_catalog.pg_publication_rel \
                 JOIN pg_catalog.pg_publication p ON p.oid = prpubid JOIN pg_catalog.pg_class c ON c.oid = prrelid \
                 JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE pubname = '{}'",
                self.name
            ))
        })?;
        let name = |row: &Vec<Option<String>>| Some(qualified(row.first()?.as_ref()?, row.get(1)?.as_ref()?));
        let published = BTreeSet::from_iter(members.iter().filter_map(name));
        let wanted = BTreeSet::from_iter(tables.iter().map(|table| qualified(&self.schema, table)));
        for (verb, tables) in [("DROP", &published - &wanted), ("ADD", &wanted - &published)] {
            for table in tables {
                let alter = format!("ALTER PUBLICATION {} {verb} TABLE ONLY {table}", self.name);
                self.server.texts(&alter).map_err(as_race)?;
            }
        }
        Ok(())
    }

    fn snapshot(&mut self, table: &str, _: &Context) -> Result<Box<dyn TableSnapshot>> {
        let (snapshot, offset) = self.snapshot.take().map_or_else(|| self.take_snapshot(), Ok)?;
        let mut connection = snapshot.join()?;
        let condition = format!("{BASE_TABLES} AND relname = {}", escape_literal(table));
        let relation = only(relations(&mut connection, &self.schema, &condition)?, table)?;
        let description =
            relation.published(&self.schema, &self.server.as_text, &self.name, connection.major_version);
        snapshot.leave(connection);
        self.snapshot = Some((snapshot.clone(), offset));
        // The children of a table with plain inheritance are tables of their own in the log.
        let table = format!(
            "{}{}",
            if relation.is_partitioned() { "" } else { "ONLY " },
            qualified(&self.schema, table)
        );
        let copying = Copying {
            snapshot,
            relation: Arc::new(relation),
            table,
            selection: Selection::whole(&description),
        };
        Ok(Box::new(PagedTable { copying: Arc::new(copying), description, offset }))
    }

    fn keeps_rows(&self, old: &Description, new: &Description) -> bool {
        let Some((kept, added)) = new.columns.split_at_checked(old.columns.len()) else { return false };
        let is_rewritten = old.storage != new.storage;
        (&old.identity, &old.key) == (&new.identity, &new.key)
            && old.columns.iter().zip(kept).all(|(old, new)| keeps_values(old, new, is_rewritten))
            // No column was added and dropped again, so each value in the log is still in its place.
            && new.last_number - old.last_number == added.len() as i32
            && added.iter().all(|column| !is_rewritten && !column.has_other_initial_values)
    }

    fn stream(
        &mut self,
        position: &Position,
        tables: Vec<(Description, u64)>,
    ) -> Result<Box<dyn ChangeStream>> {
        self.snapshot = None;
        let (mut connection, cluster) = self.connect()?;
        match self.slot_offset()? {
            _ if cluster != position.log || position.offset > self.head()? => {
                return Err(gap("the server is another one, or was restored from a backup"));
            }
            None => {
                return Err(gap(format_args!(
                    "the slot {} was dropped or given up by the server",
                    self.name
                )));
            }
            Some(offset) if offset > position.offset => {
                return Err(gap(format_args!("the slot {} has moved past this lake's position", self.name)));
            }
            Some(_) => {}
        }
        let (name, high, low) = (&self.name, position.offset >> 32, position.offset as u32);
        let options = format!("proto_version '1', publication_names '{name}'");
        connection
            .start_query(&format!("START_REPLICATION SLOT {name} LOGICAL {high:X}/{low:X} ({options})"))?;
        Ok(Box::new(Decoder::new(connection, position.clone(), &self.schema, tables)))
    }

    fn release(&mut self) -> Result<()> {
        self.snapshot = None;
        let released = self
            .drop_slot()
            .and_then(|()| self.server.texts(&format!("DROP PUBLICATION IF EXISTS {}", self.name)));
        released.map(drop).map_err(|error| {
            let name = &self.name;
            let advice =
                format!("run SELECT pg_drop_replication_slot('{name}') and DROP PUBLICATION {name} there");
            Error::new(
                error.kind(),
                format!("its slot was not freed, and makes the source keep its log: {error}; {advice}"),
            )
        })
    }
}

/// Makes the error of a step that another runner has just taken too into one that passes.
fn as_race(error: Error) -> Error {
    let is_race = ["already exists", "already member", "duplicate key"]
        .iter()
        .any(|words| error.to_string().contains(words));
    if is_race { Error::new(ErrorKind::Conflict, error.to_string()) } else { error }
}

impl TableSnapshot for PagedTable {
    fn description(&self) -> &Description {
        &self.description
    }

    fn offset(&self) -> u64 {
        self.offset
    }

    /// A cursor is the number of a page. A row moves to another page only by an UPDATE, which the log has.
    fn part(
        &mut self,
        cursor: Option<&str>,
        size_bytes: u64,
        context: &Context,
    ) -> Result<(Batches<'static>, Option<String>)> {
        let start = cursor
            .map_or(Ok(0), str::parse::<u64>)
            .map_err(|_| Error::corrupt("a sync's cursor is no page"))?;
        let (connection, pages) = self.copying.connect()?;
        let is_divided =
            self.copying.relation.has_pages(false) && connection.major_version >= FIRST_VERSION_WITH_RANGES;
        let pages = if is_divided { pages } else { 0 };
        let end = Some(start + size_bytes.div_ceil(PAGE_BYTES)).filter(|end| *end < pages);
        let rows = self.copying.start(connection, start..end.unwrap_or(u64::MAX), pages, context)?;
        Ok((rows.execute(context)?, end.map(|end| end.to_string())))
    }
}
