//! Creating streams, and consuming them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::DataType;
use lakebed_catalog::Need;
use lakebed_format::{Error, Result, same_name};
use lakebed_plan::sources::check_followable;
use lakebed_plan::{Executable, Planner};
use lakebed_query::{Expr, Plan, ScalarFunction};
use lakebed_syntax::{ObjectKind, Path, Privileges, Properties};
use lakebed_table::Transaction;
use lakebed_table::engine::{CHANGE_COLUMNS, ChangeKind, EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_txlog::{Action, Kind, Object, StreamDefinition};
use sqlparser::ast::TableVersion;

pub(super) const MODE: &str = "table_stream_mode";
pub(super) const INITIAL_ROWS: &str = "show_initial_rows";

pub(super) fn definition(
    planner: &Planner,
    table: &Path,
    version: Option<&TableVersion>,
    properties: &Properties,
) -> Result<StreamDefinition> {
    let now = planner
        .catalog
        .table_of(planner.catalog.find(ObjectKind::Table, table, Need::Sight)?, Privileges::SELECT)?;
    let then = planner.table_as_of(&planner.catalog.name(table, 3), version)?;
    if now.object().id != then.object().id {
        return Err(Error::invalid(format!(
            "at version {}, {} was another table",
            then.version(),
            table.join(".")
        )));
    }
    check_followable(&now)?;
    if !now.has_changes_after(then.version())? {
        return Err(Error::expired(format!(
            "the changes of table {} after version {} are no longer retained",
            now.object().name,
            then.version()
        )));
    }
    let (mut is_append_only, mut has_initial_rows) = (false, false);
    for (key, value) in properties {
        let choice = |[no, yes]: [&str; 2]| match value.to_uppercase() {
            value if value == no || value == yes => Ok(value == yes),
            _ => Err(Error::invalid(format!("{} must be {no} or {yes}, not '{value}'", key.to_uppercase()))),
        };
        match key.as_str() {
            MODE => is_append_only = choice(["STANDARD", "APPEND_ONLY"])?,
            INITIAL_ROWS => has_initial_rows = choice(["FALSE", "TRUE"])?,
            _ => {
                return Err(Error::invalid(format!(
                    "a stream has no property {key}; it has TABLE_STREAM_MODE and SHOW_INITIAL_ROWS"
                )));
            }
        }
    }
    Ok(StreamDefinition {
        table: now.object().id,
        offset: then.version().min(planner.catalog.committed_version()),
        is_append_only,
        has_initial_rows,
    })
}

/// Moves the offsets of the streams that a statement has read. Of two transactions that move one, only the first commits.
pub(crate) fn consume(planner: &Planner, transaction: &mut Transaction) -> Result<()> {
    let streams = lakebed_format::lock(&planner.streams_read).clone();
    for id in streams {
        let (log, offset) = (transaction.snapshot().log(), planner.catalog.committed_version());
        let Some(object @ Object { kind: Kind::Stream(stream), .. }) = log.object(id).map(|object| &**object)
        else {
            continue;
        };
        if stream.has_initial_rows
            || !log.table(stream.table)?.at(offset).history_after(stream.offset)?.is_empty()
        {
            let kind = Kind::Stream(StreamDefinition { offset, has_initial_rows: false, ..stream.clone() });
            transaction.push("CONSUME STREAM", vec![Action::Alter(Object { kind, ..object.clone() })])?;
        }
    }
    Ok(())
}

/// True for every row, unless one is a row that went.
#[derive(Debug)]
struct OnlyNewRows;

impl ScalarFunction for OnlyNewRows {
    fn call(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let old = [ChangeKind::Delete, ChangeKind::UpdateBefore].map(ChangeKind::name);
        match arguments[0].as_string_view().iter().flatten().find(|kind| old.contains(kind)) {
            Some(kind) => Err(Error::invalid(format!(
                "the changes have a row of type {kind}, which would be inserted like a new one; filter by __change_type, or use MERGE"
            ))),
            None => Ok(Arc::new(BooleanArray::from(vec![true; rows]))),
        }
    }

    fn data_type(&self) -> DataType {
        DataType::Boolean
    }

    fn is_volatile(&self) -> bool {
        true
    }
}

/// The rows of `query` for `width` columns: if it has those of changes besides, without them.
pub(super) fn without_change_columns(Executable { plan, names }: Executable, width: usize) -> Plan {
    let rest = names.get(width..).unwrap_or_default();
    if rest.len() != CHANGE_COLUMNS.len() || !rest.iter().zip(CHANGE_COLUMNS).all(|(a, b)| same_name(a, b)) {
        return plan;
    }
    let kind = Expr::Cast(Box::new(Expr::Column(width)), DataType::Utf8View);
    plan.filter(Expr::Call(Arc::new(OnlyNewRows), vec![kind])).project((0..width).map(Expr::Column).collect())
}
