//! Follows lineage from an asset or a column, over the edges whose two ends the principal sees.

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow::array::RecordBatch;
use lakebed_format::{Error, Generated, Result, same_name};
use lakebed_table::engine::EngineSnapshot;
use lakebed_txlog::{Kind, Object};

use super::stored;
use crate::access::Securable;
use crate::assets::{Edge, End, Flow};
use crate::catalog::Catalog;
use crate::gate::Need;
use crate::report::Report;

/// Binds the stored query of a view or a derived table, and gives its flow if it still binds.
pub type FlowOf<'a> = dyn Fn(&Object) -> Option<Flow> + 'a;

/// Which way lineage is followed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    /// To where rows come from.
    Upstream,
    /// To where they go.
    Downstream,
}

fn with_edges<T>(report: Report<(Edge, T)>) -> Report<(Edge, T)> {
    report
        .text("source", |(edge, _)| edge.source.asset.name.clone())
        .text("source_column", |(edge, _)| edge.source.column.clone())
        .text("target", |(edge, _)| edge.target.asset.name.clone())
        .text("target_column", |(edge, _)| edge.target.column.clone())
        .text("operation", |(edge, _)| edge.operation.clone())
        .text("source_type", |(edge, _)| edge.source.asset.kind.clone())
        .text("target_type", |(edge, _)| edge.target.asset.kind.clone())
}

impl Catalog {
    /// `end` under today's names, if the principal sees it. Only administrators see what is dropped or outside.
    fn as_it_is_today(&self, mut end: End) -> Option<End> {
        let object =
            end.asset.id.as_ref().and_then(Securable::object).and_then(|id| self.snapshot.log().object(id));
        match (&end.asset.id, object) {
            (Some(Securable::Foreign(_, path)), Some(container)) => {
                self.sees_foreign(container, &Vec::from_iter(path.iter().map(String::as_str)))
                    .then_some(())?;
                end.asset.name = [self.path(container), path.clone()].concat().join(".");
            }
            (_, Some(object)) => {
                self.allows(object, Need::Sight).then_some(())?;
                end.asset = self.asset(object);
                let field =
                    object.as_table().zip(end.field).and_then(|(table, id)| table.schema.field_of(id).ok());
                end.column = field.map(|field| field.name.clone()).or(end.column);
            }
            _ if !self.is_unrestricted() => return None,
            (Some(_), None) => end.asset.kind.insert_str(0, "dropped "),
            (None, None) => {}
        }
        Some(end)
    }

    /// The edges into an object that follows from its definition, by what that definition reads now.
    fn edges_of_definition(&self, object: &Object, flow_of: &FlowOf<'_>) -> Option<Vec<Edge>> {
        let (flow, columns) = match &object.kind {
            Kind::View(view) => (flow_of(object)?, view.columns.clone()),
            Kind::Table(table) if table.derivation.is_some() => {
                (flow_of(object)?, self.flow_of_table(object).1)
            }
            Kind::ExternalTable(table) => {
                (Flow::of(crate::assets::Asset::outside("files", &table.location)), Vec::new())
            }
            Kind::Stream(stream) => self.flow_of_table(self.snapshot.log().object(stream.table)?),
            _ => return None,
        };
        Some(self.edges_into(object, &columns, &flow, &object.kind.noun().to_uppercase()))
    }

    /// The edges into the generated columns of a table, from the columns that their formulas read.
    fn edges_of_formulas(&self, object: &Object) -> Vec<Edge> {
        let (asset, schema) = (self.asset(object), object.as_table().map(|table| &table.schema));
        let mut edges = Vec::new();
        for field in schema.iter().flat_map(|schema| schema.fields()) {
            let Some(Generated::Formula(formula)) = field.generated.as_deref() else { continue };
            edges.extend(formula.columns.iter().map(|read| Edge {
                source: asset.column(read, schema),
                target: asset.column(&field.name, schema),
                operation: "GENERATED".to_owned(),
            }));
        }
        edges
    }

