//! Tells updates from inserts and deletes, and nets them, by the ids of the rows.

use std::collections::BTreeMap;

use lakebed_format::{Result, lineage};

use super::events::Event;
use super::{ChangeKind, ChangeMode, Part};
use crate::Table;
use crate::rows::{Addresses, RowSet, numbers};

const WENT: usize = 0;
const CAME: usize = 1;
/// About what the sightings of one id take. So many ids as fit a quarter of the memory limit are paired at a time.
const BYTES_PER_ID: usize = 3 * size_of::<Sighting>();

/// A row, as an event took it out or put it in. They sort into the story of each id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Sighting {
    id: u64,
    event: usize,
    side: usize,
    /// The same id with the same version is the same values.
    changed: u64,
    address: u64,
}

/// Calls `visit` for each row on one side of `events`.
fn sight(table: &Table, events: &[Event], side: usize, mut visit: impl FnMut(Sighting)) -> Result<()> {
    let fields = [lineage::ROW_ID, lineage::CHANGED, lineage::ADDRESS].map(lineage::field);
    // One scan reads all events' rows in order, so their counts say whose a row is.
    let files: Vec<_> = events.iter().flat_map(|event| event.rows[side].lake_files()).collect();
    let mut owners = events
        .iter()
        .enumerate()
        .flat_map(|(event, Event { rows, .. })| (0..rows[side].count()).map(move |_| event));
    for batch in table.read(&files, &fields)? {
        let batch = batch?;
        let [id, changed, address] = [0, 1, 2].map(|column| numbers(batch.column(column)));
        for (row, event) in (0..id.len()).zip(&mut owners) {
            visit(Sighting { id: id[row], event, side, changed: changed[row], address: address[row] });
        }
    }
    Ok(())
}

/// The ids of the rows that both went and came.
fn paired_ids(table: &Table, events: &[Event]) -> Result<Addresses> {
    let (mut went, mut both) = (Addresses::new(), Addresses::new());
    if [WENT, CAME].iter().all(|side| events.iter().any(|event| event.rows[*side].count() > 0)) {
        sight(table, events, WENT, |row| _ = went.insert(row.id))?;
        sight(table, events, CAME, |row| _ = went.contains(row.id) && both.insert(row.id))?;
    }
    Ok(both)
}

/// What the sightings of one id come to: those that are given, each with its kind and event.
fn judge(story: &[Sighting], mode: ChangeMode, mut give: impl FnMut(Sighting, ChangeKind, usize)) {
    let mut compare = |steps: &[Sighting]| {
        let (first, last) = (steps[0], steps[steps.len() - 1]);
        match (first.side == WENT, last.side == CAME) {
            (true, true) if first.changed == last.changed => {}
            (true, true) => {
                give(first, ChangeKind::UpdateBefore, last.event);
                give(last, ChangeKind::UpdateAfter, last.event);
            }
            (true, false) => give(first, ChangeKind::Delete, last.event),
            (false, true) => give(last, ChangeKind::Insert, last.event),
            (false, false) => {}
        }
    };
    let events = story.chunk_by(|a, b| a.event == b.event);
    if mode != ChangeMode::Standard {
        return events.for_each(compare);
    }
    // A restore may only move a row to the file that it was in before.
    let mut changes = events.filter(|steps| !matches!(steps, [went, came] if went.changed == came.changed));
    if let Some(first) = changes.next() {
        compare(&[
            first[0],
            changes.next_back().unwrap_or(first).iter().copied().next_back().unwrap_or(first[0]),
        ]);
    }
}

pub(super) fn parts(table: &Table, mut events: Vec<Event>, mode: ChangeMode) -> Result<Vec<Part>> {
    let (paired, mut parts) = (paired_ids(table, &events)?, BTreeMap::<(usize, ChangeKind), RowSet>::new());
    let (mut ids, ids_at_once) =
        (paired.iter(), (table.lake().resources.memory.limit_bytes() / 4 / BYTES_PER_ID).max(1));
    while let Some(first) = ids.next() {
        let (range, mut sightings) = (first..=ids.nth(ids_at_once).unwrap_or(u64::MAX), Vec::new());
        for side in [WENT, CAME] {
            sight(table, &events, side, |row| {
                sightings.extend((range.contains(&row.id) && paired.contains(row.id)).then_some(row))
            })?;
        }
        sightings.sort_unstable();
        for story in sightings.chunk_by(|a, b| a.id == b.id) {
            judge(story, mode, |row, kind, event| {
                if let Some((entry, position)) = events[row.event].rows[row.side].take(row.address) {
                    parts.entry((event, kind)).or_default().of_file(entry).insert(position);
                }
            });
            story.iter().for_each(|row| _ = events[row.event].rows[row.side].take(row.address));
        }
    }
    for (event, Event { rows, .. }) in events.iter().enumerate() {
        for (rows, kind) in rows.iter().zip([ChangeKind::Delete, ChangeKind::Insert]) {
            parts.entry((event, kind)).or_default().extend(rows);
        }
    }
    parts.retain(|_, rows| rows.count() > 0);
    let part = |((event, kind), rows): ((usize, _), _)| Part {
        version: events[event].version,
        time_micros: events[event].time_micros,
        kind,
        rows,
        conflicts: false,
    };
    Ok(parts.into_iter().map(part).collect())
}
