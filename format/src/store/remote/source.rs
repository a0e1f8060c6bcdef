//! Reads an object in [extents](super::extent), and decides how much each request asks for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use object_store::{GetOptions, ObjectMeta};

use super::disk::{BLOCK_BYTES, PartialCopy};
use super::extent::Extent;
use super::{Object, network};
use crate::store::{Lease, Source, changed_while_read, check_range, with_crcs};
use crate::{Error, ErrorKind, Result, lock};

/// An object up to this length is fetched whole.
pub(super) const SMALL_BYTES: u64 = 1 << 20;
/// A request costs about as much as so many bytes that nobody wants.
const MAX_GAP_BYTES: u64 = 512 << 10;
const MAX_REQUEST_BYTES: u64 = 8 << 20;
/// A read of the end of an object takes one part in so many of it, where indexes and roots are.
const END_SHARE: u64 = 256;
const MAX_END_BYTES: u64 = 2 << 20;
/// Reads that follow each other are fetched as far ahead as they have come, up to this, in four requests.
const MAX_AHEAD_BYTES: u64 = 8 << 20;
/// So many such sequences are followed in one object, as its columns may be read side by side.
const MAX_SEQUENCES: usize = 64;

pub(super) struct RemoteSource {
    object: Object,
    size_bytes: u64,
    copy: Option<Arc<PartialCopy>>,
    /// What the object was when it was opened, if its owner may replace it.
    opened: Option<Arc<ObjectMeta>>,
    /// By their starts. Those that are alive and sound do not overlap.
    extents: Mutex<BTreeMap<u64, Weak<Extent>>>,
    /// What each sequence of reads has covered, the most recent last.
    sequences: Mutex<Vec<Range<u64>>>,
}

/// The extents that a range has, in order, and the parts of it that none has.
struct Coverage {
    extents: Vec<Arc<Extent>>,
    gaps: Vec<Range<u64>>,
}

fn coverage(known: &mut BTreeMap<u64, Weak<Extent>>, range: &Range<u64>) -> Coverage {
    let first = known.range(..=range.start).next_back().map_or(range.start, |(start, _)| *start);
    let (mut extents, mut gaps, mut next) = (Vec::new(), Vec::new(), range.start);
    let dead = known.extract_if(first..range.end, |_, extent| {
        let Some(extent) = extent.upgrade().filter(|extent| extent.is_sound()) else { return true };
        if extent.range.end > next {
            gaps.extend((next < extent.range.start).then(|| next..extent.range.start));
            next = extent.range.end;
            extents.push(extent);
        }
        false
    });
    dead.for_each(drop);
    gaps.extend((next < range.end).then_some(next..range.end));
    Coverage { extents, gaps }
}

/// `ranges` in order, joined where the gap between two is short, and no longer than they are.
fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    let (mut joined, mut last_bytes) = (Vec::<Range<u64>>::new(), 0);
    for range in ranges {
        let bytes = range.end - range.start;
        match joined.last_mut() {
            Some(last) if range.start <= last.end + MAX_GAP_BYTES.min(last_bytes + bytes) => {
                last.end = last.end.max(range.end);
            }
            _ => joined.push(range),
        }
        last_bytes = bytes;
    }
    joined
}

impl RemoteSource {
    /// A source of an object that never changes.
    pub fn new(object: Object, size_bytes: u64, copy: Option<PartialCopy>) -> Self {
        Self {
            object,
            size_bytes,
            copy: copy.map(Arc::new),
            opened: None,
            extents: Mutex::default(),
            sequences: Mutex::default(),
        }
    }

    /// A source whose reads fail once the object is another than `opened`. All its bytes may have come with that.
    pub fn replaceable(object: Object, opened: ObjectMeta, whole: Option<Bytes>) -> Self {
        let source = Self { opened: Some(Arc::new(opened.clone())), ..Self::new(object, opened.size, None) };
        if let Some(whole) = whole {
            let (extent, filler) = Extent::new(0..opened.size, false);
            filler.fill(Ok(whole));
            extent.linger();
            lock(&source.extents).insert(0, Arc::downgrade(&extent));
        }
        source
    }

