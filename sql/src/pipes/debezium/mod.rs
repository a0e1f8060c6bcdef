//! Applies change events to a table with a key, in the order of the source's log, whatever their own.

mod event;
mod position;
mod positions;
mod schema;
mod target;

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take_record_batch};
use lakebed_format::{Error, Result};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineTable, EngineTransaction};

use super::Pipe;
use event::{Change, Event, Parser};
use position::Position;
use positions::{Positions, Standing, TRUNCATE};
use target::{Target, Value, Values, key_texts};

/// The key and the value of a message.
pub(super) type Texts<'a> = (Option<&'a str>, Option<&'a str>);

/// A row that is put, or without values deleted.
struct Step<'a> {
    key: Vec<Value<'a>>,
    values: Option<Values<'a>>,
    position: &'a Position,
}

/// What the steps of one key come to.
#[derive(Default)]
struct Outcome<'a> {
    /// The place of one of them.
    step: usize,
    standing: Standing,
    is_deleted: bool,
    /// By the place of the column. There are none unless the row is there in the end.
    values: BTreeMap<usize, Value<'a>>,
    /// Columns whose values must come from the row that the table has.
    unavailable: BTreeSet<usize>,
}

impl Pipe<'_> {
    /// Applies all `events` or none, and returns the number that were stale.
    pub(super) fn apply_events(&self, transaction: &mut Transaction, events: &[Texts<'_>]) -> Result<u64> {
        let (Some(cdc), mut parser) = (&self.settings.cdc, Parser::default()) else { return Ok(0) };
        let events =
            events.iter().map(|(key, value)| parser.event(*key, *value)).collect::<Result<Vec<_>>>()?;
        let is_truncate = |event: &Event<'_>| matches!(event.change, Change::Truncate);
        let run = |transaction: &mut Transaction, events: &[Event<'_>]| {
            let positions = Positions::open(transaction, self.object.id)?;
            let target = Target::new(cdc, self.table.within(transaction.snapshot())?);
            match is_truncate(&events[0]) {
                true => truncate(transaction, &target, &positions, &events[0].position),
                false => apply(transaction, target, &positions, events),
            }
        };
        let runs = events.chunk_by(|a, b| !is_truncate(a) && !is_truncate(b));
        transaction.atomically(|transaction| runs.map(|events| run(transaction, events)).sum())
    }
}

fn steps<'a>(target: &Target<'_>, events: &'a [Event<'a>]) -> Result<Vec<Step<'a>>> {
    let keyless =
        || Error::invalid(format!("the event lacks the key of table {}", target.table.object().name));
    let key_of = |row| target.key_of(&target.values(row).ok()?);
    let mut steps = Vec::new();
    for Event { change, position } in events {
        match change {
            Change::Put(after, before) => {
                let values = target.values(after)?;
                let key = target.key_of(&values).ok_or_else(keyless)?;
                let old = before
                    .as_ref()
                    .and_then(key_of)
                    .filter(|old| old.iter().zip(&key).any(|(old, new)| old.0 != new.0));
                steps.extend(old.map(|key| Step { key, values: None, position }));
                steps.push(Step { key, values: Some(values), position });
            }
            Change::Delete(rows) => steps.push(Step {
                key: rows.iter().find_map(key_of).ok_or_else(keyless)?,
                values: None,
                position,
            }),
            Change::Truncate | Change::Nothing => {}
        }
    }
    Ok(steps)
}

impl<'a> Outcome<'a> {
    /// Returns whether the step was stale.
    fn play(&mut self, target: &Target<'_>, Step { key, values, position }: &Step<'a>) -> bool {
        let is_stale = self.standing.is_past(position);
        if values.is_none() && !is_stale {
            (self.is_deleted, self.values, self.unavailable) = (true, BTreeMap::new(), BTreeSet::new());
            self.standing.older.clear();
        }
        for (place, value) in values.iter().flatten() {
            let (id, older) = (target.field(*place).id.0, &mut self.standing.older);
            match (target.cdc.is_placeholder(value.0), is_stale) {
                (true, false) => {
                    older.entry(id).or_insert_with(|| self.standing.position.clone().unwrap_or_default());
                    self.unavailable.extend((!self.values.contains_key(place)).then_some(*place));
                    continue;
                }
                (false, false) => _ = older.remove(&id),
                // It has a newer value than the one that later events have kept.
                (false, true) if older.get(&id).is_some_and(|kept| Some(kept) < position.text.as_ref()) => {
                    older.extend(position.text.clone().map(|text| (id, text)));
                    self.values.extend(target.key.iter().copied().zip(key.iter().cloned()));
                }
                (_, true) => continue,
            }
            self.values.insert(*place, value.clone());
            self.unavailable.remove(place);
        }
        if !is_stale && position.text.is_some() && !position.is_approximate {
            self.standing.advance(position);
        }
        is_stale
    }
}

