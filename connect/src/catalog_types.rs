//! The types of external catalog, their properties, and how each is opened.

use std::sync::Arc;

use lakebed_format::store::Outside;
use lakebed_format::{Error, Result};

use crate::connector::{Connector, RemoteTable};
use crate::properties::Properties;

/// A kind of system that an external catalog can lead to.
pub struct CatalogType {
    /// The values of the property `type` that mean it. The first is the usual one.
    pub names: &'static [&'static str],
    /// The property that says where the system is.
    pub address: &'static str,
    /// Its other properties, but for the secrets.
    pub keys: &'static [&'static str],
    /// The properties that are secrets.
    pub secrets: &'static [&'static str],
    open: Open,
}

type Open = fn(&Properties, Arc<Outside>) -> Result<Box<dyn Connector>>;

/// Evaluates to `$opened`, or in a build without `$feature` to the error that names it.
macro_rules! with_feature {
    ($feature:literal, $system:literal, $opened:expr) => {{
        #[cfg(feature = $feature)]
        let opened = $opened;
        #[cfg(not(feature = $feature))]
        let opened =
            Err(Error::unsupported(concat!($system, " in this build (the feature ", $feature, " adds it)")));
        opened
    }};
}

impl CatalogType {
    /// All types.
    pub const ALL: [Self; 5] = [
        Self {
            names: &["iceberg"],
            address: "uri",
            keys: &["warehouse", "oauth2_server_uri", "scope"],
            secrets: &["token", "credential"],
            open: crate::iceberg::open,
        },
        // Doris needs the two properties of a driver. They are accepted, and mean nothing here.
        Self {
            names: &["jdbc", "postgres", "postgresql", "mysql", "mariadb"],
            address: "jdbc_url",
            keys: &["user", "text_columns", "driver_url", "driver_class"],
            secrets: &["password"],
            open: open_database,
        },
        Self {
            names: &["hms", "hive"],
            address: "hive.metastore.uris",
            keys: &["hadoop.username"],
            secrets: &[],
            open: |properties, outside| with_feature!("hive", "Hive", crate::hive::open(properties, outside)),
        },
        Self {
            names: &["es", "elasticsearch", "opensearch"],
            address: "hosts",
            keys: &["user", "text_columns", "array_columns"],
            secrets: &["password", "api_key"],
            open: |properties, outside| {
                with_feature!(
                    "elasticsearch",
                    "Elasticsearch",
                    crate::elasticsearch::open(properties, &outside)
                )
            },
        },
        Self {
            names: &["unity"],
            address: "uri",
            keys: &["catalog"],
            secrets: &["token"],
            open: |properties, outside| {
                with_feature!("delta", "Delta", crate::unity::open(properties, outside))
            },
        },
    ];

    /// The type with this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        const ALL: &[CatalogType] = &CatalogType::ALL;
        ALL.iter().find(|known| known.names.iter().any(|own| own.eq_ignore_ascii_case(name)))
    }

    /// Fails unless `address` has the form that this type needs. No message quotes it, as it may hold a secret.
    pub fn check_address(&self, address: &str) -> Result<()> {
        let (schemes, example): (&[&str], _) = match self.names[0] {
            "jdbc" if sqlite_path(address).is_some() => return Ok(()),
            "jdbc" => return crate::jdbc::Address::parse(address).map(drop),
            "hms" => (&["thrift://"], "thrift://host:9083"),
            _ => (&["http://", "https://"], "https://host:port"),
        };
        match address.split(',').all(|one| schemes.iter().any(|scheme| one.trim().starts_with(scheme))) {
            true => Ok(()),
            false => {
                Err(Error::invalid(format!("the property {} must have the form {example}", self.address)))
            }
        }
    }

    /// Opens a catalog of this type. Its files are reached through `outside`.
    pub fn open(&self, properties: &Properties, outside: Arc<Outside>) -> Result<Box<dyn Connector>> {
        (self.open)(properties, outside)
    }
}

/// The path in the URL of a SQLite database.
pub fn sqlite_path(url: &str) -> Option<&str> {
    url.trim_start_matches("jdbc:").strip_prefix("sqlite:")
}

fn open_database(properties: &Properties, outside: Arc<Outside>) -> Result<Box<dyn Connector>> {
    let url = properties.require("jdbc_url")?;
    if let Some(path) = sqlite_path(url) {
        outside.check(path)?;
        return with_feature!("sqlite", "SQLite", crate::sqlite::open(path, properties));
    }
    let address = crate::jdbc::Address::parse(url)?.with_login(properties);
    match address.system {
        crate::jdbc::System::Postgres => {
            with_feature!("postgres", "PostgreSQL", Ok(crate::postgres::open(address, properties)))
        }
        crate::jdbc::System::Mysql => {
            with_feature!("mysql", "MySQL", Ok(crate::mysql::open(address, properties, &outside)))
        }
    }
}

/// The Delta table in the folder at `location`, at its newest version.
pub fn open_delta(outside: &Arc<Outside>, location: &str) -> Result<Arc<dyn RemoteTable>> {
    with_feature!("delta", "Delta", crate::delta::open(outside, location))
}
