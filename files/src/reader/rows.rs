//! The rows of a file. One thread cuts the text into chunks, and the others parse them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, SchemaRef};
use lakebed_format::convert::convert;
use lakebed_format::{Error, ErrorKind, Resources, Result, contain_panic};
use lakebed_query::{Batch, Expr};
use rayon::prelude::*;

use super::{CHUNK_BYTES, LATE, Syntax, TextFile};
use crate::grid::{Fault, Grid};
use crate::text::{Chunk, Text};
use crate::values::{Form, Rules};

/// A chunk with its cells and its rows.
const CHUNK_WORK_BYTES: usize = 16 * CHUNK_BYTES;
const MIN_CHUNK_BYTES: usize = 2 << 10;

/// One column of the rows that are read.
#[derive(Clone)]
pub struct Output {
    /// Its place among the file's, if it has one.
    pub column: Option<usize>,
    /// Whether its type was inferred, and not given.
    pub is_inferred: bool,
    /// Its value where a record lacks it, if not NULL.
    pub default: Option<Expr>,
}

/// The good records of one chunk with their lines, and the others.
pub struct Parsed {
    /// The good records.
    pub batch: RecordBatch,
    /// The line of each.
    pub lines: Vec<u64>,
    /// The others.
    pub faults: Vec<Fault>,
}

impl TextFile {
    fn rules(&self, column: usize, is_inferred: bool) -> Rules {
        Rules {
            spelling: self.spellings[column].clone(),
            is_inferred,
            is_exact: is_inferred,
            ignores_extra_keys: self.extra_key_advice.is_none(),
            bytes: self.options.bytes,
        }
    }

    /// The value of all rows in a column that only a folder can give. Any record of JSON may have a value of its own.
    pub(crate) fn constant(&self, column: usize, is_inferred: bool, to: &DataType) -> Option<ArrayRef> {
        let is_beyond_records =
            matches!(&self.syntax, Syntax::Csv(csv) if column >= csv.width() || !csv.has_column(column));
        let (folder, mut misfits) =
            (self.folders[column].as_ref().filter(|_| is_beyond_records)?, Vec::new());
        self.rules(column, is_inferred)
            .column(&[folder.cell()], to, &mut misfits)
            .ok()
            .filter(|_| misfits.is_empty())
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
        let rules = self.rules(column, output.is_inferred);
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
        let count = (resources.memory.limit_bytes() / 8 / CHUNK_WORK_BYTES).clamp(1, 4 * resources.threads());
        let pool = resources.pool.clone();
        // Each field of a struct takes room in every row, though the text may have few of them.
        let fields: usize = schema.fields().iter().map(|field| nested_fields(field.data_type())).sum();
        let chunk_bytes = (CHUNK_WORK_BYTES / (2 * fields).max(1)).clamp(MIN_CHUNK_BYTES, CHUNK_BYTES);
        let mut work = Work {
            chunk_bytes,
            text: Some(self.text()?),
            file: self,
            resources,
            schema,
            outputs,
            count,
            chunks: Vec::new(),
        };
        work.chunks = read(&work.file, &mut work.text, 1, chunk_bytes);
        let (mut idle, mut running, mut parsed) = (Some(work), None::<Receiver<Done>>, VecDeque::new());
        Ok(std::iter::from_fn(move || {
            if parsed.is_empty() {
                let (work, group) = match running.take() {
                    Some(running) => match running.recv() {
                        Ok(done) => done,
                        Err(_) => return Some(Err(Error::invalid("a worker was lost"))),
                    },
                    None => idle.take()?.step(),
                };
                parsed = group;
                // A worker that waited for other workers could wait for itself.
                if work.chunks.is_empty() || pool.current_thread_index().is_some() {
                    idle = Some(work);
                } else {
                    let (sender, receiver) = sync_channel(1);
                    pool.spawn_fifo(move || drop(sender.send(work.step())));
                    running = Some(receiver);
                }
            }
            parsed.pop_front()
        }))
    }
}

/// The reading of one file, which goes from thread to thread.
struct Work {
    file: Arc<TextFile>,
    resources: Resources,
    schema: SchemaRef,
    outputs: Vec<Output>,
    /// None after its end, or an error.
    text: Option<Text>,
    /// How many chunks are parsed at once, and the next of them.
    count: usize,
    chunks: Vec<Result<Chunk>>,
    chunk_bytes: usize,
}

/// The number of fields in the structs of a type, at any depth.
fn nested_fields(data_type: &DataType) -> usize {
    match data_type {
        DataType::List(part) | DataType::Map(part, _) => nested_fields(part.data_type()),
        DataType::Struct(fields) => fields.iter().map(|field| 1 + nested_fields(field.data_type())).sum(),
        _ => 0,
    }
}

type Done = (Work, VecDeque<Result<Parsed>>);

fn read(file: &TextFile, text: &mut Option<Text>, count: usize, chunk_bytes: usize) -> Vec<Result<Chunk>> {
    let mut read_bytes = 0;
    let next = || {
        // One long record may be as large as all the chunks.
        let open = text.as_mut().filter(|_| read_bytes < 2 * count * CHUNK_BYTES)?;
        let chunk = contain_panic(ErrorKind::Invalid, || file.chunk(open, chunk_bytes)).transpose();
        read_bytes += chunk.iter().flatten().map(|chunk| chunk.text.len()).sum::<usize>();
        text.take_if(|_| !matches!(chunk, Some(Ok(_))));
        chunk
    };
    std::iter::from_fn(next).take(count).collect()
}

impl Work {
    /// Parses the chunks, while it reads the next.
    fn step(mut self) -> Done {
        let parse = |chunk: Result<Chunk>| {
            self.resources.cancellation.check()?;
            let (chunk, mut reservation) = (chunk?, self.resources.memory.reserve("a long record"));
            let copies = if matches!(self.file.syntax, Syntax::Json(..)) { 16 } else { 5 };
            reservation.grow((copies * chunk.text.len()).saturating_sub(2 * CHUNK_WORK_BYTES))?;
            contain_panic(ErrorKind::Invalid, || self.file.parse(&chunk, &self.schema, &self.outputs))
        };
        let now = std::mem::take(&mut self.chunks);
        let parsed;
        (self.chunks, parsed) = match &now[..] {
            [] | [Ok(Chunk { is_last: true, .. })] => (Vec::new(), now.into_iter().map(parse).collect()),
            _ => self.resources.pool.join(
                || read(&self.file, &mut self.text, self.count, self.chunk_bytes),
                || now.into_par_iter().with_max_len(1).map(parse).collect(),
            ),
        };
        (self, parsed)
    }
}
