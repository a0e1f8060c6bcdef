//! A sync that copies its tables by queries: all rows each time, or those in which a column has risen.

use std::collections::BTreeSet;
use std::time::Duration;

use arrow::array::{RecordBatch, Scalar};
use arrow::compute::kernels::cmp::gt_eq;
use arrow::compute::{filter_record_batch, is_null, or_kleene};
use arrow::row::{RowConverter, SortField};
use lakebed_catalog::external::Foreign;
use lakebed_connect::changes::Description;
use lakebed_connect::{Reading, Request, Snapshots};
use lakebed_format::spill::Batches;
use lakebed_format::{Comparison, Condition, Datum, Error, Field, Predicate, Result, hash_bytes};
use lakebed_query::{Context, Plan};
use lakebed_syntax::Privileges;
use lakebed_table::engine::{EngineLake, EngineTable, EngineTransaction};
use lakebed_txlog::SyncMode;

use super::Outcome;
use super::follow::HEARTBEAT_MICROS;
use super::state::{Mark, Phase};
use super::step::{Shape, Step, takes};
use crate::loading::named;
use crate::output::counted;

/// A run waits so often and so long for the source's open transactions to end.
const MAX_WAITS: usize = 20;
const WAIT: Duration = Duration::from_millis(150);

/// One table of one run.
struct Job {
    name: String,
    source: Foreign,
    shape: Shape,
    /// What the last run has found, if the table still has that shape.
    mark: Option<Mark>,
    /// The position of the rising column.
    rising: Option<usize>,
}

