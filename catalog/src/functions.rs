//! The functions that CREATE FUNCTION has stored. One hidden table has them all, by their schemas' ids and their names.

use lakebed_format::{Filter, Result, Type, col};
use lakebed_syntax::ObjectKind;
use lakebed_table::engine::EngineTransaction;
use lakebed_table::{KeyMode, Snapshot, Table, Transaction};
use lakebed_txlog::ObjectId;

use crate::hidden;
use crate::names::Catalog;
use crate::report::Report;

const HOLDER: &str = "$functions";
const TABLE: &str = "functions";

/// A function in SQL.
#[derive(Clone, Debug)]
pub struct StoredFunction {
    /// Its name, without its schema.
    pub name: String,
    /// Its text from the parameters on.
    pub sql: String,
    /// The catalog and the schema of the unqualified names in that text.
    pub search_path: [String; 2],
}

fn table(snapshot: &Snapshot) -> Result<Option<Table>> {
    hidden::holder(snapshot, HOLDER).map_or(Ok(None), |holder| hidden::find(snapshot, holder, TABLE))
}

fn selection(schema: ObjectId, name: Option<&str>) -> Filter {
    let of_schema = col("schema").eq(schema.0.to_string());
    name.into_iter().fold(of_schema, |filter, name| filter.and(col("key").eq(name.to_lowercase())))
}

/// The functions of `schema`, or the one with this name.
pub fn list(snapshot: &Snapshot, schema: ObjectId, name: Option<&str>) -> Result<Vec<StoredFunction>> {
    let Some(table) = table(snapshot)? else { return Ok(Vec::new()) };
    let mut functions = Vec::new();
    for batch in table.scan().filter(selection(schema, name)).read()? {
        functions.extend(hidden::rows(&batch?).map(|row| StoredFunction {
            name: row.text("name"),
            sql: row.text("sql"),
            search_path: ["default_catalog", "default_schema"].map(|column| row.text(column)),
        }));
    }
    Ok(functions)
}

/// The schema of the function that `path` names.
pub fn schema_of(catalog: &Catalog, path: &[String]) -> Result<ObjectId> {
    Ok(catalog.find(ObjectKind::Schema, &path[..path.len().saturating_sub(1)])?.id)
}

/// The function that `path` names.
pub fn find(catalog: &Catalog, path: &[String]) -> Result<Option<StoredFunction>> {
    let Ok(schema) = schema_of(catalog, path) else { return Ok(None) };
    Ok(list(&catalog.snapshot, schema, path.last().map(String::as_str))?.pop())
}

/// Removes the functions of `schema`, or the one with this name, and returns their number.
pub fn remove(transaction: &mut Transaction, schema: ObjectId, name: Option<&str>) -> Result<u64> {
    table(transaction.snapshot())?
        .map_or(Ok(0), |table| transaction.delete_from(&table, selection(schema, name)))
}

/// Stores `function` in `schema`, which must have none of its name.
pub fn add(transaction: &mut Transaction, schema: ObjectId, function: &StoredFunction) -> Result<()> {
    let columns = ["schema", "key", "name", "sql", "default_catalog", "default_schema"];
    let options = || {
        Ok(hidden::options(&columns.map(|name| (name, Type::String)))?
            .primary_key(["schema", "key"], KeyMode::Enforced))
    };
    let holder = hidden::created_holder(transaction, HOLDER)?;
    let table = hidden::find_or_create(transaction, holder, TABLE, options)?;
    let StoredFunction { name, sql, search_path: [catalog, default_schema] } = function.clone();
    let values = [schema.0.to_string(), name.to_lowercase(), name, sql, catalog, default_schema];
    let row = columns
        .into_iter()
        .zip(values)
        .fold(Report::of([()]), |row, (column, value)| row.text(column, |()| value.clone()));
    hidden::append(transaction, &table, &row.finish()?)
}
