//! Random identities.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Error, Result};

/// A version 7 UUID, written as 32 hexadecimal digits. An [`Environment`](crate::Environment) makes them.
/// Ids of one time are neighbours, so the bounds of a list of them say something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Id(Uuid);

impl Id {
    pub(crate) fn new(now_micros: i64, random: [u8; 10]) -> Self {
        Self(
            uuid::Builder::from_unix_timestamp_millis((now_micros / 1000).max(0) as u64, &random).into_uuid(),
        )
    }

    /// The end of the millisecond in which it was made, unless it is no id of ours.
    pub fn time_micros(self) -> Option<i64> {
        (self.0.get_version_num() == 7).then(|| (self.0.as_u128() >> 80) as i64 * 1000 + 999)
    }

    /// It, or if it was made before `micros`, one with the same random part that was made then.
    pub fn not_before(self, micros: i64) -> Self {
        match self.0.as_bytes().last_chunk() {
            Some(random) if self.time_micros() < Some(micros) => Self::new(micros, *random),
            _ => self,
        }
    }

    /// It in the usual form of a UUID.
    pub fn hyphenated(self) -> String {
        self.0.hyphenated().to_string()
    }

    /// Its last 64 bits, which are nearly all random.
    pub fn tail(self) -> u64 {
        self.0.as_u128() as u64
    }

    /// An id with the same [tail](Self::tail), whose other bits are the tail of `other`.
    pub fn with_head_from(self, other: Self) -> Self {
        Self(Uuid::from_u64_pair(other.tail(), self.tail()))
    }

    pub(crate) fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(Uuid::from_bytes(bytes))
    }

    pub(crate) fn to_bytes(self) -> [u8; 16] {
        self.0.into_bytes()
    }
}

/// The order of their bytes, without a call of `memcmp`.
impl Ord for Id {
    #[inline]
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.as_u128().cmp(&other.0.as_u128())
    }
}

impl PartialOrd for Id {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.simple().fmt(f)
    }
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Uuid::try_parse(text).map(Self).map_err(|_| Error::corrupt(format!("{text:?} is not an id")))
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for Id {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
