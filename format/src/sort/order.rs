//! Sorts rows by keys of any length, as integers.
//!
//! A round takes the first twelve bytes in which the keys differ, and sorts them as one word with the row's
//! place. Rows that tie get another round, so a key is looked at a few times and not in each comparison.

use arrow::row::Rows;
use rayon::prelude::*;

use super::RowRef;

/// Bytes that [`sort_rows`] needs for each row, beside its key.
pub const SORT_BYTES_PER_ROW: usize = 32;
/// A round looks at this much of each key.
const WINDOW_BYTES: usize = 32;
const WORD_KEY_BYTES: usize = 12;
/// Fewer rows, or rows that are still tied after so many rounds, are compared.
const MIN_ROUND_ROWS: usize = 12;
const MAX_ROUNDS: usize = 32;
/// A worker's piece.
const PARALLEL_ROWS: usize = 1 << 15;

/// Sorts `rows` by their `keys`, in parallel. Equal rows keep their order.
pub fn sort_rows(keys: &[Rows], rows: &mut [RowRef], pool: &rayon::ThreadPool) {
    let key = |(batch, row): RowRef| keys[batch as usize].row(row as usize).data();
    // Events are mostly stored in the order of their times, and other rows fail this test at once.
    if rows.is_sorted_by_key(|&row| key(row)) {
        return;
    }
    if is_many(rows.len()) { pool.install(|| sort(&key, rows, 0, 0)) } else { sort(&key, rows, 0, 0) }
}

fn is_many(rows: usize) -> bool {
    rows > 2 * PARALLEL_ROWS
}

/// No key is the start of another, so zeros past its end change no order.
#[inline(always)]
fn window(key: &[u8], start: usize) -> [u8; WINDOW_BYTES] {
    let rest = key.get(start..).unwrap_or_default();
    rest.first_chunk().copied().unwrap_or_else(|| {
        let mut window = [0; WINDOW_BYTES];
        window[..rest.len()].copy_from_slice(rest);
        window
    })
}

/// The keys of `rows` are equal before `start`.
fn sort<'a>(key: &(impl Fn(RowRef) -> &'a [u8] + Sync), rows: &mut [RowRef], start: usize, round: usize) {
    if rows.len() < MIN_ROUND_ROWS || round == MAX_ROUNDS || rows.len() > u32::MAX as usize {
        return rows.sort_by_key(|&row| key(row).get(start..));
    }
    let first = window(key(rows[0]), start);
    let join = |(a, long): ([u8; WINDOW_BYTES], usize), (b, length): ([u8; WINDOW_BYTES], usize)| {
        (std::array::from_fn(|place| a[place] | b[place]), long.max(length))
    };
    let survey = |rows: &[RowRef]| {
        let differences = |&row: &RowRef| {
            let own = window(key(row), start);
            (std::array::from_fn(|place| own[place] ^ first[place]), key(row).len())
        };
        rows.iter().map(differences).fold(Default::default(), join)
    };
    let (differences, longest) = if is_many(rows.len()) {
        rows.par_chunks(PARALLEL_ROWS).map(survey).reduce(Default::default, join)
    } else {
        survey(rows)
    };
    let mut differing = (0..WINDOW_BYTES).filter(|&place| differences[place] != 0).peekable();
    let is_tied = differing.peek().is_none();
    // Where fewer bytes differ, the last one is repeated.
    let mut last = 0;
    let places: [usize; WORD_KEY_BYTES] = std::array::from_fn(|_| {
        last = differing.next().unwrap_or(last);
        last
    });
    let next = start + differing.next().unwrap_or(WINDOW_BYTES);
    if is_tied {
        return if next < longest {
            sort(key, rows, next, round + 1)
        };
    }
    let word = |(place, &row): (usize, &RowRef)| {
        let (window, mut bytes) = (window(key(row), start), [0; 16]);
        (0..WORD_KEY_BYTES).for_each(|byte| bytes[15 - byte] = window[places[byte] % WINDOW_BYTES]);
        u128::from_le_bytes(bytes) | place as u128
    };
    let (words, sorted): (Vec<u128>, Vec<RowRef>);
    if is_many(rows.len()) {
        words = sort_in_parallel(rows.par_iter().enumerate().map(word).collect());
        sorted = words.par_iter().map(|&word| rows[word as u32 as usize]).collect();
    } else {
        let mut unsorted: Vec<u128> = rows.iter().enumerate().map(word).collect();
        unsorted.sort_unstable();
        words = unsorted;
        sorted = words.iter().map(|&word| rows[word as u32 as usize]).collect();
    }
    rows.copy_from_slice(&sorted);
    if next >= longest {
        return;
    }
    let (is_parallel, mut rest) = (is_many(rows.len()), rows);
    let runs = words.chunk_by(|a, b| a >> 32 == b >> 32).filter_map(|tied| rest.split_off_mut(..tied.len()));
    let ties: Vec<&mut [RowRef]> = runs.filter(|tied| tied.len() > 1).collect();
    drop((words, sorted));
    let settle = |tied| sort(key, tied, next, round + 1);
    if is_parallel { ties.into_par_iter().for_each(settle) } else { ties.into_iter().for_each(settle) }
}

