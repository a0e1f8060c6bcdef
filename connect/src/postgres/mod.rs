//! PostgreSQL.

mod connection;
mod describe;
pub(crate) mod message;
pub(crate) mod pgoutput;
mod replication;
mod scan;
mod tls;
pub(crate) mod types;

use std::collections::BTreeSet;
use std::sync::Arc;

use lakebed_format::{Error, FieldId, Result, Schema};
use lakebed_query::Plan;
use postgres_protocol::escape::escape_literal;

use crate::changes::{ChangeSource, Description};
use crate::connector::{Connector, Opened, Reading, RemoteTable, Request, arrow_types};
use crate::jdbc::{Address, Pool, Shape, only, quoted};
use crate::properties::{ColumnList, Properties};
use connection::Connection;
use describe::{BASE_TABLES, READABLE, Relation};
use scan::{Copying, Snapshot};

/// The settings under which values are printed as we read them. They end with the transaction, so that a pooler such
/// as PgBouncer passes them on to nobody else.
const PRINTING: &str = "SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = postgres; SET LOCAL TimeZone = 'UTC'; \
                        SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex;";

struct Server {
    address: Address,
    as_text: ColumnList,
    idle: Pool<Connection>,
}

struct Postgres(Arc<Server>);

struct PostgresTable {
    server: Arc<Server>,
    schema_name: String,
    relation: Arc<Relation>,
    shape: Shape,
}

pub(crate) fn open(address: Address, properties: &Properties) -> Box<dyn Connector> {
    Box::new(Postgres(Arc::new(Server {
        address,
        as_text: properties.text_columns(),
        idle: Pool::default(),
    })))
}

fn qualified(schema: &str, table: &str) -> String {
    format!("{}.{}", quoted(schema, '"'), quoted(table, '"'))
}

impl Server {
    fn connection(&self) -> Result<Connection> {
        self.idle.take(|| Connection::open(&self.address, false))
    }

    fn with_connection<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut connection = self.connection()?;
        work(&mut connection).inspect(|_| self.idle.put_back(connection))
    }

    fn texts(&self, sql: &str) -> Result<Vec<String>> {
        self.with_connection(|connection| connection.texts(sql))
    }

    /// The relations of `schema` that meet `condition`, and the server's major version.
    fn relations(&self, schema: &str, condition: &str) -> Result<(Vec<Relation>, u32)> {
        self.with_connection(|connection| {
            connection.query(&format!("BEGIN READ ONLY; {PRINTING} SET LOCAL jit = off"))?;
            let relations = describe::relations(connection, schema, condition)?;
            connection.query("COMMIT").map(|_| (relations, connection.major_version))
        })
    }

    fn names(&self, schema: &str, condition: &str) -> Result<Vec<String>> {
        self.texts(&format!(
            "SELECT relname FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace \
             WHERE nspname = {} AND {condition} ORDER BY 1",
            escape_literal(schema)
        ))
    }
}

impl Connector for Postgres {
    fn databases(&self) -> Result<Vec<String>> {
        self.0.texts(
            "SELECT nspname FROM pg_catalog.pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema' \
             AND pg_catalog.has_schema_privilege(oid, 'USAGE') ORDER BY 1",
        )
    }

    fn default_database(&self) -> Option<String> {
        Some("public".to_owned())
    }

    fn tables(&self, database: &str) -> Result<Vec<String>> {
        self.0.names(database, READABLE)
    }

    fn base_tables(&self, database: &str) -> Result<Vec<String>> {
        self.0.names(database, BASE_TABLES)
    }

    fn table(&self, database: &str, name: &str) -> Result<Opened> {
        let (found, _) =
            self.0.relations(database, &format!("{READABLE} AND relname = {}", escape_literal(name)))?;
        let relation = Arc::new(only(found, name)?);
        let shape = Shape::new(relation.description(database, &self.0.as_text));
        let table =
            PostgresTable { server: self.0.clone(), schema_name: database.to_owned(), relation, shape };
        Ok(Opened::Remote(Arc::new(table)))
    }

    /// Every transaction holds a lock on its own name, and all users may see the locks.
    fn open_transactions(&self) -> Result<BTreeSet<String>> {
        let names = self.0.texts(
            "SELECT pid || ' ' || virtualxid FROM pg_catalog.pg_locks JOIN pg_catalog.pg_stat_activity USING (pid) \
             WHERE locktype = 'virtualxid' AND mode = 'ExclusiveLock' AND datname = current_database() \
             AND usesysid IS NOT NULL AND application_name <> 'lakebed'",
        )?;
        Ok(names.into_iter().collect())
    }

    fn changes(&self, database: &str, follower: &str) -> Option<Box<dyn ChangeSource>> {
        Some(Box::new(replication::Replication::new(&self.0, database, follower)))
    }
}

impl RemoteTable for PostgresTable {
    fn name(&self) -> String {
        format!("{}.{}", self.schema_name, self.relation.name)
    }

    fn schema(&self) -> &Schema {
        &self.shape.schema
    }

    fn refusal(&self, column: FieldId) -> Option<&Error> {
        self.shape.refusals.get(&column)
    }

    fn estimated_rows(&self) -> Option<u64> {
        (self.relation.rows > 0.0).then_some(self.relation.rows as u64)
    }

    fn primary_key(&self) -> Vec<String> {
        self.shape.primary_key()
    }

    fn description(&self) -> Option<&Description> {
        Some(&self.shape.description)
    }

    fn scan(self: Arc<Self>, request: &Request<'_>) -> Result<(Reading, String)> {
        let copying = Arc::new(Copying {
            snapshot: request.snapshots.of(&self.server, || Snapshot::new(&self.server, "")),
            relation: self.relation.clone(),
            table: qualified(&self.schema_name, &self.relation.name),
            selection: self.shape.selection(request, &scan::translate),
        });
        let (types, sent) = (arrow_types(&copying.selection.fields()), copying.sql(None));
        let rows = Plan::deferred(types, move |context| copying.start_query(context));
        Ok((Reading::Rows(rows), format!("sent to PostgreSQL: {sent}")))
    }
}
