//! What the planning of one statement depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use lakebed_catalog::{Catalog, Origin};
use lakebed_format::{Result, Type};
use lakebed_query::{Context, Plan as Physical};
use lakebed_table::Snapshot;
use lakebed_txlog::ObjectId;

use crate::logical::{Query, Relation, RowSource, in_zone};
use crate::lower::Lowering;
use crate::optimize::{Optimizer, Rules};

/// Table functions that a higher layer supplies.
pub trait TableFunctions: Send + Sync {
    /// The rows of a call, or `None` if there is no function `name`.
    fn call(
        &self,
        planner: &Planner,
        name: &str,
        positional: &[ArrayRef],
        named: &[(String, String)],
    ) -> Result<Option<Relation>>;
}

/// What a session has besides its lake. These hide the lake's tables of the same unqualified names.
#[derive(Clone, Default)]
pub struct Temporaries {
    /// The lake that the planner's own catalog is not of: that of the temporary tables, or else the session's.
    pub other: Option<Catalog>,
    /// Whether the planner's own catalog is that of the temporary tables.
    pub is_current: bool,
    /// The rows that the caller has named, by their names in lower case.
    pub frames: Arc<BTreeMap<String, Arc<dyn RowSource>>>,
}

impl Temporaries {
    /// The caller's rows that `path` names.
    pub fn frame(&self, path: &[String]) -> Option<Arc<dyn RowSource>> {
        let [name] = path else { return None };
        self.frames.get(&name.to_lowercase()).cloned()
    }

    /// What a temporary view sees, whose other names are those of `search_path`.
    pub(crate) fn for_view(&self, search_path: &[String; 2]) -> Self {
        Self {
            other: self.other.as_ref().map(|other| other.for_text(search_path, other.origin)),
            ..self.clone()
        }
    }
}

/// What a connection by PostgreSQL's protocol adds to a session.
#[derive(Debug, Default)]
pub struct PostgresConnection {
    /// The values of `current_setting`, by their names in lower case.
    pub settings: BTreeMap<String, String>,
    /// What `set_config` has asked for: a name, a value, and whether it ends with the transaction.
    pub changes: Mutex<Vec<(String, String, bool)>>,
}

/// Plans the queries of one statement.
#[derive(Clone)]
pub struct Planner {
    /// What names refer to.
    pub catalog: Catalog,
    /// The threads and the memory of the statement, and its cancellation.
    pub context: Context,
    /// The zone on whose clock instants are read.
    pub time_zone: Arc<str>,
    /// The time that the run of a task is for, if the statement is a part of one.
    pub scheduled_micros: Option<i64>,
    /// The values of `$1`, `$2` and so on.
    pub parameters: Arc<[ArrayRef]>,
    /// While a statement is described, the types that binding has found for the parameters that are NULL's, by their
    /// positions from 0.
    pub inferred: Option<Arc<Mutex<BTreeMap<usize, DataType>>>>,
    /// The connection, if the statement has come by PostgreSQL's protocol. A stored query never has one.
    pub postgres: Option<Arc<PostgresConnection>>,
    /// Whether a client of that protocol has sent the statement. It stays set for a definition that the statement stores.
    pub is_from_postgres: bool,
    /// The optimizer's rules that are switched on.
    pub rules: Rules,
    /// The table functions besides its own.
    pub table_functions: Option<Arc<dyn TableFunctions>>,
    /// The session's temporary tables and views, and the rows that its caller has named.
    pub temporaries: Temporaries,
    /// The WITH clause before a statement that changes rows, which all of its queries see.
    pub common_tables: Option<Arc<sqlparser::ast::With>>,
    /// The streams that its queries have read, which a statement that writes must consume.
    pub streams_read: Arc<Mutex<BTreeSet<ObjectId>>>,
    /// Whether binding notes where each column comes from, as a statement that writes needs for its lineage.
    pub is_tracing: bool,
    /// Whether a stored query is being bound for `lineage()`, which must not bind them all again from within.
    pub is_within_lineage: bool,
}

