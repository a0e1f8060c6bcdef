//! What a transaction means to do to one table, in terms that do not depend on when it commits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::key::{KeyRun, RunId};
use lakebed_format::{DataFile, Error, FieldId, FileId, Positions, Result, Sketch};
use lakebed_txlog::{Deletion, Mark, ObjectId, Origin, RemovedFile, TableView, Touch, Write};

use super::Partitions;

#[derive(Clone, Default)]
pub(super) struct Draft {
    pub marks: BTreeSet<Mark>,
    pub files: Vec<Arc<DataFile>>,
    pub sketches: BTreeMap<FieldId, Sketch>,
    /// Rows that were live when they were deleted, in its own files too.
    pub deleted: BTreeMap<FileId, Positions>,
    /// In order: runs, and the one that replaces them. A new run replaces none.
    pub runs: Vec<(Vec<RunId>, Option<Arc<KeyRun>>)>,
    /// Runs whose keys no other transaction may have given to a row meanwhile.
    pub claims: Vec<Arc<KeyRun>>,
    /// Files that came as bytes, and that another transaction may have added.
    pub received: BTreeSet<FileId>,
    pub overwritten: Vec<Partitions>,
    /// Whether it built the index from all files, so that there must be no others.
    pub has_indexed_all: bool,
    pub forgets_runs: bool,
    pub origin: Option<Origin>,
    pub touches: BTreeSet<Touch>,
    /// Partitions that it deletes as unchanged since a time.
    pub idle: Option<(BTreeSet<Touch>, i64)>,
}

impl Draft {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
            && self.deleted.is_empty()
            && self.runs.is_empty()
            && self.marks.is_empty()
            && self.touches.is_empty()
            && !self.forgets_runs
            && self.origin.is_none()
    }

    /// Whether it only adds files, so that it can follow any other write.
    pub fn is_plain_append(&self) -> bool {
        let Self {
            files: _,
            sketches: _,
            touches: _,
            marks,
            deleted,
            runs,
            claims,
            received,
            overwritten,
            has_indexed_all,
            forgets_runs,
            origin,
            idle,
        } = self;
        marks.is_empty()
            && deleted.is_empty()
            && runs.is_empty()
            && claims.is_empty()
            && received.is_empty()
            && overwritten.is_empty()
            && !has_indexed_all
            && !forgets_runs
            && origin.is_none()
            && idle.is_none()
    }

    /// Adds a later step.
    pub fn absorb(&mut self, step: Self) {
        if self.is_empty() {
            *self = step;
            return;
        }
        self.marks.extend(step.marks);
        self.files.extend(step.files);
        step.sketches
            .iter()
            .for_each(|(field, sketch)| self.sketches.entry(*field).or_default().merge(sketch));
        step.deleted
            .into_iter()
            .for_each(|(file, positions)| *self.deleted.entry(file).or_default() |= positions);
        self.runs.extend(step.runs);
        self.claims.extend(step.claims);
        self.received.extend(step.received);
        self.overwritten.extend(step.overwritten);
        self.has_indexed_all |= step.has_indexed_all;
        self.forgets_runs |= step.forgets_runs;
        self.origin = step.origin.or(self.origin.take());
        self.touches.extend(step.touches);
        self.idle = step.idle.or(self.idle.take());
    }

    /// The write that does it to a table in which all that it deletes is live.
    pub fn to_write(&self, table: ObjectId, view: Option<&TableView>) -> Result<Write> {
        let mut write = Write {
            marks: self.marks.clone(),
            sketches: self.sketches.clone(),
            forgets_runs: self.forgets_runs,
            origin: self.origin.clone(),
            ..Write::new(table)
        };
        // Maintenance only hands on the times of the rows that it moves to other partitions.
        let is_maintenance = self.marks.contains(&Mark::Rewrite) || self.marks.contains(&Mark::Expiry);
        write.touches = self
            .touches
            .iter()
            .filter(|touch| touch.time_micros.is_some() || !is_maintenance)
            .cloned()
            .collect();
        let mut others: BTreeSet<FileId> = self.deleted.keys().copied().collect();
        for file in &self.files {
            others.remove(&file.id);
            match self.deleted.get(&file.id) {
                Some(positions) if positions.len() == file.rows => continue,
                positions => write
                    .delete_rows
                    .extend(positions.map(|positions| Deletion::new(file, positions.clone()))),
            }
            write.add_files.push(file.clone());
        }
        if let Some(view) = view.filter(|_| !others.is_empty()) {
            let (entries, deleted) = (view.files_by_id(&others)?, view.deleted(&others)?);
            for id in &others {
                let file = &entries
                    .get(id)
                    .ok_or_else(|| Error::invalid(format!("the table has no file {}", id.0)))?
                    .file;
                let positions = &self.deleted[id];
                if positions.len() + deleted.get(id).map_or(0, |deleted| deleted.count()) == file.rows {
                    write.remove_files.push(RemovedFile::new(file, positions.len()));
                } else {
                    write.delete_rows.push(Deletion::new(file, positions.clone()));
                }
            }
        }
        if !self.runs.is_empty() {
            self.replace_runs(view.map(TableView::runs).transpose()?.unwrap_or_default(), &mut write);
        }
        Ok(write)
    }

    /// A merge is left out if another writer has merged one of its runs: the index is right without it.
    fn replace_runs(&self, before: Vec<Arc<KeyRun>>, write: &mut Write) {
        let mut after = before.clone();
        for (replaced, run) in &self.runs {
            if replaced.iter().all(|id| after.iter().any(|run| run.id == *id)) {
                after.retain(|run| !replaced.contains(&run.id));
                after.extend(run.clone());
            }
        }
        let lacks = |runs: &[Arc<KeyRun>], id| runs.iter().all(|run| run.id != id);
        write.remove_runs = before.iter().map(|run| run.id).filter(|&id| lacks(&after, id)).collect();
        write.add_runs = after.into_iter().filter(|run| lacks(&before, run.id)).collect();
    }
}
