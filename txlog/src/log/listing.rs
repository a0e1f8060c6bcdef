//! Follows the log in a bucket. One listing shows that nothing is new, and one more round trip fetches what is.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::store::{Bucket, Entry, both, for_each};
use lakebed_format::{Error, Result, lock};

use super::Reading;
use crate::anchor::Witness;
use crate::layout::{self, RECORDS, missing, record_path};
use crate::record::{decode_record, read_record};
use crate::snapshot::apply::replay;
use crate::{Log, Snapshot, Version};

/// Stores give so many entries in one reply.
const MAX_ENTRIES: usize = 1000;
/// Without a witness a listing starts so many versions early, to find the record that has the snapshot's version.
const LOOK_BACK: u64 = 64;
/// With more new records, the newest checkpoint is the shorter way.
const FAR_RECORDS: usize = 64;
/// So many records are in memory at a time.
const MAX_FETCHED_RECORDS: usize = 128;

/// The end of the log, as one request saw it.
pub(super) struct Listing {
    /// No record before this version was asked for.
    first: Version,
    records: BTreeMap<Version, Entry>,
    /// Whether there may be later records.
    is_cut_short: bool,
}

impl Snapshot {
    pub(super) fn witness(&self) -> Option<Witness> {
        self.anchor.as_ref()?.witness()
    }
}

impl Listing {
    fn after(&self, version: Version) -> impl Iterator<Item = (&Version, &Entry)> {
        self.records.range(version.next()..)
    }

    /// The record that has `version`, if it is listed.
    pub fn witness_of(&self, version: Version) -> Option<Witness> {
        self.records.range(..=version).next_back().map(|(first, entry)| (*first, entry.clone()))
    }

    /// Whether it has the witness of `snapshot` as that was before.
    pub fn continues(&self, snapshot: &Snapshot) -> bool {
        snapshot.witness().is_some_and(|witness| self.records.get(&witness.0) == Some(&witness.1))
    }

    /// Whether no record comes after `version`.
    pub fn ends_by(&self, version: Version) -> bool {
        !self.is_cut_short && self.after(version).next().is_none()
    }

    /// Whether it has every record that follows `version`, up to its own last one.
    pub fn covers(&self, version: Version) -> bool {
        self.first <= version.next() && (!self.is_cut_short || self.after(version).next().is_some())
    }

    pub fn is_far_ahead_of(&self, version: Version) -> bool {
        self.is_cut_short || self.after(version).nth(FAR_RECORDS).is_some()
    }
}

impl Log {
    /// Lists the log from the last record of `snapshot` on.
    pub(super) fn list_since(&self, bucket: &dyn Bucket, snapshot: &Snapshot) -> Result<Listing> {
        match snapshot.witness() {
            Some((first, _)) => self.list_from(bucket, first),
            None => self.list_around(bucket, snapshot.version()),
        }
    }

    /// Lists the log from a little before `version` on.
    pub(super) fn list_around(&self, bucket: &dyn Bucket, version: Version) -> Result<Listing> {
        self.list_from(bucket, Version(version.0.saturating_sub(LOOK_BACK)))
    }

    fn list_from(&self, bucket: &dyn Bucket, first: Version) -> Result<Listing> {
        // The bare number sorts just before the record's name, and the notices of writers after all records.
        let entries = bucket.entries_after(RECORDS, &format!("{:020}", first.0), MAX_ENTRIES)?;
        let now_micros = self.store.environment().now_micros();
        lock(&self.board).update(&entries, now_micros);
        let is_cut_short = entries
            .get(MAX_ENTRIES - 1)
            .is_some_and(|last| last.name.starts_with(|c: char| c.is_ascii_digit()));
        let numbered = |entry: Entry| Some((layout::version_in(&entry.name, ".commit")?, entry));
        Ok(Listing { first, records: entries.into_iter().filter_map(numbered).collect(), is_cut_short })
    }

    /// Applies some of the records that `listing` has after `snapshot`.
    pub(super) fn replay_listed(
        &self,
        bucket: &dyn Bucket,
        listing: &Listing,
        snapshot: &mut Arc<Snapshot>,
    ) -> Reading {
        let (store, start) = (&*self.store, snapshot.version());
        let wanted: Vec<_> = listing.after(start).take(MAX_FETCHED_RECORDS).collect();
        if wanted.is_empty() && listing.is_cut_short {
            let message =
                format!("{}/{RECORDS} has over {MAX_ENTRIES} files that are no records", store.location());
            return Reading { is_at_end: Err(Error::invalid(message)), floor: None };
        }
        let last = wanted.last().map_or(start, |(first, _)| **first);
        // A VACUUM leaves its own record, so the last record of a listing is never a stalled writer's. Nor are those
        // that lead to it.
        let needs_floor = !(listing.continues(snapshot) && listing.ends_by(last));
        let fetch = || for_each(store, &wanted, |(first, _)| bucket.read_tagged(&record_path(**first)));
        let (fetched, floor) = match needs_floor {
            true => both(store, fetch, || layout::floor(store).ok()),
            false => (fetch(), Some(Version(0))),
        };
        let mut is_as_listed = false;
        let is_at_end = fetched.and_then(|fetched| {
            let as_listed = wanted.iter().zip(fetched).filter_map(|((first, entry), found)| {
                found.filter(|(_, tag)| *tag == entry.tag).map(|(frame, _)| (**first, frame))
            });
            let mut frames: BTreeMap<_, _> = as_listed.collect();
            is_as_listed = frames.len() == wanted.len();
            while snapshot.version() < last {
                let next = snapshot.version().next();
                let record = match frames.remove(&next) {
                    Some(frame) => decode_record(store, next, frame)?,
                    None => {
                        is_as_listed = false;
                        read_record(store, next)?.ok_or_else(|| missing(store, next))?
                    }
                };
                replay(Arc::make_mut(snapshot), record)?;
            }
            // A stalled writer's record of several transactions may reach past the name of the last one.
            is_as_listed &= frames.is_empty();
            Ok(listing.ends_by(snapshot.version()))
        });
        // What is known of the floor holds for the records as they were listed, and for no others.
        Reading { floor: floor.filter(|_| is_as_listed && is_at_end.is_ok()), is_at_end }
    }
}
