//! Deals the rows of a large structure out to its parts, so that each part has one writer and needs no lock.

use std::ops::Range;

use lakebed_format::{Resources, Result};
use rayon::prelude::*;

/// A worker deals out so many rows at a time, and a part is worth about as many.
const PIECE_ROWS: usize = 1 << 15;
pub(crate) const MAX_PARTS: usize = 64;

pub(crate) struct Scatter<'a> {
    resources: &'a Resources,
    rows: usize,
    /// A power of two.
    pub parts: usize,
}

impl<'a> Scatter<'a> {
    pub fn new(rows: usize, resources: &'a Resources, workers: usize) -> Self {
        let parts = if workers == 1 { 1 } else { (rows / PIECE_ROWS / 2).clamp(1, 2 * workers) };
        Self { resources, rows, parts: parts.next_power_of_two().min(MAX_PARTS) }
    }

    /// What `work` gives for each of `items`. With one part, no other thread is woken.
    pub fn each<I: Send, T: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(I) -> T + Send + Sync,
    ) -> Vec<T> {
        if self.parts == 1 {
            return items.into_iter().map(work).collect();
        }
        let items: Vec<I> = items.into_iter().collect();
        self.resources.pool.install(|| items.into_par_iter().with_max_len(1).map(work).collect())
    }

    /// For each part, the lists that `deal` has filled for it, in the order of the rows.
    pub fn deal<T: Send>(
        &self,
        deal: impl Fn(Range<usize>, &mut [Vec<T>]) -> Result<()> + Send + Sync,
    ) -> Result<Vec<Vec<Vec<T>>>> {
        let piece = |start: usize| {
            let rows = start..self.rows.min(start + PIECE_ROWS);
            let mut lists: Vec<Vec<T>> = (0..self.parts).map(|_| Vec::new()).collect();
            lists[0].reserve(if self.parts == 1 { rows.len() } else { 0 });
            deal(rows, &mut lists).map(|()| lists)
        };
        let mut parts: Vec<Vec<Vec<T>>> = (0..self.parts).map(|_| Vec::new()).collect();
        for lists in self.each((0..self.rows).step_by(PIECE_ROWS), piece) {
            parts.iter_mut().zip(lists?).for_each(|(part, list)| part.push(list));
        }
        Ok(parts)
    }

    /// An array of `length` falls into the parts by its places shifted right by this much.
    pub fn shift(&self, length: usize) -> u32 {
        length.div_ceil(self.parts).next_power_of_two().ilog2()
    }
}
