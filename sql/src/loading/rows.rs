//! The rows of a plan on their way into the columns of a table.

use arrow::datatypes::DataType;
use lakebed_format::{Error, Field, FieldId, Result};
use lakebed_plan::{Executable, Planner};
use lakebed_query::{Expr, Plan};
use lakebed_table::engine::EngineTable;
use lakebed_table::{Batches, Table, TableWriter, Transaction};

use super::defaults::{assigned, default_value};

/// The columns that `names` lists, or all if it is empty.
pub(crate) fn targets<'a>(table: &'a Table, names: &[String]) -> Result<Vec<&'a Field>> {
    let mut fields: Vec<&Field> = Vec::new();
    for name in names {
        let field = table
            .schema()
            .field(name)
            .map_err(|error| error.within(format!("table {}", table.object().name)))?;
        if fields.contains(&field) {
            return Err(Error::invalid(format!("column {name} is given twice")));
        }
        fields.push(field);
    }
    Ok(if names.is_empty() { table.schema().fields().iter().collect() } else { fields })
}

/// The columns of `table` that are not among `targets`, and that an upsert therefore keeps.
pub(crate) fn left_out(table: &Table, targets: &[&Field]) -> Vec<FieldId> {
    table.schema().fields().iter().filter(|field| !targets.contains(field)).map(|field| field.id).collect()
}

pub(crate) fn check_width(table: &Table, plan: &Plan, targets: &[&Field]) -> Result<()> {
    let (name, values, columns) = (&table.object().name, plan.types().len(), targets.len());
    if values == columns {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "table {name} is given {values} values for the {columns} columns {}",
        names(targets)
    )))
}

/// Rows with all columns of `table`: those of `plan` in `targets`, and defaults in the others.
pub(crate) fn table_rows(
    planner: &Planner,
    table: &Table,
    plan: Plan,
    targets: &[&Field],
) -> Result<Batches> {
    table_rows_assigned_by(assigned, planner, table, plan, targets)
}

/// Like [`table_rows`], with another way to bring a value to the type of its column.
pub(crate) fn table_rows_assigned_by(
    assigned: fn(&Planner, Expr, &DataType, &Field) -> Result<Expr>,
    planner: &Planner,
    table: &Table,
    plan: Plan,
    targets: &[&Field],
) -> Result<Batches> {
    check_width(table, &plan, targets)?;
    let (name, fields) = (&table.object().name, table.schema().fields());
    let column = |field: &Field| {
        let value = match targets.iter().position(|target| target.id == field.id) {
            Some(position) => assigned(planner, Expr::Column(position), &plan.types()[position], field),
            None => default_value(planner, field),
        };
        value.map_err(|error| error.within(format!("table {name}: column {}", field.name)))
    };
    let columns = fields.iter().map(column).collect::<Result<_>>()?;
    Executable { plan: plan.project(columns), names: fields.iter().map(|field| field.name.clone()).collect() }
        .execute(&planner.context)
}

/// Writes the rows of plans to files of one table.
pub(crate) struct Loader<'a> {
    planner: &'a Planner,
    table: &'a Table,
    writer: TableWriter,
}

impl<'a> Loader<'a> {
    pub fn new(planner: &'a Planner, table: &'a Table) -> Result<Self> {
        Ok(Self { planner, table, writer: table.writer()? })
    }

    /// Puts the columns of `plan` into `targets`, and defaults into the others.
    pub fn load(&mut self, plan: Plan, targets: &[&Field]) -> Result<()> {
        table_rows(self.planner, self.table, plan, targets)?.try_for_each(|batch| self.writer.write(&batch?))
    }

    /// Adds the files to `transaction`, and returns the number of rows.
    pub fn finish(self, transaction: &mut Transaction) -> Result<u64> {
        let files = self.writer.finish()?;
        let rows = files.rows();
        transaction.add_files(files).map(|()| rows)
    }
}

pub(crate) fn names(fields: &[&Field]) -> String {
    fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(", ")
}

/// The columns that a query's go into: those that are listed, else those of the same names, else all in order.
pub(crate) fn query_targets<'a>(
    table: &'a lakebed_table::Table,
    listed: &[String],
    names: &[String],
) -> Result<Vec<&'a lakebed_format::Field>> {
    let is_moved = |(position, name): &(usize, &String)| {
        table.schema().position(name).is_ok_and(|place| place != *position)
    };
    match (targets(table, names), names.iter().enumerate().find(is_moved)) {
        _ if !listed.is_empty() => targets(table, listed),
        (Ok(by_name), _) => Ok(by_name),
        (Err(error), Some((_, name))) => Err(Error::invalid(format!(
            "{error}; name all columns as the table does, as in their order {name} would go into another"
        ))),
        (Err(_), None) => targets(table, &[]),
    }
}
