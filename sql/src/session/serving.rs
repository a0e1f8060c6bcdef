//! What a server needs of its sessions, beyond their statements.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lakebed_catalog::{Caller, Catalog, EntityId, Identity, LanguageModel, Memory, Services};
use lakebed_compaction::Background;
use lakebed_compute::Interrupt;
use lakebed_format::{Result, lock};
use lakebed_plan::PostgresConnection;
use lakebed_table::engine::{EngineLake, EngineSnapshot, TRUNK};
use lakebed_table::{Lake, Snapshot, Transaction};

use super::{Scripts, Session};

/// The caches of so many users are kept.
const MAX_USERS: usize = 1024;

/// What all sessions of a server share: its clusters, one thread that compacts, and each user's caches of rights.
pub struct SharedState {
    lake: Lake,
    services: Arc<Services>,
    background: Arc<Mutex<Background>>,
    memories: Mutex<HashMap<Option<EntityId>, Memory>>,
    scripts: Option<Arc<dyn Scripts>>,
}

impl SharedState {
    /// Starts the clusters of `lake`. With `scripts`, its sessions have leave to run Python and shell tasks.
    pub fn new(lake: Lake, scripts: Option<Arc<dyn Scripts>>) -> Self {
        lake.compile_formulas_with(crate::loading::formulas::evaluator);
        Self {
            services: Services::start(&lake),
            lake,
            background: Arc::default(),
            memories: Mutex::default(),
            scripts,
        }
    }

    /// The state of a server for one script, with the clusters of the `session` that the script is to get.
    pub fn around(session: &Session) -> Self {
        Self {
            services: session.memory.services(&session.lake).clone(),
            lake: session.lake.clone(),
            background: session.background.clone(),
            memories: Mutex::default(),
            scripts: None,
        }
    }

    /// The lake.
    pub fn lake(&self) -> &Lake {
        &self.lake
    }

    /// The clusters and the audit.
    pub fn services(&self) -> &Services {
        &self.services
    }

    fn session(&self, user: Option<EntityId>) -> Session {
        let mut memories = lock(&self.memories);
        if memories.len() >= MAX_USERS && !memories.contains_key(&user) {
            memories.clear();
        }
        let memory = memories.entry(user).or_insert_with(|| Memory::of(self.services.clone())).clone();
        let mut session =
            Session { memory, background: self.background.clone(), ..Session::new(self.lake.clone()) };
        session.scripts.clone_from(&self.scripts);
        session.settings.ceiling = Some(self.lake.resources().threads());
        session
    }

    /// A session of whoever runs the server.
    pub fn of_administrator(&self) -> Session {
        self.session(None)
    }

    /// A session that is bound to the user who has been found to have this id and this name.
    pub fn of_user(&self, id: &EntityId, name: &str) -> Result<Session> {
        let mut session = self.session(Some(id.clone()));
        session.bind_to(&id.0, name).map(|()| session)
    }
}

#[doc(hidden)]
impl Session {
    /// Lets `interrupt` end the jobs of the statements from now on.
    pub fn set_interrupt(&mut self, interrupt: Interrupt) {
        self.interrupt = Some(interrupt);
    }

    /// Makes the statements from now on those of a connection by PostgreSQL's protocol.
    pub fn set_postgres(&mut self, connection: Arc<PostgresConnection>) {
        self.postgres = Some(connection);
    }

    /// Whether it is a user's, and not the administrator's.
    pub fn is_bound(&self) -> bool {
        self.identity.user.is_some()
    }

    /// How many savepoints the open transaction has.
    pub fn savepoint_count(&self) -> usize {
        self.savepoints.len()
    }

    /// The current catalog and schema.
    pub fn place(&self) -> &[String; 2] {
        &self.place
    }

    /// The names of the current workspace and virtual cluster. One that was dropped is empty.
    pub fn workspace_and_cluster(&self) -> Result<[String; 2]> {
        let known = Snapshot::new(self.lake.clone(), self.lake.log().last_known());
        Catalog::open(Caller { identity: Identity::administrator(), ..self.caller() }, known)?
            .names_of_place(&self.identity.workspace, self.cluster.as_deref())
    }

    /// The name of the current branch. One that was dropped has none.
    pub fn branch_name(&self) -> Option<String> {
        let known = self.lake().last_known().ok()?;
        Some(known.log().branch().map_or(TRUNK, |branch| &branch.definition.name).to_owned())
    }

    /// Lakebed's own settings, as SHOW SETTINGS has them.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        self.settings.all().into()
    }

    /// The lake as a statement would see it in `transaction`, which the caller has just begun.
    pub fn catalog_in(&self, transaction: &Transaction) -> Result<Catalog> {
        Catalog::open_in(self.caller(), transaction, false)
    }

    /// The model behind a connection that the session's user may use.
    pub fn language_model(&self, connection: &str) -> Result<LanguageModel> {
        self.audited(self.catalog()?.language_model(connection))
    }

    /// Forgets the temporary tables and the caller's rows.
    pub fn discard_temporaries(&mut self) {
        (self.temporary_lake, self.frames) = Default::default();
    }
}
