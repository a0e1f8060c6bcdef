//! Puts the next record, and finds out whether it has become part of the log.

use std::fmt::Display;

use lakebed_format::store::{Bucket, Put, Store};
use lakebed_format::{Error, ErrorKind, Result, lock};

use crate::anchor::Anchor;
use crate::layout::{self, record_path};
use crate::record::{Record, Transaction, read_record};
use crate::{Log, Snapshot, Version};

const MAX_PUTS: u32 = 4;
/// In a bucket, a listing that is no older stands for the look at the record before. Another listing follows the put.
const WITNESSED_MICROS: i64 = 1_000_000;

/// What became of a record that was put.
enum Verdict {
    /// It is part of the log.
    Won,
    Lost,
    /// It was put into another copy of the lake, which has taken the place of ours.
    Misplaced,
}

impl Log {
    /// Puts `record` after `previous`, and gives its anchor if it is now part of the log.
    pub(super) fn append(&self, previous: &Snapshot, record: &Record) -> Result<Option<Anchor>> {
        let (first, bytes) = (&record.transactions[0], record.encode()?);
        let path = record_path(first.version);
        // A free name shows only that nobody came first, and not that the record before it is there.
        let is_witnessed = previous.witness().is_some() && self.has_seen_end_within(WITNESSED_MICROS);
        if !is_witnessed && !self.is_anchored(previous)? {
            return Ok(None);
        }
        let bucket = self.store.as_bucket();
        if bucket.is_some() {
            let now_micros = self.store.environment().now_micros();
            lock(&self.board).expect(&path, now_micros);
        }
        let Some(has_won) = put(&*self.store, record, &bytes)? else { return Ok(None) };
        let anchor = Anchor::new(path.clone(), &bytes);
        let settle = || match bucket.filter(|_| has_won) {
            Some(bucket) => self.settle_by_listing(bucket, previous, record, &anchor),
            None => self.settle_by_floor(layout::floor(&*self.store)?, record, has_won),
        };
        let doubt = |cause: &dyn Display| unknown(format_args!("version {}", first.version), cause);
        let verdict = (1..MAX_PUTS).fold(settle(), |outcome, _| outcome.or_else(|_: Error| settle()));
        match verdict.map_err(|cause| doubt(&cause))? {
            Verdict::Won => Ok(Some(anchor)),
            Verdict::Lost => Ok(None),
            Verdict::Misplaced => {
                self.store.delete(&path).map_err(|cause| doubt(&cause))?;
                Err(self.replaced(previous.version()))
            }
        }
    }

    /// The verdict on a record that we have created in a bucket. It gives `anchor` its witness.
    fn settle_by_listing(
        &self,
        bucket: &dyn Bucket,
        previous: &Snapshot,
        record: &Record,
        anchor: &Anchor,
    ) -> Result<Verdict> {
        let (first, listing) = (&record.transactions[0], self.list_since(bucket, previous)?);
        let own = listing.witness_of(first.version).filter(|(version, _)| *version == first.version);
        let is_last = own.is_some() && listing.ends_by(first.version);
        // Had the name been free because its record was trimmed, the record of that VACUUM would come later.
        if listing.continues(previous) && is_last {
            anchor.set_witness(own);
            self.note_end_seen();
            return Ok(Verdict::Won);
        }
        self.forget_end_seen();
        let is_unanchored = is_last && !listing.continues(previous) && !self.is_anchored(previous)?;
        let floor = layout::floor(&*self.store)?;
        if is_unanchored && previous.witness().is_some_and(|(version, _)| floor < version) {
            return Ok(Verdict::Misplaced);
        }
        anchor.set_witness(own.filter(|_| floor < first.version));
        self.settle_by_floor(floor, record, true)
    }

    /// The verdict on a record whose put `has_won`, or may have, by the `floor` that was found afterwards.
    fn settle_by_floor(&self, floor: Version, record: &Record, has_won: bool) -> Result<Verdict> {
        if floor < record.transactions[0].version {
            return Ok(if has_won { Verdict::Won } else { Verdict::Lost });
        }
        // The name may have been free only because its record was trimmed. A rival's may have had the same offers.
        let latest = self.latest()?;
        for Transaction { id, version, time_micros, .. } in &record.transactions {
            let moment = latest.last_moment(|moment| moment.version <= *version)?;
            let moment = moment
                .filter(|moment| moment.version == *version || latest.version() < *version)
                .ok_or_else(|| Error::expired("it is no longer retained"))?;
            if (moment.id, moment.time_micros) != (id.tail(), *time_micros) {
                return Ok(Verdict::Lost);
            }
        }
        Ok(Verdict::Won)
    }
}

/// Whether the record at this one's version is this one, or none if it never can have been. A put
/// whose reply is lost is repeated: then one of the puts wins, or another writer's has.
pub(super) fn put(store: &dyn Store, record: &Record, bytes: &[u8]) -> Result<Option<bool>> {
    let Transaction { id, version, .. } = record.transactions[0];
    let path = record_path(version);
    let mut doubt: Option<Error> = None;
    for _ in 0..MAX_PUTS {
        let outcome = store.put_if_absent(&path, bytes).and_then(|outcome| match outcome {
            Put::Exists if doubt.is_some() => {
                Ok(Some(read_record(store, version)?.is_some_and(|found| found.transactions[0].id == id)))
            }
            _ => Ok((outcome == Put::Created).then_some(true)),
        });
        // Another writer's record settles it without a put that gets through. Our own may not be durable yet.
        let is_lost = || {
            read_record(store, version)
                .is_ok_and(|found| found.is_some_and(|found| found.transactions[0].id != id))
        };
        // Once the log is trimmed past the version, no further put can count, and the history decides.
        let is_trimmed = || layout::floor(store).is_ok_and(|floor| floor >= version);
        match outcome {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown && (is_trimmed() || is_lost()) => {
                return Ok(Some(false));
            }
            Err(error) if doubt.is_some() || error.kind() == ErrorKind::OutcomeUnknown => doubt = Some(error),
            settled => return settled,
        }
    }
    Err(unknown(format_args!("version {version}"), &doubt.map(|error| error.to_string()).unwrap_or_default()))
}

/// The error of a commit that may have become `version`.
pub(super) fn unknown(version: impl Display, cause: &dyn Display) -> Error {
    let message = format!(
        "outcome unknown: {version} may be this commit; look at the history before trying again ({cause})"
    );
    Error::new(ErrorKind::OutcomeUnknown, message)
}
