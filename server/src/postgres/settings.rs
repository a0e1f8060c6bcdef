//! SET and SHOW: PostgreSQL's settings that its clients rely on, and Lakebed's own under the same commands.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lakebed_catalog::postgres::quote_ident;
use lakebed_format::{ErrorKind, lock, same_name};
use lakebed_sql::Session;
use lakebed_sql::internal::PostgresConnection;
use lakebed_syntax::compose::{quoted, string};

use super::fault::{Fault, Outcome};

/// The release of PostgreSQL whose catalog and protocol the server has.
const VERSION: &str = concat!("16.0 (Lakebed ", env!("CARGO_PKG_VERSION"), ")");
const MAX_SETTINGS: usize = 1000;
const MAX_VALUE_BYTES: usize = 4096;

/// The settings that have one value here, each with the starts of other spellings of it.
const FIXED: [(&str, &str, &[&str]); 22] = [
    ("block_size", "8192", &[]),
    ("bytea_output", "hex", &[]),
    ("client_encoding", "UTF8", &["utf-8", "unicode", "sql_ascii"]),
    ("datestyle", "ISO, MDY", &["iso"]),
    ("default_table_access_method", "lakebed", &[]),
    ("default_transaction_deferrable", "off", &["false"]),
    ("default_transaction_isolation", "repeatable read", &["read "]),
    ("in_hot_standby", "off", &[]),
    ("integer_datetimes", "on", &[]),
    ("intervalstyle", "postgres", &[]),
    ("is_superuser", "off", &[]),
    ("lc_collate", "C", &[]),
    ("lc_ctype", "C", &[]),
    ("max_identifier_length", "255", &[]),
    ("max_index_keys", "32", &[]),
    ("role", "none", &[]),
    ("server_encoding", "UTF8", &[]),
    ("server_version", VERSION, &[]),
    ("server_version_num", "160000", &[]),
    ("standard_conforming_strings", "on", &["true"]),
    ("transaction_isolation", "repeatable read", &["read "]),
    ("transaction_read_only", "off", &["false"]),
];
/// The settings that may have any value. Only the timeouts and the one about reading change what the server does.
const FREE: [(&str, &str); 16] = [
    ("application_name", ""),
    ("check_function_bodies", "on"),
    ("client_min_messages", "notice"),
    (READ_ONLY, "off"),
    ("escape_string_warning", "on"),
    ("extra_float_digits", "1"),
    (IDLE_TIMEOUT, "0"),
    ("jit", "off"),
    ("lc_messages", "C"),
    ("lc_monetary", "C"),
    ("lock_timeout", "0"),
    ("row_security", "on"),
    (STATEMENT_TIMEOUT, "0"),
    ("synchronous_commit", "on"),
    ("work_mem", "4MB"),
    ("xmloption", "content"),
];
const READ_ONLY: &str = "default_transaction_read_only";
const IDLE_TIMEOUT: &str = "idle_in_transaction_session_timeout";
const STATEMENT_TIMEOUT: &str = "statement_timeout";
/// The client is told of each change of these, under these spellings.
const REPORTED: [&str; 14] = [
    "application_name",
    "client_encoding",
    "DateStyle",
    READ_ONLY,
    "in_hot_standby",
    "integer_datetimes",
    "IntervalStyle",
    "is_superuser",
    "search_path",
    "server_encoding",
    "server_version",
    "session_authorization",
    "standard_conforming_strings",
    "TimeZone",
];

pub(super) struct Settings {
    /// All of them, by their names in lower case.
    values: BTreeMap<String, String>,
    /// What RESET goes back to.
    initial: BTreeMap<String, String>,
    /// The values from before the open transaction, each with whether it comes back after a commit too.
    earlier: Vec<(String, Option<String>, bool)>,
    reported: BTreeMap<&'static str, String>,
    has_changed: bool,
    shared: Arc<PostgresConnection>,
    pub statement_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub is_read_only: bool,
}

/// The settings at a savepoint.
pub(super) struct SavedSettings {
    shared: Arc<PostgresConnection>,
    earlier: Vec<(String, Option<String>, bool)>,
}

fn invalid(name: &str, value: &str, allowed: &str) -> Fault {
    Fault::new("22023", format!("{name} must be {allowed}, not '{value}'"))
}

