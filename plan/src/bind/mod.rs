//! From a syntax tree to a logical plan. Names end here, and every expression gets its type here.
//!
//! The nodes of the syntax tree are destructured in full, so that each clause is either used or refused.

mod aggregate;
mod aggregate_forms;
mod aliases;
mod as_of;
mod asof_join;
mod bound;
mod call;
mod column_patterns;
mod cte;
mod deferred;
mod derived;
mod elsewhere;
mod expansion;
mod expression;
mod generators;
mod grouping;
mod intervals;
mod join;
mod json;
mod lambda;
mod level;
mod literal;
mod names;
mod nested_values;
mod operator;
mod parameters;
mod pivot;
mod postgres;
mod query;
mod reads;
mod relation;
mod sample;
mod select;
mod select_list;
mod set_operation;
mod subquery;
mod table;
mod template;
mod tracing;
mod user_functions;
mod window;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_catalog::EntityId;
use lakebed_catalog::postgres::Model;
use lakebed_format::{Error, Result};
use lakebed_table::Table;
use lakebed_table::engine::{EngineLake, ExpiryClock};
use lakebed_txlog::ObjectId;

use crate::functions::Functions;
use crate::logical::{Candidates, Column, Definition, DefinitionId, Expr, Plan};
use crate::planner::Planner;
use crate::types::postgres_text::Reading;
use crate::types::{Edition, Typing};
use cte::Cte;
use level::Level;

pub use bound::{Bound, column_comment_key};
pub use reads::Reads;
pub use template::Template;

const MAX_VIEW_DEPTH: usize = 32;
/// What cannot be shared is copied for each use, and a chain of such copies doubles at every step.
const MAX_COPIED_NODES: usize = 200_000;

/// How a query is bound, where that differs from a user's plain query.
#[derive(Clone, Default)]
pub struct BindOptions {
    /// The rows of the table with the hint of a target, in the query of an UPDATE, a DELETE or a MERGE.
    pub candidates: Candidates,
    /// The id of that table, if the statement has checked its privileges. Otherwise it needs SELECT like any other.
    pub target: Option<ObjectId>,
    /// The rows of the table with the hint of a source, in the query of a MERGE.
    pub source_rows: Option<RecordBatch>,
    /// Tables that are read at another version than the snapshot's.
    pub pinned: BTreeMap<ObjectId, Table>,
    /// For some tables and views, the only columns that the query sees.
    pub visible_columns: BTreeMap<String, Vec<String>>,
    /// When rows count as expired, if not at the start of the statement.
    pub expiry_clock: Option<ExpiryClock>,
    /// The rules for the types of results.
    pub edition: Edition,
    /// Whether text that is no JSON is an error in the JSON functions, and not NULL.
    pub is_json_strict: bool,
    /// Whether parameters without values are left for [`Bound::with_parameters`].
    pub leaves_parameters_open: bool,
}

/// A bound query or table, with its columns in order.
#[derive(Clone)]
struct Rows {
    plan: Plan,
    columns: Vec<Column>,
    names: Vec<String>,
}

/// What a query and the stored queries within it build up together.
#[derive(Default)]
struct Shared {
    definitions: Vec<Definition>,
    last_id: DefinitionId,
    copied_nodes: usize,
    reads: Reads,
    traces: tracing::Traces,
    /// The definition of each view that has been bound, and the view's columns in it.
    views: HashMap<ObjectId, (DefinitionId, Vec<Column>)>,
    /// What `pg_catalog` shows, for each search path and each list of principals.
    postgres_models: HashMap<([String; 2], Vec<EntityId>), Arc<Model>>,
}

/// Binds one text.
struct Binder<'a> {
    planner: &'a Planner,
    options: &'a BindOptions,
    shared: &'a mut Shared,
    functions: Functions,
    /// How many stored queries stand around this text.
    view_depth: usize,
    /// The queries around the place that is being bound, outermost first.
    levels: Vec<Level>,
    /// The CTEs that are visible there, outermost first.
    ctes: Vec<Cte>,
    /// The parameters of each lambda and each function's definition around it, outermost first.
    lambdas: Vec<Vec<(String, Expr)>>,
    /// The arguments of the user's function whose body this text is.
    arguments: Vec<(String, Expr)>,
}

