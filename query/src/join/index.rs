//! Finds the build rows that have a key: by its place in a range if keys are dense, else by hash.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use arrow::buffer::NullBuffer;
use lakebed_format::Result;

use crate::expr::key_filter::is_dense;
use crate::hashing::hash_rows;
use crate::kernels::{self, Isa};
use crate::ordering::{integers, is_integer_like};
use crate::scatter::{MAX_PARTS, Scatter};
use crate::vector::{Batch, Vector};

/// No row.
pub(super) const NONE: u32 = u32::MAX;
/// The word of a key that matches nothing.
const NO_KEY: u64 = u64::MAX;
const PREFETCH_ROWS: usize = 16;

/// Turns the keys of a row into one word.
enum Coder {
    /// The least value and the length of each key's range, whose last place is that of NULL if NULLs match. Equal words
    /// mean equal keys.
    Packed(Vec<(i64, u64)>),
    /// Equal words mean that the keys must be compared.
    Hashed,
}

enum Slots {
    /// One bit for each word. The bits before it give its place in `heads`.
    Dense { bits: Vec<(u64, u32)>, heads: Vec<u32> },
    /// Tables of words and their first rows, by open addressing.
    Hashed(Vec<Vec<Entry>>),
}

/// A word and a row.
type Entry = (u64, u32);

/// The chains of an index while it is built. Only the part that has a row writes its link.
struct Links {
    rows: usize,
    next: OnceLock<Vec<AtomicU32>>,
}

impl Links {
    /// Rows go in from the last on, so that each chain is in order.
    #[inline(always)]
    fn prepend(&self, head: &mut u32, row: u32) {
        if *head != NONE {
            let next = self.next.get_or_init(|| (0..self.rows).map(|_| AtomicU32::new(NONE)).collect());
            next[row as usize].store(*head, Ordering::Relaxed);
        }
        *head = row;
    }
}

pub(super) struct Index {
    coder: Coder,
    nulls_match: bool,
    slots: Slots,
    /// For each row, the next with the same word. Empty if there never is one.
    next: Vec<u32>,
}

fn nulls_of(keys: &Batch) -> Option<NullBuffer> {
    keys.columns.iter().fold(None, |nulls, key| NullBuffer::union(nulls.as_ref(), key.nulls().as_ref()))
}

impl Coder {
    /// Also returns the number of different words, if packed.
    fn choose(keys: &Batch, nulls_match: bool) -> Result<(Self, Option<u64>)> {
        if !keys.columns.iter().all(|key| is_integer_like(key.values().data_type())) {
            return Ok((Self::Hashed, None));
        }
        let range = |key: &Vector| {
            let (least, greatest) = kernels::bounds_64(Isa::best(), &integers(key)?);
            let values = if least > greatest { 1 } else { greatest.abs_diff(least).saturating_add(1) };
            Ok((least, values.saturating_add(nulls_match.into())))
        };
        let ranges = keys.columns.iter().map(range).collect::<Result<Vec<_>>>()?;
        let span = ranges
            .iter()
            .try_fold(1u64, |span, (_, length)| span.checked_mul(*length))
            .filter(|&span| span < NO_KEY);
        Ok((if span.is_some() { Self::Packed(ranges) } else { Self::Hashed }, span))
    }

    fn words(&self, keys: &Batch, nulls_match: bool) -> Result<Vec<u64>> {
        let mut words = match self {
            Self::Hashed => hash_rows(keys, 0)?.into_iter().map(|hash| hash >> 1).collect(),
            Self::Packed(ranges) => {
                let mut words = vec![0u64; keys.rows];
                for (key, &(least, length)) in keys.columns.iter().zip(ranges) {
                    let values = length - u64::from(nulls_match);
                    let offset = |value: &i64| {
                        Some(value.wrapping_sub(least) as u64).filter(|&offset| offset < values)
                    };
                    let put = |word: &mut u64, offset: Option<u64>| {
                        *word = offset
                            .filter(|_| *word != NO_KEY)
                            .map_or(NO_KEY, |offset| *word * length + offset)
                    };
                    let integers = integers(key)?;
                    let rows = words.iter_mut().zip(integers.iter());
                    match key.nulls().filter(|_| nulls_match) {
                        None => rows.for_each(|(word, value)| put(word, offset(value))),
                        Some(nulls) => rows.zip(&nulls).for_each(|((word, value), is_valid)| {
                            put(word, if is_valid { offset(value) } else { Some(values) })
                        }),
                    }
                }
                words
            }
        };
        if let Some(nulls) = nulls_of(keys).filter(|_| !nulls_match) {
            (!nulls.inner()).set_indices().for_each(|row| words[row] = NO_KEY);
        }
        Ok(words)
    }
}

#[inline(always)]
fn table_of(word: u64, tables: usize) -> usize {
    (kernels::hash_word(0, word) >> (64 - MAX_PARTS.ilog2())) as usize * tables / MAX_PARTS
}

#[inline(always)]
fn home(word: u64, slots: &[Entry]) -> usize {
    (kernels::hash_word(0, word) >> 32) as usize & (slots.len() - 1)
}

/// The slot that has `word`, or the free one where it belongs.
#[inline(always)]
fn slot_of(slots: &[Entry], word: u64) -> usize {
    let mut place = home(word, slots);
    while slots[place].1 != NONE && slots[place].0 != word {
        place = (place + 1) & (slots.len() - 1);
    }
    place
}

