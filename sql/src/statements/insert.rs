//! INSERT, INSERT OVERWRITE and UPSERT, and the loading of rows that COPY and CREATE TABLE AS share.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int64Array, NullArray, RecordBatch, StringViewArray};
use arrow::datatypes::DataType;
use lakebed_format::convert::{Conformer, convert, value_text, with_defaults};
use lakebed_format::{Datum, Error, Field, Result, Transform};
use lakebed_plan::Planner;
use lakebed_query::{Batch, Expr, Plan};
use lakebed_syntax::compose::{self, is_default};
use lakebed_syntax::{Insert, InsertMode, OnConflict, Privileges, Target};
use lakebed_table::engine::{EngineTable, EngineTransaction, EngineWriter};
use lakebed_table::{Table, Transaction};
use sqlparser::ast::{self, SetExpr, UnaryOperator, Value};

use super::partition::named_partitions;
use super::returning::Returned;
use crate::frame::Frame;
use crate::loading::defaults::{assigned, default_value};
use crate::loading::rows::{check_width, left_out, names, table_rows, targets};
use crate::output::{Output, rows_written};

pub(super) fn insert(
    planner: &Planner,
    transaction: &mut Transaction,
    insert: &Insert,
    mut returned: Option<&mut Returned>,
) -> Result<Output> {
    let privileges = Privileges::INSERT
        .and_if(matches!(insert.mode, InsertMode::Upsert | InsertMode::Replace), Privileges::UPDATE)
        .and_if(insert.mode == InsertMode::Overwrite || insert.replaced.is_some(), Privileges::DELETE)
        .and_if(insert.replaced.is_some(), Privileges::SELECT);
    let table = planner.catalog.writable_table(&insert.table, privileges)?;
    returned.iter_mut().for_each(|returned| returned.are_of(&table));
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
    // Without a key, no row is one to ignore.
    let is_moot = |rule: &&OnConflict| {
        table.primary_key().is_none() && rule.key.is_empty() && rule.assignments.is_none()
    };
    if let Some(rule) = insert.on_conflict.as_deref().filter(|rule| !is_moot(rule)) {
        return super::conflict::insert(planner, transaction, (insert, rule), &table, batches, returned);
    }
    if matches!(insert.mode, InsertMode::Upsert | InsertMode::Replace) {
        named.map_or(Ok(()), |_| Err(Error::unsupported("UPSERT … PARTITION")))?;
        returned.map_or(Ok(()), |_| {
            Err(Error::unsupported("RETURNING after UPSERT or REPLACE (use ON CONFLICT DO UPDATE)"))
        })?;
        let kept = if insert.mode == InsertMode::Upsert { left_out(&table, &targets) } else { Vec::new() };
        return Ok(rows_written(transaction.upsert_keeping(&table, batches, &kept)?, "upserted"));
    }
    let target = Target { table: insert.table.clone(), alias: insert.alias.clone() };
    let mut writer = transaction.small_writer(&table, false)?;
    for batch in batches {
        let batch = writer.write_returning(&batch?)?;
        insert
            .replaced
            .iter()
            .try_for_each(|condition| check_within(planner, &table, &target, condition, &batch))?;
        returned.iter_mut().try_for_each(|returned| returned.add(&batch))?;
    }
    if let Some(condition) = &insert.replaced {
        transaction.set_operation("REPLACE WHERE");
        super::update::delete(planner, transaction, &target, &[], Some(condition), None)?;
    }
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
    if insert.replaced.is_some() && rows > 0 {
        transaction.mark_replacement(&table)?;
    }
    Ok(rows_written(rows, "inserted"))
}

/// Refuses a row of REPLACE WHERE that does not meet its condition, since running it again would double that row.
fn check_within(
    planner: &Planner,
    table: &Table,
    target: &Target,
    condition: &ast::Expr,
    rows: &RecordBatch,
) -> Result<()> {
    const ROWS: &str = "$replacing";
    let rows = Conformer::new(table.schema()).conform(rows)?;
    let planner = Frame::new(&rows.schema(), &[rows])?.named(planner, ROWS);
    let name = target.alias.clone().unwrap_or_else(|| compose::name(&table.object().name));
    let from = compose::alone(compose::subquery(compose::all_of(&[ROWS.to_owned()])?, name));
    let misses = ast::Expr::IsNotTrue(Box::new(condition.clone()));
    let query = compose::select(true, Vec::new(), vec![from], Some(misses))?;
    for batch in planner.query(&query)?.execute(&planner.context)? {
        let batch = batch?;
        if batch.num_rows() > 0 {
            let values =
                Vec::from_iter(batch.columns().iter().map(|column| value_text(column, 0))).join(", ");
            return Err(Error::invalid(format!(
                "the row ({values}) does not meet the condition of REPLACE WHERE"
            )));
        }
    }
    Ok(())
}

/// The statement's rows with the `fixed` values that they leave out, and the columns that they go into.
fn source<'a>(
    planner: &Planner,
    table: &'a Table,
    insert: &Insert,
    mut fixed: Vec<(&'a Field, ArrayRef)>,
) -> Result<(Plan, Vec<&'a Field>)> {
    let Some(query) = &insert.source else {
        return Ok((
            Plan::range(0, 1, 1)
                .project(fixed.iter().map(|(_, value)| Expr::Literal(value.clone())).collect()),
            fixed.iter().map(|(column, _)| *column).collect(),
        ));
    };
    let by_name = insert.is_by_name.then(|| planner.traced(query)).transpose()?;
    let mut targets = targets(table, by_name.as_ref().map_or(&insert.columns, |(query, _)| &query.names))?;
    let width = targets.len();
    let is_bare = query.with.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && query.fetch.is_none();
    let mut settle = |width: usize| {
        let may_leave_out = insert.columns.is_empty() && !insert.is_by_name;
        if may_leave_out && width < targets.len() {
            targets.retain(|target| fixed.iter().all(|(column, _)| column != target));
        }
        // As in DuckDB, the rows may have values for just the columns that are not computed.
        if may_leave_out && width == targets.iter().filter(|target| !target.is_computed()).count() {
            targets.retain(|target| !target.is_computed());
        }
        fixed.retain(|(column, _)| !targets.contains(column));
        targets.clone()
    };
    let (plan, flow) = match &*query.body {
        SetExpr::Values(values) if is_bare && !insert.is_by_name => {
            let rows = literal_rows(planner, values, &settle(values.rows.first().map_or(0, |row| row.len())));
            let rows = rows.map_err(|error| error.within(format!("table {}", table.object().name)))?;
            // As a query, VALUES may not bind, since DEFAULT is no value and a column's values need have no common type.
            let has_subquery = !compose::is_plain_values(query, |_| true);
            let flow = has_subquery.then(|| planner.bind(query).ok()).flatten().map(|bound| bound.flow());
            (Plan::values(rows), flow.unwrap_or_default())
        }
        _ => {
            let (query, flow) = by_name.map_or_else(|| planner.traced(query), Ok)?;
            let plan = super::stream::without_change_columns(query, width);
            check_width(table, &plan, &settle(plan.types().len())).map(|()| (plan, flow))?
        }
    };
    planner.catalog.note_flow(
        table.object(),
        &Vec::from_iter(targets.iter().map(|field| &field.name)),
        &flow,
        "INSERT",
    );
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
