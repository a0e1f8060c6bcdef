//! The columns of a segment of files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_format::{Checksums, ColumnStats, DataFile, FieldId, FileId, Location, Result, SpecId, limits};

use super::columns::{Builder, Column, each_row};
use super::{Entry, FileSummary};
use crate::{FileEntry, RowId, Totals, Version};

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
            .text("path", |entry| entry.file.location.path())
            .text("clustering", |entry| entry.file.clustering.as_ref())
            .number("offset", |entry| {
                if let Location::Packed { offset, .. } = entry.file.location { Some(offset) } else { None }
            })
            .number("size_bytes", |entry| entry.file.size_bytes)
            .number("rows", |entry| entry.file.rows)
            .number("block_bytes", |entry| u64::from(entry.file.checksums.block_bytes))
            .number("tail_offset", |entry| entry.file.checksums.tail_offset)
            .number("tail_crc", |entry| u64::from(entry.file.checksums.tail_crc))
            .number("spec", |entry| u64::from(entry.file.spec.0))
            .number("first_row_id", |entry| entry.first_row_id.0)
            .number("changed", |entry| entry.changed.0)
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
        let [id, path, offset, size_bytes, rows, spec] =
            ["id", "path", "offset", "size_bytes", "rows", "spec"].map(|name| Column::of(columns, name));
        let [block_bytes, tail_offset, tail_crc] =
            ["block_bytes", "tail_offset", "tail_crc"].map(|name| Column::of(columns, name));
        let [clustering, first_row_id, changed, added, removed] =
            ["clustering", "first_row_id", "changed", "added", "removed"]
                .map(|name| Column::of(columns, name));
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
                location: match offset.optional_number(row)? {
                    Some(offset) => Location::Packed { path: path.text(row)?, offset },
                    None => Location::File(path.text(row)?),
                },
                size_bytes: limits::check(size_bytes.number(row)?, limits::LENGTH)?,
                rows: limits::check(rows.number(row)?, limits::ROWS)?,
                checksums: Checksums {
                    block_bytes: block_bytes.number(row)? as u32,
                    tail_offset: tail_offset.number(row)?,
                    tail_crc: tail_crc.number(row)? as u32,
                },
                spec: SpecId(spec.number(row)? as u32),
                partition: partition.iter().map(|column| column.optional_text(row)).collect::<Result<_>>()?,
                clustering: clustering.optional_text(row)?,
                stats,
            };
            let (added, removed) = (Version(added.count(row)?), removed.optional_number(row)?.map(Version));
            Ok(Self {
                file: Arc::new(file),
                first_row_id: RowId(first_row_id.count(row)?),
                changed: Version(changed.count(row)?),
                added,
                removed,
            })
        })
    }

    fn arrange(entries: &mut Vec<Arc<Self>>) -> Result<()> {
        entries.sort_by(|a, b| (a.file.spec, &a.file.partition).cmp(&(b.file.spec, &b.file.partition)));
        Ok(())
    }

    fn file_id(&self) -> Option<FileId> {
        Some(self.file.id)
    }

    fn belongs_with(&self, other: &Self) -> bool {
        self.file.spec == other.file.spec
    }

    fn summary(entries: &[Arc<Self>]) -> Option<FileSummary> {
        let first = &entries.first()?.file;
        let (mut bounds, mut totals) = (vec![ColumnStats::empty(); first.partition.len()], Totals::default());
        for entry in entries {
            bounds
                .iter_mut()
                .zip(&entry.file.partition)
                .for_each(|(bounds, value)| bounds.merge(&ColumnStats::of_value(value.as_ref())));
            totals.add(entry.file.rows, entry.file.size_bytes);
        }
        Some(FileSummary {
            spec: first.spec,
            partitions: bounds,
            addresses: [
                entries.iter().map(|entry| entry.first_row_id).min()?,
                entries.iter().map(|entry| entry.last_address()).max()?,
            ],
            inlined: entries.iter().filter(|entry| entry.file.location.is_inlined()).count(),
            totals,
        })
    }
}
