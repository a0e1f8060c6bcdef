//! Catalogs whose tables are elsewhere, and what a session remembers of them.

mod settings;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use lakebed_format::store::Outside;
use lakebed_format::{Error, ErrorKind, Field, Result, Schema, lock, same_name};
use lakebed_iceberg::catalog::{Authentication, Catalog, RestCatalog, Warehouse};
use lakebed_iceberg::read::IcebergTable;
use lakebed_syntax::Secret;
use lakebed_table::engine::{EngineLake, EngineSnapshot};
use lakebed_table::{Lake, Snapshot, Table};
use lakebed_txlog::{DEFAULT_NAME, Kind, Object, ObjectId};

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
}

enum Source {
    Iceberg(Box<dyn Catalog>),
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
        }
    }

    /// Its columns, each with the name of its type.
    pub fn typed_columns(&self) -> Vec<(Field, String)> {
        let column = |column: &Field| {
            let is_unsupported = matches!(self, Self::Iceberg(table) if table.refusal(column.id).is_some());
            typed_column(column.clone(), !is_unsupported)
        };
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
        let secret = |name: &str| match route.given.0.get(name) {
            Some(given) => Ok(Some(given.clone())),
            None => settings.secret(&format!("{name}_env")),
        };
        let source = match settings.target()? {
            Target::Lake(path) => Source::Lake(lake.other(path)?),
            Target::Warehouse(folder) if !route.outside.is_folder(folder) => {
                return Err(Error::invalid(format!("there is no warehouse at {folder}")));
            }
            Target::Warehouse(folder) => Source::Iceberg(Box::new(Warehouse {
                outside: route.outside.clone(),
                location: folder.to_owned(),
            })),
            Target::Rest(uri) => {
                let authentication = match (secret("token")?, secret("credential")?) {
                    (Some(token), _) => Authentication::Token(token),
                    (None, Some(credential)) => {
                        let (url, scope) = (
                            settings.get("oauth2_server_uri").map(str::to_owned),
                            settings.get("scope").unwrap_or("catalog").to_owned(),
                        );
                        Authentication::OAuth { url, credential, scope }
                    }
                    (None, None) => Authentication::None,
                };
                Source::Iceberg(Box::new(RestCatalog::connect(
                    route.outside.clone(),
                    uri,
                    settings.get("warehouse"),
                    authentication,
                )?))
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
        })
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
            (Source::Iceberg(catalog), []) => catalog.namespaces(),
            (Source::Iceberg(catalog), [database, ..]) => catalog.tables(database),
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

    /// The names of its schemas.
    pub fn databases(&self) -> Result<Vec<String>> {
        Ok(self.names(&[])?.into_iter().filter(|name| self.open.settings.shows(name)).collect())
    }

    /// The database with this name, as it spells it.
    pub fn database(&self, name: &str) -> Result<String> {
        let mut names = match &self.open.source {
            // No table has the empty name, so this path is free.
            Source::Iceberg(catalog) => self
                .recall(&self.open.names, &[name, ""], || catalog.namespaces_near(name))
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
        if matches!(&self.open.source, Source::Iceberg(catalog) if catalog.takes_any_name())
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
            Source::Iceberg(catalog) => catalog.table(database, name).map(Box::new).map(Foreign::Iceberg),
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
        self.open.names.forget(path);
        self.open.tables.forget(path);
        self.open.snapshot.forget(path);
        match path {
            [database, table] => self.table(database, table).map(drop),
            [database] => self.database(database).map(drop),
            _ => self.databases().map(drop),
        }
    }
}
