//! The description of a table to create.

use std::collections::BTreeMap;

use lakebed_format::{
    Check, Error, ErrorKind, FieldId, PartitionField, PartitionSpec, Result, Schema, SortField, SpecId,
    Transform, Type, lineage, same_name,
};
use lakebed_txlog::{BloomFilter, PrimaryKey, TableDefinition};

/// Iceberg numbers partition fields from here.
const FIRST_PARTITION_FIELD: u32 = 1000;

/// Which writes keep a primary key unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyMode {
    /// All. One that would give two rows the same key fails with [`DuplicateKey`](crate::ErrorKind::DuplicateKey).
    Enforced,
    /// Upserts alone. Other writes are trusted, and may give several rows the same key.
    Unchecked,
}

/// The columns, layout and settings of a new table. They are checked when it is created.
#[derive(Clone, Debug)]
#[must_use]
pub struct TableOptions {
    schema: Schema,
    partitions: Vec<(String, Transform)>,
    buckets: Option<(Vec<String>, u32)>,
    sort: Vec<(String, bool)>,
    key: Option<(Vec<String>, KeyMode)>,
    bloom_filters: Vec<(String, String)>,
    checks: Vec<Check>,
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
            key: None,
            bloom_filters: Vec::new(),
            checks: Vec::new(),
            comment: None,
            properties: BTreeMap::new(),
        }
    }

    /// Makes `columns` the primary key, and NOT NULL.
    pub fn primary_key(self, columns: impl IntoIterator<Item = impl Into<String>>, mode: KeyMode) -> Self {
        Self { key: Some((columns.into_iter().map(Into::into).collect(), mode)), ..self }
    }

    /// Gives `column` a Bloom filter in each row group, by which tests for equality skip it.
    pub fn bloom_filter(mut self, name: impl Into<String>, column: impl Into<String>) -> Self {
        self.bloom_filters.push((name.into(), column.into()));
        self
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

    pub(crate) fn with_checks(self, checks: Vec<Check>) -> Self {
        Self { checks, ..self }
    }

    pub(crate) fn definition(&self) -> Result<TableDefinition> {
        let schema = Schema::new(self.schema.fields().iter().cloned())?;
        let sort_field = |(name, descending): &(String, bool)| match schema.field(name)? {
            column if column.data_type.is_nested() => Err(Error::invalid(format!(
                "column {name}: a table cannot be sorted by {}",
                column.data_type
            ))),
            column => Ok(SortField { field: column.id, descending: *descending }),
        };
        let sort = self.sort.iter().map(sort_field).collect::<Result<_>>()?;
        let last_field_id = schema.last_id();
        let mut table = TableDefinition {
            last_field_id,
            schema,
            specs: Vec::new(),
            sort,
            key: None,
            bloom_filters: Vec::new(),
            checks: Vec::new(),
            tags: BTreeMap::new(),
            derivation: None,
        };
        let buckets = self
            .buckets
            .as_ref()
            .map(|(columns, count)| partitioner(&table.schema, columns, Transform::Bucket(*count)));
        let fields = self
            .partitions
            .iter()
            .map(|(column, transform)| partitioner(&table.schema, std::slice::from_ref(column), *transform));
        let (fields, buckets) = (fields.collect::<Result<_>>()?, buckets.transpose()?);
        add_spec(&mut table, fields, buckets)?;
        self.checks.iter().try_for_each(|check| add_check(&mut table, check))?;
        self.key.iter().try_for_each(|(columns, mode)| add_key(&mut table, columns, *mode))?;
        self.bloom_filters
            .iter()
            .try_for_each(|(name, column)| add_bloom_filter(&mut table, name, column))?;
        check_names(&table.schema).map(|()| table)
    }
}

/// A partition field that has no id yet.
pub(crate) type Partitioner = (Vec<FieldId>, Transform);

pub(crate) fn partitioner(schema: &Schema, columns: &[String], transform: Transform) -> Result<Partitioner> {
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
    Ok((sources, transform))
}

