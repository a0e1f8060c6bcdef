//! Text and bytes: a sorted dictionary where values repeat, else plain.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use hashbrown::HashTable;
use parquet::basic::Encoding;
use parquet::bloom_filter::Sbbf;

use super::Values;
use super::packing::{code_bounds, write_codes};
use crate::{BATCH_ROWS, ColumnStats, Datum, Sketch, hash_bytes};

const MIN_TRIAL_VALUES: usize = 512;
const RECENT_VIEWS: usize = 256;

pub(super) struct Strings<'a> {
    /// The dictionary if there are `codes`, else all values.
    entries: Vec<&'a [u8]>,
    codes: Option<Vec<u32>>,
}

/// The distinct values so far.
struct Dictionary<'a> {
    table: HashTable<u32>,
    entries: Vec<&'a [u8]>,
}

impl<'a> Dictionary<'a> {
    fn code(&mut self, value: &'a [u8]) -> u32 {
        let (Self { table, entries }, hash) = (self, hash_bytes(value));
        table.find(hash, |&code| entries[code as usize] == value).copied().unwrap_or_else(|| {
            entries.push(value);
            *table
                .insert_unique(hash, entries.len() as u32 - 1, |&code| hash_bytes(entries[code as usize]))
                .get()
        })
    }

    /// Adds the codes of `rows`, but for NULLs. Equal views in one array are equal values, so that few
    /// distinct values need no look at their bytes.
    fn extend(&mut self, piece: &'a BinaryViewArray, rows: Range<usize>, codes: &mut Vec<u32>) {
        let is_valid = |&row: &usize| piece.is_valid(row);
        if self.entries.len() > RECENT_VIEWS || rows.len() < RECENT_VIEWS {
            return codes.extend(rows.filter(is_valid).map(|row| self.code(piece.value(row))));
        }
        // No view is all ones.
        let (mut recent, views) = ([(u128::MAX, 0); RECENT_VIEWS], &piece.views()[..]);
        let code = |row: usize| {
            let view = views[row];
            let hash = ((view >> 64) as u64 ^ view as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let known = &mut recent[(hash >> (64 - RECENT_VIEWS.ilog2())) as usize];
            if known.0 != view {
                *known = (view, self.code(piece.value(row)));
            }
            known.1
        };
        if piece.null_count() == 0 {
            codes.extend(rows.map(code))
        } else {
            codes.extend(rows.filter(is_valid).map(code))
        }
    }
}

/// Text as its bytes.
pub(super) fn as_bytes(piece: &ArrayRef) -> BinaryViewArray {
    piece
        .as_string_view_opt()
        .map_or_else(|| piece.as_binary_view().clone(), |text| text.clone().to_binary_view())
}

impl<'a> Strings<'a> {
    /// With `is_hasty`, a sixteenth of the values decides against a dictionary however few they are.
    pub fn new(pieces: &'a [BinaryViewArray], is_hasty: bool) -> Self {
        let count = pieces.iter().map(|piece| piece.len() - piece.null_count()).sum::<usize>();
        let step = if is_hasty { (count / 16).clamp(MIN_TRIAL_VALUES, BATCH_ROWS) } else { BATCH_ROWS };
        Self::with_dictionary(pieces, count, step).unwrap_or_else(|| {
            let mut entries = Vec::with_capacity(count);
            for piece in pieces {
                match piece.null_count() {
                    0 => entries.extend(piece.bytes_iter()),
                    _ => entries.extend(piece.iter().flatten()),
                }
            }
            Self { entries, codes: None }
        })
    }

    /// Gives up once values are seen to repeat less than one and a half times on average.
    fn with_dictionary(pieces: &'a [BinaryViewArray], count: usize, step: usize) -> Option<Self> {
        let table = HashTable::with_capacity(count.min(BATCH_ROWS));
        let (mut dictionary, mut codes) =
            (Dictionary { table, entries: Vec::new() }, Vec::with_capacity(count));
        for piece in pieces {
            for start in (0..piece.len()).step_by(step) {
                dictionary.extend(piece, start..piece.len().min(start + step), &mut codes);
                let entries = dictionary.entries.len();
                let is_nearly_unique = codes.len() >= step && entries * 20 > codes.len() * 19;
                (entries * 3 <= count * 2 && !is_nearly_unique).then_some(())?;
            }
        }
        let entries = dictionary.entries;
        let mut order: Vec<u32> = (0..entries.len() as u32).collect();
        order.sort_unstable_by_key(|&code| entries[code as usize]);
        let mut ranks = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&code, rank)| ranks[code as usize] = rank);
        codes.iter_mut().for_each(|code| *code = ranks[*code as usize]);
        (!entries.is_empty()).then(|| Self {
            entries: order.iter().map(|&code| entries[code as usize]).collect(),
            codes: Some(codes),
        })
    }
}

/// The first bytes decide most comparisons, without a call.
fn bounds<'a, 'b>(values: &'a [&'b [u8]]) -> Option<(&'a &'b [u8], &'a &'b [u8])> {
    let head = |value: &[u8]| value.first_chunk().map(|head| u32::from_be_bytes(*head));
    let is_less = |a: &[u8], b: &[u8]| match head(a).zip(head(b)) {
        Some((a, b)) if a != b => a < b,
        _ => a < b,
    };
    let first = values.first()?;
    Some(values.iter().fold((first, first), |(least, greatest), value| {
        (
            if is_less(value, least) { value } else { least },
            if is_less(greatest, value) { value } else { greatest },
        )
    }))
}

fn write_plain(values: &[&[u8]], page: &mut Vec<u8>) {
    page.reserve(values.iter().map(|value| 4 + value.len()).sum());
    for value in values {
        page.extend_from_slice(&(value.len() as u32).to_le_bytes());
        page.extend_from_slice(value);
    }
}

impl Values for Strings<'_> {
    fn encoding(&self) -> Encoding {
        if self.codes.is_some() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN }
    }

    fn dictionary(&self) -> Option<(Vec<u8>, usize)> {
        self.codes.as_ref()?;
        let mut page = Vec::new();
        write_plain(&self.entries, &mut page);
        Some((page, self.entries.len()))
    }

    fn write(&self, range: Range<usize>, page: &mut Vec<u8>) {
        match &self.codes {
            Some(codes) => write_codes(&codes[range], self.entries.len(), page),
            None => write_plain(&self.entries[range], page),
        }
    }

    fn stats(&self, range: Range<usize>) -> ColumnStats {
        let rows = range.len() as u64;
        let entry = |code: usize| &self.entries[code];
        let (least, greatest) = match &self.codes {
            Some(codes) => code_bounds(&codes[range]).map(|codes| codes.map(entry).into()).unzip(),
            None => bounds(&self.entries[range]).unzip(),
        };
        ColumnStats {
            lower: least.map(Datum::bytes),
            upper: greatest.map(Datum::bytes),
            rows,
            ..ColumnStats::empty()
        }
    }

    fn insert_into(&self, filter: &mut Sbbf) {
        self.entries.iter().for_each(|value| filter.insert(*value));
    }

    fn sketch(&self) -> Sketch {
        let mut sketch = Sketch::default();
        self.entries.iter().for_each(|value| sketch.insert(hash_bytes(value)));
        sketch
    }
}
