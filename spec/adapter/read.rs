//! The commands that read. They go by the log's horizons alone, as a golden lake is older than any retention.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use lakebed_format::{Predicate, lineage};
use lakebed_query::{Context, Expr, Scan, ScanColumn};
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable, Feed};
use lakebed_table::{ChangeMode, Error, ErrorKind, Result, Snapshot, Table, Version};
use serde_json::{Map, Value, json};

use crate::value::{Row, to_batch, to_json};

/// Each row's id and values, from batches that have the id after `width` columns, and perhaps a kind of change after that.
fn rows(batches: impl Iterator<Item = Result<RecordBatch>>, width: usize) -> Result<Vec<Value>> {
    let mut rows = Vec::new();
    for batch in batches {
        let batch = batch?;
        let kinds = batch.columns().get(width + 1).map(|kinds| kinds.as_string_view());
        for (row, id) in batch.column(width).as_primitive::<Int64Type>().values().iter().enumerate() {
            let kind =
                kinds.map(|kinds| json!(kinds.value(row).trim_start_matches("UPDATE_").to_lowercase()));
            let values = batch.columns()[..width].iter().map(|column| to_json(column, row));
            rows.push(kind.into_iter().chain([json!(id)]).chain(values).collect());
        }
    }
    Ok(rows)
}

pub fn tables(snapshot: &Snapshot) -> Result<Value> {
    let mut tables = Map::new();
    for name in snapshot.table_names() {
        let contents = match snapshot.table(&name) {
            Err(error) if error.kind() == ErrorKind::Expired => json!({"error": "expired"}),
            table => {
                let table = table?;
                let columns: Vec<_> = table.schema().fields().iter().map(|field| &field.name).collect();
                json!({"columns": columns, "rows": rows(table.scan().with_row_ids().read()?, columns.len())?})
            }
        };
        tables.insert(name.parts().join("."), contents);
    }
    Ok(json!({"version": snapshot.version(), "tables": tables}))
}

pub fn branches(trunk: &Snapshot) -> Result<Value> {
    let mut branches = Map::new();
    for branch in trunk.log().branches() {
        let now = trunk.on(Some(branch.definition.id))?;
        let [mut now, mut at_start] = [tables(&now)?, tables(&now.at_version(branch.start)?)?];
        let states = json!({"start": branch.start, "tables": now["tables"].take(), "at_start": at_start["tables"].take()});
        branches.insert(branch.definition.name.clone(), states);
    }
    Ok(json!({"branches": branches}))
}

pub fn changes(table: &Table, from: Version) -> Result<Value> {
    if !table.has_changes_after(from)? {
        return Err(Error::expired(format!("version {from} is not retained")));
    }
    let feed = Feed::new(table, from, ChangeMode::Standard, false, &Table::has_outlived_sources)?;
    let fields = feed.schema.fields().iter().cloned().chain([lineage::field(lineage::ROW_ID)]);
    let columns: Vec<_> =
        fields.map(|field| ScanColumn { data_type: field.data_type.to_arrow(), field }).collect();
    let width = columns.len() - 1;
    let scan = Arc::new(Scan::new(columns, (0..=width).collect(), Expr::and([]), Predicate::TRUE));
    let batches = feed.plan(&scan).execute(&Context::new(table.lake().resources().clone()))?;
    Ok(json!({"rows": rows(batches, width)?}))
}

pub fn lookup(table: &Table, key: Row) -> Result<Value> {
    let (names, _) = table.primary_key().ok_or_else(|| Error::invalid("the table has no primary key"))?;
    let fields = names.iter().map(|name| table.schema().field(name)).collect::<Result<Vec<_>>>()?;
    let batches = table.scan().keys(to_batch(&fields, &[key])?).with_row_ids().read()?;
    Ok(json!({"rows": rows(batches, table.schema().fields().len())?}))
}
