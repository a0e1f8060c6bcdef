//! Temporary tables and views. They are in a lake of their own, in a folder that goes when the session ends.

use std::sync::{Arc, Mutex};

use lakebed_format::{Error, Resources, Result, lock};
use lakebed_plan::Planner;
use lakebed_syntax::{Path, Show, Statement};
use lakebed_table::Lake;
use lakebed_table::engine::EngineLake;
use tempfile::TempDir;

/// The lake is made for the first temporary object. A session's forks share it.
#[derive(Clone, Default)]
pub(super) struct TemporaryLake(Arc<Mutex<Option<(Lake, TempDir)>>>);

impl TemporaryLake {
    pub fn get(&self, resources: &Resources) -> Option<Lake> {
        lock(&self.0).as_ref().map(|(lake, _)| lake.with_resources(resources.clone()))
    }

    pub fn get_or_create(&self, resources: &Resources) -> Result<Lake> {
        let mut slot = lock(&self.0);
        let (lake, _) = match &mut *slot {
            Some(made) => made,
            None => {
                let folder = tempfile::Builder::new().prefix("lakebed-temporary-").tempdir();
                let folder =
                    folder.map_err(|cause| Error::io("create", "a folder for temporary tables", &cause))?;
                let lake = Lake::options().thread_pool(resources.pool.clone()).open(folder.path())?;
                lake.compile_formulas_with(crate::loading::formulas::evaluator);
                slot.insert((lake, folder))
            }
        };
        Ok(lake.with_resources(resources.clone()))
    }
}

/// The objects that `statement` creates, changes or describes.
fn subjects(statement: &Statement) -> Vec<&Path> {
    match statement {
        Statement::Drop { kind, names, .. } if kind.levels() == 3 => names.iter().collect(),
        Statement::Swap(names) => names.iter().collect(),
        Statement::Alter { kind, name, .. } | Statement::Show(Show::Create(kind, name))
            if kind.levels() == 3 =>
        {
            vec![name]
        }
        Statement::CopyIn(copy) => vec![&copy.table],
        Statement::AlterTable { name, .. }
        | Statement::CreateIndex { table: name, .. }
        | Statement::Restore { table: name, .. }
        | Statement::Show(
            Show::Columns { name, .. }
            | Show::History(name)
            | Show::Partitions(name)
            | Show::Indexes(name)
            | Show::Tags(name)
            | Show::Properties(name),
        ) => vec![name],
        other => Vec::from_iter(other.target().map(|(table, _)| table)),
    }
}

/// Whether `statement` is about the temporary tables and views, and not about those of the lake.
pub(super) fn is_about_temporaries(planner: &Planner, statement: &Statement) -> Result<bool> {
    if let Statement::Create(create) = statement {
        if create.is_temporary && create.name.len() > 1 {
            return Err(Error::invalid(
                "a temporary table or view is in no schema, so its name has one part",
            ));
        }
        return Ok(create.is_temporary);
    }
    let subjects = subjects(statement);
    if let Some(frame) = subjects.iter().find(|path| planner.temporaries.frame(path).is_some())
        && !matches!(statement, Statement::Show(_))
    {
        return Err(Error::invalid(format!(
            "{} names the caller's own rows, which cannot be changed",
            frame.concat()
        )));
    }
    match subjects.iter().filter(|path| planner.is_temporary(path)).count() {
        0 => Ok(false),
        count if count == subjects.len() => Ok(true),
        _ => Err(Error::invalid("one statement cannot change both temporary objects and others")),
    }
}
