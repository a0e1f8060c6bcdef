//! The names that a FROM clause gives to tables and columns. Letter case matters only among the columns of one table.

use std::collections::BTreeSet;
use std::rc::Rc;

use lakebed_format::{Error, ErrorKind, Result, lineage, same_name};
use sqlparser::ast::{Ident, ObjectName, Spanned};
use sqlparser::tokenizer::{Location, Span};

use crate::logical::{Column, listed};
use crate::sources::HIDDEN_FILE_NAME;

/// The most column names that a message lists.
const LISTED_COLUMNS: usize = 30;

#[derive(Clone, PartialEq)]
pub(super) struct NamedColumn {
    pub name: String,
    pub column: Column,
}

/// One table of a FROM clause.
pub(super) struct NamedTable {
    /// An alias or the name of a CTE, or else the three parts of the table's name. It is empty if it has no name.
    pub path: Vec<String>,
    /// Whether the query calls it by one word.
    pub is_written_bare: bool,
    pub columns: Vec<NamedColumn>,
    /// Whether its name stands for its one column, as that of a table function does, and not for its row.
    pub is_value: bool,
    /// The column that says which file a row is from. `*` leaves it out.
    pub file_name: Option<Column>,
}

/// The tables of a FROM clause, or of a part of one.
#[derive(Clone, Default)]
pub(super) struct Names {
    pub tables: Vec<Rc<NamedTable>>,
    /// What `*` and unqualified names refer to. USING leaves one column here for each pair.
    pub columns: Vec<NamedColumn>,
}

/// The parts of a dotted name.
pub(super) fn path_of(name: &ObjectName) -> Vec<String> {
    name.0
        .iter()
        .map(|part| part.as_ident().map_or_else(|| part.to_string(), |part| part.value.clone()))
        .collect()
}

/// `name`, as if it stood in the place of `other`.
pub(super) fn respelled(name: &ObjectName, other: &ObjectName) -> ObjectName {
    Vec::from_iter(path_of(name).into_iter().map(|part| Ident::with_span(other.span(), part))).into()
}

/// Starts the place that ends a message.
const PLACE: &str = " (line ";

/// `error` with its place in the statement, unless it has one or is no fault of the statement's.
pub(super) fn located(error: Error, span: impl FnOnce() -> Span) -> Error {
    let is_mistake =
        matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Unsupported | ErrorKind::NotFound);
    if !is_mistake || error.to_string().contains(PLACE) {
        return error;
    }
    match span().start {
        Location { line: 0, .. } => error,
        Location { line, column } => {
            Error::new(error.kind(), format!("{error}{PLACE}{line}, column {column})"))
        }
    }
}

/// `error` without a place in a text that the user has not written.
pub(super) fn unlocated(error: Error) -> Error {
    let message = error.to_string();
    message.rsplit_once(PLACE).map_or(error.clone(), |(message, _)| Error::new(error.kind(), message))
}

/// An error with the place of `name` in the statement.
pub(super) fn error_at(name: &Ident, message: String) -> Error {
    located(Error::invalid(message), || name.span)
}

/// The end of a message that offers those of `known` that are nearest to `name`. It is empty if none is near.
pub(super) fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    let distance = |other: &'a str| (strsim::damerau_levenshtein(&name, &other.to_lowercase()), other);
    let limit = (name.chars().count() / 3).clamp(1, 3).max(usize::from(name.len() > 3) * 2);
    let near: BTreeSet<_> = known
        .into_iter()
        .map(distance)
        .filter(|(distance, _)| *distance <= limit.min(name.len() / 2))
        .collect();
    let least = near.first().map(|(distance, _)| *distance);
    let nearest = Vec::from_iter(
        near.iter().filter(|(distance, _)| Some(*distance) == least).take(3).map(|(_, other)| *other),
    );
    if nearest.is_empty() { String::new() } else { format!("; did you mean {}?", nearest.join(" or ")) }
}

/// The error for a name that none of `columns` has.
pub(super) fn no_such_column<'a>(path: &[Ident], columns: impl Iterator<Item = &'a NamedColumn>) -> Error {
    let columns = Vec::from_iter(columns);
    let last = &path[path.len() - 1];
    let advice = match suggestion(&last.value, columns.iter().map(|named| named.name.as_str())) {
        _ if columns.iter().any(|named| same_name(&named.name, &last.value)) => String::new(),
        none if none.is_empty() && path.len() == 1 && last.quote_style == Some('"') => {
            "; a string is written in single quotes".to_owned()
        }
        nearest => nearest,
    };
    let mut names: Vec<&str> = Vec::new();
    for NamedColumn { name, .. } in columns {
        let is_shown = !name.starts_with('$') && !lineage::is_reserved_name(name);
        names.extend(
            (is_shown && names.len() < LISTED_COLUMNS && !names.contains(&name.as_str()))
                .then_some(name.as_str()),
        );
    }
    let written = path.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".");
    let known = if names.is_empty() { String::new() } else { format!("; the columns are {}", listed(names)) };
    error_at(&path[0], format!("there is no column {written}{known}{advice}"))
}

