//! `t$snapshots`, `t$history`, `t$partitions` and `t$files`.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{MapArray, MapBuilder, RecordBatch, StringViewBuilder};
use lakebed_format::{Error, Predicate, Result};
use lakebed_table::engine::{EngineTable, Read};
use lakebed_table::{HistoryEntry, Table};
use lakebed_txlog::{FileEntry, Mark};

use crate::report::Report;

/// What may follow the `$` after the name of a table.
pub const METADATA_TABLES: [&str; 4] = ["snapshots", "history", "partitions", "files"];

/// The rows of `table$part`.
pub fn metadata_table(table: &Table, part: &str, time_zone: &Arc<str>) -> Result<RecordBatch> {
    table.note_read(|| Read::Where(Predicate::TRUE));
    match METADATA_TABLES.into_iter().find(|known| *known == part).unwrap_or_default() {
        "snapshots" => versions(table)?
            .instant("committed_at", time_zone, |(entry, _)| entry.time_micros)
            .number("snapshot_id", |(entry, _)| entry.version.0)
            .number("parent_id", |(_, parent)| *parent)
            .text("operation", |(entry, _)| operation(entry))
            .column("summary", summaries)
            .finish(),
        "history" => versions(table)?
            .instant("made_current_at", time_zone, |(entry, _)| entry.time_micros)
            .number("snapshot_id", |(entry, _)| entry.version.0)
            .number("parent_id", |(_, parent)| *parent)
            // A table's history has no branches.
            .flag("is_current_ancestor", |_| true)
            .finish(),
        "partitions" => partitions(table),
        "files" => files(table),
        _ => Err(Error::not_found(format!(
            "a table has $snapshots, $history, $partitions and $files, but no ${part}"
        ))),
    }
}

/// Each version of the table, with the one before it.
fn versions(table: &Table) -> Result<Report<(HistoryEntry, Option<u64>)>> {
    let history = table.history()?;
    let parents: Vec<_> =
        [None].into_iter().chain(history.iter().map(|entry| Some(entry.version.0))).collect();
    Ok(Report::of(history.into_iter().zip(parents)))
}

/// Iceberg's word where rows changed, and else the statement's.
fn operation(entry: &HistoryEntry) -> String {
    match (entry.added.rows, entry.removed.rows) {
        _ if entry.marks.contains(&Mark::Rewrite) => "replace".to_owned(),
        (0, 0) => entry.operation.to_lowercase(),
        (_, 0) => "append".to_owned(),
        (0, _) => "delete".to_owned(),
        _ => "overwrite".to_owned(),
    }
}

fn summaries(versions: &[(HistoryEntry, Option<u64>)]) -> MapArray {
    let mut maps = MapBuilder::new(None, StringViewBuilder::new(), StringViewBuilder::new());
    for (entry, _) in versions {
        for (prefix, totals) in [("added", entry.added), ("deleted", entry.removed), ("total", entry.total)] {
            for (name, count) in
                [("data-files", totals.files), ("records", totals.rows), ("files-size", totals.bytes)]
            {
                maps.keys().append_value(format!("{prefix}-{name}"));
                maps.values().append_value(count.to_string());
            }
        }
        // It fails only if there are not as many keys as values.
        let _ = maps.append(true);
    }
    maps.finish()
}

/// Each file with the number of its deleted rows.
fn entries(table: &Table) -> Result<Vec<(Arc<FileEntry>, u64)>> {
    let entries = table.view().files(|_, _| true)?;
    let deleted = table.view().deleted(&entries.iter().map(|entry| entry.file.id).collect())?;
    let counts: Vec<u64> =
        entries.iter().map(|entry| deleted.get(&entry.file.id).map_or(0, |rows| rows.count())).collect();
    Ok(entries.into_iter().zip(counts).collect())
}

fn files(table: &Table) -> Result<RecordBatch> {
    let row = |(entry, deleted): (Arc<FileEntry>, u64)| {
        Ok((table.definition().spec(entry.file.spec)?, deleted, entry))
    };
    Report::of(entries(table)?.into_iter().map(row).collect::<Result<Vec<_>>>()?)
        .text("file_path", |(.., entry)| entry.file.location.own_path().map(str::to_owned))
        .number("record_count", |(.., entry)| entry.file.rows)
        .number("deleted_count", |(_, deleted, _)| *deleted)
        .number("file_size_in_bytes", |(.., entry)| entry.file.size_bytes)
        .text("partition_value", |(spec, _, entry)| {
            spec.partition_text(table.schema(), &entry.file.partition)
        })
        .number("bucket", |(spec, _, entry)| spec.bucket_of(&entry.file.partition).map(u64::from))
        .number("spec_id", |(.., entry)| u64::from(entry.file.spec.0))
        .number("snapshot_id", |(.., entry)| entry.added.0)
        .flag("is_inlined", |(.., entry)| entry.file.location.is_inlined())
        .finish()
}

fn partitions(table: &Table) -> Result<RecordBatch> {
    // Rows, files, bytes and the last version, by spec and partition.
    let mut totals = BTreeMap::<_, [u64; 4]>::new();
    for (entry, deleted) in entries(table)? {
        let spec = table.definition().spec(entry.file.spec)?;
        let [rows, files, bytes, version] =
            totals.entry((spec.id, entry.file.partition[..spec.fields.len()].to_vec())).or_default();
        (*rows, *files) = (*rows + entry.file.rows - deleted, *files + 1);
        (*bytes, *version) = (*bytes + entry.file.size_bytes, entry.added.0.max(*version));
    }
    let row = |((spec, values), totals): ((_, Vec<_>), _)| {
        Ok((table.definition().spec(spec)?.partition_text(table.schema(), &values), spec, totals))
    };
    Report::of(
        totals.into_iter().map(row).collect::<Result<Vec<(String, lakebed_format::SpecId, [u64; 4])>>>()?,
    )
    .text("partition_value", |(text, ..)| text.clone())
    .number("spec_id", |(_, spec, _)| u64::from(spec.0))
    .number("record_count", |(.., totals)| totals[0])
    .number("file_count", |(.., totals)| totals[1])
    .number("total_size_in_bytes", |(.., totals)| totals[2])
    .number("last_snapshot_id", |(.., totals)| totals[3])
    .finish()
}
