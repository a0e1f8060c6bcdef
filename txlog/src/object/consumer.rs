//! The objects that consume a table's changes: streams and derived tables. Each notes how far it has come.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Kind, Object, ObjectId, Version, ViewDefinition};

/// A place in the changes of one table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamDefinition {
    /// The table.
    pub table: ObjectId,
    /// The changes up to this version are consumed.
    pub offset: Version,
    /// Whether it gives rows as first inserted, and no net changes.
    pub is_append_only: bool,
    /// Whether the rows at `offset` are yet to be given, as inserted.
    pub has_initial_rows: bool,
}

/// What makes a table the result of a query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Derivation {
    /// The query.
    pub query: ViewDefinition,
    /// The columns that it sees of each table and view that it names: those that they had when it was written.
    pub source_columns: BTreeMap<String, Vec<String>>,
    /// Whether the types of the columns are the query's, and follow it.
    pub is_typed_by_query: bool,
    /// The zone in which it runs.
    pub time_zone: String,
    /// Whether it is a materialized view, and no dynamic table.
    pub is_view: bool,
    /// Whether it may answer other queries.
    pub may_answer: bool,
    /// The time from one scheduled refresh to the next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval_micros: Option<i64>,
    /// Whether only a statement that names it refreshes it.
    pub is_suspended: bool,
    /// The tables that its rows were computed from, and their versions.
    pub offsets: BTreeMap<ObjectId, Version>,
    /// A digest of the plan that computed them, if they follow from `offsets` alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// The last attempt to refresh it.
    pub refresh: Refresh,
}

/// One attempt to refresh a derived table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refresh {
    /// When it began, in microseconds since 1970.
    pub start_micros: i64,
    /// When it was ready to commit.
    pub end_micros: i64,
    /// Why it ran.
    pub trigger: Trigger,
    /// What came of it.
    pub outcome: Outcome,
    /// The rows that it added.
    pub rows_inserted: u64,
    /// The rows that it took out.
    pub rows_deleted: u64,
}

/// What started a [`Refresh`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// The table was created.
    #[default]
    Initial,
    /// A statement.
    Manual,
    /// An interval passed.
    Scheduled,
}

/// How a [`Refresh`] ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// No source had changed.
    #[default]
    NoData,
    /// It applied the changes.
    Incremental,
    /// It ran the whole query.
    Full {
        /// Why.
        reason: String,
    },
    /// It changed nothing.
    Failed {
        /// The error.
        message: String,
        /// How many have failed in a row.
        attempts: u32,
    },
}

impl Object {
    /// Its derivation, if it is a dynamic table or a materialized view.
    pub fn derivation(&self) -> Option<&Derivation> {
        self.as_table()?.derivation.as_deref()
    }

    /// The same, to be changed.
    pub fn derivation_mut(&mut self) -> Option<&mut Derivation> {
        if let Kind::Table(table) = &mut self.kind { table.derivation.as_deref_mut() } else { None }
    }

    /// The tables whose changes it consumes, and the versions up to which it has.
    pub fn offsets(&self) -> BTreeMap<ObjectId, Version> {
        match &self.kind {
            Kind::Stream(stream) => [(stream.table, stream.offset)].into(),
            _ => self.derivation().map(|derivation| derivation.offsets.clone()).unwrap_or_default(),
        }
    }
}
