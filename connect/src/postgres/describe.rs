//! What PostgreSQL's catalog says of a table.

use std::collections::BTreeMap;

use lakebed_format::{Error, Result, Type};
use postgres_protocol::escape::escape_literal;
use serde::Deserialize;

use super::connection::Connection;
use super::types::{elements, flat_type, from_text};
use crate::changes::{Column, Description, Form};
use crate::properties::ColumnList;
use crate::values::Value;

/// The conditions on `pg_class` for what a query can read, and for the tables that a sync takes.
pub(super) const READABLE: &str = "relkind IN ('r', 'p', 'v', 'm', 'f')";
pub(super) const BASE_TABLES: &str = "relkind IN ('r', 'p') AND NOT relispartition";
/// The `text_rules` of a column whose texts are equal only if their bytes are, and of one in a database that is not UTF-8.
pub(super) const BY_BYTES: &str = "bytes";
pub(super) const NOT_UTF8: &str = "another encoding";
const OLDEST_VERSION: u32 = 13;

/// A row of `describe.sql`.
#[derive(Deserialize)]
pub(super) struct Relation {
    pub id: u32,
    pub name: String,
    kind: char,
    last_number: i32,
    storage: String,
    pub rows: f64,
    identity: char,
    is_logged: bool,
    has_children: bool,
    is_utf8: bool,
    columns: Vec<Attribute>,
    key: Option<Key>,
    partitions: Vec<Partition>,
    publications: BTreeMap<String, u32>,
}

#[derive(Deserialize)]
struct Partition {
    id: u32,
    storage: String,
    kind: char,
    identity: char,
    is_logged: bool,
    /// The transaction that has attached it.
    attachment: String,
}

#[derive(Deserialize)]
struct Attribute {
    name: String,
    number: i32,
    revision: String,
    generated: String,
    type_name: String,
    modifier: i32,
    arrays: u32,
    outer_type: u32,
    is_built_in: bool,
    is_enum: bool,
    declaration: String,
    is_deterministic: bool,
    labels: Option<Vec<String>>,
    label_revisions: Option<Vec<String>>,
    initial_value: Option<String>,
    partitions_have_initial_values: bool,
}

#[derive(Deserialize)]
struct Key {
    id: u32,
    numbers: Vec<i32>,
    is_immediate: bool,
}

/// The relations of `schema` that meet `condition`. The connection's settings must be those for printing values.
pub(super) fn relations(connection: &mut Connection, schema: &str, condition: &str) -> Result<Vec<Relation>> {
    if connection.major_version < OLDEST_VERSION {
        return Err(Error::unsupported(format!("a PostgreSQL older than version {OLDEST_VERSION}")));
    }
    // Each name is put in after the text has been cut, so that none can pass for a placeholder.
    let (_, query) = include_str!("describe.sql").split_once('\n').unwrap_or_default();
    let pieces = Vec::from_iter(query.split("{schema}").map(|piece| piece.replace("{condition}", condition)));
    let parse = |json: String| {
        serde_json::from_str(&json).map_err(|cause| Error::invalid(format!("PostgreSQL's catalog: {cause}")))
    };
    connection.texts(&pieces.join(&escape_literal(schema)))?.into_iter().map(parse).collect()
}

impl Attribute {
    fn to_column(&self, is_utf8: bool, is_wanted_as_text: bool) -> Column {
        let (data_type, form) =
            match flat_type(&self.type_name, self.modifier, self.is_built_in, self.is_enum) {
                _ if is_wanted_as_text => (Type::String, Form::Text),
                (element, form) if self.arrays == 1 && form != Form::Unsupported => {
                    (Type::array(element), form)
                }
                _ if self.arrays > 0 => (Type::String, Form::Unsupported),
                flat => flat,
            };
        let text_rules = match (is_utf8, self.is_deterministic) {
            (false, _) => NOT_UTF8,
            (true, true) => BY_BYTES,
            (true, false) => "",
        };
        let mut column = Column {
            name: self.name.clone(),
            text_rules: if data_type.is_text() { text_rules.to_owned() } else { String::new() },
            data_type,
            source_type: self.type_name.clone(),
            declaration: self.declaration.clone(),
            form,
            number: self.number,
            labels: self.labels.clone().unwrap_or_default(),
            label_revisions: self.label_revisions.clone().unwrap_or_default(),
            revision: self.revision.clone(),
            initial_value: None,
            has_other_initial_values: self.partitions_have_initial_values,
        };
        // The catalog has the value as the one element of an array.
        if let Some(array) = &self.initial_value {
            let text = elements(array).and_then(|elements| elements.into_iter().next()?);
            match text.map(|text| from_text(&column, text.as_bytes())) {
                Some(Ok(Value::Scalar(value))) => column.initial_value = Some(value),
                _ => column.has_other_initial_values = true,
            }
        }
        column
    }
}

