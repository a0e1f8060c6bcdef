//! Integers, dates, times, narrow decimals and floats: a dictionary, deltas, or plain.

use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::ArrowNativeType;
use foldhash::HashMap;
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::bloom_filter::Sbbf;

use super::Values;
use super::packing::{code_bounds, code_width, write_codes, write_deltas};
use crate::convert::native_values;
use crate::{ColumnStats, Datum, Sketch};

/// A dictionary may be this much larger than the alternative: filters and groups work on its codes.
const DICTIONARY_ALLOWANCE: f64 = 1.1;
/// Deltas must be this much smaller than plain values to be worth their decoding.
const DELTA_SAVING: f64 = 0.85;

/// Deltas are tried on so many values, in one of so many places.
const SAMPLE_VALUES: usize = 2049;
const SAMPLE_STEP: usize = 15;

const MIN_SKETCHED_VALUES: usize = 2048;

pub(super) struct Numbers {
    /// Floats are here as their bits.
    values: Vec<i64>,
    physical: PhysicalType,
    layout: Layout,
    sketch: OnceLock<Sketch>,
}

enum Layout {
    Plain,
    Deltas,
    Dictionary { entries: Vec<i64>, codes: Vec<u32> },
}

impl Numbers {
    pub fn new(pieces: &[&ArrayRef], physical: PhysicalType) -> Self {
        let mut values = Vec::with_capacity(pieces.iter().map(|piece| piece.len()).sum());
        for piece in pieces {
            match piece.data_type().primitive_width() {
                Some(1) => extend::<i8>(&mut values, piece, i64::from),
                Some(2) => extend::<i16>(&mut values, piece, i64::from),
                Some(4) => extend::<i32>(&mut values, piece, i64::from),
                Some(8) => extend::<i64>(&mut values, piece, |value| value),
                _ => extend::<i128>(&mut values, piece, |value| value as i64),
            }
        }
        let mut numbers = Self { values, physical, layout: Layout::Plain, sketch: OnceLock::new() };
        numbers.layout = numbers.choose();
        numbers
    }

    fn width_bytes(&self) -> usize {
        if matches!(self.physical, PhysicalType::INT32 | PhysicalType::FLOAT) { 4 } else { 8 }
    }

    fn as_float(&self, bits: i64) -> Option<f64> {
        match self.physical {
            PhysicalType::FLOAT => Some(f32::from_bits(bits as u32).into()),
            PhysicalType::DOUBLE => Some(f64::from_bits(bits as u64)),
            _ => None,
        }
    }

    fn choose(&self) -> Layout {
        let (count, width) = (self.values.len(), self.width_bytes());
        if count == 0 {
            return Layout::Plain;
        }
        let (mut layout, mut bytes) = (Layout::Plain, (count * width) as f64);
        if self.as_float(0).is_none() {
            let (mut sample, mut sampled) = (Vec::new(), 0);
            for page in self.values.chunks(SAMPLE_VALUES).step_by(SAMPLE_STEP) {
                write_deltas(page, width == 4, &mut sample);
                sampled += page.len();
            }
            let delta_bytes = sample.len() as f64 * count as f64 / sampled as f64;
            if delta_bytes < bytes * DELTA_SAVING {
                (layout, bytes) = (Layout::Deltas, delta_bytes);
            }
        }
        // A change of value costs about a packed group; the rest is runs.
        let changes = self.values.windows(2).filter(|pair| pair[0] != pair[1]).take(count / 32).count();
        let packed = count.min(32 * changes + 32);
        let fits = |entries: usize| {
            (entries * width + packed * code_width(entries) as usize / 8) as f64
                <= bytes * DICTIONARY_ALLOWANCE
        };
        let max_entries = (1..=count)
            .rev()
            .step_by(1 + count / 4096)
            .chain((1..=count.min(64)).rev())
            .find(|&entries| fits(entries));
        max_entries.and_then(|max_entries| self.dictionary_within(max_entries)).unwrap_or(layout)
    }

