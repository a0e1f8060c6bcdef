//! Debezium's change events in JSON, with or without their schemas.

use std::sync::Arc;

use lakebed_files::values::Cell;
use lakebed_files::values::json::{self, Members};
use lakebed_format::{Error, Result};

use super::position::Position;
use super::schema::Schema;

/// Some columns of a row.
#[derive(Clone)]
pub(super) struct Row<'a> {
    pub values: Members<'a>,
    pub schema: Option<Arc<Schema>>,
}

impl Row<'_> {
    pub fn schema_of(&self, column: &str) -> Option<Arc<Schema>> {
        self.schema.as_ref()?.field(column).cloned()
    }
}

pub(super) enum Change<'a> {
    /// The row afterwards, and perhaps before.
    Put(Row<'a>, Option<Row<'a>>),
    /// Rows of which one has the key.
    Delete(Vec<Row<'a>>),
    Truncate,
    Nothing,
}

pub(super) struct Event<'a> {
    pub change: Change<'a>,
    pub position: Position,
}

/// It remembers the last schemas, which most events repeat.
#[derive(Default)]
pub(super) struct Parser<'a>(Vec<(&'a str, Arc<Schema>)>);

pub(super) fn member<'a>(members: &Members<'a>, name: &str) -> Option<Cell<'a>> {
    members.iter().find(|(key, value)| key == name && !value.is_null()).map(|(_, value)| *value)
}

fn object(text: &str) -> Result<Members<'_>> {
    json::members(text).ok_or_else(|| Error::invalid(json::flaw(text)))
}

impl<'a> Parser<'a> {
    /// The payload and its schema, unless it is null.
    fn unwrapped(&mut self, text: Option<&'a str>) -> Result<Option<Row<'a>>> {
        let Some(text) = text.map(str::trim).filter(|text| !["", "null"].contains(text)) else {
            return Ok(None);
        };
        let members = object(text)?;
        if members.iter().all(|(key, _)| key != "payload")
            || members.iter().any(|(key, _)| key != "payload" && key != "schema")
        {
            return Ok(Some(Row { values: members, schema: None }));
        }
        let schema = member(&members, "schema").map(|schema| self.schema(schema.raw)).transpose()?;
        member(&members, "payload")
            .map(|payload| Ok(Row { values: object(payload.raw)?, schema }))
            .transpose()
    }

    fn schema(&mut self, text: &'a str) -> Result<Arc<Schema>> {
        if let Some((_, schema)) = self.0.iter().rev().take(4).find(|(other, _)| *other == text) {
            return Ok(schema.clone());
        }
        let schema: Arc<Schema> = serde_json::from_str(text)
            .map_err(|cause| Error::invalid(format!("its schema is not one of Kafka Connect: {cause}")))?;
        self.0.push((text, schema.clone()));
        Ok(schema)
    }

    pub fn event(&mut self, key: Option<&'a str>, value: Option<&'a str>) -> Result<Event<'a>> {
        let Some(Row { values: envelope, schema }) = self.unwrapped(value)? else {
            // In a file or in an envelope, a tombstone always follows its delete.
            let key = self.unwrapped(key.filter(|_| value.is_none()))?;
            return Ok(Event {
                change: key.map_or(Change::Nothing, |key| Change::Delete(vec![key])),
                position: Position::default(),
            });
        };
        let row = |name: &str| {
            let schema = schema.as_ref().and_then(|schema| schema.field(name)).cloned();
            member(&envelope, name)
                .map(|row| {
                    object(row.raw).map(|values| Row { values, schema }).map_err(|error| error.within(name))
                })
                .transpose()
        };
        let operation = member(&envelope, "op")
            .map(Cell::text)
            .ok_or_else(|| Error::invalid("it is no change event: it has no op"))?;
        let change = match &*operation {
            "c" | "u" | "r" => Change::Put(
                row("after")?.ok_or_else(|| Error::invalid("the event has no after"))?,
                row("before")?,
            ),
            "d" => {
                Change::Delete(row("before")?.into_iter().chain(self.unwrapped(key).ok().flatten()).collect())
            }
            "t" => Change::Truncate,
            "m" => Change::Nothing,
            other => return Err(Error::invalid(format!("the op '{other}' is none of c, u, d, r, t and m"))),
        };
        let position =
            row("source")?.map(|source| Position::of(&envelope, &source.values)).unwrap_or_default();
        Ok(Event { change, position })
    }
}