/// Makes a spec the table's current one. Fields and specs that it has had before keep their ids.
pub(crate) fn add_spec(
    table: &mut TableDefinition,
    fields: Vec<Partitioner>,
    buckets: Option<Partitioner>,
) -> Result<()> {
    if has_repeats(&fields.iter().chain(&buckets).collect::<Vec<_>>()) {
        return Err(Error::invalid("a partition field appears twice"));
    }
    let known = || table.specs.iter().flat_map(PartitionSpec::all_fields);
    let mut new_ids = known().map(|field| field.id.0 + 1).max().unwrap_or(FIRST_PARTITION_FIELD)..;
    let mut field = |(sources, transform): Partitioner| {
        let id = known()
            .find(|field| field.sources == sources && field.transform == transform)
            .map(|field| field.id);
        PartitionField {
            id: id.or_else(|| new_ids.next().map(FieldId)).unwrap_or_default(),
            sources,
            transform,
        }
    };
    let (fields, buckets) = (fields.into_iter().map(&mut field).collect(), buckets.map(field));
    let id = match table.specs.iter().position(|spec| spec.fields == fields && spec.buckets == buckets) {
        Some(position) => table.specs.remove(position).id,
        None => SpecId(table.specs.len() as u32),
    };
    table.specs.push(PartitionSpec { id, fields, buckets });
    Ok(())
}

pub(crate) fn add_key(table: &mut TableDefinition, columns: &[String], mode: KeyMode) -> Result<()> {
    if table.key.is_some() {
        return Err(Error::invalid("the table has a primary key already"));
    }
    let (mut all, mut fields) = (table.schema.fields().to_vec(), Vec::new());
    for name in columns {
        let column = &mut all[table.schema.position(name)?];
        if column.data_type.is_nested() {
            return Err(Error::invalid(format!(
                "column {name}: a primary key cannot be of {}",
                column.data_type
            )));
        }
        column.nullable = false;
        fields.push(column.id);
    }
    if fields.is_empty() || has_repeats(&fields) {
        return Err(Error::invalid("a primary key needs one or more different columns"));
    }
    (table.schema, table.key) =
        (Schema::of(all), Some(PrimaryKey { fields, is_enforced: mode == KeyMode::Enforced }));
    Ok(())
}

pub(crate) fn add_bloom_filter(table: &mut TableDefinition, name: &str, column: &str) -> Result<()> {
    let field = table.schema.field(column)?;
    if field.data_type.is_nested() || field.data_type == Type::Boolean {
        return Err(Error::invalid(format!("column {column}: {} can have no Bloom filter", field.data_type)));
    }
    if let Some(other) =
        table.bloom_filters.iter().find(|other| same_name(&other.name, name) || other.field == field.id)
    {
        let column = &table.schema.field_of(other.field)?.name;
        return Err(Error::new(
            ErrorKind::AlreadyExists,
            format!("index {} on column {column} already exists", other.name),
        ));
    }
    table.bloom_filters.push(BloomFilter { name: name.to_owned(), field: field.id });
    Ok(())
}

pub(crate) fn check_names(schema: &Schema) -> Result<()> {
    match schema.fields().iter().find(|field| lineage::is_reserved_name(&field.name)) {
        Some(field) => {
            Err(Error::invalid(format!("column {}: Lakebed keeps that name for itself", field.name)))
        }
        None => Ok(()),
    }
}

fn has_repeats<T: PartialEq>(items: &[T]) -> bool {
    items.iter().enumerate().any(|(position, item)| items[..position].contains(item))
}

pub(crate) fn add_check(table: &mut TableDefinition, check: &Check) -> Result<()> {
    if table.checks.iter().any(|other| same_name(&other.name, &check.name)) {
        return Err(Error::new(
            ErrorKind::AlreadyExists,
            format!("there is a constraint {} already", check.name),
        ));
    }
    table.checks.push(check.clone());
    Ok(())
}
