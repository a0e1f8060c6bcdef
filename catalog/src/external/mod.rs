//! Catalogs whose tables are elsewhere, and what a session remembers of them.

mod secrets;
mod settings;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use lakebed_connect::{Connector, Opened, Properties, RemoteTable};
use lakebed_format::store::Outside;
use lakebed_format::{Error, ErrorKind, Field, FieldId, Result, Schema, lock, same_name};
use lakebed_iceberg::read::IcebergTable;
use lakebed_syntax::Secret;
use lakebed_table::engine::{EngineLake, EngineSnapshot};
use lakebed_table::{Lake, Snapshot, Table};
use lakebed_txlog::{DEFAULT_NAME, Kind, Object, ObjectId};

pub(crate) use secrets::{seal_secrets, take_secrets};
pub use settings::SEALED;
pub(crate) use settings::{Settings, Target};

/// The external catalogs that a session has opened, each for as long as it is unchanged. One that serves a user is
/// kept apart, since it must not reach Lakebed's own files.
#[derive(Default)]
pub(crate) struct OpenCatalogs(Mutex<HashMap<(ObjectId, bool), Arc<OpenCatalog>>>);

/// How an external catalog is reached.
pub(crate) struct Route {
    pub outside: Arc<Outside>,
    /// The options of its connection, with the secrets.
    pub given: Secret<BTreeMap<String, String>>,
    pub serves_a_user: bool,
}

struct OpenCatalog {
    object: Arc<Object>,
    route: Route,
    settings: Settings,
    source: Source,
    /// Under no name, the databases; under one, its tables.
    names: Answers<Vec<String>>,
    tables: Answers<Foreign>,
    snapshot: Answers<Snapshot>,
    /// The time of the last statement that asked the source for its events.
    polled_micros: AtomicI64,
}

enum Source {
    Connector(Box<dyn Connector>),
    Lake(Lake),
}

/// Answers by the path that was asked about, each with the time of the statement that asked.
struct Answers<T>(Mutex<BTreeMap<Vec<String>, (i64, T)>>);

/// A table of an external catalog.
#[derive(Clone)]
pub enum Foreign {
    /// An Iceberg table.
    Iceberg(Box<IcebergTable>),
    /// A table of another lake.
    Lake(Box<Table>),
    /// A table of any other system.
    Remote(Arc<dyn RemoteTable>),
}

/// An external catalog, as one statement sees it.
pub(crate) struct External {
    now_micros: i64,
    open: Arc<OpenCatalog>,
}

impl Foreign {
    /// Its columns.
    pub fn schema(&self) -> &Schema {
        match self {
            Self::Iceberg(table) => table.schema(),
            Self::Lake(table) => table.schema(),
            Self::Remote(table) => table.schema(),
        }
    }

    /// Why a column cannot be read, if its type is one that Lakebed lacks.
    pub fn refusal(&self, column: FieldId) -> Option<&Error> {
        match self {
            Self::Iceberg(table) => table.refusal(column),
            Self::Lake(_) => None,
            Self::Remote(table) => table.refusal(column),
        }
    }

    /// Its columns, each with the name of its type.
    pub fn typed_columns(&self) -> Vec<(Field, String)> {
        let column = |column: &Field| typed_column(column.clone(), self.refusal(column.id).is_none());
        self.schema().fields().iter().map(column).collect()
    }
}

impl<T> Answers<T> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn forget(&self, path: &[String]) {
        lock(&self.0).retain(|other, _| !other.iter().zip(path).all(|(a, b)| same_name(a, b)));
    }
}

