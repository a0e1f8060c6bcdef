//! What a table computes for new rows and holds them to: generated columns, identities, CHECK and NOT NULL.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::SortOptions;
use lakebed_format::convert::{Conformer, normalize_floats, value_text};
use lakebed_format::{Check, DataFile, Error, Field, FieldId, Formula, Generated, Result, Schema, Type};
use lakebed_query::LakeFile;

use crate::Table;
use crate::identity::Numbering;
use crate::lake::Evaluator;

struct Compiled {
    formula: Formula,
    evaluator: Evaluator,
}

impl Compiled {
    fn new(table: &Table, formula: &Formula, result: &Field) -> Result<Self> {
        let compile = table.lake().formula_compiler.get().ok_or_else(|| {
            Error::unsupported(format!(
                "computing {} without SQL (make a lakebed_sql::Session on this lake first)",
                formula.sql
            ))
        })?;
        Ok(Self {
            formula: formula.clone(),
            evaluator: compile(table.lake(), &table.snapshot.log, table.schema(), formula, result)?,
        })
    }

    fn inputs(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let positions = self.formula.columns.iter().map(|name| rows.schema_ref().index_of(name));
        Ok(rows.project(&positions.collect::<Result<Vec<_>, _>>()?)?)
    }

    /// The values that the formula reads in one row, for a message.
    fn row_text(&self, rows: &RecordBatch, row: usize) -> Result<String> {
        let inputs = self.inputs(rows)?;
        let text =
            |column: &ArrayRef| if column.is_null(row) { "NULL".to_owned() } else { value_text(column, row) };
        let values = self.formula.columns.iter().zip(inputs.columns());
        Ok(Vec::from_iter(values.map(|(name, column)| format!("{name} = {}", text(column)))).join(", "))
    }

    fn check(&self, name: &str, rows: &RecordBatch) -> Result<()> {
        let within = |error: Error| error.within(format!("constraint {name}"));
        let truths = (self.evaluator)(&self.inputs(rows)?).map_err(within)?;
        match truths.as_boolean().iter().position(|truth| truth == Some(false)) {
            None => Ok(()),
            Some(row) => Err(Error::invalid(format!(
                "a row with {} breaks the constraint {name}, CHECK ({})",
                self.row_text(rows, row)?,
                self.formula.sql
            ))),
        }
    }

    /// The values of the generated column `field`. Those that are `given` must be the same.
    fn generate(&self, field: &Field, given: &ArrayRef, rows: &RecordBatch) -> Result<ArrayRef> {
        let computed = (&field.name, (self.evaluator)(&self.inputs(rows)?)?, true);
        let conformer = Conformer::new(&Schema::of([field.clone()]));
        let computed =
            conformer.conform(&RecordBatch::try_from_iter_with_nullable([computed])?)?.column(0).clone();
        let [left, right] = [given, &computed].map(normalize_floats);
        let compare = arrow::array::make_comparator(&left, &right, SortOptions::default())?;
        match (0..given.len()).find(|&row| given.is_valid(row) && compare(row, row).is_ne()) {
            None => Ok(computed),
            Some(row) => Err(Error::invalid(format!(
                "it is generated as {}, which is not {} for a row with {}; leave the column out",
                self.formula.sql,
                value_text(given, row),
                self.row_text(rows, row)?
            ))),
        }
    }
}

fn compiled_checks<'a>(
    table: &Table,
    checks: impl IntoIterator<Item = &'a Check>,
) -> Result<Vec<(String, Compiled)>> {
    let compile = |check: &Check| {
        Ok((
            check.name.clone(),
            Compiled::new(table, &check.formula, &Field::new(&check.name, Type::Boolean))?,
        ))
    };
    checks.into_iter().map(compile).collect()
}

/// Completes the rows of one writer, and refuses those that the table must not have.
pub struct Constraints {
    conformer: Conformer,
    fields: Vec<Field>,
    /// Each with the position of its column.
    generated: Vec<(usize, Compiled)>,
    identities: Vec<(usize, Numbering)>,
    checks: Vec<(String, Compiled)>,
    /// Whether the rows continue others, and so bring the numbers that those had.
    keeps_identities: bool,
}

impl Constraints {
    /// For rows with the columns of `table` and then `more`.
    pub(crate) fn new(
        table: &Table,
        more: impl Iterator<Item = Field>,
        keeps_identities: bool,
    ) -> Result<Self> {
        let fields: Vec<Field> = table.schema().fields().iter().cloned().chain(more).collect();
        let (mut generated, mut identities) = (Vec::new(), Vec::new());
        for (position, field) in fields.iter().enumerate() {
            match field.generated.as_deref() {
                Some(Generated::Formula(formula)) => {
                    generated.push((position, Compiled::new(table, formula, field)?))
                }
                Some(Generated::Identity(identity)) => {
                    identities.push((position, Numbering::new(table, identity)))
                }
                None => {}
            }
        }
        let checks = compiled_checks(table, &table.definition().checks)?;
        let conformer = Conformer::new(&Schema::of(fields.clone()));
        Ok(Self { conformer, fields, generated, identities, checks, keeps_identities })
    }

