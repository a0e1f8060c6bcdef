//! What `information_schema` says of the tables of a database.

use std::collections::BTreeMap;

use lakebed_format::{ErrorKind, Result};

use super::types::{self, encoding};
use super::{Server, qualified, text_literal};
use crate::changes::{Column, Description};

pub(super) const BASE_TABLES: &str = "TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')";

/// What is known of a table beside its columns.
#[derive(Clone, Default)]
pub(super) struct Facts {
    pub is_base_table: bool,
    /// Whether its engine has snapshots.
    pub is_innodb: bool,
    /// These two are estimates.
    pub rows: u64,
    pub row_bytes: u64,
}

/// The values in a declaration such as `enum('a','it''s')`.
fn labels(declaration: &str) -> Vec<String> {
    let (mut letters, mut labels) = (declaration.chars().peekable(), Vec::new());
    while letters.any(|letter| letter == '\'') {
        let mut label = String::new();
        while let Some(letter) = letters.next() {
            label.push(match letter {
                '\'' if letters.next_if_eq(&'\'').is_none() => break,
                '\\' => match letters.next() {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some('0') => '\0',
                    other => other.unwrap_or(letter),
                },
                _ => letter,
            });
        }
        labels.push(label);
    }
    labels
}

/// Why the log's values of a column may not be those that a query gives.
fn obstacle_of(column: &Column) -> Option<String> {
    let Column { name, text_rules: charset, .. } = column;
    // `information_schema` has a question mark in the place of each character beyond the basic plane.
    if charset == "utf8mb4" && column.labels.iter().any(|label| label.contains('?')) {
        return Some(format!(
            "a value of the ENUM or SET {name} has a question mark or an emoji, which MySQL lists alike"
        ));
    }
    let is_decoded = charset.is_empty() || !column.labels.is_empty() || encoding(charset).is_some();
    (!is_decoded).then(|| format!("the character set {charset} of its column {name} is not supported"))
}

/// The tables and views of `database`, or only the one with this name.
pub(super) fn tables(
    server: &Server,
    database: &str,
    name: Option<&str>,
) -> Result<Vec<(Description, Facts)>> {
    // The server may compare these names without regard to case, so they are compared again here.
    let select = |columns: &str, view: &str, rest: &str| {
        let named = name.map(|name| format!("AND TABLE_NAME = {}", text_literal(name))).unwrap_or_default();
        let filter = format!("TABLE_SCHEMA = {} {named}", text_literal(database));
        format!(
            "SELECT TABLE_SCHEMA, TABLE_NAME, {columns} FROM information_schema.{view} WHERE {filter} {rest}"
        )
    };
    let mut tables = BTreeMap::new();
    let sql = select("TABLE_TYPE, ENGINE, TABLE_ROWS, AVG_ROW_LENGTH", "TABLES", "");
    for row in server.query::<(String, String, String, Option<String>, Option<u64>, Option<u64>)>(&sql)? {
        let (schema, table, kind, engine, rows, row_bytes) = row;
        let facts = Facts {
            is_base_table: ["BASE TABLE", "SYSTEM VERSIONED"].contains(&kind.as_str()),
            is_innodb: engine.as_deref() == Some("InnoDB"),
            rows: rows.unwrap_or_default(),
            row_bytes: row_bytes.unwrap_or_default(),
        };
        let obstacle = match kind.as_str() {
            "SYSTEM VERSIONED" => Some("it has SYSTEM VERSIONING".to_owned()),
            _ => (!facts.is_innodb).then(|| "its engine is not InnoDB".to_owned()),
        };
        if schema == database && name.is_none_or(|name| name == table) {
            tables.insert(
                table.clone(),
                (Description { name: table, obstacle, ..Description::default() }, facts),
            );
        }
    }
    let columns = "COLUMN_NAME, ORDINAL_POSITION, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME";
    let sql = select(columns, "COLUMNS", "ORDER BY ORDINAL_POSITION");
    for row in server.query::<(String, String, String, i32, String, String, Option<String>)>(&sql)? {
        let (schema, table, name, number, source_type, declaration, charset) = row;
        let Some((table, _)) = tables.get_mut(&table).filter(|_| schema == database) else { continue };
        let is_wanted_as_text = server.as_text.has(database, &table.name, &name);
        let (data_type, form) = types::our_type(&source_type, &declaration, is_wanted_as_text);
        let column = Column {
            name,
            data_type,
            form,
            number,
            text_rules: charset.unwrap_or_default(),
            labels: if ["enum", "set"].contains(&source_type.as_str()) {
                labels(&declaration)
            } else {
                Vec::new()
            },
            label_revisions: Vec::new(),
            source_type,
            declaration,
            revision: String::new(),
            initial_value: None,
            has_other_initial_values: false,
        };
        table.obstacle = table.obstacle.take().or_else(|| obstacle_of(&column));
        table.columns.push(column);
    }
    let sql = select("COLUMN_NAME", "STATISTICS", "AND INDEX_NAME = 'PRIMARY' ORDER BY SEQ_IN_INDEX");
    for (schema, table, name) in server.query::<(String, String, String)>(&sql)? {
        if let Some((table, _)) = tables.get_mut(&table).filter(|_| schema == database) {
            table.key.extend(table.columns.iter().position(|column| column.name == name));
        }
    }
    Ok(tables.into_values().collect())
}

/// The name of each foreign key that deletes or updates the rows of one of `tables`, after that table's name.
pub(super) fn cascades(server: &Server, database: &str, tables: &[&str]) -> Result<Vec<(String, String)>> {
    if !server.query::<String>("SELECT VERSION()")?.concat().contains("MariaDB") {
        return server.query(&format!(
            "SELECT TABLE_NAME, CONSTRAINT_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = {} \
             AND (DELETE_RULE IN ('CASCADE', 'SET NULL') OR UPDATE_RULE IN ('CASCADE', 'SET NULL'))",
            text_literal(database)
        ));
    }
    // MariaDB leaves a table out of that view for a user who may only read it.
    let mut found = Vec::new();
    for table in tables {
        let shown =
            server.query::<(String, String)>(&format!("SHOW CREATE TABLE {}", qualified(database, table)));
        let shown = match shown {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            shown => shown?,
        };
        let keys = shown.iter().flat_map(|(_, definition)| definition.lines()).filter_map(cascading_key);
        found.extend(keys.map(|key| ((*table).to_owned(), key.to_owned())));
    }
    Ok(found)
}

/// The name of the foreign key on a line of SHOW CREATE TABLE, if it cascades.
fn cascading_key(line: &str) -> Option<&str> {
    let (name, rest) = line.strip_prefix("  CONSTRAINT ")?.split_once(" FOREIGN KEY (")?;
    let (_, rules) = rest.rsplit_once(')')?;
    (rules.contains("CASCADE") || rules.contains("SET NULL")).then(|| name.trim_matches('`'))
}
