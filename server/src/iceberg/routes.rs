//! What each request does. A prefix is a catalog of the lake, and a namespace a schema.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_catalog::{Catalog, Need};
use lakebed_format::{ErrorKind, Result};
use lakebed_iceberg::export::{Folder, check, describe, export};
use lakebed_iceberg::metadata::Metadata;
use lakebed_sql::Session;
use lakebed_syntax::{ObjectKind, Privileges};
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{Lake, Name, Table, Transaction};
use lakebed_txlog::{Action, DEFAULT_NAME, Kind, Object};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::commit::{self, Change};
use super::credentials::Issuer;
use super::failure::{Answer, Failure, find_schema, find_table};
use super::fairness::Losses;
use super::shape::Shape;
use super::spelling::{remove_property, set_properties};
use crate::sessions::enter_workspace_of;

const ENDPOINTS: [(&str, &str); 8] = [
    ("GET POST", "namespaces"),
    ("GET HEAD DELETE", "namespaces/{namespace}"),
    ("POST", "namespaces/{namespace}/properties"),
    ("GET POST", "namespaces/{namespace}/tables"),
    ("GET HEAD POST DELETE", "namespaces/{namespace}/tables/{table}"),
    ("GET", "namespaces/{namespace}/tables/{table}/credentials"),
    ("POST", "tables/rename"),
    ("POST", "transactions/commit"),
];

pub(crate) struct RestCatalog {
    losses: Losses,
    issuer: Issuer,
}

#[derive(Deserialize)]
pub(crate) struct Identifier {
    pub namespace: Vec<String>,
    pub name: String,
}

/// One request to one catalog.
struct Request<'a> {
    shared: &'a RestCatalog,
    session: &'a Session,
    lake: Lake,
    catalog: &'a str,
    body: Value,
}

/// Clients encode as for a form, with `+` for a space.
fn decoded(text: &str) -> String {
    percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
}

fn encoded(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string().replace("%5F", "_")
}

/// The mark tells a catalog called `tables` from that word.
fn prefix_of(catalog: &str) -> String {
    format!("_{}", encoded(catalog))
}

impl RestCatalog {
    pub fn new(sts_role: Option<String>) -> Self {
        Self { losses: Losses::default(), issuer: Issuer::new(sts_role) }
    }

    /// Answers a request of the user of `session`. NULL stands for no content.
    pub fn answer(&self, mut session: Session, method: &str, path: &str, query: &str, body: &[u8]) -> Answer {
        let answer = self.route(&mut session, method, path, query, body);
        let refusal = answer.as_ref().err().and_then(|failure| failure.refusal.clone());
        // Engines look for a table before they create it, which is no attempt on a hidden one.
        refusal.filter(|_| method != "HEAD").map(|refusal| session.audited::<()>(Err(refusal)));
        answer
    }

    fn route(&self, session: &mut Session, method: &str, path: &str, query: &str, body: &[u8]) -> Answer {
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
            ("GET", ["v1", "config"]) => return config(&session.catalog()?, parameter("warehouse")),
            (_, ["v1", first, ..]) if is_collection(first) => (DEFAULT_NAME, &parts[1..]),
            (_, ["v1", prefix, rest @ ..]) => (prefix.strip_prefix('_').unwrap_or(prefix), rest),
            _ => (DEFAULT_NAME, &[][..]),
        };
        let body = if method == "POST" { serde_json::from_slice(body)? } else { Value::Null };
        enter_workspace_of(session, catalog)?;
        let request = Request { shared: self, session, lake: session.lake(), catalog, body };
        match (method, rest) {
            ("GET", ["namespaces"]) => request.namespaces(parameter("parent")),
            ("POST", ["namespaces"]) => request.create_namespace(),
            ("GET", ["namespaces", schema]) => request.describe_namespace(schema),
            ("HEAD", ["namespaces", schema]) => request.describe_namespace(schema).map(|_| Value::Null),
            ("DELETE", ["namespaces", schema]) => request.drop_namespace(schema),
            ("POST", ["namespaces", schema, "properties"]) => request.set_namespace_properties(schema),
            ("GET", ["namespaces", schema, "tables"]) => request.tables(schema),
            ("POST", ["namespaces", schema, "tables"]) => request.create_table(schema),
            (_, ["namespaces", schema, "tables", table]) => {
                request.table(method, [catalog, schema, table].into())
            }
            ("GET", ["namespaces", schema, "tables", table, "credentials"]) => {
                request.credentials([catalog, schema, table].into())
            }
            ("POST", ["namespaces", _, "tables", _, "metrics"]) => Ok(Value::Null),
            ("POST", ["tables", "rename"]) => request.rename(),
            ("POST", ["transactions", "commit"]) => request.commit_all(),
            _ => Err(Failure::new(404, "NotFoundException", format!("{method} {path} is not supported"))),
        }
    }
}

