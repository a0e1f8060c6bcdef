//! Applies change events to a table with a key. A hidden table has, for each key that was ever seen, the place in the
//! source's log of its last event; an event from before that is stale, and changes nothing.

mod event;
mod schema;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, Scalar};
use lakebed_format::{Error, Field, Result, Type, col};
use lakebed_table::{Alteration, KeyMode, Table, Transaction};

use event::{Change, Event, Parser, Position, Row};
use schema::Schema;

use super::Pipe;
use super::settings::Cdc;
use crate::files::Names;
use crate::files::values::{Bytes, Cell, Guess, Rules};
use crate::files::write::Render;
use crate::hidden;
use crate::sources::Report;
use crate::statements::{is_bad_input, sieve};

const POSITIONS: &str = "positions";
/// The key under which the last truncate has its place. Those of rows are JSON objects.
const TRUNCATE: &str = "";

/// The key and the value of a message.
pub(super) type Texts<'a> = (Option<&'a str>, Option<&'a str>);
type Value<'a> = (Cell<'a>, Option<Arc<Schema>>);

pub(super) struct Mirror<'a>(&'a Pipe<'a>);

pub(super) struct Applied {
    pub count: usize,
    pub stale: u64,
    /// Why the next event cannot be applied.
    pub obstacle: Option<Error>,
}

/// What the events of one key come to.
#[derive(Default)]
struct Outcome<'a> {
    /// The place among the steps of one that has the key.
    step: usize,
    is_deleted: bool,
    /// By the place of the column, if the row is there in the end.
    values: Option<BTreeMap<usize, Value<'a>>>,
    /// Columns whose values must come from the row that the table has.
    unavailable: Vec<usize>,
}

/// The events between two truncates.
struct Run<'a> {
    cdc: &'a Cdc,
    table: Table,
    names: Names,
    positions: Table,
}

impl<'a> Mirror<'a> {
    pub fn new(pipe: &'a Pipe<'a>) -> Self {
        Self(pipe)
    }

    /// Applies events up to the first that cannot be.
    pub fn apply(&self, transaction: &mut Transaction, events: &[Texts<'_>]) -> Result<Applied> {
        let mut stale = 0;
        for (run, outcome) in sieve(events.len(), |run| {
            transaction.atomically(|transaction| self.apply_all(transaction, &events[run]))
        }) {
            match outcome {
                Ok(count) => stale += count,
                Err(error) if is_bad_input(&error) => {
                    return Ok(Applied { count: run.start, stale, obstacle: Some(error) });
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Applied { count: events.len(), stale, obstacle: None })
    }

    /// Returns the number of events that were stale.
    pub fn apply_all(&self, transaction: &mut Transaction, events: &[Texts<'_>]) -> Result<u64> {
        let (Some(cdc), mut parser, mut stale) = (&self.0.settings.cdc, Parser::default(), 0) else {
            return Ok(0);
        };
        let events =
            events.iter().map(|(key, value)| parser.event(*key, *value)).collect::<Result<Vec<_>>>()?;
        let is_truncate = |event: &Event<'_>| matches!(event.change, Change::Truncate);
        for events in events.chunk_by(|a, b| !is_truncate(a) && !is_truncate(b)) {
            let options = || {
                let columns =
                    [("key", Type::String), ("position", Type::String), ("is_snapshot", Type::BigInt)];
                Ok(hidden::options(&columns)?.primary_key(["key"], KeyMode::Enforced))
            };
            let positions = hidden::find_or_create(transaction, self.0.object.id, POSITIONS, options)?;
            let table = self.0.table.within(transaction.snapshot())?;
            let mut run = Run {
                cdc,
                names: Names::new(table.schema().fields().iter().map(|field| &field.name)),
                table,
                positions,
            };
            stale += if is_truncate(&events[0]) {
                run.truncate(transaction, &events[0].position)
            } else {
                run.apply(transaction, events)
            }?;
        }
        Ok(stale)
    }
}

impl Position {
    fn is_before(&self, last: &Self) -> bool {
        // A transaction that was open during a snapshot wrote before its place, and is not in it.
        let is_missed = last.is_snapshot
            && !self.is_snapshot
            && self.committed_after.is_some()
            && self.committed_after >= last.text;
        self.text.is_some() && self.text < last.text && !is_missed
    }
}

fn value_of<'a>(row: &Row<'a>, (name, cell): &(std::borrow::Cow<'a, str>, Cell<'a>)) -> Value<'a> {
    (*cell, row.schema.as_ref().and_then(|schema| schema.field(name)).cloned())
}

impl Run<'_> {
    fn column(&self, field: &Field, values: &[&Value<'_>]) -> Result<ArrayRef> {
        let build = || {
            let texts = values
                .iter()
                .map(|(cell, schema)| self.cdc.decoded(*cell, schema.as_deref(), &field.data_type))
                .collect::<Result<Vec<_>>>()?;
            let (mut rules, mut misfits) =
                (Rules { is_exact: true, bytes: Bytes::Base64, ..Rules::default() }, Vec::new());
            rules.spelling.has_decimal_comma = Some(false);
            let column = rules.column(
                &Vec::from_iter(texts.iter().map(|text| Cell::json(text))),
                &field.data_type.to_arrow(),
                &mut misfits,
            )?;
            misfits.pop().map_or(Ok(column), |misfit| Err(Error::invalid(misfit.why)))
        };
        build().map_err(|error| error.within(format!("column {}", field.name)))
    }

    fn key_places(&self) -> Vec<usize> {
        self.table
            .primary_key()
            .into_iter()
            .flat_map(|(names, _)| names)
            .filter_map(|name| self.names.exact(name))
            .collect()
    }

    fn key_of<'a>(&self, row: &Row<'a>, places: &[usize]) -> Option<Vec<Value<'a>>> {
        let value = |place: &usize| {
            row.values.iter().find(|(name, value)| !value.is_null() && self.names.find(name) == Some(*place))
        };
        places.iter().map(|place| value(place).map(|member| value_of(row, member))).collect()
    }

