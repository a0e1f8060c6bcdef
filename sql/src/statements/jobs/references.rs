//! Keeps tasks, quality rules and alerts in step with the objects that a statement drops or renames.

use std::sync::Arc;

use lakebed_catalog::{Catalog, Need, jobs};
use lakebed_format::{Error, Result};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineSnapshot, EngineTransaction};
use lakebed_txlog::{Action, AlertSubject, Kind, Object, Reference};

fn reference_in(object: &mut Object) -> Option<&mut Reference> {
    match &mut object.kind {
        Kind::QualityRule(rule) => Some(&mut rule.table),
        Kind::Alert(alert) => match &mut alert.subject {
            AlertSubject::Object(reference) => Some(reference),
            AlertSubject::Query(_) => None,
        },
        _ => None,
    }
}

/// A task must not go on without the check that it waits for.
fn check_predecessors_stay(catalog: &Catalog, task: &Object, dropped: &[Arc<Object>]) -> Result<()> {
    let is_awaited =
        |earlier: &&Arc<Object>| task.as_task().is_some_and(|task| task.after.contains(&earlier.id));
    let Some(earlier) = dropped.iter().find(is_awaited) else { return Ok(()) };
    let later = if catalog.allows(task, Need::Sight) {
        format!("task {}", task.name)
    } else {
        "another task".to_owned()
    };
    Err(Error::invalid(format!(
        "{later} runs after task {}; drop that too, or use ALTER TASK … REMOVE AFTER",
        earlier.name
    )))
}

/// Follows the actions of `transaction` from the one at `first` on. `catalog` has the lake as it was before them.
pub(crate) fn follow_names(catalog: &Catalog, transaction: &mut Transaction, first: usize) -> Result<()> {
    let (before, mut dropped, mut renamed) = (catalog.unguarded(), Vec::new(), Vec::new());
    for action in &transaction.actions()[first..] {
        match action {
            Action::Drop(id) => dropped.extend(before.log().object(*id).cloned()),
            Action::Alter(new) => {
                let old = before.log().object(new.id);
                renamed.extend(old.filter(|old| (old.parent, &old.name) != (new.parent, &new.name)).cloned());
            }
            _ => {}
        }
    }
    if dropped.is_empty() && renamed.is_empty() {
        return Ok(());
    }
    let mut changes = Vec::new();
    let log = transaction.snapshot().log();
    for object in log.objects().filter(|object| object.job_settings().is_some() && log.is_own(object)) {
        check_predecessors_stay(catalog, object, &dropped)?;
        let Some(mut changed) = object.as_task().is_none().then(|| (**object).clone()) else { continue };
        let Some(reference) = reference_in(&mut changed) else { continue };
        let old = jobs::checked_table(before, object).or_else(|| jobs::watched(before, reference));
        // The id follows a rename, and the last name finds what takes the place of something that was dropped.
        match old {
            Some(old) if dropped.contains(old) => {
                *reference = Reference { id: old.id, path: catalog.path(old) }
            }
            Some(old) if renamed.contains(old) => reference.id = old.id,
            _ => {}
        }
        changes.extend((changed != **object).then_some(Action::Alter(changed)));
    }
    transaction.push("", changes)?;
    let forgotten =
        Vec::from_iter(dropped.iter().filter(|own| own.job_settings().is_some()).map(|own| own.id));
    if forgotten.is_empty() || before.log().branch().is_some() {
        Ok(())
    } else {
        jobs::forget(transaction, &forgotten)
    }
}
