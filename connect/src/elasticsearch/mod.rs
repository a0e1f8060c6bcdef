//! Elasticsearch and OpenSearch. Each index, alias and data stream is a table, which is read by a scroll.

mod document;
mod mapping;
mod query;

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lakebed_format::store::Outside;
use lakebed_format::{Error, ErrorKind, FieldId, Predicate, Result, Schema, Type};
use lakebed_query::Plan;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::connector::{Connector, Opened, Reading, RemoteTable, Request, arrow_types};
use crate::http::{Authentication, Call, Client, Reply, escaped};
use crate::producers::{self, Sink};
use crate::properties::{ColumnList, Properties};
use crate::values::RowBuilder;
use document::Hit;
use mapping::{Column, Place, Wishes};

/// The one database, under the name that Doris gives it.
const DATABASE: &str = "default_db";
const PAGE_ROWS: usize = 2000;
/// The server keeps a scroll for so long after each page.
const KEEP_ALIVE: &str = "10m";

struct Cluster {
    client: Client,
    hosts: Vec<String>,
    wishes: Wishes,
}

struct Elasticsearch(Arc<Cluster>);

struct Index {
    cluster: Arc<Cluster>,
    name: String,
    columns: Vec<Column>,
    schema: Schema,
    rows: Option<u64>,
    /// An id is unique only within one index.
    is_one_index: bool,
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(rename = "_scroll_id")]
    scroll_id: Option<String>,
    #[serde(default)]
    timed_out: bool,
    #[serde(rename = "_shards")]
    shards: Value,
    #[serde(borrow)]
    hits: Hits<'a>,
}

#[derive(Deserialize)]
struct Hits<'a> {
    #[serde(default)]
    total: Value,
    #[serde(borrow)]
    hits: Vec<Hit<'a>>,
}

pub(crate) fn open(properties: &Properties, outside: &Outside) -> Result<Box<dyn Connector>> {
    let authentication = match (properties.get("api_key"), properties.get("user")) {
        (Some(key), _) => Authentication::Header(format!("ApiKey {key}")),
        (None, Some(user)) => {
            let login = format!("{user}:{}", properties.get("password").unwrap_or_default());
            Authentication::Header(format!("Basic {}", BASE64_STANDARD.encode(login)))
        }
        (None, None) => Authentication::None,
    };
    Ok(Box::new(Elasticsearch(Arc::new(Cluster {
        client: Client::new(outside.home().clone(), authentication, "Elasticsearch or OpenSearch"),
        hosts: properties
            .require("hosts")?
            .split(',')
            .map(|host| host.trim().trim_end_matches('/').to_owned())
            .collect(),
        wishes: Wishes {
            as_text: properties.text_columns(),
            as_arrays: ColumnList::of(properties.get("array_columns")),
        },
    }))))
}

impl Cluster {
    /// The answer of the first host that can be reached, and that host.
    fn call(&self, path: &str, call: Call<'_>) -> Result<(Reply, &str)> {
        let mut outcome = Err(Error::invalid("the property hosts is empty"));
        for host in &self.hosts {
            outcome =
                outcome.or_else(|_| Ok((self.client.call(&format!("{host}/{path}"), call)?, host.as_str())));
        }
        outcome
    }

    fn get(&self, path: &str) -> Result<Value> {
        self.call(path, Call::default())?.0.into_json()
    }

    /// The names of the open indexes, aliases or data streams. Those that start with a dot are the system's.
    fn names(&self, kinds: &[&str]) -> Result<Vec<String>> {
        let found = self.get("_resolve/index/*")?;
        let all = kinds.iter().filter_map(|kind| found[kind].as_array()).flatten();
        let mut names = Vec::from_iter(
            all.filter_map(|own| own["name"].as_str())
                .filter(|name| !name.starts_with('.'))
                .map(str::to_owned),
        );
        names.sort_unstable();
        Ok(names)
    }
}

impl Connector for Elasticsearch {
    fn databases(&self) -> Result<Vec<String>> {
        Ok(vec![DATABASE.to_owned()])
    }

    fn tables(&self, _: &str) -> Result<Vec<String>> {
        self.0.names(&["indices", "aliases", "data_streams"])
    }

    fn base_tables(&self, _: &str) -> Result<Vec<String>> {
        self.0.names(&["indices", "data_streams"])
    }

    fn table(&self, _: &str, name: &str) -> Result<Opened> {
        let answer = self.0.get(&format!("{}/_mapping", escaped(name)))?;
        let indexes =
            Vec::from_iter(answer.as_object().into_iter().flatten().map(|(_, index)| &index["mappings"]));
        let mut columns = mapping::columns(DATABASE, name, &indexes, &self.0.wishes);
        // A setting of the index can keep values out of it, as the same setting of a mapping does.
        let settings = self.0.get(&format!("{}/_settings/index.mapping.ignore_*", escaped(name)));
        if !settings.is_ok_and(|settings| !settings.to_string().contains("\"ignore_")) {
            columns.iter_mut().for_each(|column| column.indexed = None);
        }
        let schema = Schema::unchecked(columns.iter().map(|column| column.field.clone()));
        let rows = self.0.get(&format!("{}/_count", escaped(name)))?["count"].as_u64();
        let (cluster, is_one_index) = (self.0.clone(), answer.get(name).is_some());
        Ok(Opened::Remote(Arc::new(Index {
            cluster,
            name: name.to_owned(),
            columns,
            schema,
            rows,
            is_one_index,
        })))
    }
}

