//! One refresh of one table: by the changes of its sources if it can be, and else in full.

use std::collections::BTreeMap;

use lakebed_catalog::Need;
use lakebed_format::{Error, ErrorKind, Field, Result, Type};
use lakebed_plan::Planner;
use lakebed_table::engine::{EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{Alteration, Table, Transaction};
use lakebed_txlog::{Action, ObjectId, Outcome, Refresh, Trigger};

use super::delta::{Changes, Era, Follower, Stateful};
use super::prepare::{DIGEST_TAG, Prepared, derivation};
use super::stored;

/// A full run is cheaper once more than half of a source has changed, unless that is fewer rows than this.
const MIN_LARGE_CHANGE: u64 = 1000;

/// What came of a refresh, and the rows that it deleted and inserted.
type Done = (Outcome, [u64; 2]);

fn newest(transaction: &Transaction, id: ObjectId) -> Result<Table> {
    transaction.snapshot().table_with_id(id)?.ok_or_else(|| Error::not_found("it was dropped"))
}

/// Notes `refresh` in the table's entry.
pub(super) fn record(
    transaction: &mut Transaction,
    id: ObjectId,
    change: impl FnOnce(&mut lakebed_txlog::Derivation),
) -> Result<()> {
    let mut object = newest(transaction, id)?.object().clone();
    object.derivation_mut().map(change);
    transaction.push("REFRESH", vec![Action::Alter(object)])
}

/// Makes the table `id` what its query gives. The tables in `pinned` are read at their versions.
pub(crate) fn refresh(
    planner: &Planner,
    transaction: &mut Transaction,
    id: ObjectId,
    pinned: &BTreeMap<ObjectId, Table>,
    trigger: Trigger,
) -> Result<Refresh> {
    let (start_micros, table) = (transaction.time_micros(), newest(transaction, id)?);
    let prepared = Prepared::new(planner, table.object(), pinned)?;
    transaction.refreshing(|transaction| {
        let table = follow_types(transaction, table, &prepared)?;
        let (outcome, [rows_deleted, rows_inserted]) = update(transaction, &table, &prepared, trigger)?;
        let refresh = Refresh {
            start_micros,
            end_micros: transaction.time_micros().max(start_micros),
            trigger,
            outcome,
            rows_inserted,
            rows_deleted,
        };
        // The version of what its own transaction has written is not known yet.
        let committed = transaction.base().version();
        let is_settled = |source: &Table| {
            source.version() <= committed || source.is_unchanged_since(committed).unwrap_or(false)
        };
        let plan = prepared.digest.clone().filter(|_| prepared.reads.tables.values().all(is_settled));
        let offsets = prepared
            .reads
            .tables
            .iter()
            .filter(|_| plan.is_some())
            .map(|(id, source)| (*id, source.version().min(committed)))
            .collect();
        record(transaction, id, |derivation| {
            (derivation.plan, derivation.offsets, derivation.refresh) = (plan, offsets, refresh.clone())
        })?;
        Ok(refresh)
    })
}

/// Widens the columns whose values the query now gives in a wider type.
fn follow_types(transaction: &mut Transaction, table: Table, prepared: &Prepared) -> Result<Table> {
    let is_typed_by_query = derivation(table.object())?.is_typed_by_query;
    for (field, given) in
        table.schema().fields().iter().zip(&prepared.query.outputs).filter(|_| is_typed_by_query)
    {
        let (old, new) = (&field.data_type, Field::of_query(&field.name, given.data_type())?.data_type);
        let misfit = || Error::invalid(format!("it gives the column {} as {new}, and not {old}", field.name));
        let steps = widenings(vec![field.name.clone()], old, &new);
        for step in steps.ok_or_else(|| Planner::broken(table.object(), &misfit()))? {
            transaction.alter_table(table.name(), step)?;
        }
    }
    newest(transaction, table.object().id)
}

/// The steps after which the part at `path`, now of type `old`, holds the values of `new`, if there are any.
fn widenings(path: Vec<String>, old: &Type, new: &Type) -> Option<Vec<Alteration>> {
    if !old.is_nested() {
        return match new.widens_to(old) {
            true => Some(Vec::new()),
            false => old.widens_to(new).then(|| vec![Alteration::widen_column(path, new.clone())]),
        };
    }
    let names = |data_type: &Type| Vec::from_iter(data_type.children().iter().map(|part| part.name.clone()));
    if std::mem::discriminant(old) != std::mem::discriminant(new) || names(old) != names(new) {
        return None;
    }
    let part = |(old, new): (&Field, &Field)| {
        widenings([&path[..], std::slice::from_ref(&old.name)].concat(), &old.data_type, &new.data_type)
    };
    let steps: Option<Vec<_>> = old.children().into_iter().zip(new.children()).map(part).collect();
    Some(steps?.into_iter().flatten().collect())
}

fn update(
    transaction: &mut Transaction,
    table: &Table,
    prepared: &Prepared,
    trigger: Trigger,
) -> Result<Done> {
    let last = derivation(table.object())?;
    let mut obstacle = prepared.reads.unsteady.clone().or(prepared.obstacle.clone());
    let mut operators =
        if obstacle.is_none() { Stateful::all(prepared, &prepared.query.root)? } else { Vec::new() };
    let states: Vec<_> = operators.iter().flat_map(Stateful::states).collect();
    if let Some(data_type) =
        states.iter().flat_map(|(_, types)| types).find(|data_type| Field::of_query("", data_type).is_err())
    {
        obstacle = Some(format!(
            "its state would have values of {}, which no table holds",
            Type::describe(data_type)
        ));
        operators.clear();
    }
    let (mut changed, mut expired) = (Vec::new(), None);
    for (source, offset) in
        prepared.reads.tables.iter().filter_map(|(id, source)| Some((source, *last.offsets.get(id)?)))
    {
        expired = expired.or((!source.has_changes_after(offset)?).then(|| name_of(prepared, source)));
        changed.extend((!source.is_unchanged_since(offset)?).then_some((source, offset)));
    }
    let log = transaction.snapshot().log();
    let reason = match (&prepared.reads.unsteady, obstacle.clone(), expired) {
        _ if trigger == Trigger::Initial => "it was created".to_owned(),
        (Some(why), ..) => why.clone(),
        _ if last.plan.is_none() => "it was filled from rows that were not yet committed".to_owned(),
        _ if last.plan.as_ref().is_some_and(|digest| !digest.starts_with(DIGEST_TAG)) => {
            "its state is from a release with another planner".to_owned()
        }
        _ if last.plan != prepared.digest => {
            "a table, a view or a column that it reads was replaced or altered".to_owned()
        }
        _ if changed.is_empty() => return Ok((Outcome::NoData, [0, 0])),
        (_, Some(why), _) => why,
        (.., Some(source)) => format!("the changes of {source} are past its max_stream_lag, and gone"),
        _ if states.iter().any(|(name, _)| log.find(Some(table.object().id), name).is_none()) => {
            "it has no state for its plan, as after UNDROP".to_owned()
        }
        _ => match changes_of(prepared, &changed)?.map(|changes| {
            transaction.atomically(|transaction| incremental(transaction, table, prepared, changes))
        }) {
            Ok(Ok(counts)) => return Ok((Outcome::Incremental, counts)),
            Ok(Err(error))
                if matches!(
                    error.kind(),
                    ErrorKind::Invalid | ErrorKind::Unsupported | ErrorKind::OutOfMemory
                ) =>
            {
                format!("the changes could not be applied: {error}")
            }
            Ok(Err(error)) => return Err(error),
            Err(reason) => reason,
        },
    };
    full(transaction, table, prepared, obstacle.is_none().then_some(&operators[..]))
        .map(|counts| (Outcome::Full { reason }, counts))
}

/// What the owner may be told of a source, which they may read only through a view.
fn name_of<'a>(prepared: &Prepared, source: &'a Table) -> &'a str {
    if prepared.planner.catalog.allows(source.object(), Need::Sight) {
        &source.object().name
    } else {
        "a source"
    }
}