    /// The blocks that are fetched for `range`.
    fn widened(&self, range: &Range<u64>) -> Range<u64> {
        match self.size_bytes <= SMALL_BYTES {
            true => 0..self.size_bytes,
            false => {
                range.start / BLOCK_BYTES * BLOCK_BYTES
                    ..self.size_bytes.min(range.end.next_multiple_of(BLOCK_BYTES))
            }
        }
    }

    /// Extents that have all of `blocks`, in no order. What is missing is asked for in requests of up to `request_bytes`.
    fn cover(&self, blocks: &Range<u64>, request_bytes: u64, is_leased: bool) -> Vec<Arc<Extent>> {
        let mut known = lock(&self.extents);
        let Coverage { mut extents, gaps } = coverage(&mut known, blocks);
        for gap in gaps {
            let length = gap.end - gap.start;
            let step = length.div_ceil(length.div_ceil(request_bytes)).next_multiple_of(BLOCK_BYTES);
            for start in gap.clone().step_by(step as usize) {
                let extent = self.request(start..gap.end.min(start + step), is_leased);
                if !is_leased {
                    extent.linger();
                }
                known.insert(start, Arc::downgrade(&extent));
                extents.push(extent);
            }
        }
        extents
    }

    fn request(&self, range: Range<u64>, is_leased: bool) -> Arc<Extent> {
        let (extent, filler) = Extent::new(range.clone(), is_leased);
        let (object, opened, copy) = (self.object.clone(), self.opened.clone(), self.copy.clone());
        let request = network::start(move |network| async move {
            // A read that waits already does not queue behind those that are wanted later.
            let permit = if is_leased { network.early_reads.acquire().await.ok() } else { None };
            let fetched = fetch(&object, range.clone(), opened.as_deref()).await;
            drop(permit);
            match (fetched, copy) {
                // The reader waits for the disk too, so that bytes cannot pile up before it.
                (Ok(bytes), Some(copy)) => network::in_background(move || {
                    copy.write(range.start, &bytes);
                    filler.fill(Ok(bytes));
                }),
                (outcome, _) => filler.fill(outcome),
            }
        });
        request.into_iter().for_each(|request| extent.set_request(request));
        extent
    }

    /// Asks for what follows `range`, if that continues earlier reads.
    fn read_ahead_of(&self, range: &Range<u64>) {
        let mut sequences = lock(&self.sequences);
        let continues =
            |read: &Range<u64>| range.start.abs_diff(read.end) <= BLOCK_BYTES && range.start >= read.start;
        let earlier = sequences.iter().rposition(continues).map(|place| sequences.remove(place));
        let read = earlier.as_ref().map_or(range.clone(), |read| read.start..read.end.max(range.end));
        if sequences.len() == MAX_SEQUENCES {
            sequences.remove(0);
        }
        sequences.push(read.clone());
        drop(sequences);
        if earlier.is_some() && read.end - read.start >= 2 * BLOCK_BYTES {
            let step = (2 * (read.end - read.start)).next_power_of_two().min(MAX_AHEAD_BYTES) / 4;
            let end = ((read.end / step + 4) * step).min(self.size_bytes);
            self.cover(&self.widened(&(read.end..end)), step.max(4 * BLOCK_BYTES), false);
        }
    }
}

async fn fetch(object: &Object, range: Range<u64>, opened: Option<&ObjectMeta>) -> Result<Bytes> {
    let explain = |error: Error| match (error.kind(), error.to_string().contains("416 Range Not Satisfiable"))
    {
        (ErrorKind::NotFound, _) => Error::gone(&object.url),
        (_, true) if opened.is_some() => changed_while_read(&object.url),
        (_, true) => Error::corrupt(format!("{} is truncated: it has no byte {}", object.url, range.start)),
        _ => error,
    };
    let options = GetOptions::new().with_range(Some(range.clone()));
    let (found, bytes) = object.get(options, range.end - range.start).await.map_err(explain)?;
    let is_replaced = opened.is_some_and(|opened| match (&opened.e_tag, &found.e_tag) {
        (Some(before), Some(now)) => before != now,
        _ => (opened.size, opened.last_modified) != (found.size, found.last_modified),
    });
    if is_replaced {
        return Err(changed_while_read(&object.url));
    }
    check_range(&range, range.start + bytes.len() as u64)
        .map(|()| bytes.slice(..(range.end - range.start) as usize))
}

