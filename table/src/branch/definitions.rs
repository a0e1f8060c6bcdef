//! An object that both sides have, with the changes of both. Each of its aspects is decided by itself.

use std::collections::BTreeMap;

use lakebed_format::{FieldId, Result, Schema, SortField};
use lakebed_txlog::{BloomFilter, Derivation, Kind, Object, PrimaryKey, TableDefinition};

use super::columns::{Columns, describe_changes};
use super::conflict::{Resolver, Sides};
use crate::options::add_spec;
use crate::properties::{COLUMN_PROPERTIES, Settings};

/// `object` without what each side keeps for itself: its tags, and how far its refreshes have come.
pub(super) fn essence(object: &Object) -> Object {
    let mut object = object.clone();
    if let Kind::Table(table) = &mut object.kind {
        table.tags.clear();
        // Without the columns and the partitionings that were added and dropped again.
        table.last_field_id = FieldId::default();
        table.specs.drain(..table.specs.len().saturating_sub(1));
    }
    object.spellings.clear();
    object.derivation_mut().into_iter().for_each(|derivation| {
        forget_sources(derivation);
        derivation.refresh = Default::default();
    });
    object
}

/// Makes the next refresh compute all rows anew. Versions of one branch mean nothing on another.
pub(crate) fn forget_sources(derivation: &mut Derivation) {
    (derivation.plan, derivation.offsets) = (None, BTreeMap::new());
}

/// The merged object, and its columns if it is a table.
pub(super) fn merged(sides: Sides<&Object>, resolver: &mut Resolver) -> (Object, Option<Columns>) {
    let mut object = sides.trunk.clone();
    (object.parent, object.name) =
        resolver.pick("its name", sides.map(|object| (object.parent, object.name.clone())));
    object.comment = resolver.pick("its comment", sides.map(|object| &object.comment)).clone();
    let (Some(base), Some(trunk), Some(branch)) =
        (sides.base.as_table(), sides.trunk.as_table(), sides.branch.as_table())
    else {
        object.properties = resolver.pick_each("property", sides.map(|object| &object.properties));
        // Where a stream stands is decided apart from this.
        if !matches!(object.kind, Kind::Stream(_)) {
            object.kind = resolver.pick("its definition", sides.map(|object| &object.kind)).clone();
        }
        return (object, None);
    };
    let tables = Sides { base, trunk, branch };
    let columns = Columns::new(tables, resolver);
    let table = merged_table(tables, &columns, resolver);
    let properties =
        |object: &Object, new_id: &dyn Fn(FieldId) -> FieldId| properties_in(object, &table.schema, new_id);
    let base = properties(sides.base, &|id| id);
    let (trunk, branch) =
        (properties(sides.trunk, &|id| id), properties(sides.branch, &|id| columns.merged_id(id)));
    object.properties = resolver.pick_each("property", Sides { base: &base, trunk: &trunk, branch: &branch });
    if let Err(error) = Settings::of(&object.properties, &table) {
        resolver.refuse(format_args!("the properties do not suit the merged table: {error}"));
    }
    object.kind = Kind::Table(table);
    (object, Some(columns))
}

/// The properties of a table, with the names that the columns in them have in `merged`.
fn properties_in(
    object: &Object,
    merged: &Schema,
    new_id: &dyn Fn(FieldId) -> FieldId,
) -> BTreeMap<String, String> {
    let mut properties = object.properties.clone();
    for key in COLUMN_PROPERTIES {
        let column = object
            .as_table()
            .zip(properties.get(key))
            .and_then(|(table, name)| table.schema.field(name).ok());
        if let Some(column) = column {
            // A column that is gone gets a name that no other can have, so that it is noticed.
            let name = merged.field_of(new_id(column.id)).map(|field| field.name.clone());
            properties.insert(key.to_owned(), name.unwrap_or_else(|_| format!("{} (dropped)", column.name)));
        }
    }
    properties
}

/// `table` with the merged ids of its columns wherever it names one, apart from the columns themselves.
fn renumbered(table: &TableDefinition, columns: &Columns) -> TableDefinition {
    let mut table = table.clone();
    let specs = table.specs.iter_mut().flat_map(|spec| spec.fields.iter_mut().chain(&mut spec.buckets));
    let ids = specs
        .flat_map(|field| &mut field.sources)
        .chain(table.key.iter_mut().flat_map(|key| &mut key.fields))
        .chain(table.sort.iter_mut().map(|sort| &mut sort.field))
        .chain(table.bloom_filters.iter_mut().map(|filter| &mut filter.field));
    ids.for_each(|id| *id = columns.merged_id(*id));
    table
}

/// The merged entries of a list of named things, in the order in which the trunk and then the branch have them.
fn pick_named<T: Clone + PartialEq>(
    what: &str,
    lists: Sides<&Vec<T>>,
    name: impl Fn(&T) -> &str,
    resolver: &mut Resolver,
) -> Vec<T> {
    let key = |entry: &T| name(entry).to_lowercase();
    let maps = lists.map(|list| BTreeMap::from_iter(list.iter().map(|entry| (key(entry), entry.clone()))));
    let mut picked =
        resolver.pick_each(what, Sides { base: &maps.base, trunk: &maps.trunk, branch: &maps.branch });
    lists.trunk.iter().chain(lists.branch).filter_map(|entry| picked.remove(&key(entry))).collect()
}

