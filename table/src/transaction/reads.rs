//! What a transaction has read of its tables. If it writes one of them too, its commit fails when
//! another has meanwhile changed a row that the read would have seen.

use std::sync::Arc;

use lakebed_format::key::Keys;
use lakebed_format::{Error, ErrorKind, Predicate, Result, lock};
use lakebed_query::{Context, LakeFile, Plan, Scan};
use lakebed_txlog::ObjectId;

use super::rebase::conflict;
use crate::index::distinct;
use crate::reads::{Read, Reads};
use crate::rows::scan_of;
use crate::{Snapshot, Table};

impl Table {
    pub(crate) fn note_read(&self, read: impl FnOnce() -> Read) {
        if let Some(reads) = self.snapshot.reads.upgrade() {
            lock(&reads).scans.push((self.object().id, read()));
        }
    }
}

impl Snapshot {
    pub(crate) fn notes_reads(&self) -> bool {
        self.reads.strong_count() > 0
    }

    pub(crate) fn note_join(&self, join: Plan) {
        if let Some(reads) = self.reads.upgrade() {
            lock(&reads).joins.push(join);
        }
    }
}

/// A scan whose filter accepts a row that others have added, changed or deleted.
struct Overtaken<'a> {
    scan: &'a Arc<Scan>,
    table: Table,
    changed: Vec<Arc<LakeFile>>,
}

/// A row that a filter fails on, or that has a wider type by now, counts as one that was seen.
fn or_seen(outcome: Result<bool>) -> Result<bool> {
    let is_misfit = |error: &Error| matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotFound);
    outcome.or_else(|error| if is_misfit(&error) { Ok(true) } else { Err(error) })
}

fn read_conflict(table: &Table) -> Error {
    conflict(table, "rows that this transaction has read were changed or added to")
}

impl Reads {
    /// Fails if a commit after `base` has added, changed or deleted a row that was asked of one of `tables`.
    pub(super) fn check(&self, tables: &[ObjectId], base: &Snapshot, head: &Snapshot) -> Result<()> {
        let mut overtaken = Vec::new();
        for &id in tables.iter().filter(|_| base.version() != head.version()) {
            let mut reads = self.scans.iter().filter(|(table, _)| *table == id).peekable();
            if reads.peek().is_none() || base.log.object(id).is_none() {
                continue;
            }
            let Some(table) = head.table_with_id(id)? else { continue };
            if table.is_unchanged_since(base.version())? {
                continue;
            }
            let [mut rows, added] = table.difference_since(base.version())?;
            rows.extend(&added);
            let changed = table.without_expired(rows.lake_files())?;
            for (_, read) in reads {
                if or_seen(read.sees_any(&table, &changed))? {
                    let Read::Scan(scan, _) = read else { return Err(read_conflict(&table)) };
                    overtaken.push(Overtaken { scan, table: table.clone(), changed: changed.clone() });
                }
            }
        }
        for read in &overtaken {
            if !self.is_dropped_by_a_join(read, &overtaken)? {
                return Err(read_conflict(&read.table));
            }
        }
        Ok(())
    }

    /// Whether a join drops all the changed rows of `read`. Its other inputs must be unchanged, as two
    /// new rows could match each other.
    fn is_dropped_by_a_join(&self, read: &Overtaken<'_>, all: &[Overtaken<'_>]) -> Result<bool> {
        let is_overtaken = |scan: &&Arc<Scan>| all.iter().any(|other| Arc::ptr_eq(other.scan, scan));
        let splits = read.table.splits(&read.changed);
        let context = Context::new(read.table.lake().resources.clone()).serial();
        for join in &self.joins {
            if let Some(gained) = join.rows_gained(read.scan, &splits)
                && join.scans().into_iter().filter(is_overtaken).count() == 1
                && !or_seen(has_rows(gained, &context))?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn has_rows(plan: Plan, context: &Context) -> Result<bool> {
    for batch in plan.project(Vec::new()).execute(context)? {
        if batch?.num_rows() > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Read {
    fn sees_any(&self, table: &Table, files: &[Arc<LakeFile>]) -> Result<bool> {
        match self {
            Self::Where(predicate) => passes_any(&scan_of(table, &[], predicate)?, predicate, table, files),
            Self::Scan(scan, predicate) => passes_any(scan, predicate, table, files),
            Self::Keys(columns) => {
                let fields = table.key_fields()?;
                let sought = table.whole_keys(columns)?;
                let sought = distinct(&sought);
                for batch in table.read(files, &fields)? {
                    let mut keys = Keys::default();
                    keys.extend(&fields, batch?.columns())?;
                    if (0..keys.count()).any(|row| sought.binary_search(&keys.get(row)).is_ok()) {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
        }
    }
}

fn passes_any(
    scan: &Arc<Scan>,
    predicate: &Predicate,
    table: &Table,
    files: &[Arc<LakeFile>],
) -> Result<bool> {
    let mut files = files.to_vec();
    files.retain(|file| predicate.may_match(&|field| file.file.column_stats(field)));
    for split in table.splits(&files) {
        for batch in scan.read(&split)? {
            if batch?.rows > 0 {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
