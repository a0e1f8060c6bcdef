//! Tells the types of a statement's parameters and the columns of its result, without running it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, Int64Array, StringViewArray, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use lakebed_catalog::Need;
use lakebed_format::convert::convert;
use lakebed_format::{Error, Result, Type, lock};
use lakebed_plan::Planner;
use lakebed_syntax::compose::{self, parameter_position};
use lakebed_syntax::{
    self as syntax, Assignments, Create, Definition, MergeAction, Statement, Summary, Upkeep,
};
use lakebed_table::Table;
use sqlparser::ast::{self, Expr, SelectItem, SetExpr, TableWithJoins};

use super::{Session, reports, with_stack};

/// PostgreSQL's protocol cannot count more.
const MAX_PARAMETERS: usize = u16::MAX as usize;

/// What a statement takes and gives.
#[derive(Clone, Debug)]
pub struct Description {
    /// The type of each parameter. One that nothing settles is text.
    pub parameters: Vec<DataType>,
    /// The columns of its result, if it has one. With other values, a number may come in a wider type.
    pub columns: Option<SchemaRef>,
}

/// Finds the types of the parameters of one statement.
struct Inference {
    planner: Planner,
    found: Arc<Mutex<BTreeMap<usize, DataType>>>,
}

fn target_of(planner: &Planner, path: &[String]) -> Result<Table> {
    planner.for_other_lake(path).as_ref().unwrap_or(planner).catalog.own_table(path, Need::Sight)
}

fn called(table: &[String], alias: Option<&ast::Ident>) -> TableWithJoins {
    compose::alone(compose::aliased_table(table, alias.cloned()))
}

impl Inference {
    /// What binding finds before an error still counts, and running the statement reports that error.
    fn query(&self, query: &ast::Query) {
        let _ = self.planner.bind(query);
    }

