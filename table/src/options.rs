//! The description of a table to create.

use std::collections::BTreeMap;

use lakebed_format::{
    Error, FieldId, PartitionField, PartitionSpec, Result, Schema, SortField, SpecId, Transform,
};
use lakebed_txlog::TableDefinition;

/// Iceberg numbers partition fields from here.
const FIRST_PARTITION_FIELD: u32 = 1000;

/// The columns, layout and settings of a new table. They are checked when it is created.
#[derive(Clone, Debug)]
pub struct TableOptions {
    schema: Schema,
    partitions: Vec<(String, Transform)>,
    buckets: Option<(Vec<String>, u32)>,
    sort: Vec<(String, bool)>,
    pub(crate) comment: Option<String>,
    pub(crate) properties: BTreeMap<String, String>,
}

impl TableOptions {
    /// A table with these columns, in no partitions and no order.
    pub fn new(schema: Schema) -> Self {
        Self {
            schema,
            partitions: Vec::new(),
            buckets: None,
            sort: Vec::new(),
            comment: None,
            properties: BTreeMap::new(),
        }
    }

    /// Adds a partition field. Filters on `column` prune by it.
    pub fn partition_by(mut self, column: impl Into<String>, transform: Transform) -> Self {
        self.partitions.push((column.into(), transform));
        self
    }

    /// Divides each partition into `buckets` by the hash of `columns`.
    pub fn cluster_by(self, columns: impl IntoIterator<Item = impl Into<String>>, buckets: u32) -> Self {
        Self { buckets: Some((columns.into_iter().map(Into::into).collect(), buckets)), ..self }
    }

    /// Adds a column to the order of the rows in each file, ascending with NULL last.
    pub fn sort_by(mut self, column: impl Into<String>) -> Self {
        self.sort.push((column.into(), false));
        self
    }

    /// Adds a column to the order of the rows in each file, descending with NULL first.
    pub fn sort_by_descending(mut self, column: impl Into<String>) -> Self {
        self.sort.push((column.into(), true));
        self
    }

    /// Describes the table for people.
    pub fn comment(self, comment: impl Into<String>) -> Self {
        Self { comment: Some(comment.into()), ..self }
    }

    /// Sets a property, such as `target_file_size`. Its key is kept in lower case.
    pub fn property(mut self, key: impl AsRef<str>, value: impl Into<String>) -> Self {
        self.properties.insert(key.as_ref().to_lowercase(), value.into());
        self
    }

    pub(crate) fn definition(&self) -> Result<TableDefinition> {
        let schema = Schema::new(self.schema.fields().iter().cloned())?;
        let mut ids = (FIRST_PARTITION_FIELD..).map(FieldId);
        let mut field = |columns: &[String], transform: Transform| {
            let source = |name: &String| {
                let column = schema.field(name)?;
                transform
                    .check(&column.data_type)
                    .map(|()| column.id)
                    .map_err(|error| error.within(format!("column {}", column.name)))
            };
            let sources = columns.iter().map(source).collect::<Result<Vec<_>>>()?;
            if sources.is_empty() || has_repeats(&sources) {
                return Err(Error::invalid("buckets need one or more different columns"));
            }
            Ok(PartitionField { id: ids.next().unwrap_or_default(), sources, transform })
        };
        let fields = self
            .partitions
            .iter()
            .map(|(column, transform)| field(std::slice::from_ref(column), *transform))
            .collect::<Result<Vec<_>>>()?;
        let buckets = self
            .buckets
            .as_ref()
            .map(|(columns, count)| field(columns, Transform::Bucket(*count)))
            .transpose()?;
        let spec = PartitionSpec { id: SpecId(0), fields, buckets };
        if has_repeats(&spec.all_fields().map(|field| (&field.sources, field.transform)).collect::<Vec<_>>())
        {
            return Err(Error::invalid("a partition field appears twice"));
        }
        let sort_field = |(name, descending): &(String, bool)| match schema.field(name)? {
            column if column.data_type.is_nested() => Err(Error::invalid(format!(
                "column {name}: a table cannot be sorted by {}",
                column.data_type
            ))),
            column => Ok(SortField { field: column.id, descending: *descending }),
        };
        let sort = self.sort.iter().map(sort_field).collect::<Result<_>>()?;
        Ok(TableDefinition { last_field_id: schema.last_id(), schema, specs: vec![spec], sort })
    }
}

fn has_repeats<T: PartialEq>(items: &[T]) -> bool {
    items.iter().enumerate().any(|(position, item)| items[..position].contains(item))
}
