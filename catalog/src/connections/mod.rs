//! The types of connection, their options, and the stores that they lead to.

pub(crate) mod language_model;
pub(crate) mod notifying;
pub(crate) mod sealing;

use std::collections::BTreeMap;

use lakebed_format::store::{Outside, StorageOptions};
use lakebed_format::{Error, Result};
use lakebed_syntax::Secret;
use lakebed_table::Lake;
use lakebed_table::engine::EngineLake;

use crate::access::{Connection, EntityId};

type Options = BTreeMap<String, String>;

/// What a type of connection is used for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Storage,
    Catalog,
    Kafka,
    Alerts,
    Agent,
}

/// No option names a file, a profile or a variable, so none leads to the credentials of this process.
struct ConnectionType {
    names: &'static [&'static str],
    purpose: Purpose,
    /// The schemes of the URLs that it follows.
    schemes: &'static [&'static str],
    /// What the names of its store's settings start with.
    prefix: &'static str,
    plain: &'static [&'static str],
    secret: &'static [&'static str],
    required: Option<&'static str>,
}

const S3: ConnectionType = ConnectionType {
    names: &["s3"],
    purpose: Purpose::Storage,
    schemes: &["s3", "s3a"],
    prefix: "aws",
    plain: &["endpoint", "region"],
    secret: &["access_key", "secret_key", "session_token"],
    required: None,
};

/// A database is named by `jdbc_url`, or by `host` and what follows it.
const DATABASE: ConnectionType = ConnectionType {
    names: &["jdbc"],
    purpose: Purpose::Catalog,
    plain: &["jdbc_url", "host", "port", "database", "sslmode", "user"],
    secret: &["password"],
    ..S3
};

const TYPES: [ConnectionType; 16] = [
    S3,
    ConnectionType { names: &["oss"], schemes: &["oss"], prefix: "oss", ..S3 },
    ConnectionType { names: &["cos"], schemes: &["cos", "cosn"], prefix: "cos", ..S3 },
    ConnectionType {
        names: &["gcs"],
        schemes: &["gs"],
        prefix: "google",
        plain: &["endpoint"],
        secret: &["service_account_key"],
        ..S3
    },
    ConnectionType {
        names: &["azure"],
        schemes: &["az", "abfs", "abfss"],
        prefix: "azure",
        plain: &["account_name", "endpoint"],
        secret: &["account_key", "sas_key"],
        required: Some("account_name"),
        ..S3
    },
    ConnectionType {
        names: &["iceberg", "iceberg_rest"],
        purpose: Purpose::Catalog,
        plain: &["uri", "warehouse", "oauth2_server_uri", "scope", "endpoint", "region"],
        secret: &["token", "credential", "access_key", "secret_key", "session_token"],
        required: Some("uri"),
        ..S3
    },
    ConnectionType { plain: &["jdbc_url", "user"], required: Some("jdbc_url"), ..DATABASE },
    ConnectionType { names: &["postgres", "postgresql"], ..DATABASE },
    ConnectionType { names: &["mysql", "mariadb"], ..DATABASE },
    ConnectionType {
        names: &["hms", "hive"],
        purpose: Purpose::Catalog,
        plain: &["hive.metastore.uris", "endpoint", "region"],
        required: Some("hive.metastore.uris"),
        ..S3
    },
    ConnectionType {
        names: &["es", "elasticsearch", "opensearch"],
        plain: &["hosts", "user"],
        secret: &["password", "api_key"],
        required: Some("hosts"),
        ..DATABASE
    },
    ConnectionType {
        names: &["unity"],
        purpose: Purpose::Catalog,
        plain: &["uri", "catalog", "endpoint", "region"],
        secret: &["token", "access_key", "secret_key", "session_token"],
        required: Some("uri"),
        ..S3
    },
    ConnectionType {
        names: &["kafka"],
        purpose: Purpose::Kafka,
        plain: &["servers", "security_protocol", "sasl_mechanism", "sasl_username"],
        secret: &["sasl_password"],
        required: Some("servers"),
        ..S3
    },
    ConnectionType {
        names: &["webhook"],
        purpose: Purpose::Alerts,
        plain: &["format"],
        secret: &["url", "token"],
        ..S3
    },
    ConnectionType {
        names: &["smtp", "email", "mail"],
        purpose: Purpose::Alerts,
        plain: &["host", "port", "tls", "user", "sender", "recipients"],
        secret: &["password"],
        required: Some("host"),
        ..S3
    },
    ConnectionType {
        names: &["openai"],
        purpose: Purpose::Agent,
        plain: &["base_url", "model"],
        secret: &["api_key"],
        required: Some("model"),
        ..S3
    },
];

