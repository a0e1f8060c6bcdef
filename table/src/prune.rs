//! Picks the files that a predicate may accept a row of.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::{ColumnStats, Error, PartitionSpec, Predicate, Result, SpecId};
use lakebed_txlog::FileEntry;

use crate::Table;

/// The files to read, and why the others need not be.
#[derive(Clone, Debug, Default)]
pub struct Pruned {
    /// The files to read.
    pub files: Vec<Arc<FileEntry>>,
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
    /// The position of the first field that rules out files with these partition values.
    fn excluded_by(&self, stats: impl Fn(usize) -> Option<ColumnStats>) -> Option<usize> {
        (0..self.fields.len()).find(|&position| !self.fields[position].may_match(&|_| stats(position)))
    }
}

impl Table {
    #[doc(hidden)]
    pub fn prune(&self, predicate: &Predicate, buckets: Option<&[i64]>) -> Result<Pruned> {
        buckets.map(|buckets| self.check_buckets(buckets)).transpose()?;
        let project = |spec: &PartitionSpec| {
            spec.all_fields().map(|field| field.project(self.schema(), predicate)).collect()
        };
        let projections: BTreeMap<SpecId, Projection<'_>> = self
            .definition()
            .specs
            .iter()
            .map(|spec| (spec.id, Projection { spec, fields: project(spec) }))
            .collect();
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
                .ok_or_else(|| Error::corrupt(format!("{} has an unknown partition spec", file.path)))?;
            let is_in_buckets = |buckets: &[i64]| {
                projection
                    .spec
                    .bucket_of(&file.partition)
                    .is_some_and(|bucket| buckets.contains(&bucket.into()))
            };
            match projection.excluded_by(|position| {
                file.partition.get(position).map(|value| ColumnStats::of_value(value.as_ref()))
            }) {
                Some(position) if position < projection.spec.fields.len() => pruned.by_partition += 1,
                Some(_) => pruned.by_bucket += 1,
                None if !buckets.is_none_or(is_in_buckets) => pruned.by_bucket += 1,
                None if !predicate.may_match(&|field| file.column_stats(field)) => pruned.by_statistics += 1,
                None => pruned.files.push(entry),
            }
        }
        Ok(pruned)
    }

    #[doc(hidden)]
    pub fn splits(&self, files: &[Arc<FileEntry>], row_groups: u64) -> Vec<lakebed_query::Split> {
        let mut splits = Vec::new();
        for file in files.iter().map(|entry| &entry.file) {
            let bucket =
                self.definition().spec(file.spec).ok().and_then(|spec| spec.bucket_of(&file.partition));
            splits.extend(
                lakebed_query::Split::of_data_file(&self.snapshot.lake.cache, file, row_groups)
                    .map(|split| split.in_bucket(bucket)),
            );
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
