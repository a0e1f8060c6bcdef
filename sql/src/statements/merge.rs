//! MERGE. Where it joins on the primary key, the index finds the rows of the target.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::DataType;
use lakebed_format::convert::convert_or_null;
use lakebed_format::memory::{columns_bytes, compact};
use lakebed_format::{Error, Field, Result, same_name};
use lakebed_plan::logical::Candidates;
use lakebed_plan::{BindOptions, Planner};
use lakebed_syntax::compose::{self, SOURCE_HINT, alone, binary};
use lakebed_syntax::{Merge, MergeAction, MergeClause, Privileges, Sides};
use lakebed_table::engine::{EngineTable, EngineTransaction, NewRows, Read};
use lakebed_table::{KeyMode, Transaction};
use sqlparser::ast::{
    BinaryOperator, Expr, Ident, Join, JoinConstraint, JoinOperator, Query, TableFactor, TableWithJoins,
    Value,
};

use super::change::Change;
use super::returning::Returned;
use crate::loading::evolution::evolve;
use crate::output::{Output, rows_written};

/// A source of more rows than this share of the target's is joined with a scan, which is then the quicker.
const MAX_LOOKED_UP_SHARE: u64 = 8;
const MIN_LOOKED_UP_ROWS: u64 = 1 << 16;

/// What follows USING.
struct Source {
    name: Ident,
    relation: TableFactor,
    columns: Vec<String>,
    types: Vec<DataType>,
}

pub(super) fn merge(
    planner: &Planner,
    transaction: &mut Transaction,
    merge: &Merge,
    returned: Option<&mut Returned>,
) -> Result<Output> {
    let mut source = Source::new(planner, &merge.source)?;
    let written_source = source.relation.clone();
    let privileges = merge.clauses.iter().fold(Privileges::SELECT, |all, clause| match clause.action {
        MergeAction::Update(_) => all.and(Privileges::UPDATE),
        MergeAction::Insert(_) => all.and(Privileges::INSERT),
        MergeAction::Delete => all.and(Privileges::DELETE),
        MergeAction::Nothing => all,
    });
    if merge.evolves_schema {
        transaction.set_operation("MERGE");
        let table = planner.catalog.writable_table(&merge.target.table, privileges.and(Privileges::ALTER))?;
        evolve(transaction, &table, &source.assigned_columns(merge)?)?;
    }
    let planner = &planner.at(transaction.snapshot());
    let mut change = Change::new(planner, &merge.target, privileges, returned)?;
    let mut options = change.options();
    if same_name(&source.name.value, &change.name.value) {
        return Err(Error::invalid(format!(
            "the source and the target are both called {}; give one an alias",
            source.name.value
        )));
    }
    let has = |sides| merge.clauses.iter().any(|clause| clause.sides == sides);
    let key = key_values(planner, &change, &source, &merge.on)?;
    if let (Some(key), false) = (&key, has(Sides::Target)) {
        look_up(planner, &mut options, &change, &mut source, key)?;
    }
    let is_in_target = Expr::IsNotNull(Box::new(change.address()));
    let is_in_source = match has(Sides::Target) {
        true => Expr::IsNotNull(Box::new(source.with_marker()?)),
        false => Expr::value(Value::Boolean(true)),
    };
    let is_in = |sides| match sides {
        Sides::Both => binary(is_in_target.clone(), BinaryOperator::And, is_in_source.clone()),
        Sides::Source => not(is_in_target.clone()),
        Sides::Target => not(is_in_source.clone()),
    };
    let mut branches = Vec::new();
    for (number, clause) in merge.clauses.iter().enumerate() {
        let condition =
            clause.condition.as_ref().map(|condition| seen_from(clause.sides, condition, &change, &source));
        if condition.as_ref().is_some_and(is_volatile) {
            return Err(Error::unsupported("a function such as random() in the condition of a WHEN"));
        }
        let taken = condition
            .into_iter()
            .fold(compose::number(number), |number, condition| compose::case([(condition, number)]));
        branches.push((clause.sides, taken));
    }
    // The first clause of its sides that takes the row.
    let of_sides = |sides| {
        let taken = branches.iter().filter(|(of, _)| *of == sides).map(|(_, taken)| taken.clone());
        (is_in(sides), compose::case(taken.map(|taken| (Expr::IsNotNull(Box::new(taken.clone())), taken))))
    };
    let branch = compose::case(
        [Sides::Both, Sides::Source, Sides::Target].into_iter().filter(|&sides| has(sides)).map(of_sides),
    );
    change.choose_by(branch.clone());
    merge
        .clauses
        .iter()
        .try_for_each(|clause| add_branch(&mut change, &source, clause, merge.evolves_schema))?;

    let on = JoinConstraint::On(merge.on.clone());
    let join_operator = match (has(Sides::Source), has(Sides::Target)) {
        (true, true) => JoinOperator::FullOuter(on),
        (true, false) => JoinOperator::LeftOuter(on),
        (false, true) => JoinOperator::RightOuter(on),
        (false, false) => JoinOperator::Inner(on),
    };
    let from = TableWithJoins {
        relation: source.relation,
        joins: vec![Join { relation: change.relation.clone(), global: false, join_operator }],
    };
    // A row that is matched twice must show even where no clause takes it.
    let wanted = has(Sides::Both)
        .then(|| is_in(Sides::Both))
        .into_iter()
        .fold(Expr::IsNotNull(Box::new(branch)), |a, b| binary(b, BinaryOperator::Or, a));
    let plan = planner.query_with(&*change.query(vec![from], Some(wanted))?, &options)?.plan;
    change.note_lineage(
        planner,
        vec![alone(written_source), alone(change.relation.clone())],
        None,
        "MERGE",
    )?;
    let is_unchecked = matches!(change.table.primary_key(), Some((_, KeyMode::Unchecked)));
    let new_rows = if key.is_some() && is_unchecked { NewRows::Matched } else { NewRows::Inserted };
    let [inserted, updated, deleted] = change.run(planner, transaction, "MERGE", plan, true, new_rows)?;
    if inserted > 0 && key.is_none() {
        transaction.mark_merge(&change.table)?;
    }
    let rows = inserted + updated + deleted;
    Ok(rows_written(rows, &format!("merged: {inserted} inserted, {updated} updated, {deleted} deleted")))
}

