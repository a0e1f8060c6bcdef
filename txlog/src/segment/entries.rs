//! The columns of each kind of segment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_format::{Checksums, ColumnStats, DataFile, FieldId, FileId, Result, SpecId};

use super::columns::{Builder, Column};
use super::{Entry, PartitionBounds};
use crate::snapshot::{Moment, ObjectEntry};
use crate::{FileEntry, HistoryEntry, RowId, Totals, Version, frame};

fn each_row<T>(columns: &RecordBatch, entry: impl Fn(usize) -> Result<T>) -> Result<Vec<Arc<T>>> {
    (0..columns.num_rows()).map(|row| entry(row).map(Arc::new)).collect()
}

impl Entry for FileEntry {
    /// A query of one partition decodes about this many entries.
    const MAX_PER_SEGMENT: usize = 1024;

    fn versions(&self) -> (Version, Version) {
        (self.added, self.removed.unwrap_or(self.added))
    }

    fn to_columns(entries: &[Arc<Self>]) -> Result<RecordBatch> {
        let mut columns = Builder::new(entries);
        columns
            .text("id", |entry| Some(entry.file.id.0))
            .text("path", |entry| Some(&entry.file.path))
            .number("size_bytes", |entry| entry.file.size_bytes)
            .number("rows", |entry| entry.file.rows)
            .number("block_bytes", |entry| u64::from(entry.file.checksums.block_bytes))
            .number("tail_offset", |entry| entry.file.checksums.tail_offset)
            .number("tail_crc", |entry| u64::from(entry.file.checksums.tail_crc))
            .number("spec", |entry| u64::from(entry.file.spec.0))
            .number("first_row_id", |entry| entry.first_row_id.0)
            .number("added", |entry| entry.added.0)
            .number("removed", |entry| entry.removed.map(|version| version.0));
        for position in 0..entries.first().map_or(0, |entry| entry.file.partition.len()) {
            columns
                .text(&format!("partition.{position}"), |entry| entry.file.partition.get(position)?.as_ref());
        }
        for field in entries.iter().flat_map(|entry| entry.file.stats.keys()).collect::<BTreeSet<_>>() {
            columns
                .number(&format!("inexact.{}", field.0), |entry| {
                    entry.file.stats.get(field).map(|stats| u64::from(stats.inexact))
                })
                .text(&format!("lower.{}", field.0), |entry| entry.file.stats.get(field)?.lower.as_ref())
                .text(&format!("upper.{}", field.0), |entry| entry.file.stats.get(field)?.upper.as_ref())
                .number(&format!("nulls.{}", field.0), |entry| entry.file.stats.get(field)?.nulls)
                .number(&format!("nans.{}", field.0), |entry| entry.file.stats.get(field)?.nans);
        }
        columns.finish()
    }

    fn from_columns(columns: &RecordBatch) -> Result<Vec<Arc<Self>>> {
        let names = [
            "id",
            "path",
            "size_bytes",
            "rows",
            "block_bytes",
            "tail_offset",
            "tail_crc",
            "spec",
            "first_row_id",
            "added",
            "removed",
        ];
        let [
            id,
            path,
            size_bytes,
            rows,
            block_bytes,
            tail_offset,
            tail_crc,
            spec,
            first_row_id,
            added,
            removed,
        ] = names.map(|name| Column::of(columns, name));
        let numbered = |prefix| {
            columns
                .schema_ref()
                .fields()
                .iter()
                .filter_map(move |field| field.name().strip_prefix(prefix)?.parse::<u32>().ok())
        };
        let partition: Vec<_> = (0..numbered("partition.").count())
            .map(|position| Column::of(columns, &format!("partition.{position}")))
            .collect();
        let stats_columns = |id| {
            (
                FieldId(id),
                ["inexact", "lower", "upper", "nulls", "nans"]
                    .map(|name| Column::of(columns, &format!("{name}.{id}"))),
            )
        };
        let fields: Vec<_> = numbered("inexact.").map(stats_columns).collect();
        each_row(columns, |row| {
            let mut stats = BTreeMap::new();
            for (field, [inexact, lower, upper, nulls, nans]) in &fields {
                if let Some(inexact) = inexact.optional_number(row)? {
                    let (lower, upper) = (lower.optional_text(row)?, upper.optional_text(row)?);
                    let (nulls, nans) = (nulls.optional_number(row)?, nans.optional_number(row)?);
                    stats.insert(
                        *field,
                        ColumnStats { lower, upper, inexact: inexact != 0, nulls, nans, rows: 0 },
                    );
                }
            }
            let file = DataFile {
                id: FileId(id.text(row)?),
                path: path.text(row)?,
                size_bytes: size_bytes.number(row)?,
                rows: rows.number(row)?,
                checksums: Checksums {
                    block_bytes: block_bytes.number(row)? as u32,
                    tail_offset: tail_offset.number(row)?,
                    tail_crc: tail_crc.number(row)? as u32,
                },
                spec: SpecId(spec.number(row)? as u32),
                partition: partition.iter().map(|column| column.optional_text(row)).collect::<Result<_>>()?,
                stats,
            };
            let (added, removed) = (Version(added.number(row)?), removed.optional_number(row)?.map(Version));
            Ok(Self { file: Arc::new(file), first_row_id: RowId(first_row_id.number(row)?), added, removed })
        })
    }

