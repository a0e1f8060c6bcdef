//! A hidden table with, for each key that was ever seen, the place in the source's log of its last event.

use std::collections::{BTreeMap, HashMap, HashSet};

use lakebed_format::{Result, Type, col};
use lakebed_table::{KeyMode, Table, Transaction};
use lakebed_txlog::ObjectId;

use super::position::Position;
use crate::hidden;
use crate::sources::Report;

/// The key under which the last truncate has its place. Those of rows are JSON objects.
pub(super) const TRUNCATE: &str = "";

/// How far one key has come.
#[derive(Clone, Default)]
pub(super) struct Standing {
    pub position: Option<String>,
    pub is_snapshot: bool,
    /// By field id, the places of the values that later events have left out as unchanged.
    pub older: BTreeMap<u32, String>,
}

impl Standing {
    /// Whether an event at `position` is stale.
    pub fn is_past(&self, position: &Position) -> bool {
        // A transaction that was open during a snapshot wrote before its place, and is not in it.
        let is_missed =
            self.is_snapshot && !position.is_snapshot && position.committed_after >= self.position;
        position.text.is_some() && position.text < self.position && !is_missed
    }
}

pub(super) struct Positions(Table);

impl Positions {
    pub fn open(transaction: &mut Transaction, pipe: ObjectId) -> Result<Self> {
        let columns = [
            ("key", Type::String),
            ("position", Type::String),
            ("is_snapshot", Type::BigInt),
            ("older", Type::String),
        ];
        let options = || Ok(hidden::options(&columns)?.primary_key(["key"], KeyMode::Enforced));
        hidden::find_or_create(transaction, pipe, "positions", options).map(Self)
    }

    /// Those of `keys` that were seen, and the last truncate.
    pub fn find(&self, keys: &[String]) -> Result<HashMap<String, Standing>> {
        let keys = Report::of(keys.iter().map(String::as_str).chain([TRUNCATE]))
            .text("key", |key| (*key).to_owned());
        let standing = |row: &hidden::Row<'_>| Standing {
            position: Some(row.text("position")),
            is_snapshot: row.number("is_snapshot") != 0,
            older: serde_json::from_str(&row.text("older")).unwrap_or_default(),
        };
        let mut found = HashMap::new();
        for batch in self.0.get(keys.finish()?)? {
            found.extend(hidden::rows(&batch?).map(|row| (row.text("key"), standing(&row))));
        }
        Ok(found)
    }

    pub fn keys_after(&self, position: &str) -> Result<HashSet<String>> {
        let mut keys = HashSet::new();
        for batch in self.0.scan().select(["key"]).filter(col("position").gt(position)).read()? {
            keys.extend(hidden::rows(&batch?).map(|row| row.text("key")));
        }
        Ok(keys)
    }

    pub fn note<'a>(
        &self,
        transaction: &mut Transaction,
        standings: impl Iterator<Item = (&'a str, &'a Standing)>,
    ) -> Result<()> {
        let rows = Report::of(standings.filter(|(_, standing)| standing.position.is_some()))
            .text("key", |(key, _)| (*key).to_owned())
            .text("position", |(_, standing)| standing.position.clone())
            .number("is_snapshot", |(_, standing)| u64::from(standing.is_snapshot))
            .text("older", |(_, standing)| serde_json::to_string(&standing.older).ok());
        transaction.upsert_keeping(&self.0, [rows.finish()].into_iter(), &[]).map(drop)
    }
}