fn not(condition: Expr) -> Expr {
    Expr::IsFalse(Box::new(condition))
}

fn is_volatile(value: &Expr) -> bool {
    compose::calls(value, lakebed_plan::is_volatile)
}

impl Source {
    fn new(planner: &Planner, relation: &TableFactor) -> Result<Self> {
        let whole = compose::select(true, Vec::new(), vec![alone(relation.clone())], None)?;
        let name = match relation {
            TableFactor::Table { alias: Some(alias), .. }
            | TableFactor::Derived { alias: Some(alias), .. }
            | TableFactor::UNNEST { alias: Some(alias), .. } => Some(&alias.name),
            TableFactor::Table { name, .. } => name.0.last().and_then(|last| last.as_ident()),
            TableFactor::Derived { .. } => None,
            _ => return Err(Error::invalid("the source of a MERGE is a table or a query in brackets")),
        };
        let name = name.cloned().unwrap_or_else(|| compose::name("$source"));
        let bound = planner.bind(&whole)?;
        Ok(Self {
            relation: compose::subquery(whole, name.clone()),
            name,
            types: bound.types(),
            columns: bound.names,
        })
    }

    /// Its columns that a clause of `merge` gives to a column of the same name, by `*` or by naming that.
    fn assigned_columns(&self, merge: &Merge) -> Result<Vec<Field>> {
        let assigns = |action: &MergeAction, name: &str| match action {
            MergeAction::Update(None) | MergeAction::Insert(None) => true,
            MergeAction::Update(Some(assignments)) => {
                assignments.iter().filter_map(|(path, _)| path.last()).any(|column| same_name(column, name))
            }
            MergeAction::Insert(Some((columns, _))) => columns.iter().any(|column| same_name(column, name)),
            MergeAction::Delete | MergeAction::Nothing => false,
        };
        let is_assigned = |(name, _): &(&String, &DataType)| {
            merge.clauses.iter().any(|clause| assigns(&clause.action, name))
        };
        self.columns
            .iter()
            .zip(&self.types)
            .filter(is_assigned)
            .map(|(name, data_type)| Field::of_query(name, data_type))
            .collect()
    }

