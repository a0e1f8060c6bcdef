//! Pipes: a COPY that is repeated for new files or Kafka messages. What was taken is part of the commit that
//! loads it, and each such commit alters the pipe, so that of two runners only one gets through.

mod debezium;
mod files;
mod functions;
mod kafka;
mod lag;
mod ledger;
mod messages;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lakebed_catalog::{Copying, Flow, Need};
use lakebed_compute::Job;
use lakebed_files::File;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_plan::Planner;
use lakebed_syntax::{CopyIn, CopySource, FilePlace, Privileges, parse_pipe};
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{Table, Transaction};
use lakebed_txlog::{Action, Kind, Object, ObjectId, PipeDefinition, Touch};

use crate::host::{Host, cluster_of, end_stored_job, touches, within_job};
use crate::loading;
use crate::loading::files::check_options;

pub(crate) use functions::PipeFunctions;
pub(crate) use settings::{PAUSED, Settings};

/// How often it looks for the volumes of tables that VACUUM has purged.
const SWEEP_MICROS: i64 = 3_600_000_000;
const MAX_BACKOFF_MICROS: i64 = 30_000_000;
const WAITING_PAUSE: Duration = Duration::from_millis(100);
/// A file that is still being written after this is left for the next call.
const MAX_WAIT_MICROS: i64 = 300_000_000;

/// One batch of one pipe.
struct Pipe<'a> {
    object: &'a Object,
    /// As it is to be committed.
    definition: PipeDefinition,
    settings: Settings,
    planner: Planner,
    copy: CopyIn,
    table: Table,
}

#[derive(Default)]
struct Step {
    /// What it did, if it has anything to commit.
    report: Option<String>,
    /// Why the pipe must pause.
    obstacle: Option<Error>,
    has_more: bool,
    is_waiting: bool,
    /// Files to remove after the commit.
    purges: Vec<File>,
}

/// What a session remembers of a pipe. None of it is needed to be right.
#[derive(Default)]
struct Watch {
    pipe: Option<Arc<Object>>,
    due_micros: i64,
    failures: u32,
    files: files::Seen,
    connection: Option<kafka::Connection>,
}

#[derive(Default)]
pub(crate) struct Pipes {
    watches: BTreeMap<ObjectId, Watch>,
    swept_micros: i64,
}

impl<'a> Pipe<'a> {
    fn open(planner: &Planner, object: &'a Object) -> Result<Self> {
        let Kind::Pipe(definition) = &object.kind else {
            return Err(Error::invalid(format!("{} is no pipe", object.name)));
        };
        let planner = planner.with_catalog(planner.catalog.as_owner_of(object)?);
        let table = planner.catalog.table_with_id(definition.table, Need::Sight)?.ok_or_else(|| {
            if !planner.catalog.is_unrestricted() {
                return Error::denied("the pipe's owner lacks INSERT on its table, unless that was dropped");
            }
            Error::not_found(
                "its table was dropped or replaced; UNDROP it, or start anew with CREATE OR REPLACE PIPE",
            )
        })?;
        let (settings, copy) = (Settings::of(&object.properties)?, parse_pipe(&definition.sql)?);
        let privileges = Privileges::INSERT
            .and_if(table.primary_key().is_some(), Privileges::UPDATE)
            .and_if(settings.cdc.is_some(), Privileges::DELETE)
            .and_if(settings.cdc.is_some() || copy.evolves_schema, Privileges::ALTER);
        planner.catalog.check_writing(&table, privileges)?;
        Ok(Self {
            object,
            definition: (**definition).clone(),
            settings,
            planner: planner.for_stored(&definition.context, &definition.time_zone),
            copy,
            table,
        })
    }

    fn step(mut self, transaction: &mut Transaction, watch: &mut Watch) -> Result<Step> {
        let before = self.definition.clone();
        transaction.set_operation("PIPE");
        let step = match &self.copy.source {
            CopySource::Files(clause) => self.take_files(transaction, clause, &mut watch.files)?,
            CopySource::Query(_) => self.take_messages(transaction, &mut watch.connection)?,
        };
        self.definition.error = step.obstacle.as_ref().map(Error::to_string);
        self.definition.is_paused = step.obstacle.is_some();
        if step.report.is_some() || self.definition != before {
            transaction.push(
                "",
                vec![Action::Alter(Object {
                    kind: Kind::Pipe(Box::new(self.definition)),
                    ..self.object.clone()
                })],
            )?;
        }
        Ok(step)
    }
}

