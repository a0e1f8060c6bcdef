//! The positions and the snapshots by which a sync follows MySQL's binlog. The server keeps nothing for a sync.

use std::sync::{Arc, Mutex};

use lakebed_format::spill::Batches;
use lakebed_format::{Datum, Error, ErrorKind, Result, Type, lock};
use lakebed_query::Context;
use mysql::prelude::Queryable;
use mysql::{Conn, Row};

use super::binlog::{self, Coordinates};
use super::describe::{self, Facts};
use super::scan::{MIN_DIVIDED_ROWS, Selecting};
use super::types::{self, BINARIES, INTEGERS, TEXTS};
use super::{Server, qualified, text_literal};
use crate::changes::{ChangeSource, ChangeStream, Column, Description, Form, Position, TableSnapshot, gap};
use crate::jdbc::{Selection, only, quoted};
use crate::producers;
use crate::values::Value;

/// The variables that make the log hold each changed row in full, with the values that they need.
const REQUIRED: [(&str, &str); 5] = [
    ("log_bin", "ON"),
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_value_options", ""),
    ("log_bin_compress", "OFF"),
];
/// It stands in for the size of a row where the server's estimate is less.
const MIN_ROW_BYTES: u64 = 32;

pub(super) struct Replication {
    pub server: Arc<Server>,
    pub database: String,
}

struct KeyedTable {
    selecting: Arc<Selecting>,
    description: Description,
    facts: Facts,
    offset: u64,
    /// They all have the snapshot.
    connections: Arc<Mutex<Vec<Conn>>>,
}

impl Replication {
    fn variables(&self, names: &[&str]) -> Result<Vec<(String, String)>> {
        self.server.query(&format!("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('{}')", names.join("', '")))
    }

    /// The end of the log. It fails if the log leaves the database out.
    fn end(&self) -> Result<Coordinates> {
        // MySQL 8.2 gave the statement a new name, and 8.4 took the old one away.
        let rows = match self.server.query::<Row>("SHOW BINARY LOG STATUS") {
            Err(error) if error.to_string().ends_with("(error 1064)") => {
                self.server.query("SHOW MASTER STATUS")
            }
            rows => rows,
        }?;
        let cell = |column: usize| {
            rows.first().and_then(|row| row.get_opt::<String, _>(column)?.ok()).unwrap_or_default()
        };
        let lists = |column: usize| cell(column).split(',').any(|name| name == self.database);
        if (!cell(2).is_empty() && !lists(2)) || lists(3) {
            return Err(Error::invalid(format!(
                "binlog_do_db or binlog_ignore_db keeps {} out of the binlog",
                self.database
            )));
        }
        let coordinates = cell(1).parse().ok().and_then(|offset| Coordinates::new(&cell(0), offset));
        coordinates.ok_or_else(|| Error::invalid("the server keeps no binlog; start it with log_bin"))
    }

    /// What tells this server from any other.
    fn identity(&self) -> Result<String> {
        let mut found = self.variables(&["server_id", "server_uuid"])?;
        found.sort();
        Ok(found.pop().map(|(_, value)| value).unwrap_or_default())
    }

    fn described(&self, name: Option<&str>) -> Result<Vec<(Description, Facts)>> {
        let mut tables = describe::tables(&self.server, &self.database, name)?;
        tables.retain(|(_, facts)| facts.is_base_table);
        let names = Vec::from_iter(tables.iter().map(|(table, _)| table.name.as_str()));
        for (name, key) in describe::cascades(&self.server, &self.database, &names)? {
            for (table, _) in tables.iter_mut().filter(|(table, _)| table.name == name) {
                table.obstacle = Some(format!(
                    "its foreign key {key} cascades, and the binlog lacks the rows that this changes"
                ));
            }
        }
        Ok(tables)
    }
}

impl ChangeSource for Replication {
    fn check(&mut self) -> Result<()> {
        for (name, value) in self.variables(&REQUIRED.map(|(name, _)| name))? {
            if let Some((_, needed)) =
                REQUIRED.iter().find(|(own, needed)| *own == name && !value.eq_ignore_ascii_case(needed))
            {
                return Err(Error::invalid(format!(
                    "the server's {name} is '{value}', and must be '{needed}' for its changes to be followed; set that, or \
                     use MODE = FULL or INCREMENTAL"
                )));
            }
        }
        self.end().map(drop)
    }

    fn describe(&mut self) -> Result<Vec<Description>> {
        Ok(self.described(None)?.into_iter().map(|(table, _)| table).collect())
    }

    fn start(&mut self) -> Result<Position> {
        Ok(Position { offset: self.head()?, log: self.identity()? })
    }

    fn head(&mut self) -> Result<u64> {
        self.end().map(|end| end.offset())
    }

