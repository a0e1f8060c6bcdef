//! The properties of an external catalog.

use std::collections::BTreeMap;

use lakebed_connect::{CatalogType, sqlite_path};
use lakebed_format::{Error, Result, same_name};

use crate::consent::Disclosure;

/// The property in which a catalog keeps its encrypted secrets. No statement shows it.
pub const SEALED: &str = "sealed_secrets";

/// The properties that a catalog of Iceberg tables or of another lake may have.
const OF_ICEBERG_AND_LAKES: [&str; 9] = [
    "uri",
    "warehouse",
    "path",
    "catalog",
    "token_env",
    "credential_env",
    "oauth2_server_uri",
    "scope",
    "iceberg.catalog.type",
];

/// The properties that say what is listed and for how long, and not where the catalog is.
const OF_LISTING: [&str; 3] =
    ["include_database_list", "exclude_database_list", "metadata_refresh_interval_sec"];
/// The properties that say how columns are read.
const OF_COLUMNS: [&str; 2] = ["text_columns", "array_columns"];
const TYPES: &str = "jdbc, hms, es, unity, iceberg and lakebed";

/// What an external catalog leads to.
pub enum Target<'a> {
    /// A server with this address.
    Server(&'static CatalogType, &'a str),
    /// A folder or a file at this location.
    Files(&'static CatalogType, &'a str),
    Lake(&'a str),
}

/// The type that `properties` name, if it is one that keeps its own secrets. Iceberg's come from a variable or a connection.
pub(super) fn type_with_secrets(properties: &BTreeMap<String, String>) -> Option<&'static CatalogType> {
    CatalogType::named(properties.get("type")?).filter(|own| own.names[0] != "iceberg")
}

/// The properties that a catalog may have, whose type is in `given`.
fn keys(given: &BTreeMap<String, String>) -> Vec<String> {
    let (own, secrets) = match type_with_secrets(given) {
        Some(own) => ([&[own.address], own.keys].concat(), own.secrets),
        None => (OF_ICEBERG_AND_LAKES.to_vec(), &[][..]),
    };
    let secrets = secrets.iter().flat_map(|name| [(*name).to_owned(), format!("{name}_env")]);
    ["type"]
        .into_iter()
        .chain(own)
        .map(str::to_owned)
        .chain(secrets)
        .chain(OF_LISTING.map(str::to_owned))
        .collect()
}

/// The properties of an external catalog, once they are checked.
pub struct Settings {
    properties: BTreeMap<String, String>,
    /// How long what has been learned of it is used again.
    pub refresh_micros: i64,
}

impl Settings {
    /// No message quotes a value, which may be a secret in the wrong place.
    pub fn of(given: &BTreeMap<String, String>) -> Result<Self> {
        let (mut properties, keys) = (BTreeMap::new(), keys(given));
        if let Some(name) = given.get("type").filter(|name| !name.eq_ignore_ascii_case("lakebed")) {
            CatalogType::named(name)
                .ok_or_else(|| Error::unsupported(format!("a catalog of the type {name} ({TYPES} are)")))?;
        }
        for (key, value) in given.iter().filter(|(key, _)| *key != SEALED) {
            let key = key.trim_start_matches("iceberg.rest.");
            let is_secret = !key.ends_with("_env")
                && ["token", "credential", "secret", "password", "access_key", "access-key"]
                    .iter()
                    .any(|word| key.contains(word));
            let has_password = value.split_once("://").is_some_and(|(_, rest)| {
                rest.split('/').next().is_some_and(|host| host.contains('@') && host.contains(':'))
            });
            let is_variable = value.starts_with(|first: char| first.is_ascii_uppercase())
                && value
                    .chars()
                    .all(|letter| letter.is_ascii_uppercase() || letter.is_ascii_digit() || letter == '_');
            if is_secret || has_password || (key.ends_with("_env") && !is_variable) {
                return Err(Error::invalid(format!(
                    "the property {key} would store a secret; use CREATE CONNECTION, or put it in an environment variable, and name that in capitals \
                     by password_env, token_env or credential_env (those of S3 are AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)"
                )));
            }
            if keys.iter().all(|own| own != key) {
                return Err(Error::invalid(format!(
                    "an external catalog has no property {key}; it has {}",
                    keys.join(", ")
                )));
            }
            properties.insert(key.to_owned(), value.clone());
        }
        let seconds =
            properties.get("metadata_refresh_interval_sec").map_or(Ok(0), |text| text.parse::<u32>());
        let seconds = seconds.map_err(|_| {
            Error::invalid("the property metadata_refresh_interval_sec must be a whole number from 0 up")
        })?;
        let settings = Self { properties, refresh_micros: i64::from(seconds) * 1_000_000 };
        settings.target().map(drop).map(|()| settings)
    }

