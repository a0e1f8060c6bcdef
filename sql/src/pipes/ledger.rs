//! What a pipe has taken and set aside: a hidden table, which `load_history` shows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch, StringViewArray, TimestampMicrosecondArray, UInt32Array};
use arrow::compute::{SortOptions, concat_batches, sort_to_indices, take_record_batch};
use bytes::Bytes;
use lakebed_catalog::{Need, Report, hidden};
use lakebed_format::convert::convert;
use lakebed_format::{Result, Schema, Type, col};
use lakebed_plan::Planner;
use lakebed_table::engine::{EngineTable, EngineTransaction};
use lakebed_table::{Snapshot, Table, TableOptions, Transaction};
use lakebed_txlog::{Kind, ObjectId};

use crate::loading::files::Loaded;

const NAME: &str = "loads";
/// The columns that `load_history` shows come first.
const SHOWN: usize = 10;

/// How far a file was taken.
#[derive(Clone, Default)]
pub(super) struct Taken {
    /// Of the file as it was last seen.
    pub size_bytes: u64,
    pub modified_micros: i64,
    /// Whether all its rows were loaded.
    pub is_whole: bool,
    /// Of the bytes whose rows are in the table.
    pub taken_bytes: u64,
    pub hash: String,
    pub records: u64,
}

/// A file, a run of messages of one partition, or a message that was set aside.
#[derive(Default)]
pub(super) struct Entry {
    pub name: String,
    pub loaded: Loaded,
    /// The volume, and how far the file was taken.
    pub file: Option<(String, Taken)>,
    pub offsets: Option<[i64; 2]>,
    pub message: Option<Bytes>,
}

impl Entry {
    fn status(&self) -> &'static str {
        match &self.loaded {
            Loaded { failure: Some(_), .. } => "FAILED",
            Loaded { errors, .. } if !errors.is_empty() => "PARTIALLY_LOADED",
            _ => "LOADED",
        }
    }
}

fn to_batch(entries: &[Entry], now_micros: i64) -> Result<RecordBatch> {
    fn taken(entry: &Entry) -> Option<&Taken> {
        entry.file.as_ref().map(|(_, taken)| taken)
    }
    let instants = |micros: &dyn Fn(&Entry) -> Option<i64>| {
        entries.iter().map(micros).collect::<TimestampMicrosecondArray>().with_timezone("UTC")
    };
    let error = |Loaded { failure, errors, .. }: &Loaded| {
        failure.as_ref().map(|error| error.to_string()).or((!errors.is_empty()).then(|| errors.join("\n")))
    };
    Report::of(entries)
        .text("file_path", |entry| entry.name.clone())
        .text("status", |entry| entry.status().to_owned())
        .column("load_time", |_| instants(&|_| Some(now_micros)))
        .number("rows_loaded", |entry| entry.loaded.rows)
        .number("rows_skipped", |entry| entry.loaded.skipped)
        .text("error_message", |entry| error(&entry.loaded))
        .number("file_size", |entry| taken(entry).map(|taken| taken.size_bytes))
        .number("first_offset", |entry| entry.offsets.map(|offsets| offsets[0] as u64))
        .number("last_offset", |entry| entry.offsets.map(|offsets| offsets[1] as u64))
        .column("message", |entries| {
            entries.iter().map(|entry| entry.message.as_ref()).collect::<BinaryArray>()
        })
        .text("volume", |entry| entry.file.as_ref().map(|(volume, _)| volume.clone()))
        .column("modified", |_| instants(&|entry| taken(entry).map(|taken| taken.modified_micros)))
        .number("is_whole", |entry| taken(entry).map(|taken| taken.is_whole.into()))
        .number("taken_bytes", |entry| taken(entry).map(|taken| taken.taken_bytes))
        .text("hash", |entry| taken(entry).map(|taken| taken.hash.clone()))
        .number("records", |entry| taken(entry).map(|taken| taken.records))
        // Files and what was set aside are remembered for as long as the pipe.
        .column("expires_from", |_| {
            instants(&|entry| (entry.file.is_none() && entry.loaded.failure.is_none()).then_some(now_micros))
        })
        .finish()
}

fn schema() -> Result<Schema> {
    Schema::from_arrow(&to_batch(&[], 0)?.schema())
}

pub(super) fn append(transaction: &mut Transaction, pipe: ObjectId, entries: &[Entry]) -> Result<()> {
    let options = || {
        Ok(TableOptions::new(schema()?)
            .property("ttl.column", "expires_from")
            .property("ttl.duration", "7 days"))
    };
    let table = hidden::find_or_create(transaction, pipe, NAME, options)?;
    hidden::append(transaction, &table, &to_batch(entries, transaction.time_micros())?)
}

