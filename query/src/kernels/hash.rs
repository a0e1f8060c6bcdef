//! Hashes 64-bit words.

use super::{Isa, dispatch};

const FIRST: u32 = 0x9e37_79b1;
const SECOND: u32 = 0x85eb_ca6b;

/// Mixes `word` into `hash`. All bits of the result are usable.
///
/// Each of three rounds swaps the halves and mixes in a 32-bit product, which AVX2 has.
#[inline(always)]
pub fn hash_word(hash: u64, word: u64) -> u64 {
    let round = |state: u64, multiplier: u32| {
        (u64::from(state as u32) * u64::from(multiplier)) ^ state.rotate_left(32)
    };
    let state = round(round(round(hash ^ word, FIRST), SECOND), FIRST);
    // The top of a product follows the top of its factor too closely.
    state ^ state << 32
}

/// Mixes each of `words` into the hash in the same place.
pub fn hash_words(isa: Isa, hashes: &mut [u64], words: &[u64]) {
    assert_eq!(hashes.len(), words.len());
    let done = dispatch!(isa, avx2(hashes, words), 0);
    hashes[done..].iter_mut().zip(&words[done..]).for_each(|(hash, &word)| *hash = hash_word(*hash, word));
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn avx2(hashes: &mut [u64], words: &[u64]) -> usize {
    use super::lanes::*;
    let (first, second) = (_mm256_set1_epi64x(FIRST.into()), _mm256_set1_epi64x(SECOND.into()));
    let round = |state, multiplier| {
        _mm256_xor_si256(_mm256_mul_epu32(state, multiplier), _mm256_shuffle_epi32::<0b10_11_00_01>(state))
    };
    for (hashes, words) in hashes.as_chunks_mut::<4>().0.iter_mut().zip(words.as_chunks::<4>().0) {
        let state = round(round(_mm256_xor_si256(load(hashes), load(words)), first), second);
        let state = round(state, first);
        store(hashes, _mm256_xor_si256(state, _mm256_slli_epi64::<32>(state)));
    }
    words.len() / 4 * 4
}
