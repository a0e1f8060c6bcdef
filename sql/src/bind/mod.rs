//! From a query to an optimized logical plan, by DataFusion's front end under Lakebed's rules.

mod as_of;
mod coerce;
mod cte;
mod expressions;
mod lateral;
mod names;
mod prepare;
mod qualifiers;
mod reads;
mod relation;
mod rewrite;
mod using;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::alias::AliasGenerator;
use datafusion_common::config::ConfigOptions;
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, TableReference};
use datafusion_expr::planner::{ContextProvider, ExprPlanner, RelationPlanner, TypePlanner};
use datafusion_expr::registry::FunctionRegistry;
use datafusion_expr::{
    AggregateUDF, HigherOrderUDF, LogicalPlan, LogicalPlanBuilder, ScalarUDF, TableSource, WindowUDF,
};
use datafusion_optimizer::{Analyzer, Optimizer, OptimizerConfig};
use datafusion_sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use lakebed_format::convert::convert;
use lakebed_format::{Error, Result, Type, lock};
use lakebed_query::{Context, Plan};
use lakebed_table::internal::ExpiryClock;
use lakebed_table::{Batches, Snapshot, Table};
use lakebed_txlog::{Kind, Object, ObjectId, ViewDefinition};
use sqlparser::ast;

pub(crate) use names::{Names, REPEAT_MARK, visible_name};
pub(crate) use reads::Reads;

use crate::error::{IntoOurs, external};
use crate::functions::{FUNCTIONS, apply};
use crate::lower::Lowering;
use crate::pipes::kafka::Message;
use crate::session::Session;
use crate::sources::Candidates;
use lakebed_catalog::external::typed_column;
use lakebed_catalog::{Catalog, Origin};
use lakebed_files::File;

pub(crate) const MAX_VIEW_DEPTH: usize = 32;

/// What a statement's names and functions refer to.
#[derive(Clone)]
pub(crate) struct Scope {
    pub catalog: Catalog,
    /// Tables that are read at another version than the snapshot's.
    pub pinned: Arc<BTreeMap<ObjectId, Table>>,
    /// For some tables and views, the only columns that the query sees.
    pub visible_columns: Arc<BTreeMap<String, Vec<String>>>,
    reads: Arc<Mutex<Reads>>,
    pub time_zone: Arc<str>,
    pub expiry_clock: ExpiryClock,
    pub config: Arc<ConfigOptions>,
    pub context: Context,
    pub parameters: Arc<[ArrayRef]>,
    /// What the hints in the query of an UPDATE, DELETE or MERGE stand for.
    pub candidates: Candidates,
    pub merge_source: Option<RecordBatch>,
    /// The batch of a pipe, which `read_kafka` then gives.
    pub messages: Option<Arc<[Message]>>,
    /// The files that a COPY has loaded, and that are to go once it is committed.
    pub purges: Arc<Mutex<Vec<File>>>,
    /// The views that are being expanded.
    view_depth: usize,
    aliases: Arc<AliasGenerator>,
}

/// A query that is ready to run.
pub(crate) struct Query {
    pub plan: Plan,
    pub names: Vec<String>,
}

fn config_in(time_zone: &str) -> Result<Arc<ConfigOptions>> {
    let mut config = ConfigOptions::default();
    config.set("datafusion.execution.time_zone", time_zone).ours()?;
    config.sql_parser.enable_subquery_sort_elimination = false;
    config.optimizer.enable_leaf_expression_pushdown = false;
    Ok(Arc::new(config))
}

impl Scope {
    pub fn new(session: &Session, snapshot: Snapshot) -> Result<Self> {
        let outside = session.settings.outside.clone();
        let catalog = Catalog::new(snapshot, session.place.clone(), outside, session.connections.clone());
        Ok(Self {
            expiry_clock: ExpiryClock::At(catalog.now_micros),
            catalog,
            pinned: Arc::default(),
            visible_columns: Arc::default(),
            reads: Arc::default(),
            time_zone: session.settings.time_zone.clone(),
            config: config_in(&session.settings.time_zone)?,
            context: Context::new(session.settings.resources.clone())
                .with_progress(session.monitor.progress.clone()),
            parameters: session.parameters.clone(),
            candidates: Candidates::All,
            merge_source: None,
            messages: None,
            purges: Arc::default(),
            view_depth: 0,
            aliases: Arc::default(),
        })
    }

