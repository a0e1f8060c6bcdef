//! One user's place in a lake.

mod attempt;
mod branches;
mod bulk;
mod describe;
mod execute_task;
mod handles;
mod identity;
mod jobs;
mod listing;
mod newest;
mod query;
mod reports;
mod run;
mod serving;
mod task_runner;
mod temporary;
mod transaction;
mod unattended;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use lakebed_catalog::{Caller, Catalog, Identity, Memory};
use lakebed_compaction::Background;
use lakebed_compute::{Interrupt, Job};
use lakebed_format::{Cancellation, Error, ErrorKind, Resources, Result, contain_panic, lock};
use lakebed_plan::logical::RowSource;
use lakebed_plan::{Planner, PostgresConnection, Temporaries};
use lakebed_query::{Context, Progress};
use lakebed_syntax as syntax;
use lakebed_table::engine::{EngineLake, EngineTransaction};
use lakebed_table::{Lake, Literal, Snapshot, Transaction};
use lakebed_txlog::{DEFAULT_NAME, Object, ObjectId, Touch, Trigger};

use crate::cache::ResultCache;
use crate::frame::Frame;
use crate::host::Host;
use crate::output::Output;
use crate::pipes::Pipes;
use crate::settings::Settings;
use crate::statements::Sequel;
use crate::syncs::Syncs;
use crate::templates::Templates;
use attempt::TaskContext;
pub use attempt::{Script, Scripts};
pub use bulk::{Ingested, Ingestion, LoadMode, Payload};
pub use describe::Description;
pub use handles::OpenTable;
pub use listing::{ListedTable, matches_pattern};
pub use serving::SharedState;
pub use task_runner::TaskRunner;
use temporary::TemporaryLake;
use transaction::NamedSavepoint;

/// Planning recurses over trees that the user shapes, so unless the thread has room it gets a stack of its own, with this
/// much for the deepest tree that is allowed. Only what it touches costs memory.
const BASE_STACK_BYTES: usize = 256 << 20;
/// Dropping a tree that was refused as too deep needs this much more for each byte of its text.
const STACK_BYTES_PER_CHARACTER: usize = 128;
const MAX_STACK_BYTES: usize = 2 << 30;
/// Tokens and trees take about this much for each byte of a long list of values. The first bytes are not charged.
const BYTES_PER_CHARACTER: usize = 64;
const FREE_TEXT_BYTES: usize = 1 << 20;

/// Runs statements, and keeps the current catalog, the current schema, the settings and the
/// open transaction. It compacts what it writes on a thread of its own. Dropping it rolls the
/// transaction back, and waits for that thread.
pub struct Session {
    /// The trunk.
    lake: Lake,
    /// The branch that its statements are on, unless that is the trunk.
    branch: Option<ObjectId>,
    settings: Settings,
    /// The current catalog and schema.
    place: [String; 2],
    identity: Identity,
    monitor: Monitor,
    /// What BEGIN has started, and how many statements have written in it.
    transaction: Option<(Transaction, usize)>,
    /// The part of that transaction that changes temporary tables, once a statement has.
    temporary_transaction: Option<Transaction>,
    temporary_lake: TemporaryLake,
    /// Those of the open transaction, the newest last.
    savepoints: Vec<NamedSavepoint>,
    /// The id of the virtual cluster that USE VCLUSTER has chosen.
    cluster: Option<Arc<str>>,
    /// Says whether the client of a server's session still wants its job.
    interrupt: Option<Interrupt>,
    postgres: Option<Arc<PostgresConnection>>,
    /// The rows that the caller has named, by their names in lower case.
    frames: Arc<BTreeMap<String, Arc<dyn RowSource>>>,
    /// What is left to do once the open transaction is committed.
    sequel: Sequel,
    background: Arc<Mutex<Background>>,
    pipes: Pipes,
    /// The lock lets a session be shared, though the connections of syncs cannot be.
    syncs: std::sync::Mutex<Syncs>,
    memory: Memory,
    cache: Arc<Mutex<ResultCache>>,
    templates: Arc<Mutex<Templates>>,
    /// Whether the last query in a bucket found the lake as this process had known it.
    expects_no_change: Arc<AtomicBool>,
    /// In a [fork](Self::fork), what SET and USE have done.
    choices: Option<Vec<Choice>>,
    /// Those of the running statement.
    parameters: Arc<[arrow::array::ArrayRef]>,
    /// What runs Python and shell tasks, if this process has leave to.
    scripts: Option<Arc<dyn Scripts>>,
    /// The task whose attempt the session is for.
    task: Option<TaskContext>,
    /// Whether its threads are lent to it for one piece of work.
    has_borrowed_threads: bool,
}

