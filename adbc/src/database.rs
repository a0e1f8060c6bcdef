//! The driver, and the lake that it opens.

use std::collections::BTreeMap;
use std::sync::Mutex;

use adbc_core::error::Result;
use adbc_core::options::{OptionConnection, OptionDatabase, OptionValue};
use adbc_core::{Database, Driver, Optionable};
use lakebed_format::memory::MIN_LIMIT_BYTES;
use lakebed_format::{Error, lock};
use lakebed_sql::Session;
use lakebed_table::Lake;
use lakebed_table::engine::parse_bytes;

use crate::connection::LakebedConnection;
use crate::convert::{failure, no_option, only_string_options, out_of_order, text};

const URI: &str = "uri";

/// Makes databases.
#[derive(Debug, Default)]
pub struct LakebedDriver;

/// A lake, which its first connection opens, or creates if it is missing.
#[derive(Default)]
pub struct LakebedDatabase {
    options: BTreeMap<String, String>,
    /// Each connection is a fork of it, so that they share their caches and their upkeep.
    first: Mutex<Option<Session>>,
}

impl Driver for LakebedDriver {
    type DatabaseType = LakebedDatabase;

    fn new_database(&mut self) -> Result<LakebedDatabase> {
        Ok(LakebedDatabase::default())
    }

    fn new_database_with_opts(
        &mut self,
        options: impl IntoIterator<Item = (OptionDatabase, OptionValue)>,
    ) -> Result<LakebedDatabase> {
        let mut database = LakebedDatabase::default();
        options.into_iter().try_for_each(|(key, value)| database.set_option(key, value)).map(|()| database)
    }
}

impl LakebedDatabase {
    fn open(&self) -> lakebed_format::Result<Session> {
        let mut options = Lake::options().create(true);
        for (key, value) in &self.options {
            let refusal = |wanted: &str| Error::invalid(format!("the option {key} must be {wanted}"));
            options = match (&**key, key.strip_prefix("lakebed.storage.")) {
                (URI | "username" | "password", _) => options,
                ("lakebed.threads", _) => {
                    options.threads(value.parse::<u8>().map_err(|_| refusal("a number up to 255"))?.into())
                }
                ("lakebed.memory_limit", _) => {
                    let bytes = parse_bytes(value).filter(|bytes| *bytes >= MIN_LIMIT_BYTES);
                    options.memory_limit_bytes(
                        bytes.ok_or_else(|| refusal("a size of at least 4MB, such as 2GB"))? as usize,
                    )
                }
                (_, Some(name)) => options.storage_option(name, value),
                _ => return Err(Error::unsupported(format!("the option {key}"))),
            };
        }
        let location = self
            .options
            .get(URI)
            .ok_or_else(|| Error::invalid("the option uri must name the lake's folder or bucket"))?;
        let lake = options.open(location)?;
        match ["username", "password"].map(|key| self.options.get(key)) {
            [None, None] => Ok(Session::new(lake)),
            [Some(user), Some(password)] => Session::log_in(lake, user, password),
            _ => Err(Error::invalid("the options username and password go together")),
        }
    }
}

impl Optionable for LakebedDatabase {
    type Option = OptionDatabase;

    fn set_option(&mut self, key: OptionDatabase, value: OptionValue) -> Result<()> {
        if lock(&self.first).is_some() {
            return Err(out_of_order("the options of a database are set before its first connection"));
        }
        self.options.insert(key.as_ref().to_owned(), text(value)?);
        Ok(())
    }

    fn get_option_string(&self, key: OptionDatabase) -> Result<String> {
        self.options.get(URI).filter(|_| key.as_ref() == URI).cloned().map_or_else(|| no_option(key), Ok)
    }

    only_string_options!();
}

impl Database for LakebedDatabase {
    type ConnectionType = LakebedConnection;

    fn new_connection(&self) -> Result<LakebedConnection> {
        let mut first = lock(&self.first);
        let first = match &mut *first {
            Some(first) => first,
            none => none.insert(self.open().map_err(failure)?),
        };
        let mut session = first.fork();
        session.discard_temporaries();
        Ok(LakebedConnection::new(session))
    }

    fn new_connection_with_opts(
        &self,
        options: impl IntoIterator<Item = (OptionConnection, OptionValue)>,
    ) -> Result<LakebedConnection> {
        let mut connection = self.new_connection()?;
        options
            .into_iter()
            .try_for_each(|(key, value)| connection.set_option(key, value))
            .map(|()| connection)
    }
}
