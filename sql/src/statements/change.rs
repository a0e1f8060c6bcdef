//! What UPDATE, DELETE and MERGE share. One query gives, for each row, the branch that it takes and
//! the values for that branch; old rows are deleted by their addresses, and new ones appended.

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use lakebed_format::{Error, Field, Result, lineage, same_name};
use lakebed_plan::{BindOptions, Planner};
use lakebed_query::{Batch, Expr, Plan};
use lakebed_syntax::compose::{self, TARGET_HINT};
use lakebed_syntax::{Assignments, Privileges, Target};
use lakebed_table::engine::{
    Addresses, EngineTable, EngineTransaction, EngineWriter, NewRows, refused_identity,
};
use lakebed_table::{Table, Transaction};
use sqlparser::ast::{self, BinaryOperator, Ident, TableFactor, TableWithJoins};

use super::returning::Returned;
use crate::loading;
use crate::loading::defaults::{assigned, default_value};

/// The columns of the query that come before the values.
const BRANCH: usize = 0;
const ADDRESS: usize = 1;
const ROW_ID: usize = 2;

/// What happens to a row. A new row has, for each column, its place in the query, or else its default.
enum Branch {
    Nothing,
    /// With the places of the old values, if RETURNING wants them.
    Delete(Vec<Option<usize>>),
    Update(Vec<Option<usize>>),
    Insert(Vec<Option<usize>>),
}

pub(super) struct Change<'a> {
    pub table: Table,
    /// What the statement calls the table.
    pub name: Ident,
    qualifier: Vec<Ident>,
    pub relation: TableFactor,
    selected: Vec<ast::Expr>,
    branches: Vec<Branch>,
    /// Each column that a branch gives a value, beside that value as it was written.
    given: Vec<(String, ast::Expr)>,
    assigns_key: bool,
    returned: Option<&'a mut Returned>,
}

/// How many rows a change has inserted, updated and deleted.
pub(super) type Counts = [u64; 3];

impl<'a> Change<'a> {
    pub fn new(
        planner: &Planner,
        target: &Target,
        privileges: Privileges,
        mut returned: Option<&'a mut Returned>,
    ) -> Result<Self> {
        let table = planner.catalog.writable_table(&target.table, privileges)?;
        returned.iter_mut().for_each(|returned| returned.are_of(&table));
        let name = target.alias.clone().unwrap_or_else(|| compose::name(&table.object().name));
        let (relation, address) = (
            compose::hinted_table(&target.table, target.alias.clone(), TARGET_HINT),
            lineage::field(lineage::ADDRESS),
        );
        // Without an alias, another schema's table of the same name may be in the statement.
        let qualifier: Vec<Ident> = match &target.alias {
            Some(alias) => vec![alias.clone()],
            None => target.table.iter().map(|part| compose::name(part)).collect(),
        };
        let selected = vec![compose::number(0), own_column(&qualifier, &address.name)];
        Ok(Self {
            table,
            name,
            qualifier,
            relation,
            selected,
            branches: Vec::new(),
            given: Vec::new(),
            assigns_key: false,
            returned,
        })
    }

    pub fn returns_rows(&self) -> bool {
        self.returned.is_some()
    }

    pub fn address(&self) -> ast::Expr {
        self.selected[ADDRESS].clone()
    }

    /// Says which branch a row takes, by its number or NULL. Otherwise all take the first.
    pub fn choose_by(&mut self, branch: ast::Expr) {
        self.selected[BRANCH] = branch;
    }

    pub fn add_nothing(&mut self) {
        self.branches.push(Branch::Nothing);
    }

    pub fn add_delete(&mut self) -> Result<()> {
        let qualifier = self.qualifier.clone();
        let old = self
            .returns_rows()
            .then(|| self.values(Vec::new(), |field| Some(own_column(&qualifier, &field.name))));
        self.branches.push(Branch::Delete(old.transpose()?.unwrap_or_default()));
        Ok(())
    }

    pub fn add_update(&mut self, assignments: &Assignments) -> Result<()> {
        let mut given = Vec::new();
        for (path, value) in assignments {
            given.push(match &path[..] {
                [column] => (column.clone(), value.clone()),
                [table, column] if same_name(table, &self.name.value) => (column.clone(), value.clone()),
                _ => {
                    return Err(Error::unsupported(format!(
                        "SET {}, a part of a column or a column of another table,",
                        path.join(".")
                    )));
                }
            });
        }
        let key = self.table.primary_key().map(|(columns, _)| columns).unwrap_or_default();
        for field in self.table.schema().fields() {
            let value = given.iter().find(|(column, _)| same_name(column, &field.name));
            if field.is_always_identity() && value.is_some_and(|(_, value)| !compose::is_default(value)) {
                return Err(refused_identity(field));
            }
            self.assigns_key |=
                (value.is_some() || field.is_computed()) && key.contains(&field.name.as_str());
        }
        let qualifier = self.qualifier.clone();
        // A computed column is computed anew.
        self.values(given, |field| (!field.is_computed()).then(|| own_column(&qualifier, &field.name)))
            .map(|values| self.branches.push(Branch::Update(values)))
    }