/// A change of a session's own state.
#[derive(Clone)]
pub enum Choice {
    /// A setting, and its value.
    Setting(String, String),
    /// The current catalog and schema.
    Place([String; 2]),
    /// The id and the name of the user whom the session is bound to.
    User([String; 2]),
    /// The id of the current workspace.
    Workspace(String),
    /// The id of the current virtual cluster.
    Vcluster(String),
    /// The id of the current branch, unless that is the trunk.
    Branch(Option<ObjectId>),
}

/// Watches and stops a session's statement from another thread.
#[derive(Clone, Debug, Default)]
pub struct Monitor {
    cancellation: Cancellation,
    pub(crate) progress: Progress,
}

impl Monitor {
    /// Makes the running statement fail with [`ErrorKind::Cancelled`], with nothing committed.
    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// The rows that the statement has scanned, and those that it is known to have to.
    pub fn progress(&self) -> (u64, u64) {
        self.progress.rows()
    }
}

impl Session {
    /// The administrator's session in `default.default`, with the lake's branch, threads and memory limit.
    pub fn new(lake: Lake) -> Self {
        lake.compile_formulas_with(crate::loading::formulas::evaluator);
        let monitor = Monitor::default();
        let resources = Resources { cancellation: monitor.cancellation.clone(), ..lake.resources().clone() };
        let settings = Settings::new(resources, lake.outside());
        Self {
            branch: lake.branch_id(),
            lake: lake.on_trunk(),
            settings,
            place: [DEFAULT_NAME; 2].map(str::to_owned),
            identity: Identity::administrator(),
            monitor,
            transaction: None,
            temporary_transaction: None,
            temporary_lake: TemporaryLake::default(),
            savepoints: Vec::new(),
            cluster: None,
            interrupt: None,
            postgres: None,
            frames: Arc::default(),
            sequel: Sequel::default(),
            background: Arc::default(),
            pipes: Pipes::default(),
            syncs: Default::default(),
            memory: Memory::default(),
            cache: Arc::default(),
            templates: Arc::default(),
            expects_no_change: Arc::new(true.into()),
            choices: None,
            parameters: Default::default(),
            scripts: None,
            task: None,
            has_borrowed_threads: false,
        }
    }

    /// A handle for other threads.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Whether BEGIN has started a transaction that has not ended.
    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Runs one statement. [`Script`](crate::Script) divides a text that has several.
    pub fn execute(&mut self, sql: &str) -> Result<Output> {
        self.execute_with(sql, [0; 0])
    }

    /// Runs one statement, with `parameters` as the values of `$1`, `$2` and so on, of each `?` in turn, or of
    /// `:name` and `$name` in the order in which the names first occur. It must use them all.
    ///
    /// A query whose parameters are all compared with columns keeps its plan until the lake changes, and so does a plain
    /// look-up with its keys in its text.
    pub fn execute_with(
        &mut self,
        sql: &str,
        parameters: impl IntoIterator<Item = impl Into<Literal>>,
    ) -> Result<Output> {
        self.parameters = parameters.into_iter().map(|parameter| parameter.into().into_array()).collect();
        self.run_statement(sql, self.parameters.len())
    }

    /// Lets queries read `batches`, which have the columns of `schema`, as the table `name`. They are not copied, and
    /// they hide a table of that name until [`unregister`](Self::unregister) is called.
    pub fn register(&mut self, name: &str, schema: &Schema, batches: &[RecordBatch]) -> Result<()> {
        if batches.iter().any(|batch| batch.schema_ref().fields() != schema.fields()) {
            return Err(Error::invalid(format!(
                "the batches of {name} must all have the columns of its schema"
            )));
        }
        let frame = Arc::new(Frame::new(schema, batches)?);
        Arc::make_mut(&mut self.frames).insert(name.to_lowercase(), frame);
        Ok(())
    }

    /// Forgets the rows that were registered as `name`, and returns whether there were any.
    pub fn unregister(&mut self, name: &str) -> bool {
        Arc::make_mut(&mut self.frames).remove(&name.to_lowercase()).is_some()
    }

    /// The planner of one of the user's statements, in the open transaction or else on the newest version. It sees the
    /// temporary tables and the caller's rows too.
    fn own_planner(&self) -> Result<Planner> {
        self.with_temporaries(self.planner_of(self.catalog()?))
    }

