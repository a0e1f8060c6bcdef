//! CREATE and ALTER of syncs, and the slots that a statement leaves to be freed.

use std::sync::Mutex;

use lakebed_catalog::Need;
use lakebed_connect::changes::ChangeSource;
use lakebed_format::{Error, Result, same_name};
use lakebed_plan::Planner;
use lakebed_syntax::{Change, Create, Following, ObjectKind, SyncClauses};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTransaction};
use lakebed_txlog::{Action, Kind, Object, ObjectId, SyncDefinition, SyncMode, SyncProgress};

use crate::output::Output;
use crate::syncs::{self, definition_of};

/// The log of a source, at which a slot is to be freed once the statement is committed.
pub(crate) struct Release {
    sync: String,
    log: Mutex<Result<Box<dyn ChangeSource>>>,
}

impl Release {
    pub fn run(self) {
        let log = self.log.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner);
        if let Err(error) = log.and_then(|mut log| log.release()) {
            tracing::warn!("sync {}: {error}", self.sync);
        }
    }
}

/// The schema that a sync fills, which is created if it is missing.
fn target(planner: &Planner, transaction: &mut Transaction, path: &[String]) -> Result<ObjectId> {
    let (catalog, name) = (&planner.catalog, planner.catalog.name(path, 2));
    if catalog.visible(&name, 2).is_some() {
        return Ok(catalog.find(ObjectKind::Schema, path, Need::Sight)?.id);
    }
    catalog.check_creation(ObjectKind::Schema, &name)?;
    let schema = transaction.new_object(&name, 2, Kind::Schema)?;
    catalog.settling(transaction, |transaction| transaction.create_object(schema.clone()))?;
    Ok(schema.id)
}

fn definition(
    planner: &Planner,
    transaction: &mut Transaction,
    clauses: &SyncClauses,
) -> Result<SyncDefinition> {
    let catalog =
        planner.catalog.find(ObjectKind::Catalog, std::slice::from_ref(&clauses.catalog), Need::Sight)?;
    let source = planner.catalog.external(&catalog.name);
    let source = source.ok_or_else(|| {
        Error::invalid(format!("a sync reads an external catalog, and {} is none", catalog.name))
    })?;
    let schema =
        clauses.schema.as_ref().map_or_else(|| source.default_database(), |name| source.database(name))?;
    let all = source.tables(&schema)?;
    let spelled = |name: &String| {
        let found =
            all.iter().find(|own| *own == name).or_else(|| all.iter().find(|own| same_name(own, name)));
        found
            .cloned()
            .ok_or_else(|| Error::not_found(format!("table {}.{schema}.{name} does not exist", catalog.name)))
    };
    let follower = format!(
        "lakebed_{}",
        planner.catalog.lake().store().environment().new_id().to_string().replace('-', "")
    );
    let mode = match &clauses.mode {
        Some(Following::Incremental(column)) => SyncMode::Incremental(column.clone()),
        Some(Following::Cdc) => SyncMode::Cdc(follower),
        None if source.changes(&schema, &follower)?.is_some() => SyncMode::Cdc(follower),
        Some(Following::Full) | None => SyncMode::Full,
    };
    let mut tables = clauses.tables.iter().map(spelled).collect::<Result<Vec<_>>>()?;
    tables.sort();
    tables.dedup();
    Ok(SyncDefinition {
        catalog: catalog.id,
        tables,
        // A table may be left out before it exists.
        except: clauses.except.iter().map(|name| spelled(name).unwrap_or_else(|_| name.clone())).collect(),
        schema,
        target: target(planner, transaction, &clauses.target)?,
        mode,
        interval_micros: clauses.interval_micros,
        is_paused: false,
        error: None,
        progress: SyncProgress::default(),
    })
}

