//! The values that writers compute: those of generated columns and of CHECK constraints.

use serde::{Deserialize, Serialize};

/// An SQL expression over the columns of one row, which gives the same value each time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Formula {
    /// Its text.
    pub sql: String,
    /// The zone on whose clock it reads instants.
    pub time_zone: String,
    /// The names of the columns that it reads.
    pub columns: Vec<String>,
}

impl Formula {
    /// A formula of which only the text is known so far.
    pub fn new(sql: String) -> Self {
        Self { sql, time_zone: "UTC".to_owned(), columns: Vec::new() }
    }
}

/// A condition that is not false for any row of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    /// Unique within the table, letter case aside.
    pub name: String,
    /// The condition.
    #[serde(flatten)]
    pub formula: Formula,
}

/// The numbers `start`, `start + step` and so on, of which each is given to at most one row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The first number.
    pub start: i64,
    /// The difference from one number to the next, which is not 0.
    pub step: i64,
    /// Whether a new row may not bring a number of its own.
    pub is_always: bool,
    /// The application whose number in the log counts the numbers that are taken.
    pub counter: String,
}

/// Where a column gets its values from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Generated {
    /// From the other columns of the row.
    Formula(Formula),
    /// From a counter.
    Identity(Identity),
}
