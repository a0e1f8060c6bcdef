//! A table at the version, the instant or the tag that a statement names.

use arrow::array::Array;
use arrow::datatypes::{DataType, TimeUnit};
use lakebed_catalog::Point;
use lakebed_catalog::external::Foreign;
use lakebed_format::convert::{check_assignable, convert, native_values};
use lakebed_format::{Error, Result};
use lakebed_syntax::{BRANCH_MARK, TAG_MARK};
use lakebed_table::{Name, Table};
use sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, TableVersion, Value, ValueWithSpan,
};

use crate::planner::Planner;

/// The name and the value in `AT (name => value)`.
fn at_clause(call: &Function) -> Option<(String, &Expr)> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let [FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ }] = &list.args[..] else {
        return None;
    };
    call.name.to_string().eq_ignore_ascii_case("at").then(|| (name.value.to_uppercase(), value))
}

/// The name in `AT BRANCH name`.
pub(super) fn branch_in(version: &TableVersion) -> Option<&str> {
    let TableVersion::TimestampAsOf(Expr::Value(value)) = version else { return None };
    let Value::SingleQuotedString(text) = &value.value else { return None };
    text.strip_prefix(BRANCH_MARK)
}

impl Planner {
    /// The point in time that `version` names.
    pub fn point(&self, version: &TableVersion) -> Result<Point> {
        match version {
            _ if branch_in(version).is_some() => Err(Error::invalid(
                "AT BRANCH follows the name of a table or a view in FROM; here, USE BRANCH first",
            )),
            TableVersion::TimestampAsOf(Expr::Value(ValueWithSpan {
                value: Value::SingleQuotedString(text),
                ..
            })) if let Some(tag) = text.strip_prefix(TAG_MARK) => Ok(Point::Tag(tag.to_owned())),
            TableVersion::VersionAsOf(value) => self.number(value, &DataType::Int64).map(Point::Version),
            TableVersion::TimestampAsOf(value) | TableVersion::ForSystemTimeAsOf(value) => self
                .number(value, &DataType::Timestamp(TimeUnit::Microsecond, Some(self.time_zone.clone())))
                .map(Point::Micros),
            TableVersion::Function(Expr::Function(call)) if let Some((kind, value)) = at_clause(call) => {
                match kind.as_str() {
                    "VERSION" => self.point(&TableVersion::VersionAsOf(value.clone())),
                    "TIMESTAMP" => self.point(&TableVersion::TimestampAsOf(value.clone())),
                    "OFFSET" => {
                        let micros = self.number(value, &DataType::Int64)?.saturating_mul(1_000_000);
                        Ok(Point::Micros(self.catalog.now_micros.saturating_add(micros)))
                    }
                    _ => Err(Error::unsupported(format!("AT ({kind} => …)"))),
                }
            }
            other => Err(Error::unsupported(other.to_string().trim())),
        }
    }

    /// The table of this lake with this name, at `version`.
    pub fn table_as_of(&self, name: &Name, version: Option<&TableVersion>) -> Result<Table> {
        self.catalog.table_as_of(name, version.map(|version| self.point(version)).transpose()?)
    }

    /// A table of an external catalog at `version`.
    pub fn foreign_as_of(&self, table: Foreign, version: Option<&TableVersion>) -> Result<Foreign> {
        table.as_of(version.map(|version| self.point(version)).transpose()?)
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
