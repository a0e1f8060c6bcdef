//! INSERT … ON CONFLICT and its other spellings, which run as a MERGE on the primary key.

use std::collections::HashSet;

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use arrow::row::{RowConverter, SortField};
use lakebed_format::convert::normalize_floats;
use lakebed_format::{Error, Result, same_name};
use lakebed_plan::Planner;
use lakebed_syntax::{Insert, Merge, MergeAction, MergeClause, OnConflict, Sides, Target, compose};
use lakebed_table::engine::EngineTable;
use lakebed_table::{Batches, Table, Transaction};
use sqlparser::ast::{BinaryOperator, Expr, Ident};

use super::returning::Returned;
use crate::frame::{Frame, Held};
use crate::output::Output;

/// The name under which the MERGE reads the new rows, which no table can have.
const ROWS: &str = "$proposed";

/// The new rows in the table's types. Of several with one key the first counts, or with `refuses_repeats` that is an error.
fn proposed(
    planner: &Planner,
    table: &Table,
    key: &[&str],
    batches: Batches,
    refuses_repeats: bool,
) -> Result<Held> {
    let positions = key.iter().map(|name| table.schema().position(name)).collect::<Result<Vec<_>>>()?;
    let fields = positions
        .iter()
        .map(|position| SortField::new(table.schema().fields()[*position].data_type.to_arrow()));
    let converter = RowConverter::new(fields.collect())?;
    let constraints = table.constraints(&[])?;
    let mut seen = HashSet::new();
    let mut held = Held::new(planner, "the rows of INSERT … ON CONFLICT");
    for batch in batches {
        let batch = constraints.computed(&batch?)?;
        let keys = converter.convert_columns(&Vec::from_iter(
            positions.iter().map(|position| normalize_floats(batch.column(*position))),
        ))?;
        // A key with NULL in it will get a new number from its identity.
        let is_new = |row: usize| positions.iter().any(|position| batch.column(*position).is_null(row));
        let is_first: BooleanArray =
            keys.iter().enumerate().map(|(row, key)| Some(is_new(row) || seen.insert(key.owned()))).collect();
        if let Some(row) = is_first.iter().position(|is_first| refuses_repeats && is_first == Some(false)) {
            let values = positions
                .iter()
                .map(|position| lakebed_format::convert::value_text(batch.column(*position), row));
            return Err(Error::invalid(format!(
                "the statement has several rows with the key ({}), so it would update one row twice",
                Vec::from_iter(values).join(", ")
            )));
        }
        held.push(&filter_record_batch(&batch, &is_first)?)?;
    }
    Ok(held)
}

/// Inserts `batches`, which have all columns of `table`, and deals with taken keys as `rule` says.
pub(super) fn insert(
    planner: &Planner,
    transaction: &mut Transaction,
    (insert, rule): (&Insert, &OnConflict),
    table: &Table,
    batches: Batches,
    returned: Option<&mut Returned>,
) -> Result<Output> {
    let own_name = &table.object().name;
    let Some((key, _)) = table.primary_key() else {
        return Err(Error::invalid(format!("table {own_name} has no primary key, so no row can conflict")));
    };
    let is_named = |column: &&str| rule.key.iter().any(|name| same_name(name, column));
    if !rule.key.is_empty() && (rule.key.len() != key.len() || !key.iter().all(is_named)) {
        return Err(Error::invalid(format!(
            "ON CONFLICT must name the primary key of {own_name}, which is ({})",
            key.join(", ")
        )));
    }
    let rows = proposed(planner, table, &key, batches, rule.assignments.is_some())?;
    let planner = Frame::new(&table.schema().to_arrow(), &rows.batches)?.named(planner, ROWS);
    let old = insert.alias.clone().unwrap_or_else(|| compose::name(own_name));
    let new = Ident::new(OnConflict::NEW_ROW);
    let is_equal = |name: &&str| {
        compose::binary(compose::column(&old, name), BinaryOperator::Eq, compose::column(&new, name))
    };
    let on = key.iter().map(is_equal).reduce(|all, next| compose::binary(all, BinaryOperator::And, next));
    let columns = Vec::from_iter(table.schema().fields().iter().map(|field| field.name.clone()));
    // A bare name is a column of the row that is there.
    let qualified = |value: &Expr| compose::qualified(value, [&old, &new], &columns);
    let update = rule.assignments.as_ref().map(|assignments| MergeClause {
        sides: Sides::Both,
        condition: rule.condition.as_ref().map(qualified),
        action: MergeAction::Update(Some(
            assignments.iter().map(|(column, value)| (column.clone(), qualified(value))).collect(),
        )),
    });
    let fed = rule.assignments.iter().flatten().flat_map(|(path, value)| {
        let sources = compose::columns_of(value, OnConflict::NEW_ROW);
        sources.into_iter().filter_map(|source| {
            Some((source, path.iter().find(|part| table.schema().field(part).is_ok())?.clone()))
        })
    });
    planner.catalog.note_shared_sources(table.object(), &Vec::from_iter(fed));
    let addition = MergeClause { sides: Sides::Source, condition: None, action: MergeAction::Insert(None) };
    let merge = Merge {
        target: Target { table: insert.table.clone(), alias: Some(old.clone()) },
        source: compose::subquery(compose::all_of(&[ROWS.to_owned()])?, new.clone()),
        on: on.ok_or_else(|| Error::internal("a key has no columns"))?,
        clauses: update.into_iter().chain([addition]).collect(),
        evolves_schema: false,
    };
    super::merge::merge(&planner, transaction, &merge, returned)
}
