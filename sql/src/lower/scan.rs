//! Lowers the scans of tables, files and generated rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion_common::DFSchema;
use datafusion_expr::{LogicalPlan, TableScan};
use lakebed_format::{Error, Predicate, Result, Schema};
use lakebed_query::{self as query, Plan, Scan, ScanColumn, Split};
use lakebed_table::internal::{Pruned, Read};

use super::pruning::Pruning;
use super::reads::is_repeatable;
use super::{Lowering, listed, project};
use crate::error::IntoOurs;
use crate::sources::{Candidates, Relation, Source, WorkSource, target_columns};

fn describe(pruned: &Pruned) -> String {
    let Pruned { files, is_by_key, by_key, by_partition, by_bucket, by_statistics } = pruned;
    let reasons = match is_by_key {
        true => "by the primary key index".to_owned(),
        false => format!("by_partition={by_partition}, by_bucket={by_bucket}, by_statistics={by_statistics}"),
    };
    format!(
        "files_read={}, files_pruned={} ({reasons})",
        files.len(),
        by_key + by_partition + by_bucket + by_statistics
    )
}

/// If `plan` does nothing but filter one table, the predicate that accepts just the same rows.
pub(crate) fn exact_predicate(plan: &LogicalPlan) -> Option<Predicate> {
    match plan {
        LogicalPlan::Projection(node) => exact_predicate(&node.input),
        LogicalPlan::SubqueryAlias(node) => exact_predicate(&node.input),
        LogicalPlan::EmptyRelation(node) if !node.produce_one_row => Some(Predicate::FALSE),
        LogicalPlan::TableScan(node) => {
            let Relation::Table { table, .. } = &node.source.downcast_ref::<Source>()?.relation else {
                return None;
            };
            let planned =
                DFSchema::try_from_qualified_schema(node.table_name.clone(), &node.source.schema()).ok()?;
            Pruning { table: table.schema(), planned: &planned }.exact_predicate(&node.filters)
        }
        _ => None,
    }
}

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
        let planned = node.source.schema();
        let tested = node.filters.iter().flat_map(|filter| filter.column_refs());
        let mut used =
            outputs.iter().copied().chain(tested.filter_map(|column| planned.index_of(&column.name).ok()));
        if let Some(refusal) = used.find_map(|column| source.relation.refusal(column)) {
            return Err(refusal.clone());
        }
        let whole = match &source.relation {
            Relation::Table { table, buckets: None, target: None }
                if outputs.is_empty() && node.filters.is_empty() && !table.has_ttl()? =>
            {
                table.note_read(|| Read::Where(Predicate::TRUE));
                return Ok(Plan::bare_rows(table.totals()?.rows)
                    .described(format!("{}; counted by the log", node.table_name)));
            }
            Relation::Table { table, buckets, target } => {
                return self.parquet_scan(node, table.schema(), &outputs, |scan, predicate| {
                    let pruned = match target {
                        // Whoever picked the rows has noted how.
                        Some(Candidates::Only(rows)) => table.prune_to(rows),
                        _ => {
                            table.note_read(|| match node.filters.iter().all(is_repeatable) {
                                true => Read::Scan(scan.clone(), predicate.clone()),
                                false => Read::Where(predicate.clone()),
                            });
                            table.prune(predicate, buckets.as_deref())
                        }
                    }?;
                    Ok((table.splits(&pruned.files), describe(&pruned)))
                });
            }
            Relation::Iceberg(table) => {
                return self.parquet_scan(node, table.schema(), &outputs, |_, predicate| {
                    table
                        .plan(predicate, &self.scope.context)
                        .map(|planned| (planned.splits, planned.description))
                });
            }
            Relation::Parquet(files) => {
                return self.parquet_scan(node, &files.schema, &outputs, |_, _| {
                    Ok((files.splits(), format!("files_read={}", files.files.len())))
                });
            }
            Relation::Changes(feed) => {
                let (fields, arrow) = (feed.schema.fields(), node.source.schema());
                let read: Vec<usize> =
                    outputs.iter().copied().filter(|&column| column < fields.len()).collect();
                let columns = read.iter().map(|&column| ScanColumn {
                    field: fields[column].clone(),
                    data_type: arrow.field(column).data_type().clone(),
                });
                let scan = Scan::new(
                    columns.collect(),
                    (0..read.len()).collect(),
                    query::Expr::and([]),
                    Predicate::TRUE,
                );
                let place = |column: &usize| {
                    read.iter()
                        .position(|other| other == column)
                        .unwrap_or_else(|| read.len() + column - fields.len())
                };
                let changes =
                    feed.plan(&Arc::new(scan)).described(format!("the changes of {}", feed.table.name()));
                return Ok(project(
                    changes,
                    outputs.iter().map(place).map(query::Expr::Column).collect(),
                    String::new,
                ));
            }
            Relation::Text(files) => {
                let schema = Arc::new(node.source.schema().project(&outputs)?);
                return Ok(files
                    .plan(&self.scope.context.resources, schema, &outputs)
                    .described(node.table_name.to_string()));
            }
            Relation::Kafka(topic, messages) => {
                let (schema, cancellation) = (
                    Arc::new(node.source.schema().project(&outputs)?),
                    self.scope.context.resources.cancellation.clone(),
                );
                return Ok(topic
                    .plan(messages.clone(), schema, outputs, cancellation)
                    .described(topic.name.clone()));
            }
            Relation::Computed { plan, .. } => plan.clone(),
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
        splits: impl FnOnce(&Arc<Scan>, &Predicate) -> Result<(Vec<Split>, String)>,
    ) -> Result<Plan> {
        let (scan, predicate) = self.filtered_scan(node, table, outputs)?;
        let (splits, files) = splits(&scan, &predicate)?;
        let condition =
            if node.filters.is_empty() { String::new() } else { format!(" where {}", listed(&node.filters)) };
        Ok(Plan::scan(scan, splits).described(format!("{}{condition}; {files}", node.table_name)))
    }

    /// What to read of each split, and the predicate that picks the splits.
    pub fn filtered_scan(
        &self,
        node: &TableScan,
        table: &Schema,
        outputs: &[usize],
    ) -> Result<(Arc<Scan>, Predicate)> {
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
        let columns = read.iter().map(|&position| ScanColumn {
            field: table
                .fields()
                .get(position)
                .cloned()
                .unwrap_or_else(|| target_columns()[position - table.fields().len()].clone()),
            data_type: arrow.field(position).data_type().clone(),
        });
        let outputs =
            outputs.iter().map(|output| read.partition_point(|position| position < output)).collect();
        Ok((Arc::new(Scan::new(columns.collect(), outputs, filter, predicate.clone())), predicate))
    }
}
