//! The volumes within a lake. Two hidden tables hold all their files, one the names and one the bytes, so that
//! these have transactions, checksums and VACUUM like any rows.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{AsArray, BinaryArray};
use bytes::Bytes;
use lakebed_files::write::Sink;
use lakebed_files::{File, Place};
use lakebed_format::convert::native_values;
use lakebed_format::store::Source;
use lakebed_format::{Error, Filter, Result, Type, col, lock};
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{KeyMode, Snapshot, Table, TableWriter, Transaction};

use crate::hidden;
use crate::report::Report;

/// The volume in `default.default` that holds the two tables.
const HOLDER: &str = "$volumes";
const NAMES: &str = "files";
const CONTENTS: &str = "contents";
const USER_MARK: &str = "user:";

const PIECE_BYTES: usize = 1024;
/// A page of pieces, which is decoded whole.
const BLOCK_BYTES: usize = lakebed_format::BATCH_ROWS * PIECE_BYTES;
const MAX_CACHED_BYTES: usize = 8 * BLOCK_BYTES;

pub(super) fn user_key(user: &str) -> String {
    format!("{USER_MARK}{user}")
}

/// The key of the volume of a user of the account. No user of an operating system has such a name.
pub(super) fn key_of_account_user(id: &str) -> String {
    user_key(&format!("/{id}"))
}

/// Removes the volume of a user of the account who is dropped.
pub(crate) fn remove_user_files(transaction: &mut Transaction, id: &str) -> Result<()> {
    remove_where(transaction, col("volume").eq(key_of_account_user(id)))
}

/// The names and the contents, once a file has been put.
fn tables(snapshot: &Snapshot) -> Result<Option<(Table, Table)>> {
    let Some(holder) = hidden::holder(snapshot, HOLDER) else { return Ok(None) };
    Ok(hidden::find(snapshot, holder, NAMES)?.zip(hidden::find(snapshot, holder, CONTENTS)?))
}

fn created_tables(transaction: &mut Transaction) -> Result<(Table, Table)> {
    let holder = hidden::created_holder(transaction, HOLDER)?;
    let names = || {
        let columns = [
            ("volume", Type::String),
            ("file", Type::String),
            ("size", Type::BigInt),
            ("modified", Type::TimestampTz),
            ("upload", Type::String),
        ];
        Ok(hidden::options(&columns)?.primary_key(["volume", "file"], KeyMode::Enforced))
    };
    let contents =
        || hidden::options(&[("upload", Type::String), ("piece", Type::BigInt), ("bytes", Type::Binary)]);
    Ok((
        hidden::find_or_create(transaction, holder, NAMES, names)?,
        hidden::find_or_create(transaction, holder, CONTENTS, contents)?,
    ))
}

pub(super) fn list(snapshot: &Snapshot, volume: &str, prefix: &str) -> Result<Vec<File>> {
    let Some((names, table)) = tables(snapshot)? else { return Ok(Vec::new()) };
    let (contents, mut files) = (Arc::new(Contents { table, blocks: Mutex::default() }), Vec::new());
    for batch in names.scan().filter(col("volume").eq(volume).and(col("file").starts_with(prefix))).read()? {
        files.extend(hidden::rows(&batch?).map(|row| File {
            name: row.text("file"),
            size_bytes: row.number("size") as u64,
            modified_micros: row.number("modified"),
            place: Place::Inside(contents.open(&row.text("upload"), row.number("size") as u64)),
        }));
    }
    Ok(files)
}

fn remove_where(transaction: &mut Transaction, filter: Filter) -> Result<()> {
    let Some((names, contents)) = tables(transaction.snapshot())? else { return Ok(()) };
    let mut uploads = Vec::new();
    for batch in names.scan().select(["upload"]).filter(filter.clone()).read()? {
        uploads.extend(hidden::rows(&batch?).map(|row| row.text("upload")));
    }
    if !uploads.is_empty() {
        transaction.delete_from(&contents, col("upload").is_in(uploads))?;
        transaction.delete_from(&names, filter)?;
    }
    Ok(())
}

fn named<'a>(volume: &str, names: impl Iterator<Item = &'a str>) -> Filter {
    col("volume").eq(volume).and(col("file").is_in(names))
}

pub(super) fn remove(transaction: &mut Transaction, volume: &str, files: &[File]) -> Result<()> {
    remove_where(transaction, named(volume, files.iter().map(|file| file.name.as_str())))
}

/// Removes the files of volumes that were dropped, and of tables that UNDROP can no longer bring back.
pub fn sweep(transaction: &mut Transaction) -> Result<()> {
    let snapshot = transaction.snapshot();
    let Some((names, _)) = tables(snapshot)?.filter(|_| snapshot.log().branch().is_none()) else {
        return Ok(());
    };
    let mut gone = BTreeSet::new();
    for batch in names.scan().select(["volume"]).filter(!col("volume").starts_with(USER_MARK)).read()? {
        gone.extend(hidden::rows(&batch?).map(|row| row.text("volume")));
    }
    gone.retain(|owner| {
        !owner.parse().is_ok_and(|id| snapshot.log().has_on_any_branch(lakebed_txlog::ObjectId(id)))
    });
    if gone.is_empty() { Ok(()) } else { remove_where(transaction, col("volume").is_in(gone)) }
}

/// Files on their way into one volume.
pub(super) struct Uploads {
    volume: String,
    names: Table,
    writer: TableWriter,
    /// By name, the upload and its size.
    done: BTreeMap<String, (String, u64)>,
}

