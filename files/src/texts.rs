//! CSV or JSON files as one relation. Each has a dialect of its own, and columns are matched by name.

use std::sync::Arc;

use arrow::array::StringViewArray;
use arrow::datatypes::SchemaRef;
use lakebed_format::spill::slices;
use lakebed_format::store::{self, ReadAhead, read_each};
use lakebed_format::{ColumnStats, Datum, Error, Field, Predicate, Resources, Result, Schema, Type};
use lakebed_query::{Expr, Plan};

use crate::names::Names;
use crate::options::{Format, Options};
use crate::reader::{Output, TextFile};
use crate::values::Guess;
use crate::{File, SAMPLE_BYTES, Wanted};

const MIN_SAMPLE_BYTES: usize = 64 << 10;
/// So much of each remote file is fetched while the files before it are read.
const FIRST_BYTES: u64 = 1 << 20;

/// CSV or JSON files that are read as one table.
pub struct TextFiles {
    /// The columns of that table.
    pub fields: Vec<Field>,
    is_inferred: Vec<bool>,
    /// Each with the place that it has for each field.
    files: Vec<(Arc<TextFile>, Vec<Option<usize>>)>,
    size_bytes: u64,
    /// Whether the last field has the name of each row's file.
    names_files: bool,
}

impl TextFiles {
    /// Finds the columns of `files` from a sample.
    pub fn open(resources: &Resources, files: &[File], format: Format, options: Options) -> Result<Self> {
        let (options, sample_bytes) =
            (Arc::new(options), (SAMPLE_BYTES / files.len().max(1)).max(MIN_SAMPLE_BYTES));
        let wanted =
            (!options.columns.is_empty()).then_some(Wanted { fields: &options.columns, is_partial: true });
        let open = |file: &File| {
            resources.cancellation.check()?;
            let file = TextFile::open(file, format, &options, wanted, sample_bytes)?;
            let is_stated = wanted.is_some() || options.is_all_text;
            let guesses = if is_stated { vec![Guess::Text; file.names.len()] } else { file.guesses()? };
            Ok((Arc::new(file), guesses))
        };
        let opened: Vec<Result<_>> = read_each(resources, files.iter().any(File::is_remote), files, open);
        let mut names = if format == Format::Json { Names::strict() } else { Names::default() };
        let (mut columns, mut all) = (Vec::<(String, Guess)>::new(), Vec::new());
        let mut first = None::<Arc<TextFile>>;
        for opened in opened {
            let (file, guesses) = opened?;
            let first = first.get_or_insert_with(|| file.clone());
            // The pieces of a file that was split have no header of their own.
            let is_piece = !file.has_header() && file.names.len() == first.names.len();
            let (earlier, places) =
                (columns.len(), names.admit(if is_piece { &first.names } else { &file.names }));
            let is_unrelated =
                places.iter().all(|place| *place >= earlier) || (!file.has_header() && !is_piece);
            if format == Format::Csv && earlier > 0 && !places.is_empty() && is_unrelated {
                return Err(Error::invalid(format!(
                    "the columns of {} are not those of {}; if neither has a header, add header => false",
                    file.name, first.name
                )));
            }
            if earlier == 0 {
                *first = file.clone();
            }
            for ((&place, guess), name) in places.iter().zip(guesses).zip(&file.names) {
                columns.extend((place == columns.len()).then(|| (name.clone(), Guess::Nothing)));
                columns[place].1 = std::mem::take(&mut columns[place].1).and(guess);
            }
            all.push((file, places));
        }
        let mut fields: Vec<Field> =
            columns.iter().map(|(name, guess)| Field::new(name, guess.to_type())).collect();
        let mut is_inferred = vec![wanted.is_none(); fields.len()];
        for stated in &options.types {
            let place = names.find(&stated.name).ok_or_else(|| {
                let known: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
                Error::invalid(format!(
                    "types names {}, but the columns are {}",
                    stated.name,
                    known.join(", ")
                ))
            })?;
            (fields[place].data_type, is_inferred[place]) = (stated.data_type.clone(), false);
        }
        if let Some(wanted) = wanted {
            fields =
                wanted.fields.iter().map(|field| Field::new(&field.name, field.data_type.clone())).collect();
        }
        if fields.is_empty() {
            let name = files.first().map_or("the location", |file| &file.name);
            return Err(Error::invalid(format!(
                "{name} is empty, so its columns are unknown; state them in columns"
            )));
        }
        fields
            .iter_mut()
            .filter(|field| field.data_type.is_text())
            .for_each(|field| field.data_type = Type::String);
        if let Some(name) = &options.file_name_column {
            fields.push(Options::file_name_field(name, &fields)?);
            is_inferred.resize(fields.len(), false);
        }
        let inverted = |(file, places): (Arc<TextFile>, Vec<usize>)| {
            let mut columns = vec![None; fields.len()];
            places.iter().enumerate().for_each(|(column, &place)| columns[place] = Some(column));
            (file, columns)
        };
        let size_bytes = files.iter().map(|file| file.size_bytes).sum();
        let names_files = options.file_name_column.is_some();
        Ok(Self {
            files: all.into_iter().map(inverted).collect(),
            fields,
            is_inferred,
            size_bytes,
            names_files,
        })
    }

