//! Changes of a table's columns, partitioning and indexes. None rewrites a file.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use lakebed_format::convert::Conformer;
use lakebed_format::{
    Check, Datum, Error, Field, FieldId, Generated, Literal, Result, Schema, Transform, Type, same_name,
};
use lakebed_txlog::{Kind, Object, TableDefinition};

use crate::options::{Partitioner, add_bloom_filter, add_check, add_key, add_spec, check_names, partitioner};
use crate::properties::COLUMN_PROPERTIES;
use crate::{KeyMode, Name, successor};

/// One change for [`Transaction::alter_table`](crate::Transaction::alter_table).
///
/// A column is named by its path: `address.city` is a field of a struct, `tags.element` the element of
/// an array, and `scores.value` the value of a map.
#[derive(Clone, Debug)]
#[must_use]
pub struct Alteration(Step);

#[derive(Clone, Debug)]
enum Step {
    Add(Vec<String>, Field, Option<Literal>),
    Drop(Name),
    Rename(Name, String),
    Widen(Name, Type),
    Describe(Name, Arc<dyn Describe>),
    Become(Vec<Field>),
    AddPartitionField(String, Transform),
    DropPartitionField(String, Transform),
    Partition(Vec<(String, Transform)>),
    Move(Name, Option<String>),
    AddKey(Vec<String>, KeyMode),
    DropKey,
    AddCheck(Check),
    DropCheck(String),
    AddBloomFilter(String, String),
    DropBloomFilter(String),
}

trait Describe: Fn(&mut Field) + Send + Sync {}

impl<F: Fn(&mut Field) + Send + Sync> Describe for F {}

impl std::fmt::Debug for dyn Describe {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("…")
    }
}

impl Alteration {
    /// Adds a last column. The rows so far get `default`, and so do those of writes that leave it out.
    pub fn add_column(field: Field, default: Option<Literal>) -> Self {
        Self(Step::Add(Vec::new(), field, default))
    }

    /// Adds a last field to the struct at `path`. The structs so far get `default`.
    pub fn add_field(path: impl Into<Name>, field: Field, default: Option<Literal>) -> Self {
        Self(Step::Add(path.into().parts().to_vec(), field, default))
    }

    /// Drops a column or a struct's field. A later one of the same name does not get its values.
    pub fn drop_column(path: impl Into<Name>) -> Self {
        Self(Step::Drop(path.into()))
    }

    /// Renames a column or a struct's field.
    pub fn rename_column(path: impl Into<Name>, name: impl Into<String>) -> Self {
        Self(Step::Rename(path.into(), name.into()))
    }

    /// Changes a type to a longer integer, DOUBLE, a decimal of more digits and as many places, or longer text.
    pub fn widen_column(path: impl Into<Name>, data_type: Type) -> Self {
        Self(Step::Widen(path.into(), data_type))
    }

    /// Divides new files by one more field.
    pub fn add_partition_field(column: impl Into<String>, transform: Transform) -> Self {
        Self(Step::AddPartitionField(column.into(), transform))
    }

    /// Divides new files by one field less.
    pub fn drop_partition_field(column: impl Into<String>, transform: Transform) -> Self {
        Self(Step::DropPartitionField(column.into(), transform))
    }

    /// Divides new files by these fields, and into the same buckets as before.
    pub fn partition_by(fields: impl IntoIterator<Item = (impl Into<String>, Transform)>) -> Self {
        Self(Step::Partition(
            fields.into_iter().map(|(column, transform)| (column.into(), transform)).collect(),
        ))
    }

    /// Gives a table a primary key. This reads the key's columns, and builds the index.
    pub fn add_primary_key(columns: impl IntoIterator<Item = impl Into<String>>, mode: KeyMode) -> Self {
        Self(Step::AddKey(columns.into_iter().map(Into::into).collect(), mode))
    }

    /// Takes the primary key and its index from a table. The key's columns stay NOT NULL.
    pub fn drop_primary_key() -> Self {
        Self(Step::DropKey)
    }

    /// Drops a CHECK constraint.
    pub fn drop_check(name: impl Into<String>) -> Self {
        Self(Step::DropCheck(name.into()))
    }

    /// Forbids NULL in a column, which must have none.
    pub fn set_not_null(column: impl Into<String>) -> Self {
        Self::describe_column(vec![column.into()], |field| field.refuses_new_nulls = field.nullable)
    }

    /// Moves a column or a struct's field behind its sibling `after`, or without one to the front.
    pub fn move_column(path: impl Into<Name>, after: Option<String>) -> Self {
        Self(Step::Move(path.into(), after))
    }

