//! The ways into the binder, and what comes out of it.

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use lakebed_catalog::Need;
use lakebed_catalog::external::typed_column;
use lakebed_format::{Error, Field, Result, lock};
use lakebed_table::Table;
use lakebed_table::engine::{EngineTable, Feed};
use lakebed_txlog::{Kind, Object};
use sqlparser::ast;

use super::intervals::compared_by_length;
use super::level::Clause;
use super::names::{NamedColumn, Names};
use super::{BindOptions, Binder, Reads, Rows, Shared};
use crate::executable::Executable;
use crate::functions::reference::value_function;
use crate::logical::{Column, Expr, Function, Literal, Operator, Plan, Query, Relation};
use crate::lower::Layout;
use crate::planner::Planner;
use crate::sources;
use crate::types::Edition;

/// A query whose names are resolved and whose types are settled. It can be run many times.
#[derive(Clone)]
pub struct Bound {
    /// Its plan, in the shape in which it was written.
    pub query: Query,
    /// The names of its columns.
    pub names: Vec<String>,
    /// What it reads.
    pub reads: Reads,
    /// Whether another [`Edition`] would give one of its values another type.
    depends_on_edition: bool,
    pub(super) traces: super::tracing::Traces,
}

impl Bound {
    /// The types of its columns.
    pub fn types(&self) -> Vec<DataType> {
        crate::lower::types_of(&self.query.outputs)
    }

    /// The columns of its result.
    pub fn schema(&self) -> arrow::datatypes::SchemaRef {
        crate::executable::header(&self.names, &self.types())
    }

    /// The property that a view or a derived table of this query needs so that its types stay as they are.
    pub fn edition_property(&self) -> Option<(String, String)> {
        self.depends_on_edition.then(|| (Edition::PROPERTY.to_owned(), Edition::CURRENT.to_owned()))
    }

    /// The type of each parameter that was left open, by its position from 0. It is NULL's if nothing settles it.
    pub fn parameter_types(&self) -> BTreeMap<usize, DataType> {
        let mut types = BTreeMap::new();
        for expression in
            self.query.plans().flat_map(Plan::nodes).flat_map(|node| node.operator().expressions())
        {
            expression.visit(&mut |part| {
                if let Some((Function::Parameter(position), _)) = part.as_call() {
                    let known = types.entry(*position).or_insert(DataType::Null);
                    if known.is_null() {
                        *known = part.data_type().clone();
                    }
                }
            });
        }
        types
    }

    /// The same query with `values` for the parameters that were left open.
    pub fn with_parameters(&self, values: &[ArrayRef]) -> Result<Self> {
        let mut value = |part: &Expr| match part.as_call()? {
            (Function::Parameter(position), _) => {
                Some(Expr::Literal(Literal(values.get(*position)?.clone())).cast(part.data_type()))
            }
            _ => None,
        };
        let query = self
            .query
            .clone()
            .map_plans(|plan| Ok(plan.map_expressions(&mut |expression| expression.replace(&mut value))))?;
        Ok(Self { query, ..self.clone() })
    }
}

