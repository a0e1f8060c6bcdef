//! The ends and the edges of lineage.

use lakebed_format::{FieldId, Schema};
use serde::{Deserialize, Serialize};

use crate::access::Securable;

/// Something that rows come from or go to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asset {
    /// None for files and topics, which are known by their names alone.
    pub(crate) id: Option<Securable>,
    /// Its full name when the edge was recorded.
    pub(crate) name: String,
    pub(crate) kind: String,
}

/// An asset, or one of its columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct End {
    pub(crate) asset: Asset,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) column: Option<String>,
    /// The id of a table's column, which outlasts its names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) field: Option<FieldId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Edge {
    pub source: End,
    pub target: End,
    pub operation: String,
}

/// Where the rows of a query come from.
#[derive(Clone, Debug, Default)]
pub struct Flow {
    /// All that it names itself. What a view reads in turn is the view's lineage.
    pub assets: Vec<Asset>,
    /// For each of its columns, those of the assets that its values are computed from.
    pub columns: Vec<Vec<End>>,
}

impl Asset {
    /// Files or a topic outside the lake. The query of a URL is left out, since it may have a signature.
    pub fn outside(kind: &str, location: &str) -> Self {
        let signed =
            location.split_once('?').filter(|(url, query)| url.contains("://") && query.contains('='));
        Self { id: None, name: signed.map_or(location, |(url, _)| url).to_owned(), kind: kind.to_owned() }
    }

    /// Text that is the same only for the same asset.
    pub(crate) fn key(&self) -> String {
        self.id.as_ref().map_or_else(|| format!("outside {}", self.name), Securable::key)
    }

    pub(crate) fn whole(&self) -> End {
        End { asset: self.clone(), column: None, field: None }
    }

    /// Its column `name`, which is one of `schema` if the asset is a table of this lake.
    pub fn column(&self, name: &str, schema: Option<&Schema>) -> End {
        let field = schema.and_then(|schema| schema.field(name).ok());
        let column = Some(field.map_or(name, |field| &field.name).to_owned());
        End { asset: self.clone(), column, field: field.map(|field| field.id) }
    }
}

impl End {
    /// Text that is the same only for the same asset or column.
    pub(crate) fn key(&self) -> String {
        match (self.field, &self.column) {
            (Some(field), _) => format!("{} #{}", self.asset.key(), field.0),
            (None, Some(column)) => format!("{} .{}", self.asset.key(), column.to_lowercase()),
            (None, None) => self.asset.key(),
        }
    }
}

impl Edge {
    pub fn key(&self) -> [String; 2] {
        [self.source.key(), self.target.key()]
    }
}

impl Flow {
    /// The flow of a whole asset, whose columns are not followed.
    pub fn of(asset: Asset) -> Self {
        Self { assets: vec![asset], columns: Vec::new() }
    }

    /// The edges into `target`, whose `columns` get those of the flow in turn.
    pub(crate) fn edges(&self, target: &Asset, columns: &[End], operation: &str) -> Vec<Edge> {
        let wholes = self.assets.iter().map(|asset| (asset.whole(), target.whole()));
        let parts = self.columns.iter().zip(columns);
        let parts =
            parts.flat_map(|(sources, target)| sources.iter().map(|source| (source.clone(), target.clone())));
        let moving = wholes.chain(parts).filter(|(source, target)| source.key() != target.key());
        moving.map(|(source, target)| Edge { source, target, operation: operation.to_owned() }).collect()
    }
}
