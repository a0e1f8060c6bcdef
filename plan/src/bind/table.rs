//! What a name in FROM stands for: a table at some version, a view, a stream, or a table about tables.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use lakebed_catalog::{Need, Origin};
use lakebed_format::{Error, ErrorKind, Result, same_name};
use lakebed_syntax::compose::{SOURCE_HINT, TARGET_HINT};
use lakebed_syntax::{BUCKET_HINT, Privileges, parse_query};
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable, INFORMATION_SCHEMA};
use lakebed_table::{Name, Table};
use lakebed_txlog::{Kind, Object, ViewDefinition};
use sqlparser::ast::{self, TableVersion};

use super::names::suggestion;
use super::{BindOptions, Binder, Rows};
use crate::logical::{Column, Operator, Plan, Relation, Scan, Source};
use crate::sources;
use crate::types::Edition;

fn has_hint(hints: &[ast::Expr], hint: &str) -> bool {
    matches!(hints, [ast::Expr::Identifier(name)] if name.value == hint)
}

/// Whether a statement that changes rows has put the table into its query.
pub(super) fn is_composed(hints: &[ast::Expr]) -> bool {
    has_hint(hints, TARGET_HINT) || has_hint(hints, SOURCE_HINT)
}

pub(super) fn no_table(name: &str) -> Error {
    Error::invalid(format!("{name} is no table, so it has no AS OF and no BUCKET"))
}

fn buckets(hints: &[ast::Expr]) -> Result<Option<Vec<i64>>> {
    match hints {
        [] => Ok(None),
        [ast::Expr::Identifier(hint), ast::Expr::Value(numbers)] if hint.value == BUCKET_HINT => {
            let numbers = numbers.clone().into_string().unwrap_or_default();
            let number = |text: &str| {
                text.parse().map_err(|_| Error::invalid(format!("{text} is no number of a bucket")))
            };
            numbers.split_whitespace().map(number).collect::<Result<_>>().map(Some)
        }
        _ => Err(Error::unsupported("a table hint")),
    }
}

/// Whether a stored query, which now gives the columns `names`, gives those that it was stored with.
pub(super) fn keeps_its_columns(definition: &ViewDefinition, names: &[String]) -> bool {
    // A column of UNNEST without a name of its own was stored under one that spells out the plan behind it.
    let is_spelled_out = |stored: &str, now: &str| {
        stored.starts_with("UNNEST(")
            || stored.contains("__unnest_placeholder")
            || stored.ends_with(&format!(".{now}"))
    };
    let now = names
        .iter()
        .zip(&definition.columns)
        .map(|(now, stored)| if is_spelled_out(stored, now) { stored } else { now }.clone());
    names.len() == definition.columns.len() && definition.has_columns(&now.collect::<Vec<_>>())
}

