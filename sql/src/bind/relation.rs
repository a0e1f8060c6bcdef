//! Binds what stands in FROM: tables at their versions, views, metadata and table functions.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion_common::TableReference;
use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use lakebed_format::{Error, Result, lock, same_name};
use lakebed_txlog::{Kind, ViewDefinition};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, TableFactor, TableVersion};

use super::{Scope, Shared};
use crate::error::{IntoOurs, external, too_deep};
use crate::sources::{self, Arguments, Relation, Source};
use lakebed_catalog::external::Foreign;
use lakebed_syntax::compose::{SOURCE_HINT, TARGET_HINT};
use lakebed_syntax::{BUCKET_HINT, FileClause, FilePlace, VolumeName, parse_query, volume_clause};

/// Views and CTEs that each use the one before twice double the plan at every step.
const MAX_PLAN_NODES: usize = 20_000;

impl RelationPlanner for Shared {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> datafusion_common::Result<RelationPlanning> {
        if let TableFactor::NestedJoin { table_with_joins: from, alias } = &relation
            && super::using::is_isolated(from)
        {
            if alias.is_some() {
                return Err(external(Error::unsupported("an alias for a join with USING or NATURAL")));
            }
            return Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
                self.merging_join(from, context)?,
                None,
            ))));
        }
        let TableFactor::Table { name, alias, args, with_hints, version, .. } = &relation else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let path: Vec<String> = name
            .0
            .iter()
            .map(|part| part.as_ident().map_or_else(|| part.to_string(), |part| part.value.clone()))
            .collect();
        let volume = args.as_ref().and_then(|arguments| volume_clause(&path, &arguments.args));
        let is_table = volume.as_ref().is_some_and(|clause| self.is_table_called_volume(clause, context));
        let (path, args) = if is_table { (vec!["volume".to_owned()], &None) } else { (path, args) };
        let is_plain = version.is_none() && with_hints.is_empty();
        let only_tables = || Error::invalid(format!("{name} is no table, so it has no AS OF and no BUCKET"));
        let cte = if let ([name], None) = (&path[..], args) {
            context.get_cte(&TableReference::bare(name.as_str()))
        } else {
            None
        };
        let plan = match (cte, args) {
            (Some(_), _) | (_, Some(_)) if !is_plain => Err(only_tables()),
            (Some(cte), _) => Ok(cte.clone()),
            (_, Some(_)) if let Some(clause) = &volume => sources::volume(&self.scope, clause)
                .and_then(|rows| self.scan(TableReference::bare("volume"), rows)),
            (_, Some(arguments)) => self.table_function(&path.join("."), &arguments.args),
            _ => self.named(&path, version.as_ref(), with_hints).and_then(|plan| self.visible(&path, plan)),
        };
        let plan = plan.and_then(check_size).map_err(external)?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.clone()))))
    }
}

