//! What a statement may reach outside the lake. The administrator has this process's files and credentials. A user
//! has the connections, external volumes, tables and catalogs that were granted, and never Lakebed's own files.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::store::{Outside, Store, absolute, local_path};
use lakebed_format::{Error, Result, lock};
use lakebed_syntax::{EntityKind, EntityName, Privileges, Secret};
use lakebed_table::engine::EngineLake;
use lakebed_txlog::Object;

use crate::access::{Connection, Details, Entity, EntityId, Securable};
use crate::catalog::{Catalog, Reach};
use crate::connections::language_model::{LanguageModel, model_of};
use crate::connections::{self, Purpose};
use crate::consent::{Copying, Disclosure, is_shared, settings_folder};

impl Catalog {
    /// The same catalog, with no way to what is outside the lake.
    pub fn confined(&self) -> Self {
        Self { reach: Reach::Nothing, ..self.clone() }
    }

    fn check_reach_is_on(&self) -> Result<&Arc<Outside>> {
        match &self.reach {
            Reach::Nothing => {
                Err(Error::invalid("external_access is off, so SQL cannot reach beyond the lake"))
            }
            Reach::Process(outside) | Reach::Connection(outside) => Ok(outside),
        }
    }

    /// Fails unless the principal is whoever runs this process.
    pub(crate) fn check_owns_process(&self) -> Result<()> {
        self.check_reach_is_on()?;
        if self.principal.is_empty() {
            return Ok(());
        }
        Err(Error::denied(format!(
            "{} reaches what is outside the lake only through a connection or an external volume, with USE or READ on it",
            self.principal_name()
        )))
    }

    /// `outside` as the principal may use it.
    pub(crate) fn fenced(&self, outside: &Arc<Outside>) -> Result<Arc<Outside>> {
        let reason = "a task changes files outside the lake only on the machine where it was created, or under a \
                      runner that was started with --allow-scripts";
        let outside =
            if self.mode.only_reads_outside { Arc::new(outside.read_only(reason)) } else { outside.clone() };
        if !self.mode.serves_a_user {
            return Ok(outside);
        }
        let account = self.account()?;
        let instances = account
            .of_kind(EntityKind::Instance)
            .filter_map(|entity| Some(entity.as_instance()?.location.clone()));
        let settings = settings_folder().map(|folder| folder.to_string_lossy().into_owned());
        Ok(Arc::new(outside.closed_to(instances.chain(settings))))
    }

    /// The way to all that is not in the lake.
    pub fn outside(&self) -> Result<Arc<Outside>> {
        if !matches!(self.reach, Reach::Connection(_)) {
            self.check_owns_process()?;
        }
        self.fenced(self.check_reach_is_on()?)
    }

    /// The way to the files at `location`. Those of this machine are copied into a lake that others write
    /// only if the user has allowed it.
    pub fn outside_at(&self, location: &str) -> Result<Arc<Outside>> {
        let outside = self.outside()?;
        outside.check(location)?;
        if local_path(location).is_some() && self.origin.copying != Copying::No {
            self.check_copying(&absolute(location)?)?;
        }
        Ok(outside)
    }

    /// Fails if what this machine reaches at `source` would be copied into a lake that others write, without leave.
    pub(crate) fn check_copying(&self, source: &str) -> Result<()> {
        let lake = self.lake().store().url();
        if self.origin.copying == Copying::No || !local_path(&lake).is_none_or(is_shared) {
            return Ok(());
        }
        let disclosure = Disclosure::new(source, &lake);
        if self.origin.copying == Copying::Asked && !self.mode.is_unattended {
            disclosure.allow();
        }
        disclosure.check()
    }

    /// Lets the text that is being bound disclose a secret of this process, if the user wrote it or has allowed it.
    pub fn permit(&self, disclosure: &Disclosure) -> Result<()> {
        self.check_owns_process()?;
        if !self.origin.is_authored || self.mode.is_unattended {
            return disclosure.check();
        }
        if self.origin.is_stored {
            disclosure.allow();
        }
        Ok(())
    }

