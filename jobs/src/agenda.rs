//! The jobs that one version of the lake has, and when each is due. Times are in microseconds since 1970.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lakebed_catalog::Catalog;
use lakebed_catalog::jobs::{self, AlertState, Failure, Step, Tick, Verdict};
use lakebed_format::Result;
use lakebed_sql::internal::{Calendar, TaskRunner, next_refresh_micros};
use lakebed_syntax::VCLUSTER;
use lakebed_table::Version;
use lakebed_table::engine::EngineSnapshot;
use lakebed_txlog::{AlertSubject, JobSettings, Kind, Object, ObjectId};

/// Something that runs on one thread at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Job {
    /// An attempt of a task whose step is ready.
    Step(ObjectId),
    /// The start of a task's scheduled run.
    Start(ObjectId),
    Alert(ObjectId),
    Pipe(ObjectId),
    Sync(ObjectId),
    Refresh(ObjectId),
    /// The scheduled rules of one table and one cluster, by the first of them.
    Check(ObjectId),
    Maintenance,
}

/// What a job depends on. When that changes, the job runs again without waiting for the time that it has asked for.
#[derive(Clone, Default)]
pub(crate) struct Inputs {
    /// The job's own objects, and then those that it watches or reads.
    pub objects: Vec<Arc<Object>>,
    failure: Option<Failure>,
    outbox: Option<AlertState>,
    version: Option<Version>,
}

impl Inputs {
    /// An object that was altered counts as another even if nothing in it has changed, as a pipe after it has loaded a file.
    pub fn are_same(&self, other: &Self) -> bool {
        self.objects.iter().map(Arc::as_ptr).eq(other.objects.iter().map(Arc::as_ptr))
            && (&self.failure, &self.outbox, self.version) == (&other.failure, &other.outbox, other.version)
    }
}

pub(crate) struct Item {
    /// The job does not run before this time, whatever changes.
    pub due_micros: i64,
    pub inputs: Inputs,
}

impl Item {
    pub fn new(due_micros: i64, objects: Vec<Arc<Object>>) -> Self {
        Self { due_micros, inputs: Inputs { objects, ..Inputs::default() } }
    }
}

/// The next time of a schedule, with all that it follows from. Parsing a cron expression is slow next to comparing these.
struct NextTime {
    settings: JobSettings,
    dealt_with: Option<i64>,
    micros: Option<i64>,
}

#[derive(Default)]
pub(crate) struct Agenda {
    pub version: Option<Version>,
    pub items: BTreeMap<Job, Item>,
    next_times: HashMap<ObjectId, NextTime>,
}

/// `table`, and the derived tables that a refresh of it refreshes first.
fn with_sources(catalog: &Catalog, table: &Arc<Object>) -> Vec<Arc<Object>> {
    let (mut tables, mut position) = (vec![table.clone()], 0);
    while let Some(reader) = tables.get(position).cloned() {
        for source in reader.offsets().into_keys().filter_map(|id| catalog.unguarded().log().object(id)) {
            let is_refreshed = source.derivation().is_some_and(|source| !source.is_suspended);
            if is_refreshed && tables.iter().all(|known| known.id != source.id) {
                tables.push(source.clone());
            }
        }
        position += 1;
    }
    tables
}

fn alert_item(catalog: &Catalog, alert: &Arc<Object>, scheduled_micros: Option<i64>) -> Result<Option<Item>> {
    let Some(definition) = alert.as_alert().filter(|definition| definition.settings.is_active()) else {
        return Ok(None);
    };
    let outbox = catalog.job_states::<AlertState>()?.0.get(&alert.id).cloned();
    let mut inputs = Inputs { objects: vec![alert.clone()], outbox, ..Inputs::default() };
    let AlertSubject::Object(reference) = &definition.subject else {
        let delivery = inputs
            .outbox
            .iter()
            .filter(|state| !state.outbox.is_empty())
            .map(|state| state.next_attempt_micros);
        return Ok(delivery.chain(scheduled_micros).min().map(|due_micros| Item { due_micros, inputs }));
    };
    if let Some(watched) = jobs::watched(catalog.unguarded(), reference) {
        let of_task = catalog.job_states::<Step>()?.0.get(&watched.id).and_then(|step| step.failure.clone());
        let of_rule =
            catalog.job_states::<Verdict>()?.0.get(&watched.id).and_then(|verdict| verdict.failure.clone());
        inputs.failure = of_task.or(of_rule);
        inputs.objects.push(watched.clone());
    }
    Ok(Some(Item { due_micros: i64::MIN, inputs }))
}

impl Agenda {
    fn next_time(
        &mut self,
        object: ObjectId,
        settings: &JobSettings,
        dealt_with: Option<i64>,
    ) -> Option<i64> {
        let known = self.next_times.get(&object);
        if let Some(known) =
            known.filter(|known| known.dealt_with == dealt_with && known.settings == *settings)
        {
            return known.micros;
        }
        // A schedule that cannot be read is due, so that its job reports why.
        let micros = Calendar::of(settings)
            .map_or(Some(i64::MIN), |calendar| calendar?.next_after(dealt_with.unwrap_or(i64::MIN)));
        self.next_times.insert(object, NextTime { settings: settings.clone(), dealt_with, micros });
        micros
    }

    /// Makes it the agenda of the version that `catalog` has.
    pub fn update(&mut self, catalog: &Catalog, tasks: &TaskRunner) -> Result<()> {
        let (snapshot, ticks) = (catalog.unguarded(), catalog.job_states::<Tick>()?);
        let (mut items, mut first_rules) = (BTreeMap::new(), HashMap::new());
        self.next_times.retain(|id, _| snapshot.log().object(*id).is_some());
        for object in snapshot.log().objects() {
            let dealt_with = || ticks.0.get(&object.id).map(|tick| tick.micros);
            let scheduled =
                object.job_settings().and_then(|settings| self.next_time(object.id, settings, dealt_with()));
            let own = |due_micros| Item::new(due_micros, vec![object.clone()]);
            match &object.kind {
                Kind::Pipe(_) => items.extend([(Job::Pipe(object.id), own(i64::MIN))]),
                Kind::Sync(_) => items.extend([(Job::Sync(object.id), own(i64::MIN))]),
                Kind::Task(_) => items.extend(scheduled.map(|micros| (Job::Start(object.id), own(micros)))),
                Kind::Alert(_) => items.extend(
                    alert_item(catalog, object, scheduled)?.map(|item| (Job::Alert(object.id), item)),
                ),
                Kind::QualityRule(_) if let Some(micros) = scheduled => {
                    let table = jobs::checked_table(snapshot, object).map(|table| table.id);
                    let first =
                        *first_rules.entry((table, object.properties.get(VCLUSTER))).or_insert(object.id);
                    let item = items.entry(Job::Check(first)).or_insert(Item::new(micros, Vec::new()));
                    item.due_micros = item.due_micros.min(micros);
                    item.inputs.objects.push(object.clone());
                }
                _ => {
                    let refresh = object.derivation().and_then(next_refresh_micros);
                    items.extend(refresh.map(|micros| {
                        (Job::Refresh(object.id), Item::new(micros, with_sources(catalog, object)))
                    }));
                }
            }
        }
        let steps = tasks.due_steps(catalog)?.into_iter();
        items.extend(steps.map(|(task, micros)| (Job::Step(task.id), Item::new(micros, vec![task]))));
        let version = Some(catalog.version());
        items.insert(
            Job::Maintenance,
            Item { due_micros: i64::MIN, inputs: Inputs { version, ..Inputs::default() } },
        );
        (self.items, self.version) = (items, version);
        Ok(())
    }
}
