//! Text and bytes: a sorted dictionary where values repeat, else plain.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use hashbrown::HashTable;
use parquet::basic::Encoding;
use parquet::bloom_filter::Sbbf;

use super::Values;
use super::packing::write_codes;
use crate::{BATCH_ROWS, ColumnStats, Datum, Sketch, hash_bytes};

const MIN_TRIAL_VALUES: usize = 512;

pub(super) struct Strings<'a> {
    /// The dictionary if there are `codes`, else all values.
    entries: Vec<&'a [u8]>,
    codes: Option<Vec<u32>>,
}

impl<'a> Strings<'a> {
    /// With `is_hasty`, a sixteenth of the values decides against a dictionary however few they are.
    pub fn new(pieces: &[&'a ArrayRef], is_hasty: bool) -> Self {
        let mut values: Vec<&[u8]> = Vec::with_capacity(pieces.iter().map(|piece| piece.len()).sum());
        for piece in pieces {
            match piece.as_string_view_opt() {
                Some(text) if text.null_count() == 0 => values.extend(text.bytes_iter()),
                Some(text) => values.extend(text.iter().flatten().map(str::as_bytes)),
                None => values.extend(piece.as_binary_view().iter().flatten()),
            }
        }
        let step =
            if is_hasty { (values.len() / 16).clamp(MIN_TRIAL_VALUES, BATCH_ROWS) } else { BATCH_ROWS };
        Self::with_dictionary(&values, step).unwrap_or(Self { entries: values, codes: None })
    }

    /// Gives up once values are seen to repeat less than one and a half times on average.
    fn with_dictionary(values: &[&'a [u8]], step: usize) -> Option<Self> {
        let mut table = HashTable::<u32>::with_capacity(values.len().min(BATCH_ROWS));
        let (mut entries, mut codes) = (Vec::<&[u8]>::new(), Vec::with_capacity(values.len()));
        for page in values.chunks(step) {
            codes.extend(page.iter().map(|&value| {
                let hash = hash_bytes(value);
                table.find(hash, |&code| entries[code as usize] == value).copied().unwrap_or_else(|| {
                    entries.push(value);
                    *table
                        .insert_unique(hash, entries.len() as u32 - 1, |&code| {
                            hash_bytes(entries[code as usize])
                        })
                        .get()
                })
            }));
            let is_nearly_unique = entries.len() * 20 > codes.len() * 19;
            (entries.len() * 3 <= values.len() * 2 && !is_nearly_unique).then_some(())?;
        }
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
        let entry = |code: &u32| &self.entries[*code as usize];
        let (least, greatest) = match &self.codes {
            Some(codes) => {
                (codes[range.clone()].iter().min().map(entry), codes[range].iter().max().map(entry))
            }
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
