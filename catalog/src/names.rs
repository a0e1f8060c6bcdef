//! What the names in one statement refer to.

use std::sync::Arc;

use lakebed_format::store::{Outside, absolute, local_path};
use lakebed_format::{Error, ErrorKind, Result, same_name};
use lakebed_syntax::ObjectKind;
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable, INFORMATION_SCHEMA};
use lakebed_table::{Name, Snapshot, Table};
use lakebed_txlog::{Kind, Object};

use crate::consent::{Copying, Disclosure, is_shared};
use crate::external::{Connections, External, Settings, Target};

/// A lake as one statement sees it, and the way to everything outside it that the statement may reach.
#[derive(Clone)]
pub struct Catalog {
    /// The version of the lake that is read, with the changes of the open transaction.
    pub snapshot: Snapshot,
    /// `snapshot` without the changes of the open transaction.
    pub base: Snapshot,
    /// The catalog and the schema of unqualified names.
    pub search_path: [String; 2],
    /// When the statement began, in microseconds since 1970.
    pub now_micros: i64,
    /// Where the text that is being resolved comes from.
    pub origin: Origin,
    outside: Option<Arc<Outside>>,
    connections: Connections,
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
    /// The query of a pipe or a derived table that the user is creating.
    pub const NEW_DEFINITION: Self = Self { is_stored: true, is_authored: true, copying: Copying::Asked };
    /// The query of a pipe or a derived table from the log.
    pub const STORED_DEFINITION: Self =
        Self { is_stored: true, is_authored: false, copying: Copying::Unasked };
}

/// Whether `object` is the volume that holds the files of the others.
pub fn is_hidden(object: &Object) -> bool {
    matches!(object.kind, Kind::Volume { .. }) && object.name.starts_with('$')
}

/// The full name of a catalog (1 level), a schema (2 levels) or something in a schema (3 levels).
pub fn full_name(search_path: &[String; 2], path: &[String], levels: usize) -> Name {
    let missing = levels.saturating_sub(path.len()).min(2);
    search_path[..missing].iter().chain(path).cloned().collect::<Vec<_>>().into()
}

impl Catalog {
    /// The catalog of a statement that starts now. Without `outside`, it reaches nothing beyond the lake.
    pub fn new(
        snapshot: Snapshot,
        search_path: [String; 2],
        outside: Option<Arc<Outside>>,
        connections: Connections,
    ) -> Self {
        // A clock that went back must not hide what was just committed.
        let now_micros = snapshot.lake().now_micros().max(snapshot.time_micros());
        let base = snapshot.clone();
        Self { snapshot, base, search_path, now_micros, origin: Origin::STATEMENT, outside, connections }
    }

    /// The same catalog over another state of the lake.
    pub fn at(&self, snapshot: &Snapshot) -> Self {
        Self { snapshot: snapshot.clone(), ..self.clone() }
    }

    /// The same lake for another text, which has its own search path.
    pub fn for_text(&self, search_path: &[String; 2], origin: Origin) -> Self {
        Self { search_path: search_path.clone(), origin, ..self.clone() }
    }

    /// The same catalog, with no way to what is outside the lake.
    pub fn confined(&self) -> Self {
        Self { outside: None, ..self.clone() }
    }

    /// The full name of `path`, which names something so many `levels` deep.
    pub fn name(&self, path: &[String], levels: usize) -> Name {
        full_name(&self.search_path, path, levels)
    }

    /// The object of `kind` with this name.
    pub fn find(&self, kind: ObjectKind, name: &[String]) -> Result<&Arc<Object>> {
        let full = self.name(name, kind.levels());
        if full.parts().get(1).is_some_and(|schema| same_name(schema, INFORMATION_SCHEMA)) {
            return Err(Error::invalid(format!("{INFORMATION_SCHEMA} is read-only")));
        }
        let missing = || Error::not_found(format!("{} {full} does not exist", kind.noun()));
        match self.snapshot.object(&full, kind.levels()) {
            Ok(object) if is_hidden(object) => Err(missing()),
            Ok(object) if !kind.holds(object) => Err(Error::invalid(format!(
                "{} is {}, not a{} {}",
                object.name,
                object.kind.described(),
                if kind == ObjectKind::ExternalTable { "n" } else { "" },
                kind.noun()
            ))),
            Err(error)
                if error.kind() == ErrorKind::NotFound && kind.levels() == 3 && kind != ObjectKind::Table =>
            {
                Err(missing())
            }
            found => found,
        }
    }

    /// Like [`find`](Self::find), but with `if_exists` a missing object is no error.
    pub fn find_if_exists(
        &self,
        kind: ObjectKind,
        name: &[String],
        if_exists: bool,
    ) -> Result<Option<&Arc<Object>>> {
        match self.find(kind, name) {
            Err(error) if if_exists && error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// The table of this lake with this name.
    pub fn table(&self, name: &[String]) -> Result<Table> {
        self.snapshot.table(self.name(name, 3))
    }

    /// A table of this lake, derived or not, with a clear error for any other object of that name.
    pub fn own_table(&self, name: &[String]) -> Result<Table> {
        let object = self.find(ObjectKind::Table, name)?;
        if object.as_table().is_none() {
            return Err(Error::invalid(format!("{} is an external table, which is read-only", object.name)));
        }
        self.table(name)
    }

    /// A table whose rows a statement may change.
    pub fn writable_table(&self, name: &[String]) -> Result<Table> {
        self.own_table(name).and_then(|table| table.check_not_derived().map(|()| table))
    }

    /// `table` without the changes that the open transaction has made to its rows.
    pub fn committed(&self, table: &Table) -> Table {
        if table.version() > self.base.version() {
            table.with_rows_of(self.base.version())
        } else {
            table.clone()
        }
    }

    /// The catalog with this name, if it is external.
    pub fn external(&self, name: &str) -> Result<Option<External>> {
        let object = self.snapshot.log().find(None, name);
        let Some(object) = object.filter(|object| object.kind == Kind::ExternalCatalog) else {
            return Ok(None);
        };
        match Settings::of(&object.properties)?.target()? {
            Target::Lake(location) | Target::Warehouse(location) => self.outside_at(location)?,
            Target::Rest(_) => self.outside()?,
        };
        self.connections.open(self.snapshot.lake(), object, self.now_micros).map(Some)
    }

    /// The way to all that is not in the lake.
    pub fn outside(&self) -> Result<Arc<Outside>> {
        let refusal = || Error::invalid("external_access is off, so SQL cannot reach beyond the lake");
        self.outside.clone().ok_or_else(refusal)
    }

    /// The way to the files at `location`. Those of this machine are copied into a lake that others write
    /// only if the user has allowed it.
    pub fn outside_at(&self, location: &str) -> Result<Arc<Outside>> {
        let outside = self.outside()?;
        let lake = self.snapshot.lake().store().url();
        if self.origin.copying != Copying::No
            && local_path(location).is_some()
            && local_path(&lake).is_none_or(is_shared)
        {
            let disclosure = Disclosure::new(&absolute(location)?, &lake);
            if self.origin.copying == Copying::Asked {
                disclosure.allow();
            }
            disclosure.check()?;
        }
        Ok(outside)
    }

    /// Lets the text that is being bound disclose a secret, if the user wrote it or has allowed it.
    pub fn permit(&self, disclosure: &Disclosure) -> Result<()> {
        if !self.origin.is_authored {
            return disclosure.check();
        }
        if self.origin.is_stored {
            disclosure.allow();
        }
        Ok(())
    }
}