/// Divides the words, which all differ, by a sample of them, and sorts each part. No step is one thread's.
fn sort_in_parallel(mut words: Vec<u128>) -> Vec<u128> {
    const SAMPLES_PER_PART: usize = 16;
    let parts = (words.len() / PARALLEL_ROWS).min(4 * rayon::current_num_threads());
    let mut sample: Vec<u128> =
        words.iter().copied().step_by(words.len() / (parts * SAMPLES_PER_PART)).collect();
    sample.sort_unstable();
    let bounds: Vec<u128> = (1..parts).map(|part| sample[part * SAMPLES_PER_PART]).collect();
    let divide = |words: &[u128]| {
        let mut pieces = vec![Vec::new(); parts];
        words.iter().for_each(|word| pieces[bounds.partition_point(|bound| bound < word)].push(*word));
        pieces
    };
    let (pieces, mut rest): (Vec<Vec<Vec<u128>>>, _) =
        (words.par_chunks(words.len().div_ceil(parts)).map(divide).collect(), &mut words[..]);
    let room = |part: usize| {
        rest.split_off_mut(..pieces.iter().map(|pieces| pieces[part].len()).sum()).unwrap_or_default()
    };
    (0..parts).map(room).collect::<Vec<_>>().into_par_iter().enumerate().for_each(|(part, room)| {
        room.iter_mut()
            .zip(pieces.iter().flat_map(|pieces| &pieces[part]))
            .for_each(|(place, word)| *place = *word);
        room.sort_unstable();
    });
    words
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, StringArray};
    use arrow::compute::SortOptions;

    use super::super::{KeyEncoder, SortKey};
    use super::*;

    #[test]
    fn rows_are_ordered_as_by_a_stable_comparison_of_their_keys() {
        let pool = crate::Resources::new_pool(3).unwrap();
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (rows, spread) = (if seed < 2 { 100_000 } else { rng.usize(..600) }, 1 << rng.u32(..40));
            let stem = rng.usize(..if seed % 8 == 7 { 2000 } else { 60 });
            let text = |_| {
                (rng.u8(..9) > 0)
                    .then(|| "x".repeat(rng.usize(stem / 2..=stem)) + &rng.i64(0..spread).to_string())
            };
            let texts: ArrayRef = Arc::new((0..rows).map(text).collect::<StringArray>());
            let columns =
                [texts, Arc::new((0..rows).map(|_| rng.i64(-spread..spread)).collect::<Int64Array>())];
            let key = |column| SortKey { column, options: SortOptions::new(rng.bool(), rng.bool()) };
            let keys = [seed as usize % 2, 1 - seed as usize % 2].map(key);
            let keys = [KeyEncoder::new(&keys, |column| columns[column].data_type().clone())
                .unwrap()
                .encode(&columns)
                .unwrap()];
            let mut found: Vec<RowRef> = (0..rows as u32).map(|row| (0, row)).collect();
            let mut expected = found.clone();
            expected.sort_by_key(|(_, row)| keys[0].row(*row as usize));
            sort_rows(&keys, &mut found, &pool);
            assert!(found == expected, "seed {seed}");
        }
    }
}
