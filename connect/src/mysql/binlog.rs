//! Turns the events of the binlog into changes, on a thread that waits for the server.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use lakebed_format::{Error, ErrorKind, Result, contain_panic};
use mysql::prelude::Queryable;
use mysql::{BinlogRequest, BinlogStream};
use mysql_common::binlog::EventStreamReader;
use mysql_common::binlog::consts::BinlogVersion;
use mysql_common::binlog::events::{Event as Logged, EventData, QueryEvent, RowsEventData, TableMapEvent};
use mysql_common::io::ParseBuf;

use super::Server;
use super::row_image::{self, malformed};
use super::statement::{self, Effect};
use crate::changes::{ChangeStream, Description, Event, Position, gap};

/// The server sends a heartbeat each second, so a longer silence means that it is lost.
const MAX_SILENCE: Duration = Duration::from_secs(60);
/// MariaDB sends its own kinds of event only to a replica that says it knows them.
const GREETING: &str = "SET @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000, @mariadb_slave_capability = 4";
/// So many events of the log, of about 8 KiB each, wait to be taken.
const QUEUE_LENGTH: usize = 64;
/// MariaDB's event that starts a transaction or a lone statement, and the place and the bit of the flag for the latter.
const MARIADB_GTID: u8 = 162;
const STANDALONE_FLAG: (usize, u8) = (12, 1);
const MARIADB_XA_FLAG: u8 = 64;
const MARIADB_COMPRESSED: std::ops::RangeInclusive<u8> = 165..=171;

/// A file of the binlog, and a place in it.
#[derive(Clone)]
pub(super) struct Coordinates {
    stem: String,
    number: u32,
    place: u32,
}

impl Coordinates {
    pub fn new(file: &str, place: u64) -> Option<Self> {
        let (stem, number) = file.rsplit_once('.')?;
        Some(Self {
            stem: stem.to_owned(),
            number: number.parse().ok()?,
            place: place.try_into().unwrap_or(u32::MAX),
        })
    }

    pub fn offset(&self) -> u64 {
        u64::from(self.number) << 32 | u64::from(self.place)
    }

    /// Another place in the same log.
    pub fn at(&self, offset: u64) -> Self {
        Self { stem: self.stem.clone(), number: (offset >> 32) as u32, place: offset as u32 }
    }

    pub fn file(&self) -> String {
        format!("{}.{:06}", self.stem, self.number)
    }
}

/// How far the log is within a group of events.
#[derive(Clone, Copy, PartialEq)]
enum Group {
    Between,
    /// An id has been given to the statement or the transaction that comes next.
    Announced,
    Transaction,
    /// Its rows are logged when it is prepared, and it may be rolled back later.
    Distributed,
}

struct Reader {
    database: String,
    tables: Vec<(Description, u64)>,
    /// The end of the event that is being read.
    coordinates: Coordinates,
    /// Whether the file has outgrown the 32 bits in which events state their place.
    has_overflowed: bool,
    /// The server, and the number and the time of creation of the last file.
    log: String,
    has_format: bool,
    group: Group,
    /// The tables that the transaction has changed so far.
    touched: BTreeSet<usize>,
    maps: HashMap<u64, (usize, TableMapEvent<'static>)>,
    sender: SyncSender<Result<Vec<Event>>>,
}

struct Stream {
    receiver: Receiver<Result<Vec<Event>>>,
    ready: std::vec::IntoIter<Event>,
}

pub(super) fn follow(
    server: &Arc<Server>,
    database: &str,
    (start, position): (Coordinates, &Position),
    tables: Vec<(Description, u64)>,
) -> Result<Box<dyn ChangeStream>> {
    let mut connection = server.connect(Some(MAX_SILENCE))?;
    connection.query_drop(GREETING).map_err(|cause| server.failure(cause))?;
    // The server drops a replica when another comes with the same id.
    let id = crc32fast::hash(server.home.environment().new_id().to_string().as_bytes()) | 1 << 31;
    let request = BinlogRequest::new(id).with_filename(start.file().into_bytes()).with_pos(start.place);
    let events = connection.get_binlog_stream(request).map_err(|cause| server.failure(cause));
    let events = events.map_err(|error| error.within("the catalog's user needs REPLICATION SLAVE"))?;
    let ((sender, receiver), server) = (sync_channel(QUEUE_LENGTH), server.clone());
    let mut reader = Reader {
        database: database.to_owned(),
        tables,
        coordinates: start,
        has_overflowed: false,
        log: position.log.clone(),
        has_format: false,
        group: Group::Between,
        touched: BTreeSet::new(),
        maps: HashMap::new(),
        sender,
    };
    let run = move || {
        if let Err(error) = contain_panic(ErrorKind::Invalid, || reader.run(&server, events)) {
            let _ = reader.sender.send(Err(error));
        }
    };
    let thread = std::thread::Builder::new().name("lakebed-binlog".to_owned()).spawn(run);
    thread.map_err(|cause| Error::io("start", "a thread", &cause))?;
    Ok(Box::new(Stream { receiver, ready: Vec::new().into_iter() }))
}

fn ended() -> Error {
    Error::new(ErrorKind::Storage, "MySQL has ended the replication")
}

impl ChangeStream for Stream {
    fn next(&mut self, wait: Duration) -> Result<Option<Event>> {
        loop {
            if let Some(event) = self.ready.next() {
                return Ok(Some(event));
            }
            self.ready = match self.receiver.recv_timeout(wait) {
                Ok(events) => events?.into_iter(),
                Err(RecvTimeoutError::Timeout) => return Ok(None),
                Err(RecvTimeoutError::Disconnected) => return Err(ended()),
            };
        }
    }