/// The changes of the sources, or why they are too many.
fn changes_of(
    prepared: &Prepared,
    sources: &[(&Table, lakebed_table::Version)],
) -> Result<Result<Changes, String>> {
    let mut changes = Changes::new();
    for &(source, offset) in sources {
        let rows = source.difference_since(offset)?;
        let (changed, all) = (
            rows[0].count().max(rows[1].count()),
            source.totals()?.rows.max(source.with_rows_of(offset).totals()?.rows),
        );
        if changed >= MIN_LARGE_CHANGE && changed > all / 2 {
            let is_known = prepared.planner.catalog.allows(source.object(), Need::Statistics);
            let share = if is_known { format!("{changed} of the {all}") } else { "most".to_owned() };
            return Ok(Err(format!(
                "{share} rows of {} changed, so a full run is cheaper",
                name_of(prepared, source)
            )));
        }
        changes.insert(source.object().id, (offset, rows));
    }
    Ok(Ok(changes))
}

fn incremental(
    transaction: &mut Transaction,
    table: &Table,
    prepared: &Prepared,
    changes: Changes,
) -> Result<[u64; 2]> {
    let planner = &prepared.planner;
    let delta = Follower { prepared, planner, transaction, owner: table.object().id, changes }
        .delta(&prepared.query.root)?;
    let delta = delta.map(|rows| stored::converted(planner, table, rows))?.netted(&planner.context)?;
    let deleted = delta.went.map_or(Ok(0), |rows| stored::remove_equal(planner, transaction, table, rows))?;
    Ok([deleted, delta.came.map_or(Ok(0), |rows| stored::append(planner, transaction, table, rows))?])
}

/// With `operators`, it also fills their state for the next refresh.
fn full(
    transaction: &mut Transaction,
    table: &Table,
    prepared: &Prepared,
    operators: Option<&[Stateful<'_>]>,
) -> Result<[u64; 2]> {
    let (planner, owner) = (&prepared.planner, table.object().id);
    let mut actions: Vec<Action> =
        transaction.snapshot().log().children(Some(owner)).map(|state| Action::Drop(state.id)).collect();
    for (name, types) in operators.into_iter().flatten().flat_map(Stateful::states) {
        actions.push(Action::Create(stored::new_state(transaction, table, &name, &types)?));
    }
    transaction.push("REFRESH", actions)?;
    let mut follower = Follower { prepared, planner, transaction, owner, changes: Changes::new() };
    let rows = match operators {
        Some(operators) => operators
            .iter()
            .try_for_each(|operator| follower.fill(operator))
            .and_then(|()| follower.rows(&prepared.query.root, Era::New)),
        None => planner.lowering().query(&prepared.query),
    }?;
    Ok([transaction.truncate(table)?, stored::append(planner, transaction, table, rows)?])
}
