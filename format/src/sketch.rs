//! Estimates of how many distinct values a column has (HyperLogLog).

use serde::{Deserialize, Serialize};

use crate::{Datum, Error};

const INDEX_BITS: u32 = 10;
const REGISTERS: usize = 1 << INDEX_BITS;
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A distinct count with a standard error of 3%, which can absorb another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Sketch(Box<[u8; REGISTERS]>);

impl Default for Sketch {
    fn default() -> Self {
        Self(Box::new([0; REGISTERS]))
    }
}

impl Sketch {
    /// Counts a value by its [`hash_bytes`], or a number by its 64 bits.
    #[inline]
    pub(crate) fn insert(&mut self, bits: u64) {
        let hash = mix(mix(bits.wrapping_add(MULTIPLIER)));
        let register = &mut self.0[(hash >> (64 - INDEX_BITS)) as usize];
        let rank = ((hash << INDEX_BITS) | 1 << (INDEX_BITS - 1)).leading_zeros() as u8 + 1;
        if rank > *register {
            *register = rank;
        }
    }

    pub(crate) fn insert_datum(&mut self, value: &Datum) {
        self.insert(match value {
            Datum::Int(value) => *value as u64,
            Datum::Float(value) => value.to_bits(),
            Datum::Bytes(value) => hash_bytes(value),
        });
    }

    /// Counts the values of `other` too.
    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0.iter()).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
    }

    /// About how many distinct values were counted.
    pub fn estimate(&self) -> u64 {
        let size = REGISTERS as f64;
        // These are the bits of two to the power of minus the rank.
        let weight = |&rank: &u8| f64::from_bits((1023 - u64::from(rank)) << 52);
        let lanes = self.0.as_chunks::<8>().0.iter().fold([0.0; 8], |sums: [f64; 8], ranks| {
            std::array::from_fn(|lane| sums[lane] + weight(&ranks[lane]))
        });
        let harmonic: f64 = lanes.iter().sum();
        let raw = 0.7213 / (1.0 + 1.079 / size) * size * size / harmonic;
        let unused = self.0.iter().filter(|&&rank| rank == 0).count() as f64;
        (if raw <= 2.5 * size && unused > 0.0 { size * (size / unused).ln() } else { raw }).round() as u64
    }
}

#[inline]
fn mix(value: u64) -> u64 {
    let product = value.wrapping_mul(MULTIPLIER);
    product ^ (product >> 32)
}

/// A fast hash of bytes that is the same in every release.
#[inline]
pub fn hash_bytes(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks::<8>();
    let last = match bytes.last_chunk::<8>() {
        Some(last) => u64::from_le_bytes(*last),
        None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    let start = mix(bytes.len() as u64);
    mix(words.iter().fold(start, |hash, word| mix(hash ^ u64::from_le_bytes(*word))) ^ last)
}

/// In hexadecimal: all registers, or if shorter, the index (two bytes) and rank of those in use.
impl From<Sketch> for String {
    fn from(sketch: Sketch) -> Self {
        let used = sketch.0.iter().enumerate().filter(|(_, rank)| **rank > 0);
        let sparse: Vec<u8> =
            used.flat_map(|(index, &rank)| [(index >> 8) as u8, index as u8, rank]).collect();
        hex::encode(if sparse.len() < REGISTERS { &sparse[..] } else { &sketch.0[..] })
    }
}

impl TryFrom<String> for Sketch {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let malformed = || Error::corrupt("a sketch is malformed");
        let bytes = hex::decode(text).map_err(|_| malformed())?;
        if let Ok(dense) = <[u8; REGISTERS]>::try_from(&bytes[..]) {
            return Ok(Self(Box::new(dense)));
        }
        let (triples, []) = bytes.as_chunks::<3>() else { return Err(malformed()) };
        let mut sketch = Self::default();
        for &[high, low, rank] in triples {
            *sketch.0.get_mut(usize::from(u16::from_be_bytes([high, low]))).ok_or_else(malformed)? = rank;
        }
        Ok(sketch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimates_are_near_and_survive_storage() {
        for count in [0u64, 1, 50, 1000, 200_000] {
            let (mut numbers, mut strings) = (Sketch::default(), Sketch::default());
            for value in (0..count).chain(0..count) {
                numbers.insert(value * 32);
                strings.insert(hash_bytes(format!("Customer#{value:09}").as_bytes()));
            }
            for sketch in [numbers, strings] {
                assert!(sketch.estimate().abs_diff(count) <= count / 10, "{} for {count}", sketch.estimate());
                assert_eq!(Sketch::try_from(String::from(sketch.clone())).unwrap(), sketch);
            }
        }
    }
}
