//! Holds each kernel to its scalar twin, and the twin to a plain model.

use arrow::array::{AsArray, make_view};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn both() -> [Isa; 2] {
    [Isa::SCALAR, Isa::best()]
}

/// Mostly small, with the edges of 32 and 64 bits among them.
fn integer() -> impl Strategy<Value = i64> + Clone {
    let edges = vec![i64::MIN, i64::MAX, i32::MIN.into(), i32::MAX.into(), 1 << 31, -(1 << 31) - 1];
    prop_oneof![200 => -100..100i64, 1 => any::<i64>(), 2 => proptest::sample::select(edges)]
}

fn mask_of(bits: impl Iterator<Item = bool>) -> Vec<u64> {
    let bits: Vec<bool> = bits.collect();
    bits.chunks(64).map(|bits| bits.iter().rev().fold(0, |word, &bit| word << 1 | u64::from(bit))).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn unpacking_reads_the_bits_in_order(packed in vec(any::<u8>(), 0..200), count in 0..120usize) {
        let bit = |at: usize| u64::from(packed.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1));
        let model = |width: usize, index: usize| (0..width).map(|at| bit(index * width + at) << at).sum::<u64>();
        for (width, isa) in (0..=32).flat_map(|width| both().map(|isa| (width, isa))) {
            let mut out = vec![7];
            unpack(isa, &packed, width, count, &mut out);
            prop_assert_eq!(out, [7].into_iter().chain((0..count).map(|index| model(width, index) as u32)).collect::<Vec<_>>(), "width {}", width);
        }
        for width in 33..=64 {
            prop_assert_eq!(unpack_one(&packed, width, count / 4), model(width, count / 4));
        }
    }

    #[test]
    fn differences_add_up_and_wrap(bits in vec(prop_oneof![any::<u32>(), Just(u32::MAX)], 0..50), first in integer(), step in integer()) {
        for (width, isa) in (0..=32).flat_map(|width| both().map(|isa| (width, isa))) {
            let offsets: Vec<u32> = bits.iter().map(|bits| bits.unbounded_shr(32 - width as u32)).collect();
            let sum = |count: usize| offsets[..count].iter().map(|&offset| i128::from(offset) + i128::from(step)).sum::<i128>();
            let model = (0..=offsets.len()).map(|count| i128::from(first) + sum(count));
            let (mut wide, mut narrow) = (vec![first], vec![first as i32]);
            accumulate_64(isa, &offsets, width, step, &mut wide);
            accumulate_32(isa, &offsets, step as i32, &mut narrow);
            prop_assert_eq!(wide, model.clone().map(|value| value as i64).collect::<Vec<_>>());
            prop_assert_eq!(narrow, model.map(|value| value as i32).collect::<Vec<_>>());
        }
    }

    #[test]
    fn ranges_and_bounds_agree(values in vec(integer(), 1..300), low in integer(), high in integer()) {
        let narrow: Vec<i32> = values.iter().map(|&value| value as i32).collect();
        for isa in both() {
            prop_assert_eq!(between_64(isa, &values, low, high), mask_of(values.iter().map(|value| (low..=high).contains(value))));
            let (low, high) = (low as i32, high as i32);
            prop_assert_eq!(between_32(isa, &narrow, low, high), mask_of(narrow.iter().map(|value| (low..=high).contains(value))));
            prop_assert_eq!(bounds_64(isa, &values), (*values.iter().min().unwrap(), *values.iter().max().unwrap()));
            prop_assert_eq!(bounds_32(isa, &narrow), (*narrow.iter().min().unwrap(), *narrow.iter().max().unwrap()));
        }
    }

    #[test]
    fn selection_keeps_the_marked_values(values in vec(any::<u64>(), 0..400), share in prop_oneof![0..=100u64, 98..=100u64]) {
        let is_kept = |value: &u64| value % 100 < share;
        let (mask, kept) = (mask_of(values.iter().map(is_kept)), values.iter().copied().filter(is_kept).collect::<Vec<_>>());
        let narrow = |values: &[u64]| values.iter().map(|&value| value as u32).collect::<Vec<_>>();
        for isa in both() {
            prop_assert_eq!(&select_64(isa, &values, &mask), &kept);
            prop_assert_eq!(select_32(isa, &narrow(&values), &mask), narrow(&kept));
        }
    }

    #[test]
    fn spreading_undoes_a_selection(values in vec(any::<u64>(), 0..400), share in 0..=100u64) {
        let is_kept = |value: &u64| value % 100 < share;
        let (mask, kept) = (mask_of(values.iter().map(is_kept)), values.iter().copied().filter(is_kept).collect::<Vec<_>>());
        let filled: Vec<u64> = values.iter().map(|value| if is_kept(value) { *value } else { 7 }).collect();
        let narrow = |values: &[u64]| values.iter().map(|&value| value as u32).collect::<Vec<_>>();
        let high_bits = |values: &[u64]| mask_of(values.iter().map(|value| value >> 63 == 1));
        for isa in both() {
            prop_assert_eq!(&spread_64(isa, &kept, &mask, values.len(), 7), &filled);
            prop_assert_eq!(spread_32(isa, &narrow(&kept), &mask, values.len(), 7), narrow(&filled));
            prop_assert_eq!(select_bits(isa, &high_bits(&values), &mask), high_bits(&kept));
        }
    }

    #[test]
    fn a_json_string_stops_at_a_quote_a_backslash_or_a_control(bytes in vec(any::<u8>(), 0..60), start in 0..60usize) {
        let start = start.min(bytes.len());
        let stop = (start..bytes.len()).find(|&at| bytes[at] < 32 || b"\"\\".contains(&bytes[at]));
        prop_assert_eq!(json_string_stop(&bytes, start), stop.unwrap_or(bytes.len()));
    }

    #[test]
    fn arithmetic_is_exact_or_refuses(pairs in vec((integer(), integer()), 0..70), constant in integer()) {
        type Kernel = fn(Isa, Operand<'_>, Operand<'_>, usize) -> Option<Vec<i64>>;
        type Model = fn(i64, i64) -> Option<i64>;
        let (left, right): (Vec<i64>, Vec<i64>) = pairs.into_iter().unzip();
        let constants = vec![constant; left.len()];
        let sides = |values| [(Operand::Values(values), values), (Operand::Constant(constant), &constants[..])];
        for (kernel, model) in [(add as Kernel, i64::checked_add as Model), (subtract, i64::checked_sub), (multiply, i64::checked_mul)] {
            for ((a, a_values), (b, b_values)) in sides(&left).into_iter().flat_map(|a| sides(&right).map(|b| (a, b))) {
                let expected: Option<Vec<i64>> = a_values.iter().zip(b_values).map(|(&a, &b)| model(a, b)).collect();
                for isa in both() {
                    prop_assert_eq!(&kernel(isa, a, b, left.len()), &expected);
                }
            }
        }
    }

    #[test]
    fn hashes_agree(pairs in vec(any::<(u64, u64)>(), 0..50)) {
        let (seeds, words): (Vec<u64>, Vec<u64>) = pairs.iter().copied().unzip();
        for isa in both() {
            let mut hashes = seeds.clone();
            hash_words(isa, &mut hashes, &words);
            prop_assert_eq!(hashes, pairs.iter().map(|&(seed, word)| hash_word(seed, word)).collect::<Vec<_>>());
        }
    }

    #[test]
    fn text_has_arrows_views_and_must_be_utf8(values in vec("[aé€]{0,16}", 1..20), damaged in any::<usize>()) {
        let (mut bytes, mut starts) = (Vec::new(), Vec::new());
        for value in &values {
            starts.push(bytes.len());
            bytes.extend((value.len() as u32).to_le_bytes().iter().chain(value.as_bytes()));
        }
        let text = |bytes: &[u8]| text_array(bytes.to_vec().into(), starts.iter().copied(), None);
        let view = |(value, start): (&String, &usize)| make_view(value.as_bytes(), 0, *start as u32 + 4);
        let array = text(&bytes).unwrap();
        prop_assert!(array.to_data().validate_full().is_ok());
        prop_assert_eq!(array.as_string_view().views().to_vec(), values.iter().zip(&starts).map(view).collect::<Vec<_>>());
        // No UTF-8 has this byte, and as the last of a length it is too great.
        let place = damaged % values.len();
        bytes[starts[place] + 3 + values[place].len()] = 0xff;
        prop_assert!(text(&bytes).is_err());
    }

    #[test]
    fn sums_agree(values in vec(prop_oneof![integer(), any::<i64>()], 0..200)) {
        let floats: Vec<f64> = values.iter().map(|&value| value as f64 / 3.0).collect();
        let whole: Vec<f64> = values.iter().map(|&value| f64::from(value as i32)).collect();
        prop_assert_eq!(sum_floats(Isa::best(), &floats).to_bits(), sum_floats(Isa::SCALAR, &floats).to_bits());
        for isa in both() {
            prop_assert_eq!(sum_integers(isa, &values), values.iter().map(|&value| i128::from(value)).sum::<i128>());
            prop_assert_eq!(sum_floats(isa, &whole), whole.iter().sum::<f64>());
        }
    }
}

#[test]
fn hashes_spread_keys_that_differ_in_few_bits() {
    for (key_shift, hash_shift) in (0..=50).step_by(5).flat_map(|key| [0, 16, 32, 52].map(|hash| (key, hash)))
    {
        let slots: std::collections::HashSet<u64> =
            (0..4096u64).map(|key| hash_word(0, key << key_shift) >> hash_shift & 4095).collect();
        // A random function fills 63% of the slots.
        assert!(slots.len() > 2200, "keys << {key_shift} fill {} slots at bit {hash_shift}", slots.len());
    }
}