    /// The same scope over another state of the lake.
    pub fn at(&self, snapshot: &Snapshot) -> Self {
        Self { catalog: self.catalog.at(snapshot), ..self.clone() }
    }

    /// A scope for a stored query, which notes its reads apart from the statement's.
    pub fn for_stored(&self, place: &[String; 2], time_zone: &str) -> Result<Self> {
        Ok(Self {
            parameters: Arc::default(),
            catalog: self.catalog.for_text(place, Origin::STORED_DEFINITION),
            time_zone: time_zone.into(),
            config: config_in(time_zone)?,
            visible_columns: Arc::default(),
            reads: Arc::default(),
            aliases: Arc::default(),
            ..self.clone()
        })
    }

    /// What has been read so far.
    pub fn reads(&self) -> std::sync::MutexGuard<'_, Reads> {
        lock(&self.reads)
    }

    /// The Arrow type of a column in queries: instants bear the session's zone.
    pub fn arrow_type(&self, column: &Type) -> DataType {
        in_zone(&column.to_arrow(), &self.time_zone)
    }

    pub fn query(&self, query: &ast::Query) -> Result<Query> {
        let (logical, names) = self.bind(query)?;
        Ok(Query { plan: Lowering::query(self, &self.optimize(logical)?)?, names })
    }

    /// The columns of an object, each with the name of its type as DESC shows it.
    pub fn typed_columns_of(&self, object: &Object) -> Result<Vec<(lakebed_format::Field, String)>> {
        let Kind::ExternalTable(table) = &object.kind else {
            return Ok(self.columns_of(object)?.into_iter().map(|field| typed_column(field, true)).collect());
        };
        let relation = crate::sources::external_table(self, table)?;
        let column = |(position, column): (usize, Field)| {
            let field = lakebed_format::Field::of_query(column.name(), column.data_type())?;
            Ok(typed_column(field, relation.refusal(position).is_none()))
        };
        relation.columns(self).into_iter().enumerate().map(column).collect()
    }

    /// The columns of a table, a view or a stream.
    fn columns_of(&self, object: &Object) -> Result<Vec<lakebed_format::Field>> {
        match &object.kind {
            Kind::View(view) => {
                let (plan, _) = self.within_view(view)?.bind(&*lakebed_syntax::parse_query(&view.sql)?)?;
                let plan = self.optimize(plan)?;
                view.columns
                    .iter()
                    .zip(plan.schema().fields())
                    .map(|(name, field)| lakebed_format::Field::of_query(name, field.data_type()))
                    .collect()
            }
            Kind::Stream(stream) => {
                let table = crate::sources::stream_table(self, &object.name, stream)?;
                Ok([table.schema().fields(), &lakebed_table::internal::Feed::change_fields()].concat())
            }
            _ => Ok(object.as_table().map(|table| table.schema.fields().to_vec()).unwrap_or_default()),
        }
    }

    /// The same scope, with no way to what is outside the lake.
    fn confined(&self) -> Self {
        Self { catalog: self.catalog.confined(), ..self.clone() }
    }

    fn within_view(&self, view: &ViewDefinition) -> Result<Self> {
        Ok(Self {
            parameters: Arc::default(),
            catalog: self
                .catalog
                .for_text(&view.context, Origin { is_authored: false, ..self.catalog.origin }),
            ..self.nested()?
        })
    }

    /// The scope of a stored query that the statement reads in place of a table.
    pub fn nested(&self) -> Result<Self> {
        if self.view_depth >= MAX_VIEW_DEPTH {
            return Err(Error::invalid(format!(
                "it refers to itself, or views nest more than {MAX_VIEW_DEPTH} deep"
            )));
        }
        Ok(Self { view_depth: self.view_depth + 1, ..self.clone() })
    }

    /// The value of an expression that reads no column.
    pub fn constant(&self, expression: &ast::Expr) -> Result<ArrayRef> {
        let plan = Lowering::query(self, &self.optimize(self.bind_expression(expression)?)?)?;
        let batch = plan.execute(&self.context)?.next().transpose()?;
        batch
            .map(|batch| batch.column(0).clone())
            .ok_or_else(|| Error::invalid(format!("{expression} has no value")))
    }

    /// An expression that reads no column, to be evaluated for each of many rows.
    pub fn row_expression(&self, expression: &ast::Expr) -> Result<lakebed_query::Expr> {
        match self.optimize(self.bind_expression(expression)?)? {
            LogicalPlan::Projection(projection) => {
                Lowering::new(self).expression(&projection.expr[0], projection.input.schema())
            }
            _ => Err(Error::unsupported(format!("{expression} as a default"))),
        }
    }

    fn bind_expression(&self, expression: &ast::Expr) -> Result<LogicalPlan> {
        let (binder, mut expression) = (Binder::new(self, Names::default()), expression.clone());
        prepare::prepare(&mut expression, &self.catalog.search_path, &mut lock(&binder.shared.names))?;
        let bound = binder
            .planner()
            .sql_to_expr(expression, &DFSchema::empty(), &mut PlannerContext::new())
            .ours()?;
        LogicalPlanBuilder::empty(true).project([bound]).and_then(LogicalPlanBuilder::build).ours()
    }

    /// The plan as written, and the names of its columns.
    pub fn bind(&self, query: &ast::Query) -> Result<(LogicalPlan, Vec<String>)> {
        let mut names = Names::default();
        loop {
            let (binder, mut query) = (Binder::new(self, names), Box::new(query.clone()));
            prepare::prepare(&mut query, &self.catalog.search_path, &mut lock(&binder.shared.names))?;
            let plan = binder.planner().sql_statement_to_plan(ast::Statement::Query(query)).ours();
            names = std::mem::take(&mut lock(&binder.shared.names));
            if !names.must_bind_again() {
                let plan = plan?;
                let columns =
                    plan.schema().fields().iter().map(|field| names.spelling(field.name())).collect();
                return Ok((plan, columns));
            }
        }
    }

    pub fn optimize(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        self.simplify(self.settle(plan)?)
    }

    /// Settles the types of a bound plan, and leaves its shape.
    pub fn settle(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        self.reads().note_calls(&plan);
        let plan = plan
            .resolve_lambda_variables()
            .and_then(|plan| rewrite::rewrite(plan.data))
            .and_then(coerce::unify_operands)
            .ours()?;
        coerce::guard_casts(Analyzer::new().execute_and_check(plan, &self.config, |_, _| {}).ours()?).ours()
    }

    /// Folds the constants of a plan whose types are settled, and leaves its shape.
    pub fn fold(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let rule = datafusion_optimizer::simplify_expressions::SimplifyExpressions::new();
        Optimizer::with_rules(vec![Arc::new(rule)]).optimize(plan, self, |_, _| {}).ours()
    }

    /// Optimizes a plan whose types are settled.
    pub fn simplify(&self, mut plan: LogicalPlan) -> Result<LogicalPlan> {
        let rules = Optimizer::new().rules;
        let run = |plan, is_wanted: &dyn Fn(usize, &str) -> bool| {
            let wanted =
                rules.iter().enumerate().filter(|(position, rule)| is_wanted(*position, rule.name()));
            Optimizer::with_rules(wanted.map(|(_, rule)| rule.clone()).collect())
                .optimize(plan, self, |_, _| {})
                .ours()
        };
        let last = ["common_sub_expression_eliminate", "optimize_projections", "extract_equijoin_predicate"];
        // Subqueries become joins or calls before anything moves them.
        let has_subquery = |node: &LogicalPlan| {
            node.apply_expressions(|expression| {
                expression.apply(|part| {
                    Ok(if apply::needs_join(part) {
                        TreeNodeRecursion::Stop
                    } else {
                        TreeNodeRecursion::Continue
                    })
                })
            })
        };
        if plan.apply_with_subqueries(has_subquery).ours()? == TreeNodeRecursion::Stop {
            let end = rules.iter().position(|rule| rule.name() == last[2]).unwrap_or_default();
            plan = apply::replace_subqueries(run(plan, &|position, _| position < end)?).ours()?;
        }
        // Joins are ordered before projections come between them.
        let plan = crate::cost::order_joins(run(plan, &|_, name| !last[..2].contains(&name))?).ours()?;
        run(plan, &|_, name| last.contains(&name))
    }
}