/// A sync that replaces one into the same schema keeps its tables. If it reads the same in the same way, it goes on
/// where that one stopped.
pub(super) fn create(
    planner: &Planner,
    transaction: &mut Transaction,
    (create, clauses): (&Create, &SyncClauses),
    replaced: Option<&Object>,
) -> Result<Output> {
    transaction.set_operation("CREATE SYNC");
    let mut new = definition(planner, transaction, clauses)?;
    let continued =
        replaced.and_then(|old| Some((old, definition_of(old).filter(|old| old.target == new.target)?)));
    if let Some((_, old)) = continued {
        let is_same_mode =
            matches!((&old.mode, &new.mode), (SyncMode::Cdc(_), SyncMode::Cdc(_))) || old.mode == new.mode;
        new.progress = SyncProgress {
            commits: old.progress.commits + 1,
            rows: old.progress.rows,
            ..SyncProgress::default()
        };
        if is_same_mode && (old.catalog, &old.schema) == (new.catalog, &new.schema) {
            new.mode = old.mode.clone();
            new.progress = SyncProgress { commits: new.progress.commits, ..old.progress.clone() };
        }
    }
    let name = planner.catalog.name(&create.name, 3);
    let mut sync = Object {
        comment: create.comment.clone(),
        properties: create.properties.iter().cloned().collect(),
        ..transaction.new_object(&name, 3, Kind::Sync(Box::new(new)))?
    };
    if let Some((old, _)) = continued {
        sync.id = old.id;
        transaction.push("", vec![Action::Alter(sync.clone())])?;
        planner.catalog.take_over(transaction, old)?;
    } else {
        transaction.push("", Vec::from_iter(replaced.map(|old| Action::Drop(old.id))))?;
        transaction.create_object(sync.clone())?;
    }
    let notes = syncs::check(planner, transaction, &sync)?;
    let name = create.name.join(".");
    let done = format!(
        "sync {name} created; `lakebed run` and `lakebed serve` run it, and so does REFRESH SYNC {name}"
    );
    Ok(Output::done([done].into_iter().chain(notes).collect::<Vec<_>>().join("; ")))
}

/// Returns the name of the operation.
pub(super) fn alter(definition: &mut SyncDefinition, change: &Change) -> Result<&'static str> {
    // A runner that is in the middle of a step must not commit over this.
    definition.progress.commits += u64::from(definition.progress.commits > 0);
    Ok(match *change {
        Change::Suspend(true) => {
            definition.is_paused = true;
            "SUSPEND"
        }
        Change::Suspend(false) => {
            (definition.is_paused, definition.error) = (false, None);
            "RESUME"
        }
        Change::Restart => {
            (definition.is_paused, definition.error) = (false, None);
            (definition.progress.position, definition.progress.synced_micros) = (None, None);
            "RESTART"
        }
        Change::SetInterval(micros) => {
            definition.interval_micros = Some(micros);
            "ALTER"
        }
        _ => return Err(Error::invalid("that clause is not for a sync")),
    })
}

/// The slots of the syncs that the actions of `transaction`, from the one at `first` on, have dropped or replaced. It
/// fails if they drop the catalog of a sync that stays, whose slot could then never be freed.
pub(crate) fn releases(planner: &Planner, transaction: &Transaction, first: usize) -> Result<Vec<Release>> {
    let (before, now, mut releases) =
        (planner.catalog.unguarded().log(), transaction.snapshot().log(), Vec::new());
    let mode = |sync: &Object| definition_of(sync).map(|definition| definition.mode.clone());
    for action in &transaction.actions()[first..] {
        let (Action::Drop(id) | Action::Alter(Object { id, .. })) = action else { continue };
        let Some(old) = before.object(*id) else { continue };
        let reads_it =
            |sync: &&std::sync::Arc<Object>| definition_of(sync).is_some_and(|own| own.catalog == *id);
        if old.kind == Kind::ExternalCatalog
            && now.object(*id).is_none()
            && now.objects().any(|sync| reads_it(&sync))
        {
            return Err(Error::invalid(format!(
                "a sync reads the catalog {}; SHOW SYNCS lists it, and DROP SYNC ends it",
                old.name
            )));
        }
        if mode(old).is_some() && now.object(*id).and_then(|new| mode(new)) != mode(old) {
            let log = syncs::held_log(planner, old).transpose();
            releases.extend(log.map(|log| Release { sync: old.name.clone(), log: Mutex::new(log) }));
        }
    }
    Ok(releases)
}
