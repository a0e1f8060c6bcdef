//! The schemas and tables of external catalogs, as far as the principal may see them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_connect::changes::ChangeSource;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_syntax::{ObjectKind, Privileges, Secret};
use lakebed_table::engine::EngineSnapshot;
use lakebed_txlog::{Kind, Object, ObjectId};

use crate::access::{Attributes, BranchAttributes, Connection, EntityId, Securable, Subject, privileges_of};
use crate::catalog::Catalog;
use crate::connections::{self, Purpose};
use crate::external::{
    External, Foreign, Route, SEALED, Settings, Target, has_other_lakes, seal_secrets, take_secrets,
};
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

    /// The external catalog with this id, unless it was dropped.
    pub fn external_with_id(&self, id: ObjectId) -> Option<ExternalCatalog<'_>> {
        self.snapshot.log().object(id).and_then(|object| self.external(&object.name))
    }

    /// Whether a query may read a table of another lake.
    pub fn has_other_lakes(&self) -> Result<bool> {
        let all = [self.own_entries::<Attributes>()?, self.own_entries::<BranchAttributes>()?];
        let has_shares =
            all.iter().flat_map(|all| all.0.values()).any(|attributes| attributes.share.is_some());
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
                Target::Files(_, location) => self.outside_at(location)?,
                // A server that takes no secret may trust this machine, so its rows are as private as local files.
                Target::Server(own, address)
                    if own.names[0] != "iceberg"
                        && !properties.keys().any(|key| key == SEALED || key.ends_with("_env")) =>
                {
                    self.check_copying(address).and_then(|()| self.outside())?
                }
                Target::Server(..) => self.outside()?,
            };
            return Ok(route(outside, Secret::default()));
        };
        let (given, connected) =
            (connections::catalog_properties(&id, &connection)?, self.through_connection(&id, &connection)?);
        let settings = Settings::with_connection(properties, &given.0)?;
        if connections::purpose(&connection)? != Purpose::Catalog {
            connections::check_purpose(&connection, Purpose::Storage)?;
            let Target::Files(_, location) = settings.target()? else {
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

    /// Fails unless the principal may define the external catalog `object`, with the connection of this name. The
    /// secrets among its properties are encrypted.
    pub fn settle_new_external(&self, object: &mut Object, connection: Option<&str>) -> Result<()> {
        if let Some(name) = connection {
            return self.route(&object.properties, Some(self.usable_connection(name)?)).map(drop);
        }
        self.outside()?;
        object.properties.remove(SEALED);
        let secrets = take_secrets(&mut object.properties)?;
        Settings::of(&object.properties)?.allow_changes_from(None);
        seal_secrets(object, secrets, None)
    }

    /// The same for a catalog that was `before`, and may now lead elsewhere.
    pub fn settle_altered_external(&self, object: &mut Object, before: &Object) -> Result<()> {
        if object.properties == before.properties {
            return Ok(());
        }
        let Some(id) = self.attributes(Securable::Object(object.id))?.connection else {
            self.outside()?;
            let secrets = take_secrets(&mut object.properties)?;
            Settings::of(&object.properties)?.allow_changes_from(Some(&Settings::of(&before.properties)?));
            return seal_secrets(object, secrets, Some(before));
        };
        let entities = self.entries::<crate::access::Entity>()?;
        self.settle_new_external(object, Some(entities.get(&id).map_or("", |connection| &connection.name)))
    }
}

impl ExternalCatalog<'_> {
    /// Its name in this lake.
    pub fn name(&self) -> &str {
        &self.object.name
    }

    /// Its entry in this lake.
    pub fn object(&self) -> &Object {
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

    /// The schema that is meant where a statement names none.
    pub fn default_database(&self) -> Result<String> {
        let usual = self.open()?.connector().and_then(|connector| connector.default_database());
        match (usual, &self.databases()?[..]) {
            (_, [only]) => Ok(only.clone()),
            (Some(usual), all) if all.contains(&usual) => Ok(usual),
            (_, all) => Err(Error::invalid(format!(
                "name a SCHEMA of the catalog {}; it has {}",
                self.name(),
                all.join(", ")
            ))),
        }
    }

    /// The names of the tables in one of its schemas, without views and partitions.
    pub fn base_tables(&self, database: &str) -> Result<Vec<String>> {
        let (database, open) = (self.database(database)?, self.open()?);
        let mut names =
            open.connector().map_or_else(|| open.tables(&database), |own| own.base_tables(&database))?;
        names.retain(|name| self.sees(&database, name));
        Ok(names)
    }

    /// Whether the principal may know of a table.
    pub fn sees(&self, database: &str, name: &str) -> bool {
        self.catalog.sees_foreign(self.object, &[database, name])
    }

    /// Fails unless the principal may read a table.
    pub fn check_reading(&self, database: &str, name: &str) -> Result<()> {
        self.catalog.check_foreign(self.object, &[database, name], Privileges::SELECT.into())
    }

    /// The changes of a schema, if the source keeps a log of them. The caller checks the right to each table.
    pub fn changes(&self, database: &str, follower: &str) -> Result<Option<Box<dyn ChangeSource>>> {
        // The name comes from the lake, and goes into the source's commands.
        let id = follower
            .strip_prefix("lakebed_")
            .filter(|id| id.chars().all(|letter| letter.is_ascii_alphanumeric()));
        id.ok_or_else(|| Error::corrupt("a sync has a name for its slot that Lakebed did not give it"))?;
        Ok(self.open()?.connector().and_then(|connector| connector.changes(database, follower)))
    }

    /// Names for the transactions that are open at the source.
    pub fn open_transactions(&self) -> Result<BTreeSet<String>> {
        self.open()?
            .connector()
            .map_or_else(|| Ok(BTreeSet::new()), |connector| connector.open_transactions())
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
