//! The objects through which outside data comes in: external tables and pipes.

use std::collections::BTreeMap;

use lakebed_format::Field;
use serde::{Deserialize, Serialize};

use crate::ObjectId;

/// Files elsewhere that are read as a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExternalTable {
    /// `csv`, `json`, `parquet` or `iceberg`.
    pub format: String,
    /// An absolute path, a URL or a pattern.
    pub location: String,
    /// How the files are written.
    pub options: Vec<(String, String)>,
    /// None if they are those of the files.
    pub columns: Vec<Field>,
}

/// A COPY that is repeated for what is new. The pipe's properties are its options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PipeDefinition {
    /// The statement.
    pub sql: String,
    /// The catalog and the schema in which its unqualified names are looked up.
    pub context: [String; 2],
    /// The zone in which it runs.
    pub time_zone: String,
    /// The table that it loads.
    pub table: ObjectId,
    /// Whether it waits to be resumed.
    pub is_paused: bool,
    /// Why its last batch failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// For each `topic/partition`, how far it was read.
    pub offsets: BTreeMap<String, Offset>,
}

/// A place in one partition of a Kafka topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offset {
    /// The next to read.
    pub next: i64,
    /// The time of the last message taken, by which a topic that was made anew is told apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_millis: Option<i64>,
    /// The offset of that message, unless it is the one just before `next`. A transaction's marker has an
    /// offset too, and is no message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_offset: Option<i64>,
}

impl Offset {
    /// The offset and the time of the last message taken, if it had a time.
    pub fn last_message(&self) -> Option<(i64, i64)> {
        Some((self.last_offset.unwrap_or(self.next - 1), self.last_millis?))
    }

    /// The place `next`, after a last message with an offset and a time.
    pub fn new(next: i64, last_message: Option<(i64, i64)>) -> Self {
        Self {
            next,
            last_millis: last_message.map(|(_, millis)| millis),
            last_offset: last_message.map(|(offset, _)| offset).filter(|offset| offset + 1 != next),
        }
    }
}