/// A time such as `500`, which is in milliseconds, or `2min`. Zero is none.
fn timeout(name: &str, value: &str) -> Outcome<Option<Duration>> {
    let (number, unit) =
        value.split_at(value.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(value.len()));
    let units = [("", 1), ("ms", 1), ("s", 1000), ("min", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
    let scale = units.into_iter().find(|(own, _)| *own == unit.trim()).map(|(_, millis)| millis);
    let millis = number.parse::<u32>().ok().zip(scale).map(|(number, scale)| u64::from(number) * scale);
    let millis = millis.ok_or_else(|| invalid(name, value, "a time such as 500, '30s' or '5min'"))?;
    Ok((millis > 0).then(|| Duration::from_millis(millis)))
}

/// POSIX counts westward, so its `GMT+8`, which the JDBC driver sends for a fixed offset, is our `-08:00`.
fn time_zone(value: &str) -> String {
    let offset = ["GMT", "UTC"]
        .into_iter()
        .find_map(|name| value.strip_prefix(name))
        .and_then(|rest| rest.split_at_checked(1));
    match offset.map(|(sign, size)| (sign, size.split_once(':').unwrap_or((size, "00")))) {
        Some((sign @ ("+" | "-"), (hours, minutes))) => {
            format!("{}{hours:0>2}:{minutes}", if sign == "+" { '-' } else { '+' })
        }
        _ => value.to_owned(),
    }
}

/// Moves to the first schema of a search path that exists. A session here has only one.
fn set_search_path(session: &mut Session, values: &[String]) -> Outcome {
    let names =
        values.iter().flat_map(|value| value.split(',')).map(|name| name.trim().trim_matches('"').to_owned());
    let mut missing = None;
    for name in names.filter(|name| !["", "$user", "pg_catalog", "pg_temp"].contains(&name.as_str())) {
        match session.execute(&format!("USE SCHEMA {}", quoted(std::slice::from_ref(&name)))) {
            // Tools ask for PostgreSQL's first schema by its name.
            Err(error) if error.kind() == ErrorKind::NotFound && name == "public" => {}
            Err(error) if error.kind() == ErrorKind::NotFound => _ = missing.get_or_insert(error),
            outcome => return Ok(outcome.map(drop)?),
        }
    }
    missing.map_or(Ok(()), Err)?;
    Ok(session.execute("USE SCHEMA `default`").map(drop)?)
}

impl Settings {
    /// The settings of a new connection of `user`, with those that its client has `stated`.
    pub fn new(
        session: &mut Session,
        user: &str,
        process_id: i32,
        stated: Vec<(String, String)>,
    ) -> Outcome<Self> {
        let process_id = process_id.to_string();
        let own = [
            ("session_authorization", user),
            ("backend_pid", &process_id),
            ("workspace", ""),
            ("vcluster", "default"),
            ("branch", "main"),
        ];
        let defaults = FIXED.into_iter().map(|(name, value, _)| (name, value)).chain(FREE).chain(own);
        let mut settings = Self {
            values: defaults.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            initial: BTreeMap::new(),
            earlier: Vec::new(),
            reported: BTreeMap::new(),
            has_changed: true,
            shared: Arc::default(),
            statement_timeout: None,
            idle_timeout: None,
            is_read_only: false,
        };
        stated
            .into_iter()
            .try_for_each(|(name, value)| settings.apply(session, &name.to_lowercase(), &[value]))?;
        settings.follow(session)?;
        settings.initial = settings.values.clone();
        Ok(settings)
    }

    pub fn get(&self, name: &str) -> Option<&String> {
        self.values.get(name)
    }

    pub fn all(&self) -> &BTreeMap<String, String> {
        &self.values
    }

    /// Takes on what statements have changed in the session, and lets its queries see all settings.
    pub fn follow(&mut self, session: &mut Session) -> Outcome {
        self.values.extend(session.settings().into_iter().map(|(name, value)| (name.to_owned(), value)));
        self.values.insert("search_path".to_owned(), quote_ident(&session.place()[1]));
        let [workspace, cluster] = session.workspace_and_cluster()?;
        self.values.extend([("workspace".to_owned(), workspace), ("vcluster".to_owned(), cluster)]);
        self.values.insert("branch".to_owned(), session.branch_name().unwrap_or_default());
        self.shared =
            Arc::new(PostgresConnection { settings: self.values.clone(), changes: Mutex::default() });
        session.set_postgres(self.shared.clone());
        self.has_changed = true;
        Ok(())
    }

    fn apply(&mut self, session: &mut Session, name: &str, values: &[String]) -> Outcome {
        let value = values.join(", ");
        let lower = value.trim_matches('\'').to_lowercase();
        let mut run = |statement: String| Ok::<_, Fault>(session.execute(&statement).map(drop)?);
        if let Some((_, own, others)) = FIXED.into_iter().find(|(own, ..)| *own == name) {
            let is_same = same_name(own, &lower) || others.iter().any(|start| lower.starts_with(start));
            let is_own_role = name == "role" && same_name(&value, &self.values["session_authorization"]);
            return match name {
                _ if is_same || is_own_role => Ok(()),
                "role" => {
                    Err(Fault::new("42501", "permission denied: a connection is its user's until it ends"))
                }
                _ => Err(Fault::new(
                    "0A000",
                    format!("{name} is always '{own}' here, and cannot be '{value}'"),
                )),
            };
        }
        match name {
            "search_path" => return set_search_path(session, values),
            "timezone" => return run(format!("SET timezone = {}", string(&time_zone(&value)))),
            "session_authorization" if same_name(&value, &self.values[name]) => return Ok(()),
            "session_authorization" => return run(format!("SET SESSION AUTHORIZATION {}", string(&value))),
            "workspace" | "vcluster" | "branch" => return run(format!("USE {name} {}", quoted(&[value]))),
            STATEMENT_TIMEOUT => self.statement_timeout = timeout(name, &value)?,
            IDLE_TIMEOUT => self.idle_timeout = timeout(name, &value)?,
            READ_ONLY => {
                let truths = [
                    ("on", true),
                    ("true", true),
                    ("1", true),
                    ("off", false),
                    ("false", false),
                    ("0", false),
                ];
                let found = truths.into_iter().find(|(word, _)| *word == lower);
                self.is_read_only = found.ok_or_else(|| invalid(name, &value, "on or off"))?.1;
                self.values.insert(name.to_owned(), if self.is_read_only { "on" } else { "off" }.to_owned());
                return Ok(());
            }
            // A name with a dot is an application's own.
            _ if name.contains('.') || FREE.iter().any(|(own, _)| *own == name) => {}
            _ => return run(format!("SET {} = {}", quoted(&[name.to_owned()]), string(&value))),
        }
        if self.values.len() >= MAX_SETTINGS || name.len() + value.len() > MAX_VALUE_BYTES {
            return Err(Fault::new(
                "54000",
                format!("a connection may have {MAX_SETTINGS} settings, each of {MAX_VALUE_BYTES} bytes"),
            ));
        }
        self.values.insert(name.to_owned(), value);
        Ok(())
    }

    fn restore(&mut self, session: &mut Session, name: &str, value: Option<String>) -> Outcome {
        match value {
            Some(value) if self.values.get(name) == Some(&value) => Ok(()),
            Some(value) => self.apply(session, name, &[value]),
            None if name.contains('.') => {
                self.values.remove(name);
                Ok(())
            }
            None => Err(Fault::new("42704", format!("there is no setting {name}"))),
        }
    }

    /// Runs SET, or without `values` RESET. In a transaction, `is_local` says whether its commit undoes that too.
    pub fn set(
        &mut self,
        session: &mut Session,
        name: &str,
        values: &[String],
        is_local: Option<bool>,
    ) -> Outcome {
        let before = self.values.get(name).cloned();
        match values {
            [] => self.restore(session, name, self.initial.get(name).cloned())?,
            _ => self.apply(session, name, values)?,
        }
        if let Some(is_local) = is_local {
            // A later SET outlasts an earlier SET LOCAL.
            self.earlier
                .iter_mut()
                .filter(|(own, ..)| own == name)
                .for_each(|(.., comes_back)| *comes_back &= is_local);
            if self.earlier.iter().all(|(own, _, comes_back)| own != name || *comes_back != is_local) {
                self.earlier.push((name.to_owned(), before, is_local));
            }
        }
        self.follow(session)
    }

    fn restore_all(&mut self, session: &mut Session, values: &BTreeMap<String, String>) -> Outcome {
        // The workspace comes first, since entering it changes the schema.
        for name in Vec::from_iter(self.values.keys().rev().cloned()) {
            // Once it is off, it stays off.
            if name != "external_access" && self.values.get(&name) != values.get(&name) {
                self.restore(session, &name, values.get(&name).cloned())?;
                self.follow(session)?;
            }
        }
        Ok(())
    }

    pub fn reset_all(&mut self, session: &mut Session) -> Outcome {
        self.restore_all(session, &self.initial.clone())
    }

    pub fn save(&self) -> SavedSettings {
        SavedSettings { shared: self.shared.clone(), earlier: self.earlier.clone() }
    }

    pub fn go_back_to(&mut self, session: &mut Session, saved: &SavedSettings) -> Outcome {
        self.earlier.clone_from(&saved.earlier);
        self.restore_all(session, &saved.shared.settings)
    }

    /// Undoes what SET LOCAL has done in the transaction that has ended, and after a rollback what SET has.
    pub fn end_transaction(&mut self, session: &mut Session, is_committed: bool) -> Outcome {
        for (name, value, comes_back) in std::mem::take(&mut self.earlier).into_iter().rev() {
            // A schema that the transaction has dropped cannot be gone back to.
            if (comes_back || !is_committed) && self.restore(session, &name, value).is_ok() {
                self.follow(session)?;
            }
        }
        Ok(())
    }

    /// What `set_config` has asked for since the last call.
    pub fn take_requests(&self) -> Vec<(String, String, bool)> {
        std::mem::take(&mut lock(&self.shared.changes))
    }

    /// The changes that the client has not been told of.
    pub fn take_reports(&mut self) -> Vec<(&'static str, String)> {
        let names = REPORTED.into_iter().filter(|_| self.has_changed);
        let current = names.filter_map(|name| Some((name, self.values.get(&name.to_lowercase())?.clone())));
        let news = Vec::from_iter(current.filter(|(name, value)| self.reported.get(name) != Some(value)));
        self.reported.extend(news.iter().cloned());
        self.has_changed = false;
        news
    }
}
