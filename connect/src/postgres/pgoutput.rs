//! Decodes the messages of `pgoutput`, in version 1 of its protocol, which sends each transaction once it has committed.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use lakebed_format::{Error, ErrorKind, Result};
use postgres_protocol::message::frontend::CopyData;

use super::connection::Connection;
use super::message::{Fields, malformed};
use super::types::{EPOCH_MICROS, elements, from_text};
use crate::changes::{ChangeStream, Column, Description, Event, Position};
use crate::jdbc::redefined;
use crate::properties::unreadable;
use crate::values::Value;

/// While it waits, it asks so often how far the server has read.
const REPORT_INTERVAL: Duration = Duration::from_millis(200);
/// A server that has not answered for this long is taken for lost. It answers at least as often as its own timeout.
const MAX_SILENCE: Duration = Duration::from_secs(660);

pub(super) struct Decoder {
    connection: Connection,
    acknowledged: u64,
    last_report: Instant,
    /// How long it has waited since the last message.
    silence: Duration,
    log: Log,
}

/// What is known of the log so far.
pub(crate) struct Log {
    schema: String,
    tables: Vec<(Description, u64)>,
    /// The relations that the server has described, by their ids, if they are among the tables.
    relations: HashMap<u32, Relation>,
    position: Position,
    /// The offset of the commit of the transaction that is being sent.
    transaction: Option<u64>,
    /// The relation that the last message has described.
    just_described: Option<u32>,
    events: VecDeque<Event>,
}

struct Relation {
    table: usize,
    /// Whether an old row has the columns of the table's key.
    has_key: bool,
}

impl Decoder {
    pub fn new(
        connection: Connection,
        position: Position,
        schema: &str,
        tables: Vec<(Description, u64)>,
    ) -> Self {
        let acknowledged = position.offset;
        let log = Log::new(position, schema, tables);
        Self { connection, acknowledged, last_report: Instant::now(), silence: Duration::ZERO, log }
    }

    fn report(&mut self, wants_reply: bool) -> Result<()> {
        // It says what was received, stored and applied, and then the time, which the server only shows.
        let offset = self.acknowledged.to_be_bytes();
        let status = [&b"r"[..], &offset, &offset, &offset, &[0; 8], &[wants_reply.into()]].concat();
        self.last_report = Instant::now();
        self.connection.send(|message| CopyData::new(&status[..]).map(|data| data.write(message)))
    }
}

impl ChangeStream for Decoder {
    fn next(&mut self, wait: Duration) -> Result<Option<Event>> {
        let start = Instant::now();
        loop {
            if let Some(event) = self.log.events.pop_front() {
                return Ok(Some(event));
            }
            if !wait.is_zero() && start - self.last_report.min(start) > REPORT_INTERVAL {
                self.report(true)?;
            }
            match self.connection.poll()? {
                Some((b'd', body)) => {
                    self.silence = Duration::ZERO;
                    self.log.read(Fields(body))?;
                }
                Some((b'W', _)) => {}
                Some(_) => {
                    return Err(Error::new(ErrorKind::Storage, "PostgreSQL has ended the replication"));
                }
                None if self.silence > MAX_SILENCE => {
                    return Err(Error::new(ErrorKind::Storage, "PostgreSQL does not answer"));
                }
                None if start.elapsed() >= wait => {
                    self.silence += start.elapsed();
                    return Ok(None);
                }
                None => {}
            }
        }
    }

    fn acknowledge(&mut self, position: &Position) -> Result<()> {
        self.acknowledged = self.acknowledged.max(position.offset);
        self.report(false)
    }
}

/// The log has the label that a value had at its time, which may have been renamed since.
fn check_labels(column: &Column, text: &[u8]) -> Result<()> {
    if column.labels.is_empty() {
        return Ok(());
    }
    let text = String::from_utf8_lossy(text);
    let is_known = |label: &str| column.labels.iter().any(|own| own == label);
    let is_known_array = || {
        text.starts_with(['{', '['])
            && elements(&text).is_none_or(|all| all.iter().flatten().all(|label| is_known(label)))
    };
    if is_known(&text) || is_known_array() {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the log has a label of the column {} that its type no longer has, so the table must be copied again",
        column.name
    )))
}

impl Log {
    pub fn new(position: Position, schema: &str, tables: Vec<(Description, u64)>) -> Self {
        Self {
            schema: schema.to_owned(),
            tables,
            relations: HashMap::new(),
            position,
            transaction: None,
            just_described: None,
            events: VecDeque::new(),
        }
    }

    fn boundary(&mut self, offset: u64, commit_micros: Option<i64>, is_awaited: bool) {
        self.position.offset = self.position.offset.max(offset);
        self.events.push_back(Event::Boundary { position: self.position.clone(), commit_micros, is_awaited });
    }

