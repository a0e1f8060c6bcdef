//! A table at the version, the instant or the tag that a statement names.

use arrow::array::Array;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion_sql::sqlparser::ast::{Expr, TableVersion, Value, ValueWithSpan};
use lakebed_format::convert::{check_assignable, convert, native_values};
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_table::{Name, Table, Version};

use super::Scope;
use crate::syntax::TAG_MARK;

impl Scope {
    pub fn table_as_of(&self, name: &Name, version: Option<&TableVersion>) -> Result<Table> {
        let table = self.snapshot.table(name);
        let (version, micros) = match version {
            None => return table,
            Some(TableVersion::TimestampAsOf(Expr::Value(ValueWithSpan {
                value: Value::SingleQuotedString(text),
                ..
            }))) if text.starts_with(TAG_MARK) => {
                return table?.at_tag(text.trim_start_matches(TAG_MARK));
            }
            Some(TableVersion::VersionAsOf(value)) => {
                (Some(Version(self.number(value, &DataType::Int64)? as u64)), 0)
            }
            Some(TableVersion::TimestampAsOf(value) | TableVersion::ForSystemTimeAsOf(value)) => (
                None,
                self.number(
                    value,
                    &DataType::Timestamp(TimeUnit::Microsecond, Some(self.time_zone.clone())),
                )?,
            ),
            Some(other) => return Err(Error::unsupported(other.to_string().trim())),
        };
        match (table, version) {
            // A table that is gone can still be read at a version that had it.
            (Err(error), _) if error.kind() == ErrorKind::NotFound => {
                self.snapshot.former_table(name, version, micros)
            }
            (table, Some(version)) => table?.at_version(version),
            (table, None) => table?.at_time(micros),
        }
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
