//! Rewrites groups of files, in parallel and in one commit.

use std::sync::{Arc, Mutex};

use lakebed_format::store::{is_remote_url, map_on_threads};
use lakebed_format::{Error, Field, Filter, Predicate, Result, lock};
use lakebed_query::Context;
use lakebed_table::engine::{EngineFiles, EngineLake, EngineTable, EngineTransaction, Rewriter};
use lakebed_table::{Table, WrittenFiles};
use lakebed_txlog::FileEntry;
use rayon::prelude::*;

use crate::select::{self, Aim, Group};
use crate::{Report, begin, persevere, zorder};

/// Moving files to the present partitioning may leave small ones beside others, for a second round.
const MAX_ROUNDS: usize = 3;
/// A writer holds up to a sixth of the memory limit, so more than this many would only spill.
const MAX_SORTING_WRITERS: usize = 4;
/// In a bucket, rewriting a group of no more bytes is mostly waiting, so more such groups than workers are under way.
const SMALL_GROUP_BYTES: u64 = 4 << 20;
const MAX_WAITING_GROUPS: usize = 16;
/// The memory limit must have so much for each.
const BYTES_PER_WAITING_GROUP: usize = 128 << 20;

/// Packs small files, drops deleted rows and moves old files into the present partitioning. Rows keep
/// their ids and the table's order. Run again, it does nothing.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Optimize {
    filter: Option<Filter>,
    predicate: Option<Predicate>,
    zorder: Vec<String>,
}

impl Optimize {
    /// For all partitions, in no Z-order.
    pub fn new() -> Self {
        Self::default()
    }

    /// Works only on the partitions that `filter`, which tests their columns, may take a row of.
    pub fn partitions(self, filter: Filter) -> Self {
        Self { filter: Some(filter), ..self }
    }

    #[doc(hidden)]
    pub fn partitions_by(self, predicate: Predicate) -> Self {
        Self { predicate: Some(predicate), ..self }
    }

