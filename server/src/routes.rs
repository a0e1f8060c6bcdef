//! What each request does. A prefix is a catalog of the lake, and a namespace a schema.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::{ErrorKind, Result};
use lakebed_iceberg::export::{Folder, check, describe, export};
use lakebed_iceberg::metadata::Metadata;
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{Lake, Name, Snapshot, Table, Transaction};
use lakebed_txlog::{Action, DEFAULT_NAME, Kind, Object};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::commit::{self, Change};
use crate::failure::{Answer, Failure, find_table};
use crate::fairness::Losses;
use crate::shape::Shape;
use crate::spelling::{remove_property, set_properties};

const ENDPOINTS: [(&str, &str); 7] = [
    ("GET POST", "namespaces"),
    ("GET HEAD DELETE", "namespaces/{namespace}"),
    ("POST", "namespaces/{namespace}/properties"),
    ("GET POST", "namespaces/{namespace}/tables"),
    ("GET HEAD POST DELETE", "namespaces/{namespace}/tables/{table}"),
    ("POST", "tables/rename"),
    ("POST", "transactions/commit"),
];

pub(crate) struct Catalog {
    lake: Lake,
    losses: Losses,
}

#[derive(Deserialize)]
pub(crate) struct Identifier {
    pub namespace: Vec<String>,
    pub name: String,
}

/// One request to one catalog.
struct Request<'a> {
    lake: &'a Lake,
    losses: &'a Losses,
    catalog: &'a str,
    body: Value,
}

/// Clients encode as for a form, with `+` for a space.
fn decoded(text: &str) -> String {
    percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
}

pub(crate) fn loaded(lake: &Lake, table: &Table) -> Result<Value> {
    // Engines read the files themselves, so expired rows must be deleted before they are told of them.
    if let Some(table) = lake.snapshot()?.table_with_id(table.object().id)? {
        table.check_sources_are_unexpired()?;
        table.delete_expired()?;
    }
    export(lake.log(), table.object().id)
        .map(|export| json!({"metadata-location": export.url, "metadata": export.metadata, "config": {}}))
}

impl Catalog {
    pub fn new(lake: Lake) -> Self {
        Self { lake, losses: Losses::default() }
    }

    /// NULL stands for no content.
    pub fn answer(&self, method: &str, path: &str, query: &str, body: &[u8]) -> Answer {
        let parameter = |name: &str| {
            query
                .split('&')
                .find_map(|pair| Some(decoded(pair.strip_prefix(name)?.strip_prefix('=')?)))
                .filter(|value| !value.is_empty())
        };
        let parts: Vec<String> = path.trim_matches('/').split('/').map(decoded).collect();
        let parts: Vec<&str> = parts.iter().map(String::as_str).collect();
        let is_collection = |word: &str| ["namespaces", "tables", "transactions"].contains(&word);
        let (catalog, rest) = match (method, &parts[..]) {
            ("GET", ["v1", "config"]) => return self.config(parameter("warehouse")),
            (_, ["v1", first, ..]) if is_collection(first) => (DEFAULT_NAME, &parts[1..]),
            (_, ["v1", prefix, rest @ ..]) => (prefix.strip_prefix('_').unwrap_or(prefix), rest),
            _ => (DEFAULT_NAME, &[][..]),
        };
        let body = if method == "POST" { serde_json::from_slice(body)? } else { Value::Null };
        let request = Request { lake: &self.lake, losses: &self.losses, catalog, body };
        match (method, rest) {
            ("GET", ["namespaces"]) => request.namespaces(parameter("parent")),
            ("POST", ["namespaces"]) => request.create_namespace(),
            ("GET", ["namespaces", schema]) => request
                .schema(&self.lake.snapshot()?, schema)
                .map(|schema| json!({"namespace": [schema.name], "properties": schema.spelled_properties()})),
            ("HEAD", ["namespaces", schema]) => {
                request.schema(&self.lake.snapshot()?, schema).map(|_| Value::Null)
            }
            ("DELETE", ["namespaces", schema]) => request.drop_namespace(schema),
            ("POST", ["namespaces", schema, "properties"]) => request.set_namespace_properties(schema),
            ("GET", ["namespaces", schema, "tables"]) => request.tables(schema),
            ("POST", ["namespaces", schema, "tables"]) => request.create_table(schema),
            (_, ["namespaces", schema, "tables", table]) => {
                request.table(method, [catalog, schema, table].into())
            }
            ("POST", ["namespaces", _, "tables", _, "metrics"]) => Ok(Value::Null),
            ("POST", ["tables", "rename"]) => request.rename(),
            ("POST", ["transactions", "commit"]) => request.commit_all(),
            _ => Err(Failure::new(404, "NotFoundException", format!("{method} {path} is not supported"))),
        }
    }

