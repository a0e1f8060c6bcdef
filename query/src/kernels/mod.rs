//! The inner loops. Each kernel takes the [`Isa`] to run on: its AVX2 form, or its scalar twin,
//! which is plain Rust that compilers vectorize for NEON and the like. Both give the same result,
//! bit for bit.
//!
//! A mask has one bit for each row, least significant first, and zeros after the last row.

#![allow(unsafe_code)]

mod accumulate;
mod arithmetic;
mod compare;
mod concat;
mod hash;
mod select;
mod spread;
mod sum;
#[cfg(test)]
mod tests;
mod text;
mod unpack;

pub use accumulate::{accumulate_32, accumulate_64};
pub use arithmetic::{Operand, add, multiply, subtract};
pub use compare::{between_32, between_64, bounds_32, bounds_64};
pub(crate) use concat::{concat_nulls, concat_texts, concat_values};
pub use hash::{hash_word, hash_words};
pub use select::{select_32, select_64};
pub use spread::{select_bits, spread, spread_32, spread_64};
pub use sum::{sum_floats, sum_integers};
pub use text::json_string_stop;
pub(crate) use text::{WINDOW_BYTES, text_array, view};
pub use unpack::{unpack, unpack_one};

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa {
    has_avx2: bool,
}

impl Isa {
    /// The scalar twins.
    pub const SCALAR: Self = Self { has_avx2: false };

    /// The best that this processor has.
    #[inline]
    pub fn best() -> Self {
        #[cfg(target_arch = "x86_64")]
        return Self {
            has_avx2: is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("popcnt")
                && is_x86_feature_detected!("bmi2"),
        };
        #[cfg(not(target_arch = "x86_64"))]
        Self::SCALAR
    }
}

/// Evaluates the first expression where `isa` has AVX2, and else the second.
macro_rules! dispatch {
    ($isa:expr, $avx2:expr, $scalar:expr) => {
        match $isa.has_avx2 {
            // SAFETY: only `Isa::best` sets the flag, once it has seen the features.
            #[cfg(target_arch = "x86_64")]
            true => unsafe { $avx2 },
            _ => $scalar,
        }
    };
}
use dispatch;

/// Asks for the cache line of `values[index]`, which need not exist.
#[inline]
pub fn prefetch<T>(values: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(values.as_ptr().wrapping_add(index).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (values, index);
}

/// Loads and stores of whole registers, on arrays that are known to be long enough.
#[cfg(target_arch = "x86_64")]
mod lanes {
    pub use std::arch::x86_64::*;

    use arrow::datatypes::ArrowNativeType;

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn load<T: ArrowNativeType, const N: usize>(values: &[T; N]) -> __m256i {
        const { assert!(size_of::<[T; N]>() == 32) };
        // SAFETY: the array is 32 bytes of plain data, and the load needs no alignment.
        unsafe { _mm256_loadu_si256(values.as_ptr().cast()) }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn store<T: ArrowNativeType, const N: usize>(values: &mut [T; N], register: __m256i) {
        const { assert!(size_of::<[T; N]>() == 32) };
        // SAFETY: the array is 32 bytes, any bits are a valid `T`, and the store needs no alignment.
        unsafe { _mm256_storeu_si256(values.as_mut_ptr().cast(), register) }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn spill<T: ArrowNativeType, const N: usize>(register: __m256i) -> [T; N] {
        let mut values = [T::default(); N];
        store(&mut values, register);
        values
    }
}
