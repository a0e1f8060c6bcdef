//! A scan of one table whose filter is a SQL condition.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;
use lakebed_catalog::Catalog;
use lakebed_format::zone::Zone;
use lakebed_format::{Error, Result};
use lakebed_plan::Planner;
use lakebed_plan::logical::{Expr, Operator, Query, Scan};
use lakebed_plan::lower::filtered_scan;
use lakebed_query::Context;
use lakebed_syntax::{compose, parse_condition};
use lakebed_table::Table;
use lakebed_table::engine::{Compiled, EngineLake, EngineTable};

/// The scan for `SELECT columns FROM table WHERE condition`, where `catalog` is at the version of `table`.
pub(crate) fn compile(
    catalog: Catalog,
    table: &Table,
    columns: Option<&[String]>,
    condition: Option<&str>,
    parameters: Vec<ArrayRef>,
    time_zone: &str,
) -> Result<Compiled> {
    if condition.is_none() && !parameters.is_empty() {
        return Err(Error::invalid("there are parameters, and no filter that uses them"));
    }
    table.check_sources_are_unexpired()?;
    let lake = table.lake();
    let time_zone = Zone::named(time_zone)?.name().into();
    let planner = Planner {
        time_zone,
        parameters: parameters.into(),
        ..Planner::new(catalog, Context::new(lake.resources().clone()))
    };
    let schema = table.schema();
    let outputs: Vec<usize> = match columns {
        Some(names) => names.iter().map(|name| schema.position(name)).collect::<Result<_>>()?,
        None => (0..schema.fields().len()).collect(),
    };
    let (scan, predicate) =
        filtered_scan(&planner.lowering(), &bind(&planner, table, condition, &outputs)?, schema)?;
    let fields = outputs.iter().map(|&position| &schema.fields()[position]);
    let fields = fields.map(|field| field.to_arrow().with_data_type(planner.arrow_type(&field.data_type)));
    Ok(Compiled { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), scan, predicate })
}

/// The scan that gives the columns at `outputs` of the rows that meet `condition`.
fn bind(planner: &Planner, table: &Table, condition: Option<&str>, outputs: &[usize]) -> Result<Scan> {
    let condition = condition.map(|text| parse_condition(text, planner.parameters.len())).transpose()?;
    let from = compose::alone(compose::table(table.name().parts()));
    let query = planner.bind(&*compose::select(true, Vec::new(), vec![from], condition)?)?.query;
    let refusal = || {
        Error::invalid("a scan's filter may have no subquery and no random value; query the table with SQL")
    };
    let Operator::Scan(whole) = query.root.nodes()[0].operator().clone() else { return Err(refusal()) };
    let outputs: Vec<_> = outputs.iter().map(|&position| query.outputs[position].clone()).collect();
    let query = planner.optimize(Query { outputs: outputs.clone(), ..query })?;
    match query.root.operator() {
        Operator::Scan(scan) if query.definitions.is_empty() => Ok(Scan { outputs, ..scan.clone() }),
        Operator::Empty(_) => {
            let columns =
                whole.columns.iter().filter(|(column, _)| outputs.contains(column)).cloned().collect();
            Ok(Scan { columns, filter: vec![Expr::truth(false)], outputs, ..whole })
        }
        _ => Err(refusal()),
    }
}
