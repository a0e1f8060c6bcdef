//! A hidden table with, for each key that was ever seen, the place in the source's log of its last event.

use std::collections::{BTreeMap, HashMap, HashSet};

use lakebed_catalog::{Report, hidden};
use lakebed_format::{Error, Field, Result, Type, col};
use lakebed_table::engine::EngineTransaction;
use lakebed_table::{Alteration, KeyMode, Table, Transaction};
use lakebed_txlog::ObjectId;

use super::position::Position;

/// The key under which the last truncate has its place. Those of rows are JSON objects.
pub(super) const TRUNCATE: &str = "";
const SOURCE_MILLIS: &str = "source_millis";
/// MySQL dates a change by the start of its statement, which may have waited for the change before it.
const MAX_TIME_INVERSION_MILLIS: u64 = 60_000;

/// How far one key has come.
#[derive(Clone, Default)]
pub(super) struct Standing {
    pub position: Option<String>,
    pub is_snapshot: bool,
    pub source_millis: Option<u64>,
    /// By field id, the places of the values that later events have left out as unchanged.
    pub older: BTreeMap<u32, String>,
}

impl Standing {
    /// Moves on to an event at `position`.
    pub fn advance(&mut self, position: &Position) {
        self.position.clone_from(&position.text);
        self.is_snapshot = position.is_snapshot;
        self.source_millis = position.source_millis;
    }

    /// Refuses an event that looks stale although it happened later. Skipping it would lose a change.
    pub fn check_same_log(&self, position: &Position) -> Result<()> {
        let is_other_file = (position.file.as_ref().zip(self.position.as_ref()))
            .is_some_and(|(file, last)| !last.starts_with(file));
        let allowed_millis = if is_other_file { 0 } else { MAX_TIME_INVERSION_MILLIS };
        let is_later = (self.source_millis.zip(position.source_millis))
            .is_some_and(|(last, now)| now.saturating_sub(last) > allowed_millis);
        if is_later && !position.is_approximate && self.is_past(position) {
            return Err(Error::invalid(
                "the event happened after the last one of its key, but has an earlier place in the source's \
                 log; if that log has started anew, as after a failover, the mirror needs a new pipe",
            ));
        }
        Ok(())
    }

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
            (SOURCE_MILLIS, Type::BigInt),
        ];
        let options = || Ok(hidden::options(&columns)?.primary_key(["key"], KeyMode::Enforced));
        let table = hidden::find_or_create(transaction, pipe, "positions", options)?;
        if table.schema().field(SOURCE_MILLIS).is_ok() {
            return Ok(Self(table));
        }
        // The column is optional in the format.
        let alteration = Alteration::add_column(Field::new(SOURCE_MILLIS, Type::BigInt), None);
        transaction.alter(&table, alteration).map(Self)
    }

    /// Those of `keys` that were seen, and the last truncate.
    pub fn find(&self, keys: &[String]) -> Result<HashMap<String, Standing>> {
        let keys = Report::of(keys.iter().map(String::as_str).chain([TRUNCATE]))
            .text("key", |key| (*key).to_owned());
        let standing = |row: &hidden::Row<'_>| Standing {
            position: Some(row.text("position")),
            is_snapshot: row.number("is_snapshot") != 0,
            source_millis: u64::try_from(row.number(SOURCE_MILLIS)).ok().filter(|millis| *millis != 0),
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
            .text("older", |(_, standing)| serde_json::to_string(&standing.older).ok())
            .number(SOURCE_MILLIS, |(_, standing)| standing.source_millis);
        transaction.upsert_keeping(&self.0, [rows.finish()].into_iter(), &[]).map(drop)
    }
}
