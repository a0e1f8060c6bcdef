//! What a sync knows of each of its tables. It is kept in a hidden table, and committed with the rows.

use std::collections::{BTreeMap, BTreeSet};

use lakebed_catalog::{Report, hidden};
use lakebed_connect::changes::Description;
use lakebed_format::{Datum, Error, Result, Type};
use lakebed_table::engine::EngineTransaction;
use lakebed_table::{KeyMode, Snapshot, Transaction};
use lakebed_txlog::ObjectId;
use serde::{Deserialize, Serialize};

const NAME: &str = "tables";

/// One table of the source.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct TableState {
    /// The table of this lake that users read, once there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<ObjectId>,
    pub phase: Phase,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    /// It must be copied.
    #[default]
    Waiting,
    /// It is being copied into a hidden table.
    Staged(Stage),
    /// It gets the log's changes from the offset `from` on.
    Following { description: Description, from: u64 },
    /// It was copied by a query.
    Queried(Mark),
    /// The source no longer has it.
    Gone,
}

/// A copy that users do not see yet.
///
/// If it was interrupted, its parts are from several snapshots, between the offsets `from` and `until`. Applying the
/// changes between those again does no harm, and makes the rows those of one moment.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Stage {
    pub table: ObjectId,
    pub description: Description,
    pub from: u64,
    pub until: u64,
    /// Where the copy goes on, unless it has all rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

/// What the last query of a table has found.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    /// What tells the source's table from another with the same name and columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<String>,
    /// The sum of the hashes of its rows, in hexadecimal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The table has all rows whose rising column is below this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settled: Option<Datum>,
    /// A greater value, which is settled once these transactions of the source have ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsettled: Option<(Datum, BTreeSet<String>)>,
}

/// The states of all tables, by their names at the source.
#[derive(Default)]
pub(super) struct States {
    all: BTreeMap<String, TableState>,
    changed: BTreeSet<String>,
}

impl Phase {
    /// Whether the table's rows are not in place yet.
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Waiting | Self::Staged(_))
    }
}

impl States {
    pub fn load(snapshot: &Snapshot, sync: ObjectId) -> Result<Self> {
        let mut states = Self::default();
        let Some(table) = hidden::find(snapshot, sync, NAME)? else { return Ok(states) };
        for batch in table.scan().read()? {
            for row in hidden::rows(&batch?) {
                let state = serde_json::from_str(&row.text("state"));
                let state = state.map_err(|cause| Error::corrupt(format!("the state of a sync: {cause}")))?;
                states.all.insert(row.text("name"), state);
            }
        }
        Ok(states)
    }

    pub fn all(&self) -> &BTreeMap<String, TableState> {
        &self.all
    }

    /// The state of a table, to change it. A table that had none is waiting.
    pub fn edit(&mut self, name: &str) -> &mut TableState {
        self.changed.insert(name.to_owned());
        self.all.entry(name.to_owned()).or_default()
    }

    pub fn remove(&mut self, name: &str) {
        self.changed.insert(name.to_owned());
        self.all.remove(name);
    }

    pub fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Adds the changes so far to `transaction`.
    pub fn store(&mut self, transaction: &mut Transaction, sync: ObjectId) -> Result<()> {
        if self.changed.is_empty() {
            return Ok(());
        }
        let options = || {
            let columns = hidden::options(&[("name", Type::String), ("state", Type::String)])?;
            Ok(columns.primary_key(["name"], KeyMode::Enforced))
        };
        let (kept, removed): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.changed).into_iter().partition(|name| self.all.contains_key(name));
        let table = hidden::find_or_create(transaction, sync, NAME, options)?;
        transaction.delete_keys_from(
            &table,
            [Report::of(removed).text("name", String::clone).finish()].into_iter(),
        )?;
        let state = |name: &String| serde_json::to_string(&self.all[name]).ok();
        let rows = Report::of(kept).text("name", String::clone).text("state", state).finish();
        let table = hidden::find_or_create(transaction, sync, NAME, options)?;
        transaction.upsert_keeping(&table, [rows].into_iter(), &[]).map(drop)
    }
}
