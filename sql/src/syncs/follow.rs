//! A sync that follows the log of its source.
//!
//! While any table is being copied, no change is applied. Once all copies are complete, one commit applies the log up to
//! the last of their snapshots and puts them in place. So users always see all tables as of one moment.

use std::time::Duration;

use lakebed_connect::changes::{ChangeSource, ChangeStream, Description, Event, Position, TableSnapshot};
use lakebed_connect::values::Value;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_table::engine::{EngineLake, EngineTable, EngineTransaction};
use lakebed_txlog::{LogPosition, ObjectId};

use super::changes::{Changes, Incomplete};
use super::reconcile::{Differences, as_stored, obstacle, shape_of};
use super::state::{Phase, Stage};
use super::step::Step;
use super::{Outcome, Settings};
use crate::loading::named;
use crate::output::counted;

/// A batch ends at the first boundary after this long, even if the log has more.
const BATCH_MICROS: i64 = 1_000_000;
/// One wait for an event. A batch also ends after so many waits in a row between transactions.
const WAIT: Duration = Duration::from_millis(100);
const MAX_IDLE_WAITS: u32 = 10;
/// Changes are written into the transaction once they take this much memory.
const MAX_HELD_BYTES: usize = 32 << 20;
/// A position that has moved with no change for us is committed so often, which lets the source free its log.
const IDLE_COMMIT_MICROS: i64 = 5_000_000;
/// Even where nothing moves, a commit says so often that the sync is alive.
pub(super) const HEARTBEAT_MICROS: i64 = 60_000_000;

/// The connections of one runner. They are dropped after any failure, and when another runner has committed.
pub(super) struct Follower {
    source: Box<dyn ChangeSource>,
    /// Whether the source has been told which tables are wanted.
    is_published: bool,
    /// The snapshot of the table that is being copied.
    snapshot: Option<Box<dyn TableSnapshot>>,
    live: Option<Live>,
}

struct Live {
    stream: Box<dyn ChangeStream>,
    tables: Vec<Followed>,
    /// How far the stream has been read.
    position: Position,
}

struct Followed {
    name: String,
    changes: Changes,
    /// Before this offset, its copy may be ahead of the log.
    blurred_until: u64,
}

#[derive(Default)]
struct Batch {
    rows: u64,
    /// Whether any table has changed.
    has_changes: bool,
    is_awaited: bool,
    last_commit_micros: Option<i64>,
    /// A table that must be copied again. The batch is then of no use.
    invalid: Option<String>,
}

fn stored(position: &Position) -> LogPosition {
    LogPosition { offset: position.offset, log: position.log.clone() }
}

impl Follower {
    pub fn new(source: Box<dyn ChangeSource>) -> Self {
        Self { source, is_published: false, snapshot: None, live: None }
    }

