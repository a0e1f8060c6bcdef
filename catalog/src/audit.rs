//! The audit of logins, changes of access and refusals. It is a table of the nested lake, so that a refused query
//! adds no version to the lake itself.

use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_format::Result;
use lakebed_table::{Lake, Table};

use crate::access::{Entity, Identity};
use crate::nested::{NestedLake, NestedTable, uncancelled};
use crate::report::Report;
use crate::state::Cache;

const TABLE: NestedTable = NestedTable { name: "audit", time_column: "time", retention: "400 days" };
/// A message can quote a long name, which is the user's to choose.
const MAX_DETAIL_CHARACTERS: usize = 2000;

/// What the audit records.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventKind {
    /// A session has become a user's.
    Login,
    /// Somebody has given a wrong name, password or token.
    FailedLogin,
    /// A statement that changes who may do what has committed.
    Change,
    /// A statement was refused.
    Refusal,
}

/// One row of the audit.
#[derive(Clone, Debug)]
pub struct Event {
    /// What happened.
    pub kind: EventKind,
    /// Who did it, and in which workspace.
    pub identity: Identity,
    /// The name of that user.
    pub user: Option<String>,
    /// The statement's message or its error. It has no secret.
    pub detail: String,
}

fn to_batch(events: &[(i64, Event)], workspace: impl Fn(&Identity) -> Option<String>) -> Result<RecordBatch> {
    let word = |kind| match kind {
        EventKind::Login => "login",
        EventKind::FailedLogin => "failed login",
        EventKind::Change => "change",
        EventKind::Refusal => "refusal",
    };
    let shortened = |text: &str| String::from_iter(text.chars().take(MAX_DETAIL_CHARACTERS));
    Report::of(events)
        .instant("time", &Arc::from("UTC"), |(micros, _)| *micros)
        .text("user_name", |(_, event)| event.user.as_deref().map(shortened))
        .text("workspace", |(_, event)| workspace(&event.identity))
        .text("event", |(_, event)| word(event.kind).to_owned())
        .text("detail", |(_, event)| shortened(&event.detail))
        .text("user_id", |(_, event)| event.identity.user.as_ref().map(|id| id.0.to_string()))
        .finish()
}

/// The audit with no rows.
pub(crate) fn empty() -> Result<RecordBatch> {
    to_batch(&[], |_| None)
}

/// The table of the audit, once anything has been recorded.
pub(crate) fn table(lake: &Lake, nested: &NestedLake) -> Result<Option<Table>> {
    nested.table(lake, &TABLE)
}

/// Adds events to the audit in one commit. Each has its time in microseconds.
pub(crate) fn append(lake: &Lake, nested: &NestedLake, state: &Cache, events: &[(i64, Event)]) -> Result<()> {
    let lake = uncancelled(lake);
    let snapshot = lake.snapshot()?;
    let entities = state.all::<Entity>(&snapshot, snapshot.version())?;
    let rows = to_batch(events, |identity| Some(entities.get(&identity.workspace)?.name.clone()))?;
    nested.append(&lake, &TABLE, &rows)
}