    fn add_columns(&mut self, transaction: &mut Transaction, events: &[Event<'_>]) -> Result<()> {
        for row in events
            .iter()
            .filter_map(|event| if let Change::Put(row, _) = &event.change { Some(row) } else { None })
        {
            for member @ (name, _) in &row.values {
                if self.names.find(name).is_some() {
                    continue;
                }
                let (cell, schema) = value_of(row, member);
                let data_type = match &schema {
                    Some(schema) => schema.to_type(),
                    None if cell.is_null() => continue,
                    None if cell.raw.starts_with(['"', '[', '{']) => Type::String,
                    None => Guess::of(cell, &Default::default()).to_type(),
                };
                let field = Field::new(&**name, data_type);
                // The source's older rows have the default, but one such as now() is given as 0.
                let is_constant = !field.data_type.is_nested()
                    && field.data_type.ticks_per_day().is_none()
                    && !matches!(field.data_type, Type::Time | Type::Uuid);
                let default =
                    schema.as_ref().and_then(|schema| schema.default.as_deref()).filter(|_| is_constant);
                let default = default
                    .map(|default| self.column(&field, &[&(Cell::json(default.get()), schema.clone())]))
                    .transpose()?;
                let default =
                    default.filter(|default| default.is_valid(0)).map(|default| Scalar::new(default).into());
                self.table =
                    transaction.alter_table(self.table.name(), Alteration::add_column(field, default))?;
                self.names.push(name);
            }
        }
        Ok(())
    }

    fn last_positions(&self, keys: &[String]) -> Result<HashMap<String, Position>> {
        let (keys, mut found) = (
            Report::of(keys.iter().map(String::as_str).chain([TRUNCATE]))
                .text("key", |key| (*key).to_owned())
                .finish()?,
            HashMap::new(),
        );
        for batch in self.positions.get(keys)? {
            let position = |row: &hidden::Row<'_>| Position {
                text: Some(row.text("position")),
                is_snapshot: row.number("is_snapshot") != 0,
                committed_after: None,
            };
            found.extend(hidden::rows(&batch?).map(|row| (row.text("key"), position(&row))));
        }
        Ok(found)
    }