    pub fn step(&mut self, step: &mut Step<'_>, settings: &Settings, is_urgent: bool) -> Result<Outcome> {
        if step.definition.progress.position.is_none() {
            self.source.check()?;
            step.definition.progress.position = Some(stored(&self.source.start()?));
            Vec::from_iter(step.states.all().keys().cloned())
                .iter()
                .try_for_each(|name| step.set_phase(name, Phase::Waiting))?;
        }
        if !self.is_published {
            let differences = step.differences(&mut *self.source)?;
            return self.reconcile(step, differences);
        }
        let is_uncopied =
            |phase: &Phase| matches!(phase, Phase::Waiting | Phase::Staged(Stage { cursor: Some(_), .. }));
        let uncopied = step
            .states
            .all()
            .iter()
            .find(|(_, state)| is_uncopied(&state.phase))
            .map(|(name, _)| name.clone());
        let outcome = match &uncopied {
            Some(name) => {
                self.copy_part(step, name, settings).map_err(|error| error.within(format!("table {name}")))
            }
            None => self.follow(step, is_urgent),
        };
        // What looks like a fault may be a change of definition that the sync has not heard of yet.
        match outcome {
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotFound) => {
                let differences = step.differences(&mut *self.source)?;
                let is_explained = differences.matter_to(step);
                Err(if is_explained { Error::new(ErrorKind::Conflict, error.to_string()) } else { error })
            }
            outcome => outcome,
        }
    }

    /// Ends its streams and snapshots.
    pub fn into_source(self) -> Box<dyn ChangeSource> {
        self.source
    }

    /// Tells the source what has been committed.
    pub fn acknowledge(&mut self, position: &LogPosition) -> Result<()> {
        let position = Position { offset: position.offset, log: position.log.clone() };
        self.live.iter_mut().try_for_each(|live| live.stream.acknowledge(&position))
    }

    fn reconcile(&mut self, step: &mut Step<'_>, differences: Differences) -> Result<Outcome> {
        (self.snapshot, self.live) = (None, None);
        step.reconcile(&differences)?;
        // PostgreSQL refuses to update a published table that has no key, so such a table leaves the publication.
        let is_blocked = |name: &String| differences.obstacles.iter().any(|(own, _)| own == name);
        let wanted = step
            .states
            .all()
            .iter()
            .filter(|(name, state)| !matches!(state.phase, Phase::Gone) && !is_blocked(name));
        self.source.publish(&Vec::from_iter(wanted.map(|(name, _)| name.as_str())))?;
        self.is_published = true;
        Ok(differences
            .obstacles
            .into_iter()
            .next()
            .map_or(Outcome::HasMore, |(_, obstacle)| Outcome::Blocked(obstacle)))
    }

    fn copy_part(&mut self, step: &mut Step<'_>, name: &str, settings: &Settings) -> Result<Outcome> {
        let context = step.planner.context.clone();
        step.source()?.check_reading(&step.definition.schema, name)?;
        let mut snapshot = self.snapshot.take().map_or_else(|| self.source.snapshot(name, &context), Ok)?;
        obstacle(&step.definition.schema, snapshot.description()).map_or(Ok(()), Err)?;
        let (description, offset) = (as_stored(snapshot.description().clone()), snapshot.offset());
        let shape = shape_of(&description);
        let mut stage = match &step.states.all()[name].phase {
            Phase::Staged(stage) if stage.description == description => stage.clone(),
            _ => {
                step.set_phase(name, Phase::Waiting)?;
                let table = step.new_stage(name, &shape)?.object().id;
                Stage { table, description, from: offset, until: offset, cursor: None }
            }
        };
        (stage.from, stage.until) = (stage.from.min(offset), stage.until.max(offset));
        let (rows, cursor) = snapshot.part(stage.cursor.as_deref(), settings.part_bytes, &context)?;
        let (table, rows) = (step.table(stage.table)?, named(rows, &shape.fields));
        // A row that has moved between two snapshots may be in a part of each.
        let count = match stage.from == stage.until {
            true => step.append(&table, rows)?,
            false => step.transaction.upsert_keeping(&table, rows, &[])?,
        };
        step.definition.progress.rows += count;
        step.notes.push(format!("{} of {name} copied", counted(count, "row")));
        self.snapshot = cursor.is_some().then_some(snapshot);
        step.states.edit(name).phase = Phase::Staged(Stage { cursor, ..stage });
        Ok(Outcome::HasMore)
    }

    fn open_stream(&mut self, step: &Step<'_>) -> Result<Live> {
        let (mut tables, mut described) = (Vec::new(), Vec::<(Description, u64)>::new());
        for (name, state) in step.states.all() {
            let (table, description, from, until): (ObjectId, _, _, _) = match (&state.phase, state.table) {
                (Phase::Staged(stage), _) => (stage.table, &stage.description, stage.from, stage.until),
                (Phase::Following { description, from }, Some(table)) => (table, description, *from, *from),
                _ => continue,
            };
            let blurred_until = if from < until { until } else { 0 };
            tables.push(Followed {
                name: name.clone(),
                changes: Changes::new(table, description),
                blurred_until,
            });
            described.push((description.clone(), from));
        }
        let LogPosition { offset, log } = step.definition.progress.position.clone().unwrap_or_default();
        // The log before the oldest snapshot is of no use, and the source may no longer have it.
        let position =
            Position { offset: described.iter().map(|(_, from)| *from).min().unwrap_or(0).max(offset), log };
        Ok(Live { stream: self.source.stream(&position, described)?, tables, position })
    }

    fn follow(&mut self, step: &mut Step<'_>, is_urgent: bool) -> Result<Outcome> {
        let lake = step.planner.catalog.lake().clone();
        let (asked_micros, head) = (lake.now_micros(), self.source.head()?);
        let stages = step.states.all().iter().filter_map(|(name, state)| match &state.phase {
            Phase::Staged(stage) => Some((name.clone(), stage.clone())),
            _ => None,
        });
        let stages = Vec::from_iter(stages);
        let mut live = self.live.take().map_or_else(|| self.open_stream(step), Ok)?;
        let savepoint = step.transaction.savepoint();
        let batch = live.read(step, head, stages.iter().map(|(_, stage)| stage.until).max().unwrap_or(0))?;
        let (progress, is_caught_up) = (&step.definition.progress, live.position.offset >= head);
        let quiet_micros = asked_micros - progress.synced_micros.unwrap_or(i64::MIN / 2);
        let has_moved = progress.position.as_ref().is_some_and(|own| own.offset < live.position.offset);
        let is_due = batch.has_changes
            || !stages.is_empty()
            || step.definition.error.is_some()
            || (has_moved && (is_urgent || batch.is_awaited || quiet_micros > IDLE_COMMIT_MICROS))
            || (is_caught_up && quiet_micros > HEARTBEAT_MICROS);
        let outcome = if is_caught_up { Outcome::Done } else { Outcome::HasMore };
        if !is_due {
            self.live = Some(live);
            return Ok(outcome);
        }
        let mut differences = step.differences(&mut *self.source)?;
        differences.to_copy.extend(batch.invalid);
        if !(differences.to_copy.is_empty() && differences.obstacles.is_empty()) {
            step.transaction.roll_back_to(&savepoint);
            return self.reconcile(step, differences);
        }
        for (name, Stage { table, description, from, .. }) in stages.iter().cloned() {
            step.publish(&name, &step.table(table)?, &shape_of(&description))?;
            step.states.edit(&name).phase = Phase::Following { description, from };
        }
        let progress = &mut step.definition.progress;
        let synced_micros = if is_caught_up {
            Some(asked_micros)
        } else {
            batch.last_commit_micros.map(|own| own.min(asked_micros))
        };
        progress.synced_micros = synced_micros.max(progress.synced_micros);
        progress.lag_micros = lake.now_micros() - progress.synced_micros.unwrap_or(asked_micros);
        (progress.position, progress.rows) = (Some(stored(&live.position)), progress.rows + batch.rows);
        step.notes.extend((batch.rows > 0).then(|| format!("{} applied", counted(batch.rows, "change"))));
        step.reconcile(&differences)?;
        // The stream has the tables as they were when it was opened, so a new one follows this commit.
        self.live = (!step.states.has_changed()).then_some(live);
        Ok(if self.live.is_some() { outcome } else { Outcome::HasMore })
    }
}

