//! Batches set aside on the local disk.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;

use crate::memory::{columns_bytes, compact};
use crate::{Error, Result, lock};

/// About the most that is read back at once, so that many runs can be merged in little memory.
pub const PIECE_BYTES: usize = 256 << 10;

/// A file without a name in the temporary folder: it goes when its last user does, even if the
/// process is killed. Clones share it, and it is created by the first write.
#[derive(Clone, Debug, Default)]
pub struct SpillFile(Arc<Mutex<Option<File>>>);

impl SpillFile {
    fn with_file<T>(&self, action: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T> {
        let mut slot = lock(&self.0);
        let file = slot.take().map_or_else(tempfile::tempfile, Ok);
        file.and_then(|file| action(slot.insert(file))).map_err(|cause| {
            Error::io(
                "spill to",
                format_args!("{} (set TMPDIR to move it)", std::env::temp_dir().display()),
                &cause,
            )
        })
    }
}

/// A sequence of batches in a [`SpillFile`].
#[derive(Clone, Debug)]
pub struct Run {
    file: SpillFile,
    pieces: Vec<Range<u64>>,
}

impl Run {
    /// An empty run in `file`.
    pub fn new(file: &SpillFile) -> Self {
        Self { file: file.clone(), pieces: Vec::new() }
    }

    /// Whether nothing was appended.
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// The bytes that it has on disk.
    pub fn size_bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.end - piece.start).sum()
    }

    /// Adds the rows of `batch` at the end.
    pub fn append(&mut self, batch: &RecordBatch) -> Result<()> {
        for piece in slices(batch, PIECE_BYTES) {
            let options = RecordBatchOptions::new().with_row_count(Some(piece.num_rows()));
            let piece = RecordBatch::try_new_with_options(
                piece.schema(),
                piece.columns().iter().map(compact).collect(),
                &options,
            )?;
            let mut writer = StreamWriter::try_new(
                Vec::with_capacity(columns_bytes(piece.columns()) + 4096),
                piece.schema_ref(),
            )?;
            writer.write(&piece)?;
            let bytes = writer.into_inner()?;
            let start = self.file.with_file(|file| {
                let start = file.seek(SeekFrom::End(0))?;
                file.write_all(&bytes).map(|()| start)
            })?;
            self.pieces.push(start..start + bytes.len() as u64);
        }
        Ok(())
    }

    /// The rows, in the order in which they were appended.
    pub fn read(self) -> Batches<'static> {
        Box::new(self.pieces.into_iter().map(move |piece| {
            let mut bytes = Vec::with_capacity((piece.end - piece.start) as usize);
            self.file.with_file(|file| {
                file.seek(SeekFrom::Start(piece.start))?;
                file.take(piece.end - piece.start).read_to_end(&mut bytes)
            })?;
            StreamDecoder::new()
                .decode(&mut Buffer::from_vec(bytes))?
                .ok_or_else(|| Error::corrupt("a spill file is truncated"))
        }))
    }
}

/// `batch` in slices of at most [`BATCH_ROWS`](crate::BATCH_ROWS) rows and about `max_bytes`.
pub fn slices(batch: &RecordBatch, max_bytes: usize) -> impl Iterator<Item = RecordBatch> {
    slices_up_to(batch, crate::BATCH_ROWS, max_bytes)
}

/// `batch` in slices of at most `max_rows` rows and about `max_bytes`.
pub fn slices_up_to(
    batch: &RecordBatch,
    max_rows: usize,
    max_bytes: usize,
) -> impl Iterator<Item = RecordBatch> {
    let rows = batch.num_rows();
    let step = rows.div_ceil(columns_bytes(batch.columns()).div_ceil(max_bytes).max(1)).clamp(1, max_rows);
    (0..rows).step_by(step).map(move |start| batch.slice(start, step.min(rows - start)))
}

/// Batches in order.
pub type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + Send + 'a>;
