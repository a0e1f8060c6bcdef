//! USE, REFRESH, DROP and ALTER.

use lakebed_catalog::{Catalog, Need, SYSTEM_TABLES, functions};
use lakebed_format::{Error, Result, same_name};
use lakebed_plan::Planner;
use lakebed_syntax::{Change, ObjectKind, Path, Privileges};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineTransaction, INFORMATION_SCHEMA};
use lakebed_txlog::{Action, DEFAULT_NAME, Kind, Object};

use crate::output::Output;

/// The catalog and schema that USE moves to. A lone name is a schema, or else a catalog.
pub(crate) fn place(planner: &Planner, kind: Option<ObjectKind>, name: &Path) -> Result<[String; 2]> {
    let catalog = |name: &[String]| match name {
        [system] if planner.catalog.is_system(system) => Ok(system.to_lowercase()),
        _ => planner.catalog.find(ObjectKind::Catalog, name, Need::Sight).map(|catalog| catalog.name.clone()),
    };
    let schema = || match planner.catalog.name(name, 2).parts() {
        [first, last] if planner.catalog.is_system(first) => {
            let schema =
                SYSTEM_TABLES.into_iter().map(|[schema, _]| schema).find(|schema| same_name(schema, last));
            Ok([
                first.to_lowercase(),
                schema
                    .ok_or_else(|| Error::not_found(format!("schema {first}.{last} does not exist")))?
                    .to_owned(),
            ])
        }
        [first, last] if same_name(last, INFORMATION_SCHEMA) => {
            Ok([catalog(std::slice::from_ref(first))?, INFORMATION_SCHEMA.to_owned()])
        }
        [first, last] if let Some(external) = planner.catalog.external(first) => {
            Ok([external.name().to_owned(), external.database(last)?])
        }
        parts => {
            let schema = planner.catalog.find(ObjectKind::Schema, name, Need::Sight)?.name.clone();
            Ok([catalog(&parts[..1])?, schema])
        }
    };
    let whole_catalog = || catalog(name).map(|catalog| [catalog, DEFAULT_NAME.to_owned()]);
    match kind {
        Some(ObjectKind::Catalog) => whole_catalog(),
        Some(_) => schema(),
        None => schema().or_else(|error: Error| whole_catalog().map_err(|_| error)),
    }
}

pub(crate) fn refresh(catalog: &Catalog, kind: ObjectKind, name: &Path) -> Result<Output> {
    let full = catalog.name(name, kind.levels());
    match (catalog.external(&full.parts()[0]), &full.parts()[1..]) {
        (Some(external), path) if path.len() < kind.levels() => external.refresh(path)?,
        // Nothing of the lake's own is ever stale.
        _ => drop(catalog.find(kind, name, Need::Sight)?),
    }
    Ok(Output::done(format!("{} {full} refreshed", kind.noun())))
}

fn check_not_built_in(object: &Object, verb: &str) -> Result<()> {
    if matches!(object.kind, Kind::Catalog | Kind::Schema) && object.name == DEFAULT_NAME {
        return Err(Error::invalid(format!("the {} {DEFAULT_NAME} cannot be {verb}", object.kind.noun())));
    }
    Ok(())
}

/// Drops what `object` holds, and then the object. Whoever may drop it sees all that, and hidden tables go with their holders.
fn drop_all(catalog: &Catalog, object: &Object, cascade: bool, actions: &mut Vec<Action>) -> Result<()> {
    for child in catalog.children(Some(object.id)).filter(|_| !object.kind.holds_state()) {
        let is_built_in = child.kind == Kind::Schema && child.name == DEFAULT_NAME;
        if !cascade && !is_built_in {
            return Err(Error::invalid(format!(
                "it holds the {} {}; drop that first, or add CASCADE",
                child.kind.noun(),
                child.name
            )));
        }
        drop_all(catalog, child, cascade, actions)?;
    }
    actions.push(Action::Drop(object.id));
    Ok(())
}

pub(super) fn drop_objects(
    catalog: &Catalog,
    transaction: &mut Transaction,
    kind: ObjectKind,
    names: &[Path],
    if_exists: bool,
    cascade: bool,
) -> Result<Output> {
    let (mut actions, mut dropped) = (Vec::new(), Vec::new());
    for name in names {
        if let Some(object) = catalog
            .find_if_exists(kind, name, if_exists, Privileges::DROP)?
            .filter(|object| !actions.contains(&Action::Drop(object.id)))
        {
            check_not_built_in(object, "dropped")?;
            drop_all(catalog, object, cascade, &mut actions)
                .map_err(|error| error.within(format!("{} {} is not empty", kind.noun(), object.name)))?;
            dropped.push(object.name.as_str());
        }
    }
    for action in &actions {
        let Action::Drop(id) = action else { continue };
        for function in if kind.levels() < 3 { functions::list(catalog, *id)? } else { Vec::new() } {
            if !cascade {
                return Err(Error::invalid(format!(
                    "the {} holds the function {}; drop that first, or add CASCADE",
                    kind.noun(),
                    function.name
                )));
            }
            catalog.check_on_trunk("a schema with functions is dropped")?;
            transaction.set_operation(&format!("DROP {}", kind.noun().to_uppercase()));
            functions::remove(catalog, transaction, &function, false)?;
        }
    }
    transaction.push(&format!("DROP {}", kind.noun().to_uppercase()), actions)?;
    Ok(Output::done(if dropped.is_empty() {
        "nothing to drop".to_owned()
    } else {
        format!("{} {} dropped", kind.noun(), dropped.join(", "))
    }))
}

