//! The things that stand in FROM, and their aliases.

use std::collections::HashSet;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use lakebed_format::{Error, Result};
use lakebed_syntax::{FileClause, FilePlace, VolumeName, volume_clause};
use lakebed_table::engine::EngineSnapshot;
use lakebed_txlog::Kind;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, TableAlias, TableFactor};

use super::join::Joined;
use super::level::Clause;
use super::names::{Names, path_of};
use super::{Binder, Rows, refuse};
use crate::logical::{Column, Expr, Operator, Plan};
use crate::planner::Planner;
use crate::sources::{self, Arguments};
use crate::types::{element_of, list_of};

/// `rows` with the names that `alias` gives to their first columns.
pub(super) fn renamed(
    mut rows: Rows,
    TableAlias { explicit: _, name, columns, at }: &TableAlias,
) -> Result<Rows> {
    refuse([
        (at.is_some(), "AT after an alias"),
        (columns.iter().any(|column| column.data_type.is_some()), "a type in the columns of an alias"),
    ])?;
    if columns.len() > rows.names.len() {
        return Err(Error::invalid(format!(
            "{} has {} columns, but {} names are given",
            name.value,
            rows.names.len(),
            columns.len()
        )));
    }
    rows.names.iter_mut().zip(columns).for_each(|(name, given)| name.clone_from(&given.name.value));
    Ok(rows)
}

/// `rows` as a table of FROM, which goes by `alias` or else by `path`.
fn named(rows: Rows, alias: Option<&TableAlias>, path: Vec<String>, is_written_bare: bool) -> Result<Joined> {
    let (rows, path, is_written_bare) = match alias {
        Some(alias) => (renamed(rows, alias)?, vec![alias.name.value.clone()], true),
        None => (rows, path, is_written_bare),
    };
    // Two names for one column become two columns, since a grouping set may have one and lack the other.
    let mut seen = HashSet::new();
    let mut copies = Vec::new();
    let mut own = |column: Column| {
        if seen.insert(column.clone()) {
            return column;
        }
        let twin = column.twin();
        copies.push((twin.clone(), column.into()));
        twin
    };
    let columns: Vec<Column> = rows.columns.into_iter().map(&mut own).collect();
    Ok((rows.plan.compute(copies), Names::of_table(path, is_written_bare, rows.names, &columns)))
}

fn all_of(preceding: &[&Names]) -> Names {
    preceding.iter().fold(Names::default(), |all, names| all.and((*names).clone()))
}

/// `list`, which must be an array, and the type of its elements.
pub(super) fn unnestable(list: Expr) -> Result<(Expr, DataType)> {
    let list = if list.data_type().is_null() { list.cast(&list_of(&DataType::Null)) } else { list };
    let refusal = || {
        Error::invalid(format!(
            "unnest needs an array, not {}",
            lakebed_format::Type::describe(list.data_type())
        ))
    };
    let element = element_of(list.data_type()).ok_or_else(refusal)?.clone();
    Ok((list, element))
}