    /// The connection with this name, if the principal may use it.
    pub(crate) fn usable_connection(&self, name: &str) -> Result<(EntityId, Connection)> {
        let name = EntityName { kind: EntityKind::Connection, name: Some(name.to_owned()), scope: None };
        self.usable(&self.entity(&name)?)
    }

    /// The model behind the connection with this name, if the principal may use it.
    pub fn language_model(&self, name: &str) -> Result<LanguageModel> {
        let (id, connection) = self.usable_connection(name)?;
        model_of(&id, &connection)
    }

    fn usable(&self, entity: &Entity) -> Result<(EntityId, Connection)> {
        self.check_reach_is_on()?;
        self.check_on_entity(entity, Privileges::USE.into())?;
        match &entity.details {
            Details::Connection(connection) => Ok((entity.id.clone(), connection.clone())),
            _ => Err(Error::corrupt(format!("{} is no connection", entity.described()))),
        }
    }

    /// The same catalog, whose way to outside files is `connection`.
    pub(crate) fn through_connection(&self, id: &EntityId, connection: &Connection) -> Result<Self> {
        let outsides = &self.memory.0.outsides;
        let known =
            lock(outsides).get(id).filter(|(then, _)| then == connection).map(|(_, outside)| outside.clone());
        let outside = match known {
            Some(outside) => outside,
            None => Arc::new(connections::outside(self.lake(), id, connection)?),
        };
        lock(outsides).insert(id.clone(), (connection.clone(), outside.clone()));
        Ok(Self { reach: Reach::Connection(outside), ..self.clone() })
    }

    /// The same catalog, whose way to outside files is the storage connection with this name, if there is a name.
    pub fn through(&self, connection: Option<&str>) -> Result<Self> {
        let Some(name) = connection else { return Ok(self.clone()) };
        let (id, connection) = self.usable_connection(name)?;
        connections::check_purpose(&connection, Purpose::Storage)?;
        self.through_connection(&id, &connection)
    }

    /// The folder `target` for a backup, which is reached through `connection` if there is one.
    pub fn backup_target(&self, target: &str, connection: Option<&str>) -> Result<Arc<dyn Store>> {
        // A backup has every row, and the verifiers of all passwords.
        self.check_account_admin("back up the lake")?;
        if target.is_empty() {
            return Err(Error::invalid("BACKUP TO needs a folder or a bucket's URL"));
        }
        if self.mode.is_unattended && !target.contains("://") && std::path::Path::new(target).is_relative() {
            return Err(Error::invalid(format!(
                "a task needs the whole path of its backup, as {target} depends on where its runner was started"
            )));
        }
        self.through(connection)?.outside()?.folder_to_write(target)
    }

    /// Whether outside files are reached through a connection, which says where its secrets go.
    pub fn is_through_connection(&self) -> bool {
        matches!(self.reach, Reach::Connection(_))
    }

    /// The options of the Kafka connection with this name, with its password.
    pub fn kafka_options(&self, name: &str) -> Result<Secret<BTreeMap<String, String>>> {
        let (id, connection) = self.usable_connection(name)?;
        connections::check_purpose(&connection, Purpose::Kafka)?;
        connections::all_options(&id, &connection)
    }

    /// The catalog of the owner of an external object, and the connection that the object has, if the owner may use it.
    pub(crate) fn route_of(&self, object: &Object) -> Result<(Self, Option<(EntityId, Connection)>)> {
        let owner = self.lent_by_owner_of(object, false)?;
        let Some(id) = self.attributes(Securable::Object(object.id))?.connection else {
            return Ok((owner, None));
        };
        let entities = self.entries::<Entity>()?;
        let entity = entities
            .get(&id)
            .ok_or_else(|| Error::not_found(format!("the connection of {} was dropped", object.name)))?;
        let connection = owner.usable(entity).map_err(|error| self.masked(object, error))?;
        Ok((owner, Some(connection)))
    }

    /// The catalog through which the files of an external table or volume are reached.
    pub fn reaching(&self, object: &Object) -> Result<Self> {
        match self.route_of(object)? {
            (owner, Some((id, connection))) => owner.through_connection(&id, &connection),
            (owner, None) => Ok(owner),
        }
    }
}