    fn read(&mut self, mut fields: Fields<'_>) -> Result<()> {
        match fields.byte()? {
            // Between transactions, a keepalive says how far the server has read and found nothing for us.
            b'k' if self.transaction.is_none() => {
                let (offset, _, is_awaited) = (fields.u64()?, fields.u64()?, fields.byte()? != 0);
                self.boundary(offset, None, is_awaited);
                Ok(())
            }
            b'w' => fields.array::<24>().and_then(|_| self.read_message(fields)),
            _ => Ok(()),
        }
    }

    pub fn read_message(&mut self, mut fields: Fields<'_>) -> Result<()> {
        let just_described = self.just_described.take();
        match fields.byte()? {
            b'B' => self.transaction = Some(fields.u64()?),
            b'C' => {
                let (_, _, end, time) = (fields.byte()?, fields.u64()?, fields.u64()?, fields.u64()? as i64);
                self.transaction = None;
                self.boundary(end, Some(time.saturating_add(EPOCH_MICROS)), false);
            }
            b'R' => {
                let id = self.read_relation(fields)?;
                self.events.extend(just_described.and_then(|root| self.check_partition(root, id)));
                self.just_described = Some(id);
            }
            kind @ (b'I' | b'U' | b'D') => {
                if let Some(relation) = self.followed(fields.u32()?) {
                    let event = self.read_row_change(relation, kind, fields)?;
                    self.events.push_back(event);
                }
            }
            b'T' => {
                let (count, _) = (fields.u32()?, fields.byte()?);
                for _ in 0..count {
                    let table = self.followed(fields.u32()?).map(|relation| relation.table);
                    self.events.extend(table.map(Event::Truncate));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The relation with this id, unless its copy has the current transaction already.
    fn followed(&self, id: u32) -> Option<&Relation> {
        self.relations.get(&id).filter(|relation| self.transaction >= Some(self.tables[relation.table].1))
    }

    /// The server describes a partition right after its table. One that the table's copy does not know may have been
    /// dropped again, and then neither the log nor the catalog tells that its rows have gone.
    fn check_partition(&self, root: u32, partition: u32) -> Option<Event> {
        let table = self.followed(root)?.table;
        let is_known = self.tables[table].0.partitions.as_ref()?.contains(&partition)
            || self.relations.contains_key(&partition);
        (!is_known).then_some(Event::Invalidated(table))
    }

    /// Returns the relation's id, by which a table is known, since it may have had another name at this point.
    fn read_relation(&mut self, mut fields: Fields<'_>) -> Result<u32> {
        let (id, ..) = (fields.u32()?, fields.text()?, fields.text()?, fields.byte()?);
        let mut is_in_key = Vec::new();
        for _ in 0..fields.i16()? {
            is_in_key.push(fields.byte()? & 1 != 0);
            let _ = (fields.text()?, fields.u64()?);
        }
        if let Some(table) = self.tables.iter().position(|(table, _)| table.id == id) {
            let has_key = self.tables[table].0.key.iter().all(|column| is_in_key.get(*column) == Some(&true));
            self.relations.insert(id, Relation { table, has_key });
        }
        Ok(id)
    }

    fn read_row(&self, table: &Description, fields: &mut Fields<'_>) -> Result<Vec<Value>> {
        let count = usize::try_from(fields.i16()?).map_err(|_| malformed())?;
        let (sent, added) = table.columns.split_at_checked(count).ok_or_else(|| redefined(&table.name))?;
        let mut row = Vec::with_capacity(table.columns.len());
        for column in sent {
            row.push(match fields.byte()? {
                b'n' => Value::Null,
                b'u' => Value::Unchanged,
                _ => {
                    let text = fields.value()?.ok_or_else(malformed)?;
                    let value =
                        from_text(column, text).map_err(|cause| unreadable(&table.name, &column.name, cause));
                    check_labels(column, text)
                        .and(value)
                        .map_err(|error| error.within(format!("table {}.{}", self.schema, table.name)))?
                }
            });
        }
        row.extend(added.iter().map(|column| Value::from(column.initial_value.clone())));
        Ok(row)
    }

    fn read_row_change(&self, relation: &Relation, kind: u8, mut fields: Fields<'_>) -> Result<Event> {
        let (table, description) = (relation.table, &self.tables[relation.table].0);
        if !relation.has_key {
            return Ok(Event::Invalidated(table));
        }
        let (mut old, mut marker) = (None, fields.byte()?);
        let is_old_whole = marker == b'O';
        if marker != b'N' {
            old = Some(self.read_row(description, &mut fields)?);
        }
        let old_key =
            old.as_ref().map(|old| Vec::from_iter(description.key.iter().map(|column| old[*column].clone())));
        if kind == b'D' {
            return old_key.map(|key| Event::Delete(table, key)).ok_or_else(malformed);
        }
        if old.is_some() {
            marker = fields.byte()?;
        }
        let mut row =
            if marker == b'N' { self.read_row(description, &mut fields)? } else { return Err(malformed()) };
        for (column, (value, old)) in row.iter_mut().zip(old.into_iter().flatten()).enumerate() {
            if *value == Value::Unchanged && (is_old_whole || description.key.contains(&column)) {
                *value = old;
            }
        }
        Ok(Event::Put { table, row, old_key })
    }
}
