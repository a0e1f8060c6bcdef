//! A table at the version, the instant or the tag that a statement names.

use lakebed_format::{ErrorKind, Result};
use lakebed_iceberg::read::AsOf;
use lakebed_syntax::Privileges;
use lakebed_table::engine::{EngineSnapshot, EngineTable};
use lakebed_table::{Name, Table, Version};
use lakebed_txlog::{Object, ObjectId};

use crate::access::Securable;
use crate::catalog::Catalog;
use crate::external::Foreign;
use crate::gate::MAX_REPLACEMENTS;

/// A point in the history of a table.
#[derive(Clone, Debug)]
pub enum Point {
    /// The version that has this tag.
    Tag(String),
    /// A version of a lake or of a Delta table, or the id of an Iceberg snapshot.
    Version(i64),
    /// An instant, in microseconds since 1970.
    Micros(i64),
}

impl Point {
    fn of_table(self, table: &Table) -> Result<Table> {
        match self {
            Self::Tag(tag) => table.at_tag(&tag),
            Self::Version(version) => table.at_version(Version(version as u64)),
            Self::Micros(micros) => table.at_time(micros),
        }
    }
}

impl Catalog {
    /// The table `name` at `point`, or without one as it is now. Today's grants decide who may read it.
    pub fn table_as_of(&self, name: &Name, point: Option<Point>) -> Result<Table> {
        let now = self.table(name.parts(), Privileges::SELECT);
        let Some(point) = point else { return now };
        let missing = match now {
            Err(error) if error.kind() == ErrorKind::NotFound => error,
            now => return self.readable_past(name, point.of_table(&now?)),
        };
        // A table that is gone can still be read at a version that had it.
        let former = match point {
            Point::Version(version) => self.snapshot.former_table(name, Some(Version(version as u64)), 0),
            Point::Micros(micros) => self.snapshot.former_table(name, None, micros),
            Point::Tag(_) => Err(missing.clone()),
        };
        self.readable_past(name, former).map_err(|error| if self.is_unrestricted() { error } else { missing })
    }

    /// The whole lake at an earlier version, which is for its administrators.
    pub fn at_version(&self, version: Version) -> Result<Self> {
        self.check_instance_admin("read the whole lake at an earlier version")?;
        Ok(self.at(&self.snapshot.at_version(version)?))
    }

    /// The table whose grants count today for the one with this id: itself, or the last that has replaced it.
    fn heir_of(&self, id: ObjectId) -> Option<&Object> {
        let log = self.snapshot.log();
        let successor = |id: &ObjectId| self.attributes(Securable::Object(*id)).ok()?.successor;
        let line = std::iter::successors(Some(id), successor).take(MAX_REPLACEMENTS);
        line.map_while(|id| log.object_even_if_dropped(id)).last().map(|heir| &**heir)
    }

    /// Fails unless the principal holds `privileges` today on `table`, which may be at an earlier version.
    pub fn check_today(&self, table: &Table, privileges: Privileges) -> Result<()> {
        if self.is_unrestricted() {
            return Ok(());
        }
        self.check(self.heir_of(table.object().id).unwrap_or(table.object()), privileges)
    }

    /// `then`, which had the name `name` at an earlier point, unless that was a table that the principal may not read.
    pub fn readable_past(&self, name: &Name, then: Result<Table>) -> Result<Table> {
        let is_readable = |then: &Table| {
            self.heir_of(then.object().id).is_some_and(|today| self.allows(today, Privileges::SELECT))
        };
        match then {
            then if self.is_unrestricted() => then,
            Ok(then) if is_readable(&then) => Ok(then),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Err(self.missing(format_args!("that state of table {name}"))),
        }
    }
}

impl Foreign {
    /// The same table at `point`, if there is one.
    pub fn as_of(self, point: Option<Point>) -> Result<Self> {
        let Some(point) = point else { return Ok(self) };
        let as_of = match &point {
            Point::Tag(tag) => AsOf::Reference(tag),
            Point::Version(id) => AsOf::Snapshot(*id),
            Point::Micros(micros) => AsOf::Micros(*micros),
        };
        match self {
            Self::Lake(table) => point.of_table(&table).map(Box::new).map(Self::Lake),
            Self::Iceberg(table) => table.at(as_of).map(Box::new).map(Self::Iceberg),
            Self::Remote(table) => table.at(as_of).map(Self::Remote),
        }
    }
}
