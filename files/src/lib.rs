//! CSV, JSON, Parquet, Avro, ORC and Excel files, wherever they are.
//!
//! | module | job |
//! |---|---|
//! | `find`, `options`, `names`, `hive` | which files, how they are written, and what their columns are called |
//! | `table_folders` | folders that hold a table of another format, whose files are not its rows |
//! | `avro`, [`orc`], `excel`, `transcode`, `scratch` | from those formats to Parquet and to CSV, in a temporary file |
//! | `text` | from bytes to chunks of whole records |
//! | `csv`, `json`, `grid` | from a chunk to cells |
//! | `values` | from cells to types and columns |
//! | `reader`, `texts`, `parquet` | one file, and several as a relation |
//! | `write` | from rows to files |
//! | `formula` | text that a spreadsheet would run |

mod avro;
mod csv;
mod excel;
mod find;
mod formula;
mod grid;
mod hive;
pub mod json;
mod names;
mod options;
pub mod orc;
mod parquet;
mod reader;
mod scratch;
mod table_folders;
mod text;
mod texts;
mod transcode;
pub mod values;
pub mod write;

use std::sync::Arc;

use lakebed_format::store::{Listed, Outside, Source, is_remote_url, read_each};
use lakebed_format::{Error, ErrorKind, Field, Resources, Result, contain_panic};

pub use find::{find, find_all, is_hidden};
pub use grid::Fault;
pub use hive::{folder_columns, folder_name};
pub use names::Names;
pub use options::{Compression, Format, Options, Setting};
pub use parquet::ParquetFiles;
pub use reader::{Output, Parsed, TextFile};
pub use table_folders::refuse_listed_tables;
pub use text::{Blocks, decompressed, read_error};
pub use texts::TextFiles;

/// How much text is read to find types and spellings.
pub const SAMPLE_BYTES: usize = 8 << 20;
const MAX_COLUMNS: usize = 20_000;

/// A file that was listed.
#[derive(Clone)]
pub struct File {
    /// Its path, or its name within its volume.
    pub name: String,
    /// Its length.
    pub size_bytes: u64,
    /// When it was last written, in microseconds since 1970.
    pub modified_micros: i64,
    /// Where its bytes are.
    pub place: Place,
}

/// Where the bytes of a file are.
#[derive(Clone)]
pub enum Place {
    /// At a path or a URL.
    Outside(Arc<Outside>, String),
    /// In a lake, which reads its bytes.
    Inside(Arc<dyn Source>),
}

/// The columns that a file is read as.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    /// The columns to give.
    pub fields: &'a [Field],
    /// Whether the file may have others.
    pub is_partial: bool,
}

impl File {
    /// A file outside the lake.
    pub fn outside(outside: &Arc<Outside>, name: String, file: Listed) -> Self {
        let Listed { path, size_bytes, modified_micros } = file;
        Self { name, size_bytes, modified_micros, place: Place::Outside(outside.clone(), path) }
    }

    /// A temporary file without a name, which has been written up to its position.
    pub fn temporary(name: String, file: std::fs::File) -> Result<Self> {
        let source = scratch::Scratch::of(file)?;
        Ok(Self {
            name,
            size_bytes: source.size_bytes(),
            modified_micros: 0,
            place: Place::Inside(Arc::new(source)),
        })
    }

    /// The way to its bytes.
    pub fn open(&self) -> Result<Arc<dyn Source>> {
        match &self.place {
            Place::Outside(outside, url) => outside.open_listed(url, self.size_bytes),
            Place::Inside(source) => Ok(source.clone()),
        }
    }

    /// Each of `files` for reading once, in turn. Remote ones are opened some at a time, which fetches the small ones.
    pub fn opened_ahead<'a>(files: &'a [Self], resources: &'a Resources) -> impl Iterator<Item = Self> + 'a {
        const TOGETHER: usize = 16;
        // Whoever opens a file again meets its error.
        let open = |file: &Self| {
            file.open()
                .map_or_else(|_| file.clone(), |source| Self { place: Place::Inside(source), ..file.clone() })
        };
        files.chunks(TOGETHER).flat_map(move |files| match files.iter().all(Self::is_remote) {
            true => read_each(resources, true, files, open),
            false => files.to_vec(),
        })
    }

    /// Whether reading it may have to wait for a network.
    pub fn is_remote(&self) -> bool {
        match &self.place {
            Place::Outside(_, url) => is_remote_url(url),
            Place::Inside(source) => source.is_remote(),
        }
    }

    /// The same rows under the same name, in the [decoded](Format::decoded) form of its `format`.
    pub fn decoded(&self, format: Format, options: &Options, resources: &Resources) -> Result<Self> {
        let decode = match format {
            Format::Avro => avro::to_parquet,
            Format::Orc => orc::to_parquet,
            Format::Excel => excel::to_csv,
            Format::Csv | Format::Json | Format::Parquet => return Ok(self.clone()),
        };
        let write = |sink: &mut std::fs::File| {
            contain_panic(ErrorKind::Invalid, || decode(self.open()?, options, resources, sink))
        };
        let source = scratch::Scratch::filled_by(write).map_err(|error| error.within(&self.name))?;
        Ok(Self { size_bytes: source.size_bytes(), place: Place::Inside(Arc::new(source)), ..self.clone() })
    }

    /// Whether it is still as it was listed.
    pub fn is_unchanged(&self) -> Result<bool> {
        let Place::Outside(outside, url) = &self.place else { return Ok(true) };
        let now = outside.describe(url)?.map(|file| (file.size_bytes, file.modified_micros));
        Ok(now == Some((self.size_bytes, self.modified_micros)))
    }

    /// Removes a file outside the lake whose rows are committed, unless it has changed since.
    pub fn purge(&self) {
        let Place::Outside(outside, url) = &self.place else { return };
        match self
            .is_unchanged()
            .and_then(|is_unchanged| is_unchanged.then(|| outside.delete(url)).transpose())
        {
            Ok(Some(())) => {}
            Ok(None) => tracing::warn!("{} has changed since it was read, and was not purged", self.name),
            Err(error) => tracing::warn!(%error, "{} was loaded, but not purged", self.name),
        }
    }

    /// The format that was stated, or else that of its name or its first bytes.
    pub fn format(&self, stated: Option<Format>) -> Result<Format> {
        if let Some(format) = stated.or(Format::of_name(&self.name).0) {
            return Ok(format);
        }
        if self.size_bytes >= 4 && self.open()?.read(0..4)? == b"PAR1"[..] {
            return Ok(Format::Parquet);
        }
        Err(Error::invalid(format!(
            "the name of {} does not tell its format; add USING CSV, JSON, PARQUET, AVRO, ORC or XLSX",
            self.name
        )))
    }
}