    fn select(&self, has_wildcard: bool, values: Vec<Expr>) -> Result<Box<Query>> {
        compose::select(has_wildcard, values, vec![alone(self.relation.clone())], None)
    }

    /// Adds a column that is NULL only where the join finds no row of the source, and returns it.
    fn with_marker(&mut self) -> Result<Expr> {
        self.relation = compose::subquery(self.select(true, vec![compose::number(1)])?, self.name.clone());
        Ok(compose::column(&self.name, "$0"))
    }
}

/// In a clause for rows that one side lacks, a bare name is a column of the other.
fn seen_from(sides: Sides, value: &Expr, change: &Change<'_>, source: &Source) -> Expr {
    match sides {
        Sides::Both => value.clone(),
        Sides::Source => compose::qualified(value, [&source.name, &change.name], &source.columns),
        Sides::Target => compose::qualified(value, [&change.name, &source.name], &target_columns(change)),
    }
}

fn target_columns(change: &Change<'_>) -> Vec<String> {
    change.table.schema().fields().iter().map(|field| field.name.clone()).collect()
}

/// With `may_lack_columns`, `*` leaves out the columns that the source lacks.
fn add_branch(
    change: &mut Change<'_>,
    source: &Source,
    clause: &MergeClause,
    may_lack_columns: bool,
) -> Result<()> {
    let seen = |value: &Expr| seen_from(clause.sides, value, change, source);
    let from_source = || {
        let value = |column: String| match source.columns.iter().find(|name| same_name(name, &column)) {
            Some(name) => Ok((column, compose::column(&source.name, name))),
            None => Err(Error::invalid(format!(
                "* needs a column {column} in the source, which has {}",
                source.columns.join(", ")
            ))),
        };
        let fields = change.table.schema().fields().iter();
        // An update leaves such a column its number.
        let fields = fields.filter(|field| !(field.is_always_identity() && clause.sides == Sides::Both));
        let values =
            fields.map(|field| (value(field.name.clone()), may_lack_columns || field.generated.is_some()));
        values
            .filter(|(value, may_lack)| value.is_ok() || !may_lack)
            .map(|(value, _)| value)
            .collect::<Result<Vec<_>>>()
    };
    match &clause.action {
        MergeAction::Nothing => change.add_nothing(),
        MergeAction::Delete => change.add_delete()?,
        MergeAction::Update(None) => change
            .add_update(&from_source()?.into_iter().map(|(column, value)| (vec![column], value)).collect())?,
        MergeAction::Update(Some(assignments)) => change
            .add_update(&assignments.iter().map(|(column, value)| (column.clone(), seen(value))).collect())?,
        MergeAction::Insert(None) => change.add_insert(from_source()?)?,
        MergeAction::Insert(Some((columns, values))) => {
            let columns = if columns.is_empty() { target_columns(change) } else { columns.clone() };
            if columns.len() != values.len() {
                return Err(Error::invalid(format!(
                    "INSERT has {} values for the {} columns {}",
                    values.len(),
                    columns.len(),
                    columns.join(", ")
                )));
            }
            change.add_insert(columns.into_iter().zip(values.iter().map(seen)).collect())?;
        }
    }
    Ok(())
}