    pub fn add_insert(&mut self, given: Vec<(String, ast::Expr)>) -> Result<()> {
        self.values(given, |_| None).map(|values| self.branches.push(Branch::Insert(values)))
    }

    fn values(
        &mut self,
        given: Vec<(String, ast::Expr)>,
        otherwise: impl Fn(&Field) -> Option<ast::Expr>,
    ) -> Result<Vec<Option<usize>>> {
        self.given.extend(given.iter().filter(|(_, value)| compose::reads_anything(value)).cloned());
        if self.selected.len() == ROW_ID {
            self.selected.push(own_column(&self.qualifier, &lineage::field(lineage::ROW_ID).name));
        }
        let (table, (names, values)): (_, (Vec<_>, Vec<_>)) = (self.table.clone(), given.into_iter().unzip());
        let targets = if names.is_empty() { Vec::new() } else { loading::rows::targets(&table, &names)? };
        values.iter().try_for_each(check_one_value)?;
        let value = |field: &Field| {
            targets
                .iter()
                .position(|target| target.id == field.id)
                .map_or_else(|| otherwise(field), |place| Some(values[place].clone()))
        };
        let values = table
            .schema()
            .fields()
            .iter()
            .map(|field| value(field).filter(|value| !compose::is_default(value)));
        Ok(values.map(|value| value.map(|value| self.select(value))).collect())
    }

