//! From text to statements. Queries and types go to `sqlparser`; the rest is parsed here.
//!
//! ```
//! let query = lakebed_syntax::parse_query("FROM orders WHERE id IN [1, 2]")?;
//! assert_eq!(query.to_string(), "SELECT * FROM orders WHERE id IN UNNEST([1, 2])");
//! # Ok::<(), lakebed_format::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `script`, `text`, `tokens` | from text to the tokens of one statement |
//! | `parameters`, `spellings`, `pivot`, `sources` | rewriting the tokens that `sqlparser` would not understand |
//! | `dialect`, `expressions`, `types`, `shape` | what `sqlparser` accepts, and how deep it may nest |
//! | `cursor`, `statement`, `error` | reading a statement's words, and saying what was expected |
//! | `create`, `columns`, `alter`, `derived`, `functions`, `rows`, `files`, `upkeep`, `models`, `sync`, `jobs`, `entities`, `grants` | the grammar of each kind of statement |
//! | `privileges`, `secrets` | what a grant allows, and what no message may show |
//! | `effect`, `look_ups` | what a protocol must know of a statement before it runs, and which texts can share a plan |
//! | [`postgres`] | the spellings and the commands that PostgreSQL's clients send |
//! | `ast`, `nodes`, [`compose`] | the statements, and building queries without text |

mod alter;
mod ast;
mod branches;
mod columns;
pub mod compose;
mod create;
mod cursor;
mod derived;
mod dialect;
mod effect;
mod entities;
mod error;
mod expressions;
mod files;
mod functions;
mod grants;
mod jobs;
mod look_ups;
mod models;
mod nodes;
mod parameters;
mod pivot;
pub mod postgres;
mod privileges;
mod rows;
mod script;
mod secrets;
mod shape;
mod sources;
mod spellings;
mod statement;
mod sync;
mod text;
mod tokens;
mod types;
mod upkeep;

use lakebed_format::Result;
use sqlparser::ast::{Expr, Query};

pub use ast::*;
pub use derived::{VCLUSTER, duration_text, interval_text};
pub use effect::{Effect, Summary};
pub use entities::{
    Administration, EntityAction, EntityChange, EntityDefinition, EntityKind, EntityName, Expiry,
};
pub use error::too_deep;
pub use files::{CopyIn, CopyOut, CopySource, FileClause, FilePlace, VolumeName};
pub use functions::{FunctionBody, FunctionDefinition};
pub use grants::{Grant, GrantFilter, GrantObject, Granted, Grantee};
pub use jobs::{AlertClauses, Execution, JobOption, RuleClauses, ScheduleClause, TaskClauses, Watched};
pub use look_ups::{Key, keys_as_parameters};
pub use models::{ModelChange, ModelVersionName, NewVersion};
pub use parameters::{Numbered, number_parameters};
pub use privileges::Privileges;
pub use script::Script;
pub use secrets::{Secret, may_have_secret};
pub use sources::volume_clause;
pub use sync::{Adopted, Following, SyncClauses};
pub use tokens::{BRANCH_MARK, BUCKET_HINT, STATEMENT_FUNCTION, TAG_MARK, marked_clause};
pub use types::column_type;

use cursor::Cursor;

/// A text that is given no parameters needs no numbers for them.
fn numbered(sql: &str, parameters: usize) -> Result<std::borrow::Cow<'_, str>> {
    if parameters == 0 { Ok(sql.into()) } else { number_parameters(sql).map(|numbered| numbered.sql) }
}

/// Parses a statement that is given so many `parameters`.
pub fn parse(sql: &str, parameters: usize) -> Result<Statement> {
    let sql = sources::with_quoted_urls(sql);
    let parsed = Cursor::parse_all(&numbered(&sql, parameters)?, |cursor| {
        cursor.check_parameters(parameters)?;
        cursor.statement()
    });
    parsed.map_err(|error| secrets::without_secret(&sql, error))
}

/// What a protocol must know of the statement `sql` before it runs. Wrong syntax is an error, except in a plain query.
pub fn summary(sql: &str) -> Result<Summary> {
    match sql.trim_start().get(..7).is_some_and(|start| start.eq_ignore_ascii_case("SELECT ")) {
        true => Ok(Summary::of_query()),
        false => parse(sql, 0).map(|statement| statement.summary()),
    }
}

/// Refuses a parameter that none of the statements in `sql` uses.
pub fn check_parameters(sql: &str, parameters: usize) -> Result<()> {
    let sql = sources::with_quoted_urls(sql);
    let sql = numbered(&sql, parameters)?;
    let (tokens, bucket_clauses) = text::tokenize(&sql)?;
    Cursor::over(&sql, tokens, bucket_clauses).check_parameters(parameters)
}

/// Parses the filter of a scan that is given so many `parameters`.
pub fn parse_condition(sql: &str, parameters: usize) -> Result<Expr> {
    Cursor::parse_all(&numbered(sql, parameters)?, |cursor| {
        cursor.check_parameters(parameters)?;
        cursor.expression(0)
    })
}

/// Parses the stored text of a view.
pub fn parse_query(sql: &str) -> Result<Box<Query>> {
    Cursor::parse_all(sql, Cursor::query)
}

/// Parses the stored text of a pipe.
pub fn parse_pipe(sql: &str) -> Result<CopyIn> {
    Cursor::parse_all(sql, Cursor::pipe_copy)
}

/// Parses the stored text of a function, which starts with its parameters.
pub fn parse_function(sql: &str) -> Result<FunctionDefinition> {
    Cursor::parse_all(sql, Cursor::function_definition)
}

/// Parses a dotted name that was given as a string.
pub fn parse_path(text: &str) -> Result<Path> {
    Cursor::parse_all(text, Cursor::path)
}

/// Parses the text of a SCHEDULE clause, which is given without its quotes.
pub fn parse_schedule(text: &str) -> Result<ScheduleClause> {
    Cursor::parse_all(&compose::string(text), Cursor::job_schedule)
}

/// Parses the stored text of a default.
pub fn parse_expression(sql: &str) -> Result<Expr> {
    Cursor::parse_all(sql, |cursor| cursor.expression(0))
}

/// Parses a type, or the fields of a struct: `a INT, b STRING`.
pub fn parse_type(text: &str) -> Result<lakebed_format::Type> {
    let parse = |text: &str| {
        Cursor::parse_all(text, |cursor| {
            column_type(&crate::error::IntoOurs::ours(cursor.parser.parse_data_type())?)
        })
    };
    parse(text).or_else(|error| parse(&format!("STRUCT<{text} >")).map_err(|_| error))
}
