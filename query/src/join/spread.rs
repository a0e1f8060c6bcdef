//! Shares out a small probe side whose rows may each meet many others, so that the pairs are not one worker's.

use lakebed_format::memory::BATCH_BYTES;
use rayon::prelude::*;

use crate::context::Context;
use crate::pipeline::{Morsel, Pipeline};

/// A morsel is worth about so many pairs or more.
const MIN_MORSEL_PAIRS: usize = 1 << 20;
/// With fewer matches for each row, making the rows is much of the work.
const MIN_MATCHES: usize = 32;
const MORSELS_PER_THREAD: usize = 4;

/// The rows of `probe` in the same order, in more morsels if it has few. Each row may have so many `matches`.
pub(super) fn spread(probe: Pipeline, matches: impl FnOnce() -> usize, context: &Context) -> Pipeline {
    if context.is_serial || context.threads() == 1 || probe.morsels >= 2 * context.threads() {
        return probe;
    }
    let matches = matches();
    if matches < MIN_MATCHES {
        return probe;
    }
    let divide = |morsel: usize| {
        let (mut rest, mut first, mut bytes) = (probe.open(morsel), Vec::new(), 0);
        let mut failure = None;
        while bytes < BATCH_BYTES / probe.morsels && failure.is_none() {
            match rest.next() {
                Some(Ok(batch)) => {
                    bytes += batch.weight_bytes() + batch.rows;
                    first.push(batch);
                }
                Some(Err(error)) => failure = Some(Err(error)),
                None => {
                    rest = Box::new(std::iter::empty());
                    break;
                }
            }
        }
        let rows: usize = first.iter().map(|batch| batch.rows).sum();
        let piece_rows =
            rows.div_ceil(MORSELS_PER_THREAD * context.threads()).max(MIN_MORSEL_PAIRS.div_ceil(matches));
        let mut morsels: Vec<Morsel> = Vec::new();
        let (mut piece, mut room) = (Vec::new(), piece_rows);
        for batch in first {
            let mut start = 0;
            while start < batch.rows {
                let length = room.min(batch.rows - start);
                piece.push(Ok(batch.slice(start, length)));
                (start, room) = (start + length, room - length);
                if room == 0 {
                    morsels.push(Box::new(std::mem::take(&mut piece).into_iter()));
                    room = piece_rows;
                }
            }
        }
        morsels.push(Box::new(piece.into_iter().chain(failure).chain(rest)));
        morsels
    };
    let morsels: Vec<Morsel> = match probe.morsels {
        1 => divide(0),
        count => {
            context.resources.pool.install(|| (0..count).into_par_iter().flat_map_iter(divide).collect())
        }
    };
    Pipeline::from_parts(morsels, Ok)
}
