//! Lists that grow with the lake: older entries lie in immutable columnar segments, read when
//! they are needed, and the newest in memory.

mod columns;
mod entries;

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use lakebed_format::store::Store;
use lakebed_format::{ColumnStats, Error, ErrorKind, Result, SpecId, contain_panic};
use serde::{Deserialize, Serialize};

use crate::Version;
use crate::checkpoint::write_part;
use crate::frame::{self, Content};

/// What a segment can hold.
pub(crate) trait Entry: Sized {
    /// The most entries in one segment.
    const MAX_PER_SEGMENT: usize;

    /// The first and the last version that the entry bears on.
    fn versions(&self) -> (Version, Version);
    fn to_columns(entries: &[Arc<Self>]) -> Result<RecordBatch>;
    fn from_columns(columns: &RecordBatch) -> Result<Vec<Arc<Self>>>;

    /// Puts entries in the order in which segments divide them.
    fn arrange(_entries: &mut [Arc<Self>]) {}

    /// Whether two neighbours may share a segment.
    fn belongs_with(&self, _other: &Self) -> bool {
        true
    }

    fn partitions(_entries: &[Arc<Self>]) -> Option<PartitionBounds> {
        None
    }
}

/// The partitions of the files in a segment, and their totals.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PartitionBounds {
    pub spec: SpecId,
    /// One for each field of the spec.
    pub bounds: Vec<ColumnStats>,
    pub totals: crate::Totals,
}

/// What a segment's parent knows of it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Segment<T> {
    path: String,
    pub entries: usize,
    pub first_version: Version,
    pub last_version: Version,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partitions: Option<PartitionBounds>,
    #[serde(skip)]
    loaded: OnceLock<Vec<Arc<T>>>,
}

impl<T: Entry> Segment<T> {
    fn write(store: &dyn Store, entries: &[Arc<T>]) -> Result<Self> {
        let columns = T::to_columns(entries)?;
        let mut writer = StreamWriter::try_new(Vec::new(), columns.schema_ref())?;
        writer.write(&columns)?;
        Ok(Self {
            path: write_part(store, "segment", &frame::encode(Content::Segment, &writer.into_inner()?)?)?,
            entries: entries.len(),
            first_version: entries.iter().map(|entry| entry.versions().0).min().unwrap_or_default(),
            last_version: entries.iter().map(|entry| entry.versions().1).max().unwrap_or_default(),
            partitions: T::partitions(entries),
            loaded: entries.to_vec().into(),
        })
    }

    pub fn load(&self, store: &dyn Store) -> Result<&[Arc<T>]> {
        if let Some(entries) = self.loaded.get() {
            return Ok(entries);
        }
        let parse = |body: bytes::Bytes| {
            let columns = contain_panic(ErrorKind::Corrupt, || {
                Ok(StreamReader::try_new(&body[..], None)?.next().transpose()?)
            });
            let columns = columns
                .map_err(|error| Error::corrupt(error.to_string()))?
                .filter(|columns| columns.num_rows() == self.entries);
            T::from_columns(
                &columns
                    .ok_or_else(|| Error::corrupt("it has another number of entries than its parent says"))?,
            )
        };
        let entries = frame::read_named(store, &self.path, Content::Segment, parse)?;
        Ok(self.loaded.get_or_init(|| entries))
    }
}

/// Segments, and the entries that came after the last checkpoint. Only the former are stored.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub(crate) struct Shelf<T> {
    pub segments: Vec<Arc<Segment<T>>>,
    #[serde(skip)]
    pub recent: Vec<Arc<T>>,
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { segments: Vec::new(), recent: Vec::new() }
    }
}

impl<T> Clone for Shelf<T> {
    fn clone(&self) -> Self {
        Self { segments: self.segments.clone(), recent: self.recent.clone() }
    }
}

impl<T: Entry> Shelf<T> {
    pub fn push(&mut self, entry: T) {
        self.recent.push(Arc::new(entry));
    }

    /// The entries of the segments that `is_wanted` picks, then the recent ones.
    pub fn read(
        &self,
        store: &dyn Store,
        mut is_wanted: impl FnMut(&Segment<T>) -> bool,
    ) -> Result<impl DoubleEndedIterator<Item = &Arc<T>>> {
        let loaded = self
            .segments
            .iter()
            .filter(|segment| is_wanted(segment))
            .map(|segment| segment.load(store))
            .collect::<Result<Vec<_>>>()?;
        Ok(loaded.into_iter().flatten().chain(&self.recent))
    }

    /// For entries in order: the last one that `is_early` holds for. It reads few segments.
    pub fn last_where(&self, store: &dyn Store, is_early: impl Fn(&T) -> bool) -> Result<Option<Arc<T>>> {
        let last =
            |entries: &[Arc<T>]| entries[..entries.partition_point(|entry| is_early(entry))].last().cloned();
        let (mut found, mut candidates) = (None, &self.segments[..]);
        if let Some(recent) = last(&self.recent) {
            return Ok(Some(recent));
        }
        // The newest segment is tried first: it is the smallest, and the likeliest.
        while let Some(middle) = if candidates.len() == self.segments.len() {
            candidates.len().checked_sub(1)
        } else {
            candidates.len().checked_sub(1).map(|last| last / 2)
        } {
            match last(candidates[middle].load(store)?) {
                Some(entry) => (found, candidates) = (Some(entry), &candidates[middle + 1..]),
                None => candidates = &candidates[..middle],
            }
        }
        Ok(found)
    }

    /// Moves the recent entries into segments. They absorb the newest segments that are not much
    /// larger, so that an entry is rewritten a logarithmic number of times and segments stay few.
    pub fn store_recent(&mut self, store: &dyn Store) -> Result<()> {
        let mut entries = std::mem::take(&mut self.recent);
        while let Some(last) = self
            .segments
            .pop_if(|last| last.entries <= 2 * entries.len() && last.entries <= T::MAX_PER_SEGMENT / 2)
        {
            entries.splice(0..0, last.load(store)?.iter().cloned());
        }
        T::arrange(&mut entries);
        for alike in entries.chunk_by(|a, b| a.belongs_with(b)) {
            for chunk in alike.chunks(alike.len().div_ceil(alike.len().div_ceil(T::MAX_PER_SEGMENT))) {
                self.segments.push(Arc::new(Segment::write(store, chunk)?));
            }
        }
        Ok(())
    }
}
