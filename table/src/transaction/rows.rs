//! The steps that add and delete rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use lakebed_format::key::KeyRun;
use lakebed_format::{DataFile, Error, Filter, Predicate, Result, Schema, lineage};
use lakebed_txlog::{Mark, Touch};

use super::{Draft, Transaction};
use crate::reads::Read;
use crate::rows::{Addresses, RowSet, new_lake_files, numbers};
use crate::writer::Purpose;
use crate::{IntoBatch, Name, Table, TableWriter, WrittenFiles};

/// Past this much in one record, rows get files of their own however few they are.
const MAX_ATTACHED_BYTES: usize = 16 << 20;

/// How the keys of new rows stand to those that the table has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NewRows {
    /// They may be any. An enforced key is checked.
    Inserted,
    /// They were found to be absent, or were deleted to make room.
    Matched,
    /// They are those of the rows that they replace.
    Kept,
}

impl Table {
    /// The partitions of `files`, as written by the commit.
    pub(crate) fn touches<'a>(&self, files: impl Iterator<Item = &'a DataFile>) -> Result<BTreeSet<Touch>> {
        files.filter(|file| !file.is_tombstones()).map(|file| self.partition_of(file)).collect()
    }

    pub(crate) fn partition_of(&self, file: &DataFile) -> Result<Touch> {
        let partition =
            file.partition.iter().take(self.definition().spec(file.spec)?.fields.len()).cloned().collect();
        Ok(Touch { spec: file.spec, partition, time_micros: None })
    }
}

impl Transaction {
    /// Appends rows to a table, and returns their number. [`TableWriter`] says how columns are matched.
    pub fn append(
        &mut self,
        name: impl Into<Name>,
        batches: impl IntoIterator<Item = impl IntoBatch>,
    ) -> Result<u64> {
        let files = self.table(name)?.write_all(batches, self.purpose(&[]))?;
        let rows = files.rows();
        self.add_files(files).map(|()| rows)
    }

    /// Appends the rows that a [`TableWriter`] wrote.
    pub fn add_files(&mut self, files: WrittenFiles) -> Result<()> {
        self.add_rows("INSERT", files, NewRows::Inserted)
    }

    /// Deletes the rows for which `filter` is true, and returns their number. Files that have only
    /// such rows are not read.
    pub fn delete(&mut self, name: impl Into<Name>, filter: Filter) -> Result<u64> {
        self.delete_from(&self.table(name)?, filter)
    }

    pub(crate) fn delete_from(&mut self, table: &Table, filter: Filter) -> Result<u64> {
        let table = table.within(&self.current)?;
        if !filter.is_exact() {
            return Err(Error::invalid("a filter with an opaque part cannot delete; scan for the row ids"));
        }
        let predicate = filter.bind(table.schema())?;
        table.note_read(|| Read::Where(predicate.clone()));
        self.atomically(|transaction| {
            let covered = transaction.delete_covered(&table, &predicate)?;
            let (table, mut addresses) = (table.within(&transaction.current)?, Addresses::new());
            let files = table.prune(&predicate, None)?.files;
            for batch in table.read_where(&files, &[lineage::field(lineage::ADDRESS)], &predicate)? {
                addresses.extend(numbers(batch?.column(0)).iter().copied());
            }
            Ok(covered + transaction.delete_set("DELETE", &table, &table.rows_at(&addresses)?)?)
        })
    }

    /// Deletes the rows with these [ids](crate::ScanBuilder::with_row_ids), and returns their number.
    /// Ids that no row has are ignored.
    pub fn delete_rows(
        &mut self,
        name: impl Into<Name>,
        row_ids: impl IntoIterator<Item = i64>,
    ) -> Result<u64> {
        let (table, ids) =
            (self.table(name)?, row_ids.into_iter().filter_map(|id| u64::try_from(id).ok()).collect());
        self.delete_set(
            "DELETE",
            &table,
            &table.rows_with_ids(&table.view().files(|_, _| true)?, &ids, u64::MAX)?,
        )
    }

