//! What a transaction has read of its tables. If it writes one of them too, its commit fails when
//! another has meanwhile changed a row that the read would have seen.

use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use lakebed_format::key::Keys;
use lakebed_format::{Error, ErrorKind, Predicate, Result, lock};
use lakebed_query::{LakeFile, Scan};
use lakebed_txlog::ObjectId;

use super::rebase::conflict;
use crate::index::distinct;
use crate::rows::scan_of;
use crate::{Snapshot, Table};

/// The rows that one read asked for.
#[derive(Clone)]
pub enum Read {
    /// Those that the predicate accepts.
    Where(Predicate),
    /// Those that pass the filter of the scan. The predicate accepts at least these.
    Scan(Arc<Scan>, Predicate),
    /// Those with the primary keys in these columns.
    Keys(Vec<ArrayRef>),
}

/// The reads of one transaction, which all its snapshots share.
#[derive(Default)]
pub(crate) struct Reads(Mutex<Vec<(ObjectId, Read)>>);

impl Table {
    /// Tells the transaction that this table is part of, if any, what is read of it.
    #[doc(hidden)]
    pub fn note_read(&self, read: impl FnOnce() -> Read) {
        if let Some(reads) = &self.snapshot.reads {
            lock(&reads.0).push((self.object().id, read()));
        }
    }
}

impl Reads {
    pub(super) fn of_table(&self, table: ObjectId) -> Vec<Read> {
        lock(&self.0).iter().filter(|(id, _)| *id == table).map(|(_, read)| read.clone()).collect()
    }
}

/// Fails if a commit after `base` has added, changed or deleted a row that one of `reads` asks for.
pub(super) fn check(table: ObjectId, reads: &[Read], base: &Snapshot, head: &Snapshot) -> Result<()> {
    if base.version() == head.version() || base.log.object(table).is_none() {
        return Ok(());
    }
    let Some(table) = head.table_with_id(table)? else { return Ok(()) };
    if table.is_unchanged_since(base.version())? {
        return Ok(());
    }
    let [mut changed, added] = table.difference_since(base.version())?;
    changed.extend(&added);
    let files = table.without_expired(changed.lake_files())?;
    // A row that the filter fails on, or that has a wider type by now, counts as one that it would see.
    let is_misfit = |error: &Error| matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotFound);
    for read in reads {
        if read
            .sees_any(&table, &files)
            .or_else(|error| if is_misfit(&error) { Ok(true) } else { Err(error) })?
        {
            return Err(conflict(&table, "rows that this transaction has read were changed or added to"));
        }
    }
    Ok(())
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
