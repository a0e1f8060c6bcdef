//! The columns of the segments that hold no files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use lakebed_format::{FileId, Positions, Result, decode_positions, encode_positions};

use super::Entry;
use super::columns::{Builder, Column, each_row};
use crate::entries::{Flip, Layer, Moment, ObjectEntry, RunEntry};
use crate::{HistoryEntry, Totals, Touch, Version, frame};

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
            .text("operation", |entry| Some(&entry.operation))
            .text("origin", |entry| frame::to_json(entry.origin.as_ref()?).ok())
            .text("marks", |entry| (!entry.marks.is_empty()).then(|| frame::to_json(&entry.marks).ok())?);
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
        let [version, time_micros, user, operation, marks, origin] =
            ["version", "time_micros", "user", "operation", "marks", "origin"]
                .map(|name| Column::of(columns, name));
        let [added, removed, total] = ["added", "removed", "total"].map(|name| {
            ["files", "rows", "bytes"].map(|part| Column::of(columns, &format!("{name}.{part}")))
        });
        each_row(columns, |row| {
            let totals = |[files, rows, bytes]: &[Column<'_>; 3]| -> Result<_> {
                Ok(Totals { files: files.count(row)?, rows: rows.count(row)?, bytes: bytes.count(row)? })
            };
            Ok(Self {
                version: Version(version.count(row)?),
                time_micros: time_micros.number(row)? as i64,
                user: user.optional_text(row)?,
                operation: operation.text(row)?,
                added: totals(&added)?,
                removed: totals(&removed)?,
                total: totals(&total)?,
                origin: origin
                    .optional_text::<String>(row)?
                    .map(|text| frame::from_json(text.as_bytes()))
                    .transpose()?,
                marks: marks
                    .optional_text::<String>(row)?
                    .map(|text| frame::from_json(text.as_bytes()))
                    .transpose()?
                    .unwrap_or_default(),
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
            .number("id", |entry| entry.id)
            .finish()
    }

    fn from_columns(columns: &RecordBatch) -> Result<Vec<Arc<Self>>> {
        let [version, time_micros, id] =
            ["version", "time_micros", "id"].map(|name| Column::of(columns, name));
        each_row(columns, |row| {
            Ok(Self {
                version: Version(version.count(row)?),
                time_micros: time_micros.number(row)? as i64,
                id: id.number(row)?,
            })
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
                added: Version(added.count(row)?),
                removed: removed.optional_number(row)?.map(Version),
                object,
            })
        })
    }
}

impl Entry for RunEntry {
    const MAX_PER_SEGMENT: usize = 1024;

    fn versions(&self) -> (Version, Version) {
        (self.added, self.removed.unwrap_or(self.added))
    }

    fn to_columns(entries: &[Arc<Self>]) -> Result<RecordBatch> {
        Builder::new(entries).text("entry", |entry| frame::to_json(entry).ok()).finish()
    }

    fn from_columns(columns: &RecordBatch) -> Result<Vec<Arc<Self>>> {
        let entry = Column::of(columns, "entry");
        each_row(columns, |row| frame::from_json(entry.text::<String>(row)?.as_bytes()))
    }
}

impl Entry for Touch {
    const MAX_PER_SEGMENT: usize = 1 << 13;

    fn versions(&self) -> (Version, Version) {
        Default::default()
    }

    fn to_columns(entries: &[Arc<Self>]) -> Result<RecordBatch> {
        Builder::new(entries).text("entry", |entry| frame::to_json(entry).ok()).finish()
    }

    fn from_columns(columns: &RecordBatch) -> Result<Vec<Arc<Self>>> {
        let entry = Column::of(columns, "entry");
        each_row(columns, |row| frame::from_json(entry.text::<String>(row)?.as_bytes()))
    }

    /// Leaves the last for each partition.
    fn arrange(entries: &mut Vec<Arc<Self>>) -> Result<()> {
        entries.sort_by(|a, b| b.cmp(a));
        entries.dedup_by(|a, b| (a.spec, &a.partition) == (b.spec, &b.partition));
        Ok(())
    }
}

fn flip_columns<T>(entries: &[Arc<T>], flip: fn(&T) -> &Flip) -> Result<RecordBatch> {
    Builder::new(entries)
        .text("file", |entry| Some(flip(entry).file.0))
        .number("version", |entry| flip(entry).version.0)
        .bytes("positions", |entry| &flip(entry).positions)
        .finish()
}

fn flips<T>(columns: &RecordBatch, entry: fn(Flip) -> T) -> Result<Vec<Arc<T>>> {
    let [file, version, positions] = ["file", "version", "positions"].map(|name| Column::of(columns, name));
    each_row(columns, |row| {
        let positions = Bytes::copy_from_slice(positions.bytes(row)?);
        Ok(entry(Flip { file: FileId(file.text(row)?), version: Version(version.count(row)?), positions }))
    })
}

impl Entry for Flip {
    const MAX_PER_SEGMENT: usize = 1 << 13;

    fn versions(&self) -> (Version, Version) {
        (self.version, self.version)
    }

    fn to_columns(entries: &[Arc<Self>]) -> Result<RecordBatch> {
        flip_columns(entries, |flip| flip)
    }

    fn from_columns(columns: &RecordBatch) -> Result<Vec<Arc<Self>>> {
        flips(columns, |flip| flip)
    }

    fn file_id(&self) -> Option<FileId> {
        Some(self.file)
    }

    fn payload_bytes(&self) -> usize {
        self.positions.len()
    }
}

impl Entry for Layer {
    const MAX_PER_SEGMENT: usize = 1024;

    fn versions(&self) -> (Version, Version) {
        self.0.versions()
    }

    fn to_columns(entries: &[Arc<Self>]) -> Result<RecordBatch> {
        flip_columns(entries, |layer| &layer.0)
    }

    fn from_columns(columns: &RecordBatch) -> Result<Vec<Arc<Self>>> {
        flips(columns, Self)
    }

    /// Leaves one layer for each file.
    fn arrange(entries: &mut Vec<Arc<Self>>) -> Result<()> {
        entries.sort_by_key(|layer| (layer.0.file, layer.0.version));
        let sum = |layers: &[Arc<Self>]| {
            let last = &layers[layers.len() - 1];
            if layers.len() == 1 {
                return Ok(last.clone());
            }
            let sum = layers.iter().try_fold(Positions::new(), |sum, layer| {
                decode_positions(&layer.0.positions).map(|more| sum ^ more)
            })?;
            Ok(Arc::new(Self(Flip { positions: encode_positions(&sum).into(), ..last.0 })))
        };
        *entries = entries.chunk_by(|a, b| a.0.file == b.0.file).map(sum).collect::<Result<_>>()?;
        Ok(())
    }

    fn file_id(&self) -> Option<FileId> {
        self.0.file_id()
    }

    fn payload_bytes(&self) -> usize {
        self.0.payload_bytes()
    }
}
