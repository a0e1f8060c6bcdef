//! The changes of a table: through `table_changes`, and through a stream.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, TimeUnit};
use lakebed_catalog::{Catalog, Need};
use lakebed_format::convert::{convert, native_values, value_text};
use lakebed_format::{Error, Result};
use lakebed_syntax::{ObjectKind, Privileges, parse_path};
use lakebed_table::engine::{CHANGE_COLUMNS, EngineTable};
use lakebed_table::{ChangeMode, Table, Version};
use lakebed_txlog::{Kind, Object, StreamDefinition};

use super::texts;
use crate::logical::Relation;
use crate::planner::Planner;

const USAGE: &str = "table_changes takes a table's name, a version or a timestamp, perhaps a later one, and perhaps 'ORIGINAL'";

/// Refuses a table whose changes would have a column twice.
pub fn check_followable(table: &Table) -> Result<()> {
    CHANGE_COLUMNS.iter().find(|name| table.schema().field(name).is_ok()).map_or(Ok(()), |name| {
        Err(Error::invalid(format!(
            "table {} has a column {name}, as its changes have; rename that column",
            table.object().name
        )))
    })
}

/// The changes that lead from an earlier version to `table`.
pub(crate) struct ChangeRange {
    pub table: Table,
    pub from: Version,
    pub mode: ChangeMode,
    pub has_initial_rows: bool,
}

fn changes(table: &Table, from: Version, mode: ChangeMode, has_initial_rows: bool) -> Result<ChangeRange> {
    check_followable(table)?;
    Ok(ChangeRange { table: table.clone(), from, mode, has_initial_rows })
}

pub(crate) fn table_changes(planner: &Planner, arguments: &[ArrayRef]) -> Result<ChangeRange> {
    let word = |value: &ArrayRef| texts(value).unwrap_or_default().concat().to_uppercase();
    let (mode, arguments) = match arguments.split_last().map(|(last, rest)| (word(last), rest)) {
        Some((word, rest)) if word == "ORIGINAL" => (ChangeMode::Original, rest),
        Some((word, rest)) if word == "APPEND_ONLY" => (ChangeMode::AppendOnly, rest),
        Some((word, rest)) if word == "STANDARD" => (ChangeMode::Standard, rest),
        _ => (ChangeMode::Standard, arguments),
    };
    let (name, from, to) = match arguments {
        [name, from, to @ ..] if to.len() <= 1 && name.data_type().is_string() => (name, from, to.first()),
        _ => return Err(Error::invalid(USAGE)),
    };
    let table = planner
        .catalog
        .committed(&planner.catalog.table(&parse_path(&texts(name)?.concat())?, Privileges::SELECT)?);
    let (from, to) =
        (version(planner, &table, from)?, to.map_or(Ok(table.version()), |to| version(planner, &table, to))?);
    let created = table.view().created()?.0;
    let last = if to < created || to == table.version() { table.clone() } else { table.at_version(to)? };
    table.at_version(from.max(created))?;
    if from > to {
        return Err(Error::invalid(format!("changes go forward, and version {from} is after version {to}")));
    }
    changes(&last, if to < created { last.version() } else { from.min(last.version()) }, mode, false)
}

/// The rows of one table that a branch has changed.
pub(super) fn branch_rows(planner: &Planner, branch: &ArrayRef, table: &ArrayRef) -> Result<Relation> {
    let feed =
        planner.catalog.branch_rows(&texts(branch)?.concat(), &parse_path(&texts(table)?.concat())?)?;
    match feed.own_fields().iter().find(|own| feed.schema.field(&own.name).is_ok()) {
        Some(own) => Err(Error::invalid(format!(
            "the table has a column {}, as its changes have; rename that column",
            own.name
        ))),
        None => Ok(Relation::Changes(Box::new(feed))),
    }
}

/// The version that a number, a tag or an instant stands for.
fn version(planner: &Planner, table: &Table, point: &ArrayRef) -> Result<Version> {
    let text = if point.logical_null_count() > 0 { "NULL".to_owned() } else { value_text(point, 0) };
    let text = text.trim_matches('\'');
    if let Some(version) =
        text.parse().map(Version).ok().or_else(|| table.tags().get(&text.to_lowercase()).copied())
    {
        return Ok(version);
    }
    let instant =
        convert(point, &DataType::Timestamp(TimeUnit::Microsecond, Some(planner.time_zone.clone())));
    let instant = instant.ok().filter(|instant| instant.is_valid(0) && !point.data_type().is_numeric());
    let micros = native_values::<i64>(
        &instant.ok_or_else(|| Error::invalid(format!("{USAGE}; {text} is none of them")))?,
    )[0];
    if micros < table.view().created()?.1 {
        Ok(Version(0))
    } else {
        table.at_time(micros).map(|then| then.version())
    }
}

/// The table that a stream follows, if the principal has what `need` asks of that too.
pub fn stream_table(catalog: &Catalog, name: &str, stream: &StreamDefinition, need: Need) -> Result<Table> {
    catalog.table_with_id(stream.table, need)?.ok_or_else(|| {
        let dropped = catalog.dropped_tables(Need::Sight).into_iter().find(|(dropped, _)| dropped.object.id == stream.table);
        match dropped {
            Some((dropped, _)) => Error::not_found(format!(
                "the table {} of stream {name} was dropped or replaced; UNDROP it, or start anew with CREATE OR REPLACE TABLE STREAM",
                dropped.object.name
            )),
            None if !catalog.is_unrestricted() => Error::denied(format!("stream {name} needs SELECT on its table too, unless that was dropped")),
            None => Error::not_found(format!("the table of stream {name} was dropped; start anew with CREATE OR REPLACE TABLE STREAM")),
        }
    })
}

/// What `object` has yet to give. Throughout a transaction, that is what it had at the start.
pub(crate) fn stream_changes(catalog: &Catalog, object: &Object) -> Result<ChangeRange> {
    let Kind::Stream(stream) = &catalog.before_transaction(object).kind else {
        return Err(Error::invalid(format!("{} is no stream", object.name)));
    };
    let table = catalog.committed(&stream_table(catalog, &object.name, stream, Privileges::SELECT.into())?);
    if !table.has_changes_after(stream.offset)? {
        return Err(Error::expired(format!(
            "stream {} is stale: it lagged past the max_stream_lag of table {}, whose changes after version {} are gone; start anew with CREATE OR REPLACE TABLE STREAM",
            object.name,
            table.object().name,
            stream.offset
        )));
    }
    let mode = if stream.is_append_only { ChangeMode::AppendOnly } else { ChangeMode::Standard };
    changes(&table, stream.offset, mode, stream.has_initial_rows)
}

/// Whether the table of the stream `name` has changed since the stream was consumed. The changes may cancel out.
pub(crate) fn stream_has_data(catalog: &Catalog, name: &str) -> Result<bool> {
    let stream = catalog.find(ObjectKind::Stream, &parse_path(name)?, Privileges::SELECT)?;
    let ChangeRange { table, from, has_initial_rows, .. } = stream_changes(catalog, stream)?;
    Ok(has_initial_rows || !table.is_unchanged_since(from)?)
}
