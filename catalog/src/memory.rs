//! What a session remembers from one statement to the next. Each part is checked against the lake before it is used.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lakebed_format::store::Outside;
use lakebed_format::{Result, lock};
use lakebed_table::engine::EngineLake;
use lakebed_table::{Lake, Version};

use crate::access::{Actor, Connection, EntityId, Rights, Sources};
use crate::external::OpenCatalogs;
use crate::state::Cache;

/// The rights of so many users are kept. A session needs those of its user, and of the owners of its views.
const MAX_RIGHTS: usize = 64;

/// Who a session's statements run as.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    /// None for the administrator, who is whoever has opened the lake's storage.
    pub user: Option<EntityId>,
    /// The workspace whose grants count, and in which new ones are made.
    pub workspace: EntityId,
}

impl Identity {
    /// The administrator, in the workspace `default`.
    pub fn administrator() -> Self {
        Self { user: None, workspace: EntityId::of(lakebed_txlog::DEFAULT_NAME) }
    }
}

/// The principal of an identity at one version of the lake.
pub(crate) struct KnownPrincipal {
    pub identity: Identity,
    pub version: Version,
    pub principal: Arc<[Actor]>,
}

/// A session's caches. Its clones share them.
#[derive(Clone, Default)]
pub struct Memory(pub(crate) Arc<Caches>);

#[derive(Default)]
pub(crate) struct Caches {
    pub state: Cache,
    pub catalogs: OpenCatalogs,
    /// That of the last statement outside a transaction.
    pub last_principal: Mutex<Option<KnownPrincipal>>,
    /// The stores that each connection leads to, for as long as it is unchanged.
    pub outsides: Mutex<HashMap<EntityId, (Connection, Arc<Outside>)>>,
    pub system_lake: Mutex<Option<Lake>>,
    rights: Mutex<Vec<Arc<Rights>>>,
    instances: Mutex<HashMap<String, Lake>>,
}

impl Caches {
    pub fn rights(&self, sources: Sources, holder: &EntityId, workspace: &EntityId) -> Arc<Rights> {
        let mut known = lock(&self.rights);
        let is_wanted = |rights: &Arc<Rights>| rights.holder == *holder && rights.workspace == *workspace;
        if let Some(rights) =
            known.iter().find(|rights| is_wanted(rights) && rights.sources.is_same(&sources))
        {
            return rights.clone();
        }
        // Outdated rights would keep outdated grants in memory.
        known.retain(|rights| rights.sources.is_same(&sources));
        known.truncate(MAX_RIGHTS - 1);
        known.push(Arc::new(Rights::new(sources, holder, workspace)));
        known[known.len() - 1].clone()
    }

    /// The instance at `location`, working with the resources of `own`.
    pub fn instance(&self, own: &Lake, location: &str) -> Result<Lake> {
        let known = lock(&self.instances).get(location).cloned();
        let lake = known.map_or_else(|| own.other(location), Ok)?;
        lock(&self.instances).insert(location.to_owned(), lake.clone());
        let lake = lake.with_resources(own.resources().clone());
        Ok(own.user().map_or_else(|| lake.clone(), |user| lake.acting_for(user)))
    }
}
