//! Hive Metastore 3 and 4.
//!
//! The numbers by which its answers are indexed are those of the fields in `hive_metastore.thrift`. A `Table` has its
//! name at 1, its database at 2, its storage at 7, its partition columns at 8, its parameters at 9 and its type at 12.
//! A `StorageDescriptor` has its columns at 1, its location at 2, its input format at 3 and its SerDe at 7.

mod metastore;
mod table;
pub(crate) mod text;
mod types;

use std::sync::{Arc, Mutex};

use lakebed_format::store::Outside;
use lakebed_format::{Error, Result, lock};
use lakebed_iceberg::read::IcebergTable;

use crate::connector::{Connector, Opened};
use crate::properties::Properties;
use metastore::{Metastore, Thrift};
use table::HiveTable;

/// After more events than this, it is quicker to forget all than to read them.
const MAX_EVENTS: i32 = 1000;

struct Hive {
    metastore: Arc<Metastore>,
    outside: Arc<Outside>,
    /// The id of the last event that has been told of.
    last_event: Mutex<Option<i64>>,
}

pub(crate) fn open(properties: &Properties, outside: Arc<Outside>) -> Result<Box<dyn Connector>> {
    let outside = match properties.get("hadoop.username") {
        Some(user) => Arc::new(outside.with_options([("hdfs_user".to_owned(), user.to_owned())])),
        None => outside,
    };
    let metastore = Arc::new(Metastore::new(properties.require("hive.metastore.uris")?));
    Ok(Box::new(Hive { metastore, outside, last_event: Mutex::default() }))
}

impl Hive {
    /// The paths that the events after `last` and up to `current` name, unless some of them cannot be had.
    fn paths_between(&self, last: i64, current: i64) -> Option<Vec<Vec<String>>> {
        let request = Thrift::of([Thrift::I64(last), Thrift::I32(MAX_EVENTS)]);
        let answer = self.metastore.call("get_next_notification", [request]).ok()?;
        let events = answer[1].items();
        let path = |event: &Thrift| match (event[3].text(), event[4].text(), event[5].text()) {
            // A renamed table has two names, which may be in two databases, and the event gives one of them.
            ("ALTER_TABLE" | "CREATE_DATABASE" | "DROP_DATABASE" | "ALTER_DATABASE", ..) => Some(Vec::new()),
            (_, "", _) | (_, _, "") => None,
            (_, database, table) => Some(vec![database.to_owned(), table.to_owned()]),
        };
        let is_whole = events.first()?[1].number() == last + 1 && events.last()?[1].number() >= current;
        is_whole.then(|| events.iter().filter_map(path).collect())
    }
}

impl Connector for Hive {
    fn databases(&self) -> Result<Vec<String>> {
        Ok(self.metastore.call("get_all_databases", [])?.texts())
    }

    fn default_database(&self) -> Option<String> {
        Some("default".to_owned())
    }

    fn tables(&self, database: &str) -> Result<Vec<String>> {
        Ok(self.metastore.call("get_all_tables", [database.into()])?.texts())
    }

    fn base_tables(&self, database: &str) -> Result<Vec<String>> {
        let views = self
            .metastore
            .call("get_tables_by_type", [database, "*", "VIRTUAL_VIEW"].map(Thrift::from))?
            .texts();
        Ok(self.tables(database)?.into_iter().filter(|name| !views.contains(name)).collect())
    }

    /// Version 4 has no `get_table`, and both versions have this call.
    fn table(&self, database: &str, name: &str) -> Result<Opened> {
        let table =
            self.metastore.call("get_table_req", [Thrift::of([database.into(), name.into()])])?[1].clone();
        let parameters = table[9].pairs();
        let is =
            |key: &str, value: &str| parameters.get(key).is_some_and(|own| own.eq_ignore_ascii_case(value));
        match parameters.get("metadata_location") {
            Some(location) if is("table_type", "iceberg") => {
                IcebergTable::open(&self.outside, location).map(Box::new).map(Opened::Iceberg)
            }
            _ if is("spark.sql.sources.provider", "delta") => {
                let path = table[7][7][3].pairs().remove("path");
                open_delta(&self.outside, path.as_deref().unwrap_or(table[7][2].text()))
            }
            _ if table[12].text() == "VIRTUAL_VIEW" => Err(Error::unsupported("a view of Hive")),
            // Its folders also have the rows of transactions that were aborted, and rows that were deleted.
            _ if is("transactional", "true") => Err(Error::unsupported("a transactional table of Hive")),
            _ => Ok(Opened::Remote(Arc::new(HiveTable::new(&self.metastore, &self.outside, table)?))),
        }
    }

    /// If the metastore does not let this user read its events, only the time of `metadata_refresh_interval_sec` counts.
    fn changed_paths(&self) -> Vec<Vec<String>> {
        let mut last = lock(&self.last_event);
        let Ok(current) = self.metastore.call("get_current_notificationEventId", []) else {
            return Vec::new();
        };
        match (last.replace(current[1].number()), current[1].number()) {
            (Some(last), current) if last == current => Vec::new(),
            (last, current) => {
                last.and_then(|last| self.paths_between(last, current)).unwrap_or_else(|| vec![Vec::new()])
            }
        }
    }
}

#[cfg(feature = "delta")]
fn open_delta(outside: &Arc<Outside>, location: &str) -> Result<Opened> {
    crate::delta::open(outside, location).map(Opened::Remote)
}

#[cfg(not(feature = "delta"))]
fn open_delta(_: &Arc<Outside>, _: &str) -> Result<Opened> {
    Err(Error::unsupported("Delta in this build (the feature delta adds it)"))
}