    /// Rewrites whole partitions so that each file has a narrow range of each of `columns`.
    pub fn zorder_by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { zorder: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Works on the newest version of `table`.
    pub fn run(&self, table: &Table) -> Result<Report> {
        let predicate = self.filter.as_ref().map(|filter| filter.bind(table.schema())).transpose()?;
        let predicate = Predicate::and(predicate.into_iter().chain(self.predicate.clone()));
        let sources: Vec<_> = table
            .definition()
            .specs
            .iter()
            .flat_map(|spec| spec.all_fields())
            .flat_map(|field| &field.sources)
            .collect();
        if let Some(other) = predicate.fields().into_iter().find(|field| !sources.contains(&field)) {
            let (name, column) = (&table.object().name, &table.schema().field_of(other)?.name);
            return Err(Error::invalid(format!(
                "OPTIMIZE works on whole partitions, and table {name} is not partitioned by {column}"
            )));
        }
        let columns = zorder::columns(table, &self.zorder)?;
        let name = zorder::name(&columns);
        let aim = if columns.is_empty() { Aim::Packed } else { Aim::Clustered(&name) };
        let files = |table: &Table| {
            let tombstones =
                if predicate == Predicate::TRUE { table.view().tombstone_files()? } else { Vec::new() };
            Ok([table.files_in_partitions(&predicate)?, tombstones].concat())
        };
        compact(table, "OPTIMIZE", aim, &columns, files)
    }
}

/// Rewrites what `aim` picks among `files`.
pub(crate) fn compact(
    table: &Table,
    operation: &str,
    aim: Aim<'_>,
    zorder: &[Field],
    files: impl Fn(&Table) -> Result<Vec<Arc<FileEntry>>>,
) -> Result<Report> {
    let _span = tracing::info_span!("compact", table = table.object().name, operation).entered();
    let mut report = Report::default();
    for _ in 0..MAX_ROUNDS {
        let (done, has_moved) = persevere(|failures| {
            let (mut transaction, table) = begin(table)?;
            let mut entries = files(&table)?;
            // A writer's own flush got in the way, and would again.
            entries.retain(|entry| failures == 0 || !entry.file.location.is_inlined());
            let groups = select::groups(&table, entries, aim)?;
            let (entries, written) = (groups.concat(), write_groups(&table, &groups, zorder)?);
            let mut report = measure(&table, &entries, &written)?;
            if !entries.is_empty() {
                transaction.replace_files(operation, &table, &entries, written)?;
            }
            if let Some((runs, dead)) = select::worn_runs(&table.within(transaction.snapshot())?, aim)? {
                transaction.merge_runs(operation, &table, &runs)?;
                report.index_entries_dropped = dead;
            }
            let spec = table.definition().current_spec()?.id;
            let has_moved =
                entries.iter().any(|entry| entry.file.spec != spec && !entry.file.is_tombstones());
            transaction.commit().map(|_| (report, has_moved))
        })?;
        report += done;
        if !has_moved {
            break;
        }
    }
    Ok(report)
}

fn measure(table: &Table, entries: &[Arc<FileEntry>], written: &[WrittenFiles]) -> Result<Report> {
    let deleted = table.view().deleted(&entries.iter().map(|entry| entry.file.id).collect())?;
    Ok(Report {
        files_removed: entries.len() as u64,
        bytes_removed: entries.iter().map(|entry| entry.file.size_bytes).sum(),
        files_added: written.iter().map(|files| files.size().0).sum(),
        bytes_added: written.iter().map(|files| files.size().1).sum(),
        rows_dropped: deleted.values().map(|rows| rows.count()).sum(),
        ..Report::default()
    })
}

/// Few groups are rewritten one by one, each by all workers. Many are shared out among the workers.
fn write_groups(table: &Table, groups: &[Group], zorder: &[Field]) -> Result<Vec<WrittenFiles>> {
    let (resources, spec) = (table.lake().resources(), table.definition().current_spec()?.id);
    let write = |group: &Group| {
        let rewriter = Rewriter::new(table, group)?;
        if zorder.is_empty() || group[0].file.spec != spec {
            return rewriter.copy().map(|files| vec![files]);
        }
        zorder::write(table, &rewriter, group, zorder, &Context::new(resources.clone()))
    };
    let is_sorting = !zorder.is_empty() || !table.definition().sort.is_empty();
    let workers = if is_sorting { resources.threads().min(MAX_SORTING_WRITERS) } else { resources.threads() };
    let bytes = |group: &Group| group.iter().map(|entry| entry.file.size_bytes).sum::<u64>();
    let waiting = (resources.memory.limit_bytes() / BYTES_PER_WAITING_GROUP).min(MAX_WAITING_GROUPS);
    let mostly_waits = is_remote_url(&table.lake().store().url())
        && waiting > workers
        && groups.iter().all(|group| bytes(group) <= SMALL_GROUP_BYTES);
    let written: Vec<Vec<WrittenFiles>> = if mostly_waits {
        map_on_threads(waiting, groups, write).into_iter().collect::<Result<_>>()?
    } else if groups.len() < 2 * workers {
        groups.iter().map(write).collect::<Result<_>>()?
    } else {
        let (queue, written) = (Mutex::new(groups.iter().enumerate()), Mutex::new(Vec::new()));
        let work = |_| {
            std::iter::from_fn(|| lock(&queue).next())
                .try_for_each(|(place, group)| write(group).map(|files| lock(&written).push((place, files))))
        };
        resources.pool.install(|| (0..workers).into_par_iter().with_max_len(1).try_for_each(work))?;
        let mut written = std::mem::take(&mut *lock(&written));
        written.sort_by_key(|(place, _)| *place);
        written.into_iter().map(|(_, files)| files).collect()
    };
    Ok(written.into_iter().flatten().collect())
}
