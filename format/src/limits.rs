//! The ranges of stored numbers (LAKE-3). They are checked as they are read, so that sums of them do not overflow.

use serde::{Deserialize, Deserializer};

use crate::{Error, Result};

/// The bits of a file's number of rows, which positions must be able to count.
pub const ROWS: u32 = 32;
/// The bits of a file's length, and of a key run's number of entries.
pub const LENGTH: u32 = 44;
/// The bits of a version, an address, or a total.
pub const COUNT: u32 = 62;

/// `value`, if it has no more than `bits`.
pub fn check(value: u64, bits: u32) -> Result<u64> {
    match value >> bits {
        0 => Ok(value),
        _ => Err(Error::corrupt(format!("the number {value} is out of range"))),
    }
}

/// [`check`] for `deserialize_with`.
pub fn read<'de, const BITS: u32, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    check(u64::deserialize(deserializer)?, BITS).map_err(serde::de::Error::custom)
}