impl Planner {
    /// Runs `bind` with a new binder.
    pub(super) fn binding(
        &self,
        options: &BindOptions,
        bind: impl FnOnce(&mut Binder<'_>) -> Result<Rows>,
    ) -> Result<Bound> {
        let mut shared = Shared::default();
        // The statement's CTEs are bound once here, and not again for the constants in them.
        let planner = Self { common_tables: None, ..self.clone() };
        let mut binder = Binder::new(&planner, options, options.edition, &mut shared);
        let Rows { plan, columns, names } = bind(&mut binder)?;
        let functions = binder.functions;
        let depends_on_edition = functions.typing.depends_on_edition.get();
        let Shared { definitions, last_id, reads, traces, .. } = shared;
        lock(&self.streams_read).extend(&reads.streams);
        let mut query = Query { definitions, root: plan, outputs: columns, last_id };
        query.drop_unused_definitions();
        let query = query.map_plans(|plan| compared_by_length(plan, &functions))?;
        Ok(Bound { query, names, reads, depends_on_edition, traces })
    }

    /// Binds a user's query.
    pub fn bind(&self, query: &ast::Query) -> Result<Bound> {
        self.bind_with(query, &BindOptions::default())
    }

    /// Binds a query that a statement has composed, or a stored one.
    pub fn bind_with(&self, query: &ast::Query, options: &BindOptions) -> Result<Bound> {
        self.binding(options, |binder| {
            self.common_tables.iter().try_for_each(|with| binder.with(with))?;
            binder.query(query)
        })
    }

    /// All rows and columns of `table`, as they are stored.
    pub fn bind_table(&self, table: &Table) -> Result<Bound> {
        self.binding(&BindOptions::default(), |binder| {
            Ok(binder.scan(&table.object().name, Relation::table(table.clone())))
        })
    }

    /// Optimizes and lowers a query.
    pub fn compile(&self, bound: Bound) -> Result<Executable> {
        Ok(Executable { plan: self.operators(bound.query)?, names: bound.names })
    }

    /// Binds, optimizes and lowers a user's query.
    pub fn query(&self, query: &ast::Query) -> Result<Executable> {
        self.compile(self.bind(query)?)
    }

    /// Binds, optimizes and lowers a query that a statement has composed, or a stored one.
    pub fn query_with(&self, query: &ast::Query, options: &BindOptions) -> Result<Executable> {
        self.compile(self.bind_with(query, options)?)
    }

    /// The query whose one row has the value of `expression`.
    fn bind_expression(
        &self,
        expression: &ast::Expr,
        options: &BindOptions,
        view_depth: usize,
    ) -> Result<Bound> {
        self.binding(options, |binder| {
            binder.view_depth = view_depth;
            if ast::visit_relations(expression, |_| std::ops::ControlFlow::Break(())).is_break() {
                self.common_tables.iter().try_for_each(|with| binder.with(with))?;
            }
            binder.within(Names::default(), Clause::Other("this place"), |binder| {
                let value = binder.expression(expression)?;
                let (plan, columns) =
                    binder.level().deferred.project(Plan::leaf(Operator::OneRow), vec![value]);
                Ok(Rows { plan, columns, names: Vec::new() })
            })
        })
    }

    /// The value of an expression that reads no column.
    pub fn constant(&self, expression: &ast::Expr) -> Result<ArrayRef> {
        Ok(self.constant_within(expression, &BindOptions::default(), 0)?.0)
    }

    /// The value of such an expression within so many stored queries, and what its subqueries read.
    pub(super) fn constant_within(
        &self,
        expression: &ast::Expr,
        options: &BindOptions,
        view_depth: usize,
    ) -> Result<(ArrayRef, Reads)> {
        let Bound { query, reads, .. } = self.bind_expression(expression, options, view_depth)?;
        if let Some(value) = lone_value(&query) {
            return Ok((crate::lower::evaluate(value)?.0, reads));
        }
        let batch = self.operators(query)?.execute(&self.context)?.next().transpose()?;
        Ok((
            batch.ok_or_else(|| Error::invalid(format!("{expression} has no value")))?.column(0).clone(),
            reads,
        ))
    }

    /// An expression that reads no column, to be evaluated for each of many rows.
    pub fn row_expression(&self, expression: &ast::Expr) -> Result<lakebed_query::Expr> {
        let query = self.bind_expression(expression, &BindOptions::default(), 0)?.query;
        let value =
            lone_value(&query).ok_or_else(|| Error::unsupported(format!("{expression} as a default")))?;
        self.lowering().expression(value, &Layout::default())
    }

    /// An expression that has one value for each row with `fields`, whenever it is computed. It is evaluated over those
    /// of them that it reads, which are returned with it.
    pub fn formula(
        &self,
        expression: &ast::Expr,
        fields: &[Field],
    ) -> Result<(lakebed_query::Expr, Vec<Field>)> {
        let (options, mut shared) = (BindOptions::default(), Shared::default());
        let mut binder = Binder::new(self, &options, options.edition, &mut shared);
        let columns = Vec::from_iter(
            fields.iter().map(|field| Column::new(&field.name, self.arrow_type(&field.data_type))),
        );
        let named = |(field, column): (&Field, &Column)| NamedColumn {
            name: field.name.clone(),
            column: column.clone(),
        };
        let names = Names { columns: fields.iter().zip(&columns).map(named).collect(), ..Names::default() };
        let value =
            binder.within(names, Clause::Other("a formula"), |binder| binder.expression(expression))?;
        let read = value.columns();
        // A user's function may be replaced, and the session's names differ from writer to writer.
        let asks_session = lakebed_syntax::compose::calls(expression, |name| {
            let entry = value_function(name).or_else(|| value_function(name.strip_prefix("try_")?));
            entry.is_none_or(|entry| entry.name().starts_with("current_") || entry.name() == "version")
        });
        if let Some(why) = shared.reads.unsteady {
            return Err(Error::invalid(format!("it must always give the same value for a row, but {why}")));
        }
        if asks_session
            || !shared.reads.tables.is_empty()
            || read.iter().any(|column| !columns.contains(column))
        {
            return Err(Error::invalid(
                "it can use only the columns of its row, and built-in functions of them",
            ));
        }
        let (fields, columns): (Vec<Field>, Vec<Column>) =
            fields.iter().cloned().zip(columns).filter(|(_, column)| read.contains(column)).unzip();
        Ok((self.lowering().expression(&value, &Layout::of(&columns))?, fields))
    }

    /// The columns of an object, each with the name of its type as DESC shows it.
    pub fn typed_columns_of(&self, object: &Object) -> Result<Vec<(Field, String)>> {
        self.typed_columns_within(object, 0)
    }

    pub(super) fn typed_columns_within(
        &self,
        object: &Object,
        view_depth: usize,
    ) -> Result<Vec<(Field, String)>> {
        let fields = match &object.kind {
            Kind::ExternalTable(table) => {
                let relation =
                    sources::external_table(&self.with_catalog(self.catalog.reaching(object)?), table)?;
                let column = |(position, column): (usize, arrow::datatypes::Field)| {
                    Ok(typed_column(
                        Field::of_query(column.name(), column.data_type())?,
                        relation.refusal(position).is_none(),
                    ))
                };
                return relation.fields(&self.time_zone).into_iter().enumerate().map(column).collect();
            }
            Kind::View(view) => {
                // To describe a view is not to read it, so the statement must not consume the view's streams.
                let types = Self { streams_read: Default::default(), ..self.clone() }
                    .binding(&BindOptions::default(), |binder| {
                        binder.view_depth = view_depth;
                        binder.view_query(object, view, false)
                    })
                    .map_err(|error| self.catalog.masked(object, error))?
                    .types();
                view.columns
                    .iter()
                    .zip(&types)
                    .map(|(name, data_type)| {
                        let mut field = Field::of_query(name, data_type)?;
                        field.comment = object.properties.get(&column_comment_key(name)).cloned();
                        Ok(field)
                    })
                    .collect::<Result<_>>()?
            }
            Kind::Stream(stream) => [
                sources::stream_table(&self.catalog, &object.name, stream, Need::Sight)?.schema().fields(),
                &Feed::change_fields(),
            ]
            .concat(),
            _ => object.as_table().map(|table| table.schema.fields().to_vec()).unwrap_or_default(),
        };
        Ok(fields.into_iter().map(|field| typed_column(field, true)).collect())
    }
}

/// The property in which a view keeps the comment of its column `name`.
pub fn column_comment_key(name: &str) -> String {
    format!("column_comment.{}", name.to_lowercase())
}

/// The expression of a query that computes one value without a subquery.
fn lone_value(query: &Query) -> Option<&Expr> {
    match (query.root.operator(), query.root.inputs().first()?.operator()) {
        (Operator::Compute(values), Operator::OneRow) if query.definitions.is_empty() => {
            Some(&values.first()?.1)
        }
        _ => None,
    }
}