/// Refuses the first of `clauses` that is present.
fn refuse<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    clauses
        .into_iter()
        .find(|(is_present, _)| *is_present)
        .map_or(Ok(()), |(_, name)| Err(Error::unsupported(name)))
}

impl Planner {
    /// The rules of types for its text.
    fn typing(&self, edition: Edition) -> Typing {
        let reading = match self.catalog.origin {
            origin if !self.is_from_postgres || !origin.is_authored => Reading::Lakebed,
            origin if origin.is_stored => Reading::Either,
            _ => Reading::Postgres,
        };
        Typing { reading, ..Typing::new(&self.time_zone, edition) }
    }
}

impl<'a> Binder<'a> {
    fn new(planner: &'a Planner, options: &'a BindOptions, edition: Edition, shared: &'a mut Shared) -> Self {
        let functions = Functions {
            typing: planner.typing(edition),
            now_micros: planner.catalog.now_micros,
            scheduled_micros: planner.scheduled_micros,
            search_path: planner.catalog.search_path.clone(),
            user: planner.catalog.lake().user().map(str::to_owned),
            branch: planner.catalog.branch_name().to_owned(),
            is_json_strict: options.is_json_strict,
        };
        Self {
            planner,
            options,
            shared,
            functions,
            view_depth: 0,
            levels: Vec::new(),
            ctes: Vec::new(),
            lambdas: Vec::new(),
            arguments: Vec::new(),
        }
    }

    fn typing(&self) -> &Typing {
        &self.functions.typing
    }

    fn expiry_clock(&self) -> ExpiryClock {
        self.options.expiry_clock.unwrap_or(ExpiryClock::At(self.planner.catalog.now_micros))
    }

    /// The depth of a stored query that this text reads in place of a table.
    fn nested_depth(&self) -> Result<usize> {
        if self.view_depth >= MAX_VIEW_DEPTH {
            return Err(Error::invalid(format!(
                "it refers to itself, or views nest more than {MAX_VIEW_DEPTH} deep"
            )));
        }
        Ok(self.view_depth + 1)
    }

    /// Makes `plan`, which is closed, a definition of the query.
    fn define(
        &mut self,
        label: &str,
        plan: Plan,
        scalar: Option<Column>,
        is_materialized: bool,
    ) -> DefinitionId {
        let id = self.shared.last_id.advance();
        self.shared.definitions.push(Definition {
            id,
            label: label.to_owned(),
            plan,
            scalar,
            is_materialized,
        });
        id
    }

    /// A plan that reads `columns` of a definition.
    fn reference(&self, id: DefinitionId, columns: &[Column], names: Vec<String>) -> Result<Rows> {
        let definition = self.shared.definitions.iter().rfind(|definition| definition.id == id);
        let (plan, columns) =
            definition.ok_or_else(|| Error::internal("a definition is missing"))?.reference(columns);
        Ok(Rows { plan, columns, names })
    }

    /// Counts `plan` among what has been copied, and refuses a query that copies too much.
    fn count_copy(&mut self, plan: &Plan) -> Result<()> {
        self.shared.copied_nodes += plan.size();
        if self.shared.copied_nodes > MAX_COPIED_NODES { Err(lakebed_syntax::too_deep()) } else { Ok(()) }
    }

    /// A copy of `plan` with new columns, and those that stand for `columns`.
    fn copy(&mut self, plan: &Plan, columns: &[Column]) -> Result<(Plan, Vec<Column>)> {
        self.count_copy(plan)?;
        let (copy, twins) = plan.duplicate();
        self.shared.traces.follow(&twins);
        Ok((copy, columns.iter().map(|column| twins[column].clone()).collect()))
    }
}
