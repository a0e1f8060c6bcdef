//! One CSV or JSON file: what its columns are, and its rows. One thread cuts the text into chunks, and
//! the others parse them.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, SchemaRef};
use lakebed_format::convert::convert;
use lakebed_format::store::Source;
use lakebed_format::{Error, Resources, Result};
use lakebed_query::{Batch, Expr};
use rayon::prelude::*;

use super::csv::Csv;
use super::grid::{Fault, Grid};
use super::hive::{self, Folder};
use super::json::{self, Json};
use super::names::Names;
use super::options::{Format, Options};
use super::text::{Chunk, Text};
use super::values::{Cell, Evidence, Form, Guess, Rules, Spelling};
use super::{File, MAX_COLUMNS, Wanted};

/// The cells of one fit the second-level cache.
const CHUNK_BYTES: usize = 512 << 10;
/// A chunk with its cells and its rows.
const CHUNK_WORK_BYTES: usize = 16 * CHUNK_BYTES;
const LATE: &str =
    "the types come from the start of the file, so add sample_size => -1 or state them in types";

enum Syntax {
    Csv(Csv),
    Json(Json, Names),
}

pub(crate) struct TextFile {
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

/// One column of the rows that are read.
#[derive(Clone)]
pub(crate) struct Output {
    /// Its place among the file's, if it has one.
    pub column: Option<usize>,
    pub is_inferred: bool,
    /// Its value where a record lacks it, if not NULL.
    pub default: Option<Expr>,
}

/// The good records of one chunk with their lines, and the others.
pub(crate) struct Parsed {
    pub batch: RecordBatch,
    pub lines: Vec<u64>,
    pub faults: Vec<Fault>,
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

    /// Visits chunks, each with whether the sample ends with it or before.
    fn sample(&self, mut visit: impl FnMut(&Chunk, bool) -> ControlFlow<()>) -> Result<()> {
        let (mut text, mut left) = (self.text()?, self.sample_bytes);
        while let Some(chunk) = self.chunk(&mut text, CHUNK_BYTES.min(self.sample_bytes))? {
            left = left.saturating_sub(chunk.text.len() + 1024);
            if visit(&chunk, left == 0).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn grid<'a>(&self, chunk: &'a Chunk, wanted: &[bool]) -> Grid<'a> {
        let mut grid = Grid::new(chunk, wanted);
        match &self.syntax {
            Syntax::Csv(csv) => csv.fill(chunk, &self.options, &mut grid),
            Syntax::Json(syntax, names) => syntax.fill(chunk, names, self.extra_key_advice, &mut grid),
        }
        grid
    }

