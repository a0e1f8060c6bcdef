//! What a query can read of the lake's assets: the catalog `system`, `lineage` and `search_catalog`.

use arrow::array::ArrayRef;
use lakebed_catalog::{Direction, SystemRows};
use lakebed_format::{Error, Result};
use lakebed_syntax::parse_path;

use super::texts;
use crate::logical::Relation;
use crate::planner::Planner;

const LINEAGE_USAGE: &str = "lineage takes the name of a table, perhaps that of a column, and perhaps direction => 'upstream' or 'downstream'";

/// The planner of the lake itself, even if `planner` is that of the temporary tables.
fn of_lake(planner: &Planner) -> Planner {
    planner.for_text(planner.permanent().clone())
}

pub(crate) fn system_table(planner: &Planner, schema: &str, table: &str) -> Result<Relation> {
    let planner = of_lake(planner);
    let flow_of = |object: &_| planner.flow_of_definition(object);
    Ok(match planner.catalog.system_table(schema, table, &planner.time_zone, &flow_of)? {
        SystemRows::Batch(rows) => Relation::Rows(rows),
        SystemRows::Table(table) => Relation::table(*table),
    })
}

pub(super) fn lineage(
    planner: &Planner,
    positional: &[ArrayRef],
    options: &[(String, String)],
) -> Result<Relation> {
    let names = positional.iter().map(|value| Ok(texts(value)?.concat())).collect::<Result<Vec<_>>>()?;
    let direction = match options {
        [] => Direction::Upstream,
        [(name, value)] if name == "direction" && value.eq_ignore_ascii_case("upstream") => {
            Direction::Upstream
        }
        [(name, value)] if name == "direction" && value.eq_ignore_ascii_case("downstream") => {
            Direction::Downstream
        }
        _ => return Err(Error::invalid(LINEAGE_USAGE)),
    };
    let ([table] | [table, _]) = &names[..] else { return Err(Error::invalid(LINEAGE_USAGE)) };
    let planner = of_lake(planner);
    let flow_of = |object: &_| planner.flow_of_definition(object);
    planner
        .catalog
        .lineage(&parse_path(table)?, names.get(1).map(String::as_str), direction, &flow_of)
        .map(Relation::Rows)
}

pub(super) fn search(
    planner: &Planner,
    positional: &[ArrayRef],
    options: &[(String, String)],
) -> Result<Relation> {
    let ([words], []) = (positional, options) else {
        return Err(Error::invalid("search_catalog takes one text, with the words to look for"));
    };
    planner.permanent().search(&texts(words)?.join(" ")).map(Relation::Rows)
}