    /// The lake as the session's next statement would see it.
    #[doc(hidden)]
    pub fn catalog(&self) -> Result<Catalog> {
        match &self.transaction {
            Some((open, _)) => Catalog::open_in(self.caller(), open, true),
            None => Catalog::open(self.caller(), self.lake().snapshot()?),
        }
    }

    fn caller(&self) -> Caller {
        Caller {
            identity: self.identity.clone(),
            search_path: self.place.clone(),
            outside: self.settings.outside.clone(),
            memory: self.memory.clone(),
        }
    }

    fn planner_of(&self, catalog: Catalog) -> Planner {
        let memory = &self.settings.resources.memory;
        let resources =
            Resources { memory: memory.within(memory.limit_bytes()), ..self.settings.resources.clone() };
        let context = Context::new(resources).with_progress(self.monitor.progress.clone());
        let catalog = match self.task {
            Some(task) if task.is_stored => catalog.for_task(task.is_trusted),
            _ => catalog,
        };
        Planner {
            time_zone: self.settings.time_zone.clone(),
            scheduled_micros: self.task.map(|task| task.scheduled_micros),
            parameters: self.parameters.clone(),
            postgres: self.postgres.clone(),
            is_from_postgres: self.postgres.is_some(),
            rules: self.settings.rules,
            table_functions: Some(Arc::new(reports::SessionFunctions(self.settings.clone()))),
            ..Planner::new(catalog, context)
        }
    }

    fn with_temporaries(&self, mut planner: Planner) -> Result<Planner> {
        let temporary = match (&self.temporary_transaction, self.temporary_lake.get(&self.settings.resources))
        {
            (Some(open), _) => Some(planner.catalog.of_temporaries(open.snapshot(), open.base())),
            (None, Some(lake)) => {
                Some(lake.snapshot().map(|newest| planner.catalog.of_temporaries(&newest, &newest))?)
            }
            (None, None) => None,
        };
        planner.temporaries =
            Temporaries { other: temporary, is_current: false, frames: self.frames.clone() };
        Ok(planner)
    }

    /// If `sql` is a look-up, makes its keys the session's parameters, and returns its text with those in their place.
    fn take_keys_of(&mut self, sql: &str) -> Option<String> {
        let (text, keys) = syntax::keys_as_parameters(sql)?;
        let value = |key| match key {
            syntax::Key::Integer(number) => Literal::from(number).into_array(),
            syntax::Key::Text(text) => Literal::from(text).into_array(),
        };
        self.parameters = keys.into_iter().map(value).collect();
        Some(text)
    }

    /// Runs one statement, which must use the first `required` of the session's parameters.
    fn run_statement(&mut self, sql: &str, required: usize) -> Result<Output> {
        let _span = tracing::info_span!("statement").entered();
        let mut reservation = self.settings.resources.memory.reserve("the text of the statement");
        reservation.grow(sql.len().saturating_sub(FREE_TEXT_BYTES).saturating_mul(BYTES_PER_CHARACTER))?;
        let outcome = self.start(sql.len(), |session| {
            // The text under which its plan may be kept.
            let shape = match (session.is_in_transaction(), session.parameters.is_empty()) {
                (true, _) => None,
                (false, false) => Some(Cow::Borrowed(sql)),
                (false, true) => session.take_keys_of(sql).map(Cow::Owned),
            };
            let known = shape.as_deref().filter(|shape| lock(&session.templates).knows(shape));
            let parsed = known.is_none().then(|| syntax::parse(sql, required)).transpose()?;
            let job = parsed.as_ref().is_none_or(jobs::is_job).then(|| session.start_job(sql)).transpose()?;
            session.run_in(job.flatten(), |session| {
                if let Some(rows) = known
                    .map(|shape| query::run_from_template(session, shape, required))
                    .transpose()?
                    .flatten()
                {
                    return Ok(Output::Rows(rows));
                }
                match (parsed.map_or_else(|| syntax::parse(sql, required), Ok)?, &shape) {
                    (syntax::Statement::Query(query), Some(shape)) => {
                        query::run_and_note(session, shape, required, &query).map(Output::Rows)
                    }
                    (statement, _) => run::run(session, statement),
                }
            })
        });
        self.audited(outcome)
    }