impl Live {
    /// Applies whole transactions until the log is read up to `head` or the batch has taken long enough, but at least up to
    /// the offset `needed`.
    fn read(&mut self, step: &mut Step<'_>, head: u64, needed: u64) -> Result<Batch> {
        let lake = step.planner.catalog.lake().clone();
        let (start_micros, mut batch) = (lake.now_micros(), Batch::default());
        let (mut held_bytes, mut idle_waits, mut is_at_boundary) = (0, 0, true);
        loop {
            let is_caught_up = is_at_boundary && self.position.offset >= head.max(needed);
            // A source that is about to shut down says so in its stream, even where it has no changes.
            if is_caught_up && (batch.has_changes || idle_waits > 0) {
                break;
            }
            let event = self.stream.next(if is_caught_up { Duration::ZERO } else { WAIT })?;
            idle_waits = if event.is_none() { idle_waits + 1 } else { 0 };
            let (table, applied) = match event {
                None | Some(Event::Boundary { .. }) => {
                    step.planner.context.resources.cancellation.check()?;
                    if let Some(Event::Boundary { position, commit_micros, is_awaited }) = event {
                        (self.position, is_at_boundary) = (position, true);
                        batch.last_commit_micros = commit_micros.or(batch.last_commit_micros);
                        batch.is_awaited |= is_awaited;
                    }
                    let is_long =
                        idle_waits >= MAX_IDLE_WAITS || lake.now_micros() - start_micros > BATCH_MICROS;
                    if is_at_boundary && self.position.offset >= needed && (is_long || is_caught_up) {
                        break;
                    }
                    continue;
                }
                Some(Event::Put { table, row, old_key }) => {
                    held_bytes += row.iter().map(Value::size_bytes).sum::<usize>();
                    let Followed { changes, blurred_until, .. } = &mut self.tables[table];
                    batch.rows += 1;
                    (
                        table,
                        changes.put(step.transaction, row, old_key, self.position.offset < *blurred_until)?,
                    )
                }
                Some(Event::Delete(table, key)) => {
                    held_bytes += 2 * key.iter().map(Value::size_bytes).sum::<usize>();
                    batch.rows += 1;
                    self.tables[table].changes.set(key, None);
                    (table, Ok(()))
                }
                Some(Event::Truncate(table)) => {
                    (table, Ok(self.tables[table].changes.truncate(step.transaction)?))
                }
                Some(Event::Invalidated(table)) => (table, Err(Incomplete)),
            };
            (is_at_boundary, batch.has_changes) = (false, true);
            batch.invalid = applied.err().map(|_| self.tables[table].name.clone());
            if batch.invalid.is_none() && held_bytes > MAX_HELD_BYTES {
                (batch.invalid, held_bytes) = (self.flush(step)?, 0);
            }
            if batch.invalid.is_some() {
                return Ok(batch);
            }
        }
        Ok(Batch { invalid: self.flush(step)?, ..batch })
    }

    /// Writes the changes so far. It returns the name of a table that must be copied again, if there is one.
    fn flush(&mut self, step: &mut Step<'_>) -> Result<Option<String>> {
        for Followed { name, changes, .. } in &mut self.tables {
            step.planner.context.resources.cancellation.check()?;
            if changes
                .flush(step.transaction)
                .map_err(|error| error.within(format!("table {name}")))?
                .is_err()
            {
                return Ok(Some(name.clone()));
            }
        }
        Ok(None)
    }
}
