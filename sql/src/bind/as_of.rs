//! A table at the version, the instant or the tag that a statement names.

use arrow::array::Array;
use arrow::datatypes::{DataType, TimeUnit};
use lakebed_format::convert::{check_assignable, convert, native_values};
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_iceberg::read::AsOf;
use lakebed_table::{Name, Table, Version};
use sqlparser::ast::{Expr, TableVersion, Value, ValueWithSpan};

use super::Scope;
use crate::external::Foreign;
use lakebed_syntax::TAG_MARK;

enum Point<'a> {
    Tag(&'a str),
    Version(i64),
    Micros(i64),
}

impl Point<'_> {
    fn of_table(self, table: &Table) -> Result<Table> {
        match self {
            Self::Tag(tag) => table.at_tag(tag),
            Self::Version(version) => table.at_version(Version(version as u64)),
            Self::Micros(micros) => table.at_time(micros),
        }
    }
}

impl Scope {
    fn point<'a>(&self, version: &'a TableVersion) -> Result<Point<'a>> {
        match version {
            TableVersion::TimestampAsOf(Expr::Value(ValueWithSpan {
                value: Value::SingleQuotedString(text),
                ..
            })) if let Some(tag) = text.strip_prefix(TAG_MARK) => Ok(Point::Tag(tag)),
            TableVersion::VersionAsOf(value) => self.number(value, &DataType::Int64).map(Point::Version),
            TableVersion::TimestampAsOf(value) | TableVersion::ForSystemTimeAsOf(value) => self
                .number(value, &DataType::Timestamp(TimeUnit::Microsecond, Some(self.time_zone.clone())))
                .map(Point::Micros),
            other => Err(Error::unsupported(other.to_string().trim())),
        }
    }

    pub fn table_as_of(&self, name: &Name, version: Option<&TableVersion>) -> Result<Table> {
        let Some(point) = version.map(|version| self.point(version)).transpose()? else {
            return self.snapshot.table(name);
        };
        match (self.snapshot.table(name), point) {
            // A table that is gone can still be read at a version that had it.
            (Err(error), Point::Version(version)) if error.kind() == ErrorKind::NotFound => {
                self.snapshot.former_table(name, Some(Version(version as u64)), 0)
            }
            (Err(error), Point::Micros(micros)) if error.kind() == ErrorKind::NotFound => {
                self.snapshot.former_table(name, None, micros)
            }
            (table, point) => point.of_table(&table?),
        }
    }

    /// The version of an Iceberg table is the id of a snapshot.
    pub fn foreign_as_of(&self, table: Foreign, version: Option<&TableVersion>) -> Result<Foreign> {
        let Some(point) = version.map(|version| self.point(version)).transpose()? else { return Ok(table) };
        let (table, as_of) = match (table, point) {
            (Foreign::Lake(table), point) => return point.of_table(&table).map(Box::new).map(Foreign::Lake),
            (Foreign::Iceberg(table), Point::Tag(tag)) => (table, AsOf::Reference(tag)),
            (Foreign::Iceberg(table), Point::Version(id)) => (table, AsOf::Snapshot(id)),
            (Foreign::Iceberg(table), Point::Micros(micros)) => (table, AsOf::Micros(micros)),
        };
        table.at(as_of).map(Box::new).map(Foreign::Iceberg)
    }

    fn number(&self, value: &Expr, data_type: &DataType) -> Result<i64> {
        let (written, value) = (value, self.constant(value)?);
        if data_type.is_integer() && !value.data_type().is_integer() && value.data_type().is_numeric() {
            return Err(Error::invalid(format!("a version is a whole number, not {written}")));
        }
        let value = check_assignable(value.data_type(), data_type)
            .and_then(|()| convert(&value, data_type))
            .map_err(|error| error.within("AS OF"))?;
        if value.is_null(0) {
            Err(Error::invalid("AS OF needs a value, not NULL"))
        } else {
            Ok(native_values::<i64>(&value)[0])
        }
    }
}
