//! A lake as one statement of one principal sees it.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use lakebed_format::store::Outside;
use lakebed_format::{Error, Result, lock};
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{Lake, Name, Snapshot, Table, Transaction, Version};
use lakebed_txlog::{DEFAULT_NAME, Object};

use crate::access::{
    Actor, Attributes, BranchAttributes, Details, Entities, Entity, EntityId, Grant, Identity, Securable,
    Sources,
};
use crate::assets::Edge;
use crate::consent::Copying;
use crate::memory::{KnownPrincipal, Memory};
use crate::state::{self, Entry};

/// The one way from a name to a table, a file or a definition. Each of its look-ups takes what the caller needs of
/// the object, and gives it only if the principal holds that.
#[derive(Clone)]
pub struct Catalog {
    /// The version of the lake that is read, with the changes of the open transaction.
    pub(crate) snapshot: Snapshot,
    /// `snapshot` without the changes of the open transaction.
    pub(crate) base: Snapshot,
    /// The catalog and the schema of unqualified names.
    pub search_path: [String; 2],
    /// When the statement began, in microseconds since 1970.
    pub now_micros: i64,
    /// Where the text that is being resolved comes from.
    pub origin: Origin,
    /// Those who must all hold a privilege for it to count. The administrator is none of them.
    pub(crate) principal: Arc<[Actor]>,
    pub(crate) reach: Reach,
    pub(crate) mode: Mode,
    pub(crate) statement: Arc<StatementState>,
    pub(crate) memory: Memory,
}

/// The way to what is outside the lake.
#[derive(Clone)]
pub(crate) enum Reach {
    Nothing,
    /// This process's files and credentials, which are the administrator's alone.
    Process(Arc<Outside>),
    /// The stores of a connection that the principal may use.
    Connection(Arc<Outside>),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Mode {
    /// Whether the lake is that of the session's temporary tables, all of which are the session's.
    pub is_temporary: bool,
    /// Whether the lake is another instance's, which is read through a share.
    pub is_through_share: bool,
    /// Whether a stored query gets no rights that its reader lacks.
    pub lends_no_rights: bool,
    /// Whether somebody other than the administrator has had a say, so that Lakebed's own files are out of reach.
    pub serves_a_user: bool,
    /// Whether the statement is a task's, which gives no consent in the name of this process's user.
    pub is_unattended: bool,
    /// Whether no file outside the lake may be written or deleted.
    pub only_reads_outside: bool,
}

/// What all catalogs of one statement have in common.
pub(crate) struct StatementState {
    pub identity: Identity,
    /// The lake when the statement began.
    pub start: Snapshot,
    /// The last version of `start` that is committed.
    pub committed: Version,
    /// The newest version, if access has changed since the open transaction began.
    pub newest: Option<Snapshot>,
    pub account: OnceLock<Arc<Entities>>,
    /// The instances whose shares have been read, each at the one version that the statement sees.
    pub providers: Mutex<HashMap<EntityId, Snapshot>>,
    /// Whether a stored query has run with rights that its reader may lack.
    pub has_lent_rights: AtomicBool,
    /// The first principal whose rights a stored query of the statement has replaced.
    pub reader: OnceLock<Arc<[Actor]>>,
    /// Whether such a query reads anything that the reader may not.
    pub reads_hidden_rows: Arc<AtomicBool>,
    /// Whether the statement writes a table that its principal may not read.
    pub is_blind: AtomicBool,
    /// The lineage of what the statement writes.
    pub edges: Mutex<Vec<Edge>>,
}

impl StatementState {
    pub fn new(
        identity: Identity,
        start: &Snapshot,
        committed: Version,
        newest: Option<Snapshot>,
    ) -> Arc<Self> {
        Arc::new(Self {
            identity,
            start: start.clone(),
            committed,
            newest,
            account: OnceLock::new(),
            providers: Mutex::default(),
            has_lent_rights: AtomicBool::default(),
            reader: OnceLock::new(),
            reads_hidden_rows: Arc::default(),
            is_blind: AtomicBool::default(),
            edges: Mutex::default(),
        })
    }
}

/// Where a statement's text comes from and where it goes, which decides what it may disclose.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// Whether the text is in the log, or is about to be.
    pub is_stored: bool,
    /// Whether the user has just written the text. Text from the log may be anybody's.
    pub is_authored: bool,
    /// Whether what the text reads is copied into the lake.
    pub copying: Copying,
}

impl Origin {
    /// The running statement itself.
    pub const STATEMENT: Self = Self { is_stored: false, is_authored: true, copying: Copying::No };
    /// The query of a pipe or a derived table from the log.
    pub const STORED_DEFINITION: Self =
        Self { is_stored: true, is_authored: false, copying: Copying::Unasked };
}

/// What a session brings to each of its statements.
pub struct Caller {
    /// Who it runs as.
    pub identity: Identity,
    /// The catalog and the schema of unqualified names.
    pub search_path: [String; 2],
    /// The process's way beyond the lake, unless that is switched off.
    pub outside: Option<Arc<Outside>>,
    /// Its caches.
    pub memory: Memory,
}

