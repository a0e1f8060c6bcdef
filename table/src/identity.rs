//! The numbers of identity columns. They are taken in small commits of their own, so writers never conflict over
//! them, and those of a write that fails stay unused.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use lakebed_format::convert::convert;
use lakebed_format::{Error, ErrorKind, Identity, Result, limits};
use lakebed_txlog::{Action, Proposal};

use crate::Table;

const MAX_RACES: usize = 1000;
const MAX_PLACES: u64 = (1 << limits::COUNT) - 1;

/// Numbers the rows of one writer. Place 0 of a counter is the identity's start, place 1 the next number, and so on.
pub(crate) struct Numbering {
    table: Table,
    identity: Identity,
    /// The places that it has taken and not used.
    free: Range<u64>,
    /// How many it has used.
    used: u64,
    /// All places below this one are taken, by this writer or by others.
    known: u64,
}

impl Numbering {
    pub fn new(table: &Table, identity: &Identity) -> Self {
        let known = table.snapshot.log.application_sequence(&identity.counter).unwrap_or(0);
        Self { table: table.clone(), identity: identity.clone(), free: 0..0, used: 0, known }
    }

    /// `column` with a new number for each NULL. The counter moves past the numbers that are there.
    pub fn fill(&mut self, column: &ArrayRef) -> Result<ArrayRef> {
        let Identity { start, step, .. } = self.identity;
        let [start, step] = [start, step].map(i128::from);
        let given = convert(column, &DataType::Int64)?;
        let given = given.as_primitive::<Int64Type>();
        let end_of = |number: i64| {
            let distance = (i128::from(number) - start) * step.signum();
            (distance.div_euclid(step.abs()) + 1).clamp(0, i128::from(MAX_PLACES)) as u64
        };
        let floor = given.iter().flatten().map(end_of).max().unwrap_or(0);
        self.free.start = self.free.start.max(floor.min(self.free.end));
        let lacking = (column.null_count() as u64).saturating_sub(self.free.end - self.free.start);
        let mut taken = 0..0;
        if lacking > 0 || floor > self.known {
            // A long write takes ever larger lots, so that it needs few commits.
            taken = self.take(floor, if lacking > 0 { lacking.max(self.used) } else { 0 })?;
        }
        self.used += column.null_count() as u64;
        let free = &mut self.free;
        let mut next = || {
            let place = free.next().or_else(|| taken.next())?;
            i64::try_from(start + step * i128::from(place)).ok()
        };
        let numbers = given.iter().map(|number| number.or_else(&mut next)).collect::<Option<Vec<i64>>>();
        if lacking > 0 {
            self.free = taken;
        }
        numbers
            .and_then(|numbers| {
                convert(&(Arc::new(Int64Array::from(numbers)) as ArrayRef), column.data_type()).ok()
            })
            .ok_or_else(used_up)
    }

    /// Takes `count` places, none of which is below `floor`.
    fn take(&mut self, floor: u64, count: u64) -> Result<Range<u64>> {
        let (lake, counter) = (self.table.lake(), &self.identity.counter);
        for _ in 0..MAX_RACES {
            lake.resources.cancellation.check()?;
            let head = lake.log.latest()?;
            let seen = head.application_sequence(counter).unwrap_or(0);
            let places = seen.max(floor)..seen.max(floor) + count;
            if places.end > MAX_PLACES {
                return Err(used_up());
            }
            if places.end == seen {
                self.known = seen;
                return Ok(places);
            }
            let application = counter.clone();
            let progress = Action::Progress { application: application.clone(), sequence: places.end };
            let is_unmoved = move |head: &lakebed_txlog::Snapshot| {
                let is_unmoved = head.application_sequence(&application).unwrap_or(0) == seen;
                is_unmoved
                    .then(Vec::new)
                    .ok_or_else(|| Error::new(ErrorKind::Conflict, "the counter has moved"))
            };
            let proposal = Proposal::new(head.version(), "TAKE IDENTITY", vec![progress]);
            match lake.log.commit(Proposal {
                user: lake.user.clone(),
                writes: Box::new(is_unmoved),
                ..proposal
            }) {
                Ok(committed) if committed.is_new() => {
                    self.known = places.end;
                    return Ok(places);
                }
                // Whatever became of that commit, none of the write's rows is committed.
                Err(error) if !matches!(error.kind(), ErrorKind::Conflict | ErrorKind::OutcomeUnknown) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        Err(Error::new(ErrorKind::Conflict, format!("other writers came first {MAX_RACES} times; try again")))
    }
}

fn used_up() -> Error {
    Error::invalid("the numbers of its identity are used up")
}