    /// The server keeps its log for a time, whoever has read it.
    fn acknowledge(&mut self, _: &Position) -> Result<()> {
        Ok(())
    }
}

impl Reader {
    fn run(&mut self, server: &Server, events: BinlogStream) -> Result<()> {
        for event in events {
            let event = event.map_err(|cause| server.failure(cause))?;
            let (header, data) = (event.header(), event.read_data().map_err(malformed)?);
            match data {
                // The first of these names the file that was asked for.
                Some(EventData::RotateEvent(_)) if !self.has_format => continue,
                Some(EventData::RotateEvent(next)) => {
                    let next = Coordinates::new(&next.name(), next.position())
                        .ok_or_else(|| malformed("a file has no number"))?;
                    (self.coordinates, self.has_overflowed) = (next, false);
                    // A transaction that was cut off by a crash never committed.
                    if self.group != Group::Between {
                        self.invalidate_touched()?;
                        self.group = Group::Between;
                    }
                    continue;
                }
                Some(EventData::FormatDescriptionEvent(_)) => self.note_file(header.timestamp())?,
                _ => {}
            }
            // An event that the server makes up for its replica has no place.
            if header.log_pos() != 0 {
                self.has_overflowed |=
                    header.log_pos() < self.coordinates.place && self.group != Group::Between;
                self.coordinates.place =
                    if self.has_overflowed { u32::MAX } else { header.log_pos().max(self.coordinates.place) };
            }
            self.read(&event)?;
            if self.group == Group::Between {
                let position = Position { offset: self.coordinates.offset(), log: self.log.clone() };
                let commit_micros =
                    Some(i64::from(header.timestamp()) * 1_000_000).filter(|micros| *micros > 0);
                self.send((!self.has_overflowed).then_some(Event::Boundary {
                    position,
                    commit_micros,
                    is_awaited: false,
                }))?;
            }
        }
        Err(ended())
    }

    fn send(&self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        self.sender.send(Ok(events.into_iter().collect())).map_err(|_| ended())
    }

    /// A log that was reset has files of the same names, which were created at other times.
    fn note_file(&mut self, created: u32) -> Result<()> {
        let file = format!("{} {} ", self.log.split(' ').next().unwrap_or_default(), self.coordinates.number);
        if self.log.strip_prefix(&file).is_some_and(|known| known != created.to_string()) {
            return Err(gap("the server's binlog was reset"));
        }
        (self.log, self.has_format) = (format!("{file}{created}"), true);
        Ok(())
    }

    /// Whether the copy of a table lacks the event that is being read.
    fn is_new_to(&self, table: usize) -> bool {
        self.coordinates.offset() > self.tables[table].1
    }

    fn invalidate_touched(&mut self) -> Result<()> {
        let touched = std::mem::take(&mut self.touched);
        self.send(touched.into_iter().map(Event::Invalidated))
    }

    fn end_group(&mut self) {
        self.group = Group::Between;
        self.touched.clear();
        self.maps.clear();
    }