impl Source for RemoteSource {
    fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        check_range(&range, self.size_bytes)?;
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let Coverage { mut extents, gaps } = coverage(&mut lock(&self.extents), &range);
        if !gaps.is_empty() {
            if let Some(bytes) =
                self.copy.as_ref().and_then(|copy| copy.with(&range)?.read(range.clone()).ok())
            {
                return Ok(bytes);
            }
            let before = (self.size_bytes / END_SHARE).clamp(BLOCK_BYTES, MAX_END_BYTES);
            let start =
                if range.end == self.size_bytes { range.start.saturating_sub(before) } else { range.start };
            extents = self.cover(&self.widened(&(start..range.end)), MAX_REQUEST_BYTES, false);
            extents.retain(|extent| extent.range.end > range.start);
            extents.sort_unstable_by_key(|extent| extent.range.start);
        }
        if extents.iter().any(|extent| !extent.is_leased) && self.size_bytes > SMALL_BYTES {
            self.read_ahead_of(&range);
        }
        // The bytes are copied, or a footer that is kept would keep its whole extent.
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        for extent in extents {
            let [start, end] = [range.start, range.end]
                .map(|at| (at.clamp(extent.range.start, extent.range.end) - extent.range.start) as usize);
            bytes.extend_from_slice(&extent.wait()?[start..end]);
        }
        Ok(bytes.into())
    }

    fn read_with_crcs(&self, range: Range<u64>, block_bytes: usize) -> Result<(Bytes, Vec<u32>)> {
        check_range(&range, self.size_bytes)?;
        let copy = self.copy.as_ref().filter(|_| !coverage(&mut lock(&self.extents), &range).gaps.is_empty());
        let cached = copy.and_then(|copy| copy.with(&range)?.read_with_crcs(range.clone(), block_bytes).ok());
        cached.map_or_else(|| self.read(range).map(|bytes| with_crcs(bytes, block_bytes)), Ok)
    }

    fn prefetch(&self, ranges: &[Range<u64>]) -> Lease {
        let is_within = |range: &&Range<u64>| range.start < range.end && range.end <= self.size_bytes;
        let mut wanted: Vec<_> = ranges.iter().filter(is_within).map(|range| self.widened(range)).collect();
        wanted.dedup();
        if let Some(copy) = self.copy.as_ref().filter(|_| !wanted.is_empty()) {
            copy.retain_missing(&mut wanted);
        }
        let extents: Vec<_> =
            joined(wanted).iter().flat_map(|blocks| self.cover(blocks, MAX_REQUEST_BYTES, true)).collect();
        let bytes = extents.iter().map(|extent| extent.size_bytes() as usize).sum();
        Lease::new(bytes, extents)
    }

    fn forget(&self) -> bool {
        lock(&self.extents).clear();
        self.copy.iter().for_each(|copy| copy.delete());
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_ranges_have_all_that_was_wanted_and_at_most_three_times_as_much() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let range = |_| {
                let start = rng.u64(..300) * BLOCK_BYTES;
                start..start + rng.u64(1..6) * BLOCK_BYTES
            };
            let wanted: Vec<_> = (0..20).map(range).collect();
            let requests = joined(wanted.clone());
            let bytes =
                |ranges: &[Range<u64>]| ranges.iter().map(|range| range.end - range.start).sum::<u64>();
            assert!(requests.windows(2).all(|pair| pair[0].end < pair[1].start));
            assert!(
                wanted
                    .iter()
                    .all(|part| requests.iter().any(|all| all.start <= part.start && part.end <= all.end))
            );
            assert!(bytes(&requests) <= 3 * bytes(&wanted));
        }
    }
}