    /// The columns, if the files name them, and otherwise none.
    pub fn named_fields(self) -> Vec<Field> {
        if self.files.iter().all(|(file, _)| file.has_header()) { self.fields } else { Vec::new() }
    }

    /// About how many rows they have.
    pub fn estimated_rows(&self) -> u64 {
        self.size_bytes / (8 * self.fields.len() as u64)
    }

    /// Its columns, with the ids by which a predicate names them.
    pub fn schema(&self) -> Schema {
        Schema::unchecked(self.fields.clone())
    }

    /// The fields at `outputs`, as `schema` has them, of the files whose folders `pruning` does not rule out.
    pub fn plan(
        &self,
        resources: &Resources,
        schema: SchemaRef,
        outputs: &[usize],
        pruning: &Predicate,
    ) -> Plan {
        let numbered = self.schema();
        let may_match = |(file, columns): &&(Arc<TextFile>, Vec<Option<usize>>)| {
            pruning.may_match(&|id| {
                let field = numbered.position_of(id).ok()?;
                let to = schema.field(outputs.iter().position(|&output| output == field)?).data_type();
                let value = file.constant(columns[field]?, self.is_inferred[field], to)?;
                (!to.is_nested()).then(|| ColumnStats::of_value(Datum::from_array(&value, 0).as_ref()))
            })
        };
        let output = |file: &TextFile, columns: &[Option<usize>], field: usize| Output {
            column: columns[field],
            is_inferred: self.is_inferred[field],
            default: (self.names_files && field + 1 == self.fields.len())
                .then(|| Expr::Literal(Arc::new(StringViewArray::from(vec![file.name.as_str()])))),
        };
        let files: Vec<(_, Vec<_>)> = self
            .files
            .iter()
            .filter(may_match)
            .map(|(file, columns)| {
                (file.clone(), outputs.iter().map(|&field| output(file, columns, field)).collect())
            })
            .collect();
        let (types, resources) =
            (schema.fields().iter().map(|field| field.data_type().clone()).collect(), resources.clone());
        let description =
            format!("files_read={}, files_pruned={}", files.len(), self.files.len() - files.len());
        let sources: Vec<_> = files.iter().map(|(file, _)| file.source().clone()).collect();
        let ahead = sources.iter().any(|source| source.is_remote()).then(|| {
            ReadAhead::new(sources.len(), &resources.memory, true, move |file| {
                let source = sources[file].clone();
                Ok(store::Wanted {
                    ranges: Vec::from_iter(Some(0..source.size_bytes().min(FIRST_BYTES))),
                    source,
                })
            })
        });
        Plan::source("Text", types, files.len(), move |morsel| {
            let lease = ahead.as_ref().inspect(|ahead| ahead.wake()).map(|ahead| ahead.take(morsel));
            let (file, outputs) = files[morsel].clone();
            let name = file.name.clone();
            let batches = file.rows(resources.clone(), schema.clone(), outputs)?.flat_map(move |parsed| {
                let _until_the_file_is_read = &lease;
                match parsed.and_then(|parsed| {
                    parsed.faults.first().map_or(Ok(parsed.batch), |fault| Err(fault.error(&name)))
                }) {
                    Ok(batch) => slices(&batch, usize::MAX).map(Ok).collect(),
                    Err(error) => vec![Err(error)],
                }
            });
            Ok(Box::new(batches))
        })
        .described(description)
    }
}