    fn find_keys(&mut self) -> Result<()> {
        let Syntax::Json(syntax, _) = self.syntax else { return Ok(()) };
        let (mut known, mut names, mut fault) = (Names::default(), Vec::new(), None);
        self.sample(|chunk, is_over| {
            let mut grid = Grid::new(chunk, &[]);
            syntax.each(chunk, &mut grid, |_, _, members| {
                let mut keys: Vec<_> = members.into_iter().map(|(key, _)| key).collect();
                if names.len() <= MAX_COLUMNS && keys.iter().any(|key| known.exact(key).is_none()) {
                    let mut seen = std::collections::HashSet::new();
                    keys.retain(|key| seen.insert(key.clone()));
                    for (place, key) in known.admit(&keys).into_iter().zip(keys) {
                        names.extend((place == names.len()).then(|| key.into_owned()));
                    }
                }
            });
            fault = fault.take().or(grid.faults.into_iter().next());
            if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if let Some(fault) = fault.filter(|_| names.is_empty()) {
            return Err(fault.error(&self.name));
        }
        if names.len() > MAX_COLUMNS {
            return Err(Error::invalid(format!(
                "{}: it has more than the limit of {MAX_COLUMNS} columns",
                self.name
            )));
        }
        (self.syntax, self.names) = (Syntax::Json(syntax, known), names);
        Ok(())
    }

    fn find_spellings(&self, wanted: Option<Wanted<'_>>) -> Result<Vec<Spelling>> {
        let doubts_points = matches!(&self.syntax, Syntax::Csv(csv) if csv.dialect.separator == Some(b';'));
        let stated = Spelling { doubts_points, ..self.options.spelling.clone() };
        let is_spelled = |column: usize| {
            let data_type = wanted.map(|wanted| wanted.fields[column].data_type.to_arrow());
            data_type.map_or(!self.options.is_all_text || !self.options.types.is_empty(), |data_type| {
                data_type.is_numeric() || data_type.is_temporal()
            })
        };
        let mut is_open: Vec<bool> = (0..self.names.len()).map(is_spelled).collect();
        let mut evidence = vec![Evidence::default(); self.names.len()];
        self.sample(|chunk, is_over| {
            for ((cells, evidence), is_open) in
                self.grid(chunk, &is_open).columns.iter().zip(&mut evidence).zip(&mut is_open)
            {
                for cell in cells.iter().flatten() {
                    evidence.note(*cell, &stated);
                    evidence.has_text &= wanted.is_none();
                    if evidence.has_text {
                        break;
                    }
                }
                *is_open &= !evidence.has_text && (!is_over || evidence.is_open());
            }
            if is_open.contains(&true) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(evidence.iter().map(|column| column.spelling(&evidence, &stated)).collect())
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

    /// What holds the sampled values of each column. It warns where a few values make one text.
    pub fn guesses(&self) -> Result<Vec<Guess>> {
        const MAX_ODD: usize = 2;
        let mut columns = vec![(Guess::Nothing, 0, Vec::new()); self.names.len()];
        self.sample(|chunk, is_over| {
            let wanted: Vec<bool> = columns.iter().map(|(.., odd)| odd.len() <= MAX_ODD).collect();
            let grid = self.whole_grid(chunk, &wanted);
            for (((known, typed, odd), cells), spelling) in
                columns.iter_mut().zip(&grid.columns).zip(&self.spellings)
            {
                for (cell, line) in cells.iter().flatten().zip(&grid.lines) {
                    match Guess::of(*cell, spelling) {
                        Guess::Text if odd.len() > MAX_ODD => break,
                        Guess::Text => odd.push((*line, cell.shown())),
                        Guess::Nothing => {}
                        guess => (*known, *typed) = (std::mem::take(known).and(guess), *typed + 1),
                    }
                }
            }
            if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let settle = |((known, typed, odd), name): ((Guess, usize, Vec<_>), &String)| {
            let Some((line, value)): Option<&(u64, String)> = odd.first() else { return known };
            // A code such as `00501` is no surprise.
            let is_code = value.trim_matches('\'').bytes().all(|byte| byte.is_ascii_digit());
            if odd.len() <= MAX_ODD && typed > odd.len() && !is_code && !known.to_type().is_text() {
                tracing::warn!(
                    "{}, line {line}: column {name} is read as text, since {value} is no {}",
                    self.name,
                    known.to_type()
                );
            }
            Guess::Text
        };
        Ok(columns.into_iter().zip(&self.names).map(settle).collect())
    }

    fn column(
        &self,
        grid: &Grid<'_>,
        output: &Output,
        to: &DataType,
        faults: &mut Vec<(usize, Fault)>,
    ) -> Result<ArrayRef> {
        let rows = grid.lines.len();
        let cells = output.column.and_then(|column| Some((column, grid.columns[column].as_ref()?)));
        let defaults =
            |default: &Expr| convert(&default.evaluate(&Batch { columns: Vec::new(), rows })?.array()?, to);
        let Some((column, cells)) = cells else {
            return output
                .default
                .as_ref()
                .map_or_else(|| Ok(arrow::array::new_null_array(to, rows)), defaults);
        };
        let rules = Rules {
            spelling: self.spellings[column].clone(),
            is_inferred: output.is_inferred,
            is_exact: output.is_inferred,
            ignores_extra_keys: self.extra_key_advice.is_none(),
            bytes: self.options.bytes,
        };
        let mut misfits = Vec::new();
        let values = rules.column(cells, to, &mut misfits)?;
        faults.extend(misfits.into_iter().map(|misfit| {
            let line = grid.lines[misfit.row];
            let advice = match line {
                _ if misfit.is_doubt => String::new(),
                _ if output.is_inferred => format!("; {LATE}"),
                1 if !self.has_header() => " (if this line is a header, state header = true)".to_owned(),
                _ => String::new(),
            };
            (
                misfit.row,
                Fault {
                    line,
                    why: format!("column {}: {}{advice}", self.names[column], misfit.why),
                    is_fatal: misfit.is_doubt,
                },
            )
        }));
        let Some(default) = output.default.as_ref().filter(|_| values.null_count() > 0) else {
            return Ok(values);
        };
        let is_absent: BooleanArray = cells.iter().map(|cell| Some(cell.form == Form::Absent)).collect();
        Ok(arrow::compute::kernels::zip::zip(&is_absent, &defaults(default)?, &values)?)
    }

    fn parse(&self, chunk: &Chunk, schema: &SchemaRef, outputs: &[Output]) -> Result<Parsed> {
        let mut wanted = vec![false; self.names.len()];
        outputs.iter().filter_map(|output| output.column).for_each(|column| wanted[column] = true);
        let (grid, mut misfits) = (self.whole_grid(chunk, &wanted), Vec::new());
        let columns = outputs
            .iter()
            .zip(schema.fields())
            .map(|(output, field)| self.column(&grid, output, field.data_type(), &mut misfits));
        let rows = RecordBatchOptions::new().with_row_count(Some(grid.lines.len()));
        let mut batch =
            RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &rows)?;
        let Grid { mut lines, mut faults, .. } = grid;
        if !misfits.is_empty() {
            let mut is_good = vec![true; lines.len()];
            misfits.sort_by_key(|(_, fault)| !fault.is_fatal);
            faults.extend(
                misfits
                    .into_iter()
                    .filter(|(row, _)| std::mem::take(&mut is_good[*row]))
                    .map(|(_, fault)| fault),
            );
            faults.sort_by_key(|fault| fault.line);
            lines = lines
                .into_iter()
                .zip(&is_good)
                .filter(|(_, is_good)| **is_good)
                .map(|(line, _)| line)
                .collect();
            batch = arrow::compute::filter_record_batch(&batch, &is_good.into())?;
        }
        Ok(Parsed { batch, lines, faults })
    }

    /// All its records, in order.
    pub fn rows(
        self: Arc<Self>,
        resources: Resources,
        schema: SchemaRef,
        outputs: Vec<Output>,
    ) -> Result<impl Iterator<Item = Result<Parsed>> + Send> {
        let count = (resources.memory.limit_bytes() / 4 / CHUNK_WORK_BYTES).clamp(1, 4 * resources.threads());
        let (mut text, file) = (Some(self.text()?), self.clone());
        let mut read = move |count: usize| {
            let next = || {
                let chunk = file.chunk(text.as_mut()?, CHUNK_BYTES).transpose();
                text.take_if(|_| !matches!(chunk, Some(Ok(_))));
                chunk
            };
            std::iter::from_fn(next).take(count).collect::<Vec<_>>()
        };
        let (mut chunks, mut parsed) = (read(1), VecDeque::new());
        Ok(std::iter::from_fn(move || {
            if parsed.is_empty() {
                let parse = |chunk: Result<Chunk>| {
                    resources.cancellation.check().and_then(|()| self.parse(&chunk?, &schema, &outputs))
                };
                let now = std::mem::take(&mut chunks);
                (chunks, parsed) = match &now[..] {
                    [] | [Ok(Chunk { is_last: true, .. })] => {
                        (Vec::new(), now.into_iter().map(parse).collect())
                    }
                    _ => resources
                        .pool
                        .join(|| read(count), || now.into_par_iter().with_max_len(1).map(parse).collect()),
                };
            }
            parsed.pop_front()
        }))
    }
}