impl Binder<'_> {
    fn is_own(&self, table: &Table) -> bool {
        Arc::ptr_eq(table.lake().store(), self.planner.catalog.lake().store())
    }

    /// Text that is the same for two relations only if they have the same rows.
    fn identity(&self, name: &str, relation: &Relation) -> String {
        static UNNAMED: AtomicU64 = AtomicU64::new(1);
        match relation {
            Relation::Table { table, buckets, target } => {
                let is_plain = self.is_own(table)
                    && !self.planner.temporaries.is_current
                    && !self.planner.catalog.is_through_share();
                let lake = if is_plain { String::new() } else { table.lake().store().location() + "/" };
                let target = if target.is_some() { " as target" } else { "" };
                let buckets: String = buckets.iter().map(|buckets| format!(" BUCKET{buckets:?}")).collect();
                let branch = table
                    .snapshot()
                    .log()
                    .branch()
                    .map(|branch| format!(" AT BRANCH {}", branch.definition.name));
                format!(
                    "{lake}{}@{}{}{target}{buckets}",
                    table.name(),
                    table.version(),
                    branch.unwrap_or_default()
                )
            }
            Relation::Iceberg(table) => table.identity(),
            Relation::Remote(table) => {
                format!("{}#{}", table.name(), UNNAMED.fetch_add(1, Ordering::Relaxed))
            }
            Relation::Range { first, step, count } => format!("range({count} from {first} by {step})"),
            _ => format!("{name}#{}", UNNAMED.fetch_add(1, Ordering::Relaxed)),
        }
    }

    /// All rows and columns of `relation`, which the query calls `name`.
    pub(super) fn scan(&mut self, name: &str, relation: Relation) -> Rows {
        match &relation {
            Relation::Range { .. } => {}
            Relation::Table { table, .. } if self.is_own(table) => {}
            _ => self.shared.reads.note_unsteady(format!("{name} is none of this lake's tables")),
        }
        let fields = relation.fields(&self.planner.time_zone);
        let columns: Vec<Column> = fields
            .iter()
            .map(|field| Column::new(field.name(), self.typing().normalized(field.data_type())))
            .collect();
        let source = Arc::new(Source { identity: self.identity(name, &relation), relation });
        let scan = Scan {
            members: Vec::new(),
            source,
            columns: columns.iter().cloned().zip(0..).collect(),
            filter: Vec::new(),
            outputs: columns.clone(),
        };
        Rows {
            plan: Plan::leaf(Operator::Scan(scan)),
            columns,
            names: fields.iter().map(|field| field.name().clone()).collect(),
        }
    }

    pub(super) fn named_table(
        &mut self,
        path: &[String],
        version: Option<&TableVersion>,
        hints: &[ast::Expr],
    ) -> Result<Rows> {
        if let Some(rows) = self.options.source_rows.clone().filter(|_| has_hint(hints, SOURCE_HINT)) {
            return Ok(self.scan(&path.concat(), Relation::Rows(rows)));
        }
        if let Some(rows) = self.planner.temporaries.frame(path).filter(|_| !has_hint(hints, TARGET_HINT)) {
            super::refuse([(
                version.is_some() || !hints.is_empty(),
                "AS OF or BUCKET on rows that are no table",
            )])?;
            return Ok(self.scan(&path.concat(), Relation::Other(rows)));
        }
        if version.is_none()
            && hints.is_empty()
            && let Some(rows) = self.postgres_view(path)?
        {
            return Ok(rows);
        }
        if let Some(planner) = self.planner.for_other_lake(path) {
            // Each lake numbers its objects by itself, so nothing that goes by their ids is shared.
            let outer = (std::mem::take(&mut self.shared.reads), std::mem::take(&mut self.shared.views));
            let options = BindOptions::default();
            let binder = Binder::new(&planner, &options, self.typing().edition, self.shared);
            let rows = Binder { view_depth: self.view_depth, ..binder }.named_table(path, version, hints);
            // Only the permanent lake has streams, and a statement must know of those that it reads through a temporary view.
            let streams = std::mem::take(&mut self.shared.reads.streams);
            (self.shared.reads, self.shared.views) = outer;
            self.shared.reads.streams.extend(streams);
            self.shared.reads.note_unsteady("it has to do with a temporary table");
            return rows;
        }
        if let Some(branch) = version.and_then(super::as_of::branch_in) {
            return self.at_branch(path, branch, hints);
        }
        let name = self.planner.catalog.name(path, 3);
        let rows = self.object(&name, version, hints).map_err(|error| self.with_suggestion(&name, error))?;
        Ok(if self.view_depth == 0 { self.visible(&name, rows) } else { rows })
    }

    /// Fails in a text that is stored, as a branch does not last and the trunk must never depend on one.
    pub(super) fn check_may_name_branch(&self) -> Result<()> {
        super::refuse([
            (self.planner.catalog.origin.is_stored, "naming a branch in a stored query"),
            (self.planner.catalog.is_of_temporaries(), "naming a branch for a temporary table"),
        ])
    }

    /// The table or the view `path` as the branch `name` has it.
    fn at_branch(&mut self, path: &[String], name: &str, hints: &[ast::Expr]) -> Result<Rows> {
        self.check_may_name_branch()?;
        let catalog = &self.planner.catalog;
        let mut planner =
            self.planner.with_catalog(catalog.on(catalog.branch(name)?.map(|branch| branch.definition.id))?);
        planner.is_tracing = false;
        // Both sides have the same ids, so nothing that goes by those is shared.
        let outer = (std::mem::take(&mut self.shared.reads), std::mem::take(&mut self.shared.views));
        let options = BindOptions::default();
        let binder = Binder::new(&planner, &options, self.typing().edition, self.shared);
        let rows = Binder { view_depth: self.view_depth, ..binder }.named_table(path, None, hints);
        (self.shared.reads, self.shared.views) = outer;
        self.shared.reads.note_unsteady(format!("it reads branch {name}"));
        rows
    }

    /// `error` with the nearest names, if it says that there is no object `name`.
    fn with_suggestion(&self, name: &Name, error: Error) -> Error {
        let catalog = &self.planner.catalog;
        let (Some((last, schema)), None) = (name.parts().split_last(), catalog.visible(name, 3)) else {
            return error;
        };
        let Some(schema) =
            catalog.visible(&schema.to_vec().into(), 2).filter(|_| error.kind() == ErrorKind::NotFound)
        else {
            return error;
        };
        let known = catalog.children(Some(schema.id)).filter(|object| object.kind.is_table_or_view());
        Error::not_found(format!("{error}{}", suggestion(last, known.map(|object| object.name.as_str()))))
    }

    /// Hides the columns that came after a stored query was written, so that its `*` and its names keep their meaning.
    fn visible(&mut self, name: &Name, mut rows: Rows) -> Rows {
        let name = name.to_string().to_lowercase();
        if let Some(visible) = self.options.visible_columns.get(&name) {
            let position = |name: &String| {
                rows.names
                    .iter()
                    .position(|own| own == name)
                    .or_else(|| rows.names.iter().position(|own| same_name(own, name)))
            };
            (rows.names, rows.columns) = visible
                .iter()
                .filter_map(position)
                .map(|kept| (rows.names[kept].clone(), rows.columns[kept].clone()))
                .unzip();
        }
        self.shared.reads.columns.insert(name, rows.names.clone());
        rows
    }

    pub(super) fn object(
        &mut self,
        name: &Name,
        version: Option<&TableVersion>,
        hints: &[ast::Expr],
    ) -> Result<Rows> {
        let planner = self.planner;
        let [catalog, schema, last] = name.parts() else {
            return Err(Error::invalid(format!("'{name}' is no name of a table")));
        };
        let check_plain = || if version.is_none() && hints.is_empty() { Ok(()) } else { Err(no_table(last)) };
        if planner.catalog.is_system(catalog) {
            check_plain()?;
            return Ok(self.scan(last, sources::system_table(planner, schema, last)?));
        }
        if same_name(schema, INFORMATION_SCHEMA) {
            check_plain()?;
            let depth = self.nested_depth()?;
            let rows =
                lakebed_catalog::information_schema(&planner.catalog, catalog, last, &|catalog, object| {
                    planner.with_catalog(catalog.clone()).typed_columns_within(object, depth)
                })?;
            return Ok(self.scan(last, Relation::Rows(rows)));
        }
        if let Some(external) = planner.catalog.external(catalog) {
            return self.table_of_external_catalog(&external, name, version, buckets(hints)?);
        }
        if let Some((table, part)) = last.rsplit_once('$') {
            super::refuse([(!hints.is_empty(), "BUCKET on a table about a table")])?;
            let table = planner.table_as_of(&[catalog, schema, table].into(), version)?;
            return Ok(self.scan(
                last,
                Relation::Rows(lakebed_catalog::metadata_table(&table, part, &planner.time_zone)?),
            ));
        }
        let Some(object) = planner.catalog.visible(name, 3) else {
            return match planner.catalog.shared_schema(&name.parts()[..2])? {
                Some(shared) if check_plain().is_ok() => self.shared_table(&shared, name),
                _ => self.own_table(name, last, version, hints),
            };
        };
        self.shared.reads.names.insert((name.to_string().to_lowercase(), object.id));
        let check_readable = || planner.catalog.check(object, Privileges::SELECT);
        let rows = match &object.kind {
            Kind::Stream(_) => {
                check_readable().and_then(|()| check_plain())?;
                self.shared.reads.streams.insert(object.id);
                self.changes(last, sources::stream_changes(&planner.catalog, object)?)?
            }
            Kind::ExternalTable(table) => {
                check_readable()?;
                self.external_table((object, table), version, buckets(hints)?)?
            }
            Kind::View(view) => {
                check_readable().and_then(|()| check_plain())?;
                self.view(object, view).map_err(|error| {
                    let error = planner.catalog.masked(object, error);
                    if self.view_depth == 0 { error.within(format!("view {last}")) } else { error }
                })?
            }
            _ => return self.own_table(name, last, version, hints),
        };
        self.traced_to(rows, object)
    }

    fn own_table(
        &mut self,
        name: &Name,
        last: &str,
        version: Option<&TableVersion>,
        hints: &[ast::Expr],
    ) -> Result<Rows> {
        let target = has_hint(hints, TARGET_HINT).then(|| self.options.candidates.clone());
        let buckets = if target.is_some() { None } else { buckets(hints)? };
        let checked =
            self.options.target.filter(|_| target.is_some() && version.is_none() && self.view_depth == 0);
        let checked = checked.and_then(|id| {
            self.planner.catalog.table(name.parts(), Need::Sight).ok().filter(|table| table.object().id == id)
        });
        let mut table = checked.map_or_else(|| self.planner.table_as_of(name, version), Ok)?;
        let reads = &mut self.shared.reads;
        if version.is_some() || buckets.is_some() {
            reads.note_unsteady_but_repeatable(format!("it reads {last} with AS OF or BUCKET"));
        }
        if version.is_none() {
            table = self.options.pinned.get(&table.object().id).cloned().unwrap_or(table);
            reads.tables.insert(table.object().id, table.clone());
        } else {
            reads.earlier.push(table.clone());
        }
        let table = table.with_expiry_clock(self.expiry_clock());
        let traced = self.planner.is_tracing.then(|| table.clone());
        let rows = if target.is_none() && self.is_outlived(&table)? {
            if buckets.is_some() {
                table.check_sources_are_unexpired()?;
            }
            self.recomputed(&table)?
        } else {
            self.scan(last, Relation::Table { table: Box::new(table), buckets, target })
        };
        match traced {
            Some(table) => self.traced_to(rows, table.object()),
            None => Ok(rows),
        }
    }

    /// A view is bound once for a query, unless each use must draw random values of its own.
    fn view(&mut self, object: &Object, view: &ViewDefinition) -> Result<Rows> {
        if let Some((id, columns)) = self.shared.views.get(&object.id) {
            return self.reference(*id, columns, view.columns.clone());
        }
        let known = self.shared.definitions.len();
        let Rows { plan, columns, names } =
            self.view_query(object, view, self.planner.temporaries.is_current)?;
        if !keeps_its_columns(view, &names) {
            return Err(Error::invalid(format!(
                "its query now gives the columns {}; create it again",
                names.join(", ")
            )));
        }
        if plan.is_volatile()
            || self.shared.definitions[known..].iter().any(|definition| definition.plan.is_volatile())
        {
            self.count_copy(&plan)?;
            return Ok(Rows { plan, columns, names: view.columns.clone() });
        }
        let id = self.define(&object.name, plan, None, false);
        self.shared.views.insert(object.id, (id, columns.clone()));
        self.reference(id, &columns, view.columns.clone())
    }

    /// The query of a view, with its owner's rights, its own search path and its own rules for types. What it names
    /// counts as named by the text around it only if it `is_traced`.
    pub(super) fn view_query(
        &mut self,
        object: &Object,
        view: &ViewDefinition,
        is_traced: bool,
    ) -> Result<Rows> {
        let catalog = self
            .planner
            .catalog
            .as_owner_of(object)?
            .for_text(&view.context, Origin { is_authored: false, ..self.planner.catalog.origin });
        let mut planner = self.planner.for_text(catalog);
        planner.is_tracing &= is_traced;
        // A temporary view may read both lakes, and the rows that the caller has named.
        if self.planner.temporaries.is_current {
            planner.temporaries = self.planner.temporaries.for_view(&view.context);
            planner.catalog.search_path.clone_from(&self.planner.catalog.search_path);
        }
        let view_depth = self.nested_depth()?;
        Binder { view_depth, ..Binder::new(&planner, self.options, Edition::of(object), self.shared) }
            .query(&*parse_query(&view.sql)?)
    }
}
