//! Reads an object in blocks, which one bounded cache holds for the whole process. Blocks that are
//! missing are fetched in few requests, at the same time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::{GetOptions, ObjectMeta};

use super::{DiskCache, Object};
use crate::store::{Source, changed_while_read, check_range};
use crate::{Error, ErrorKind, Result, lock};

const BLOCK_BYTES: u64 = 256 << 10;
/// A request costs about as much as so many blocks that nobody wants.
const MAX_GAP_BLOCKS: u64 = 2;
const MAX_REQUEST_BLOCKS: u64 = 16;
const MAX_CONCURRENT_REQUESTS: usize = 8;
const MAX_CACHED_BYTES: usize = 256 << 20;

/// By source and number. The oldest goes first.
struct Cache {
    blocks: BTreeMap<(u64, u64), Bytes>,
    by_age: VecDeque<(u64, u64)>,
    bytes: usize,
}

static CACHE: Mutex<Cache> = Mutex::new(Cache { blocks: BTreeMap::new(), by_age: VecDeque::new(), bytes: 0 });

impl Cache {
    fn insert(&mut self, key: (u64, u64), block: &Bytes) {
        if self.blocks.insert(key, block.clone()).is_none() {
            self.by_age.push_back(key);
            self.bytes += block.len();
        }
        while self.bytes > MAX_CACHED_BYTES
            && let Some(oldest) = self.by_age.pop_front()
        {
            self.bytes -= self.blocks.remove(&oldest).map_or(0, |block| block.len());
        }
    }
}

pub(super) struct RemoteSource {
    object: Object,
    size_bytes: u64,
    serial: u64,
    disk: Option<(Arc<DiskCache>, String)>,
    /// What the object was when it was opened, if its owner may replace it.
    opened: Option<ObjectMeta>,
}

fn blocks_of(range: &Range<u64>) -> Range<u64> {
    range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES)
}

impl RemoteSource {
    pub fn new(object: Object, size_bytes: u64, disk: Option<(Arc<DiskCache>, String)>) -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        Self { object, size_bytes, disk, serial: SERIALS.fetch_add(1, Ordering::Relaxed), opened: None }
    }

    /// A source whose reads fail once the object is another than `opened`.
    pub fn replaceable(object: Object, opened: ObjectMeta) -> Self {
        let source = Self::new(object, opened.size, None);
        Self { opened: Some(opened), ..source }
    }

    fn is_replaced_by(&self, found: &ObjectMeta) -> bool {
        self.opened.as_ref().is_some_and(|opened| match (&opened.e_tag, &found.e_tag) {
            (Some(before), Some(now)) => before != now,
            _ => (opened.size, opened.last_modified) != (found.size, found.last_modified),
        })
    }

    fn cached(&self, number: u64) -> Option<Bytes> {
        let held = lock(&CACHE).blocks.get(&(self.serial, number)).cloned();
        held.or_else(|| {
            let (disk, name) = self.disk.as_ref()?;
            disk.get(&format!("{name}.{number}"))
                .inspect(|block| lock(&CACHE).insert((self.serial, number), block))
        })
    }

    fn blocks(&self, numbers: BTreeSet<u64>) -> Result<BTreeMap<u64, Bytes>> {
        let (mut blocks, mut requests) = (BTreeMap::new(), Vec::<Range<u64>>::new());
        for number in numbers {
            match (self.cached(number), requests.last_mut()) {
                (Some(block), _) => drop(blocks.insert(number, block)),
                (None, Some(last))
                    if number - last.end <= MAX_GAP_BLOCKS && number - last.start < MAX_REQUEST_BLOCKS =>
                {
                    last.end = number + 1
                }
                (None, _) => requests.push(number..number + 1),
            }
        }
        for (numbers, bytes) in requests.iter().zip(self.fetch(&requests)?) {
            for (number, block) in
                numbers.clone().zip(bytes.chunks(BLOCK_BYTES as usize).map(Bytes::copy_from_slice))
            {
                self.disk.iter().for_each(|(disk, name)| disk.put(&format!("{name}.{number}"), &block));
                lock(&CACHE).insert((self.serial, number), &block);
                blocks.insert(number, block);
            }
        }
        Ok(blocks)
    }

    fn fetch(&self, requests: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let ranges: Vec<_> = requests
            .iter()
            .map(|blocks| blocks.start * BLOCK_BYTES..self.size_bytes.min(blocks.end * BLOCK_BYTES))
            .collect();
        let wanted = ranges.clone();
        let fetched = self.object.run("read", |client, path| {
            let get = move |range| {
                let (client, path) = (client.clone(), path.clone());
                async move {
                    let reply = client.get_opts(&path, GetOptions::new().with_range(Some(range))).await?;
                    Ok((reply.meta.clone(), reply.bytes().await?))
                }
            };
            futures_util::stream::iter(ranges)
                .map(get)
                .buffered(MAX_CONCURRENT_REQUESTS)
                .try_collect::<Vec<_>>()
        });
        let fetched = fetched.map_err(|error| {
            if error.kind() == ErrorKind::NotFound { Error::gone(&self.object.url) } else { error }
        })?;
        let (found, fetched): (Vec<ObjectMeta>, Vec<Bytes>) = fetched.into_iter().unzip();
        if found.iter().any(|found| self.is_replaced_by(found)) {
            return Err(changed_while_read(&self.object.url));
        }
        wanted
            .iter()
            .zip(&fetched)
            .try_for_each(|(range, bytes)| check_range(range, range.start + bytes.len() as u64))
            .map(|()| fetched)
    }
}

impl Source for RemoteSource {
    fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        check_range(&range, self.size_bytes)?;
        let (numbers, blocks) = (blocks_of(&range), self.blocks(blocks_of(&range).collect())?);
        let part = |(number, block): (&u64, &Bytes)| {
            let [start, end] = [range.start, range.end]
                .map(|at| (at.saturating_sub(number * BLOCK_BYTES) as usize).min(block.len()));
            block.slice(start..end)
        };
        let parts: Vec<Bytes> = blocks.range(numbers).map(part).collect();
        Ok(if let [only] = &parts[..] { only.clone() } else { parts.concat().into() })
    }

    fn prefetch(&self, ranges: &mut dyn Iterator<Item = Range<u64>>) {
        let numbers = ranges.filter(|range| range.end <= self.size_bytes).flat_map(|range| blocks_of(&range));
        // The read that needs a block reports what went wrong.
        let _ = self.blocks(numbers.take(MAX_CACHED_BYTES / 8 / BLOCK_BYTES as usize).collect());
    }
}