    fn note_positions<'a>(
        &self,
        transaction: &mut Transaction,
        positions: impl Iterator<Item = (&'a str, &'a Position)>,
    ) -> Result<()> {
        let rows = Report::of(positions.filter(|(_, position)| position.text.is_some()))
            .text("key", |(key, _)| (*key).to_owned())
            .text("position", |(_, position)| position.text.clone())
            .number("is_snapshot", |(_, position)| u64::from(position.is_snapshot));
        transaction.upsert_keeping(&self.positions, [rows.finish()].into_iter(), &[]).map(drop)
    }

    fn batch(&self, places: &[usize], rows: &[Vec<&Value<'_>>]) -> Result<RecordBatch> {
        let column = |(position, place): (usize, &usize)| {
            let field = &self.table.schema().fields()[*place];
            Ok((
                &field.name,
                self.column(field, &Vec::from_iter(rows.iter().map(|row| row[position])))?,
                true,
            ))
        };
        Ok(RecordBatch::try_from_iter_with_nullable(
            places.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?,
        )?)
    }

    /// The text of each key. It has no names, which may change.
    fn key_texts(keys: &RecordBatch) -> Result<Vec<String>> {
        let numbered = keys
            .columns()
            .iter()
            .enumerate()
            .map(|(number, column)| (number.to_string(), column.clone(), true));
        Render::faithful().objects(RecordBatch::try_from_iter_with_nullable(numbered)?)
    }

    fn apply(&mut self, transaction: &mut Transaction, events: &[Event<'_>]) -> Result<u64> {
        self.add_columns(transaction, events)?;
        let (places, mut steps) = (self.key_places(), Vec::new());
        let keyless =
            || Error::invalid(format!("the event lacks the key of table {}", self.table.object().name));
        for Event { change, position } in events {
            match change {
                Change::Put(after, before) => {
                    let key = self.key_of(after, &places).ok_or_else(keyless)?;
                    let old = before.as_ref().and_then(|before| self.key_of(before, &places));
                    steps.extend(
                        old.filter(|old| old.iter().zip(&key).any(|(old, new)| old.0 != new.0))
                            .map(|old| (old, None, position)),
                    );
                    steps.push((key, Some(after), position));
                }
                Change::Delete(rows) => steps.push((
                    rows.iter().find_map(|row| self.key_of(row, &places)).ok_or_else(keyless)?,
                    None,
                    position,
                )),
                Change::Truncate | Change::Nothing => {}
            }
        }
        let keys =
            self.batch(&places, &Vec::from_iter(steps.iter().map(|(key, ..)| key.iter().collect())))?;
        let texts = Self::key_texts(&keys)?;
        let (mut last, mut outcomes, mut stale) =
            (self.last_positions(&texts)?, BTreeMap::<&str, Outcome<'_>>::new(), 0);
        for (step, ((_, row, position), key)) in steps.iter().zip(&texts).enumerate() {
            if [key, TRUNCATE].iter().any(|key| last.get(*key).is_some_and(|last| position.is_before(last))) {
                stale += 1;
                continue;
            }
            if position.text.is_some() {
                last.insert(key.clone(), (*position).clone());
            }
            self.play(outcomes.entry(key).or_insert(Outcome { step, ..Outcome::default() }), *row);
        }
        let keys_where = |is_wanted: fn(&Outcome<'_>) -> bool| {
            let steps =
                outcomes.values().filter(|outcome| is_wanted(outcome)).map(|outcome| outcome.step as u32);
            arrow::compute::take_record_batch(&keys, &steps.collect::<arrow::array::UInt32Array>())
        };
        transaction.delete_keys(self.table.name(), [keys_where(|outcome| outcome.is_deleted)?])?;
        self.table = self.table.within(transaction.snapshot())?;
        let needy = keys_where(|outcome| !outcome.unavailable.is_empty())?;
        if let Some(column) = outcomes.values().find_map(|outcome| outcome.unavailable.first())
            && self
                .table
                .get(needy.clone())?
                .try_fold(0, |rows, batch| batch.map(|batch| rows + batch.num_rows()))?
                < needy.num_rows()
        {
            let name = &self.table.schema().fields()[*column].name;
            return Err(Error::invalid(format!(
                "column {name}: the event leaves its value out as unchanged, and the table has no such row"
            )));
        }
        let mut groups = BTreeMap::<Vec<usize>, Vec<Vec<&Value<'_>>>>::new();
        for values in outcomes.values().filter_map(|outcome| outcome.values.as_ref()) {
            groups.entry(values.keys().copied().collect()).or_default().push(values.values().collect());
        }
        transaction.upsert_keeping(
            &self.table,
            groups.iter().map(|(places, rows)| self.batch(places, rows)),
            &[],
        )?;
        self.note_positions(transaction, outcomes.keys().filter_map(|key| Some((*key, last.get(*key)?))))?;
        Ok(stale.min(events.len() as u64))
    }

    fn play<'a>(&self, outcome: &mut Outcome<'a>, row: Option<&Row<'a>>) {
        let Some(row) = row else {
            *outcome = Outcome { step: outcome.step, is_deleted: true, ..Outcome::default() };
            return;
        };
        let values = outcome.values.get_or_insert_default();
        for (member, place) in
            row.values.iter().filter_map(|member| Some((member, self.names.find(&member.0)?)))
        {
            if !self.cdc.is_placeholder(member.1) {
                values.insert(place, value_of(row, member));
                outcome.unavailable.retain(|other| *other != place);
            } else if !values.contains_key(&place) && !outcome.unavailable.contains(&place) {
                outcome.unavailable.push(place);
            }
        }
    }

    /// A truncate has no key, so events from after it may have come first, through other partitions. Their rows stay.
    fn truncate(&self, transaction: &mut Transaction, position: &Position) -> Result<u64> {
        if position.text.is_some()
            && self.last_positions(&[])?.get(TRUNCATE).is_some_and(|last| last.text >= position.text)
        {
            return Ok(1);
        }
        let mut later = std::collections::HashSet::new();
        if let Some(text) = &position.text {
            for batch in
                self.positions.scan().select(["key"]).filter(col("position").gt(text.as_str())).read()?
            {
                later.extend(hidden::rows(&batch?).map(|row| row.text("key")));
            }
        }
        if later.is_empty() {
            transaction.truncate(&self.table)?;
        } else {
            let names = self.table.primary_key().map(|(names, _)| names).unwrap_or_default();
            let earlier = self.table.scan().select(names).read()?.map(|keys| {
                let keys = keys?;
                let goes: Vec<bool> =
                    Self::key_texts(&keys)?.iter().map(|key| !later.contains(key)).collect();
                Ok(arrow::compute::filter_record_batch(&keys, &goes.into())?)
            });
            transaction.delete_keys(self.table.name(), earlier.collect::<Result<Vec<_>>>()?)?;
        }
        self.note_positions(transaction, [(TRUNCATE, position)].into_iter()).map(|()| 0)
    }
}
