//! Presents a [`Source`] to the `parquet` crate.

use std::io;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::file::reader::{ChunkReader, Length};

use crate::store::Source;

/// The crate streams only page headers and the footer's length, which are short.
const STREAM_STEP_BYTES: u64 = 512;

#[derive(Clone)]
pub(super) struct Chunks(pub Arc<dyn Source>);

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.size_bytes()
    }
}

impl ChunkReader for Chunks {
    type T = Stream;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Stream> {
        Ok(Stream { source: self.0.clone(), next: start, buffer: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.0.read(start..start.saturating_add(length as u64))?)
    }
}

pub(super) struct Stream {
    source: Arc<dyn Source>,
    next: u64,
    buffer: Bytes,
}

impl io::Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.buffer.is_empty() {
            let end = self.next.saturating_add(STREAM_STEP_BYTES).min(self.source.size_bytes());
            self.buffer = self.source.read(self.next..end).map_err(io::Error::other)?;
            self.next = end;
        }
        let length = out.len().min(self.buffer.len());
        self.buffer.copy_to_slice(&mut out[..length]);
        Ok(length)
    }
}
