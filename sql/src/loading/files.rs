//! Loads files into a table, for COPY and for pipes, and says what it left out.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field as ArrowField, Schema as ArrowSchema};
use lakebed_files::{
    Fault, File, Format, Names, Options, Output, ParquetFiles, Parsed, SAMPLE_BYTES, TextFile, TextFiles,
    Wanted,
};
use lakebed_format::{Error, ErrorKind, Field, FieldId, Predicate, Result, Type};
use lakebed_plan::Planner;
use lakebed_query::{Expr, Plan, Scan, ScanColumn};
use lakebed_syntax::{CopyIn, FileClause};
use lakebed_table::engine::{Constraints, EngineTable, EngineTransaction};
use lakebed_table::{Table, Transaction};

use super::defaults::{assigned_exactly, default_value};
use super::evolution::evolve_for_file;
use super::rows::{left_out, table_rows_assigned_by, targets};
use crate::output::counted;

/// The reasons for more rows than this are not kept.
const MAX_ERRORS: usize = 100;

/// Whether the error is the input's, so that trying again would not help.
pub(crate) fn is_bad_input(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Unsupported)
}

/// Tries the items below `count` together, and after a bad one in halves. Gives, in order, each run with its result
/// and each bad item with its error.
pub(crate) fn sieve<T>(
    count: usize,
    mut attempt: impl FnMut(Range<usize>) -> Result<T>,
) -> impl Iterator<Item = (Range<usize>, Result<T>)> {
    let mut runs = Vec::from_iter((count > 0).then_some(0..count));
    std::iter::from_fn(move || {
        loop {
            let run = runs.pop()?;
            match attempt(run.clone()) {
                Err(error) if is_bad_input(&error) && run.len() > 1 => {
                    let middle = run.start.midpoint(run.end);
                    runs.extend([middle..run.end, run.start..middle]);
                }
                outcome => return Some((run, outcome)),
            }
        }
    })
}

/// What came of one file.
#[derive(Clone, Default)]
pub(crate) struct Loaded {
    pub rows: u64,
    pub skipped: u64,
    pub errors: Vec<String>,
    /// How many have been taken, by earlier loads too. Those are not taken again.
    pub records: u64,
    /// Why none of it was taken.
    pub failure: Option<Error>,
}

pub(crate) struct Load<'a> {
    pub planner: &'a Planner,
    pub table: &'a Table,
    pub copy: &'a CopyIn,
    pub clause: &'a FileClause,
    /// A pipe leaves out a bad file.
    pub is_pipe: bool,
    /// Whether rows replace those with their keys.
    pub upserts: bool,
    /// Files of fewer bytes in all may be kept in the log, as the rows of a small INSERT are.
    pub small_bytes: u64,
}

struct Opened {
    records: Box<dyn Iterator<Item = Result<Parsed>>>,
    /// The table's columns that the file lacks.
    lacking: Vec<FieldId>,
    /// What its records are counted in.
    unit: &'static str,
}

