//! AND, OR, CASE and filters: where only some rows reach an expression.
//!
//! A part is first tried on all rows, which is fastest. If that fails it is evaluated again on
//! just the rows that reach it, and only then is the error real.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{and_kleene, or_kleene};
use arrow::datatypes::DataType;
use lakebed_format::Result;
use lakebed_format::convert::convert;

use super::Expr;
use crate::vector::{Batch, Mask, Vector, widen};

impl Expr {
    /// Whether evaluating it for a row costs much more than copying the row.
    fn is_costly(&self) -> bool {
        matches!(self, Self::Call(..) | Self::Like(..) | Self::In(..) | Self::Case(..) | Self::Or(_))
            || self.children().into_iter().any(Self::is_costly)
    }

    /// The rows of `batch` that `mask` selects, with only the columns that the expression reads.
    fn selected_input(&self, batch: &Batch, mask: &Mask) -> Result<Batch> {
        let rows = mask.count();
        let mut columns = vec![Vector::unused(rows); batch.columns.len()];
        for position in self.columns() {
            columns[position] = batch.columns[position].select(mask, rows)?;
        }
        Ok(Batch { columns, rows })
    }

    /// A value for every row, which means something only where `mask` is set.
    fn evaluate_where(&self, batch: &Batch, mask: &Mask) -> Result<ArrayRef> {
        let count = mask.count();
        if count == batch.rows {
            return self.evaluate(batch)?.flat();
        }
        // Beneath a costly node a failed first try could be repeated at every level.
        if !self.is_costly()
            && let Ok(values) = self.evaluate(batch)
        {
            return values.flat();
        }
        let values = self.evaluate(&self.selected_input(batch, mask)?)?.flat()?;
        let mut places = vec![0; batch.rows];
        mask.indices().into_iter().zip(0..).for_each(|(row, place)| places[row as usize] = place);
        Ok(arrow::compute::take(
            &values,
            &UInt32Array::new(places.into(), Some(mask.clone().into_bits().into())),
            None,
        )?)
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
    let passed = Mask::from_truth(&condition.evaluate(&condition.selected_input(batch, mask)?)?)?;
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
    let mut result = BooleanArray::from(vec![!deciding; batch.rows]);
    let mut waiting: Vec<&Expr> = parts.iter().collect();
    while !waiting.is_empty() {
        let (before, mut failure) = (waiting.len(), None);
        for part in std::mem::take(&mut waiting) {
            let decided = if deciding { result.clone() } else { arrow::compute::not(&result)? };
            let mut open = Mask::all(batch.rows);
            open.and_not(&Mask::from_truth(&Vector::Flat(Arc::new(decided)))?);
            match part.evaluate_where(batch, &open).and_then(|truth| convert(&truth, &DataType::Boolean)) {
                Ok(truth) if deciding => result = or_kleene(&result, truth.as_boolean())?,
                Ok(truth) => result = and_kleene(&result, truth.as_boolean())?,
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
    Ok(Vector::Flat(Arc::new(result)))
}

pub(super) fn case(branches: &[[Expr; 2]], otherwise: &Expr, batch: &Batch) -> Result<Vector> {
    let mut open = Mask::all(batch.rows);
    let mut taken = Vec::new();
    for [condition, value] in branches {
        let mut mask = open.clone();
        narrow_mask(condition, batch, &mut mask)?;
        if mask.count() > 0 {
            open.and_not(&mask);
            taken.push((value.evaluate_where(batch, &mask)?, mask));
        }
    }
    let mut result = match taken.pop_if(|_| open.count() == 0) {
        Some((values, _)) => values,
        None => otherwise.evaluate_where(batch, &open)?,
    };
    for (mut values, mask) in taken {
        if values.data_type() != result.data_type() {
            (values, result) = (widen(values), widen(result));
        }
        result = zip(&BooleanArray::new(mask.into_bits(), None), &values, &result)?;
    }
    Ok(Vector::Flat(result))
}
