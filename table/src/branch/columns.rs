//! The columns of a table after a merge. Both sides number their new fields from the same id on, so those of the branch
//! get other ids on the trunk.

use std::collections::{BTreeMap, BTreeSet};

use lakebed_format::{Field, FieldId, Schema, Type, same_name};
use lakebed_txlog::TableDefinition;

use super::conflict::{OnConflict, Resolver, Sides};

/// No table has a field with this bit in its id, so such a field is read as its initial default.
const ABSENT: u32 = 1 << 30;

/// The merged columns, and how each side's rows are read as these.
pub(crate) struct Columns {
    pub fields: Vec<Field>,
    pub last_field_id: FieldId,
    /// The ids of the fields that the branch started with.
    common: BTreeSet<FieldId>,
    /// By their merged ids, the ids that the branch has for the fields that it has added.
    added: BTreeMap<FieldId, FieldId>,
    /// The greatest id that the table had given when the branch started.
    last_common_id: FieldId,
}

fn with_id(fields: &[Field], id: FieldId) -> Option<&Field> {
    fields.iter().find(|field| field.id == id)
}

fn ids_within(field: &Field) -> Vec<FieldId> {
    [field.id].into_iter().chain(field.data_type.children().into_iter().flat_map(ids_within)).collect()
}

fn with_ids(field: &Field, new_id: &impl Fn(FieldId) -> FieldId) -> Field {
    let mut field = field.clone();
    field.id = new_id(field.id);
    field.data_type.children_mut().into_iter().for_each(|child| *child = with_ids(child, new_id));
    field
}

impl Columns {
    pub(super) fn new(tables: Sides<&TableDefinition>, resolver: &mut Resolver) -> Self {
        let mut columns = Self {
            fields: Vec::new(),
            last_field_id: tables.trunk.last_field_id,
            common: tables.base.schema.fields().iter().flat_map(ids_within).collect(),
            added: BTreeMap::new(),
            last_common_id: tables.base.last_field_id,
        };
        columns.fields = columns.members("", tables.map(|table| table.schema.fields()), resolver);
        columns
    }

    /// The merged id of one of the branch's fields.
    pub fn merged_id(&self, on_branch: FieldId) -> FieldId {
        self.added.iter().find(|(_, own)| **own == on_branch).map_or(on_branch, |(merged, _)| *merged)
    }

    /// Whether the branch has brought back a field from before its start. Rows that it has not changed then have values there.
    pub(super) fn has_restored_fields(&self) -> bool {
        self.added.values().any(|on_branch| *on_branch <= self.last_common_id)
    }

    /// Whether the branch has the merged field `id`.
    pub fn is_on_branch(&self, id: FieldId) -> bool {
        self.common.contains(&id) || self.added.contains_key(&id)
    }

    /// The merged columns under the ids that each side has for them.
    pub(super) fn of_sides(&self) -> Sides<Vec<Field>> {
        let of_base = |id: FieldId| if self.common.contains(&id) { id } else { FieldId(id.0 | ABSENT) };
        let read = |new_id: &dyn Fn(FieldId) -> FieldId| {
            let mut fields = Vec::from_iter(self.fields.iter().map(|field| with_ids(field, &new_id)));
            fields.iter_mut().for_each(|field| field.nullable = true);
            fields
        };
        Sides {
            base: read(&of_base),
            trunk: read(&|id| id),
            branch: read(&|id| self.added.get(&id).copied().unwrap_or_else(|| of_base(id))),
        }
    }

    /// The merged columns as the branch's rows are read.
    pub fn of_branch(&self) -> Vec<Field> {
        self.of_sides().branch
    }

    /// The merged columns as the trunk's rows are read.
    pub fn of_trunk(&self) -> Vec<Field> {
        self.of_sides().trunk
    }

    /// The columns of the table, or the fields of the struct whose path is `prefix`.
    fn members(&mut self, prefix: &str, sides: Sides<&[Field]>, resolver: &mut Resolver) -> Vec<Field> {
        let mut merged = Vec::new();
        for trunk in sides.trunk {
            match with_id(sides.base, trunk.id).map(|base| (base, with_id(sides.branch, trunk.id))) {
                None => merged.push(trunk.clone()),
                Some((base, Some(branch))) => {
                    merged.push(self.field(prefix, Sides { base, trunk, branch }, resolver))
                }
                Some((base, None)) if base == trunk => {}
                Some((base, None)) => resolver.requires(
                    OnConflict::KeepBranch,
                    format_args!(
                        "the branch has dropped column {prefix}{}, and main has altered it",
                        base.name
                    ),
                ),
            }
        }
        for branch in sides.branch {
            match with_id(sides.base, branch.id) {
                None => self.add(prefix, branch, &mut merged, resolver),
                Some(base) if base == branch || with_id(sides.trunk, base.id).is_some() => {}
                Some(base) => resolver.requires(
                    OnConflict::KeepMain,
                    format_args!(
                        "main has dropped column {prefix}{}, and the branch has altered it",
                        base.name
                    ),
                ),
            }
        }
        // The trunk's order stands, unless the branch has done more than add fields at the end.
        let places = sides.branch.iter().map(|field| sides.base.iter().position(|base| base.id == field.id));
        if !places.map(|place| place.unwrap_or(usize::MAX)).is_sorted() {
            let place = |id| sides.branch.iter().position(|field| self.merged_id(field.id) == id);
            merged.sort_by_key(|field| place(field.id).unwrap_or(usize::MAX));
        }
        for (position, field) in merged.iter().enumerate() {
            if merged[..position].iter().any(|earlier| same_name(&earlier.name, &field.name)) {
                resolver.refuse(format_args!(
                    "the two sides have different columns called {prefix}{}",
                    field.name
                ));
            }
        }
        merged
    }