impl Load<'_> {
    /// Takes each file after the records that its [`Loaded`] has, and fills that in.
    pub fn run(&self, transaction: &mut Transaction, files: &[File], loaded: &mut [Loaded]) -> Result<()> {
        let table =
            &if self.copy.evolves_schema { self.evolved(transaction, files)? } else { self.table.clone() };
        let load = Load { table, ..*self };
        let fresh = loaded.to_vec();
        while !load.attempt(transaction, files, loaded)? {
            loaded
                .iter_mut()
                .zip(&fresh)
                .filter(|(loaded, _)| loaded.failure.is_none())
                .for_each(|(loaded, fresh)| loaded.clone_from(fresh));
        }
        Ok(())
    }

    /// The table with the columns that `files` have and it lacks, in the types that their values suggest.
    fn evolved(&self, transaction: &mut Transaction, files: &[File]) -> Result<Table> {
        let resources = &self.planner.context.resources;
        let columns_of = |file: &File| {
            let format = file.format(self.clause.format.as_deref().map(Format::named).transpose()?)?;
            let options = Options::parse(Some(format), &self.clause.options, lakebed_syntax::parse_type)?;
            let file = [file.decoded(format, &options, resources)?];
            match format.decoded() {
                Format::Parquet => {
                    Ok(ParquetFiles::open(resources, &file, &options, None)?.schema.fields().to_vec())
                }
                text => TextFiles::open(resources, &file, text, options).map(TextFiles::named_fields),
            }
        };
        files.iter().try_fold(self.table.clone(), |table, file| match columns_of(file) {
            Ok(columns) => evolve_for_file(transaction, &table, &columns),
            // The load itself says what is wrong with the file.
            Err(error) if is_bad_input(&error) => Ok(table),
            Err(error) => Err(error),
        })
    }

    /// Returns false if it must start again, without a file that failed after some of its rows were written.
    fn attempt(&self, transaction: &mut Transaction, files: &[File], loaded: &mut [Loaded]) -> Result<bool> {
        let upserts = self.upserts;
        let is_small =
            self.is_pipe || files.iter().map(|file| file.size_bytes).sum::<u64>() < self.small_bytes;
        let mut writer =
            if is_small { transaction.small_writer(self.table, false) } else { self.table.writer() }?;
        let files = File::opened_ahead(files, &self.planner.context.resources);
        for (file, loaded) in files.zip(loaded).filter(|(_, loaded)| loaded.failure.is_none()) {
            let file = &file;
            let (known, mut is_the_files) = (loaded.records, false);
            let outcome = self.open(file).inspect_err(|_| is_the_files = true).and_then(|opened| {
                let lacking = opened.lacking.clone();
                let constraints = self.table.constraints(if upserts { &lacking } else { &[] })?;
                let mut batches = self
                    .good_rows(file, opened, &constraints, loaded)
                    .inspect(|batch| is_the_files = batch.is_err());
                match upserts {
                    true => transaction.upsert_keeping(self.table, batches, &lacking).map(drop),
                    false => batches.try_for_each(|batch| writer.write(&batch?)),
                }
            });
            let Err(error) = outcome else { continue };
            let is_damaged = error.kind() == ErrorKind::Corrupt && error.to_string().starts_with(&file.name);
            let error = if error.to_string().contains(&file.name) { error } else { error.within(&file.name) };
            // An upsert refuses a row that breaks a constraint together with the values that it keeps.
            if !((self.is_pipe || self.copy.continues)
                && (is_the_files || (upserts && error.kind() == ErrorKind::Invalid))
                && (is_bad_input(&error) || is_damaged))
            {
                return Err(error);
            }
            let has_written = loaded.rows > 0 && !upserts;
            *loaded = Loaded { failure: Some(error), records: known, ..Loaded::default() };
            if has_written {
                return Ok(false);
            }
        }
        transaction.add_files(writer.finish()?).map(|()| true)
    }

    fn good_rows<'a>(
        &'a self,
        file: &'a File,
        opened: Opened,
        constraints: &'a Constraints,
        loaded: &'a mut Loaded,
    ) -> impl Iterator<Item = Result<RecordBatch>> {
        let mut known = loaded.records as usize;
        let mut sift = move |Parsed { batch, lines, mut faults }| {
            let (mut first, mut good) = (0, Vec::new());
            while known > 0 && (first < lines.len() || !faults.is_empty()) {
                match faults.first().filter(|fault| lines.get(first).is_none_or(|line| fault.line < *line)) {
                    Some(Fault { is_fatal: true, .. }) => break,
                    Some(_) => _ = faults.remove(0),
                    None => first += 1,
                }
                known -= 1;
            }
            loaded.records += (lines.len() - first + faults.len()) as u64;
            for (run, outcome) in
                sieve(lines.len() - first, |run| constraints.sift(&batch.slice(first + run.start, run.len())))
            {
                match outcome {
                    Ok(rows) => good.push(rows),
                    Err(error) => faults.push(Fault {
                        line: lines[first + run.start],
                        why: error.to_string(),
                        is_fatal: false,
                    }),
                }
                if !self.copy.continues
                    && faults.last().is_some_and(|fault| fault.line == lines[first + run.start])
                {
                    break;
                }
            }
            faults.sort_by_key(|fault| fault.line);
            let error =
                |fault: &Fault| format!("{}, {} {}: {}", file.name, opened.unit, fault.line, fault.why);
            if let Some(fault) = faults.iter().find(|fault| fault.is_fatal || !self.copy.continues) {
                return Err(Error::invalid(error(fault)));
            }
            loaded.errors.extend(faults.iter().take(MAX_ERRORS - loaded.errors.len()).map(error));
            loaded.skipped += faults.len() as u64;
            loaded.rows += good.iter().map(|rows| rows.num_rows() as u64).sum::<u64>();
            Ok(good)
        };
        opened.records.flat_map(move |parsed| match parsed.and_then(&mut sift) {
            Ok(batches) => batches.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    fn open(&self, file: &File) -> Result<Opened> {
        let format = file.format(self.clause.format.as_deref().map(Format::named).transpose()?)?;
        let mut options = Options::parse(Some(format), &self.clause.options, lakebed_syntax::parse_type)?;
        let stated = std::mem::take(&mut options.columns);
        let stated = stated.iter().chain(&self.clause.columns).map(|field| field.name.clone());
        let columns =
            targets(self.table, &self.copy.columns.iter().cloned().chain(stated).collect::<Vec<_>>())?;
        let columns: Vec<Field> = columns.into_iter().cloned().collect();
        let file = &file.decoded(format, &options, &self.planner.context.resources)?;
        let opened = match format.decoded() {
            Format::Parquet => self.parquet(file, &options, &columns),
            text => self.text(file, text, options, &columns),
        }?;
        match self
            .table
            .settings()
            .sequence
            .as_ref()
            .filter(|column| self.upserts && opened.lacking.contains(&column.id))
        {
            Some(column) => {
                Err(Error::invalid(format!("it lacks {}, which is the sequence_column", column.name)))
            }
            None => Ok(opened),
        }
    }

    fn text(&self, file: &File, format: Format, options: Options, columns: &[Field]) -> Result<Opened> {
        let wanted = Wanted { fields: columns, is_partial: false };
        let (text, fields) = (
            TextFile::open(file, format, &Arc::new(options), Some(wanted), SAMPLE_BYTES)?,
            self.table.schema().fields(),
        );
        let place = |field: &Field| {
            columns.iter().position(|column| column.id == field.id).filter(|&column| !text.lacks(column))
        };
        let output = |field: &Field| {
            let has_default = field.default.is_some() || field.write_default.is_some();
            Ok(Output {
                column: place(field),
                is_inferred: false,
                default: has_default.then(|| default_value(self.planner, field)).transpose()?,
            })
        };
        let outputs = fields.iter().map(output).collect::<Result<_>>()?;
        let lacking = fields.iter().filter(|field| place(field).is_none()).map(|field| field.id).collect();
        let arrow = fields
            .iter()
            .map(|field| ArrowField::new(&field.name, self.planner.arrow_type(&field.data_type), true));
        let schema = Arc::new(ArrowSchema::new(arrow.collect::<Vec<_>>()));
        let records = Arc::new(text).rows(self.planner.context.resources.clone(), schema, outputs)?;
        Ok(Opened { records: Box::new(records), lacking, unit: "line" })
    }

    fn parquet(&self, file: &File, options: &Options, columns: &[Field]) -> Result<Opened> {
        let files = ParquetFiles::open(
            &self.planner.context.resources,
            std::slice::from_ref(file),
            options,
            Some(self.table.schema()),
        )?;
        let fields = files.schema.fields();
        let places = Names::new(columns.iter().map(|column| &column.name))
            .assign(&Vec::from_iter(fields.iter().map(|field| &field.name)));
        let (mut read, mut into) = (Vec::new(), Vec::new());
        for (position, (field, place)) in fields.iter().zip(places).enumerate() {
            let Some(column) = place.map(|place| &columns[place]) else {
                if options.ignores_extra_columns {
                    continue;
                }
                let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
                return Err(Error::invalid(format!(
                    "there is no column {}; the columns are {} (ignore_extra_columns leaves it out)",
                    field.name,
                    names.join(", ")
                )));
            };
            files.refusal(field.id).map_or(Ok(()), |refusal| Err(refusal.clone()))?;
            // Reading refuses the nanoseconds that a cast to the session's zone would drop.
            let data_type = match (&field.data_type, &column.data_type) {
                _ if files.files[0].is_untyped(position) => column.data_type.clone(),
                (Type::TimestampNs, Type::Timestamp | Type::TimestampTz) => Type::Timestamp,
                (Type::TimestampTzNs, Type::Timestamp | Type::TimestampTz) => Type::TimestampTz,
                (stored, _) => stored.clone(),
            };
            let mut field = field.clone();
            field.data_type = data_type;
            read.push(ScanColumn { data_type: self.planner.arrow_type(&field.data_type), field });
            into.push(column);
        }
        if into.is_empty() {
            return Err(Error::invalid("it has none of the table's columns"));
        }
        let scan = Scan::new(read, (0..into.len()).collect(), Expr::and([]), Predicate::TRUE);
        let plan = Plan::scan(Arc::new(scan), files.splits());
        let batches = table_rows_assigned_by(assigned_exactly, self.planner, self.table, plan, &into)?;
        let mut rows = 1..;
        let mut numbered = move |batch: RecordBatch| Parsed {
            lines: rows.by_ref().take(batch.num_rows()).collect(),
            batch,
            faults: Vec::new(),
        };
        let records = Box::new(batches.map(move |batch| batch.map(&mut numbered)));
        Ok(Opened { records, lacking: left_out(self.table, &into), unit: "row" })
    }
}

/// A message lists no more of what was skipped.
const MAX_LISTED: usize = 1000;

/// Refuses options that no file could be read with.
pub(crate) fn check_options(clause: &FileClause) -> Result<Options> {
    Options::parse(
        clause.format.as_deref().map(Format::named).transpose()?,
        &clause.options,
        lakebed_syntax::parse_type,
    )
}

/// What follows the number of rows that were loaded.
pub(crate) fn skipped(loaded: &[Loaded]) -> String {
    let (rows, files) = (
        loaded.iter().map(|file| file.skipped).sum(),
        loaded.iter().filter(|file| file.failure.is_some()).count() as u64,
    );
    let counts = [(rows, "row"), (files, "file")].into_iter().filter(|(count, _)| *count > 0);
    let mut text: String =
        counts.map(|(count, noun)| format!(", {} skipped", counted(count, noun))).collect();
    let reasons = loaded
        .iter()
        .flat_map(|file| file.errors.iter().cloned().chain(file.failure.iter().map(Error::to_string)));
    let listed = reasons.take(MAX_LISTED).map(|reason| text.extend(["\n  ", &reason])).count() as u64;
    text.extend(
        (0 < listed && listed < rows + files).then(|| format!("\n  and {} more", rows + files - listed)),
    );
    text
}
