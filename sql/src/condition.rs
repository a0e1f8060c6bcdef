//! A scan of one table whose filter is a SQL condition.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;
use datafusion_expr::{LogicalPlan, TableScan, lit};
use lakebed_format::{Error, Result};
use lakebed_table::Table;
use lakebed_table::internal::Compiled;

use crate::Session;
use crate::bind::Scope;
use crate::lower::Lowering;
use crate::session::with_stack;
use lakebed_syntax::{compose, parse_condition};

/// The scan for `SELECT columns FROM table WHERE condition`, in a session with `time_zone`.
pub fn compile(
    table: &Table,
    columns: Option<&[String]>,
    condition: Option<&str>,
    parameters: Vec<ArrayRef>,
    time_zone: &str,
) -> Result<Compiled> {
    with_stack(condition.map_or(0, str::len), || {
        if condition.is_none() && !parameters.is_empty() {
            return Err(Error::invalid("there are parameters, and no filter that uses them"));
        }
        table.check_sources_are_unexpired()?;
        let mut session = Session::new(table.lake().clone());
        session.settings.set("timezone", time_zone)?;
        session.parameters = parameters.into();
        let (scope, schema) = (Scope::new(&session, table.snapshot().clone())?, table.schema());
        let outputs: Vec<usize> = match columns {
            Some(names) => names.iter().map(|name| schema.position(name)).collect::<Result<_>>()?,
            None => (0..schema.fields().len()).collect(),
        };
        let (scan, predicate) =
            Lowering::new(&scope).filtered_scan(&bind(&scope, table, condition)?, schema, &outputs)?;
        let fields = outputs.iter().map(|&position| &schema.fields()[position]);
        let fields = fields.map(|field| field.to_arrow().with_data_type(scope.arrow_type(&field.data_type)));
        Ok(Compiled { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), scan, predicate })
    })
}

fn bind(scope: &Scope, table: &Table, condition: Option<&str>) -> Result<TableScan> {
    let plan = |condition| {
        let from = compose::alone(compose::table(table.name().parts()));
        let mut plan =
            scope.optimize(scope.bind(&*compose::select(true, Vec::new(), vec![from], condition)?)?.0)?;
        while let LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) = plan {
            plan = plan.inputs()[0].clone();
        }
        Ok::<_, Error>(plan)
    };
    let refusal = || {
        Error::invalid("a scan's filter may have no subquery and no random value; query the table with SQL")
    };
    let has_subquery = |scan: &TableScan| scan.filters.iter().any(|filter| filter.contains_scalar_subquery());
    match plan(condition.map(|text| parse_condition(text, scope.parameters.len())).transpose()?)? {
        LogicalPlan::TableScan(scan) if !has_subquery(&scan) => Ok(scan),
        LogicalPlan::EmptyRelation(_) if condition.is_some() => {
            Ok(TableScan { filters: vec![lit(false)], ..bind(scope, table, None)? })
        }
        _ => Err(refusal()),
    }
}
