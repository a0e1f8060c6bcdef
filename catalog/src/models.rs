//! The versions of models. Each is a row of a hidden table, and a folder in the volume that has the model's id.

use std::collections::BTreeMap;

use lakebed_files::File;
use lakebed_format::{Error, Result};
use lakebed_syntax::{ModelVersionName, ObjectKind, Privileges};
use lakebed_table::engine::{EngineSnapshot, EngineTransaction};
use lakebed_table::{Transaction, Version};
use lakebed_txlog::{Action, Kind, ModelDefinition, Object, ObjectId};
use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::gate::Need;
use crate::state::{self, Entry};
use crate::volumes::Volume;

/// What is known of one version besides its files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelVersion {
    /// The model.
    pub model: ObjectId,
    /// Its number, from 1.
    pub number: u32,
    /// When it was added, in microseconds since 1970.
    pub time_micros: i64,
    /// Who added it.
    pub user: Option<String>,
    /// A description for people.
    pub comment: Option<String>,
    /// Whatever its users note.
    pub properties: BTreeMap<String, String>,
    /// Its measures of quality.
    pub metrics: BTreeMap<String, f64>,
    /// The tables that it was trained on, each with the version that was read.
    pub trained_on: Vec<(ObjectId, Version)>,
    /// How many files it has.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

impl Entry for ModelVersion {
    const HOLDER: &'static str = "$models";
    const TABLE: &'static str = "versions";
    type All = Vec<Self>;

    fn key(&self) -> String {
        format!("{}/{:010}", self.model.0, self.number)
    }
}

pub(crate) fn remove_versions(transaction: &mut Transaction, model: ObjectId) -> Result<()> {
    let versions = state::scan::<ModelVersion>(transaction.snapshot(), &model.0.to_string())?;
    state::remove(transaction, &versions)
}

/// A model that the principal may use as it asked to.
pub struct Model<'a> {
    catalog: &'a Catalog,
    /// Its entry in the catalog.
    pub object: &'a Object,
    /// Its aliases.
    pub definition: &'a ModelDefinition,
}

impl Catalog {
    /// The model with this name, if the principal has what `need` asks.
    pub fn model(&self, name: &[String], need: impl Into<Need>) -> Result<Model<'_>> {
        let object = self.find(ObjectKind::Model, name, need)?;
        match &object.kind {
            Kind::Model(definition) => Ok(Model { catalog: self, object, definition }),
            _ => Err(Error::internal("a model has no definition")),
        }
    }
}

impl Model<'_> {
    /// Its versions, the oldest first.
    pub fn versions(&self) -> Result<Vec<ModelVersion>> {
        let mut versions =
            state::scan::<ModelVersion>(&self.catalog.snapshot, &self.object.id.0.to_string())?;
        versions.sort_by_key(|version| version.number);
        Ok(versions)
    }

    /// The version that a statement names.
    pub fn version(&self, name: &ModelVersionName) -> Result<ModelVersion> {
        let (number, missing) = match name {
            ModelVersionName::Newest => (None, "version yet".to_owned()),
            ModelVersionName::Number(number) => (Some(*number), format!("version {number}")),
            ModelVersionName::Alias(alias) => {
                let number =
                    self.definition.aliases.get(&alias.to_lowercase()).copied().or(alias.parse().ok());
                (Some(number.unwrap_or(0)), format!("alias {alias}"))
            }
        };
        let found = self
            .versions()?
            .into_iter()
            .rfind(|version| number.is_none_or(|number| version.number == number));
        found.ok_or_else(|| Error::not_found(format!("model {} has no {missing}", self.object.name)))
    }

    /// The volume of its files. Those of a version are in the folder that has the version's number.
    pub fn volume(&self, privileges: Privileges) -> Result<Volume> {
        self.catalog.check(self.object, privileges).map(|()| Volume::Inside(self.object.id.0.to_string()))
    }

    /// The files of a version, by their names within it.
    pub fn files(&self, version: &ModelVersion) -> Result<Vec<File>> {
        let folder = format!("{}/", version.number);
        let mut files = self.volume(Privileges::READ)?.list(self.catalog, &folder)?;
        files.iter_mut().for_each(|file| drop(file.name.drain(..folder.len())));
        Ok(files)
    }

    /// The full name of a table that a version was trained on, if the principal sees that.
    pub fn name_of_table(&self, table: ObjectId) -> Option<String> {
        let object = self.catalog.snapshot.log().object_even_if_dropped(table)?;
        self.catalog.allows(object, Need::Sight).then(|| self.catalog.path(object).join("."))
    }

    fn alter(
        &self,
        transaction: &mut Transaction,
        operation: &str,
        change: impl FnOnce(&mut ModelDefinition),
    ) -> Result<()> {
        let mut definition = self.definition.clone();
        change(&mut definition);
        transaction.push(
            operation,
            vec![Action::Alter(Object { kind: Kind::Model(definition), ..self.object.clone() })],
        )
    }

    /// Adds `version`, whose files are in place. Of two transactions that give out one number, only the first commits.
    pub fn add(&self, transaction: &mut Transaction, version: ModelVersion) -> Result<()> {
        self.alter(transaction, "ADD VERSION", |definition| definition.last_version = version.number)?;
        state::put(transaction, &[version])
    }

    /// Removes a version that has no alias, with its files.
    pub fn remove(&self, transaction: &mut Transaction, number: u32) -> Result<()> {
        let version = self.version(&ModelVersionName::Number(number))?;
        if let Some((alias, _)) = self.definition.aliases.iter().find(|(_, aliased)| **aliased == number) {
            return Err(Error::invalid(format!(
                "version {number} has the alias {alias}; move or unset that first"
            )));
        }
        self.alter(transaction, "DROP VERSION", |_| {})?;
        let volume = self.volume(Privileges::DROP)?;
        volume.remove(transaction, &volume.list(self.catalog, &format!("{number}/"))?)?;
        state::remove(transaction, [&version])
    }

    /// Makes `alias` name the version `number`, or with none removes it.
    pub fn set_alias(&self, transaction: &mut Transaction, alias: &str, number: Option<u32>) -> Result<()> {
        if alias.is_empty() || alias.parse::<u64>().is_ok() {
            return Err(Error::invalid(format!(
                "'{alias}' cannot be told from a version; choose another alias"
            )));
        }
        self.version(
            &number.map_or_else(|| ModelVersionName::Alias(alias.to_owned()), ModelVersionName::Number),
        )?;
        self.alter(transaction, "SET ALIAS", |definition| match number {
            Some(number) => _ = definition.aliases.insert(alias.to_lowercase(), number),
            None => _ = definition.aliases.remove(&alias.to_lowercase()),
        })
    }
}
