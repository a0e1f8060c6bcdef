//! One node of a key run: sorted keys without their common prefix, and three numbers for each.

use std::cmp::Ordering;

use bytes::Bytes;

use super::encode::append;
use super::{Keys, malformed};
use crate::Result;

pub(super) const MAX_NODE_ENTRIES: usize = 128;
/// The number of entries and the length of the prefix.
const HEAD_BYTES: usize = 8;
/// A column's base, its step and its width.
const COLUMN_HEAD_BYTES: usize = 17;

/// Numbers as `base + step × entry + rest`. Where they rise evenly, the rests take no bytes.
#[derive(Clone, Copy, Default)]
struct Column {
    base: u64,
    step: u64,
    width: usize,
    start: usize,
}

#[derive(Clone)]
pub(super) struct Node {
    bytes: Bytes,
    pub entries: usize,
    prefix_bytes: usize,
    /// Where each suffix ends, then the three numbers.
    columns: [Column; 4],
    suffixes_start: usize,
}

impl Node {
    pub fn parse(bytes: Bytes) -> Result<Self> {
        let head = bytes.first_chunk::<HEAD_BYTES>().ok_or_else(malformed)?.as_chunks().0;
        let [entries, prefix_bytes] = [0, 1].map(|word| u32::from_le_bytes(head[word]) as usize);
        let (mut columns, mut next) = ([Column::default(); 4], HEAD_BYTES + prefix_bytes);
        for column in &mut columns {
            let head = bytes.get(next..next + COLUMN_HEAD_BYTES).ok_or_else(malformed)?;
            let [base, step] = [0, 1].map(|word| u64::from_le_bytes(head.as_chunks().0[word]));
            *column = Column { base, step, width: head[16].into(), start: next + COLUMN_HEAD_BYTES };
            next = column.start + column.width * entries;
        }
        if !(1..=MAX_NODE_ENTRIES).contains(&entries)
            || next > bytes.len()
            || columns.iter().any(|column| column.width > 8)
        {
            return Err(malformed());
        }
        Ok(Self { bytes, entries, prefix_bytes, columns, suffixes_start: next })
    }

    #[inline]
    fn number(&self, column: usize, entry: usize) -> u64 {
        let Column { base, step, width, start } = self.columns[column];
        // A word is read up to the end of the rest. The head of the column lies before the first.
        let word = self.bytes[..start + width * (entry + 1)]
            .last_chunk()
            .map_or(0, |word| u64::from_le_bytes(*word));
        let rest = word.unbounded_shr(64 - 8 * width as u32);
        base.wrapping_add(step.wrapping_mul(entry as u64)).wrapping_add(rest)
    }

    #[inline]
    pub fn values(&self, entry: usize) -> [u64; 3] {
        [self.number(1, entry), self.number(2, entry), self.number(3, entry)]
    }

    #[inline]
    pub fn prefix(&self) -> &[u8] {
        &self.bytes[HEAD_BYTES..][..self.prefix_bytes]
    }

    #[inline]
    pub fn suffix(&self, entry: usize) -> &[u8] {
        let start = entry.checked_sub(1).map_or(0, |before| self.number(0, before));
        self.bytes[self.suffixes_start..]
            .get(start as usize..self.number(0, entry) as usize)
            .unwrap_or_default()
    }

    /// The first entry, from `first` on, whose key is not below `key`, and whether it is `key`.
    pub fn search(&self, key: &[u8], first: usize) -> (usize, bool) {
        let (head, rest) = key.split_at(self.prefix_bytes.min(key.len()));
        match compare(self.prefix(), head) {
            _ if first >= self.entries => return (self.entries, false),
            Ordering::Less => return (self.entries, false),
            Ordering::Greater => return (first, false),
            Ordering::Equal => {}
        }
        if let Some(found) = self.search_words(rest, first) {
            return found;
        }
        // Where the keys that are sought outnumber the entries, the first try is mostly the last.
        let (mut low, mut high, mut tried, mut is_equal) = (first, self.entries, first, false);
        while low < high {
            match compare(self.suffix(tried), rest) {
                Ordering::Less => low = tried + 1,
                order => (high, is_equal) = (tried, order.is_eq()),
            }
            tried = low.midpoint(high);
        }
        (low, is_equal)
    }

