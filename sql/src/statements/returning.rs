//! RETURNING, which is a query of the rows that a statement has written or deleted.

use arrow::array::RecordBatch;
use lakebed_format::convert::Conformer;
use lakebed_format::{Error, Result};
use lakebed_plan::Planner;
use lakebed_syntax::{Statement, compose};
use lakebed_table::engine::{EngineBatches, EngineTable};
use lakebed_table::{Batches, Table};
use sqlparser::ast::{SelectItem, SetExpr};

use crate::frame::{Frame, Held};
use crate::output::Output;

/// The name under which the query reads them, which no table can have.
const ROWS: &str = "$returned";

/// The rows that a statement has written, and the old values of those that it has deleted.
pub(super) struct Returned {
    rows: Held,
    table: Option<Table>,
}

impl Returned {
    pub fn new(planner: &Planner) -> Self {
        Self { rows: Held::new(planner, "the rows of RETURNING"), table: None }
    }

    /// Says which table the statement changes, with the columns that it has by then.
    pub fn are_of(&mut self, table: &Table) {
        self.table = Some(table.clone());
    }

    /// Adds rows with all columns of the table, as the table will have them.
    pub fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let schema = self.table()?.schema();
        let own = rows.project(&Vec::from_iter(0..schema.fields().len()))?;
        self.rows.push(&Conformer::new(schema).conform(&own)?)
    }

    fn table(&self) -> Result<&Table> {
        self.table.as_ref().ok_or_else(|| Error::internal("RETURNING has no table"))
    }

    /// The result is computed before the commit, so that an error in it undoes the statement.
    pub fn select(self, planner: &Planner, change: &Statement, items: &[SelectItem]) -> Result<Output> {
        let table = self.table()?;
        let alias = change.target().and_then(|(_, alias)| alias.cloned());
        let alias = alias.unwrap_or_else(|| compose::name(&table.object().name));
        let rows = compose::subquery(compose::all_of(&[ROWS.to_owned()])?, alias);
        let mut query = compose::select(true, Vec::new(), vec![compose::alone(rows)], None)?;
        if let SetExpr::Select(select) = &mut *query.body {
            select.projection = items.to_vec();
        }
        let planner = Frame::new(&table.schema().to_arrow(), &self.rows.batches)?.named(planner, ROWS);
        let batches = planner.query(&query)?.execute(&planner.context)?;
        let schema = batches.schema().clone();
        let batches = batches.collect::<Result<Vec<_>>>()?;
        Ok(Output::Rows(Batches::new(schema, Box::new(batches.into_iter().map(Ok)))))
    }
}