    /// The place in the query of a value of the branch that is being added.
    fn select(&mut self, value: ast::Expr) -> usize {
        let is_plain = matches!(
            value,
            ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_) | ast::Expr::Value(_)
        );
        if let Some(place) = self.selected.iter().skip(ROW_ID).position(|other| is_plain && *other == value) {
            return ROW_ID + place;
        }
        // It must not fail on the rows of other branches.
        let is_taken = compose::binary(
            self.selected[BRANCH].clone(),
            BinaryOperator::Eq,
            compose::number(self.branches.len()),
        );
        let is_only = self.selected[BRANCH] == compose::number(0);
        self.selected.push(if is_plain || is_only { value } else { compose::case([(is_taken, value)]) });
        self.selected.len() - 1
    }

    pub fn query(&self, from: Vec<TableWithJoins>, filter: Option<ast::Expr>) -> Result<Box<ast::Query>> {
        compose::select(false, self.selected.clone(), from, filter)
    }

    /// How [`query`](Self::query) is bound. The statement's privileges on the table have been checked.
    pub fn options(&self) -> BindOptions {
        BindOptions { target: Some(self.table.object().id), ..BindOptions::default() }
    }

    /// Notes where the new values come from, for a statement that reads `from` with `filter`.
    pub fn note_lineage(
        &self,
        planner: &Planner,
        from: Vec<TableWithJoins>,
        filter: Option<ast::Expr>,
        operation: &str,
    ) -> Result<()> {
        if self.given.is_empty() && from.len() == 1 && !filter.as_ref().is_some_and(compose::reads_a_table) {
            return Ok(());
        }
        let (columns, mut values): (Vec<_>, Vec<_>) = self.given.iter().cloned().unzip();
        // A query needs a column, and a DELETE gives none.
        values.push(compose::number(1));
        let flow =
            planner.bind_with(&*compose::select(false, values, from, filter)?, &self.options())?.flow();
        planner.catalog.note_flow(self.table.object(), &columns, &flow, operation);
        Ok(())
    }

    /// Runs `plan`, which is that of [`query`](Self::query). With `is_once`, a row that it gives twice is an error.
    pub fn run(
        &mut self,
        planner: &Planner,
        transaction: &mut Transaction,
        operation: &str,
        plan: Plan,
        is_once: bool,
        inserted: NewRows,
    ) -> Result<Counts> {
        let mut returned = self.returned.take();
        let table = &self.table;
        let new_rows = self
            .branches
            .iter()
            .map(|branch| self.new_row(planner, branch, &plan))
            .collect::<Result<Vec<_>>>()?;
        let (mut inserts, mut updates) =
            (transaction.small_writer(table, false)?, transaction.small_writer(table, true)?);
        let [mut seen, mut updated, mut kept, mut deleted] = [(); 4].map(|()| Addresses::new());
        for batch in plan.execute(&planner.context)? {
            let batch = batch?;
            if let Some(address) =
                addresses(&batch).filter(|_| is_once).find(|&address| !seen.insert(address))
            {
                let (name, row) = (&table.object().name, table.row_text(address)?);
                return Err(Error::invalid(format!(
                    "{operation} matches a row of table {name} more than once: the row with {row}"
                )));
            }
            for (number, (branch, new_row)) in (0..).zip(self.branches.iter().zip(&new_rows)) {
                let is_taken: BooleanArray = batch
                    .column(BRANCH)
                    .as_primitive::<Int64Type>()
                    .iter()
                    .map(|taken| Some(taken == Some(number)))
                    .collect();
                let rows = filter_record_batch(&batch, &is_taken)?;
                match branch {
                    _ if rows.num_rows() == 0 => {}
                    Branch::Nothing => {}
                    Branch::Delete(_) if returned.is_none() => deleted.extend(addresses(&rows)),
                    Branch::Delete(_) => {
                        // A join may give a row several times.
                        let is_new: BooleanArray =
                            addresses(&rows).map(|address| Some(deleted.insert(address))).collect();
                        if let Some(returned) = &mut returned {
                            returned.add(&self.evaluate(
                                new_row,
                                &filter_record_batch(&rows, &is_new)?,
                                None,
                            )?)?;
                        }
                    }
                    Branch::Insert(_) => {
                        let rows = inserts.write_returning(&self.evaluate(new_row, &rows, None)?)?;
                        returned.iter_mut().try_for_each(|returned| returned.add(&rows))?;
                    }
                    Branch::Update(_) => {
                        updated.extend(addresses(&rows));
                        let ids = transaction.kept_ids(table, rows.column(ROW_ID))?;
                        let rows = updates.write_returning(&self.evaluate(new_row, &rows, Some(ids))?)?;
                        returned.iter_mut().try_for_each(|returned| returned.add(&rows))?;
                    }
                }
            }
        }
        let (inserts, updates) = (inserts.finish()?, updates.finish()?);
        let counts = [inserts.rows(), updated.len(), deleted.len()];
        // A key that its row gives up is deleted.
        *(if self.assigns_key { &mut deleted } else { &mut kept }) |= updated;
        transaction.remove_set(operation, table, &table.rows_at(&kept)?)?;
        transaction.delete_set(operation, table, &table.rows_at(&deleted)?)?;
        transaction.add_rows(
            operation,
            updates,
            if self.assigns_key { NewRows::Inserted } else { NewRows::Kept },
        )?;
        transaction.add_rows(operation, inserts, inserted).map(|()| counts)
    }

    fn new_row(&self, planner: &Planner, branch: &Branch, plan: &Plan) -> Result<Vec<Expr>> {
        let (Branch::Update(values) | Branch::Insert(values) | Branch::Delete(values)) = branch else {
            return Ok(Vec::new());
        };
        let value = |(field, place): (&Field, &Option<usize>)| {
            let value = place.map_or_else(
                || default_value(planner, field),
                |place| assigned(planner, Expr::Column(place), &plan.types()[place], field),
            );
            value.map_err(|error| {
                error.within(format!("table {}: column {}", self.table.object().name, field.name))
            })
        };
        self.table.schema().fields().iter().zip(values).map(value).collect()
    }

    fn evaluate(&self, new_row: &[Expr], rows: &RecordBatch, ids: Option<ArrayRef>) -> Result<RecordBatch> {
        let (rows, id) = (Batch::from(rows.clone()), lineage::field(lineage::ROW_ID));
        let column = |(field, value): (&Field, &Expr)| {
            let values = value.evaluate(&rows).and_then(|values| values.array());
            Ok((
                field.name.clone(),
                values.map_err(|error| error.within(format!("column {}", field.name)))?,
                true,
            ))
        };
        let columns = self
            .table
            .schema()
            .fields()
            .iter()
            .zip(new_row)
            .map(column)
            .chain(ids.map(|ids| Ok((id.name, ids, true))));
        Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
    }
}

fn own_column(qualifier: &[Ident], column: &str) -> ast::Expr {
    ast::Expr::CompoundIdentifier([qualifier, &[compose::name(column)]].concat())
}

/// Refuses a call that would turn one row into several, or several into one.
fn check_one_value(value: &ast::Expr) -> Result<()> {
    let mut refused = None;
    compose::for_own_parts(&mut value.clone(), |part| {
        if let ast::Expr::Function(call) = part {
            let name = call.name.to_string().to_lowercase();
            if lakebed_plan::is_generator(&name) || (call.over.is_none() && lakebed_plan::is_aggregate(&name))
            {
                refused = Some(name);
            }
        }
    });
    refused.map_or(Ok(()), |name| {
        Err(Error::invalid(format!("{name}() gives no value for one row; put it in a subquery")))
    })
}

fn addresses(rows: &RecordBatch) -> impl Iterator<Item = u64> {
    rows.column(ADDRESS).as_primitive::<Int64Type>().iter().flatten().map(|address| address as u64)
}
