//! What a session remembers from one statement to the next. Each part is checked against the lake before it is used.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use lakebed_format::store::Outside;
use lakebed_format::{Result, lock};
use lakebed_table::engine::EngineLake;
use lakebed_table::{Lake, Version};
use lakebed_txlog::ObjectId;

use crate::access::{Actor, Connection, EntityId, Identity, Rights, Sources};
use crate::audit::{self, Event};
use crate::external::OpenCatalogs;
use crate::nested::NestedLake;
use crate::services::Services;
use crate::state::Cache;

/// The rights of so many users are kept. A session needs those of its user, and of the owners of its views.
const MAX_RIGHTS: usize = 64;

/// The principal of an identity at one version of the lake.
pub(crate) struct KnownPrincipal {
    pub identity: Identity,
    pub version: Version,
    pub branch: Option<ObjectId>,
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
    pub nested: NestedLake,
    services: OnceLock<Arc<Services>>,
    rights: Mutex<Vec<Arc<Rights>>>,
    instances: Mutex<HashMap<String, Lake>>,
}

impl Memory {
    /// The caches of a session whose statements are jobs of `services`.
    pub fn of(services: Arc<Services>) -> Self {
        Self(Arc::new(Caches { services: services.into(), ..Caches::default() }))
    }

    /// The services of the session, unless it has never used a virtual cluster.
    pub fn services_if_started(&self) -> Option<&Arc<Services>> {
        self.0.services.get()
    }

    /// The services of the session, which are started for `lake` if there are none.
    pub fn services(&self, lake: &Lake) -> &Arc<Services> {
        self.0.services.get_or_init(|| Services::start(lake))
    }

    /// Adds `events` to the audit of `lake`, in one commit. They have happened, so a failure here is only a warning.
    pub fn record(&self, lake: &Lake, events: impl IntoIterator<Item = Event>) {
        let events = Vec::from_iter(events.into_iter().map(|event| (lake.now_micros(), event)));
        if !events.is_empty()
            && let Err(error) = audit::append(&lake.on_trunk(), &self.0.nested, &self.0.state, &events)
        {
            tracing::warn!(%error, "an event was not added to the audit");
        }
    }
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
