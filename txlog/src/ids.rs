//! The numbers by which versions, rows and objects are known.

use std::fmt;

use lakebed_format::{Id, limits};
use serde::{Deserialize, Serialize};

/// The number of a transaction. A new lake is at version 0, and each commit adds one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version(#[serde(deserialize_with = "limits::read::<{ limits::COUNT }, _>")] pub u64);

impl Version {
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The identity of a row within its table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RowId(#[serde(deserialize_with = "limits::read::<{ limits::COUNT }, _>")] pub u64);

/// The identity of an object, which outlasts its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId(pub Id);
