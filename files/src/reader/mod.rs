//! One CSV or JSON file.

mod rows;
mod survey;

use std::sync::Arc;

use lakebed_format::Result;
use lakebed_format::store::Source;

use crate::csv::Csv;
use crate::grid::Grid;
use crate::hive::{self, Folder};
use crate::json::{self, Json};
use crate::names::Names;
use crate::options::{Format, Options};
use crate::text::{Chunk, Text};
use crate::values::{Cell, Form, Spelling};
use crate::{File, Wanted};

pub use rows::{Output, Parsed};

/// The cells of one fit the second-level cache.
const CHUNK_BYTES: usize = 512 << 10;
const LATE: &str =
    "the types come from the start of the file, so add sample_size => -1 or state them in types";

enum Syntax {
    Csv(Csv),
    Json(Json, Names),
}

/// A CSV or JSON file whose dialect and columns are known.
pub struct TextFile {
    /// What messages call it.
    pub name: String,
    source: Arc<dyn Source>,
    options: Arc<Options>,
    syntax: Syntax,
    /// Its columns: those of its records, and then those of its folders; or those that were wanted.
    pub names: Vec<String>,
    folders: Vec<Option<Folder>>,
    spellings: Vec<Spelling>,
    /// What to say of a key that is no column, unless it is left out.
    extra_key_advice: Option<&'static str>,
    sample_bytes: usize,
}

impl TextFile {
    /// Reads about `sample_bytes`, and on to the end only while a column's spelling is in doubt.
    pub fn open(
        file: &File,
        format: Format,
        options: &Arc<Options>,
        wanted: Option<Wanted<'_>>,
        sample_bytes: usize,
    ) -> Result<Self> {
        let source = file.open()?;
        let mut text = Text::open(&file.name, source.clone(), options.compression, options.encoding)?;
        let (syntax, names) = match format {
            Format::Json => {
                let names: Vec<String> =
                    wanted.iter().flat_map(|wanted| wanted.fields).map(|field| field.name.clone()).collect();
                (Syntax::Json(Json::open(&mut text)?, Names::new(&names)), names)
            }
            _ => Csv::open(&file.name, &mut text, options, wanted)
                .map(|(csv, names)| (Syntax::Csv(csv), names))?,
        };
        let extra_key_advice = match wanted {
            _ if options.ignores_extra_columns => None,
            Some(wanted) => (!wanted.is_partial).then_some("ignore_extra_columns leaves it out"),
            None => Some(LATE),
        };
        let sample_bytes = if options.samples_all { usize::MAX } else { sample_bytes };
        let (name, options) = (file.name.clone(), options.clone());
        let mut opened = Self {
            name,
            source,
            options,
            syntax,
            names,
            folders: Vec::new(),
            spellings: Vec::new(),
            extra_key_advice,
            sample_bytes,
        };
        if wanted.is_none() {
            opened.find_keys()?;
        }
        opened.spellings = opened.find_spellings(wanted)?;
        opened.add_folders(wanted.is_none());
        Ok(opened)
    }

    pub(crate) fn source(&self) -> &Arc<dyn Source> {
        &self.source
    }

    /// Whether it names its columns.
    pub fn has_header(&self) -> bool {
        !matches!(&self.syntax, Syntax::Csv(csv) if !csv.has_header)
    }

    /// Whether no record has a value for the column.
    pub fn lacks(&self, column: usize) -> bool {
        self.folders[column].is_none() && matches!(&self.syntax, Syntax::Csv(csv) if !csv.has_column(column))
    }

    fn text(&self) -> Result<Text> {
        let mut text =
            Text::open(&self.name, self.source.clone(), self.options.compression, self.options.encoding)?;
        if let Syntax::Csv(csv) = &self.syntax {
            let length = text.peek(csv.start)?.0.floor_char_boundary(csv.start);
            text.take(length);
        }
        Ok(text)
    }

    fn chunk(&self, text: &mut Text, length: usize) -> Result<Option<Chunk>> {
        match &self.syntax {
            Syntax::Csv(csv) => text.chunk(length, |text| csv.dialect.cut(text)),
            Syntax::Json(syntax, _) => {
                let mut chunk = text.chunk(length, |text| syntax.cut(text))?;
                chunk.iter_mut().for_each(|chunk| json::quote_non_finite(&mut chunk.text));
                Ok(chunk)
            }
        }
    }

    fn grid<'a>(&self, chunk: &'a Chunk, wanted: &[bool]) -> Grid<'a> {
        let mut grid = Grid::new(chunk, wanted);
        match &self.syntax {
            Syntax::Csv(csv) => csv.fill(chunk, &self.options, &mut grid),
            Syntax::Json(syntax, names) => syntax.fill(chunk, names, self.extra_key_advice, &mut grid),
        }
        grid
    }

    /// A folder gives the value where a record has none.
    fn add_folders(&mut self, may_add: bool) {
        let names = Names::new(&self.names);
        self.folders.resize(self.names.len(), None);
        for folder in hive::folders(&self.name).into_iter().filter(|_| !self.options.ignores_folders) {
            match names.find(&folder.name) {
                Some(column) => self.folders[column] = Some(folder),
                None if may_add => {
                    self.names.push(folder.name.clone());
                    self.spellings.push(self.options.spelling.clone());
                    self.folders.push(Some(folder));
                }
                None => {}
            }
        }
    }

    /// The grid of the records' own columns, and then those of the folders.
    fn whole_grid<'a>(&'a self, chunk: &'a Chunk, wanted: &[bool]) -> Grid<'a> {
        let own = match &self.syntax {
            Syntax::Csv(csv) => csv.width(),
            Syntax::Json(..) => wanted.len(),
        };
        let mut grid = self.grid(chunk, &wanted[..own]);
        grid.columns.extend(
            wanted[own..].iter().map(|is_wanted| is_wanted.then(|| vec![Cell::ABSENT; grid.lines.len()])),
        );
        for (cells, folder) in grid.columns.iter_mut().zip(&self.folders) {
            if let (Some(cells), Some(folder)) = (cells, folder) {
                cells
                    .iter_mut()
                    .filter(|cell| cell.form == Form::Absent)
                    .for_each(|cell| *cell = folder.cell());
            }
        }
        grid
    }
}
