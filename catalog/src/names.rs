//! What the names in one statement refer to, as far as its principal may see.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use lakebed_format::{Error, ErrorKind, Result, same_name};
use lakebed_syntax::{ObjectKind, Privileges};
use lakebed_table::engine::{EngineSnapshot, EngineTable, INFORMATION_SCHEMA};
use lakebed_table::{Name, Table};
use lakebed_txlog::{Dropped, Kind, Object, ObjectId, Totals};

use crate::access::WRITING_ROWS;
use crate::access::{Securable, privilege_to_create, privileges_of};
use crate::catalog::Catalog;
use crate::gate::Need;

/// The names of the read-only catalog that describes the lake. A lake's own catalog of such a name goes before it.
pub(crate) const SYSTEM_NAMES: [&str; 2] = ["system", "lakebed_system"];

/// Whether `object` is a volume that holds hidden tables.
pub(crate) fn is_hidden(object: &Object) -> bool {
    matches!(object.kind, Kind::Volume { .. }) && object.name.starts_with('$')
}

impl Catalog {
    /// Whether `name` is that of the catalog which describes the lake.
    pub fn is_system(&self, name: &str) -> bool {
        SYSTEM_NAMES.iter().any(|system| same_name(system, name))
            && self.snapshot.log().find(None, name).is_none()
    }

    /// Refuses a change within the catalog `system`, or within a schema whose tables are another instance's.
    pub(crate) fn check_changeable(&self, name: &Name) -> Result<()> {
        let parts = name.parts();
        if parts.len() > 1 && self.is_system(&parts[0]) {
            return Err(Error::invalid(format!("the catalog {} is read-only", parts[0])));
        }
        let schema = parts.get(..2).filter(|_| parts.len() == 3 && !self.mode.is_temporary);
        match schema.and_then(|schema| self.visible(&schema.to_vec().into(), 2)) {
            Some(schema) if self.attributes(Securable::Object(schema.id))?.share.is_some() => {
                Err(Error::denied(format!(
                    "schema {} is from a share, whose tables can only be queried as they are now",
                    schema.name
                )))
            }
            _ => Ok(()),
        }
    }

    /// The object of any kind with this full name, so many `levels` deep, if the principal sees it.
    pub fn visible(&self, name: &Name, levels: usize) -> Option<&Arc<Object>> {
        self.snapshot
            .object(name, levels)
            .ok()
            .filter(|object| !is_hidden(object) && self.allows(object, Need::Sight))
    }

    /// Like [`visible`](Self::visible), with an error that calls the object a `kind`.
    fn look_up(&self, kind: ObjectKind, name: &Name) -> Result<&Arc<Object>> {
        let error = match self.snapshot.object(name, kind.levels()) {
            Ok(object) if !is_hidden(object) && self.allows(object, Need::Sight) => return Ok(object),
            Ok(_) => None,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            // That error says which part of the name is wrong.
            Err(error) => Some(error)
                .filter(|_| self.is_unrestricted() && (kind.levels() < 3 || kind == ObjectKind::Table)),
        };
        self.check_changeable(name)?;
        Err(error.unwrap_or_else(|| self.missing(format_args!("{} {name}", kind.noun()))))
    }

    /// The object of `kind` with this name, if the principal has what `need` asks.
    pub fn find(&self, kind: ObjectKind, name: &[String], need: impl Into<Need>) -> Result<&Arc<Object>> {
        let full = self.name(name, kind.levels());
        if full.parts().get(1).is_some_and(|schema| same_name(schema, INFORMATION_SCHEMA)) {
            return Err(Error::invalid(format!("{INFORMATION_SCHEMA} is read-only")));
        }
        let object = self.look_up(kind, &full)?;
        if !kind.holds(object) {
            return Err(Error::invalid(format!(
                "{} is {}, not {}",
                object.name,
                object.kind.described(),
                kind.described()
            )));
        }
        self.check(object, need).map(|()| object)
    }

