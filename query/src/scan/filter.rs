//! Tests each entry of a dictionary once, and then only the codes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::ScalarBuffer;

use crate::expr::Expr;
use crate::kernels::{self, Isa};
use crate::vector::{Batch, Mask, Vector};

/// A condition's verdicts on the dictionary that it saw last.
#[derive(Default)]
pub(super) struct CodeFilter(Option<(ArrayRef, Option<Verdicts>)>);

enum Verdicts {
    /// These codes pass. A sorted dictionary turns any range of values into this.
    Range(i32, i32),
    /// 1 for each code that passes.
    Table(Vec<u8>),
}

impl CodeFilter {
    /// Applies a `condition` on one `column`. Returns false, and does nothing, if it cannot.
    pub fn narrow(&mut self, condition: &Expr, column: usize, batch: &Batch, mask: &mut Mask) -> bool {
        let Vector::Coded(coded) = &batch.columns[column] else { return false };
        if !self.0.as_ref().is_some_and(|(dictionary, _)| Arc::ptr_eq(dictionary, &coded.dictionary)) {
            self.0 = Some((coded.dictionary.clone(), judge(condition, column, &coded.dictionary)));
        }
        let words = match &self.0 {
            Some((_, Some(Verdicts::Range(low, high)))) => kernels::between_32(
                Isa::best(),
                &ScalarBuffer::from(coded.codes.inner().clone()),
                *low,
                *high,
            ),
            Some((_, Some(Verdicts::Table(passes)))) => {
                let word =
                    |(codes, &open): (&[u32], &u64)| if open == 0 { 0 } else { look_up(passes, codes) };
                coded.codes.chunks(64).zip(&mask.words).map(word).collect()
            }
            _ => return false,
        };
        mask.and(&Mask { words, rows: batch.rows });
        true
    }
}

fn look_up(passes: &[u8], codes: &[u32]) -> u64 {
    let mut bytes = [0u8; 64];
    bytes.iter_mut().zip(codes).for_each(|(byte, &code)| *byte = passes[code as usize]);
    // The product gathers the lowest bit of each byte in its top byte.
    let bits = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    bytes.as_chunks::<8>().0.iter().rev().fold(0, |word, eight| word << 8 | bits(eight))
}

/// None if the rows must be tested: an entry that fails may belong to no row that gets this far.
fn judge(condition: &Expr, column: usize, dictionary: &ArrayRef) -> Option<Verdicts> {
    (!condition.is_volatile()).then_some(())?;
    let entries =
        Batch { columns: vec![Vector::Flat(dictionary.clone()); column + 1], rows: dictionary.len() };
    let passed = Mask::from_truth(&condition.evaluate(&entries).ok()?).ok()?.indices();
    let (first, last) =
        passed.first().zip(passed.last()).map_or((1, 0), |(&first, &last)| (first as i32, last as i32));
    if (last + 1 - first) as usize == passed.len() {
        return Some(Verdicts::Range(first, last));
    }
    let mut passes = vec![0; dictionary.len()];
    passed.into_iter().for_each(|code| passes[code as usize] = 1);
    Some(Verdicts::Table(passes))
}
