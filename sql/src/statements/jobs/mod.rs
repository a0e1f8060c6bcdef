//! CREATE, ALTER and DROP of tasks, quality rules and alerts.
//!
//! | module | job |
//! |---|---|
//! | `definitions` | the definition that CREATE states |
//! | `describe` | what SHOW, DESC and SHOW CREATE say of them |
//! | `references` | what becomes of them when the objects that they name are dropped or renamed |

mod definitions;
pub(super) mod describe;
mod references;

use lakebed_catalog::{Catalog, Need, jobs};
use lakebed_compute::ClusterType;
use lakebed_format::{Error, Result};
use lakebed_plan::Planner;
use lakebed_syntax::{Change, Create, JobOption, ObjectKind, Privileges, VCLUSTER};
use lakebed_table::Transaction;
use lakebed_table::engine::EngineTransaction;
use lakebed_txlog::{Action, Activity, AlertSubject, Kind, Object, RuleTest, Threshold};

use crate::host::cluster_of;
use crate::output::Output;
use crate::tasks::calendar::schedule_of;
use crate::tasks::graph::Graphs;
pub(crate) use references::follow_names;

fn apply(planner: &Planner, object: &mut Object, option: &JobOption) -> Result<()> {
    let catalog = &planner.catalog;
    match (option, &mut object.kind) {
        (JobOption::Vcluster(Some(name)), _) => {
            drop(object.properties.insert(VCLUSTER.to_owned(), name.clone()))
        }
        (JobOption::Vcluster(None), _) => drop(object.properties.remove(VCLUSTER)),
        (JobOption::Schedule(clause), _) => {
            let schedule =
                clause.as_ref().map(|clause| schedule_of(clause, &planner.time_zone, catalog.now_micros));
            let settings =
                object.job_settings_mut().ok_or_else(|| Error::internal("an object has no schedule"))?;
            settings.schedule = schedule.transpose()?;
            // The times that the new schedule had before it was set were not missed.
            if settings.is_active() {
                settings.activity = Activity::Resumed(catalog.now_micros);
            }
        }
        // A later task holds up the next run of the earlier one, and so changes it.
        (JobOption::After(names), Kind::Task(task)) => {
            for name in names {
                let earlier = catalog.find(ObjectKind::Task, name, Privileges::ALTER)?.id;
                task.after.retain(|id| *id != earlier);
                task.after.push(earlier);
            }
        }
        (JobOption::NotAfter(names), Kind::Task(task)) => {
            for name in names {
                let earlier = catalog.find(ObjectKind::Task, name, Need::Sight)?;
                if task.after.extract_if(.., |id| *id == earlier.id).count() == 0 {
                    return Err(Error::invalid(format!(
                        "task {} does not run after {}",
                        object.name, earlier.name
                    )));
                }
            }
        }
        (JobOption::Retries(count), Kind::Task(task)) => task.retries = *count,
        (JobOption::Timeout(micros), Kind::Task(task)) => task.timeout_micros = *micros,
        (JobOption::Threshold(threshold), Kind::QualityRule(rule)) => rule.threshold = *threshold,
        (JobOption::Severity(severity), Kind::QualityRule(rule)) => rule.severity = *severity,
        (_, kind) => return Err(Error::invalid(format!("that clause is not for {}", kind.described()))),
    }
    Ok(())
}

/// Refuses options that do not go together, and a cluster that the principal may not use.
fn check_options(catalog: &Catalog, object: &Object, names_cluster: bool) -> Result<()> {
    if let Some(name) = cluster_of(object).filter(|_| names_cluster)
        && catalog.cluster_to_use(name)?.settings.cluster_type == ClusterType::Sync
    {
        return Err(Error::invalid(format!(
            "vcluster {name} is of the type SYNC, and runs only pipes, syncs and refreshes"
        )));
    }
    let problem = match &object.kind {
        Kind::QualityRule(rule)
            if matches!(rule.test, RuleTest::Freshness { .. } | RuleTest::RowCount(_))
                && rule.threshold != Threshold::Rows(0) =>
        {
            "FRESHNESS and ROW COUNT are about the table as a whole, so they take no THRESHOLD"
        }
        Kind::Alert(alert) => match (&alert.subject, &alert.settings.schedule) {
            (AlertSubject::Query(_), None) => "an alert with WHEN needs a SCHEDULE",
            (AlertSubject::Object(_), Some(_)) => {
                "an alert ON an object notices each change of it, so it takes no SCHEDULE"
            }
            _ => return Ok(()),
        },
        _ => return Ok(()),
    };
    Err(Error::invalid(problem))
}