/// The last entry of each file of a volume.
pub(super) fn taken(snapshot: &Snapshot, pipe: ObjectId, volume: &str) -> Result<HashMap<String, Taken>> {
    let Some(table) = hidden::find(snapshot, pipe, NAME)? else { return Ok(HashMap::new()) };
    let columns =
        ["file_path", "load_time", "file_size", "modified", "is_whole", "taken_bytes", "hash", "records"];
    let mut files = HashMap::<String, (i64, Taken)>::new();
    for batch in table.scan().select(columns).filter(col("volume").eq(volume)).read()? {
        for row in hidden::rows(&batch?) {
            let (time_micros, last) =
                files.entry(row.text("file_path")).or_insert((i64::MIN, Taken::default()));
            if row.number("load_time") > *time_micros {
                *time_micros = row.number("load_time");
                *last = Taken {
                    size_bytes: row.number("file_size") as u64,
                    modified_micros: row.number("modified"),
                    is_whole: row.number("is_whole") != 0,
                    taken_bytes: row.number("taken_bytes") as u64,
                    hash: row.text("hash"),
                    records: row.number("records") as u64,
                };
            }
        }
    }
    Ok(files.into_iter().map(|(name, (_, taken))| (name, taken)).collect())
}

/// The entries of the pipes into `table` whose definitions the principal may see, the newest first.
pub(crate) fn load_history(planner: &Planner, table: &Table) -> Result<RecordBatch> {
    let schema = schema()?;
    let shown = &schema.fields()[..SHOWN];
    let named = |pipe: &str, batch: &RecordBatch| {
        let columns = shown.iter().zip(batch.columns()).map(|(field, column)| match field.data_type {
            Type::Binary => {
                let bytes = convert(column, &arrow::datatypes::DataType::Binary)?;
                let texts = arrow::array::as_generic_binary_array::<i32>(&bytes)
                    .iter()
                    .map(|bytes| bytes.map(String::from_utf8_lossy));
                Ok((field.name.as_str(), Arc::new(texts.collect::<StringViewArray>()) as _, true))
            }
            _ => Ok((field.name.as_str(), convert(column, &planner.arrow_type(&field.data_type))?, true)),
        });
        let pipe = Arc::new(StringViewArray::from(vec![pipe; batch.num_rows()])) as _;
        let columns = columns.chain([Ok(("pipe", pipe, true))]).collect::<Result<Vec<_>>>()?;
        Ok::<_, lakebed_format::Error>(RecordBatch::try_from_iter_with_nullable(columns)?)
    };
    let mut batches = vec![named("", &to_batch(&[], 0)?)?];
    for pipe in planner
        .catalog
        .objects()
        .into_iter()
        .filter(|object| planner.catalog.allows(object, Need::Definition))
        .filter(|object| matches!(&object.kind, Kind::Pipe(pipe) if pipe.table == table.object().id))
    {
        if let Some(ledger) = hidden::find(planner.catalog.unguarded(), pipe.id, NAME)? {
            ledger
                .scan()
                .select(shown.iter().map(|field| &field.name))
                .read()?
                .try_for_each(|batch| named(&pipe.name, &batch?).map(|batch| batches.push(batch)))?;
        }
    }
    let all = concat_batches(&batches[0].schema(), &batches)?;
    let order: UInt32Array = sort_to_indices(all.column(2), Some(SortOptions::default().desc()), None)?;
    Ok(take_record_batch(&all, &order)?)
}

/// The error of each file whose last entry says that it was set aside whole, by its volume and its name.
pub(super) fn failed_files(snapshot: &Snapshot, pipe: ObjectId) -> Result<HashMap<[String; 2], String>> {
    let Some(table) = hidden::find(snapshot, pipe, NAME)? else { return Ok(HashMap::new()) };
    let mut names = Vec::new();
    let is_failed_file = col("status").eq("FAILED").and(col("volume").starts_with(""));
    for batch in table.scan().select(["file_path"]).filter(is_failed_file).read()? {
        names.extend(hidden::rows(&batch?).map(|row| row.text("file_path")));
    }
    let mut entries = Vec::new();
    for batch in table.scan().filter(col("file_path").is_in(names)).read()? {
        entries.extend(hidden::rows(&batch?).map(|row| {
            let error = (row.text("status") == "FAILED").then(|| row.text("error_message"));
            (row.number("load_time"), [row.text("volume"), row.text("file_path")], error)
        }));
    }
    entries.sort();
    let last = HashMap::<_, _>::from_iter(entries.into_iter().map(|(_, file, error)| (file, error)));
    Ok(last.into_iter().filter_map(|(file, error)| Some((file, error?))).collect())
}
