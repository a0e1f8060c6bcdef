//! USE, REFRESH, DROP and ALTER.

use std::sync::Arc;

use lakebed_format::{Error, ErrorKind, Result, same_name};
use lakebed_table::Transaction;
use lakebed_txlog::{Action, DEFAULT_NAME, Kind, Object, Snapshot};

use crate::bind::Scope;
use crate::session::Output;
use crate::sources::INFORMATION_SCHEMA;
use lakebed_syntax::{Change, ObjectKind, Path};

/// Whether it is the volume that holds the files of the others.
pub(super) fn is_hidden(object: &Object) -> bool {
    matches!(object.kind, Kind::Volume { .. }) && object.name.starts_with('$')
}

/// The object of `kind` with this name.
pub(crate) fn find<'a>(scope: &'a Scope, kind: ObjectKind, name: &Path) -> Result<&'a Arc<Object>> {
    let full = scope.name(name, kind.levels());
    if full.parts().get(1).is_some_and(|schema| same_name(schema, INFORMATION_SCHEMA)) {
        return Err(Error::invalid(format!("{INFORMATION_SCHEMA} is read-only")));
    }
    match scope.snapshot.object(&full, kind.levels()) {
        Ok(object) if is_hidden(object) => {
            Err(Error::not_found(format!("{} {full} does not exist", kind.noun())))
        }
        Ok(object) if !kind.holds(object) => Err(Error::invalid(format!(
            "{} is {}, not a{} {}",
            object.name,
            object.kind.described(),
            if kind == ObjectKind::ExternalTable { "n" } else { "" },
            kind.noun()
        ))),
        Err(error)
            if error.kind() == ErrorKind::NotFound && kind.levels() == 3 && kind != ObjectKind::Table =>
        {
            Err(Error::not_found(format!("{} {full} does not exist", kind.noun())))
        }
        found => found,
    }
}

pub(super) fn find_if_exists<'a>(
    scope: &'a Scope,
    kind: ObjectKind,
    name: &Path,
    if_exists: bool,
) -> Result<Option<&'a Arc<Object>>> {
    match find(scope, kind, name) {
        Err(error) if if_exists && error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// The catalog and schema that USE moves to. A lone name is a schema, or else a catalog.
pub(super) fn place(scope: &Scope, kind: Option<ObjectKind>, name: &Path) -> Result<[String; 2]> {
    let catalog = |name: &[String]| {
        find(scope, ObjectKind::Catalog, &name.to_vec()).map(|catalog| catalog.name.clone())
    };
    let schema = || match scope.name(name, 2).parts() {
        [first, last] if same_name(last, INFORMATION_SCHEMA) => {
            Ok([catalog(std::slice::from_ref(first))?, INFORMATION_SCHEMA.to_owned()])
        }
        [first, last] if let Some(external) = scope.external(first)? => {
            Ok([external.name().to_owned(), external.database(last)?])
        }
        parts => {
            let schema = find(scope, ObjectKind::Schema, name)?.name.clone();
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

pub(super) fn refresh(scope: &Scope, kind: ObjectKind, name: &Path) -> Result<Output> {
    let full = scope.name(name, kind.levels());
    match (scope.external(&full.parts()[0])?, &full.parts()[1..]) {
        (Some(external), path) if path.len() < kind.levels() => external.refresh(path)?,
        // Nothing of the lake's own is ever stale.
        _ => drop(find(scope, kind, name)?),
    }
    Ok(Output::done(format!("{} {full} refreshed", kind.noun())))
}

fn check_not_built_in(object: &Object, verb: &str) -> Result<()> {
    if matches!(object.kind, Kind::Catalog | Kind::Schema) && object.name == DEFAULT_NAME {
        return Err(Error::invalid(format!("the {} {DEFAULT_NAME} cannot be {verb}", object.kind.noun())));
    }
    Ok(())
}

/// Drops what `object` holds, and then the object.
fn drop_all(log: &Snapshot, object: &Object, cascade: bool, actions: &mut Vec<Action>) -> Result<()> {
    for child in log.children(Some(object.id)) {
        let is_built_in =
            (child.kind == Kind::Schema && child.name == DEFAULT_NAME) || object.kind.holds_state();
        if !cascade && !is_built_in {
            return Err(Error::invalid(format!(
                "it holds the {} {}; drop that first, or add CASCADE",
                child.kind.noun(),
                child.name
            )));
        }
        drop_all(log, child, cascade, actions)?;
    }
    actions.push(Action::Drop(object.id));
    Ok(())
}

pub(super) fn drop_objects(
    scope: &Scope,
    transaction: &mut Transaction,
    kind: ObjectKind,
    names: &[Path],
    if_exists: bool,
    cascade: bool,
) -> Result<Output> {
    let (mut actions, mut dropped) = (Vec::new(), Vec::new());
    for name in names {
        if let Some(object) = find_if_exists(scope, kind, name, if_exists)?
            .filter(|object| !actions.contains(&Action::Drop(object.id)))
        {
            check_not_built_in(object, "dropped")?;
            drop_all(scope.snapshot.log(), object, cascade, &mut actions)
                .map_err(|error| error.within(format!("{} {} is not empty", kind.noun(), object.name)))?;
            dropped.push(object.name.as_str());
        }
    }
    transaction.push(&format!("DROP {}", kind.noun().to_uppercase()), actions)?;
    Ok(Output::done(if dropped.is_empty() {
        "nothing to drop".to_owned()
    } else {
        format!("{} {} dropped", kind.noun(), dropped.join(", "))
    }))
}

pub(super) fn alter(
    scope: &Scope,
    transaction: &mut Transaction,
    kind: ObjectKind,
    name: &Path,
    if_exists: bool,
    change: &Change,
) -> Result<Output> {
    let Some(object) = find_if_exists(scope, kind, name, if_exists)? else {
        return Ok(Output::done("nothing to alter"));
    };
    let mut altered = (**object).clone();
    let operation = match change {
        Change::Rename(new_name) => {
            check_not_built_in(object, "renamed")?;
            // What the new name leaves out stays as it is.
            let old = scope.snapshot.log().path(object);
            transaction.rename(
                object,
                &[&old[..old.len().saturating_sub(new_name.len())], new_name].concat().into(),
            )?;
            return Ok(Output::done(format!("{} {} renamed", kind.noun(), object.name)));
        }
        Change::SetComment(comment) => {
            altered.comment = Some(comment.clone());
            "SET COMMENT"
        }
        Change::Suspend(_) | Change::SetInterval(_) | Change::AllowRewrite(_) => {
            super::derived::alter(&mut altered, change)?
        }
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
        scope.outside()?;
        let before = crate::external::Settings::of(&object.properties)?;
        crate::external::Settings::of(&altered.properties)?.allow_changes_from(Some(&before));
    }
    super::pipe::settle(scope, &mut altered, false)?;
    transaction.push(operation, vec![Action::Alter(altered)])?;
    Ok(Output::done(format!("{} {} altered", kind.noun(), object.name)))
}
