//! The parts into which a scan divides its files.

use std::ops::Range;
use std::sync::Arc;

use lakebed_format::read::{OpenFiles, ParquetFile};
use lakebed_format::{DataFile, DeletionVector, Positions, ROW_GROUP_ROWS, Result};

/// Which rows of a file a scan reads.
#[derive(Clone, Debug)]
pub enum Selection {
    /// All but these.
    AllBut(DeletionVector),
    /// These alone.
    Only(Positions),
}

/// A file of a table, as of one version.
#[derive(Clone, Debug)]
pub struct LakeFile {
    /// The file.
    pub file: Arc<DataFile>,
    /// The address of its first row.
    pub first_row_id: u64,
    /// The version that last changed the rows for which it stores none.
    pub changed: u64,
    /// The rows to read.
    pub selection: Selection,
}

/// A part of a file: the row groups that start within a range of its rows, or, where only some rows
/// are selected, those within the range.
#[derive(Clone)]
pub struct Split {
    file: SplitFile,
    pub(super) rows: Range<u64>,
    pub(super) bucket: Option<u32>,
}

#[derive(Clone)]
enum SplitFile {
    Lake(Arc<dyn OpenFiles>, Arc<LakeFile>),
    Open(Arc<ParquetFile>),
}

impl LakeFile {
    /// The same file without the first `count` of its selected rows, or their number if it has no more.
    pub fn after_first(&self, count: u64) -> Result<Self, u64> {
        let selection = match &self.selection {
            Selection::AllBut(deleted) => {
                let live = deleted.survivors(0..self.file.rows);
                let first =
                    u32::try_from(count).ok().and_then(|count| live.select(count)).ok_or(live.len())?;
                let mut left_out = deleted.within(0..self.file.rows);
                left_out.insert_range(..first);
                Selection::AllBut(left_out.into())
            }
            Selection::Only(positions) if count < positions.len() => {
                let mut positions = positions.clone();
                positions.remove_smallest(count);
                Selection::Only(positions)
            }
            Selection::Only(positions) => return Err(positions.len()),
        };
        Ok(Self { selection, ..self.clone() })
    }

    /// The ranges of its splits, which have a full row group each. It is not opened for that.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let range = |start: u64| start..self.file.rows.min(start + ROW_GROUP_ROWS as u64);
        (0..self.file.rows).step_by(ROW_GROUP_ROWS).map(range).filter(|rows| match &self.selection {
            Selection::AllBut(_) => true,
            Selection::Only(positions) => {
                positions.range(rows.start as u32..rows.end as u32).next().is_some()
            }
        })
    }
}

impl Split {
    /// One of the [ranges](LakeFile::ranges) of a lake's file.
    pub fn of_lake_file(
        cache: &Arc<impl OpenFiles + 'static>,
        file: &Arc<LakeFile>,
        rows: Range<u64>,
    ) -> Self {
        Self { file: SplitFile::Lake(cache.clone(), file.clone()), rows, bucket: None }
    }

    /// One split for each row group of an open file.
    pub fn of_open_file(file: &Arc<ParquetFile>) -> impl Iterator<Item = Self> {
        let split = |group: &[u64]| Self {
            file: SplitFile::Open(file.clone()),
            rows: group[0]..group[1],
            bucket: None,
        };
        file.group_starts().windows(2).map(split).filter(|split| !split.rows.is_empty())
    }

    /// About how many rows it has.
    pub fn rows(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// Notes the bucket of its file.
    pub fn in_bucket(self, bucket: Option<u32>) -> Self {
        Self { bucket, ..self }
    }

    /// The selected rows within its range. Over all splits of a file, they add up to the file's.
    pub(super) fn selected_rows(&self) -> u64 {
        match self.lake_file().map(|file| &file.selection) {
            None => self.rows(),
            Some(Selection::AllBut(deleted)) => self.rows() - deleted.within(self.rows.clone()).len(),
            Some(Selection::Only(positions)) => {
                positions.range_cardinality(self.rows.start as u32..self.rows.end as u32)
            }
        }
    }

    pub(super) fn lake_file(&self) -> Option<&Arc<LakeFile>> {
        if let SplitFile::Lake(_, file) = &self.file { Some(file) } else { None }
    }

    /// Whether reading it may have to wait for a network.
    pub(super) fn is_remote(&self) -> bool {
        match &self.file {
            SplitFile::Lake(cache, file) => cache.is_remote(&file.file),
            SplitFile::Open(file) => file.source().is_remote(),
        }
    }

    /// Whether its file is remote, and not open yet.
    pub(super) fn needs_footer(&self) -> bool {
        matches!(&self.file, SplitFile::Lake(cache, file) if cache.is_remote(&file.file) && !cache.is_open(&file.file))
    }

    pub(super) fn open(&self) -> Result<Arc<ParquetFile>> {
        match &self.file {
            SplitFile::Lake(cache, file) => cache.open(&file.file),
            SplitFile::Open(file) => Ok(file.clone()),
        }
    }
}
