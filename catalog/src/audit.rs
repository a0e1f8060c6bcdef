//! The audit of logins, changes of access and refusals. It is a table of the nested lake, so that a refused query
//! adds no version to the lake itself.

use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_format::{Cancellation, Error, ErrorKind, Resources, Result, Schema, lock};
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTransaction};
use lakebed_table::{Lake, Table, TableOptions};

use crate::access::Entity;
use crate::hidden;
use crate::memory::{Identity, Memory};
use crate::report::Report;

const TABLE: &str = "audit";
const RETENTION: &str = "400 days";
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

fn to_batch(
    events: &[Event],
    now_micros: i64,
    workspace: impl Fn(&Identity) -> Option<String>,
) -> Result<RecordBatch> {
    let word = |kind| match kind {
        EventKind::Login => "login",
        EventKind::FailedLogin => "failed login",
        EventKind::Change => "change",
        EventKind::Refusal => "refusal",
    };
    let shortened = |text: &str| String::from_iter(text.chars().take(MAX_DETAIL_CHARACTERS));
    Report::of(events)
        .instant("time", &Arc::from("UTC"), |_| now_micros)
        .text("user_name", |event| event.user.as_deref().map(shortened))
        .text("workspace", |event| workspace(&event.identity))
        .text("event", |event| word(event.kind).to_owned())
        .text("detail", |event| shortened(&event.detail))
        .text("user_id", |event| event.identity.user.as_ref().map(|id| id.0.to_string()))
        .finish()
}

/// The audit with no rows.
pub(crate) fn empty() -> Result<RecordBatch> {
    to_batch(&[], 0, |_| None)
}

fn system_lake(lake: &Lake, memory: &Memory, creates: bool) -> Result<Option<Lake>> {
    let mut known = lock(&memory.0.system_lake);
    if known.is_none() {
        *known = lake.system_lake(creates)?;
    }
    Ok(known.as_ref().map(|system| system.with_resources(lake.resources().clone())))
}

/// The table of the audit, once anything has been recorded.
pub(crate) fn table(lake: &Lake, memory: &Memory) -> Result<Option<Table>> {
    match system_lake(lake, memory, false)?.map(|system| system.table(TABLE)).transpose() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        table => table,
    }
}

fn append(lake: &Lake, memory: &Memory, events: &[Event]) -> Result<()> {
    // What has happened is recorded even if its statement was cancelled meanwhile.
    let lake =
        lake.with_resources(Resources { cancellation: Cancellation::default(), ..lake.resources().clone() });
    let snapshot = lake.snapshot()?;
    let entities = memory.0.state.all::<Entity>(&snapshot, snapshot.version())?;
    let rows = to_batch(events, lake.now_micros(), |identity| {
        Some(entities.get(&identity.workspace)?.name.clone())
    })?;
    let system =
        system_lake(&lake, memory, true)?.ok_or_else(|| Error::unsupported("an audit in this store"))?;
    let appended = system.transact(|transaction| {
        if transaction.snapshot().object(&TABLE.into(), 3).is_err() {
            let options = TableOptions::new(Schema::from_arrow(&rows.schema())?);
            transaction.create_table(
                TABLE,
                options.property("ttl.column", "time").property("ttl.duration", RETENTION),
            )?;
        }
        transaction.set_operation("AUDIT");
        hidden::append(transaction, &transaction.table(TABLE)?, &rows)
    });
    appended.map(drop)
}

/// Adds `events` to the audit of `lake`, in one commit. They have happened, so a failure here is only a warning.
pub fn record(lake: &Lake, memory: &Memory, events: &[Event]) {
    if !events.is_empty()
        && let Err(error) = append(lake, memory, events)
    {
        tracing::warn!(%error, "an event was not added to the audit");
    }
}