    pub(crate) fn add_check(check: Check) -> Self {
        Self(Step::AddCheck(check))
    }

    /// Gives `column` Bloom filters in new files.
    pub fn add_bloom_filter(name: impl Into<String>, column: impl Into<String>) -> Self {
        Self(Step::AddBloomFilter(name.into(), column.into()))
    }

    /// Leaves a Bloom filter out of new files.
    pub fn drop_bloom_filter(name: impl Into<String>) -> Self {
        Self(Step::DropBloomFilter(name.into()))
    }

    pub(crate) fn describe_column(
        path: impl Into<Name>,
        change: impl Fn(&mut Field) + Send + Sync + 'static,
    ) -> Self {
        Self(Step::Describe(path.into(), Arc::new(change)))
    }

    pub(crate) fn set_columns(fields: Vec<Field>) -> Self {
        Self(Step::Become(fields))
    }

    /// What the history calls it.
    pub(crate) fn operation(&self) -> &'static str {
        match self.0 {
            Step::Add(..) => "ADD COLUMN",
            Step::Drop(_) => "DROP COLUMN",
            Step::Rename(..) => "RENAME COLUMN",
            Step::Widen(..) | Step::Describe(..) | Step::Become(_) | Step::Move(..) => "ALTER COLUMN",
            Step::DropKey => "DROP PRIMARY KEY",
            Step::AddCheck(_) => "ADD CONSTRAINT",
            Step::DropCheck(_) => "DROP CONSTRAINT",
            Step::AddPartitionField(..) | Step::DropPartitionField(..) | Step::Partition(_) => {
                "SET PARTITIONING"
            }
            Step::AddKey(..) => "ADD PRIMARY KEY",
            Step::AddBloomFilter(..) => "CREATE INDEX",
            Step::DropBloomFilter(_) => "DROP INDEX",
        }
    }

    pub(crate) fn apply(&self, object: &mut Object) -> Result<()> {
        let Kind::Table(table) = &mut object.kind else { return Err(Error::invalid("it is no table")) };
        let column = |key: &'static str| {
            Some(table.schema.field(object.properties.get(key)?).map(|field| (key, field.id)))
        };
        let named = COLUMN_PROPERTIES.into_iter().filter_map(column).collect::<Result<Vec<_>>>()?;
        match &self.0 {
            Step::AddKey(columns, mode) => add_key(table, columns, *mode)?,
            Step::DropKey => {
                table.key.take().ok_or_else(|| Error::not_found("it has no primary key"))?;
            }
            Step::AddCheck(check) => add_check(table, check)?,
            Step::DropCheck(name) => {
                let position = table.checks.iter().position(|check| same_name(&check.name, name));
                table.checks.remove(
                    position.ok_or_else(|| Error::not_found(format!("constraint {name} does not exist")))?,
                );
            }
            Step::AddBloomFilter(name, column) => add_bloom_filter(table, name, column)?,
            Step::DropBloomFilter(name) => {
                let position = table.bloom_filters.iter().position(|filter| same_name(&filter.name, name));
                table.bloom_filters.remove(
                    position.ok_or_else(|| Error::not_found(format!("index {name} does not exist")))?,
                );
            }
            Step::AddPartitionField(..) | Step::DropPartitionField(..) | Step::Partition(_) => {
                self.repartition(table)?
            }
            _ => self.change_columns(table, &named)?,
        }
        // Their columns may have been renamed.
        for (key, id) in named {
            object.properties.insert(key.to_owned(), table.schema.field_of(id)?.name.clone());
        }
        check_names(&table.schema)
    }

    fn repartition(&self, table: &mut TableDefinition) -> Result<()> {
        let spec = table.current_spec()?;
        let mut fields: Vec<Partitioner> =
            spec.fields.iter().map(|field| (field.sources.clone(), field.transform)).collect();
        let buckets = spec.buckets.clone().map(|field| (field.sources, field.transform));
        let named = |column: &String, transform: &Transform| {
            partitioner(&table.schema, std::slice::from_ref(column), *transform)
        };
        match &self.0 {
            Step::AddPartitionField(column, transform) => fields.push(named(column, transform)?),
            Step::DropPartitionField(column, transform) => {
                let dropped = named(column, transform)?;
                let missing = || {
                    Error::not_found(format!("there is no partition field {column}{}", transform.suffix()))
                };
                fields.remove(fields.iter().position(|field| *field == dropped).ok_or_else(missing)?);
            }
            Step::Partition(all) => {
                fields =
                    all.iter().map(|(column, transform)| named(column, transform)).collect::<Result<_>>()?
            }
            _ => {}
        }
        add_spec(table, fields, buckets)
    }

    fn change_columns(&self, table: &mut TableDefinition, named: &[(&str, FieldId)]) -> Result<()> {
        let mut root = Field::new("", Type::Struct(table.schema.fields().to_vec()));
        match &self.0 {
            Step::Add(path, field, default) => {
                if field.generated.is_some() {
                    return Err(Error::unsupported(
                        "adding a generated column (the rows so far would lack its values)",
                    ));
                }
                let mut field = with_default(field, default.as_ref())?;
                Schema::number(&mut field, &mut table.last_field_id);
                members(&mut root, path)?.push(field);
            }
            Step::Become(fields) => {
                for column in table
                    .schema
                    .fields()
                    .iter()
                    .filter(|column| fields.iter().all(|field| field.id != column.id))
                {
                    check_droppable(table, column.id, named).map_err(|why| {
                        Error::invalid(format!("column {} cannot be dropped: {why}", column.name))
                    })?;
                }
                root.data_type = Type::Struct(successor::fields(table, fields)?);
                table.bloom_filters.retain(|filter| fields.iter().any(|field| field.id == filter.field));
                table.last_field_id = table.last_field_id.max(Schema::of(fields.iter().cloned()).last_id());
            }
            Step::Drop(path) => {
                let id = find(&mut root, path.parts())?.id;
                check_droppable(table, id, named)
                    .map_err(|why| Error::invalid(format!("column {path} cannot be dropped: {why}")))?;
                members(&mut root, parent(path))?.retain(|field| field.id != id);
                table.bloom_filters.retain(|filter| filter.field != id);
            }
            Step::Rename(path, name) => {
                members(&mut root, parent(path))?;
                find(&mut root, path.parts())?.name = name.clone();
            }
            Step::Move(path, after) => {
                let moved = find(&mut root, path.parts())?.clone();
                members(&mut root, parent(path))?.retain(|field| field.id != moved.id);
                let sibling = |name: &String| {
                    Ok::<_, Error>(find(&mut root, &[parent(path), std::slice::from_ref(name)].concat())?.id)
                };
                let after = after.as_ref().map(sibling).transpose()?;
                let fields = members(&mut root, parent(path))?;
                let place =
                    fields.iter().position(|field| Some(field.id) == after).map_or(0, |before| before + 1);
                fields.insert(place, moved);
            }
            Step::Widen(path, wider) => widen(&mut find(&mut root, path.parts())?.data_type, wider)
                .map_err(|error| error.within(format!("column {path}")))?,
            Step::Describe(path, change) => {
                let field = find(&mut root, path.parts())?;
                change(field);
                if field.generated.is_some() && field.default.is_some() {
                    return Err(Error::invalid(format!("column {path} is generated, and takes no DEFAULT")));
                }
                if field.nullable && table.key.as_ref().is_some_and(|key| key.fields.contains(&field.id)) {
                    return Err(Error::invalid(format!(
                        "column {path} is part of the primary key, and stays NOT NULL"
                    )));
                }
            }
            _ => {}
        }
        let schema = Schema::checked(std::mem::take(members(&mut root, &[])?))?;
        check_formulas_hold(table, &schema)?;
        table.schema = schema;
        Ok(())
    }
}

