//! The rows that each row's window function sees.

use std::ops::Range;

use arrow::array::{ArrayRef, make_comparator};
use arrow::compute::SortOptions;
use lakebed_format::Result;
use lakebed_format::convert::normalize_floats;

/// One end of a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    /// The end of the partition.
    Unbounded,
    /// So many rows on, or back if negative.
    Rows(i64),
    /// So many groups of equal rows on, or back if negative.
    Peers(i64),
    /// Where the values of the column `key`, which are in this `order`, pass the row's `limit`.
    Value {
        /// The sort key's column.
        key: usize,
        /// The column that has each row's limit, of the key's type.
        limit: usize,
        /// The order of the key.
        order: SortOptions,
    },
}

/// Some whole partitions, in order.
pub struct Layout {
    /// The rows of each partition.
    pub partitions: Vec<Range<usize>>,
    /// The runs of rows within them that are equal in the window's order. If no function reads them, they are the partitions.
    pub peers: Vec<Range<usize>>,
}

impl Layout {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.partitions.last().map_or(0, |last| last.end)
    }

    /// Each partition, with its runs of peers.
    pub fn each_partition(&self) -> impl Iterator<Item = (&Range<usize>, &[Range<usize>])> {
        let mut rest = &self.peers[..];
        self.partitions.iter().map(move |partition| {
            let peers;
            (peers, rest) =
                rest.split_at(rest.iter().take_while(|peers| peers.start < partition.end).count());
            (partition, peers)
        })
    }

    /// Each row's frame. Its ends mostly move forward from one row to the next. Those of a range of months or days move
    /// back at the end of a month and where the clocks change.
    pub(super) fn frames(&self, [start, end]: [Bound; 2], columns: &[ArrayRef]) -> Result<Vec<Range<usize>>> {
        let mut frames = Vec::with_capacity(self.rows());
        if let [Some(first), Some(last)] =
            [(start, i64::MIN), (end, i64::MAX)].map(|(bound, far)| match bound {
                Bound::Unbounded => Some(far),
                Bound::Rows(offset) => Some(offset),
                _ => None,
            })
        {
            for rows in &self.partitions {
                let moved = |row: usize, offset: i64| {
                    (row as i64).saturating_add(offset).clamp(rows.start as i64, rows.end as i64) as usize
                };
                let after = last.saturating_add(1).max(first);
                frames.extend(rows.clone().map(|row| moved(row, first)..moved(row, after)));
            }
        } else {
            let edges = self.edges(start, false, columns)?.into_iter().zip(self.edges(end, true, columns)?);
            frames.extend(edges.map(|(start, end)| start..end.max(start)));
        }
        Ok(frames)
    }

    fn edges(&self, bound: Bound, is_end: bool, columns: &[ArrayRef]) -> Result<Vec<usize>> {
        let moved = |place: usize, offset: i64, length: usize| {
            (place as i64).saturating_add(offset).saturating_add(is_end.into()).clamp(0, length as i64)
                as usize
        };
        let compare = match bound {
            Bound::Value { key, limit, order } => Some(make_comparator(
                &normalize_floats(&columns[key]),
                &normalize_floats(&columns[limit]),
                order,
            )?),
            _ => None,
        };
        let mut edges = Vec::with_capacity(self.rows());
        for (rows, peers) in self.each_partition() {
            match (bound, &compare) {
                (Bound::Rows(offset), _) => {
                    edges.extend((0..rows.len()).map(|place| rows.start + moved(place, offset, rows.len())))
                }
                (Bound::Peers(offset), _) => {
                    for (place, run) in peers.iter().enumerate() {
                        edges.resize(
                            run.end,
                            peers
                                .get(moved(place, offset, peers.len()))
                                .map_or(rows.end, |target| target.start),
                        );
                    }
                }
                (_, Some(compare)) => edges.extend(rows.clone().scan(rows.start, |edge, row| {
                    let is_past = |other: usize| {
                        if is_end { compare(other, row).is_gt() } else { compare(other, row).is_ge() }
                    };
                    while *edge > rows.start && is_past(*edge - 1) {
                        *edge -= 1;
                    }
                    while *edge < rows.end && !is_past(*edge) {
                        *edge += 1;
                    }
                    Some(*edge)
                })),
                _ => edges.resize(rows.end, if is_end { rows.end } else { rows.start }),
            }
        }
        Ok(edges)
    }
}
