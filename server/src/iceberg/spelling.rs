//! Iceberg tells letter case apart in the keys of properties and the names of tags, and the lake does not.
//! The lake keeps them in lower case with a note of the engine's spelling, and refuses two that differ in
//! letter case alone.

use std::collections::BTreeMap;

use lakebed_format::{Error, Result};
use lakebed_table::engine::{EngineTable, EngineTransaction};
use lakebed_table::{Name, Table, Transaction, Version};
use lakebed_txlog::{Action, Object, Spelling};

fn clash(what: &str, name: &str, other: &str) -> Error {
    Error::invalid(format!(
        "the {what} {name} differs from {other} only in letter case, which the lake ignores"
    ))
}

/// Removes a property, and returns whether it was there.
pub(crate) fn remove_property(object: &mut Object, key: &str) -> bool {
    if object.spelling(Spelling::Property(key)).is_some_and(|spelled| spelled != key) {
        return false;
    }
    object.set_spelling(Spelling::Property(key), None);
    object.properties.remove(&key.to_lowercase()).is_some()
}

pub(crate) fn set_properties<'a>(
    object: &mut Object,
    properties: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> Result<()> {
    let mut given = BTreeMap::new();
    for (key, value) in properties {
        let lower = key.to_lowercase();
        let stored =
            object.spelling(Spelling::Property(key)).filter(|_| object.properties.contains_key(&lower));
        if let Some(other) = given.insert(lower.clone(), key.as_str()).or(stored).filter(|other| other != key)
        {
            return Err(clash("property", key, other));
        }
        object.set_spelling(Spelling::Property(key), (lower != *key).then_some(key));
        object.properties.insert(lower, value.clone());
    }
    Ok(())
}

/// The name under which engines see the tag that `tag` names in the lake, if there is one.
fn shown_tag<'a>(table: &'a Table, tag: &str) -> Option<&'a str> {
    let (lower, _) = table.tags().get_key_value(&tag.to_lowercase())?;
    Some(table.object().spelling(Spelling::Tag(tag)).unwrap_or(lower))
}

/// Refuses a name that a tag of `table` cannot have.
pub(crate) fn check_tag(table: &Table, tag: &str) -> Result<()> {
    match shown_tag(table, tag) {
        Some(shown) if shown != tag => Err(clash("tag", tag, shown)),
        _ => Transaction::check_tag_name(tag),
    }
}

/// Points a tag at `version`, or with `None` drops it.
pub(crate) fn set_tag(
    transaction: &mut Transaction,
    name: &Name,
    tag: &str,
    version: Option<Version>,
) -> Result<()> {
    let table = transaction.table(name)?;
    if version.is_some() {
        check_tag(&table, tag)?;
    }
    if shown_tag(&table, tag) == Some(tag) {
        transaction.drop_tag(name, tag)?;
    }
    let Some(version) = version else { return Ok(()) };
    transaction.create_tag(name, tag, version)?;
    change_object(transaction, name, "CREATE TAG", |object| {
        object.set_spelling(Spelling::Tag(tag), (tag.to_lowercase() != tag).then_some(tag));
        Ok(())
    })
}

/// Alters a table, unless `change` leaves it as it is.
pub(crate) fn change_object(
    transaction: &mut Transaction,
    name: &Name,
    operation: &str,
    change: impl FnOnce(&mut Object) -> Result<()>,
) -> Result<()> {
    let table = transaction.table(name)?;
    let mut object = table.object().clone();
    change(&mut object)?;
    if object == *table.object() { Ok(()) } else { transaction.push(operation, vec![Action::Alter(object)]) }
}