    /// The settings of a catalog with `properties`, whose connection has the options `given`. A catalog connection
    /// alone says where its secrets go.
    pub fn with_connection(
        properties: &BTreeMap<String, String>,
        given: &BTreeMap<String, String>,
    ) -> Result<Self> {
        if !given.contains_key("type") {
            return Self::of(properties);
        }
        if let Some(key) =
            properties.keys().find(|key| OF_LISTING.iter().chain(&OF_COLUMNS).all(|own| own != key))
        {
            return Err(Error::invalid(format!(
                "a catalog with a connection has no property {key}; it has {}",
                OF_LISTING.join(", ")
            )));
        }
        let (keys, secrets) = (keys(given), type_with_secrets(given).map_or(&[][..], |own| own.secrets));
        let plain = given.iter().filter(|(key, _)| keys.contains(key) && !secrets.contains(&key.as_str()));
        Self::of(&properties.iter().chain(plain).map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    /// All its properties, which have no secret among them.
    pub fn properties(&self) -> &BTreeMap<String, String> {
        &self.properties
    }

    /// The value of a property.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    /// Where its tables are.
    pub fn target(&self) -> Result<Target<'_>> {
        if let Some(own) = type_with_secrets(&self.properties) {
            let missing = || {
                Error::invalid(format!(
                    "a catalog of the type {} needs the property {}",
                    own.names[0], own.address
                ))
            };
            let address = self.get(own.address).ok_or_else(missing)?;
            own.check_address(address)?;
            return Ok(
                sqlite_path(address).map_or(Target::Server(own, address), |path| Target::Files(own, path))
            );
        }
        let iceberg =
            CatalogType::named("iceberg").ok_or_else(|| Error::internal("the type iceberg is missing"))?;
        let [kind, flavour] =
            ["type", "iceberg.catalog.type"].map(|key| self.get(key).unwrap_or_default().to_lowercase());
        match (kind.as_str(), self.get("uri"), self.get("warehouse"), self.get("path")) {
            _ if !["", "rest", "hadoop"].contains(&flavour.as_str()) => {
                Err(Error::unsupported(format!("an Iceberg catalog of the type {flavour}")))
            }
            ("iceberg", Some(uri), _, None) if uri.starts_with("http://") || uri.starts_with("https://") => {
                Ok(Target::Server(iceberg, uri))
            }
            ("iceberg", None, Some(folder), None) if flavour != "rest" => {
                Ok(Target::Files(iceberg, folder.trim_end_matches('/')))
            }
            ("iceberg", ..) => Err(Error::invalid(
                "an Iceberg catalog needs the property uri, which starts with http:// or https://, or else warehouse",
            )),
            ("lakebed", None, None, Some(path)) => Ok(Target::Lake(path)),
            ("lakebed", ..) => {
                Err(Error::invalid("a Lakebed catalog needs the property path, and no uri or warehouse"))
            }
            _ => {
                Err(Error::invalid(format!("an external catalog needs the property type; {TYPES} are types")))
            }
        }
    }

    /// Where the variables that it names would go. The catalog gets the token that a credential buys.
    pub fn disclosures(&self) -> Vec<Disclosure> {
        let routes = [
            ("token_env", "uri"),
            ("credential_env", "uri"),
            ("credential_env", "oauth2_server_uri"),
            ("password_env", "jdbc_url"),
            ("password_env", "hosts"),
            ("api_key_env", "hosts"),
        ];
        let disclosure = |(variable, place)| Some(Disclosure::new(self.get(variable)?, self.get(place)?));
        routes.into_iter().filter_map(disclosure).collect()
    }

    /// Allows what the user has asked for by changing `before` into these settings: all uses of a
    /// variable that is newly named, or that was allowed everywhere it went.
    pub fn allow_changes_from(&self, before: Option<&Self>) {
        let earlier = before.map(Self::disclosures).unwrap_or_default();
        let mut asked = self.disclosures();
        asked.retain(|new| earlier.iter().all(|old| old.variable != new.variable || old.is_allowed()));
        asked.iter().for_each(Disclosure::allow);
    }

    /// The value of the variable that the property `key` names, if the user lets it go where it would.
    pub fn secret(&self, key: &str) -> Result<Option<String>> {
        self.disclosures().iter().try_for_each(Disclosure::check)?;
        let value = |name| {
            std::env::var(name).map_err(|_| {
                Error::invalid(format!("the environment variable {name}, which {key} names, is not set"))
            })
        };
        self.get(key).map(value).transpose()
    }

    /// Whether its properties let this schema be seen.
    pub fn shows(&self, database: &str) -> bool {
        let lists = |key| {
            self.get(key)
                .filter(|list| !list.trim().is_empty())
                .map(|list| list.split(',').any(|name| same_name(name.trim(), database)))
        };
        lists("include_database_list") != Some(false) && lists("exclude_database_list") != Some(true)
    }
}
