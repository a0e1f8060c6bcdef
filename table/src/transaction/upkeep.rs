//! The steps of maintenance. A transaction that takes one does nothing else to the table.

use std::collections::BTreeSet;
use std::sync::Arc;

use lakebed_format::key::KeyRun;
use lakebed_format::{Datum, PartitionField, Result};
use lakebed_txlog::{FileEntry, Mark, Touch, Write};

use super::{Draft, NewRows, Transaction};
use crate::rewrite::Rewriter;
use crate::{Table, WrittenFiles};

impl Table {
    pub(crate) fn idle_partitions(
        &self,
        mut partitions: BTreeSet<Touch>,
        since_micros: i64,
    ) -> Result<BTreeSet<Touch>> {
        for ((spec, values), _) in
            self.view().written()?.into_iter().filter(|(_, micros)| *micros > since_micros)
        {
            partitions.remove(&Touch { spec, partition: values.clone(), time_micros: None });
            if partitions.first().iter().chain(&partitions.last()).any(|touch| touch.spec != spec) {
                let written = self.definition().spec(spec)?.fields.iter().zip(&values);
                let differs = |(field, value): (&PartitionField, &Option<Datum>)| {
                    written.clone().any(|(other, written)| field == other && value != written)
                };
                let is_apart = |touch: &Touch| {
                    self.definition()
                        .spec(touch.spec)
                        .is_ok_and(|spec| spec.fields.iter().zip(&touch.partition).any(differs))
                };
                partitions.retain(|touch| touch.spec == spec || is_apart(touch));
            }
        }
        Ok(partitions)
    }
}

impl Transaction {
    pub(crate) fn rewrite(
        &mut self,
        operation: &str,
        table: &Table,
        entries: Vec<Arc<FileEntry>>,
    ) -> Result<()> {
        let (tombstones, rows): (Vec<_>, Vec<_>) =
            entries.iter().cloned().partition(|entry| entry.file.is_tombstones());
        let files = [rows, tombstones]
            .iter()
            .map(|entries| Rewriter::new(table, entries)?.copy())
            .collect::<Result<_>>()?;
        self.replace_files(operation, table, &entries, files)
    }

    pub(crate) fn replace_files(
        &mut self,
        operation: &str,
        table: &Table,
        entries: &[Arc<FileEntry>],
        files: Vec<WrittenFiles>,
    ) -> Result<()> {
        let mut all = WrittenFiles {
            branch: table.branch_start(),
            write: Write::new(table.object().id),
            key: None,
            checks: table.definition().checks.clone(),
            staged: Vec::new(),
        };
        for files in files {
            all.write.add_files.extend(files.write.add_files);
            all.staged.extend(files.staged);
        }
        let mut step = Draft {
            marks: [Mark::Rewrite].into(),
            deleted: table.rows_of(entries)?.by_id(),
            ..Draft::default()
        };
        // Rows that move to another partitioning count as written when the last of them was.
        let spec = table.definition().current_spec()?.id;
        let left =
            table.touches(entries.iter().map(|entry| &*entry.file).filter(|file| file.spec != spec))?;
        if !left.is_empty() {
            let written = table.view().written()?;
            let time_micros = left
                .into_iter()
                .filter_map(|touch| written.get(&(touch.spec, touch.partition)).copied())
                .max();
            let entered = table.touches(all.write.add_files.iter().map(|file| &**file))?;
            step.touches = entered.into_iter().map(|touch| Touch { time_micros, ..touch }).collect();
        }
        self.step(operation, table, step)?;
        self.add_rows(operation, all, NewRows::Kept)
    }

    pub(crate) fn merge_runs(&mut self, operation: &str, table: &Table, runs: &[Arc<KeyRun>]) -> Result<()> {
        let Some(step) = self.merged(&table.within(&self.current)?, runs)? else { return Ok(()) };
        self.step(operation, table, Draft { marks: [Mark::Rewrite].into(), ..step }).map(drop)
    }

    pub(crate) fn rebuild_index(&mut self, operation: &str, table: &Table) -> Result<()> {
        let table = &table.within(&self.current)?;
        let run = table.index_files(&table.lake_files(&table.all_files()?)?, &self.staged[0])?;
        let runs = vec![(table.view().runs()?.iter().map(|run| run.id).collect(), run)];
        self.step(
            operation,
            table,
            Draft { runs, has_indexed_all: true, forgets_runs: true, ..Draft::default() },
        )
        .map(drop)
    }

    pub(crate) fn mark_expiry(&mut self, table: &Table) -> Result<()> {
        self.set_operation("EXPIRE");
        self.step("", table, Draft { marks: [Mark::Expiry].into(), ..Draft::default() }).map(drop)
    }

    pub(crate) fn remove_idle(
        &mut self,
        table: &Table,
        entries: &[Arc<FileEntry>],
        since_micros: i64,
    ) -> Result<u64> {
        let (rows, idle) =
            (table.rows_of(entries)?, table.touches(entries.iter().map(|entry| &*entry.file))?);
        let idle = Some((idle, since_micros));
        self.step("", table, Draft { deleted: rows.by_id(), idle, ..Draft::default() }).map(|_| rows.count())
    }
}