    fn read(&mut self, event: &Logged) -> Result<()> {
        match event.read_data().map_err(malformed)? {
            Some(EventData::GtidEvent(_) | EventData::AnonymousGtidEvent(_)) => self.group = Group::Announced,
            Some(EventData::XidEvent(_) | EventData::XaPrepareLogEvent(_)) => self.end_group(),
            Some(EventData::QueryEvent(query)) => self.read_statement(&query)?,
            Some(EventData::ExecuteLoadQueryEvent(load)) => {
                self.note_effects(&load.query(), &load.schema())?
            }
            Some(EventData::TableMapEvent(map)) => {
                let is_it = |(table, _): &(Description, u64)| table.name == map.table_name();
                let table =
                    self.tables.iter().position(is_it).filter(|_| map.database_name() == self.database);
                self.maps.remove(&map.table_id());
                self.maps.extend(table.map(|table| (map.table_id(), (table, map.into_owned()))));
            }
            Some(EventData::RowsEvent(rows)) => self.read_rows(&rows)?,
            Some(EventData::TransactionPayloadEvent(payload)) => {
                let mut compressed = payload.decompressed().map_err(malformed)?;
                let mut reader = EventStreamReader::new(BinlogVersion::Version4);
                while let Some(inner) = reader.read_decompressed(&mut compressed).map_err(malformed)? {
                    self.read(&inner)?;
                }
            }
            Some(EventData::IncidentEvent(_)) => {
                return Err(gap("the server reports that its binlog has lost events"));
            }
            Some(_) => {}
            None => match event.header().event_type_raw() {
                MARIADB_GTID => {
                    self.group = match event.data().get(STANDALONE_FLAG.0).copied().unwrap_or_default() {
                        flags if flags & STANDALONE_FLAG.1 != 0 => Group::Announced,
                        flags if flags & MARIADB_XA_FLAG != 0 => Group::Distributed,
                        _ => Group::Transaction,
                    }
                }
                kind if MARIADB_COMPRESSED.contains(&kind) => {
                    return Err(gap("the binlog was written with log_bin_compress"));
                }
                _ => {}
            },
        }
        Ok(())
    }

    fn read_statement(&mut self, query: &QueryEvent<'_>) -> Result<()> {
        let text = query.query();
        match text.trim() {
            "BEGIN" => self.group = Group::Transaction,
            "COMMIT" => self.end_group(),
            // These are logged only where a table without transactions was changed too.
            "ROLLBACK" => self.invalidate_touched().map(|()| self.end_group())?,
            other if other.starts_with("ROLLBACK TO") => self.invalidate_touched()?,
            other if other.starts_with("XA START") => self.group = Group::Distributed,
            other => {
                self.note_effects(other, &query.schema())?;
                match self.group {
                    Group::Between | Group::Announced if other.ends_with("START TRANSACTION") => {
                        self.group = Group::Transaction
                    }
                    Group::Between | Group::Announced => self.end_group(),
                    Group::Transaction | Group::Distributed => {}
                }
            }
        }
        Ok(())
    }

    fn note_effects(&self, sql: &str, current: &str) -> Result<()> {
        let plain = statement::plain(sql);
        let event = |table: usize| match statement::effect(
            &plain,
            current,
            &self.database,
            &self.tables[table].0.name,
        ) {
            Effect::None => None,
            Effect::Truncates => Some(Event::Truncate(table)),
            Effect::Unknown => Some(Event::Invalidated(table)),
        };
        self.send((0..self.tables.len()).filter(|table| self.is_new_to(*table)).filter_map(event))
    }

    fn read_rows(&mut self, rows: &RowsEventData<'_>) -> Result<()> {
        let Some((table, map)) = self.maps.get(&rows.table_id()).filter(|(table, _)| self.is_new_to(*table))
        else {
            return Ok(());
        };
        let (table, description, count) = (*table, &self.tables[*table].0, rows.num_columns() as usize);
        let images = [rows.columns_before_image(), rows.columns_after_image()];
        let is_whole = images.iter().flatten().all(|columns| columns.count_ones() == count && count > 0);
        if !is_whole
            || self.group == Group::Distributed
            || matches!(rows, RowsEventData::PartialUpdateRowsEvent(_))
        {
            return self.send([Event::Invalidated(table)]);
        }
        let (mut bytes, mut events) = (ParseBuf(rows.rows_data()), Vec::new());
        while !bytes.is_empty() {
            let mut next = |image: Option<_>| {
                image.map(|_| row_image::read(description, map, count, &mut bytes)).transpose()
            };
            let old_key = next(images[0])?
                .map(|old| description.key.iter().map(|column| old[*column].clone()).collect());
            events.push(match next(images[1])? {
                Some(row) => Event::Put { table, row, old_key },
                None => Event::Delete(table, old_key.ok_or_else(|| malformed("a row has no image"))?),
            });
        }
        self.touched.insert(table);
        self.send(events)
    }
}