#[inline(always)]
fn first_rows<'a>(words: &[u64], table: impl Fn(u64) -> &'a [Entry]) -> Vec<u32> {
    let first = |(row, &word): (usize, &u64)| {
        if let Some(&ahead) = words.get(row + PREFETCH_ROWS) {
            kernels::prefetch(table(ahead), home(ahead, table(ahead)));
        }
        table(word)[slot_of(table(word), word)].1
    };
    words.iter().enumerate().map(first).collect()
}

#[inline(always)]
fn rank(bits: &[(u64, u32)], word: u64) -> Option<usize> {
    let &(set, before) = bits.get((word / 64) as usize)?;
    (set >> (word % 64) & 1 == 1)
        .then(|| before as usize + (set & ((1 << (word % 64)) - 1)).count_ones() as usize)
}

impl Slots {
    /// Each of `parts` has the words of `1 << shift` neighbours among the `length` of the bitmap.
    fn dense(
        parts: Vec<Vec<Vec<Entry>>>,
        length: usize,
        shift: u32,
        links: &Links,
        scatter: &Scatter<'_>,
    ) -> Self {
        let (mut bits, own) = (vec![(0u64, 0u32); length], |word: u64| word & ((64 << shift) - 1));
        let counts = scatter.each(bits.chunks_mut(1 << shift).zip(&parts), |(bits, lists)| {
            lists.iter().flatten().for_each(|&(word, _)| bits[own(word) as usize / 64].0 |= 1 << (word % 64));
            bits.iter().map(|(set, _)| set.count_ones() as usize).sum::<usize>()
        });
        let mut heads = vec![0; counts.iter().sum()];
        let (mut rest, mut next) = (&mut heads[..], 0);
        let shares = counts.into_iter().map(|count| {
            next += count;
            (next - count, rest.split_off_mut(..count).unwrap_or_default())
        });
        scatter.each(
            bits.chunks_mut(1 << shift).zip(parts).zip(shares),
            |((bits, lists), (first, heads))| {
                bits.iter_mut().fold(first as u32, |count, (set, before)| {
                    *before = count;
                    count + set.count_ones()
                });
                heads.fill(NONE);
                for &(word, row) in lists.iter().flatten().rev() {
                    links.prepend(&mut heads[rank(bits, own(word)).unwrap_or(first) - first], row);
                }
            },
        );
        Self::Dense { bits, heads }
    }

    fn hashed(parts: Vec<Vec<Vec<Entry>>>, links: &Links, scatter: &Scatter<'_>) -> Self {
        Self::Hashed(scatter.each(parts, |lists| {
            let rows: usize = lists.iter().map(Vec::len).sum();
            let mut slots = vec![(0, NONE); (rows * 3 / 2 + 1).next_power_of_two()];
            for list in lists.into_iter().rev() {
                for (index, &(word, row)) in list.iter().enumerate().rev() {
                    kernels::prefetch(&slots, home(list[index.saturating_sub(PREFETCH_ROWS)].0, &slots));
                    let place = slot_of(&slots, word);
                    slots[place].0 = word;
                    links.prepend(&mut slots[place].1, row);
                }
            }
            slots
        }))
    }
}

impl Index {
    /// Without keys, every row matches every other.
    pub fn new(keys: &Batch, nulls_match: bool, scatter: &Scatter<'_>) -> Result<Self> {
        let (coder, span) = Coder::choose(keys, nulls_match)?;
        let bitmap = span.filter(|&span| is_dense(span, keys.rows)).map(|span| span.div_ceil(64) as usize);
        let shift = bitmap.map(|length| scatter.shift(length));
        let parts = scatter.deal(|rows, lists| {
            let words = coder.words(&keys.slice(rows.start, rows.len()), nulls_match)?;
            for (word, row) in words.into_iter().zip(rows).filter(|(word, _)| *word != NO_KEY) {
                let part = shift
                    .map_or_else(|| table_of(word, scatter.parts), |shift| (word as usize / 64) >> shift);
                lists[part].push((word, row as u32));
            }
            Ok(())
        })?;
        let links = Links { rows: keys.rows, next: OnceLock::new() };
        let slots = match bitmap.zip(shift) {
            Some((length, shift)) => Slots::dense(parts, length, shift, &links, scatter),
            None => Slots::hashed(parts, &links, scatter),
        };
        let next =
            links.next.into_inner().unwrap_or_default().into_iter().map(AtomicU32::into_inner).collect();
        Ok(Self { coder, nulls_match, slots, next })
    }

    /// Whether the rows that it finds surely have the key.
    pub fn is_exact(&self) -> bool {
        matches!(self.coder, Coder::Packed(_))
    }

    /// For each row of `keys`, the first build row that may match it.
    pub fn first_rows(&self, keys: &Batch) -> Result<Vec<u32>> {
        let words = self.coder.words(keys, self.nulls_match)?;
        Ok(match &self.slots {
            Slots::Dense { bits, heads } => {
                words.iter().map(|&word| rank(bits, word).map_or(NONE, |rank| heads[rank])).collect()
            }
            Slots::Hashed(tables) => match &tables[..] {
                [only] => first_rows(&words, |_| only),
                _ => first_rows(&words, |word| &tables[table_of(word, tables.len())]),
            },
        })
    }

    /// Whether no two rows have one word.
    pub fn is_unique(&self) -> bool {
        self.next.is_empty()
    }

    /// About how many rows share a word.
    pub fn rows_per_key(&self) -> usize {
        (self.next.len() / self.next.iter().filter(|next| **next == NONE).count().max(1)).max(1)
    }

    #[inline(always)]
    pub fn next_row(&self, row: u32) -> u32 {
        self.next.get(row as usize).copied().unwrap_or(NONE)
    }
}
