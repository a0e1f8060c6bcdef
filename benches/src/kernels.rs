//! Every kernel, on any batch of some columns of random values.

use std::hint::black_box;

use lakebed_query::kernels::{self, Isa, Operand};

/// The rows of a batch.
pub const ROWS: usize = 8192;

/// Runs on the batch with this number.
pub type Kernel<'a> = &'a mut dyn FnMut(Isa, usize);

/// Hands `visit` the name of each kernel, the bits that it reads for a row, and the kernel.
pub fn visit(batches: usize, mut visit: impl FnMut(&str, usize, Kernel<'_>)) {
    fn of<T, const N: usize>(values: &[T], batch: usize) -> &[T] {
        &values[batch * N..][..N]
    }
    fn emptied<T>(values: &mut Vec<T>) -> &mut Vec<T> {
        values.clear();
        values
    }
    let mut random = fastrand::Rng::with_seed(1);
    let [a, b] = [(); 2].map(|()| (0..batches * ROWS).map(|_| random.i64(0..1_000_000)).collect::<Vec<_>>());
    let narrow: Vec<i32> = a.iter().map(|&value| value as i32).collect();
    let codes: Vec<u32> = a.iter().map(|&value| value as u32).collect();
    let words: Vec<u64> = a.iter().map(|&value| value as u64).collect();
    let floats: Vec<f64> = a.iter().map(|&value| value as f64).collect();
    let packed: Vec<u8> = a.iter().flat_map(|&value| (value as u16).to_le_bytes()).collect();
    let half = kernels::between_64(Isa::SCALAR, &a, 0, 500_000);
    let (mut unpacked, mut hashes) = (vec![0; ROWS], vec![0; ROWS]);
    let [a, b] = [&a, &b].map(|values| move |batch| of::<_, ROWS>(values, batch));
    let mask = |batch| of::<_, { ROWS / 64 }>(&half, batch);
    macro_rules! kernel {
        ($name:ident, $bits:expr, |$batch:ident| $($argument:expr),*) => {
            visit(stringify!($name), $bits, &mut |isa, $batch| _ = black_box(kernels::$name(isa, $($argument),*)))
        };
    }
    kernel!(unpack, 12, |batch| of::<_, { ROWS * 12 / 8 }>(&packed, batch), 12, ROWS, emptied(&mut unpacked));
    let (mut sums_32, mut sums_64) = (Vec::new(), Vec::new());
    kernel!(accumulate_32, 32, |batch| of::<_, ROWS>(&codes, batch), -7, emptied(&mut sums_32));
    kernel!(accumulate_64, 32, |batch| of::<_, ROWS>(&codes, batch), 20, -7, emptied(&mut sums_64));
    kernel!(between_32, 32, |batch| of::<_, ROWS>(&narrow, batch), 1000, 500_000);
    kernel!(between_64, 64, |batch| a(batch), 1000, 500_000);
    kernel!(bounds_32, 32, |batch| of::<_, ROWS>(&narrow, batch));
    kernel!(bounds_64, 64, |batch| a(batch));
    kernel!(select_32, 33, |batch| of::<_, ROWS>(&codes, batch), mask(batch));
    kernel!(select_64, 65, |batch| of::<_, ROWS>(&words, batch), mask(batch));
    kernel!(add, 128, |batch| Operand::Values(a(batch)), Operand::Values(b(batch)), ROWS);
    kernel!(subtract, 128, |batch| Operand::Values(a(batch)), Operand::Values(b(batch)), ROWS);
    kernel!(multiply, 128, |batch| Operand::Values(a(batch)), Operand::Values(b(batch)), ROWS);
    kernel!(hash_words, 64, |batch| &mut hashes, of::<_, ROWS>(&words, batch));
    kernel!(sum_integers, 64, |batch| a(batch));
    kernel!(sum_floats, 64, |batch| of::<_, ROWS>(&floats, batch));
}
