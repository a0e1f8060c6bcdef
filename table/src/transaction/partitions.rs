//! The steps that delete and replace whole partitions.

use std::collections::BTreeSet;
use std::sync::Arc;

use lakebed_format::{
    ColumnStats, Condition, Datum, Error, PartitionField, PartitionSpec, PartitionValues, Result, lineage,
};
use lakebed_txlog::{FileEntry, Mark};

use super::{Draft, NewRows, Transaction};
use crate::rows::{Addresses, RowSet, numbers};
use crate::{Name, Table, WrittenFiles};

/// The rows in which some partition fields have one of some tuples of values.
#[derive(Clone, Debug)]
pub struct Partitions {
    /// The fields.
    pub fields: Vec<PartitionField>,
    /// The tuples.
    pub values: BTreeSet<PartitionValues>,
}

impl Partitions {
    /// Where the fields are among those of `spec`, if it has them all.
    fn places(&self, spec: &PartitionSpec) -> Option<Vec<usize>> {
        self.fields.iter().map(|field| spec.all_fields().position(|other| other.id == field.id)).collect()
    }

    /// Whether a file's rows are among them, if its spec tells.
    pub(super) fn hold(&self, spec: &PartitionSpec, partition: &[Option<Datum>]) -> Option<bool> {
        let tuple: Option<PartitionValues> =
            self.places(spec)?.into_iter().map(|place| partition.get(place).cloned()).collect();
        Some(self.values.contains(&tuple?))
    }

    /// Refuses `files` that have rows in other partitions.
    pub fn check_hold_all(&self, table: &Table, files: &WrittenFiles) -> Result<()> {
        let spec = table.definition().current_spec()?;
        match files.write.add_files.iter().find(|file| self.hold(spec, &file.partition) != Some(true)) {
            Some(file) => {
                let partition = spec.partition_text(table.schema(), &file.partition);
                Err(Error::invalid(format!(
                    "a row is in the partition {partition}, which PARTITION (…) does not name"
                )))
            }
            None => Ok(()),
        }
    }

    fn may_hold(&self, spec: &PartitionSpec, bounds: &[ColumnStats]) -> bool {
        let is_within = |(value, &place): (&Option<Datum>, &usize)| {
            let condition = value.clone().map_or(Condition::IsNull, |value| Condition::In(vec![value]));
            bounds.get(place).is_none_or(|bounds| condition.may_match(bounds))
        };
        self.places(spec)
            .is_none_or(|places| self.values.iter().any(|tuple| tuple.iter().zip(&places).all(is_within)))
    }

    /// The files that may have rows of them.
    pub fn files(&self, table: &Table) -> Result<Vec<Arc<FileEntry>>> {
        let spec = |id| table.definition().spec(id).ok();
        let mut entries =
            table.view().files(|id, bounds| spec(id).is_none_or(|spec| self.may_hold(spec, bounds)))?;
        entries.retain(|entry| {
            spec(entry.file.spec).and_then(|spec| self.hold(spec, &entry.file.partition)) != Some(false)
        });
        Ok(entries)
    }

    /// Their rows. Only files of a spec that lacks one of the fields are read.
    fn rows(&self, table: &Table) -> Result<RowSet> {
        let is_whole = |entry: &Arc<FileEntry>| {
            table.definition().spec(entry.file.spec).is_ok_and(|spec| self.places(spec).is_some())
        };
        let (whole, mixed): (Vec<_>, Vec<_>) = self.files(table)?.into_iter().partition(is_whole);
        let sources = self.fields.iter().map(|field| table.schema().field_of(field.sources[0]).cloned());
        let sources = sources.chain([Ok(lineage::field(lineage::ADDRESS))]).collect::<Result<Vec<_>>>()?;
        let mut addresses = Addresses::new();
        for batch in table.read(&table.lake_files(&mixed)?, &sources)? {
            let batch = batch?;
            for (row, &address) in numbers(batch.column(self.fields.len())).iter().enumerate() {
                let value = |(column, field): (usize, &PartitionField)| {
                    field.value(
                        [(&sources[column].data_type, Datum::from_array(batch.column(column), row))]
                            .into_iter(),
                    )
                };
                if self
                    .values
                    .contains(&self.fields.iter().enumerate().map(value).collect::<PartitionValues>())
                {
                    addresses.insert(address);
                }
            }
        }
        let mut rows = table.rows_of(&whole)?;
        rows.extend(&table.rows_at(&addresses)?);
        Ok(rows)
    }
}

impl Transaction {
    /// Replaces the partitions that `files` have rows in by those rows, and returns the number of rows
    /// that were there. A table without partitions is replaced whole, even by no rows.
    pub fn overwrite(&mut self, name: impl Into<Name>, files: WrittenFiles) -> Result<u64> {
        self.overwrite_within(&self.table(name)?, files, None)
    }
}

impl Transaction {
    pub(crate) fn overwrite_within(
        &mut self,
        table: &Table,
        files: WrittenFiles,
        named: Option<Partitions>,
    ) -> Result<u64> {
        let spec = table.definition().current_spec()?;
        let mut written = Partitions {
            fields: spec.fields.clone(),
            values: spec.fields.is_empty().then(Vec::new).into_iter().collect(),
        };
        if files.write.table != table.object().id
            || files.write.add_files.iter().any(|file| file.spec != spec.id)
        {
            return Err(Error::invalid(format!(
                "the files were not written for table {} as it is partitioned now",
                table.object().name
            )));
        }
        written
            .values
            .extend(files.write.add_files.iter().map(|file| file.partition[..spec.fields.len()].to_vec()));
        let replaced = named.unwrap_or(written);
        self.atomically(|transaction| {
            let rows = transaction.drop_partitions("INSERT OVERWRITE", table, &replaced)?;
            transaction.add_rows("INSERT OVERWRITE", files, NewRows::Inserted)?;
            transaction.step(
                "",
                table,
                Draft { marks: [Mark::Overwrite].into(), overwritten: vec![replaced], ..Draft::default() },
            )?;
            Ok(rows)
        })
    }

    pub(crate) fn mark_replacement(&mut self, table: &Table) -> Result<()> {
        match self.base.lake.branch {
            Some(_) => {
                self.step("", table, Draft { marks: [Mark::Overwrite].into(), ..Draft::default() }).map(drop)
            }
            None => Ok(()),
        }
    }

    pub(crate) fn drop_partitions(
        &mut self,
        operation: &str,
        table: &Table,
        partitions: &Partitions,
    ) -> Result<u64> {
        let rows = if partitions.values.is_empty() { RowSet::default() } else { partitions.rows(table)? };
        self.remove_set(operation, table, &rows).map(|()| rows.count())
    }
}
