//! A table at the version, the instant or the tag that a statement names.

use lakebed_format::{ErrorKind, Result};
use lakebed_iceberg::read::AsOf;
use lakebed_table::engine::EngineSnapshot;
use lakebed_table::{Name, Table, Version};

use crate::external::Foreign;
use crate::names::Catalog;

/// A point in the history of a table.
#[derive(Clone, Debug)]
pub enum Point {
    /// The version that has this tag.
    Tag(String),
    /// A version of a lake, or the id of an Iceberg snapshot.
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
    /// The table `name` at `point`, or without one as it is now.
    pub fn table_as_of(&self, name: &Name, point: Option<Point>) -> Result<Table> {
        match (self.snapshot.table(name), point) {
            (table, None) => table,
            // A table that is gone can still be read at a version that had it.
            (Err(error), Some(Point::Version(version))) if error.kind() == ErrorKind::NotFound => {
                self.snapshot.former_table(name, Some(Version(version as u64)), 0)
            }
            (Err(error), Some(Point::Micros(micros))) if error.kind() == ErrorKind::NotFound => {
                self.snapshot.former_table(name, None, micros)
            }
            (table, Some(point)) => point.of_table(&table?),
        }
    }
}

impl Foreign {
    /// The same table at `point`, if there is one.
    pub fn as_of(self, point: Option<Point>) -> Result<Self> {
        let Some(point) = point else { return Ok(self) };
        let table = match self {
            Self::Lake(table) => return point.of_table(&table).map(Box::new).map(Self::Lake),
            Self::Iceberg(table) => table,
        };
        let as_of = match &point {
            Point::Tag(tag) => AsOf::Reference(tag),
            Point::Version(id) => AsOf::Snapshot(*id),
            Point::Micros(micros) => AsOf::Micros(*micros),
        };
        table.at(as_of).map(Box::new).map(Self::Iceberg)
    }
}