/// Refuses the graph of `task` as the transaction has made it. It also alters the first tasks of the graphs that were
/// joined, so that of two transactions which would make a cycle together, only one commits.
fn settle_graph(catalog: &Catalog, transaction: &mut Transaction, task: &Object) -> Result<()> {
    let Some(definition) = task.as_task() else { return Ok(()) };
    let (before, after) = (Graphs::of(catalog.unguarded()), Graphs::of(transaction.snapshot()));
    let old = before.task(task.id).and_then(|old| old.as_task()).map_or(&[][..], |old| &old.after);
    after.check(task)?;
    if *old == definition.after {
        return Ok(());
    }
    let joined =
        definition.after.iter().chain([&task.id]).flat_map(|id| before.roots(*id)).map(|root| root.id);
    let mut touched =
        Vec::from_iter(joined.chain(definition.after.iter().copied()).filter(|id| *id != task.id));
    touched.sort();
    touched.dedup();
    let unchanged =
        touched.into_iter().filter_map(|id| after.task(id)).map(|task| Action::Alter((**task).clone()));
    transaction.push("", unchanged.collect())
}

/// An object that replaces one keeps its id, and so its history and the tasks and alerts that refer to it.
pub(super) fn create(
    planner: &Planner,
    transaction: &mut Transaction,
    create: &Create,
    replaced: Option<&Object>,
) -> Result<Output> {
    let (catalog, kind) = (&planner.catalog, create.definition.kind());
    if !planner.parameters.is_empty() {
        return Err(Error::invalid(format!("{} is stored, so it cannot have parameters", kind.described())));
    }
    transaction.set_operation(&format!("CREATE {}", kind.noun().to_uppercase()));
    let (definition, options) = definitions::define(planner, create)?;
    let mut object = Object {
        comment: create.comment.clone(),
        properties: create.properties.iter().cloned().collect(),
        ..transaction.new_object(&catalog.name(&create.name, 3), 3, definition)?
    };
    options.iter().try_for_each(|option| apply(planner, &mut object, option))?;
    check_options(catalog, &object, true)?;
    jobs::prepare(transaction)?;
    match replaced {
        Some(old) => {
            object.id = old.id;
            transaction.push("", vec![Action::Alter(object.clone())])?;
            catalog.take_over(transaction, old)?;
        }
        None => transaction.create_object(object.clone())?,
    }
    settle_graph(catalog, transaction, &object)?;
    create.connection.iter().try_for_each(|name| catalog.attach_connection(transaction, &object, name))?;
    let name = create.name.join(".");
    Ok(Output::done(match kind {
        ObjectKind::Task => {
            format!("task {name} created, suspended; ALTER TASK {name} RESUME switches it on")
        }
        ObjectKind::Alert => {
            format!("alert {name} created; `lakebed run` and `lakebed serve` send its messages")
        }
        _ => format!("quality rule {name} created"),
    }))
}

/// Runs SUSPEND, RESUME or a change of options.
pub(super) fn alter(
    planner: &Planner,
    transaction: &mut Transaction,
    object: &Object,
    change: &Change,
) -> Result<()> {
    let mut altered = object.clone();
    let operation = match (change, altered.job_settings_mut()) {
        (Change::Suspend(true), Some(settings)) => {
            settings.activity = Activity::Suspended;
            "SUSPEND"
        }
        (Change::Suspend(false), Some(settings)) => {
            if !settings.is_active() {
                settings.activity = Activity::Resumed(planner.catalog.now_micros);
            }
            "RESUME"
        }
        (Change::SetJobOptions(options), _) => {
            options.iter().try_for_each(|option| apply(planner, &mut altered, option))?;
            check_options(&planner.catalog, &altered, cluster_of(&altered) != cluster_of(object))?;
            "ALTER"
        }
        _ => return Err(Error::invalid(format!("that clause is not for {}", object.kind.described()))),
    };
    transaction.push(operation, vec![Action::Alter(altered.clone())])?;
    if operation == "ALTER" { settle_graph(&planner.catalog, transaction, &altered) } else { Ok(()) }
}