    fn values<'e>(&self, from: &[TableWithJoins], values: impl IntoIterator<Item = &'e Expr>) -> Result<()> {
        let has_parameter = |value: &&Expr| value.to_string().contains('$');
        for value in values.into_iter().filter(has_parameter) {
            self.query(&*compose::select(false, vec![value.clone()], from.to_vec(), None)?);
        }
        Ok(())
    }

    /// A parameter that is the whole value of a column has the column's type.
    fn assign<'e>(&self, table: &Table, columns: &[String], values: impl IntoIterator<Item = &'e Expr>) {
        let (fields, values) = (table.schema().fields(), Vec::from_iter(values));
        let targets: Vec<_> = match columns {
            [] => fields
                .iter()
                .filter(|field| values.len() == fields.len() || !field.is_computed())
                .map(Some)
                .collect(),
            _ => columns.iter().map(|name| table.schema().field(name).ok()).collect(),
        };
        for (field, value) in targets.into_iter().zip(values) {
            if let Some((field, position)) = field.zip(parameter_position(value)) {
                lock(&self.found)
                    .entry(position)
                    .or_insert_with(|| self.planner.arrow_type(&field.data_type));
            }
        }
    }

    fn assignments(&self, table: &Table, from: &[TableWithJoins], assignments: &Assignments) -> Result<()> {
        for (path, value) in assignments {
            self.assign(table, &path[path.len().saturating_sub(1)..], [value]);
        }
        self.values(from, assignments.iter().map(|(_, value)| value))
    }

    fn insert(&self, table: &Table, own: TableWithJoins, insert: &syntax::Insert) -> Result<()> {
        match insert.source.as_ref().map(|source| (source, &*source.body)) {
            Some((_, SetExpr::Values(values))) => {
                values.rows.iter().for_each(|row| self.assign(table, &insert.columns, row.iter()));
                let computed = values
                    .rows
                    .iter()
                    .flat_map(|row| row.iter())
                    .filter(|value| parameter_position(value).is_none());
                self.values(&[], computed)?;
            }
            Some((source, body)) => {
                let items = body
                    .as_select()
                    .filter(|_| !insert.is_by_name)
                    .into_iter()
                    .flat_map(|select| &select.projection);
                let values = items.map_while(|item| match item {
                    SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
                    _ => None,
                });
                self.assign(table, &insert.columns, values);
                self.query(source);
            }
            None => {}
        }
        let new_row = called(&insert.table, Some(&compose::name(syntax::OnConflict::NEW_ROW)));
        self.values(std::slice::from_ref(&own), insert.replaced.as_deref())?;
        let Some(rule) = &insert.on_conflict else { return Ok(()) };
        let from = [own, new_row];
        rule.assignments.iter().try_for_each(|assignments| self.assignments(table, &from, assignments))?;
        self.values(&from, &rule.condition)
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        match statement {
            Statement::Query(query) | Statement::Explain { query, .. } | Statement::Summarize(query) => {
                self.query(query)
            }
            Statement::Create(Create { definition: Definition::Table(clauses), .. }) => {
                clauses.query.iter().for_each(|query| self.query(query))
            }
            Statement::With(with, change) => {
                self.planner.common_tables = Some(Arc::new((**with).clone()));
                self.statement(change)?;
            }
            Statement::Returning(change, items) => {
                self.statement(change)?;
                self.query(&*returned(change, items)?);
            }
            change => self.change(change)?,
        }
        Ok(())
    }

    fn change(&self, statement: &Statement) -> Result<()> {
        let Some((path, alias)) = statement.target() else { return Ok(()) };
        let (table, own) = (&target_of(&self.planner, path)?, called(path, alias));
        match statement {
            Statement::Insert(insert) => self.insert(table, own, insert),
            Statement::Update { assignments, from, filter, .. } => {
                let from = [&[own], &from[..]].concat();
                self.assignments(table, &from, assignments)?;
                self.query(&*compose::select(true, Vec::new(), from, filter.clone())?);
                Ok(())
            }
            Statement::Delete { using, filter, .. } => {
                self.query(&*compose::select(
                    true,
                    Vec::new(),
                    [&[own], &using[..]].concat(),
                    filter.clone(),
                )?);
                Ok(())
            }
            Statement::Merge(merge) => {
                let from = [own, compose::alone(merge.source.clone())];
                self.query(&*compose::select(true, Vec::new(), from.to_vec(), Some(merge.on.clone()))?);
                for clause in &merge.clauses {
                    self.values(&from, &clause.condition)?;
                    match &clause.action {
                        MergeAction::Update(Some(assignments)) => {
                            self.assignments(table, &from, assignments)?
                        }
                        MergeAction::Insert(Some((columns, values))) => {
                            self.assign(table, columns, values);
                            self.values(&from[1..], values)?;
                        }
                        _ => {}
                    }
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

/// A query with the columns that RETURNING gives.
fn returned(change: &Statement, items: &[SelectItem]) -> Result<Box<ast::Query>> {
    let (path, alias) = change.target().ok_or_else(|| Error::internal("RETURNING has no table"))?;
    let mut query = compose::select(true, Vec::new(), vec![called(path, alias)], None)?;
    if let SetExpr::Select(select) = &mut *query.body {
        select.projection = items.to_vec();
    }
    Ok(query)
}

/// A value for a function that takes no NULL. Text is most often the unit of a time.
fn sample(data_type: &DataType) -> ArrayRef {
    let value: ArrayRef = match data_type.is_string() {
        true => Arc::new(StringViewArray::from(vec!["day"])),
        false => Arc::new(Int64Array::from(vec![1])),
    };
    let is_plain = data_type.is_string() || data_type.is_numeric();
    convert(&value, data_type).ok().filter(|_| is_plain).unwrap_or_else(|| new_null_array(data_type, 1))
}

fn schema_of(columns: &[(&str, Type)]) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(
        columns.iter().map(|(name, own)| Field::new(*name, own.to_arrow(), true)),
    )))
}

#[doc(hidden)]
impl Session {
    /// The outline of the statement `sql`.
    pub fn summary(sql: &str) -> Result<Summary> {
        with_stack(sql.len(), || syntax::summary(sql))
    }

    /// Like [`summary`](Self::summary), and wrong syntax is an error in a plain query too.
    pub fn checked_summary(sql: &str) -> Result<Summary> {
        with_stack(sql.len(), || Ok(syntax::parse(sql, 0)?.summary()))
    }

    /// The statement `sql`, if it is a PUT or a GET of files.
    pub fn parse_transfer(sql: &str) -> Option<Statement> {
        let is_transfer =
            |statement: &Statement| matches!(statement, Statement::Put { .. } | Statement::Get { .. });
        // Most statements need not be parsed for this.
        let may_be = sql
            .split(|character: char| !character.is_alphabetic())
            .any(|word| ["put", "get"].iter().any(|verb| word.eq_ignore_ascii_case(verb)));
        may_be
            .then(|| with_stack(sql.len(), || Ok(Some(syntax::parse(sql, 0)?).filter(is_transfer))).ok()?)?
    }

    /// The type of each parameter of `sql`. `stated` has those that the client has chosen.
    pub fn parameter_types(&self, sql: &str, stated: &[Option<DataType>]) -> Result<Vec<DataType>> {
        let numbered = syntax::number_parameters(sql)?;
        if numbered.count > MAX_PARAMETERS {
            return Err(Error::invalid(format!("a statement may have {MAX_PARAMETERS} parameters")));
        }
        let mut types = stated.to_vec();
        types.resize(numbered.count.max(stated.len()), None);
        let found = Arc::<Mutex<BTreeMap<usize, DataType>>>::default();
        if types.iter().any(Option::is_none) {
            let parameters =
                types.iter().map(|own| new_null_array(own.as_ref().unwrap_or(&DataType::Null), 1)).collect();
            let planner = Planner {
                parameters,
                inferred: Some(found.clone()),
                postgres: self.detached(),
                ..self.own_planner()?
            };
            let mut inference = Inference { planner, found: found.clone() };
            self.audited(with_stack(sql.len(), || inference.statement(&syntax::parse(&numbered.sql, 0)?)))?;
        }
        let mut found = lock(&found);
        let settled = |(position, stated): (usize, Option<DataType>)| {
            stated.or(found.remove(&position).filter(|own| !own.is_null())).unwrap_or(DataType::Utf8View)
        };
        Ok(types.into_iter().enumerate().map(settled).collect())
    }

    /// The connection for a statement that is only described, whose `set_config` must change nothing.
    fn detached(&self) -> Option<Arc<lakebed_plan::PostgresConnection>> {
        let settings = self.postgres.as_ref()?.settings.clone();
        Some(Arc::new(lakebed_plan::PostgresConnection { settings, changes: Mutex::default() }))
    }

    fn columns_of(&self, statement: &Statement, parameters: Arc<[ArrayRef]>) -> Result<Option<SchemaRef>> {
        let planner = Planner { parameters, postgres: self.detached(), ..self.own_planner()? };
        let of_query = |query: &ast::Query| planner.bind(query).map(|bound| Some(bound.schema()));
        match statement {
            _ if !statement.summary().has_rows => Ok(None),
            Statement::Query(query) => of_query(query),
            Statement::With(_, change) => self.columns_of(change, planner.parameters.clone()),
            Statement::Returning(change, items) => of_query(&*returned(change, items)?),
            Statement::Explain { .. } => Ok(Some(schema_of(&[("plan", Type::String)]))),
            Statement::Upkeep(Upkeep::Export(_)) => {
                Ok(Some(schema_of(&[("metadata_location", Type::String)])))
            }
            Statement::Upkeep(_) => Ok(Some(schema_of(&[
                ("path", Type::String),
                ("reason", Type::String),
                ("bytes", Type::BigInt),
            ]))),
            Statement::CheckTable { .. } => crate::quality::no_checks().map(|rows| Some(rows.schema())),
            Statement::Administer(_) => Ok(Some(schema_of(&[("token", Type::String)]))),
            Statement::Show(syntax::Show::Refreshes { .. }) => {
                crate::derived::history(&planner).map(|rows| Some(rows.schema()))
            }
            _ => reports::report(&planner, &self.settings, statement).map(|rows| Some(rows.schema())),
        }
    }

    /// What `sql` takes and gives. `stated` has the types that the client has chosen for its parameters.
    pub fn describe(&self, sql: &str, stated: &[Option<DataType>]) -> Result<Description> {
        self.monitor.cancellation.reset();
        let parameters = self.parameter_types(sql, stated)?;
        let columns = with_stack(sql.len(), || {
            let statement = syntax::parse(&syntax::number_parameters(sql)?.sql, 0)?;
            let nulls = parameters.iter().map(|own| new_null_array(own, 1)).collect();
            self.columns_of(&statement, nulls).or_else(|error| match parameters.is_empty() {
                true => Err(error),
                false => {
                    self.columns_of(&statement, parameters.iter().map(sample).collect()).map_err(|_| error)
                }
            })
        });
        Ok(Description { columns: self.audited(columns)?, parameters })
    }
}