/// Refuses the new columns `schema` if they change the name or the type of one that a formula reads or fills.
fn check_formulas_hold(table: &TableDefinition, schema: &Schema) -> Result<()> {
    let mut users = Vec::from_iter(
        table.checks.iter().map(|check| (format!("the constraint {}", check.name), &check.formula)),
    );
    for field in schema.fields() {
        if let Some(Generated::Formula(formula)) = field.generated.as_deref() {
            if table.schema.field_of(field.id).is_ok_and(|old| old.data_type != field.data_type) {
                return Err(Error::invalid(format!(
                    "column {} is generated, and keeps its type",
                    field.name
                )));
            }
            users.push((format!("the generated column {}", field.name), formula));
        }
    }
    for (user, formula) in users {
        for name in &formula.columns {
            let old = table.schema.field(name)?;
            let is_same =
                |new: &Field| new.name == old.name && new.data_type.to_arrow() == old.data_type.to_arrow();
            if !schema.field_of(old.id).is_ok_and(is_same) {
                return Err(Error::invalid(format!("column {name} is read by {user}; drop that first")));
            }
        }
    }
    Ok(())
}

fn parent(path: &Name) -> &[String] {
    path.parts().split_last().map_or(&[], |(_, parent)| parent)
}

fn find<'a>(mut field: &'a mut Field, path: &[String]) -> Result<&'a mut Field> {
    for (depth, name) in path.iter().enumerate() {
        let names =
            field.data_type.children().iter().map(|child| child.name.as_str()).collect::<Vec<_>>().join(", ");
        let missing = || match names.is_empty() {
            true => Error::invalid(format!("column {} has no parts", path[..depth].join("."))),
            false => Error::invalid(format!(
                "there is no column {}; the columns there are {names}",
                path[..=depth].join(".")
            )),
        };
        field = field
            .data_type
            .children_mut()
            .into_iter()
            .find(|child| same_name(&child.name, name))
            .ok_or_else(missing)?;
    }
    Ok(field)
}

