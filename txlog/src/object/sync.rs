//! Syncs, which keep tables equal to those of an external catalog.

use serde::{Deserialize, Serialize};

use crate::ObjectId;

/// The property of a table that a sync fills. It has the sync's id, a slash, and the table's own id.
pub const SYNC_PROPERTY: &str = "sync.id";

/// A sync. What it knows of each table is in a hidden table of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SyncDefinition {
    /// The external catalog that it reads.
    pub catalog: ObjectId,
    /// The schema in that catalog.
    pub schema: String,
    /// The tables that it takes. With none, it takes all tables of the schema.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<String>,
    /// The tables that it leaves out of those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<String>,
    /// The schema of this lake that gets the tables.
    pub target: ObjectId,
    /// How it learns of changes.
    pub mode: SyncMode,
    /// The time between its runs, if that was stated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval_micros: Option<i64>,
    /// Whether it waits to be resumed.
    pub is_paused: bool,
    /// Why its last step failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// How far it has come.
    pub progress: SyncProgress,
}

/// How a sync learns of changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SyncMode {
    /// It copies all rows each time.
    Full,
    /// It copies the rows in which this column has risen.
    Incremental(String),
    /// It follows the source's log, where it has this name.
    Cdc(String),
}

/// How far a sync has come. It is committed with the rows that it tells of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SyncProgress {
    /// The number of its commits.
    pub commits: u64,
    /// The number of rows that it has copied, changed or deleted.
    pub rows: u64,
    /// The number of tables whose copy is not in place yet.
    pub pending_tables: u32,
    /// The tables have all transactions of the source before this position. Without one, all are copied anew.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<LogPosition>,
    /// The last time at which the source is known to have been as the tables are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub synced_micros: Option<i64>,
    /// How long after that time the tables were so.
    pub lag_micros: i64,
}

/// A place between two transactions in the log of a source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogPosition {
    /// It rises along the log.
    pub offset: u64,
    /// What tells this log from another with the same offsets, such as that of a server which was set up anew.
    pub log: String,
}