impl Planner {
    /// A planner in UTC, with all rules and no parameters.
    pub fn new(catalog: Catalog, mut context: Context) -> Self {
        context.withholds_values = catalog.reads_hidden_rows().clone();
        Self {
            catalog,
            context,
            time_zone: "UTC".into(),
            scheduled_micros: None,
            parameters: Arc::default(),
            inferred: None,
            postgres: None,
            is_from_postgres: false,
            rules: Rules::default(),
            table_functions: None,
            temporaries: Temporaries::default(),
            common_tables: None,
            streams_read: Arc::default(),
            is_tracing: false,
            is_within_lineage: false,
        }
    }

    /// The same planner with another catalog.
    pub fn with_catalog(&self, catalog: Catalog) -> Self {
        Self { catalog, ..self.clone() }
    }

    /// The same planner over another state of the lake.
    pub fn at(&self, snapshot: &Snapshot) -> Self {
        Self { catalog: self.catalog.at(snapshot), ..self.clone() }
    }

    /// A planner for the stored query of a pipe or a derived table, which has its own search path and zone.
    pub fn for_stored(&self, search_path: &[String; 2], time_zone: &str) -> Self {
        let catalog = self.catalog.for_text(search_path, Origin::STORED_DEFINITION);
        Self {
            time_zone: time_zone.into(),
            scheduled_micros: None,
            streams_read: Arc::default(),
            ..self.for_text(catalog)
        }
    }

    /// A planner for a text that is stored or is about to be, and so sees nothing of the running statement or its session.
    pub fn for_text(&self, catalog: Catalog) -> Self {
        Self {
            catalog,
            parameters: Arc::default(),
            postgres: None,
            temporaries: Temporaries::default(),
            common_tables: None,
            ..self.clone()
        }
    }

    /// The catalog of the lake itself, even if this planner is that of the temporary tables.
    pub fn permanent(&self) -> &Catalog {
        self.temporaries.other.as_ref().filter(|_| self.temporaries.is_current).unwrap_or(&self.catalog)
    }

    /// The same planner with its two lakes exchanged, if the session has temporary tables.
    pub fn exchanged(&self) -> Option<Self> {
        let catalog = self.temporaries.other.clone()?;
        let catalog = catalog.for_text(&catalog.search_path, self.catalog.origin);
        let temporaries = Temporaries {
            other: Some(self.catalog.clone()),
            is_current: !self.temporaries.is_current,
            frames: self.temporaries.frames.clone(),
        };
        Some(Self { catalog, temporaries, streams_read: Arc::default(), ..self.clone() })
    }

    /// Whether `path` names a temporary table or view.
    pub fn is_temporary(&self, path: &[String]) -> bool {
        let catalog =
            if self.temporaries.is_current { Some(&self.catalog) } else { self.temporaries.other.as_ref() };
        path.len() == 1 && catalog.is_some_and(|catalog| catalog.visible(&catalog.name(path, 3), 3).is_some())
    }

    /// The planner of the other of the two lakes, if `path` names something in that one.
    pub fn for_other_lake(&self, path: &[String]) -> Option<Self> {
        (self.is_temporary(path) != self.temporaries.is_current).then(|| self.exchanged()).flatten()
    }

    /// The Arrow type of a column in queries, in which instants bear the session's zone.
    pub fn arrow_type(&self, column: &Type) -> DataType {
        in_zone(&column.to_arrow(), &self.time_zone)
    }

    /// `query` after the optimizer's rules, and without dependent joins.
    pub fn optimize(&self, query: Query) -> Result<Query> {
        Optimizer {
            rules: self.rules,
            cancellation: &self.context.resources.cancellation,
            wants_one_tree: false,
        }
        .run(query)
    }

    /// Like [`optimize`](Self::optimize), but definitions are copied into the main plan wherever that is possible.
    /// The rules that are switched off make no difference, so a stored query always gets the same plan.
    pub fn optimize_into_one_tree(&self, query: Query) -> Result<Query> {
        Optimizer {
            rules: Rules::default(),
            cancellation: &self.context.resources.cancellation,
            wants_one_tree: true,
        }
        .run(query)
    }

    /// What lowers plans for this statement.
    pub fn lowering(&self) -> Lowering<'_> {
        Lowering::new(&self.context, self.catalog.unguarded())
    }

    /// The operators of `query`, which is as the binder gave it.
    pub fn operators(&self, query: Query) -> Result<Physical> {
        self.lowering().query(&self.optimize(query)?)
    }
}