/// The full name of a catalog (1 level), a schema (2 levels) or something in a schema (3 levels).
pub fn full_name(search_path: &[String; 2], path: &[String], levels: usize) -> Name {
    let missing = levels.saturating_sub(path.len()).min(2);
    search_path[..missing].iter().chain(path).cloned().collect::<Vec<_>>().into()
}

impl Catalog {
    fn unbound(caller: Caller, snapshot: Snapshot, base: Snapshot, newest: Option<Snapshot>) -> Self {
        let Caller { identity, search_path, outside, memory } = caller;
        Self {
            // A clock that went back must not hide what was just committed.
            now_micros: base.lake().now_micros().max(base.time_micros()),
            mode: Mode { serves_a_user: identity.user.is_some(), ..Mode::default() },
            statement: StatementState::new(identity, &snapshot, base.version(), newest),
            snapshot,
            base,
            search_path,
            origin: Origin::STATEMENT,
            principal: Arc::default(),
            reach: outside.map_or(Reach::Nothing, Reach::Process),
            memory,
        }
    }

    /// The catalog of whoever has opened the lake's storage, in `default.default`.
    pub fn of_administrator(snapshot: Snapshot, outside: Option<Arc<Outside>>) -> Self {
        let search_path = [DEFAULT_NAME; 2].map(str::to_owned);
        let caller =
            Caller { identity: Identity::administrator(), search_path, outside, memory: Memory::default() };
        Self::unbound(caller, snapshot.clone(), snapshot, None)
    }

    /// The catalog of a statement that starts now, on the newest version.
    pub fn open(caller: Caller, snapshot: Snapshot) -> Result<Self> {
        let mut catalog = Self::unbound(caller, snapshot.clone(), snapshot, None);
        let (identity, version) = (&catalog.statement.identity, catalog.snapshot.version());
        if identity.user.is_none() {
            return Ok(catalog);
        }
        let last = &catalog.memory.0.last_principal;
        let branch = catalog.lake().branch_id();
        let is_current = |known: &&KnownPrincipal| {
            known.identity == *identity && (known.version, known.branch) == (version, branch)
        };
        let known = lock(last).as_ref().filter(is_current).map(|known| known.principal.clone());
        catalog.principal = match known {
            Some(principal) => principal,
            None => {
                let principal = catalog.session_principal()?;
                // The users of another instance's account change without a version of this lake.
                if principal.iter().all(|actor| actor.rights.sources.entities.account_link().is_none()) {
                    *lock(last) = Some(KnownPrincipal {
                        identity: identity.clone(),
                        version,
                        branch,
                        principal: principal.clone(),
                    });
                }
                principal
            }
        };
        Ok(catalog)
    }

    /// The catalog of a statement in `transaction`. If that `began_earlier`, access is judged by the newest version.
    pub fn open_in(caller: Caller, transaction: &Transaction, began_earlier: bool) -> Result<Self> {
        let base = transaction.base();
        let mut newest = None;
        if began_earlier && caller.identity.user.is_some() {
            let lake = base.lake().snapshot()?;
            let changes = [
                state::last_change::<Entity>(&lake)?,
                state::last_change::<Grant>(&lake)?,
                state::last_change::<Attributes>(&lake)?,
            ];
            newest =
                changes.into_iter().flatten().any(|(_, version)| version > base.version()).then_some(lake);
        }
        let catalog = Self::unbound(caller, transaction.snapshot().clone(), base.clone(), newest);
        Ok(Self { principal: catalog.session_principal()?, ..catalog })
    }

    fn session_principal(&self) -> Result<Arc<[Actor]>> {
        let Identity { user: Some(user), workspace } = &self.statement.identity else {
            return Ok(Arc::default());
        };
        let actor = self.actor(user, workspace)?;
        // The session of a task is that of its owner, which may be a role.
        match actor.rights.sources.holder(user).map(|holder| &holder.details) {
            Some(Details::User(user)) if !user.is_disabled => Ok([actor].into()),
            Some(Details::Role) => Ok([actor].into()),
            _ => Err(Error::denied("the session's user has been disabled or dropped")),
        }
    }

    /// The same catalog over a later state of the statement's transaction.
    pub fn at(&self, snapshot: &Snapshot) -> Self {
        Self { snapshot: snapshot.clone(), ..self.clone() }
    }

    /// The catalog of the same session's temporary tables, whose lake is at `snapshot` and was at `base`.
    pub fn of_temporaries(&self, snapshot: &Snapshot, base: &Snapshot) -> Self {
        Self {
            snapshot: snapshot.clone(),
            base: base.clone(),
            search_path: [DEFAULT_NAME; 2].map(str::to_owned),
            mode: Mode { is_temporary: true, ..self.mode },
            ..self.clone()
        }
    }

    /// The same lake for another text, which has its own search path.
    pub fn for_text(&self, search_path: &[String; 2], origin: Origin) -> Self {
        Self { search_path: search_path.clone(), origin, ..self.clone() }
    }

    /// The full name of `path`, which names something so many `levels` deep.
    pub fn name(&self, path: &[String], levels: usize) -> Name {
        full_name(&self.search_path, path, levels)
    }