/// Refuses a pipe that could not run. The text of a new one is the user's own.
pub(crate) fn check(planner: &Planner, object: &Object, is_new: bool) -> Result<()> {
    let mut pipe = Pipe::open(planner, object)?;
    pipe.planner.catalog.origin.is_authored = is_new;
    pipe.planner.catalog.origin.copying = if is_new { Copying::Asked } else { Copying::Unasked };
    cluster_of(object).map(|name| pipe.planner.catalog.cluster_to_use(name)).transpose()?;
    loading::rows::targets(&pipe.table, &pipe.copy.columns)?;
    if pipe.settings.cdc.is_some() && (pipe.table.primary_key().is_none() || pipe.copy.continues) {
        return Err(Error::invalid(
            "a pipe with CDC_FORMAT needs a table with a primary key, and skips nothing, so it takes no ON_ERROR=CONTINUE",
        ));
    }
    let (flow, columns) = match &pipe.copy.source {
        CopySource::Query(_) if pipe.copy.purges => Err(Error::invalid("PURGE is for files")),
        CopySource::Query(_) => pipe.topic().and_then(|_| pipe.flow()),
        CopySource::Files(clause) if matches!(clause.place, FilePlace::Path(_)) => {
            Err(Error::invalid("a pipe reads a volume; make one of the folder with CREATE EXTERNAL VOLUME"))
        }
        CopySource::Files(clause) if !clause.files.is_empty() => {
            Err(Error::invalid("a pipe takes files as they come; pick them with SUBDIRECTORY or REGEXP"))
        }
        CopySource::Files(clause) => check_options(clause)
            .and_then(|_| {
                lakebed_catalog::volumes::data_files(&pipe.planner.catalog, clause, pipe.copy.purges)
            })
            .and_then(|_| Ok((Flow::of(pipe.planner.catalog.asset_of_files(clause)?), Vec::new()))),
    }?;
    planner.catalog.note_flow(pipe.table.object(), &columns, &flow, "PIPE");
    Ok(())
}

fn running(object: &Object) -> bool {
    matches!(&object.kind, Kind::Pipe(pipe) if !pipe.is_paused)
}

/// Why `pipe` has set aside each file that is still in its volume, and has not been loaded since.
pub(crate) fn files_set_aside(planner: &Planner, pipe: &Object) -> Result<Vec<String>> {
    let failed = ledger::failed_files(planner.catalog.unguarded(), pipe.id)?;
    if failed.is_empty() {
        return Ok(Vec::new());
    }
    let pipe = Pipe::open(planner, pipe)?;
    let CopySource::Files(clause) = &pipe.copy.source else { return Ok(Vec::new()) };
    let (volume, files) = lakebed_catalog::volumes::data_files(&pipe.planner.catalog, clause, false)?;
    let volume = volume.as_ref().map_or("", |volume| volume.identity());
    Ok(files.iter().filter_map(|file| failed.get(&[volume.to_owned(), file.name.clone()]).cloned()).collect())
}

impl Pipes {
    /// Takes a batch of one pipe if that is due, and returns also when the next one is.
    pub fn step_if_due(&mut self, session: &dyn Host, id: ObjectId) -> Result<(Vec<Result<String>>, i64)> {
        let (lake, mut outcomes) = (session.lake(), Vec::new());
        let known = lake.log().last_known();
        let Some(pipe) = known.object(id).filter(|pipe| running(pipe)) else {
            self.watches.remove(&id);
            return Ok((outcomes, i64::MAX));
        };
        let watch = self.watches.entry(id).or_default();
        if watch.due_micros <= lake.now_micros() || watch.is_redefined(pipe) {
            watch.step(session, pipe, &mut outcomes)?;
        }
        Ok((outcomes, watch.due_micros))
    }

    /// Takes a batch of each pipe that is due. With `drains`, it takes all that there is, and waits for files that are being written.
    pub fn run(&mut self, session: &dyn Host, drains: bool) -> Result<Vec<Result<String>>> {
        let (lake, mut outcomes) = (session.lake(), Vec::new());
        let (snapshot, start_micros) = (lake.snapshot()?, lake.now_micros());
        self.watches.retain(|id, _| snapshot.log().object(*id).is_some_and(|pipe| running(pipe)));
        if start_micros - self.swept_micros > SWEEP_MICROS {
            self.swept_micros = start_micros;
            outcomes.extend(lake.transact(lakebed_catalog::volumes::sweep).err().map(Err));
        }
        let mut left: Vec<&Arc<Object>> = snapshot.log().objects().filter(|object| running(object)).collect();
        left.retain(|pipe| {
            drains
                || self
                    .watches
                    .get(&pipe.id)
                    .is_none_or(|watch| watch.due_micros <= start_micros || watch.is_redefined(pipe))
        });
        while !left.is_empty() {
            let (mut next, mut is_busy) = (Vec::new(), false);
            for pipe in left {
                let step = self.watches.entry(pipe.id).or_default().step(session, pipe, &mut outcomes)?;
                is_busy |= step.has_more;
                next.extend((drains && (step.has_more || step.is_waiting)).then_some(pipe));
            }
            if !is_busy && lake.now_micros() - start_micros > MAX_WAIT_MICROS {
                outcomes.extend(
                    next.drain(..).map(|pipe| {
                        Ok(format!("pipe {}: a file is still being written, and waits", pipe.name))
                    }),
                );
            }
            if !is_busy && !next.is_empty() {
                lake.store().environment().sleep(WAITING_PAUSE);
            }
            left = next;
        }
        Ok(outcomes)
    }
}

