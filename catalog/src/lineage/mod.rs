//! Lineage: which assets and columns the rows of each table, view and model come from.

mod follow;
mod stored;

use lakebed_format::{Result, lock};
use lakebed_syntax::{FileClause, FilePlace, ObjectKind, VolumeName};
use lakebed_txlog::Object;

use crate::access::Securable;
use crate::assets::{Asset, Edge, Flow};
use crate::catalog::Catalog;
use crate::gate::Need;

pub use follow::{Direction, FlowOf};
pub(crate) use stored::{carry_over, of_merge, record, sweep};

impl Catalog {
    /// `object` as an end of lineage.
    pub fn asset(&self, object: &Object) -> Asset {
        let (name, kind) = (self.path(object).join("."), object.kind.noun().to_owned());
        Asset { id: Some(Securable::Object(object.id)), name, kind }
    }

    /// The table with this full name as an end of lineage, if it is in an external catalog or from a share.
    pub fn foreign_asset(&self, name: &[String]) -> Result<Option<Asset>> {
        let [catalog, schema, table] = name else { return Ok(None) };
        let (id, kind) = match (self.external(catalog), self.shared_schema(&name[..2])?) {
            (Some(external), _) => {
                (Securable::foreign(external.object().id, &[schema, table]), "foreign table")
            }
            (None, Some(shared)) => (Securable::foreign(shared.object().id, &[table]), "shared table"),
            (None, None) => return Ok(None),
        };
        Ok(Some(Asset { id: Some(id), name: name.join("."), kind: kind.to_owned() }))
    }

    /// The volume or the path that `clause` reads, as an end of lineage.
    pub fn asset_of_files(&self, clause: &FileClause) -> Result<Asset> {
        Ok(match &clause.place {
            FilePlace::Volume(VolumeName::Named(name)) => {
                self.asset(self.find(ObjectKind::Volume, name, Need::Sight)?)
            }
            FilePlace::Volume(VolumeName::Table(table)) => {
                Asset::outside("volume", &format!("TABLE VOLUME {}", self.name(table, 3)))
            }
            FilePlace::Volume(VolumeName::User) => Asset::outside("volume", "USER VOLUME"),
            FilePlace::Path(path) => Asset::outside("files", &lakebed_format::store::absolute(path)?),
        })
    }

    /// The flow of all columns of `table` as they are, and their names.
    pub fn flow_of_table(&self, table: &Object) -> (Flow, Vec<String>) {
        let (asset, schema) = (self.asset(table), table.as_table().map(|table| &table.schema));
        let names = Vec::from_iter(
            schema.into_iter().flat_map(|schema| schema.fields()).map(|field| field.name.clone()),
        );
        let columns = names.iter().map(|name| vec![asset.column(name, schema)]).collect();
        (Flow { assets: vec![asset], columns }, names)
    }

    fn edges_into(
        &self,
        target: &Object,
        columns: &[impl AsRef<str>],
        flow: &Flow,
        operation: &str,
    ) -> Vec<Edge> {
        let (asset, schema) = (self.asset(target), target.as_table().map(|table| &table.schema));
        let columns = Vec::from_iter(columns.iter().map(|name| asset.column(name.as_ref(), schema)));
        flow.edges(&asset, &columns, operation)
    }

    /// Notes, for each pair of columns of `target`, that what the statement has for the first goes into the second too.
    pub fn note_shared_sources(&self, target: &Object, pairs: &[(String, String)]) {
        let (asset, schema) = (self.asset(target), target.as_table().map(|table| &table.schema));
        let mut edges = lock(&self.statement.edges);
        let mut more = Vec::new();
        for (first, second) in pairs {
            let (first, second) = (asset.column(first, schema).key(), asset.column(second, schema));
            let feeding =
                edges.iter().filter(|edge| edge.target.key() == first && edge.source.key() != second.key());
            more.extend(feeding.map(|edge| Edge { target: second.clone(), ..edge.clone() }));
        }
        edges.extend(more);
    }

    /// Notes that the statement fills `columns` of `target` from `flow`. It is recorded if the statement changes anything.
    pub fn note_flow(&self, target: &Object, columns: &[impl AsRef<str>], flow: &Flow, operation: &str) {
        if !self.mode.is_temporary && !flow.assets.is_empty() {
            lock(&self.statement.edges).extend(self.edges_into(target, columns, flow, operation));
        }
    }
}