impl OpenCatalog {
    fn open(lake: &Lake, object: &Arc<Object>, route: Route) -> Result<Self> {
        let settings = Settings::with_connection(&object.properties, &route.given.0)?;
        let source = match settings.target()? {
            Target::Lake(path) => Source::Lake(lake.other(path)?),
            Target::Files(own, _) | Target::Server(own, _) => {
                let mut properties = settings.properties().clone();
                properties.extend(secrets::unsealed(object, &settings)?);
                for name in own.secrets {
                    let given = route.given.0.get(*name).cloned().map(Ok);
                    let value = given.or_else(|| settings.secret(&format!("{name}_env")).transpose());
                    properties.extend(value.transpose()?.map(|value| ((*name).to_owned(), value)));
                }
                Source::Connector(own.open(&Properties(properties), route.outside.clone())?)
            }
        };
        Ok(Self {
            object: object.clone(),
            route,
            settings,
            source,
            names: Answers::new(),
            tables: Answers::new(),
            snapshot: Answers::new(),
            polled_micros: AtomicI64::new(0),
        })
    }

    fn forget(&self, path: &[String]) {
        self.names.forget(path);
        self.tables.forget(path);
        self.snapshot.forget(path);
    }

    /// Forgets what the source's own log of events says has changed. A statement asks once.
    fn follow_events(&self, now_micros: i64) {
        if let Source::Connector(connector) = &self.source
            && self.settings.refresh_micros > 0
            && self.polled_micros.swap(now_micros, Ordering::Relaxed) != now_micros
        {
            connector.changed_paths().iter().for_each(|path| self.forget(path));
        }
    }
}

impl OpenCatalogs {
    /// The external catalog `object` of `lake`, as a statement that starts at `now_micros` sees it.
    pub fn open(&self, lake: &Lake, object: &Arc<Object>, route: Route, now_micros: i64) -> Result<External> {
        let key = (object.id, route.serves_a_user);
        let is_current = |open: &&Arc<OpenCatalog>| open.object == *object && open.route.given == route.given;
        let known = lock(&self.0).get(&key).filter(is_current).cloned();
        let open = known.map_or_else(|| OpenCatalog::open(lake, object, route).map(Arc::new), Ok);
        let open = open.map_err(|error| error.within(format!("catalog {}", object.name)))?;
        lock(&self.0).insert(key, open.clone());
        open.follow_events(now_micros);
        Ok(External { now_micros, open })
    }
}

/// A column with the name of its type, as DESC shows it.
pub fn typed_column(field: Field, is_supported: bool) -> (Field, String) {
    let name = if is_supported { field.data_type.to_string() } else { "UNSUPPORTED".to_owned() };
    (field, name)
}

/// Whether one of the catalogs is another lake.
pub(crate) fn has_other_lakes(snapshot: &lakebed_table::Snapshot) -> bool {
    snapshot.log().children(None).filter(|object| object.kind == Kind::ExternalCatalog).any(|object| {
        Settings::of(&object.properties)
            .is_ok_and(|settings| matches!(settings.target(), Ok(Target::Lake(_))))
    })
}

/// Its exact spelling, or else another.
fn spelled(names: Vec<String>, name: &str) -> Option<String> {
    names
        .iter()
        .find(|other| *other == name)
        .or_else(|| names.iter().find(|other| same_name(other, name)))
        .cloned()
}

impl External {
    /// Its name in this lake.
    pub fn name(&self) -> &str {
        &self.open.object.name
    }

    /// A statement gets one answer however often it asks.
    fn recall<T: Clone>(
        &self,
        memory: &Answers<T>,
        path: &[&str],
        ask: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let (path, now): (Vec<String>, _) =
            (path.iter().map(|&part| part.to_owned()).collect(), self.now_micros);
        let is_fresh = |asked: i64| (asked..=asked + self.open.settings.refresh_micros).contains(&now);
        let known = lock(&memory.0)
            .get(&path)
            .filter(|(asked, _)| is_fresh(*asked))
            .map(|(_, answer)| answer.clone());
        known.map_or_else(
            || ask().inspect(|answer| drop(lock(&memory.0).insert(path, (now, answer.clone())))),
            Ok,
        )
    }

    fn snapshot(&self, lake: &Lake) -> Result<Snapshot> {
        self.recall(&self.open.snapshot, &[], || lake.snapshot())
    }

