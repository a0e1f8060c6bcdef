//! What tasks, quality rules and alerts have done. It is kept in hidden tables of the lake, so that a task's writes are
//! committed with the record that it ran, and runners agree through the log alone.
//!
//! | module | job |
//! |---|---|
//! | `states` | where each task, rule and alert stands now |
//! | `history` | the rows of `system.tasks` |
//! | `rights` | whose rights they have, what they may reach, and who may read their errors |

mod history;
mod rights;
mod states;

use std::collections::HashMap;
use std::sync::Arc;

use lakebed_format::Result;
use lakebed_table::engine::{EngineSnapshot, EngineTransaction};
use lakebed_table::{Snapshot, Transaction};
use lakebed_txlog::{Action, Kind, Object, ObjectId, Reference};

use crate::catalog::Catalog;
use crate::hidden;
use crate::state::{self, Entry};
pub use history::{
    AlertRecord, CheckRecord, RunRecord, record_alerts, record_checks, record_runs, steps_of_run,
};
pub use rights::JobOwner;
pub use states::*;

/// The hidden volume that holds the tables. A lake has none until it gets a task, a quality rule or an alert.
const HOLDER: &str = "$tasks";

/// The entries of one kind, by the task, the rule or the alert that each is of.
pub type States<T> = Arc<ByObject<T>>;

/// Creates the hidden tables unless they exist, so that runs never race to create them.
pub fn prepare(transaction: &mut Transaction) -> Result<()> {
    // Nothing runs unattended on a branch.
    if hidden::holder(transaction.snapshot(), HOLDER).is_some()
        || transaction.snapshot().log().branch().is_some()
    {
        return Ok(());
    }
    let holder = hidden::created_holder(transaction, HOLDER)?;
    for name in [Step::TABLE, Lease::TABLE, Tick::TABLE, Verdict::TABLE, AlertState::TABLE] {
        let mut table = hidden::new(transaction, holder, name, state::table_options()?)?;
        // The transaction of a long task ends by changing its step, and needs the history since it began for that.
        if name == Step::TABLE {
            table.properties.remove("data_retention_days");
        }
        transaction.push("", vec![Action::Create(table)])?;
    }
    history::create_tables(transaction, holder)
}

/// The entry of `object`. If the transaction of `snapshot` writes entries of this kind, it conflicts with any other
/// that changes this one.
pub fn get<T: JobState>(snapshot: &Snapshot, object: ObjectId) -> Result<Option<T>> {
    state::get(snapshot, &object.0.to_string())
}

/// Like [`get`], for several objects.
pub fn get_each<T: JobState>(snapshot: &Snapshot, objects: &[ObjectId]) -> Result<HashMap<ObjectId, T>> {
    let entries =
        state::get_each::<T>(snapshot, objects.iter().map(|object| object.0.to_string()).collect())?;
    Ok(ByObject::from_iter(entries).0)
}

/// Stores `entries`, each in place of the one that its object had.
pub fn put<T: JobState>(transaction: &mut Transaction, entries: &[T]) -> Result<()> {
    state::put(transaction, entries)
}

/// Removes the entries of objects that have been dropped. A step that is running can then no longer commit.
pub fn forget(transaction: &mut Transaction, objects: &[ObjectId]) -> Result<()> {
    fn remove<T: JobState>(transaction: &mut Transaction, objects: &[ObjectId]) -> Result<()> {
        let entries = get_each::<T>(transaction.snapshot(), objects)?;
        state::remove(transaction, entries.values())
    }
    remove::<Step>(transaction, objects)?;
    remove::<Lease>(transaction, objects)?;
    remove::<Tick>(transaction, objects)?;
    remove::<Verdict>(transaction, objects)?;
    remove::<AlertState>(transaction, objects)
}

fn resolve<'a>(
    snapshot: &'a Snapshot,
    reference: &Reference,
    is_fit: impl Fn(&Object) -> bool,
) -> Option<&'a Arc<Object>> {
    let named = snapshot.object(&reference.path.clone().into(), 3).ok();
    named.filter(|object| is_fit(object)).or_else(|| snapshot.log().object(reference.id))
}

/// The table that `rule` checks, unless that is gone.
pub fn checked_table<'a>(snapshot: &'a Snapshot, rule: &Object) -> Option<&'a Arc<Object>> {
    resolve(snapshot, &rule.as_rule()?.table, |object| object.as_table().is_some())
}

/// The object that an alert watches, unless that is gone.
pub fn watched<'a>(snapshot: &'a Snapshot, reference: &Reference) -> Option<&'a Arc<Object>> {
    resolve(snapshot, reference, |object| {
        object.derivation().is_some()
            || matches!(object.kind, Kind::Task(_) | Kind::QualityRule(_) | Kind::Pipe(_) | Kind::Sync(_))
    })
}

impl Catalog {
    /// All entries of one kind. They are read again only after they have changed.
    pub fn job_states<T: JobState>(&self) -> Result<States<T>> {
        self.own_entries::<T>()
    }

    /// The quality rules of `table`, by name. Like its constraints, they count for all who read it, whoever owns them.
    pub fn rules_of(&self, table: &Object) -> Vec<Arc<Object>> {
        let checks_it =
            |rule: &&Arc<Object>| checked_table(&self.snapshot, rule).is_some_and(|own| own.id == table.id);
        let mut rules = Vec::from_iter(self.snapshot.log().objects().filter(checks_it).cloned());
        rules.sort_by_key(|rule| rule.name.to_lowercase());
        rules
    }
}