impl Page<'_> {
    /// The server answers with what it has, and with a status of 200, when some shards fail or run out of time.
    fn check_is_whole(&self) -> Result<()> {
        let count = |key: &str| self.shards[key].as_u64().unwrap_or_default();
        if self.timed_out || count("failed") > 0 || count("successful") < count("total") {
            let reason = self
                .shards
                .pointer("/failures/0/reason/reason")
                .and_then(Value::as_str)
                .unwrap_or("no reason");
            return Err(Error::new(
                ErrorKind::Storage,
                format!("some shards did not answer in full: {reason}"),
            ));
        }
        Ok(())
    }
}

impl Index {
    /// Reads the documents that `search` finds, or `limit` of them, from one state of the index.
    fn scroll(&self, search: &Value, columns: &[Column], limit: usize, sink: &Sink) -> Result<()> {
        let path =
            format!("{}/_search?scroll={KEEP_ALIVE}&allow_partial_search_results=false", escaped(&self.name));
        let (mut reply, host) = self.cluster.call(&path, Call { body: Some(search), ..Call::default() })?;
        let (url, mut scroll_id) = (format!("{host}/_search/scroll"), None);
        let mut rows = RowBuilder::new(&Vec::from_iter(columns.iter().map(|column| column.field.clone())));
        let (mut count, mut total) = (0, None);
        let read_all = || loop {
            let page: Page<'_> = reply.parse()?;
            scroll_id = page.scroll_id.clone().or(scroll_id.take());
            page.check_is_whole()?;
            let expected =
                total.get_or_insert(page.hits.total["value"].as_u64().unwrap_or(u64::MAX).min(limit as u64));
            for hit in &page.hits.hits {
                for (column, builder) in columns.iter().zip(&mut rows.columns) {
                    builder.push(&hit.value(&self.name, column)?)?;
                }
                sink.end_row(&mut rows)?;
            }
            count += page.hits.hits.len() as u64;
            if count >= *expected {
                return sink.flush(&mut rows);
            }
            if page.hits.hits.is_empty() {
                return Err(Error::new(
                    ErrorKind::Storage,
                    format!("the scroll ended after {count} of {expected} documents"),
                ));
            }
            sink.check()?;
            let next = json!({"scroll": KEEP_ALIVE, "scroll_id": scroll_id});
            reply = self
                .cluster
                .client
                .call(&url, Call { body: Some(&next), is_unrepeatable: true, ..Call::default() })?;
        };
        let outcome = { read_all }();
        let clear = json!({"scroll_id": scroll_id});
        let _ = self.cluster.client.call(
            &url,
            Call { method: Some("DELETE"), body: Some(&clear), is_unrepeatable: true, header: None },
        );
        outcome
    }
}

impl RemoteTable for Index {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn refusal(&self, column: FieldId) -> Option<&Error> {
        self.columns[self.schema.position_of(column).ok()?].refusal.as_ref()
    }

    fn estimated_rows(&self) -> Option<u64> {
        self.rows
    }

    fn primary_key(&self) -> Vec<String> {
        Vec::from_iter(self.is_one_index.then(|| "_id".to_owned()))
    }

    fn scan(self: Arc<Self>, request: &Request<'_>) -> Result<(Reading, String)> {
        let columns = Vec::from_iter(request.columns.iter().map(|position| self.columns[*position].clone()));
        columns.iter().find_map(|column| column.refusal.clone()).map_or(Ok(()), Err)?;
        let query =
            query::query(request.predicate, &|id| self.columns.get(self.schema.position_of(id).ok()?));
        let limit = request.limit.filter(|_| *request.predicate == Predicate::TRUE).unwrap_or(usize::MAX);
        let names = |places: &'static [Place]| {
            columns.iter().filter(|own| places.contains(&own.place)).map(|own| &own.field.name)
        };
        let stored = Vec::from_iter(names(&[Place::Source, Place::Object]));
        let parsed =
            columns.iter().filter(|own| own.place == Place::Parsed).map(|own| match own.element_type() {
                Type::String => json!(own.field.name),
                _ => json!({"field": own.field.name, "format": "strict_date_optional_time_nanos"}),
            });
        let search = json!({
            "query": query.unwrap_or_else(|| json!({"match_all": {}})),
            "_source": if stored.is_empty() { json!(false) } else { json!(stored) },
            "fields": Vec::from_iter(parsed),
            "size": limit.clamp(1, PAGE_ROWS),
            "sort": ["_doc"],
        });
        let (types, sent) =
            (arrow_types(&request.fields(&self.schema)), format!("sent to Elasticsearch: {search}"));
        let start = {
            let types = types.clone();
            move |context: &_| {
                let (index, search, columns) = (self.clone(), search.clone(), columns.clone());
                let producer = Box::new(move |sink: &Sink| index.scroll(&search, &columns, limit, sink));
                producers::start(types.clone(), vec![producer], || {}, context)
            }
        };
        Ok((Reading::Rows(Plan::deferred(types, start)), sent))
    }
}
