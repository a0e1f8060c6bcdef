//! INSERT, and the loading of rows that COPY and CREATE TABLE AS share with it.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int64Array, NullArray, RecordBatch, StringViewArray};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion_sql::sqlparser::ast::{self, SetExpr, UnaryOperator, Value};
use lakebed_format::convert::{check_assignable, convert};
use lakebed_format::{Error, Field, Result};
use lakebed_query::{Batch, Expr, Plan};
use lakebed_table::{Table, TableWriter, Transaction};

use crate::bind::{Query, Scope};
use crate::session::Output;
use crate::syntax::{ObjectKind, Path, parse_expression};

pub(super) fn insert(
    scope: &Scope,
    transaction: &mut Transaction,
    name: &Path,
    columns: &[String],
    source: &ast::Query,
) -> Result<Output> {
    let table = writable_table(scope, name)?;
    let targets = targets(&table, columns)?;
    let plan = match &*source.body {
        SetExpr::Values(values)
            if source.with.is_none()
                && source.order_by.is_none()
                && source.limit_clause.is_none()
                && source.fetch.is_none() =>
        {
            Plan::values(
                literal_rows(scope, values, &targets)
                    .map_err(|error| error.within(format!("table {}", table.object().name)))?,
            )
        }
        _ => scope.query(source)?.plan,
    };
    let mut loader = Loader::new(scope, &table)?;
    loader.load(plan, &targets)?;
    Ok(super::rows_written(loader.finish(transaction)?, "inserted"))
}

pub(super) fn writable_table(scope: &Scope, name: &Path) -> Result<Table> {
    super::catalog::find(scope, ObjectKind::Table, name)?;
    scope.snapshot.table(scope.name(name, 3))
}

/// The columns that `names` lists, or all if it is empty.
pub(super) fn targets<'a>(table: &'a Table, names: &[String]) -> Result<Vec<&'a Field>> {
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

/// Writes the rows of plans to one table.
pub(super) struct Loader<'a> {
    scope: &'a Scope,
    table: &'a Table,
    writer: TableWriter,
}

impl<'a> Loader<'a> {
    pub fn new(scope: &'a Scope, table: &'a Table) -> Result<Self> {
        Ok(Self { scope, table, writer: table.writer()? })
    }

    /// Puts the columns of `plan` into `targets`, and defaults into the others.
    pub fn load(&mut self, plan: Plan, targets: &[&Field]) -> Result<()> {
        let (name, fields) = (&self.table.object().name, self.table.schema().fields());
        if plan.types().len() != targets.len() {
            return Err(Error::invalid(format!(
                "table {name} is given {} values for the {} columns {}",
                plan.types().len(),
                targets.len(),
                names(targets)
            )));
        }
        let column = |field: &Field| {
            let value = match targets.iter().position(|target| target.id == field.id) {
                Some(position) => {
                    assigned(self.scope, Expr::Column(position), &plan.types()[position], field)
                }
                None => default_value(self.scope, field),
            };
            value.map_err(|error| error.within(format!("table {name}: column {}", field.name)))
        };
        let columns = fields.iter().map(column).collect::<Result<_>>()?;
        let query = Query {
            plan: plan.project(columns),
            names: fields.iter().map(|field| field.name.clone()).collect(),
        };
        query.execute(&self.scope.context)?.try_for_each(|batch| self.writer.write(&batch?))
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

/// Casts what SQL assigns more freely than the table does: anything flat to text, and times in
/// the session's zone. The table converts the rest, and names the column if that fails.
fn assigned(scope: &Scope, value: Expr, from: &DataType, field: &Field) -> Result<Expr> {
    let to = scope.arrow_type(&field.data_type);
    let is_spelled_out = to.is_string() && !from.is_nested();
    if !is_spelled_out {
        check_assignable(from, &to)?;
    }
    let has_nanos =
        matches!(from, DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond));
    let needs_zone = to != field.data_type.to_arrow();
    Ok(if from != &to && (is_spelled_out || has_nanos || needs_zone) {
        Expr::Cast(Box::new(value), to)
    } else {
        value
    })
}

pub(super) fn default_value(scope: &Scope, field: &Field) -> Result<Expr> {
    let Some(default) = &field.default else {
        return Ok(Expr::Literal(arrow::array::new_null_array(&field.data_type.to_arrow(), 1)));
    };
    let value = scope.row_expression(&parse_expression(default)?)?;
    let from = value.data_type(&[]);
    assigned(scope, value, &from, field)
}

/// The rows of VALUES. Each value goes straight to its column's type, and literals bypass the planner.
fn literal_rows(scope: &Scope, values: &ast::Values, targets: &[&Field]) -> Result<RecordBatch> {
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
        let to = scope.arrow_type(&field.data_type);
        let cell = |row: &[ast::Expr]| {
            let value = match &row[position] {
                ast::Expr::Identifier(word)
                    if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default") =>
                {
                    default_value(scope, field)?
                }
                written => {
                    let value = literal(written).map_or_else(|| scope.constant(written), Ok)?;
                    assigned(scope, Expr::Literal(value.clone()), value.data_type(), field)?
                }
            };
            convert(&value.evaluate(&one_row)?.array()?, &to)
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