    /// Adds a field that is new on the branch to `merged`. If the trunk has added just the same, the two are one.
    fn add(&mut self, prefix: &str, field: &Field, merged: &mut Vec<Field>, resolver: &mut Resolver) {
        let unnumbered = |field: &Field| with_ids(field, &|_| FieldId::default());
        let is_twin = |other: &&Field| !self.is_on_branch(other.id) && unnumbered(other) == unnumbered(field);
        let own = match merged.iter().find(is_twin) {
            Some(twin) => twin.clone(),
            None => {
                let mut own = field.clone();
                Schema::number(&mut own, &mut self.last_field_id);
                if !own.nullable && own.initial_default.is_none() || own.generated.is_some() {
                    resolver.refuse(format_args!(
                        "the rows of main have no value for column {prefix}{}",
                        own.name
                    ));
                }
                merged.push(own.clone());
                own
            }
        };
        self.added.extend(ids_within(&own).into_iter().zip(ids_within(field)));
    }

    fn field(&mut self, prefix: &str, sides: Sides<&Field>, resolver: &mut Resolver) -> Field {
        let path = format!("{prefix}{}", sides.base.name);
        let mut field = sides.trunk.clone();
        field.name =
            resolver.pick(format_args!("the name of column {path}"), sides.map(|field| &field.name)).clone();
        field.comment = resolver
            .pick(format_args!("the comment of column {path}"), sides.map(|field| &field.comment))
            .clone();
        let defaults = sides.map(|field| (field.default.clone(), field.write_default.clone()));
        (field.default, field.write_default) =
            resolver.pick(format_args!("the default of column {path}"), defaults);
        // Earlier rows of either side may have NULL in it, so it can only refuse new ones.
        let takes_null =
            resolver.pick(format_args!("whether column {path} takes NULL"), sides.map(Field::takes_null));
        field.nullable = sides.trunk.nullable || sides.branch.nullable;
        field.refuses_new_nulls = field.nullable && !takes_null;
        field.data_type = self.data_type(&path, sides.map(|field| &field.data_type), resolver);
        field
    }

    fn data_type(&mut self, path: &str, sides: Sides<&Type>, resolver: &mut Resolver) -> Type {
        let (prefix, mut merged) = (format!("{path}."), sides.trunk.clone());
        match (sides.base, sides.trunk, sides.branch) {
            (Type::Struct(base), Type::Struct(trunk), Type::Struct(branch)) => {
                merged = Type::Struct(self.members(&prefix, Sides { base, trunk, branch }, resolver));
            }
            (Type::Array(_), Type::Array(_), Type::Array(_))
            | (Type::Map(..), Type::Map(..), Type::Map(..)) => {
                for (position, part) in merged.children_mut().into_iter().enumerate() {
                    *part = self.field(&prefix, sides.map(|side| side.children()[position]), resolver);
                }
            }
            (base, trunk, branch)
                if branch.widens_to(trunk) && (branch == base || !trunk.widens_to(branch)) => {}
            (_, trunk, branch) if trunk.widens_to(branch) => merged = branch.clone(),
            (_, trunk, branch) => {
                resolver.refuse(format_args!("column {path} is {trunk} on main and {branch} on the branch"))
            }
        }
        merged
    }
}

/// What has happened to the columns `base` on their way to `now`, for people.
pub(super) fn describe_changes(prefix: &str, base: &[&Field], now: &[&Field]) -> Vec<String> {
    let dropped = base.iter().filter(|old| now.iter().all(|field| field.id != old.id));
    let mut changes = Vec::from_iter(dropped.map(|old| format!("column {prefix}{} dropped", old.name)));
    for field in now {
        let name = format!("{prefix}{}", field.name);
        let Some(old) = base.iter().find(|old| old.id == field.id) else {
            changes.push(format!("column {name} {} added", field.data_type));
            continue;
        };
        changes.extend(
            (old.name != field.name)
                .then(|| format!("column {prefix}{} renamed to {}", old.name, field.name)),
        );
        if field.data_type.is_nested() {
            changes.extend(describe_changes(
                &format!("{name}."),
                &old.data_type.children(),
                &field.data_type.children(),
            ));
        } else if old.data_type != field.data_type {
            changes.push(format!("column {name} changed from {} to {}", old.data_type, field.data_type));
        }
        let aspects = [
            (old.takes_null() != field.takes_null(), "NOT NULL"),
            (old.default != field.default, "default"),
            (old.comment != field.comment, "comment"),
        ];
        let aspects = aspects.into_iter().filter(|(is_changed, _)| *is_changed);
        changes.extend(aspects.map(|(_, aspect)| format!("{aspect} of column {name} changed")));
    }
    let places = now.iter().filter_map(|field| base.iter().position(|old| old.id == field.id));
    changes.extend((!places.is_sorted()).then(|| "order of columns changed".to_owned()));
    changes
}