struct Pieces<'a> {
    writer: &'a mut TableWriter,
    upload: &'a str,
    held: Vec<u8>,
    written_bytes: u64,
}

impl Pieces<'_> {
    fn send(&mut self) -> Result<()> {
        let first = self.written_bytes / PIECE_BYTES as u64;
        let pieces = Report::of((first..).zip(self.held.chunks(PIECE_BYTES)))
            .text("upload", |_| self.upload.to_owned())
            .number("piece", |(number, _)| *number)
            .column("bytes", |pieces| BinaryArray::from_iter_values(pieces.iter().map(|(_, bytes)| bytes)));
        self.writer.write(&pieces.finish()?)?;
        self.written_bytes += self.held.drain(..).len() as u64;
        Ok(())
    }
}

impl io::Write for Pieces<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const BATCH_BYTES: usize = 1024 * PIECE_BYTES;
        let taken = &bytes[..bytes.len().min(BATCH_BYTES - self.held.len())];
        self.held.extend_from_slice(taken);
        if self.held.len() == BATCH_BYTES {
            self.send().map_err(io::Error::other)?;
        }
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Uploads {
    pub fn new(transaction: &mut Transaction, volume: &str) -> Result<Self> {
        let (names, contents) = created_tables(transaction)?;
        Ok(Self {
            volume: volume.to_owned(),
            names,
            writer: transaction.small_writer(&contents, false)?,
            done: BTreeMap::new(),
        })
    }

    pub fn add<T>(&mut self, name: &str, fill: impl FnOnce(Sink<'_>) -> Result<T>) -> Result<T> {
        let upload = self.names.lake().store().environment().new_id().to_string();
        let mut pieces =
            Pieces { writer: &mut self.writer, upload: &upload, held: Vec::new(), written_bytes: 0 };
        let value = fill(&mut pieces)?;
        pieces.send()?;
        let size_bytes = pieces.written_bytes;
        self.done.insert(name.to_owned(), (upload, size_bytes));
        Ok(value)
    }

    pub fn finish(self, transaction: &mut Transaction) -> Result<()> {
        remove_where(transaction, named(&self.volume, self.done.keys().map(String::as_str)))?;
        transaction.add_files(self.writer.finish()?)?;
        let now_micros = transaction.time_micros();
        let names = Report::of(self.done)
            .text("volume", |_| self.volume.clone())
            .text("file", |(name, _)| name.clone())
            .number("size", |(_, (_, size_bytes))| *size_bytes)
            .instant("modified", &"UTC".into(), |_| now_micros)
            .text("upload", |(_, (upload, _))| upload.clone());
        transaction.upsert_keeping(&self.names, [names.finish()].into_iter(), &[]).map(drop)
    }
}

/// The bytes of all files at one version, and the blocks that were last read.
struct Contents {
    table: Table,
    blocks: Mutex<VecDeque<((String, u64), Bytes)>>,
}

struct Stored {
    contents: Arc<Contents>,
    upload: String,
    size_bytes: u64,
}

impl Contents {
    fn open(self: &Arc<Self>, upload: &str, size_bytes: u64) -> Arc<dyn Source> {
        Arc::new(Stored { contents: self.clone(), upload: upload.to_owned(), size_bytes })
    }
}

impl Stored {
    fn block(&self, number: u64) -> Result<Bytes> {
        let key = (self.upload.clone(), number);
        if let Some((_, block)) = lock(&self.contents.blocks).iter().find(|(other, _)| *other == key) {
            return Ok(block.clone());
        }
        let start = number * BLOCK_BYTES as u64;
        let mut block = vec![0; (self.size_bytes - start).min(BLOCK_BYTES as u64) as usize];
        let (first, mut filled) = ((start / PIECE_BYTES as u64) as i64, 0);
        let filter = col("upload")
            .eq(self.upload.as_str())
            .and(col("piece").between(first, first + (BLOCK_BYTES / PIECE_BYTES) as i64 - 1));
        for batch in self.contents.table.scan().select(["piece", "bytes"]).filter(filter).read()? {
            let batch = batch?;
            for (piece, bytes) in native_values::<i64>(batch.column(0))
                .iter()
                .zip(batch.column(1).as_binary_view().bytes_iter())
            {
                let at = (piece - first) as usize * PIECE_BYTES;
                block.get_mut(at..at + bytes.len()).into_iter().for_each(|room| room.copy_from_slice(bytes));
                filled += bytes.len();
            }
        }
        if filled != block.len() {
            return Err(Error::corrupt("a file of a volume is not whole"));
        }
        let (block, mut blocks) = (Bytes::from(block), lock(&self.contents.blocks));
        blocks.push_front((key, block.clone()));
        let mut total = 0;
        blocks.retain(|(_, block)| {
            total += block.len().max(BLOCK_BYTES / 64);
            total <= MAX_CACHED_BYTES
        });
        Ok(block)
    }
}

impl Source for Stored {
    fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        lakebed_format::store::check_range(&range, self.size_bytes)?;
        let part = |number: u64| {
            let block = self.block(number)?;
            let [start, end] = [range.start, range.end]
                .map(|at| (at.saturating_sub(number * BLOCK_BYTES as u64) as usize).min(block.len()));
            Ok(block.slice(start..end))
        };
        let parts = (range.start / BLOCK_BYTES as u64..range.end.div_ceil(BLOCK_BYTES as u64))
            .map(part)
            .collect::<Result<Vec<_>>>()?;
        Ok(if let [only] = &parts[..] { only.clone() } else { parts.concat().into() })
    }
}
