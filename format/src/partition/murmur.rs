//! The bucket hash: 32-bit MurmurHash3 with seed 0, over the bytes that Iceberg prescribes.

use crate::{Datum, Type};

/// The hash of `value`, which has the type `source`.
pub(super) fn bucket_hash(source: &Type, value: &Datum) -> i32 {
    match (source, value) {
        (Type::Decimal { .. }, Datum::Int(unscaled)) => {
            let sign_bits = if *unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
            murmur3(&unscaled.to_be_bytes()[(sign_bits as usize - 1) / 8..])
        }
        (Type::TimestampNs | Type::TimestampTzNs, Datum::Int(nanos)) => {
            murmur3(&(*nanos as i64).div_euclid(1000).to_le_bytes())
        }
        (_, Datum::Int(value)) => murmur3(&(*value as i64).to_le_bytes()),
        (_, Datum::Float(value)) => murmur3(&value.to_le_bytes()),
        (_, Datum::Bytes(bytes)) => murmur3(bytes),
    }
}

#[inline]
fn murmur3(bytes: &[u8]) -> i32 {
    let scramble = |word: u32| word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let (words, rest) = bytes.as_chunks::<4>();
    let mut hash = words.iter().fold(0u32, |hash, word| {
        (hash ^ scramble(u32::from_le_bytes(*word))).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    hash ^= scramble(rest.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)));
    hash ^= bytes.len() as u32;
    hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    (hash ^ (hash >> 16)) as i32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_are_icebergs() {
        let instant = 1_510_871_468_000_000;
        let uuid = uuid::Uuid::parse_str("f79c3e09-677c-4bbd-a479-3f349cb785e7").unwrap();
        for (source, value, hash) in [
            (Type::Int, Datum::Int(34), 2017239379),
            (Type::BigInt, Datum::Int(34), 2017239379),
            (Type::Date, Datum::Int(17486), -653330422),
            (Type::Time, Datum::Int(81_068_000_000), -662762989),
            (Type::Timestamp, Datum::Int(instant), -2047944441),
            (Type::TimestampTz, Datum::Int(instant + 1), -1207196810),
            (Type::TimestampNs, Datum::Int(instant * 1000 + 1001), -1207196810),
            (Type::Decimal { precision: 9, scale: 2 }, Datum::Int(1420), -500754589),
            (Type::String, Datum::bytes("iceberg"), 1210000089),
            (Type::Uuid, Datum::bytes(uuid), 1488055340),
            (Type::Binary, Datum::bytes([0, 1, 2, 3]), -188683207),
        ] {
            assert_eq!(bucket_hash(&source, &value), hash, "{source}");
        }
    }

    #[test]
    fn decimals_hash_their_shortest_bytes() {
        let decimal = Type::Decimal { precision: 38, scale: 0 };
        for (value, bytes) in [
            (0, &[0u8][..]),
            (-1, &[0xff]),
            (127, &[0x7f]),
            (128, &[0, 0x80]),
            (-128, &[0x80]),
            (-1234567, &[0xed, 0x29, 0x79]),
        ] {
            assert_eq!(bucket_hash(&decimal, &Datum::Int(value)), murmur3(bytes), "{value}");
        }
    }
}