fn check_size(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut nodes = 0;
    let count = |_: &LogicalPlan| {
        nodes += 1;
        Ok(if nodes > MAX_PLAN_NODES { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    if plan.apply_with_subqueries(count).ours()? == TreeNodeRecursion::Stop {
        Err(too_deep())
    } else {
        Ok(plan)
    }
}

impl Shared {
    fn scan(&self, name: TableReference, relation: Relation) -> Result<LogicalPlan> {
        let is_own = |table: &lakebed_table::Table| {
            Arc::ptr_eq(table.lake().store(), self.scope.catalog.snapshot.lake().store())
        };
        match &relation {
            Relation::Range { .. } => {}
            Relation::Table { table, .. } if is_own(table) => {}
            _ => self.scope.reads().note_unsteady(format!("{} is none of this lake's tables", name.table())),
        }
        let columns = relation.columns(&self.scope);
        let keys = lock(&self.names).note_columns(columns.iter().map(|column| column.name().as_str()));
        let source = Source::new(
            relation,
            columns.into_iter().zip(keys).map(|(column, key)| column.with_name(key)).collect(),
        );
        // The optimizer takes scans of one name for the same, so the name says all that picks the rows.
        let identity = TableReference::bare(source.relation.identity(&self.scope, &name.to_string()));
        LogicalPlanBuilder::scan(identity, Arc::new(source), None)
            .and_then(|scan| scan.alias(name)?.build())
            .ours()
    }

    /// `FROM volume v` may also be a table with an alias.
    fn is_table_called_volume(&self, clause: &FileClause, context: &dyn RelationPlannerContext) -> bool {
        let find =
            |path: &[String]| self.scope.catalog.snapshot.object(&self.scope.catalog.name(path, 3), 3).ok();
        let FilePlace::Volume(VolumeName::Named(name)) = &clause.place else { return false };
        clause.format.is_none()
            && !find(name).is_some_and(|object| matches!(object.kind, Kind::Volume { .. }))
            && (context.get_cte(&TableReference::bare("volume")).is_some()
                || find(&["volume".to_owned()]).is_some())
    }

    fn table_function(&self, name: &str, arguments: &[FunctionArg]) -> Result<LogicalPlan> {
        // What a stored query has read from this user's files must not become part of a request.
        let is_remote = name.to_lowercase().starts_with("read_") || name.eq_ignore_ascii_case("s3");
        let scope = &if is_remote && !self.scope.catalog.origin.is_authored {
            self.scope.confined()
        } else {
            self.scope.clone()
        };
        let mut given = Arguments { function: name.to_owned(), ..Arguments::default() };
        for written in arguments {
            match written {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::BinaryOp {
                    left,
                    op: ast::BinaryOperator::Eq,
                    right,
                })) if matches!(**left, ast::Expr::Identifier(_)) => {
                    given
                        .named
                        .push((left.to_string().trim_matches('"').to_owned(), argument(scope, right)?));
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                    given.positional.push(argument(scope, value)?)
                }
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                    given.named.push((name.value.clone(), argument(scope, value)?))
                }
                other => return Err(Error::invalid(format!("{name} does not take {other}"))),
            }
        }
        self.scan(TableReference::bare(name), sources::table_function(&self.scope, given)?)
    }

    fn named(
        &self,
        path: &[String],
        version: Option<&TableVersion>,
        hints: &[ast::Expr],
    ) -> Result<LogicalPlan> {
        let is_hinted = |hint: &str| matches!(hints, [ast::Expr::Identifier(name)] if name.value == hint);
        if let (Some(rows), true) = (&self.scope.merge_source, is_hinted(SOURCE_HINT)) {
            return self.scan(TableReference::bare(path.concat()), Relation::Rows(rows.clone()));
        }
        let name = self.scope.catalog.name(path, 3);
        let [catalog, schema, last] = name.parts() else {
            return Err(Error::invalid(format!("'{name}' is no name of a table")));
        };
        let reference = TableReference::full(catalog.to_lowercase(), schema.to_lowercase(), last.as_str());
        let check_plain = || match (version, hints) {
            (None, []) => Ok(()),
            _ => Err(Error::invalid(format!("{last} is no table, so it has no AS OF and no BUCKET"))),
        };
        if same_name(schema, sources::INFORMATION_SCHEMA) {
            check_plain()?;
            return self.scan(
                reference,
                Relation::Rows(lakebed_catalog::information_schema(
                    &self.scope.catalog,
                    catalog,
                    last,
                    &|object| self.scope.typed_columns_of(object),
                )?),
            );
        }
        if let Some(external) = self.scope.catalog.external(catalog)? {
            return match (self.scope.foreign_as_of(external.table(schema, last)?, version)?, buckets(hints)?)
            {
                (Foreign::Lake(table), buckets) => {
                    table.check_sources_are_unexpired()?;
                    match version {
                        Some(_) => self.scope.reads().earlier.push((*table).clone()),
                        None => self.scope.reads().foreign.push((*table).clone()),
                    }
                    self.scan(reference, Relation::Table { table, buckets, target: None })
                }
                (Foreign::Iceberg(table), None) => self.scan(reference, Relation::Iceberg(table)),
                (Foreign::Iceberg(_), Some(_)) => Err(Error::unsupported("BUCKET on an Iceberg table")),
            };
        }
        if let Some((table, part)) = last.rsplit_once('$') {
            let table = self.scope.table_as_of(&[catalog, schema, table].into(), version)?;
            return self.scan(
                reference,
                Relation::Rows(lakebed_catalog::metadata_table(&table, part, &self.scope.time_zone)?),
            );
        }
        let object = self.scope.catalog.snapshot.object(&name, 3).ok();
        self.scope.reads().names.extend(object.map(|object| (name.to_string().to_lowercase(), object.id)));
        if let Some(stream) = object.filter(|object| matches!(object.kind, Kind::Stream(_))) {
            check_plain()?;
            self.scope.reads().streams.insert(stream.id);
            return self.scan(reference, sources::stream_changes(&self.scope, stream)?);
        }
        if let Some(Kind::ExternalTable(table)) = object.map(|object| &object.kind) {
            let rows = sources::external_table(&self.scope, table)
                .map_err(|error| error.within(format!("external table {last}")))?;
            let rows = match rows {
                Relation::Iceberg(table) if hints.is_empty() => {
                    match self.scope.foreign_as_of(Foreign::Iceberg(table), version)? {
                        Foreign::Iceberg(table) => Relation::Iceberg(table),
                        Foreign::Lake(table) => Relation::Table { table, buckets: None, target: None },
                    }
                }
                rows => check_plain().map(|()| rows)?,
            };
            return self.scan(reference, rows);
        }
        if let Some(Kind::View(view)) = object.map(|object| &object.kind) {
            check_plain()?;
            let plan = self.view(view).map_err(|error| {
                if self.scope.view_depth == 0 { error.within(format!("view {last}")) } else { error }
            })?;
            return LogicalPlanBuilder::from(plan)
                .alias(reference)
                .and_then(LogicalPlanBuilder::build)
                .ours();
        }
        let target = is_hinted(TARGET_HINT).then(|| self.scope.candidates.clone());
        let buckets = if target.is_some() { None } else { buckets(hints)? };
        let mut table = self.scope.table_as_of(&name, version)?;
        if version.is_some() || buckets.is_some() {
            self.scope.reads().note_unsteady(format!("it reads {last} with AS OF or BUCKET"));
        }
        if version.is_none() {
            table = self.scope.pinned.get(&table.object().id).cloned().unwrap_or(table);
            self.scope.reads().tables.insert(table.object().id, table.clone());
        } else {
            self.scope.reads().earlier.push(table.clone());
        }
        let table = table.with_expiry_clock(self.scope.expiry_clock);
        if target.is_none()
            && let Some(plan) = crate::derived::rows_in_place_of(&self.scope, &table)?
        {
            if buckets.is_some() {
                table.check_sources_are_unexpired()?;
            }
            return self.scan(reference, Relation::Computed { schema: table.schema().clone(), plan });
        }
        self.scan(reference, Relation::Table { table: Box::new(table), buckets, target })
    }

    /// Hides the columns that came after a stored query was written, so that its `*` and its names keep their meaning.
    fn visible(&self, path: &[String], plan: LogicalPlan) -> Result<LogicalPlan> {
        if self.scope.view_depth > 0 {
            return Ok(plan);
        }
        let (name, all) =
            (self.scope.catalog.name(path, 3).to_string().to_lowercase(), plan.schema().columns());
        let kept: Vec<_> = match self.scope.visible_columns.get(&name) {
            Some(names) => {
                names.iter().filter_map(|name| all.iter().find(|column| column.name == *name)).collect()
            }
            None => all.iter().collect(),
        };
        self.scope.reads().columns.insert(name, kept.iter().map(|column| column.name.clone()).collect());
        if kept.iter().copied().eq(&all) {
            return Ok(plan);
        }
        let columns = kept.into_iter().cloned().map(Expr::Column);
        LogicalPlanBuilder::from(plan).project(columns).and_then(LogicalPlanBuilder::build).ours()
    }

    fn view(&self, view: &ViewDefinition) -> Result<LogicalPlan> {
        let (plan, names) = self.scope.within_view(view)?.bind(&*parse_query(&view.sql)?)?;
        if !view.has_columns(&names) {
            return Err(Error::invalid(format!(
                "its query now gives the columns {}; create it again",
                names.join(", ")
            )));
        }
        let keys = lock(&self.names).note_columns(view.columns.iter().map(String::as_str));
        let columns = plan
            .schema()
            .columns()
            .into_iter()
            .zip(keys)
            .map(|(column, key)| Expr::Column(column).alias(key));
        LogicalPlanBuilder::from(plan).project(columns).and_then(LogicalPlanBuilder::build).ours()
    }
}

fn argument(scope: &Scope, value: &ast::Expr) -> Result<ArrayRef> {
    match value {
        ast::Expr::Identifier(name) if name.quote_style == Some('"') => {
            Err(Error::invalid(format!("{name} is a name; write a string in single quotes")))
        }
        _ => scope.constant(value),
    }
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
