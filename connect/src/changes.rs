//! What a sync asks of a database that keeps a log of its changes.
//!
//! A table is first copied from a snapshot, whose place in the log is known. The changes from that place on then
//! bring the copy up to date.

use std::time::Duration;

use lakebed_format::spill::Batches;
use lakebed_format::{Datum, Error, Field, Result, Type};
use lakebed_query::Context;
use serde::{Deserialize, Serialize};

use crate::values::Value;

/// A place between two transactions in the log of a source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// It rises along the log.
    pub offset: u64,
    /// What tells this log from another with the same offsets, such as that of a server which was set up anew.
    pub log: String,
}

/// A column of a table in a SQL database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// The type that holds its values here.
    pub data_type: Type,
    /// The name of its type at the source, or of its elements' type, without any parameters.
    pub source_type: String,
    /// Its type at the source in full.
    pub declaration: String,
    /// How its values are read.
    pub form: Form,
    /// Its number at the source, which stays when it is renamed.
    pub number: i32,
    /// The character set of its text, or what else the source compares text by.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text_rules: String,
    /// The values of its enumerated type, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// For each of `labels`, a text that changes whenever the label is renamed. Only PostgreSQL has these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub label_revisions: Vec<String>,
    /// It changes whenever the column is altered.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// Its value in the rows that are older than the column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub initial_value: Option<Datum>,
    /// Whether those rows have a value that `initial_value` cannot give.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_other_initial_values: bool,
}

/// How the values of a column are read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// In a type of ours that means the same.
    Native,
    /// As the text that the source prints, since the user has asked for that or it is the usual way.
    Text,
    /// Queries refuse it. A sync copies it as the source prints it.
    Unsupported,
}

/// A table in a SQL database.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// Its name.
    pub name: String,
    /// The number by which the log knows it, if it does not use the name.
    pub id: u32,
    /// Its columns.
    pub columns: Vec<Column>,
    /// The positions of the columns of its key.
    pub key: Vec<usize>,
    /// It changes when the table, its key or its partitions are replaced.
    pub identity: String,
    /// It changes when the source writes all rows anew. For SQLite, it changes with any DDL and when the file is replaced.
    pub storage: String,
    /// The greatest number that a column has had.
    pub last_number: i32,
    /// The numbers by which the log knows its partitions, if it is partitioned and the log tells them apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partitions: Option<Vec<u32>>,
    /// Why its changes cannot be followed, if it has a key and that is so.
    #[serde(skip)]
    pub obstacle: Option<String>,
    /// The columns whose values the log does not have, and which are therefore not among `columns`.
    #[serde(skip)]
    pub omitted: Vec<String>,
}

impl Column {
    /// The column as one of ours.
    pub fn field(&self) -> Field {
        Field::new(&self.name, self.data_type.clone())
    }

    /// Whether it is text here and something else at the source, so that its values are in another order there.
    pub fn is_printed(&self) -> bool {
        self.data_type.is_text()
            && (self.form != Form::Native || self.text_rules.is_empty() || !self.labels.is_empty())
    }
}

/// What the log says next. A table is named by its place among those that the stream was opened for.
#[derive(Debug, PartialEq)]
pub enum Event {
    /// A row was inserted or updated. It has the key that it had before, if that may differ.
    Put {
        /// The table.
        table: usize,
        /// A value for each column.
        row: Vec<Value>,
        /// The row's former key.
        old_key: Option<Vec<Value>>,
    },
    /// The row with this key was deleted.
    Delete(usize, Vec<Value>),
    /// All rows were deleted.
    Truncate(usize),
    /// The table has changed in a way that the log does not spell out, and must be copied again.
    Invalidated(usize),
    /// All transactions before this position have been given in full.
    Boundary {
        /// The position.
        position: Position,
        /// When the last of them committed, by the source's clock.
        commit_micros: Option<i64>,
        /// Whether the source waits to hear that this position is stored, as it does before it shuts down.
        is_awaited: bool,
    },
}

/// The changes of a source from some position on.
pub trait ChangeStream: Send {
    /// The next event, unless none comes within `wait`.
    fn next(&mut self, wait: Duration) -> Result<Option<Event>>;

    /// Tells the source that all before `position` is stored, so that it may let go of that.
    fn acknowledge(&mut self, position: &Position) -> Result<()>;
}

/// One table at one place in the log.
pub trait TableSnapshot: Send {
    /// The table as it is there.
    fn description(&self) -> &Description;

    /// The offset of the first change that it does not have.
    fn offset(&self) -> u64;

    /// About `size_bytes` of the rows from `cursor` on, or from the start, and the cursor of the rest if there is any.
    /// A cursor holds for later snapshots too, for as long as the table's description is the same.
    fn part(
        &mut self,
        cursor: Option<&str>,
        size_bytes: u64,
        context: &Context,
    ) -> Result<(Batches<'static>, Option<String>)>;
}

/// The log of one database. An error of the kind `Storage` or `Conflict` may pass; any other needs the user.
pub trait ChangeSource: Send {
    /// Fails unless the server is set up to give its changes to this user. It changes nothing.
    fn check(&mut self) -> Result<()>;

    /// The tables of the database as they are now.
    fn describe(&mut self) -> Result<Vec<Description>>;

    /// Makes the source keep its changes, and returns a position from which it has all of them.
    fn start(&mut self) -> Result<Position>;

    /// The offset that the log has reached.
    fn head(&mut self) -> Result<u64>;

    /// Makes the log have the changes of these tables, and of no others.
    fn publish(&mut self, _tables: &[&str]) -> Result<()> {
        Ok(())
    }

    /// Takes a snapshot of a table. It is newer than the last call of `publish`.
    fn snapshot(&mut self, table: &str, context: &Context) -> Result<Box<dyn TableSnapshot>>;

    /// Whether a table's rows are still right once its columns are renamed, widened and added as `new` has them.
    fn keeps_rows(&self, old: &Description, new: &Description) -> bool {
        old == new
    }

    /// The changes after `position`. Those of each table start at the offset beside it.
    fn stream(
        &mut self,
        position: &Position,
        tables: Vec<(Description, u64)>,
    ) -> Result<Box<dyn ChangeStream>>;

    /// Removes whatever the source keeps for this follower.
    fn release(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The error for a log that no longer has all changes after the stored position.
pub(crate) fn gap(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("{cause}, so changes are missing and the tables must be copied again"))
}
