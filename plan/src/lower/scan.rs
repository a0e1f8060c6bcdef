//! Lowers the scans of tables, files and generated rows.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema as ArrowSchema};
use lakebed_connect::{Reading, RemoteTable, Request};
use lakebed_format::{Error, Predicate, Result, Schema, Type};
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
    let members: Vec<_> = scan.members.iter().map(|path| member_at(schema, path)).collect::<Result<_>>()?;
    let (mut columns, mut wholes) = (Vec::new(), Vec::new());
    for (column, position) in &scan.columns {
        let (field, whole) = match position.checked_sub(schema.fields().len()) {
            None => (schema.fields()[*position].clone(), None),
            Some(member) if !members.is_empty() => (members[member].clone(), Some(scan.members[member][0])),
            Some(lineage) => (target_columns()[lineage].clone(), None),
        };
        wholes.push(whole.map_or(&field, |position| &schema.fields()[position]).clone());
        columns.push(ScanColumn { field, data_type: column.data_type().clone() });
    }
    // The log has no statistics of the fields of structs, but the files have.
    let within_files = match members.is_empty() {
        true => predicate.clone(),
        false => Pruning { scan, schema: &Schema::of([schema.fields(), &members].concat()) }.predicate(),
    };
    let outputs = scan.outputs.iter().map(|output| layout.position(output)).collect::<Result<_>>()?;
    Ok((Arc::new(query::Scan::of_members(columns, wholes, outputs, filter, within_files)), predicate))
}

/// The field at `path` within the structs of `schema`, under a name that no column has.
fn member_at(schema: &Schema, path: &[usize]) -> Result<lakebed_format::Field> {
    let mut field = &schema.fields()[path[0]];
    for &position in &path[1..] {
        let Type::Struct(fields) = &field.data_type else {
            return Err(Error::internal("a struct is missing"));
        };
        field = &fields[position];
    }
    let mut member = field.clone();
    (member.name, member.nullable) = (format!("\0{path:?}"), true);
    Ok(member)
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
                    let planned = table.plan(predicate, self.context)?;
                    Ok((planned.files.splits(&self.context.resources)?, planned.description))
                });
            }
            Relation::Remote(table) => return self.remote_scan(scan, table, None),
            Relation::Parquet(files) => {
                return self.parquet_scan(scan, &files.schema, |lowered, _| {
                    let read: Vec<_> = files.files.iter().filter(|file| lowered.may_match(file)).collect();
                    let description =
                        format!("files_read={}, files_pruned={}", read.len(), files.files.len() - read.len());
                    Ok((read.into_iter().flat_map(Split::of_open_file).collect(), description))
                });
            }
            Relation::Changes(feed) => changes(scan, feed),
            Relation::Text(files) => {
                let predicate = Pruning { scan, schema: &files.schema() }.predicate();
                let rows = files.plan(&self.context.resources, schema(), &positions, &predicate).named(name);
                match self.expressions(&scan.filter, &Layout::of(&columns))? {
                    conditions if conditions.is_empty() => rows,
                    conditions => rows.filter(query::Expr::and(conditions)).described(listed(&scan.filter)),
                }
            }
            Relation::Other(source) => source.plan(schema(), positions.clone()),
            Relation::Range { first, step, count } => at_positions(Physical::range(*first, *step, *count)),
            Relation::Rows(batch) => at_positions(Physical::values(batch.clone())),
        };
        select(with_types(rows, &types_of(&columns)), &columns, &scan.outputs)
    }

    /// Scans a table of another system. If there is a `limit`, any so many of the rows that pass the filter will do.
    pub(super) fn remote_scan(
        &self,
        scan: &Scan,
        table: &Arc<dyn RemoteTable>,
        limit: Option<usize>,
    ) -> Result<Physical> {
        let (columns, positions): (Vec<Column>, Vec<usize>) = scan.columns.iter().cloned().unzip();
        positions
            .iter()
            .find_map(|position| scan.source.relation.refusal(*position))
            .cloned()
            .map_or(Ok(()), Err)?;
        let pruning = Pruning { scan, schema: table.schema() };
        let (reading, description) = table.clone().scan(&Request {
            columns: &positions,
            predicate: &pruning.predicate(),
            limit: limit.filter(|_| pruning.exact_predicate().is_some()),
            context: self.context,
            snapshots: &self.snapshots,
        })?;
        let rows = match reading {
            Reading::Files(files) => {
                let splits = |_: &_, _: &_| Ok((files.splits(&self.context.resources)?, description));
                return self.parquet_scan(scan, table.schema(), splits);
            }
            Reading::Rows(rows) => {
                with_types(rows.described(description).named(&scan.source.identity), &types_of(&columns))
            }
        };
        // The source may give more rows than the filter passes.
        let rows = match self.expressions(&scan.filter, &Layout::of(&columns))? {
            conditions if conditions.is_empty() => rows,
            conditions => rows.filter(query::Expr::and(conditions)).described(listed(&scan.filter)),
        };
        select(rows, &columns, &scan.outputs)
    }

    pub(super) fn parquet_scan(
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
