//! The things that stand in FROM, and their aliases.

use std::collections::HashSet;

use arrow::array::ArrayRef;
use lakebed_catalog::Asset;
use lakebed_format::{Error, ErrorKind, Result, same_name};
use lakebed_syntax::{FileClause, FilePlace, VolumeName, volume_clause};
use lakebed_table::engine::EngineTable;
use lakebed_txlog::Kind;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, Spanned, TableAlias, TableFactor};

use super::expansion::unknown_function;
use super::generators::{Extras, Generated, flatten_arguments, generator};
use super::join::Joined;
use super::level::Clause;
use super::names::{Names, located, path_of};
use super::table::no_table;
use super::{Binder, Rows, refuse};
use crate::functions::reference;
use crate::logical::Column;
use crate::logical::{Operator, Plan};
use crate::planner::Planner;
use crate::sources::{self, Arguments};

/// `rows` with the names that `alias` gives to their first columns.
pub(super) fn renamed(
    mut rows: Rows,
    TableAlias { explicit: _, name, columns, at }: &TableAlias,
) -> Result<Rows> {
    refuse([
        (at.is_some(), "AT after an alias"),
        (columns.iter().any(|column| column.data_type.is_some()), "a type in the columns of an alias"),
    ])?;
    if columns.len() > rows.names.iter().filter(|name| *name != sources::HIDDEN_FILE_NAME).count() {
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

/// A call in FROM.
struct TableCall<'q> {
    path: Vec<String>,
    arguments: &'q [FunctionArg],
    extras: Extras,
}

impl<'q> TableCall<'q> {
    fn of(written: &'q ast::Expr, extras: Extras) -> Result<Self> {
        match written {
            ast::Expr::Function(call @ ast::Function { args: ast::FunctionArguments::List(list), .. })
                if super::call::Call::new(call)?.is_plain() =>
            {
                Ok(Self { path: path_of(&call.name), arguments: &list.args, extras })
            }
            other => Err(Error::invalid(format!("{other} is no call of a table function"))),
        }
    }
}

/// The path of a file that stands in FROM as a string, and the function that reads it.
fn file_in_from(name: &ast::ObjectName) -> Option<(&str, &'static str)> {
    let [ast::ObjectNamePart::Identifier(path)] = &name.0[..] else { return None };
    let format = lakebed_files::Format::of_name(&path.value).0.filter(|_| path.quote_style == Some('\''))?;
    Some((&path.value, sources::reader_of(format)))
}

impl Binder<'_> {
    pub(super) fn table_factor(&mut self, factor: &TableFactor, preceding: &[&Names]) -> Result<Joined> {
        self.planner.context.resources.cancellation.check()?;
        self.unlocated_table_factor(factor, preceding).map_err(|error| located(error, || factor.span()))
    }

    fn unlocated_table_factor(&mut self, factor: &TableFactor, preceding: &[&Names]) -> Result<Joined> {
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
                    (!partitions.is_empty(), "PARTITION (…) after a table"),
                    (*with_ordinality && args.is_none(), "WITH ORDINALITY after a table"),
                    (json_path.is_some(), "a path after a table"),
                    (!index_hints.is_empty(), "an index hint"),
                    (args.as_ref().is_some_and(|arguments| arguments.settings.is_some()), "SETTINGS"),
                ])?;
                let path = path_of(name);
                let file = file_in_from(name).map(|(path, reader)| {
                    let path = ast::Expr::value(ast::Value::SingleQuotedString(path.to_owned()));
                    (vec![reader.to_owned()], [FunctionArg::Unnamed(FunctionArgExpr::Expr(path))])
                });
                let call = match (args, &file) {
                    (Some(arguments), _) => Some((path.clone(), &arguments.args[..])),
                    (None, file) => file.as_ref().map(|(reader, arguments)| (reader.clone(), &arguments[..])),
                };
                let is_table = |clause: FileClause| self.is_table_called_volume(&clause);
                let table = match call {
                    None => self.table_or_cte(path, version.as_ref(), with_hints, alias.as_ref())?,
                    Some((path, arguments)) if volume_clause(&path, arguments).is_some_and(is_table) => self
                        .table_or_cte(
                            vec!["volume".to_owned()],
                            version.as_ref(),
                            with_hints,
                            alias.as_ref(),
                        )?,
                    Some((path, _)) if version.is_some() || !with_hints.is_empty() => {
                        return Err(no_table(&path.join(".")));
                    }
                    Some((path, arguments)) => {
                        let call =
                            TableCall { path, arguments, extras: Extras::with_ordinality(*with_ordinality) };
                        self.table_call(call, alias.as_ref(), preceding)?
                    }
                };
                self.sampled(table, sample.as_ref())
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality, alias } => {
                let call = TableCall {
                    path: path_of(name),
                    arguments: args,
                    extras: Extras::with_ordinality(*with_ordinality),
                };
                self.table_call(call, alias.as_ref(), preceding)
            }
            TableFactor::TableFunction { expr, alias } => {
                self.table_call(TableCall::of(expr, Extras::default())?, alias.as_ref(), preceding)
            }
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                let rows = match lateral {
                    true => self
                        .within(all_of(preceding), Clause::Other("FROM"), |binder| binder.query(subquery))?,
                    false => self.query(subquery)?,
                };
                self.sampled(named(rows, alias.as_ref(), Vec::new(), false)?, sample.as_ref())
            }
            TableFactor::UNNEST { alias, array_exprs, with_offset, with_offset_alias, with_ordinality } => {
                refuse([(*with_offset && *with_ordinality, "WITH OFFSET beside WITH ORDINALITY")])?;
                let offset = with_offset_alias.as_ref().map_or("offset", |alias| &alias.value);
                let extras = Extras::with_ordinality(*with_ordinality);
                let counter = extras.counter.or(with_offset.then(|| (offset.to_owned(), 0)));
                self.unnest_table(
                    &Vec::from_iter(array_exprs),
                    Extras { counter, ..extras },
                    alias.as_ref(),
                    preceding,
                )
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
            TableFactor::JsonTable { json_expr, json_path, columns, alias } => {
                let bind =
                    |binder: &mut Self| Ok(vec![binder.json_table(json_expr, &json_path.value, columns)?]);
                named(
                    self.unnest_in_from(all_of(preceding), Extras::default(), bind)?,
                    alias.as_ref(),
                    Vec::new(),
                    false,
                )
            }
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source,
                default_on_null,
                alias,
            } => {
                let table = self.table_factor(table, preceding)?;
                let rows = self.pivot(
                    table,
                    aggregate_functions,
                    value_column,
                    value_source,
                    default_on_null.as_ref(),
                )?;
                named(rows, alias.as_ref(), Vec::new(), false)
            }
            TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias } => {
                let table = self.table_factor(table, preceding)?;
                let keeps_nulls = *null_inclusion == Some(ast::NullInclusion::IncludeNulls);
                named(
                    self.unpivot(table, value, name, columns, keeps_nulls)?,
                    alias.as_ref(),
                    Vec::new(),
                    false,
                )
            }
            TableFactor::OpenJsonTable { .. } => Err(Error::unsupported("OPENJSON")),
            TableFactor::UnpivotExpr { .. } => Err(Error::unsupported("UNPIVOT of an expression")),
            TableFactor::MatchRecognize { .. } => Err(Error::unsupported("MATCH_RECOGNIZE")),
            TableFactor::XmlTable { .. } => Err(Error::unsupported("XMLTABLE")),
            TableFactor::SemanticView { .. } => Err(Error::unsupported("SEMANTIC_VIEW")),
        }
    }

    pub(super) fn lateral_view(&mut self, view: &ast::LateralView, preceding: &Names) -> Result<Joined> {
        let ast::LateralView { lateral_view, lateral_view_name, lateral_col_alias, outer } = view;
        let columns = lateral_col_alias
            .iter()
            .map(|name| ast::TableAliasColumnDef { name: name.clone(), data_type: None });
        let name = ast::Ident::new(path_of(lateral_view_name).concat());
        let alias = TableAlias { explicit: true, name, columns: columns.collect(), at: None };
        let call = TableCall::of(lateral_view, Extras { counter: None, keeps_empty: *outer })?;
        self.table_call(call, Some(&alias), &[preceding])
    }

    fn table_or_cte(
        &mut self,
        path: Vec<String>,
        version: Option<&ast::TableVersion>,
        hints: &[ast::Expr],
        alias: Option<&TableAlias>,
    ) -> Result<Joined> {
        // The table that a statement changes is never one of its CTEs.
        if let [name] = &path[..]
            && !super::table::is_composed(hints)
            && self.has_cte(name)
            && let Some(rows) = self.cte(name)?
        {
            return if version.is_some() || !hints.is_empty() {
                Err(no_table(&path.join(".")))
            } else {
                named(rows, alias, path, true)
            };
        }
        let rows = match self.named_table(&path, version, hints) {
            // MySQL and Snowflake have this table of one row.
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && path.len() == 1
                    && same_name(&path[0], "dual")
                    && hints.is_empty() =>
            {
                Rows { plan: Plan::leaf(Operator::OneRow), columns: Vec::new(), names: Vec::new() }
            }
            rows => rows?,
        };
        named(rows, alias, self.planner.catalog.name(&path, 3).parts().to_vec(), path.len() == 1)
    }

    /// Whether `arguments` are constant numbers, from which a series is made as it is read.
    fn are_numbers(&mut self, arguments: &[FunctionArg], preceding: &[&Names]) -> bool {
        let bind = |binder: &mut Self| binder.expressions(super::call::plain_arguments("", arguments)?);
        let values = self.within(all_of(preceding), Clause::Other("FROM"), bind).ok();
        values.is_none_or(|values| {
            values.iter().all(|value| !value.data_type().is_temporal() && value.columns().is_empty())
        })
    }

    fn table_call(
        &mut self,
        call: TableCall<'_>,
        alias: Option<&TableAlias>,
        preceding: &[&Names],
    ) -> Result<Joined> {
        let TableCall { path, arguments, extras } = call;
        let name = path.join(".").to_lowercase().trim_start_matches("pg_catalog.").to_owned();
        if name == "unnest" {
            return self.unnest_table(
                &super::call::plain_arguments(&name, arguments)?,
                extras,
                alias,
                preceding,
            );
        }
        let main_name = reference::table_function(&name).map_or("", |entry| entry.name());
        if main_name.starts_with("json_to_record") {
            let (rows, alias) = self.json_records(main_name, arguments, alias, all_of(preceding), extras)?;
            return named(rows, Some(&alias), path, true);
        }
        let flattened = (main_name == "flatten").then(|| flatten_arguments(arguments)).transpose()?;
        let arguments = flattened.as_ref().map_or(arguments, |(arguments, _)| arguments);
        let extras = Extras {
            keeps_empty: extras.keeps_empty || flattened.as_ref().is_some_and(|(_, is_outer)| *is_outer),
            ..extras
        };
        let is_plain = extras.counter.is_none() && !extras.keeps_empty;
        let is_series = matches!(name.as_str(), "range" | "generate_series")
            && is_plain
            && self.are_numbers(arguments, preceding);
        let rows = if let Some(entry) = generator(&name).filter(|_| !is_series) {
            self.unnest_in_from(all_of(preceding), extras, |binder| {
                Ok(vec![binder.generated(entry, arguments)?])
            })?
        } else if !is_plain {
            return Err(Error::unsupported(format!("WITH ORDINALITY or OUTER for {name}")));
        } else if let Some(clause) = volume_clause(&path, arguments) {
            let (planner, rows) =
                (self.planner, self.scan("volume", sources::volume(self.planner, &clause)?));
            let rows = self.traced(rows, None, || planner.catalog.asset_of_files(&clause).map(Some))?;
            return named(rows, alias, vec!["volume".to_owned()], true);
        } else if let Some(entry) = reference::table_function(&name) {
            self.table_function(entry.name(), arguments)?
        } else if name == lakebed_syntax::STATEMENT_FUNCTION {
            self.table_function(&name, arguments)?
        } else if let Some(rows) = self.postgres_table_function(&path, arguments)? {
            rows
        } else if self.planner.postgres.is_some()
            && reference::value_function(&name).is_some()
            && self.stored_function(&path)?.is_none()
        {
            // In PostgreSQL, any function in FROM gives one row.
            let arguments = Vec::from_iter(arguments.iter().map(ToString::to_string)).join(", ");
            let value = lakebed_syntax::parse_expression(&format!("[{name}({arguments})]"))?;
            return self.unnest_table(&[&value], extras, alias, preceding);
        } else {
            let function = self
                .stored_function(&path)?
                .ok_or_else(|| unknown_function(&name, reference::Kind::Table))?;
            self.stored_rows(&function, arguments, all_of(preceding))?
        };
        let (plan, names) = named(rows, alias, path, true)?;
        Ok((plan, names.of_function()))
    }

    /// `FROM volume v` may also be a table with an alias.
    fn is_table_called_volume(&self, clause: &FileClause) -> bool {
        let catalog = &self.planner.catalog;
        let find = |path: &[String]| catalog.visible(&catalog.name(path, 3), 3);
        let FilePlace::Volume(VolumeName::Named(name)) = &clause.place else { return false };
        clause.format.is_none()
            && !find(name).is_some_and(|object| matches!(object.kind, Kind::Volume { .. }))
            && (self.has_cte("volume") || find(&["volume".to_owned()]).is_some())
    }

    fn table_function(&mut self, name: &str, arguments: &[FunctionArg]) -> Result<Rows> {
        // What a stored query has read from this user's files must not become part of a request.
        let is_remote = name.starts_with("read_") || name == "s3" || name == "hdfs";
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
            let range = sources::table_changes(self.planner, &given.positional)?;
            let table = range.table.clone();
            let rows = self.changes(name, range)?;
            return self.traced_to(rows, table.object());
        }
        if name == "branch_diff" {
            self.check_may_name_branch()?;
        }
        let location = is_remote.then(|| given.location()).flatten();
        let rows = self.scan(name, sources::table_function(self.planner, given)?);
        let kind = if name == "read_kafka" { "topic" } else { "files" };
        self.traced(rows, None, || Ok(location.map(|location| Asset::outside(kind, &location))))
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
        extras: Extras,
        alias: Option<&TableAlias>,
        preceding: &[&Names],
    ) -> Result<Joined> {
        if lists.is_empty() {
            return Err(Error::invalid("unnest needs an array"));
        }
        let name = alias.filter(|_| lists.len() == 1).map_or("unnest", |alias| &alias.name.value);
        let rows = self.unnest_in_from(all_of(preceding), extras, |binder| {
            let generated = |list| Generated { list, column: Some(name.to_owned()) };
            Ok(binder.expressions(lists.iter().copied())?.into_iter().map(generated).collect())
        })?;
        let (plan, names) = named(rows, alias, vec!["unnest".to_owned()], true)?;
        Ok((plan, names.of_function()))
    }
}