fn type_named(name: &str) -> Result<&'static ConnectionType> {
    TYPES.iter().find(|known| known.names.contains(&name)).ok_or_else(|| {
        Error::unsupported(format!(
            "a connection of that TYPE ({} are)",
            TYPES.map(|known| known.names[0]).join(", ")
        ))
    })
}

pub(crate) fn purpose(connection: &Connection) -> Result<Purpose> {
    Ok(type_named(&connection.connection_type)?.purpose)
}

pub(crate) fn check_purpose(connection: &Connection, wanted: Purpose) -> Result<()> {
    let used_for = match purpose(connection)? {
        purpose if purpose == wanted => return Ok(()),
        Purpose::Storage => "files",
        Purpose::Catalog => "an external catalog",
        Purpose::Kafka => "read_kafka",
        Purpose::Alerts => "alerts",
        Purpose::Agent => "the agent of Studio",
    };
    Err(Error::invalid(format!(
        "the connection is of TYPE {}, and so is for {used_for}",
        connection.connection_type
    )))
}

/// Our name of the option that other products call `name`.
fn usual_name<'a>(name: &'a str, given: &[(String, String)]) -> &'a str {
    match name.trim_start_matches("aws_") {
        // Alibaba calls the pair access_id and access_key.
        "access_key" if given.iter().any(|(other, _)| other == "access_id") => "secret_key",
        "access_key_id" | "access_id" | "key_id" | "secret_id" => "access_key",
        "secret_access_key" | "access_key_secret" | "secret" => "secret_key",
        "bootstrap_servers" => "servers",
        "hive_metastore_uris" => "hive.metastore.uris",
        "username" => "user",
        "from" => "sender",
        "to" => "recipients",
        other => other,
    }
}

/// The connection with the options `given`, and those of `before` that they leave as they are. No message quotes a value.
pub(crate) fn define(
    id: &EntityId,
    connection_type: &str,
    given: &[(String, String)],
    before: Option<&Connection>,
) -> Result<Connection> {
    let known = type_named(connection_type)?;
    let mut options = before.map(|before| before.options.clone()).unwrap_or_default();
    let mut secrets = Options::new();
    for (name, value) in given {
        let name = usual_name(name, given);
        let has_password = value
            .split_once("://")
            .is_some_and(|(_, rest)| rest.split('/').next().is_some_and(|host| host.contains('@')));
        match name {
            _ if known.secret.contains(&name) => secrets.insert(name.to_owned(), value.clone()),
            _ if known.plain.contains(&name) && !has_password => {
                options.insert(name.to_owned(), value.clone())
            }
            _ if has_password => {
                return Err(Error::invalid(format!("the URL of {name} cannot have a user or a password")));
            }
            _ => {
                let all = [known.plain, known.secret].concat().join(", ");
                return Err(Error::invalid(format!(
                    "a connection of TYPE {} has no option {name}; it has {all}",
                    known.names[0]
                )));
            }
        };
    }
    if let Some(before) = before {
        let kept =
            Vec::from_iter(before.secret_names.iter().filter(|name| !secrets.contains_key(*name)).cloned());
        if !kept.is_empty() && options != before.options {
            return Err(Error::invalid(format!(
                "a secret is bound to where it goes, so state {} again",
                kept.join(" and ")
            )));
        }
        if !kept.is_empty() {
            secrets.extend(sealing::unseal(id, before)?.into_iter().filter(|(name, _)| kept.contains(name)));
        }
    }
    if let Some(name) = known.required.filter(|name| !options.contains_key(*name)) {
        return Err(Error::invalid(format!(
            "a connection of TYPE {} needs the option {name}",
            known.names[0]
        )));
    }
    if secrets.contains_key("access_key") != secrets.contains_key("secret_key")
        || (secrets.contains_key("session_token") && !secrets.contains_key("access_key"))
    {
        return Err(Error::invalid(
            "a connection needs both access_key and secret_key, or for public files neither",
        ));
    }
    if let Some(url) = database_url(known.names[0], &options)? {
        lakebed_connect::CatalogType::named("jdbc").map(|jdbc| jdbc.check_address(&url)).transpose()?;
        if lakebed_connect::sqlite_path(&url).is_none() && !lakebed_connect::without_login(&url)?.1.is_empty()
        {
            return Err(Error::invalid("the URL of jdbc_url cannot have a user or a password"));
        }
    }
    match known.names[0] {
        "webhook" => notifying::check_webhook(&options, &secrets)?,
        "smtp" => notifying::check_mail(&options, &secrets)?,
        "openai" => language_model::check(&options, &secrets)?,
        _ => {}
    }
    let secret_names = secrets.keys().cloned().collect();
    let mut connection =
        Connection { connection_type: known.names[0].to_owned(), options, secret_names, sealed: None };
    let is_sealed = !secrets.is_empty() || matches!(known.purpose, Purpose::Alerts | Purpose::Agent);
    connection.sealed = is_sealed.then(|| sealing::seal(id, &connection, &secrets)).transpose()?;
    Ok(connection)
}

