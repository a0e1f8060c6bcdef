//! The schemas and tables of external catalogs, as far as the principal may see them.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::{Error, ErrorKind, Result};
use lakebed_syntax::{ObjectKind, Secret};
use lakebed_table::engine::EngineSnapshot;
use lakebed_txlog::{Kind, Object};

use crate::access::{Attributes, Connection, EntityId, Securable, Subject, privileges_of};
use crate::catalog::Catalog;
use crate::connections::{self, Purpose};
use crate::external::{External, Foreign, Route, Settings, Target, has_other_lakes};
use crate::gate::Need;

/// An external catalog. Nothing is asked of it on behalf of a principal who holds nothing in it.
pub struct ExternalCatalog<'a> {
    catalog: &'a Catalog,
    object: &'a Arc<Object>,
}

impl Catalog {
    /// The catalog with this name, if it is external.
    pub fn external(&self, name: &str) -> Option<ExternalCatalog<'_>> {
        let object =
            self.snapshot.log().find(None, name).filter(|object| object.kind == Kind::ExternalCatalog)?;
        Some(ExternalCatalog { catalog: self, object })
    }

    /// Whether a query may read a table of another lake.
    pub fn has_other_lakes(&self) -> Result<bool> {
        let has_shares =
            self.own_entries::<Attributes>()?.0.values().any(|attributes| attributes.share.is_some());
        Ok(has_shares || has_other_lakes(&self.snapshot))
    }

    /// A schema or a table at `path` within an external catalog or a shared schema.
    pub(crate) fn foreign_subject(&self, container: &Object, path: &[&str]) -> Subject {
        let mut subject = self.subject(container);
        let depth = ObjectKind::of(container).levels();
        if depth + path.len() == 3 {
            let holders = self.snapshot.log().lineage(container).take(depth);
            subject.chain.extend(holders.map(|holder| Securable::All(holder.id, ObjectKind::Table)));
        }
        for length in 1..=path.len() {
            let kind = if depth + length == 3 { ObjectKind::Table } else { ObjectKind::Schema };
            subject = subject.holding(Securable::foreign(container.id, &path[..length]), privileges_of(kind));
        }
        subject
    }

    /// Whether the principal may know of what is at `path` within `container`, or with no path, of anything there.
    pub(crate) fn sees_foreign(&self, container: &Object, path: &[&str]) -> bool {
        let lowered = Vec::from_iter(path.iter().map(|part| part.to_lowercase()));
        let is_table = ObjectKind::of(container).levels() + path.len() == 3;
        self.lacking(&self.foreign_subject(container, path), Need::Sight).is_none()
            || (!is_table
                && self.principal.iter().all(|actor| actor.holds_anything_in(container.id, &lowered)))
    }

    /// Fails unless the principal has what `need` asks of the table at `path` within `container`.
    pub(crate) fn check_foreign(&self, container: &Object, path: &[&str], need: Need) -> Result<()> {
        let described = || format!("table {}.{}", self.path(container).join("."), path.join("."));
        self.note_reading(|| self.foreign_subject(container, path), need);
        match self.lacking(&self.foreign_subject(container, path), need) {
            None => Ok(()),
            Some(privilege) if self.sees_foreign(container, path) => {
                Err(self.refusal(&privilege, &described()))
            }
            Some(_) => Err(self.missing(described())),
        }
    }

    /// The way to an external catalog of this principal's, which has these properties and this connection.
    fn route(
        &self,
        properties: &BTreeMap<String, String>,
        connection: Option<(EntityId, Connection)>,
    ) -> Result<Route> {
        let route = |outside, given| Route { outside, given, serves_a_user: self.mode.serves_a_user };
        let Some((id, connection)) = connection else {
            let outside = match Settings::of(properties)?.target()? {
                // Another lake is opened whole, which is for its administrator to allow.
                Target::Lake(location) => {
                    let mut owner = self.clone();
                    owner.mode.serves_a_user = false;
                    owner.outside_at(location)?
                }
                Target::Warehouse(location) => self.outside_at(location)?,
                Target::Rest(_) => self.outside()?,
            };
            return Ok(route(outside, Secret::default()));
        };
        let (given, connected) =
            (connections::all_options(&id, &connection)?, self.through_connection(&id, &connection)?);
        let settings = Settings::with_connection(properties, &given.0)?;
        if connections::purpose(&connection)? != Purpose::Catalog {
            connections::check_purpose(&connection, Purpose::Storage)?;
            let Target::Warehouse(location) = settings.target()? else {
                return Err(Error::invalid(
                    "a catalog with a storage connection needs the type iceberg and a warehouse",
                ));
            };
            return Ok(route(connected.outside_at(location)?, given));
        }
        // The catalog says where its files are. One that the administrator has chosen may name those of this process.
        if self.attributes(Securable::Entity(id.clone()))?.owner.is_some() {
            return Ok(route(connected.outside()?, given));
        }
        let (storage, _) = connections::storage_options(&id, &connection)?;
        Ok(route(Arc::new(self.with_owner(None, false)?.outside()?.with_options(storage)), given))
    }

    /// Fails unless the principal may define an external catalog with `properties` and the connection of this name.
    pub fn check_new_external(
        &self,
        properties: &BTreeMap<String, String>,
        connection: Option<&str>,
    ) -> Result<()> {
        match connection {
            Some(name) => self.route(properties, Some(self.usable_connection(name)?)).map(drop),
            None => self
                .outside()
                .and_then(|_| Settings::of(properties))
                .map(|settings| settings.allow_changes_from(None)),
        }
    }

    /// Fails unless the principal may give the external catalog `object` these `properties`, and so lead it elsewhere.
    pub fn check_altered_external(
        &self,
        object: &Object,
        properties: &BTreeMap<String, String>,
    ) -> Result<()> {
        if object.properties == *properties {
            return Ok(());
        }
        let Some(id) = self.attributes(Securable::Object(object.id))?.connection else {
            self.outside()?;
            Settings::of(properties)?.allow_changes_from(Some(&Settings::of(&object.properties)?));
            return Ok(());
        };
        let entities = self.entries::<crate::access::Entity>()?;
        self.check_new_external(properties, Some(entities.get(&id).map_or("", |connection| &connection.name)))
    }
}