    /// The rows in the table's types and with their generated columns, but without new numbers of identities.
    pub fn computed(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let rows = self.conformer.conform(batch)?;
        let mut columns = rows.columns().to_vec();
        for (position, formula) in &self.generated {
            let field = &self.fields[*position];
            let values = formula.generate(&field.as_stored(), &columns[*position], &rows);
            columns[*position] = values.map_err(|error| error.within(format!("column {}", field.name)))?;
        }
        Ok(RecordBatch::try_new(rows.schema(), columns)?)
    }

    /// Leaves out all that reads an identity or one of the `kept` columns, whose values an upsert has yet to find.
    fn without(mut self, kept: &[FieldId]) -> Self {
        let is_open =
            |field: &&Field| !field.is_computed() && (field.generated.is_some() || kept.contains(&field.id));
        let mut open = Vec::from_iter(self.fields.iter().filter(is_open).map(|field| field.name.clone()));
        let reads_any = |compiled: &Compiled, names: &[String]| {
            compiled.formula.columns.iter().any(|name| names.contains(name))
        };
        let unknown = Vec::from_iter(self.generated.extract_if(.., |(_, formula)| reads_any(formula, &open)));
        open.extend(unknown.into_iter().map(|(position, _)| self.fields[position].name.clone()));
        self.checks.retain(|(_, condition)| !reads_any(condition, &open));
        self
    }

    /// The rows of `batch` in the table's types, unless a writer would refuse one for its values. Nothing is generated.
    pub fn sift(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let rows = self.computed(batch)?;
        self.checks.iter().try_for_each(|(name, condition)| condition.check(name, &rows))?;
        if self.generated.is_empty() { Ok(rows) } else { self.conformer.conform(batch) }
    }

    /// The rows as the table will have them.
    pub(crate) fn complete(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (schema, mut columns, _) = self.computed(batch)?.into_parts();
        for (position, numbering) in &mut self.identities {
            let (field, column) = (&self.fields[*position], &mut columns[*position]);
            if field.is_always_identity() && !self.keeps_identities && column.null_count() < column.len() {
                return Err(refused_identity(field));
            }
            *column =
                numbering.fill(column).map_err(|error| error.within(format!("column {}", field.name)))?;
        }
        let rows = RecordBatch::try_new(schema, columns)?;
        self.checks.iter().try_for_each(|(name, condition)| condition.check(name, &rows))?;
        Ok(rows)
    }
}

/// The error for a value that is given to a column which is GENERATED ALWAYS AS IDENTITY.
pub fn refused_identity(field: &Field) -> Error {
    Error::invalid(format!(
        "column {} is GENERATED ALWAYS AS IDENTITY, and takes no value; leave it out",
        field.name
    ))
}

impl Table {
    /// Whether its writers compute anything.
    pub(crate) fn computes_values(&self) -> bool {
        !self.definition().checks.is_empty()
            || self.schema().fields().iter().any(|field| field.generated.is_some())
    }

    pub(crate) fn constraints(&self, kept: &[FieldId]) -> Result<Constraints> {
        Ok(Constraints::new(self, std::iter::empty(), false)?.without(kept))
    }

    /// Holds the rows of `files` to those constraints that may be younger than they are. They are known to meet `met`.
    pub(crate) fn check_files(&self, files: &[Arc<LakeFile>], met: &[Check]) -> Result<()> {
        let checks =
            compiled_checks(self, self.definition().checks.iter().filter(|check| !met.contains(check)))?;
        let is_whole = |file: &DataFile, field: &Field| {
            file.stats.get(&field.id).is_some_and(|stats| stats.nulls == Some(0))
        };
        let is_doubtful =
            |field: &&Field| field.refuses_new_nulls && !files.iter().all(|file| is_whole(&file.file, field));
        let is_read = |field: &&Field| {
            is_doubtful(field)
                || checks.iter().any(|(_, condition)| condition.formula.columns.contains(&field.name))
        };
        let fields: Vec<Field> = self.schema().fields().iter().filter(is_read).cloned().collect();
        if fields.is_empty() {
            return Ok(());
        }
        let conformer = Conformer::new(&Schema::of(fields.iter().map(Field::as_stored)));
        for batch in self.read(files, &fields)? {
            let columns =
                fields.iter().zip(batch?.into_parts().1).map(|(field, column)| (&field.name, column, true));
            let rows = conformer.conform(&RecordBatch::try_from_iter_with_nullable(columns)?)?;
            checks.iter().try_for_each(|(name, condition)| condition.check(name, &rows))?;
        }
        Ok(())
    }
}
