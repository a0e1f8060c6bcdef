//! Arrow batches that a client sends.

use std::io::Read;

use arrow::array::{Array, ArrayData, RecordBatch};
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use lakebed_format::{Error, ErrorKind, Result, contain_panic};
use lakebed_sql::internal::Upload;

/// A column of NULLs, or of one repeated value, can claim any length in a few bytes.
const MAX_VALUES: usize = 1 << 28;
const PIECE_BYTES: u64 = 1 << 20;

fn longest(array: &ArrayData) -> usize {
    array.child_data().iter().map(longest).fold(array.len(), usize::max)
}

/// Adds a client's `batch` to `upload`.
pub(crate) fn push(upload: &mut Upload, batch: RecordBatch) -> Result<()> {
    if batch.columns().iter().any(|column| longest(&column.to_data()) > MAX_VALUES) {
        return Err(Error::invalid(format!("a column of a batch may have {MAX_VALUES} values")));
    }
    upload.push(batch)
}

/// The rows of `bytes`, which are in Arrow's stream format. No more memory is taken than there are bytes, whatever they claim.
pub(crate) fn read_stream(mut bytes: impl Read) -> Result<Upload> {
    let malformed = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("the body is not in Arrow's stream format: {cause}"))
    };
    contain_panic(ErrorKind::Invalid, || {
        let (mut decoder, mut upload) = (StreamDecoder::new(), None);
        loop {
            let mut piece = Vec::new();
            if bytes
                .by_ref()
                .take(PIECE_BYTES)
                .read_to_end(&mut piece)
                .map_err(|cause| Error::io("read", "the body", &cause))?
                == 0
            {
                break;
            }
            let mut piece = Buffer::from_vec(piece);
            while let Some(batch) = decoder.decode(&mut piece).map_err(|cause| malformed(&cause))? {
                push(upload.get_or_insert_with(|| Upload::new(batch.schema())), batch)?;
            }
        }
        decoder.finish().map_err(|cause| malformed(&cause))?;
        upload.or_else(|| decoder.schema().map(Upload::new)).ok_or_else(|| malformed(&"it has no schema"))
    })
}