fn config(catalog: &Catalog, warehouse: Option<String>) -> Answer {
    let name = warehouse.unwrap_or_else(|| DEFAULT_NAME.to_owned());
    let found = catalog.visible(&[name.as_str()].into(), 1).filter(|catalog| catalog.kind == Kind::Catalog);
    let found = found.ok_or_else(|| {
        let message =
            format!("the warehouse must be a catalog of the lake, such as {DEFAULT_NAME}, and not {name}");
        Failure::new(404, "NoSuchWarehouseException", message)
    })?;
    let endpoints = ENDPOINTS.iter().flat_map(|(methods, path)| {
        methods.split(' ').map(move |method| format!("{method} /v1/{{prefix}}/{path}"))
    });
    Ok(
        json!({"defaults": {}, "overrides": {"prefix": prefix_of(&found.name)}, "endpoints": endpoints.collect::<Vec<_>>()}),
    )
}

impl Request<'_> {
    fn schema(&self, catalog: &Catalog, name: &str, need: impl Into<Need>) -> Answer<Arc<Object>> {
        find_schema(catalog, &[self.catalog, name].map(str::to_owned), need)
    }

    fn name(&self, identifier: &Identifier) -> Name {
        [self.catalog, &identifier.namespace.join("\x1f"), &identifier.name].into()
    }

    fn write<T>(&self, work: impl FnOnce(&Catalog, &mut Transaction) -> Answer<T>) -> Answer<T> {
        let mut transaction = self.lake.begin()?;
        let catalog = self.session.catalog_in(&transaction)?;
        let value = catalog.settling(&mut transaction, |transaction| work(&catalog, transaction))?;
        Ok(transaction.commit().map(|_| value)?)
    }

    fn namespaces(&self, parent: Option<String>) -> Answer {
        let catalog = self.session.catalog()?;
        let parent = match parent {
            Some(name) => self.schema(&catalog, &name, Need::Sight)?,
            None => catalog.find(ObjectKind::Catalog, &[self.catalog.to_owned()], Need::Sight)?.clone(),
        };
        let schemas = catalog.children(Some(parent.id)).filter(|object| object.kind == Kind::Schema);
        Ok(json!({"namespaces": schemas.map(|schema| [&schema.name]).collect::<Vec<_>>()}))
    }

    fn describe_namespace(&self, name: &str) -> Answer {
        let catalog = self.session.catalog()?;
        let schema = self.schema(&catalog, name, Need::Sight)?;
        let properties = catalog.allows(&schema, Need::Definition).then(|| schema.spelled_properties());
        Ok(json!({"namespace": [schema.name], "properties": properties.unwrap_or_default()}))
    }

    fn properties(&self, member: &str) -> Answer<BTreeMap<String, String>> {
        Ok(Option::deserialize(&self.body[member])?.unwrap_or_default())
    }

    fn create_namespace(&self) -> Answer {
        let [name] = <[String; 1]>::deserialize(&self.body["namespace"])
            .map_err(|_| Failure::bad("a namespace has one level"))?;
        let properties = self.properties("properties")?;
        self.write(|catalog, transaction| {
            let path = [self.catalog, &name].into();
            catalog.check_creation(ObjectKind::Schema, &path)?;
            let mut schema = transaction.new_object(&path, 2, Kind::Schema)?;
            set_properties(&mut schema, &properties)?;
            Ok(transaction.create_object(schema)?)
        })?;
        Ok(json!({"namespace": [name], "properties": properties}))
    }

    fn drop_namespace(&self, name: &str) -> Answer {
        self.write(|catalog, transaction| {
            let schema = self.schema(catalog, name, Privileges::DROP)?;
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
        self.write(|catalog, transaction| {
            let mut schema = (*self.schema(catalog, name, Privileges::ALTER)?).clone();
            let (removed, missing): (Vec<_>, Vec<_>) =
                removals.iter().flatten().partition(|key| remove_property(&mut schema, key));
            set_properties(&mut schema, &updates)?;
            transaction.push("SET PROPERTIES", vec![Action::Alter(schema)])?;
            Ok(json!({"updated": updates.keys().collect::<Vec<_>>(), "removed": removed, "missing": missing}))
        })
    }

    fn tables(&self, schema: &str) -> Answer {
        let catalog = self.session.catalog()?;
        let schema = self.schema(&catalog, schema, Need::Sight)?;
        let tables = catalog.children(Some(schema.id)).filter(|object| object.as_table().is_some());
        Ok(
            json!({"identifiers": tables.map(|table| json!({"namespace": [schema.name], "name": table.name})).collect::<Vec<_>>()}),
        )
    }

    /// Adds to `answer` the credentials for the files of `table`. The administrator has their own.
    fn with_credentials(&self, mut answer: Value, table: &Table, may_write: bool) -> Value {
        if let Some((location, mut settings)) =
            self.session.is_bound().then(|| self.shared.issuer.settings(table, may_write)).flatten()
        {
            answer["storage-credentials"] = json!([{"prefix": location, "config": settings}]);
            let [schema, name] = [1, 2].map(|level| encoded(&table.name().parts()[level]));
            let renewal =
                format!("v1/{}/namespaces/{schema}/tables/{name}/credentials", prefix_of(self.catalog));
            settings["client.refresh-credentials-endpoint"] = renewal.into();
            answer["config"] = settings;
        }
        answer
    }

    fn may_write(&self, table: &Table) -> Result<bool> {
        let catalog = self.session.catalog()?;
        Ok([Privileges::INSERT, Privileges::DELETE]
            .into_iter()
            .any(|privilege| catalog.check_writing(table, privilege).is_ok()))
    }

    fn credentials(&self, name: Name) -> Answer {
        let table = find_table(&self.session.catalog()?, &name, Privileges::SELECT)?;
        let answer =
            self.with_credentials(json!({"storage-credentials": []}), &table, self.may_write(&table)?);
        Ok(json!({"storage-credentials": answer["storage-credentials"]}))
    }

    /// What an engine is told of a table that its user may read.
    fn loaded(&self, table: &Table) -> Result<Value> {
        // Engines read the files themselves, so expired rows must be deleted before they are told of them.
        if let Some(table) = self.lake.snapshot()?.table_with_id(table.object().id)? {
            table.check_sources_are_unexpired()?;
            table.delete_expired()?;
        }
        let export = export(self.lake.log(), table.object().id)?;
        let answer = json!({"metadata-location": export.url, "metadata": export.metadata, "config": {}});
        Ok(self.with_credentials(answer, table, self.lake.store().is_remote() && self.may_write(table)?))
    }

    /// A staged table is only described. Its id comes back with the commit that creates it.
    fn create_table(&self, schema: &str) -> Answer {
        let (name, mut transaction) = (String::deserialize(&self.body["name"])?, self.lake.begin()?);
        let catalog = self.session.catalog_in(&transaction)?;
        self.schema(&catalog, schema, Need::Sight)?;
        if !self.body["location"].is_null() {
            return Err(Failure::bad("the catalog chooses where a table is; leave out the location"));
        }
        let (name, shape) = (Name::from([self.catalog, schema, &name]), Shape::of_request(&self.body)?);
        catalog.check_creation(ObjectKind::Table, &name)?;
        catalog.settling(&mut transaction, |transaction| {
            transaction.create_table(&name, shape.to_options()?)?;
            shape.note_spellings(transaction, &name)
        })?;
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
            return Ok(self.with_credentials(json!({"metadata": metadata, "config": {}}), &table, true));
        }
        transaction.commit()?;
        self.loaded(&table).map_err(Failure::unknown)
    }

    fn table(&self, method: &str, name: Name) -> Answer {
        match method {
            "GET" => self.loaded(&find_table(&self.session.catalog()?, &name, Privileges::SELECT)?).map_err(
                |error| match error.kind() {
                    ErrorKind::Conflict | ErrorKind::Expired => {
                        Failure::new(503, "ServiceUnavailableException", error)
                    }
                    _ => error.into(),
                },
            ),
            "HEAD" => find_table(&self.session.catalog()?, &name, Need::Sight).map(|_| Value::Null),
            "DELETE" => self.write(|catalog, transaction| {
                find_table(catalog, &name, Privileges::DROP)?;
                Ok(transaction.drop_table(name).map(|()| Value::Null)?)
            }),
            "POST" => {
                let tables = commit::commit(
                    self.session,
                    &self.shared.losses,
                    &[(name, Change::deserialize(&self.body)?)],
                )?;
                self.loaded(&tables[0]).map_err(Failure::unknown)
            }
            _ => Err(Failure::new(405, "BadRequestException", format!("{method} is not supported"))),
        }
    }

    fn rename(&self) -> Answer {
        let [from, to] = [
            Identifier::deserialize(&self.body["source"])?,
            Identifier::deserialize(&self.body["destination"])?,
        ];
        self.write(|catalog, transaction| {
            let table = find_table(catalog, &self.name(&from), Need::Sight)?;
            self.schema(catalog, &to.namespace.join("\x1f"), Need::Sight)?;
            catalog.check_renaming(table.object(), &self.name(&to))?;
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
        commit::commit(self.session, &self.shared.losses, &changes).map(|_| Value::Null)
    }
}
