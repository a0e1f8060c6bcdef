//! The units of work of a scan, which may travel to other processes.

use std::ops::Range;
use std::sync::Arc;

use lakebed_format::{Error, Result};
use lakebed_query::{LakeFile, Selection};
use lakebed_txlog::{Deletion, ObjectId, Write};

/// About a row group of one file.
#[derive(Clone, Debug)]
pub struct Split {
    pub(crate) table: ObjectId,
    pub(crate) file: Arc<LakeFile>,
    pub(crate) rows: Range<u64>,
}

/// Its rows, the file's first address and version, and whether the positions are those to read.
type Note = (Range<u64>, u64, u64, bool);

impl Split {
    /// About how many rows it has before filtering.
    pub fn estimated_rows(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// The split for a process with the same release, which hands it to
    /// [`ScanBuilder::read_split`](crate::ScanBuilder::read_split).
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let LakeFile { file, first_row_id, changed, selection } = &*self.file;
        let (positions, is_only) = match selection {
            // Its last row group may end after its range does.
            Selection::AllBut(deleted) => (deleted.within(self.rows.start..file.rows), false),
            Selection::Only(positions) => {
                (positions.range(self.rows.start as u32..self.rows.end as u32).collect(), true)
            }
        };
        let note: Note = (self.rows.clone(), *first_row_id, *changed, is_only);
        Write {
            add_files: vec![file.clone()],
            delete_rows: vec![Deletion::new(file, positions)],
            ..Write::new(self.table)
        }
        .to_transfer(&note)
    }

    /// The inverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let malformed = |_| Error::invalid("the bytes are no split, or are damaged");
        let (mut write, (rows, first_row_id, changed, is_only)): (_, Note) =
            Write::from_transfer(bytes).map_err(malformed)?;
        let parts = write.add_files.pop().zip(write.delete_rows.pop()).filter(|_| rows.start < rows.end);
        let (file, deletion) = parts.ok_or_else(|| Error::invalid("the bytes are no split"))?;
        let positions = Arc::unwrap_or_clone(deletion.positions);
        let selection =
            if is_only { Selection::Only(positions) } else { Selection::AllBut(positions.into()) };
        Ok(Self {
            table: write.table,
            file: Arc::new(LakeFile { file, first_row_id, changed, selection }),
            rows,
        })
    }
}