    fn config(&self, warehouse: Option<String>) -> Answer {
        let name = warehouse.unwrap_or_else(|| DEFAULT_NAME.to_owned());
        let snapshot = self.lake.snapshot()?;
        let catalog =
            snapshot.object(&[name.as_str()].into(), 1).ok().filter(|catalog| catalog.kind == Kind::Catalog);
        let catalog = catalog.ok_or_else(|| {
            Failure::new(
                404,
                "NoSuchWarehouseException",
                format!(
                    "the warehouse must be a catalog of the lake, such as {DEFAULT_NAME}, and not {name}"
                ),
            )
        })?;
        let endpoints = ENDPOINTS.iter().flat_map(|(methods, path)| {
            methods.split(' ').map(move |method| format!("{method} /v1/{{prefix}}/{path}"))
        });
        // The mark tells a catalog called `tables` from that word.
        let prefix = format!("_{}", utf8_percent_encode(&catalog.name, NON_ALPHANUMERIC)).replace("%5F", "_");
        Ok(
            json!({"defaults": {}, "overrides": {"prefix": prefix}, "endpoints": endpoints.collect::<Vec<_>>()}),
        )
    }
}

impl Request<'_> {
    fn schema(&self, snapshot: &Snapshot, name: &str) -> Answer<Arc<Object>> {
        snapshot
            .object(&[self.catalog, name].into(), 2)
            .cloned()
            .map_err(|error| Failure::new(404, "NoSuchNamespaceException", error))
    }

    fn name(&self, identifier: &Identifier) -> Name {
        [self.catalog, &identifier.namespace.join("\x1f"), &identifier.name].into()
    }

    fn write<T>(&self, work: impl FnOnce(&mut Transaction) -> Answer<T>) -> Answer<T> {
        let mut transaction = self.lake.begin()?;
        let value = work(&mut transaction)?;
        Ok(transaction.commit().map(|_| value)?)
    }

    fn namespaces(&self, parent: Option<String>) -> Answer {
        let snapshot = self.lake.snapshot()?;
        let parent = parent.map_or_else(
            || Ok(snapshot.object(&[self.catalog].into(), 1)?.clone()),
            |name| self.schema(&snapshot, &name),
        )?;
        let schemas = snapshot.log().children(Some(parent.id)).filter(|object| object.kind == Kind::Schema);
        Ok(json!({"namespaces": schemas.map(|schema| [&schema.name]).collect::<Vec<_>>()}))
    }

    fn properties(&self, member: &str) -> Answer<BTreeMap<String, String>> {
        Ok(Option::deserialize(&self.body[member])?.unwrap_or_default())
    }

    fn create_namespace(&self) -> Answer {
        let [name] = <[String; 1]>::deserialize(&self.body["namespace"])
            .map_err(|_| Failure::bad("a namespace has one level"))?;
        let properties = self.properties("properties")?;
        self.write(|transaction| {
            let mut schema = transaction.new_object(&[self.catalog, &name].into(), 2, Kind::Schema)?;
            set_properties(&mut schema, &properties)?;
            Ok(transaction.create_object(schema)?)
        })?;
        Ok(json!({"namespace": [name], "properties": properties}))
    }

    fn drop_namespace(&self, name: &str) -> Answer {
        self.write(|transaction| {
            let schema = self.schema(transaction.snapshot(), name)?;
            if transaction.snapshot().log().children(Some(schema.id)).next().is_some() {
                return Err(Failure::new(
                    409,
                    "NamespaceNotEmptyException",
                    format!("schema {name} is not empty"),
                ));
            }
            if schema.name == DEFAULT_NAME {
                return Err(Failure::bad(format!("the schema {DEFAULT_NAME} cannot be dropped")));
            }
            Ok(transaction.push("DROP SCHEMA", vec![Action::Drop(schema.id)]).map(|()| Value::Null)?)
        })
    }

    fn set_namespace_properties(&self, name: &str) -> Answer {
        let (updates, removals) =
            (self.properties("updates")?, Option::<Vec<String>>::deserialize(&self.body["removals"])?);
        if let Some(key) = removals.iter().flatten().find(|key| updates.contains_key(*key)) {
            let message = format!("the property {key} is both updated and removed");
            return Err(Failure::new(422, "UnprocessableEntityException", message));
        }
        self.write(|transaction| {
            let mut schema = (*self.schema(transaction.snapshot(), name)?).clone();
            let (removed, missing): (Vec<_>, Vec<_>) =
                removals.iter().flatten().partition(|key| remove_property(&mut schema, key));
            set_properties(&mut schema, &updates)?;
            transaction.push("SET PROPERTIES", vec![Action::Alter(schema)])?;
            Ok(json!({"updated": updates.keys().collect::<Vec<_>>(), "removed": removed, "missing": missing}))
        })
    }

    fn tables(&self, schema: &str) -> Answer {
        let snapshot = self.lake.snapshot()?;
        let schema = self.schema(&snapshot, schema)?;
        let tables = snapshot.log().children(Some(schema.id)).filter(|object| object.as_table().is_some());
        Ok(
            json!({"identifiers": tables.map(|table| json!({"namespace": [schema.name], "name": table.name})).collect::<Vec<_>>()}),
        )
    }

    /// A staged table is only described. Its id comes back with the commit that creates it.
    fn create_table(&self, schema: &str) -> Answer {
        let (name, mut transaction) = (String::deserialize(&self.body["name"])?, self.lake.begin()?);
        self.schema(transaction.snapshot(), schema)?;
        if !self.body["location"].is_null() {
            return Err(Failure::bad("the catalog chooses where a table is; leave out the location"));
        }
        let (name, shape) = (Name::from([self.catalog, schema, &name]), Shape::of_request(&self.body)?);
        transaction.create_table(&name, shape.to_options()?)?;
        shape.note_spellings(&mut transaction, &name)?;
        let table = transaction.table(&name)?;
        check(table.object(), None)?;
        if self.body["stage-create"] == true {
            let (mut metadata, folder) = (
                Metadata { last_updated_ms: self.lake.now_micros() / 1000, ..Metadata::default() },
                Folder::new(self.lake.store(), table.object()),
            );
            folder.create()?;
            describe(
                &mut metadata,
                &folder,
                table.object(),
                table.version(),
                table.settings().iceberg.format_version,
            )?;
            return Ok(json!({"metadata": metadata, "config": {}}));
        }
        transaction.commit()?;
        loaded(self.lake, &table).map_err(Failure::unknown)
    }

    fn table(&self, method: &str, name: Name) -> Answer {
        match method {
            "GET" => loaded(self.lake, &find_table(&self.lake.snapshot()?, &name)?).map_err(|error| {
                match error.kind() {
                    ErrorKind::Conflict | ErrorKind::Expired => {
                        Failure::new(503, "ServiceUnavailableException", error)
                    }
                    _ => error.into(),
                }
            }),
            "HEAD" => find_table(&self.lake.snapshot()?, &name).map(|_| Value::Null),
            "DELETE" => self.write(|transaction| {
                find_table(transaction.snapshot(), &name)?;
                Ok(transaction.drop_table(name).map(|()| Value::Null)?)
            }),
            "POST" => {
                let tables =
                    commit::commit(self.lake, self.losses, &[(name, Change::deserialize(&self.body)?)])?;
                loaded(self.lake, &tables[0]).map_err(Failure::unknown)
            }
            _ => Err(Failure::new(405, "BadRequestException", format!("{method} is not supported"))),
        }
    }

    fn rename(&self) -> Answer {
        let [from, to] = [
            Identifier::deserialize(&self.body["source"])?,
            Identifier::deserialize(&self.body["destination"])?,
        ];
        self.write(|transaction| {
            find_table(transaction.snapshot(), &self.name(&from))?;
            self.schema(transaction.snapshot(), &to.namespace.join("\x1f"))?;
            Ok(transaction.rename_table(self.name(&from), self.name(&to)).map(|()| Value::Null)?)
        })
    }

    fn commit_all(&self) -> Answer {
        let change = |json: &Value| {
            Ok((self.name(&Identifier::deserialize(&json["identifier"])?), Change::deserialize(json)?))
        };
        let changes = Vec::<Value>::deserialize(&self.body["table-changes"])?
            .iter()
            .map(change)
            .collect::<Answer<Vec<_>>>()?;
        commit::commit(self.lake, self.losses, &changes).map(|_| Value::Null)
    }
}