impl ExternalCatalog<'_> {
    /// Its name in this lake.
    pub fn name(&self) -> &str {
        &self.object.name
    }

    pub(crate) fn object(&self) -> &Object {
        self.object
    }

    fn open(&self) -> Result<External> {
        let (owner, connection) = self.catalog.route_of(self.object)?;
        let route = owner.route(&self.object.properties, connection)?;
        owner.memory.0.catalogs.open(owner.lake(), self.object, route, owner.now_micros)
    }

    /// The names of its schemas.
    pub fn databases(&self) -> Result<Vec<String>> {
        let mut names =
            if self.catalog.sees_foreign(self.object, &[]) { self.open()?.databases()? } else { Vec::new() };
        names.retain(|name| self.catalog.sees_foreign(self.object, &[name]));
        Ok(names)
    }

    /// The schema with this name, as it spells it.
    pub fn database(&self, name: &str) -> Result<String> {
        match self.catalog.sees_foreign(self.object, &[name]) {
            true => self.open()?.database(name),
            false => Err(self.catalog.missing(format_args!("schema {}.{name}", self.name()))),
        }
    }

    /// The names of the tables in one of its schemas.
    pub fn tables(&self, database: &str) -> Result<Vec<String>> {
        let database = self.database(database)?;
        let mut names = self.open()?.tables(&database)?;
        names.retain(|name| self.catalog.sees_foreign(self.object, &[&database, name]));
        Ok(names)
    }

    /// Opens one of its tables.
    pub fn table(&self, database: &str, name: &str, need: impl Into<Need>) -> Result<Foreign> {
        self.catalog.check_foreign(self.object, &[database, name], need.into())?;
        self.open()?.table(database, name)
    }

    /// Forgets the catalog, a schema or a table, and sees that it is there.
    pub fn refresh(&self, path: &[String]) -> Result<()> {
        if self.catalog.sees_foreign(self.object, &Vec::from_iter(path.iter().map(String::as_str))) {
            return self.open()?.refresh(path);
        }
        let error = self.catalog.missing([&[self.name().to_owned()], path].concat().join("."));
        Err(if path.is_empty() {
            Error::new(ErrorKind::PermissionDenied, "permission denied: REFRESH needs SELECT in the catalog")
        } else {
            error
        })
    }
}