impl Watch {
    fn is_redefined(&self, pipe: &Object) -> bool {
        let sql = |pipe: &Object| {
            if let Kind::Pipe(definition) = &pipe.kind { definition.sql.clone() } else { String::new() }
        };
        self.pipe.as_ref().is_none_or(|known| known.properties != pipe.properties || sql(known) != sql(pipe))
    }

    fn commit(
        &mut self,
        session: &dyn Host,
        pipe: &Object,
        job: Option<&Job>,
    ) -> Result<(Step, Vec<(ObjectId, Touch)>)> {
        let lake = job.iter().fold(session.lake(), |lake, job| lake.with_resources(job.resources().clone()));
        let committed = lake.transact(|transaction| {
            let planner =
                job.iter().fold(session.planner_in(transaction)?, |planner, job| within_job(&planner, job));
            let Some(object) = planner.catalog.unguarded().log().object(pipe.id).filter(|pipe| running(pipe))
            else {
                return Ok(Default::default());
            };
            if self.is_redefined(object) {
                (self.pipe, self.files) = (Some(object.clone()), Default::default());
            }
            Ok((Pipe::open(&planner, object)?.step(transaction, self)?, touches(transaction)))
        });
        committed.map(|(done, _)| done)
    }

    /// A pipe looks for work twice a second, which would keep any cluster awake. So only one that names a cluster is a job.
    fn commit_as_job(&mut self, session: &dyn Host, pipe: &Object) -> Result<(Step, Vec<(ObjectId, Touch)>)> {
        let start =
            || session.start_job_of(&session.planner(session.lake().snapshot()?)?.catalog, pipe, "RUN");
        let Some(job) = cluster_of(pipe).map(|_| start()).transpose()?.flatten() else {
            return self.commit(session, pipe, None);
        };
        let outcome = self.commit(session, pipe, Some(&job));
        if outcome.as_ref().is_ok_and(|(step, _)| step.report.is_none()) {
            job.discard();
            return outcome;
        }
        end_stored_job(session, job, outcome)
    }

    /// It fails only if it is cancelled.
    fn step(
        &mut self,
        session: &dyn Host,
        pipe: &Arc<Object>,
        outcomes: &mut Vec<Result<String>>,
    ) -> Result<Step> {
        let (lake, described) = (session.lake(), format!("pipe {}", pipe.name));
        let attempt = self.commit_as_job(session, pipe);
        let (step, written) = match attempt {
            Ok(done) => done,
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(error) => {
                // Where the store fails, so does this.
                let _ = lake.transact(|transaction| note_error(transaction, pipe.id, &error));
                outcomes.push(Err(error.within(described)));
                self.due_micros =
                    lake.now_micros() + (1_000_000 << self.failures.min(5)).min(MAX_BACKOFF_MICROS);
                (self.failures, self.connection, self.files) = (self.failures + 1, None, Default::default());
                return Ok(Step::default());
            }
        };
        session.note_written(written);
        step.purges.iter().for_each(File::purge);
        outcomes.extend(
            step.report
                .iter()
                .filter(|report| !report.is_empty())
                .map(|report| Ok(format!("{described}: {report}"))),
        );
        outcomes.extend(step.obstacle.iter().map(|error| {
            let way_out = format!(
                "{error}; mend that, and then ALTER PIPE {} SET PIPE_EXECUTION_PAUSED = false",
                pipe.name
            );
            Err(Error::new(error.kind(), way_out).within(format!("{described} is paused")))
        }));
        let interval_micros = Settings::of(&pipe.properties).map_or(0, |settings| settings.interval_micros);
        (self.failures, self.due_micros) =
            (0, lake.now_micros() + if step.has_more { 0 } else { interval_micros });
        Ok(Step { has_more: step.has_more && step.obstacle.is_none(), ..step })
    }
}

fn note_error(transaction: &mut Transaction, pipe: ObjectId, error: &Error) -> Result<()> {
    let Some(mut object) = transaction.snapshot().log().object(pipe).map(|object| (**object).clone()) else {
        return Ok(());
    };
    match &mut object.kind {
        Kind::Pipe(pipe) if !pipe.is_paused && pipe.error != Some(error.to_string()) => {
            pipe.error = Some(error.to_string())
        }
        _ => return Ok(()),
    }
    transaction.push("PIPE", vec![Action::Alter(object)])
}