/// What `on` sets each column of the primary key equal to, if the source alone gives that.
fn key_values(
    planner: &Planner,
    change: &Change<'_>,
    source: &Source,
    on: &Expr,
) -> Result<Option<Vec<Expr>>> {
    let Some((key, _)) = change.table.primary_key() else { return Ok(None) };
    let is_column = |value: &Expr, name: &str| match value {
        Expr::Identifier(column) => same_name(&column.value, name),
        Expr::CompoundIdentifier(parts) => {
            matches!(&parts[..], [.., table, column] if same_name(&table.value, &change.name.value) && same_name(&column.value, name))
        }
        _ => false,
    };
    let value = |name: &&str| {
        compose::conjuncts(on).into_iter().find_map(|part| match part {
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => [(left, right), (right, left)]
                .into_iter()
                .find(|(column, value)| is_column(column, name) && !is_volatile(value))
                .map(|(_, value)| (**value).clone()),
            _ => None,
        })
    };
    let Some(values) = key.iter().map(value).collect::<Option<Vec<_>>>() else { return Ok(None) };
    Ok(planner.bind(&*source.select(false, values.clone())?).is_ok().then_some(values))
}

/// Reads a source that is not large, and narrows the target to the rows with its keys.
fn look_up(
    planner: &Planner,
    options: &mut BindOptions,
    change: &Change<'_>,
    source: &mut Source,
    key: &[Expr],
) -> Result<()> {
    let max_rows = (change.table.totals()?.rows / MAX_LOOKED_UP_SHARE).max(MIN_LOOKED_UP_ROWS);
    let Some(rows) = read_all(planner, options, &*source.select(true, Vec::new())?, max_rows)? else {
        return Ok(());
    };
    source.relation = compose::hinted_table(
        std::slice::from_ref(&source.name.value),
        Some(source.name.clone()),
        SOURCE_HINT,
    );
    options.source_rows = Some(rows);
    // A value may fail on a row that the rest of the condition keeps from it.
    let Ok(Some(keys)) = read_all(planner, options, &*source.select(false, key.to_vec())?, max_rows) else {
        return Ok(());
    };
    let names = change.table.primary_key().map(|(names, _)| names).unwrap_or_default();
    let mut columns = Vec::new();
    for (name, values) in names.into_iter().zip(keys.columns()) {
        let to = change.table.schema().field(name)?.data_type.to_arrow();
        // Between other types, values may be equal that convert to different keys.
        let is_exact = |data_type: &DataType| data_type.is_integer() || data_type.is_decimal();
        let is_safe = match (values.data_type(), &to) {
            (DataType::Timestamp(unit, Some(_)), DataType::Timestamp(key_unit, Some(_))) => unit == key_unit,
            (from, to) => {
                from == to || (is_exact(from) && is_exact(to)) || (from.is_string() && to.is_string())
            }
        };
        if !is_safe {
            return Ok(());
        }
        columns.push(convert_or_null(values, &to)?);
    }
    change.table.note_read(|| Read::Keys(columns.clone()));
    options.candidates = Candidates::Only(Arc::new(change.table.rows_with_keys(&columns)?));
    Ok(())
}

/// The rows of `query`, unless they are too many to hold.
fn read_all(
    planner: &Planner,
    options: &BindOptions,
    query: &Query,
    max_rows: u64,
) -> Result<Option<RecordBatch>> {
    let batches = planner.query_with(query, options)?.execute(&planner.context)?;
    let (schema, mut held, mut room) =
        (batches.schema().clone(), Vec::new(), planner.context.reserve("the source of a MERGE"));
    let mut rows = 0;
    for batch in batches {
        let batch = batch?;
        rows += batch.num_rows() as u64;
        // Joining the batches takes as much again, and the join needs the rest.
        if rows > max_rows || room.resize(room.bytes() + 8 * columns_bytes(batch.columns())).is_err() {
            return Ok(None);
        }
        held.push(RecordBatch::try_new(schema.clone(), batch.columns().iter().map(compact).collect())?);
    }
    Ok(Some(concat_batches(&schema, &held)?))
}