fn merged_table(
    tables: Sides<&TableDefinition>,
    columns: &Columns,
    resolver: &mut Resolver,
) -> TableDefinition {
    let branch = renumbered(tables.branch, columns);
    let sides = Sides { branch: &branch, ..tables };
    let key = resolver.pick("the primary key", sides.map(|table| table.key.clone()));
    let mut fields = columns.fields.clone();
    for field in fields.iter_mut().filter(|field| key.iter().any(|key| key.fields.contains(&field.id))) {
        (field.nullable, field.refuses_new_nulls) = (false, false);
    }
    let mut table = TableDefinition {
        schema: Schema::of(fields),
        last_field_id: columns.last_field_id,
        sort: resolver.pick("the order of rows", sides.map(|table| table.sort.clone())),
        key,
        bloom_filters: pick_named(
            "index",
            sides.map(|table| &table.bloom_filters),
            |filter| &filter.name,
            resolver,
        ),
        checks: pick_named("constraint", sides.map(|table| &table.checks), |check| &check.name, resolver),
        ..tables.trunk.clone()
    };
    table.bloom_filters.retain(|BloomFilter { field, .. }| table.schema.field_of(*field).is_ok());
    if let Err(error) = merge_partitioning(&mut table, sides, resolver) {
        resolver.refuse(error);
    }
    if let (Some(base), Some(trunk), Some(branch)) =
        (&sides.base.derivation, &mut table.derivation, &sides.branch.derivation)
    {
        let schedule = |derivation: &Derivation| {
            (derivation.interval_micros, derivation.is_suspended, derivation.may_answer)
        };
        let picked = resolver
            .pick("its schedule", Sides { base: &**base, trunk: &**trunk, branch: &**branch }.map(schedule));
        (trunk.interval_micros, trunk.is_suspended, trunk.may_answer) = picked;
    }
    refuse_lost_columns(&table, tables, columns, resolver);
    table
}

fn merge_partitioning(
    table: &mut TableDefinition,
    sides: Sides<&TableDefinition>,
    resolver: &mut Resolver,
) -> Result<()> {
    let partitioning = |table: &TableDefinition| {
        let spec = table.specs.last().cloned().unwrap_or_default();
        let fields = Vec::from_iter(spec.fields.into_iter().map(|field| (field.sources, field.transform)));
        (fields, spec.buckets.map(|field| (field.sources, field.transform)))
    };
    let (fields, buckets) = resolver.pick("the partitioning", sides.map(partitioning));
    add_spec(table, fields, buckets)
}

/// Notes a conflict for each part of `table` that needs a column which the other side has dropped or changed.
fn refuse_lost_columns(
    table: &TableDefinition,
    sides: Sides<&TableDefinition>,
    columns: &Columns,
    resolver: &mut Resolver,
) {
    let partitions = table.specs.last().into_iter().flat_map(|spec| spec.all_fields());
    let uses = [
        ("the primary key", Vec::from_iter(table.key.iter().flat_map(|PrimaryKey { fields, .. }| fields))),
        ("the partitioning", partitions.flat_map(|field| &field.sources).collect()),
        ("the order of rows", table.sort.iter().map(|SortField { field, .. }| field).collect()),
    ];
    for (user, _) in uses.iter().filter(|(_, ids)| ids.iter().any(|id| table.schema.field_of(**id).is_err()))
    {
        resolver.refuse(format_args!("{user} needs a column that one side has dropped"));
    }
    for check in &table.checks {
        let is_of_trunk = sides.trunk.checks.contains(check);
        let is_intact = |name: &String| {
            let Ok(old) = (if is_of_trunk { sides.trunk } else { sides.branch }).schema.field(name) else {
                return false;
            };
            let new = table.schema.field_of(if is_of_trunk { old.id } else { columns.merged_id(old.id) });
            new.is_ok_and(|new| new.name == old.name && new.data_type.to_arrow() == old.data_type.to_arrow())
        };
        if let Some(name) = check.formula.columns.iter().find(|name| !is_intact(name)) {
            resolver.refuse(format_args!(
                "the constraint {} reads column {name}, which one side has changed",
                check.name
            ));
        }
    }
}

/// What has happened to the definition `base` on its way to `now`, for people. Names and places are left out.
pub(super) fn describe(base: &Object, now: &Object) -> Vec<String> {
    let mut changes = Vec::new();
    let mut aspects =
        vec![(base.comment != now.comment, "comment"), (base.properties != now.properties, "properties")];
    match (&essence(base).kind, &essence(now).kind) {
        (Kind::Table(old), Kind::Table(new)) => {
            let [before, after] = [old, new].map(|table| Vec::from_iter(table.schema.fields()));
            changes = describe_changes("", &before, &after);
            aspects.extend([
                (old.key != new.key, "primary key"),
                (old.specs != new.specs, "partitioning"),
                (old.sort != new.sort, "order of rows"),
                (old.checks != new.checks, "constraints"),
                (old.bloom_filters != new.bloom_filters, "indexes"),
                (old.derivation != new.derivation, "schedule"),
            ]);
        }
        (Kind::Stream(old), Kind::Stream(new)) => aspects.push((old != new, "offset")),
        (old, new) => aspects.push((old != new, "definition")),
    }
    changes.extend(
        aspects
            .into_iter()
            .filter(|(is_changed, _)| *is_changed)
            .map(|(_, aspect)| format!("{aspect} changed")),
    );
    changes
}
