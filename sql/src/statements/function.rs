//! CREATE FUNCTION, DROP FUNCTION and SHOW FUNCTIONS.

use arrow::array::RecordBatch;
use lakebed_catalog::functions::{self, StoredFunction};
use lakebed_catalog::{Need, Report};
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_plan::{Planner, reference};
use lakebed_syntax::{FunctionBody, IfExists, ObjectKind, Path, Privileges, parse_function};
use lakebed_table::Transaction;
use lakebed_table::engine::EngineTransaction;

use crate::output::Output;

pub(super) fn create(
    planner: &Planner,
    transaction: &mut Transaction,
    path: &Path,
    if_exists: IfExists,
    sql: &str,
) -> Result<Output> {
    let name = path.last().cloned().unwrap_or_default();
    let lower = name.to_lowercase();
    if reference::value_function(lower.trim_start_matches("try_"))
        .or(reference::table_function(&lower))
        .is_some()
    {
        return Err(Error::invalid(format!("{name} is the name of a built-in function; choose another")));
    }
    let catalog = &planner.catalog;
    let (schema, is_taken) = functions::check_creation(catalog, path)?;
    transaction.set_operation("CREATE FUNCTION");
    match if_exists {
        _ if !is_taken => {}
        IfExists::Skip => return Ok(Output::done(format!("function {name} exists already"))),
        IfExists::Fail => {
            return Err(Error::new(ErrorKind::AlreadyExists, format!("function {name} already exists")));
        }
        IfExists::Replace => {
            let old = functions::find(catalog, path, Privileges::DROP)?
                .ok_or_else(|| functions::missing(catalog, path))?;
            functions::remove(catalog, transaction, &old, true)?
        }
    }
    let function =
        StoredFunction { schema, name, sql: sql.to_owned(), search_path: catalog.search_path.clone() };
    functions::add(catalog, transaction, &function)?;
    // It is checked where it can find itself, and it reads no stream until it is called.
    Planner { streams_read: Default::default(), ..planner.at(transaction.snapshot()) }
        .check_function(&function)?;
    Ok(Output::done(format!("function {} created", function.name)))
}

pub(super) fn drop_function(
    planner: &Planner,
    transaction: &mut Transaction,
    path: &Path,
    if_exists: bool,
) -> Result<Output> {
    let Some(function) = functions::find(&planner.catalog, path, Privileges::DROP)? else {
        return if if_exists {
            Ok(Output::done("nothing to drop"))
        } else {
            Err(functions::missing(&planner.catalog, path))
        };
    };
    transaction.set_operation("DROP FUNCTION");
    functions::remove(&planner.catalog, transaction, &function, false)?;
    Ok(Output::done(format!("function {} dropped", function.name)))
}

/// SHOW CREATE FUNCTION.
pub(super) fn create_statement(planner: &Planner, path: &Path) -> Result<String> {
    let function = functions::find(&planner.catalog, path, Need::Definition)?
        .ok_or_else(|| functions::missing(&planner.catalog, path))?;
    Ok(format!("CREATE FUNCTION `{}`{}", function.name.replace('`', "``"), function.sql))
}

struct Listed {
    name: String,
    kind: String,
    signatures: String,
    description: Option<String>,
    example: Option<String>,
}

/// A row for each name of a built-in function, and for each function of the current schema.
pub(super) fn list(planner: &Planner) -> Result<RecordBatch> {
    let mut rows = Vec::new();
    for entry in reference::entries() {
        rows.extend(entry.names.iter().map(|name| Listed {
            name: (*name).to_owned(),
            kind: format!("{:?}", entry.kind).to_lowercase(),
            signatures: entry.signatures().join(", "),
            description: Some(entry.sentence.to_owned()),
            example: Some(entry.example.to_owned()),
        }));
    }
    let schema = planner.catalog.find(ObjectKind::Schema, &[], Need::Sight).ok();
    for function in
        schema.map(|schema| functions::list(&planner.catalog, schema.id)).transpose()?.unwrap_or_default()
    {
        let definition = parse_function(&function.sql)?;
        let parameters =
            Vec::from_iter(definition.parameters.iter().map(|(name, _)| name.as_str())).join(", ");
        let kind =
            if matches!(definition.body, FunctionBody::Rows(..)) { "table" } else { "scalar" }.to_owned();
        let signatures = format!("{}({parameters})", function.name);
        rows.push(Listed {
            name: function.name,
            kind,
            signatures,
            description: definition.comment,
            example: None,
        });
    }
    rows.sort_by_key(|row| row.name.to_lowercase());
    Report::of(rows)
        .text("function_name", |row| row.name.clone())
        .text("kind", |row| row.kind.clone())
        .text("signatures", |row| row.signatures.clone())
        .text("description", |row| row.description.clone())
        .text("example", |row| row.example.clone())
        .finish()
}