    fn arrange(entries: &mut [Arc<Self>]) {
        entries.sort_by(|a, b| (a.file.spec, &a.file.partition).cmp(&(b.file.spec, &b.file.partition)));
    }

    fn belongs_with(&self, other: &Self) -> bool {
        self.file.spec == other.file.spec
    }

    fn partitions(entries: &[Arc<Self>]) -> Option<PartitionBounds> {
        let first = &entries.first()?.file;
        let (mut bounds, mut totals) = (vec![ColumnStats::empty(); first.partition.len()], Totals::default());
        for entry in entries {
            bounds
                .iter_mut()
                .zip(&entry.file.partition)
                .for_each(|(bounds, value)| bounds.merge(&ColumnStats::of_value(value.as_ref())));
            totals.add(entry.file.rows, entry.file.size_bytes);
        }
        Some(PartitionBounds { spec: first.spec, bounds, totals })
    }
}

impl Entry for HistoryEntry {
    const MAX_PER_SEGMENT: usize = 1 << 15;

    fn versions(&self) -> (Version, Version) {
        (self.version, self.version)
    }

    fn to_columns(entries: &[Arc<Self>]) -> Result<RecordBatch> {
        let mut columns = Builder::new(entries);
        columns
            .number("version", |entry| entry.version.0)
            .number("time_micros", |entry| entry.time_micros as u64)
            .text("user", |entry| entry.user.as_ref())
            .text("operation", |entry| Some(&entry.operation));
        for (position, name) in ["added", "removed", "total"].into_iter().enumerate() {
            let totals = |entry: &Self| [entry.added, entry.removed, entry.total][position];
            columns
                .number(&format!("{name}.files"), |entry| totals(entry).files)
                .number(&format!("{name}.rows"), |entry| totals(entry).rows)
                .number(&format!("{name}.bytes"), |entry| totals(entry).bytes);
        }
        columns.finish()
    }

    fn from_columns(columns: &RecordBatch) -> Result<Vec<Arc<Self>>> {
        let [version, time_micros, user, operation] =
            ["version", "time_micros", "user", "operation"].map(|name| Column::of(columns, name));
        let [added, removed, total] = ["added", "removed", "total"].map(|name| {
            ["files", "rows", "bytes"].map(|part| Column::of(columns, &format!("{name}.{part}")))
        });
        each_row(columns, |row| {
            let totals = |[files, rows, bytes]: &[Column<'_>; 3]| -> Result<_> {
                Ok(Totals { files: files.number(row)?, rows: rows.number(row)?, bytes: bytes.number(row)? })
            };
            Ok(Self {
                version: Version(version.number(row)?),
                time_micros: time_micros.number(row)? as i64,
                user: user.optional_text(row)?,
                operation: operation.text(row)?,
                added: totals(&added)?,
                removed: totals(&removed)?,
                total: totals(&total)?,
            })
        })
    }
}

impl Entry for Moment {
    const MAX_PER_SEGMENT: usize = 1 << 17;

    fn versions(&self) -> (Version, Version) {
        (self.version, self.version)
    }

    fn to_columns(entries: &[Arc<Self>]) -> Result<RecordBatch> {
        Builder::new(entries)
            .number("version", |entry| entry.version.0)
            .number("time_micros", |entry| entry.time_micros as u64)
            .finish()
    }

    fn from_columns(columns: &RecordBatch) -> Result<Vec<Arc<Self>>> {
        let [version, time_micros] = ["version", "time_micros"].map(|name| Column::of(columns, name));
        each_row(columns, |row| {
            Ok(Self { version: Version(version.number(row)?), time_micros: time_micros.number(row)? as i64 })
        })
    }
}

impl Entry for ObjectEntry {
    const MAX_PER_SEGMENT: usize = 1024;

    fn versions(&self) -> (Version, Version) {
        (self.added, self.removed.unwrap_or(self.added))
    }

    fn to_columns(entries: &[Arc<Self>]) -> Result<RecordBatch> {
        Builder::new(entries)
            .number("added", |entry| entry.added.0)
            .number("removed", |entry| entry.removed.map(|version| version.0))
            .text("object", |entry| frame::to_json(&entry.object).ok())
            .finish()
    }

    fn from_columns(columns: &RecordBatch) -> Result<Vec<Arc<Self>>> {
        let [added, removed, object] = ["added", "removed", "object"].map(|name| Column::of(columns, name));
        each_row(columns, |row| {
            let object = frame::from_json(object.text::<String>(row)?.as_bytes())?;
            Ok(Self {
                added: Version(added.number(row)?),
                removed: removed.optional_number(row)?.map(Version),
                object,
            })
        })
    }
}
