//! The CRC-32s that cover every byte of a data file or a key run.
//!
//! A file is a body and a tail. The tail starts with a table of the CRCs of the body's blocks and
//! runs to the end of the file; the file's log entry holds its CRC. A file that another engine wrote is all
//! body, and its tail is a file beside it.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use crate::store::{Lease, Source};
use crate::{Error, ErrorKind, Result};

/// Where a file's checksums are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksums {
    /// The length of a block. The last may be shorter.
    pub block_bytes: u32,
    /// The length of the body.
    pub tail_offset: u64,
    /// The CRC-32 of the tail.
    pub tail_crc: u32,
}

impl Checksums {
    /// The path of the tail of a file that is all body.
    pub fn tail_path(path: &str) -> String {
        format!("{path}.sums")
    }

    /// Reads all of `source`, which another engine wrote, and returns its checksums and its tail.
    pub fn of_foreign(source: &dyn Source) -> Result<(Self, Vec<u8>)> {
        const STEP_BYTES: u64 = 4 << 20;
        let (mut summer, size_bytes) = (BlockSummer::new(8192), source.size_bytes());
        for start in (0..size_bytes).step_by(STEP_BYTES as usize) {
            summer.update(&source.read(start..size_bytes.min(start + STEP_BYTES))?);
        }
        Ok((summer.checksums(&summer.table()), summer.table()))
    }
}

/// Computes the table as the body is written.
pub(crate) struct BlockSummer {
    block_bytes: u32,
    table: Vec<u8>,
    block: crc32fast::Hasher,
    body_bytes: u64,
}

impl BlockSummer {
    pub fn new(block_bytes: u32) -> Self {
        Self { block_bytes, table: Vec::new(), block: Default::default(), body_bytes: 0 }
    }

    pub fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = (u64::from(self.block_bytes) - self.body_bytes % u64::from(self.block_bytes)) as usize;
            let (part, rest) = bytes.split_at(room.min(bytes.len()));
            self.block.update(part);
            self.body_bytes += part.len() as u64;
            if part.len() == room {
                self.table.extend(std::mem::take(&mut self.block).finalize().to_le_bytes());
            }
            bytes = rest;
        }
    }

    pub fn table(&self) -> Vec<u8> {
        let last =
            (!self.body_bytes.is_multiple_of(self.block_bytes.into())).then(|| self.block.clone().finalize());
        self.table.iter().copied().chain(last.into_iter().flat_map(u32::to_le_bytes)).collect()
    }

    pub fn checksums(&self, tail: &[u8]) -> Checksums {
        Checksums {
            block_bytes: self.block_bytes,
            tail_offset: self.body_bytes,
            tail_crc: crc32fast::hash(tail),
        }
    }
}

/// A source that checks the blocks of every read.
pub(crate) struct VerifiedSource {
    source: Arc<dyn Source>,
    checksums: Checksums,
    tail: Bytes,
}

/// Runs `read` again if it finds damage that may be a cache's.
fn past_caches(source: &dyn Source, read: impl Fn() -> Result<Bytes>) -> Result<Bytes> {
    // The first failure may be that of a copy, and the second of one that another process has deleted meanwhile.
    let again = |error: Error| {
        if error.kind() == ErrorKind::Corrupt && source.forget() { read() } else { Err(error) }
    };
    read().or_else(again).or_else(again)
}

impl VerifiedSource {
    pub fn new(
        source: Arc<dyn Source>,
        size_bytes: u64,
        checksums: Checksums,
        tail: Option<Bytes>,
    ) -> Result<Self> {
        if source.size_bytes() != size_bytes {
            return Err(Error::corrupt(format!(
                "it is truncated or replaced: it has {} bytes, not {size_bytes}",
                source.size_bytes()
            )));
        }
        let read_tail = || {
            let tail = tail.clone().map_or_else(|| source.read(checksums.tail_offset..size_bytes), Ok)?;
            let has_table = checksums.block_bytes > 0
                && checksums.tail_offset.div_ceil(checksums.block_bytes.into()) <= tail.len() as u64 / 4;
            if !has_table || crc32fast::hash(&tail) != checksums.tail_crc {
                return Err(Error::corrupt("checksum mismatch in the footer"));
            }
            Ok(tail)
        };
        let tail = past_caches(&*source, read_tail)?;
        Ok(Self { source, checksums, tail })
    }

    fn read_body(&self, range: Range<u64>) -> Result<Bytes> {
        past_caches(&*self.source, || self.read_blocks(range.clone()))
    }

    fn read_blocks(&self, range: Range<u64>) -> Result<Bytes> {
        let block_bytes = u64::from(self.checksums.block_bytes);
        let first = range.start / block_bytes;
        let start = first * block_bytes;
        let end = range.end.next_multiple_of(block_bytes).min(self.checksums.tail_offset);
        let (mut blocks, crcs) = self.source.read_with_crcs(start..end, block_bytes as usize)?;
        let expected = &self.tail.as_chunks::<4>().0[first as usize..];
        if let Some(block) =
            crcs.iter().zip(expected).position(|(crc, expected)| crc.to_le_bytes() != *expected)
        {
            return Err(Error::corrupt(format!(
                "checksum mismatch in the block at byte {}",
                start + block as u64 * block_bytes
            )));
        }
        blocks.advance((range.start - start) as usize);
        blocks.truncate((range.end - range.start) as usize);
        Ok(blocks)
    }
}

impl Source for VerifiedSource {
    fn is_remote(&self) -> bool {
        self.source.is_remote()
    }

    fn prefetch(&self, ranges: &[Range<u64>]) -> Lease {
        self.source.prefetch(ranges)
    }

    fn size_bytes(&self) -> u64 {
        self.source.size_bytes()
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let tail_offset = self.checksums.tail_offset;
        match range {
            Range { end, .. } if end > self.size_bytes() => self.source.read(range),
            _ if range.is_empty() => Ok(Bytes::new()),
            Range { start, end } if start >= tail_offset => {
                self.tail.read(start - tail_offset..end - tail_offset)
            }
            Range { end, .. } if end <= tail_offset => self.read_body(range),
            Range { start, end } => {
                Ok([self.read_body(start..tail_offset)?, self.read(tail_offset..end)?].concat().into())
            }
        }
    }
}
