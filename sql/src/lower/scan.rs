//! Lowers the scans of tables, files and generated rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion_common::DFSchema;
use datafusion_expr::TableScan;
use lakebed_format::{Error, Predicate, Result, Schema};
use lakebed_query::{self as query, Plan, Scan, ScanColumn, Split};

use super::pruning::Pruning;
use super::{Lowering, listed, project};
use crate::error::IntoOurs;
use crate::sources::{Relation, Source, WorkSource};

impl Lowering<'_> {
    pub(super) fn scan(&self, node: &TableScan) -> Result<Plan> {
        if let Some(work) = node.source.downcast_ref::<WorkSource>() {
            let rows = self.work_table(work)?;
            return Ok(node.projection.iter().fold(rows, |rows, kept| {
                project(rows, kept.iter().copied().map(query::Expr::Column).collect(), String::new)
            }));
        }
        let source = node
            .source
            .downcast_ref::<Source>()
            .ok_or_else(|| Error::unsupported(format!("the source of {}", node.table_name)))?;
        let outputs =
            node.projection.clone().unwrap_or_else(|| (0..node.source.schema().fields().len()).collect());
        let whole = match &source.relation {
            Relation::Table { table, buckets } => {
                return self.parquet_scan(node, table.schema(), &outputs, |predicate| {
                    let pruned = table.prune(predicate, buckets.as_deref())?;
                    let detail = format!(
                        "files_read={}, files_pruned={} (by_partition={}, by_bucket={}, by_statistics={})",
                        pruned.files.len(),
                        pruned.by_partition + pruned.by_bucket + pruned.by_statistics,
                        pruned.by_partition,
                        pruned.by_bucket,
                        pruned.by_statistics
                    );
                    Ok((table.splits(&pruned.files, 1), detail))
                });
            }
            Relation::Parquet(files) => {
                return self.parquet_scan(node, &files.schema, &outputs, |_| {
                    Ok((files.splits(), format!("files_read={}", files.files.len())))
                });
            }
            Relation::Csv(files) => files.plan(self.scope),
            Relation::Range { first, step, count } => Plan::range(*first, *step, *count),
            Relation::Rows(batch) => Plan::values(batch.clone()),
        };
        Ok(project(
            whole.described(node.table_name.to_string()),
            outputs.into_iter().map(query::Expr::Column).collect(),
            String::new,
        ))
    }

    fn parquet_scan(
        &self,
        node: &TableScan,
        table: &Schema,
        outputs: &[usize],
        splits: impl FnOnce(&Predicate) -> Result<(Vec<Split>, String)>,
    ) -> Result<Plan> {
        let arrow = node.source.schema();
        let planned = DFSchema::try_from_qualified_schema(node.table_name.clone(), &arrow).ours()?;
        let mut read: BTreeSet<usize> = outputs.iter().copied().collect();
        for column in node.filters.iter().flat_map(|filter| filter.column_refs()) {
            read.insert(planned.index_of_column(column).ours()?);
        }
        let read: Vec<usize> = read.into_iter().collect();
        let read_schema =
            DFSchema::try_from_qualified_schema(node.table_name.clone(), &arrow.project(&read)?).ours()?;
        let filter = query::Expr::and(self.expressions(&node.filters, &read_schema)?);
        let predicate = Pruning { table, planned: &planned }.predicate(&node.filters);
        let (splits, files) = splits(&predicate)?;
        let columns = read.iter().map(|&position| ScanColumn {
            field: table.fields()[position].clone(),
            data_type: arrow.field(position).data_type().clone(),
        });
        let outputs =
            outputs.iter().map(|output| read.partition_point(|position| position < output)).collect();
        let condition =
            if node.filters.is_empty() { String::new() } else { format!(" where {}", listed(&node.filters)) };
        Ok(Plan::scan(Arc::new(Scan::new(columns.collect(), outputs, filter, predicate)), splits)
            .described(format!("{}{condition}; {files}", node.table_name)))
    }
}
