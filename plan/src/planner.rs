//! What the planning of one statement depends on.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use lakebed_catalog::{Catalog, Origin};
use lakebed_format::{Result, Type};
use lakebed_query::{Context, Plan as Physical};
use lakebed_table::Snapshot;
use lakebed_txlog::ObjectId;

use crate::logical::{Query, Relation, in_zone};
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

/// Plans the queries of one statement.
#[derive(Clone)]
pub struct Planner {
    /// What names refer to.
    pub catalog: Catalog,
    /// The threads and the memory of the statement, and its cancellation.
    pub context: Context,
    /// The zone on whose clock instants are read.
    pub time_zone: Arc<str>,
    /// The values of `$1`, `$2` and so on.
    pub parameters: Arc<[ArrayRef]>,
    /// The optimizer's rules that are switched on.
    pub rules: Rules,
    /// The table functions besides its own.
    pub table_functions: Option<Arc<dyn TableFunctions>>,
    /// The streams that its queries have read, which a statement that writes must consume.
    pub streams_read: Arc<Mutex<BTreeSet<ObjectId>>>,
}

impl Planner {
    /// A planner in UTC, with all rules and no parameters.
    pub fn new(catalog: Catalog, context: Context) -> Self {
        Self {
            catalog,
            context,
            time_zone: "UTC".into(),
            parameters: Arc::default(),
            rules: Rules::default(),
            table_functions: None,
            streams_read: Arc::default(),
        }
    }

    /// The same planner over another state of the lake.
    pub fn at(&self, snapshot: &Snapshot) -> Self {
        Self { catalog: self.catalog.at(snapshot), ..self.clone() }
    }

    /// A planner for the stored query of a pipe or a derived table, which has its own search path and zone.
    pub fn for_stored(&self, search_path: &[String; 2], time_zone: &str) -> Self {
        Self {
            catalog: self.catalog.for_text(search_path, Origin::STORED_DEFINITION),
            time_zone: time_zone.into(),
            parameters: Arc::default(),
            streams_read: Arc::default(),
            ..self.clone()
        }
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
        Lowering::new(&self.context, &self.catalog.snapshot)
    }

    /// The operators of `query`, which is as the binder gave it.
    pub fn operators(&self, query: Query) -> Result<Physical> {
        self.lowering().query(&self.optimize(query)?)
    }
}