/// The options of a connection, with its secrets.
pub(crate) fn all_options(id: &EntityId, connection: &Connection) -> Result<Secret<Options>> {
    let mut options = sealing::unseal(id, connection)?;
    options.extend(connection.options.clone());
    Ok(Secret(options))
}

/// The URL of the database that a connection of this type leads to, if it leads to one.
fn database_url(connection_type: &str, options: &Options) -> Result<Option<String>> {
    let part = |before: &str, key: &str| {
        let escaped =
            |value| percent_encoding::utf8_percent_encode(value, percent_encoding::NON_ALPHANUMERIC);
        options.get(key).map(|value| format!("{before}{}", escaped(value))).unwrap_or_default()
    };
    match (options.get("jdbc_url"), options.get("host")) {
        _ if !["jdbc", "postgres", "mysql"].contains(&connection_type) => Ok(None),
        (Some(url), None)
            if ["port", "database", "sslmode"].iter().all(|key| !options.contains_key(*key)) =>
        {
            Ok(Some(url.clone()))
        }
        (None, Some(host)) => {
            let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
            let rest = [part(":", "port"), part("/", "database"), part("?sslmode=", "sslmode")].concat();
            Ok(Some(format!("jdbc:{connection_type}://{host}{rest}")))
        }
        _ => Err(Error::invalid(
            "a connection to a database needs either jdbc_url, or host with port, database and sslmode",
        )),
    }
}

/// The properties that a connection gives to an external catalog, with its secrets. Those of a store have no type.
pub(crate) fn catalog_properties(id: &EntityId, connection: &Connection) -> Result<Secret<Options>> {
    let Secret(mut properties) = all_options(id, connection)?;
    if purpose(connection)? == Purpose::Catalog {
        properties.insert("type".to_owned(), connection.connection_type.clone());
        let url = database_url(&connection.connection_type, &connection.options)?;
        properties.extend(url.map(|url| ("jdbc_url".to_owned(), url)));
    }
    Ok(Secret(properties))
}

/// The settings of the store that a connection leads to, and whether they have credentials.
pub(crate) fn storage_options(id: &EntityId, connection: &Connection) -> Result<(Options, bool)> {
    let prefix = type_named(&connection.connection_type)?.prefix;
    let mut settings = Options::new();
    for (name, value) in all_options(id, connection)?.0 {
        let value =
            if name == "endpoint" && !value.contains("://") { format!("https://{value}") } else { value };
        let name = match name.as_str() {
            "access_key" => "access_key_id",
            "secret_key" => "secret_access_key",
            "endpoint" if prefix == "google" => "base_url",
            "account_name" => "storage_account_name",
            "account_key" => "storage_account_key",
            "sas_key" => "storage_sas_key",
            name @ ("endpoint" | "region" | "session_token" | "service_account_key") => name,
            _ => continue,
        };
        settings.insert(format!("{prefix}_{name}"), value);
    }
    let has_credentials = settings.keys().any(|name| StorageOptions::is_credential(name));
    Ok((settings, has_credentials))
}

/// The way to the stores of a connection. Without credentials of its own, its requests go unsigned.
pub(crate) fn outside(lake: &Lake, id: &EntityId, connection: &Connection) -> Result<Outside> {
    let known = type_named(&connection.connection_type)?;
    let (mut settings, has_credentials) = storage_options(id, connection)?;
    settings
        .extend((!has_credentials).then(|| (format!("{}_skip_signature", known.prefix), "true".to_owned())));
    Ok(Outside::new(lake.store().clone(), StorageOptions(settings)).with_schemes(known.schemes))
}
