//! Lists that grow with the lake: older entries lie in immutable columnar segments, read when
//! they are needed, and the newest in memory.

mod columns;
mod entries;
mod files;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::num::NonZero;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use lakebed_format::store::{Store, for_each};
use lakebed_format::{ColumnStats, Error, ErrorKind, FileId, Result, SpecId, contain_panic};
use serde::{Deserialize, Serialize};

use crate::frame::{self, Content};
use crate::parts::PartWriter;
use crate::recent::Recent;
use crate::{RowId, Version};

/// Entries with bytes of their own fill a segment at about this many.
const MAX_PAYLOAD_BYTES: usize = 1 << 20;
/// A segment with fewer is absorbed whatever the size of what absorbs it.
const SMALL_PAYLOAD_BYTES: usize = 32 << 10;

/// What a segment can hold.
pub(crate) trait Entry: Sized + Send + Sync {
    /// The most entries in one segment.
    const MAX_PER_SEGMENT: usize;

    /// The first and the last version that the entry bears on.
    fn versions(&self) -> (Version, Version);
    fn to_columns(entries: &[Arc<Self>]) -> Result<RecordBatch>;
    fn from_columns(columns: &RecordBatch) -> Result<Vec<Arc<Self>>>;

    /// Puts entries in the order in which segments divide them.
    fn arrange(_entries: &mut Vec<Arc<Self>>) -> Result<()> {
        Ok(())
    }

    /// The file that it is about.
    fn file_id(&self) -> Option<FileId> {
        None
    }

    /// The length of its deleted positions.
    fn payload_bytes(&self) -> usize {
        0
    }

    /// Whether two neighbours may share a segment.
    fn belongs_with(&self, _other: &Self) -> bool {
        true
    }

    fn summary(_entries: &[Arc<Self>]) -> Option<FileSummary> {
        None
    }
}

/// What the files in a segment have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileSummary {
    pub spec: SpecId,
    /// The bounds of each field of the spec.
    pub partitions: Vec<ColumnStats>,
    /// The least and the greatest.
    pub addresses: [RowId; 2],
    /// How many of the files are inlined.
    pub inlined: usize,
    /// With their deleted rows.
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
    pub files: Option<FileSummary>,
    /// The least and the greatest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    file_ids: Option<(FileId, FileId)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    payload_bytes: Option<NonZero<usize>>,
    #[serde(skip)]
    loaded: OnceLock<Vec<Arc<T>>>,
    /// Each entry's file and place, in order.
    #[serde(skip)]
    by_file: OnceLock<Vec<(FileId, usize)>>,
}

impl<T: Entry> Segment<T> {
    fn write(parts: &PartWriter<'_>, entries: &[Arc<T>]) -> Result<Self> {
        let columns = T::to_columns(entries)?;
        let mut writer = StreamWriter::try_new(Vec::new(), columns.schema_ref())?;
        writer.write(&columns)?;
        let file_ids = || entries.iter().filter_map(|entry| entry.file_id());
        Ok(Self {
            path: parts.write("segment", frame::encode(Content::Segment, &writer.into_inner()?, &[])?)?,
            entries: entries.len(),
            first_version: entries.iter().map(|entry| entry.versions().0).min().unwrap_or_default(),
            last_version: entries.iter().map(|entry| entry.versions().1).max().unwrap_or_default(),
            files: T::summary(entries),
            file_ids: file_ids().min().zip(file_ids().max()),
            payload_bytes: NonZero::new(payload_bytes(entries)),
            by_file: OnceLock::new(),
            loaded: entries.to_vec().into(),
        })
    }

    /// False only if no entry is about one of `files`.
    pub fn may_have_any(&self, files: &BTreeSet<FileId>) -> bool {
        self.within_bounds(files).next().is_some()
    }

    fn within_bounds(&self, files: &BTreeSet<FileId>) -> impl Iterator<Item = FileId> {
        let bounds = self.file_ids.filter(|(least, greatest)| least <= greatest);
        bounds.into_iter().flat_map(|(least, greatest)| files.range(least..=greatest)).copied()
    }

    /// The entries about `files`.
    pub fn find(&self, store: &dyn Store, files: &BTreeSet<FileId>) -> Result<Vec<&Arc<T>>> {
        if !self.may_have_any(files) {
            return Ok(Vec::new());
        }
        let entries = self.load(store)?;
        let by_file = self.by_file.get_or_init(|| {
            let mut by_file: Vec<_> =
                (0..entries.len()).filter_map(|place| Some((entries[place].file_id()?, place))).collect();
            by_file.sort_unstable();
            by_file
        });
        let about = |file: FileId| {
            by_file[by_file.partition_point(|(id, _)| *id < file)..]
                .iter()
                .take_while(move |(id, _)| *id == file)
        };
        // Whichever list is the shorter is walked.
        Ok(match self.within_bounds(files).nth(entries.len()) {
            None => self.within_bounds(files).flat_map(about).map(|(_, place)| &entries[*place]).collect(),
            Some(_) => by_file
                .iter()
                .filter(|(id, _)| files.contains(id))
                .map(|(_, place)| &entries[*place])
                .collect(),
        })
    }

