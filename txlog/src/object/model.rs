//! Models: named series of immutable files, such as the weights of a trained network.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A model. Its versions are rows of a hidden table, and their files are those of a volume with the model's id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelDefinition {
    /// The greatest number that a version has had. No number is given out twice.
    pub last_version: u32,
    /// The numbers of versions by their aliases, which are in lower case.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub aliases: BTreeMap<String, u32>,
}
