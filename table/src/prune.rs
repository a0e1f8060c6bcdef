//! Picks the files that a predicate may accept a row of.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::{ColumnStats, Error, FieldId, PartitionSpec, Predicate, Result, SpecId};
use lakebed_query::LakeFile;
use lakebed_txlog::FileEntry;

use crate::Table;
use crate::rows::RowSet;

/// The files to read, and why the others need not be.
#[derive(Clone, Debug, Default)]
pub struct Pruned {
    /// The files to read.
    pub files: Vec<Arc<LakeFile>>,
    /// Whether the key index picked the rows.
    pub is_by_key: bool,
    /// Files that the key index ruled out.
    pub by_key: u64,
    /// Files in other partitions.
    pub by_partition: u64,
    /// Files in other buckets.
    pub by_bucket: u64,
    /// Files whose statistics rule the predicate out.
    pub by_statistics: u64,
}

/// A predicate, in the terms of one partition spec.
struct Projection<'a> {
    spec: &'a PartitionSpec,
    /// One for each of the spec's fields.
    fields: Vec<Predicate>,
}

impl Projection<'_> {
    fn excludes_file(&self, entry: &FileEntry) -> Option<usize> {
        self.excluded_by(|position| {
            entry.file.partition.get(position).map(|value| ColumnStats::of_value(value.as_ref()))
        })
    }

    /// The position of the first field that rules out files with these partition values.
    fn excluded_by(&self, stats: impl Fn(usize) -> Option<ColumnStats>) -> Option<usize> {
        (0..self.fields.len()).find(|&position| !self.fields[position].may_match(&|_| stats(position)))
    }
}

fn bucket_id(spec: &PartitionSpec) -> Option<FieldId> {
    Some(spec.all_fields().nth(spec.bucket_field()?.0)?.id)
}

impl Table {
    fn projections(&self, predicate: &Predicate) -> BTreeMap<SpecId, Projection<'_>> {
        let project = |spec: &PartitionSpec| {
            spec.all_fields().map(|field| field.project(self.schema(), predicate)).collect()
        };
        self.definition()
            .specs
            .iter()
            .map(|spec| (spec.id, Projection { spec, fields: project(spec) }))
            .collect()
    }

    pub(crate) fn prune(&self, predicate: &Predicate, buckets: Option<&[i64]>) -> Result<Pruned> {
        if let (None, Some(rows)) = (buckets, self.rows_by_key(predicate)?) {
            return self.prune_to(&rows);
        }
        let (entries, pruned) = self.prune_entries(predicate, buckets)?;
        Ok(Pruned { files: self.without_expired(self.lake_files(&entries)?)?, ..pruned })
    }

    pub(crate) fn prune_to(&self, rows: &RowSet) -> Result<Pruned> {
        let files = self.without_expired(rows.lake_files())?;
        Ok(Pruned {
            by_key: self.totals()?.files.saturating_sub(files.len() as u64),
            files,
            is_by_key: true,
            ..Pruned::default()
        })
    }

    pub(crate) fn files_in_partitions(&self, predicate: &Predicate) -> Result<Vec<Arc<FileEntry>>> {
        let projections = self.projections(predicate);
        let may_hold = |spec, bounds: &[ColumnStats]| {
            projections.get(&spec).is_none_or(|projection| {
                projection.excluded_by(|position| bounds.get(position).cloned()).is_none()
            })
        };
        let mut entries = self.view().files(may_hold)?;
        entries.retain(|entry| {
            projections
                .get(&entry.file.spec)
                .is_none_or(|projection| projection.excludes_file(entry).is_none())
        });
        Ok(entries)
    }

    /// The files of which `predicate` accepts every row, as far as the log shows it.
    pub(crate) fn files_covered(&self, predicate: &Predicate) -> Result<Vec<Arc<FileEntry>>> {
        let (others, mut entries) = (predicate.complement(), self.prune_entries(predicate, None)?.0);
        let projections = self.projections(&others);
        entries.retain(|entry| {
            let projection = projections.get(&entry.file.spec);
            projection.is_some_and(|projection| projection.excludes_file(entry).is_some())
                || !others.may_match(&|field| entry.file.column_stats(field))
        });
        Ok(entries)
    }

    fn prune_entries(
        &self,
        predicate: &Predicate,
        buckets: Option<&[i64]>,
    ) -> Result<(Vec<Arc<FileEntry>>, Pruned)> {
        buckets.map(|buckets| self.check_buckets(buckets)).transpose()?;
        let (projections, mut kept) = (self.projections(predicate), Vec::new());
        let entries = self.view().files(|spec, bounds| {
            projections.get(&spec).is_none_or(|projection| {
                projection.excluded_by(|position| bounds.get(position).cloned()).is_none()
            })
        })?;
        let mut pruned = Pruned {
            by_partition: self.totals()?.files.saturating_sub(entries.len() as u64),
            ..Pruned::default()
        };
        for entry in entries {
            let file = &entry.file;
            let projection = projections
                .get(&file.spec)
                .ok_or_else(|| Error::corrupt(format!("{} has an unknown partition spec", file.location)))?;
            if buckets.is_some() && bucket_id(projection.spec) != bucket_id(self.definition().current_spec()?)
            {
                let name = &self.object().name;
                return Err(Error::invalid(format!(
                    "table {name} has files from before its present buckets; OPTIMIZE it to read by bucket"
                )));
            }
            let is_in_buckets = |buckets: &[i64]| {
                projection
                    .spec
                    .bucket_of(&file.partition)
                    .is_some_and(|bucket| buckets.contains(&bucket.into()))
            };
            match projection.excludes_file(&entry) {
                Some(position) if position < projection.spec.fields.len() => pruned.by_partition += 1,
                Some(_) => pruned.by_bucket += 1,
                None if !buckets.is_none_or(is_in_buckets) => pruned.by_bucket += 1,
                None if !predicate.may_match(&|field| file.column_stats(field)) => pruned.by_statistics += 1,
                None => kept.push(entry),
            }
        }
        Ok((kept, pruned))
    }

    pub(crate) fn splits(&self, files: &[Arc<LakeFile>]) -> Vec<lakebed_query::Split> {
        let mut splits = Vec::new();
        for file in files {
            let bucket = self
                .definition()
                .spec(file.file.spec)
                .ok()
                .and_then(|spec| spec.bucket_of(&file.file.partition));
            let split = |rows| {
                lakebed_query::Split::of_lake_file(&self.snapshot.lake.cache, file, rows).in_bucket(bucket)
            };
            splits.extend(file.ranges().map(split));
        }
        splits
    }

    fn check_buckets(&self, buckets: &[i64]) -> Result<()> {
        let name = &self.object().name;
        let Some((_, count)) = self.definition().current_spec()?.bucket_field() else {
            return Err(Error::invalid(format!("table {name} has no buckets")));
        };
        match buckets.iter().find(|&&bucket| !(0..count.into()).contains(&bucket)) {
            Some(bucket) => Err(Error::invalid(format!(
                "there is no bucket {bucket}: table {name} has {count} buckets, numbered 0 to {}",
                count - 1
            ))),
            None => Ok(()),
        }
    }
}