fn members<'a>(root: &'a mut Field, path: &[String]) -> Result<&'a mut Vec<Field>> {
    for depth in 0..path.len() {
        // Other fields would make other keys, of which some might be the same.
        if matches!(find(root, &path[..depth])?.data_type, Type::Map(..)) && same_name(&path[depth], "key") {
            return Err(Error::invalid(format!(
                "column {}: the key of a map keeps its fields",
                path[..depth].join(".")
            )));
        }
    }
    match &mut find(root, path)?.data_type {
        Type::Struct(fields) => Ok(fields),
        other => Err(Error::invalid(format!("column {} is {other}, and no struct", path.join(".")))),
    }
}

fn with_default(field: &Field, default: Option<&Literal>) -> Result<Field> {
    let mut field = field.clone();
    let Some(value) =
        default.cloned().map(Literal::into_array).filter(|value| value.logical_null_count() == 0)
    else {
        let refusal = Error::invalid(format!("column {}: a new NOT NULL column needs a DEFAULT", field.name));
        return if field.nullable { Ok(field) } else { Err(refusal) };
    };
    let value = Conformer::new(&Schema::new([field.clone()])?)
        .conform(&RecordBatch::try_from_iter([(&field.name, value)])?)?;
    let nested = || {
        Error::unsupported(format!(
            "column {}: a DEFAULT for a new column of {}",
            field.name, field.data_type
        ))
    };
    field.initial_default = Some(Datum::from_array(value.column(0), 0).ok_or_else(nested)?);
    if field.default.is_none() {
        let text = lakebed_format::convert::convert(value.column(0), &Type::String.to_arrow()).ok();
        let text = text
            .as_ref()
            .map(|text| arrow::array::AsArray::as_string_view(text).value(0).replace('\'', "''"));
        (field.default, field.write_default) =
            (text.map(|text| format!("'{text}'")), field.initial_default.clone());
    }
    Ok(field)
}

fn check_droppable(table: &TableDefinition, id: FieldId, named: &[(&str, FieldId)]) -> Result<(), String> {
    if let Some((key, _)) = named.iter().find(|(_, field)| *field == id) {
        return Err(format!("it is the {key}"));
    }
    let spec = table.specs.last();
    let uses = [
        (table.key.iter().any(|key| key.fields.contains(&id)), "it is part of the primary key"),
        (
            spec.iter().flat_map(|spec| &spec.fields).any(|field| field.sources.contains(&id)),
            "the table is partitioned by it; drop the partition field first",
        ),
        (
            spec.iter().flat_map(|spec| &spec.buckets).any(|field| field.sources.contains(&id)),
            "the table is clustered by it",
        ),
        (table.sort.iter().any(|sort| sort.field == id), "the table is sorted by it"),
    ];
    uses.into_iter().find(|(is_used, _)| *is_used).map_or(Ok(()), |(_, why)| Err(why.to_owned()))
}

/// Widens the leaves of `stored`, whose parts keep their ids.
fn widen(stored: &mut Type, wider: &Type) -> Result<()> {
    let refusal =
        Error::invalid(format!("{stored} cannot become {wider}: a type can only be widened within its kind"));
    if !stored.is_nested() {
        return stored.widens_to(wider).then(|| *stored = wider.clone()).ok_or(refusal);
    }
    let (parts, wider_parts) = (stored.children(), wider.children());
    let is_alike = std::mem::discriminant(stored) == std::mem::discriminant(wider)
        && parts.len() == wider_parts.len()
        && parts.iter().zip(&wider_parts).all(|(part, wider)| same_name(&part.name, &wider.name));
    is_alike.then_some(()).ok_or(refusal)?;
    stored
        .children_mut()
        .into_iter()
        .zip(wider_parts)
        .try_for_each(|(part, wider)| widen(&mut part.data_type, &wider.data_type))
}
