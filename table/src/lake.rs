//! An open lake.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch};
use lakebed_format::memory::MemoryBudget;
use lakebed_format::read::FileCache;
use lakebed_format::store::{self, Outside, StorageOptions, Store};
use lakebed_format::{Cancellation, ErrorKind, Field, Formula, Resources, Result, Schema};
use lakebed_txlog::{Log, ObjectId};
use rayon::ThreadPool;

/// Gives a formula's value for each row of a batch that has the formula's columns.
pub type Evaluator = Box<dyn Fn(&RecordBatch) -> Result<ArrayRef> + Send + Sync>;

/// Makes the evaluator of a formula over a table's columns, whose values suit the last argument. Only a crate with SQL can.
pub type FormulaCompiler =
    fn(&Lake, &Arc<lakebed_txlog::Snapshot>, &Schema, &Formula, &Field) -> Result<Evaluator>;

/// The subfolder of the second lake, which has the records that come by the thousand, such as the audit.
pub const SYSTEM_FOLDER: &str = "system";

/// How to open a lake.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LakeOptions {
    must_exist: bool,
    threads: usize,
    pool: Option<Arc<ThreadPool>>,
    memory_limit_bytes: Option<usize>,
    user: Option<String>,
    storage: StorageOptions,
}

impl LakeOptions {
    /// Whether to create a lake in a missing or empty folder. The default is to do so.
    pub fn create(self, create: bool) -> Self {
        Self { must_exist: !create, ..self }
    }

    /// The number of worker threads. The default is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Works on your pool, and starts no threads of its own.
    pub fn thread_pool(self, pool: Arc<ThreadPool>) -> Self {
        Self { pool: Some(pool), ..self }
    }

    /// Bounds the rows that writers and queries hold. The default is three fifths of the memory.
    pub fn memory_limit_bytes(self, bytes: usize) -> Self {
        Self { memory_limit_bytes: Some(bytes), ..self }
    }

    /// The name that commits record. The default is that of the operating system's user.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Sets an option of the `object_store` crate, such as `aws_endpoint`, instead of the environment.
    pub fn storage_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.storage.0.insert(key.into(), value.into());
        self
    }

    /// Opens the lake in the folder `path`, or with the feature `s3` at `s3://bucket/prefix`.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Lake> {
        let store = self.store_at(path.as_ref())?;
        self.open_store(store)
    }

    pub(crate) fn store_at(&self, location: &Path) -> Result<Arc<dyn Store>> {
        store::open(location, &self.storage)
    }

    pub(crate) fn resources(&self) -> Result<Resources> {
        let process = MemoryBudget::of_process();
        Ok(Resources {
            pool: self.pool.clone().map_or_else(|| Resources::new_pool(self.threads), Ok)?,
            memory: process.within(self.memory_limit_bytes.unwrap_or(process.limit_bytes())),
            cancellation: Cancellation::default(),
        })
    }

    pub(crate) fn open_store(self, store: Arc<dyn Store>) -> Result<Lake> {
        let resources = self.resources()?;
        let log = Arc::new(if self.must_exist { Log::open(store) } else { Log::open_or_create(store) }?);
        let user = self.user.or_else(|| {
            let named = ["USER", "USERNAME", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
            named.or_else(|| whoami::username().ok())
        });
        Ok(Lake {
            cache: cache_of(&log),
            log,
            resources,
            user,
            acting_user: None,
            storage: Arc::new(self.storage),
            formula_compiler: Arc::default(),
            branch: None,
            is_serial: false,
            has_turn: false,
        })
    }
}

fn cache_of(log: &Arc<Log>) -> Arc<FileCache> {
    Arc::new(FileCache::new(log.store().clone()).with_keeper(log.clone()))
}

/// A folder of tables with one log. Any number of processes may have it open; clones are cheap.
#[derive(Clone)]
pub struct Lake {
    pub(crate) log: Arc<Log>,
    pub(crate) cache: Arc<FileCache>,
    pub(crate) resources: Resources,
    pub(crate) user: Option<String>,
    /// The user of the account on whose behalf this handle commits, in place of `user`.
    pub(crate) acting_user: Option<Arc<str>>,
    pub(crate) storage: Arc<StorageOptions>,
    /// The first session on this lake, or on a clone of it, sets this.
    pub(crate) formula_compiler: Arc<OnceLock<FormulaCompiler>>,
    /// The branch that it reads and writes, unless that is the trunk.
    pub(crate) branch: Option<ObjectId>,
    /// Whether work stays on the calling thread.
    pub(crate) is_serial: bool,
    /// Whether other writers are waiting for this one.
    pub(crate) has_turn: bool,
}

impl Lake {
    /// Opens the lake in the folder `path`, after creating it if the folder is missing or empty.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(path)
    }

    /// The way to open a lake with other than the defaults.
    pub fn options() -> LakeOptions {
        LakeOptions::default()
    }

    pub(crate) fn resources(&self) -> &Resources {
        &self.resources
    }

    pub(crate) fn with_resources(&self, resources: Resources) -> Self {
        Self { resources, ..self.clone() }
    }

    pub(crate) fn compile_formulas_with(&self, compiler: FormulaCompiler) {
        self.formula_compiler.get_or_init(|| compiler);
    }

    pub(crate) fn user(&self) -> Option<&str> {
        self.acting_user.as_deref().or(self.process_user())
    }

    pub(crate) fn process_user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    pub(crate) fn acting_for(&self, user: &str) -> Self {
        Self { acting_user: Some(user.into()), ..self.clone() }
    }

    pub(crate) fn log(&self) -> &Log {
        &self.log
    }

    pub(crate) fn now_micros(&self) -> i64 {
        self.store().environment().now_micros()
    }

    pub(crate) fn reopened(&self) -> Result<Self> {
        Ok(self.on(Log::open(self.store().uncached().unwrap_or_else(|| self.store().clone()))?))
    }

    pub(crate) fn other(&self, location: &str) -> Result<Self> {
        Ok(self.on(Log::open(store::open(location.as_ref(), &self.storage)?)?))
    }

    pub(crate) fn store_at(&self, location: &Path) -> Result<Arc<dyn Store>> {
        store::open(location, &self.storage)
    }

    pub(crate) fn other_or_new(&self, location: &str) -> Result<Self> {
        Ok(self.on(Log::open_or_create(store::open(location.as_ref(), &self.storage)?)?))
    }

    pub(crate) fn system_lake(&self, creates: bool) -> Result<Option<Self>> {
        let creates = creates && !self.log.last_known().is_backup();
        let Some(store) = self.store().nested(SYSTEM_FOLDER)? else { return Ok(None) };
        match if creates { Log::open_or_create(store) } else { Log::open(store) } {
            Err(error) if !creates && error.kind() == ErrorKind::NotFound => Ok(None),
            log => Ok(Some(self.on(log?))),
        }
    }

    pub(crate) fn outside(&self) -> Arc<Outside> {
        Arc::new(Outside::new(self.store().clone(), (*self.storage).clone()))
    }

    fn on(&self, log: Log) -> Self {
        let log = Arc::new(log);
        Self { cache: cache_of(&log), log, branch: None, ..self.clone() }
    }

    pub(crate) fn store(&self) -> &Arc<dyn Store> {
        self.log.store()
    }
}

impl std::fmt::Debug for Lake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Lake").field(&self.store().location()).finish()
    }
}