    /// The same search where all suffixes are as long as `rest` and fit a word, as those of integers do.
    #[inline]
    fn search_words(&self, rest: &[u8], first: usize) -> Option<(usize, bool)> {
        let (Column { base, step, width, .. }, length) = (self.columns[0], rest.len());
        if width != 0 || [base, step] != [length as u64; 2] || !(1..=8).contains(&length) {
            return None;
        }
        // A word is read up to the end of its suffix. The heads of the columns lie before the first.
        let bytes = self.bytes.get(self.suffixes_start - 8..self.suffixes_start + length * self.entries)?;
        let word = |entry: usize| {
            let word =
                bytes[length * (entry + 1)..].first_chunk().map_or(0, |word| u64::from_be_bytes(*word));
            word & u64::MAX >> (64 - 8 * length)
        };
        let sought = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        // Where as many keys are sought as the run has, the entry is mostly one of the next.
        let (mut low, last) = (first, self.entries - 1);
        let near = last.min(first + 4);
        let mut count = match () {
            _ if word(first) >= sought => 0,
            _ if word(near) >= sought => near - first,
            _ if word(last) >= sought => last - first,
            _ => return Some((self.entries, false)),
        };
        // The entry at `low` is below, and that `count` after it is not.
        while count > 1 {
            let half = count / 2;
            low = std::hint::select_unpredictable(word(low + half) < sought, low + half, low);
            count -= half;
        }
        Some((low + count, word(low + count) == sought))
    }

    /// Appends the node of `keys`, which ascend, with one of `values` for each.
    pub fn write(keys: &Keys, values: &[[u64; 3]], out: &mut Vec<u8>) {
        let (first, last) = (keys.get(0), keys.get(values.len() - 1));
        let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        out.extend((values.len() as u32).to_le_bytes());
        out.extend((shared as u32).to_le_bytes());
        out.extend_from_slice(&first[..shared]);
        write_column(values.len(), |entry| (keys.end(entry) - shared * (entry + 1)) as u64, out);
        (0..3).for_each(|column| write_column(values.len(), |entry| values[entry][column], out));
        (0..values.len()).for_each(|entry| append(out, &keys.get(entry)[shared..]));
    }
}

/// The first few bytes mostly decide, for which a call of `memcmp` is slow.
#[inline]
fn compare(a: &[u8], b: &[u8]) -> Ordering {
    match (a.first_chunk(), b.first_chunk()) {
        (Some(x), Some(y)) => u64::from_be_bytes(*x).cmp(&u64::from_be_bytes(*y)).then_with(|| a.cmp(b)),
        _ => a
            .iter()
            .zip(b)
            .map(|(a, b)| a.cmp(b))
            .find(|order| order.is_ne())
            .unwrap_or(a.len().cmp(&b.len())),
    }
}

fn write_column(entries: usize, value: impl Fn(usize) -> u64, out: &mut Vec<u8>) {
    let step = value(1.min(entries - 1)).wrapping_sub(value(0));
    let is_even = (1..entries).all(|entry| value(entry).wrapping_sub(value(entry - 1)) == step);
    let (least, greatest) = (0..entries)
        .map(&value)
        .fold((u64::MAX, 0), |(least, greatest), value| (value.min(least), value.max(greatest)));
    let (base, step, width) = if is_even {
        (value(0), step, 0)
    } else {
        (least, 0, 8 - (greatest - least).leading_zeros() as usize / 8)
    };
    out.extend(base.to_le_bytes());
    out.extend(step.to_le_bytes());
    out.push(width as u8);
    for entry in (0..entries).filter(|_| width > 0) {
        out.extend((value(entry) - base).to_le_bytes());
        out.truncate(out.len() - 8 + width);
    }
}