    /// The names of an object's catalog and schema, as far as it has them, and its own.
    pub fn path(&self, object: &Object) -> Vec<String> {
        self.snapshot.log().path(object)
    }

    /// The lake, for its clock, its user and its resources.
    pub fn lake(&self) -> &Lake {
        self.snapshot.lake()
    }

    /// The version that the statement reads.
    pub fn version(&self) -> Version {
        self.snapshot.version()
    }

    /// The last version that it reads which is committed.
    pub fn committed_version(&self) -> Version {
        self.base.version()
    }

    /// Who the session runs as.
    pub fn identity(&self) -> &Identity {
        &self.statement.identity
    }

    /// The ids of those whose rights count, each with its workspace. The administrator has none.
    pub fn principal_ids(&self) -> Vec<EntityId> {
        self.principal
            .iter()
            .flat_map(|actor| [actor.rights.holder.clone(), actor.rights.workspace.clone()])
            .collect()
    }

    /// Whether the lake is that of the session's temporary tables.
    pub fn is_of_temporaries(&self) -> bool {
        self.mode.is_temporary
    }

    /// Whether the statement has depended on the account's first lake, which changes without a version of this one.
    pub fn has_consulted_account(&self) -> bool {
        self.statement.account.get().is_some()
    }

    /// Whether the lake is another instance's, which is read through a share.
    pub fn is_through_share(&self) -> bool {
        self.mode.is_through_share
    }

    /// The whole lake, with no check of access. It is for the engine's own work on objects that it knows by their
    /// ids, such as following a derived table's sources. `.ci/layers.py` lists the files that may call it.
    pub fn unguarded(&self) -> &Snapshot {
        &self.snapshot
    }

    /// `table` without the changes that the open transaction has made to its rows.
    pub fn committed(&self, table: &Table) -> Table {
        if table.version() > self.base.version() {
            table.with_rows_of(self.base.version())
        } else {
            table.clone()
        }
    }

    /// `object` as it was before the open transaction, if it was there.
    pub fn before_transaction<'a>(&'a self, object: &'a Object) -> &'a Object {
        self.base.log().object(object.id).map_or(object, |old| &**old)
    }
}

/// Reading the state of access.
impl Catalog {
    /// All entries of one kind, as the statement's own version has them.
    pub(crate) fn own_entries<T: Entry>(&self) -> Result<Arc<T::All>> {
        let snapshot = if self.mode.is_temporary { &self.statement.start } else { &self.snapshot };
        self.memory.0.state.all::<T>(snapshot, self.statement.committed)
    }

    /// All entries of one kind, as they decide access now.
    pub(crate) fn entries<T: Entry>(&self) -> Result<Arc<T::All>> {
        match &self.statement.newest {
            Some(newest) => self.memory.0.state.all::<T>(newest, newest.version()),
            None => self.own_entries::<T>(),
        }
    }

    /// The account's first lake, if that is another.
    pub(crate) fn account_lake(&self) -> Result<Option<Lake>> {
        let entities = self.entries::<Entity>()?;
        let lake = entities.account_link().map(|link| self.memory.0.instance(self.lake(), &link.location));
        lake.transpose().map_err(|error| error.within("the account's first lake"))
    }

    /// The entities of the account's first lake, which has the users, their tokens and the instances.
    pub(crate) fn account(&self) -> Result<Arc<Entities>> {
        if let Some(account) = self.statement.account.get() {
            return Ok(account.clone());
        }
        let own = self.entries::<Entity>()?;
        let Some(lake) = self.account_lake()? else { return Ok(own) };
        let snapshot = lake.snapshot()?;
        let account = self.memory.0.state.all::<Entity>(&snapshot, snapshot.version())?;
        if own.own_instance().is_none_or(|instance| account.get(&instance.id).is_none()) {
            let location = lake.store().location();
            return Err(Error::denied(format!(
                "the account at {location} does not have this lake as an instance"
            )));
        }
        Ok(self.statement.account.get_or_init(|| account).clone())
    }

    pub(crate) fn sources(&self) -> Result<Sources> {
        Ok(Sources {
            entities: self.entries::<Entity>()?,
            account: self.account()?,
            grants: self.entries::<Grant>()?,
        })
    }

    pub(crate) fn actor(&self, holder: &EntityId, workspace: &EntityId) -> Result<Actor> {
        Ok(Actor {
            rights: self.memory.0.rights(self.sources()?, holder, workspace),
            attributes: [
                self.entries::<Attributes>()?,
                self.own_entries::<Attributes>()?,
                self.own_entries::<BranchAttributes>()?,
            ],
        })
    }

    /// The attributes of something, from the version that has its definition.
    pub(crate) fn attributes(&self, of: Securable) -> Result<Attributes> {
        let all = [self.own_entries::<BranchAttributes>()?, self.own_entries::<Attributes>()?];
        let stored = all.iter().find_map(|all| all.0.get(&of)).cloned();
        Ok(stored.unwrap_or_else(|| Attributes::new(of)))
    }
}