    /// All edges that the principal sees, in the order of their targets' names.
    fn edges(&self, flow_of: &FlowOf<'_>) -> Result<Vec<Edge>> {
        let mut by_target = HashMap::<String, Vec<Edge>>::new();
        for edge in stored::all(&self.snapshot)? {
            by_target.entry(edge.target.asset.key()).or_default().push(edge);
        }
        // What was recorded of a definition stands in for it only while it does not bind.
        for object in self.objects() {
            by_target.extend(
                self.edges_of_definition(object, flow_of).map(|edges| (self.asset(object).key(), edges)),
            );
            by_target.entry(self.asset(object).key()).or_default().extend(self.edges_of_formulas(object));
        }
        let has_its_column = |end: &End| {
            let table = end
                .asset
                .id
                .as_ref()
                .and_then(Securable::object)
                .and_then(|id| self.snapshot.log().object(id)?.as_table());
            table.zip(end.field).is_none_or(|(table, id)| table.schema.field_of(id).is_ok())
        };
        let mut distinct = BTreeMap::new();
        for Edge { source, target, operation } in by_target.into_values().flatten() {
            let target = self.as_it_is_today(target).filter(has_its_column);
            if let Some((source, target)) = self.as_it_is_today(source).zip(target) {
                let names = [&target, &source].map(|end| (end.asset.name.clone(), end.column.clone()));
                let edge = Edge { source, target, operation };
                distinct.insert((names, edge.key()), edge);
            }
        }
        Ok(distinct.into_values().collect())
    }

    /// The rows of `system.catalog.lineage`.
    pub(crate) fn all_lineage(&self, flow_of: &FlowOf<'_>) -> Result<RecordBatch> {
        with_edges(Report::of(self.edges(flow_of)?.into_iter().map(|edge| (edge, ())))).finish()
    }

    fn start_of_lineage(&self, path: &[String], column: Option<&str>) -> Result<End> {
        let name = self.name(path, 3);
        let Some(object) = self.visible(&name, 3) else {
            let asset =
                self.foreign_asset(name.parts())?.and_then(|asset| self.as_it_is_today(asset.whole()));
            let asset = asset.ok_or_else(|| self.missing(format_args!("table {name}")))?.asset;
            return Ok(column.map_or_else(|| asset.whole(), |column| asset.column(column, None)));
        };
        let (asset, schema) = (self.asset(object), object.as_table().map(|table| &table.schema));
        let Some(column) = column else { return Ok(asset.whole()) };
        schema.map(|schema| schema.field(column)).transpose()?;
        match &object.kind {
            Kind::View(view) if !view.columns.iter().any(|own| same_name(own, column)) => {
                Err(Error::not_found(format!("view {} has no column {column}", object.name)))
            }
            _ => Ok(asset.column(column, schema)),
        }
    }

    /// The rows of `lineage()`: each edge that leads to or from the asset `path`, or its `column`, in any number of steps.
    pub fn lineage(
        &self,
        path: &[String],
        column: Option<&str>,
        direction: Direction,
        flow_of: &FlowOf<'_>,
    ) -> Result<RecordBatch> {
        let start = self.start_of_lineage(path, column)?.key();
        let (near, far) = if direction == Direction::Upstream { (1, 0) } else { (0, 1) };
        let mut from = HashMap::<String, Vec<Edge>>::new();
        for edge in self.edges(flow_of)? {
            from.entry(edge.key()[near].clone()).or_default().push(edge);
        }
        let (mut reached, mut frontier, mut followed) =
            (HashSet::from([start.clone()]), vec![start], Vec::new());
        for depth in (1u64..).take(from.len()) {
            let edges = Vec::from_iter(frontier.drain(..).filter_map(|end| from.remove(&end)).flatten());
            frontier.extend(
                edges.iter().map(|edge| edge.key()[far].clone()).filter(|end| reached.insert(end.clone())),
            );
            followed.extend(edges.into_iter().map(|edge| (edge, depth)));
        }
        with_edges(Report::of(followed)).number("depth", |(_, depth)| *depth).finish()
    }
}