    /// Refreshes the dynamic tables and materialized views whose interval has passed, after those that
    /// they read. Returns, for each, what was done or why it failed; a failure holds up only the tables
    /// that read that one. Any number of processes may call it at once.
    pub fn refresh_due(&mut self) -> Result<Vec<Result<String>>> {
        self.check_runs_the_lake()?;
        let outcomes = self
            .start(0, |session| crate::derived::Refresher::new(session, Trigger::Scheduled).run_due(None))?;
        Ok(outcomes.into_iter().map(|(_, outcome)| outcome.map(|(message, _)| message)).collect())
    }

    /// Takes one batch of each pipe and each sync that is due. Returns what was loaded and set aside, and
    /// why one of them failed or paused, which holds up no other. Any number of processes may call it at once.
    pub fn load_due(&mut self) -> Result<Vec<Result<String>>> {
        self.run_pipes(false)
    }

    /// Like [`load_due`](Self::load_due), but goes on until no pipe or sync has more, and waits up to five
    /// minutes for files that are being written.
    pub fn load_all(&mut self) -> Result<Vec<Result<String>>> {
        self.run_pipes(true)
    }

    fn run_pipes(&mut self, drains: bool) -> Result<Vec<Result<String>>> {
        self.check_runs_the_lake()?;
        let mut pipes = std::mem::take(&mut self.pipes);
        let outcomes = self.start(0, |session| {
            let mut outcomes = pipes.run(session, drains)?;
            outcomes.extend(lakebed_format::lock(&session.syncs).run(session, drains)?);
            Ok(outcomes)
        });
        self.pipes = pipes;
        outcomes
    }

    /// Runs the work of a statement with so many characters.
    fn start<T>(&mut self, length: usize, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.monitor.cancellation.reset();
        self.monitor.progress.reset();
        self.monitor.cancellation.clone().during(|| with_stack(length, || work(self)))
    }

    #[doc(hidden)]
    pub fn choose(&mut self, choice: Choice) -> Result<()> {
        match &choice {
            Choice::Setting(name, value) => self.settings.set(name, value)?,
            Choice::Place(place) => self.place = place.clone(),
            Choice::User([id, name]) => self.bind_to(id, name)?,
            Choice::Workspace(id) => self.identity.workspace = lakebed_catalog::EntityId(id.as_str().into()),
            Choice::Branch(id) if self.is_in_transaction() && *id != self.branch => {
                return Err(Error::invalid("a transaction is on one branch; end it before USE BRANCH"));
            }
            Choice::Branch(id) => self.branch = *id,
            Choice::Vcluster(id) => {
                self.memory.services(&self.lake);
                self.cluster = Some(id.as_str().into());
            }
        }
        self.choices.iter_mut().for_each(|choices| choices.push(choice.clone()));
        Ok(())
    }
}

impl Host for Session {
    fn lake(&self) -> Lake {
        self.lake()
    }

    fn planner(&self, snapshot: Snapshot) -> Result<Planner> {
        Catalog::open(self.caller(), snapshot).map(|catalog| self.planner_of(catalog))
    }

    fn planner_in(&self, transaction: &Transaction) -> Result<Planner> {
        Catalog::open_in(self.caller(), transaction, false).map(|catalog| self.planner_of(catalog))
    }

    fn note_written(&self, partitions: Vec<(ObjectId, Touch)>) {
        if self.settings.auto_compaction {
            // Compaction is no job, so it must not keep the threads of one.
            let is_job = self.has_borrowed_threads || self.memory.services_if_started().is_some();
            let lake = if is_job { self.lake.on_branch_with_id(self.branch) } else { self.lake() };
            lock(&self.background).note(&lake, partitions);
        }
    }

    fn record_checks(&self, work: &dyn Fn(&mut Transaction) -> Result<()>) -> Result<()> {
        self.change_job_state("CHECK TABLE", work)
    }

    fn start_job_of(&self, catalog: &Catalog, object: &Object, verb: &str) -> Result<Option<Job>> {
        self.start_stored_job(catalog, object, verb)
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session")
            .field("lake", &self.lake)
            .field("place", &self.place)
            .finish_non_exhaustive()
    }
}

/// Runs `work` on a stack that has room for a statement with so many characters.
pub(crate) fn with_stack<T>(length: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let stack_bytes = BASE_STACK_BYTES
        .saturating_add(length.saturating_mul(STACK_BYTES_PER_CHARACTER))
        .min(MAX_STACK_BYTES);
    contain_panic(ErrorKind::Internal, || stacker::maybe_grow(stack_bytes, stack_bytes, work))
}
