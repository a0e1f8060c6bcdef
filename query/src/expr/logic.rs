//! AND, OR and filters: where only some rows reach an expression.
//!
//! A part is first tried on all rows, which is fastest. If that fails it is evaluated again on
//! just the rows that reach it, and only then is the error real.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, AsArray, BooleanArray, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use lakebed_format::Result;
use lakebed_format::convert::convert;

use super::Expr;
use crate::kernels::{self, Isa};
use crate::vector::{Batch, Mask, Vector};

impl Expr {
    /// Whether evaluating it for a row costs much more than copying the row.
    pub(super) fn is_costly(&self) -> bool {
        matches!(self, Self::Call(..) | Self::Like(..) | Self::In(..) | Self::Case(..) | Self::Or(_))
            || matches!(self, Self::ByEntry(_, function) if function.body.is_costly())
            || self.children().into_iter().any(Self::is_costly)
    }

    /// A value for every row, which means something only where `mask` is set.
    pub(super) fn evaluate_where(&self, batch: &Batch, mask: &Mask) -> Result<Vector> {
        let count = mask.count();
        if count == batch.rows {
            return self.compute(batch);
        }
        // Beneath a costly node a failed first try could be repeated at every level.
        if !self.is_costly()
            && let Ok(values) = self.compute(batch)
        {
            return Ok(values);
        }
        let values = self.compute(&batch.select_columns(self.columns(), mask)?)?;
        if count == 0 {
            return Ok(Vector::Constant(new_null_array(values.values().data_type(), 1), batch.rows));
        }
        let places: Vec<u32> = (0..count as u32).collect();
        let places = kernels::spread_32(Isa::best(), &places, &mask.words, batch.rows, 0);
        if !values.values().data_type().is_nested() {
            return values.take(&places.into());
        }
        let places = UInt32Array::new(places.into(), Some(mask.clone().into_bits().into()));
        Ok(Vector::Flat(arrow::compute::take(&values.flat()?, &places, None)?))
    }
}

/// Clears the bits of the rows for which `condition` is not true.
pub(crate) fn narrow_mask(condition: &Expr, batch: &Batch, mask: &mut Mask) -> Result<()> {
    let count = mask.count();
    if count == batch.rows || count > batch.rows / if condition.is_costly() { 2 } else { 16 } {
        match condition.evaluate(batch) {
            Ok(truth) => return Mask::from_truth(&truth).map(|passed| mask.and(&passed)),
            Err(error) if count == batch.rows => return Err(error),
            Err(_) => {}
        }
    }
    let passed = Mask::from_truth(&condition.evaluate(&batch.select_columns(condition.columns(), mask)?)?)?;
    for (place, row) in mask.indices().into_iter().enumerate() {
        mask.words[row as usize / 64] &= !((!passed.words[place / 64] >> (place % 64) & 1) << (row % 64));
    }
    Ok(())
}

/// The parts of a filter, which learn which of them drop the most rows.
#[derive(Debug)]
pub(crate) struct Conjuncts {
    pub parts: Vec<Expr>,
    /// Rows that each part saw, rows that it passed, and batches that it was not worth applying to.
    counts: Vec<[AtomicU64; 3]>,
    is_costly: Vec<bool>,
}

impl Conjuncts {
    pub fn new(condition: Expr) -> Self {
        let parts = Expr::and([condition]).into_conjuncts();
        Self {
            counts: parts.iter().map(|_| Default::default()).collect(),
            is_costly: parts.iter().map(Expr::is_costly).collect(),
            parts,
        }
    }

    /// A join's filter that drops little is only sampled, in case later rows are different.
    fn is_worth_applying(&self, part: usize) -> bool {
        let [seen, passed, skipped] = &self.counts[part];
        let drops_little = || passed.load(Ordering::Relaxed) * 4 > seen.load(Ordering::Relaxed) * 3;
        !(matches!(self.parts[part], Expr::MayJoin(..))
            && drops_little()
            && skipped.fetch_add(1, Ordering::Relaxed) % 32 != 0)
    }

    /// The mask of the rows that pass all parts. `narrow` applies the part in a given position.
    /// A part that fails waits for the others, which may drop the rows that it fails on.
    pub fn apply(
        &self,
        mut mask: Mask,
        mut narrow: impl FnMut(usize, &mut Mask) -> Result<()>,
    ) -> Result<Mask> {
        let mut waiting: Vec<usize> =
            (0..self.parts.len()).filter(|&part| self.is_worth_applying(part)).collect();
        waiting.sort_by_cached_key(|&part| {
            let [seen, passed, _] = self.counts[part].each_ref().map(|count| count.load(Ordering::Relaxed));
            (self.is_costly[part], passed * 16 / seen.max(1))
        });
        let mut count = mask.count();
        loop {
            let (before, mut failure) = (count, None);
            waiting.retain(|&part| {
                let outcome = if count == 0 { Ok(()) } else { narrow(part, &mut mask) };
                self.counts[part][0].fetch_add(count as u64, Ordering::Relaxed);
                count = mask.count();
                self.counts[part][1].fetch_add(count as u64, Ordering::Relaxed);
                outcome.map_err(|error| failure = Some(error)).is_err()
            });
            match failure {
                None => return Ok(mask),
                Some(error) if count == before => return Err(error),
                Some(_) => {}
            }
        }
    }
}

/// AND, which `false` decides, or OR, which `true` decides.
pub(super) fn connect(parts: &[Expr], deciding: bool, batch: &Batch) -> Result<Vector> {
    // The rows that no part has decided, and those among them for which a part was NULL.
    let (mut open, mut unknown) = (Mask::all(batch.rows), None::<BooleanBuffer>);
    let mut waiting: Vec<&Expr> = parts.iter().collect();
    while !waiting.is_empty() {
        let (before, mut failure) = (waiting.len(), None);
        for part in std::mem::take(&mut waiting) {
            match part
                .evaluate_where(batch, &open)
                .and_then(|truth| convert(&truth.flat()?, &DataType::Boolean))
            {
                Ok(truth) => {
                    let (values, nulls) = truth.as_boolean().clone().into_parts();
                    let mut decided = Mask::from_bits(&if deciding { values } else { !&values });
                    if let Some(nulls) = nulls {
                        decided.and(&Mask::from_bits(nulls.inner()));
                        unknown = Some(unknown.map_or(!nulls.inner(), |unknown| &unknown | &!nulls.inner()));
                    }
                    open.and_not(&decided);
                }
                Err(error) => {
                    failure.get_or_insert(error);
                    waiting.push(part);
                }
            }
        }
        if let Some(error) = failure.filter(|_| waiting.len() == before) {
            return Err(error);
        }
    }
    let open = open.into_bits();
    let nulls = unknown.map(|unknown| NullBuffer::new(!&(&unknown & &open)));
    Ok(Vector::Flat(Arc::new(BooleanArray::new(if deciding { !&open } else { open }, nulls))))
}