    fn snapshot(&mut self, table: &str, context: &Context) -> Result<Box<dyn TableSnapshot>> {
        self.check()?;
        let (description, facts) = only(self.described(Some(table))?, table)?;
        let selecting = Selecting {
            server: self.server.clone(),
            name: table.to_owned(),
            table: qualified(&self.database, table),
            selection: Selection::whole(&description),
        };
        let count = if facts.rows < MIN_DIVIDED_ROWS { 1 } else { producers::parallelism(context) };
        // While the table is locked, each change of it that the log has is visible too.
        let (connections, end) = selecting.snapshots(count, || self.end())?;
        let (selecting, connections) = (Arc::new(selecting), Arc::new(Mutex::new(connections)));
        Ok(Box::new(KeyedTable { selecting, description, facts, offset: end.offset(), connections }))
    }

    fn stream(
        &mut self,
        position: &Position,
        tables: Vec<(Description, u64)>,
    ) -> Result<Box<dyn ChangeStream>> {
        let (end, identity) = (self.end()?, self.identity()?);
        if position.log.split(' ').next() != Some(&identity) || position.offset > end.offset() {
            return Err(gap("the server is another one, or its binlog was reset"));
        }
        let start = end.at(position.offset);
        let files = self.server.query::<Row>("SHOW BINARY LOGS")?;
        if files.iter().all(|row| row.get_opt::<String, _>(0).and_then(Result::ok) != Some(start.file())) {
            return Err(gap(format_args!("the server has purged {}", start.file())));
        }
        binlog::follow(&self.server, &self.database, (start, position), tables)
    }
}

/// A value of the first column of a key in SQL, if the server orders and compares such values alike.
fn key_literal(column: &Column, value: &Datum) -> Option<String> {
    let source_type = Some(column.source_type.as_str()).filter(|_| column.form == Form::Native)?;
    match (value, &column.data_type) {
        (Datum::Int(number), _) if INTEGERS.contains(&source_type) => Some(number.to_string()),
        (Datum::Bytes(bytes), Type::Binary) if BINARIES.contains(&source_type) => {
            Some(format!("X'{}'", hex::encode(bytes)))
        }
        (Datum::Bytes(bytes), _) if TEXTS.contains(&source_type) => {
            Some(text_literal(std::str::from_utf8(bytes).ok()?))
        }
        _ => None,
    }
}

impl TableSnapshot for KeyedTable {
    fn description(&self) -> &Description {
        &self.description
    }

    fn offset(&self) -> u64 {
        self.offset
    }

    /// A cursor is the last value of the key's first column that has been read.
    fn part(
        &mut self,
        cursor: Option<&str>,
        size_bytes: u64,
        context: &Context,
    ) -> Result<(Batches<'static>, Option<String>)> {
        let key = self.description.key.first().map(|position| &self.description.columns[*position]);
        let key =
            key.ok_or_else(|| Error::new(ErrorKind::Conflict, "the table has just lost its primary key"))?;
        let (name, connections) = (quoted(&key.name, '`'), std::mem::take(&mut *lock(&self.connections)));
        let rows = size_bytes / self.facts.row_bytes.max(MIN_ROW_BYTES) / connections.len().max(1) as u64;
        let (mut last, mut parts) = (cursor.map(str::parse::<Datum>).transpose()?, Vec::new());
        for mut connection in connections {
            let after = last.as_ref().and_then(|last| key_literal(key, last));
            let after = after.map_or_else(|| "TRUE".to_owned(), |last| format!("{name} > {last}"));
            let sql = format!(
                "SELECT {name} FROM {} WHERE {after} ORDER BY {name} LIMIT {rows}, 1",
                self.selecting.table
            );
            let found = connection
                .exec_first::<mysql::Value, _, _>(sql, ())
                .map_err(|cause| self.selecting.server.failure(cause))?;
            let end = match found.map(|value| types::value(key, value)) {
                Some(Ok(Value::Scalar(value))) => key_literal(key, &value).map(|literal| (value, literal)),
                _ => None,
            };
            let until =
                end.as_ref().map(|(_, literal)| format!(" AND {name} <= {literal}")).unwrap_or_default();
            parts.push((connection, Some(after + &until)));
            last = end.map(|(value, _)| value);
            if last.is_none() {
                break;
            }
        }
        if parts.is_empty() {
            return Err(Error::new(ErrorKind::Conflict, "the table's snapshot has been lost"));
        }
        let idle = self.connections.clone();
        let rows =
            self.selecting.start(parts, Arc::new(move |connection| lock(&idle).push(connection)), context)?;
        Ok((rows.execute(context)?, last.map(|last| last.to_string())))
    }
}