    /// The sorted distinct values, unless there are more than `max_entries`.
    fn dictionary_within(&self, max_entries: usize) -> Option<Layout> {
        let (least, greatest) = bounds(&self.values)?;
        let span = greatest.abs_diff(least);
        if span < 2 * self.values.len() as u64 {
            let mut codes = vec![0u32; span as usize + 1];
            self.values.iter().for_each(|value| codes[(value - least) as usize] = 1);
            let entries: Vec<i64> = (least..=greatest)
                .zip(&codes)
                .filter(|(_, seen)| **seen == 1)
                .map(|(value, _)| value)
                .collect();
            (entries.len() <= max_entries).then_some(())?;
            entries.iter().zip(0..).for_each(|(value, code)| codes[(value - least) as usize] = code);
            return Some(Layout::Dictionary {
                codes: self.values.iter().map(|value| codes[(value - least) as usize]).collect(),
                entries,
            });
        }
        // The sketch is needed anyway, and is far cheaper than a table that is given up.
        let entries =
            if self.values.len() > MIN_SKETCHED_VALUES { self.sketch().estimate() as usize } else { 0 };
        (entries <= max_entries + max_entries / 8).then_some(())?;
        let mut codes = HashMap::<i64, u32>::with_capacity_and_hasher(entries, Default::default());
        for page in self.values.chunks(1024) {
            codes.extend(page.iter().map(|&value| (value, 0)));
            (codes.len() <= max_entries).then_some(())?;
        }
        let mut entries: Vec<i64> = codes.keys().copied().collect();
        entries.sort_unstable();
        codes.extend(entries.iter().copied().zip(0..));
        Some(Layout::Dictionary { codes: self.values.iter().map(|value| codes[value]).collect(), entries })
    }

    fn new_sketch(&self) -> Sketch {
        let values =
            if let Layout::Dictionary { entries, .. } = &self.layout { entries } else { &self.values };
        let mut sketch = Sketch::default();
        match self.as_float(0) {
            None => values.iter().for_each(|&value| sketch.insert(value as u64)),
            Some(_) => values
                .iter()
                .filter_map(|&bits| self.as_float(bits))
                .for_each(|value| sketch.insert_datum(&Datum::float(value))),
        }
        sketch
    }

    fn write_plain(&self, values: &[i64], page: &mut Vec<u8>) {
        match self.width_bytes() {
            4 => page.extend(values.iter().flat_map(|&value| (value as i32).to_le_bytes())),
            _ => page.extend(values.iter().flat_map(|value| value.to_le_bytes())),
        }
    }
}

fn extend<T: ArrowNativeType>(values: &mut Vec<i64>, piece: &dyn Array, widen: impl Fn(T) -> i64) {
    let native = native_values::<T>(piece);
    match piece.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => values.extend(nulls.valid_indices().map(|row| widen(native[row]))),
        None => values.extend(native.iter().map(|&value| widen(value))),
    }
}

fn bounds(values: &[i64]) -> Option<(i64, i64)> {
    let first = *values.first()?;
    Some(
        values
            .iter()
            .fold((first, first), |(least, greatest), &value| (least.min(value), greatest.max(value))),
    )
}

impl Values for Numbers {
    fn encoding(&self) -> Encoding {
        match self.layout {
            Layout::Plain => Encoding::PLAIN,
            Layout::Deltas => Encoding::DELTA_BINARY_PACKED,
            Layout::Dictionary { .. } => Encoding::RLE_DICTIONARY,
        }
    }

    fn dictionary(&self) -> Option<(Vec<u8>, usize)> {
        let Layout::Dictionary { entries, .. } = &self.layout else { return None };
        let mut page = Vec::new();
        self.write_plain(entries, &mut page);
        Some((page, entries.len()))
    }

    fn write(&self, range: Range<usize>, page: &mut Vec<u8>) {
        match &self.layout {
            Layout::Plain => self.write_plain(&self.values[range], page),
            Layout::Deltas => write_deltas(&self.values[range], self.width_bytes() == 4, page),
            Layout::Dictionary { entries, codes } => write_codes(&codes[range], entries.len(), page),
        }
    }

    fn stats(&self, range: Range<usize>) -> ColumnStats {
        let values = &self.values[range.clone()];
        let mut stats = ColumnStats { rows: values.len() as u64, ..ColumnStats::empty() };
        if self.as_float(0).is_none() {
            let bounds = match &self.layout {
                Layout::Dictionary { entries, codes } => {
                    code_bounds(&codes[range]).map(|codes| codes.map(|code| entries[code]).into())
                }
                _ => bounds(values),
            };
            (stats.lower, stats.upper) = bounds
                .map(|(least, greatest)| (Datum::Int(least.into()), Datum::Int(greatest.into())))
                .unzip();
            return stats;
        }
        let floats = || values.iter().filter_map(|&bits| self.as_float(bits));
        let numbers = || floats().filter(|value| !value.is_nan());
        stats.nans = Some(floats().filter(|value| value.is_nan()).count() as u64);
        (stats.lower, stats.upper) =
            (numbers().reduce(f64::min).map(Datum::float), numbers().reduce(f64::max).map(Datum::float));
        stats
    }

    fn insert_into(&self, filter: &mut Sbbf) {
        let values =
            if let Layout::Dictionary { entries, .. } = &self.layout { entries } else { &self.values };
        values.iter().for_each(|value| filter.insert(&value.to_le_bytes()[..self.width_bytes()]));
    }

    fn sketch(&self) -> Sketch {
        self.sketch.get_or_init(|| self.new_sketch()).clone()
    }
}
