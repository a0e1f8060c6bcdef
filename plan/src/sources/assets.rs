//! What a query can read of the lake's assets: the catalog `system`, `lineage`, `readers` and `search_catalog`.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use lakebed_catalog::{Direction, SystemRows};
use lakebed_format::convert::convert;
use lakebed_format::{Error, Field, Filter, Result};
use lakebed_query::Plan;
use lakebed_syntax::parse_path;
use lakebed_table::Table;

use super::texts;
use crate::logical::{Relation, RowSource};
use crate::planner::Planner;

const LINEAGE_USAGE: &str = "lineage takes the name of a table, perhaps that of a column, and perhaps direction => 'upstream' or 'downstream'";

/// Some rows in memory, and then those of a table with the same columns that pass a filter.
struct Records {
    first: RecordBatch,
    table: Table,
    filter: Option<Filter>,
}

impl RowSource for Records {
    fn fields(&self) -> Vec<Field> {
        self.table.schema().fields().to_vec()
    }

    fn rows(&self) -> Option<u64> {
        None
    }

    fn plan(&self, schema: SchemaRef, positions: Vec<usize>) -> Plan {
        let types = schema.fields().iter().map(|field| field.data_type().clone()).collect();
        let (first, table, filter) = (self.first.clone(), self.table.clone(), self.filter.clone());
        Plan::source("Records", types, 1, move |_| {
            let stored =
                filter.iter().cloned().fold(table.scan(), |scan, filter| scan.filter(filter)).read()?;
            let (schema, positions) = (schema.clone(), positions.clone());
            let wanted = move |batch: Result<RecordBatch>| {
                let batch = batch?;
                let columns = positions.iter().zip(schema.fields());
                let columns =
                    columns.map(|(position, field)| convert(batch.column(*position), field.data_type()));
                let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
                Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &rows)?)
            };
            Ok(Box::new([Ok(first.clone())].into_iter().chain(stored).map(wanted)))
        })
    }
}

/// The planner of the lake itself, even if `planner` is that of the temporary tables.
fn of_lake(planner: &Planner) -> Planner {
    planner.for_text(planner.permanent().clone())
}

pub(crate) fn system_table(planner: &Planner, schema: &str, table: &str) -> Result<Relation> {
    let planner = of_lake(planner);
    let flow_of = |object: &_| planner.flow_of_definition(object);
    Ok(match planner.catalog.system_table(schema, table, &planner.time_zone, &flow_of)? {
        SystemRows::Batch(rows) => Relation::Rows(rows),
        SystemRows::Table(table) => Relation::table(*table),
        SystemRows::Both(first, table, filter) => {
            Relation::Other(Arc::new(Records { first, table: *table, filter }))
        }
    })
}

pub(super) fn lineage(
    planner: &Planner,
    positional: &[ArrayRef],
    options: &[(String, String)],
) -> Result<Relation> {
    let names = positional.iter().map(|value| Ok(texts(value)?.concat())).collect::<Result<Vec<_>>>()?;
    let direction = match options {
        [] => Direction::Upstream,
        [(name, value)] if name == "direction" && value.eq_ignore_ascii_case("upstream") => {
            Direction::Upstream
        }
        [(name, value)] if name == "direction" && value.eq_ignore_ascii_case("downstream") => {
            Direction::Downstream
        }
        _ => return Err(Error::invalid(LINEAGE_USAGE)),
    };
    let ([table] | [table, _]) = &names[..] else { return Err(Error::invalid(LINEAGE_USAGE)) };
    let planner = of_lake(planner);
    let flow_of = |object: &_| planner.flow_of_definition(object);
    planner
        .catalog
        .lineage(&parse_path(table)?, names.get(1).map(String::as_str), direction, &flow_of)
        .map(Relation::Rows)
}

pub(super) fn search(
    planner: &Planner,
    positional: &[ArrayRef],
    options: &[(String, String)],
) -> Result<Relation> {
    let ([words], []) = (positional, options) else {
        return Err(Error::invalid("search_catalog takes one text, with the words to look for"));
    };
    planner.permanent().search(&texts(words)?.join(" ")).map(Relation::Rows)
}

pub(super) fn readers(
    planner: &Planner,
    positional: &[ArrayRef],
    options: &[(String, String)],
) -> Result<Relation> {
    let ([table], []) = (positional, options) else {
        return Err(Error::invalid("readers takes the name of a table or a view"));
    };
    planner.permanent().readers(&parse_path(&texts(table)?.concat())?).map(Relation::Rows)
}
