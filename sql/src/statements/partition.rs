//! `PARTITION (…)`, and TRUNCATE.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Scalar, StringArray};
use arrow::datatypes::DataType;
use lakebed_format::convert::{convert, value_text};
use lakebed_format::{
    Comparison, Condition, Datum, Error, Field, PartitionField, Predicate, Result, Schema, Transform, Type,
    col, same_name,
};
use lakebed_plan::Planner;
use lakebed_syntax::{PartitionClause, Path, Privileges};
use lakebed_table::engine::{EngineTable, EngineTransaction, Partitions};
use lakebed_table::{Table, Transaction};

use crate::output::{Output, rows_written};

pub(super) fn truncate(
    planner: &Planner,
    transaction: &mut Transaction,
    name: &Path,
    clauses: &[PartitionClause],
) -> Result<Output> {
    let table = planner.catalog.writable_table(name, Privileges::DELETE)?;
    let mut rows = if clauses.is_empty() { transaction.truncate(&table)? } else { 0 };
    for clause in clauses {
        let table = table.within(transaction.snapshot())?;
        rows += transaction.drop_partitions(
            "TRUNCATE",
            &table,
            &partitions_to_delete(planner, &table, clause)?,
        )?;
    }
    Ok(rows_written(rows, "deleted"))
}

fn is_time(transform: Transform) -> bool {
    matches!(transform, Transform::Year | Transform::Month | Transform::Day | Transform::Hour)
}

/// The field that is written `days(ts)`, `ts_day` as SHOW PARTITIONS has it, or where that is clear `ts`.
pub(super) fn partition_field<'a>(
    table: &'a Table,
    (name, transform): &(String, Transform),
) -> Result<&'a PartitionField> {
    let fields = &table.definition().current_spec()?.fields;
    let column =
        |field: &PartitionField| table.schema().field_of(field.sources[0]).map_or("", |column| &column.name);
    let full_name = |field: &PartitionField| format!("{}{}", column(field), field.transform.suffix());
    let is_bare = *transform == Transform::Identity;
    let tests: [&dyn Fn(&&PartitionField) -> bool; 3] = [
        &|field| field.transform == *transform && same_name(column(field), name),
        &|field| is_bare && same_name(&full_name(field), name),
        &|field| is_bare && is_time(field.transform) && same_name(column(field), name),
    ];
    let only = |test| <[_; 1]>::try_from(fields.iter().filter(test).collect::<Vec<_>>()).ok();
    tests.into_iter().find_map(only).map(|[field]| field).ok_or_else(|| {
        let (table, names) =
            (&table.object().name, fields.iter().map(full_name).collect::<Vec<_>>().join(", "));
        Error::invalid(match fields.is_empty() {
            true => format!("table {table} is not partitioned"),
            false => {
                format!("table {table} has no partition field {name}{}; it has {names}", transform.suffix())
            }
        })
    })
}

/// The partitions with the values that `clause` gives.
pub(super) fn named_partitions(
    planner: &Planner,
    table: &Table,
    clause: &PartitionClause,
) -> Result<Partitions> {
    let (mut fields, mut values) = (Vec::new(), Vec::new());
    for (named, value) in clause {
        let field = partition_field(table, named)?;
        let Some(value) = value else { continue };
        if fields.contains(field) {
            return Err(Error::invalid(format!("PARTITION (…) names {} twice", named.0)));
        }
        let value = partition_value(
            planner,
            table.schema().field_of(field.sources[0])?,
            field.transform,
            &planner.constant(value)?,
        );
        values.push(value.map_err(|error| error.within(format!("partition field {}", named.0)))?);
        fields.push(field.clone());
    }
    Ok(Partitions { fields, values: [values].into() })
}

pub(super) fn partitions_to_delete(
    planner: &Planner,
    table: &Table,
    clause: &PartitionClause,
) -> Result<Partitions> {
    match clause.iter().find(|(_, value)| value.is_none()) {
        Some(((name, _), _)) => Err(Error::invalid(format!("PARTITION (…) needs a value for {name}"))),
        None => named_partitions(planner, table, clause),
    }
}

/// The partition that `value` names. A value that only lies within a partition does not name it.
fn partition_value(
    planner: &Planner,
    column: &Field,
    transform: Transform,
    value: &ArrayRef,
) -> Result<Option<Datum>> {
    if value.logical_null_count() > 0 {
        return Ok(None);
    }
    let refusal =
        || Error::invalid(format!("{} is not the value or the start of a partition", value_text(value, 0)));
    let (data_type, converted) = match transform {
        Transform::Bucket(_) => (Type::Int, value.clone()),
        _ if is_time(transform) => (Type::Timestamp, padded_time(value)?),
        // Text means an instant in the session's zone.
        _ if value.data_type().is_string() && column.data_type.ticks_per_day() > Some(1) => {
            (column.data_type.clone(), convert(value, &planner.arrow_type(&column.data_type))?)
        }
        _ => (column.data_type.clone(), value.clone()),
    };
    let bound = col(&column.name)
        .eq(Scalar::new(converted))
        .bind(&Schema::of([Field::new(&column.name, data_type.clone())]))?;
    let Predicate::Test(_, Condition::Compare(Comparison::Equal, datum)) = bound else {
        return Err(refusal());
    };
    let partition = transform.apply(&data_type, &datum);
    match (transform, datum.as_int()) {
        (Transform::Bucket(count), Some(bucket)) => (0..count.into()).contains(&bucket).then_some(datum),
        (_, Some(micros)) if is_time(transform) => Some(partition)
            .filter(|partition| transform.apply(&data_type, &Datum::Int(micros - 1)) != *partition),
        _ => Some(partition).filter(|partition| *partition == datum),
    }
    .map(Some)
    .ok_or_else(refusal)
}

/// A time in full, from `2024`, `2024-01` or `2024-01-15-10`.
fn padded_time(value: &ArrayRef) -> Result<ArrayRef> {
    if value.data_type().is_temporal() {
        return convert(value, &Type::TimestampTz.to_arrow())
            .and_then(|instant| convert(&instant, &Type::Timestamp.to_arrow()));
    }
    let text = convert(value, &DataType::Utf8)?;
    let padded = match text.as_string::<i32>().value(0).trim() {
        year if year.len() == 4 => format!("{year}-01-01"),
        month if month.len() == 7 => format!("{month}-01"),
        hour if hour.len() == 13 && hour.is_ascii() => format!("{} {}:00:00", &hour[..10], &hour[11..]),
        other => other.to_owned(),
    };
    Ok(Arc::new(StringArray::from(vec![padded])))
}
