//! Lowers the scans of tables, files and generated rows.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema as ArrowSchema};
use lakebed_format::{Predicate, Result, Schema};
use lakebed_query::{self as query, Plan as Physical, ScanColumn, Split};
use lakebed_table::engine::{EngineTable, Feed, Pruned, Read};

use super::pruning::Pruning;
use super::reads::is_repeatable;
use super::{Layout, Lowering, project, select, types_of, with_types};
use crate::logical::{Candidates, Column, Relation, Scan, listed, target_columns};

fn describe(pruned: &Pruned) -> String {
    let Pruned { files, is_by_key, by_key, by_partition, by_bucket, by_statistics } = pruned;
    let reasons = match is_by_key {
        true => "by the primary key index".to_owned(),
        false => format!("by_partition={by_partition}, by_bucket={by_bucket}, by_statistics={by_statistics}"),
    };
    let skipped = by_key + by_partition + by_bucket + by_statistics;
    format!("files_read={}, files_pruned={skipped} ({reasons})", files.len())
}

/// What to read of each split of a table with `schema`, and the predicate that picks the splits.
pub fn filtered_scan(
    lowering: &Lowering<'_>,
    scan: &Scan,
    schema: &Schema,
) -> Result<(Arc<query::Scan>, Predicate)> {
    let read: Vec<Column> = scan.columns.iter().map(|(column, _)| column.clone()).collect();
    let layout = Layout::of(&read);
    let filter = query::Expr::and(lowering.expressions(&scan.filter, &layout)?);
    let predicate = Pruning { scan, schema }.predicate();
    let column = |(column, position): &(Column, usize)| {
        let own = schema.fields().get(*position).cloned();
        let field = own.unwrap_or_else(|| target_columns()[position - schema.fields().len()].clone());
        ScanColumn { field, data_type: column.data_type().clone() }
    };
    let outputs = scan.outputs.iter().map(|output| layout.position(output)).collect::<Result<_>>()?;
    let lowered =
        query::Scan::new(scan.columns.iter().map(column).collect(), outputs, filter, predicate.clone());
    Ok((Arc::new(lowered), predicate))
}

fn changes(scan: &Scan, feed: &Feed) -> Physical {
    let fields = feed.schema.fields();
    let own = || scan.columns.iter().filter(|(_, position)| *position < fields.len());
    let column = |(column, position): &(Column, usize)| ScanColumn {
        field: fields[*position].clone(),
        data_type: column.data_type().clone(),
    };
    let count = own().count();
    let read = query::Scan::new(
        own().map(column).collect(),
        (0..count).collect(),
        query::Expr::and([]),
        Predicate::TRUE,
    );
    let place = |(_, position): &(Column, usize)| {
        query::Expr::Column(
            own().position(|(_, other)| other == position).unwrap_or_else(|| count + position - fields.len()),
        )
    };
    let rows = feed.plan(&Arc::new(read)).described(format!("the changes of {}", feed.table.name()));
    project(rows, scan.columns.iter().map(place).collect(), String::new)
}

impl Lowering<'_> {
    pub(super) fn scan(&self, scan: &Scan) -> Result<Physical> {
        let relation = &scan.source.relation;
        let name = &scan.source.identity;
        if let Some(refusal) = scan.columns.iter().find_map(|(_, position)| relation.refusal(*position)) {
            return Err(refusal.clone());
        }
        let (columns, positions): (Vec<Column>, Vec<usize>) = scan.columns.iter().cloned().unzip();
        let schema = || {
            let field = |column: &Column| Field::new(column.label(), column.data_type().clone(), true);
            Arc::new(ArrowSchema::new(columns.iter().map(field).collect::<Vec<_>>()))
        };
        let at_positions = |whole: Physical| {
            let kept = positions.iter().copied().map(query::Expr::Column).collect();
            project(whole.described(name.clone()), kept, String::new)
        };
        let rows = match relation {
            Relation::Table { table, buckets: None, target: None }
                if columns.is_empty() && scan.filter.is_empty() && !table.has_ttl()? =>
            {
                table.note_read(|| Read::Where(Predicate::TRUE));
                return Ok(Physical::bare_rows(table.totals()?.rows)
                    .described(format!("{name}; counted by the log")));
            }
            Relation::Table { table, buckets, target } => {
                return self.parquet_scan(scan, table.schema(), |lowered, predicate| {
                    let pruned = match target {
                        // Whoever picked the rows has noted how.
                        Some(Candidates::Only(rows)) => table.prune_to(rows)?,
                        _ => {
                            table.note_read(|| match scan.filter.iter().all(is_repeatable) {
                                true => Read::Scan(lowered.clone(), predicate.clone()),
                                false => Read::Where(predicate.clone()),
                            });
                            table.prune(predicate, buckets.as_deref())?
                        }
                    };
                    Ok((table.splits(&pruned.files), describe(&pruned)))
                });
            }
            Relation::Iceberg(table) => {
                return self.parquet_scan(scan, table.schema(), |_, predicate| {
                    table.plan(predicate, self.context).map(|planned| (planned.splits, planned.description))
                });
            }
            Relation::Parquet(files) => {
                return self.parquet_scan(scan, &files.schema, |_, _| {
                    Ok((files.splits(), format!("files_read={}", files.files.len())))
                });
            }
            Relation::Changes(feed) => changes(scan, feed),
            Relation::Text(files) => {
                files.plan(&self.context.resources, schema(), &positions).described(name.clone())
            }
            Relation::Other(source) => source.plan(schema(), positions.clone()),
            Relation::Range { first, step, count } => at_positions(Physical::range(*first, *step, *count)),
            Relation::Rows(batch) => at_positions(Physical::values(batch.clone())),
        };
        select(with_types(rows, &types_of(&columns)), &columns, &scan.outputs)
    }

    fn parquet_scan(
        &self,
        scan: &Scan,
        schema: &Schema,
        splits: impl FnOnce(&Arc<query::Scan>, &Predicate) -> Result<(Vec<Split>, String)>,
    ) -> Result<Physical> {
        let (lowered, predicate) = filtered_scan(self, scan, schema)?;
        let (splits, files) = splits(&lowered, &predicate)?;
        let condition =
            if scan.filter.is_empty() { String::new() } else { format!(" where {}", listed(&scan.filter)) };
        Ok(Physical::scan(lowered, splits).described(format!("{}{condition}; {files}", scan.source.identity)))
    }
}