    /// Like [`find`](Self::find), but with `if_exists` a missing object is no error.
    pub fn find_if_exists(
        &self,
        kind: ObjectKind,
        name: &[String],
        if_exists: bool,
        need: impl Into<Need>,
    ) -> Result<Option<&Arc<Object>>> {
        match self.find(kind, name, need) {
            Err(error) if if_exists && error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// The table that `object` is, if the principal has what `need` asks.
    pub fn table_of(&self, object: &Object, need: impl Into<Need>) -> Result<Table> {
        self.check(object, need)?;
        self.snapshot
            .table_with_id(object.id)?
            .ok_or_else(|| self.missing(format_args!("table {}", object.name)))
    }

    /// The table with this id, unless it was dropped or the principal does not see it.
    pub fn table_with_id(&self, id: ObjectId, need: impl Into<Need>) -> Result<Option<Table>> {
        let object = self.snapshot.log().object(id).filter(|object| self.allows(object, Need::Sight));
        object.map(|object| self.table_of(object, need)).transpose()
    }

    /// The size of a table, dropped or not.
    pub fn totals(&self, table: &Object) -> Result<Totals> {
        self.check(table, Need::Statistics)?;
        self.snapshot.log().table(table.id)?.totals()
    }

    /// The table of this lake with this name.
    pub fn table(&self, name: &[String], need: impl Into<Need>) -> Result<Table> {
        self.table_of(self.look_up(ObjectKind::Table, &self.name(name, 3))?, need)
    }

    /// A table of this lake, derived or not, with a clear error for any other object of that name.
    pub fn own_table(&self, name: &[String], need: impl Into<Need>) -> Result<Table> {
        let object = self.find(ObjectKind::Table, name, Need::Sight)?;
        if object.as_table().is_none() {
            return Err(Error::invalid(format!("{} is an external table, which is read-only", object.name)));
        }
        self.table_of(object, need)
    }

    /// A table whose rows a statement may change with `privileges`.
    pub fn writable_table(&self, name: &[String], privileges: Privileges) -> Result<Table> {
        let table = self.own_table(name, Need::Sight)?;
        self.check_writing(&table, privileges).map(|()| table)
    }

    /// Fails unless the principal may change the rows of `table` with `privileges`.
    pub fn check_writing(&self, table: &Table, privileges: Privileges) -> Result<()> {
        // A formula reads the values that an update leaves as they are, and its error shows them.
        let has_formulas = !table.definition().checks.is_empty()
            || table.schema().fields().iter().any(|field| field.is_computed());
        let reads_old_values = has_formulas && privileges.contains(Privileges::UPDATE);
        self.check_changing(table.object(), privileges.and_if(reads_old_values, Privileges::SELECT))?;
        if privileges.among(WRITING_ROWS) != Privileges::NONE {
            self.check_not_synced(table.object())?;
        }
        table.check_not_derived()
    }

    /// Fails if a sync fills `table`, as nothing else may then change its rows or its columns.
    pub fn check_not_synced(&self, table: &Object) -> Result<()> {
        let Some(sync) = self.sync_of(table) else { return Ok(()) };
        Err(Error::invalid(format!(
            "{} is kept equal to its source by the sync {}; change the source, or drop the sync",
            table.name, sync.name
        )))
    }

    /// The sync that fills `table`, if one does. A clone has the property too, but not with its own id in it.
    pub fn sync_of(&self, table: &Object) -> Option<&Arc<Object>> {
        let (sync, own) = table.properties.get(lakebed_txlog::SYNC_PROPERTY)?.split_once('/')?;
        self.snapshot.log().object(ObjectId(sync.parse().ok()?)).filter(|_| own == table.id.0.to_string())
    }

    /// Fails unless the principal holds `privileges` on `table`. If they may not read it, errors will not show its keys.
    pub fn check_changing(&self, table: &Object, privileges: Privileges) -> Result<()> {
        self.statement.is_blind.fetch_or(!self.allows(table, Privileges::SELECT), Ordering::Relaxed);
        self.check(table, privileges)
    }

    /// The objects in `parent`, or the catalogs, that the principal sees.
    pub fn children(&self, parent: Option<ObjectId>) -> impl Iterator<Item = &Arc<Object>> {
        self.snapshot
            .log()
            .children(parent)
            .filter(|object| !is_hidden(object) && self.allows(object, Need::Sight))
    }

    /// All catalogs, schemas and objects in schemas that the principal sees.
    pub fn objects(&self) -> Vec<&Arc<Object>> {
        let mut objects = Vec::from_iter(self.children(None));
        let mut position = 0;
        while let Some(object) = objects.get(position) {
            if matches!(object.kind, Kind::Catalog | Kind::Schema) {
                objects.extend(self.children(Some(object.id)));
            }
            position += 1;
        }
        objects
    }

    /// The dropped tables that UNDROP can bring back, each with its full name, the newest first.
    pub fn dropped_tables(&self, need: impl Into<Need>) -> Vec<(&Dropped, Vec<String>)> {
        let need = need.into();
        let allowed =
            self.snapshot.dropped().into_iter().filter(|dropped| self.allows(&dropped.object, need));
        allowed.map(|dropped| (dropped, self.snapshot.path_of(dropped))).collect()
    }

    /// Fails unless the principal may create an object of `kind` with this full name. It returns whether the name is taken.
    pub fn check_creation(&self, kind: ObjectKind, name: &Name) -> Result<bool> {
        self.check_changeable(name)?;
        let holder = &name.parts()[..name.parts().len().saturating_sub(1)];
        match kind {
            // Such a catalog would hide the audit.
            ObjectKind::Catalog
                if name.parts().iter().any(|name| self.is_system(name)) && self.mode.serves_a_user =>
            {
                return Err(Error::denied(format!(
                    "the name {name} is taken by the catalog that describes the lake"
                )));
            }
            _ if self.is_unrestricted() => {}
            ObjectKind::Catalog => self.check_on_workspace(Privileges::CREATE_CATALOG)?,
            ObjectKind::Schema => _ = self.find(ObjectKind::Catalog, holder, privilege_to_create(kind))?,
            _ => _ = self.find(ObjectKind::Schema, holder, privilege_to_create(kind))?,
        }
        Ok(self.snapshot.object(name, kind.levels()).is_ok())
    }

    /// Fails unless the principal may give `object` the full name `name`.
    pub fn check_renaming(&self, object: &Object, name: &Name) -> Result<()> {
        let kind = ObjectKind::of(object);
        // Stored queries find objects by name, so whoever renames one could read it through somebody else's view.
        let reading = privileges_of(kind).among(Privileges::SELECT.and(Privileges::READ));
        self.check(object, Privileges::ALTER.and(reading))?;
        let (old, new) = (self.path(object), name.parts());
        let stays =
            old.len() == new.len() && old.iter().zip(new).rev().skip(1).all(|(old, new)| same_name(old, new));
        if stays && !self.is_system(&new[0]) {
            return Ok(());
        }
        // In another schema it inherits other grants.
        self.check(object, Need::Ownership)?;
        self.check_creation(kind, name).map(drop)
    }

    /// Fails unless the principal may bring back the last dropped table with this full name.
    pub fn check_undrop(&self, name: &Name) -> Result<()> {
        self.check_creation(ObjectKind::Table, name)?;
        let is_named = |dropped: &&Dropped| {
            self.snapshot.path_of(dropped).iter().zip(name.parts()).all(|(own, given)| same_name(own, given))
        };
        match self.snapshot.dropped().into_iter().find(is_named) {
            _ if self.is_unrestricted() => Ok(()),
            Some(dropped) if self.allows(&dropped.object, Need::Sight) => {
                self.check(&dropped.object, Privileges::DROP)
            }
            _ => Err(self.missing(format_args!("dropped table {name}"))),
        }
    }
}
