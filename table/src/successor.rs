//! The columns that another engine asks for, as a change of a table's own. What Iceberg has no word
//! for, such as a length or a default in SQL, is kept.

use std::collections::BTreeSet;

use lakebed_format::{Error, Field, FieldId, Result, Type};
use lakebed_iceberg::schema::primitive_name;
use lakebed_txlog::TableDefinition;

pub(crate) fn fields(table: &TableDefinition, wanted: &[Field]) -> Result<Vec<Field>> {
    let fields = members(table.schema.fields(), wanted, table.last_field_id, &mut BTreeSet::new())?;
    match fields
        .iter()
        .find(|field| field.nullable && table.key.iter().any(|key| key.fields.contains(&field.id)))
    {
        Some(field) => Err(Error::invalid(format!(
            "column {} is part of the primary key, and cannot be optional",
            field.name
        ))),
        None => Ok(fields),
    }
}

fn members(
    old: &[Field],
    wanted: &[Field],
    last: FieldId,
    seen: &mut BTreeSet<FieldId>,
) -> Result<Vec<Field>> {
    let member = |wanted: &Field| {
        match old.iter().find(|old| old.id == wanted.id) {
            Some(old) => changed(old, wanted, last, seen),
            None if !wanted.nullable && wanted.initial_default.is_none() => {
                Err(Error::invalid("a new one must be optional, or have a default"))
            }
            None => check_new(wanted, last, seen).map(|()| wanted.clone()),
        }
        .map_err(|error| error.within(format!("column {}", wanted.name)))
    };
    wanted.iter().map(member).collect()
}

fn check_new(field: &Field, last: FieldId, seen: &mut BTreeSet<FieldId>) -> Result<()> {
    if field.id <= last || lakebed_format::lineage::is_reserved(field.id) || !seen.insert(field.id) {
        return Err(Error::invalid(format!("the field id {} is taken", field.id.0)));
    }
    field.data_type.children().into_iter().try_for_each(|part| check_new(part, last, seen))
}

fn changed(old: &Field, wanted: &Field, last: FieldId, seen: &mut BTreeSet<FieldId>) -> Result<Field> {
    if old.id != wanted.id || !seen.insert(old.id) || (old.nullable && !wanted.nullable) {
        return Err(Error::invalid("a field keeps its one id, and cannot become required"));
    }
    let mut field = old.clone();
    field.data_type = match (&old.data_type, &wanted.data_type) {
        (Type::Struct(old), Type::Struct(wanted)) => Type::Struct(members(old, wanted, last, seen)?),
        (Type::Array(old), Type::Array(wanted)) => Type::Array(Box::new(changed(old, wanted, last, seen)?)),
        (Type::Map(key, value), Type::Map(new_key, new_value)) => Type::Map(
            Box::new(changed(key, new_key, last, seen)?),
            Box::new(changed(value, new_value, last, seen)?),
        ),
        (old, new) if !old.is_nested() && !new.is_nested() && primitive_name(old) == primitive_name(new) => {
            old.clone()
        }
        (old, new) if old.widens_to(new) => new.clone(),
        (old, new) => return Err(Error::invalid(format!("{old} cannot become {new}"))),
    };
    (field.name, field.nullable, field.comment) =
        (wanted.name.clone(), wanted.nullable, wanted.comment.clone());
    if wanted.write_default.is_some() && old.generated.is_none() && wanted.write_default != old.write_default
    {
        (field.default, field.write_default) = (None, wanted.write_default.clone());
    }
    Ok(field)
}