    pub(super) fn purpose(&self, lineage: &'static [lakebed_format::FieldId]) -> Purpose {
        Purpose { may_inline: self.attached_bytes < MAX_ATTACHED_BYTES, lineage, ..Purpose::BULK }
    }

    /// Writes tombstones for `columns`, which are those of the key and the sequence column.
    pub(super) fn write_tombstones(
        &self,
        table: &Table,
        columns: impl Iterator<Item = Result<Vec<ArrayRef>>>,
    ) -> Result<WrittenFiles> {
        let purpose = Purpose { is_tombstones: true, ..self.purpose(&[]) };
        let (schema, mut writer) =
            (Schema::of(table.file_fields(purpose)?).to_arrow(), TableWriter::new(table, purpose)?);
        let now_micros = self.base.lake.store().environment().now_micros();
        for columns in columns {
            let mut columns = columns?;
            columns.push(Arc::new(Int64Array::from(vec![now_micros; columns[0].len()])));
            writer.write(&RecordBatch::try_new(schema.clone(), columns)?)?;
        }
        writer.finish()
    }

    fn merge_full_tiers(&mut self, mut table: Table) -> Result<()> {
        while let Some(runs) = table.runs_to_merge()?
            && let Some(step) = self.merged(&table, &runs)?
        {
            table = self.step("", &table, step)?;
        }
        Ok(())
    }

    /// The step that merges `runs`, unless one of them is damaged.
    pub(super) fn merged(&self, table: &Table, runs: &[Arc<KeyRun>]) -> Result<Option<Draft>> {
        match table.merge_runs(runs, &self.staged[0]) {
            Err(error) if error.is_unreadable() => {
                tracing::warn!(error = %error.into_damage(), "the runs of a key index were not merged");
                Ok(None)
            }
            merged => Ok(Some(Draft {
                runs: vec![(runs.iter().map(|run| run.id).collect(), merged?)],
                ..Draft::default()
            })),
        }
    }
}

impl Transaction {
    pub(crate) fn small_writer(&self, table: &Table, has_row_ids: bool) -> Result<TableWriter> {
        let purpose = self.purpose(if has_row_ids { &[lineage::ROW_ID] } else { &[] });
        TableWriter::new(table, Purpose { keeps_identities: has_row_ids, ..purpose })
    }

    pub(crate) fn kept_ids(&self, table: &Table, ids: &ArrayRef) -> Result<ArrayRef> {
        let revived = self.revived.iter().find(|revived| revived.object().id == table.object().id).cloned();
        let base = revived
            .map_or_else(|| self.base.table_with_id(table.object().id), |revived| Ok(Some(revived)))?;
        let settled = base.map(|base| base.view().next_address()).transpose()?.unwrap_or_default();
        Ok(Arc::new(
            ids.as_primitive::<Int64Type>()
                .unary_opt::<_, Int64Type>(|id| ((id as u64) < settled.0).then_some(id)),
        ))
    }

