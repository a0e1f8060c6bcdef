//! Runs statements as jobs of a virtual cluster. A server's sessions always do, and others after USE VCLUSTER.

use std::sync::Arc;

use lakebed_catalog::Catalog;
use lakebed_compute::{ClusterType, Definition, Job, Request};
use lakebed_format::{Error, Resources, Result};
use lakebed_syntax::{Effect, Show, Statement};
use lakebed_table::engine::{EngineBatches, EngineLake, EngineSnapshot};
use lakebed_table::{Batches, Snapshot};
use lakebed_txlog::Object;

use super::{Choice, Session};
use crate::host::{as_own_failure, cluster_of};
use crate::output::Output;

/// A job keeps so much of its statement.
const MAX_TEXT_BYTES: usize = 4096;
/// It ends a text that was cut, so that nobody runs a part of a statement for the whole.
const CUT_MARK: &str = "\n… (the rest was not kept)";

/// Whether `statement` computes. The others must get through however full a cluster is, if only to cancel its jobs.
pub(super) fn is_job(statement: &Statement) -> bool {
    match statement {
        Statement::Show(show) => matches!(show, Show::Query(_) | Show::Refreshes { .. }),
        // Each table that is refreshed is a job of its own, and so is each statement of a task.
        Statement::Refresh(..) | Statement::ExecuteTask { .. } => false,
        Statement::Administer(_)
        | Statement::Grant(_)
        | Statement::SetOwner { .. }
        | Statement::AlterAccount(_) => false,
        _ => statement.summary().effect != Effect::Session,
    }
}

/// The same rows, with which `job` ends. Between their batches it waits for its client.
fn ending_with(mut batches: Batches, job: Job) -> Batches {
    job.pause();
    let (schema, mut job) = (batches.schema().clone(), Some(job));
    let next = move || {
        let running = job.as_ref()?;
        let batch = running.proceed().and_then(|()| batches.next().transpose()).transpose();
        match &batch {
            Some(Ok(batch)) => {
                running.add_rows(batch.num_rows() as u64);
                running.pause();
            }
            end => job.take()?.finish(end.as_ref().and_then(|end| end.as_ref().err())),
        }
        batch
    };
    Batches::new(schema, Box::new(std::iter::from_fn(next)))
}

impl Session {
    pub(super) fn use_cluster(&mut self, name: &str) -> Result<Output> {
        let cluster = self.catalog()?.cluster_to_use(name)?;
        if cluster.settings.cluster_type == ClusterType::Sync {
            return Err(Error::invalid(format!(
                "vcluster {name} is of the type SYNC, and runs only pipes, syncs and refreshes"
            )));
        }
        self.choose(Choice::Vcluster(cluster.id.to_string()))?;
        Ok(Output::done(format!("using vcluster {}", cluster.name)))
    }

    fn submit(&self, catalog: &Catalog, cluster: &Definition, text: &str) -> Result<Job> {
        let request = Request {
            submitter: catalog.submitter(),
            text: match text.floor_char_boundary(MAX_TEXT_BYTES) {
                end if end < text.len() => format!("{}{CUT_MARK}", &text[..end]).into(),
                _ => text.into(),
            },
            now_micros: catalog.now_micros,
            cancellation: self.monitor.cancellation.clone(),
            interrupt: self.interrupt.clone(),
        };
        self.memory.services(&self.lake).compute().start(cluster, request)
    }

    /// Waits for a place in the session's cluster, if it uses clusters.
    pub(super) fn start_job(&self, text: &str) -> Result<Option<Job>> {
        if self.memory.services_if_started().is_none() {
            return Ok(None);
        }
        // The clusters read the log once a second. Only a privilege to use one is worth reading it for again.
        let known = || Ok(Snapshot::new(self.lake.clone(), self.lake.log().last_known()));
        let is_worth_it = self.cluster.is_some() && !self.lake.store().is_remote();
        let open = |snapshot: Result<Snapshot>| Catalog::open(self.caller(), snapshot?);
        // The session's user may be newer than the version that is known.
        let catalog = if is_worth_it {
            open(self.lake.snapshot())
        } else {
            open(known()).or_else(|_| open(self.lake.snapshot()))
        }?;
        self.submit(&catalog, &catalog.cluster_with_id(self.cluster.as_deref())?, text).map(Some)
    }

    /// A derived table or a pipe runs in the cluster that it names, as its owner's job, and else in the session's.
    pub(super) fn start_stored_job(
        &self,
        catalog: &Catalog,
        object: &Object,
        verb: &str,
    ) -> Result<Option<Job>> {
        let text = format!("{verb} {} {}", object.kind.noun().to_uppercase(), catalog.path(object).join("."));
        let job = match cluster_of(object) {
            Some(name) => {
                let owner = catalog.as_owner_of(object)?;
                self.submit(&owner, &owner.cluster_to_use(name)?, &text).map(Some)
            }
            None => self.start_job(&text),
        };
        job.map_err(|error| as_own_failure(self, error))
    }

    /// Runs `work` with the threads, the memory and the result cache of `job`, or else with the session's own. What SET
    /// has asked for counts where it is less.
    pub(super) fn run_in(
        &mut self,
        job: Option<Job>,
        work: impl FnOnce(&mut Self) -> Result<Output>,
    ) -> Result<Output> {
        let Some(job) = job else { return work(self) };
        let (own, given) = (&self.settings.resources, job.resources());
        let resources = Resources {
            pool: if own.threads() < given.threads() { own } else { given }.pool.clone(),
            memory: match own.memory.limit_bytes() {
                bytes if bytes < given.memory.limit_bytes() => given.memory.within(bytes),
                _ => given.memory.clone(),
            },
            cancellation: given.cancellation.clone(),
        };
        let own_resources = std::mem::replace(&mut self.settings.resources, resources);
        let own_cache = std::mem::replace(&mut self.cache, job.cache());
        let outcome = given
            .cancellation
            .during(|| lakebed_format::contain_panic(lakebed_format::ErrorKind::Internal, || work(self)));
        (self.settings.resources, self.cache) = (own_resources, own_cache);
        match outcome {
            Ok(Output::Rows(batches)) => Ok(Output::Rows(ending_with(batches, job))),
            outcome => {
                if let Ok(Output::Done { rows, .. }) = &outcome {
                    job.add_rows(*rows);
                }
                job.finish(outcome.as_ref().err());
                outcome
            }
        }
    }

    /// Runs `work` as the job `text`, in the way of a statement.
    pub(super) fn run_as_statement(
        &mut self,
        text: &str,
        work: impl FnOnce(&mut Self) -> Result<Output>,
    ) -> Result<Output> {
        self.parameters = Arc::default();
        let outcome = self.start(0, |session| session.run_in(session.start_job(text)?, work));
        self.audited(outcome)
    }
}
