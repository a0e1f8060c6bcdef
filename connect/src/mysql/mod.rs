//! MySQL and MariaDB.

mod binlog;
mod describe;
mod json;
mod replication;
mod row_image;
mod scan;
mod statement;
mod types;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use lakebed_format::store::{Outside, Store};
use lakebed_format::{Error, ErrorKind, FieldId, Result, Schema};
use lakebed_query::Plan;
use mysql::prelude::{FromRow, Queryable};
use mysql::{Conn, DriverError, OptsBuilder, SslOpts};

use crate::changes::{ChangeSource, Description};
use crate::connector::{Connector, Opened, Reading, RemoteTable, Request, arrow_types};
use crate::jdbc::{Address, Pool, Pooled, Shape, Tls, only, quoted};
use crate::properties::{ColumnList, Properties};
use describe::Facts;
use scan::Selecting;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const KEEPALIVE_MILLIS: u32 = 60_000;
const MAX_PACKET_BYTES: usize = 1 << 30;
/// The open transactions are asked for so often at most, with this pause between.
const MAX_LISTINGS: usize = 30;
const LISTING_PAUSE: Duration = Duration::from_millis(150);
const SYSTEM_DATABASES: [&str; 4] = ["information_schema", "mysql", "performance_schema", "sys"];
/// Whatever the server's defaults are, values and conditions then mean what this module takes them to mean.
const SETTINGS: [&str; 2] = [
    "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', sql_auto_is_null = 0, autocommit = 1, \
     sql_select_limit = 18446744073709551615, net_write_timeout = 3600",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
];

struct Server {
    address: Address,
    as_text: ColumnList,
    idle: Pool<Conn>,
    /// The lake's store, whose environment has the randomness.
    home: Arc<dyn Store>,
}

struct Mysql(Arc<Server>);

struct MysqlTable {
    server: Arc<Server>,
    database: String,
    facts: Facts,
    shape: Shape,
}

pub(crate) fn open(address: Address, properties: &Properties, outside: &Outside) -> Box<dyn Connector> {
    let (as_text, home) = (properties.text_columns(), outside.home().clone());
    Box::new(Mysql(Arc::new(Server { address, as_text, idle: Pool::default(), home })))
}

fn qualified(database: &str, table: &str) -> String {
    format!("{}.{}", quoted(database, '`'), quoted(table, '`'))
}

/// Text as a literal. All but the plainest is in hexadecimal, which no setting of the server can read otherwise.
fn text_literal(text: &str) -> String {
    match text.chars().any(|letter| letter.is_control() || "'\\?:".contains(letter)) {
        true => format!("_utf8mb4 X'{}'", hex::encode(text)),
        false => format!("'{text}'"),
    }
}

impl Pooled for Conn {
    fn is_reusable(&mut self) -> bool {
        self.ping().is_ok()
    }
}

impl Server {
    /// Our error for one of the driver's. Its kind says whether trying again may help.
    fn failure(&self, cause: mysql::Error) -> Error {
        let mysql::Error::MySqlError(refusal) = cause else {
            return Error::new(ErrorKind::Storage, format!("cannot reach {}: {cause}", self.address));
        };
        let kind = match refusal.code {
            // A lock was not had in time, there was a deadlock, or the table was altered after the snapshot.
            1205 | 1213 | 1412 => ErrorKind::Conflict,
            // There are too many connections, the server shuts down, or it has ended the query or the connection.
            1040 | 1053 | 1203 | 1226 | 1317 | 1927 | 4031 => ErrorKind::Storage,
            1049 | 1146 => ErrorKind::NotFound,
            _ if refusal.state.starts_with("08") => ErrorKind::Storage,
            _ => ErrorKind::Invalid,
        };
        Error::new(kind, format!("MySQL says: {} (error {})", refusal.message, refusal.code))
    }

    fn connect(&self, read_timeout: Option<Duration>) -> Result<Conn> {
        let Address { host, port, user, password, tls, .. } = &self.address;
        let options = OptsBuilder::new()
            .ip_or_hostname(Some(host))
            .tcp_port(*port)
            .user(Some(user))
            .pass(password.as_ref())
            .prefer_socket(false)
            .tcp_connect_timeout(Some(CONNECT_TIMEOUT))
            .tcp_keepalive_time_ms(Some(KEEPALIVE_MILLIS))
            .read_timeout(read_timeout)
            .max_allowed_packet(Some(MAX_PACKET_BYTES))
            .stmt_cache_size(0)
            .init(SETTINGS.to_vec());
        if *tls == Tls::Disabled {
            return Conn::new(options).map_err(|cause| self.failure(cause));
        }
        // The driver takes the process's provider, which rustls cannot choose where a program has linked two.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let is_lenient = *tls != Tls::Verified;
        let authorities =
            std::env::var_os("SSL_CERT_FILE").filter(|_| !is_lenient).map(std::path::PathBuf::from);
        let secure = SslOpts::default()
            .with_root_cert_path(authorities)
            .with_danger_accept_invalid_certs(is_lenient)
            .with_danger_skip_domain_validation(is_lenient);
        match Conn::new(options.clone().ssl_opts(secure)) {
            Err(mysql::Error::DriverError(DriverError::TlsNotSupported)) if *tls == Tls::Preferred => {
                Conn::new(options)
            }
            outcome => outcome,
        }
        .map_err(|cause| self.failure(cause))
    }

