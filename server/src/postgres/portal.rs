//! Prepared statements, and portals: statements with their values, whose rows are fetched in parts.

use std::cell::RefCell;
use std::rc::Rc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Schema};
use lakebed_catalog::postgres::{PgType, Scalar};
use lakebed_sql::Session;
use lakebed_syntax::Summary;
use lakebed_syntax::postgres::{Command, command};
use lakebed_table::Batches;

use super::encode::Encoder;
use super::fault::{Fault, Outcome, STALE_STATEMENT};

/// The protocol counts the columns of a row in 16 bits.
const MAX_COLUMNS: usize = i16::MAX as usize;

pub(super) enum Kind {
    Empty,
    Command(Command),
    Statement(Summary),
}

#[derive(Clone, Copy)]
pub(super) struct Parameter {
    pub pg_type: PgType,
    /// Whether the client has chosen the type.
    pub is_stated: bool,
}

pub(super) struct Prepared {
    pub sql: String,
    pub kind: Kind,
    pub parameters: Vec<Parameter>,
    /// The types of its columns as the client was last told them, which its rows must then have.
    pub described: RefCell<Option<Vec<Column>>>,
}

impl Prepared {
    /// One statement, in Lakebed's spellings.
    pub fn new(sql: String) -> Outcome<Self> {
        let kind = match command(&sql)? {
            Some(command) => Kind::Command(command),
            None if sql.is_empty() => Kind::Empty,
            None => Kind::Statement(Session::summary(&sql)?),
        };
        Ok(Self { sql, kind, parameters: Vec::new(), described: RefCell::default() })
    }

    /// The text in which its parameters are, if it can have any.
    pub fn query(&self) -> Option<&str> {
        match &self.kind {
            Kind::Statement(_) => Some(&self.sql),
            Kind::Command(Command::Declare { query, .. } | Command::CopyOut { query, .. }) => Some(query),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub pg_type: PgType,
    pub modifier: i32,
    pub is_binary: bool,
}

/// Whether each of so many values is binary. One code counts for all, and none means text.
pub(super) fn formats(codes: &[i16], count: usize) -> Outcome<Vec<bool>> {
    match codes {
        _ if codes.iter().any(|code| !(0..=1).contains(code)) => {
            Err(Fault::new("08P01", "a format is 0 or 1"))
        }
        [] | [_] => Ok(vec![codes == [1]; count]),
        _ if codes.len() == count => Ok(codes.iter().map(|code| *code == 1).collect()),
        _ => Err(Fault::new("08P01", format!("there are {} formats for {count} values", codes.len()))),
    }
}

/// The type of a column of the query `sql`. Lakebed has no types for OIDs and single letters, but asyncpg can read what
/// it looks up in `pg_type` only in those.
fn type_of(sql: &str, name: &str, data_type: &DataType) -> PgType {
    let own = PgType::of(data_type);
    match (name, own.scalar) {
        ("attrtypoids", Scalar::Int8) if sql.contains("pg_catalog.pg_type") => {
            PgType { scalar: Scalar::Oid, ..own }
        }
        ("kind" | "elemdelim", Scalar::Text) if sql.contains("pg_catalog.pg_type") => {
            PgType { scalar: Scalar::Char, ..own }
        }
        _ => own,
    }
}

/// The columns of a result of the statement `sql`, in the formats of `codes`.
pub(super) fn columns(sql: &str, schema: &Schema, codes: &[i16]) -> Outcome<Vec<Column>> {
    if schema.fields().len() > MAX_COLUMNS {
        return Err(Fault::new("54011", format!("a result may have {MAX_COLUMNS} columns")));
    }
    let column = |(field, is_binary): (&arrow::datatypes::FieldRef, bool)| Column {
        name: field.name().replace('\0', " "),
        pg_type: type_of(sql, field.name(), field.data_type()),
        modifier: PgType::modifier_of(field.data_type()),
        is_binary,
    };
    Ok(schema.fields().iter().zip(formats(codes, schema.fields().len())?).map(column).collect())
}

/// The rows of a statement that are still to be sent.
pub(super) struct Rows {
    batches: Batches,
    pub columns: Vec<Column>,
    /// The columns of the batch at hand, and those of its rows that are left.
    current: Vec<Encoder>,
    left: std::ops::Range<usize>,
}

impl Rows {
    pub fn new(sql: &str, batches: Batches, codes: &[i16]) -> Outcome<Self> {
        Ok(Self { columns: columns(sql, batches.schema(), codes)?, batches, current: Vec::new(), left: 0..0 })
    }

    /// Makes the rows come in the `described` types, if no value changes by that.
    pub fn conform(&mut self, described: &[Column]) -> Outcome {
        let fits = |(column, Column { name, pg_type: wanted, .. }): (&Column, &Column)| {
            use Scalar::*;
            let is_exact = matches!(
                (column.pg_type.scalar, wanted.scalar),
                (Int2 | Int4 | Int8, Int2 | Int4 | Int8 | Numeric) | (Int2 | Int4 | Float4, Float8)
            );
            column.name == *name
                && (column.pg_type == *wanted || (is_exact && column.pg_type.is_array == wanted.is_array))
        };
        if described.len() != self.columns.len() || !self.columns.iter().zip(described).all(fits) {
            return Err(Fault::new("0A000", STALE_STATEMENT));
        }
        self.columns.iter_mut().zip(described).for_each(|(column, wanted)| column.pg_type = wanted.pg_type);
        Ok(())
    }

    /// The next row, as its position among the values of its columns.
    pub fn next(&mut self) -> Outcome<Option<(usize, &[Encoder])>> {
        while self.left.is_empty() {
            let Some(batch) = self.batches.next().transpose()? else { return Ok(None) };
            let encoders = batch
                .columns()
                .iter()
                .zip(&self.columns)
                .map(|(values, column)| Encoder::new(values, column.pg_type));
            (self.current, self.left) = (encoders.collect::<Result<_, _>>()?, 0..batch.num_rows());
        }
        Ok(self.left.next().map(|row| (row, &self.current[..])))
    }
}

pub(super) enum Progress {
    New,
    /// With the verb of its tag.
    Rows(Box<Rows>, String),
    /// It has no more rows, though it had these columns. With the verb of its tag.
    Exhausted(Vec<Column>, String),
    /// With its tag.
    Done(String),
}

pub(super) struct Portal {
    pub prepared: Rc<Prepared>,
    pub values: Vec<ArrayRef>,
    /// The formats of its columns.
    pub codes: Vec<i16>,
    pub progress: Progress,
    /// For a cursor WITH HOLD, whether the transaction that has declared it has committed.
    pub hold: Option<bool>,
}

impl Portal {
    pub fn new(prepared: Rc<Prepared>, values: Vec<ArrayRef>, codes: Vec<i16>) -> Self {
        Self { prepared, values, codes, progress: Progress::New, hold: None }
    }

    pub fn has_rows(&self) -> bool {
        matches!(self.progress, Progress::Rows(..))
    }

    pub fn columns(&self) -> Option<&[Column]> {
        match &self.progress {
            Progress::Rows(rows, _) => Some(&rows.columns),
            Progress::Exhausted(columns, _) => Some(columns),
            Progress::New | Progress::Done(_) => None,
        }
    }

    pub fn outlasts_transaction(&mut self, has_committed: bool) -> bool {
        self.hold = self.hold.map(|is_committed| is_committed || has_committed);
        self.hold == Some(true)
    }
}