    fn is_absorbed_by(&self, entries: &[Arc<T>]) -> bool {
        let max_bytes = (2 * payload_bytes(entries)).clamp(SMALL_PAYLOAD_BYTES, MAX_PAYLOAD_BYTES / 2);
        self.entries <= (2 * entries.len()).min(T::MAX_PER_SEGMENT / 2)
            && self.payload_bytes.is_none_or(|bytes| bytes.get() <= max_bytes)
    }

    /// Whether it is too large for any later segment to absorb.
    fn is_full(&self) -> bool {
        self.entries > T::MAX_PER_SEGMENT / 2
            || self.payload_bytes.is_some_and(|bytes| bytes.get() > MAX_PAYLOAD_BYTES / 2)
    }

    fn unloaded(&self) -> Self {
        Self {
            path: self.path.clone(),
            files: self.files.clone(),
            loaded: OnceLock::new(),
            by_file: OnceLock::new(),
            ..*self
        }
    }

    pub fn load(&self, store: &dyn Store) -> Result<&[Arc<T>]> {
        if let Some(entries) = self.loaded.get() {
            return Ok(entries);
        }
        let entries = self.read(store)?;
        Ok(self.loaded.get_or_init(|| entries))
    }

    /// Like [`load`](Self::load), but a full segment that is not in memory yet does not stay there.
    fn peek(&self, store: &dyn Store) -> Result<Cow<'_, [Arc<T>]>> {
        if self.is_full() && self.loaded.get().is_none() {
            self.read(store).map(Cow::Owned)
        } else {
            self.load(store).map(Cow::Borrowed)
        }
    }

    fn read(&self, store: &dyn Store) -> Result<Vec<Arc<T>>> {
        let parse = |body: bytes::Bytes, _| {
            let columns = contain_panic(ErrorKind::Corrupt, || {
                // This decoder sets no memory aside on the word of the stream.
                Ok(StreamDecoder::new().decode(&mut body.into())?)
            });
            let columns = columns
                .map_err(|error| Error::corrupt(error.to_string()))?
                .filter(|columns| columns.num_rows() == self.entries);
            T::from_columns(
                &columns
                    .ok_or_else(|| Error::corrupt("it has another number of entries than its parent says"))?,
            )
        };
        frame::read_named(store, &self.path, Content::Segment, parse)
    }
}

fn payload_bytes<T: Entry>(entries: &[Arc<T>]) -> usize {
    entries.iter().map(|entry| entry.payload_bytes()).sum()
}

/// Segments, and the entries that came after the last checkpoint. Only the former are stored.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub(crate) struct Shelf<T> {
    pub segments: Vec<Arc<Segment<T>>>,
    #[serde(skip)]
    pub recent: Recent<T>,
}

impl<T> FromIterator<Arc<T>> for Shelf<T> {
    /// A shelf whose entries are all recent.
    fn from_iter<I: IntoIterator<Item = Arc<T>>>(entries: I) -> Self {
        let mut shelf = Self::default();
        shelf.recent.edit().extend(entries);
        shelf
    }
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { segments: Vec::new(), recent: Recent::default() }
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

    /// In a bucket, loads the segments that `is_wanted` picks at the same time. Whoever needs one meets its failure.
    pub fn fetch(&self, store: &dyn Store, is_wanted: impl Fn(&Segment<T>) -> bool) {
        let missing =
            self.segments.iter().filter(|segment| segment.loaded.get().is_none() && is_wanted(segment));
        if store.is_remote() && missing.clone().nth(1).is_some() {
            let _ = for_each(store, &Vec::from_iter(missing), |segment| segment.load(store).map(drop));
        }
    }

    /// The entries of the segments that `is_wanted` picks, then the recent ones.
    pub fn read(
        &self,
        store: &dyn Store,
        is_wanted: impl Fn(&Segment<T>) -> bool,
    ) -> Result<impl DoubleEndedIterator<Item = &Arc<T>>> {
        self.fetch(store, &is_wanted);
        let loaded = self
            .segments
            .iter()
            .filter(|segment| is_wanted(segment))
            .map(|segment| segment.load(store))
            .collect::<Result<Vec<_>>>()?;
        Ok(loaded.into_iter().flatten().chain(self.recent.iter()))
    }