impl Names {
    /// One table.
    pub fn of_table(
        path: Vec<String>,
        is_written_bare: bool,
        names: Vec<String>,
        columns: &[Column],
    ) -> Self {
        let mut columns: Vec<_> = names
            .into_iter()
            .zip(columns)
            .map(|(name, column)| NamedColumn { name, column: column.clone() })
            .collect();
        let file_name = columns.pop_if(|named| named.name == HIDDEN_FILE_NAME).map(|named| named.column);
        let table =
            NamedTable { path, is_written_bare, columns: columns.clone(), is_value: false, file_name };
        Self { tables: vec![Rc::new(table)], columns }
    }

    /// The same one table, as the result of a table function.
    pub fn of_function(mut self) -> Self {
        self.tables
            .iter_mut()
            .filter_map(Rc::get_mut)
            .for_each(|table| table.is_value = table.columns.len() == 1);
        self
    }

    /// These tables, and then those of `other`.
    pub fn and(mut self, other: Self) -> Self {
        self.tables.extend(other.tables);
        self.columns.extend(other.columns);
        self
    }

    /// Whether `column` is one of those that can be named.
    pub fn has(&self, column: &Column) -> bool {
        self.columns
            .iter()
            .chain(self.tables.iter().flat_map(|table| &table.columns))
            .any(|named| named.column == *column)
            || self.tables.iter().any(|table| table.file_name.as_ref() == Some(column))
    }

    /// The table whose name ends in `path`.
    pub fn table(&self, path: &[String]) -> Result<Option<&NamedTable>> {
        let mut found = self.tables_called(path);
        if found.len() > 1 && path.len() == 1 && found.iter().any(|table| table.is_written_bare) {
            found.retain(|table| table.is_written_bare);
        }
        match found[..] {
            [] | [_] => Ok(found.pop()),
            _ => Err(Error::invalid(format!(
                "the name {} stands for several tables; give each an alias",
                path[path.len() - 1]
            ))),
        }
    }

    fn tables_called(&self, path: &[String]) -> Vec<&NamedTable> {
        let is_match = |table: &&NamedTable| {
            path.len() <= table.path.len()
                && path.iter().rev().zip(table.path.iter().rev()).all(|(a, b)| same_name(a, b))
        };
        self.tables.iter().map(|table| &**table).filter(is_match).collect()
    }

    /// The one of `columns` that answers to `name`.
    pub fn pick<'a>(&self, columns: &'a [NamedColumn], name: &Ident) -> Result<Option<&'a NamedColumn>> {
        let mut found: Vec<&NamedColumn> =
            columns.iter().filter(|column| same_name(&column.name, &name.value)).collect();
        // Snowflake puts quotes into the names that PIVOT makes of strings.
        if let Some(bare) = name.value.strip_prefix('\'').and_then(|name| name.strip_suffix('\''))
            && found.is_empty()
        {
            found.extend(columns.iter().filter(|column| column.name == bare));
        }
        if found.len() > 1
            && self.tables.iter().any(|table| found.iter().all(|column| table.columns.contains(column)))
        {
            let exact: Vec<_> = found.iter().copied().filter(|column| column.name == name.value).collect();
            if exact.len() == 1 {
                found = exact;
            }
        }
        if found.len() > 1 {
            return Err(error_at(name, format!("the column {} is ambiguous; qualify it", name.value)));
        }
        Ok(found.pop())
    }

    /// The column that the start of `path` names, and how many parts that takes. The rest are fields of it.
    pub fn column(&self, path: &[Ident]) -> Result<Option<(&NamedColumn, usize)>> {
        for length in (1..path.len().min(4)).rev() {
            let qualifier: Vec<String> = path[..length].iter().map(|part| part.value.clone()).collect();
            if let Some(table) = self.table(&qualifier)?
                && let Some(column) = self.pick(&table.columns, &path[length])?
            {
                return Ok(Some((column, length + 1)));
            }
        }
        Ok(self.pick(&self.columns, &path[0])?.map(|column| (column, 1)))
    }
}