impl OptimizerConfig for Scope {
    fn query_execution_start_time(&self) -> Option<chrono::DateTime<chrono::Utc>> {
        chrono::DateTime::from_timestamp_micros(self.catalog.now_micros)
    }

    fn alias_generator(&self) -> &Arc<AliasGenerator> {
        &self.aliases
    }

    fn options(&self) -> Arc<ConfigOptions> {
        self.config.clone()
    }

    fn function_registry(&self) -> Option<&dyn FunctionRegistry> {
        Some(&FUNCTIONS.for_optimizer)
    }
}

impl Query {
    pub fn execute(&self, context: &Context) -> Result<Batches> {
        let field = |(name, data_type): (&String, &DataType)| match data_type {
            DataType::FixedSizeBinary(16) => lakebed_format::Field::new(name, Type::Uuid).to_arrow(),
            _ => Field::new(name, data_type.clone(), true),
        };
        let schema =
            Arc::new(Schema::new(self.names.iter().zip(self.plan.types()).map(field).collect::<Vec<_>>()));
        let named = schema.clone();
        let name = move |batch: Result<RecordBatch>| {
            let (_, columns, rows) = batch?.into_parts();
            let columns = columns
                .iter()
                .zip(named.fields())
                .map(|(column, field)| convert(column, field.data_type()))
                .collect::<Result<_>>()?;
            Ok(RecordBatch::try_new_with_options(
                named.clone(),
                columns,
                &RecordBatchOptions::new().with_row_count(Some(rows)),
            )?)
        };
        Ok(Batches::new(schema, Box::new(self.plan.execute(context)?.map(name))))
    }
}

