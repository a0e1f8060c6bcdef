//! Traces the columns of a query back to those of the tables, views and files that it names.

use std::collections::HashMap;

use lakebed_catalog::{Asset, End, Flow};
use lakebed_format::{Result, Schema};
use lakebed_txlog::{Kind, Object};
use sqlparser::ast;

use super::{BindOptions, Binder, Bound, Rows};
use crate::executable::Executable;
use crate::logical::Column;
use crate::planner::Planner;

/// What a query names, and the column of the plan that each column of those has become.
#[derive(Clone, Default)]
pub(super) struct Traces {
    pub assets: Vec<Asset>,
    ends: HashMap<Column, End>,
}

impl Traces {
    pub fn add(&mut self, asset: Asset) {
        if !self.assets.contains(&asset) {
            self.assets.push(asset);
        }
    }

    /// Notes that a part of the plan was copied, with `twins` for its columns.
    pub fn follow(&mut self, twins: &HashMap<Column, Column>) {
        let copies = Vec::from_iter(
            twins.iter().filter_map(|(column, twin)| Some((twin.clone(), self.ends.get(column)?.clone()))),
        );
        self.ends.extend(copies);
    }
}

impl Bound {
    /// Where its rows come from. That is nowhere unless its planner was [tracing](Planner::is_tracing).
    pub fn flow(&self) -> Flow {
        let Traces { assets, ends } = &self.traces;
        if assets.is_empty() {
            return Flow::default();
        }
        let origins = self.query.origins(|column| ends.contains_key(column));
        let columns =
            origins.iter().map(|origins| origins.iter().map(|column| ends[column].clone()).collect());
        Flow { assets: assets.clone(), columns: columns.collect() }
    }
}

impl Planner {
    /// Binds, optimizes and lowers a query whose rows are written, and says where they come from.
    pub fn traced(&self, query: &ast::Query) -> Result<(Executable, Flow)> {
        let bound = self.bind(query)?;
        let flow = bound.flow();
        Ok((self.compile(bound)?, flow))
    }

    /// Where the rows of a view or a derived table come from, if its query binds.
    pub(crate) fn flow_of_definition(&self, object: &Object) -> Option<Flow> {
        if self.is_within_lineage {
            return None;
        }
        let planner = Self {
            is_tracing: true,
            is_within_lineage: true,
            streams_read: Default::default(),
            ..self.for_text(self.catalog.clone())
        };
        let bound = match &object.kind {
            Kind::View(view) => {
                planner.binding(&BindOptions::default(), |binder| binder.view_query(object, view, true))
            }
            _ => planner.bind_derived(object, &Default::default()).map(|(_, bound)| bound),
        };
        bound.ok().map(|bound| bound.flow())
    }
}

impl Binder<'_> {
    /// Notes that `rows` are those of an asset, whose columns have the ids of `schema` if it is a table of this lake.
    pub(super) fn traced(
        &mut self,
        rows: Rows,
        schema: Option<&Schema>,
        asset: impl FnOnce() -> Result<Option<Asset>>,
    ) -> Result<Rows> {
        if let Some(asset) = self.planner.is_tracing.then(asset).transpose()?.flatten() {
            let named = rows
                .columns
                .iter()
                .zip(&rows.names)
                .filter(|(_, name)| schema.is_none_or(|schema| schema.field(name).is_ok()));
            self.shared
                .traces
                .ends
                .extend(named.map(|(column, name)| (column.clone(), asset.column(name, schema))));
            self.shared.traces.add(asset);
        }
        Ok(rows)
    }

    /// Notes that `rows` are those of `object`. A temporary object is no asset.
    pub(super) fn traced_to(&mut self, rows: Rows, object: &Object) -> Result<Rows> {
        let planner = self.planner;
        let asset = || Ok((!planner.temporaries.is_current).then(|| planner.catalog.asset(object)));
        self.traced(rows, object.as_table().map(|table| &table.schema), asset)
    }
}
