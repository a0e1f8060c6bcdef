//! INSERT, INSERT OVERWRITE and UPSERT, and the loading of rows that COPY and CREATE TABLE AS share.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int64Array, NullArray, RecordBatch, StringViewArray};
use arrow::datatypes::DataType;
use lakebed_format::convert::{convert, with_defaults};
use lakebed_format::{Datum, Error, Field, FieldId, Result, Transform};
use lakebed_query::{Batch, Expr, Plan};
use lakebed_table::{Batches, Table, TableWriter, Transaction};
use sqlparser::ast::{self, SetExpr, UnaryOperator, Value};

use super::defaults::{assigned, default_value};
use super::partition::named_partitions;
use crate::session::Output;
use lakebed_plan::{Executable, Planner};
use lakebed_syntax::compose::is_default;
use lakebed_syntax::{Insert, InsertMode};

pub(super) fn insert(planner: &Planner, transaction: &mut Transaction, insert: &Insert) -> Result<Output> {
    let table = planner.catalog.writable_table(&insert.table)?;
    let named = (!insert.partition.is_empty())
        .then(|| named_partitions(planner, &table, &insert.partition))
        .transpose()?;
    // As in Hive, PARTITION (…) gives the values of plain partition columns, and the rows leave them out.
    let mut fixed = Vec::new();
    for (field, value) in
        named.iter().flat_map(|named| named.fields.iter().zip(named.values.iter().flatten()))
    {
        let column = table.schema().field_of(field.sources[0])?;
        let value = Datum::repeated(value.as_ref(), &column.data_type.to_arrow(), 1);
        fixed.extend(
            (field.transform == Transform::Identity)
                .then(|| value.map(|value| (column, value)))
                .transpose()?,
        );
    }
    let (plan, targets) = source(planner, &table, insert, fixed)?;
    let batches = table_rows(planner, &table, plan, &targets)?;
    if insert.mode == InsertMode::Upsert {
        named.map_or(Ok(()), |_| Err(Error::unsupported("UPSERT … PARTITION")))?;
        let kept = left_out(&table, &targets);
        return Ok(super::rows_written(transaction.upsert_keeping(&table, batches, &kept)?, "upserted"));
    }
    let mut writer = transaction.small_writer(&table, false)?;
    batches.into_iter().try_for_each(|batch| writer.write(&batch?))?;
    let files = writer.finish()?;
    let rows = files.rows();
    named.iter().try_for_each(|named| named.check_hold_all(&table, &files))?;
    match insert.mode {
        InsertMode::Overwrite => {
            let is_whole = insert.partition.iter().all(|(_, value)| value.is_some());
            transaction.overwrite_within(&table, files, named.filter(|_| is_whole)).map(drop)
        }
        _ => transaction.add_files(files),
    }?;
    Ok(super::rows_written(rows, "inserted"))
}

/// The statement's rows with the `fixed` values that they leave out, and the columns that they go into.
fn source<'a>(
    planner: &Planner,
    table: &'a Table,
    insert: &Insert,
    mut fixed: Vec<(&'a Field, ArrayRef)>,
) -> Result<(Plan, Vec<&'a Field>)> {
    let (query, mut targets) = (&insert.source, targets(table, &insert.columns)?);
    let width = targets.len();
    let is_bare = query.with.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && query.fetch.is_none();
    let mut settle = |width: usize| {
        if insert.columns.is_empty() && width < targets.len() {
            targets.retain(|target| fixed.iter().all(|(column, _)| column != target));
        }
        fixed.retain(|(column, _)| !targets.contains(column));
        targets.clone()
    };
    let plan = match &*query.body {
        SetExpr::Values(values) if is_bare => {
            let rows = literal_rows(planner, values, &settle(values.rows.first().map_or(0, |row| row.len())));
            Plan::values(rows.map_err(|error| error.within(format!("table {}", table.object().name)))?)
        }
        _ => {
            let plan = super::stream::without_change_columns(planner.query(query)?, width);
            check_width(table, &plan, &settle(plan.types().len())).map(|()| plan)?
        }
    };
    if fixed.is_empty() {
        return Ok((plan, targets));
    }
    let columns = (0..targets.len())
        .map(Expr::Column)
        .chain(fixed.iter().map(|(_, value)| Expr::Literal(value.clone())))
        .collect();
    targets.extend(fixed.iter().map(|(column, _)| column));
    Ok((plan.project(columns), targets))
}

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

fn check_width(table: &Table, plan: &Plan, targets: &[&Field]) -> Result<()> {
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
pub(super) fn table_rows_assigned_by(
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
pub(super) struct Loader<'a> {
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

fn names(fields: &[&Field]) -> String {
    fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(", ")
}

/// The rows of VALUES. Each value goes straight to its column's type, and literals bypass the planner.
fn literal_rows(planner: &Planner, values: &ast::Values, targets: &[&Field]) -> Result<RecordBatch> {
    if let Some((position, row)) = values.rows.iter().enumerate().find(|(_, row)| row.len() != targets.len())
    {
        return Err(Error::invalid(format!(
            "row {} has {} values for the {} columns {}",
            position + 1,
            row.len(),
            targets.len(),
            names(targets)
        )));
    }
    let one_row = Batch { columns: Vec::new(), rows: 1 };
    let column = |(position, field): (usize, &&Field)| {
        let to = planner.arrow_type(&field.data_type);
        let cell = |row: &[ast::Expr]| {
            let value = match &row[position] {
                written if is_default(written) => default_value(planner, field)?,
                written => {
                    let value = literal(written).map_or_else(|| planner.constant(written), Ok)?;
                    assigned(planner, Expr::Literal(value.clone()), value.data_type(), field)?
                }
            };
            let value = value.evaluate(&one_row)?.array()?;
            with_defaults(&field.data_type, value.data_type(), convert(&value, &to)?)
        };
        let cells = values
            .rows
            .iter()
            .map(|row| cell(row))
            .collect::<Result<Vec<_>>>()
            .map_err(|error| error.within(format!("column {}", field.name)))?;
        Ok(("", arrow::compute::concat(&cells.iter().map(AsRef::as_ref).collect::<Vec<_>>())?, true))
    };
    Ok(RecordBatch::try_from_iter_with_nullable(
        targets.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?,
    )?)
}

fn literal(written: &ast::Expr) -> Option<ArrayRef> {
    let (value, sign) = match written {
        ast::Expr::Value(value) => (&value.value, 1),
        ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match &**expr {
            ast::Expr::Value(value) if matches!(value.value, Value::Number(..)) => (&value.value, -1),
            _ => return None,
        },
        _ => return None,
    };
    Some(match value {
        Value::Null => Arc::new(NullArray::new(1)),
        Value::Boolean(truth) => Arc::new(arrow::array::BooleanArray::from(vec![*truth])),
        Value::SingleQuotedString(text) => Arc::new(StringViewArray::from(vec![text.as_str()])),
        Value::Number(digits, _) if digits.len() <= 38 => match digits.split_once('.') {
            None => Arc::new(Int64Array::from(vec![digits.parse::<i64>().ok()? * sign])),
            Some((whole, places)) => {
                let unscaled = format!("{whole}{places}").parse::<i128>().ok()? * i128::from(sign);
                Arc::new(
                    Decimal128Array::from(vec![unscaled])
                        .with_data_type(DataType::Decimal128(38, places.len() as i8)),
                )
            }
        },
        _ => return None,
    })
}
