//! The decoders of other systems' bytes that are our own, for the fuzz target. None may panic, whatever it is given.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::store::Source;
use lakebed_format::{Field, Result, Type};

use crate::changes::{Column, Description, Form};
use crate::hive::text::{self, Dialect};
use crate::postgres::{pgoutput, types};
use crate::values::ColumnBuilder;

/// One of each type that the decoders tell apart.
pub fn types() -> Vec<Type> {
    let decimal = Type::Decimal { precision: 38, scale: 10 };
    let mut types = vec![Type::Boolean, Type::SmallInt, Type::Int, Type::BigInt, Type::Float, Type::Double];
    types.extend([Type::String, Type::Binary, Type::Uuid, Type::Date, Type::Time, Type::Timestamp]);
    types.extend([Type::TimestampTz, Type::array(decimal.clone()), Type::array(Type::String), decimal]);
    types
}

fn column(data_type: &Type) -> Column {
    Column {
        name: "c".to_owned(),
        data_type: data_type.clone(),
        source_type: String::new(),
        declaration: String::new(),
        form: Form::Native,
        number: 1,
        text_rules: String::new(),
        labels: Vec::new(),
        label_revisions: Vec::new(),
        revision: String::new(),
        initial_value: None,
        has_other_initial_values: false,
    }
}

/// Decodes a value of PostgreSQL's binary COPY.
pub fn copied_value(bytes: &[u8], data_type: &Type) -> Result<()> {
    types::push_copied(&column(data_type), bytes, &mut ColumnBuilder::new(data_type))
}

/// Decodes messages of PostgreSQL's logical replication. The relation 1 has an INT as its key, and a column of `data_type`.
pub fn replication_messages(messages: &[&[u8]], data_type: &Type) -> Result<()> {
    let columns = vec![column(&Type::Int), column(data_type)];
    let table = Description { id: 1, columns, key: vec![0], ..Description::default() };
    let mut log = pgoutput::Log::new(Default::default(), "public", vec![(table, 0)]);
    messages.iter().try_for_each(|message| log.read_message(crate::postgres::message::Fields(message)))
}

/// Reads a file of Hive's delimited text, whose columns are of `data_type` and a map to that.
pub fn hive_text(file: Arc<dyn Source>, data_type: &Type) -> Result<()> {
    let dialect = Dialect::of(&BTreeMap::from([("escape.delim".to_owned(), "\\".to_owned())]))?;
    let columns = [data_type.clone(), Type::map(Type::String, data_type.clone())];
    let wanted = columns.into_iter().map(|own| Field::new("c", own)).enumerate().collect();
    text::read(("file", file), Arc::new(dialect), 2, wanted)?.try_for_each(|batch| batch.map(drop))
}