fn apply(
    transaction: &mut Transaction,
    mut target: Target<'_>,
    positions: &Positions,
    events: &[Event<'_>],
) -> Result<u64> {
    for event in events {
        if let Change::Put(row, _) = &event.change {
            target.add_columns(transaction, row)?;
        }
    }
    let steps = steps(&target, events)?;
    let keys =
        target.batch(&target.key, &Vec::from_iter(steps.iter().map(|step| step.key.iter().collect())))?;
    let texts = key_texts(&keys)?;
    let (mut standings, mut outcomes, mut stale) = (positions.find(&texts)?, BTreeMap::new(), 0);
    let truncated = standings.remove(TRUNCATE).unwrap_or_default();
    for (place, (step, key)) in steps.iter().zip(&texts).enumerate() {
        let first = || Outcome {
            step: place,
            standing: standings.remove(key).unwrap_or_default(),
            ..Outcome::default()
        };
        truncated.check_same_log(step.position)?;
        if truncated.is_past(step.position) {
            stale += 1;
            continue;
        }
        let outcome = outcomes.entry(key.as_str()).or_insert_with(first);
        outcome.standing.check_same_log(step.position)?;
        stale += u64::from(outcome.play(&target, step));
    }
    write(transaction, &target, &keys, &Vec::from_iter(outcomes.values()))?;
    positions.note(transaction, outcomes.iter().map(|(key, outcome)| (*key, &outcome.standing)))?;
    Ok(stale.min(events.len() as u64))
}

/// `keys` has those of all steps.
fn write(
    transaction: &mut Transaction,
    target: &Target<'_>,
    keys: &RecordBatch,
    outcomes: &[&Outcome<'_>],
) -> Result<()> {
    let keys_where = |is_wanted: fn(&Outcome<'_>) -> bool| {
        let steps = outcomes.iter().filter(|outcome| is_wanted(outcome)).map(|outcome| outcome.step as u32);
        take_record_batch(keys, &steps.collect::<UInt32Array>())
    };
    transaction.delete_keys(target.table.name(), [keys_where(|outcome| outcome.is_deleted)?])?;
    let table = target.table.within(transaction.snapshot())?;
    if let Some(place) = outcomes.iter().find_map(|outcome| outcome.unavailable.first()) {
        let needed = keys_where(|outcome| !outcome.unavailable.is_empty())?;
        if table.get(needed.clone())?.map(|rows| rows.map(|rows| rows.num_rows())).sum::<Result<usize>>()?
            < needed.num_rows()
        {
            return Err(Error::invalid(format!(
                "column {}: the event leaves its value out as unchanged, so the table needs a row with that key and that value",
                target.field(*place).name
            )));
        }
    }
    let mut groups = BTreeMap::<Vec<usize>, Vec<Vec<&Value<'_>>>>::new();
    for values in outcomes.iter().map(|outcome| &outcome.values).filter(|values| !values.is_empty()) {
        groups.entry(values.keys().copied().collect()).or_default().push(values.values().collect());
    }
    transaction
        .upsert_keeping(&table, groups.iter().map(|(places, rows)| target.batch(places, rows)), &[])
        .map(drop)
}

/// A truncate has no key, so events from after it may have come first, through other partitions. Their rows stay.
fn truncate(
    transaction: &mut Transaction,
    target: &Target<'_>,
    positions: &Positions,
    position: &Position,
) -> Result<u64> {
    let mut standing = positions.find(&[])?.remove(TRUNCATE).unwrap_or_default();
    standing.check_same_log(position)?;
    if position.text.is_some() && standing.position >= position.text {
        return Ok(1);
    }
    let later =
        position.text.as_ref().map(|text| positions.keys_after(text)).transpose()?.unwrap_or_default();
    if later.is_empty() {
        transaction.truncate(&target.table)?;
    } else {
        let earlier = |keys: RecordBatch| {
            let goes: Vec<bool> = key_texts(&keys)?.iter().map(|key| !later.contains(key)).collect();
            Ok(filter_record_batch(&keys, &goes.into())?)
        };
        let keys =
            target.table.scan().select(target.key.iter().map(|place| &target.field(*place).name)).read()?;
        transaction
            .delete_keys(target.table.name(), keys.map(|keys| earlier(keys?)).collect::<Result<Vec<_>>>()?)?;
    }
    standing.advance(position);
    positions.note(transaction, [(TRUNCATE, &standing)].into_iter()).map(|()| 0)
}