impl Binder<'_> {
    pub(super) fn table_factor(&mut self, factor: &TableFactor, preceding: &[&Names]) -> Result<Joined> {
        self.planner.context.resources.cancellation.check()?;
        match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                refuse([
                    (sample.is_some(), "TABLESAMPLE"),
                    (!partitions.is_empty(), "PARTITION (…) after a table"),
                    (*with_ordinality, "WITH ORDINALITY"),
                    (json_path.is_some(), "a path after a table"),
                    (!index_hints.is_empty(), "an index hint"),
                    (args.as_ref().is_some_and(|arguments| arguments.settings.is_some()), "SETTINGS"),
                ])?;
                let arguments = args.as_ref().map(|arguments| &arguments.args[..]);
                self.table_or_call(path_of(name), arguments, version.as_ref(), with_hints, alias.as_ref())
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality, alias } => {
                refuse([(*with_ordinality, "WITH ORDINALITY")])?;
                let path = path_of(name);
                if !path.concat().eq_ignore_ascii_case("unnest") {
                    return self.table_or_call(path, Some(args), None, &[], alias.as_ref());
                }
                self.unnest_table(&super::call::plain_arguments("unnest", args)?, alias.as_ref(), preceding)
            }
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                refuse([(sample.is_some(), "TABLESAMPLE")])?;
                let rows = match lateral {
                    true => self
                        .within(all_of(preceding), Clause::Other("FROM"), |binder| binder.query(subquery))?,
                    false => self.query(subquery)?,
                };
                named(rows, alias.as_ref(), Vec::new(), false)
            }
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset,
                with_offset_alias: _,
                with_ordinality,
            } => {
                refuse([(*with_offset, "WITH OFFSET"), (*with_ordinality, "WITH ORDINALITY")])?;
                self.unnest_table(&Vec::from_iter(array_exprs), alias.as_ref(), preceding)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let (plan, names) = self.joined(table_with_joins, preceding)?;
                if alias.is_none() {
                    return Ok((plan, names));
                }
                let (names, columns) =
                    names.columns.into_iter().map(|named| (named.name, named.column)).unzip();
                named(Rows { plan, columns, names }, alias.as_ref(), Vec::new(), false)
            }
            TableFactor::TableFunction { .. } => Err(Error::unsupported("TABLE(…)")),
            TableFactor::JsonTable { .. } | TableFactor::OpenJsonTable { .. } => {
                Err(Error::unsupported("JSON_TABLE or OPENJSON"))
            }
            TableFactor::Pivot { .. } => Err(Error::unsupported("PIVOT")),
            TableFactor::Unpivot { .. } | TableFactor::UnpivotExpr { .. } => {
                Err(Error::unsupported("UNPIVOT"))
            }
            TableFactor::MatchRecognize { .. } => Err(Error::unsupported("MATCH_RECOGNIZE")),
            TableFactor::XmlTable { .. } => Err(Error::unsupported("XMLTABLE")),
            TableFactor::SemanticView { .. } => Err(Error::unsupported("SEMANTIC_VIEW")),
        }
    }

    fn table_or_call(
        &mut self,
        path: Vec<String>,
        arguments: Option<&[FunctionArg]>,
        version: Option<&ast::TableVersion>,
        hints: &[ast::Expr],
        alias: Option<&TableAlias>,
    ) -> Result<Joined> {
        let volume = arguments.and_then(|arguments| volume_clause(&path, arguments));
        let is_table = volume.as_ref().is_some_and(|clause| self.is_table_called_volume(clause));
        let (path, arguments) = if is_table { (vec!["volume".to_owned()], None) } else { (path, arguments) };
        let name = path.join(".");
        let is_cte = arguments.is_none() && path.len() == 1 && self.has_cte(&name);
        if (is_cte || arguments.is_some()) && (version.is_some() || !hints.is_empty()) {
            return Err(Error::invalid(format!("{name} is no table, so it has no AS OF and no BUCKET")));
        }
        let (rows, name) = match (arguments, volume) {
            (None, _) if is_cte && let Some(rows) = self.cte(&name)? => (rows, name),
            (None, _) => {
                let rows = self.named_table(&path, version, hints)?;
                return named(
                    rows,
                    alias,
                    self.planner.catalog.name(&path, 3).parts().to_vec(),
                    path.len() == 1,
                );
            }
            (Some(_), Some(clause)) => {
                (self.scan("volume", sources::volume(self.planner, &clause)?), "volume".to_owned())
            }
            (Some(arguments), None) => (self.table_function(&name.to_lowercase(), arguments)?, name),
        };
        named(rows, alias, vec![name], true)
    }

    /// `FROM volume v` may also be a table with an alias.
    fn is_table_called_volume(&self, clause: &FileClause) -> bool {
        let catalog = &self.planner.catalog;
        let find = |path: &[String]| catalog.snapshot.object(&catalog.name(path, 3), 3).ok();
        let FilePlace::Volume(VolumeName::Named(name)) = &clause.place else { return false };
        clause.format.is_none()
            && !find(name).is_some_and(|object| matches!(object.kind, Kind::Volume { .. }))
            && (self.has_cte("volume") || find(&["volume".to_owned()]).is_some())
    }

    fn table_function(&mut self, name: &str, arguments: &[FunctionArg]) -> Result<Rows> {
        // What a stored query has read from this user's files must not become part of a request.
        let is_remote = name.starts_with("read_") || name == "s3";
        let mut planner = self.planner.clone();
        if is_remote && !planner.catalog.origin.is_authored {
            planner.catalog = planner.catalog.confined();
        }
        let mut given = Arguments { function: name.to_owned(), ..Arguments::default() };
        for written in arguments {
            match written {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::BinaryOp {
                    left,
                    op: ast::BinaryOperator::Eq,
                    right,
                })) if let ast::Expr::Identifier(option) = &**left => {
                    given.named.push((option.value.clone(), self.argument(&planner, right)?));
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                    given.positional.push(self.argument(&planner, value)?)
                }
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ } => {
                    given.named.push((name.value.clone(), self.argument(&planner, value)?));
                }
                other => return Err(Error::invalid(format!("{name} does not take {other}"))),
            }
        }
        if name == "table_changes" && given.named.is_empty() {
            return self.changes(name, sources::table_changes(self.planner, &given.positional)?);
        }
        Ok(self.scan(name, sources::table_function(self.planner, given)?))
    }

    fn argument(&mut self, planner: &Planner, value: &ast::Expr) -> Result<ArrayRef> {
        if let ast::Expr::Identifier(name) = value
            && name.quote_style == Some('"')
        {
            return Err(Error::invalid(format!("{name} is a name; write a string in single quotes")));
        }
        let (value, reads) = planner.constant_within(value, self.options, self.view_depth)?;
        if !reads.tables.is_empty() || reads.unsteady.is_some() {
            self.shared.reads.note_unsteady(
                reads
                    .unsteady
                    .unwrap_or_else(|| "a table function has a subquery among its arguments".to_owned()),
            );
        }
        Ok(value)
    }

    /// `UNNEST(lists)` in FROM, which sees the tables before it.
    fn unnest_table(
        &mut self,
        lists: &[&ast::Expr],
        alias: Option<&TableAlias>,
        preceding: &[&Names],
    ) -> Result<Joined> {
        if lists.is_empty() {
            return Err(Error::invalid("unnest needs an array"));
        }
        let rows = self.within(all_of(preceding), Clause::Other("the UNNEST of FROM"), |binder| {
            let name = alias.filter(|_| lists.len() == 1).map_or("unnest", |alias| &alias.name.value);
            let mut unnested = Vec::new();
            for list in lists {
                let (list, element) = unnestable(binder.expression(list)?)?;
                unnested.push((Column::new(name, element), list));
            }
            let input = binder.level().deferred.provide(
                Plan::leaf(Operator::OneRow),
                unnested.iter().flat_map(|(_, list)| list.columns()).collect(),
            );
            let columns = unnested.iter().map(|(column, _)| column.clone()).collect();
            Ok(Rows {
                plan: input.then(Operator::Unnest { lists: unnested, keeps_empty: false }),
                columns,
                names: vec![name.to_owned(); lists.len()],
            })
        })?;
        named(rows, alias, vec!["unnest".to_owned()], true)
    }
}
