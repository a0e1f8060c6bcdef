//! A table, as DataFusion's planner sees it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, ScalarValue, exec_err};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType, Volatility, create_udf, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExecBuilder;
use lakebed_format::Predicate;
use lakebed_table::engine::EngineTable;
use lakebed_table::{Error, Field, Snapshot, Table};

use crate::request::Request;
use crate::scan::ScanExec;
use crate::sink::Sink;
use crate::versions::{self, Versions};
use crate::{blocking, external, filter};

/// A table for DataFusion. Projections, filters and limits go into the scan, whose splits are read
/// in parallel.
///
/// Each write is one commit. `INSERT INTO` appends, `INSERT OVERWRITE` replaces the partitions that get rows, and
///
/// `REPLACE INTO` upserts by the primary key, holding its rows in memory.
#[derive(Clone, Debug)]
pub struct LakeTable {
    table: Table,
    schema: SchemaRef,
    defaults: Vec<Option<Expr>>,
    /// None if it stays at the table's version.
    versions: Option<Arc<Versions>>,
}

impl LakeTable {
    /// Reads the newest rows of `table` in each statement. It keeps the columns that the table has
    /// now, and fails once one of them is dropped or changed.
    pub fn new(table: Table) -> Self {
        Self::following(table, Arc::default())
    }

    /// Reads `table` at its own version, such as one from [`Table::at_version`], and refuses writes.
    pub fn pinned(table: Table) -> Self {
        let defaults = table.schema().fields().iter().map(default).collect();
        Self { schema: table.schema().to_arrow(), table, defaults, versions: None }
    }

    pub(crate) fn following(table: Table, versions: Arc<Versions>) -> Self {
        Self { versions: Some(versions), ..Self::pinned(table) }
    }

    /// The table that a statement works on, and the snapshot that it shares with the statement's others.
    async fn current(&self, state: &dyn Session) -> Result<(Table, Option<Arc<Snapshot>>)> {
        let Some(versions) = self.versions.clone() else { return Ok((self.table.clone(), None)) };
        let (planned, statement) = (self.table.clone(), versions::statement(state));
        blocking(move || {
            let snapshot = versions.snapshot(planned.lake(), statement)?;
            let table = planned.within(&snapshot)?;
            let is_kept = |old: &&Field| table.schema().field_of(old.id).is_ok_and(|new| new.to_arrow() == old.to_arrow());
            match planned.schema().fields().iter().find(|old| !is_kept(old)) {
                Some(old) => Err(Error::invalid(format!(
                    "column {} of table {} has changed since DataFusion was given the table; register or query it anew",
                    old.name,
                    table.name()
                ))),
                None => Ok((table, Some(snapshot))),
            }
        })
        .await
    }
}

/// Without one, DataFusion fills a column that a statement leaves out with NULL.
fn default(field: &Field) -> Option<Expr> {
    let data_type = field.data_type.to_arrow();
    let constant = field.write_default.as_ref().and_then(|value| value.to_array(&data_type).ok());
    if let Some(value) = constant.and_then(|value| ScalarValue::try_from_array(&value, 0).ok()) {
        return Some(lit(value));
    }
    let (name, default) = (field.name.clone(), field.default.clone()?);
    if default.eq_ignore_ascii_case("null") {
        return None;
    }
    let refuse = move |_: &[_]| {
        exec_err!("column {name} needs a value: only Lakebed's SQL computes its DEFAULT {default}")
    };
    Some(
        create_udf(
            &format!("default_{}", field.id.0),
            Vec::new(),
            data_type,
            Volatility::Volatile,
            Arc::new(refuse),
        )
        .call(Vec::new()),
    )
}

#[async_trait]
impl TableProvider for LakeTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults[self.schema.index_of(column).ok()?].as_ref()
    }

    /// DataFusion goes on rewriting a filter that it has pushed, perhaps into a form that has no translation.
    /// So `scan` applies all that it is given in full, and what rules out no row stays with DataFusion.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let schema = self.table.schema();
        let support = |condition: &&Expr| match filter::translate(condition, schema).bind(schema) {
            Ok(predicate) if predicate != Predicate::TRUE => TableProviderFilterPushDown::Exact,
            _ => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        conditions: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (schema, (table, snapshot)) = (self.table.schema(), self.current(state).await?);
        let filters: Vec<_> =
            conditions.iter().map(|condition| filter::translate(condition, schema)).collect();
        let inexact = conditions.iter().zip(&filters).filter(|(_, filter)| !filter.is_exact());
        let rest = conjunction(inexact.map(|(condition, _)| unnormalize_col(condition.clone())));
        let mut read = projection.map_or_else(|| (0..schema.fields().len()).collect(), <[_]>::to_vec);
        let wanted = read.len();
        for column in rest.iter().flat_map(Expr::column_refs) {
            let position = self.schema.index_of(&column.name)?;
            if !read.contains(&position) {
                read.push(position);
            }
        }
        let request = Request {
            fields: read.iter().map(|&position| schema.fields()[position].clone()).collect(),
            limit: limit.filter(|_| rest.is_none()),
            filters,
            partitions: state.config().target_partitions(),
        };
        let scan = Arc::new(blocking(move || ScanExec::plan(&table, request, snapshot)).await?);
        let Some(rest) = rest else { return Ok(scan) };
        let rest = state.create_physical_expr(rest, &DFSchema::try_from(scan.schema())?)?;
        Ok(Arc::new(
            FilterExecBuilder::new(rest, scan).apply_projection(Some((0..wanted).collect()))?.build()?,
        ))
    }

    async fn insert_into(
        &self,
        state: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if self.versions.is_none() {
            let (name, version) = (self.table.name(), self.table.version());
            return Err(external(Error::invalid(format!(
                "table {name} is pinned at version {version}, and takes no writes"
            ))));
        }
        let sink = Sink { table: self.current(state).await?.0, schema: self.schema.clone(), operation };
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), None)))
    }
}