/// Gives each of two tables the name of the other.
pub(super) fn swap(catalog: &Catalog, transaction: &mut Transaction, names: &[Path; 2]) -> Result<Output> {
    let [first, second] = [
        catalog.find(ObjectKind::Table, &names[0], Need::Sight)?,
        catalog.find(ObjectKind::Table, &names[1], Need::Sight)?,
    ];
    catalog.check_renaming(first, &catalog.path(second).into())?;
    catalog.check_renaming(second, &catalog.path(first).into())?;
    if first.id == second.id {
        return Err(Error::invalid("a table cannot be swapped with itself"));
    }
    let placed = |object: &Object, parent, name: &str| {
        Action::Alter(Object { parent, name: name.to_owned(), ..object.clone() })
    };
    // No two objects may have one name, even between the steps of a commit.
    let steps = vec![
        placed(first, first.parent, &format!("swapped {}", first.id.0)),
        placed(second, first.parent, &first.name),
        placed(first, second.parent, &second.name),
    ];
    transaction.push("SWAP", steps)?;
    Ok(Output::done(format!("tables {} and {} swapped", first.name, second.name)))
}

/// Pausing and resuming is an operator's work, and any other change needs ALTER. An export shows rows, and an expiry deletes them.
fn privilege_for(kind: ObjectKind, change: &Change) -> Privileges {
    match change {
        Change::Suspend(_) | Change::Restart => Privileges::OPERATE,
        Change::SetProperties(properties)
            if kind == ObjectKind::Pipe
                && matches!(&properties[..], [(key, _)] if key == crate::pipes::PAUSED) =>
        {
            Privileges::OPERATE
        }
        Change::SetProperties(properties)
            if matches!(
                kind,
                ObjectKind::Table | ObjectKind::DynamicTable | ObjectKind::MaterializedView
            ) =>
        {
            Privileges::to_set_table_properties(properties.iter().map(|(key, _)| key.as_str()))
        }
        _ => Privileges::ALTER,
    }
}

pub(super) fn alter(
    planner: &Planner,
    transaction: &mut Transaction,
    kind: ObjectKind,
    name: &Path,
    if_exists: bool,
    change: &Change,
) -> Result<Output> {
    // In PostgreSQL, ALTER TABLE renames a view too.
    let renames_any =
        kind == ObjectKind::Table && planner.postgres.is_some() && matches!(change, Change::Rename(_));
    let named = planner
        .catalog
        .visible(&planner.catalog.name(name, 3), 3)
        .filter(|object| renames_any && object.kind.is_table_or_view());
    let kind = named.map_or(kind, |object| ObjectKind::of(object));
    let Some(object) = planner.catalog.find_if_exists(kind, name, if_exists, privilege_for(kind, change))?
    else {
        return Ok(Output::done("nothing to alter"));
    };
    let mut altered = (**object).clone();
    let operation = match change {
        Change::Rename(new_name) => {
            check_not_built_in(object, "renamed")?;
            // What the new name leaves out stays as it is.
            let old = planner.catalog.path(object);
            let new = [&old[..old.len().saturating_sub(new_name.len())], new_name].concat().into();
            planner.catalog.check_renaming(object, &new)?;
            transaction.rename(object, &new)?;
            return Ok(Output::done(format!("{} {} renamed", kind.noun(), object.name)));
        }
        Change::SetComment(comment) => {
            altered.comment.clone_from(comment);
            "SET COMMENT"
        }
        Change::Suspend(_) | Change::SetInterval(_) | Change::AllowRewrite(_) | Change::SetJobOptions(_)
            if kind.is_job() =>
        {
            super::jobs::alter(planner, transaction, object, change)?;
            return Ok(Output::done(format!("{} {} altered", kind.noun(), object.name)));
        }
        Change::Suspend(_)
        | Change::SetInterval(_)
        | Change::AllowRewrite(_)
        | Change::Restart
        | Change::SetJobOptions(_) => match &mut altered.kind {
            Kind::Sync(definition) => super::sync::alter(definition, change)?,
            _ => super::derived::alter(&mut altered, change)?,
        },
        Change::SetProperties(_) | Change::UnsetProperties { .. } if kind == ObjectKind::Stream => {
            return Err(Error::invalid(
                "the properties of a stream are fixed; use CREATE OR REPLACE TABLE STREAM",
            ));
        }
        Change::SetProperties(properties) => {
            altered.properties.extend(properties.iter().cloned());
            "SET PROPERTIES"
        }
        Change::UnsetProperties { keys, if_exists } => {
            if let Some(key) = keys.iter().find(|key| altered.properties.remove(*key).is_none() && !if_exists)
            {
                return Err(Error::not_found(format!(
                    "{} {} has no property {key}",
                    kind.noun(),
                    object.name
                )));
            }
            "UNSET PROPERTIES"
        }
    };
    if altered.kind == Kind::ExternalCatalog {
        planner.catalog.settle_altered_external(&mut altered, object)?;
    }
    if kind == ObjectKind::Sync {
        crate::syncs::Settings::of(&altered.properties)?;
    }
    super::pipe::settle(planner, &mut altered, false)
        .map_err(|error| planner.catalog.masked(object, error))?;
    transaction.push(operation, vec![Action::Alter(altered)])?;
    Ok(Output::done(format!("{} {} altered", kind.noun(), object.name)))
}