    fn connection(&self) -> Result<Conn> {
        self.idle.take(|| self.connect(None))
    }

    fn query<T: FromRow>(&self, sql: &str) -> Result<Vec<T>> {
        let mut connection = self.connection()?;
        let rows = connection.query_opt::<T, _>(sql).map_err(|cause| self.failure(cause))?;
        self.idle.put_back(connection);
        let unexpected = |_| Error::unsupported(format!("the answer of {} to {sql}", self.address));
        rows.into_iter().map(|row| row.map_err(unexpected)).collect()
    }

    fn names(&self, database: &str, condition: &str) -> Result<Vec<String>> {
        let rows = self.query::<(String, String)>(&format!(
            "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = {} AND {condition} ORDER BY 2",
            text_literal(database)
        ))?;
        Ok(rows.into_iter().filter(|(own, _)| own == database).map(|(_, name)| name).collect())
    }
}

impl Connector for Mysql {
    fn databases(&self) -> Result<Vec<String>> {
        let mut names = self.0.query::<String>("SHOW DATABASES")?;
        names.retain(|name| !SYSTEM_DATABASES.contains(&name.as_str()));
        Ok(names)
    }

    fn default_database(&self) -> Option<String> {
        self.0.address.database.clone()
    }

    fn tables(&self, database: &str) -> Result<Vec<String>> {
        self.0.names(database, "TRUE")
    }

    fn base_tables(&self, database: &str) -> Result<Vec<String>> {
        self.0.names(database, describe::BASE_TABLES)
    }

    fn table(&self, database: &str, name: &str) -> Result<Opened> {
        let (description, facts) = only(describe::tables(&self.0, database, Some(name))?, name)?;
        let (server, database) = (self.0.clone(), database.to_owned());
        Ok(Opened::Remote(Arc::new(MysqlTable { server, database, facts, shape: Shape::new(description) })))
    }

    /// The server lists them from a cache, which it fills anew only after a tenth of a second in which nobody has read it.
    /// So this opens a transaction of its own, and asks until the list shows that with the very query that asks.
    fn open_transactions(&self) -> Result<BTreeSet<String>> {
        let (mut connection, environment) = (self.0.connection()?, self.0.home.environment());
        let failure = |cause| self.0.failure(cause).within("a rising column needs the open transactions");
        connection.query_drop("START TRANSACTION WITH CONSISTENT SNAPSHOT").map_err(failure)?;
        for _ in 0..MAX_LISTINGS {
            let sql = format!(
                "SELECT COALESCE(trx_query LIKE '%{}%', 0), CONCAT(trx_mysql_thread_id, ' ', trx_started) \
                 FROM information_schema.INNODB_TRX",
                environment.new_id()
            );
            let listed = connection.query::<(bool, String), _>(sql).map_err(failure)?;
            if listed.iter().any(|(is_own, _)| *is_own) {
                connection.query_drop("ROLLBACK").map_err(failure)?;
                self.0.idle.put_back(connection);
                return Ok(listed.into_iter().filter(|(is_own, _)| !is_own).map(|(_, name)| name).collect());
            }
            environment.sleep(LISTING_PAUSE);
        }
        let why =
            "the server's list of transactions stays out of date, as other clients keep reading INNODB_TRX";
        Err(Error::new(ErrorKind::Storage, why))
    }

    fn changes(&self, database: &str, _: &str) -> Option<Box<dyn ChangeSource>> {
        Some(Box::new(replication::Replication { server: self.0.clone(), database: database.to_owned() }))
    }
}

impl RemoteTable for MysqlTable {
    fn name(&self) -> String {
        format!("{}.{}", self.database, self.shape.description.name)
    }

    fn schema(&self) -> &Schema {
        &self.shape.schema
    }

    fn refusal(&self, column: FieldId) -> Option<&Error> {
        self.shape.refusals.get(&column)
    }

    fn estimated_rows(&self) -> Option<u64> {
        Some(self.facts.rows).filter(|rows| *rows > 0)
    }

    fn primary_key(&self) -> Vec<String> {
        self.shape.primary_key()
    }

    fn description(&self) -> Option<&Description> {
        Some(&self.shape.description)
    }

    fn scan(self: Arc<Self>, request: &Request<'_>) -> Result<(Reading, String)> {
        let name = self.shape.description.name.clone();
        let selecting = Arc::new(Selecting {
            server: self.server.clone(),
            table: qualified(&self.database, &name),
            name,
            selection: self.shape.selection(request, &scan::translate),
        });
        let (types, sent) = (arrow_types(&selecting.selection.fields()), selecting.sql(None));
        let start = move |context: &_| selecting.start_query(&self.shape.description, &self.facts, context);
        Ok((Reading::Rows(Plan::deferred(types, start)), format!("sent to MySQL: {sent}")))
    }
}
