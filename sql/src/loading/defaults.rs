//! The values that go into columns: given ones, and defaults.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use lakebed_format::convert::{Conformer, check_assignable, rounded_type};
use lakebed_format::{Datum, Error, Field, Result, Schema};
use lakebed_plan::Planner;
use lakebed_plan::types::postgres_text;
use lakebed_query::{Batch, Expr, ScalarFunction};
use lakebed_syntax::compose::calls;
use lakebed_syntax::parse_expression;

/// Casts what SQL assigns more freely than the table does: it rounds fractions and times, and does what
/// [`assigned_exactly`] does.
pub(crate) fn assigned(planner: &Planner, value: Expr, from: &DataType, field: &Field) -> Result<Expr> {
    let to = planner.arrow_type(&field.data_type);
    let (value, from) = match postgres_text::Reader::new(from, &to).filter(|_| planner.postgres.is_some()) {
        Some(reader) => {
            let read = reader.data_type();
            (Expr::Call(Arc::new(reader), vec![value]), read)
        }
        None => (value, from.clone()),
    };
    let rounded = rounded_type(&from, &to);
    let value = if rounded == from { value } else { Expr::Cast(Box::new(value), rounded.clone()) };
    assigned_exactly(planner, value, &rounded, field)
}

/// Casts anything flat to text, and times in the session's zone. The table converts the rest, and names the
/// column if that fails.
pub(crate) fn assigned_exactly(
    planner: &Planner,
    value: Expr,
    from: &DataType,
    field: &Field,
) -> Result<Expr> {
    let to = planner.arrow_type(&field.data_type);
    let is_spelled_out = to.is_string() && !from.is_nested();
    if !is_spelled_out {
        check_assignable(from, &to)?;
    }
    let needs_zone = to != field.data_type.to_arrow();
    Ok(if from != &to && (is_spelled_out || needs_zone) { Expr::Cast(Box::new(value), to) } else { value })
}

pub(crate) fn default_value(planner: &Planner, field: &Field) -> Result<Expr> {
    // A constant keeps the value that it had in the time zone of its definition.
    let (Some(default), None) = (&field.default, &field.write_default) else {
        return Datum::repeated(field.write_default.as_ref(), &field.data_type.to_arrow(), 1)
            .map(Expr::Literal);
    };
    let value = planner.row_expression(&parse_expression(default)?)?;
    let from = value.data_type(&[]);
    assigned(planner, value, &from, field)
}

/// Computes the default of `column` once, which refuses one that every INSERT would fail on. A
/// constant is noted for writers that have no SQL.
pub(crate) fn settle_default(planner: &Planner, column: &mut Field) -> Result<Option<ArrayRef>> {
    column.write_default = None;
    let Some(default) = &column.default else { return Ok(None) };
    let compute = || {
        let value =
            default_value(planner, column)?.evaluate(&Batch { columns: Vec::new(), rows: 1 })?.array()?;
        let row = Conformer::new(&Schema::new([column.clone()])?)
            .conform(&RecordBatch::try_from_iter([(&column.name, value)])?)?;
        Ok((row.column(0).clone(), !calls(&parse_expression(default)?, |_| true)))
    };
    let (value, is_constant) =
        compute().map_err(|error: Error| error.within(format!("the DEFAULT of {}", column.name)))?;
    column.write_default = Datum::from_array(&value, 0).filter(|_| is_constant);
    column.default.take_if(|_| is_constant && value.is_null(0));
    Ok(Some(value))
}