    fn lake_catalog(&self) -> &str {
        self.open.settings.get("catalog").unwrap_or(DEFAULT_NAME)
    }

    fn names(&self, path: &[&str]) -> Result<Vec<String>> {
        self.recall(&self.open.names, path, || match (&self.open.source, path) {
            (Source::Connector(catalog), []) => catalog.databases(),
            (Source::Connector(catalog), [database, ..]) => catalog.tables(database),
            (Source::Lake(lake), _) => {
                let (snapshot, path) = (
                    self.snapshot(lake)?,
                    [self.lake_catalog()].iter().chain(path).map(|&part| part.to_owned()).collect::<Vec<_>>(),
                );
                let children =
                    snapshot.log().children(Some(snapshot.object(&path.clone().into(), path.len())?.id));
                Ok(children
                    .filter(|object| matches!(object.kind, Kind::Schema | Kind::Table(_)))
                    .map(|object| object.name.clone())
                    .collect())
            }
        })
        .map_err(|error| error.within(format!("catalog {}", self.name())))
    }

    /// Its connector, unless it is another lake.
    pub fn connector(&self) -> Option<&dyn Connector> {
        if let Source::Connector(connector) = &self.open.source { Some(&**connector) } else { None }
    }

    /// The names of its schemas.
    pub fn databases(&self) -> Result<Vec<String>> {
        Ok(self.names(&[])?.into_iter().filter(|name| self.open.settings.shows(name)).collect())
    }

    /// The database with this name, as it spells it.
    pub fn database(&self, name: &str) -> Result<String> {
        let mut names = match &self.open.source {
            // No table has the empty name, so this path is free.
            Source::Connector(catalog) => self
                .recall(&self.open.names, &[name, ""], || catalog.databases_near(name))
                .map_err(|error| error.within(format!("catalog {}", self.name()))),
            Source::Lake(_) => self.names(&[]),
        }?;
        names.retain(|name| self.open.settings.shows(name));
        spelled(names, name)
            .ok_or_else(|| Error::not_found(format!("schema {}.{name} does not exist", self.name())))
    }

    /// The names of the tables in one of its schemas.
    pub fn tables(&self, database: &str) -> Result<Vec<String>> {
        self.names(&[&self.database(database)?])
    }

    /// Opens one of its tables.
    pub fn table(&self, database: &str, name: &str) -> Result<Foreign> {
        // Names are mostly spelled right, and a user may have the right to load a table and none to list.
        if matches!(&self.open.source, Source::Connector(catalog) if catalog.takes_any_name())
            && self.open.settings.shows(database)
        {
            match self.load(database, name) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                outcome => return outcome,
            }
        }
        let (database, full) = (self.database(database)?, format!("table {}.{database}.{name}", self.name()));
        let name = spelled(self.names(&[&database])?, name)
            .ok_or_else(|| Error::not_found(format!("{full} does not exist")))?;
        self.load(&database, &name)
    }

    /// The table with exactly this name.
    fn load(&self, database: &str, name: &str) -> Result<Foreign> {
        self.recall(&self.open.tables, &[database, name], || match &self.open.source {
            Source::Connector(catalog) => Ok(match catalog.table(database, name)? {
                Opened::Iceberg(table) => Foreign::Iceberg(table),
                Opened::Remote(table) => Foreign::Remote(table),
            }),
            Source::Lake(lake) => self
                .snapshot(lake)?
                .table([self.lake_catalog(), database, name])
                .map(Box::new)
                .map(Foreign::Lake),
        })
        .map_err(|error| error.within(format!("table {}.{database}.{name}", self.name())))
    }

    /// Forgets the catalog, a database or a table, and sees that it is there.
    pub fn refresh(&self, path: &[String]) -> Result<()> {
        self.open.forget(path);
        match path {
            [database, table] => self.table(database, table).map(drop),
            [database] => self.database(database).map(drop),
            _ => self.databases().map(drop),
        }
    }
}
