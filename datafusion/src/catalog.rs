//! A catalog of a lake, and its schemas.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use lakebed_format::same_name;
use lakebed_table::engine::EngineSnapshot;
use lakebed_table::{Error, ErrorKind, Lake, Result, Snapshot, Table, Version};
use lakebed_txlog::{DEFAULT_NAME, Object};

use crate::versions::Versions;
use crate::{LakeTable, blocking};

/// The schemas and tables of one catalog of a lake. All scans of a statement read one version, the
/// newest when it is planned.
///
/// An earlier state of the table `t` has the name `"t$version=12"`, `"t$tag=audit"` or
/// `"t$time=2026-01-31T12:00:00Z"`.
#[derive(Clone, Debug)]
pub struct LakeCatalog {
    lake: Lake,
    name: String,
    versions: Arc<Versions>,
}

#[derive(Clone, Debug)]
struct LakeSchema {
    catalog: LakeCatalog,
    name: String,
}

impl LakeCatalog {
    /// The lake's catalog `default`.
    pub fn new(lake: Lake) -> Self {
        Self::named(lake, DEFAULT_NAME)
    }

    /// Another of the lake's catalogs.
    pub fn named(lake: Lake, name: impl Into<String>) -> Self {
        Self { lake, name: name.into(), versions: Arc::default() }
    }

    /// The names of what is in the catalog, or in one of its schemas.
    fn names(&self, schema: Option<&str>, is_wanted: fn(&Object) -> bool) -> Result<Vec<String>> {
        let path: Vec<String> = [self.name.as_str()].into_iter().chain(schema).map(str::to_owned).collect();
        let (snapshot, levels) = (self.lake.snapshot()?, path.len());
        let children = snapshot.log().children(Some(snapshot.object(&path.into(), levels)?.id));
        Ok(children.filter(|child| is_wanted(child)).map(|child| child.name.clone()).collect())
    }
}

/// DataFusion's lists have no room for an error.
fn listed(names: Result<Vec<String>>) -> Vec<String> {
    names.inspect_err(|error| tracing::warn!(%error, "a catalog could not be listed")).unwrap_or_default()
}

impl CatalogProvider for LakeCatalog {
    fn schema_names(&self) -> Vec<String> {
        listed(self.names(None, |_| true))
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        // After a failure of the store, the search for a table says what is wrong.
        let may_exist = match self.names(None, |_| true) {
            Ok(names) => names.iter().any(|other| same_name(other, name)),
            Err(error) => error.kind() != ErrorKind::NotFound,
        };
        may_exist.then(|| Arc::new(LakeSchema { catalog: self.clone(), name: name.to_owned() }) as _)
    }
}

impl LakeSchema {
    fn find(&self, snapshot: &Snapshot, name: &str) -> Result<Option<LakeTable>> {
        let (name, point) = name.split_once('$').map_or((name, None), |(name, point)| (name, Some(point)));
        let table = match snapshot.table([self.catalog.name.as_str(), &self.name, name]) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            table => table?,
        };
        Ok(Some(match point {
            Some(point) => LakeTable::pinned(earlier(&table, point)?),
            None => LakeTable::following(table, self.catalog.versions.clone()),
        }))
    }
}

fn earlier(table: &Table, point: &str) -> Result<Table> {
    let malformed =
        || Error::invalid(format!("expected $version=N, $tag=NAME or $time=INSTANT, not ${point}"));
    match point.split_once('=').ok_or_else(malformed)? {
        ("version", number) => table.at_version(Version(number.parse().map_err(|_| malformed())?)),
        ("tag", tag) => table.at_tag(tag),
        ("time", instant) => table.at_time(string_to_timestamp_nanos(instant)?.div_euclid(1000)),
        _ => Err(malformed()),
    }
}

#[async_trait]
impl SchemaProvider for LakeSchema {
    fn table_names(&self) -> Vec<String> {
        listed(self.catalog.names(Some(&self.name), |object| object.as_table().is_some()))
    }

    async fn table(&self, name: &str) -> datafusion::error::Result<Option<Arc<dyn TableProvider>>> {
        let (schema, name) = (self.clone(), name.to_owned());
        let table = blocking(move || schema.find(&schema.catalog.lake.snapshot()?, &name)).await?;
        Ok(table.map(|table| Arc::new(table) as _))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().iter().any(|other| same_name(other, name))
    }
}
