//! The SQL of CHECK constraints and of generated columns, which the writers of `lakebed-table` are given compiled.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use lakebed_catalog::Catalog;
use lakebed_format::convert::convert;
use lakebed_format::{Check, Error, Field, Formula, Generated, Result, Schema, Type, same_name};
use lakebed_plan::Planner;
use lakebed_query::{Batch, Context, Vector};
use lakebed_syntax::parse_expression;
use lakebed_table::engine::{EngineLake, EngineSnapshot, Evaluator};
use lakebed_table::{Lake, Snapshot};

use super::defaults::assigned;

/// The evaluator of `formula`, and the columns among `fields` that it reads.
fn compile(
    planner: &Planner,
    formula: &Formula,
    fields: &[Field],
    result: &Field,
) -> Result<(Evaluator, Vec<String>)> {
    let planner =
        Planner { time_zone: formula.time_zone.as_str().into(), ..planner.for_text(planner.catalog.clone()) };
    let (value, read) = planner.formula(&parse_expression(&formula.sql)?, fields)?;
    let types: Vec<DataType> = read.iter().map(|field| planner.arrow_type(&field.data_type)).collect();
    let from = value.data_type(&types);
    if result.data_type == Type::Boolean && !matches!(from, DataType::Boolean | DataType::Null) {
        return Err(Error::invalid(format!(
            "{} is {}, and no condition",
            formula.sql,
            Type::describe(&from)
        )));
    }
    let (value, to) = (assigned(&planner, value, &from, result)?, result.data_type.to_arrow());
    let evaluator = move |rows: &RecordBatch| {
        let columns = rows
            .columns()
            .iter()
            .zip(&types)
            .map(|(column, to)| convert(column, to).map(Vector::Flat))
            .collect::<Result<_>>()?;
        convert(&value.evaluate(&Batch { columns, rows: rows.num_rows() })?.array()?, &to)
    };
    Ok((Box::new(evaluator), read.into_iter().map(|field| field.name).collect()))
}

/// The [`FormulaCompiler`](lakebed_table::engine::FormulaCompiler) of every lake that has a session.
pub(crate) fn evaluator(
    lake: &Lake,
    log: &Arc<lakebed_txlog::Snapshot>,
    schema: &Schema,
    formula: &Formula,
    result: &Field,
) -> Result<Evaluator> {
    let catalog = Catalog::of_administrator(Snapshot::new(lake.clone(), log.clone()), None);
    let planner = Planner::new(catalog, Context::new(lake.resources().clone()));
    let fields =
        formula.columns.iter().map(|name| schema.field(name).cloned()).collect::<Result<Vec<_>>>()?;
    Ok(compile(&planner, formula, &fields, result)?.0)
}

/// The formula of `sql` in the session's zone, unless it cannot be computed from a row with `fields`.
fn settled(planner: &Planner, sql: &str, fields: &[Field], result: &Field) -> Result<Formula> {
    let formula = Formula { time_zone: planner.time_zone.to_string(), ..Formula::new(sql.to_owned()) };
    Ok(Formula { columns: compile(planner, &formula, fields, result)?.1, ..formula })
}

/// Checks the formulas of the generated ones among `columns`, and notes what they read.
pub(crate) fn settle_generated(planner: &Planner, columns: &mut [Field]) -> Result<()> {
    let all = columns.to_vec();
    for (column, written) in columns.iter_mut().zip(&all) {
        let within = |error: Error| error.within(format!("column {}", written.name));
        if let Some(Generated::Formula(formula)) = column.generated.as_deref_mut() {
            *formula = settled(planner, &formula.sql, &all, written).map_err(within)?;
            if let Some(other) =
                all.iter().find(|other| other.generated.is_some() && formula.columns.contains(&other.name))
            {
                return Err(within(Error::invalid(format!(
                    "it cannot read {}, which is generated too",
                    other.name
                ))));
            }
        }
    }
    Ok(())
}

/// The constraint with the condition `sql` for a table that has `others`. Without a name, it gets PostgreSQL's.
pub(crate) fn settle_check(
    planner: &Planner,
    (table, fields, others): (&str, &[Field], &[Check]),
    name: Option<&str>,
    sql: &str,
) -> Result<Check> {
    let within = |error: Error| error.within(format!("CHECK ({sql})"));
    let formula = settled(planner, sql, fields, &Field::new("", Type::Boolean)).map_err(within)?;
    let stem = match &formula.columns[..] {
        [] => return Err(within(Error::invalid("it reads no column"))),
        [column] => format!("{table}_{column}_check"),
        _ => format!("{table}_check"),
    };
    let free = (0..)
        .map(|number| if number == 0 { stem.clone() } else { format!("{stem}{number}") })
        .find(|name| others.iter().all(|other| !same_name(&other.name, name)));
    Ok(Check { name: name.map(str::to_owned).or(free).unwrap_or(stem), formula })
}