    pub(crate) fn add_rows(&mut self, operation: &str, files: WrittenFiles, rows: NewRows) -> Result<()> {
        let WrittenFiles { write, branch, key: indexed, checks, staged } = files;
        if write.add_files.is_empty() {
            return Ok(());
        }
        let dropped = || {
            Error::not_found("the table of these files was dropped, or is not in this transaction's version")
        };
        let table = self.current.table_with_id(write.table)?.ok_or_else(dropped)?;
        if branch != table.branch_start() {
            let name = &table.object().name;
            return Err(Error::invalid(format!(
                "table {name}: these files were written on another branch, or before a merge"
            )));
        }
        let received = write.add_files.iter().map(|file| file.id).filter(|_| staged.is_empty()).collect();
        if table.view().has_had_any(&received)? {
            return Err(Error::invalid(format!(
                "table {}: these files were added before",
                table.object().name
            )));
        }
        // The table may have got a constraint since the writer began.
        if !write.add_files[0].is_tombstones() {
            let within = |error: Error| error.within(format!("table {}", table.object().name));
            table.check_files(&new_lake_files(&write.add_files), &checks).map_err(within)?;
        }
        self.atomically(|transaction| {
            transaction.staged.extend(staged);
            let key = table.definition().key.as_ref();
            let run = match key {
                Some(key) if indexed.as_ref() != Some(&key.fields) => {
                    table.index_new_files(&write.add_files, &transaction.staged[0])?
                }
                _ => write.add_runs.first().cloned().filter(|_| key.is_some()),
            };
            let is_checked = rows == NewRows::Inserted && key.is_some_and(|key| key.is_enforced);
            if let Some(run) = run.as_ref().filter(|_| is_checked) {
                transaction.remove_set(operation, &table, &table.expired_with_keys(run)?)?;
                table.within(&transaction.current)?.check_unique(run)?;
            }
            let step = Draft {
                touches: table.touches(write.add_files.iter().map(|file| &**file))?,
                files: write.add_files,
                sketches: write.sketches,
                claims: run.iter().filter(|_| is_checked || rows == NewRows::Matched).cloned().collect(),
                runs: run.into_iter().map(|run| (Vec::new(), Some(run))).collect(),
                received,
                ..Draft::default()
            };
            let table = transaction.step(operation, &table, step)?;
            transaction.merge_full_tiers(table)
        })
    }

    pub(crate) fn remove_set(&mut self, operation: &str, table: &Table, rows: &RowSet) -> Result<()> {
        if rows.count() == 0 {
            return Ok(());
        }
        self.step(
            operation,
            table,
            Draft {
                deleted: rows.by_id(),
                touches: table.touches(rows.files().map(|(entry, _)| &*entry.file))?,
                ..Draft::default()
            },
        )
        .map(drop)
    }

    pub(crate) fn remove_expired(&mut self, table: &Table) -> Result<u64> {
        let rows = table.within(&self.current)?.expired_rows()?;
        self.remove_set("EXPIRE", table, &rows).map(|()| rows.count())
    }

    pub(crate) fn delete_set(&mut self, operation: &str, table: &Table, rows: &RowSet) -> Result<u64> {
        self.atomically(|transaction| {
            transaction.remove_set(operation, table, rows)?;
            if let Some(sequence) = table.settings.sequence.as_ref().filter(|_| rows.count() > 0) {
                let fields: Vec<_> = table.key_fields()?.into_iter().chain([sequence.clone()]).collect();
                let columns = table.read(&rows.lake_files(), &fields)?.map(|batch| Ok(batch?.into_parts().1));
                transaction.add_rows(
                    operation,
                    transaction.write_tombstones(table, columns)?,
                    NewRows::Matched,
                )?;
            }
            Ok(rows.count())
        })
    }

    pub(crate) fn delete_covered(&mut self, table: &Table, predicate: &Predicate) -> Result<u64> {
        // The index finds a few keys sooner than the log lists all files.
        if table
            .definition()
            .key
            .as_ref()
            .is_some_and(|key| predicate.pinned(&key.fields, usize::from(u16::MAX)).is_some())
        {
            return Ok(0);
        }
        let mut rows = table.rows_of(&table.files_covered(predicate)?)?;
        self.remove_set("DELETE", table, &table.take_expired(&mut rows)?)?;
        self.delete_set("DELETE", table, &rows)
    }

    pub(crate) fn truncate(&mut self, table: &Table) -> Result<u64> {
        let entries = table.all_files()?;
        let runs = table.view().runs()?.iter().map(|run| (vec![run.id], None)).collect();
        let step = Draft { deleted: table.rows_of(&entries)?.by_id(), runs, ..Draft::default() };
        self.step("TRUNCATE", table, step)?;
        Ok(table.totals()?.rows - table.expired_rows()?.count())
    }

    pub(crate) fn mark_merge(&mut self, table: &Table) -> Result<()> {
        self.step("", table, Draft { marks: [Mark::Merge].into(), ..Draft::default() }).map(drop)
    }
}
