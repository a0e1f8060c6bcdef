//! Writing rows to new files of a table.

use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_format::Result;
use lakebed_format::store::Store;
use lakebed_format::write::{Layout, Writer, Written};
use lakebed_txlog::{Action, ObjectId};

use crate::Table;
use crate::properties::Settings;

/// Writes any number of rows within the lake's memory limit, encoding them on its threads.
///
/// Columns are matched by name, in any order and letter case; one that is left out is NULL. A
/// number goes into any numeric column that it fits, with extra places rounded, and text is parsed
/// as the column's type. Any other mismatch is an error, after which the writer cannot finish.
pub struct TableWriter {
    writer: Writer,
    table: ObjectId,
    name: String,
    store: Arc<dyn Store>,
}

impl TableWriter {
    pub(crate) fn new(table: &Table) -> Result<Self> {
        let (lake, id) = (&table.snapshot.lake, table.object().id);
        let settings = Settings::of(table.properties())?;
        let layout = Layout {
            folder: format!("tables/{}/data", id.0),
            schema: table.schema().clone(),
            spec: table.definition().current_spec()?.clone(),
            sort: table.definition().sort.clone(),
            target_file_bytes: settings.target_file_bytes,
            max_partitions: settings.max_partitions,
        };
        let writer = Writer::new(lake.store().clone(), layout, lake.resources.clone())?;
        Ok(Self {
            writer,
            table: id,
            name: format!("table {}", table.object().name),
            store: lake.store().clone(),
        })
    }

    /// Adds the rows of `batch`.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer.write(batch).map_err(|error| error.within(&self.name))
    }

    /// Makes the files durable. Hand them to [`Transaction::add_files`](crate::Transaction::add_files).
    pub fn finish(self) -> Result<WrittenFiles> {
        let written = self.writer.finish().map_err(|error| error.within(&self.name))?;
        Ok(WrittenFiles { written, table: self.table, store: self.store })
    }
}

/// Files that are not yet part of their table. Dropping this removes them.
#[must_use = "the rows are lost unless a transaction adds the files"]
pub struct WrittenFiles {
    written: Written,
    table: ObjectId,
    store: Arc<dyn Store>,
}

impl WrittenFiles {
    /// The rows in them.
    pub fn rows(&self) -> u64 {
        self.written.files.iter().map(|file| file.rows).sum()
    }

    pub(crate) fn to_action(&self) -> Action {
        Action::AddFiles {
            table: self.table,
            files: self.written.files.clone(),
            sketches: self.written.sketches.clone(),
        }
    }

    pub(crate) fn keep(mut self) {
        self.written.files.clear();
    }
}

impl Drop for WrittenFiles {
    fn drop(&mut self) {
        for file in &self.written.files {
            // A file that stays behind is an orphan, which no reader sees.
            let _ = self.store.delete(&file.path);
        }
    }
}