/// The operator that gives some columns of at least the rows of `table` that `predicate` accepts.
fn plan(table: &Foreign, request: &Request<'_>) -> Result<Plan> {
    let fields = request.fields(table.schema());
    let reading = match table {
        Foreign::Remote(table) => table.clone().scan(request)?.0,
        Foreign::Iceberg(table) => Reading::Files(table.plan(request.predicate, request.context)?.files),
        Foreign::Lake(table) => {
            let (table, names) =
                ((**table).clone(), Vec::from_iter(fields.iter().map(|field| field.name.clone())));
            let types = fields.iter().map(|field| field.data_type.to_arrow()).collect();
            let read = move |_| Ok(Box::new(table.scan().select(names.clone()).read()?) as Batches<'static>);
            Reading::Rows(Plan::source("Scan", types, 1, read))
        }
    };
    reading.into_plan(&fields, request.context)
}

pub(super) fn has_rows(table: &Foreign, context: &Context) -> Result<bool> {
    let request = Request {
        columns: &[],
        predicate: &Predicate::TRUE,
        limit: Some(1),
        context,
        snapshots: &Snapshots::default(),
    };
    Ok(plan(table, &request)?.execute(context)?.next().transpose()?.is_some())
}

/// The columns and the key of a source's table, and the position of its rising column if `mode` has one.
pub(super) fn examine(name: &str, table: &Foreign, mode: &SyncMode) -> Result<(Shape, Option<usize>)> {
    let fields = table.schema().fields();
    fields.iter().find_map(|field| table.refusal(field.id)).map_or(Ok(()), |refusal| Err(refusal.clone()))?;
    let key = match table {
        Foreign::Remote(table) => table.primary_key(),
        Foreign::Lake(table) => {
            table.check_sources_are_unexpired()?;
            let key = table.primary_key().filter(|(_, mode)| *mode == lakebed_table::KeyMode::Enforced);
            key.into_iter().flat_map(|(key, _)| key).map(str::to_owned).collect()
        }
        Foreign::Iceberg(_) => Vec::new(),
    };
    let shape = Shape {
        fields: fields.iter().map(|own| Field::new(&own.name, own.data_type.clone())).collect(),
        key,
    };
    let SyncMode::Incremental(column) = mode else { return Ok((shape, None)) };
    let rising = table.schema().position(column)?;
    match &fields[rising].data_type {
        _ if shape.key.is_empty() => Err(Error::invalid(format!(
            "it has no primary key, so a row that has changed cannot be told from a new one; give it one, or leave it \
             out with EXCEPT ({name}) or TABLES (…), or use MODE = FULL"
        ))),
        rises if rises.is_nested() || rises.is_float() => {
            Err(Error::invalid(format!("the column {column} is {rises}, which cannot rise")))
        }
        _ if description_of(table).is_some_and(|own| own.columns[rising].is_printed()) => {
            Err(Error::invalid(format!(
                "the column {column} is read as text, in which '10' comes before '9', so it cannot rise; take another, or \
             use MODE = FULL"
            )))
        }
        _ => Ok((shape, Some(rising))),
    }
}

fn description_of(table: &Foreign) -> Option<&Description> {
    if let Foreign::Remote(table) = table { table.description() } else { None }
}

/// It changes when the source replaces the table or one of its columns, or renames a label of an enum, which makes no column rise.
fn generation_of(table: &Foreign) -> Option<String> {
    let Description { id, storage, columns, .. } = description_of(table)?;
    let numbers = Vec::from_iter(columns.iter().map(|column| column.number));
    let revisions = columns.iter().flat_map(|column| &column.label_revisions);
    let revisions = String::from_iter(revisions.map(|revision| format!(" {revision}")));
    Some(format!("{:x}", hash_bytes(format!("{id} {storage} {numbers:?}{revisions}").as_bytes())))
}

/// The sum of the hashes of rows, which does not depend on their order.
struct Digest(Option<(RowConverter, u64)>);

impl Digest {
    /// There is none of columns that Arrow cannot turn into bytes.
    fn new(fields: &[Field]) -> Self {
        let converter = RowConverter::new(
            fields.iter().map(|field| SortField::new(field.data_type.to_arrow())).collect(),
        );
        Self(converter.ok().map(|converter| (converter, 0)))
    }

    fn add(&mut self, batch: &RecordBatch) {
        self.0 = self.0.take().and_then(|(converter, sum)| {
            let rows = converter.convert_columns(batch.columns()).ok()?;
            let sum = rows.iter().map(|row| hash_bytes(row.as_ref())).fold(sum, u64::wrapping_add);
            Some((converter, sum))
        });
    }

    fn finish(self) -> Option<String> {
        self.0.map(|(_, sum)| format!("{sum:x}"))
    }
}

impl Job {
    fn since(&self) -> Option<(usize, &Datum)> {
        self.rising.zip(self.mark.as_ref()?.settled.as_ref())
    }

    /// Rows that have the settled value are read again, as more may have got it since. So are those with NULL.
    fn plan(&self, columns: &[usize], snapshots: &Snapshots, context: &Context) -> Result<Plan> {
        let predicate = self.since().map_or(Predicate::TRUE, |(rising, settled)| {
            let conditions =
                [Condition::Compare(Comparison::GreaterOrEqual, settled.clone()), Condition::IsNull];
            Predicate::or(
                conditions
                    .map(|condition| Predicate::Test(self.source.schema().fields()[rising].id, condition)),
            )
        });
        plan(&self.source, &Request { columns, predicate: &predicate, limit: None, context, snapshots })
    }

    fn greatest(&self, context: &Context) -> Result<Option<Datum>> {
        let (Some(rising), mut greatest) = (self.rising, None) else { return Ok(None) };
        for batch in self.plan(&[rising], &Snapshots::default(), context)?.execute(context)? {
            let batch = batch?;
            greatest = (0..batch.num_rows())
                .map(|row| Datum::from_array(batch.column(0), row))
                .fold(greatest, Option::max);
        }
        Ok(greatest)
    }

    /// Leaves out the rows that the source has sent beyond those that were asked for.
    fn only_risen(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some((rising, settled)) = self.since() else { return Ok(batch) };
        let column = batch.column(rising);
        let has_risen = gt_eq(column, &Scalar::new(settled.to_array(column.data_type())?))?;
        Ok(filter_record_batch(&batch, &or_kleene(&has_risen, &is_null(column)?)?)?)
    }
}

impl Step<'_> {
    /// Brings all tables up to date, in one commit.
    pub fn copy_by_queries(&mut self) -> Result<Outcome> {
        let (lake, context) = (self.planner.catalog.lake().clone(), self.planner.context.clone());
        let (start_micros, jobs) = (lake.now_micros(), self.jobs()?);
        let greatest = jobs.iter().map(|job| job.greatest(&context)).collect::<Result<Vec<_>>>()?;
        // A transaction that is open now may yet commit a row with a lesser value than those.
        let (waited_for, open) = if greatest.iter().any(Option::is_some) {
            self.wait_for_transactions()?
        } else {
            Default::default()
        };
        // All scans are planned before any starts, so that they share a snapshot where the source has such.
        let snapshots = Snapshots::default();
        let whole = |job: &Job| job.plan(&Vec::from_iter(0..job.shape.fields.len()), &snapshots, &context);
        let plans = jobs.iter().map(whole).collect::<Result<Vec<_>>>()?;
        for ((job, plan), greatest) in jobs.iter().zip(&plans).zip(greatest) {
            let mut mark =
                Mark { generation: generation_of(&job.source), ..job.mark.clone().unwrap_or_default() };
            mark.digest =
                self.copy(job, plan).map_err(|error| error.within(format!("table {}", job.name)))?;
            let ended = mark.unsettled.take_if(|(_, transactions)| transactions.is_disjoint(&open));
            mark.settled = ended.map(|(value, _)| value).or(mark.settled);
            match greatest {
                Some(greatest) if waited_for.is_empty() => {
                    (mark.settled, mark.unsettled) = (Some(greatest), None)
                }
                Some(greatest) => _ = mark.unsettled.get_or_insert((greatest, waited_for.clone())),
                None => {}
            }
            if job.mark.as_ref() != Some(&mark) {
                self.states.edit(&job.name).phase = Phase::Queried(mark);
            }
        }
        let is_noted = self.states.has_changed()
            || self.transaction.step_count() > 0
            || self.definition.interval_micros.is_some();
        let progress = &mut self.definition.progress;
        if is_noted || progress.synced_micros.is_none_or(|last| start_micros - last > HEARTBEAT_MICROS) {
            (progress.synced_micros, progress.lag_micros) =
                (Some(start_micros), lake.now_micros() - start_micros);
        }
        Ok(Outcome::Done)
    }

    fn jobs(&mut self) -> Result<Vec<Job>> {
        let (source, schema) = (self.source()?, &self.definition.schema);
        source.refresh(std::slice::from_ref(schema))?;
        let mut names = if self.definition.tables.is_empty() {
            source.base_tables(schema)
        } else {
            source.tables(schema)
        }?;
        names.retain(|name| takes(&self.definition, name));
        let job = |name: &String| {
            let table = source.table(schema, name, Privileges::SELECT)?;
            let (shape, rising) = examine(name, &table, &self.definition.mode)
                .map_err(|error| error.within(format!("table {name}")))?;
            let is_intact = self.definition.progress.synced_micros.is_some()
                && self.visible_table(name)?.is_some_and(|own| shape.is_that_of(&own));
            let mark = match self.states.all().get(name).map(|state| &state.phase) {
                Some(Phase::Queried(mark)) if is_intact && mark.generation == generation_of(&table) => {
                    Some(mark.clone())
                }
                _ => None,
            };
            Ok(Job { name: name.clone(), source: table, shape, mark, rising })
        };
        let jobs = names.iter().map(job).collect::<Result<Vec<_>>>()?;
        self.note_missing(&|name| names.iter().any(|own| own == name)).map(|()| jobs)
    }

    /// Waits a little for the transactions that are open now. It returns those that still are, and all that are open then.
    fn wait_for_transactions(&self) -> Result<(BTreeSet<String>, BTreeSet<String>)> {
        let (source, lake) = (self.source()?, self.planner.catalog.lake());
        let mut open = source.open_transactions()?;
        let mut waited_for = open.clone();
        for _ in 0..MAX_WAITS {
            if waited_for.is_empty() {
                break;
            }
            self.planner.context.resources.cancellation.check()?;
            lake.store().environment().sleep(WAIT);
            open = source.open_transactions()?;
            waited_for.retain(|name| open.contains(name));
        }
        Ok((waited_for, open))
    }

    /// Writes the rows of `plan`, unless they are those of the last run, and returns their digest.
    fn copy(&mut self, job: &Job, plan: &Plan) -> Result<Option<String>> {
        if job.mark.is_none() {
            self.set_phase(&job.name, Phase::Waiting)?;
        }
        let (savepoint, mut digest) = (self.transaction.savepoint(), Digest::new(&job.shape.fields));
        let rows = named(plan.execute(&self.planner.context)?, &job.shape.fields);
        let rows = rows.map(|batch| job.only_risen(batch?).inspect(|batch| digest.add(batch)));
        let count = match self.visible_table(&job.name)? {
            Some(table) if job.since().is_some() => self.transaction.upsert_keeping(&table, rows, &[])?,
            Some(table) => self.emptied(&table, &job.shape).and_then(|table| self.append(&table, rows))?,
            None => {
                let stage = self.new_stage(&job.name, &job.shape)?;
                // The caller names the source's table in an error, and the hidden table's name would tell a user nothing.
                let prefix = format!("table {}: ", stage.object().name);
                let count = self.append(&stage, rows).map_err(|error| {
                    match error.to_string().strip_prefix(&prefix) {
                        Some(message) => Error::new(error.kind(), message),
                        None => error,
                    }
                })?;
                self.publish(&job.name, &self.table(stage.object().id)?, &job.shape).map(|()| count)?
            }
        };
        let digest = digest.finish();
        if digest.is_some() && job.mark.as_ref().is_some_and(|mark| mark.digest == digest) {
            self.transaction.roll_back_to(&savepoint);
        } else {
            self.definition.progress.rows += count;
            self.notes.push(format!("{} of {} copied", counted(count, "row"), job.name));
        }
        Ok(digest)
    }
}