/// What DataFusion's planner and its hooks share while they bind one query.
struct Shared {
    scope: Scope,
    names: Mutex<Names>,
}

impl std::fmt::Debug for Shared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Lakebed")
    }
}

struct Binder {
    shared: Arc<Shared>,
    expression_planners: Vec<Arc<dyn ExprPlanner>>,
    relation_planners: [Arc<dyn RelationPlanner>; 1],
}

impl Binder {
    fn new(scope: &Scope, names: Names) -> Self {
        let shared = Arc::new(Shared { scope: scope.clone(), names: Mutex::new(names) });
        let expression_planners = [shared.clone() as Arc<dyn ExprPlanner>]
            .into_iter()
            .chain(FUNCTIONS.planners.iter().cloned())
            .collect();
        Self { expression_planners, relation_planners: [shared.clone()], shared }
    }

    fn planner(&self) -> SqlToRel<'_, Self> {
        let options = ParserOptions::new()
            .with_parse_float_as_decimal(true)
            .with_enable_ident_normalization(false)
            .with_collect_spans(true);
        SqlToRel::new_with_options(self, options)
    }
}

impl ContextProvider for Binder {
    /// The relation planner binds every table, so only the names of CTEs get here.
    fn get_table_source(&self, name: TableReference) -> datafusion_common::Result<Arc<dyn TableSource>> {
        Err(external(Error::not_found(format!("table {name} does not exist"))))
    }

    fn create_cte_work_table(
        &self,
        name: &str,
        schema: SchemaRef,
    ) -> datafusion_common::Result<Arc<dyn TableSource>> {
        Ok(Arc::new(crate::sources::WorkSource { name: name.to_owned(), schema }))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.expression_planners
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.relation_planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(self.shared.clone())
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let function = FUNCTIONS.scalar.get(name)?;
        Some(function.inner().with_updated_config(self.options()).map_or_else(|| function.clone(), Arc::new))
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        FUNCTIONS.higher_order.get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        let name = match name {
            "first" => "first_value",
            "last" => "last_value",
            "approx_count_distinct" => "approx_distinct",
            other => other,
        };
        FUNCTIONS.aggregate.get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        FUNCTIONS.window.get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.shared.scope.config
    }

    fn udf_names(&self) -> Vec<String> {
        FUNCTIONS.scalar.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        FUNCTIONS.higher_order.keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        FUNCTIONS.aggregate.keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        FUNCTIONS.window.keys().cloned().collect()
    }
}

/// `data_type` with its instants, at any depth, on the clock of `zone`.
pub fn in_zone(data_type: &DataType, zone: &Arc<str>) -> DataType {
    let part =
        |field: &Arc<Field>| Arc::new((**field).clone().with_data_type(in_zone(field.data_type(), zone)));
    match data_type {
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(zone.clone())),
        DataType::List(element) => DataType::List(part(element)),
        DataType::Map(entries, sorted) => DataType::Map(part(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(part).collect()),
        other => other.clone(),
    }
}