    /// The distinct values that `pick` gives for all entries. However long the list is, only a few of its
    /// segments are in memory at a time.
    pub fn gather<V: Ord + Send, I: IntoIterator<Item = V>>(
        &self,
        store: &dyn Store,
        pick: impl Fn(&T) -> I + Sync,
    ) -> Result<BTreeSet<V>> {
        let of_segment = |segment: &&Arc<Segment<T>>| -> Result<BTreeSet<V>> {
            Ok(segment.peek(store)?.iter().flat_map(|entry| pick(entry)).collect())
        };
        let (loaded, missing): (Vec<_>, Vec<_>) =
            self.segments.iter().partition(|segment| segment.loaded.get().is_some());
        let mut sets = for_each(store, &missing, of_segment)?;
        for segment in &loaded {
            sets.push(of_segment(segment)?);
        }
        Ok(sets.into_iter().flatten().chain(self.recent.iter().flat_map(|entry| pick(entry))).collect())
    }

    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.segments.iter().map(|segment| segment.path.clone())
    }

    /// Drops the entries that `keeps` does not, from the segments that `may_lose` picks and from the
    /// recent ones, and returns them.
    pub fn retain(
        &mut self,
        parts: &PartWriter<'_>,
        may_lose: impl Fn(&Segment<T>) -> bool,
        keeps: impl Fn(&T) -> bool,
    ) -> Result<Vec<Arc<T>>> {
        let mut dropped: Vec<_> = self.recent.edit().extract_if(.., |entry| !keeps(entry)).collect();
        self.fetch(parts.store, &may_lose);
        for segment in std::mem::take(&mut self.segments) {
            let entries = if may_lose(&segment) { segment.load(parts.store)? } else { &[] };
            let (kept, lost): (Vec<_>, Vec<_>) = entries.iter().cloned().partition(|entry| keeps(entry));
            if lost.is_empty() {
                self.segments.push(segment);
            } else if !kept.is_empty() {
                self.segments.push(Arc::new(Segment::write(parts, &kept)?));
            }
            dropped.extend(lost);
        }
        Ok(dropped)
    }

    /// For entries in order: the last one that `is_early` holds for. It reads few segments.
    pub fn last_where(&self, store: &dyn Store, is_early: impl Fn(&T) -> bool) -> Result<Option<Arc<T>>> {
        let last =
            |entries: &[Arc<T>]| entries[..entries.partition_point(|entry| is_early(entry))].last().cloned();
        let (mut found, mut candidates) = (None, &self.segments[..]);
        if let Some(recent) = self.recent.parts().into_iter().find_map(last) {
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
    pub fn store_recent(&mut self, parts: &PartWriter<'_>) -> Result<()> {
        let mut entries = std::mem::take(self.recent.edit());
        while let Some(last) =
            self.segments.pop_if(|last| !entries.is_empty() && last.is_absorbed_by(&entries))
        {
            entries.splice(0..0, last.load(parts.store)?.iter().cloned());
        }
        T::arrange(&mut entries)?;
        for alike in entries.chunk_by(|a, b| a.belongs_with(b)) {
            let segments = alike
                .len()
                .div_ceil(T::MAX_PER_SEGMENT)
                .max(payload_bytes(alike).div_ceil(MAX_PAYLOAD_BYTES));
            for chunk in alike.chunks(alike.len().div_ceil(segments)) {
                self.segments.push(Arc::new(Segment::write(parts, chunk)?));
            }
        }
        Ok(())
    }

    /// Stores the recent entries of a list that only past versions need, and drops its full segments from
    /// memory, except the newest. Otherwise a process would keep every commit of the retention period.
    pub fn store_history(&mut self, parts: &PartWriter<'_>) -> Result<()> {
        self.store_recent(parts)?;
        let older = self.segments.iter_mut().filter(|segment| segment.is_full()).rev().skip(1);
        for segment in older.filter(|segment| segment.loaded.get().is_some()) {
            *segment = Arc::new(segment.unloaded());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use lakebed_format::store::MemoryStore;

    use super::*;
    use crate::entries::Flip;

    fn entries_in_memory(shelf: &Shelf<Flip>) -> usize {
        shelf.segments.iter().filter_map(|segment| segment.loaded.get()).map(Vec::len).sum()
    }

    #[test]
    fn a_long_history_leaves_memory_and_is_read_back_whole() -> Result<()> {
        const PER_CHECKPOINT: u64 = 1000;
        let (store, mut shelf) = (MemoryStore::new(0), Shelf::<Flip>::default());
        let file = FileId(store.environment().new_id());
        for checkpoint in 0..100 {
            for version in checkpoint * PER_CHECKPOINT..(checkpoint + 1) * PER_CHECKPOINT {
                shelf.push(Flip { file, version: Version(version), positions: vec![1].into() });
            }
            let parts = PartWriter::new(&store);
            shelf.store_history(&parts)?;
            parts.finish()?;
            let in_memory = entries_in_memory(&shelf);
            assert!(in_memory <= 2 * Flip::MAX_PER_SEGMENT, "{in_memory} entries are in memory");
        }
        let in_memory = entries_in_memory(&shelf);
        assert!(shelf.gather(&store, |flip| [flip.version.0])?.into_iter().eq(0..100 * PER_CHECKPOINT));
        assert_eq!(entries_in_memory(&shelf), in_memory);
        assert!(shelf.read(&store, |_| true)?.map(|flip| flip.version.0).eq(0..100 * PER_CHECKPOINT));
        Ok(())
    }
}
