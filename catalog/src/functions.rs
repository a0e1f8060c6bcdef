//! The functions that CREATE FUNCTION has stored. One hidden table has them all, by their schemas' ids and their names.

use lakebed_format::{Filter, Result, Type, col};
use lakebed_syntax::{ObjectKind, Privileges};
use lakebed_table::engine::{EngineSnapshot, EngineTransaction};
use lakebed_table::{KeyMode, Snapshot, Table, Transaction};
use lakebed_txlog::{AssetType, ObjectId};

use crate::access::{OF_FUNCTIONS, Securable, Subject};
use crate::catalog::Catalog;
use crate::gate::Need;
use crate::hidden;
use crate::report::Report;

const HOLDER: &str = "$functions";
const TABLE: &str = "functions";

/// A function in SQL.
#[derive(Clone, Debug)]
pub struct StoredFunction {
    /// The schema that holds it.
    pub schema: ObjectId,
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
fn stored(snapshot: &Snapshot, schema: ObjectId, name: Option<&str>) -> Result<Vec<StoredFunction>> {
    let Some(table) = table(snapshot)? else { return Ok(Vec::new()) };
    let mut functions = Vec::new();
    for batch in table.scan().filter(selection(schema, name)).read()? {
        functions.extend(hidden::rows(&batch?).map(|row| StoredFunction {
            schema,
            name: row.text("name"),
            sql: row.text("sql"),
            search_path: ["default_catalog", "default_schema"].map(|column| row.text(column)),
        }));
    }
    Ok(functions)
}

/// The function `name` of `schema`, with all that it inherits privileges from.
pub(crate) fn subject(catalog: &Catalog, schema: ObjectId, name: &str) -> Option<Subject> {
    let schema = catalog.snapshot.log().object(schema)?;
    Some(catalog.subject(schema).holding(Securable::function(schema.id, name), OF_FUNCTIONS))
}

impl StoredFunction {
    fn lacking(&self, catalog: &Catalog, need: Need) -> Option<String> {
        catalog.lacking(&subject(catalog, self.schema, &self.name)?, need)
    }

    /// Whether the principal has what `need` asks of it.
    pub fn is_allowed(&self, catalog: &Catalog, need: Need) -> bool {
        self.lacking(catalog, need).is_none()
    }

    /// The catalog for its body. A privilege counts there only if both its caller and its owner hold it, so
    /// neither can borrow the other's.
    pub fn catalog_of_body(&self, caller: &Catalog) -> Result<Catalog> {
        caller
            .with_owner(caller.attributes(Securable::function(self.schema, &self.name))?.owner.as_ref(), true)
    }
}

/// The functions of `schema` that the principal sees.
pub fn list(catalog: &Catalog, schema: ObjectId) -> Result<Vec<StoredFunction>> {
    let mut functions = stored(&catalog.snapshot, schema, None)?;
    functions.retain(|function| function.is_allowed(catalog, Need::Sight));
    Ok(functions)
}

/// The function that `path` names, if the principal sees it. It fails unless they have what `need` asks.
pub fn find(catalog: &Catalog, path: &[String], need: impl Into<Need>) -> Result<Option<StoredFunction>> {
    let Some((name, schema)) = path.split_last() else { return Ok(None) };
    let Ok(schema) = catalog.find(ObjectKind::Schema, schema, Need::Sight) else { return Ok(None) };
    let function = stored(&catalog.snapshot, schema.id, Some(name))?.pop();
    let Some(function) = function.filter(|function| function.is_allowed(catalog, Need::Sight)) else {
        return Ok(None);
    };
    match function.lacking(catalog, need.into()) {
        Some(privilege) => Err(catalog.refusal(&privilege, &format!("function {}", function.name))),
        None => Ok(Some(function)),
    }
}

/// The error for a function that [`find`] has not found.
pub fn missing(catalog: &Catalog, path: &[String]) -> lakebed_format::Error {
    catalog.missing(format_args!("function {}", path.join(".")))
}

/// The schema in which the principal may create the function `path`, and whether it has one of that name.
pub fn check_creation(catalog: &Catalog, path: &[String]) -> Result<(ObjectId, bool)> {
    catalog.check_changeable(&catalog.name(path, 3))?;
    let schema = catalog.find(
        ObjectKind::Schema,
        &path[..path.len().saturating_sub(1)],
        Privileges::CREATE_FUNCTION,
    )?;
    let holder = catalog.snapshot.log().catalog_of(schema.id);
    holder.map_or(Ok(()), |holder| holder.check_holds(AssetType::Table, "a function"))?;
    Ok((schema.id, !stored(&catalog.snapshot, schema.id, path.last().map(String::as_str))?.is_empty()))
}

/// Removes `function`. Its grants end, unless it `is_replaced`.
pub fn remove(
    catalog: &Catalog,
    transaction: &mut Transaction,
    function: &StoredFunction,
    is_replaced: bool,
) -> Result<()> {
    if let Some(table) = table(transaction.snapshot())? {
        transaction.delete_from(&table, selection(function.schema, Some(&function.name)))?;
    }
    let securable = Securable::function(function.schema, &function.name);
    if is_replaced { Ok(()) } else { catalog.forget(transaction, |other| *other == securable) }
}

/// Stores `function` as the principal's. Its schema must have none of its name.
pub fn add(catalog: &Catalog, transaction: &mut Transaction, function: &StoredFunction) -> Result<()> {
    catalog.take_ownership(transaction, Securable::function(function.schema, &function.name))?;
    let columns = ["schema", "key", "name", "sql", "default_catalog", "default_schema"];
    let options = || {
        Ok(hidden::options(&columns.map(|name| (name, Type::String)))?
            .primary_key(["schema", "key"], KeyMode::Enforced))
    };
    let holder = hidden::created_holder(transaction, HOLDER)?;
    let table = hidden::find_or_create(transaction, holder, TABLE, options)?;
    let StoredFunction { schema, name, sql, search_path: [catalog, default_schema] } = function.clone();
    let values = [schema.0.to_string(), name.to_lowercase(), name, sql, catalog, default_schema];
    let row = columns
        .into_iter()
        .zip(values)
        .fold(Report::of([()]), |row, (column, value)| row.text(column, |()| value.clone()));
    hidden::append(transaction, &table, &row.finish()?)
}