impl Relation {
    /// The table as a query sees it.
    pub fn description(&self, schema: &str, as_text: &ColumnList) -> Description {
        let column =
            |own: &Attribute| own.to_column(self.is_utf8, as_text.has(schema, &self.name, &own.name));
        self.with_columns(self.columns.iter().map(column).collect())
    }

    fn with_columns(&self, columns: Vec<Column>) -> Description {
        let numbers = self.key.iter().flat_map(|key| &key.numbers);
        let key = numbers.map(|number| columns.iter().position(|column| column.number == *number));
        Description {
            name: self.name.clone(),
            id: self.id,
            key: key.collect::<Option<_>>().unwrap_or_default(),
            columns,
            storage: self.storage.clone(),
            last_number: self.last_number,
            partitions: self.is_partitioned().then(|| self.partitions.iter().map(|own| own.id).collect()),
            ..Description::default()
        }
    }

    /// The table as `publication` gives it, on a server of this major version.
    pub fn published(
        &self,
        schema: &str,
        as_text: &ColumnList,
        publication: &str,
        version: u32,
    ) -> Description {
        let is_sent = |own: &Attribute| own.generated.is_empty() || (own.generated == "s" && version >= 18);
        let columns = self.description(schema, as_text).columns.into_iter().zip(&self.columns);
        let (sent, omitted): (Vec<_>, Vec<_>) = columns.partition(|(_, own)| is_sent(own));
        let has_other_identity = |own: &Partition| own.kind == 'r' && own.identity != self.identity;
        let obstacle = match &self.key {
            _ if !self.is_logged => Some("it is UNLOGGED"),
            _ if self.identity == 'n' => Some("its REPLICA IDENTITY is NOTHING"),
            _ if self.partitions.iter().any(|own| !own.is_logged) => {
                Some("one of its partitions is UNLOGGED")
            }
            _ if self.partitions.iter().any(|own| own.kind == 'f') => {
                Some("one of its partitions is a foreign table")
            }
            _ if self.partitions.iter().any(has_other_identity) => {
                Some("its partitions have another REPLICA IDENTITY than it has")
            }
            Some(key) if !key.is_immediate => Some("its primary key is DEFERRABLE"),
            _ => None,
        };
        let identity = (self.id, self.key.as_ref().map(|key| key.id), self.publications.get(publication));
        // The log tells nothing of a partition that is attached, detached, dropped or truncated.
        let partitions =
            self.partitions.iter().map(|own| (own.id, &own.storage, own.identity, &own.attachment));
        let partitions = crc32fast::hash(format!("{:?}", Vec::from_iter(partitions)).as_bytes());
        Description {
            identity: format!("{identity:?} {partitions:x}"),
            obstacle: obstacle.map(str::to_owned),
            omitted: omitted.into_iter().map(|(column, _)| column.name).collect(),
            ..self.with_columns(sent.into_iter().map(|(column, _)| column).collect())
        }
    }

    /// The id of the type that a result gives for the column with this number.
    pub fn result_type(&self, number: i32) -> Option<u32> {
        self.columns.iter().find(|own| own.number == number).map(|own| own.outer_type)
    }

    pub fn is_partitioned(&self) -> bool {
        self.kind == 'p'
    }

    /// Whether all its rows lie in pages of this server, so that it can be divided by their numbers.
    pub fn has_pages(&self, with_children: bool) -> bool {
        match self.kind {
            'p' => self.partitions.iter().all(|own| own.kind != 'f'),
            kind => matches!(kind, 'r' | 'm') && !(with_children && self.has_children),
        }
    }

    /// The ids of the relations that hold its rows.
    pub fn storage_ids(&self) -> String {
        let ids = [self.id].into_iter().chain(self.partitions.iter().map(|own| own.id));
        Vec::from_iter(ids.map(|id| id.to_string())).join(", ")
    }
}
